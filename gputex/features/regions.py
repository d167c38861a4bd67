"""Features for each object of a label image."""

from typing import Any

import numpy as np

from gputex.backends.registry import Placement
from gputex.core.arrays import Array, in_native_order, on_device_of, to_host, to_module
from gputex.core.batch import ImageBatch
from gputex.core.regions import find_objects

from .batching import compute_each
from .docstrings import documented
from .foreign import aligned_with
from .inputs import as_array
from .requests import (
    as_feature_set,
    axes_for,
    channel_axis_of,
    for_numbered_channels,
    image_for,
    placement_of,
)
from .sets import FeatureSet


def _region_features(
    batch: ImageBatch, labels: Any, features: FeatureSet, placement: Placement
) -> tuple[Array, Array]:
    chosen = features.with_default_range(batch)
    labels = np.ma.filled(to_host(as_array(labels, ndim=len(batch.size), holds_labels=True)), 0)
    if labels.shape != batch.size or labels.dtype.kind not in "biu":
        raise ValueError(
            f"labels must be integers of the shape {batch.size}, not {labels.dtype} of {labels.shape}"
        )
    labels = labels.astype(np.uint8) if labels.dtype.kind == "b" else in_native_order(labels)
    xp = batch.xp
    objects = list(find_objects(labels))
    if not objects:
        return xp.empty(0, np.int64), xp.empty((0, chosen.count))
    labels = to_module(xp, labels)
    regions = [batch.cropped(box).within(labels[box] == value) for value, box in objects]
    values = compute_each(chosen, regions, placement, as_regions=True)
    return xp.asarray([value for value, _ in objects], np.int64), values


@documented()
def region_features(
    image: Any,
    labels: Any,
    features: Any,
    *,
    mask: Any = None,
    channel_axis: int | None = None,
    ndim: int = 2,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> tuple[Array, Array]:
    """The features of every object of a label image, computed in batches.

    Parameters
    ----------
    image : (H, W) or (D, H, W) array
        Of any real or bool dtype.
    labels : integers or booleans, in the image's shape
        0 is the background.
    $features
    $mask
    $channel_axis
    $ndim
    $placement

    Returns
    -------
    ids : (objects,) int64 array
        In increasing order.
    values : (objects, n) float64 array
        Those of each object's bounding box, with all other pixels masked; NaN for a window, distance or
        scale that the object is too small for. AMT in Mode 0 or with a reflected border is NaN at all scales
        if the box is too small for the largest.

    Examples
    --------
    >>> labels = np.kron([[0, 7], [3, 0]], np.ones((30, 30), int))
    >>> ids, values = region_features(np.random.default_rng(0).random((60, 60)), labels, "ranklet")
    >>> ids.tolist(), values.shape
    ([3, 7], (2, 77))
    """
    batch = image_for(features, image, mask, channel_axis, ndim)
    each = as_feature_set(features).with_ndim(batch.geometry.ndim)
    has_channels = channel_axis is not None or channel_axis_of(features) is not None
    chosen = for_numbered_channels(each, batch.channel_count) if has_channels else each
    labels = aligned_with(labels, image, *axes_for(features, channel_axis, ndim))
    placement = placement_of(features, Placement(backend, n_jobs))
    with on_device_of(batch.data):
        ids, values = _region_features(batch, labels, chosen, placement)
    return ids, values if channel_axis is None else values.reshape(len(ids), batch.channel_count, each.count)
