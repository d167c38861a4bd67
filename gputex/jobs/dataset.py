"""Labelled samples: the features of a job's images, joined with their classes or targets."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from ..backends.types import Array
from ..io.folders import find_images
from ..io.labels import PLACES, Entry, Labels, read_labels
from .extraction import Extraction
from .rows import Failure, NothingDone, Rows
from .settings import Images, Recipe

log = logging.getLogger("gputex")


@dataclass
class Listing:
    """The files of a job, before any is opened."""

    folder: Path
    names: list[str]
    labels: Labels | None
    failures: list[Failure]


@dataclass
class Dataset:
    rows: Rows
    variants: Array
    """(v, n, features): ``rows.features``, then the same under each change that was asked for."""

    y: Array
    """(n,) classes as text, or (n, targets) numbers."""

    groups: Array | None
    """(n,) text, if a column of groups was given."""

    left_out: int
    """Samples with NaN features."""


def list_images(images: Images, recipe: Recipe, *, labelled: bool) -> Listing:
    """The files to use. ``labelled`` insists on classes, from the folders if there is no table."""
    source = Path(images.path)
    if images.labels is not None:
        folder = source if source.is_dir() else find_images(source)[0]
        targets = [images.targets] if isinstance(images.targets, str) else images.targets
        labels = read_labels(images.labels, folder, label=images.label, targets=targets, group=images.group)
        if labels.skipped:
            log.warning(
                f"Left out {labels.skipped} rows of {images.labels} that have a note and no prediction."
            )
        return Listing(folder, labels.files, labels, [])
    if images.label or images.targets or images.group:
        raise ValueError(
            "--label, --target and --group name columns of a table; give the table with --labels"
        )
    folder, names = find_images(source)
    if not labelled:
        return Listing(folder, names, None, [])
    classes = classes_from_names(names, recipe.tile is not None)
    if not classes:
        raise ValueError(
            f"the images in {source} have no classes: put them into one sub-folder per class, list them with "
            "--labels, or give --tile to make each file a class"
        )
    stray = [
        Failure(name, "it lies in none of the classes' sub-folders") for name in names if name not in classes
    ]
    labels = Labels((), {(name, ()): Entry(0, label, None) for name, label in classes.items()})
    return Listing(folder, list(classes), labels, stray)


def classes_from_names(names: Sequence[str], tiled: bool) -> dict[str, str]:
    """Each file's sub-folder; in a flat folder that is cut into tiles, its own name."""
    classes = {name: name.partition("/")[0] for name in names if "/" in name}
    if not classes and tiled:
        stems = Counter(PurePosixPath(name).stem for name in names)
        classes = {name: stem if stems[stem := PurePosixPath(name).stem] == 1 else name for name in names}
    return {name: unicodedata.normalize("NFC", label) for name, label in classes.items()}


def _entries(rows: Rows, labels: Labels) -> list[Entry | None]:
    """Each sample's entry. An entry without a sample means that the table was made for other settings."""
    places = rows.places[:, [PLACES.index(name) for name in labels.places]].tolist()
    keys = [(file, tuple(place)) for file, place in zip(rows.files, places, strict=True)]
    found, failed = set(keys), {failure.file for failure in rows.failures}
    for (file, place), entry in labels.entries.items():
        if (file, place) not in found and file not in failed:
            where = ", ".join(f"{name} {value}" for name, value in zip(labels.places, place, strict=True))
            raise ValueError(
                f"row {entry.row} of the label table: {file} has no sample at {where}; "
                "use the --tile and --masks that the table was made with"
            )
    return [labels.entries.get(key) for key in keys]


def load(listing: Listing, extraction: Extraction, variants: Sequence[str] = ()) -> Dataset:
    """Compute the features, and keep the samples that have a label and no NaN."""
    rows = extraction.rows()
    rows.failures = sorted(listing.failures + rows.failures)
    if not len(rows):
        raise NothingDone(rows.failures)
    changed = [extraction.rows(variant).features for variant in variants]
    if any(features.shape != rows.features.shape for features in changed):
        raise ValueError("the images changed while they were being read")
    stack = np.stack([rows.features, *changed])
    entries = _entries(rows, listing.labels) if listing.labels else [Entry(0, "", None)] * len(rows)
    listed, finite = np.array([entry is not None for entry in entries]), np.isfinite(stack).all(axis=(0, 2))
    keep = listed & finite
    if left_out := int((listed & ~finite).sum()):
        log.warning(
            f"Left out {left_out} of {listed.sum()} samples: too few of their pixels are inside the mask."
        )
    if not keep.any():
        raise NothingDone(rows.failures, "no sample has enough pixels inside its mask")
    kept = [entry for entry, wanted in zip(entries, keep, strict=True) if entry and wanted]
    groups = None if kept[0].group is None else np.array([entry.group for entry in kept])
    return Dataset(
        rows.take(keep), stack[:, keep], np.array([entry.value for entry in kept]), groups, left_out
    )
