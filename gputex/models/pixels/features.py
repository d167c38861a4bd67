"""What surrounds each pixel, at scales from under one pixel to about eighty. No rotation changes these features.

Each is computed on the image halved as often as its scale allows, and is enlarged only when it is used.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter

import numpy as np

from gputex.backends.backend import Backend
from gputex.backends.primitive import Primitive, noise
from gputex.backends.registry import host_backend
from gputex.core.arrays import Array, Module
from gputex.core.batch import Box
from gputex.core.blocks import round_up, starts_of, whole_box
from gputex.features.ordinal.array import FILTERS

from . import array, cuda
from .array import POOLED, SHAPES, TERMS, Planes

COARSEST = 6
"""The image is halved up to so many times."""

FINEST, USUAL = (taps.astype(np.float32) / 1024 for taps in FILTERS[:2])
_HALVING = np.array([1, 3, 3, 1], np.float32) / 8
_SCALES = [
    (0, FINEST, (1, 3)),
    (0, USUAL, (2, 4)),
    (1, USUAL, (3, 4)),
    (2, USUAL, (4, 5)),
    *((level, USUAL, ()) for level in range(3, COARSEST + 1)),
]
"""Each scale has a level, its filters, and the levels at which its sizes are pooled."""

_MOST_TEXTURED = 3
"""An image with more channels than this has only the texture of their mean taken."""


def _probe_filter(run: Callable[..., Array], xp: Module) -> list[Array]:
    planes = xp.asarray(noise((2, 9, 71), 9, np.float32))
    taps = np.arange(1, 8, dtype=np.float32) / 8
    return [run(planes, taps, -taps[::-1], 1), run(planes, taps[:4], taps[3:], 2)]


def _probe_shapes(run: Callable[..., Array], xp: Module) -> list[Array]:
    planes = xp.asarray(noise((2, 11, 75), 9, np.float32))
    taps = noise((3, 7), 9, np.float32) / 16 - 0.25
    return [*run(planes, np.s_[1:10, 3:74], taps, True), *run(planes, np.s_[0:2, 0:3], taps, False)]


def _probe_pooled(run: Callable[..., Array], xp: Module) -> list[Array]:
    return [run(xp.asarray(noise((2 * TERMS, 9, 31), 9, np.float32)))]


def _some_features(xp: Module) -> list[Planes]:
    fine, coarse = (xp.asarray(noise(shape, 9, np.float32)) for shape in [(2, 30, 40), (3, 5, 7)])
    return [Planes(0, fine).cropped(np.s_[3:30, 2:39]), Planes(2, coarse, (4, 8))]


def _probe_box(run: Callable[..., Array], xp: Module) -> list[Array]:
    return [run(_some_features(xp), np.s_[5:24, 8:36])]


def _probe_points(run: Callable[..., Array], xp: Module) -> list[Array]:
    return [run(_some_features(xp), noise((count, 2), 20, int) + np.array([4, 8])) for count in (0, 300)]


_in_single = partial(Primitive, tolerance=1e-5)
filtered = _in_single(array.filtered, cpu=".cpu:filtered", cuda=cuda.filtered, probe=_probe_filter)
local_shapes = _in_single(
    array.local_shapes, cpu=".cpu:local_shapes", cuda=cuda.local_shapes, probe=_probe_shapes
)
pooled_shapes = _in_single(array.pooled_shapes, cuda=cuda.pooled_shapes, probe=_probe_pooled)
in_box = _in_single(array.in_box, cpu=".cpu:in_box", cuda=cuda.in_box, probe=_probe_box)
at_points = _in_single(array.at_points, cuda=cuda.at_points, probe=_probe_points)


def grown(box: Box, level: int, cells: int = 7) -> Box:
    """Return the box grown by so many cells of a level, to whole cells. Seven hold all that a feature there needs."""
    size = 1 << level
    return tuple(
        slice(max(part.start // size - cells, 0) * size, round_up(part.stop, size) + cells * size)
        for part in box
    )


def _filtered(backend: Backend, planes: Array, down: np.ndarray, across: np.ndarray, step: int = 1) -> Array:
    return filtered(backend, backend.xp.ascontiguousarray(planes), down, across, step)


def halved(backend: Backend, planes: Planes) -> Planes:
    return Planes(planes.level + 1, _filtered(backend, planes.values, _HALVING, _HALVING, 2), planes.corner)


def smoothed(backend: Backend, planes: Planes) -> Planes:
    return planes._replace(values=_filtered(backend, planes.values, USUAL[0], USUAL[0]))


def pyramid(backend: Backend, planes: Planes, coarsest: int) -> dict[int, Planes]:
    found = {planes.level: planes}
    for level in range(planes.level, coarsest):
        found[level + 1] = halved(backend, found[level])
    return found


def _at_scale(
    backend: Backend, image: Planes, box: Box, taps: np.ndarray, pooled_at: Sequence[int]
) -> Iterator[Planes]:
    """Give the `local_shapes` that a box needs, and their `pooled_shapes` at each of some levels."""
    cells, corner = image.cells_in(grown(box, max((image.level, *pooled_at))))
    with_terms = bool(pooled_at)
    shapes, terms = local_shapes(backend, backend.xp.ascontiguousarray(image.values), cells, taps, with_terms)
    yield Planes(image.level, shapes, corner)
    sizes = pyramid(backend, Planes(image.level, terms, corner), max(pooled_at, default=0))
    for level in pooled_at:
        yield Planes(level, pooled_shapes(backend, smoothed(backend, sizes[level]).values), corner)


def by_level(backend: Backend, features: Iterable[Planes], box: Box) -> list[Planes]:
    """Return what a box needs of the features, sorted by level. On the host each level is joined, which is faster."""
    cropped = (planes.cropped(grown(box, planes.level, 2)) for planes in features)
    needed = sorted(cropped, key=attrgetter("level"))
    if backend.xp is not np:
        return needed
    groups = (list(group) for _, group in groupby(needed, attrgetter("level")))
    return [group[0]._replace(values=np.concatenate([planes.values for planes in group])) for group in groups]


def _scales_within(reach: int) -> list[tuple[int, np.ndarray, list[int]]]:
    return [
        (level, taps, [at for at in pooled_at if at <= reach])
        for level, taps, pooled_at in _SCALES
        if level <= reach
    ]


def describe(backend: Backend, image: Planes, box: Box, reach: int = COARSEST) -> list[Planes]:
    """Return the features in a box of an image whose channels have a spread of about 1, the smoothed values first.

    The ``reach`` is the coarsest level that they may have.
    """
    found = []
    if len(image.values) > _MOST_TEXTURED:
        spectra = pyramid(backend, image.cropped(grown(box, 3)), 2)
        found = [smoothed(backend, spectra[0]), spectra[0], *[smoothed(backend, spectra[2])] * (reach >= 2)]
        image = image._replace(values=image.values.mean(axis=0, keepdims=True))
    sizes = pyramid(backend, image, reach)
    for level, taps, pooled_at in _scales_within(reach):
        found += _at_scale(backend, sizes[level], box, taps, pooled_at)
    return by_level(backend, found, box)


def feature_count(channels: int, reach: int = COARSEST) -> int:
    each = sum(SHAPES + POOLED * len(pooled_at) for _, _, pooled_at in _scales_within(reach))
    return each * channels if channels <= _MOST_TEXTURED else each + (2 + (reach >= 2)) * channels


def of_flat_image(channels: int, reach: int) -> np.ndarray:
    """Return the features of an image of ones: 1 for the smoothed values, below -1 for the logarithms, and else 0."""
    backend = host_backend()
    flat = Planes(0, np.ones((channels, 1 << reach, 1 << reach), np.float32))
    features = describe(backend, flat, whole_box(flat.values.shape[1:]), reach)
    return np.asarray(at_points(backend, features, np.zeros((1, 2), int))[:, 0])


def at_half_size(backend: Backend, features: Sequence[Planes]) -> list[Planes]:
    """Return the features as if the image had half the pixels along each axis."""
    coarser = (planes if planes.level else halved(backend, planes) for planes in features)
    return [
        Planes(level - 1, values, tuple(start // 2 for start in corner)) for level, values, corner in coarser
    ]


def grid_in(box: Box, step: int) -> np.ndarray:
    """Return the (n, 2) pixels of a box that lie on a grid over the whole image."""
    lines = [np.arange(part.start + (step // 2 - part.start) % step, part.stop, step) for part in box]
    return np.stack(np.meshgrid(*lines, indexing="ij"), axis=2).reshape(-1, 2)


def values_at(values: np.ndarray, box: Box, points: np.ndarray) -> Array:
    """Return the values at (n, 2) pixels of the whole image, from a host array that holds a box of it."""
    return values[tuple((points - starts_of(box)).T)]
