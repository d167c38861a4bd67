"""What `evaluate` finds: each tested sample's prediction, and the scores that follow from those."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gputex.core.arrays import Array
from gputex.core.errors import Failure
from gputex.core.messages import some
from gputex.estimators.fitted import per_target
from gputex.estimators.folds import assign_folds
from gputex.estimators.kernels import row_blocks, squared_distances
from gputex.estimators.preferences import family_weights, scaling_blocks
from gputex.estimators.scaling import fit_scaling
from gputex.models.training.dataset import Dataset
from gputex.pipeline.inputs.images import PathLike
from gputex.pipeline.tables.invariance import VARIANTS

from .scores import (
    GroupResampling,
    Score,
    class_scores,
    confusion,
    number_scores,
    regression_scores,
)

if TYPE_CHECKING:
    from gputex.estimators.npls import NPLS


@dataclass
class Evaluation(ABC):
    """What ``evaluate`` finds."""

    report: ClassVar[str]
    """The name of the template that shows it."""

    protocol: str
    training: Dataset
    tested: Dataset
    estimator: Any
    """Set up as it was used."""

    folds: Array | None
    """Each tested sample's fold; None for a separate test set."""

    answers: dict[str, np.ndarray]
    """The model's outputs by name, as (v, n) for the variants of the tested samples, withheld ones too."""

    causes: np.ndarray
    """Why the model's guard would withhold each tested sample: a `Cause`."""

    groups: np.ndarray | None = None
    """Tested samples that share a number are not independent. By default those of the tested data set."""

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

    @property
    @abstractmethod
    def predictions(self) -> np.ndarray:
        """(v, n, ...): for each variant of the tested samples."""

    def inputs(self) -> Iterator[PathLike]:
        return chain(self.training.source.inputs(), self.tested.source.inputs())

    @abstractmethod
    def columns(self) -> dict[str, Array]:
        """Each tested sample's truth, its prediction, and how sure that is."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """The main figures, for JSON."""


@dataclass(repr=False)
class Classification(Evaluation):
    report = "classification"

    @property
    def predictions(self) -> np.ndarray:
        return self.answers["prediction"]

    @cached_property
    def probabilities(self) -> np.ndarray:
        """(n, `classes`)."""
        never_learnt = np.zeros(self.predictions.shape)
        return np.column_stack([self.answers.get(f"p_{name}", never_learnt)[0] for name in self.classes])

    @cached_property
    def classes(self) -> Array:
        """Those of the training samples."""
        return np.unique(self.training.y)

    @property
    def confidence(self) -> Array:
        """The probability of each sample's predicted class."""
        return self.probabilities.max(axis=1)

    @cached_property
    def scores(self) -> dict[str, Score]:
        """Each with its 95 % interval. With two classes, the second counts as positive."""
        return class_scores(self.truth, self.predicted, self.classes, self.probabilities, self.resampling)

    def _headline(self) -> str:
        return f"accuracy {100 * np.mean(self.predicted == self.truth):.2f} %"

    @property
    def beats_guessing(self) -> bool:
        """Whether its balanced accuracy, or its AUC, is clearly above that of any rule that ignores the images."""
        auc = self.scores.get("auc")
        return self.scores["balanced_accuracy"].low > 1 / len(self.classes) or bool(auc and auc.low > 0.5)

    def nearest_training_samples(self, tested: Array, count: int) -> Array:
        """(tested, count) indices: by the scaled features, and never of a sample's own fold."""
        X, features = self.training.variants[0], self.training.features
        scale = fit_scaling(X, "standard", scaling_blocks(features), family_weights(features))[1]
        asked = self.tested.variants[0][tested] / scale
        distances = np.hstack(
            [squared_distances(asked, X[rows] / scale) for rows in row_blocks(len(X), X.shape[1])]
        )
        if self.folds is not None:
            distances[self.folds[tested, None] == self.folds] = np.inf
        return np.argsort(distances, axis=1, kind="stable")[
            :, : min(count, np.isfinite(distances).sum(axis=1).min(initial=count))
        ]

    @property
    def correct(self) -> int:
        return int((self.truth == self.predicted).sum())

    @property
    def accuracy(self) -> float:
        return self.correct / len(self.truth)

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the classes' recalls."""
        return self.scores["balanced_accuracy"].value

    @property
    def baseline(self) -> float:
        """The accuracy of always guessing the commonest class of the training samples."""
        classes, counts = np.unique(self.training.y, return_counts=True)
        return float((self.truth == classes[counts.argmax()]).mean())

    def after_review(self, share: float) -> tuple[float, float]:
        """Without this share of the least confident samples: the least confidence, and the accuracy, of the rest."""
        rest = np.argsort(self.confidence, kind="stable")[int(share * len(self.truth)) :]
        return float(self.confidence[rest[0]]), float((self.truth == self.predicted)[rest].mean())

    def columns(self) -> dict[str, Array]:
        return {"truth": self.truth, "prediction": self.predicted, "confidence": self.confidence}

    @property
    def invariance(self) -> dict[str, int]:
        """The number right under each change."""
        return {name: int((self.truth == predicted).sum()) for name, predicted in self.changed.items()}

    def confusion(self) -> tuple[list[str], Array]:
        return confusion(self.truth, self.predicted)

    def worst_mistakes(self, most: int) -> Array:
        """Those made with the most confidence, by their index."""
        wrong = np.flatnonzero(self.truth != self.predicted)
        return wrong[np.argsort(-self.confidence[wrong], kind="stable")][:most]

    def summary(self) -> dict[str, Any]:
        counts = {"correct": self.correct, "total": len(self.truth), "accuracy": self.accuracy}
        return {
            "protocol": self.protocol,
            **counts,
            "auc": None,
            **{name: score.value for name, score in self.scores.items() if name != "accuracy"},
            **{f"{name}_interval": [score.low, score.high] for name, score in self.scores.items()},
            "near_copies": self.near_copies,
            "withheld": self.withheld,
            **({"invariance": self.invariance} if self.changed else {}),
        }


@dataclass(repr=False)
class Regression(Evaluation):
    report = "regression"

    @property
    def targets(self) -> tuple[str, ...]:
        return self.tested.source.targets

    def _by_target(self, word: str) -> np.ndarray:
        return np.stack([self.answers[output.column] for output in per_target(word, self.targets)], axis=2)

    @cached_property
    def predictions(self) -> np.ndarray:
        return self._by_target("prediction")

    @cached_property
    def intervals(self) -> np.ndarray | None:
        """(2, n, targets): the low and the high ends. N-PLS gives none."""
        has_any = per_target("low", self.targets)[0].column in self.answers
        return np.array([self._by_target("low")[0], self._by_target("high")[0]]) if has_any else None

    def _headline(self) -> str:
        errors = regression_scores(self.truth, self.predicted)["rmse"]
        return "RMSE " + some(
            f"{error:.3g} for {name}" for name, error in zip(self.targets, errors, strict=True)
        )

    def scores(self, predicted: Array | None = None) -> dict[str, dict[str, float | None]]:
        """Those of `regression_scores`, each by target; None where one is undefined."""
        values = regression_scores(self.truth, self.predicted if predicted is None else predicted)
        return {
            name: {
                target: float(v) if np.isfinite(v) else None
                for target, v in zip(self.targets, row, strict=True)
            }
            for name, row in values.items()
        }

    @cached_property
    def score_intervals(self) -> dict[str, dict[str, Score]]:
        """By target, and then by score."""
        columns = zip(self.targets, self.truth.T, self.predicted.T, strict=True)
        return {
            target: number_scores(truth, predicted, self.resampling) for target, truth, predicted in columns
        }

    def held(self) -> Array | None:
        """For each target, the share of the truths that lie in their intervals."""
        if self.intervals is None:
            return None
        return ((self.intervals[0] <= self.truth) & (self.truth <= self.intervals[1])).mean(axis=0)

    def worst_cases(self, most: int) -> list[tuple[int, int]]:
        """The samples with the largest errors, in their targets' deviations; each with that target."""
        errors = np.abs(self.predicted - self.truth) / np.maximum(self.truth.std(axis=0), 1e-300)
        return [
            (int(k), int(errors[k].argmax())) for k in np.argsort(-errors.max(axis=1), kind="stable")[:most]
        ]

    def refit(self) -> tuple["NPLS", Array | None]:
        """N-PLS on all training samples; and its cross-validated error with 1, 2, … components, if they allow it."""
        from sklearn.base import clone

        X, y, groups = self.training.with_axes()[0], self.training.y, self.training.group_numbers()
        npls = clone(self.estimator).fit(X, y, groups)
        if npls.n_components == "auto":
            return npls, npls.cv_errors_
        most = min(max(10, npls.n_components_), len(X) - 1, X[0].size)
        return npls, npls.errors_by_components(
            X, y, assign_folds(groups, 5, 0), most
        ) if groups.any() else None

    def columns(self) -> dict[str, Array]:
        found = {"truth": self.truth, "prediction": self.predicted}
        if self.intervals is not None:
            found |= {"low": self.intervals[0], "high": self.intervals[1]}
        return {
            output.column: values[:, k]
            for word, values in found.items()
            for k, output in enumerate(per_target(word, self.targets))
        }

    def summary(self) -> dict[str, Any]:
        """With one target each score is a number; with several, a map from their names."""

        def plain(predicted: Array) -> dict[str, Any]:
            scores = self.scores(predicted)
            return (
                scores
                if len(self.targets) > 1
                else {name: row[self.targets[0]] for name, row in scores.items()}
            )

        def ends(name: str) -> Any:
            found = {
                target: list(scores[name][1:]) if np.isfinite(scores[name]).all() else None
                for target, scores in self.score_intervals.items()
            }
            return found if len(self.targets) > 1 else found[self.targets[0]]

        changes = {name: plain(predicted) for name, predicted in self.changed.items()}
        return {
            "protocol": self.protocol,
            **plain(self.predicted),
            **{f"{name}_interval": ends(name) for name in self.scores()},
            "total": len(self.truth),
            "near_copies": self.near_copies,
            "withheld": self.withheld,
            **({"invariance": changes} if changes else {}),
        }
