"""Making a model of a fitted estimator: its guard, what degraded copies teach, and warnings of what may mislead it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gputex.core.arrays import Array, numbered
from gputex.core.messages import argument, some, warn
from gputex.estimators.fitted import Fitted
from gputex.estimators.guard import Guard, TrainingRows, fit_guard, stray_blanks
from gputex.estimators.space import MANY_SAMPLES, AnySpace
from gputex.estimators.steps import stage
from gputex.features.coverage import blank_for
from gputex.io.images.suffixes import suffix_of
from gputex.models.conditions import TrainingLabels, learn_conditions
from gputex.models.model import Model

from .choosing import Choice
from .dataset import Dataset
from .folds import inner_groups


def _is_told_by(values: np.ndarray, is_member: np.ndarray, chance: float) -> bool:
    """Tell whether the members of a class lie together when files are sorted by a value, as by luck they would not."""
    is_member = is_member[np.lexsort((np.random.default_rng(0).random(len(values)), values))]
    count, members = len(values), int(is_member.sum())
    runs = int(is_member[0] + (is_member[1:] & ~is_member[:-1]).sum())
    if runs > 0.7 * members * (count - members + 1) / count:
        return False
    from scipy.stats import hypergeom

    return bool(hypergeom.cdf(runs, count, count - members + 1, members) < chance)


def telling_headers(data: Dataset) -> list[str]:
    """Say which facts of the headers alone tell classes apart. One file of each group counts."""
    headers = data.rows.headers
    if data.source.targets or not headers:
        return []
    firsts = np.unique(
        np.column_stack([data.group_numbers(), numbered(data.y.tolist())]), axis=0, return_index=True
    )[1]
    firsts = firsts[[file in headers for file in data.rows.files[firsts]]]
    files, y = data.rows.files[firsts], data.y[firsts]
    facts: dict[str, list[Any]] = {
        "size": [(math.prod(headers[file].shape), headers[file].shape) for file in files],
        "format": [suffix_of(file).replace("jpeg", "jpg").replace("tiff", "tif") for file in files],
        "depth": [headers[file].depth for file in files],
        "number of channels": [headers[file].channels for file in files],
    }
    classes = np.unique(y)
    found = []
    for fact, values in facts.items():
        if len(ranks := {value: k for k, value in enumerate(sorted(set(values)))}) > 1:
            codes = np.array([ranks[value] for value in values])
            if told := [
                name for name in classes if _is_told_by(codes, y == name, 0.01 / (len(classes) - 1 or 1))
            ]:
                found.append(
                    f"The files' {fact} alone tells {some(told)} from the rest, so a model may learn that."
                )
    return found


def warn_of_telling_headers(data: Dataset) -> None:
    for sentence in telling_headers(data):
        warn(sentence)


class Safeguards:
    """Where a method takes ``learnt``, it marks the samples that the estimator learnt from; by default all did."""

    def __init__(
        self, choice: Choice, kinds: np.ndarray, class_sizes: Callable[[Array], Array] | None
    ) -> None:
        data = self._data = choice.data
        self._copies = choice.by_condition()
        self._truth = TrainingLabels(data.y, data.source.targets, class_sizes or (lambda _: None))
        self._rows = TrainingRows(data.for_fitting[0], kinds, inner_groups(data, kinds), data.rows.coverage)
        self._blank = blank_for(data.features)

    def warn_of_weak_samples(self) -> None:
        data = self._data
        if len(blanks := np.flatnonzero(stray_blanks(self._rows, self._blank))):
            names = some((data.rows.where(k) for k in blanks.tolist()), 10)
            warn(
                f"{len(blanks)} of the training samples are blank; remove them if that is a mistake: {names}."
            )
        if not data.rows.coverage["valid"].any():
            warn("The table lacks its samples' sizes, so small ones will not be withheld; extract it again.")

    def guard(self, space: AnySpace | None, learnt: np.ndarray | None = None) -> Guard:
        """Fit a guard. It shares the estimator's ``space`` among many samples; few fit that too closely."""
        rows = self._rows if learnt is None else self._rows.take(learnt)
        with stage("guard"):
            guard = fit_guard(
                rows, self._data.features, self._blank, space if len(rows.X) > MANY_SAMPLES else None
            )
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
        shared = {
            "channel": plan.channel,
            "origin": self._data.origin,
            "resampling": plan.resampling,
            "omission": plan.omission,
        }
        return Model(plan.features, fitted, plan.tile, guard, conditions, **shared)  # type: ignore[arg-type]
