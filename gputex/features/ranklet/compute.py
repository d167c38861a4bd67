"""The ranklet primitives, and from them the coefficients and features of flat images of any size."""

import threading
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gputex.backends.backend import Backend
from gputex.backends.primitive import CheckCase, Primitive, noise
from gputex.core.arrays import Array, Module
from gputex.core.blocks import Block, ceil_div, cut
from gputex.core.keys import fit_a_table, window_keys
from gputex.features.common.array import whole_crops
from gputex.features.common.pairs.array import neighbours
from gputex.features.common.pairs.counting import DIRECTIONS, count_pairs
from gputex.features.common.sliding.array import pair_counts_in

from . import array, cuda
from .array import LEVELS, OUTSIDE, pair_total
from .settings import WINDOWS

_UNTILED = cuda.LARGEST_TILED_WINDOW + 2
_LARGEST_16_BIT_WINDOW = 64


def _probe_keys(xp: Module, window: int, packed: bool) -> Array:
    below, dtype = (256, np.uint8) if packed else (1 << 22, np.uint32)
    return xp.asarray(noise((2, window + 8, window + 33), below, dtype))


def _case(keys: Array, windows: Sequence[int]) -> CheckCase:
    return tuple(sorted({min(window, _UNTILED) for window in windows})), keys.dtype == np.uint8


def _probe_levels(run: Callable[..., Array], xp: Module, windows: Sequence[int], packed: bool) -> list[Array]:
    keys = _probe_keys(xp, max(windows), packed)
    shapes = [(10, 35)] * len(windows)
    mask = np.ones(keys.shape, bool)
    mask[0, 2, 5] = mask[1, -3, -4] = False
    return [*run(keys, None, windows, shapes), *run(keys, xp.asarray(mask), windows, shapes)]


def _probe_volumes(run: Callable[..., Array], xp: Module, *windows: int) -> list[Array]:
    keys = noise((2, max(windows) + 1, max(windows), max(windows) + 2), 1 << 22, np.uint32)
    mask = np.ones(keys.shape, bool)
    mask[0, 0, 1, -1] = False
    return [*run(xp.asarray(keys), None, windows), *run(xp.asarray(keys), xp.asarray(mask), windows)]


def _probe_statistics(run: Callable[..., Array], xp: Module, ndim: int) -> list[Array]:
    planes = noise((5, *(6,) * ndim), LEVELS + 1, np.uint8)
    planes[1] = 7
    planes[2] = OUTSIDE
    return [run(xp.asarray(pair_counts_in(np, planes, DIRECTIONS[ndim], LEVELS + 1)))]


signed_counts = Primitive(
    array.signed_counts,
    cpu=".cpu:signed_counts",
    cuda=cuda.counts,
    probe=lambda run, xp, windows, packed: [run(_probe_keys(xp, windows[0], packed), windows[0])],
    case_of=lambda keys, window: _case(keys, [window]),
    cases=[((2,), False), ((2,), True), ((_UNTILED,), False), ((_UNTILED,), True)],
)

volume_counts = Primitive(
    array.signed_counts,
    cpu=".cpu_volumes:signed_counts",
    cuda=cuda.volume_counts,
    probe=lambda run, xp, r: [run(xp.asarray(noise((2, r + 1, r, r + 2), 1 << 22, np.uint32)), r)],
    case_of=lambda keys, window: (window,),
    cases=[(2,), (4,)],
)
"""The keys are below 2²²."""

level_volumes = Primitive(
    array.level_volumes,
    cpu=".cpu_volumes:level_volumes",
    cuda=cuda.level_volumes,
    probe=_probe_volumes,
    case_of=lambda keys, mask, windows: tuple(windows),
    cases=[(2, 4)],
)
"""The keys are below 2²², and the mask is contiguous."""

level_planes = Primitive(
    array.level_planes,
    cpu=".cpu:level_planes",
    cuda=cuda.level_planes,
    probe=_probe_levels,
    case_of=lambda keys, mask, windows, shapes: _case(keys, windows),
    cases=[(WINDOWS, False), (WINDOWS, True), ((2, _UNTILED), False)],
)
"""The keys and the mask are contiguous."""

statistics = Primitive(
    array.statistics,
    cpu=".cpu_statistics:statistics",
    cuda=cuda.statistics,
    probe=_probe_statistics,
    case_of=lambda pairs: (2 if pairs.shape[1] == len(DIRECTIONS[2]) else 3,),
    cases=[(2,), (3,)],
)
statistics_map = Primitive(
    array.statistics_map,
    cpu=".cpu_statistics:statistics_map",
    cuda=cuda.statistics_map,
    probe=lambda run, xp, ndim: [run(xp.asarray(noise((2, *(7, 5, 9)[-ndim:]), LEVELS + 1, np.uint8)), 5, 2)],
    case_of=lambda planes, side, stride: (planes.ndim - 1,),
    cases=[(2,), (3,)],
)
mean_of_orientations = Primitive(
    array.mean_of_orientations,
    cuda=cuda.mean_of_orientations,
    probe=lambda run, xp: [run(xp.asarray(noise((2, 3, 11), 99, np.float64)))],
)


def _largest_block(backend: Backend, images: Array, window: int) -> tuple[int, int]:
    """Return the most rows and columns of pixels to transform at once, which are well above ``window``."""
    if backend.xp is not np:
        return 2048, 2048  # keys stay below 2²², where the CUDA kernel's float32 comparison is exact
    if backend.name != "cpu":
        return 512, 512
    if images.dtype.itemsize <= 2 or window > _LARGEST_16_BIT_WINDOW:
        return 1024, 1024
    # The ranks of 256×256 pixels fit 16 bits, and so do those of most larger blocks of a photograph's luma.
    return (512, 512) if images[0].size > 1 << 16 and fit_a_table(images, 1 << 16) else (256, 256)


def _blocks(backend: Backend, images: Array, window: int, margin: int) -> list[Block]:
    """Cut this window's crops into blocks, each of which needs ``margin`` more pixels than it has crops."""
    height, width = images.shape[1:]
    most_rows, most_columns = _largest_block(backend, images, margin)
    rows, columns = height - window + 1, width - window + 1
    down = 1 if height <= most_rows else ceil_div(rows, most_rows - margin)
    across = columns if width <= most_columns else most_columns - margin
    # Every thread gets a block, as long as that leaves them tall beside their margins.
    for_threads = ceil_div(backend.parallelism(), ceil_div(columns, across))
    down = max(down, min(for_threads, rows // max(128, 4 * margin)))
    return cut(rows, columns, ceil_div(rows, down), across)


def _with_keys(backend: Backend, images: Array, block: Block, margin: int) -> Iterator[tuple[Block, Array]]:
    """Yield the block with its keys. On the CPU it is halved, top from bottom, if that gives keys of 16 bits."""
    keys = window_keys(backend.xp, images[(slice(None), *block.grown(margin))])
    if keys.dtype == np.uint32 and backend.name == "cpu" and margin <= _LARGEST_16_BIT_WINDOW:
        middle = (block.top + block.bottom) // 2
        for part in (block._replace(bottom=middle), block._replace(top=middle)):
            yield from _with_keys(backend, images, part, margin)
    else:
        yield block, keys


def transform(backend: Backend, images: Array, mask: Array | None, window: int, counts: bool) -> Array:
    """Return the coefficients, NaN where masked; or the signed counts, 0 where masked."""
    xp = backend.xp
    n, height, width = images.shape
    out = xp.empty((n, 3, height - window + 1, width - window + 1), np.int32 if counts else np.float32)

    def fill(whole: Block) -> None:
        for block, keys in _with_keys(backend, images, whole, window - 1):
            values = signed_counts(backend, keys, window)
            if not counts:
                values = values / pair_total(window)
            if mask is not None:
                inside = whole_crops(mask[(slice(None), *block.grown(window - 1))], window)
                values = xp.where(inside[:, None], values, 0 if counts else np.nan)
            out[(..., *block.grown(0))] = values

    backend.spread(fill, _blocks(backend, images, window, window - 1))
    return out


def features(backend: Backend, images: Array, mask: Array | None, windows: Sequence[int]) -> Array:
    """Return the (n, windows, 3, 11) statistics."""
    xp = backend.xp
    n, height, width = images.shape
    distinct = sorted(set(windows))
    largest = max(windows)
    totals: dict[int, Array] = {}
    values: dict[int, Array] = {}
    waiting = dict.fromkeys(distinct, (height - largest + 1) * (width - largest + 1))
    adding = threading.Lock()

    def crops(start: int, stop: int, length: int, window: int) -> int:
        """Return a block's number of crops along an axis. Smaller windows have more, which fall to the last block."""
        return stop - start + (largest - window if stop + largest > length else 0)

    def count(whole: Block) -> None:
        for block, keys in _with_keys(backend, images, whole, largest):
            pixels = (slice(None), *block.grown(largest))
            inside = None if mask is None else xp.ascontiguousarray(mask[pixels])
            # One more row and column of crops, where the image has them, completes the block's pairs.
            shapes = [
                (crops(block.top, block.bottom, height, w) + 1, crops(block.left, block.right, width, w) + 1)
                for w in distinct
            ]
            planes = level_planes(backend, keys, inside, distinct, shapes)
            for window, levels, (rows, columns) in zip(distinct, planes, shapes, strict=True):
                pairings = neighbours(rows - 1, columns - 1)
                found = count_pairs(backend, levels.reshape(-1, rows, columns), pairings, LEVELS + 1)
                with adding:
                    totals[window] = totals[window] + found if window in totals else found
                    waiting[window] -= (block.bottom - block.top) * (block.right - block.left)
                    if not waiting[window]:  # at once, while the counts are in the cache
                        values[window] = statistics(backend, totals.pop(window)).reshape(n, 3, -1)

    backend.spread(count, _blocks(backend, images, largest, largest))
    return xp.stack([values[window] for window in windows], axis=1)


def feature_map(
    backend: Backend, images: Array, mask: Array | None, windows: Sequence[int], tile: int, stride: int
) -> Array:
    """Return the (1, rows, columns, windows, 3, 11) map of one (1, H, W) block of up to 2048×2048, transformed once."""
    keys = window_keys(backend.xp, images)
    height, width = images.shape[1:]
    distinct = sorted(set(windows))
    planes = level_planes(backend, keys, mask, distinct, [(height - w + 1, width - w + 1) for w in distinct])
    maps = [statistics_map(backend, planes[distinct.index(w)][0], tile - w + 1, stride) for w in windows]
    return backend.xp.stack(maps, axis=2)[None]
