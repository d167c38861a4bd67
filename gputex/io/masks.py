"""Masks and label images: finding the one that belongs to an image, and reading its values."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice, repeat
from pathlib import Path, PurePosixPath
from typing import TypeAlias

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import Box, ImageBatch
from gputex.core.errors import InputError
from gputex.core.messages import argument, marked

from .folders import find_images
from .images.formats import open_sources
from .images.grey import as_grey
from .images.source import ImageError, ImageSource, Picture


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


def _whole_numbers(values: Array) -> Array:
    values = np.nan_to_num(values, nan=0)
    if (values != np.rint(values)).any() or np.abs(values).max() > 2**53:
        raise ImageError("it holds other values than whole numbers")
    return values.astype(np.int64)


def as_objects(source: ImageSource) -> Picture:
    """The objects' numbers; 0 is outside. A palette in colours stands for its indices, as labelling tools mean it."""
    palette, grey = source.colours.palette, as_grey(source)

    def convert(box: Box | None) -> ImageBatch:
        image = grey.read(box)
        values = image.planes
        if values.dtype.kind == "f" and source.depth != "floating-point":  # colour
            if palette is None:
                raise ImageError("it is in colour; save it as grey or with a palette")
            values = source.read(box).planes
        values = values if image.mask is None else np.where(image.mask, values, 0)
        return ImageBatch.of_planes(_whole_numbers(values) if values.dtype.kind == "f" else values)

    # Only the whole picture tells whether it is in colour: a window may hold just the palette's greys.
    return Picture(source if palette is None else replace(source, windowed=False), convert)


@contextmanager
def _naming(mask: Path) -> Iterator[None]:
    """So that a fault of the mask is not taken for one of its image."""
    try:
        yield
    except ImageError as error:
        raise ImageError(f"its mask {mask.name}: {marked(error)}") from error
    except OSError as error:
        raise OSError(f"its mask {mask.name} cannot be read: {error.strerror}") from error


ObjectReader: TypeAlias = Callable[[Box | None], Array]
"""Gives the objects' numbers in a box, or with None in the whole page."""


@contextmanager
def object_readers(
    mask: Path | None, first: int = 0
) -> Iterator[Callable[[ImageSource], ObjectReader | None]]:
    """Gives, for each page of an image in turn, the way to read its objects. A single page serves a whole stack."""
    if mask is None:
        yield lambda image: None
        return
    with ExitStack() as stack:
        with _naming(mask):
            sources, counted = (stack.enter_context(open_sources(mask)) for _ in range(2))
            single = len(list(islice(counted, 2))) == 1
            pages = (
                repeat(as_objects(next(sources))) if single else map(as_objects, islice(sources, first, None))
            )

        def read(objects: Picture, box: Box | None) -> Array:
            with _naming(mask):
                return objects.read(box).planes

        def reader_for(image: ImageSource) -> ObjectReader:
            with _naming(mask):
                objects = next(pages, None)
            if objects is None:
                raise ImageError(f"its mask {mask.name} has fewer pages than it has")
            if objects.shape != image.shape:
                sizes = ("×".join(map(str, each.shape)) for each in (objects, image))
                raise ImageError("its mask {} has {} pixels, but it has {}".format(mask.name, *sizes))
            return partial(read, objects)

        yield reader_for
