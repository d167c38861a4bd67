"""NRRD files, with their voxels after the header or in a file that it names."""

import bz2
import gzip
import io
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gputex.core.arrays import EIGHT_BITS, MEDICAL, in_native_order
from gputex.core.batch import Box
from gputex.core.spacing import in_millimetres

from .lattice import FROM_LPS, Lattice, lattice_from_affine, lattice_from_spacing
from .source import Colours, ImageError, ImageSource, Stored, check_pixel_limit, open_regular
from .stacking import check_ends, check_page_limit, read_into, volume_source

_WORLDS = {"right-anterior-superior": np.eye(4), "ras": np.eye(4)}
_WORLDS |= dict.fromkeys(["left-anterior-superior", "las"], np.diag([-1.0, 1.0, 1.0, 1.0]))
"""The affine from each named space to ours. Any other space is taken for DICOM's, as ITK does."""

_OF_SPACE = ("domain", "space", "???", "none")
_OF_PAGES = (*_OF_SPACE, "time", "list")
_STREAMS: dict[str, Callable[[BinaryIO], Any]] = {
    "raw": lambda file: file,
    **dict.fromkeys(["gzip", "gz"], gzip.open),
    **dict.fromkeys(["bzip2", "bz2"], bz2.open),
}


def _decoded(line: bytes) -> str:
    """Return a header line as text. pynrrd would drop all but ASCII, and takes no space within a vector."""
    text = line.decode(errors="replace")
    if re.match(r"data ?file: *(LIST|\S*%\S* +-?\d+ +-?\d+)", text):
        raise ImageError("its voxels lie in several files; save it as one")
    return re.sub(r"(?<=[(,]) +| +(?=[,)])", "", text) if text.startswith("space ") else text


def read_header(file: BinaryIO) -> dict[str, Any]:
    import nrrd

    try:
        return dict(nrrd.read_header(map(_decoded, file)))
    except nrrd.NRRDError:  # its message would quote the line, which may hold a name
        raise ImageError("its NRRD header is damaged") from None


def _data_path(path: Path, header: dict[str, Any]) -> Path | None:
    if not (name := header.get("data file") or header.get("datafile")):
        return None
    folder = Path(os.path.abspath(path.parent))  # noqa: PTH100
    if not (data := Path(os.path.normpath(folder / str(name)))).is_relative_to(folder):
        raise ImageError("its data file lies outside its own folder, where gputex does not read")
    return path.parent / data.relative_to(folder)


def data_file(path: Path) -> Path | None:
    """Return the data file that a detached header names; None for any other file."""
    with suppress(OSError, ValueError), open_regular(path) as file:
        return _data_path(path, read_header(file))
    return None


def _dtype(header: dict[str, Any]) -> np.dtype[Any]:
    """Return the dtype of the voxels. pynrrd knows the many names of each type, but tells them only by reading."""
    import nrrd

    endian = header.get("endian", "little")
    one_voxel = {"dimension": 1, "sizes": np.ones(1, int), "encoding": "raw", "endian": endian}
    dtype: np.dtype[Any] = nrrd.read_data({"type": header["type"], **one_voxel}, io.BytesIO(bytes(8))).dtype
    return dtype


def _read_voxels(file: BinaryIO, header: dict[str, Any]) -> np.ndarray:
    """Return the voxels in stored order. pynrrd would inflate any amount, and skip bytes before and after that."""
    lines, skipped = (header.get(f"{unit} skip", header.get(f"{unit}skip", 0)) for unit in ("line", "byte"))
    encoding = header["encoding"].lower()
    count = math.prod(header["sizes"].tolist())
    if lines < 0 or not all(file.readline(1 << 16) for _ in range(lines)):
        raise ImageError("the file is truncated: it ends within the lines that it says to skip")
    if encoding in ("ascii", "text", "txt") and not skipped:
        return np.fromfile(file, _dtype(header), count, " ")
    if encoding not in _STREAMS or (skipped < 0 and encoding != "raw"):
        raise ImageError("its encoding is not read; save it as raw, gzip or bzip2, without a byte skip")
    stream = _STREAMS[encoding](file)
    voxels = np.empty(count, _dtype(header))
    start = stream.tell() + skipped if skipped >= 0 else max(file.seek(0, os.SEEK_END) - voxels.nbytes, 0)
    read_into(stream, start, voxels)
    check_ends(stream)
    return voxels


def _axes_of_space(header: dict[str, Any]) -> list[int]:
    """Return the numbers of up to three axes that run through space, x first."""
    kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * header["dimension"])]
    directions = header.get("space directions", np.zeros((len(kinds), 1)))
    return [k for k, kind in enumerate(kinds) if kind in _OF_SPACE and np.isfinite(directions[k]).all()][:3]


def _unit(header: dict[str, Any], axes: list[int]) -> float | None:
    units = header.get("space units") or [header.get("units", [""] * header["dimension"])[axes[0]]]
    return in_millimetres(units[0].strip('"'))


def _lattice(header: dict[str, Any], axes: list[int]) -> Lattice:
    shape = (1, *(int(header["sizes"][k]) for k in axes[::-1]))[-3:]
    unit = _unit(header, axes) or 1.0
    if "space directions" not in header:
        if "spacings" not in header:
            return Lattice(shape)
        return lattice_from_spacing(shape, [1.0, *np.abs(header["spacings"][axes[::-1]]) * unit][-3:])
    affine = np.eye(4)
    directions = header["space directions"][axes[::-1], :3].T * unit
    affine[:3, :3] = 0
    affine[: len(directions), 3 - len(axes) : 3] = directions
    origin = header.get("space origin", np.zeros(3))[: len(directions)]
    affine[: len(directions), 3] = np.nan_to_num(origin) * unit
    if len(axes) == 2:
        normal = np.cross(affine[:3, 2], affine[:3, 1])
        affine[:3, 0] = normal / (np.linalg.norm(normal) or 1)
    world = header.get("space", "").lower().removesuffix("-time")
    return lattice_from_affine(shape, _WORLDS.get(world, FROM_LPS) @ affine)


def sources(path: Path, file: BinaryIO) -> Iterator[ImageSource]:
    """Yield a volume for each step along the axes of time or lists. Any other axis beside space makes channels."""
    header = read_header(file)
    space = _axes_of_space(header)
    sizes = header["sizes"].tolist()
    start = file.tell()
    if len(space) < 2:
        raise ImageError("it has fewer than two axes of space")
    all_kinds = header.get("kinds", ["list"] * len(sizes))
    kinds = {k: all_kinds[k].lower() for k in range(len(sizes)) if k not in space}
    of_pages = [k for k, kind in kinds.items() if kind in _OF_PAGES]
    of_channels = [k for k in kinds if k not in of_pages]
    lattice = _lattice(header, space)._replace(unit=_unit(header, space))
    pages, bands = (math.prod(sizes[k] for k in axes) for axes in (of_pages, of_channels))
    check_page_limit(pages, bands)
    check_pixel_limit((pages, *lattice.shape) if pages > 1 else lattice.shape)  # all are decoded together
    data = _data_path(path, header)

    @cache
    def voxels() -> np.ndarray:
        file.seek(start)
        with open_regular(data) if data else nullcontext(file) as opened:
            stored = _read_voxels(opened, header).reshape(sizes, order="F")
        return stored.transpose(*of_pages, *of_channels, *space[::-1]).reshape(pages, bands, *lattice.shape)

    def decode(page: int, _: Box | None, channels: Sequence[int]) -> Stored:
        samples = voxels()[page] if bands == 1 else voxels()[page, list(channels)]
        return Stored(in_native_order(samples))

    is_colour = any(kind.startswith("rgb") for kind in kinds.values()) and bands in (3, 4)
    colours = Colours.plain(bands) if is_colour or bands == 1 else Colours("other", bands)
    depth = EIGHT_BITS if header["type"] in ("uchar", "unsigned char", "uint8", "uint8_t") else MEDICAL
    for page in range(pages):
        yield volume_source(path, lattice, depth, colours, partial(decode, page), page)
