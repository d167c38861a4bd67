"""Checking the arrays that users pass."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from gputex.core.arrays import Array, array_module, on_device_of, to_host, to_module
from gputex.core.batch import ImageBatch, unit_geometry
from gputex.core.checks import whole_number

from .foreign import aligned_with, is_pillow_image, unwrapped
from .ranges import EightBitLuma
from .settings import NDIM

SHAPES = {2: "height, width", 3: "depth, height, width"}


def _holds_arrays(items: Any) -> bool:
    first = items[0]
    if isinstance(first, list | tuple):
        return bool(first) and _holds_arrays(first)
    return getattr(first, "ndim", 0) > 0 or is_pillow_image(first) or isinstance(first, str | os.PathLike)


def as_array(
    images: Any, channel_axis: int | None = None, ndim: int = 2, *, holds_labels: bool = False
) -> Array:
    """Return a NumPy, masked or CuPy array. A list keeps its images' masks. See `unwrapped` for the rest."""
    if type(images) in (np.ndarray, EightBitLuma):
        return images
    images = unwrapped(images, channel_axis, ndim, holds_labels=holds_labels)
    if array_module(images) is not np or isinstance(images, np.ma.MaskedArray):
        return images
    if isinstance(images, list | tuple) and images and _holds_arrays(images):
        inner_axis = channel_axis or None
        if isinstance(channel_axis, int) and channel_axis > 0:
            inner_axis = channel_axis - 1
        images = [as_array(image, inner_axis, ndim, holds_labels=holds_labels) for image in images]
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


def _checked(images: Any, channel_axis: int | None, ndim: int) -> Array:
    images = as_array(images, channel_axis, ndim)
    if images.dtype.kind == "c":
        raise TypeError("complex images have no grey order; pass their magnitude, phase or real part")
    if images.dtype.kind not in "biuf":
        raise TypeError(f"images must hold real numbers or booleans, not {images.dtype}")
    if images.size == 0:
        raise ValueError(f"the batch is empty: images have the shape {images.shape}")
    if images.ndim < NDIM.check(ndim, "ndim"):
        raise ValueError(f"images must have the shape (..., {SHAPES[ndim]}), not {images.shape}")
    return images


def _check_no_channels(images: Array, ndim: int) -> None:
    if ndim == 3 and (images.ndim == 3 or min(images.shape[-3:-1]) < 16):
        return  # small volumes may well be so narrow
    if images.ndim >= 3 and images.shape[-1] in (3, 4):
        raise ValueError(
            f"the shape {images.shape} looks like colour; convert to grey first (gputex.read_image does), "
            "or pass channel_axis=-1 to analyse each channel"
        )
    if images.ndim >= 3 and images.shape[-1] == 1 and images.shape[-2] > 4 and images.shape[-3] > 1:
        raise ValueError(
            f"the shape {images.shape} looks like grey with a channel axis; drop that axis, as in images[..., 0]. "
            "Signals go along the last axis"
        )


def _checked_axis(channel_axis: Any, images: Array, ndim: int) -> int:
    if images.ndim <= ndim:
        least = ("three", "four")[ndim - 2]
        raise ValueError(f"with channel_axis, images need {least} axes or more, not the shape {images.shape}")
    return whole_number(channel_axis, "channel_axis", -images.ndim, images.ndim - 1) % int(images.ndim)


def _checked_mask(mask: Any, images: Array, axis: int | None, ndim: int) -> Array:
    """Return the mask in the images' shape and on their device. One for all channels stays without their ``axis``."""
    has_channels = axis is not None and getattr(mask, "ndim", 0) == images.ndim
    mask = as_array(mask, axis if has_channels else None, ndim, holds_labels=True)
    xp = array_module(images)
    if isinstance(mask, np.ma.MaskedArray):
        mask = mask.filled(0)
    if mask.dtype.kind not in "biuf":
        raise TypeError(f"a mask must hold booleans or real numbers, not {mask.dtype}")
    if mask.dtype.kind == "f":
        mask = abs(mask) > 0  # so that NaN is outside
    with on_device_of(images):
        mask = to_module(xp, mask if array_module(mask) is not np or xp is np else mask != 0)
    if mask.shape == images.shape:
        return mask
    shared = axis is not None and mask.ndim < images.ndim
    try:
        return xp.broadcast_to(mask, [n for k, n in enumerate(images.shape) if not (shared and k == axis)])
    except ValueError:
        message = f"a mask of shape {mask.shape} does not fit images of shape {images.shape}"
        raise ValueError(message) from None


def to_batch(images: Any, mask: Any = None, channel_axis: int | None = None, ndim: int = 2) -> ImageBatch:
    """Check images of shape (..., *space), or with a channel axis anywhere, and their mask. Masked arrays end here."""
    mask = aligned_with(mask, images, channel_axis, ndim)
    images = _checked(images, channel_axis, ndim)
    axis = None if channel_axis is None else _checked_axis(channel_axis, images, ndim)
    if axis is None:
        _check_no_channels(images, ndim)
    mask = None if mask is None else _checked_mask(mask, images, axis, ndim)
    if axis is not None:
        xp = array_module(images)
        mask = xp.moveaxis(mask, axis, -ndim - 1) if mask is not None and mask.ndim == images.ndim else mask
        images = xp.moveaxis(images, axis, -ndim - 1)
    data = images.data if isinstance(images, np.ma.MaskedArray) else images
    batch = (ImageBatch.of_planes if axis is None else ImageBatch)(data, mask, unit_geometry(ndim))
    if not np.ma.is_masked(images):
        return batch
    inside = ~np.ma.getmaskarray(images)
    if axis is None:
        return batch.within(inside)
    return ImageBatch(data, inside if mask is None else inside & (batch.channel_masks != 0), batch.geometry)


def to_planes(images: Any, mask: Any, channel_axis: int | None, ndim: int) -> ImageBatch:
    """Return what `to_batch` does, but with the channels as images along the last axis of the batch."""
    batch = to_batch(images, mask, channel_axis, ndim)
    return batch if channel_axis is None else batch.channels_as_images()


def axis_in_sample(channel_axis: Any, ndim: int) -> int | None:
    """Return a transformer's channel axis counted from the end. It may be given with the samples' axis, or without."""
    if channel_axis is None:
        return None
    axis = whole_number(channel_axis, "channel_axis", -ndim - 1, ndim + 1)
    if 2 <= axis < ndim:
        raise ValueError(f"channel_axis={axis} could count the samples' axis or not; count it from the end")
    return axis if axis < 0 else -ndim - 1 if axis < 2 else -1


def one_image(image: Any, mask: Any, channel_axis: int | None, ndim: int) -> ImageBatch:
    batch = to_batch(image, mask, channel_axis, ndim)
    if batch.batch_shape:
        raise ValueError(f"expected one image of the shape ({SHAPES[ndim]}), not {np.shape(image)}")
    return batch


def is_list(samples: Any) -> bool:
    return isinstance(samples, list | tuple) or getattr(samples, "dtype", None) == np.dtype(object)


def listed_images(
    samples: Iterable[Any], signals: bool, channel_axis: int | None, ndim: int
) -> list[ImageBatch]:
    """Return each image of a list as a batch of its own. With ``signals``, a 1-D array is an image of one row."""
    images = []
    for image in (as_array(sample, channel_axis, ndim) for sample in samples):
        if channel_axis is not None:
            images.append(one_image(image, None, channel_axis, ndim))
            continue
        if image.ndim != ndim and not (signals and image.ndim == 1):
            message = f"each image of a list must have the shape ({SHAPES[ndim]}), not {image.shape}"
            hint = "convert colour to grey first (gputex.read_image does), or give channel_axis; or for volumes, ndim=3"
            raise ValueError(f"{message}; {hint}" if image.ndim == 3 else message)
        images.append(to_batch(image[(None,) * (ndim - image.ndim)], ndim=ndim))
    if not images:
        raise ValueError("the batch is empty: there are no images in the list")
    if all(image.xp is np for image in images):
        return images
    with on_device_of(images[0].data):  # those that are elsewhere join the first
        return [image.on(images[0].xp) for image in images]
