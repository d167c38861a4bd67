"""The files of a job, with their masks and labels, before any of them is opened."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal

from gputex.core.errors import InputError
from gputex.core.messages import argument, warn
from gputex.io.folders import find_images
from gputex.io.labels.entries import Entry, Labels, read_labels
from gputex.io.masks import pair_masks

from .rows import Failure
from .settings import Images, PathLike


@dataclass
class Listing:
    folder: Path
    names: list[str]
    labels: Labels | None = None
    targets: tuple[str, ...] = ()
    failures: list[Failure] = field(default_factory=list)
    masks: dict[str, tuple[Path, ...]] | None = None


def list_images(
    images: Images | PathLike, tile: int | None, classes: Literal["needed", "welcome", "ignored"] = "ignored"
) -> Listing:
    """``classes`` says what to make of the folders' names when there is no table."""
    images = images if isinstance(images, Images) else Images(images)
    listing = _from_table(images) if images.labels is not None else _from_folder(images, tile, classes)
    listing.folder = listing.folder.absolute()
    if images.masks is not None:
        listing.masks = pair_masks(Path(images.masks), listing.names)
    return listing


def _from_table(images: Images) -> Listing:
    source = Path(images.path)
    folder = source if source.is_dir() else find_images(source)[0]
    targets = (images.targets,) if isinstance(images.targets, str) else tuple(dict.fromkeys(images.targets))
    labels = read_labels(str(images.labels), folder, label=images.label, targets=targets, group=images.group)
    if labels.skipped:
        message = f"Left out {labels.skipped} rows of {images.labels} that have a note and no prediction."
        warn(message)
    return Listing(folder, labels.files, labels, targets)


def _from_folder(images: Images, tile: int | None, wanted: str) -> Listing:
    if images.label or images.targets or images.group:
        raise InputError(
            f"{argument('label')}, {argument('targets')} and {argument('group')} name columns of a table; "
            f"give the table with {argument('labels')}"
        )
    folder, names = find_images(Path(images.path))
    if images.masks is not None and Path(images.path).is_dir():
        root, masks = folder.resolve(), Path(images.masks).resolve()
        names = [name for name in names if not (root / name).is_relative_to(masks)]
        if not names:
            raise InputError(f"the images must lie outside the folder of masks, {images.masks}")
    classes = {} if wanted == "ignored" else _classes_from_names(names, tile is not None)
    if wanted == "needed" and not classes:
        raise InputError(
            f"the images in {images.path} have no classes: put them into one sub-folder per class, list them with "
            f"{argument('labels')}, or give {argument('tile')} to make each file a class"
        )
    if not classes or (wanted == "welcome" and len(classes) < len(names)):
        return Listing(folder, names)
    stray = [
        Failure(name, "it lies in none of the classes' sub-folders") for name in names if name not in classes
    ]
    labels = Labels((), {(name, ()): Entry(0, label, None) for name, label in classes.items()})
    return Listing(folder, list(classes), labels, failures=stray)


def _classes_from_names(names: Sequence[str], tiled: bool) -> dict[str, str]:
    """Each file's sub-folder; in a flat folder that is cut into tiles, its own name."""
    classes = {name: name.partition("/")[0] for name in names if "/" in name}
    if not classes and tiled:
        stems = Counter(PurePosixPath(name).stem for name in names)
        classes = {name: stem if stems[stem := PurePosixPath(name).stem] == 1 else name for name in names}
    return {name: unicodedata.normalize("NFC", label) for name, label in classes.items()}
