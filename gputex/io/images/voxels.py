"""Bare voxels in a stream that may be compressed, as NIfTI, NRRD and ENVI files hold them."""

from typing import Any

import numpy as np

from gputex.core.arrays import Array

from .source import ImageError

MOST_PAGES = 1 << 16
"""Time points, or channels, in one file."""

_PIECE = 1 << 24
_TRAILING_BYTES = 1 << 12


def check_page_limit(*counts: int) -> None:
    if not 0 < min(counts) <= max(counts) <= MOST_PAGES:
        count = max(counts) if min(counts) > 0 else 0
        raise ImageError(f"it claims {count:,} time points or channels; the limit is 1 to {MOST_PAGES:,}")


def read_into(stream: Any, at: int, out: Array) -> None:
    if stream.tell() != at:  # a compressed stream would start over
        stream.seek(at)
    target = out.reshape(-1).view(np.uint8)
    pieces = (target[start : start + _PIECE] for start in range(0, len(target), _PIECE))
    if any(stream.readinto(piece) < len(piece) for piece in pieces):
        raise ImageError("the file is truncated: its pixels end early")


def check_ends(stream: Any) -> None:
    """After the last voxel. Reaching the end of a compressed stream also tests its checksum."""
    if len(stream.read(_TRAILING_BYTES + 1)) > _TRAILING_BYTES:
        raise ImageError("it holds far more data than its header says, or inflates past that size")
