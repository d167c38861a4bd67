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
from gputex.io.images.formats import open_sources

from .copies import page_digests
from .dataset import Dataset
from .digests import BLANK
from .extraction import Extraction
from .feature_table import digests_of
from .rows import NothingDone
from .spacing import grid_for
from .units import Part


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
) -> Iterator[tuple[int, Box, Array]]:
    """Each sample's index, its box in its page, and which pixels of that box it has."""
    for (file, page), places in pages.items():
        for place, sample in extraction.samples(file, Part(page, 1)):
            for index in places.get(place, ()):
                box = moved(whole_box(sample.size), place.corner)
                yield index, box, True if sample.mask is None else np.any(sample.channel_masks, axis=0)


def _on_training_pixels(
    training: Dataset, tested: Dataset, first: Extraction, second: Extraction
) -> Iterator[int]:
    """Masks and boxes on one image may or may not meet, so the shared images are read again."""
    shared = set(page_digests(training.rows)) & set(page_digests(tested.rows)) - {None}
    trained_on, tested_on = _samples_by_page(training, shared), _samples_by_page(tested, shared)
    for pixels in shared:
        file, page = next(iter(trained_on[pixels]))
        with open_sources(
            training.listing.folder / file, page, assembly=training.listing.assembly_of(file)
        ) as sources:
            source, resampling = next(sources), training.plan.resampling
            covered = np.zeros(grid_for(source, resampling).shape if resampling else source.shape, bool)
        for _, box, inside in _footprints(first, trained_on[pixels]):
            covered[box] |= inside
        for k, box, inside in _footprints(second, tested_on[pixels]):
            if (covered[box] & inside).any():
                yield k


def _name_shared_patients(training: Dataset, tested: Dataset) -> None:
    known, own = training.listing.assemblies.patients, tested.listing.assemblies.patients
    trained_on = {known[file] for file in set(training.rows.files) if file in known}
    if files := sorted(file for file in set(tested.rows.files) if own.get(file) in trained_on):
        warn(
            f"{len(files)} test images are of patients in the training set, which flatters the result: {some(files)}."
        )


def without_training_pixels(training: Dataset, tested: Dataset) -> Dataset:
    first, second = training.extraction, tested.extraction
    if first and second:
        _name_shared_patients(training, tested)
    elif training.listing.assemblies.patients and tested.listing.assemblies.patients:
        warn(
            "A table keeps no patient IDs, so a patient who is in both the training and the test set goes unnoticed, "
            "and flatters the result. With the images on both sides, that is checked."
        )
    known, own = (
        data.rows.digests if first and second else digests_of(data.features, data.rows.features)
        for data in (training, tested)
    )
    shares = np.isin(own, known) & (own != BLANK)
    if first and second and (training.listing.has_regions or tested.listing.has_regions):
        shares[list(_on_training_pixels(training, tested, first, second))] = True
    if shares.all():
        raise NothingDone(tested.rows.failures, "every test sample shares pixels with a training sample")
    if shares.any():
        files = some(np.unique(tested.rows.files[shares]))
        warn(
            f"Left out {shares.sum()} of {len(shares)} test samples that share pixels with training samples: {files}."
        )
    return replace(tested.take(~shares), overlapping=int(shares.sum()))
