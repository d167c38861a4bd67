"""IBSI features of images and volumes, from a backend's primitives."""

import numpy as np

from gputex.backends.backend import Backend
from gputex.backends.resident import resident
from gputex.core.arrays import Array, Module, to_host
from gputex.core.errors import UnfitValuesError
from gputex.core.messages import argument
from gputex.features.common.sums import ordered_sum

from . import primitives
from .array_levels import in_frame, kept_voxels
from .names import PLACES
from .settings import MOST_LEVELS, IBSISettings

_ORDER = np.array(list(PLACES.values()))


def _check_values_are_levels(xp: Module, images: Array, kept: Array | None) -> None:
    values = images.astype(np.float64) if kept is None else xp.where(kept, images.astype(np.float64), 1.0)
    if bool(((values != xp.floor(values)) | (values < 1) | (values > MOST_LEVELS)).any()):
        raise UnfitValuesError(
            f"with no number for {argument('ibsi.levels')}, the values are the levels, and must be whole "
            f"numbers from 1 to {MOST_LEVELS}; these run from {float(values.min()):g} to {float(values.max()):g}"
        )


def _levels(
    backend: Backend, images: Array, kept: Array | None, ndim: int, settings: IBSISettings
) -> tuple[Array, Array]:
    """Framed; and on the host, each image's number of levels."""
    if settings.levels and not settings.bin_width:
        levels = primitives.framed_levels(backend, images, kept, ndim, settings.levels, 0.0, 1.0)
        return levels, np.full(len(images), settings.levels)
    if not settings.bin_width:
        _check_values_are_levels(backend.xp, images, kept)
    low, width = (settings.keep_range[0], settings.bin_width) if settings.bin_width else (1.0, 1.0)
    levels = primitives.framed_levels(backend, images, kept, ndim, 0, low, width)
    tops = to_host(levels.reshape(len(levels), -1).max(axis=1)).astype(np.int64)
    if tops.max() > MOST_LEVELS:
        raise UnfitValuesError(
            f"{argument('ibsi.bin_width', width)} makes more than {MOST_LEVELS} levels, since some values lie above "
            f"{low + width * MOST_LEVELS:g}; widen it, or give {argument('ibsi.keep_range')} a high end"
        )
    return levels, tops


def _averaged(xp: Module, values: Array) -> Array:
    """(n, statistics) from (n, matrices, statistics), over the matrices for which each is defined."""
    if values.shape[1] == 1:
        return values[:, 0]
    defined = ~xp.isnan(values)
    sums, counts = ordered_sum(xp, xp.where(defined, values, 0.0).swapaxes(1, 2)), defined.sum(axis=1)
    return sums / xp.where(counts > 0, counts, np.nan)


def features(backend: Backend, images: Array, mask: Array | None, settings: IBSISettings) -> Array:
    """(n, 95)."""
    xp, n, (taken, _, directions) = backend.xp, len(images), settings.aggregation.rpartition("-")
    ndim, shape = 2 if taken else settings.ndim, (n, -1, *images.shape[-2:])
    images, mask = images.reshape(shape), None if mask is None else mask.reshape(shape)
    kept = kept_voxels(xp, images, mask, settings.keep_range, settings.outliers)
    levels, tops = _levels(backend, images, kept, ndim, settings)
    if taken == "2d":
        levels, tops = levels.reshape(-1, 1, *levels.shape[2:]), np.repeat(tops, images.shape[1])
    # Distances are measured to the edge of the mask as it was before any value was dropped.
    whole = None if kept is mask else xp.ones(images.shape, bool) if mask is None else mask
    region = levels if whole is None else in_frame(xp, whole, ndim).reshape(levels.shape)
    values = primitives.matrix_statistics(backend, levels, region, tops, ndim, directions == "merged")
    return xp.take(_averaged(xp, values.reshape(n, -1, values.shape[2])), resident(xp, _ORDER), axis=1)
