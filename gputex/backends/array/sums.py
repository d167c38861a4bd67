"""Floating-point sums whose rounding does not depend on the rest of the batch."""

from ..types import Array, Module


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
