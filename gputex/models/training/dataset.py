"""Labelled samples: the features of a job's images, joined with their classes or targets."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from gputex.backends.registry import ON_GPU, create, requested, resolve
from gputex.backends.threads import Result
from gputex.core.arrays import Array, array_module, connected, numbered, to_module
from gputex.core.errors import (
    BackendError,
    CardLibraryError,
    CardMemoryError,
    InputError,
    KernelError,
    NothingDone,
)
from gputex.core.messages import argument, dimensions, inform, some, warn
from gputex.core.origin import Origin
from gputex.estimators.folds import Views, members_of
from gputex.estimators.space import MANY_SAMPLES
from gputex.estimators.steps import watched
from gputex.features.coverage import sliver_width
from gputex.features.sets import FeatureSet
from gputex.io.labels.entries import Entry
from gputex.pipeline.inputs.specimens import are_enough
from gputex.pipeline.inputs.view import View
from gputex.pipeline.plan.plan import Plan
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.backend import SECONDS_TO_LEARN, Effort, stays_on_cpu
from gputex.pipeline.running.outputs import Checkpoint
from gputex.pipeline.running.workers import Workers
from gputex.pipeline.tables.extraction import Extraction
from gputex.pipeline.tables.joining import entries_of, keys_of, unmatched
from gputex.pipeline.tables.rows import Rows
from gputex.pipeline.tables.stored import FeatureTable

from .copies import (
    Copies,
    NearCopies,
    find_copies,
    find_near_copies,
    read_miniatures,
    twins,
    warn_of_contradictions,
)
from .sources import Source


@dataclass
class Dataset:
    rows: Rows
    variants: np.ndarray
    """These (v, n, features) are ``rows.features``, and then the features under each change that was asked for."""

    y: np.ndarray
    """These are (n,) classes as text, or (n, targets) numbers."""

    groups: np.ndarray | None
    """Each sample has a group, as text, if a column of groups was given or a patient has several files."""

    left_out: int
    """This many samples were left out for having NaN features."""

    source: Source
    plan: Plan
    extraction: Extraction | None
    """This leads back to the pixels. It is None if the features came from a table."""

    by_patient: bool = False
    """Whether the groups are the files' patients."""

    near_copies: NearCopies | None = None
    """This is None if near-copies were not sought."""

    specimens: np.ndarray | None = None
    """Each sample has the specimen that its path names, or else its file, if any path names one."""

    views: Views | None = None
    """These are changed copies of some samples, if any were made."""

    offers_contrast: bool = False
    """Whether its contrast features were added for a model to take or leave."""

    left_out_of_test: Mapping[str, int] = field(default_factory=dict)
    """This counts the test samples that were left out, by what they share with the training set."""

    backend: str = "cpu"
    """This is the job's backend, which for a table need not be the one that computed its features."""

    on_card: Array | None = None
    """These are the variants on the job's GPU, while `learn` has them there."""

    @property
    def features(self) -> FeatureSet:
        return self.plan.features

    @property
    def for_fitting(self) -> Array:
        return self.variants if self.on_card is None else self.on_card

    @cached_property
    def without_contrast(self) -> "Dataset":
        """The same samples without the contrast features that are on offer."""
        if not self.offers_contrast:
            return self
        octaves = [family.octaves * (family.family != "contrast") for family in self.features.families]
        columns = self.features.columns_of(octaves)
        plan, variants = self.plan.reduced(octaves, self.variants)
        return replace(
            self,
            rows=replace(self.rows, features=variants[0]),
            variants=variants,
            plan=plan,
            views=self.views and self.views._replace(X=self.views.X.take(columns, axis=1)),
            offers_contrast=False,
            on_card=None
            if self.on_card is None
            else self.on_card.take(array_module(self.on_card).asarray(columns), axis=2),
        )

    def learn(self, fit: Callable[["Dataset"], Result], workers: Workers) -> Result:
        """Run a fit on these samples. Those that are learnt in a subspace go up to the job's GPU, once for all of it.

        Under "auto", a fit for which the card is or becomes too full starts again on the CPU.
        """
        resources = workers.resources

        def watched_fit(data: Dataset) -> Result:
            return watched(partial(fit, data), workers.threads, resources.progress)

        if self.variants.dtype != np.float32 or self.backend not in ON_GPU or not resources.is_local:
            return watched_fit(self)
        card = create(self.backend)
        try:
            with card.explaining_faults():
                return watched_fit(replace(self, on_card=to_module(card.xp, self.variants)))
        except (CardMemoryError, CardLibraryError, KernelError) as error:
            is_full = isinstance(error, MemoryError)
            cause = "the GPU's memory is too small for it" if is_full else error.__cause__ or error
            if requested(resources.backend) != "auto":
                advice = f"{argument('backend', repr('auto'))} then learns on the CPU"
                raise BackendError(f"learning on the GPU failed: {cause}; {advice}") from error
            inform(f"Learning on the CPU, since it failed on the GPU: {cause}.")
        return watched_fit(replace(self, backend="cpu"))

    @property
    def origin(self) -> Origin:
        return Origin.of(self.plan.depths, self.rows.traits)

    @property
    def group_word(self) -> str:
        """Return the word for what `group_numbers` keeps together: "image", "specimen", "patient" or "group"."""
        if self.groups is None or self.source.has_separate_files:
            return "image" if self.specimens is None else "specimen"
        return "patient" if self.by_patient and not (self.shared_masks and self.source.ndim == 2) else "group"

    @property
    def shared_masks(self) -> list[str]:
        """Return the names of the masks that tie files together, first those that serve the most files."""
        uses = Counter(case.shared_mask for case in self.source.cases.values() if case.shared_mask)
        return [name for name, _ in uses.most_common()]

    def with_axes(self) -> np.ndarray:
        """Return the variants in the shape (v, n, *the features' axes)."""
        return self.variants.reshape(*self.variants.shape[:2], *self.features.shape)

    @cached_property
    def copies(self) -> Copies:
        return find_copies(self.rows)

    def group_numbers(self) -> np.ndarray:
        """Return each sample's group number: by the given groups or else by its image, with all copies joined."""
        named = np.unique(self.rows.files if self.groups is None else self.groups, return_inverse=True)[1]
        if self.specimens is not None:
            named = connected(named, numbered(self.specimens.tolist()))
        if self.near_copies and self.near_copies.pairs:
            return connected(named, self.near_copies.pictures)
        return connected(named, self.copies.pictures) if self.copies.files else named

    def with_specimens(self) -> "Dataset":
        """Return the data set with the specimens that its paths name, unless too few groups would remain."""
        named = self.source.specimens()
        if not named:
            return self
        grouped = replace(self, specimens=np.array([named.get(file, f"/{file}") for file in self.rows.files]))
        before, after = self.group_numbers(), grouped.group_numbers()
        firsts = np.unique(self.rows.files, return_index=True)[1]
        kinds = np.zeros(len(firsts), int) if self.source.targets else numbered(self.y[firsts].tolist())
        file, specimen = next(iter(named.items()))
        for files in (firsts[members] for members in members_of(kinds)):
            if are_enough(before[files].tolist()) and not are_enough(after[files].tolist()):
                inform(
                    f"Names such as {specimen} in {file} are not taken for specimens: too few groups would remain."
                )
                return self
        inform(
            f"The paths name {len(set(named.values()))} specimens, such as {specimen} in {file}, and the files of each "
            f"stay together; {argument('group', repr('file'))} lets them part."
        )
        return grouped

    def with_miniatures(self) -> "Dataset":
        """Return the data set with the miniatures of pages that were read in strips, or whose features were stored."""
        pages = dict.fromkeys(zip(self.rows.files.tolist(), self.rows.places["page"].tolist(), strict=True))
        lacking = [
            (self.source.cases[file], page)
            for file, page in pages
            if (file, page) not in self.rows.miniatures and file in self.source.cases
        ]
        if self.source.ndim == 3 or not lacking:
            return self
        found = read_miniatures(lacking, View(self.plan.channel, omission=self.plan.omission))
        if unchecked := [case.name for case, page in lacking if (case.name, page) not in found.miniatures]:
            inform(
                f"{len(set(unchecked))} images, such as {unchecked[0]}, cannot be read in {lacking[0][0].folder}, so "
                "near-copies among them cannot be checked; they would flatter a score. If several images show one "
                f"specimen, give {argument('group')}, or the images themselves."
            )
        rows = replace(
            self.rows,
            miniatures=self.rows.miniatures | found.miniatures,
            headers=self.rows.headers | found.headers,
        )
        return replace(self, rows=rows)

    def with_near_copies(self) -> "Dataset":
        """Return the data set with its near-copies found, so that `group_numbers` keeps them together."""
        data = self.with_miniatures()
        if self.extraction is None and not data.rows.miniatures:
            return self
        found = find_near_copies(data.rows, self.features, self.copies)
        if count := found.repeats:
            examples = some(" ≈ ".join(self.rows.files[list(pair)]) for pair in found.pairs)
            inform(f"{count} of the images are near-copies of others, and stay in their fold: {examples}.")
        return replace(data, near_copies=found)

    @property
    def has_shapes(self) -> bool:
        return self.source.ndim == 2 and (
            bool(self.rows.structures) or any(case.has_outlines for case in self.source.cases.values())
        )

    @cached_property
    def shape_numbers(self) -> np.ndarray:
        """Each sample has a number, which is shared within its shape, and with the shapes that overlap that."""
        ties = self.source.shape_ties()
        objects = self.rows.places["object"].tolist()
        by_object = numbered(zip(self.copies.pictures.tolist(), objects, strict=True))
        samples = zip(self.rows.files, objects, by_object.tolist(), strict=True)
        return connected(
            by_object, numbered(ties.get(file, {}).get(number, -1 - own) for file, number, own in samples)
        )

    def twins(self) -> np.ndarray:
        """Return a number for each sample, shared by those that are the same part of identical images."""
        return twins(self.rows, self.copies)

    def take(self, which: np.ndarray) -> "Dataset":
        groups = None if self.groups is None else self.groups[which]
        rows = self.rows.take(which)
        specimens = None if self.specimens is None else self.specimens[which]
        return replace(
            self,
            rows=rows,
            variants=self.variants[:, which],
            y=self.y[which],
            groups=groups,
            specimens=specimens,
            views=None,
        )


def _usable_octaves(features: FeatureSet, X: np.ndarray) -> list[int]:
    """Count for each family the octaves that no sample is too small for, of the samples that fit its first."""
    counts = []
    start = 0
    for family in features.families:
        of_family = X[:, start : (start := start + family.count)].reshape(len(X), family.octaves, -1)
        finite = np.isfinite(of_family).all(axis=2)
        counts.append(max(1, int(finite[finite[:, 0]].all(axis=0).cumprod().sum())))
    return counts


def _without_slivers(coverage: np.ndarray, y: np.ndarray, tile: int) -> Array:
    """Return a mask of the samples that are no slivers, whose features would misrepresent their texture to a model."""
    thin = coverage["sliver"]
    slivers = f"slivers of their tiles, nowhere {sliver_width(tile)} pixels wide"
    lost: Array = np.setdiff1d(y, y[~thin]) if y.ndim == 1 else []
    if len(lost) or 2 * coverage["valid"][thin].sum() > coverage["valid"].sum():
        which = f"the masks of {some(lost)} leave only" if len(lost) else "the masks mostly leave"
        raise InputError(
            f"{which} {slivers}. To learn from strokes, use gputex segment with "
            f"{argument('scribbles')}; to take small objects whole, leave out {argument('tile')}"
        )
    if thin.any():
        warn(f"Left out {thin.sum()} of {len(thin)} samples: their masks leave {slivers}.")
    return ~thin


def _warn_of_split_patients(files: np.ndarray, patients: Sequence[str], groups: Sequence[str]) -> None:
    group_of = dict(zip(patients, groups, strict=True))
    pairs = zip(files, patients, groups, strict=True)
    if apart := sorted({file for file, patient, group in pairs if group != group_of[patient]}):
        warn(
            f"{argument('group')} puts {len(apart)} images into other groups than the rest of their patients' images, "
            f"which flatters the result unless their IDs are placeholders or their masks templates: {some(apart)}."
        )


def _size_needed(features: FeatureSet) -> str:
    if features.ndim == 2:
        return (
            f"these {argument('features')} need {dimensions([features.smallest_side] * 2)}, "
            f"and {argument('features', repr('intensity'))} takes objects of any size"
        )
    return (
        f"these {argument('features')} need objects about {features.smallest_side} voxels across. "
        f"Give a finer {argument('spacing')}, or features for small objects: ibsi, glcm or intensity"
    )


def _collected(
    stream: Iterable[Rows], features: FeatureSet, allows_float32: Callable[[FeatureSet], bool]
) -> Rows:
    """Join the rows of a stream. Many are held in single precision, if ``allows_float32`` agrees."""
    parts: list[Rows] = []
    count = narrowed = 0
    for rows in stream:
        parts.append(rows)
        count += len(rows)
        if count > MANY_SAMPLES and allows_float32(features):
            parts[narrowed:] = [
                replace(part, features=part.features.astype(np.float32)) for part in parts[narrowed:]
            ]
            narrowed = len(parts)
    return Rows.joined(parts)


def _groups(source: Source, files: np.ndarray, entries: Sequence[Entry]) -> tuple[np.ndarray | None, bool]:
    """Return each sample's group, or None if there are no groups; and whether the groups are the patients."""
    if source.has_separate_files:
        return np.array([f"{source.path}/{file}" for file in files]), False
    patients = source.patient_groups(files)
    if entries[0].group is None:
        return (np.array(patients), True) if patients else (None, False)
    given = [str(entry.group) for entry in entries]
    if patients:
        _warn_of_split_patients(files, patients, given)
    return np.array(given), False


def _backend_for_table(features: np.ndarray, workers: Workers) -> str:
    """Return the job's backend, without trying a GPU that it would have no use for."""
    seconds = features.size * SECONDS_TO_LEARN
    if features.dtype != np.float32 or stays_on_cpu(workers, lambda: Effort(seconds)):
        return "cpu"
    return resolve(workers.resources.backend) if workers.resources.is_local else "cpu"


def load_dataset(
    source: Source,
    recipe: Recipe,
    workers: Workers,
    *,
    variants: Sequence[str] = (),
    checkpoint: Checkpoint | None = None,
    origin: Origin = Origin(),
    spare_octaves: bool = False,
    for_training: bool = False,
    allows_float32: Callable[[FeatureSet], bool] = lambda _: False,
) -> Dataset:
    """Compute or read the features, and keep the samples that have a label and no NaN.

    With ``spare_octaves``, a coarse octave is given up rather than a sample that is too small for it.
    ``for_training`` leaves out the slivers that masks cut from tiles.
    ``allows_float32`` says whether many samples of some features may be held in single precision.
    """
    if isinstance(source, FeatureTable):
        extraction = None
        plan = source.plan
        rows = _collected([source.rows], plan.features, allows_float32)
    else:
        extraction = Extraction.prepare(source, recipe, workers, origin, to_learn=for_training)
        plan = extraction.plan
        rows = _collected(extraction.stream(checkpoint), plan.features, allows_float32)
    rows.failures = sorted([*source.failures, *rows.failures])
    if not len(rows):
        raise NothingDone(rows.failures)
    changed = [extraction.rows(variant=variant).features for variant in variants if extraction]
    if any(features.shape != rows.features.shape for features in changed):
        raise InputError("some samples cannot be tested under every change: turned, they are too small")
    stack = np.stack([rows.features, *changed], dtype=rows.features.dtype) if changed else rows.features[None]
    keys = keys_of(rows, source.place_columns)
    rows.failures = sorted(rows.failures + unmatched(source, set(keys), rows.failures))
    has_entries = source.is_labelled or source.table
    entries = entries_of(keys, source) if has_entries else [Entry(0, "", None)] * len(rows)
    listed = np.array([entry is not None for entry in entries])
    if not listed.any():
        raise NothingDone(rows.failures)
    if for_training and plan.tile:
        values = np.array([entry.value for entry in entries if entry])
        listed[listed.copy()] = _without_slivers(rows.coverage[listed], values, plan.tile)
    if spare_octaves and not np.isfinite(stack).all():
        plan, stack = plan.reduced(_usable_octaves(plan.features, stack[0, listed]), stack)
    keep = listed & np.isfinite(stack).all(axis=(0, 2))
    if left_out := int(listed.sum() - keep.sum()):
        cause = plan.features.cause_of_nan
        warn(f"Left out {left_out} of {listed.sum()} samples: their regions are {cause} for these features.")
    if not keep.any():
        message = f"no sample has enough pixels inside its mask or box; {_size_needed(plan.features)}"
        raise NothingDone(rows.failures, message)
    if not keep.all():
        rows = rows.take(keep)
        stack = stack[:, keep]
    kept = [entry for entry, wanted in zip(entries, keep, strict=True) if entry and wanted]
    y = np.array([entry.value for entry in kept])
    groups, by_patient = _groups(source, rows.files, kept)
    rows = replace(rows, features=stack[0])
    backend = plan.backend if extraction else _backend_for_table(stack, workers)
    data = Dataset(rows, stack, y, groups, left_out, source, plan, extraction, by_patient, backend=backend)
    if source.is_labelled and data.copies.files:
        sets = some(" = ".join(files) for files in data.copies.files)
        same = "pixels" if extraction else "features"
        inform(f"{data.copies.repeats} of the images are copies of others, with identical {same}: {sets}.")
        warn_of_contradictions(data.rows, data.copies, data.y)
    return data
