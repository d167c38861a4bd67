"""The statistics of the six matrices, in the order of names.py. Logarithms are base 2."""

from collections.abc import Callable

import numpy as np

from gputex.backends.backend import items_at_once
from gputex.core.arrays import Array, Module
from gputex.features.common.array import ordered_sum, p_log_p, tally
from gputex.features.common.pairs.array import Pairing, pair_counts
from gputex.features.common.pairs.counting import stacked_pairings
from gputex.features.glcm import array as glcm

from .array_counts import BY_CONTACT, NEIGHBOURS, Counts, count, power_of_two
from .names import DEPENDENCE, DISTANCES, HARALICK, NEED_VARIANCE, RUNS, STATISTICS, TONE, ZONES

MOST_COARSENESS = 1e6


def size_statistics(xp: Module, counts: Array, sizes: Array, voxels: Array) -> Array:
    """Return (m, 17) for (m, levels + 1, columns) counts whose columns stand for (m, columns) sizes; NaN if empty."""
    i = xp.maximum(xp.arange(counts.shape[1]), 1.0)
    j = sizes.astype(np.float64)
    found = counts.sum(axis=(1, 2))
    total = xp.maximum(found, 1).astype(np.float64)
    p = counts / total[:, None, None]
    by_level = counts.sum(2) / total[:, None]
    by_size = counts.sum(1) / total[:, None]
    squares = (j * j)[:, None]
    by_cell = xp.stack([p / squares, p * squares, p_log_p(xp, p), p * p])
    small, large, entropy, energy = ordered_sum(xp, by_cell)
    emphases = [terms * weight for terms in (by_level, small, large) for weight in (1 / (i * i), i * i)]
    terms = [small, large, *emphases, by_level * by_level, by_level * i, entropy, energy]
    *emphases, level_squares, mean_level, entropy, energy = ordered_sum(xp, xp.stack(terms))
    size_squares, mean_size = ordered_sum(xp, xp.stack([by_size * by_size, by_size * j]))
    values = [
        *emphases,
        *(level_squares * total, level_squares, size_squares * total, size_squares),
        total / xp.maximum(voxels, 1),
        ordered_sum(xp, by_level * (i - mean_level[:, None]) ** 2),
        ordered_sum(xp, by_size * (j - mean_size[:, None]) ** 2),
        0.0 - entropy / np.log(2),
        energy,
    ]
    return xp.where(found[:, None] > 0, xp.stack(values, axis=1), np.nan)


def _pair_statistics(xp: Module, counts: Array, tops: Array) -> Array:
    """Return (m, 23) statistics of (m, levels, levels) unsymmetrised counts of the levels from 1."""
    haralick = glcm.statistics(xp, counts, "haralick")
    levels = counts.shape[1]
    haralick[:, HARALICK.index("sum_average")] += 2
    contrast, variance, twice_mean = (
        haralick[:, HARALICK.index(name)] for name in ("contrast", "variance", "sum_average")
    )
    for name in NEED_VARIANCE:
        haralick[:, HARALICK.index(name)] += xp.where(variance > 0, 0.0, np.nan)
    total = xp.maximum(counts.sum(axis=(1, 2)), 1)[:, None]
    k = xp.arange(levels) + xp.zeros((len(counts), 1))
    relative = k / tops[:, None]
    weights = [k, 1 / (1 + k), 1 / (1 + relative), 1 / (1 + relative**2), (k > 0) / xp.maximum(k * k, 1)]
    by_gap = ordered_sum(xp, xp.stack(weights) * (xp.add(*glcm.by_gap(xp, counts)) / total))
    off = xp.arange(2, 2 * levels + 1) - twice_mean[:, None]
    clusters = ordered_sum(xp, xp.stack([off**3, off**4]) * (glcm.by_sum(xp, counts) / total))
    largest = (counts + counts.swapaxes(1, 2)).max(axis=(1, 2)) / (2 * total[:, 0])
    mean = twice_mean / 2
    further = xp.stack([largest, mean, *by_gap, variance - contrast / 2 + mean * mean, *clusters], axis=1)
    return xp.concatenate([haralick, xp.where(xp.isnan(mean)[:, None], np.nan, further)], axis=1)


def _tone_statistics(xp: Module, counts: Counts) -> Array:
    """Return the (items, 5) statistics of grey tone differences. Only voxels with a neighbour count."""
    n = counts.dependence.sum(axis=2) - counts.tones[:, :, 0]
    each = xp.arange(NEIGHBOURS)
    s = ordered_sum(xp, counts.tones * (each > 0) / xp.maximum(each, 1))
    voxels = n.sum(axis=1)
    used = (n > 0).sum(axis=1)
    i = xp.arange(n.shape[1])
    total = xp.maximum(voxels, 1).astype(np.float64)
    p = n / total[:, None]
    gaps = xp.abs(i[:, None] - i)
    both = (n > 0)[:, :, None] & (n > 0)[:, None]
    pairs = [
        p[:, :, None] * p[:, None] * gaps**2,
        xp.abs((i * n)[:, :, None] - (i * n)[:, None]) / total[:, None, None],
        gaps * ((p * s)[:, :, None] + (p * s)[:, None]) / xp.where(both, p[:, :, None] + p[:, None], 1.0),
        (p[:, :, None] + p[:, None]) * gaps**2,
    ]
    spread, unevenness, complexity, strength = ordered_sum(xp, ordered_sum(xp, xp.stack(pairs) * both))
    weighted, summed = ordered_sum(xp, xp.stack([p * s, s]))
    values = [
        1 / xp.maximum(weighted, 1 / MOST_COARSENESS),
        spread / xp.maximum(used * (used - 1), 1) * summed / total,
        xp.where(used > 1, weighted / xp.where(unevenness > 0, unevenness, np.nan), 0.0),
        complexity / total,
        strength / xp.where(summed > 0, summed, np.inf),
    ]
    return xp.where(voxels[:, None] > 0, xp.stack(values, axis=1), np.nan)


def _zone_matrices(xp: Module, levels: Array, zones: Array, sizes: Array, rows: int) -> tuple[Array, Array]:
    """Return counts and sizes as `size_statistics` takes them, with a column only for each size that an item has."""
    items, each = len(levels), levels[0].size
    keys, key_of = xp.unique(zones // each * each + sizes[zones], return_inverse=True)
    column = xp.arange(len(keys)) - xp.searchsorted(keys, keys // each * each)
    columns = power_of_two(int(column.max()) + 1 if len(keys) else 1)
    stood_for = xp.ones((items, columns), np.int64)
    stood_for[keys // each, column] = keys % each
    cells = (zones // each * rows + levels.ravel()[zones]) * columns + column[key_of]
    return tally(xp, cells, items * rows * columns).reshape(items, rows, columns), stood_for


def pairings_for(shape: tuple[int, ...], ndim: int) -> list[Pairing]:
    """Return each direction's pairing in an item taken as one tall plane, whose slices the frame already parts."""
    return stacked_pairings(shape[1:], 0, [(0, *direction)[-3:] for direction in BY_CONTACT[ndim]])


def _some_items(
    xp: Module, levels: Array, region: Array, tops: Array, ndim: int, merged: bool, rows: int
) -> Array:
    items = len(levels)
    pairings = pairings_for(levels.shape, ndim)
    out = xp.full((items, 1 if merged else len(pairings), STATISTICS), np.nan)
    planes = levels.reshape(items, -1, levels.shape[3])
    pairs = pair_counts(xp, planes, pairings, rows)[:, :, 1:, 1:]
    pairs = xp.ascontiguousarray(pairs.sum(axis=1) if merged else pairs).reshape(-1, rows - 1, rows - 1)
    each_top = xp.repeat(tops, out.shape[1])
    step = max(1, 8 * items_at_once(xp) // rows**2)
    parts = (slice(start, start + step) for start in range(0, len(pairs), step))
    found = [_pair_statistics(xp, pairs[part], each_top[part]) for part in parts]
    out[:, :, :RUNS] = xp.concatenate(found).reshape(items, -1, RUNS)

    counts = count(xp, levels, region, ndim, merged, rows)
    voxels = counts.dependence.sum(axis=(1, 2))
    zones = xp.flatnonzero(counts.zone_sizes)

    def of_sizes_from_one(matrices: Array, covered: Array) -> Array:
        sizes = xp.arange(1, matrices.shape[2] + 1) + xp.zeros((len(matrices), 1), np.int64)
        return size_statistics(xp, matrices, sizes, covered)

    in_runs = xp.repeat(voxels, out.shape[1]) * (len(pairings) if merged else 1)
    runs = counts.runs.reshape(-1, *counts.runs.shape[2:])
    out[:, :, RUNS:ZONES] = of_sizes_from_one(runs, in_runs).reshape(items, out.shape[1], -1)
    by_zone = [(ZONES, DISTANCES, counts.zone_sizes), (DISTANCES, DEPENDENCE, counts.zone_distances)]
    for start, stop, sizes in by_zone:
        out[:, 0, start:stop] = size_statistics(xp, *_zone_matrices(xp, levels, zones, sizes, rows), voxels)
    out[:, 0, DEPENDENCE:TONE] = of_sizes_from_one(counts.dependence, voxels)
    out[:, 0, TONE:] = _tone_statistics(xp, counts)
    return out


def matrix_statistics(
    xp: Module,
    levels: Array,
    region: Array,
    tops: np.ndarray,
    ndim: int,
    merged: bool,
    of_items: Callable[..., Array] = _some_items,
) -> Array:
    """Return (items, directions or 1, STATISTICS) for framed levels, with NaN for an empty matrix.

    Statistics without a direction go with the first. ``tops`` has each item's number of levels. Items go together only
    if their matrices have one size, so that no result depends on the others.
    """
    directions = len(BY_CONTACT[ndim])
    sizes = np.array([power_of_two(max(top, 2)) for top in tops.tolist()])
    out = xp.empty((len(levels), 1 if merged else directions, STATISTICS), np.float64)
    for size in np.unique(sizes).tolist():
        members = np.flatnonzero(sizes == size)
        step = max(1, 4 * items_at_once(xp) // (directions * size * max(size, *levels.shape[1:])))
        for some in (members[start : start + step] for start in range(0, len(members), step)):
            own_tops = xp.asarray(np.maximum(tops[some], 1).astype(np.int64))
            if len(some) == len(levels):
                return of_items(xp, levels, region, own_tops, ndim, merged, size + 1)
            chosen = xp.asarray(some)
            out[chosen] = of_items(xp, levels[chosen], region[chosen], own_tops, ndim, merged, size + 1)
    return out
