"""Checking the arrays that users pass."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gputex.core.arrays import Array, array_module, on_device_of, to_host, to_module
from gputex.core.batch import ImageBatch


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
            return np.ma.stack([to_host(image) for image in images])
        with on_device_of(images[0]):
            xp = array_module(images[0])
            return xp.stack([to_module(xp, image) for image in images])
    return np.asarray(images)


def _checked(images: Any) -> Array:
    images = as_array(images)
    if images.dtype.kind == "c":
        raise TypeError("complex images have no grey order; pass their magnitude, phase or real part")
    if images.dtype.kind not in "biuf":
        raise TypeError(f"images must hold real numbers or booleans, not {images.dtype}")
    if images.size == 0:
        raise ValueError(f"the batch is empty: images have the shape {images.shape}")
    if images.ndim < 2:
        raise ValueError(f"images must have the shape (..., height, width), not {images.shape}")
    if images.ndim >= 3 and images.shape[-1] in (3, 4):
        raise ValueError(
            f"the shape {images.shape} looks like colour; convert to grey first (gputex.read_image does), "
            "or move the channels to the front to analyse each on its own"
        )
    if images.ndim >= 3 and images.shape[-1] == 1 and images.shape[-2] > 4 and images.shape[-3] > 1:
        raise ValueError(
            f"the shape {images.shape} looks like grey with a channel axis; drop that axis, as in images[..., 0]. "
            "Signals go along the last axis"
        )
    return images


def _checked_mask(mask: Any, images: Array) -> Array:
    """In the images' shape, and where they are."""
    mask, xp = as_array(mask), array_module(images)
    if isinstance(mask, np.ma.MaskedArray):
        mask = mask.filled(0)
    if mask.dtype.kind not in "biuf":
        raise TypeError(f"a mask must hold booleans or real numbers, not {mask.dtype}")
    with on_device_of(images):
        mask = to_module(xp, mask if array_module(mask) is not np or xp is np else mask != 0)
    try:
        return xp.broadcast_to(mask, images.shape)
    except ValueError:
        raise ValueError(
            f"a mask of shape {mask.shape} does not fit images of shape {images.shape}"
        ) from None


def to_batch(images: Any, mask: Any = None) -> ImageBatch:
    """Check images of shape (..., H, W) and their mask. Masked arrays end here."""
    images = _checked(images)
    mask = None if mask is None else _checked_mask(mask, images)
    if not isinstance(images, np.ma.MaskedArray):
        return ImageBatch.of_planes(images, mask)
    batch = ImageBatch.of_planes(images.data, mask)
    return batch.within(~np.ma.getmaskarray(images)) if np.ma.is_masked(images) else batch


def one_image(image: Any, mask: Any) -> ImageBatch:
    batch = to_batch(image, mask)
    if batch.batch_shape:
        raise ValueError(f"expected one image of the shape (height, width), not {batch.planes.shape}")
    return batch


def is_list(samples: Any) -> bool:
    return isinstance(samples, list | tuple) or getattr(samples, "dtype", None) == np.dtype(object)


def listed_images(samples: Iterable[Any], signals: bool) -> list[ImageBatch]:
    """Each image of a list on its own. With ``signals``, a 1-D array is an image of one row."""
    images = []
    for image in map(as_array, samples):
        if image.ndim != 2 and not (signals and image.ndim == 1):
            hint = "; convert colour to grey first (gputex.read_image does)" if image.ndim == 3 else ""
            raise ValueError(
                f"each image of a list must have the shape (height, width), not {image.shape}{hint}"
            )
        images.append(to_batch(image if image.ndim == 2 else image[None]))
    if not images:
        raise ValueError("the batch is empty: there are no images in the list")
    if all(image.xp is np for image in images):
        return images
    with on_device_of(images[0].data):  # those that are elsewhere join the first
        return [image.on(images[0].xp) for image in images]
