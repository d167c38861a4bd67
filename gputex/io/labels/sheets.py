"""The cells of a DataFrame, or of a CSV, xlsx or Parquet file, as text, in every reading that a file allows."""

import csv
import io
import math
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gputex.io.text import NUMBER, unprotect

WHOLE = re.compile(r"(-?\d+)(?:[.,]00?)?")
_THOUSANDS_GAP = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")


class Sheet(NamedTuple):
    rows: list[list[str]]
    delimiter: str | None = None
    fault: str | None = None
    """Why the rows stop early, if they do."""

    merged: Sequence[tuple[int, ...]] = ()
    """The first column, first row, last column and last row of each merged cell, from 1."""

    def filled_below(self, header: int) -> list[list[str]]:
        """Return the rows under the header's, in which a merged cell's value stands in all its range."""
        rows = [list(row) for row in self.rows[header + 1 :]] if self.merged else self.rows[header + 1 :]
        width = len(self.rows[header])
        for left, top, right, bottom in self.merged:
            covered = rows[top - header - 2 : bottom - header - 1] if top > header + 1 else []
            value = "".join(covered[0][left - 1 : left]) if covered else ""
            for row in covered if left <= width else ():
                row += [""] * (width - len(row))
                row[left - 1 : min(right, width)] = [value] * (min(right, width) - left + 1)
        return rows


def _text(value: object) -> str:
    return "" if value is None else str(value)


def _workbook(path: Path) -> Iterator[Sheet]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        for sheet in sorted(book.worksheets, key=lambda sheet: sheet is not book.active):
            sheet.reset_dimensions()  # some programs record a wrong size
            rows = [[_text(value) for value in row] for row in sheet.iter_rows(values_only=True)]
            with sheet._get_source() as source:  # the quick way of reading leaves the merged ranges out
                ranges = re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', source.read())
            yield Sheet(rows, merged=[openpyxl.utils.range_boundaries(cells.decode()) for cells in ranges])
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(f"{path} is not a readable xlsx workbook ({error})") from error


def _parquet(path: Path) -> Iterator[Sheet]:
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(path).read()  # unlike read_table, it takes columns that share a name
    named = zip(table.column_names, table.columns, strict=True)
    columns = ([name, *map(_text, cells.to_pylist())] for name, cells in named)
    yield Sheet([list(row) for row in zip(*columns, strict=True)])


def _delimited(path: Path) -> Iterator[Sheet]:
    import webencodings

    try:
        text, _ = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f'{path}, row {line}: the text is in some other encoding than UTF-8; save it as "CSV UTF-8" or xlsx'
        ) from None
    for delimiter in ",;\t|":
        rows = []
        fault = None
        try:
            for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True):
                rows.append([unprotect(cell) for cell in row])
        except csv.Error as error:
            fault = f"row {len(rows) + 1}: {error}; is a quotation mark left open?"
        yield Sheet(rows, delimiter, fault)


def _frame(frame: Any) -> Iterator[Sheet]:
    """Yield a DataFrame's cells. Its index counts as a column, unless it only numbers the rows."""
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        names = [name or "file" if frame.index.nlevels == 1 else name for name in frame.index.names]
        frame = frame.rename_axis(names).reset_index(drop=set(names) <= set(frame.columns))
    frame = frame.convert_dtypes()  # beside a missing value, pandas holds the class 1 as 1.0
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    yield Sheet([list(map(_text, row)) for row in (frame.columns, *rows)])


def is_frame(table: object) -> bool:
    return hasattr(table, "itertuples")


def path_of(table: Any) -> Path:
    """Return a table's path. A DataFrame gets a name by which messages call it, in the current folder."""
    if not (is_frame(table) or isinstance(table, str | os.PathLike)):
        raise TypeError(f"labels must be a table's path or a pandas DataFrame, not a {type(table).__name__}")
    return Path("the DataFrame" if is_frame(table) else table)


def readings(table: Any) -> Iterator[Sheet]:
    """Return each way to read a table: a workbook's sheets, the active one first, or text split at each delimiter."""
    if is_frame(table):
        return _frame(table)
    path = path_of(table)
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers"):
        raise ValueError(f"{path}: {suffix} files are not read; save the table as xlsx or CSV")
    return {".xlsx": _workbook, ".xlsm": _workbook, ".parquet": _parquet}.get(suffix, _delimited)(path)


def without_zero_decimals(cell: str) -> str:
    """Return a whole number without its decimals, and any other cell as it is. pandas may write 3 as 3.0."""
    return found[1] if (found := WHOLE.fullmatch(cell)) else cell


def _number(text: str, point: str) -> float | None:
    """Return the number in a text if ``point`` is the decimal mark and the other mark groups thousands; or None."""
    text = _THOUSANDS_GAP.sub("", text).replace("−", "-")
    grouping = "," if point == "." else "."
    if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(\{grouping}\d{{3}})+(\{point}\d*)?", text):
        text = text.replace(grouping, "")
    if grouping in text or not NUMBER.fullmatch(text := text.replace(point, ".")):
        return None
    return float(text) if math.isfinite(float(text)) else None


def parse_column(cells: dict[int, str], delimiter: str | None) -> dict[int, float]:
    """Return the numbers by row. One decimal mark must serve the whole column; where both could, that is an error.

    The exceptions are the plain cases: only points, or only commas in a file with semicolons.
    """
    by_point = {point: {row: _number(text, point) for row, text in cells.items()} for point in ".,"}
    for row, text in cells.items():
        if by_point["."][row] is None and by_point[","][row] is None:
            raise ValueError(f"row {row}: {text!r} is not a number")
    whole = {
        point: {row: value for row, value in values.items() if value is not None}
        for point, values in by_point.items()
        if None not in values.values()
    }
    marks = {mark for text in cells.values() for mark in ".," if mark in text}
    if len(whole) == 1:
        return whole.popitem()[1]
    if whole and "," not in marks:
        return whole["."]
    if whole and marks == {","} and delimiter == ";":
        return whole[","]
    row = next(row for row, text in cells.items() if "," in text)
    raise ValueError(
        f"row {row}: the comma in {cells[row]!r} could be a decimal mark or group thousands; "
        "write the whole column with decimal points and no grouping"
    )
