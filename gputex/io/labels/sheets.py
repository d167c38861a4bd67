"""The cells of a DataFrame, or of a CSV, xlsx or Parquet file, as text, in every reading that a file allows."""

import csv
import io
import math
import os
import re
import zipfile
from collections.abc import Iterator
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


def _text(value: object) -> str:
    return "" if value is None else str(value)


def _workbook(path: Path) -> Iterator[Sheet]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        for sheet in sorted(book.worksheets, key=lambda sheet: sheet is not book.active):
            sheet.reset_dimensions()  # some programs record a wrong size
            yield Sheet([[_text(value) for value in row] for row in sheet.iter_rows(values_only=True)])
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
