"""Choosing the folds of a cross-validation, and saying in a sentence what was done."""

from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array
from gputex.core.blocks import ceil_div
from gputex.core.checks import whole_number
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.models.folds import assign_folds, contiguous_regions

from .dataset import Dataset


class Protocol(NamedTuple):
    sentence: str
    folds: Array
    groups: Array
    """Samples that share a number are never split."""


def _some(names: Array) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def check_cv(cv: int | str, seed: int) -> None:
    whole_number(seed, argument("seed"), 0)
    if cv != "loo":
        whole_number(cv, f"{argument('cv')}, if not loo,", 2)


def choose_folds(data: Dataset, cv: int | str, seed: int) -> Protocol:
    check_cv(cv, seed)
    classes = data.y if data.y.ndim == 1 else None
    unit, groups = "image" if data.groups is None else "group", data.group_numbers()
    if cv == "loo" and data.groups is None:
        if classes is None and groups.max() + 1 == len(groups):
            return Protocol("Leave-one-out, with everything fitted anew each time.", groups, groups)
        sentence = (
            "Leave-one-out over all samples, as in the ranklet paper. This is optimistic: tiles of one image lie "
            "on both sides"
            + (", and the scaling is fitted once on all samples." if classes is not None else ".")
        )
        return Protocol(sentence, np.arange(len(groups)), groups)

    wanted, remarks = groups.max() + 1 if cv == "loo" else int(cv), ""
    if classes is None:  # spread each stretch of the first target's range over the folds
        strata = (
            data.y[:, 0].argsort(kind="stable").argsort() * ceil_div(groups.max() + 1, wanted) // len(groups)
        )
    else:
        strata, (groups, remarks) = classes, _split_lone_images(data, groups, wanted, unit)
    folds = assign_folds(groups, wanted, seed, strata)
    if folds.max() == 0:
        raise InputError(f"cross-validation needs at least two {unit}s, but there is one")
    opening = "Leave-one-group-out" if cv == "loo" else f"{folds.max() + 1}-fold"
    sentence = (
        f"{opening} cross-validation that keeps the samples of each {unit} together, "
        f"with everything fitted inside each fold.{remarks}"
    )
    return Protocol(sentence, folds, groups)


def _split_lone_images(data: Dataset, groups: Array, folds: int, unit: str) -> tuple[Array, str]:
    """A class with a single image could not be both learnt and tested, so that image is cut into regions."""
    groups, split, untestable = groups.copy(), [], []
    for name in np.unique(data.y):
        own = np.flatnonzero(data.y == name)
        if np.ptp(groups[own]) > 0:
            continue
        if len(own) == 1 or unit == "group":
            untestable.append(name)
            continue
        places = data.rows.places[own]
        groups[own] = (
            groups.max() + 1 + contiguous_regions(places["page"], places["row"], places["col"], folds)
        )
        split.append(name)
    if len(untestable) == len(np.unique(data.y)):
        advice = (
            "add groups"
            if unit == "group"
            else f"add images, or cut them up with a smaller {argument('tile')}"
        )
        raise InputError(f"every class has a single {unit}, so none can be both learnt and tested; {advice}")
    remarks = ""
    if split:
        remarks += (
            f" Where a class has a single image ({_some(np.array(split))}), that image is split into contiguous "
            "regions instead, which is more optimistic than a test on other images."
        )
    if untestable:
        remarks += (
            f" A class with a single {unit} ({_some(np.array(untestable))}) is never in training when it is tested, "
            "so it counts as wrong."
        )
    return groups, remarks
