"""Which backends work on this machine."""

from typing import NamedTuple

import numpy as np

from gputex.backends import primitive, registry
from gputex.backends.registry import Placement
from gputex.core.arrays import Array
from gputex.features.ranklet.family import ranklet_transform
from gputex.features.requests import as_feature_set, compute_family
from gputex.features.settings import all_settings

_IMAGE = primitive.noise((64, 70), 256, np.uint8)
_MASK = np.add.outer(np.arange(64), np.arange(70)) > 6


class Finding(NamedTuple):
    backend: str
    usable: bool
    right: bool
    detail: str


def _counts_by_definition(window: int) -> Array:
    crops = np.lib.stride_tricks.sliding_window_view(_IMAGE.astype(np.int16), (window, window))
    top, left = np.indices((window, window)) < window // 2
    signs = [np.sign(crops[..., half, None] - crops[..., None, ~half]) for half in (left, top, left == top)]
    return np.sum(signs, axis=(3, 4), dtype=np.int32)


def _multiplies_matrices(name: str) -> bool:
    """Return whether a backend's matrix products are right. Models need them; on a GPU, they alone take cuBLAS."""
    xp = registry.create(name).xp
    whole_numbers = _IMAGE.astype(np.int64)
    expected = whole_numbers @ whole_numbers.T  # which single precision holds exactly
    matrices = (xp.asarray(_IMAGE.astype(dtype)) for dtype in (np.float32, np.float64))
    return all(primitive.agree(matrix @ matrix.T, expected.astype(matrix.dtype), 1e-3) for matrix in matrices)


def _examine(name: str) -> Finding:
    if why := registry.problem(name):
        return Finding(name, False, False, why)
    try:
        counts = ranklet_transform(_IMAGE, 6, counts=True, backend=name)
        if not primitive.agree(counts, _counts_by_definition(6)):
            return Finding(name, True, False, "its ranklet counts differ from a direct count of pairs")
        for family in as_feature_set(list(all_settings())).families:
            found, expected = (compute_family(family, _IMAGE, _MASK, Placement(on)) for on in (name, "numpy"))
            if not primitive.agree(found, expected, family.tolerance):
                fault = f"its {family.family} features differ from the numpy backend's"
                return Finding(name, True, False, fault)
        if not _multiplies_matrices(name):
            return Finding(name, True, False, "its matrix products are wrong")
    except Exception as error:  # whatever a driver or compiler raises is the finding
        return Finding(name, True, False, str(error))
    return Finding(name, True, True, "agrees with the reference")


def doctor() -> list[Finding]:
    """Check every usable backend against a direct count of pairs and, family by family, against ``numpy``.

    Each must also multiply matrices.
    """
    return [_examine(name) for name in registry.NAMES]
