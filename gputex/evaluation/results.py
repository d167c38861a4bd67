"""What `evaluate` finds: each tested sample's prediction, and the scores that follow from those."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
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
from gputex.models.training.safeguards import telling_headers
from gputex.pipeline.inputs.images import PathLike
from gputex.pipeline.tables.invariance import VARIANTS

from .scores import Groups, Score, class_scores, confusion, number_scores, regression_scores

if TYPE_CHECKING:
    from gputex.estimators.npls import NPLS


@dataclass
class Evaluation(ABC):
    """What ``evaluate`` finds."""

    report: ClassVar[str]
    """This names the template that shows the evaluation."""

    protocol: str
    training: Dataset
    tested: Dataset
    estimator: Any
    """The estimator is set up as it was used."""

    folds: np.ndarray | None
    """Each tested sample has a fold, unless there was a separate test set."""

    answers: dict[str, np.ndarray]
    """These are the model's outputs by name, as (v, n) for the variants of the tested samples, withheld ones too."""

    causes: np.ndarray
    """Each tested sample has a `Cause`, which says why the model's guard would withhold it."""

    groups: np.ndarray | None = None
    """Tested samples that share a number are not independent. By default the tested data set's groups count."""

    asked: Mapping[str, object] = field(default_factory=dict)
    """The job's own settings, which a report lists."""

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
    def truth(self) -> np.ndarray:
        return self.tested.y

    @property
    def predicted(self) -> Array:
        return self.predictions[0]

    @property
    def changed(self) -> dict[str, np.ndarray]:
        """Return the predictions under each change that ``invariance`` asked for."""
        return dict(zip(VARIANTS, self.predictions[1:], strict=False))

    @property
    def failures(self) -> list[Failure]:
        of_test_set = [] if self.tested is self.training else self.tested.rows.failures
        return self.training.rows.failures + of_test_set

    @property
    def near_copies(self) -> int | None:
        """Return how many tested images are near-copies of others; None if that was not checked."""
        return self.tested.near_copies.repeats if self.tested.near_copies else None

    @cached_property
    def misleading(self) -> list[str]:
        """Return a sentence for each fact of the headers that alone tells classes apart."""
        return telling_headers(self.training)

    @cached_property
    def independent(self) -> Groups:
        return Groups(self.tested.group_numbers() if self.groups is None else self.groups)

    @property
    @abstractmethod
    def predictions(self) -> np.ndarray:
        """Return the (v, n, ...) predictions for each variant of the tested samples."""

    def inputs(self) -> Iterator[PathLike]:
        return chain(self.training.source.inputs(), self.tested.source.inputs())

    @abstractmethod
    def columns(self) -> dict[str, Array]:
        """Return each tested sample's truth, its prediction, and how sure that is."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """Return the main figures, for JSON."""


@dataclass(repr=False)
class Classification(Evaluation):
    report = "classification"

    asked_positive: str | None = None

    @cached_property
    def positive(self) -> str | None:
        """Return the class that sensitivity is about: the one that was asked for, or else the rarer of two."""
        counts = np.unique(self.training.y, return_counts=True)[1]
        rarer = str(self.classes[int(counts[1] <= counts[0])]) if len(counts) == 2 else None
        return self.asked_positive or rarer

    @property
    def predictions(self) -> np.ndarray:
        return self.answers["prediction"]

    @cached_property
    def probabilities(self) -> np.ndarray:
        """Return each tested sample's probability for each of the `classes`."""
        never_learnt = np.zeros(self.predictions.shape)
        return np.column_stack([self.answers.get(f"p_{name}", never_learnt)[0] for name in self.classes])

    @cached_property
    def classes(self) -> np.ndarray:
        """Return the sorted classes of the training samples."""
        return np.unique(self.training.y)

    @property
    def confidence(self) -> Array:
        """Return the probability of each sample's predicted class."""
        return self.probabilities.max(axis=1)

    @cached_property
    def scores(self) -> dict[str, Score]:
        """Return the scores, each with its 95 % interval."""
        return class_scores(
            self.truth, self.predicted, self.classes, self.probabilities, self.independent, self.positive
        )

    def _headline(self) -> str:
        return f"accuracy {100 * np.mean(self.predicted == self.truth):.2f} %"

    @property
    def beats_guessing(self) -> bool:
        """Tell whether the balanced accuracy, or the AUC, is clearly above that of any rule that ignores the images."""
        auc = self.scores.get("auc")
        return self.scores["balanced_accuracy"].low > 1 / len(self.classes) or bool(auc and auc.low > 0.5)

    def nearest_training_samples(self, tested: np.ndarray, count: int) -> Array:
        """Return (tested, count) indices of the nearest by the scaled features, never from a sample's own fold."""
        X = self.training.variants[0]
        features = self.training.features
        scale = fit_scaling(X, "standard", scaling_blocks(features), family_weights(features))[1]
        asked = self.tested.variants[0][tested] / scale
        blocks = row_blocks(len(X), X.shape[1])
        distances = np.hstack([squared_distances(asked, X[rows] / scale) for rows in blocks])
        if self.folds is not None:
            distances[self.folds[tested, None] == self.folds] = np.inf
        available = np.isfinite(distances).sum(axis=1).min(initial=count)
        return np.argsort(distances, axis=1, kind="stable")[:, :available]

    @property
    def correct(self) -> int:
        return int((self.truth == self.predicted).sum())

    @property
    def accuracy(self) -> float:
        return self.correct / len(self.truth)

    @property
    def balanced_accuracy(self) -> float:
        """Return the mean of the classes' recalls."""
        return self.scores["balanced_accuracy"].value

    @property
    def baseline(self) -> float:
        """Return the accuracy of always guessing the commonest class of the training samples."""
        classes, counts = np.unique(self.training.y, return_counts=True)
        return float((self.truth == classes[counts.argmax()]).mean())

    def after_review(self, share: float) -> tuple[float, float]:
        """Return the lowest confidence and the accuracy that remain without this share of the least sure samples."""
        rest = np.argsort(self.confidence, kind="stable")[int(share * len(self.truth)) :]
        return float(self.confidence[rest[0]]), float((self.truth == self.predicted)[rest].mean())

    def columns(self) -> dict[str, Array]:
        of_truth = (self.probabilities * (self.truth[:, None] == self.classes)).sum(axis=1)
        return {
            "truth": self.truth,
            "prediction": self.predicted,
            "confidence": self.confidence,
            "truth_probability": of_truth,
        }

    @property
    def invariance(self) -> dict[str, int]:
        """Return how many predictions are right under each change."""
        return {name: int((self.truth == predicted).sum()) for name, predicted in self.changed.items()}

    def confusion(self) -> tuple[list[str], Array]:
        return confusion(self.truth, self.predicted)

    def worst_mistakes(self, most: int) -> np.ndarray:
        """Return the indices of the mistakes that were made with the most confidence."""
        wrong = np.flatnonzero(self.truth != self.predicted)
        return wrong[np.argsort(-self.confidence[wrong], kind="stable")][:most]

    def summary(self) -> dict[str, Any]:
        counts = {"correct": self.correct, "total": len(self.truth), "accuracy": self.accuracy}
        return {
            "protocol": self.protocol,
            **counts,
            "auc": None,
            "positive": self.positive,
            **{name: score.value for name, score in self.scores.items() if name != "accuracy"},
            **{f"{name}_interval": [score.low, score.high] for name, score in self.scores.items()},
            "groups": self.independent.count,
            "near_copies": self.near_copies,
            "withheld": self.withheld,
            "telling_headers": self.misleading,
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
        """Return the low and the high ends of the predictions' intervals, as (2, n, targets). N-PLS gives None."""
        has_any = per_target("low", self.targets)[0].column in self.answers
        return np.array([self._by_target("low")[0], self._by_target("high")[0]]) if has_any else None

    def _headline(self) -> str:
        errors = regression_scores(self.truth, self.predicted)["rmse"]
        named = zip(self.targets, errors, strict=True)
        return "RMSE " + some(f"{error:.3g} for {name}" for name, error in named)

    def scores(self, predicted: np.ndarray | None = None) -> dict[str, dict[str, float | None]]:
        """Return the `regression_scores`, each by target; None where one is undefined."""
        predicted = self.predicted if predicted is None else predicted
        found = {}
        for name, row in regression_scores(self.truth, predicted).items():
            values = [float(value) if np.isfinite(value) else None for value in row]
            found[name] = dict(zip(self.targets, values, strict=True))
        return found

    @cached_property
    def score_intervals(self) -> dict[str, dict[str, Score]]:
        """Return the scores with their 95 % intervals, by target and then by score."""
        columns = zip(self.targets, self.truth.T, self.predicted.T, strict=True)
        return {name: number_scores(truth, predicted, self.independent) for name, truth, predicted in columns}

    def held(self) -> Array | None:
        """Return for each target the share of the truths that lie in their intervals."""
        if self.intervals is None:
            return None
        return ((self.intervals[0] <= self.truth) & (self.truth <= self.intervals[1])).mean(axis=0)

    def worst_cases(self, most: int) -> list[tuple[int, int]]:
        """Return the (sample, target) indices of the samples with the largest errors, in their targets' deviations."""
        errors = np.abs(self.predicted - self.truth) / np.maximum(self.truth.std(axis=0), 1e-300)
        worst = np.argsort(-errors.max(axis=1), kind="stable")[:most]
        return [(int(k), int(errors[k].argmax())) for k in worst]

    def refit(self) -> tuple["NPLS", Array | None]:
        """Return N-PLS of all training samples, and its cross-validated errors with 1, 2, … components if possible."""
        from sklearn.base import clone

        X, y = self.training.with_axes()[0], self.training.y
        groups = self.training.group_numbers()
        npls = clone(self.estimator).fit(X, y, groups)
        if npls.n_components == "auto":
            return npls, npls.cv_errors_
        if not groups.any():
            return npls, None
        most = min(max(10, npls.n_components_), len(X) - 1, X[0].size)
        return npls, npls.errors_by_components(X, y, assign_folds(groups, 5, 0), most)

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
        """Return the main figures, for JSON. With one target each score is a number; with several, a map by target."""

        def plain(by_target: dict[str, Any]) -> Any:
            return by_target if len(self.targets) > 1 else by_target[self.targets[0]]

        def scores_of(predicted: np.ndarray) -> dict[str, Any]:
            return {name: plain(by_target) for name, by_target in self.scores(predicted).items()}

        def ends(name: str) -> dict[str, Any]:
            return {
                target: list(scores[name][1:]) if np.isfinite(scores[name]).all() else None
                for target, scores in self.score_intervals.items()
            }

        changes = {name: scores_of(predicted) for name, predicted in self.changed.items()}
        return {
            "protocol": self.protocol,
            **scores_of(self.predicted),
            **{f"{name}_interval": plain(ends(name)) for name in self.scores()},
            "total": len(self.truth),
            "groups": self.independent.count,
            "near_copies": self.near_copies,
            "withheld": self.withheld,
            **({"invariance": changes} if changes else {}),
        }
