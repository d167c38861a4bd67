"""How far the CPU kernels are from their counted limits.

A limit is the number of a kernel's essential operations, times what one takes in a loop that does nothing else
on data in the first-level cache.
"""

from functools import partial

import numba
import numpy as np

import gputex
from gputex.backends.cpu.jit import tally
from gputex.backends.cpu.simd import (
    REGISTER_BYTES,
    aligned_zeros,
    load,
    maximum,
    minimum,
    register_of,
    splat,
    store,
)
from gputex.features.amt import cpu as amt
from gputex.features.common.pairs import cpu as pairs
from gputex.features.common.pairs.array import neighbours
from gputex.features.ordinal.array import SCALES
from gputex.features.ranklet import cpu as ranklet
from gputex.features.ranklet.settings import WINDOWS

from .common import processor, race, table, tiles

ROUNDS = 20_000


@numba.njit
def comparisons(keys):
    zero = register_of(keys)
    low, high = load(zero, keys, 0), load(zero, keys, 64)
    a = b = c = d = zero
    for k in range(64 * ROUNDS):
        at = k * 256 & 8191
        a += minimum(maximum(load(zero, keys, at), low), high)
        b += minimum(maximum(load(zero, keys, at + 64), low), high)
        c += minimum(maximum(load(zero, keys, at + 128), low), high)
        d += minimum(maximum(load(zero, keys, at + 192), low), high)
    store(keys, 0, a + b + c + d)


@numba.njit
def products(values):
    zero = register_of(values)
    a = b = c = d = zero
    for k in range(64 * ROUNDS):
        at, tap = k * 64 & 2047, splat(zero, values[k & 7])
        a += load(zero, values, at) * tap
        b += load(zero, values, at + 16) * tap
        c += load(zero, values, at + 32) * tap
        d += load(zero, values, at + 48) * tap
    store(values, 0, a + b + c + d)


@numba.njit
def increments(cells, tables):
    for _ in range(ROUNDS // 10):
        tally(cells, len(cells), tables)


@numba.njit
def angles(points, gain, terms):
    for k in range(ROUNDS // 10):
        amt._measure(points, 1024, gain, k + 1, terms)


def main() -> None:
    batch, shapes = tiles(16), [(130 - w, 130 - w) for w in WINDOWS]
    transform = partial(ranklet.level_planes, batch, None, WINDOWS, shapes)
    planes, largest = [own.reshape(-1, *own.shape[2:]) for own in transform()], max(WINDOWS)
    # Each with its essential operations for one tile, the work, and a loop with the number that it does.
    kernels = {
        "ranklet transform: comparisons": (
            4 * (largest - 1) * 128 * sum(128 - a for a in range(largest)),
            transform,
            (partial(comparisons, aligned_zeros((9000,), np.uint8)), 256 * ROUNDS * REGISTER_BYTES),
        ),
        "counting the ranklets' pairs: increments": (
            sum(6 * (129 - w) ** 2 for w in WINDOWS),
            lambda: [
                pairs.pair_counts(p, neighbours(p.shape[1] - 1, p.shape[1] - 1), 22).size for p in planes
            ],
            (
                partial(increments, np.arange(2048, dtype=np.uint16), aligned_zeros((2048,), np.int32)),
                ROUNDS // 10 * 2048,
            ),
        ),
        "AMT, 50 scales: angles": (
            200_000,
            partial(gputex.amt, batch, 3, range(1, 51), backend="cpu", n_jobs=1),
            (
                partial(
                    angles,
                    aligned_zeros((3, 1088), np.uint8),
                    np.ones(1024, np.float32),
                    aligned_zeros((2, 1040), np.float32),
                ),
                ROUNDS // 10 * 1024,
            ),
        ),
        "ordinal features: multiply-adds": (
            sum((128 - 2 * r) * (128 * (3 * r + 2) + (128 - 2 * r) * (6 * r + 4)) for r in SCALES.values()),
            partial(gputex.ordinal_features, batch, backend="cpu", n_jobs=1),
            (partial(products, aligned_zeros((2200,), np.int32)), 64 * ROUNDS * REGISTER_BYTES),
        ),
    }
    print(f"{processor()}\n")
    rows = []
    for name, (count, work, (loop, done)) in kernels.items():
        measured, alone = race(work, loop, rounds=40)
        share = (count * alone / done) / (measured / len(batch))
        rows.append([name, f"{count / 1e6:.2g} M", f"{100 * share:.0f} %"])
    table(["kernel: operations", "for a tile", "share of the limit"], rows)


if __name__ == "__main__":
    main()
