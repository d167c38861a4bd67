"""Label tables: which files to use, and the class, targets and group of each."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gputex.core.errors import InputError
from gputex.core.messages import argument, marked
from gputex.core.places import PLACE_COLUMNS

from .numbers import parse_column
from .sheets import Sheet, readings

_FILE_HEADERS = ("file", "filename", "file name", "file_name", "path", "image")
_DECIMAL = re.compile(r"-?\d*[.,]?\d+")
_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")  # how our tables spell a name that is not UTF-8
_LABEL_HEADERS = ("label", "class", "prediction")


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

    skipped: int = 0
    """Rows of a prediction table that have a note in place of a prediction."""

    @property
    def files(self) -> list[str]:
        return sorted({file for file, _ in self.entries})


def _plain(header: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", header).strip("\ufeff").split()).casefold()


def _find_header(path: Path, wanted: Sequence[str]) -> tuple[Sheet, int]:
    """The first row with a column of files, at least one other, and those ``wanted``."""
    nearest: list[str] = []
    for sheet in readings(path):
        for index, row in enumerate(sheet.rows[:100]):
            headers = [_plain(cell) for cell in row if cell.strip()]
            if len(headers) > 1 and set(headers) & set(_FILE_HEADERS):
                if all(_plain(name) in headers for name in wanted):
                    return sheet, index
                nearest = nearest or [cell.strip() for cell in row if cell.strip()]
    if not nearest:
        raise InputError(f"{path} has no header row with a column named 'file' and a column of labels")
    missing = next(name for name in wanted if _plain(name) not in map(_plain, nearest))
    raise InputError(f"{path} has no column {missing!r}; its columns are {', '.join(nearest)}")


def _locate(folder: Path, cell: str) -> str | None:
    """The name of the file that a cell means, however its slashes, spaces and accents are written."""
    for text in (
        cell,
        _ESCAPED_BYTE.sub(lambda found: chr(int(found[1], 16)), cell),
        cell.strip(),
        cell.strip().replace("\\", "/"),
    ):
        for name in (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)):
            if "\0" not in name and len(name) < 1024 and os.path.isfile(folder / name):  # noqa: PTH113
                return Path(os.path.relpath(folder / name, folder)).as_posix()
    return None


class _Table:
    """The rows under the header, by their number as a spreadsheet shows it."""

    def __init__(self, sheet: Sheet, header: int) -> None:
        if sheet.fault:
            raise InputError(sheet.fault)
        self.headers = [_plain(cell) for cell in sheet.rows[header]]
        self.delimiter = sheet.delimiter
        self.rows = {
            number: row
            for number, row in enumerate(sheet.rows[header + 1 :], header + 2)
            if "".join(row).strip(" \t\x1a\xa0") and [_plain(cell) for cell in row] != self.headers
        }
        for number, row in self.rows.items():
            if self.delimiter and "".join(row[len(self.headers) :]).strip():
                raise InputError(
                    f"row {number} has more cells than the header; quote text that holds {self.delimiter!r}"
                )

    def column(self, name: str, *, strip: bool = True) -> dict[int, str]:
        if self.headers.count(_plain(name)) > 1:
            raise InputError(f"there are two columns named {name!r}")
        at = self.headers.index(_plain(name))
        cells = {number: row[at] if at < len(row) else "" for number, row in self.rows.items()}
        return (
            {n: unicodedata.normalize("NFC", cell.strip()) for n, cell in cells.items()} if strip else cells
        )

    def filled(self, name: str) -> dict[int, str]:
        cells = self.column(name)
        _refuse([f"row {n}: {name} is empty" for n, cell in cells.items() if not cell])
        _refuse(
            [
                f"row {n}: {name} runs over several lines; is a quotation mark left open?"
                for n, cell in cells.items()
                if "\n" in cell and self.delimiter and self.delimiter in cell
            ]
        )
        return cells

    def label_column(self, taken: Sequence[str]) -> str:
        others = [header for header in self.headers if header and header not in taken]
        named = others if len(others) == 1 else [header for header in others if header in _LABEL_HEADERS]
        if len(named) != 1:
            raise InputError(
                f"say with {argument('label')} or {argument('targets')} which column to use: {', '.join(others)}"
            )
        return named[0]

    def places(self, taken: Sequence[str]) -> dict[str, dict[int, str]]:
        # On their own, "row" and "col" more likely name a well than a tile.
        names = PLACE_COLUMNS if set(PLACE_COLUMNS) <= set(self.headers) else ("page", "object")
        columns = {name: self.column(name) for name in names if name in self.headers and name not in taken}
        return {
            name: cells
            for name, cells in columns.items()
            if all(re.fullmatch(r"-?\d+", c) for c in cells.values())
        }


def _refuse(faults: list[str]) -> None:
    if faults:
        raise InputError("; ".join(faults[:5]) + (f"; and {len(faults) - 5} more" if len(faults) > 5 else ""))


def read_labels(
    path: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    label: str | None = None,
    targets: Sequence[str] = (),
    group: str | None = None,
) -> Labels:
    """Read a CSV, xlsx or Parquet table that lists images in ``folder``.

    Classes come from the column ``label`` and stay the text that they are; ``targets`` name columns of
    numbers instead. With neither, the only other column is the label, or the one named label, class or
    prediction. Any fault is a ValueError that names its row.
    """
    if label and targets:
        raise InputError(
            f"give either {argument('label')}, to classify, or {argument('targets')}, for regression"
        )
    wanted = [name for name in (label, *targets, group) if name]
    sheet, header = _find_header(Path(path), wanted)
    try:
        return _entries(
            _Table(sheet, header), Path(folder), label, targets, group, [_plain(n) for n in wanted]
        )
    except ValueError as error:
        raise InputError(f"{os.fspath(path)}: {marked(error)}") from None


def _entries(
    table: _Table,
    folder: Path,
    label: str | None,
    targets: Sequence[str],
    group: str | None,
    taken: list[str],
) -> Labels:
    file_header = next(header for header in _FILE_HEADERS if header in table.headers)
    columns = list(targets) or [label or table.label_column([file_header, *taken, *table.places(taken)])]
    listed = len(table.rows)
    if "note" in table.headers and set(PLACE_COLUMNS) <= set(table.headers):
        notes, values = table.column("note"), table.column(columns[0])
        table.rows = {
            number: row for number, row in table.rows.items() if values[number] or not notes[number]
        }
    if not table.rows:
        raise InputError("no file is listed with a label")

    table.filled(file_header)
    cells = table.column(file_header, strip=False)
    files = {cell: _locate(folder, cell) for cell in set(cells.values())}
    missing = {cell: n for n, cell in reversed(cells.items()) if not files[cell]}
    _refuse(
        [
            f"row {n}: there is no file {cell.strip()} in {folder}"
            for cell, n in sorted(missing.items(), key=lambda item: item[1])
        ]
    )
    texts = [table.filled(column) for column in columns]
    distinct = set(texts[0].values())
    if (
        not (label or targets)
        and len(distinct) > max(9, len(cells) // 2)
        and all(map(_DECIMAL.fullmatch, distinct))
        and not all(map(str.isdecimal, distinct))
    ):
        raise InputError(
            f"{columns[0]} holds measurements; give {argument('targets', [columns[0]])} to predict them, "
            f"or {argument('label', repr(columns[0]))} to make each a class"
        )
    numbers = [parse_column(column, table.delimiter) for column in texts] if targets else None
    groups, places = table.filled(group) if group else {}, table.places([*taken, *columns])

    entries: dict[tuple[str, tuple[int, ...]], Entry] = {}
    conflicts = []
    for n, cell in cells.items():
        entry = Entry(n, tuple(column[n] for column in numbers) if numbers else texts[0][n], groups.get(n))
        first = entries.setdefault(
            (str(files[cell]), tuple(int(column[n]) for column in places.values())), entry
        )
        if first[1:] != entry[1:]:
            was, now = (
                (first.value, entry.value) if first.value != entry.value else (first.group, entry.group)
            )
            conflicts.append(
                f"row {n}: {files[cell]} is listed with {now!r}, but in row {first.row} with {was!r}"
            )
    _refuse(conflicts)
    return Labels(tuple(places), entries, listed - len(table.rows))
