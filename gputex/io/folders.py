"""Finding the image files in a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

SUFFIXES = (
    *(".png", ".tif", ".tiff", ".btf", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".webp"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".pfm"),
)
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")


def _walk(folder: Path, prefix: str, ancestors: tuple[Path, ...]) -> Iterator[str]:
    if (real := folder.resolve()) in ancestors:  # a link back up
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
                continue
            if entry.is_dir():
                yield from _walk(Path(entry.path), f"{prefix}{entry.name}/", (*ancestors, real))
            elif entry.name.lower().endswith(SUFFIXES) and (entry.is_file() or entry.is_symlink()):
                yield prefix + entry.name


def find_images(source: Path) -> tuple[Path, list[str]]:
    """The folder that names are relative to, and the sorted names of the images in a file or folder."""
    if source.is_file():
        return source.parent, [source.name]
    if not source.is_dir():
        raise ValueError(f"there is no file or folder {source}")
    names = sorted(_walk(source, "", ()))
    if not names:
        raise ValueError(f"there are no PNG, TIFF, JPEG, BMP, GIF, PNM or WebP files in {source}")
    return source, names
