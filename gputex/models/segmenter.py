"""`ImageSegmenter`, and how it learns: pixel by pixel, or with tiles where the strokes or the recipe call for those."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from gputex.backends.registry import Placement
from gputex.backends.threads import Result
from gputex.core.channels import RGB
from gputex.core.checks import truth_value, whole_number
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.core.origin import Origin, Traits
from gputex.estimators.steps import steps, watched
from gputex.features.foreign import aligned_with
from gputex.features.inputs import is_list
from gputex.io.masks.choice import MaskChoice
from gputex.pipeline.inputs.arrays import image_of, source_of
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.discovery import discover_one
from gputex.pipeline.inputs.parts import Part, Unit
from gputex.pipeline.maps.one_scene import OnePage
from gputex.pipeline.plan.first_pass import FirstPass
from gputex.pipeline.plan.plan import Outline, ndim_asked, outline, settle
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.starting import start_workers
from gputex.pipeline.running.workers import Workers

from .canvas import FLAT_IMAGES_ONLY, MOST_CLASSES, Canvas
from .image_model import ImageModel, is_path, with_shared_parameters
from .painted import Painted, as_paint, checked_paint, open_example, warn_of_turned_paint
from .pixels.model import MOST_CHANNELS
from .pixels.ranking import digests_of_sample
from .pixels.training import PixelTrainer, survey
from .segmenting import PageToLabel, open_to_label
from .stored import StoredModel
from .tiles.survey import find_scribbles

_MOST_TEXTURED_CHANNELS = 8
"""With more bands than this, their spectrum says enough."""

_CALIBRATED = ("CT", "PT")
_FOLDS = 5


def check_one_way(**ways: object) -> None:
    """Check that exactly one of the arguments that say what the classes are is given."""
    if sum(way is not None for way in ways.values()) != 1:
        raise InputError(f"give one of {', '.join(map(argument, ways))}")
    if ways["classes"] is not None:
        whole_number(ways["classes"], argument("classes"), 2, MOST_CLASSES)


@dataclass(frozen=True)
class SegmenterTrainer:
    pages: Sequence[OnePage]
    """The images to learn from."""

    painted: Mapping[str, Painted]
    """What is painted on each, by its name. It is empty if classes are to be found."""

    is_dense: bool
    """Whether the paint gives every pixel a class, so that 0 is one too."""

    classes: int | None
    recipe: Recipe
    workers: Workers

    def model(self, for_others: bool) -> StoredModel:
        """Learn from all the images. ``for_others`` says that it will meet other images, and so needs a guard."""
        for page in self.pages if self.painted else ():
            warn_of_turned_paint(page, self.painted[page.case.name], self._outline.view)
        return self._learnt(self.pages, for_others)

    def stand_ins(self, model: StoredModel) -> list[StoredModel]:
        """Learn up to five models so that each image, with all its copies, is unknown to one of them."""
        distinct = list(dict.fromkeys(model.learnt_from))
        found = []
        for fold in range(min(len(distinct), _FOLDS) if distinct[1:] else 0):
            pairs = zip(self.pages, model.learnt_from, strict=True)
            others = [page for page, digest in pairs if digest not in distinct[fold::_FOLDS]]
            try:
                found.append(self._learnt(others, for_others=False))
            except InputError:  # the others lack all classes but one, so this fold gets no score
                continue
        return found

    @cached_property
    def _outline(self) -> Outline:
        """The default features depend on the number of channels, which the headers settle."""
        units = [Unit((page.case,), Part(page.number, 1)) for page in self.pages]
        first_pass = FirstPass(units, Workers(self.workers.resources), not units[1:])
        recipe = self.recipe.spelt_out()
        usual = outline(recipe.with_default(["ordinal", "intensity"]), first_pass)
        has_many_bands = len(usual.features.by_channel) > _MOST_TEXTURED_CHANNELS
        return outline(recipe.with_default("intensity"), first_pass) if has_many_bands else usual

    def _placement(self, backend: str) -> Placement:
        return self.workers.own_placement(backend, self.workers.threads)

    def _learnt(self, pages: Sequence[OnePage], for_others: bool) -> StoredModel:
        has_many_channels = len(self._outline.features.by_channel) > MOST_CHANNELS
        needs_tiles = not self.painted or self.recipe.asks_for_tiles or has_many_channels
        if needs_tiles and (self.is_dense or pages[1:]):
            raise InputError(
                f"several images, or labelled ones, are learnt pixel by pixel, from up to {MOST_CHANNELS} channels "
                f"and without {argument('features')}, {argument('tile')} or {argument('octaves')}"
            )

        def learn() -> StoredModel:
            of_pixels = None if needs_tiles else self._of_pixels(pages)
            return replace(of_pixels or self._of_tiles(pages[0], for_others), is_segmenter=True)

        return watched(learn, self.workers.threads, self.workers.resources.progress)

    def _of_pixels(self, pages: Sequence[OnePage]) -> StoredModel | None:
        """Return a model that decides pixel by pixel, or None if the strokes call for one of tiles."""
        view = self._outline.view
        traits, shares_ranks = self._headers(pages)
        examples = [partial(open_example, page, self.painted[page.case.name], view) for page in pages]
        surveys = list(steps(partial(survey, is_dense=self.is_dense), examples))
        trainer = PixelTrainer(
            surveys, self.is_dense, shares_ranks, self._placement(self.workers.resources.backend)
        )
        if trainer.suits_tiles():
            return None
        return replace(
            trainer.model(), channel=view.channel, origin=Origin.of((), traits), resampling=view.resampling
        )

    def _headers(self, pages: Sequence[OnePage]) -> tuple[list[Traits], bool]:
        """Return each image's traits; and whether a value means the same in all, as it does not in photographs."""
        view = self._outline.view
        has_bands = isinstance(view.channel, tuple) and set(view.channel) - set(RGB)
        traits = []
        are_measured = []
        for page in pages:
            with page.opened(view) as scene:
                traits.append(scene.traits)
                is_on_map = scene.source.georeference() is not None
                are_measured.append(has_bands or is_on_map or scene.source.quantity.startswith(_CALIBRATED))
        return traits, all(are_measured)

    def _of_tiles(self, page: OnePage, for_others: bool) -> StoredModel:
        from .tiles.training import TileTrainer

        plan = settle(self._outline, self.workers.backend_for)
        scribbles = None
        if self.painted:
            with open_example(page, self.painted[page.case.name], plan.view) as example:
                scribbles = find_scribbles(*example)
        with page.opened(plan.view) as scene:
            canvas = Canvas.of(scene)
            trainer = TileTrainer(
                canvas, plan.features, plan.tile, scribbles, self.classes, self._placement(plan.backend)
            )
            return replace(
                trainer.model(for_others),
                channel=plan.channel,
                resampling=plan.resampling,
                origin=Origin.of(plan.depths, [scene.traits]),
                learnt_from=digests_of_sample(canvas.sample)[:1] if scribbles else (),
            )


@with_shared_parameters
@dataclass(eq=False, repr=False, kw_only=True)
class ImageSegmenter(ImageModel):
    """Gives every pixel of an image the class of its texture. It is the model that ``gputex segment`` learns.

    Parameters
    ----------
    features : transformer, str, or a list of them, optional
        Classify squares by these. By default pixels are classified, unless the strokes call for squares.
    tile : int, optional
        Classify squares of this side.
    $shared
    classes : int, optional
        Find this many classes in one image, with no masks. A loaded model has the names of its classes here.
    labelled : bool
        The masks give every pixel a class, of which 0 is one. Otherwise they hold strokes, and 0 is unpainted.

    Attributes
    ----------
    classes_ : array
        The label of each class, in the order of `predict_proba`.

    Examples
    --------
    >>> image = np.random.default_rng(0).random((64, 128))
    >>> image[:, 64:] = np.sin(np.arange(64))
    >>> strokes = np.zeros(image.shape, int)
    >>> strokes[20:40, 10], strokes[20:40, 110] = 1, 2
    >>> ImageSegmenter().fit([image], [strokes]).predict(image)[50, [20, 100]].tolist()
    [1, 2]
    """

    classes: Any = None
    labelled: bool = False

    @classmethod
    def holding(cls, stored: StoredModel) -> Self:
        return super().holding(stored).set_params(classes=stored.classes)

    @property
    def classes_(self) -> np.ndarray:
        return np.array(self.stored().labels)

    def _page(self, image: Any, name: str) -> OnePage:
        if is_path(image):
            (case,) = discover_one(image).cases.values()
            return OnePage.chosen(case._replace(name=str(case.path)), None)
        return OnePage(Case(name, source=source_of(image_of(image, self.channel_axis, 2))), 0)

    def fit(
        self, images: Sequence[Any], masks: Sequence[Any] | None = None, *, labelled: bool | None = None
    ) -> Self:
        """Learn from strokes or from labelled images, or find ``classes`` classes.

        Parameters
        ----------
        images : list of arrays or paths
            An array with three channels is a colour photograph.
        masks : list of (H, W) arrays of whole numbers, or paths, optional
            One for each image. A stroke on each class is enough.
        labelled : bool, optional
            Replaces the model's own ``labelled``.
        """
        is_dense = truth_value(self.labelled if labelled is None else labelled, "labelled")
        count = None if isinstance(self.classes, list) else self.classes
        check_one_way(masks=masks, classes=count)
        if not is_list(images) and np.ndim(images) < 3:
            raise InputError("fit takes a list of images, and a list of their masks; pass one as [image]")
        images = list(images)
        if not images or (len(images) > 1 if masks is None else is_path(masks) or len(masks) != len(images)):
            raise InputError(
                "give a list of images with one mask for each, or with classes a list of one image"
            )
        recipe = self._recipe()
        if ndim_asked(recipe) == 3:
            raise InputError(FLAT_IMAGES_ONLY)
        pages = [self._page(image, f"image {k}") for k, image in enumerate(images)]
        if len({page.case.name for page in pages}) < len(pages):
            raise InputError("the list of images names a file twice")
        painted = {} if masks is None else self._painted(pages, images, list(masks), is_dense)
        with start_workers(self._resources()) as workers:
            return self._keep(
                SegmenterTrainer(pages, painted, is_dense, count, recipe, workers).model(for_others=True)
            )

    def _painted(
        self, pages: list[OnePage], images: list[Any], masks: list[Any], is_dense: bool
    ) -> dict[str, Painted]:
        option = "labelled" if is_dense else "scribbles"
        files: dict[str, Case] = {}
        arrays: dict[str, Painted] = {}
        for (case, _), image, mask in zip(pages, images, masks, strict=True):
            if is_path(mask):
                files[case.name] = case._replace(masks=(MaskChoice((Path(mask),)),))
            else:
                axis = self.channel_axis if np.ndim(image) == 3 else None
                arrays[case.name] = checked_paint(aligned_with(mask, image, axis, 2), option)
        return arrays | as_paint(files, option)

    def _with_page(self, image: Any, guard: bool | None, label: Callable[[PageToLabel], Result]) -> Result:
        if is_list(image) and len(image) and (is_path(image[0]) or np.ndim(image[0]) > 1):
            raise InputError(
                "a segmenter takes one image at a time; gputex.predict gives a row for each tile"
            )
        guard = truth_value(self.guard if guard is None else guard, "guard")
        with (
            start_workers(self._resources()) as workers,
            open_to_label(self.stored(), self._page(image, "the image"), Recipe(), guard, workers) as page,
        ):
            return label(page)

    def predict(self, image: Any, *, guard: bool | None = None) -> np.ndarray:
        """Return the (H, W) labels of one image, as the command's file holds them.

        The classes keep the values that they were painted with, if those are below 65536. A pixel without data gets 0,
        or if that is a class, the largest number of the dtype that is none.

        Parameters
        ----------
        image : array or path
            If it is unlike the training images, an `InputError` says so.
        guard : bool, optional
            Replaces the model's own ``guard``.
        """
        return self._with_page(image, guard, PageToLabel.labels)

    def predict_proba(self, image: Any, *, guard: bool | None = None) -> np.ndarray:
        """Return (H, W, classes) probabilities for one image, which are NaN where it has no data.

        For a model of tiles they are each class's share of the nearby votes.

        Parameters
        ----------
        image, guard
            As for `predict`.
        """
        return self._with_page(image, guard, PageToLabel.probabilities)
