"""The sizes, codes and counts of array.py, on runs of pixels along a row.

A row of ``runs`` holds a row of the image, the run's first column and its end, and where in ``clearance`` that
row starts. A pixel's clearance is the number of scales whose filter lies inside the image and the mask.

A pixel's jet at one scale is two words: its slope and bend, and its energy and codes, with 16 bits each.
"""

from typing import Any

import numpy as np

from gputex.backends.cpu.jit import helper, kernel, tally
from gputex.backends.cpu.simd import (
    lane_count,
    lane_maximum,
    lane_sum,
    load,
    maximum,
    minimum,
    register_of,
    regrouped,
    saturating_sub,
    square_root,
    store,
)
from gputex.core.arrays import Array

from .array import FILTERS, HISTOGRAMS, RADII, SHIFT

LONGEST_RUN = 512
MARGIN = 16
"""The rows of scratch have this much room before a run."""

LINE = LONGEST_RUN + 3 * MARGIN

CODES = 15 * 12 * 4
"""Form, height and shape together have this many codes."""

_RADII = np.array(RADII)
_TAPS = np.array(
    [np.pad(taps[:, r:].T, ((0, RADII[-1] - r), (0, 0))) for taps, r in zip(FILTERS, RADII, strict=True)],
    order="C",
)
"""The taps lie as (scales, distance from the centre, 3)."""

_FORM_START = HISTOGRAMS["scales"]
_HEIGHT_START = HISTOGRAMS["scales"] + HISTOGRAMS["form"]


@helper
def _filtered(source: Array, centre: int, step: int, scale: int) -> Any:
    """Apply the three filters to a vector of places. They are even, odd and even, so each pair of taps is folded."""
    like = register_of(_TAPS)
    middle = load(like, source, centre)
    smooth, first, second = middle * _TAPS[scale, 0, 0], like, middle * _TAPS[scale, 0, 2]
    for k in range(1, _RADII[scale] + 1):
        before, after = load(like, source, centre - k * step), load(like, source, centre + k * step)
        smooth += (after + before) * _TAPS[scale, k, 0]
        first += (after - before) * _TAPS[scale, k, 1]
        second += (after + before) * _TAPS[scale, k, 2]
    return smooth, first, second


@helper
def _store_three(rows: Array, row: int, at: int, vectors: Any) -> None:
    store(rows, row * LINE + at, vectors[0])
    store(rows, (row + 1) * LINE + at, vectors[1])
    store(rows, (row + 2) * LINE + at, vectors[2])


@kernel
def _filter_down(ranks: Array, first: int, pitch: int, start: int, stop: int, down: Array) -> None:
    """Filter down the columns. The scales are written out, so that their taps are constants and they share loads."""
    for at in range(start, stop, lane_count(register_of(down))):
        finest, fine = _filtered(ranks, first + at, pitch, 0), _filtered(ranks, first + at, pitch, 1)
        coarse, coarsest = _filtered(ranks, first + at, pitch, 2), _filtered(ranks, first + at, pitch, 3)
        _store_three(down, 0, at, finest)
        _store_three(down, 3, at, fine)
        _store_three(down, 6, at, coarse)
        _store_three(down, 9, at, coarsest)


@helper
def _shifted(sums: Array, row: int, at: int) -> Any:
    value = load(register_of(sums), sums, row * LINE + at)
    return value + (value >> 31 & (1 << SHIFT) - 1) >> SHIFT  # towards 0


@helper
def _across_at(scale: int, down: Array, start: int, stop: int, sums: Array) -> None:
    for at in range(start, stop, lane_count(register_of(down))):
        _store_three(sums, 0, at, _filtered(down, 3 * scale * LINE + at, 1, scale))
        y, xy, _ = _filtered(down, (3 * scale + 1) * LINE + at, 1, scale)
        _store_three(sums, 3, at, (y, xy, _filtered(down, (3 * scale + 2) * LINE + at, 1, scale)[0]))


@kernel
def _filter_across(scale: int, down: Array, start: int, stop: int, sums: Array) -> None:
    """Filter along the row at one scale. The rows of ``sums`` get the height, x, xx, y, xy and yy."""
    if scale == 0:
        _across_at(0, down, start, stop, sums)
    elif scale == 1:
        _across_at(1, down, start, stop, sums)
    elif scale == 2:
        _across_at(2, down, start, stop, sums)
    else:
        _across_at(3, down, start, stop, sums)


@helper
def _product(p: Any, q: Any, shift: int) -> Any:
    """Multiply in 64 bits the even lanes if ``shift`` is 32, and the odd ones if it is 0."""
    return (regrouped(p, 64) << shift >> 32) * (regrouped(q, 64) << shift >> 32)


@helper
def _angle(factors: Any, shift: int) -> Any:
    along = _product(factors[0], factors[1], shift) + _product(factors[2], factors[3], shift)
    both = _product(factors[4], factors[5], shift)
    return (along + both > 0) + (along > both)


@helper
def _code(height: Any, x: Any, y: Any, laplacian: Any, split: Any, twist: Any, slope: Any, bend: Any) -> Any:
    factors = (split + split, x * x - y * y, 4 * twist, x * y, bend, x * x + y * y)
    angle = regrouped(_angle(factors, 32) + (_angle(factors, 0) << 32), 32)
    ratio = (
        (40 * bend > 13 * slope)
        + (11 * bend > 8 * slope)
        + (8 * bend > 11 * slope)
        + (13 * bend > 40 * slope)
    )
    level = 3 * ((height > -1638) + (height > 0) + (height > 1638)) + (slope > 369) + (slope > 819)
    shape = (laplacian + bend > 0) + (laplacian > 0) + (laplacian > bend)
    return 144 * ratio + 48 * angle + 4 * level + shape


@kernel
def filter_runs(
    ranks: Array,
    pitch: int,
    width: int,
    clearance: Array,
    runs: Array,
    down: Array,
    sums: Array,
    jets: Array,
    totals: Array,
) -> None:
    """Fill ``jets`` (runs, scales, 2, length), and add to ``totals`` (scales, 4).

    ``ranks`` is flat, with the largest radius in spare rows before the image, and a vector more than that after it.
    """
    zero = register_of(jets)
    lanes, length = lane_count(zero), jets.shape[3]
    for number in range(len(runs)):
        y, left, right, clear = runs[number, 0], runs[number, 1], runs[number, 2], runs[number, 3]
        deepest = zero
        for x in range(left, right, lanes):
            deepest = maximum(deepest, load(zero, clearance, clear + x))
        scales, origin, reach = lane_maximum(deepest), MARGIN - left, _RADII[-1]
        if scales:
            first = (y + reach) * pitch - origin
            _filter_down(
                ranks, first, pitch, origin + max(left - reach, 0), origin + min(right + reach, width), down
            )
        for scale in range(scales):
            radius = _RADII[scale]
            start, stop = max(left, radius - radius % lanes), min(right, width - radius)
            _filter_across(scale, down, origin + start, origin + stop, sums)
            slopes = bends = energies = pixels = zero
            at = 2 * (number * jets.shape[1] + scale) * length - left
            for x in range(start, stop, lanes):
                dx = _shifted(sums, 1, origin + x)
                xx = _shifted(sums, 2, origin + x)
                dy = _shifted(sums, 3, origin + x)
                xy, yy = _shifted(sums, 4, origin + x), _shifted(sums, 5, origin + x)
                laplacian, split, twist = xx + yy, xx - yy, xy + xy
                slope_squared, bend_squared = dx * dx + dy * dy, split * split + twist * twist
                slope, bend = square_root(slope_squared), square_root(bend_squared)
                energy = codes = zero
                if scale < len(_RADII) - 1:
                    energy = square_root(slope_squared + (bend_squared + laplacian * laplacian >> 1))
                    codes = (
                        _code(_shifted(sums, 0, origin + x), dx, dy, laplacian, split, twist, slope, bend)
                        << 2
                    )
                codes += (26 * laplacian + 15 * bend > 0) + (26 * laplacian > 15 * bend)
                store(jets, at + x, slope + (bend << 16))
                store(jets, at + length + x, energy + (codes << 16))
                valid = 0 - (load(zero, clearance, clear + x) > scale)
                slopes = slopes + (slope & valid)
                bends = bends + (bend & valid)
                energies = energies + (energy & valid)
                pixels = pixels - valid
            totals[scale, 0] += lane_sum(slopes)
            totals[scale, 1] += lane_sum(bends)
            totals[scale, 2] += lane_sum(energies)
            totals[scale, 3] += lane_sum(pixels)


@helper
def _step(size: Any, low: int, steps: int) -> Any:
    return minimum(saturating_sub(size & 0xFFFF, low), steps - 1)


@helper
def _steps(sizes: Any, lows: Any, steps: int) -> Any:
    return _step(sizes, lows[0], steps) * steps + _step(sizes >> 16, lows[1], steps)


@helper
def _count_runs(
    jets: Array, clearance: Array, runs: Array, lows: Array, steps: int, cells: Array, tables: Array
) -> None:
    """Add to ``tables`` (scales − 1, cells), in which each size is one of ``steps`` steps from its low on.

    A table has the cells (shape, coarser shape, slope, bend, coarser slope, coarser bend), then (energy, code), and
    ends in spare ones for the pixels that do not count.
    """
    zero = register_of(jets)
    lanes, length = lane_count(zero), jets.shape[3]
    square = steps * steps
    spare = load(zero, cells, len(cells) - lanes) + (tables.shape[1] - lanes)
    for number in range(len(runs)):
        left, right, clear = runs[number, 1], runs[number, 2], runs[number, 3]
        for scale in range(len(tables)):
            scale_lows = (lows[scale, 0], lows[scale, 1], lows[scale, 2])
            coarser = (lows[scale + 1, 0], lows[scale + 1, 1])
            at, filled = 2 * (number * jets.shape[1] + scale) * length - left, 0
            for x in range(left, right, lanes):
                depth, rest = load(zero, clearance, clear + x), load(zero, jets, at + length + x)
                shapes = 3 * (rest >> 16 & 3) + (load(zero, jets, at + 3 * length + x) >> 16 & 3)
                pair = (shapes * square + _steps(load(zero, jets, at + x), scale_lows, steps)) * square
                pair += _steps(load(zero, jets, at + 2 * length + x), coarser, steps)
                joint = (rest >> 18) + CODES * _step(rest, scale_lows[2], steps) + 9 * square * square
                store(cells, filled, spare + (pair - spare & 0 - (depth > scale + 1)))
                store(cells, filled + lanes, spare + (joint - spare & 0 - (depth > scale)))
                filled += 2 * lanes
            tally(cells, filled, tables[scale])


@helper
def fold(tables: Array, steps: int, limits: Array, counts: Array) -> None:
    """Empty the tables into the histograms of array.py. ``limits`` has each size's last step up to its mean."""
    for scale in range(len(tables)):
        table, bins, finer, coarser, cell = tables[scale], counts[scale], limits[scale], limits[scale + 1], 0
        for shapes in range(9):
            for sizes in range(steps * steps):
                first = shapes // 3 + 6 * (sizes // steps > finer[0]) + 3 * (sizes % steps > finer[1])
                for slope in range(steps):
                    second = shapes % 3 + 6 * (slope > coarser[0])
                    bins[12 * first + second] += table[cell : cell + coarser[1] + 1].sum()
                    bins[12 * first + second + 3] += table[cell + coarser[1] + 1 : cell + steps].sum()
                    cell += steps
        for step in range(steps):
            for form in range(15):
                some, forms = table[cell : cell + 48], bins[_FORM_START + 8 * form + (step > finer[2]) :]
                cell += 48
                for shape in range(4):
                    total = 0
                    for level in range(12):
                        total += some[4 * level + shape]
                    forms[2 * shape] += total
                for height in range(48):
                    bins[_HEIGHT_START + height] += some[height]
        table[:] = 0


@kernel
def filter_and_count(
    ranks: Array,
    pitch: int,
    width: int,
    clearance: Array,
    runs: Array,
    down: Array,
    sums: Array,
    jets: Array,
    totals: Array,
    lows: Array,
    steps: int,
    cells: Array,
    tables: Array,
) -> None:
    """Filter and, unless ``steps`` is 0, count one run at a time, so that its jets never leave the cache."""
    for number in range(len(runs)):
        filter_runs(ranks, pitch, width, clearance, runs[number : number + 1], down, sums, jets, totals)
        if steps:
            _count_runs(jets, clearance, runs[number : number + 1], lows, steps, cells, tables)


@kernel
def count_small_images(
    ranks: Array,
    height: int,
    pitch: int,
    width: int,
    clearance: Array,
    runs: Array,
    down: Array,
    sums: Array,
    jets: Array,
    sizes: Array,
    cells: Array,
    tables: Array,
    counts: Array,
) -> None:
    """Count each image, keeping its jets until its means are known. ``clearance`` has a row each, or one for all."""
    totals, means, zeros = sizes[0], sizes[1], sizes[2]
    for image in range(len(counts)):
        image_clearance = clearance[min(image, len(clearance) - 1)]
        totals[:] = 0
        filter_runs(
            ranks[image * height * pitch :], pitch, width, image_clearance, runs, down, sums, jets, totals
        )
        for scale in range(len(totals)):
            for size in range(3):
                means[scale, size] = totals[scale, size] // max(totals[scale, 3], 1)
        _count_runs(jets, image_clearance, runs, means, 2, cells, tables)
        fold(tables, 2, zeros, counts[image])
