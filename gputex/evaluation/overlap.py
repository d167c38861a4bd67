"""Leaving out the samples of a test set that share pixels or groups with training samples, or are near-copies."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import Box
from gputex.core.blocks import moved, whole_box
from gputex.core.errors import NothingDone
from gputex.core.messages import some, warn
from gputex.core.places import Place
from gputex.io.labels.sheets import without_zero_decimals
from gputex.models.training.copies import NearCopies, find_copies, find_near_copies, page_digests
from gputex.models.training.dataset import Dataset
from gputex.pipeline.inputs.parts import Part
from gputex.pipeline.inputs.scene import Scene
from gputex.pipeline.inputs.specimens import beginnings_of
from gputex.pipeline.tables.digests import BLANK
from gputex.pipeline.tables.extraction import Extraction
from gputex.pipeline.tables.rows import Rows
from gputex.pipeline.tables.stored import feature_digests

_NEAR = "are near-copies of training images"

_Samples: TypeAlias = dict[tuple[str, int], dict[Place, list[int]]]
"""The indices of samples, by their file and page, and then by their place."""


def _samples_by_digests(data: Dataset, wanted: Collection[object]) -> dict[object, _Samples]:
    """Return the samples of the pages that have the ``wanted`` digests, by those digests."""
    found: dict[object, _Samples] = defaultdict(lambda: defaultdict(dict))
    for k, digests in enumerate(page_digests(data.rows)):
        if digests in wanted:
            place = data.rows.place(k)
            found[digests][data.rows.files[k], place.page].setdefault(place, []).append(k)
    return found


def _footprints(extraction: Extraction, pages: _Samples) -> Iterator[tuple[int, Scene, Box, Array]]:
    """Yield each sample's index, its scene, its box in that, and which pixels of that box it has."""
    for (file, page), places in pages.items():
        for scene, place, sample in extraction.samples(file, Part(page, 1)):
            for index in places.get(place, ()):
                box = moved(whole_box(sample.size), place.corner)
                yield index, scene, box, True if sample.mask is None else np.any(sample.channel_masks, axis=0)


def _on_training_pixels(
    training: Dataset, tested: Dataset, first: Extraction, second: Extraction
) -> Iterator[int]:
    """Yield the test samples that meet a training sample's mask or box. The shared images are read again for that."""
    shared = set(page_digests(training.rows)) & set(page_digests(tested.rows)) - {None}
    trained_on = _samples_by_digests(training, shared)
    tested_on = _samples_by_digests(tested, shared)
    for digests in shared:
        covered: dict[object, np.ndarray] = {}
        for _, scene, box, inside in _footprints(first, trained_on[digests]):
            if (key := (scene.shape, scene.source.axes)) not in covered:
                covered[key] = np.zeros(scene.shape, bool)
            covered[key][box] |= inside
        for k, scene, box, inside in _footprints(second, tested_on[digests]):
            key = scene.shape, scene.source.axes  # along other axes, the places cannot be compared
            if set(covered) != {key} or (covered[key][box] & inside).any():
                yield k


def _patients(data: Dataset) -> dict[str, object]:
    """Return the patient of each file that has one."""
    cases = (data.source.cases[file] for file in set(data.rows.files))
    return {case.name: case.patient for case in cases if case.patient is not None}


def _warn_of_shared_patients(training: Dataset, tested: Dataset) -> None:
    trained_on = set(_patients(training).values())
    if files := sorted(file for file, patient in _patients(tested).items() if patient in trained_on):
        finding = f"{len(files)} test images are of patients in the training set"
        warn(f"{finding}, which flatters the result: {some(files)}.")


def _warn_of_shared_specimens(training: Dataset, tested: Dataset) -> None:
    trained_on = set(() if training.specimens is None else training.specimens.tolist())
    named = {name for file in set(tested.rows.files) for name in (*file.split("/"), *beginnings_of(file))}
    if shared := sorted(named & trained_on):
        warn(
            f"The paths of both sets name {some(shared)}. If those are the same specimens, that flatters the result."
        )


def _sharing_pixels(training: Dataset, tested: Dataset) -> Array:
    first, second = training.extraction, tested.extraction
    if first and second:
        _warn_of_shared_patients(training, tested)
    elif _patients(training) and _patients(tested):
        warn(
            "A table keeps no patient IDs, so a patient who is in both the training and the test set goes unnoticed, "
            "and flatters the result. With the images on both sides, that is checked."
        )
    known, of_test = (
        data.rows.digests if first and second else feature_digests(data.features, data.rows.features)
        for data in (training, tested)
    )
    shares = np.isin(of_test, known) & (of_test != BLANK)
    if first and second and (first.inventory.has_regions or second.inventory.has_regions):
        shares[list(_on_training_pixels(training, tested, first, second))] = True
    return shares


def _near_copies_of(training: Dataset, tested: Dataset) -> Array:
    """Return a mask of the test samples on near-copies of training pages. `_sharing_pixels` sees to exact copies."""

    def marked(side: str, rows: Rows) -> Rows:
        """Return the rows with ``side`` before each file's name, since the two sets may have the same names."""
        strips = [strip._replace(file=side + strip.file) for strip in rows.strips]
        miniatures = {(side + file, page): picture for (file, page), picture in rows.miniatures.items()}
        headers = {side + file: header for file, header in rows.headers.items()}
        return replace(rows, files=side + rows.files, strips=strips, miniatures=miniatures, headers=headers)

    both = Rows.joined([marked("0", training.rows), marked("1", tested.rows)])
    count = len(training.y)
    exact = find_copies(both)
    near = find_near_copies(both, training.features, exact).pictures
    return np.isin(near[count:], near[:count]) & ~np.isin(exact.pictures[count:], exact.pictures[:count])


def without_training_samples(training: Dataset, tested: Dataset) -> Dataset:
    """Return the test samples that the model has not seen in any form."""
    seen = {"share pixels with training samples": _sharing_pixels(training, tested)}
    if not (training.groups is None or tested.groups is None or training.by_patient or tested.by_patient):
        own = [without_zero_decimals(str(group)) for group in tested.groups]
        learnt = [without_zero_decimals(str(group)) for group in training.groups]
        seen["belong to groups of the training set"] = np.isin(own, learnt)
    if training.near_copies and (tested := tested.with_miniatures()).rows.miniatures:
        seen[_NEAR] = _near_copies_of(training, tested)
    if training.specimens is not None:
        _warn_of_shared_specimens(training, tested := tested.with_specimens())
    kept = np.ones(len(tested.y), bool)
    counts = {}
    for reason, which in seen.items():
        if (which := which & kept).any():
            counts[reason] = int(which.sum())
            kept &= ~which
            if kept.any():
                files = some(np.unique(tested.rows.files[which]))
                warn(f"Left out {which.sum()} of {len(which)} test samples that {reason}: {files}.")
    if not kept.any():
        reasons = " or ".join(counts)
        raise NothingDone(tested.rows.failures, f"every test sample is among those that {reasons}")
    repeats = len(np.unique(tested.rows.files[seen[_NEAR]])) if _NEAR in seen else 0
    near_copies = training.near_copies and NearCopies(np.arange(kept.sum()), (), repeats)
    return replace(tested.take(kept), left_out_of_test=counts, near_copies=near_copies)
