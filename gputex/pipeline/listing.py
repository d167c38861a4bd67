"""The files of a job, with their masks and labels, before any feature is computed."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path, PurePosixPath

from gputex.core.errors import InputError
from gputex.core.messages import argument, inform, some, warn
from gputex.core.places import Place
from gputex.io import tables
from gputex.io.folders import Found, find_images
from gputex.io.images.dicom.folders import DicomFiles
from gputex.io.images.side_cars import files_of, has_side_cars
from gputex.io.images.source import Assembly
from gputex.io.images.suffixes import FORMATS
from gputex.io.labels.columns import Need
from gputex.io.labels.entries import Entry, Labels
from gputex.io.labels.files import slice_finder, stored_slice_finder
from gputex.io.labels.lookup import Lookup
from gputex.io.labels.reading import read_labels
from gputex.io.labels.slices import Slices
from gputex.io.maps.recognising import is_own_output
from gputex.io.masks.names import folder_of
from gputex.io.masks.pairing import MaskChoice
from gputex.io.masks.recognising import find_masks_among, volume_masks_by_name
from gputex.io.masks.volumes import names_its_structures
from gputex.io.names import plain

from .assemblies import Assemblies, assemble
from .boxes import Boxes
from .feature_table import FeatureTable, read_feature_table
from .joining import picks_structures
from .masks import find_masks, listed_masks, narrowed, no_choice, paired_masks
from .plan import ndim_asked
from .rows import Failure, NothingDone
from .settings import Images, PathLike, Recipe
from .shared_masks import with_patients_by_mask


@dataclass
class Listing:
    folder: Path
    names: list[str]
    labels: Labels | None = None
    targets: tuple[str, ...] = ()
    failures: list[Failure] = field(default_factory=list)
    masks: dict[str, MaskChoice] | None = None
    table: Path | None = None
    stored: FeatureTable | None = None
    """The features, if they are not to be computed. ``folder`` is then their table."""

    assemblies: Assemblies = field(default_factory=Assemblies)
    structures_asked: frozenset[str] = frozenset()

    @property
    def ndim(self) -> int:
        return self.assemblies.ndim

    @cached_property
    def names_structures(self) -> bool:
        """Whether any mask gives its objects names."""
        return any(map(names_its_structures, self._mask_files()))

    def assembly_of(self, name: str) -> Assembly:
        return self.assemblies.of(self.folder, name)

    @cached_property
    def has_side_cars(self) -> bool:
        folders = {self.folder / folder for folder in set(map(folder_of, self.names))}
        return any(map(has_side_cars, folders | {mask.parent for mask in self._mask_files()}))

    @cached_property
    def boxes(self) -> dict[str, list[Place]] | None:
        return self.labels.boxes() if self.labels and self.labels.has_boxes else None

    @property
    def has_regions(self) -> bool:
        """Whether its samples have shapes or sizes of their own, some of which may be too small."""
        return self.masks is not None or self.boxes is not None

    def boxes_of(self, name: str) -> Boxes | None:
        return (
            Boxes(tuple(self.boxes[name]), "page" in self.labels.places)
            if self.boxes and self.labels
            else None
        )

    def path_of(self, name: str) -> str:
        return os.path.join(self.folder, name)  # noqa: PTH118  (a Path for each of many files is slow)

    def _mask_files(self) -> Iterator[Path]:
        return (mask for choice in (self.masks or {}).values() for mask in choice.candidates)

    def inputs(self) -> Iterator[PathLike]:
        """Every file that the job reads, or lists as a failure. No output may replace one."""
        if self.stored:
            yield from filter(None, (self.stored.path, self.table))
            return
        for path in chain[PathLike](map(self.path_of, self.names), self._mask_files()):
            yield from files_of(Path(path)) if self.has_side_cars else [path]
        yield from (self.path_of(name) for files in self.assemblies.series.values() for name in files)
        yield from (self.folder / failure.file for failure in self.failures)
        if self.table:
            yield self.table


def list_images(
    images: Images | PathLike, tile: int | None, classes: Need = "ignored", ndim: int | None = None
) -> Listing:
    """``classes`` says what to make of a table's labels, or without one of the folders' names.

    ``ndim`` is that of a model or of the features, if they have a say. Otherwise the files decide.
    """
    images = images if isinstance(images, Images) else Images(images)
    path = Path(images.path)
    files = DicomFiles(path if path.is_dir() else find_images(path).folder)
    wishes, masks = no_choice(images), find_masks(images, files)
    as_volumes = images.volume or ndim == 3
    if images.labels is not None:
        slices = Slices(slice_finder(files), not as_volumes, bool(images.slices))
        lookup = Lookup.among(files, Path(images.labels), masks)._replace(slices=slices)
        listing = _from_table(images, lookup, classes)
    else:
        _check_no_columns(images)
        found = _search(images, files, masks, as_volumes)
        if path.is_file() and as_volumes:
            found.names = [files.first_slice(path.name)]
        listing = _from_folder(images, found, tile, classes)
    alone = listing.labels.single_slices if listing.labels else ()
    listing.folder, listing.assemblies = (
        files.folder.absolute(),
        assemble(files, listing.names, images, ndim, alone),
    )
    listing.structures_asked = frozenset(map(plain, wishes.structures))
    if listing.boxes and tile is not None:
        raise InputError(f"each box of {images.labels} is a sample as it is; leave out {argument('tile')}")
    if listing.boxes and listing.ndim == 3:
        raise InputError(
            f"the boxes of {images.labels} are flat; give masks for volumes, or {argument('slices', True)}"
        )
    if listing.labels and listing.labels.masks:
        listing.masks = listed_masks(images, listing.labels.masks)
    elif masks:
        listing.masks = paired_masks(images, masks, files, listing.names, listing.assemblies)
    elif wishes.structures:
        raise InputError(
            f"{argument('structures')} picks among the objects of masks; give {argument('masks')}"
        )
    if listing.masks and listing.assemblies.is_medical:
        listing.assemblies = with_patients_by_mask(listing.assemblies, listing.masks)
    if listing.labels:
        _check_no_idle_columns(listing, listing.labels)
    if listing.masks and listing.labels and picks_structures(listing.labels, listing.ndim):
        listing.masks = narrowed(listing.masks, listing.labels.objects())
    return listing


def list_labelled(images: Images | PathLike, recipe: Recipe, ndim: int | None = None) -> Listing:
    """Images with their classes or targets; or the rows of a table of features, as if they were its images."""
    images = images if isinstance(images, Images) else Images(images)
    path = Path(images.path)
    if not (path.suffix.lower() in tables.SUFFIXES and path.is_file()):
        return list_images(images, recipe.tile, "needed", ndim or ndim_asked(recipe))
    if path.suffix.lower() == ".csv":
        raise InputError(
            f"{path} is a CSV table. Features are taken only from the Parquet tables of extract, which keep their "
            f"settings; a table of labels goes with {argument('labels')}"
        )
    for name in ("masks", "structures", "slices"):
        if getattr(images, name):
            raise InputError(
                f"a table's features are computed already, so {argument(name)} can change nothing"
            )
    stored = read_feature_table(path).for_recipe(recipe)
    names = list(dict.fromkeys(stored.rows.files))
    if images.labels is None and (images.label or images.targets):  # columns that extract kept
        images = replace(images, labels=path)
    if images.labels is not None:
        with_masks, with_structures = bool(stored.rows.places["mask"].any()), bool(stored.rows.structures)
        lookup = Lookup.in_stored(path, stored.assemblies.aliases(names), with_masks, with_structures)
        slices = Slices(
            stored_slice_finder(stored.assemblies.series.values()), are_pages=stored.assemblies.ndim == 2
        )
        listing = _from_table(images, lookup._replace(slices=slices), "needed")
    else:
        _check_no_columns(images)
        listing = _by_names(images, Listing(path, names), stored.plan.tile, "needed")
    return replace(listing, stored=stored, assemblies=stored.assemblies)


def list_one_image(image: Images | PathLike, ndim: int = 2) -> Listing:
    """One file, or a folder that holds one DICOM series."""
    source = image if isinstance(image, Images) else Images(image)
    if (path := Path(source.path)).is_dir() and not (
        (ndim == 3 or source.slices) and DicomFiles(path).series_under("")
    ):
        raise InputError(f"this job takes one image file, and {source.path} is a folder")
    listing = list_images(replace(source, labels=None, label=None, targets=(), group=None), None, ndim=ndim)
    if len(listing.names) > 1:
        raise InputError(f"this job takes one image, and {source.path} holds {len(listing.names)}")
    return listing


def _from_table(images: Images, lookup: Lookup, need: Need) -> Listing:
    targets = (images.targets,) if isinstance(images.targets, str) else tuple(dict.fromkeys(images.targets))
    table = Path(str(images.labels))
    labels = read_labels(
        table,
        lookup,
        label=images.label,
        targets=targets,
        group=images.group,
        skip_missing=images.skip_missing,
        need=need,
    )
    for reason, count in labels.skipped.items():
        warn(f"Left out {count} rows of {table} that {reason}.")
    return Listing(lookup.folder, labels.files, labels, targets, table=table)


def _check_no_idle_columns(listing: Listing, labels: Labels) -> None:
    """A label that was meant for one slice or object would go to all of its file."""
    for name, meant, applies in [
        ("slice", "page", listing.assemblies.mode == "slices"),
        ("structure", "object", listing.ndim == 3 and listing.masks and not labels.masks),
    ]:
        if applies and name in labels.idle and meant not in labels.places:
            raise InputError(
                f"{listing.table}: the numbers in its column {name} pick no samples. If they should, call it {meant}"
                f"{' and count from 0' * (meant == 'page')}; otherwise give it another name"
            )


def _without_masks(found: Found, masks: Found | None) -> list[str]:
    """The names that are not among the job's own masks."""
    if masks is None:
        return found.names
    inside = Path(os.path.relpath(os.path.realpath(masks.folder), os.path.realpath(found.folder)))
    own = {(inside / name).as_posix() for name in masks.names}
    return [name for name in found.names if name not in own]


def _search(images: Images, files: DicomFiles, masks: Found | None, stacks: bool) -> Found:
    """The images in a folder that are samples. Whatever is passed over is named or counted."""
    found = find_images(Path(images.path), stacks=stacks)
    if Path(images.path).is_file():
        return found
    kinds = {
        name: header.kind if (header := files.header(name)) else "pictures"
        for name in _without_masks(found, masks)
    }
    names = sorted({files.first_slice(name) for name, kind in kinds.items() if kind == "pictures"})
    outputs = {name for name in names if is_own_output(found.folder, name)}
    lookalikes = find_masks_among(
        found.folder, [name for name in names if name not in outputs and not files.series_of(name)]
    )
    others = set(names) - lookalikes
    called_masks = volume_masks_by_name(found.folder, others)
    if called_masks != others:  # where there is nothing else, they are the images
        lookalikes |= called_masks
    for what, skipped in [
        ("links to other parts of the same folder", found.links),
        ("maps and overlays of gputex's own", outputs),
        (f"files that look like masks of the other images; {argument('masks')} uses masks", lookalikes),
        (
            f"DICOM segmentations and structure sets; {argument('masks')} uses them",
            _of_kind(kinds, "structures"),
        ),
        ("DICOM files without pixels, such as reports and directories", _of_kind(kinds, "other")),
    ]:
        if skipped:
            warn(f"Passed over {len(skipped)} {what}: {some(sorted(skipped))}.")
    if found.others:
        counts = (f"{count} {suffix or 'without a suffix'}" for suffix, count in found.others.most_common())
        inform(f"Passed over {found.others.total()} other files: {some(counts, 12)}.")
    return replace(found, names=[name for name in names if name not in outputs and name not in lookalikes])


def _of_kind(kinds: Mapping[str, str], wanted: str) -> list[str]:
    return [name for name, kind in kinds.items() if kind == wanted]


def _check_no_columns(images: Images) -> None:
    if images.label or images.targets or images.group:
        raise InputError(
            f"{argument('label')}, {argument('targets')} and {argument('group')} name columns of a table; "
            f"give the table with {argument('labels')}"
        )


def _from_folder(images: Images, found: Found, tile: int | None, wanted: str) -> Listing:
    failures = sorted(Failure(*failure) for failure in found.failures)
    if not found.names:
        raise NothingDone(failures, f"there are no {FORMATS} images in {images.path}")
    return _by_names(images, Listing(found.folder, found.names, failures=failures), tile, wanted)


def _by_names(images: Images, unlabelled: Listing, tile: int | None, wanted: str) -> Listing:
    """With the classes that the files' names give."""
    folder, names, failures = unlabelled.folder, unlabelled.names, unlabelled.failures
    classes = {} if wanted == "ignored" else _classes_from_names(names, tile is not None)
    if wanted == "needed" and not classes:
        raise NothingDone(
            failures,
            f"the images in {images.path} have no classes: put them into one sub-folder per class, list them with "
            f"{argument('labels')}, or give {argument('tile')} to make each file a class",
        )
    if not classes or (wanted == "welcome" and len(classes) < len(names)):
        return unlabelled
    failures += [
        Failure(name, "it lies in none of the classes' sub-folders") for name in names if name not in classes
    ]
    labels = Labels((), {(name, ()): Entry(0, label, None) for name, label in classes.items()})
    return Listing(folder, list(classes), labels, failures=failures)


def _classes_from_names(names: Sequence[str], tiled: bool) -> dict[str, str]:
    """Each file's sub-folder; in a flat folder that is cut into tiles, its own name."""
    classes = {name: name.partition("/")[0] for name in names if "/" in name}
    if not classes and tiled:
        stems = Counter(PurePosixPath(name).stem for name in names)
        classes = {name: stem if stems[stem := PurePosixPath(name).stem] == 1 else name for name in names}
    return {name: unicodedata.normalize("NFC", label) for name, label in classes.items()}
