"""What every task offers to the jobs. scikit-learn is loaded only by the methods that fit something."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from gputex.core.arrays import Array
from gputex.models.fitted import Fitted
from gputex.models.scaling import fit_scaling
from gputex.pipeline.dataset import Dataset
from gputex.pipeline.invariance import VARIANTS
from gputex.pipeline.listing import Listing
from gputex.pipeline.plan import checked_features
from gputex.pipeline.rows import Failure
from gputex.pipeline.settings import Recipe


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

    def inputs(self) -> Iterator[Path]:
        return chain(self.training.extraction.listing.inputs(), self.tested.extraction.listing.inputs())

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """The main figures, for JSON."""


@dataclass(frozen=True)
class Task(ABC):
    default_features: ClassVar[str]

    listing: Listing
    settings: Mapping[str, Any]
    """For its estimator."""

    def checked_recipe(self, recipe: Recipe) -> Recipe:
        """With its default features, once all is known to be right that can be before a feature is computed."""
        recipe = recipe.with_default(self.default_features)
        self._check_settings()
        count = checked_features(recipe).count
        fit_scaling(
            np.zeros((1, count)), "none", self.settings.get("blocks"), self.settings.get("feature_weights")
        )
        return recipe

    def check_tunable(self) -> None:
        """Raise if `fit` cannot tune."""
        return

    @abstractmethod
    def _check_settings(self) -> None: ...

    @abstractmethod
    def check_learnable(self, data: Dataset) -> None: ...

    @abstractmethod
    def cross_validate(self, data: Dataset, cv: int | str, seed: int) -> Evaluation: ...

    @abstractmethod
    def test(self, training: Dataset, tested: Dataset) -> Evaluation: ...

    @abstractmethod
    def fit(self, data: Dataset, tune: bool, seed: int) -> Fitted: ...


def describe_test(training: Dataset, tested: Dataset) -> str:
    sentence = f"Trained on {len(training.y)} samples and tested on {len(tested.y)} from the test set."
    if tested.overlapping:
        sentence += f" Another {tested.overlapping} share pixels with training samples, and were left out."
    return sentence
