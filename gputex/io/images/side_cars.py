"""The small files beside an image that place it in the world, mask it or describe it."""

import os
from collections.abc import Iterable
from pathlib import Path

from .suffixes import WITH_HEADER, suffix_of

_SUFFIXES = (
    ".aux.xml",
    ".msk",
    ".ovr",
    ".wld",
    ".rpb",
    "_rpc.txt",
    ".hdr",
    ".prj",
    ".tfw",
    ".pgw",
    ".jgw",
    ".j2w",
)


def is_side_car(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def _existing(stem: str, endings: Iterable[str]) -> list[Path]:
    """Looking for a few names is quicker than listing a large folder."""
    names = (stem + spelling for ending in endings for spelling in (ending, ending.upper()))
    return [Path(name) for name in names if os.access(name, os.F_OK)]


def geo_side_cars(path: Path) -> list[Path]:
    """Those that GDAL reads: masks, placement, world files and RPCs."""
    stem, suffix = os.path.splitext(path)  # noqa: PTH122
    world = [f"{suffix[:2]}{suffix[-1]}w".lower(), f"{suffix}w".lower()] if suffix else []
    return _existing(stem + suffix, (".aux.xml", ".msk")) + _existing(
        stem, (*world, ".wld", ".rpb", "_rpc.txt")
    )


def header_of(path: Path) -> Path | None:
    """The ``.hdr`` file of bare samples."""
    if suffix_of(path.name) not in WITH_HEADER:
        return None
    return next(iter(_existing(str(path.with_suffix("")), [".hdr"]) + _existing(str(path), [".hdr"])), None)


def files_of(path: Path) -> list[Path]:
    """All that determine an image's pixels and its place."""
    header = header_of(path)
    return [path, *geo_side_cars(path), *([header] if header else [])]


def has_side_cars(folder: Path) -> bool:
    """Whether any file in a folder might be one. Where none is, a job saves itself a dozen lookups for each image."""
    try:
        return any(is_side_car(name) or name[-1] in "wW" for name in os.listdir(folder))  # noqa: PTH208
    except OSError:
        return True
