"""Knowing gputex's own maps again, so that a search of a folder can pass them over."""

from contextlib import suppress
from pathlib import Path

from . import volumes
from .layout import SOFTWARE


def is_own_output(folder: Path, name: str) -> bool:
    """Whether a file is a map, or the picture of one."""
    if name.lower().endswith(volumes.SUFFIXES):
        return volumes.is_volume_map(folder / name)
    if not name.lower().endswith((".tif", ".tiff", ".overlay.png")):
        return False
    with suppress(OSError, ValueError, IndexError), (folder / name).open("rb") as file:
        start = file.read(1 << 14)
        if name.lower().endswith(".png"):
            return b"Software\0Matplotlib" in start or f"Software\0{SOFTWARE}".encode() in start
        # Few files pass this test, so few are parsed. A map's description may push the tag's value further on.
        if b'{"bands": [' in start or SOFTWARE.encode() in start:
            import tifffile

            file.seek(0)
            with tifffile.TiffFile(file) as tiff:
                return tiff.pages.first.software == SOFTWARE
    return False
