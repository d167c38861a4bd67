"""The guard of a job's training samples, and what it would withhold of the tested ones."""

import numpy as np

from gputex.core.arrays import Array
from gputex.core.messages import argument, some, warn
from gputex.features.blank import blank_for
from gputex.models.folds import merged_folds
from gputex.models.guard import Guard, Known, fit_guard, stray_blanks
from gputex.models.steps import stage, steps

from .dataset import Dataset


class Guarding:
    def __init__(self, data: Dataset, classes: Array, groups: Array) -> None:
        self._known = Known(data.variants[0], classes, groups, data.rows.coverage)
        self._features, self._blank = data.features, blank_for(data.features)
        if len(blanks := np.flatnonzero(stray_blanks(self._known, self._blank))):
            names = some((data.rows.where(k) for k in blanks.tolist()), 10)
            warn(
                f"{len(blanks)} of the training samples are blank; remove them if that is a mistake: {names}."
            )
        if not data.rows.coverage["valid"].any():
            warn("The table lacks its samples' sizes, so small ones will not be withheld; extract it again.")

    def guard(self) -> Guard:
        with stage("guard"):
            guard = fit_guard(self._known, self._features, self._blank)
        if not len(guard.references):
            warn(
                "No sample could be held out, so the model cannot learn which samples are unfamiliar or how sure "
                f"to be. Add images, or cut them up with {argument('tile')}."
            )
        return guard

    def withheld_out_of_fold(self, folds: Array) -> Array:
        """Each sample's `Cause`, from a guard that has not seen its fold."""
        tests = merged_folds(folds)

        def causes_in_fold(test: Array) -> Array:
            guard = fit_guard(self._known.take(~test), self._features, self._blank)
            return guard.causes(self._known.X[test], self._known.coverage[test])

        causes = np.empty(len(folds), int)
        with stage("guard"):
            for test, found in zip(tests, steps(causes_in_fold, tests, most_at_once=2), strict=True):
                causes[test] = found
        return causes
