"""The files of a job, with their masks and labels, before any feature is computed."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path, PurePosixPath

from gputex.core.checks import one_of
from gputex.core.errors import InputError
from gputex.core.messages import argument, inform, some, warn
from gputex.core.places import Place
from gputex.io import tables
from gputex.io.folders import Found, find_images
from gputex.io.images.side_cars import files_of, has_side_cars
from gputex.io.images.suffixes import FORMATS, names_an_image
from gputex.io.labels.entries import Entry, Labels, Need, read_labels
from gputex.io.maps.writers import is_own_output
from gputex.io.masks.names import folder_of
from gputex.io.masks.pairing import MaskChoice, pair_masks
from gputex.io.masks.reading import ORIENTATIONS_OF_MASKS
from gputex.io.masks.recognising import find_masks_among, masks_beside

from .boxes import Boxes
from .feature_table import FeatureTable, read_feature_table
from .rows import Failure, NothingDone
from .settings import Images, PathLike, Recipe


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
        yield from (self.folder / failure.file for failure in self.failures)
        if self.table:
            yield self.table


def list_images(images: Images | PathLike, tile: int | None, classes: Need = "ignored") -> Listing:
    """``classes`` says what to make of a table's labels, or without one of the folders' names."""
    images = images if isinstance(images, Images) else Images(images)
    path = Path(images.path)
    folder = path if path.is_dir() else find_images(path).folder
    masks = _find_masks(images, folder)
    listing = (
        _from_table(images, folder, classes)
        if images.labels is not None
        else _from_folder(images, masks, tile, classes)
    )
    listing.folder = folder.absolute()
    if listing.boxes and tile is not None:
        raise InputError(f"each box of {images.labels} is a sample as it is; leave out {argument('tile')}")
    if masks:
        # Where the folder of masks holds the images too, no image is a mask.
        inside = os.path.relpath(os.path.realpath(folder), os.path.realpath(masks.folder))
        own = {os.path.normpath(f"{inside}/{name}") for name in listing.names}
        names = [name for name in masks.names if os.path.normpath(name) not in own]
        listing.masks = pair_masks(masks.folder.absolute(), names, listing.names, images.mask_orientation)
    return listing


def list_labelled(images: Images | PathLike, recipe: Recipe) -> Listing:
    """Images with their classes or targets; or the rows of a table of features, as if they were its images."""
    images = images if isinstance(images, Images) else Images(images)
    path = Path(images.path)
    if not (path.suffix.lower() in tables.SUFFIXES and path.is_file()):
        return list_images(images, recipe.tile, "needed")
    if path.suffix.lower() == ".csv":
        raise InputError(
            f"{path} is a CSV table. Features are taken only from the Parquet tables of extract, which keep their "
            f"settings; a table of labels goes with {argument('labels')}"
        )
    if images.masks is not None:
        raise InputError(
            f"a table's features are computed already, so {argument('masks')} can change nothing"
        )
    stored = read_feature_table(path).for_recipe(recipe)
    names = list(dict.fromkeys(stored.rows.files))
    if images.labels is None and (images.label or images.targets):  # columns that extract kept
        images = replace(images, labels=path)
    if images.labels is not None:
        return replace(_from_table(images, path, "needed", set(names)), stored=stored)
    _check_no_columns(images)
    return replace(_by_names(images, Listing(path, names), stored.plan.tile, "needed"), stored=stored)


def list_one_image(image: Images | PathLike) -> Listing:
    source = image if isinstance(image, Images) else Images(image)
    if Path(source.path).is_dir():
        raise InputError(f"this job takes one image file, and {source.path} is a folder")
    return list_images(Images(source.path, source.masks, mask_orientation=source.mask_orientation), None)


def _find_masks(images: Images, folder: Path) -> Found | None:
    if images.mask_orientation is not None:
        one_of(images.mask_orientation, argument("mask_orientation"), ORIENTATIONS_OF_MASKS)
    if images.masks is None:
        return None
    if not Path(images.masks).is_dir():
        raise InputError(f"{argument('masks')} takes a folder, and {images.masks} is none")
    found = find_images(Path(images.masks), folder)
    # Images of several classes may share a mask through links.
    found.names = sorted([*found.names, *(name for name in found.links if names_an_image(name))])
    if found.folder.samefile(folder):
        found.names = sorted(masks_beside(found.folder, found.names))
    if not found.names:
        raise InputError(
            f"there are no masks in {images.masks}; each is named after its image, as a.png or a_mask.png"
        )
    return found


def _from_table(images: Images, folder: Path, need: Need, known: set[str] | None = None) -> Listing:
    targets = (images.targets,) if isinstance(images.targets, str) else tuple(dict.fromkeys(images.targets))
    table = Path(str(images.labels))
    labels = read_labels(
        table,
        folder,
        label=images.label,
        targets=targets,
        group=images.group,
        skip_missing=images.skip_missing,
        known=known,
        need=need,
    )
    for reason, count in labels.skipped.items():
        warn(f"Left out {count} rows of {table} that {reason}.")
    return Listing(folder, labels.files, labels, targets, table=table)


def _without_masks(found: Found, masks: Found | None) -> list[str]:
    """The names that are not among the job's own masks."""
    if masks is None:
        return found.names
    inside = Path(os.path.relpath(os.path.realpath(masks.folder), os.path.realpath(found.folder)))
    own = {(inside / name).as_posix() for name in masks.names}
    return [name for name in found.names if name not in own]


def _search(path: Path, masks: Found | None) -> Found:
    """The images in a folder that are samples. Whatever is passed over is named or counted."""
    found = find_images(path)
    if path.is_file():
        return found
    names = _without_masks(found, masks)
    outputs = {name for name in names if is_own_output(found.folder, name)}
    lookalikes = find_masks_among(found.folder, [name for name in names if name not in outputs])
    for what, skipped in [
        ("links to other parts of the same folder", found.links),
        ("maps and overlays of gputex's own", outputs),
        (f"files that look like masks of the other images; {argument('masks')} uses masks", lookalikes),
    ]:
        if skipped:
            warn(f"Passed over {len(skipped)} {what}: {some(sorted(skipped))}.")
    if found.others:
        counts = (f"{count} {suffix or 'without a suffix'}" for suffix, count in found.others.most_common())
        inform(f"Passed over {found.others.total()} other files: {some(counts, 12)}.")
    return replace(found, names=[name for name in names if name not in outputs and name not in lookalikes])


def _check_no_columns(images: Images) -> None:
    if images.label or images.targets or images.group:
        raise InputError(
            f"{argument('label')}, {argument('targets')} and {argument('group')} name columns of a table; "
            f"give the table with {argument('labels')}"
        )


def _from_folder(images: Images, masks: Found | None, tile: int | None, wanted: str) -> Listing:
    _check_no_columns(images)
    found = _search(Path(images.path), masks)
    failures = sorted(Failure(*failure) for failure in found.failures)
    if not found.names:
        raise NothingDone(failures, f"there are no {FORMATS} images in {images.path}")
    return _by_names(images, Listing(found.folder, found.names, failures=failures), tile, wanted)


def _by_names(images: Images, plain: Listing, tile: int | None, wanted: str) -> Listing:
    """With the classes that the files' names give."""
    folder, names, failures = plain.folder, plain.names, plain.failures
    classes = {} if wanted == "ignored" else _classes_from_names(names, tile is not None)
    if wanted == "needed" and not classes:
        raise NothingDone(
            failures,
            f"the images in {images.path} have no classes: put them into one sub-folder per class, list them with "
            f"{argument('labels')}, or give {argument('tile')} to make each file a class",
        )
    if not classes or (wanted == "welcome" and len(classes) < len(names)):
        return plain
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
