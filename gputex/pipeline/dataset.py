"""Labelled samples: the features of a job's images, joined with their classes or targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gputex.core.arrays import Array
from gputex.core.errors import InputError
from gputex.core.messages import argument, dimensions, inform, some, warn
from gputex.features.coverage import sliver_width
from gputex.features.sets import FeatureSet
from gputex.io.labels.entries import Entry

from .checkpoint import Checkpoint
from .copies import Copies, connected, find_copies, name_contradictions, twins
from .extraction import Extraction
from .joining import entries_of
from .listing import Listing
from .plan import Plan
from .rows import NothingDone, Rows
from .settings import Recipe
from .workers import Workers


@dataclass
class Dataset:
    rows: Rows
    variants: Array
    """(v, n, features): ``rows.features``, then the same under each change that was asked for."""

    y: Array
    """(n,) classes as text, or (n, targets) numbers."""

    groups: Array | None
    """(n,) text, if a column of groups was given, or a patient has several files."""

    left_out: int
    """Samples with NaN features."""

    listing: Listing
    plan: Plan
    extraction: Extraction | None
    """The way back to the pixels, unless the features came from a table."""

    overlapping: int = 0
    """Test samples that were left out, since they share pixels with training samples."""

    by_patient: bool = False
    """Whether the groups are the files' patients."""

    @property
    def features(self) -> FeatureSet:
        return self.plan.features

    @property
    def group_word(self) -> str:
        """What `group_numbers` go by."""
        return "image" if self.groups is None else "patient" if self.by_patient else "group"

    def with_axes(self) -> Array:
        """The variants as (v, n, *the features' axes)."""
        return self.variants.reshape(*self.variants.shape[:2], *self.features.shape)

    @cached_property
    def copies(self) -> Copies:
        return find_copies(self.rows)

    def group_numbers(self) -> Array:
        """Samples that share a number belong together: by the given groups or else by their image, and as copies."""
        named = np.unique(self.rows.files if self.groups is None else self.groups, return_inverse=True)[1]
        return connected(named, self.copies.pictures) if self.copies.files else named

    def twins(self) -> Array:
        """Samples that share a number are the same part of identical images."""
        return twins(self.rows, self.copies)

    def take(self, which: Array) -> "Dataset":
        groups = None if self.groups is None else self.groups[which]
        return replace(
            self, rows=self.rows.take(which), variants=self.variants[:, which], y=self.y[which], groups=groups
        )


def _usable_octaves(features: FeatureSet, X: Array) -> list[int]:
    """For each family, those that no sample is too small for, of the samples that fit its full size."""
    counts, start = [], 0
    for family in features.families:
        own = X[:, start : (start := start + family.count)].reshape(len(X), family.octaves, -1)
        finite = np.isfinite(own).all(axis=2)
        counts.append(max(1, int(finite[finite[:, 0]].all(axis=0).cumprod().sum())))
    return counts


def _without_slivers(coverage: Array, y: Array, tile: int) -> Array:
    """Which samples are none. A sliver's features are not those of its texture, and would teach a model wrongly."""
    thin, why = coverage["sliver"], f"nowhere {sliver_width(tile)} pixels wide"
    lost: Array = np.setdiff1d(y, y[~thin]) if y.ndim == 1 else []
    if len(lost) or 2 * coverage["valid"][thin].sum() > coverage["valid"].sum():
        which = f"the masks of {some(lost)} leave only" if len(lost) else "the masks mostly leave"
        raise InputError(
            f"{which} slivers of their tiles, {why}. To learn from strokes, use gputex segment with "
            f"{argument('scribbles')}; to take small objects whole, leave out {argument('tile')}"
        )
    if thin.any():
        warn(
            f"Left out {thin.sum()} of {len(thin)} samples: their masks leave slivers of their tiles, {why}."
        )
    return ~thin


def _name_split_patients(files: Array, patients: Sequence[str], groups: Sequence[str]) -> None:
    group_of = dict(zip(patients, groups, strict=True))
    pairs = zip(files, patients, groups, strict=True)
    if apart := sorted({file for file, patient, group in pairs if group != group_of[patient]}):
        warn(
            f"{argument('group')} puts {len(apart)} images into other groups than the rest of their patients' images, "
            f"which flatters the result unless their IDs are placeholders or their masks templates: {some(apart)}."
        )


def _size_needed(features: FeatureSet) -> str:
    if features.ndim == 2:
        return f"these {argument('features')} need {dimensions([features.smallest_side] * 2)}"
    return (
        f"these {argument('features')} need objects about {features.smallest_side} voxels across. "
        f"Give a finer {argument('spacing')}, or features for small objects: ibsi, glcm or intensity"
    )


def load_dataset(
    listing: Listing,
    recipe: Recipe,
    workers: Workers,
    *,
    variants: Sequence[str] = (),
    checkpoint: Checkpoint | None = None,
    trained_on: Sequence[str] = (),
    spare_octaves: bool = False,
    for_training: bool = False,
) -> Dataset:
    """Compute or read the features, and keep the samples that have a label and no NaN.

    With ``spare_octaves``, a coarse octave is given up rather than a sample that is too small for it.
    ``for_training`` leaves out the slivers that masks cut from tiles.
    """
    if listing.stored:
        extraction, plan, rows = None, listing.stored.plan, replace(listing.stored.rows)
    else:
        extraction = Extraction.prepare(listing, recipe, workers, trained_on)
        plan, rows = extraction.plan, extraction.rows(checkpoint)
    rows.failures = sorted(listing.failures + rows.failures)
    if not len(rows):
        raise NothingDone(rows.failures)
    changed = [extraction.rows(variant=variant).features for variant in variants if extraction]
    if any(features.shape != rows.features.shape for features in changed):
        raise InputError("some samples cannot be tested under every change: turned, they are too small")
    stack = np.stack([rows.features, *changed]) if changed else rows.features[None]
    entries = (
        entries_of(rows, listing.labels, listing.ndim) if listing.labels else [Entry(0, "", None)] * len(rows)
    )
    listed = np.array([entry is not None for entry in entries])
    if not listed.any():
        raise NothingDone(rows.failures)
    if for_training and plan.tile:
        values = np.array([entry.value for entry in entries if entry])
        listed[listed.copy()] = _without_slivers(rows.coverage[listed], values, plan.tile)
    if spare_octaves and not np.isfinite(stack).all():
        features, stack = plan.features.reduced(_usable_octaves(plan.features, stack[0, listed]), stack)
        plan, rows.features = replace(plan, features=features), stack[0]
    keep = listed & np.isfinite(stack).all(axis=(0, 2))
    if left_out := int(listed.sum() - keep.sum()):
        cause = plan.features.cause_of_nan
        warn(f"Left out {left_out} of {listed.sum()} samples: their regions are {cause} for these features.")
    if not keep.any():
        message = f"no sample has enough pixels inside its mask or box; {_size_needed(plan.features)}"
        raise NothingDone(rows.failures, message)
    if not keep.all():
        rows, stack = rows.take(keep), stack[:, keep]
    kept = [entry for entry, wanted in zip(entries, keep, strict=True) if entry and wanted]
    y = np.array([entry.value for entry in kept])
    patients = listing.assemblies.patient_groups(rows.files)
    given = None if kept[0].group is None else [str(entry.group) for entry in kept]
    if given and patients:
        _name_split_patients(rows.files, patients, given)
    groups = np.array(given or patients) if given or patients else None
    data = Dataset(
        replace(rows, features=stack[0]),
        stack,
        y,
        groups,
        left_out,
        listing,
        plan,
        extraction,
        by_patient=bool(patients and not given),
    )
    if listing.labels and data.copies.files:
        sets, same = (
            some(" = ".join(files) for files in data.copies.files),
            "pixels" if extraction else "features",
        )
        inform(f"{data.copies.repeats} of the images are copies of others, with identical {same}: {sets}.")
        name_contradictions(data.rows, data.copies, data.y)
    return data
