"""Checking the arrays that users pass."""

from typing import Any

import numpy as np

from gputex.backends.batches import Batch
from gputex.core.arrays import Array, array_module


def _holds_arrays(items: Any) -> bool:
    first = items[0]
    return (
        bool(first) and _holds_arrays(first)
        if isinstance(first, list | tuple)
        else getattr(first, "ndim", 0) > 0
    )


def as_array(images: Any) -> Array:
    """A NumPy, masked or CuPy array; a list of images keeps their masks."""
    if array_module(images) is not np or isinstance(images, np.ma.MaskedArray):
        return images
    if isinstance(images, list | tuple) and images and _holds_arrays(images):
        images = [as_array(image) for image in images]
        if len({np.shape(image) for image in images}) > 1:
            raise ValueError(
                "the images differ in size; a transformer such as RankletFeatures takes such a list"
            )
        if any(isinstance(image, np.ma.MaskedArray) for image in images):
            return np.ma.stack(images)
        return array_module(images[0]).stack(images)
    return np.asarray(images)


def to_batch(images: Any, mask: Any = None, *, may_be_colour: bool = True) -> Batch:
    """Check images of shape (..., H, W) and their mask."""
    images = as_array(images)
    if images.dtype.kind == "c":
        raise TypeError("complex images have no grey order; pass their magnitude, phase or real part")
    if images.dtype.kind not in "biuf":
        raise TypeError(f"images must hold real numbers or booleans, not {images.dtype}")
    if images.size == 0:
        raise ValueError(f"the batch is empty: images have the shape {images.shape}")
    if images.ndim < 2:
        raise ValueError(f"images must have the shape (..., height, width), not {images.shape}")
    if may_be_colour and images.ndim >= 3 and images.shape[-1] in (3, 4):
        raise ValueError(
            f"the shape {images.shape} looks like colour; convert to grey first (gputex.read_image does), "
            "or move the channels to the front to analyse each on its own"
        )
    masks = []
    if isinstance(images, np.ma.MaskedArray):
        if np.ma.is_masked(images):
            masks.append(~np.ma.getmaskarray(images))
        images = images.data
    if mask is not None:
        mask = as_array(mask)
        if isinstance(mask, np.ma.MaskedArray):
            mask = mask.filled(0)
        if mask.dtype.kind not in "biuf":
            raise TypeError(f"a mask must hold booleans or real numbers, not {mask.dtype}")
        try:
            masks.append(array_module(mask).broadcast_to(mask, images.shape))
        except ValueError:
            raise ValueError(
                f"a mask of shape {mask.shape} does not fit images of shape {images.shape}"
            ) from None
    return Batch(images, tuple(masks))


def one_image(image: Any, mask: Any) -> Batch:
    batch = to_batch(image, mask)
    if batch.images.ndim != 2:
        raise ValueError(f"expected one image of the shape (height, width), not {batch.images.shape}")
    return batch
