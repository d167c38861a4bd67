"""Pairing a job's images with their scribbles, labels or truth, and reading those as masks are read."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np

from gputex.core.arrays import to_host
from gputex.core.errors import InputError
from gputex.core.messages import argument, some, warn
from gputex.features.inputs import as_array
from gputex.io.images.formats import open_sources
from gputex.io.images.source import ImageError, naming
from gputex.io.masks.objects import colours_of
from gputex.io.masks.reading import Objects, warn_of_turned
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.discovery import discover, discover_one
from gputex.pipeline.inputs.images import Images, PathLike
from gputex.pipeline.inputs.inventory import Inventory, Reason
from gputex.pipeline.inputs.parts import Part
from gputex.pipeline.inputs.scene import View, open_scenes
from gputex.pipeline.maps.one_scene import OnePage

from .canvas import NO_CLASS, Canvas, Paint, colour_name

Painted: TypeAlias = Case | np.ndarray
"""What is painted on an image: its case with that file as the mask, or an array from `checked_paint`."""


def _paired(images: Images, option: str, path: PathLike, others: list[PathLike]) -> Inventory:
    if not Path(path).exists():
        raise InputError(f"{argument(option)} takes a mask or a folder of masks, and {path} is neither")
    if Path(path).is_file() and Path(images.root).is_dir() and not images.slices:
        raise InputError(
            f"for a folder of images, {argument(option)} takes a folder of masks, and not {path}"
        )
    found = discover(
        replace(images, masks=path, structures=(), mask_threshold=None), ndim=2, not_images=others
    )
    if idle := [name for name, reason in found.passed_over.items() if reason is Reason.IDLE_MASK]:
        warn(f"Passed over {len(idle)} masks of {argument(option)} that no image took: {some(idle)}.")
    return found


def _go_by_colours(cases: Collection[Case], option: str) -> bool:
    """A class must have one number in all masks. So if any is painted in colours, all count by what they show."""
    shown: dict[Path, dict[int, int]] = {}
    for case in cases if len(cases) > 1 else ():
        # A mask that cannot be read fails later.
        with suppress(ValueError, OSError), open_sources(mask := case.masks[0].the_mask()) as sources:
            shown[mask] = colours_of(next(sources))
    if any(0 < number == colour for colours in shown.values() for number, colour in colours.items()):
        return True
    first_seen: dict[int, tuple[str, set[int]]] = {}
    for mask, colours in shown.items():
        for colour in set(colours.values()):
            numbers = {number for number in colours if colours[number] == colour}
            other, its_numbers = first_seen.setdefault(colour, (mask.name, numbers))
            if not numbers & its_numbers:
                raise InputError(
                    f"the palettes of {argument(option)} differ: {colour_name(colour)} is the class {min(its_numbers)} "
                    f"in {other}, and {min(numbers)} in {mask.name}. Save them all as RGB, or as grey values"
                )
    return False


def as_paint(cases: Mapping[str, Case], option: str) -> dict[str, Case]:
    by_colour, nodata = _go_by_colours(cases.values(), option), 0 if option == "scribbles" else NO_CLASS
    return {
        name: case._replace(masks=(case.masks[0]._replace(by_colour=by_colour, nodata=nodata),))
        for name, case in cases.items()
    }


def find_painted(
    images: Images, paints: Mapping[str, PathLike], is_one: bool
) -> tuple[Inventory, dict[str, dict[str, Case]]]:
    """The job's images; and for each option in ``paints``, those that it has a mask for, with that as their mask."""
    others = [*filter(None, [images.masks]), *paints.values()]
    inventory = discover_one(images) if is_one else discover(images, ndim=2, not_images=others)
    painted = {}
    for option, path in paints.items():
        found = _paired(images, option, path, others)
        with_mask = {name: case for name, case in found.cases.items() if case.masks[0].candidates}
        painted[option] = as_paint(with_mask, option)
        if not painted[option] and not found.ambiguities:
            raise InputError(
                f"no image has a mask in {argument(option)} {path}; "
                "each is named after its image, as a.png or a_mask.png"
            )
    return inventory if is_one else inventory.checked(), painted


def checked_paint(mask: Any, option: str) -> np.ndarray:
    """Return an array of strokes or labels as whole numbers, with its masked and NaN pixels unpainted."""
    paint = to_host(as_array(mask, holds_labels=True))
    values = np.ma.getdata(paint)
    if values.dtype.kind in "biuf":
        is_missing = np.ma.getmaskarray(paint) | (values != values)
        values = np.where(is_missing, 0, values) if is_missing.any() else values
    is_fraction = values.dtype.kind == "f" and not (np.isfinite(values) & (values == np.rint(values))).all()
    if values.dtype.kind not in "biuf" or is_fraction or values.min(initial=0) < 0:
        usage = (
            "0 where nothing is painted, and classes from 1" if option == "scribbles" else "classes from 0"
        )
        raise InputError(f"{option} must hold whole numbers: {usage}")
    if option == "labelled" and is_missing.any():
        return np.where(is_missing, NO_CLASS, values.astype(np.int64))
    return values if values.dtype.kind in "iu" else values.astype(np.int64)


@contextmanager
def open_paint(case: Case, page: int, view: View) -> Iterator[Objects]:
    """``case`` is one that `find_painted` paired."""
    with open_scenes(case, view, Part(page, 1)) as scenes:
        yield cast(Objects, next(scenes).objects)


@contextmanager
def open_example(image: OnePage, painted: Painted, view: View) -> Iterator[tuple[Canvas, Paint]]:
    """Open an image together with its paint."""
    with naming(image.case.name), open_scenes(image.case, view, Part(image.number, 1)) as scenes:
        canvas = Canvas.of(next(scenes))
        if isinstance(painted, Case):
            with open_paint(painted, image.number, view) as paint:
                yield canvas, paint.labels
        elif painted.shape == canvas.shape:
            yield canvas, painted.__getitem__
        else:
            raise ImageError(
                f"its mask must have the image's size, {canvas.shape}, not the shape {painted.shape}"
            )


def warn_of_turned_paint(image: OnePage, painted: Painted, view: View) -> None:
    if isinstance(painted, Case):
        with naming(image.case.name), open_paint(painted, image.number, view) as paint:
            warn_of_turned([image.case.name] * paint.fits_both_ways)
