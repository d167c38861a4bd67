"""What ``evaluate`` finds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from gputex.core.arrays import Array
from gputex.models.folds import assign_folds
from gputex.models.validation import confusion

from .dataset import Dataset
from .extraction import Extraction
from .rows import Failure


@dataclass
class Evaluation:
    protocol: str
    tested: Dataset
    predicted: Array
    changed: dict[str, Array]
    """The predictions under each change of ``--invariance``."""

    shortfalls: Array | None
    """For classes: by how many votes each sample's own class lost."""

    folds: Array | None
    """Each tested sample's fold; None for a separate test set."""

    failures: list[Failure]
    training: Dataset
    estimator: Any
    """Set up as it was used."""

    extraction: Extraction
    """That of the tested samples."""

    @property
    def truth(self) -> Array:
        return self.tested.y


class Classification(Evaluation):
    @property
    def correct(self) -> int:
        return int((self.truth == self.predicted).sum())

    @property
    def accuracy(self) -> float:
        return self.correct / len(self.truth)

    @property
    def invariance(self) -> dict[str, int]:
        """The number right under each change."""
        return {name: int((self.truth == predicted).sum()) for name, predicted in self.changed.items()}

    def confusion(self) -> tuple[list[str], Array]:
        return confusion(self.truth, self.predicted)

    def worst_mistakes(self, most: int) -> Array:
        """The samples whose own class lost by the most votes, by their index."""
        wrong = np.flatnonzero(self.truth != self.predicted)
        return wrong[np.argsort(-np.asarray(self.shortfalls)[wrong], kind="stable")][:most]

    def summary(self) -> dict[str, Any]:
        counts = {"correct": self.correct, "total": len(self.truth), "accuracy": self.accuracy}
        return {
            "protocol": self.protocol,
            **counts,
            **({"invariance": self.invariance} if self.changed else {}),
        }


class Regression(Evaluation):
    @property
    def targets(self) -> tuple[str, ...]:
        return self.extraction.listing.targets

    def scores(self, predicted: Array | None = None) -> dict[str, dict[str, float | None]]:
        """Pearson's r, the RMSE and R², each by target; None where a constant leaves one undefined."""
        predicted = self.predicted if predicted is None else predicted
        x, y = predicted - predicted.mean(axis=0), self.truth - self.truth.mean(axis=0)
        errors = ((predicted - self.truth) ** 2).mean(axis=0)
        with np.errstate(all="ignore"):
            values = {
                "r": (x * y).mean(axis=0) / (x.std(axis=0) * y.std(axis=0)),
                "rmse": np.sqrt(errors),
                "r2": 1 - errors / y.var(axis=0),
            }
        return {
            name: {
                target: float(v) if np.isfinite(v) else None
                for target, v in zip(self.targets, row, strict=True)
            }
            for name, row in values.items()
        }

    def refit(self) -> tuple[Any, Array | None]:
        """N-PLS on all training samples; and its cross-validated error with 1, 2, … components, if they allow it."""
        data, groups = self.training, self.training.group_numbers()
        X = data.variants[0].reshape(-1, *self.extraction.plan.features.shape)
        fitted = clone(self.estimator).fit(X, data.y, groups)
        most = min(max(10, fitted.n_components_), len(X) - 1, X[0].size)
        return fitted, fitted.errors_by_components(
            X, data.y, assign_folds(groups, 5, 0), most
        ) if groups.any() else None

    def summary(self) -> dict[str, Any]:
        """With one target each score is a number; with several, a map from their names."""

        def plain(predicted: Array) -> dict[str, Any]:
            scores = self.scores(predicted)
            return (
                scores
                if len(self.targets) > 1
                else {name: row[self.targets[0]] for name, row in scores.items()}
            )

        changes = {name: plain(predicted) for name, predicted in self.changed.items()}
        return {
            "protocol": self.protocol,
            **plain(self.predicted),
            "total": len(self.truth),
            **({"invariance": changes} if changes else {}),
        }
