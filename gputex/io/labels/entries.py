"""Reading a label table into an entry for each file or sample."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from gputex.core.errors import InputError
from gputex.core.messages import argument, marked
from gputex.core.places import PLACE_COLUMNS

from .files import locate
from .numbers import parse_column
from .table import SKIP_ADVICE, Table, find_header, plain, refuse

_DECIMAL = re.compile(r"-?\d*[.,]?\d+")


class Entry(NamedTuple):
    row: int
    value: str | tuple[float, ...]
    """The class, or the targets."""

    group: str | None


@dataclass(frozen=True)
class Labels:
    places: tuple[str, ...]
    """The columns that tell a file's samples apart: none, or some of `PLACE_COLUMNS`."""

    entries: dict[tuple[str, tuple[int, ...]], Entry]
    """By file, relative to the images' folder, and by the values in those columns."""

    skipped: Mapping[str, int] = field(default_factory=dict)
    """The number of rows that were left out, by the reason."""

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
    sheet, header, file = find_header(Path(path), named)
    try:
        table = Table(sheet, header)
        columns = _choose_columns(table, file, label, targets, group)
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
    table: Table, file: str, label: str | None, targets: Sequence[str], group: str | None
) -> _Columns:
    columns = _Columns(file, [label] if label else targets, bool(targets), not (label or targets), group)
    if not columns.guessed:
        return columns
    return columns._replace(values=[table.label_column([*columns.taken, *table.places(columns.taken)])])


def _labels(
    table: Table, columns: _Columns, folder: Path, skip_missing: bool, known: Collection[str] | None
) -> Labels:
    located = cache(partial(locate, folder, known=known))
    skipped = {"have a note and no prediction": table.drop(_withheld_predictions(table, columns.values[0]))}
    if skip_missing:
        cells = table.column(columns.file, strip=False)
        skipped["name no file that is there"] = table.drop(
            [row for row, cell in cells.items() if not located(cell)]
        )
        skipped["lack a value"] = table.drop({row for name in columns.taken for row in table.empty(name)})
    if not table.rows:
        raise InputError("no file is listed with a label")
    files, values = _files(table, columns.file, located, folder), _values(table, columns)
    groups, places = table.filled(columns.group) if columns.group else {}, table.places(columns.taken)

    entries: dict[tuple[str, tuple[int, ...]], Entry] = {}
    conflicts = []
    for row, file in files.items():
        entry = Entry(row, values[row], groups.get(row))
        first = entries.setdefault((file, tuple(int(cells[row]) for cells in places.values())), entry)
        for was, now in [(first.value, entry.value), (first.group, entry.group)]:
            if was != now:
                conflicts.append(
                    f"row {row}: {file} is listed with {now!r}, but in row {first.row} with {was!r}"
                )
    refuse(conflicts)
    return Labels(tuple(places), entries, {reason: count for reason, count in skipped.items() if count})


def _withheld_predictions(table: Table, name: str) -> list[int]:
    """The rows of a table from ``predict`` that have a note in place of a value."""
    if not {"note", *PLACE_COLUMNS} <= set(table.headers):
        return []
    notes, values = table.column("note"), table.column(name)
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
    texts = [table.filled(name) for name in columns.values]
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
