"""Making a model of a fitted estimator: giving it a guard, and what degraded copies teach."""

from collections.abc import Callable

import numpy as np

from gputex.core.arrays import Array
from gputex.core.messages import argument, some, warn
from gputex.estimators.fitted import Fitted
from gputex.estimators.guard import Guard, TrainingRows, fit_guard, stray_blanks
from gputex.estimators.space import AnySpace
from gputex.estimators.steps import stage
from gputex.features.coverage import blank_for
from gputex.models.conditions import DegradedCopies, TrainingLabels, learn_conditions
from gputex.models.model import Model

from .dataset import Dataset
from .folds import inner_groups


class Safeguards:
    """Where a method takes ``learnt``, it marks the samples that the estimator learnt from; by default all did."""

    def __init__(
        self,
        data: Dataset,
        kinds: np.ndarray,
        copies: DegradedCopies | None,
        class_sizes: Callable[[Array], Array] | None,
    ) -> None:
        self._data = data
        self._copies = copies
        self._truth = TrainingLabels(data.y, data.source.targets, class_sizes or (lambda _: None))
        self._rows = TrainingRows(data.for_fitting[0], kinds, inner_groups(data, kinds), data.rows.coverage)
        self._blank = blank_for(data.features)
        if len(blanks := np.flatnonzero(stray_blanks(self._rows, self._blank))):
            names = some((data.rows.where(k) for k in blanks.tolist()), 10)
            warn(
                f"{len(blanks)} of the training samples are blank; remove them if that is a mistake: {names}."
            )
        if not data.rows.coverage["valid"].any():
            warn("The table lacks its samples' sizes, so small ones will not be withheld; extract it again.")

    def guard(self, space: AnySpace | None, learnt: np.ndarray | None = None) -> Guard:
        """Fit a guard, which may share the estimator's ``space``."""
        rows = self._rows if learnt is None else self._rows.take(learnt)
        with stage("guard"):
            guard = fit_guard(rows, self._data.features, self._blank, space)
        if learnt is None and not len(guard.references):
            warn(
                "No sample could be held out, so the model cannot learn which samples are unfamiliar or how sure "
                f"to be. Add images, or cut them up with {argument('tile')}."
            )
        return guard

    def model(self, fitted: Fitted, guard: Guard, learnt: np.ndarray | None = None) -> Model:
        """Return the whole model, once it has learnt from the degraded copies."""
        plan = self._data.plan
        learnt = np.ones(len(self._data.y), bool) if learnt is None else learnt
        conditions = None
        knows_all_classes = set(fitted.classes) <= set(self._rows.classes[learnt].tolist())
        if self._copies and knows_all_classes:
            with stage("degraded copies"):
                conditions = learn_conditions(
                    self._copies, self._rows, self._truth, learnt, plan.features, self._blank
                )
        shared = {"channel": plan.channel, "origin": self._data.origin, "resampling": plan.resampling}
        return Model(plan.features, fitted, plan.tile, guard, conditions, **shared)  # type: ignore[arg-type]
