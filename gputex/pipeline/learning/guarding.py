"""The guard of a job's training samples, and what it would withhold of the tested ones."""

from collections.abc import Callable, Sequence

import numpy as np

from gputex.core.arrays import Array
from gputex.core.messages import argument, some, warn
from gputex.features.blank import blank_for
from gputex.models.conditions import Conditions
from gputex.models.folds import merged_folds
from gputex.models.guard import Guard, Known, fit_guard, stray_blanks
from gputex.models.learning_conditions import Degraded, Truth, learn_conditions
from gputex.models.space import AnySpace
from gputex.models.steps import stage, steps

from .dataset import Dataset


class Guarding:
    def __init__(
        self,
        data: Dataset,
        classes: Array,
        groups: Array,
        copies: Degraded | None,
        sizes_of: Callable[[Array], Array | None],
    ) -> None:
        self._copies, self._truth = copies, Truth(data.y, data.source.targets, sizes_of)
        self._known = Known(data.for_fitting[0], classes, groups, data.rows.coverage)
        self._features, self._blank = data.features, blank_for(data.features)
        if len(blanks := np.flatnonzero(stray_blanks(self._known, self._blank))):
            names = some((data.rows.where(k) for k in blanks.tolist()), 10)
            warn(
                f"{len(blanks)} of the training samples are blank; remove them if that is a mistake: {names}."
            )
        if not data.rows.coverage["valid"].any():
            warn("The table lacks its samples' sizes, so small ones will not be withheld; extract it again.")

    def guard(self, space: AnySpace | None = None) -> Guard:
        """``space`` is that of the model that learnt from all the samples."""
        with stage("guard"):
            guard = fit_guard(self._known, self._features, self._blank, space)
        if not len(guard.references):
            warn(
                "No sample could be held out, so the model cannot learn which samples are unfamiliar or how sure "
                f"to be. Add images, or cut them up with {argument('tile')}."
            )
        return guard

    def withheld_out_of_fold(self, folds: Array, spaces: Sequence[AnySpace | None]) -> Array:
        """Each sample's `Cause`, from a guard that has not seen its fold. It may share that fold's model's space."""
        tests = merged_folds(folds)

        def causes_in_fold(fold: int) -> Array:
            test, space = tests[fold], spaces[fold] if len(spaces) == len(tests) else None
            guard = fit_guard(self._known.take(~test), self._features, self._blank, space)
            return guard.causes(self._known.X[test], self._known.coverage[test])

        causes = np.empty(len(folds), int)
        with stage("guard"):
            for test, found in zip(
                tests, steps(causes_in_fold, range(len(tests)), most_at_once=2), strict=True
            ):
                causes[test] = found
        return causes

    def conditions(self, learnt: Array | None = None) -> Conditions | None:
        """From the copies of all samples, or of those that ``learnt`` marks."""
        if self._copies is None:
            return None
        learnt = np.ones(len(self._known.classes), bool) if learnt is None else learnt
        with stage("degraded copies"):
            return learn_conditions(
                self._copies, self._known, self._truth, learnt, self._features, self._blank
            )
