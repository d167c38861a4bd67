"""NIfTI-1 and NIfTI-2 files. nibabel reads the header; the voxels follow it as they are."""

import gzip
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import Box

from .lattice import Lattice, lattice_from_affine, lattice_from_spacing
from .source import Colours, ImageError, ImageSource, Stored
from .stacking import check_ends, check_page_limit, medical_depth, read_into, rescaled, volume_source

_MILLIMETRES = {1: 1e3, 2: 1.0, 3: 1e-3}
"""The mm in each unit of length, by NIfTI's code for it."""


def open_nifti(file: BinaryIO) -> tuple[Any, Any]:
    """Return a file's header, and a stream of its bytes without any compression."""
    import nibabel

    stream: Any = gzip.GzipFile(fileobj=file) if file.read(2) == b"\x1f\x8b" else file
    file.seek(0)
    start = stream.read(540)
    for kind, magic, at in [(nibabel.Nifti1Header, b"n+1", 344), (nibabel.Nifti2Header, b"n+2", 4)]:
        if start[at : at + 3] == magic:
            return kind(start[: kind.sizeof_hdr], check=False), stream
    raise ImageError("it is no NIfTI file, or is truncated")


def _lattice(header: Any, shape: tuple[int, ...]) -> Lattice:
    unit = _MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1.0)
    if not (header["sform_code"] or header["qform_code"]):
        return lattice_from_spacing(shape, np.abs(header["pixdim"][3:0:-1].astype(float)) * unit)

    def in_our_axes(form: np.ndarray) -> Array:
        affine = form[:, [2, 1, 0, 3]] * [[unit], [unit], [unit], [1]]
        if shape[0] == 1 and not affine[:3, 0].any():
            affine[:3, 0] = np.cross(affine[:3, 2], affine[:3, 1])
        return affine

    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
    best = in_our_axes(header.get_best_affine())
    with suppress(ValueError):  # a quaternion that is no rotation
        if header["qform_code"] and not np.allclose(
            qform := in_our_axes(header.get_qform()), best, atol=0.01
        ):
            sform = lattice_from_affine(shape, best)
            scanned = lattice_from_affine(shape, qform)
            code = int(header["sform_code"])
            spacing = scanned.spacing if code > 1 and scanned.spacing else sform.spacing
            return sform._replace(spacing=spacing, other_affine=scanned.affine, sform_code=code)
    return lattice_from_affine(shape, best)


def sources(path: Path, file: BinaryIO) -> Iterator[ImageSource]:
    """Yield a volume for each step along the fourth axis. The fifth axis makes channels."""
    header, stream = open_nifti(file)
    width, height, depth, times, *rest = [*map(int, header.get_data_shape()), 1, 1, 1]
    dtype = header.get_data_dtype()
    bands = math.prod(rest)
    lattice = _lattice(header, (depth, height, width))
    if (dtype.kind not in "iuf" and not dtype.names) or min(width, height, depth, times, bands) < 1:
        raise ImageError(f"it holds no real numbers, but {dtype} of the shape {header.get_data_shape()}")
    check_page_limit(times, bands)
    slope, intercept = header.get_slope_inter()
    scale = (1.0, 0.0) if slope is None or dtype.names else (float(slope), float(intercept))
    start = max(header.get_data_offset(), header.sizeof_hdr + 4)
    size = math.prod(lattice.shape) * dtype.itemsize
    lattice = lattice._replace(unit=_MILLIMETRES.get(int(header["xyzt_units"]) % 8))

    def decode(time: int, _: Box | None, channels: Sequence[int]) -> Stored:
        samples = np.empty((1 if dtype.names else len(channels), *lattice.shape), dtype)
        for band, out in zip([0] if dtype.names else channels, samples, strict=True):
            read_into(stream, start + (band * times + time) * size, out)
        if stream.tell() == start + bands * times * size:
            check_ends(stream)
        samples = np.stack([samples[0][dtype.names[k]] for k in channels]) if dtype.names else samples
        return Stored(rescaled(samples, *scale))

    colours = Colours("other" if bands > 1 else "grey", bands)
    colours = Colours.plain(len(dtype.names)) if dtype.names else colours
    bits = medical_depth(dtype[0] if dtype.names else dtype, scale != (1, 0))
    for time in range(times):
        yield volume_source(path, lattice, bits, colours, partial(decode, time), time)
