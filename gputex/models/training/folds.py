"""Choosing the folds of a cross-validation, and saying in a sentence what was done."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array, connected
from gputex.core.blocks import ceil_div
from gputex.core.checks import LONGEST, whole_number
from gputex.core.errors import InputError
from gputex.core.messages import argument, some
from gputex.core.places import are_boxes
from gputex.estimators.folds import assign_folds, contiguous_regions

from .copies import overlapping_boxes
from .dataset import Dataset


class Folding(NamedTuple):
    sentence: str
    folds: Array
    groups: Array
    """Samples that share a number are never split."""


def check_cv(cv: int | str) -> None:
    if cv != "loo":
        whole_number(cv, f"{argument('cv')}, if not loo,", 2)


def leaves_one_sample_out(data: Dataset, cv: int | str) -> bool:
    return cv == "loo" and data.groups is None


def remark_on_copies(data: Dataset) -> str:
    counts = {
        "copies": data.copies.repeats,
        "near-copies": data.near_copies.repeats if data.near_copies else 0,
    }
    return "".join(
        f" {count} of the images are {kind} of others, and each stays with its original."
        for kind, count in counts.items()
        if count
    )


def remark_on_patients(data: Dataset) -> str:
    """For an error about too few groups."""
    if data.near_copies and data.near_copies.repeats:
        return f". Near-copies count as one image, unless {argument('near_copies', False)} is given"
    if not data.by_patient:
        return ""
    cause = "If their IDs are placeholders or their masks templates"
    if data.shared_masks:
        shared = some(data.shared_masks, 3)
        cause = f"Files that share a mask stay in one fold, and these share {shared}. If that is a template"
    return f". {cause}, name the true groups in a label table, with {argument('group')}"


def one_sample_out(data: Dataset, remark: str = "") -> Folding:
    sentence = (
        "Leave-one-out over all samples, as in the ranklet paper. "
        f"This is optimistic: tiles of one image lie on both sides{remark}.{remark_on_copies(data)}"
    )
    return Folding(sentence, data.twins(), data.group_numbers())


def fold_count(groups: Array, cv: int | str) -> int:
    return int(groups.max()) + 1 if cv == "loo" else min(int(cv), len(groups))


def grouped_folds(
    data: Dataset, groups: Array, strata: Array, cv: int | str, seed: int, remarks: str = ""
) -> Folding:
    """Folds that split none of the groups, with each of the strata spread over them."""
    folds = assign_folds(groups, fold_count(data.group_numbers(), cv), seed, strata)
    if folds.max() == 0:
        raise InputError(
            f"cross-validation needs at least two {data.group_word}s, but there is one{remark_on_patients(data)}"
        )
    opening = "Leave-one-group-out" if cv == "loo" else f"{folds.max() + 1}-fold"
    sentence = (
        f"{opening} cross-validation that keeps the samples of each {data.group_word} together, "
        f"with everything fitted inside each fold.{remark_on_copies(data)}{remarks}"
    )
    return Folding(sentence, folds, groups)


def regions_of_lone_images(data: Dataset, kinds: Array, folds: int) -> tuple[Array, list[str], list[str]]:
    """Group numbers in which a kind's only image is cut into regions, as it could not be both learnt and tested.

    Also the kinds for which that was done, and those for which it could not be.
    """
    groups, twins, split, untestable = data.group_numbers().copy(), data.twins(), [], []
    for name in np.unique(kinds):
        members = np.flatnonzero(kinds == name)
        if np.ptp(groups[members]) > 0:
            continue
        _, first, copy_of = np.unique(twins[members], return_index=True, return_inverse=True)
        is_near_copies = data.near_copies and len(np.unique(data.copies.pictures[members])) > len(
            np.unique(data.near_copies.pictures[members])
        )
        if len(first) == 1 or data.groups is not None or is_near_copies:
            untestable.append(name)
            continue
        places = data.rows.places[members[first]]
        layers = places["page"] * LONGEST + places["slice"]
        groups[members] = (
            groups.max() + 1 + contiguous_regions(layers, places["row"], places["col"], folds)[copy_of]
        )
        split.append(name)
    if split and are_boxes(data.rows.places):
        groups = connected(groups, overlapping_boxes(data.rows, data.copies.pictures))
    return groups, split, untestable


def inner_groups(data: Dataset, kinds: Array) -> Array:
    """Those by which a model holds samples out to learn its own limits. Some must be, even of a single group."""
    groups, _, untestable = regions_of_lone_images(data, kinds, 5)
    if (data.groups is not None or data.near_copies) and len(untestable) == len(np.unique(kinds)):
        return inner_groups(replace(data, groups=None, near_copies=None), kinds)
    return groups


def stratified_folds(data: Dataset, cv: int | str, seed: int) -> Folding:
    unit = data.group_word
    groups, split, untestable = regions_of_lone_images(data, data.y, fold_count(data.group_numbers(), cv))
    if len(untestable) == len(np.unique(data.y)):
        advice = (
            f"add {unit}s{remark_on_patients(data)}"
            if unit != "image"
            else f"add images, or cut them up with a smaller {argument('tile')}{remark_on_patients(data)}"
        )
        raise InputError(f"every class has a single {unit}, so none can be both learnt and tested; {advice}")
    remarks = ""
    if split:
        remarks += (
            f" Where a class has a single image ({some(split)}), that image is split into contiguous "
            "regions instead, which is more optimistic than a test on other images."
        )
    if untestable:
        remarks += (
            f" A class with a single {unit} ({some(untestable)}) is never in training when it is tested, "
            "so it counts as wrong."
        )
    return grouped_folds(data, groups, data.y, cv, seed, remarks)


def folds_for_numbers(data: Dataset, cv: int | str, seed: int) -> Folding:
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
