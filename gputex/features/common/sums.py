"""Sums whose results do not depend on the rest of the batch."""

import numpy as np

from gputex.core.arrays import Array, Module


def ordered_sum(xp: Module, terms: Array) -> Array:
    """Sum the last axis by halving it. A library's reduction may pick its order by the array's shape."""
    while (length := terms.shape[-1]) > 1:
        half = length // 2
        folded = terms[..., :half] + terms[..., half : 2 * half]
        if length % 2:
            folded[..., 0] += terms[..., -1]
        terms = folded
    return terms[..., 0]


def p_log_p(xp: Module, p: Array) -> Array:
    """p·ln p, which is 0 at 0."""
    return p * xp.log(xp.where(p > 0, p, 1.0))


def tally(xp: Module, values: Array, length: int) -> Array:
    """How often each of 0 to ``length`` − 1 occurs, as int64."""
    if xp is np:
        return np.bincount(values.ravel(), minlength=length)
    counts = xp.zeros(length, np.uint64)  # CuPy's bincount makes the host wait twice
    xp.add.at(counts, values.ravel(), np.uint64(1))
    return counts.view(np.int64)


def sum_before_zeros(xp: Module, terms: Array) -> Array:
    """As `ordered_sum`, in an order in which further zeros at the end change no bit."""
    half = 1 << max((terms.shape[-1] - 1).bit_length() - 1, 0)
    folded = terms[..., :half].copy()
    folded[..., : terms.shape[-1] - half] += terms[..., half:]
    return ordered_sum(xp, folded)
