"""Giving cases their labels: from a label table, or from the names of their folders."""

import re
import shlex
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from gputex.core.errors import Failure, InputError
from gputex.core.messages import argument, some, warn
from gputex.io.labels.entries import Entry, Labels
from gputex.io.labels.lookup import Lookup
from gputex.io.labels.reading import Need, read_labels
from gputex.io.text import plain

from .case import Boxes, Case
from .images import Images

_SPLITS = {
    "train": "train|training|trainval",
    "val": "val|valid|validation|dev",
    "test": "test|testing|eval|holdout",
}


def read_table(images: Images, lookup: Lookup, need: Need) -> Labels:
    table = read_labels(
        images.labels,
        lookup,
        label=images.label,
        targets=images.targets,
        group=images.group,
        skip_missing=images.skip_missing,
        need=need,
    )
    for reason, count in table.skipped.items():
        warn(f"Left out {count} rows of {table.path} that {reason}.")
    return table


def without_group_of_files(images: Images) -> tuple[Images, bool]:
    """Return the images without the group "file", which needs no column, and whether they had it."""
    is_by_file = images.group is not None and plain(images.group) == "file"
    return replace(images, group=None) if is_by_file else images, is_by_file


def check_no_columns(images: Images) -> None:
    if images.label or images.targets or images.group:
        raise InputError(
            f"{argument('label')}, {argument('targets')} and {argument('group')} name columns of a table; "
            f"give the table with {argument('labels')}"
        )


def with_table_labels(cases: Iterable[Case], table: Labels) -> list[Case]:
    """Return each case with its entries, and with its boxes if the table has any."""
    entries: dict[str, dict[tuple[Any, ...], Entry]] = defaultdict(dict)
    for (name, place), entry in table.entries.items():
        entries[name][place] = entry
    boxes = {name: Boxes.of(places, "page" in table.places) for name, places in table.boxes().items()}
    return [case._replace(labels=entries[case.name], boxes=boxes.get(case.name)) for case in cases]


def _classes_from_names(names: Sequence[str], tiled: bool) -> dict[str, str]:
    """Return each file's class: its sub-folder, or in a flat folder that is cut into tiles, its own name."""
    classes = {name: name.partition("/")[0] for name in names if "/" in name}
    if not classes and tiled:
        stems = Counter(PurePosixPath(name).stem for name in names)
        classes = {name: stem if stems[stem := PurePosixPath(name).stem] == 1 else name for name in names}
    return {name: unicodedata.normalize("NFC", label) for name, label in classes.items()}


def _folder_of_classes(names: Sequence[str], split: str) -> str | None:
    """Return the folder, from a split's own down, that has several sub-folders; None if there is none."""
    while True:
        below = (name.removeprefix(f"{split}/") for name in names if name.startswith(f"{split}/"))
        inner = {rest.partition("/")[0] for rest in below if "/" in rest}
        if len(inner) != 1:
            return split if inner else None
        split = f"{split}/{inner.pop()}"


def _check_no_splits(names: Sequence[str], root: Path) -> None:
    """Refuse sub-folders that are named alike but for the parts of a split, and give the command for those."""
    folders = sorted({name.partition("/")[0] for name in names if "/" in name})
    by_rest: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for kind, word in _SPLITS.items():
        for folder in folders:
            if found := re.fullmatch(rf"(.*[-_ \d])?(?:{word})([-_ \d].*|set|data|images)?", folder.lower()):
                before, after = (re.sub("[^a-z]|set|data|images", "", part or "") for part in found.groups())
                by_rest[before, after][kind] = folder
    splits = max(by_rest.values(), key=len, default={})
    if len(splits) < 2:
        return
    first, *_, last = splits.values()
    training, test = (_folder_of_classes(names, split) for split in (first, last))
    if training:
        quoted = shlex.quote(str(root / training))
        advice = f"run gputex train {quoted}, or gputex evaluate {quoted}"
        advice += f" {argument('test', repr(str(root / test)))}" if test else ""
    elif test:
        advice = (
            f"only {last} has a folder for each class, so run gputex evaluate {shlex.quote(str(root / test))}"
        )
    else:
        advice = f"list the images' classes in a table, and give it with {argument('labels')}"
    raise InputError(f"the folders {some(splits.values())} are parts of a split, and no classes; {advice}")


def with_folder_classes(
    cases: list[Case], need: Need, tiled: bool, root: Path
) -> tuple[list[Case], list[Failure]]:
    """Return the cases with the classes that their names give. If classes are needed, those without one fail."""
    if need == "needed":
        _check_no_splits([case.name for case in cases], root)
    classes = {} if need == "ignored" else _classes_from_names([case.name for case in cases], tiled)
    if not classes or (need != "needed" and len(classes) < len(cases)):
        return cases, []
    entries = {name: Entry(0, label, None) for name, label in classes.items()}
    labelled = [case._replace(labels={(): entries[case.name]}) for case in cases if case.name in classes]
    cause = "it lies in none of the classes' sub-folders"
    return labelled, [Failure(case.name, cause) for case in cases if case.name not in classes]


def picks_structures(table: Labels, ndim: int) -> bool:
    """Whether a table lists whole objects that are read one by one: those of volumes, or those with names."""
    lists_objects = "structure" in table.places or (ndim == 3 and "object" in table.places)
    return lists_objects and "row" not in table.places


def with_listed_structures(case: Case, table: Labels) -> Case:
    """Limit a case's mask to the structures that the table lists. The object 0 of an empty mask is no structure."""
    at = table.places.index("structure" if "structure" in table.places else "object")
    entries = (case.labels or {}).items()
    cells = (table.structure_cells.get(entry.row, str(place[at])) for place, entry in entries)
    listed = tuple(dict.fromkeys(cells))
    if len(case.masks) != 1 or case.masks[0].structures or "0" in listed:
        return case
    return case._replace(masks=(case.masks[0]._replace(structures=listed),))


def check_table_suits_job(table: Labels, case: Case, tiled: bool) -> None:
    """Refuse a table whose boxes or columns do not fit the job's samples. ``case`` is any of the job's."""
    if table.has_boxes and tiled:
        raise InputError(f"each box of {table.path} is a sample as it is; leave out {argument('tile')}")
    if table.has_boxes and case.ndim == 3:
        raise InputError(
            f"the boxes of {table.path} are flat; give masks for volumes, or {argument('slices', True)}"
        )
    # A label that was meant for one slice or object would go to all of its file.
    for name, meant, applies in [
        ("slice", "page", case.mode == "slices"),
        ("structure", "object", case.ndim == 3 and case.masks and not table.masks),
    ]:
        if applies and name in table.idle and meant not in table.places:
            raise InputError(
                f"{table.path}: the numbers in its column {name} pick no samples. If they should, call it {meant}"
                f"{' and count from 0' * (meant == 'page')}; otherwise give it another name"
            )
