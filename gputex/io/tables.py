"""Result tables, written a few rows at a time as CSV or Parquet."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from gputex.core.arrays import Array
from gputex.core.places import PLACE_COLUMNS

from .cells import protect

SUFFIXES = (".csv", ".parquet")
_ROW_GROUP = 4096
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^ | $')  # some spreadsheets split at semicolons and tabs too


class Columns(NamedTuple):
    """The columns after ``file``, ``page``, ``object``, ``row`` and ``col``."""

    numbers: Sequence[str]
    texts: Sequence[str]
    missing: str = "nan"
    """What CSV has in place of NaN."""


class Chunk(NamedTuple):
    files: Array
    places: Array
    numbers: Array
    texts: Sequence[Sequence[str]]
    """One sequence for each column."""


def _encodable(text: str) -> str:
    """A file name may hold bytes that are no text."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _cell(text: str) -> str:
    text = protect(_encodable(text))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def write_csv(file: BinaryIO, columns: Columns, chunks: Iterable[Chunk]) -> None:
    file.write(
        (",".join(map(_cell, ["file", *PLACE_COLUMNS, *columns.numbers, *columns.texts])) + "\n").encode()
    )
    for files, places, numbers, texts in chunks:
        for i, name in enumerate(files):
            values = ",".join(map(repr, [*places[i].tolist(), *numbers[i].tolist()])).replace(
                "nan", columns.missing
            )
            file.write(
                (",".join([_cell(name), values, *(_cell(column[i]) for column in texts)]) + "\n").encode()
            )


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


def write_parquet(
    file: BinaryIO, columns: Columns, chunks: Iterable[Chunk], settings: dict[str, Any]
) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    fields = [("file", pa.string()), *((name, pa.int64()) for name in PLACE_COLUMNS)]
    fields += [
        *((name, pa.float64()) for name in columns.numbers),
        *((name, pa.string()) for name in columns.texts),
    ]
    schema = pa.schema(fields, {"gputex": json.dumps(settings)})

    def table(chunk: Chunk) -> Any:
        files, *texts = ([_encodable(text) for text in column] for column in (chunk.files, *chunk.texts))
        return pa.table(
            [
                files,
                *(chunk.places[name] for name in PLACE_COLUMNS),
                *np.ascontiguousarray(chunk.numbers.T),
                *texts,
            ],
            schema=schema,
        )

    with pyarrow.parquet.ParquetWriter(
        file, schema, use_dictionary=["file", *columns.texts], write_statistics=False
    ) as writer:
        for group in _regrouped(table(chunk) for chunk in chunks if len(chunk.files)):
            writer.write_table(group)
