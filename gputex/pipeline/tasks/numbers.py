"""Predicting numbers."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gputex.core.arrays import Array
from gputex.core.blocks import ceil_div
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.models.fitted import Fitted
from gputex.models.folds import assign_folds
from gputex.models.metrics import regression_scores
from gputex.models.npls.settings import check_npls_settings
from gputex.models.scaling import is_constant
from gputex.pipeline.dataset import Dataset
from gputex.pipeline.protocol import (
    Folding,
    fold_count,
    grouped_folds,
    leaves_one_sample_out,
    one_sample_out,
    remark_on_copies,
)
from gputex.pipeline.rows import NothingDone

from .task import Evaluation, Task, describe_test

if TYPE_CHECKING:
    from gputex.models.npls.estimator import NPLS


class Regression(Evaluation):
    report = "regression"

    @property
    def targets(self) -> tuple[str, ...]:
        return self.tested.extraction.listing.targets

    def scores(self, predicted: Array | None = None) -> dict[str, dict[str, float | None]]:
        """Pearson's r, the RMSE and R², each by target; None where a constant leaves one undefined."""
        values = regression_scores(self.truth, self.predicted if predicted is None else predicted)
        return {
            name: {
                target: float(v) if np.isfinite(v) else None
                for target, v in zip(self.targets, row, strict=True)
            }
            for name, row in values.items()
        }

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


class Numbers(Task):
    default_features = "amt"

    def _check_settings(self) -> None:
        check_npls_settings(self.settings)

    def check_tunable(self) -> None:
        raise InputError(f"{argument('tune')} is for classes; N-PLS chooses its components by itself")

    def check_learnable(self, data: Dataset) -> None:
        if is_constant(data.y).any():
            raise NothingDone(data.rows.failures, "a target is constant, so there is nothing to predict")

    def cross_validate(self, data: Dataset, cv: int | str, seed: int) -> Regression:
        from gputex.models.npls.validation import regress_folds

        npls, folding = self._estimator(data), _folds(data, cv, seed)
        predictions = regress_folds(npls, data.with_axes(), data.y, folding.folds, folding.groups)
        return Regression(folding.sentence, data, data, npls, folding.folds, predictions)

    def test(self, training: Dataset, tested: Dataset) -> Regression:
        npls = self._trained(training)
        predictions = np.array([npls.predict(samples) for samples in tested.with_axes()])
        return Regression(describe_test(training, tested), training, tested, npls, None, predictions)

    def fit(self, data: Dataset, tune: bool, seed: int) -> Fitted:
        return self._trained(data).fitted(self.listing.targets)

    def _estimator(self, data: Dataset) -> "NPLS":
        from gputex.models.for_features import regressor_for

        return regressor_for(data.features, **self.settings)

    def _trained(self, data: Dataset) -> "NPLS":
        return self._estimator(data).fit(data.with_axes()[0], data.y, data.group_numbers())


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
