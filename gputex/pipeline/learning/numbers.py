"""Predicting numbers."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gputex.core.arrays import Array
from gputex.core.blocks import ceil_div
from gputex.core.checks import one_of
from gputex.core.messages import argument, some
from gputex.models.conditions import Conditions
from gputex.models.fitted import Fitted, per_target
from gputex.models.folds import assign_folds
from gputex.models.intervals import Score, number_scores
from gputex.models.metrics import regression_scores
from gputex.models.npls.settings import check_npls_settings
from gputex.models.ridge.settings import check_ridge_settings
from gputex.models.scaling import is_constant
from gputex.pipeline.inputs.failures import NothingDone
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.workers import Workers

from .dataset import Dataset
from .default_features import recipe_for_numbers
from .protocol import (
    Folding,
    fold_count,
    grouped_folds,
    inner_groups,
    leaves_one_sample_out,
    one_sample_out,
    remark_on_copies,
)
from .task import Evaluation, Task, describe_test

if TYPE_CHECKING:
    from gputex.models.npls.estimator import NPLS


@dataclass(repr=False)
class Regression(Evaluation):
    report = "regression"

    intervals: Array | None
    """(2, n, targets): the low and the high ends. N-PLS gives none."""

    @property
    def targets(self) -> tuple[str, ...]:
        return self.tested.source.targets

    def _revise(self, conditions: Conditions, variant: int, rows: Array, causes: Array) -> None:
        answers = {"prediction": self.predictions[variant]}
        if variant == 0 and self.intervals is not None:
            answers |= {"low": self.intervals[0], "high": self.intervals[1]}
        columns = {
            output.column: values[:, k]
            for word, values in answers.items()
            for k, output in enumerate(per_target(word, self.targets))
        }
        found = {name: values[rows] for name, values in columns.items()}
        conditions.revise(self.tested.variants[variant][rows], found, causes)
        for name, values in columns.items():
            values[rows] = found[name]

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


class Numbers(Task):
    def _check_learnable(self, data: Dataset) -> None:
        if is_constant(data.y).any():
            raise NothingDone(data.rows.failures, "a target is constant, so there is nothing to predict")

    def _kinds(self, data: Dataset) -> Array:
        return np.zeros(len(data.y), int)

    def cross_validate(self, data: Dataset, cv: int | str) -> Regression:
        from gputex.models.regression import regress_folds

        estimator, folding = self._estimator(data), _folds(data, cv, self.seed)
        found = regress_folds(estimator, self._samples(data), data.y, folding.folds, folding.groups)
        return Regression(folding.sentence, data, data, estimator, folding.folds, *found)

    def test(self, training: Dataset, tested: Dataset) -> Regression:
        from gputex.models.regression import regress

        estimator = self._trained(training)
        found = regress(estimator, self._samples(tested))
        return Regression(describe_test(training, tested), training, tested, estimator, None, *found)

    def fit(self, data: Dataset) -> Fitted:
        fitted: Fitted = self._trained(data).fitted(self.source.targets)
        return fitted

    def _trained(self, data: Dataset) -> Any:
        return self._estimator(data).fit(
            self._samples(data)[0], data.y, groups=inner_groups(data, self._kinds(data))
        )

    @abstractmethod
    def _estimator(self, data: Dataset) -> Any: ...

    @abstractmethod
    def _samples(self, data: Dataset) -> Array:
        """The variants, in the shape that the estimator takes."""


class KernelNumbers(Numbers):
    def _check_settings(self) -> None:
        check_ridge_settings(self.settings)

    def _full_recipe(self, workers: Workers | None) -> Recipe:
        if self.recipe.features is not None:
            return self.recipe
        return recipe_for_numbers(self.recipe, self.source, workers)

    def _estimator(self, data: Dataset) -> Any:
        from gputex.models.for_features import regressor_for

        return regressor_for(data.features, **self.settings)

    def _samples(self, data: Dataset) -> Array:
        return data.variants


class MultiwayNumbers(Numbers):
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

    def _estimator(self, data: Dataset) -> Any:
        from gputex.models.for_features import npls_for

        return npls_for(data.features, **self._npls_settings())

    def _samples(self, data: Dataset) -> Array:
        return data.with_axes()


def _folds(data: Dataset, cv: int | str, seed: int) -> Folding:
    groups = data.group_numbers()
    if leaves_one_sample_out(data, cv):
        if groups.max() < data.twins().max():
            return one_sample_out(data)
        return Folding(
            f"Leave-one-out, with everything fitted anew each time.{remark_on_copies(data)}", groups, groups
        )
    # Each stretch of the first target's range is spread over the folds.
    stretches = ceil_div(groups.max() + 1, fold_count(groups, cv))
    strata = data.y[:, 0].argsort(kind="stable").argsort() * stretches // len(groups)
    return grouped_folds(data, groups, strata, cv, seed)
