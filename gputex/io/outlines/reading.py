"""Reading a file of outlines in whichever format it has. The few latest files are kept, as many strips ask for each."""

import threading
from collections.abc import Callable, Mapping
from functools import lru_cache
from importlib import import_module
from pathlib import Path

import numpy as np

from gputex.io.files import stamp
from gputex.io.images.source import ImageError, explained
from gputex.io.text import plain

from . import formats
from .shapes import MOST_BYTES, Shapes

_reading = threading.Lock()


@lru_cache(4)
@explained()
@np.errstate(all="ignore")  # coordinates that are no numbers are refused once all are read
def _content(path: Path, _version: object) -> Shapes | Mapping[str, Callable[[], Shapes]]:
    kind = formats.format_of(path)
    if kind not in formats.READ:
        what = f"gputex does not read {kind} files" if kind else "it holds no outlines that gputex knows"
        raise ImageError(
            f"{what}; export its shapes as one of {', '.join(formats.READ)}, or as a picture of labels"
        )
    is_from_gis = kind in (formats.SHAPEFILE, formats.GEOPACKAGE)
    if not is_from_gis and path.stat().st_size > MOST_BYTES:
        raise ImageError(f"it is larger than the limit of {MOST_BYTES >> 20} MiB")
    # Each of these loads a library of its own.
    module = "gis_files" if is_from_gis else "imagej" if kind == formats.IMAGEJ else "json_files"
    content: Shapes | Mapping[str, Callable[[], Shapes]] = import_module(f"{__package__}.{module}").read(path)
    return content


def _latest(path: Path) -> Shapes | Mapping[str, Callable[[], Shapes]]:
    path.stat()
    files = [path, Path(f"{path}-wal"), *formats.parts_of_shapefile(path).values()]
    with _reading:
        return _content(path, tuple(map(stamp, files)))


def images_listed_in(path: Path) -> list[str] | None:
    """Return the names of the images that a file has shapes for; None if it names none."""
    content = _latest(path)
    return None if isinstance(content, Shapes) else list(content)


def read_shapes(path: Path, image: str) -> Shapes:
    """Return a file's shapes. If it lists several images, ``image`` is one's name there, or that of its file."""
    if isinstance(content := _latest(path), Shapes):
        return content
    found = (
        [image]
        if image in content
        else [
            name
            for name in content
            if not image or plain(name.replace("\\", "/").rpartition("/")[2]) == plain(image)
        ]
    )
    if len(found) != 1:
        raise ImageError(f"it lists {len(found)} images {f'called {image}' if image else 'and not one'}")
    with explained():
        return content[found[0]]()
