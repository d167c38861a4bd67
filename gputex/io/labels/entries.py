"""Reading a label table into an entry for each file or sample."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from gputex.core.errors import InputError
from gputex.core.messages import argument, marked, warn
from gputex.core.places import BOX_COLUMNS, PLACE_COLUMNS, Place

from .files import locate
from .numbers import parse_column
from .table import SKIP_ADVICE, Table, find_header, plain, refuse

_DECIMAL = re.compile(r"-?\d*[.,]?\d+")
_OTHER_BOXES = [
    {"x", "y", "width", "height"},
    {"x", "y", "w", "h"},
    {"row", "col", "h", "w"},
    {"xmin", "ymin"},
    {"row", "column", "height", "width"},
]

Need: TypeAlias = Literal["needed", "welcome", "ignored"]
"""What a job makes of labels."""

Key: TypeAlias = tuple[str, tuple[int, ...]]
"""A file, relative to the images' folder, and the values in the columns that tell its samples apart."""


class Entry(NamedTuple):
    row: int
    value: str | tuple[float, ...]
    """The class, or the targets."""

    group: str | None


@dataclass(frozen=True)
class Labels:
    places: tuple[str, ...]
    """The columns that tell a file's samples apart: none, or some of those of `Place`."""

    entries: dict[Key, Entry]
    skipped: Mapping[str, int] = field(default_factory=dict)
    """The number of rows that were left out, by the reason."""

    labelled: bool = True
    """Otherwise the table only lists the samples, and every value is empty."""

    keys: Mapping[int, Key] = field(default_factory=dict)
    """Those of all rows, by their numbers."""

    others: Sequence[tuple[str, Mapping[int, str]]] = ()
    """If it is not labelled, each of its further columns: the header, and the cells by row."""

    @property
    def has_boxes(self) -> bool:
        return "height" in self.places

    def boxes(self) -> dict[str, list[Place]]:
        """Each file's, one for each of its rows."""
        found = defaultdict(list)
        for file, place in self.keys.values():
            found[file].append(Place(**dict(zip(self.places, place, strict=True))))
        return found

    @property
    def files(self) -> list[str]:
        return sorted({file for file, _ in self.entries})


def read_labels(
    path: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    label: str | None = None,
    targets: Sequence[str] = (),
    group: str | None = None,
    skip_missing: bool = False,
    known: Collection[str] | None = None,
    need: Need = "needed",
) -> Labels:
    """Read a CSV, xlsx or Parquet table that lists images in ``folder``.

    Classes come from the column ``label`` and stay the text that they are; ``targets`` name columns of
    numbers instead. With neither, the only other column is the label, or the one named label, class or
    prediction. Any fault is a ValueError that names its row. If the files' names are ``known``, the folder is
    not looked at.
    """
    if label and targets:
        raise InputError(
            f"give either {argument('label')}, to classify, or {argument('targets')}, for regression"
        )
    named = [name for name in (label, *targets, group) if name]
    sheet, header, file = find_header(Path(path), named, need != "needed")
    try:
        table = Table(sheet, header)
        columns = _choose_columns(table, file, label, targets, group, need)
        if not table.has_boxes(columns.taken) and any(names <= set(table.headers) for names in _OTHER_BOXES):
            warn(f"{os.fspath(path)} gives no boxes. For those, call the columns {', '.join(BOX_COLUMNS)}.")
        return _labels(table, columns, Path(folder), skip_missing, known)
    except ValueError as error:
        raise InputError(f"{os.fspath(path)}: {marked(error)}") from None


class _Columns(NamedTuple):
    file: str
    values: Sequence[str]
    """The one of classes, or those of targets."""

    numeric: bool
    guessed: bool
    """Whether the column of classes was not named."""

    group: str | None

    @property
    def taken(self) -> list[str]:
        return [plain(name) for name in (self.file, *self.values, self.group) if name]


def _choose_columns(
    table: Table, file: str, label: str | None, targets: Sequence[str], group: str | None, need: Need
) -> _Columns:
    if need == "ignored":
        return _Columns(file, [], False, False, None)
    columns = _Columns(file, [label] if label else targets, bool(targets), not (label or targets), group)
    if not columns.guessed:
        return columns
    boxes = BOX_COLUMNS if table.has_boxes(columns.taken) else ()
    taken = [*columns.taken, *boxes, *table.places([*columns.taken, *boxes])]
    return (
        columns
        if need == "welcome" and not table.others(taken)
        else columns._replace(values=[table.label_column(taken)])
    )


def _labels(
    table: Table, columns: _Columns, folder: Path, skip_missing: bool, known: Collection[str] | None
) -> Labels:
    located = cache(partial(locate, folder, known=known))
    skipped = {"have a note and no prediction": table.drop(_withheld_predictions(table, columns.values))}
    boxes = BOX_COLUMNS if table.has_boxes(columns.taken) else ()
    if skip_missing:
        cells = table.column(columns.file, strip=False)
        skipped["name no file that is there"] = table.drop(
            [row for row, cell in cells.items() if not located(cell)]
        )
        skipped["lack a value"] = table.drop(
            {row for name in (*columns.taken, *boxes) for row in table.empty(name)}
        )
    if not table.rows:
        raise InputError("no file is listed with a label")
    files, values = _files(table, columns.file, located, folder), _values(table, columns)
    groups = table.filled(columns.group) if columns.group else {}
    places = table.boxes(columns.taken) if boxes else table.places(columns.taken)
    keys = {row: (file, tuple(numbers[row] for numbers in places.values())) for row, file in files.items()}

    entries: dict[Key, Entry] = {}
    conflicts = []
    for row, file in files.items():
        entry = Entry(row, values[row], groups.get(row))
        first = entries.setdefault(keys[row], entry)
        for was, now in [(first.value, entry.value), (first.group, entry.group)]:
            if was != now:
                conflicts.append(
                    f"row {row}: {file} is listed with {now!r}, but in row {first.row} with {was!r}"
                )
    refuse(conflicts)
    counts = {reason: count for reason, count in skipped.items() if count}
    others = [] if columns.values else table.other_columns([*columns.taken, *places])
    return Labels(tuple(places), entries, counts, bool(columns.values), keys, others)


def _withheld_predictions(table: Table, names: Sequence[str]) -> list[int]:
    """The rows of a table from ``predict`` that have a note in place of a value."""
    if not names or not {"note", *PLACE_COLUMNS} <= set(table.headers):
        return []
    notes, values = table.column("note"), table.column(names[0])
    return [row for row in table.rows if notes[row] and not values[row]]


def _files(table: Table, name: str, located: Callable[[str], str | None], folder: Path) -> dict[int, str]:
    """Each row's file, relative to the folder."""
    table.filled(name)
    cells = table.column(name, strip=False)
    first_rows = {cell: row for row, cell in reversed(cells.items())}
    found = {cell: file for cell in first_rows if (file := located(cell))}
    missing = sorted((row, cell.strip()) for cell, row in first_rows.items() if cell not in found)
    refuse([f"row {row}: there is no file {cell} in {folder}" for row, cell in missing], SKIP_ADVICE)
    return {row: found[cell] for row, cell in cells.items()}


def _values(table: Table, columns: _Columns) -> Mapping[int, str | tuple[float, ...]]:
    texts = [table.filled(name) for name in columns.values] or [dict.fromkeys(table.rows, "")]
    if columns.numeric:
        numbers = [parse_column(cells, table.delimiter) for cells in texts]
        return {row: tuple(column[row] for column in numbers) for row in table.rows}
    if columns.guessed and _are_measurements(list(texts[0].values())):
        name = columns.values[0]
        raise InputError(
            f"{name} holds measurements; give {argument('targets', [name])} to predict them, "
            f"or {argument('label', repr(name))} to make each a class"
        )
    return texts[0]


def _are_measurements(cells: Sequence[str]) -> bool:
    """Many different numbers, not all of them whole."""
    distinct = set(cells)
    many = len(distinct) > max(9, len(cells) // 2)
    return many and all(map(_DECIMAL.fullmatch, distinct)) and not all(map(str.isdecimal, distinct))
