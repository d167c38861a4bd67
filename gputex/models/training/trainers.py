"""Training a model of classes or of numbers. scikit-learn is loaded only by the methods that fit something."""

import operator
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from gputex.backends.cards import on_this_gpu
from gputex.backends.threads import mapped
from gputex.core.arrays import Array
from gputex.core.channels import ALL
from gputex.core.checks import one_of, whole_number
from gputex.core.errors import InputError, NothingDone
from gputex.core.messages import argument, inform, some, warn
from gputex.estimators.fitted import Fitted
from gputex.estimators.preferences import has_histograms, is_one_spectrum
from gputex.estimators.scaling import fit_scaling, is_constant
from gputex.estimators.settings import (
    check_npls_settings,
    check_ridge_settings,
    check_svm_settings,
    with_solver_for,
)
from gputex.estimators.steps import stage, watched
from gputex.features.requests import as_feature_set
from gputex.features.sets import FeatureSet
from gputex.io.labels.entries import Entry
from gputex.models.model import Model
from gputex.pipeline.plan.plan import checked_features
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.outputs import Checkpoint
from gputex.pipeline.running.workers import Workers
from gputex.pipeline.tables.stored import FeatureTable

from .choosing import Choice, choose
from .dataset import Dataset, load_dataset
from .folds import inner_groups, stratified_folds
from .safeguards import Safeguards, warn_of_telling_headers
from .sources import FEATURES_FOR_CLASSES, Source, recipe_for_numbers, recipe_for_shapes
from .views import views_of

if TYPE_CHECKING:
    from gputex.estimators.svm import TextureSVC


@dataclass(frozen=True)
class Trainer(ABC):
    source: Source
    recipe: Recipe
    settings: Mapping[str, Any]
    """Those of its estimator."""

    tune: bool
    seed: int
    positive: str | None = None
    """The class that the user is looking for."""

    makes_views: bool = True
    """Whether it learns from changed copies of the samples too, where their pixels are at hand."""

    def __post_init__(self) -> None:
        """Check all that can be checked before a feature is computed."""
        self._check_settings()
        is_stored = isinstance(self.source, FeatureTable)
        recipe = (
            Recipe(self.source.plan.features)
            if isinstance(self.source, FeatureTable)
            else self._full_recipe(None)
        )
        count = checked_features(recipe, self.source.ndim).count
        if is_stored or recipe.channel != ALL:
            channels = len(recipe.channel) if isinstance(recipe.channel, tuple) else 1
            blocks, weights = map(self.settings.get, ("blocks", "feature_weights"))
            fit_scaling(np.zeros((1, count * channels)), "none", blocks, weights)

    def train(
        self, workers: Workers, checkpoint: Checkpoint | None = None, *, near: bool
    ) -> tuple[Model, Dataset]:
        """Return the model of all the samples, and those. ``near`` is as for `with_copies`."""
        data = self.with_copies(
            self.load(workers, checkpoint=checkpoint), workers, near=near
        ).with_specimens()
        warn_of_telling_headers(data)
        model = data.learn(lambda placed: self.fit(placed)[0], workers)
        return replace(model, positive=self.positive), data

    def fit(self, data: Dataset) -> tuple[Model, Any]:
        """Return the model of these samples, and the estimator that was fitted for it."""
        everything = np.ones(len(data.y), bool)
        choice = self.choose(data, everything)
        data = choice.data
        if data.offers_contrast:
            inform(
                "Held-out samples gain from contrast features, so the model takes them too. A change of tone then "
                f"matters a little; name the {argument('features')} to leave them out."
            )
        safeguards = self.safeguards(choice)
        safeguards.warn_of_weak_samples()
        estimator = self._tuned_estimator(choice)
        views = {"views": choice.views_of(everything)} if choice.changes else {}
        estimator.fit(self.samples(data)[0], data.y, groups=inner_groups(data, self.kinds(data)), **views)
        fitted = self.fitted(estimator)
        return safeguards.model(fitted, safeguards.guard(fitted.shared_space)), estimator

    def choose(self, data: Dataset, learnt: np.ndarray) -> Choice:
        """Return the features and the views from which the samples that ``learnt`` marks are best learnt."""
        return Choice(data)

    def load(
        self, workers: Workers, variants: Sequence[str] = (), checkpoint: Checkpoint | None = None
    ) -> Dataset:
        """Compute or read the training samples."""
        is_stored = isinstance(self.source, FeatureTable)
        recipe = self.recipe if is_stored else self._full_recipe(workers)
        if offers_contrast := self._offers_contrast():
            recipe = replace(recipe, features=[*recipe.features, "contrast"])
        data = load_dataset(
            self.source,
            recipe,
            workers,
            variants=variants,
            checkpoint=checkpoint,
            spare_octaves=self.recipe.features is None and self.recipe.octaves is None and not is_stored,
            for_training=True,
            allows_float32=self._suits_single_precision,
        )
        self._check_learnable(data)
        if is_stored and self.recipe.features is None:
            self._compare_with_default(data.features)
        return replace(data, offers_contrast=offers_contrast)

    def _offers_contrast(self) -> bool:
        return False

    @property
    def _has_views(self) -> bool:
        return self.makes_views and not isinstance(self.source, FeatureTable) and self.source.ndim == 2

    def _compare_with_default(self, stored: FeatureSet) -> None:
        """A table from ``extract`` has that job's default features, which may not be this trainer's."""
        default = checked_features(self._full_recipe(None), self.source.ndim)
        held, usual = (
            [family.family for family in chosen.by_channel[0].families] for chosen in (stored, default)
        )
        if not set(usual) <= set(held):
            inform(
                f"The table has {' and '.join(held)} features; from images it would be {' and '.join(usual)}."
            )

    def with_copies(self, data: Dataset, workers: Workers, *, near: bool) -> Dataset:
        """Return the samples with the views of some, and if ``near`` with their near-copies found.

        Either job is in part Python, which leaves cores idle. So they run side by side, with half the threads each.
        """
        at_once = 2 if near and self._has_views and workers.threads > 1 else 1
        threads = workers.threads // at_once

        def find_near() -> Any:
            return watched(data.with_near_copies, threads, None) if near else data

        def make_views() -> Any:
            return views_of(data, self.kinds(data), workers, threads) if self._has_views else None

        checked, views = mapped(on_this_gpu(operator.call), [find_near, make_views], at_once, 1)
        return replace(cast(Dataset, checked), views=views)

    def safeguards(self, choice: Choice) -> Safeguards:
        data = choice.data
        return Safeguards(choice, self.kinds(data), getattr(self.estimator(data), "class_sizes", None))

    def samples(self, data: Dataset) -> Array:
        """Return the variants in the shape, and on the device, in which the estimator takes them."""
        return data.variants

    def _tuned_estimator(self, choice: Choice) -> Any:
        """Return the estimator as it is fitted for a model."""
        return self.estimator(choice.data)

    def _suits_single_precision(self, features: FeatureSet) -> bool:
        """Tell whether many samples of these features will be learnt in a subspace, which has that precision."""
        return False

    @abstractmethod
    def estimator(self, data: Dataset) -> Any:
        """Return a new scikit-learn estimator, set up for these samples."""

    @abstractmethod
    def fitted(self, estimator: Any) -> Fitted:
        """Return what such an estimator has learnt, as plain arrays."""

    @abstractmethod
    def kinds(self, data: Dataset) -> np.ndarray:
        """Return each sample's class; without classes, the same value for all."""

    @abstractmethod
    def _check_settings(self) -> None: ...

    @abstractmethod
    def _full_recipe(self, workers: Workers | None) -> Recipe:
        """Return the recipe with default features if it names none. Without workers, no file is looked at for that."""

    @abstractmethod
    def _check_learnable(self, data: Dataset) -> None: ...


class ClassTrainer(Trainer):
    def _full_recipe(self, workers: Workers | None) -> Recipe:
        return self.recipe.with_default(FEATURES_FOR_CLASSES)

    def _offers_contrast(self) -> bool:
        counts_columns = any(self.settings.get(name) is not None for name in ("blocks", "feature_weights"))
        return self._has_views and self.recipe.leaves_features_open and not counts_columns

    def choose(self, data: Dataset, learnt: np.ndarray) -> Choice:
        with stage("choosing"):
            return choose(data, learnt, inner_groups(data, data.y), self.estimator)

    def _check_settings(self) -> None:
        check_svm_settings(self.settings)
        entries = sorted(self.source.entries(), key=operator.attrgetter("row"))
        _point_out_near_misses(entries)
        classes = {entry.value for entry in entries}
        if self.positive is not None and self.positive not in classes:
            raise InputError(
                f"{argument('positive')} names {self.positive!r}, and the classes are {some(sorted(classes), 12)}"
            )
        weights = self.settings.get("class_weight")
        if isinstance(weights, Mapping) and classes - set(weights) and (unknown := set(weights) - classes):
            raise InputError(f"class_weight names {unknown.pop()!r}, which is none of the classes")

    def _check_learnable(self, data: Dataset) -> None:
        listed = {str(entry.value) for entry in self.source.entries()}
        if not self.source.table:
            listed |= {file.partition("/")[0] for file, _ in self.source.failures if "/" in file}
        if lost := sorted(listed - set(data.y.tolist())):
            raise NothingDone(
                data.rows.failures,
                f"no sample is left of the class {some(lost)}; mend its files, or leave them out with "
                f"{argument('exclude')} or in the label table",
            )
        if len(np.unique(data.y)) < 2:
            message = f"a classifier needs two classes or more, but there is only one class, {data.y[0]}"
            raise NothingDone(data.rows.failures, message)

    def _suits_single_precision(self, features: FeatureSet) -> bool:
        return has_histograms(features) and self.settings.get("whiten") != 0

    def kinds(self, data: Dataset) -> np.ndarray:
        return data.y

    def samples(self, data: Dataset) -> Array:
        return data.for_fitting

    def estimator(self, data: Dataset, **defaults: Any) -> "TextureSVC":
        from gputex.estimators.pipelines import classifier_for

        return classifier_for(data.features, **{**defaults, **self.settings})

    def fitted(self, estimator: "TextureSVC") -> Fitted:
        return estimator.fitted()

    def tuned(self, choice: Choice, training: Array, folds: np.ndarray) -> tuple["TextureSVC", float]:
        """Return the SVM whose C and gamma do best in these folds of the ``training`` samples, and its accuracy."""
        from gputex.estimators.pipelines import tune

        data = choice.data
        svm = self.estimator(data, **choice.settings)
        best, accuracy = tune(svm, data.for_fitting[0][training], data.y[training], folds)
        return svm.set_params(**best), accuracy

    def _tuned_estimator(self, choice: Choice) -> Any:
        if not self.tune:
            return self.estimator(choice.data, **choice.settings).set_params(probability=True)
        svm, accuracy = self.tuned(choice, slice(None), stratified_folds(choice.data, 5, self.seed).folds)
        inform(
            f"Tuned: C = {svm.C:g} and gamma = {svm.gamma:.3g} get {accuracy:.2%} in grouped "
            "cross-validation, which is a little optimistic as they were chosen on it."
        )
        return svm.set_params(probability=True)


def _point_out_near_misses(entries: Sequence[Entry]) -> None:
    """Labels are kept as typed, so a slip of the shift key makes a class of its own."""
    seen: dict[str, Entry] = {}
    for entry in {entry.value: entry for entry in reversed(entries)}.values():
        other = seen.setdefault(unicodedata.normalize("NFKC", str(entry.value)).casefold().rstrip("."), entry)
        if other is not entry:
            warn(
                f"{entry.value!r} (row {entry.row}) and {other.value!r} (row {other.row}) count as two classes."
            )


class NumberTrainer(Trainer):
    """It fits kernel regression."""

    def _check_settings(self) -> None:
        check_ridge_settings(self.settings)

    def _full_recipe(self, workers: Workers | None) -> Recipe:
        has_features = self.recipe.features is not None
        return self.recipe if has_features else recipe_for_numbers(self.recipe, self.source, workers)

    def _check_learnable(self, data: Dataset) -> None:
        if is_constant(data.y).any():
            raise NothingDone(data.rows.failures, "a target is constant, so there is nothing to predict")

    def kinds(self, data: Dataset) -> np.ndarray:
        return np.zeros(len(data.y), int)

    def estimator(self, data: Dataset) -> Any:
        from gputex.estimators.pipelines import regressor_for

        return regressor_for(data.features, **self.settings)

    def fitted(self, estimator: Any) -> Fitted:
        fitted: Fitted = estimator.fitted(self.source.targets)
        return fitted


class NPLSTrainer(NumberTrainer):
    def _npls_settings(self) -> dict[str, Any]:
        """The other estimators' ``scaling`` stands for its ``scale``."""
        settings = dict(self.settings)
        if "scaling" in settings:
            one_of(settings["scaling"], f"{argument('scaling')}, for N-PLS,", ("standard", "none"))
            settings["scale"] = settings.pop("scaling") == "standard"
        return settings

    def _check_settings(self) -> None:
        check_npls_settings(self._npls_settings())

    def _full_recipe(self, workers: Workers | None) -> Recipe:
        return self.recipe.with_default("amt")

    def estimator(self, data: Dataset) -> Any:
        from gputex.estimators.pipelines import npls_for

        return npls_for(data.features, **self._npls_settings())

    def samples(self, data: Dataset) -> Array:
        return data.with_axes()


_REGRESSORS = {"kernel": NumberTrainer, "npls": NPLSTrainer}


def _usual_regressor(source: Source, recipe: Recipe, settings: Mapping[str, Any]) -> str:
    """N-PLS is the AMT paper's choice, so it serves AMT features alone, and its own settings."""
    features = source.plan.features if isinstance(source, FeatureTable) else recipe.features
    is_spectrum = features is not None and is_one_spectrum(as_feature_set(features))
    return "npls" if is_spectrum or {"n_components", "scale"} & set(settings) else "kernel"


def trainer_for(
    source: Source,
    recipe: Recipe,
    settings: Mapping[str, Any] | None,
    *,
    backend: str,
    regressor: str | None = None,
    tune: bool = False,
    seed: int = 0,
    positive: object = None,
    degraded_copies: bool = True,
) -> Trainer:
    """Return a trainer of numbers if the source has targets, and otherwise of classes."""
    if not isinstance(settings, Mapping | None):
        raise InputError(f"model must be a dict of the estimator's settings, not {settings!r}")
    whole_number(seed, argument("seed"), 0)
    recipe = recipe_for_shapes(recipe, source)
    if not source.targets:
        if regressor is not None:
            raise InputError(f"{argument('regressor')} is for numbers, which {argument('targets')} asks for")
        return ClassTrainer(
            source,
            recipe,
            with_solver_for(backend, settings or {}),
            tune,
            seed,
            None if positive is None else unicodedata.normalize("NFC", str(positive)),
            degraded_copies,
        )
    if positive is not None:
        raise InputError(f"{argument('positive')} names a class, and {argument('targets')} asks for numbers")
    if tune:
        raise InputError(f"{argument('tune')} is for classes; a regression chooses its settings by itself")
    regressor = _usual_regressor(source, recipe, settings or {}) if regressor is None else regressor
    one_of(regressor, argument("regressor"), tuple(_REGRESSORS))
    return _REGRESSORS[regressor](source, recipe, settings or {}, tune, seed, None, degraded_copies)
