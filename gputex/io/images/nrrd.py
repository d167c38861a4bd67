"""NRRD files, with their voxels after the header or in a file that it names."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gputex.core.arrays import Array, in_native_order
from gputex.core.batch import Box
from gputex.core.depths import EIGHT_BITS, MEDICAL

from .colours import Colours
from .lattice import FROM_LPS, Lattice, in_millimetres, lattice_from_affine, lattice_from_spacing
from .source import ImageError, ImageSource, Stored, check_pixel_limit

_WORLDS = {"right-anterior-superior": np.eye(4), "ras": np.eye(4)}
_WORLDS |= dict.fromkeys(["left-anterior-superior", "las"], np.diag([-1.0, 1.0, 1.0, 1.0]))
"""The others are taken for DICOM's, as ITK does."""

_OF_SPACE = ("domain", "space", "???", "none")
_OF_PAGES = (*_OF_SPACE, "time", "list")


def _decoded(line: bytes) -> str:
    """pynrrd would drop all but ASCII, and takes no space within a vector."""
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


def data_file(path: Path) -> Path | None:
    """The one that a detached header names."""
    with suppress(OSError, ValueError), path.open("rb") as file:
        header = read_header(file)
        if name := header.get("data file") or header.get("datafile"):
            return path.parent / str(name)
    return None


def _axes_of_space(header: dict[str, Any]) -> list[int]:
    """Up to three, x first."""
    kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * header["dimension"])]
    directions = header.get("space directions", np.zeros((len(kinds), 1)))
    return [k for k, kind in enumerate(kinds) if kind in _OF_SPACE and np.isfinite(directions[k]).all()][:3]


def _lattice(header: dict[str, Any], axes: list[int]) -> Lattice:
    shape = (1, *(int(header["sizes"][k]) for k in axes[::-1]))[-3:]
    units = header.get("space units") or [header.get("units", [""] * header["dimension"])[axes[0]]]
    unit = in_millimetres(units[0].strip('"')) or 1.0
    if "space directions" not in header:
        return lattice_from_spacing(
            shape,
            [1.0, *np.abs(header["spacings"][axes[::-1]]) * unit][-3:] if "spacings" in header else [None],
        )
    affine, directions = np.eye(4), header["space directions"][axes[::-1], :3].T * unit
    affine[:3, :3] = 0
    affine[: len(directions), 3 - len(axes) : 3] = directions
    affine[: len(directions), 3] = (
        np.nan_to_num(header.get("space origin", np.zeros(3))[: len(directions)]) * unit
    )
    if len(axes) == 2:
        normal = np.cross(affine[:3, 2], affine[:3, 1])
        affine[:3, 0] = normal / (np.linalg.norm(normal) or 1)
    return lattice_from_affine(
        shape, _WORLDS.get(header.get("space", "").lower().removesuffix("-time"), FROM_LPS) @ affine
    )


def sources(path: Path, file: BinaryIO) -> Iterator[ImageSource]:
    """An axis of time, or a list, makes pages. Any other that is not of space makes channels."""
    header = read_header(file)
    space, sizes, start = _axes_of_space(header), header["sizes"].tolist(), file.tell()
    if len(space) < 2:
        raise ImageError("it has fewer than two axes of space")
    kinds = {
        k: header.get("kinds", ["list"] * len(sizes))[k].lower() for k in range(len(sizes)) if k not in space
    }
    of_pages = [k for k, kind in kinds.items() if kind in _OF_PAGES]
    of_channels, lattice = [k for k in kinds if k not in of_pages], _lattice(header, space)
    pages, bands = (math.prod(sizes[k] for k in axes) for axes in (of_pages, of_channels))
    check_pixel_limit(
        (pages, *lattice.shape) if pages > 1 else lattice.shape
    )  # all pages are decoded together

    @cache
    def voxels() -> Array:
        import nrrd

        file.seek(start)
        stored = nrrd.read_data(header, file, str(path), index_order="F")
        return stored.transpose(*of_pages, *of_channels, *space[::-1]).reshape(pages, bands, *lattice.shape)

    def decode(page: int, _: Box | None, channels: Sequence[int]) -> Stored:
        samples = voxels()[page] if bands == 1 else voxels()[page, list(channels)]
        return Stored(in_native_order(samples))

    is_colour = any(kind.startswith("rgb") for kind in kinds.values()) and bands in (3, 4)
    colours = Colours.plain(bands) if is_colour or bands == 1 else Colours("other", bands)
    depth = EIGHT_BITS if header["type"] in ("uchar", "unsigned char", "uint8", "uint8_t") else MEDICAL
    for page in range(pages):
        yield ImageSource(
            (path,),
            lattice.shape,
            depth,
            colours,
            partial(decode, page),
            lattice=lambda: lattice,
            in_volume=(page, 0),
        )
