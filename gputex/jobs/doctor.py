"""Which backends work on this machine."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gputex.backends import probes, registry
from gputex.core.arrays import Array
from gputex.features.amt.function import amt
from gputex.features.glcm.cooccurrence import cooccurrence
from gputex.features.glcm.function import glcm_features
from gputex.features.ordinal.function import ordinal_features
from gputex.features.ranklet.function import ranklet_features, ranklet_transform


class Finding(NamedTuple):
    backend: str
    usable: bool
    right: bool
    detail: str


_IMAGE = probes.noise((40, 70), 256, np.uint8)
_MASK = np.add.outer(np.arange(40), np.arange(70)) > 6

# Each gives results for a backend's name, with the tolerance that they are held to.
_CHECKS: dict[str, tuple[Callable[[str], Array], float]] = {
    "ranklet features": (lambda name: ranklet_features(_IMAGE, mask=_MASK, backend=name), 1e-9),
    "co-occurrence counts": (lambda name: cooccurrence(_IMAGE // 8, [(0, 1), (-2, 3)], 32, backend=name), 0),
    "Haralick statistics": (lambda name: glcm_features(_IMAGE, mask=_MASK, backend=name), 1e-9),
    "ordinal features": (lambda name: ordinal_features(_IMAGE, mask=_MASK, backend=name), 1e-9),
    "AMT spectra": (lambda name: amt(_IMAGE, 3, (1, 9), samples=200, backend=name), 1e-4),
}


def _counts_by_definition(window: int) -> Array:
    crops = np.lib.stride_tricks.sliding_window_view(_IMAGE.astype(np.int16), (window, window))
    top, left = np.indices((window, window)) < window // 2
    signs = [np.sign(crops[..., half, None] - crops[..., None, ~half]) for half in (left, top, left == top)]
    return np.sum(signs, axis=(3, 4), dtype=np.int32)


def _examine(name: str) -> Finding:
    if why := registry.problem(name):
        return Finding(name, False, False, why)
    try:
        if not probes.agree(
            ranklet_transform(_IMAGE, 6, counts=True, backend=name), _counts_by_definition(6)
        ):
            return Finding(name, True, False, "its ranklet counts differ from a direct count of pairs")
        for what, (compute, tolerance) in _CHECKS.items():
            if not probes.agree(compute(name), compute("numpy"), tolerance):
                return Finding(name, True, False, f"its {what} differ from the numpy backend's")
    except Exception as error:  # whatever a driver or compiler raises is the finding
        return Finding(name, True, False, str(error))
    return Finding(name, True, True, "agrees with the reference")


def doctor() -> list[Finding]:
    """Check every usable backend against a direct count of pairs and against ``numpy``."""
    return [_examine(name) for name in registry.NAMES]
