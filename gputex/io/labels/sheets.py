"""The cells of a CSV, xlsx or Parquet file as text, in every reading that the file allows."""

import csv
import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gputex.io.cells import unprotect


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
    columns = (
        [name, *map(_text, cells.to_pylist())]
        for name, cells in zip(table.column_names, table.columns, strict=True)
    )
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
        rows, fault = [], None
        try:
            for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True):
                rows.append([unprotect(cell) for cell in row])
        except csv.Error as error:
            fault = f"row {len(rows) + 1}: {error}; is a quotation mark left open?"
        yield Sheet(rows, delimiter, fault)


def readings(path: Path) -> Iterator[Sheet]:
    """A workbook's sheets, the active one first; or a text file split at each usual delimiter."""
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers"):
        raise ValueError(f"{path}: {suffix} files are not read; save the table as xlsx or CSV")
    return {".xlsx": _workbook, ".xlsm": _workbook, ".parquet": _parquet}.get(suffix, _delimited)(path)
