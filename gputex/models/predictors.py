"""`ImageClassifier` and `ImageRegressor`: the models that `train` fits, for Python."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gputex.core.arrays import to_host
from gputex.core.channels import checked_channel
from gputex.core.errors import Failure, InputError
from gputex.core.messages import some, warn
from gputex.io.labels.entries import Entry
from gputex.pipeline.inputs.arrays import batches_of, each_image, inventory_of, source_of
from gputex.pipeline.inputs.discovery import discover_each
from gputex.pipeline.inputs.images import Images
from gputex.pipeline.plan.plan import ndim_asked
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.starting import start_workers

from .image_model import ImageModel, is_path, listed_if_paths, with_shared_parameters
from .model import Model
from .predicting import IMAGE, columns_for

if TYPE_CHECKING:  # applying a model need not wait for all that training imports
    from .training.sources import Source


def _one_for_each(values: Any, count: int, name: str, most_axes: int = 1) -> np.ndarray:
    """Return the labels or groups of ``count`` images as an array, once it is known that none is missing."""
    array = np.asarray(to_host(values))
    if not 1 <= array.ndim <= most_axes or len(array) != count:
        raise InputError(
            f"{name} must have one entry for each of the {count} images, not the shape {array.shape}"
        )
    for number, row in enumerate(array.reshape(count, -1).tolist()):
        if any(value is None or value == "" or str(value) in ("nan", "<NA>", "NaT") for value in row):
            raise InputError(f"{name} lacks the entry of image {number}")
    return np.array(array.tolist()) if array.dtype == object else array


@dataclass(eq=False, repr=False, kw_only=True)
class _Predictor(ImageModel):
    volume: bool = False
    near_copies: bool = True
    degraded_copies: bool = True

    def _model(self) -> Model:
        model: Model = self.stored().for_samples()
        return model

    @property
    def classes(self) -> list[str]:
        """The names of the classes, as tables show them. A regression has none."""
        return self._model().classes

    @property
    def targets(self) -> tuple[str, ...]:
        """The names of the numbers that it predicts. A classifier has none."""
        return self._model().fitted.targets

    def get_metadata_routing(self) -> Any:
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(type(self).__name__)
        request.fit.add_request(param="groups", alias=True)
        request.score.add_request(param="sample_weight", alias=None)
        return request

    def _names_of_answers(self) -> Sequence[str]:
        return self.classes or self.targets

    def _labels(self, given: Any, count: int) -> tuple[list[Any], tuple[str, ...], str]:
        """Return each image's `Entry.value`, the names of the targets, and the `Model.answer_type`."""
        raise NotImplementedError

    def _source(self, images: Any, labels: Any, groups: Any, recipe: Recipe) -> tuple["Source", str]:
        """Return the labelled images, and the `Model.answer_type`."""
        from .training.sources import labelled_source

        ndim = 3 if self.volume else ndim_asked(recipe)
        if labels is None and groups is None and (isinstance(images, Images) or listed_if_paths(images)[1]):
            return labelled_source(images, recipe, ndim), ""
        if labels is None or isinstance(images, Images) or is_path(images):
            raise InputError(
                "give a list or a stack of images together with their labels; or a folder alone, whose classes are "
                "its sub-folders; or Images(folder, labels=table, group=column) alone"
            )
        images, are_paths = listed_if_paths(images)
        if are_paths:
            inventory, names = discover_each(Images(images).listed, ndim)
        else:
            batches = batches_of(images, self.channel_axis, ndim or 2)
            inventory = inventory_of(
                list(map(source_of, each_image(batches))), checked_channel(recipe.channel)
            )
            names = list(inventory.cases)
        values, targets, answer_type = self._labels(labels, len(names))
        group_of = (
            [None] * len(names) if groups is None else _one_for_each(groups, len(names), "groups").tolist()
        )
        entries = {
            name: Entry(row, value, None if group is None else str(group))
            for row, (name, value, group) in enumerate(zip(names, values, group_of, strict=True))
        }
        cases = {name: case._replace(labels={(): entries[name]}) for name, case in inventory.cases.items()}
        return replace(inventory, cases=cases, given_targets=targets), answer_type

    def _fit(self, source: "Source", answer_type: str, settings: Mapping[str, Any], **choices: Any) -> Self:
        from .training.trainers import trainer_for

        given = {name: value for name, value in settings.items() if value is not None}
        trainer = trainer_for(
            source,
            self._recipe(),
            given,
            backend=self.backend,
            degraded_copies=self.degraded_copies,
            **choices,
        )
        with start_workers(self._resources()) as workers:
            model, data = trainer.train(workers, near=self.near_copies)
        self.failures_ = [Failure(str(source.path / file), cause) for file, cause in data.rows.failures]
        if self.failures_:
            causes = (f"{file} ({cause})" for file, cause in self.failures_)
            warn(f"{len(self.failures_)} images could not be learnt from: {some(causes, 3)}.")
        return self._keep(replace(model, answer_type=answer_type))

    def predict_columns(
        self,
        images: Any,
        value_range: Any = None,
        *,
        guard: bool | None = None,
        min_confidence: float | None = None,
        probabilities: bool = False,
        channel_axis: int | None = None,
    ) -> dict[str, np.ndarray]:
        """Return the columns of the command's table by name: the answer, its confidence or interval, and a note.

        A model of tiles cuts larger images as the command does, and gives a row for each tile. If any image holds
        several, the first columns are ``image``, its number from 0, and the ``row`` and ``col`` of the tile's corner.

        Parameters
        ----------
        images : (n, H, W) array, a list of images of any sizes, or paths
            Masked arrays bring their own masks, and volumes must have the model's spacing. A file is read as the
            command reads it.
        value_range : (low, high) or "image", optional
            Where intensities matter, images of another depth than the training images need theirs.
        guard : bool, optional
            Replaces the model's own ``guard``. A warning is logged that says why answers were withheld.
        min_confidence : float, optional
            Withhold classes that are less probable.
        probabilities : bool
            Add a column for each class.
        channel_axis : int, optional
            Replaces the model's own ``channel_axis``.
        """
        model = self._model().asking(self.guard if guard is None else guard, min_confidence, probabilities)
        axis = self.channel_axis if channel_axis is None else channel_axis
        return columns_for(model, images, value_range, axis, self._resources())

    def _one_row_each(self, images: Any, value_range: Any, **options: Any) -> dict[str, np.ndarray]:
        columns = self.predict_columns(images, value_range, **options)
        if IMAGE in columns:
            tiles = np.bincount(columns[IMAGE])
            raise InputError(
                f"image {tiles.argmax()} holds {tiles.max()} of the model's tiles of {self._model().tile} pixels, "
                "and one answer for them all would overlook any that differs; predict_columns gives a row for each tile"
            )
        return columns

    def _answers(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the answers among some columns, in the type and shape of the labels that it was fitted on."""
        raise NotImplementedError

    def predict(self, images: Any, value_range: Any = None, **options: Any) -> np.ndarray:
        """Return one answer for each image. For those that hold several of a model's tiles, use `predict_columns`.

        Parameters
        ----------
        images, value_range, **options
            As for `predict_columns`.

        Returns
        -------
        array
            Classes, or numbers. Where there is no prediction, a number is NaN, and a class is "". Among classes
            that are numbers it is -1, or one less than the least of them if that is negative.
        """
        return self._answers(self._one_row_each(images, value_range, **options))

    def score(self, images: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, or R², over all samples. As in `evaluate`, those that the guard withholds count too.

        Parameters
        ----------
        images
            As for `predict_columns`. Each tile counts as a sample with its image's label.
        y : array
            Each image's true class or numbers.
        sample_weight : array, optional
            Each image's weight.
        """
        from sklearn.metrics import accuracy_score, r2_score

        columns = self.predict_columns(images, guard=False)
        of_image = columns.get(IMAGE, np.arange(len(columns["note"])))
        y = _one_for_each(y, of_image[-1] + 1, "y", most_axes=2)
        weights = None if sample_weight is None else np.asarray(sample_weight)[of_image]
        metric = accuracy_score if self.classes else r2_score
        return float(metric(y[of_image], self._answers(columns), sample_weight=weights))


@with_shared_parameters
@dataclass(eq=False, repr=False, kw_only=True)
class ImageClassifier(_Predictor):
    """Tells the classes of images by their texture. It is the model that ``gputex train`` fits.

    It also learns from degraded copies, calibrates its confidence, and withholds images that it cannot judge.

    Parameters
    ----------
    features : transformer, str, or a list of them, optional
        By default ordinal features, and contrast features too where held-out samples gain from them.
    tile : int, optional
        Cut the images into squares of this side, each of which is a sample.
    $shared
    volume : bool
        Take each array, and each stack in a file, as a volume.
    near_copies : bool
        Hold pictures of one thing out together while the model learns how sure to be.
    degraded_copies : bool
        Also learn from changed copies of some samples: blurred, noisy, compressed, rescaled or cropped.
    C, gamma, scaling, whiten, class_weight, solver : optional
        As for `TextureSVC`. By default they suit the features.
    tune : bool
        Search C and gamma by grouped cross-validation.
    seed : int
        Shuffles the folds of that search.

    Attributes
    ----------
    classes_ : array
        The classes in order, as they were given to `fit`.
    failures_ : list of Failure
        The images that `fit` could not use.

    Examples
    --------
    >>> noise = np.random.default_rng(0).random((12, 48, 48))
    >>> images = [*noise[:6], *noise[6:].cumsum(axis=1)]
    >>> model = ImageClassifier().fit(images[1:], ["fine"] * 5 + ["streaked"] * 6)
    >>> model.predict(images[:1]).tolist()
    ['fine']
    """

    C: float | None = None
    gamma: float | str | None = None
    scaling: str | None = None
    whiten: float | None = None
    class_weight: Any = None
    solver: str | None = None
    tune: bool = False
    seed: int = 0

    def fit(self, images: Any, classes: Any = None, *, groups: Any = None) -> Self:
        """Learn from labelled images.

        Parameters
        ----------
        images : (n, H, W) array, a list of images of any sizes, paths, a folder, or Images
            An array with three channels is a colour photograph.
        classes : (n,) text or whole numbers, optional
            Without them, the classes of files are their folders, or come from the label table of `Images`.
        groups : (n,) array, optional
            Marks the images that belong together, such as those of one patient.
        """
        source, answer_type = self._source(images, classes, groups, self._recipe())
        if source.targets:
            raise InputError("these images have targets, which are for an ImageRegressor")
        settings = {
            name: getattr(self, name)
            for name in ("C", "gamma", "scaling", "whiten", "class_weight", "solver")
        }
        if isinstance(self.class_weight, Mapping):
            as_given = _PARSERS[answer_type]
            settings["class_weight"] = {
                str(as_given(str(name))): weight for name, weight in self.class_weight.items()
            }
        return self._fit(source, answer_type, settings, tune=self.tune, seed=self.seed)

    def _labels(self, given: Any, count: int) -> tuple[list[Any], tuple[str, ...], str]:
        classes = _one_for_each(given, count, "classes")
        if classes.dtype.kind == "f" and (classes != np.rint(classes)).any():
            raise InputError(
                "classes must be text or whole numbers; an ImageRegressor predicts other numbers"
            )
        answer_type = {"i": "int", "u": "int", "f": "float", "b": "bool"}.get(classes.dtype.kind, "")
        return list(map(str, classes.tolist())), (), answer_type

    def _typed_classes(self) -> np.ndarray:
        """Return the classes as they were given, in the order of their names."""
        return np.array(list(map(_PARSERS[self._model().answer_type], self.classes)))

    @property
    def classes_(self) -> np.ndarray:
        return np.sort(self._typed_classes())

    def _answers(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        names = columns["prediction"]
        if not self._model().answer_type:
            return names
        classes = self._typed_classes()
        answers = classes[np.searchsorted(self.classes, names)]
        return answers if names.all() else np.where(names == "", min(int(classes.min()), 0) - 1, answers)

    def predict_proba(self, images: Any, value_range: Any = None, **options: Any) -> np.ndarray:
        """Return (n, classes) probabilities, in the order of ``classes_``. In a row that is withheld, all are equal.

        Parameters
        ----------
        images, value_range, **options
            As for `predict_columns`.
        """
        columns = self._one_row_each(images, value_range, probabilities=True, **options)
        ordered = [columns[f"p_{self.classes[k]}"] for k in np.argsort(self._typed_classes())]
        return np.where(np.isnan(ordered), 1 / len(ordered), ordered).T

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        return replace(
            super().__sklearn_tags__(), estimator_type="classifier", classifier_tags=ClassifierTags()
        )


_PARSERS: dict[str, Any] = {"": str, "int": int, "float": float, "bool": lambda name: name in ("True", "1")}
"""For each `Model.answer_type`, the function that turns a class's name back into the label that it came from."""


@with_shared_parameters
@dataclass(eq=False, repr=False, kw_only=True)
class ImageRegressor(_Predictor):
    """Predicts one or several numbers from texture. It is the model that ``gputex train`` fits to targets.

    `predict_columns` also gives 90 % intervals. It withholds images that it cannot judge.

    Parameters
    ----------
    features : transformer, str, or a list of them, optional
        By default AMT, co-occurrence and ordinal features, at as many octaves as the images allow.
    tile : int, optional
        Cut the images into squares of this side, each of which is a sample.
    $shared
    volume : bool
        Take each array, and each stack in a file, as a volume.
    near_copies : bool
        Hold pictures of one thing out together while the model learns how sure to be.
    degraded_copies : bool
        Also learn from changed copies of some samples: blurred, noisy, compressed, rescaled or cropped.
    regressor : {"kernel", "npls"}, optional
        By default N-PLS for AMT features alone or with ``n_components``, and otherwise kernel regression.
    gamma, alpha, log, scaling : optional
        As for `TextureRegressor`, which by default chooses them by itself.
    n_components : int or "auto", optional
        As for `NPLS`.

    Attributes
    ----------
    failures_ : list of Failure
        The images that `fit` could not use.

    Examples
    --------
    >>> from scipy.ndimage import gaussian_filter
    >>> widths = np.linspace(0.5, 2, 13)
    >>> images = [gaussian_filter(np.random.default_rng(k).random((48, 48)), width) for k, width in enumerate(widths)]
    >>> ImageRegressor().fit(images[::2], widths[::2]).predict(images[1::2]).shape
    (6,)
    """

    regressor: str | None = None
    gamma: float | str | None = None
    alpha: float | str | None = None
    log: bool | str | None = None
    scaling: str | None = None
    n_components: int | str | None = None

    def fit(self, images: Any, values: Any = None, *, groups: Any = None) -> Self:
        """Learn from images whose numbers are known.

        Parameters
        ----------
        images : (n, H, W) array, a list of images of any sizes, paths, or Images
            An array with three channels is a colour photograph.
        values : (n,) or (n, targets) numbers, optional
            Predictions have the same shape; a Series or a DataFrame also names them. Without them, the ``targets``
            of `Images` are learnt, and predictions have a column for each.
        groups : (n,) array, optional
            Marks the images that belong together, such as those of one patient.
        """
        source, answer_type = self._source(images, values, groups, self._recipe())
        if not source.targets:
            raise InputError("give each image's values, or Images(folder, labels=table, targets=columns)")
        settings = {
            name: getattr(self, name) for name in ("gamma", "alpha", "log", "scaling", "n_components")
        }
        return self._fit(source, answer_type, settings, regressor=self.regressor)

    def _labels(self, given: Any, count: int) -> tuple[list[Any], tuple[str, ...], str]:
        values = _one_for_each(given, count, "values", most_axes=2)
        if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
            raise InputError("values must be finite numbers; an ImageClassifier predicts classes")
        rows = values.astype(float).reshape(count, -1)
        usual = ["value"] if rows.shape[1] == 1 else [f"value{k}" for k in range(rows.shape[1])]
        name = getattr(given, "name", None)
        targets = tuple(map(str, getattr(given, "columns", usual if name is None or usual[1:] else [name])))
        if len(set(targets)) < len(targets):
            raise InputError(f"the columns of values must have different names, not {some(targets)}")
        return list(map(tuple, rows.tolist())), targets, "float" if values.ndim == 1 else ""

    def _answers(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        model = self._model()
        answers = np.column_stack([columns[output.column] for output in model.answers])
        return answers[:, 0] if model.answer_type else answers

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        return replace(super().__sklearn_tags__(), estimator_type="regressor", regressor_tags=RegressorTags())
