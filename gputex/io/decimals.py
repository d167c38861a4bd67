"""Floats as text, exactly as ``repr`` writes them, but without holding Python's lock."""

from typing import Any

import numpy as np

from gputex.core.arrays import Array

_WORTH_ARROW = 1 << 12
"""Values. For fewer, importing it would take longer than it saves."""


def arrow_array(values: Array) -> Any:
    """Of 1-D numbers. ``pyarrow.array`` would import pandas."""
    import pyarrow as pa

    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


def arrow_texts(texts: list[str]) -> Any:
    import pyarrow as pa

    encoded = [text.encode() for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(ends), pa.py_buffer(b"".join(encoded)))


def _replaced(texts: Any, where: Array, others: Any) -> Any:
    import pyarrow.compute as pc

    return pc.replace_with_mask(texts, arrow_array(where), others)


def _texts_of(values: Array, missing: str) -> Any:
    """Return an Arrow array with the text of each of some float64 values."""
    import pyarrow as pa
    import pyarrow.compute as pc

    nothing, point_zero, for_nan = arrow_texts(["", ".0", missing])
    sizes = np.abs(values)
    # Arrow finds the same digits. But it writes no ".0", and goes over to exponents at other sizes.
    texts = arrow_array(values).cast(pa.string())
    with np.errstate(invalid="ignore"):
        whole = values == np.rint(values)
    if whole.any():
        texts = _replaced(
            texts, whole, pc.binary_join_element_wise(texts.filter(arrow_array(whole)), point_zero, nothing)
        )
    if (unusual := (sizes >= 1e10) | ((sizes < 1e-4) & (sizes > 0))).any():
        texts = _replaced(texts, unusual, arrow_texts(list(map(repr, values[unusual].tolist()))))
    if (gaps := np.isnan(values)).any():
        texts = _replaced(texts, gaps, for_nan)
    return texts


def joined_rows(values: Array, missing: str) -> list[bytes]:
    """Each row of (rows, columns) numbers with commas between, and ``missing`` for NaN."""
    if values.dtype != np.float64 or values.size < _WORTH_ARROW:
        return [",".join(map(repr, row)).replace("nan", missing).encode() for row in values.tolist()]
    import pyarrow as pa
    import pyarrow.compute as pc

    flat = values.ravel()
    some = flat[:: len(flat) // _WORTH_ARROW]
    # Where values recur, as in the histograms of small images, each is formatted once.
    if len(np.unique(some)) < 0.7 * len(some):
        coded = arrow_array(flat.view(np.int64)).dictionary_encode()
        distinct = np.frombuffer(coded.dictionary.buffers()[1], np.float64, len(coded.dictionary))
        texts = _texts_of(distinct, missing).take(coded.indices)
    else:
        texts = _texts_of(flat, missing)
    rows = pa.ListArray.from_arrays(
        arrow_array(np.arange(0, flat.size + 1, values.shape[1], dtype=np.int32)), texts
    )
    lines: list[bytes] = pc.binary_join(rows, arrow_texts([","])[0]).view(pa.binary()).to_pylist()
    return lines
