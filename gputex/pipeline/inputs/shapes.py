"""What outlines say about a job's cases: which images they serve, and each shape's class and attributes."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from gputex.core.errors import InputError
from gputex.core.messages import argument, inform, marked, some, warn
from gputex.io.images.formats import first_and_all
from gputex.io.images.source import ImageError
from gputex.io.labels.entries import Entry
from gputex.io.labels.names import FileNames
from gputex.io.labels.sheets import parse_column
from gputex.io.masks.choice import MaskChoice

from .case import Case
from .images import Images
from .scene import open_pages

if TYPE_CHECKING:
    from gputex.io.masks.outlines import Drawn


def _drawn(case: Case, choice: MaskChoice) -> "Drawn":
    from gputex.io.masks.outlines import drawn_on

    with open_pages(case) as pages:
        return drawn_on(first_and_all(pages)[0], choice)


def drawn_on_each(cases: Sequence[Case]) -> Iterator[tuple[Case, "Drawn"]]:
    """Yield the cases that have outlines, with their shapes. One that cannot be read fails later, with its cause."""
    for case in (case for case in cases if case.has_outlines):
        try:
            drawn = _drawn(case, case.masks[0])
        except (ValueError, OSError):
            continue
        yield case, drawn


def cases_served_by(
    path: Path, folder: str, unpaired: Sequence[Case], cases: Sequence[Case]
) -> dict[str, str]:
    """Return those of the unpaired cases that a file has shapes for, each with its name in the file, if it has one.

    ``folder`` is where the file lies among the masks. If images lie at that place among theirs, it lists those.
    """
    from gputex.io.outlines.reading import images_listed_in, read_shapes

    if (listed := images_listed_in(path)) is not None:
        names = [case.name for case in cases]
        names = [name for name in names if name.startswith(f"{folder}/")] or names
        return {name: cell for cell, name in FileNames(names).matched(listed).items()}
    served: dict[str, str] = {}
    for case in unpaired if read_shapes(path, "").space != "pixels" else ():
        with suppress(ValueError, OSError):
            drawn = _drawn(case, MaskChoice((path,)))
            served |= {case.name: ""} if drawn.lie_on_map and drawn.classes else {}
    return served


def shared_shapes(cases: Sequence[Case]) -> dict[int, list[int]]:
    """Given cases with one file of outlines, return the indices of each set that shares a shape, by such a shape."""
    indices = {case.name: k for k, case in enumerate(cases)}
    users = defaultdict(list)
    for case, drawn in drawn_on_each(cases):
        for number in drawn.classes:
            users[number].append(indices[case.name])
    examples = {tuple(sharing): number for number, sharing in users.items() if sharing[1:]}
    return {number: list(sharing) for sharing, number in examples.items()}


def warn_of_unused_shapes(cases: Sequence[Case]) -> None:
    """Name the shapes on a map that lie on none of the images."""
    unused: dict[Path, set[int]] = {}
    for case, drawn in drawn_on_each(
        [case for case in cases if not (case.masks and case.masks[0].listed_image)]
    ):
        if drawn.lie_on_map and not case.masks[0].structures:
            path = case.masks[0].the_mask()
            if path not in unused:
                unused[path] = set(range(1, len(drawn.shapes.attributes) + 1))
            unused[path].difference_update(drawn.classes)
    for path, numbers in unused.items():
        if numbers:
            warn(
                f"{len(numbers)} shapes of {path.name} lie on no image, and are left out: {some(sorted(numbers))}."
            )


def _values(drawn: "Drawn", images: Images) -> Mapping[int, str | tuple[float, ...]]:
    """Return the class or the targets of each shape that has them."""
    if not images.targets:
        return {number: name for number, name in drawn.classes.items() if name}
    columns = [drawn.shapes.column(name, "targets") for name in images.targets]
    numbers = [number for number in drawn.classes if all(column[number - 1] for column in columns)]
    try:
        parsed = [
            parse_column({number: column[number - 1] for number in numbers}, None) for column in columns
        ]
    except ValueError as error:
        raise ImageError(str(error).replace("row", "shape", 1)) from None
    return {number: tuple(column[number] for column in parsed) for number in numbers}


def _entries(drawn: "Drawn", images: Images) -> dict[tuple[int], Entry]:
    values = _values(drawn, images)
    groups = drawn.shapes.column(images.group, "group") if images.group else None
    if groups and (lacking := [number for number in values if not groups[number - 1]]):
        raise ImageError(f"its shapes {some(lacking)} have no {images.group}")
    return {(k,): Entry(k, value, groups[k - 1] if groups else None) for k, value in values.items()}


def shape_ties(cases: Sequence[Case]) -> dict[str, dict[int, int]]:
    """Return a number for each shape that overlaps another or lies on several images, which those then share.

    Where some shapes have classes, the others tie none together: they often enclose them all.
    """
    users: dict[Hashable, list[tuple[str, int]]] = defaultdict(list)
    for case, drawn in drawn_on_each(cases):
        numbers = [number for number, name in drawn.classes.items() if name] or list(drawn.classes)
        firsts: dict[int, int] = {}
        for number, cluster in zip(numbers, drawn.shapes.clusters([k - 1 for k in numbers]), strict=True):
            key = case.masks[0].the_mask(), case.masks[0].listed_image, firsts.setdefault(cluster, number)
            users[key].append((case.name, number))
    ties: dict[str, dict[int, int]] = defaultdict(dict)
    for tie, shapes in enumerate(shapes for shapes in users.values() if shapes[1:]):
        for name, number in shapes:
            ties[name][number] = tie
    return ties


def with_shape_labels(cases: Sequence[Case], images: Images) -> list[Case] | None:
    """Return the cases with the labels of their shapes; or None if all have one label, which is then no class."""
    labelled = {}
    unlabelled = 0
    for case, drawn in drawn_on_each(cases):
        try:
            labelled[case.name] = _entries(drawn, images)
        except ImageError as error:
            raise InputError(f"{case.masks[0].the_mask()}: {marked(error)}") from None
        unlabelled += len(drawn.classes) - len(labelled[case.name])
    values = {entry.value for entries in labelled.values() for entry in entries.values()}
    if len(values) < 2 and not (images.class_field or images.label or images.targets or images.group):
        return None
    if pictures := [case.name for case in cases if not case.has_outlines and case.masks[0].candidates]:
        raise InputError(
            f"the labels are those of the outlines, but {some(pictures)} have no file of outlines"
        )
    if not images.targets and values:
        inform(f"The classes are those of the shapes: {some(sorted(values), 12)}.")
    if unlabelled:
        lacking = "targets" if images.targets else f"class; {argument('class_field')} names its attribute"
        warn(f"Left out {unlabelled} shapes that have no {lacking}.")
    return [case._replace(labels=labelled.get(case.name, {})) for case in cases]
