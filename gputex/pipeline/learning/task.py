"""What every task offers to the jobs. scikit-learn is loaded only by the methods that fit something."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from gputex.backends.cards import on_this_gpu
from gputex.backends.threads import mapped
from gputex.core.arrays import Array
from gputex.core.channels import ALL
from gputex.core.messages import inform
from gputex.features.sets import FeatureSet
from gputex.models.conditions import Conditions
from gputex.models.fitted import Fitted
from gputex.models.intervals import GroupResampling
from gputex.models.learning_conditions import Degraded
from gputex.models.scaling import fit_scaling
from gputex.models.steps import watched
from gputex.pipeline.inputs.failures import Failure
from gputex.pipeline.inputs.images import PathLike
from gputex.pipeline.plan.plan import checked_features
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.checkpoint import Checkpoint
from gputex.pipeline.running.workers import Workers
from gputex.pipeline.tables.invariance import VARIANTS
from gputex.pipeline.tables.stored import FeatureTable

from .dataset import Dataset, load_dataset
from .degrading import degraded_copies
from .guarding import Guarding
from .protocol import inner_groups
from .sources import Source


@dataclass
class Evaluation(ABC):
    """What ``evaluate`` finds."""

    report: ClassVar[str]
    """The folder of `gputex.reports` that shows it."""

    protocol: str
    training: Dataset
    tested: Dataset
    estimator: Any
    """Set up as it was used."""

    folds: Array | None
    """Each tested sample's fold; None for a separate test set."""

    predictions: Array
    """(v, n, ...): for each variant of the tested samples."""

    spaces: Sequence[Any] = field(default=(), kw_only=True)
    """Those of the models that were fitted, for a guard to share."""

    groups: Array = field(default=None, kw_only=True)
    """Tested samples that share a number are not independent. By default those of the tested data set."""

    causes: Array = field(init=False)
    """Why the model's guard would withhold each tested sample: a `Cause`."""

    def __repr__(self) -> str:
        counts = f"{len(self.truth):,} samples, {len(self.failures):,} failures"
        return f"<{type(self).__name__}: {self._headline()}; {counts}>"

    @abstractmethod
    def _headline(self) -> str:
        """Return the main score in a few words."""

    @property
    def withheld(self) -> int:
        return int(np.count_nonzero(self.causes))

    @property
    def truth(self) -> Array:
        return self.tested.y

    @property
    def predicted(self) -> Array:
        return self.predictions[0]

    @property
    def changed(self) -> dict[str, Array]:
        """The predictions under each change that ``invariance`` asked for."""
        return dict(zip(VARIANTS, self.predictions[1:], strict=False))

    @property
    def failures(self) -> list[Failure]:
        return self.training.rows.failures + (
            [] if self.tested is self.training else self.tested.rows.failures
        )

    @property
    def near_copies(self) -> int | None:
        """The tested images that are near-copies of others; None if that was not checked."""
        return self.tested.near_copies.repeats if self.tested.near_copies else None

    @cached_property
    def resampling(self) -> GroupResampling:
        return GroupResampling(self.tested.group_numbers() if self.groups is None else self.groups)

    def answer_for_degraded(self, conditions: Conditions, rows: Array) -> None:
        """Revise the answers for these tested samples, as `Model` does."""
        for variant in range(len(self.predictions)):
            self._revise(conditions, variant, rows, causes := self.causes[rows])
            if variant == 0:
                self.causes[rows] = causes

    @abstractmethod
    def _revise(self, conditions: Conditions, variant: int, rows: Array, causes: Array) -> None:
        """Apply `Conditions.revise` to the answers for some tested samples."""

    def inputs(self) -> Iterator[PathLike]:
        return chain(self.training.source.inputs(), self.tested.source.inputs())

    @abstractmethod
    def columns(self) -> dict[str, Array]:
        """Each tested sample's truth, its prediction, and how sure that is."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """The main figures, for JSON."""


@dataclass(frozen=True)
class Task(ABC):
    source: Source
    recipe: Recipe
    settings: Mapping[str, Any]
    """For its estimator."""

    tune: bool
    seed: int

    def __post_init__(self) -> None:
        """Check all that can be checked before a feature is computed."""
        self._check_settings()
        recipe = (
            Recipe(self.source.plan.features)
            if isinstance(self.source, FeatureTable)
            else self._full_recipe(None)
        )
        blocks, weights = self.settings.get("blocks"), self.settings.get("feature_weights")
        count = checked_features(recipe, self.source.ndim).count
        if recipe.channel != ALL:
            channels = len(recipe.channel) if isinstance(recipe.channel, tuple) else 1
            fit_scaling(np.zeros((1, count * channels)), "none", blocks, weights)

    def load(
        self, workers: Workers, variants: Sequence[str] = (), checkpoint: Checkpoint | None = None
    ) -> Dataset:
        """The training samples."""
        is_stored = isinstance(self.source, FeatureTable)
        recipe = self.recipe if is_stored else self._full_recipe(workers)
        own_choice = self.recipe.features is None and self.recipe.octaves is None and not is_stored
        data = load_dataset(
            self.source,
            recipe,
            workers,
            variants=variants,
            checkpoint=checkpoint,
            spare_octaves=own_choice,
            for_training=True,
            in_single=self._suits_single_precision,
        )
        self._check_learnable(data)
        if is_stored and self.recipe.features is None:
            self._compare_with_default(data.features)
        return data

    def _compare_with_default(self, stored: FeatureSet) -> None:
        """A table from ``extract`` has that job's default features, which may not be this task's."""
        with_given, usual = (
            [family.family for family in chosen.by_channel[0].families]
            for chosen in (stored, checked_features(self._full_recipe(None), self.source.ndim))
        )
        if not set(usual) <= set(with_given):
            inform(
                f"The table has {' and '.join(with_given)} features; from images it would be {' and '.join(usual)}."
            )

    def _suits_single_precision(self, features: FeatureSet) -> bool:
        """Whether many samples of these features will be learnt in a subspace, which has that precision."""
        return False

    def guarding(self, data: Dataset, copies: Degraded | None = None) -> Guarding:
        kinds = self._kinds(data)
        return Guarding(data, kinds, inner_groups(data, kinds), copies, partial(self._class_sizes, data))

    def with_copies(
        self, data: Dataset, workers: Workers, *, near: bool, degraded: bool
    ) -> tuple[Dataset, Degraded | None]:
        """Return the samples with their near-copies found, and degraded copies of some, as far as each is asked for.

        Either job is in part Python, which leaves cores idle. So they run side by side, with half the threads each.
        """
        at_once = 2 if near and degraded and workers.threads > 1 else 1
        threads = workers.threads // at_once

        def find_near() -> Any:
            return watched(data.with_near_copies, threads, None) if near else data

        def degrade() -> Any:
            return degraded_copies(data, self._kinds(data), workers, threads) if degraded else None

        checked, copies = mapped(on_this_gpu(operator.call), [find_near, degrade], at_once, 1)
        return checked, copies

    def _class_sizes(self, data: Dataset, kinds: Array) -> Array | None:
        """The base rates of some samples' classes, if they have any."""
        return None

    def check_protocol(self, cv: int | str) -> None:
        """Raise if `cross_validate` will not be able to."""
        return

    @abstractmethod
    def _check_settings(self) -> None: ...

    @abstractmethod
    def _full_recipe(self, workers: Workers | None) -> Recipe:
        """With the task's own features if it names none. Without workers, no file is looked at to choose them."""

    @abstractmethod
    def _check_learnable(self, data: Dataset) -> None: ...

    @abstractmethod
    def _kinds(self, data: Dataset) -> Array:
        """What the samples of a kind share: their class, if they have one."""

    @abstractmethod
    def cross_validate(self, data: Dataset, cv: int | str) -> Evaluation: ...

    @abstractmethod
    def test(self, training: Dataset, tested: Dataset) -> Evaluation: ...

    @abstractmethod
    def fit(self, data: Dataset) -> Fitted: ...


def describe_test(training: Dataset, tested: Dataset) -> str:
    sentence = f"Trained on {len(training.y)} samples and tested on {len(tested.y)} from the test set."
    left_out = (
        f" Another {count} {reason}, and were left out." for reason, count in tested.left_out_of_test.items()
    )
    return sentence + "".join(left_out)
