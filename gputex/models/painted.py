"""Pairing a job's images with their scribbles, labels or truth, and reading those as masks are read."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from gputex.core.arrays import to_host
from gputex.core.errors import InputError
from gputex.core.messages import argument, some, warn
from gputex.features.inputs import as_array
from gputex.io.images.formats import count_pages, open_sources
from gputex.io.images.source import ImageError, naming
from gputex.io.masks.choice import checked_mask_options
from gputex.io.masks.objects import colours_of
from gputex.io.masks.reading import Objects, warn_of_turned
from gputex.io.masks.volumes import is_dicom_mask
from gputex.io.outlines.formats import is_outline_file
from gputex.io.text import plain
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.discovery import discover, discover_one
from gputex.pipeline.inputs.images import Images, PathLike
from gputex.pipeline.inputs.inventory import Inventory, Reason
from gputex.pipeline.inputs.parts import Part
from gputex.pipeline.inputs.scene import open_scenes
from gputex.pipeline.inputs.shapes import drawn_on_each
from gputex.pipeline.inputs.view import View
from gputex.pipeline.maps.one_scene import OnePage

from .canvas import NO_CLASS, Canvas, Paint, colour_name, read_within

BACKGROUND = "background"
"""The class of the pixels outside all outlines that label an image."""

IgnoreLabel: TypeAlias = int | str | None
"""The value of a mask that is no class; or "none", to say that all its values are classes."""

Painted: TypeAlias = Case | np.ndarray
"""What is painted on an image: its case with that file as the mask, or an array from `checked_paint`."""


class Marked(NamedTuple):
    """A page to learn from, with its strokes or its labels."""

    page: OnePage
    painted: Painted
    is_dense: bool = False
    """Whether the paint gives every pixel a class, so that 0 is one too."""

    @contextmanager
    def opened(self, view: View, leaves_bars_out: bool) -> Iterator[tuple[Canvas, Paint]]:
        case, number = self.page
        with naming(case.name), open_scenes(case, view, Part(number, 1)) as scenes:
            scene = next(scenes)
            if leaves_bars_out:
                scene.leave_bars_out()
            if isinstance(self.painted, Case):
                with open_paint(self.painted, number, view) as paint:
                    yield Canvas.of(scene), read_within(scene.content, paint.labels)
            elif self.painted.shape == scene.shape:
                yield Canvas.of(scene), self.painted[scene.content].__getitem__
            else:
                raise ImageError(
                    f"its mask must have the image's size, {scene.shape}, not the shape {self.painted.shape}"
                )

    def warn_if_turned(self, view: View) -> None:
        if isinstance(self.painted, Case):
            case, number = self.page
            with naming(case.name), open_paint(self.painted, number, view) as paint:
                warn_of_turned([case.name] * paint.fits_both_ways)


def check_has_pages(painted: Case, count: int) -> None:
    """Refuse a mask of a single page for a stack of ``count``. It would serve them all, but shows only one."""
    mask = painted.masks[0]
    if (
        count > 1
        and not (mask.of_slices or mask.is_outlines)
        and not is_dicom_mask(mask.the_mask())
        and count_pages(mask.the_mask()) == 1
    ):
        raise ImageError(
            f"it has {count} pages, and its mask {mask.the_mask().name} only one; save a mask with a page for each, "
            f"or say with {argument('page')} which one it is for, from 0"
        )


def marked_pages(pages: Sequence[OnePage], painted: Painted, is_dense: bool) -> list[Marked]:
    """Return the pages of an image that are learnt from: of a stack with strokes, only those that have any."""
    if not pages[1:]:
        return [Marked(pages[0], painted, is_dense)]
    name = pages[0].case.name
    if isinstance(painted, Case):
        with naming(name):
            check_has_pages(painted, len(pages))
            with open_scenes(painted, View(0)) as scenes:
                has_paint = [
                    is_dense or scene.objects.labels(scene.whole).any() for scene in scenes if scene.objects
                ]
        found = [Marked(page, painted, is_dense) for page in compress(pages, has_paint)]
    elif len(painted) == len(pages):
        found = [
            Marked(*pair, is_dense) for pair in zip(pages, painted, strict=True) if is_dense or pair[1].any()
        ]
    else:
        raise InputError(f"{name} has {len(pages)} pages, and its mask needs as many")
    return found or [Marked(pages[0], painted if isinstance(painted, Case) else painted[0], is_dense)]


def _paired(images: Images, option: str, path: PathLike, others: list[PathLike]) -> Inventory:
    if not Path(path).exists():
        raise InputError(f"{argument(option)} takes a mask or a folder of masks, and {path} is neither")
    if (
        Path(path).is_file()
        and Path(images.root).is_dir()
        and not (images.slices or is_outline_file(Path(path)))
    ):
        raise InputError(
            f"for a folder of images, {argument(option)} takes a folder of masks, and not {path}"
        )
    found = discover(
        replace(images, masks=path, structures=(), mask_threshold=None), ndim=2, not_images=others
    )
    if idle := [name for name, reason in found.passed_over.items() if reason is Reason.IDLE_MASK]:
        warn(f"Passed over {len(idle)} masks of {argument(option)} that no image took: {some(idle)}.")
    return found


def _read_with(case: Case, **settings: Any) -> Case:
    return case._replace(masks=(case.masks[0]._replace(**settings),))


def _is_readable(case: Case) -> bool:
    with suppress(ValueError, OSError), open_paint(case, 0, View(0)) as paint:
        return bool(paint.labels(np.s_[0:1, 0:1]).size)
    return False


def _go_by_colours(cases: Collection[Case], option: str) -> bool:
    """Tell whether any mask is painted in colours. Then all count by what they show, so that a class has one number."""
    shown: dict[Path, dict[int, int]] = {}
    for case in [case for case in cases if not case.has_outlines] if len(cases) > 1 else ():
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


def ignored_value(ignore_label: IgnoreLabel) -> int | None:
    """Check what a user gave as ``ignore_label``, and return the value that is no class, if there is one."""
    if ignore_label is None or ignore_label == "none":
        return None
    if not re.fullmatch(r"-?\d+|#[0-9a-fA-F]{6}", text := str(ignore_label)):
        raise InputError(
            f"{argument('ignore_label')} takes a whole number, a colour as #rrggbb, or none, and not {text}"
        )
    return int(text[1:], 16) if text[0] == "#" else int(text)


def as_paint(cases: Mapping[str, Case], option: str, ignored: int | None) -> dict[str, Case]:
    """Return the cases with their masks set to be read as the strokes, labels or truth that ``option`` names."""
    is_cut = any(case.masks[0].threshold for case in cases.values())
    by_colour = not is_cut and _go_by_colours(cases.values(), option)
    nodata = 0 if option == "scribbles" else NO_CLASS
    return {
        name: _read_with(
            case, by_colour=by_colour, nodata=nodata, ignored=ignored, is_truth=option == "truth"
        )
        for name, case in cases.items()
    }


def _values_of_classes(names: Collection[str], may_be_zero: bool) -> dict[str, int]:
    """Return the value for each class: its own if all are numbers, and otherwise its place among them, from 1."""
    if all(name.isdecimal() and int(name) in range(not may_be_zero, 1 << 16) for name in names):
        return {name: int(name) for name in names}
    values = {name: 0 for name in names if may_be_zero and plain(name).strip("_") == BACKGROUND}
    return values | {name: k for k, name in enumerate(sorted(set(names) - set(values)), 1)}


def with_class_values(painted: Mapping[str, Mapping[str, Case]]) -> dict[str, dict[str, Case]]:
    """Return the cases of each option, with one value for each class of their outlines."""
    found = {option: dict(cases) for option, cases in painted.items()}
    for options in (("labelled", "scribbles"), ("truth",)):
        cases = [case for option in options for case in painted.get(option, {}).values()]
        counts = Counter(name for _, drawn in drawn_on_each(cases) for name in drawn.classes.values())
        is_dense = options == ("truth",) or bool(painted.get("labelled"))
        is_cut = any(case.masks[0].threshold for case in cases)
        if is_dense and (is_cut or set(counts) == {""}):
            values = dict.fromkeys(counts, 1)
        else:
            if unnamed := counts.pop("", 0):
                warn(
                    f"Left out {unnamed} shapes that have no class; {argument('class_field')} names its attribute."
                )
            values = _values_of_classes(counts, is_dense)
        pictures = [case.masks[0].candidates[0].name for case in cases if not case.has_outlines]
        if pictures and names_of_values(values.items()):
            raise InputError(
                f"the classes of the outlines are {some(values)}, and those of {pictures[0]} are numbers; "
                f"give all masks in one form, or name an attribute with those numbers in {argument('class_field')}"
            )
        for option in options:
            for name, case in painted.get(option, {}).items():
                if case.has_outlines:
                    found[option][name] = _read_with(case, class_values=tuple(values.items()))
    return found


def names_of_values(class_values: Iterable[tuple[str, int]]) -> dict[int, str]:
    """Return the class that each value of painted outlines stands for; nothing if the values say all."""
    pairs = list(class_values)
    names = {value: name for name, value in pairs}
    if len(names) < len(pairs) or all(name in ("", str(value)) for value, name in names.items()):
        return {}
    return {0: BACKGROUND} | names


def class_names_in(painted: Iterable[Painted]) -> dict[int, str]:
    """Return the `names_of_values` of some paint."""
    masks = (paint.masks[0] for paint in painted if isinstance(paint, Case))
    return names_of_values(next((mask.class_values for mask in masks if mask.class_values), ()))


def find_painted(
    images: Images, paints: Mapping[str, PathLike], is_one: bool, ignored: int | None
) -> tuple[Inventory, dict[str, dict[str, Case]]]:
    """Return the job's images; and for each option in ``paints``, those that have a mask there, paired with it."""
    others = [*filter(None, [images.masks]), *paints.values()]
    is_only_for_paint = not images.masks and {"labelled", "truth"} & set(paints)
    checked_mask_options(None, (), images.mask_threshold)
    unpainted = replace(
        images, class_field=None, mask_threshold=None if is_only_for_paint else images.mask_threshold
    )
    inventory = discover_one(unpainted) if is_one else discover(unpainted, ndim=2, not_images=others)
    painted = {}
    for option, path in paints.items():
        found = _paired(images, option, path, others)
        with_mask = {name: case for name, case in found.cases.items() if case.masks[0].candidates}
        # Strokes need two values or more. A threshold that is given for other masks is not to merge classes.
        if (
            images.mask_threshold
            and option != "scribbles"
            and not (images.masks and all(map(_is_readable, with_mask.values())))
        ):
            with_mask = {
                name: _read_with(case, threshold=images.mask_threshold) for name, case in with_mask.items()
            }
        painted[option] = as_paint(with_mask, option, ignored)
        if not painted[option] and not found.ambiguities:
            raise InputError(
                f"no image has a mask in {argument(option)} {path}; "
                "each is named after its image, as a.png or a_mask.png"
            )
    return inventory if is_one else inventory.checked(), with_class_values(painted)


def checked_paint(mask: Any, option: str, ignored: int | None = None) -> np.ndarray:
    """Return an array of strokes or labels as whole numbers, with its masked and NaN pixels unpainted."""
    paint = to_host(as_array(mask, holds_labels=True))
    values = np.ma.getdata(paint)
    if values.dtype.kind in "biuf":
        is_missing = (
            np.ma.getmaskarray(paint) | (values != values) | (ignored is not None and values == ignored)
        )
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
    """Open the paint on a page of a case that `find_painted` paired."""
    with open_scenes(case, view, Part(page, 1)) as scenes:
        yield cast(Objects, next(scenes).objects)
