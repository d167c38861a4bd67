"""Result tables, written a few rows at a time as CSV or Parquet."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np

from gputex.core.arrays import Array

from .cells import protect

SUFFIXES = (".csv", ".parquet")
_ROW_GROUP = 4096
_FOOTER = "gputex samples"
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^ | $')  # some spreadsheets split at semicolons and tabs too


class Columns(NamedTuple):
    """Neighbouring columns of one type, for some rows."""

    names: Sequence[str]
    values: Array
    """(rows, names): text, integers or floats."""

    missing: str = "nan"
    """What CSV has in place of NaN."""

    @classmethod
    def one(cls, name: str, values: Array, missing: str = "nan") -> "Columns":
        return cls([name], values[:, None], missing)

    @property
    def holds_text(self) -> bool:
        return self.values.dtype.kind in "OU"


Stretch: TypeAlias = Sequence[Columns]
"""Some whole rows. Every stretch of a table has the same columns."""


Footer: TypeAlias = Callable[[], Mapping[str, Any]]
"""Gives what is known only once all rows are written."""


def where_from(files: Array, places: Array) -> list[Columns]:
    """The columns that every table begins with."""
    return [Columns.one("file", files), *(Columns.one(name, places[name]) for name in places.dtype.names)]


def _encodable(text: str) -> str:
    """A file name may hold bytes that are no text."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _cell(text: str) -> str:
    text = protect(_encodable(text))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _csv_rows(columns: Columns) -> Iterator[str]:
    if columns.holds_text:
        return (",".join(map(_cell, row)) for row in columns.values.tolist())
    return (",".join(map(repr, row.tolist())).replace("nan", columns.missing) for row in columns.values)


def _write_csv(file: BinaryIO, stretches: Iterable[Stretch]) -> None:
    for number, stretch in enumerate(stretches):
        if number == 0:
            file.write(
                (",".join(_cell(name) for columns in stretch for name in columns.names) + "\n").encode()
            )
        for parts in zip(*map(_csv_rows, stretch), strict=True):
            file.write((",".join(parts) + "\n").encode())


def _regrouped(tables: Iterable[Any]) -> Iterator[Any]:
    import pyarrow as pa

    held: list[Any] = []
    for table in tables:
        held.append(table)
        if sum(map(len, held)) >= _ROW_GROUP:
            yield pa.concat_tables(held).combine_chunks()
            held = []
    if held:
        yield pa.concat_tables(held).combine_chunks()


def _arrow_table(stretch: Stretch, settings: Mapping[str, Any]) -> Any:
    import pyarrow as pa

    arrays: list[Any] = []
    for columns in stretch:
        if columns.holds_text:
            arrays += [pa.array(map(_encodable, texts), pa.string()) for texts in columns.values.T.tolist()]
        else:
            arrays += list(np.ascontiguousarray(columns.values.T))
    names = [name for columns in stretch for name in columns.names]
    return pa.table(arrays, names=names, metadata={"gputex": json.dumps(settings)})


def _write_parquet(
    file: BinaryIO, stretches: Iterable[Stretch], settings: Mapping[str, Any], footer: Footer
) -> None:
    import pyarrow.parquet

    groups = _regrouped(_arrow_table(stretch, settings) for stretch in stretches)
    group = next(groups)
    texts = [column.name for column in group.schema if column.type == pyarrow.string()]
    with pyarrow.parquet.ParquetWriter(
        file, group.schema, use_dictionary=texts, write_statistics=False
    ) as writer:
        while group is not None:
            writer.write_table(group)
            group = next(groups, None)
        writer.add_key_value_metadata({_FOOTER: json.dumps(footer())})


def write(
    file: BinaryIO,
    suffix: str,
    stretches: Iterable[Stretch],
    settings: Mapping[str, Any],
    footer: Footer = dict,
) -> None:
    """Only Parquet has room for the settings and the footer."""
    if suffix.lower() == ".parquet":
        _write_parquet(file, stretches, settings, footer)
    else:
        _write_csv(file, stretches)


def read_parquet(path: Path) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """The open ``ParquetFile``, its settings, and its footer; these are empty if it has none."""
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(path)
    stored = table.metadata.metadata or {}
    return table, json.loads(stored.get(b"gputex", "{}")), json.loads(stored.get(_FOOTER.encode(), "{}"))
