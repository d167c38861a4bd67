"""Finding the samples of a test set that share pixels with training samples."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import Box
from gputex.core.blocks import moved, whole_box
from gputex.core.messages import some, warn
from gputex.core.places import Place
from gputex.pipeline.inputs.failures import NothingDone
from gputex.pipeline.inputs.parts import Part
from gputex.pipeline.inputs.scene import Scene
from gputex.pipeline.tables.digests import BLANK
from gputex.pipeline.tables.extraction import Extraction
from gputex.pipeline.tables.stored import digests_of

from .copies import page_digests
from .dataset import Dataset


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
        covered: Array = None
        for _, scene, box, inside in _footprints(first, trained_on[pixels]):
            covered = np.zeros(scene.shape, bool) if covered is None else covered
            covered[box] |= inside
        for k, _, box, inside in _footprints(second, tested_on[pixels]):
            if (covered[box] & inside).any():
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


def without_training_pixels(training: Dataset, tested: Dataset) -> Dataset:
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
    if shares.all():
        raise NothingDone(tested.rows.failures, "every test sample shares pixels with a training sample")
    if shares.any():
        files = some(np.unique(tested.rows.files[shares]))
        warn(
            f"Left out {shares.sum()} of {len(shares)} test samples that share pixels with training samples: {files}."
        )
    return replace(tested.take(~shares), overlapping=int(shares.sum()))
