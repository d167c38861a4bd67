"""Knowing gputex's own maps again, so that a search of a folder can pass them over."""

import struct
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from . import volumes
from .layout import SOFTWARE

_SOFTWARE_TAG = 305
_TIFF_LAYOUTS = {
    b"II*\0": ("<4xI", "<H", "<HHII"),
    b"MM\0*": (">4xI", ">H", ">HHII"),
    b"II+\0": ("<8xQ", "<Q", "<HHQ8s"),
    b"MM\0+": (">8xQ", ">Q", ">HHQ8s"),
}
"""By a file's first bytes: its header, the count of a directory's entries, and an entry."""


def _is_own_tiff(file: BinaryIO) -> bool:
    """Every TIFF file of a job is asked, so this reads the one tag itself, in a tenth of tifffile's time."""
    start, own = file.read(16), f"{SOFTWARE}\0".encode()
    header, count, entry = _TIFF_LAYOUTS[start[:4]]
    file.seek(*struct.unpack_from(header, start))
    (entries,) = struct.unpack(count, file.read(struct.calcsize(count)))
    for tag, _, length, value in struct.iter_unpack(
        entry, file.read(min(entries, 4096) * struct.calcsize(entry))
    ):
        if tag == _SOFTWARE_TAG and length == len(own):
            if isinstance(value, int):  # the text is too long for the entry itself
                file.seek(value)
                value = file.read(length)
            return bool(value[:length] == own)
    return False


def is_own_output(folder: Path, name: str) -> bool:
    """Whether a file is a map, or the picture of one."""
    lower = name.lower()
    if lower.endswith(volumes.SUFFIXES):
        return volumes.is_volume_map(folder / name)
    if not lower.endswith((".tif", ".tiff", ".overlay.png")):
        return False
    with suppress(OSError, ValueError, KeyError, struct.error), open(f"{folder}/{name}", "rb", 512) as file:  # noqa: PTH123
        if not lower.endswith(".png"):
            return _is_own_tiff(file)
        start = file.read(1 << 14)
        return b"Software\0Matplotlib" in start or f"Software\0{SOFTWARE}".encode() in start
    return False
