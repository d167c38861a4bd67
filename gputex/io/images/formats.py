"""Opening an image file in whichever format it has."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from gputex.core.batch import Box
from gputex.core.messages import argument
from gputex.core.spacing import are_alike
from gputex.io.files import small_content, unchanged

from . import nifti, nrrd, tiff_plain
from .dicom import sources as dicom
from .instruments import with_note
from .numbering import check_no_gap
from .source import Assembly, ImageError, ImageSource, PlainPicture, Stored, explained, naming, open_regular
from .stacking import SLICES, as_slices, check_untilted, stack_of
from .suffixes import (
    FORMATS,
    JPEG,
    NIFTI,
    SIGNATURE_BYTES,
    TIFF,
    geo_side_cars,
    header_of,
    is_dicom,
    note_of,
    suffix_of,
    why_unreadable,
)


class _Format(NamedTuple):
    start: bytes
    """A pattern for a file's first bytes, which decide how it is read whatever its suffix."""

    module: str
    function: str = "sources"
    driver: str | None = None
    """The GDAL driver that reads the side-car files of such an image, if any."""

    @property
    def sources(self) -> Any:
        return _reader(self.module, self.function)


@cache
def _reader(module: str, function: str) -> Any:
    """Return a reader by its name. Its module is imported only now, so a job loads only the libraries it needs."""
    return getattr(import_module(f"{__package__}.{module}"), function)


_FORMATS = [
    _Format(rb"\x89PNG", "png", driver="PNG"),
    _Format(rb"II[*+]\0|MM\0[*+]", "tiff"),
    _Format(rb"\xff\xd8", "jpeg", driver="JPEG"),
    _Format(rb"BM", "pillow", "bmp_sources", "BMP"),
    _Format(rb"GIF8", "pillow", "gif_sources", "GIF"),
    _Format(rb"RIFF", "pillow", "webp_sources", "WEBP"),
    _Format(rb"P[1-6f]", "pillow", "pnm_sources", "PNM"),
    _Format(rb"\x59\xa6\x6a\x95", "pillow", "sun_sources"),
    _Format(rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", "jpeg2000"),
    _Format(rb"....ftyp.{0,24}avi[fs]", "pillow", "avif_sources"),
    _Format(rb"....ftyp(?:hei[cxms]|hev[cx]|m[is]f1)", "pillow", "heif_sources"),
    _Format(rb"\x93NUMPY", "npy"),
]
_SIGNATURES = re.compile(b"|".join(b"(%b)" % kind.start for kind in _FORMATS), re.DOTALL)
_PLAIN_READERS = {"png": "png", "jpeg": "jpeg", "tiff": "tiff_plain"}
_PLAIN_SUFFIXES = frozenset((".png", *JPEG, *TIFF))
_MOST_PLAIN_BYTES = 4 << 20
_FEW_BYTES = 1 << 16
"""A file of up to this size is read whole even for its header alone, since that is as fast as seeking in it."""


def _format_of(start: bytes) -> _Format | None:
    found = _SIGNATURES.match(start)
    return _FORMATS[found.lastindex - 1] if found and found.lastindex else None


def read_plain(path: str, most_bytes: int = _MOST_PLAIN_BYTES) -> PlainPicture | None:
    """Read a small PNG, JPEG or TIFF file at one go. None for any other, which `open_sources` reads or explains.

    The file must be known to have no side-car files.
    """
    content = small_content(path, most_bytes) if suffix_of(path) in _PLAIN_SUFFIXES else None
    if not content or is_dicom(path, content) or not (kind := _format_of(content)):
        return None
    module = _PLAIN_READERS.get(kind.module)
    return _reader(module, "plain_picture")(io.BytesIO(content)) if module else None


def driver_for_bare_samples(path: Path) -> str | None:
    """Return the name of GDAL's driver if a header file beside this one makes it an ENVI or ESRI raster."""
    if (header := header_of(path)) is None or not header.is_file():
        return None
    with open_regular(header) as file:
        text = file.read(4096).lower()
    return "ENVI" if text.lstrip().startswith(b"envi") else "EHdr" if b"ncols" in text else None


def _medical(path: Path, file: BinaryIO, start: bytes, assembly: Assembly) -> Iterator[ImageSource] | None:
    """Return the sources of a DICOM, NIfTI or NRRD file; None for a file of another format."""
    if is_dicom(path.name, start):
        return dicom.sources(path, assembly)
    if not (start.startswith(b"NRRD") or suffix_of(path.name) in NIFTI):
        return None
    volumes = (nrrd if start.startswith(b"NRRD") else nifti).sources(path, file)
    return (
        source
        for volume in volumes
        for source in (as_slices(volume) if assembly.mode == "slices" or volume.shape[0] == 1 else [volume])
    )


def _slice_in(path: Path, look_beside: bool) -> ImageSource:
    """Return the one picture of a file that is closed again, since a volume may have more slices than can be open."""

    @contextmanager
    def opened() -> Iterator[ImageSource]:
        with naming(f"its slice {path.name}"), open_sources(path, look_beside=look_beside) as sources:
            yield first_and_all(sources)[0]
            if next(sources, None):
                raise ImageError("it has several pages")

    def decode(_: Box | None, channels: Sequence[int]) -> Stored:
        with opened() as source:
            image = source.read(None, channels, apart=True)
        return Stored(image.data, image.mask)

    with opened() as source:
        spacing, bar = source.spacing() or (), source.data_bar()
        return ImageSource(
            (path,),
            source.shape,
            source.depth,
            source.colours,
            decode,
            stored_spacing=lambda: spacing,
            data_bar=lambda: bar,
            slice_files=(path,),
        )


def _stack_of_files(paths: Sequence[Path], look_beside: bool) -> ImageSource:
    """Return the volume of some numbered files. None of them says how far apart they lie."""
    check_no_gap([path.name for path in paths])
    slices = [_slice_in(path, look_beside) for path in paths]
    sides = [spacing[0] for source in slices if (spacing := source.spacing())]
    if sides and not are_alike(sides):
        raise ImageError("its slices have pixels of several sizes, so they make no volume")
    return stack_of(slices, [None], 0)


def _sources(
    path: Path, file: BinaryIO, first: int, bookmark: int, look_beside: bool, assembly: Assembly
) -> Iterator[ImageSource]:
    start = file.read(SIGNATURE_BYTES)
    file.seek(0)
    if medical := _medical(path, file, start, assembly):
        yield from islice(medical, first, None)
        return
    if assembly.series and assembly.mode == "volume":
        yield from [_stack_of_files(assembly.series, look_beside)][first:]
        return
    if look_beside and (driver := driver_for_bare_samples(path)):
        from . import geo

        yield from [geo.source_of(path, driver)][first:]
        return
    if cause := why_unreadable(path.name, start):
        raise ImageError(cause)
    if (kind := _format_of(start)) is None:
        advice = "; for an ENVI raster, name the data file" if start.startswith(b"ENVI") else ""
        raise ImageError(f"it is no {FORMATS} image{advice}" if start else "the file is empty")
    described = look_beside and bool(geo_side_cars(path))
    if kind.module == "tiff":
        may_be_plain = not (described or first or assembly.mode == "volume")
        if may_be_plain and (picture := tiff_plain.plain_picture(file)):
            yield picture.source(path)
            return
        file.seek(0)
        pages = kind.sources(path, file, bookmark, described, assembly.mode == "volume")
        yield from islice(pages, 0 if bookmark else first, None)
        return
    if kind.module == "npy" and assembly.mode == "volume":
        yield from [stack_of(list(kind.sources(path, file)), [None], 0)][first:]
        return
    for source in islice(kind.sources(path, file), first, None):
        if described and kind.driver and source.orientation == 1:
            from . import geo

            source = geo.Raster.at(path, kind.driver).describing(source)
        yield source


def _check_axes(source: ImageSource, ndim: int | None) -> None:
    volume = argument("volume", True)
    if ndim == 3 and len(source.shape) == 2:
        if source.colours.layers > 1:
            advice = f"its {source.colours.layers} planes are stored as channels, so save them as slices"
        elif source.lattice:
            advice = "a volume needs several slices"
        else:
            advice = f"a TIFF stack is one with {volume}, and so is a folder of numbered slices"
        raise ImageError(f"it holds flat pictures, but this job takes volumes; {advice}")
    if ndim == 2 and len(source.shape) == 3:
        raise ImageError(
            f"it is a volume, but this job takes flat images; give {SLICES} to take its slices as pages, "
            f"or {volume} for a job on volumes, whose maps are NIfTI or NRRD files"
        )
    if ndim == 3:
        check_untilted(source)


def _checked(sources: Iterator[ImageSource], ndim: int | None) -> Iterator[ImageSource]:
    with explained():
        for source in sources:
            _check_axes(source, ndim)
            yield source


@contextmanager
def open_sources(
    path: str | os.PathLike[str],
    first: int = 0,
    bookmark: int = 0,
    *,
    look_beside: bool = True,
    assembly: Assembly = Assembly("slices"),
) -> Iterator[Iterator[ImageSource]]:
    """Open a file, and give its pages from number ``first`` on, whose `ImageSource.bookmark` may be given.

    Read a page's pixels before asking for the next. If the file has changed by the end, that is an error.
    Without ``look_beside``, it is known to have no side-car files.
    """
    path = path if isinstance(path, Path) else Path(path)
    if not (look_beside or first or assembly.series or assembly.ndim == 3 or assembly.mode == "volume"):
        source = None
        with suppress(Exception):  # the way below names whatever is wrong
            source = (picture := read_plain(str(path), _FEW_BYTES)) and picture.source(path)
        if source:
            yield iter([source])
            return
    with unchanged(path, *assembly.series), open_regular(path) as file:
        sources = _sources(path, file, first, bookmark, look_beside, assembly)
        if look_beside and (note := note_of(path)):
            sources = (with_note(source, note) for source in sources)
        yield _checked(sources, assembly.ndim)


def count_pages(path: Path, assembly: Assembly = Assembly("slices")) -> int:
    with open_sources(path, assembly=assembly) as sources:
        return sum(1 for _ in sources)


def first_and_all(sources: Iterator[ImageSource]) -> tuple[ImageSource, Iterator[ImageSource]]:
    if (first := next(sources, None)) is None:
        raise ImageError("it holds no picture")
    return first, chain([first], sources)
