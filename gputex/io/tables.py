"""Result tables, written a few rows at a time as CSV or Parquet, or collected in memory."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np

from gputex.backends.threads import mapped
from gputex.core.places import are_boxes, are_in_volumes, place_columns

from .text import protect

SUFFIXES = (".csv", ".parquet")
_ROW_GROUP = 4096
_GROUP_VALUES = 1 << 23
_VALUES_AT_ONCE = 1 << 17
_FOOTER = "gputex samples"
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^ | $')  # some spreadsheets split at semicolons and tabs too
_WORTH_ARROW = 1 << 12
"""The fewest values that Arrow formats. For fewer, importing it would take longer than it saves."""


def _arrow_array(values: np.ndarray) -> Any:
    """Return 1-D numbers as an Arrow array. ``pyarrow.array`` would import pandas."""
    import pyarrow as pa

    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


def _arrow_texts(texts: list[str]) -> Any:
    import pyarrow as pa

    encoded = [text.encode() for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(ends), pa.py_buffer(b"".join(encoded)))


def _replaced(texts: Any, where: np.ndarray, others: Any) -> Any:
    import pyarrow.compute as pc

    return pc.replace_with_mask(texts, _arrow_array(where), others)


def _texts_of(values: np.ndarray, missing: str) -> Any:
    """Return an Arrow array with the text of each of some float64 values."""
    import pyarrow as pa
    import pyarrow.compute as pc

    nothing, point_zero, for_nan = _arrow_texts(["", ".0", missing])
    sizes = np.abs(values)
    # Arrow finds the same digits. But it writes no ".0", and goes over to exponents at other sizes.
    texts = _arrow_array(values).cast(pa.string())
    with np.errstate(invalid="ignore"):
        whole = values == np.rint(values)
    if whole.any():
        with_point = pc.binary_join_element_wise(texts.filter(_arrow_array(whole)), point_zero, nothing)
        texts = _replaced(texts, whole, with_point)
    if (unusual := (sizes >= 1e10) | ((sizes < 1e-4) & (sizes > 0))).any():
        texts = _replaced(texts, unusual, _arrow_texts(list(map(repr, values[unusual].tolist()))))
    if (gaps := np.isnan(values)).any():
        texts = _replaced(texts, gaps, for_nan)
    return texts


def joined_rows(values: np.ndarray, missing: str) -> list[bytes]:
    """Return each row of (rows, columns) numbers as text, with commas between them and ``missing`` for NaN."""
    if values.dtype != np.float64 or values.size < _WORTH_ARROW:
        return [",".join(map(repr, row)).replace("nan", missing).encode() for row in values.tolist()]
    import pyarrow as pa
    import pyarrow.compute as pc

    flat = values.ravel()
    some = flat[:: len(flat) // _WORTH_ARROW]
    # Where values recur, as in the histograms of small images, each is formatted once.
    if len(np.unique(some)) < 0.7 * len(some):
        coded = _arrow_array(flat.view(np.int64)).dictionary_encode()
        distinct = np.frombuffer(coded.dictionary.buffers()[1], np.float64, len(coded.dictionary))
        texts = _texts_of(distinct, missing).take(coded.indices)
    else:
        texts = _texts_of(flat, missing)
    row_starts = np.arange(0, flat.size + 1, values.shape[1], dtype=np.int32)
    rows = pa.ListArray.from_arrays(_arrow_array(row_starts), texts)
    lines: list[bytes] = pc.binary_join(rows, _arrow_texts([","])[0]).view(pa.binary()).to_pylist()
    return lines


class Columns(NamedTuple):
    """Neighbouring columns of one type, for some rows."""

    names: Sequence[str]
    values: np.ndarray
    """The (rows, names) cells: text, integers or floats."""

    missing: str = "nan"
    """What CSV has in place of NaN."""

    @classmethod
    def one(cls, name: str, values: np.ndarray, missing: str = "nan") -> "Columns":
        return cls([name], values[:, None], missing)

    @property
    def holds_text(self) -> bool:
        return self.values.dtype.kind in "OU"


RowBlock: TypeAlias = Sequence[Columns]
"""Some whole rows. Every stretch of a table has the same columns."""


Footer: TypeAlias = Callable[[], Mapping[str, Any]]
"""A function that gives what is known only once all rows are written."""


def leading_columns(files: np.ndarray, places: np.ndarray) -> list[Columns]:
    """Return the columns that every table begins with: each row's file, and its place in that."""
    names = place_columns(are_boxes(places), are_in_volumes(places))
    return [Columns.one("file", files), *(Columns.one(name, places[name]) for name in names)]


def _encodable(text: str) -> str:
    """Return text that UTF-8 can encode, since a file name may hold bytes that are no text."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _cell(text: str) -> str:
    text = protect(_encodable(text))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _csv_rows(columns: Columns) -> list[bytes]:
    if columns.holds_text:
        cell = cache(_cell)  # a file's name stands in many rows
        return [",".join(map(cell, row)).encode() for row in columns.values.tolist()]
    return joined_rows(columns.values, columns.missing)


def _csv_lines(stretch: RowBlock) -> bytes:
    return b"\n".join([*map(b",".join, zip(*map(_csv_rows, stretch), strict=True)), b""])


def _in_pieces(stretch: RowBlock) -> Iterator[RowBlock]:
    """Cut a stretch into shorter ones, so that the threads share it and its text is never held whole."""
    step = max(1, _VALUES_AT_ONCE // sum(len(columns.names) for columns in stretch))
    for start in range(0, len(stretch[0].values), step):
        yield [columns._replace(values=columns.values[start : start + step]) for columns in stretch]


def _write_csv(file: BinaryIO, names: list[str], stretches: Iterable[RowBlock], threads: int) -> None:
    file.write((",".join(map(_cell, names)) + "\n").encode())
    texts = mapped(_csv_lines, chain.from_iterable(map(_in_pieces, stretches)), threads, 2 * threads)
    for _ in mapped(file.write, texts, 1, 2):  # the system's copying of so much text is worth its own thread
        pass


def _row_groups(stretches: Iterable[RowBlock]) -> Iterator[list[RowBlock]]:
    held = []
    rows = 0
    for stretch in stretches:
        held.append(stretch)
        rows += len(stretch[0].values)
        if rows >= min(_ROW_GROUP, _GROUP_VALUES // sum(len(columns.names) for columns in stretch)):
            yield held
            held = []
            rows = 0
    if held:
        yield held


def _arrow_columns(group: list[RowBlock]) -> list[Any]:
    arrays = []
    for parts in zip(*group, strict=True):
        if parts[0].holds_text:
            texts = np.concatenate([part.values for part in parts]).T.tolist()
            arrays += [_arrow_texts(list(map(_encodable, column))) for column in texts]
        else:
            # Each piece fits the cache.
            pieces = [piece.values.T for part in parts for (piece,) in _in_pieces([part])]
            rows = sum(piece.shape[1] for piece in pieces)
            by_column = np.empty((len(parts[0].names), rows), pieces[0].dtype)
            arrays += map(_arrow_array, np.concatenate(pieces, axis=1, out=by_column))
    return arrays


def _arrow_table(names: list[str], settings: Mapping[str, Any], group: list[RowBlock]) -> Any:
    import pyarrow as pa

    return pa.Table.from_arrays(_arrow_columns(group), names, metadata={"gputex": json.dumps(settings)})


def _write_parquet(
    file: BinaryIO,
    names: list[str],
    stretches: Iterable[RowBlock],
    settings: Mapping[str, Any],
    footer: Footer,
    threads: int,
) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    groups = mapped(partial(_arrow_table, names, settings), _row_groups(stretches), min(threads, 2), 1)
    group = next(groups)
    texts = [column.name for column in group.schema if column.type == pa.string()]
    # Without a buffer, Arrow would take Python's lock several times for each column.
    sink = pa.BufferedOutputStream(pa.PythonFile(file, "w"), 1 << 20)
    with pq.ParquetWriter(sink, group.schema, use_dictionary=texts, write_statistics=False) as writer:
        while group is not None:
            writer.write_table(group)
            group = next(groups, None)
        writer.add_key_value_metadata({_FOOTER: json.dumps(footer())})
    sink.detach()


def _with_names(stretches: Iterable[RowBlock]) -> tuple[list[str], Iterator[RowBlock]]:
    stretches = iter(stretches)
    first = next(stretches)
    return [name for columns in first for name in columns.names], chain([first], stretches)


def collect(stretches: Iterable[RowBlock], settings: Mapping[str, Any]) -> Any:
    """Return the rows as one Arrow table, with the columns that Parquet would have."""
    import pyarrow as pa

    names, stretches = _with_names(stretches)
    return pa.concat_tables(_arrow_table(names, settings, group) for group in _row_groups(stretches))


def write(
    file: BinaryIO,
    suffix: str,
    stretches: Iterable[RowBlock],
    settings: Mapping[str, Any],
    footer: Footer = dict,
    threads: int = 1,
) -> None:
    """Write the rows as CSV or Parquet, formatted by ``threads``. Only Parquet keeps the settings and the footer."""
    names, stretches = _with_names(stretches)
    if suffix.lower() == ".parquet":
        _write_parquet(file, names, stretches, settings, footer, threads)
    else:
        _write_csv(file, names, stretches, threads)


def read_parquet(path: Path) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """Return the open ``ParquetFile``, its settings and its footer. The last two are empty if it has none."""
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(path)
    stored = table.metadata.metadata or {}
    return table, json.loads(stored.get(b"gputex", "{}")), json.loads(stored.get(_FOOTER.encode(), "{}"))
