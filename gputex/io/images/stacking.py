"""Volumes from pictures or from a stream of bare voxels, and the slices of a volume as pictures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gputex.core.arrays import EIGHT_BITS, MEDICAL, Array, in_native_order
from gputex.core.batch import Box
from gputex.core.messages import argument

from .lattice import Lattice, lattice_from_spacing
from .source import Colours, Decoder, ImageError, ImageSource, Stored

SLICES = argument("slices", True)

_MOST_TILT = 1.0
"""The tilt in degrees that is tolerated. It changes the distances between neighbours by under 1 %."""

_MOST_PAGES = 1 << 16
"""The most time points, or channels, that one file may have."""

_PIECE = 1 << 24
_TRAILING_BYTES = 1 << 12


def medical_depth(dtype: np.dtype[np.generic], is_rescaled: bool) -> str:
    return EIGHT_BITS if dtype == np.uint8 and not is_rescaled else MEDICAL


def rescaled(stored: Array, slope: float, intercept: float) -> Array:
    """Return ``stored * slope + intercept`` exactly; as integers if it can, so that a CT volume stays small."""
    if (slope, intercept) == (1, 0):
        return in_native_order(stored)
    if stored.dtype.kind != "f" and slope.is_integer() and intercept.is_integer():
        ends = [int(end) * int(slope) + int(intercept) for end in (stored.min(), stored.max())]
        for dtype in (np.int16, np.int32):
            if max(*map(abs, ends), abs(slope), abs(intercept)) <= np.iinfo(dtype).max:
                return stored.astype(dtype) * dtype(slope) + dtype(intercept)  # the steps between may wrap
    values = stored * np.float64(slope)
    values += intercept
    return values


def calibrated(source: ImageSource, lines: Sequence[tuple[float, float]]) -> ImageSource:
    """Return the source with measured values, given a slope and an intercept for each of its samples."""
    if all(line == (1, 0) for line in lines):
        return source

    def decode(box: Box | None, channels: Sequence[int]) -> Stored:
        samples, valid = source.decode(box, channels)
        planes = [rescaled(plane, *lines[k]) for plane, k in zip(samples, channels, strict=True)]
        return Stored(np.stack(planes), valid)

    return replace(source, decode=decode, depth=MEDICAL, colours=replace(source.colours, bits=None))


def volume_source(
    path: Path, lattice: Lattice, depth: str, colours: Colours, decode: Decoder, number: int
) -> ImageSource:
    """Return the source of the volume with this number in a NIfTI or NRRD file."""
    shape = lattice.shape
    return ImageSource((path,), shape, depth, colours, decode, lattice=lambda: lattice, in_volume=(number, 0))


def _decode_pages(
    pages: Sequence[ImageSource], lattice: Lattice, _: Box | None, channels: Sequence[int]
) -> Stored:
    samples = np.empty(0, bool)
    valid = None
    for k, page in enumerate(pages):
        image = page.read(None, channels, apart=True)
        dtype = np.promote_types(samples.dtype, image.data.dtype)
        samples = samples.astype(dtype, copy=False) if k else np.zeros((len(channels), *lattice.shape), dtype)
        samples[:, k] = image.data
        if image.mask is not None:
            valid = np.ones(samples.shape, bool) if valid is None else valid
            valid[:, k] = image.mask
    return Stored(samples, valid[0] if valid is not None and len(valid) == 1 else valid)


def as_volume(pages: Sequence[ImageSource], lattice: Lattice, number: int) -> ImageSource:
    first = pages[0]
    if len({(page.shape, page.colours.model, page.samples) for page in pages}) > 1:
        raise ImageError("its pages differ in size or in colour, so they make no volume")
    depth = next((page.depth for page in pages if page.depth != EIGHT_BITS), EIGHT_BITS)
    return replace(
        first,
        stored_shape=lattice.shape,
        depth=depth,
        decode=partial(_decode_pages, pages, lattice),
        orientation=1,
        windowed=False,
        bookmark=0,
        lattice=lambda: lattice,
        in_volume=(number, 0),
        slice_files=tuple(file for page in pages for file in page.slice_files),
    )


def stack_of(pages: Sequence[ImageSource], spacing: Sequence[float | None], number: int) -> ImageSource:
    """Return the volume of a stack that has no place in the world. A single page stays as it is."""
    if not pages[1:]:
        return pages[0]
    return as_volume(pages, lattice_from_spacing((len(pages), *pages[0].shape), spacing), number)


def as_slices(volume: ImageSource) -> Iterator[ImageSource]:
    """Yield the slices of a volume as pictures, which share one decoding."""
    decoded: dict[tuple[int, ...], Stored] = {}

    def decode(k: int, _: Box | None, channels: Sequence[int]) -> Stored:
        if (wanted := tuple(channels)) not in decoded:
            decoded[wanted] = volume.decode(None, wanted)
        samples, valid = decoded[wanted]
        return Stored(samples[:, k].copy(), None if valid is None else valid[..., k, :, :].copy())

    for k in range(volume.shape[0]):
        yield replace(
            volume,
            stored_shape=volume.shape[1:],
            decode=partial(decode, k),
            stored_spacing=lambda: (volume.spacing() or ())[1:],
            in_volume=(volume.in_volume[0], k),
        )


def check_untilted(volume: ImageSource) -> None:
    if volume.lattice and (tilt := volume.lattice().tilt) > _MOST_TILT:
        raise ImageError(
            f"its slices are tilted by {tilt:.0f}°, as by a gantry, so its voxels are no boxes; "
            f"resample it to a straight grid, or give {SLICES}"
        )


def check_page_limit(*counts: int) -> None:
    if not 0 < min(counts) <= max(counts) <= _MOST_PAGES:
        count = max(counts) if min(counts) > 0 else 0
        raise ImageError(f"it claims {count:,} time points or channels; the limit is 1 to {_MOST_PAGES:,}")


def read_into(stream: Any, at: int, out: np.ndarray) -> None:
    if stream.tell() != at:  # a compressed stream would start over
        stream.seek(at)
    target = out.reshape(-1).view(np.uint8)
    pieces = (target[start : start + _PIECE] for start in range(0, len(target), _PIECE))
    if any(stream.readinto(piece) < len(piece) for piece in pieces):
        raise ImageError("the file is truncated: its pixels end early")


def check_ends(stream: Any) -> None:
    """Refuse a stream that goes on far beyond its last voxel. Reaching its end also tests any checksum."""
    if len(stream.read(_TRAILING_BYTES + 1)) > _TRAILING_BYTES:
        raise ImageError("it holds far more data than its header says, or inflates past that size")
