"""Pairing a job's images with their scribbles, labels or truth, and reading those as masks are read."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

from gputex.core.errors import InputError
from gputex.core.messages import argument, some, warn
from gputex.io.images.formats import open_sources
from gputex.io.images.source import naming
from gputex.io.masks.objects import colours_of
from gputex.io.masks.reading import Objects, warn_of_turned
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.discovery import discover, discover_one
from gputex.pipeline.inputs.images import Images, PathLike
from gputex.pipeline.inputs.inventory import Inventory, Reason
from gputex.pipeline.inputs.parts import Part, pixel_weight
from gputex.pipeline.inputs.scene import Scene, View, open_scenes
from gputex.pipeline.maps.one_scene import OnePage

from .canvas import NO_CLASS, Canvas, Paint, colour_name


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


def _as_paint(cases: Mapping[str, Case], option: str) -> dict[str, Case]:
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
        painted[option] = _as_paint(with_mask, option)
        if not painted[option] and not found.ambiguities:
            raise InputError(
                f"no image has a mask in {argument(option)} {path}; "
                "each is named after its image, as a.png or a_mask.png"
            )
    return inventory if is_one else inventory.checked(), painted


def canvas_of(scene: Scene) -> Canvas:
    return Canvas(scene.shape, scene.read_inside, pixel_weight(scene.source))


@contextmanager
def open_paint(case: Case, page: int, view: View) -> Iterator[Objects]:
    """``case`` is one that `find_painted` paired."""
    with open_scenes(case, view, Part(page, 1)) as scenes:
        yield cast(Objects, next(scenes).objects)


@contextmanager
def open_example(image: OnePage, painted: Case, view: View) -> Iterator[tuple[Canvas, Paint]]:
    with (
        naming(image.case.name),
        open_scenes(image.case, view, Part(image.number, 1)) as scenes,
        open_paint(painted, image.number, view) as paint,
    ):
        yield canvas_of(next(scenes)), paint.labels


def warn_of_turned_paint(image: OnePage, painted: Case, view: View) -> None:
    with naming(image.case.name), open_paint(painted, image.number, view) as paint:
        warn_of_turned([image.case.name] * paint.fits_both_ways)
