"""Finding the header of a label table, and its columns by name."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.core.places import PLACE_COLUMNS

from .sheets import Sheet, readings

FILE_HEADERS = ("file", "filename", "file name", "file_name", "path", "image")
_LABEL_HEADERS = ("label", "class", "prediction")


def plain(header: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", header).strip("\ufeff").split()).casefold()


def find_header(path: Path, wanted: Sequence[str]) -> tuple[Sheet, int]:
    """The first row with a column of files, at least one other, and those ``wanted``."""
    nearest: list[str] = []
    for sheet in readings(path):
        for index, row in enumerate(sheet.rows[:100]):
            headers = [plain(cell) for cell in row if cell.strip()]
            if len(headers) > 1 and set(headers) & set(FILE_HEADERS):
                if all(plain(name) in headers for name in wanted):
                    return sheet, index
                nearest = nearest or [cell.strip() for cell in row if cell.strip()]
    if not nearest:
        raise InputError(f"{path} has no header row with a column named 'file' and a column of labels")
    missing = next(name for name in wanted if plain(name) not in map(plain, nearest))
    raise InputError(f"{path} has no column {missing!r}; its columns are {', '.join(nearest)}")


class Table:
    """The rows under the header, by their number as a spreadsheet shows it."""

    def __init__(self, sheet: Sheet, header: int) -> None:
        if sheet.fault:
            raise InputError(sheet.fault)
        self.headers = [plain(cell) for cell in sheet.rows[header]]
        self.delimiter = sheet.delimiter
        self.rows = {
            number: row
            for number, row in enumerate(sheet.rows[header + 1 :], header + 2)
            if "".join(row).strip(" \t\x1a\xa0") and [plain(cell) for cell in row] != self.headers
        }
        for number, row in self.rows.items():
            if self.delimiter and "".join(row[len(self.headers) :]).strip():
                raise InputError(
                    f"row {number} has more cells than the header; quote text that holds {self.delimiter!r}"
                )

    def drop(self, rows: Sequence[int]) -> int:
        """Leave these rows out, and count them."""
        for row in rows:
            del self.rows[row]
        return len(rows)

    def column(self, name: str, *, strip: bool = True) -> dict[int, str]:
        if self.headers.count(plain(name)) > 1:
            raise InputError(f"there are two columns named {name!r}")
        at = self.headers.index(plain(name))
        cells = {number: row[at] if at < len(row) else "" for number, row in self.rows.items()}
        return (
            {n: unicodedata.normalize("NFC", cell.strip()) for n, cell in cells.items()} if strip else cells
        )

    def filled(self, name: str) -> dict[int, str]:
        cells = self.column(name)
        refuse([f"row {n}: {name} is empty" for n, cell in cells.items() if not cell])
        refuse(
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


def refuse(faults: list[str]) -> None:
    if faults:
        raise InputError("; ".join(faults[:5]) + (f"; and {len(faults) - 5} more" if len(faults) > 5 else ""))
