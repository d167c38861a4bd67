"""Counting pairs of levels on each backend, and the directions of the pairs in planes and in volumes."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import TypeAlias

from gputex.backends.primitive import Primitive, noise
from gputex.core.arrays import Array, Module

from . import array, cuda
from .array import NO_PAIRS, Pairing, at_offset

Offset: TypeAlias = tuple[int, ...]

_IN_A_PLANE = [(0, 1), (-1, 1), (-1, 0), (-1, -1)]

DIRECTIONS: dict[int, list[Offset]] = {
    2: list(_IN_A_PLANE),
    3: [*((0, *flat) for flat in _IN_A_PLANE), *((1, *flat) for flat in product((-1, 0, 1), repeat=2))],
}
"""The offset to one of each two opposite neighbours: 0°, 45°, 90°, 135°, and in a volume the next slice's nine."""

FORWARD = {
    ndim: [max(direction, tuple(-step for step in direction)) for direction in DIRECTIONS[ndim]]
    for ndim in DIRECTIONS
}
"""Each of the `DIRECTIONS` or its opposite, so that a pair's second pixel comes later in memory."""

DIRECTION_NAMES = {
    2: ["0", "45", "90", "135"],
    3: ["".join("0pm"[step] for step in direction) for direction in DIRECTIONS[3]],
}
"""The directions' angles; in a volume, a letter for the step along each of z, y and x: plus, minus or 0."""


def _probe(run: Callable[..., Array], xp: Module, bins: int, dtype: str) -> list[Array]:
    planes = xp.asarray(noise((2, 11, 37), bins, dtype))
    return [run(planes, [at_offset(11, 37, 0, 1), at_offset(11, 37, -2, 3)], bins)]


count_pairs = Primitive(
    array.pair_counts,
    cpu=".cpu:pair_counts",
    cuda=cuda.pair_counts,
    probe=_probe,
    case_of=lambda planes, pairings, bins: (22 if cuda.fits_shared(bins) else 256, planes.dtype.name),
    cases=list(product((22, 256), ("uint8", "uint16"))),
)
"""Counts the pairs of levels in contiguous uint8 or uint16 planes."""


def framed(xp: Module, planes: Array, margins: Sequence[int], value: int) -> Array:
    """Return a contiguous copy with ``margins`` more elements of this value at the end of each of the last axes."""
    lengths = planes.shape[-len(margins) :]
    shape = (*planes.shape[: -len(margins)], *(sum(parts) for parts in zip(lengths, margins, strict=True)))
    out = xp.full(shape, value, planes.dtype)
    out[(..., *map(slice, lengths))] = planes
    return out


def stacked_pairings(size: Sequence[int], gap: int, offsets: Sequence[Offset]) -> list[Pairing]:
    """Return each offset's pairing in a volume of this size whose slices are stacked into one tall plane.

    Each slice is followed by ``gap`` rows, which is no less than any dy that fits.
    """
    depth, height, width = size
    pitch = height + gap
    return [
        at_offset(depth * pitch, width, dz * pitch + dy, dx) if abs(dy) < height else NO_PAIRS
        for dz, dy, dx in offsets
    ]
