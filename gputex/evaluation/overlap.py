"""Finding the samples of a test set that share pixels with training samples."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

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
from gputex.pipeline.tables.digests import BLANK
from gputex.pipeline.tables.extraction import Extraction
from gputex.pipeline.tables.rows import Rows
from gputex.pipeline.tables.stored import digests_of

_NEAR = "are near-copies of training images"


def _samples_by_page(
    data: Dataset, wanted: Collection[object]
) -> dict[object, dict[tuple[str, int], dict[Place, list[int]]]]:
    """The samples' indices by their page's pixels, by file and page, and by place."""
    found: dict[object, dict[tuple[str, int], dict[Place, list[int]]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    for k, pixels in enumerate(page_digests(data.rows)):
        if pixels in wanted:
            found[pixels][data.rows.files[k], data.rows.place(k).page].setdefault(
                data.rows.place(k), []
            ).append(k)
    return found


def _footprints(
    extraction: Extraction, pages: Mapping[tuple[str, int], Mapping[Place, list[int]]]
) -> Iterator[tuple[int, Scene, Box, Array]]:
    """Each sample's index, its scene, its box in that, and which pixels of that box it has."""
    for (file, page), places in pages.items():
        for scene, place, sample in extraction.samples(file, Part(page, 1)):
            for index in places.get(place, ()):
                box = moved(whole_box(sample.size), place.corner)
                yield index, scene, box, True if sample.mask is None else np.any(sample.channel_masks, axis=0)


def _on_training_pixels(
    training: Dataset, tested: Dataset, first: Extraction, second: Extraction
) -> Iterator[int]:
    """Masks and boxes on one image may or may not meet, so the shared images are read again."""
    shared = set(page_digests(training.rows)) & set(page_digests(tested.rows)) - {None}
    trained_on, tested_on = _samples_by_page(training, shared), _samples_by_page(tested, shared)
    for pixels in shared:
        covered: dict[object, Array] = {}
        for _, scene, box, inside in _footprints(first, trained_on[pixels]):
            if (key := (scene.shape, scene.source.axes)) not in covered:
                covered[key] = np.zeros(scene.shape, bool)
            covered[key][box] |= inside
        for k, scene, box, inside in _footprints(second, tested_on[pixels]):
            key = scene.shape, scene.source.axes  # along other axes, the places cannot be compared
            if set(covered) != {key} or (covered[key][box] & inside).any():
                yield k


def _patients(data: Dataset) -> dict[str, object]:
    """For those of its files that have one."""
    cases = (data.source.cases[file] for file in set(data.rows.files))
    return {case.name: case.patient for case in cases if case.patient is not None}


def _name_shared_patients(training: Dataset, tested: Dataset) -> None:
    trained_on = set(_patients(training).values())
    if files := sorted(file for file, patient in _patients(tested).items() if patient in trained_on):
        warn(
            f"{len(files)} test images are of patients in the training set, which flatters the result: {some(files)}."
        )


def _sharing_pixels(training: Dataset, tested: Dataset) -> Array:
    first, second = training.extraction, tested.extraction
    if first and second:
        _name_shared_patients(training, tested)
    elif _patients(training) and _patients(tested):
        warn(
            "A table keeps no patient IDs, so a patient who is in both the training and the test set goes unnoticed, "
            "and flatters the result. With the images on both sides, that is checked."
        )
    known, of_test = (
        data.rows.digests if first and second else digests_of(data.features, data.rows.features)
        for data in (training, tested)
    )
    shares = np.isin(of_test, known) & (of_test != BLANK)
    if first and second and (first.inventory.has_regions or second.inventory.has_regions):
        shares[list(_on_training_pixels(training, tested, first, second))] = True
    return shares


def _near_copies_of(training: Dataset, tested: Dataset) -> Array:
    """Those of pages that are identical to a training page are left to `_sharing_pixels`."""

    def marked(side: str, rows: Rows) -> Rows:
        """The two sets may have the same names."""
        strips = [strip._replace(file=side + strip.file) for strip in rows.strips]
        miniatures = {(side + file, page): picture for (file, page), picture in rows.miniatures.items()}
        return replace(rows, files=side + rows.files, strips=strips, miniatures=miniatures)

    both, count = Rows.joined([marked("0", training.rows), marked("1", tested.rows)]), len(training.y)
    exact = find_copies(both)
    near = find_near_copies(both, training.features, exact).pictures
    return np.isin(near[count:], near[:count]) & ~np.isin(exact.pictures[count:], exact.pictures[:count])


def without_training_samples(training: Dataset, tested: Dataset) -> Dataset:
    """The test samples that the model has not seen in any form."""
    seen = {"share pixels with training samples": _sharing_pixels(training, tested)}
    if not (training.groups is None or tested.groups is None or training.by_patient or tested.by_patient):
        own, learnt = (
            [without_zero_decimals(str(group)) for group in groups]
            for groups in (tested.groups, training.groups)
        )
        seen["belong to groups of the training set"] = np.isin(own, learnt)
    if training.near_copies and tested.extraction:
        seen[_NEAR] = _near_copies_of(training, tested)
    kept, counts = np.ones(len(tested.y), bool), {}
    for reason, which in seen.items():
        if (which := which & kept).any():
            counts[reason], files = int(which.sum()), some(np.unique(tested.rows.files[which]))
            kept &= ~which
            if kept.any():
                warn(f"Left out {which.sum()} of {len(which)} test samples that {reason}: {files}.")
    if not kept.any():
        raise NothingDone(
            tested.rows.failures, f"every test sample is among those that {' or '.join(counts)}"
        )
    near = len(np.unique(tested.rows.files[seen.get(_NEAR, np.zeros(len(kept), bool))]))
    return replace(
        tested.take(kept),
        left_out_of_test=counts,
        near_copies=training.near_copies and NearCopies(np.arange(kept.sum()), (), near),
    )
