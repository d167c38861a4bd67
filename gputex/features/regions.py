"""Features for each object of a label image."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gputex.backends.batches import Batch
from gputex.core.arrays import Array, array_module, to_host, to_module
from gputex.core.blocks import round_up

from .families import for_one_image
from .family import STACK_PIXELS, Family
from .inputs import as_array, one_image


class Region(NamedTuple):
    """A bounding box's pixels, and which of them belong to the object."""

    pixels: Array
    inside: Array


def find_objects(labels: Array) -> Iterator[tuple[int, tuple[slice, slice]]]:
    """The non-zero values of a host array of integers, in order, each with its bounding box."""
    from scipy import ndimage

    values = None
    if labels.min() < 0 or labels.max() > 1 << 20:  # SciPy makes a list as long as the largest
        values, codes = np.unique(labels, return_inverse=True)
        labels = codes.reshape(labels.shape) + 1
    for index, box in enumerate(ndimage.find_objects(labels) if labels.any() else []):
        if box is not None and (value := index + 1 if values is None else int(values[index])):
            yield value, box


def _rounded(length: int) -> int:
    """Up to a multiple of 8, or of an eighth of the length or less."""
    step = max(8, 1 << max(length.bit_length() - 4, 0))
    return round_up(length, step)


def _family_features(family: Family, regions: Sequence[Region]) -> Array:
    """Boxes of similar sizes are padded to share a batch, where that cannot change their features."""
    xp, pad = array_module(regions[0].pixels), family.ignores_padding()
    least = _rounded(family.smallest_side())
    batches = defaultdict(list)
    for i, (pixels, _) in enumerate(regions):
        height, width = pixels.shape
        size = (max(_rounded(height), least), max(_rounded(width), least)) if pad else (height, width)
        batches[size, pixels.dtype].append(i)

    out = xp.full((len(regions), len(family.feature_names())), np.nan)
    for (size, dtype), members in batches.items():
        step = max(1, STACK_PIXELS // (size[0] * size[1]))
        for start in range(0, len(members) if family.fits(size) else 0, step):
            chosen = members[start : start + step]
            images, masks = xp.zeros((len(chosen), *size), dtype), xp.zeros((len(chosen), *size), bool)
            for k, (pixels, inside) in enumerate(regions[i] for i in chosen):
                images[k, : pixels.shape[0], : pixels.shape[1]] = pixels
                masks[k, : pixels.shape[0], : pixels.shape[1]] = inside
            out[xp.asarray(chosen)] = family.compute(Batch(images, (masks,))).reshape(len(chosen), -1)
    return out


def transform_regions(features: Family, regions: Sequence[Region]) -> Array:
    """(regions, features), with NaN for those that a region is too small for."""
    parts = [_family_features(family, regions) for family in features.parts()]
    return array_module(parts[0]).concatenate(parts, axis=1)


def region_features(
    image: Any,
    labels: Any,
    features: Any,
    *,
    mask: Any = None,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> tuple[Array, Array]:
    """The features of every object of a label image, computed in batches.

    Parameters
    ----------
    image : (H, W) array
    labels : (H, W) integers or booleans
        0 is the background.
    features : transformer, name, or a list of them
    mask, backend, n_jobs
        As for `ranklet_transform`.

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
    batch = one_image(image, mask)
    transformer = for_one_image(features, batch, backend, n_jobs)
    labels = np.ma.filled(to_host(as_array(labels)), 0)
    if labels.shape != batch.size or labels.dtype.kind not in "biu":
        raise ValueError(
            f"labels must be integers of the shape {batch.size}, not {labels.dtype} of {labels.shape}"
        )
    labels = labels.astype(
        np.uint8 if labels.dtype.kind == "b" else labels.dtype.newbyteorder("="), copy=False
    )
    xp, objects = array_module(batch.images), list(find_objects(labels))
    usable = to_module(xp, labels)
    for inside in batch.masks:
        usable = usable * to_module(xp, inside != 0)
    regions = [Region(batch.images[box], usable[box] == value) for value, box in objects]
    values = (
        transform_regions(transformer, regions)
        if regions
        else xp.empty((0, len(transformer.feature_names())))
    )
    return xp.asarray([value for value, _ in objects], np.int64), values
