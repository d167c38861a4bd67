"""Choosing the folds of a cross-validation, and saying in a sentence what was done."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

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
    folds: np.ndarray
    groups: np.ndarray
    """Samples that share a number are never split."""


def check_cv(cv: int | str) -> None:
    if cv != "loo":
        whole_number(cv, f"{argument('cv')}, if not loo,", 2)


def leaves_one_sample_out(data: Dataset, cv: int | str) -> bool:
    return cv == "loo" and data.groups is None and not data.has_shapes


def _remark_on_copies(data: Dataset) -> str:
    near = data.near_copies.repeats if data.near_copies else 0
    return "".join(
        f" {count} of the images are {kind} of others, and each stays with its original."
        for kind, count in [("copies", data.copies.repeats), ("near-copies", near)]
        if count
    ) + " The paths name the specimens." * (data.specimens is not None)


def _hint_on_few_groups(data: Dataset) -> str:
    """Return the end of an error about too few groups: what may have joined them, and how to undo that."""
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
        f"This is optimistic: tiles of one image lie on both sides{remark}.{_remark_on_copies(data)}"
    )
    return Folding(sentence, data.twins(), data.group_numbers())


def _fold_count(groups: np.ndarray, cv: int | str) -> int:
    return int(groups.max()) + 1 if cv == "loo" else min(int(cv), len(groups))


def _grouped_folds(
    data: Dataset, groups: np.ndarray, strata: np.ndarray, cv: int | str, seed: int, remarks: str = ""
) -> Folding:
    """Return folds that split none of the groups, with each of the strata spread over them."""
    named = data.group_numbers() if not data.has_shapes else groups
    folds = assign_folds(groups, _fold_count(named, cv), seed, strata)
    if folds.max() == 0:
        hint = _hint_on_few_groups(data)
        raise InputError(f"cross-validation needs at least two {data.group_word}s, but there is one{hint}")
    opening = "Leave-one-group-out" if cv == "loo" else f"{folds.max() + 1}-fold"
    sentence = (
        f"{opening} cross-validation that keeps the samples of each {data.group_word} together, "
        f"with everything fitted inside each fold.{_remark_on_copies(data)}{remarks}"
    )
    return Folding(sentence, folds, groups)


def _are_tied_by_shapes(data: Dataset) -> bool:
    """Tell whether the groups are scenes that overlap, and so share shapes on a map."""
    numbers = data.shape_numbers.tolist()
    return data.by_patient and len(set(zip(data.rows.files, numbers, strict=True))) > len(set(numbers))


def _split_lone_images(
    data: Dataset, kinds: np.ndarray, folds: int
) -> tuple[np.ndarray, list[str], list[str]]:
    """Return group numbers in which a kind's only image is cut into regions, so that it can be learnt and tested.

    Also return the kinds for which that was done, and those for which it could not be.
    """
    groups = data.group_numbers().copy()
    twins = data.twins()
    has_shapes = data.has_shapes
    split, untestable = [], []
    for name in np.unique(kinds):
        members = np.flatnonzero(kinds == name)
        if np.ptp(groups[members]) > 0:
            continue
        _, first, copy_of = np.unique(twins[members], return_index=True, return_inverse=True)
        pictures = len(np.unique(data.copies.pictures[members]))
        is_near_copies = data.near_copies and pictures > len(np.unique(data.near_copies.pictures[members]))
        is_grouped = data.groups is not None and not data.source.has_separate_files
        if has_shapes and _are_tied_by_shapes(data):
            is_grouped = is_near_copies = False
        is_one_piece = np.ptp(data.shape_numbers[members]) == 0 if has_shapes else len(first) == 1
        if is_one_piece or is_grouped or is_near_copies:
            untestable.append(name)
            continue
        if not has_shapes:
            places = data.rows.places[members[first]]
            layers = places["page"] * LONGEST + places["slice"]
            regions = contiguous_regions(layers, places["row"], places["col"], folds)[copy_of]
        else:
            regions = np.unique(data.shape_numbers[members], return_inverse=True)[1]
        groups[members] = groups.max() + 1 + regions
        split.append(name)
    if split and (has_shapes or are_boxes(data.rows.places)):
        # Those that overlap all go to one's region. Joining their regions instead would soon leave only one.
        overlapping = data.shape_numbers if has_shapes else overlapping_boxes(data.rows, data.copies.pictures)
        lowest = np.full(overlapping.max() + 1, groups.max())
        np.minimum.at(lowest, overlapping, groups)
        groups = np.unique(lowest[overlapping], return_inverse=True)[1]
    return groups, split, untestable


def inner_groups(data: Dataset, kinds: np.ndarray) -> np.ndarray:
    """Return the groups that a model holds out to learn its own limits. It needs some, even out of a single group."""
    groups, _, untestable = _split_lone_images(data, kinds, 5)
    if (data.groups is not None or data.near_copies) and len(untestable) == len(np.unique(kinds)):
        return inner_groups(replace(data, groups=None, near_copies=None, specimens=None), kinds)
    return groups


def stratified_folds(data: Dataset, cv: int | str, seed: int) -> Folding:
    unit = data.group_word
    groups, split, untestable = _split_lone_images(data, data.y, _fold_count(data.group_numbers(), cv))
    if len(untestable) == len(np.unique(data.y)):
        unit = "shape" if data.has_shapes and data.groups is None else unit
        or_tiles = f", or cut them up with a smaller {argument('tile')}" if unit == "image" else ""
        advice = f"add {unit}s{or_tiles}{_hint_on_few_groups(data)}"
        raise InputError(f"every class has a single {unit}, so none can be both learnt and tested; {advice}")
    remarks = ""
    if split:
        pieces = "contiguous regions" if not data.has_shapes else "its shapes, each kept whole,"
        remarks += (
            f" Where a class has a single image ({some(split)}), that image is split into {pieces} "
            "instead, which is more optimistic than a test on other images."
        )
    if untestable:
        remarks += (
            f" A class with a single {unit} ({some(untestable)}) is never in training when it is tested, "
            "so it counts as wrong."
        )
    return _grouped_folds(data, groups, data.y, cv, seed, remarks)


def folds_for_numbers(data: Dataset, cv: int | str, seed: int) -> Folding:
    groups = data.group_numbers()
    remarks = ""
    if groups.max() == 0 and data.has_shapes:
        groups = _split_lone_images(data, np.zeros(len(groups), int), 0)[0]
        remarks = " The only image is split into its shapes, each kept whole, which is optimistic."
    if leaves_one_sample_out(data, cv):
        if groups.max() < data.twins().max():
            return one_sample_out(data)
        sentence = f"Leave-one-out, with everything fitted anew each time.{_remark_on_copies(data)}"
        return Folding(sentence, groups, groups)
    # Each stretch of the first target's range is spread over the folds.
    stretches = ceil_div(groups.max() + 1, _fold_count(groups, cv))
    strata = data.y[:, 0].argsort(kind="stable").argsort() * stretches // len(groups)
    return _grouped_folds(data, groups, strata, cv, seed, remarks)
