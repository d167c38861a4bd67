"""Masks and label images: finding the one that belongs to an image, and reading its values."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from gputex.core.arrays import Array
from gputex.core.errors import InputError
from gputex.core.messages import argument

from .folders import find_images
from .page import ImageError, Page


def _stem(name: str) -> str:
    return str(PurePosixPath(name).with_suffix(""))


def pair_masks(folder: Path, names: Sequence[str]) -> dict[str, tuple[Path, ...]]:
    """For each image, the files that could be its mask; there should be one.

    A mask has the image's path and stem. It may also lie at the top of the folder, if no other image has that stem.
    """
    if not folder.is_dir():
        raise InputError(f"{argument('masks')} takes a folder, and {folder} is none")
    by_stem = defaultdict(list)
    for name in find_images(folder)[1]:
        by_stem[_stem(name)].append(folder.absolute() / name)
    bare = {name: PurePosixPath(name).stem for name in names}
    uses = Counter(bare.values())
    return {
        name: tuple(by_stem[_stem(name)] or (by_stem[bare[name]] if uses[bare[name]] == 1 else ()))
        for name in names
    }


def the_mask(candidates: Sequence[Path]) -> Path:
    if not candidates:
        raise ImageError("there is no mask with its path and stem")
    if len(candidates) > 1:
        raise ImageError(f"it has several masks: {', '.join(path.name for path in candidates)}")
    if candidates[0].suffix.lower() in (".jpg", ".jpeg", ".jpe", ".jfif"):
        raise ImageError(
            f"its mask {candidates[0].name} is a JPEG, which blurs values; save masks as PNG or TIFF"
        )
    return candidates[0]


def read_objects(path: Path, page: Page, rows: slice = slice(None), columns: slice = slice(None)) -> Array:
    """The objects' numbers; 0 is outside. A palette in colours stands for its indices, as labelling tools mean it."""
    # Only the whole picture tells whether it is in colour: a window may hold just the palette's greys.
    values = page.pixels[rows, columns] if page.colour_palette else page.window(rows, columns)
    if values.dtype.kind != "f":
        return np.ma.filled(values, 0)
    if page.depth != "floating-point":  # colour
        with Image.open(path) as image:
            if image.mode != "P" or getattr(image, "n_frames", 1) > 1 or page.orientation != 1:
                raise ImageError("it is in colour; save it as grey or with a palette")
            return np.where(np.ma.getmaskarray(values), 0, np.asarray(image)[rows, columns])
    values = np.nan_to_num(np.ma.filled(values, 0), nan=0)
    if (values != np.rint(values)).any() or np.abs(values).max() > 2**53:
        raise ImageError("it holds other values than whole numbers")
    return values.astype(np.int64)
