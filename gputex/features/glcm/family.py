"""Grey-level co-occurrence matrices, and their statistics."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from gputex.backends.backend import Backend
from gputex.backends.chunks import Chunk, run
from gputex.backends.primitive import CheckCase, Primitive, noise
from gputex.backends.registry import Placement
from gputex.core.arrays import Array, Module
from gputex.core.batch import Geometry
from gputex.core.checks import whole_number
from gputex.core.messages import sized
from gputex.features.common.pairs.array import at_offset
from gputex.features.common.pairs.counting import (
    DIRECTION_NAMES,
    DIRECTIONS,
    Offset,
    count_pairs,
    framed,
    stacked_pairings,
)
from gputex.features.common.sliding.array import worth_sliding
from gputex.features.common.sliding.cuda import fits_shared
from gputex.features.docstrings import documented
from gputex.features.family import Family
from gputex.features.inputs import to_planes
from gputex.features.requests import compute_family

from . import array, cuda
from .array import NAMES, marked
from .settings import GLCMSettings

_MOST_LEVELS = 4096


def _probe_statistics(run: Callable[..., Array], xp: Module, kind: str) -> list[Array]:
    counts = noise((5, 40, 40), 9, np.int64)
    counts[1:3] = 0
    counts[2, 7, 7] = 5
    return [run(xp.asarray(counts), kind)]


def _probe_map(run: Callable[..., Array], xp: Module, levels: int, kind: str) -> list[Array]:
    volume = xp.asarray(noise((5, 9, 11), levels + 1, np.min_scalar_type(levels)))
    flat = run(volume[0], [(0, 1), (-2, 2)], levels, 7, 2, kind)
    return [flat, run(volume, [(1, -1, 0)], levels, 4, 5, kind)]


def _map_case(plane: Array, offsets: object, levels: int, tile: int, stride: int, kind: str) -> CheckCase:
    """Return the probe's case, which says whether the counts fit shared memory and the plane has 8 bits or 16."""
    return 8 if fits_shared((levels + 1) ** 2) else 128 if levels < 256 else 256, kind


statistics = Primitive(
    array.statistics,
    cpu=".cpu:statistics",
    cuda=cuda.statistics,
    probe=_probe_statistics,
    case_of=lambda counts, kind: (kind,),
    cases=[(kind,) for kind in NAMES],
)
statistics_map = Primitive(
    array.statistics_map,
    cpu=".cpu:statistics_map",
    cuda=cuda.statistics_map,
    probe=_probe_map,
    case_of=_map_case,
    cases=list(product((8, 128, 256), NAMES)),
)

grey_levels = Primitive(
    array.grey_levels,
    cpu=".cpu:grey_levels",
    probe=lambda run, xp: [run(xp.asarray(noise((2, 4, 5), 999, np.uint16)), None, 8, 8, (0.0, 900.0))],
)


def _bins(images: Array, mask: Array | None, levels: int) -> int:
    """Return the side of a matrix. Pairs that do not count go to one more row and column."""
    return levels + (mask is not None or images.ndim == 4)


def _counts(backend: Backend, images: Array, offsets: Sequence[Offset], levels: int, bins: int) -> Array:
    """Return the (n, offsets, levels, levels) int64 counts of pairs in `marked` images."""
    xp = backend.xp
    if images.ndim == 4:
        gap = max(abs(dy) if abs(dy) < images.shape[2] else 0 for _, dy, _ in offsets)
        pairings = stacked_pairings(images.shape[1:], gap, offsets)
        planes = framed(xp, images, (gap, 0), levels).reshape(len(images), -1, images.shape[3])
    else:
        planes = images
        pairings = [at_offset(*images.shape[1:], *offset) for offset in offsets]
    n, height, width = planes.shape

    rows = max(1, max(4 * backend.chunk_pixels, bins * bins) // width)
    if rows >= height:
        return count_pairs(backend, planes, pairings, bins)[..., :levels, :levels]
    total = xp.zeros((n, len(offsets), bins, bins), np.int64)
    adding = threading.Lock()

    def count_strip(top: int) -> None:
        found = count_pairs(backend, planes, [pairing.strip(top, top + rows) for pairing in pairings], bins)
        with adding:
            xp.add(total, found, out=total)

    backend.spread(count_strip, range(0, height, rows))
    return total[..., :levels, :levels]


@documented(GLCMSettings)
def glcm_features(
    images: Any,
    distances: Sequence[int] = (1,),
    *,
    levels: int = 32,
    value_range: Any = None,
    statistics: str = "haralick",
    average: bool = False,
    mask: Any = None,
    channel_axis: int | None = None,
    ndim: int = 2,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> Array:
    """Statistics of the co-occurrence matrices at 0°, 45°, 90° and 135°, or in a volume's 13 directions.

    Parameters
    ----------
    images : (..., H, W) array
        Of any real or bool dtype.
    $settings
    $mask
    $channel_axis
    $ndim
    $placement

    Returns
    -------
    (..., distances, 4 or 13, statistics) float64 array
        Without the axis of directions under ``average``. NaN for a direction without pairs. Logarithms are base 2.

    References
    ----------
    $references

    Examples
    --------
    >>> import numpy as np
    >>> stripes = np.tile(np.array([0, 255], np.uint8), (6, 3))
    >>> glcm_features(stripes, levels=2, backend="numpy")[0, :, 1].tolist()  # contrast
    [1.0, 1.0, 0.0, 1.0]
    """
    family = GreyCooccurrence.from_arguments(locals())
    return compute_family(family, images, mask, Placement(backend, n_jobs), channel_axis)


@dataclass(eq=False)
class GreyCooccurrence(GLCMSettings, Family):
    refuses_small_images = False
    cpu_nanoseconds = 3
    launches = 12

    def axes(self) -> dict[str, list[str]]:
        return {
            "distance": [f"d{distance}" for distance in self.distances],
            **({} if self.average else {"direction": DIRECTION_NAMES[self.ndim]}),
            "statistic": list(NAMES[self.statistics]),
        }

    def check_size(self, size: tuple[int, ...]) -> None:
        if (distance := max(self.distances)) >= min(size):
            raise ValueError(f"{sized(size)} is too small for the distance {distance}")

    def has_directions(self) -> bool:
        return not self.average

    def description(self) -> dict[str, Any]:
        """Tables without an average have never mentioned it."""
        return {name: value for name, value in super().description().items() if name != "average" or value}

    def overhead(self) -> int:
        return len(self.distances) * len(DIRECTIONS[self.ndim]) * self.levels**2 // 4

    def compute(self, backend: Backend, images: Array, mask: Array | None, geometry: Geometry) -> Array:
        levels = self.levels
        bins = _bins(images, mask, levels)
        planes = grey_levels(backend, images, mask, levels, bins, self.value_range)
        matrices = backend.xp.ascontiguousarray(_counts(backend, planes, self._offsets(), levels, bins))
        values = statistics(backend, matrices.reshape(-1, levels, levels), self.statistics)
        return self._by_distance(values, (len(images),))

    def slides(self, tile: int, stride: int) -> bool:
        return worth_sliding(tile, stride, self.ndim)

    def slide(self, backend: Backend, images: Array, mask: Array | None, tile: int, stride: int) -> Array:
        plane = grey_levels(backend, images, mask, self.levels, self.levels + 1, self.value_range)[0]
        values = statistics_map(backend, plane, self._offsets(), self.levels, tile, stride, self.statistics)
        return self._by_distance(values, (1, *values.shape[: self.ndim]))

    def _by_distance(self, values: Array, batch_shape: tuple[int, ...]) -> Array:
        count = len(DIRECTIONS[self.ndim])
        values = values.reshape(*batch_shape, len(self.distances), count, -1)
        return sum(values[..., k, :] for k in range(count)) / count if self.average else values

    def _offsets(self) -> list[Offset]:
        """Return the offset of each direction, for each distance in turn."""
        return [tuple(d * step for step in unit) for d in self.distances for unit in DIRECTIONS[self.ndim]]


@documented(GLCMSettings)
def cooccurrence(
    images: Any,
    offsets: Sequence[Sequence[int]],
    levels: int,
    *,
    symmetric: bool = False,
    mask: Any = None,
    channel_axis: int | None = None,
    ndim: int = 2,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> Array:
    """Count the pairs of levels at given offsets.

    Parameters
    ----------
    images : (..., H, W) array
        Whole numbers from 0 to ``levels - 1`` inside the mask, in any real or bool dtype.
    offsets : sequence of (dy, dx), or of (dz, dy, dx)
        From the first pixel of a pair to the second.
    levels : int
        Up to 4096.
    symmetric : bool
        Add each matrix's transpose.
    $mask
    $channel_axis
    $ndim
    $placement

    Returns
    -------
    (..., offsets, levels, levels) int64 array
        ``[k, i, j]`` is the number of pixels p with level i that have level j at p + ``offsets[k]``.

    References
    ----------
    $references

    Examples
    --------
    >>> cooccurrence([[0, 0, 1, 1, 1]], [(0, 1)], 2, backend="numpy").tolist()
    [[[1, 1], [0, 2]]]
    """
    levels = whole_number(levels, "levels", 1, _MOST_LEVELS)
    batch = to_planes(images, mask, channel_axis, ndim)
    shifts = np.asarray(offsets, object)
    has_shape = shifts.ndim == 2 and shifts.shape[1] == ndim
    if not has_shape or not all(isinstance(d, int | np.integer) for d in shifts.flat):
        form, example = ("(dy, dx) pairs", (0, 1)) if ndim == 2 else ("(dz, dy, dx) triples", (0, 0, 1))
        raise ValueError(f"offsets must be {form} of whole numbers, such as [{example}], not {offsets!r}")
    if not len(shifts):
        raise ValueError("at least one offset is needed")
    pairs = [tuple(map(int, shift)) for shift in shifts]

    def work(backend: Backend, chunk: Chunk) -> Array:
        images, mask = chunk.pixels(order_only=False)
        _check_levels(backend.xp, images, mask, levels)
        bins = _bins(images, mask, levels)
        found = _counts(backend, marked(backend.xp, images, mask, levels, bins), pairs, levels, bins)
        return found + found.swapaxes(2, 3) if symmetric else found

    overhead = len(pairs) * levels * levels // 4
    matrices = run(batch, work, Placement(backend, n_jobs), overhead, batch.data.dtype.itemsize / 8)
    return matrices.reshape((*batch.batch_shape, *matrices.shape[1:]))


def _check_levels(xp: Module, images: Array, mask: Array | None, levels: int) -> None:
    inside = images if mask is None else xp.where(mask, images, images.dtype.type(0))
    low, high = inside.min().item() if images.dtype.kind in "if" else 0, inside.max().item()
    if low < 0 or high >= levels:
        raise ValueError(
            f"the level {low if low < 0 else high} is out of range: with levels={levels}, images must hold "
            f"0 to {levels - 1}; glcm_features quantises for you"
        )
    if images.dtype.kind == "f" and bool((inside != xp.floor(inside)).any()):
        raise ValueError(
            "levels must be whole numbers, but the images hold fractions; glcm_features quantises for you"
        )
