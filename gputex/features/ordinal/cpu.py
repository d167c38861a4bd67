"""Ordinal features on the CPU, with each pixel filtered once.

The codes compare sizes with their means over the whole image. A small image's sizes are kept until those are known.
For a large one the means are first guessed from a sample, and the counts tell seventeen sizes round each guess apart;
so the result is exact, and only a poor guess costs a second sweep.
"""

from functools import lru_cache

import numpy as np

from gputex.backends.cpu.jit import kept_by_thread, kernel
from gputex.backends.cpu.simd import REGISTER_BYTES, aligned_zeros
from gputex.backends.threads import run_tasks
from gputex.core.arrays import Array
from gputex.core.blocks import ceil_div, round_up

from .array import BINS, HISTOGRAMS, RADII, WEIGHTS, means_of
from .cpu_ranks import centred_ranks
from .cpu_sweep import CODES, LINE, LONGEST_RUN, count_small_images, filter_and_count, fold

_LANES = REGISTER_BYTES // 4
_SAMPLE_RUNS, _SAMPLE_RUN = 16384, 32
_GUESS_STEPS = 17
_RADII = tuple(RADII)
_WIDEST = 2 * RADII[-1] + 1
_WEIGHTS = np.array(WEIGHTS)
_ENDS = np.cumsum([0, *HISTOGRAMS.values()])


@lru_cache(maxsize=256)
def _depths(length: int) -> np.ndarray:
    """Return the number of scales that fit at each place along an axis."""
    return np.searchsorted(RADII, np.minimum(np.arange(length), np.arange(length)[::-1]), side="right")


@kernel
def _clearances(masks: Array, sides: Array, out: Array) -> None:
    """Add to ``out`` the number of scales that fit at each pixel, which is where their squares have their centres.

    ``sides`` has, for the last two rows, the largest whole square that ends at each pixel. Each row grows from the one
    before by a vector operation, and then by the run along it.
    """
    n, height, width = masks.shape
    for i in range(n):
        sides[:] = 0
        for y in range(height):
            inside, above, tall, here = masks[i, y], sides[0], sides[1], sides[2]
            for x in range(width):
                tall[x] = min(tall[x] + 1, _WIDEST) * inside[x]
            for x in range(width):
                here[x] = min(tall[x], above[x] + 1)
            run = 0
            for x in range(width):
                run = (run + 1) * inside[x]
                above[x + 1] = min(here[x], run)
            for radius in _RADII:
                if y >= 2 * radius:
                    centres, ends = out[i, y - radius, radius:], above[2 * radius + 1 :]
                    for x in range(width - 2 * radius):
                        centres[x] += ends[x] > 2 * radius


def _layout(height: int, width: int, mask: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat clearance of each image, or one for all; and the runs that cover an image."""
    pitch = round_up(width, _LANES)
    step = round_up(ceil_div(width, ceil_div(width, LONGEST_RUN)), _LANES)
    clearance = np.zeros((1, len(RADII) + 1, pitch) if mask is None else (len(mask), height, pitch), np.uint8)
    if mask is None:
        clearance[..., :width] = np.minimum(np.arange(len(RADII) + 1)[:, None], _depths(width))
    else:
        _clearances(mask.view(np.uint8), np.empty((3, width + 1), np.uint8), clearance)
    runs = np.empty((height, ceil_div(width, step), 4), np.int64)
    lefts = np.arange(0, width, step)
    runs[..., 0] = np.arange(height)[:, None]
    runs[..., 1], runs[..., 2] = lefts, np.minimum(lefts + step, width)
    runs[..., 3] = (_depths(height)[:, None] if mask is None else runs[..., 0]) * pitch
    return clearance.reshape(len(clearance), -1), runs.reshape(-1, 4)


_layout_without_mask = lru_cache(maxsize=16)(_layout)


def _ranks(images: np.ndarray, mask: np.ndarray | None, threads: int) -> tuple[np.ndarray, int]:
    """Return the ranks for `filter_runs`, and their pitch. Rows a power of two apart would share a set of the cache."""
    n, height, width = images.shape
    pitch = width if width < 256 else round_up(width, 32) | 32
    ranks = np.zeros((n * height + 2 * RADII[-1] + 1, pitch), np.int16)
    centred_ranks(images, mask, threads, ranks[RADII[-1] : RADII[-1] + n * height].reshape(n, height, pitch))
    return ranks.ravel(), pitch


def _filter_scratch(length: int, kept: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    lines = aligned_zeros((3 * len(RADII) + 6, LINE), np.int32)
    return lines[:-6], lines[-6:], np.empty((kept, len(RADII), 2, round_up(length, _LANES)), np.int32)


def _count_scratch(steps: int) -> tuple[np.ndarray, np.ndarray]:
    cells = aligned_zeros((2 * LONGEST_RUN + _LANES,), np.uint32)
    cells[-_LANES:] = np.arange(_LANES)
    return cells, np.zeros((len(WEIGHTS), 9 * steps**4 + CODES * steps + _LANES), np.int32)


@kept_by_thread
def _small_scratch(length: int, runs: int) -> tuple[np.ndarray, ...]:
    return (*_filter_scratch(length, runs), np.zeros((3, len(RADII), 4), np.int64), *_count_scratch(2))


def _count_small(images: np.ndarray, mask: np.ndarray | None, counts: np.ndarray) -> None:
    _, height, width = images.shape
    layout = _layout_without_mask(height, width, None) if mask is None else _layout(height, width, mask)
    clearance, runs = layout
    ranks, pitch = _ranks(images, mask, 1)
    length = round_up(int(runs[0, 2]), 64)
    down, sums, jets, sizes, cells, tables = _small_scratch(length, round_up(len(runs), 256))
    count_small_images(
        ranks, height, pitch, width, clearance, runs, down, sums, jets, sizes, cells, tables, counts
    )


def _sample(runs: np.ndarray, height: int, width: int) -> Array:
    """Return a short run from each cell of a grid, on a random row so that it falls in with no pattern."""
    rows = runs[runs[:, 1] == 0]
    lefts = np.arange(0, width, _SAMPLE_RUN)
    count = min(ceil_div(_SAMPLE_RUNS, len(lefts)), ceil_div(height, 4))
    chance = np.random.default_rng(0).random((count, len(lefts)))
    sample = rows[((np.arange(count)[:, None] + chance) * height / count).astype(int)]
    sample[..., 1], sample[..., 2] = lefts, np.minimum(lefts + _SAMPLE_RUN, width)
    return sample.reshape(-1, 4)


def _count_large(image: np.ndarray, mask: np.ndarray | None, threads: int, counts: np.ndarray) -> None:
    _, height, width = image.shape
    ranks, pitch = _ranks(image, mask, threads)
    (clearance,), runs = _layout(height, width, mask)

    def sweep(some: np.ndarray, lows: np.ndarray, steps: int) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """Filter these runs. Return their means, and each thread's tables, which are filled unless ``steps`` is 0."""

        def piece(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            totals = np.zeros((len(RADII), 4), np.int64)
            cells, tables = _count_scratch(steps)
            room = _filter_scratch(runs[0, 2], 1)
            filter_and_count(ranks, pitch, width, clearance, rows, *room, totals, lows, steps, cells, tables)
            return totals, tables

        totals, tables = zip(*run_tasks(piece, np.array_split(some, threads), threads), strict=True)
        return means_of(np, sum(totals)), tables

    steps = _GUESS_STEPS
    guesses, _ = sweep(_sample(runs, height, width), np.zeros((len(RADII), 3), np.int64), 0)
    lows = np.maximum(guesses - (steps - 1) // 2, 0)
    means, tables = sweep(runs, lows, steps)
    if not ((means >= lows) & (means - lows < steps - 1)).all():
        steps = 2
        lows = means
        _, tables = sweep(runs, lows, steps)
    for table in tables:
        fold(table, steps, means - lows, counts)


@kernel
def _to_shares(counts: Array, ends: Array, weights: Array, out: Array) -> None:
    for image in range(len(counts)):
        for scale in range(len(weights)):
            for k in range(len(ends) - 1):
                bins = counts[image, scale, ends[k] : ends[k + 1]]
                values = out[image, scale, ends[k] : ends[k + 1]]
                total = np.float64(bins.sum()) or np.nan
                for i in range(len(bins)):
                    values[i] = np.sqrt(np.int32(bins[i]) / total) * weights[scale]


def features(images: np.ndarray, mask: np.ndarray | None, at_once: int, threads: int) -> np.ndarray:
    counts = np.zeros((len(images), len(WEIGHTS), BINS), np.int64)
    if images[0].size <= (2 * at_once if threads == 1 or len(images) > 1 else at_once // 2):
        _count_small(images, mask, counts)
    else:
        for k in range(len(images)):
            _count_large(images[k : k + 1], None if mask is None else mask[k : k + 1], threads, counts[k])
    _to_shares(counts, _ENDS, _WEIGHTS, out := np.empty(counts.shape))
    return out
