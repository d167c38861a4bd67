"""Knowing gputex's own maps again, so that a search passes them over and a job replaces nothing else."""

import struct
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from . import volumes
from .layout import SOFTWARE

_SOFTWARE_TAG = 305
_TIFF_LAYOUTS = {
    signature: [struct.Struct(order + layout) for layout in layouts]
    for signature, order, *layouts in [
        (b"II*\0", "<", "4xI", "H", "H2xII"),
        (b"MM\0*", ">", "4xI", "H", "H2xII"),
        (b"II+\0", "<", "8xQ", "Q", "H2xQ8s"),
        (b"MM\0+", ">", "8xQ", "Q", "H2xQ8s"),
    ]
}
"""The forms of a file's header, of the count of a directory's entries, and of an entry, by its first bytes."""


def _is_own_tiff(file: BinaryIO) -> bool:
    """Return whether gputex wrote a TIFF file. All of a job's are asked, and tifffile would take ten times as long."""
    start = file.read(512)
    own = f"{SOFTWARE}\0".encode()

    def read(offset: int, length: int) -> bytes:
        if offset + length <= len(start):
            return start[offset : offset + length]
        file.seek(offset)
        return file.read(length)

    header, count, entry = _TIFF_LAYOUTS[start[:4]]
    (directory,) = header.unpack_from(start)
    (entries,) = count.unpack(read(directory, count.size))
    listed = read(directory + count.size, min(entries, 4096) * entry.size)
    for tag, length, value in entry.iter_unpack(listed):
        if tag == _SOFTWARE_TAG and length == len(own):
            # Only BigTIFF has room for the text in the entry itself.
            return bool((read(value, length) if isinstance(value, int) else value[:length]) == own)
    return False


def was_written_here(path: Path) -> bool:
    """Return whether a file is beyond doubt one of gputex's maps or pictures."""
    return is_own_output(path.parent, path.name, or_any_figure=False)


def is_own_output(folder: Path, name: str, or_any_figure: bool = True) -> bool:
    """Return whether a file is one of gputex's maps or the picture of one, or else Matplotlib's under such a name."""
    lower = name.lower()
    if lower.endswith(volumes.SUFFIXES):
        return volumes.is_volume_map(folder / name)
    if not lower.endswith((".tif", ".tiff", ".overlay.png")):
        return False
    with (
        suppress(OSError, ValueError, KeyError, OverflowError, struct.error),
        open(f"{folder}/{name}", "rb", 0) as file,  # noqa: PTH123
    ):
        if not lower.endswith(".png"):
            return _is_own_tiff(file)
        start = file.read(1 << 14)
        return f"Software\0{SOFTWARE}".encode() in start or (
            or_any_figure and b"Software\0Matplotlib" in start
        )
    return False
