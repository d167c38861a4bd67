"""Images that know their axes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np

from .arrays import Array, Module, array_module, in_native_order, middle_of_largest, to_module
from .blocks import overlap, whole_box
from .spacing import Turn

_CACHED_PIXELS = 1 << 16


def _strips(planes: Array) -> Iterator[Any]:
    """Yield the indices of some rows at a time, so that on the host their temporaries stay in the cache."""
    height = planes.shape[-2]
    step = max(1, _CACHED_PIXELS * height // max(planes.size, 1)) if array_module(planes) is np else height
    return (np.s_[..., top : top + step, :] for top in range(0, height, step))


def _weighted(colours: Array) -> Array:
    total = colours[..., 0, :, :] * np.int32(299)
    total += colours[..., 1, :, :] * np.int32(587)
    total += colours[..., 2, :, :] * np.int32(114)
    return total


def luma_of(colours: Array, *, in_thousandths: bool = False) -> Array:
    """Return the (..., H, W) luma, as float64 or int32 thousandths, of (..., 3, H, W) integers of up to 16 bits."""
    out = array_module(colours).empty(colours[..., 0, :, :].shape, np.int32 if in_thousandths else np.float64)
    for rows in _strips(out):
        out[rows] = _weighted(colours[rows]) if in_thousandths else _weighted(colours[rows]) / 1000
    return out


def are_all_grey(colours: Array) -> bool:
    """Return whether the three channels of (3, H, W) are equal. One pixel settles it for most colour pictures."""
    middle = colours[:, colours.shape[1] // 2, colours.shape[2] // 2].tolist()
    return min(middle) == max(middle) and all(
        (colours[rows][1:] == colours[rows][0]).all() for rows in _strips(colours)
    )


def thousandths_of(planes: np.ndarray) -> np.ndarray | None:
    """Return float64 planes as int32 thousandths if they hold only whole ones, as a luma does; or else None."""
    out = np.empty(planes.shape, np.int32)
    for rows in (np.s_[..., :1, :8], *_strips(planes)):
        with np.errstate(invalid="ignore", over="ignore"):
            out[rows] = np.rint(planes[rows] * 1000)
        if not (out[rows] / 1000 == planes[rows]).all():
            return None
    return out


Box: TypeAlias = tuple[slice, ...]
"""A slice for each axis of space."""


@dataclass(frozen=True)
class Geometry:
    """The size of an image's pixels. Where a file lies in the world is a matter for its reader and its maps."""

    spacing: tuple[float, ...] = (1.0, 1.0)
    """The distance between pixels along each axis of space: in mm if it is known, and otherwise 1."""

    @property
    def ndim(self) -> int:
        return len(self.spacing)

    def scaled(self, factor: float) -> "Geometry":
        return Geometry(tuple(factor * length for length in self.spacing))


_PLAIN_PIXELS = Geometry()


def unit_geometry(ndim: int) -> Geometry:
    return _PLAIN_PIXELS if ndim == 2 else Geometry((1.0,) * ndim)


@dataclass(frozen=True)
class ImageBatch:
    """Images of one size, on the host or on a device, in any memory layout.

    The batch may have any number of axes, so that the tiles of a map can stay a view. One image has none.
    """

    data: Array
    """The pixels, as (*batch, channels, *space)."""

    mask: Array | None = None
    """Non-zero is inside. It is (*batch, *space), or the data's shape if channels differ, and lies with the data."""

    geometry: Geometry = _PLAIN_PIXELS

    as_luma: bool = False
    """Whether the channels are red, green and blue that stand for their luma. They are mixed where it is needed."""

    @classmethod
    def of_planes(cls, planes: Array, mask: Array | None = None, geometry: Geometry = _PLAIN_PIXELS) -> Self:
        """Return images of one channel from a (*batch, *space) array."""
        return cls(planes[(..., None, *_everything(geometry.ndim))], mask, geometry)

    @property
    def planes(self) -> Array:
        """The luma, or else the first channel, as (*batch, *space)."""
        return luma_of(self.data) if self.as_luma else self.data[(..., 0, *_everything(self.geometry.ndim))]

    @property
    def channel_planes(self) -> Array:
        """The pixels of a single image as (channels, *space), in which a luma is one channel."""
        return self.planes[None] if self.as_luma else self.data

    @property
    def size(self) -> tuple[int, ...]:
        return tuple(self.data.shape[-len(self.geometry.spacing) :])

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape[: -len(self.geometry.spacing) - 1])

    @property
    def xp(self) -> Module:
        return array_module(self.data)

    @property
    def channel_count(self) -> int:
        return 1 if self.as_luma else int(self.data.shape[-self.geometry.ndim - 1])

    @property
    def masks_channels_apart(self) -> bool:
        return self.mask is not None and self.mask.ndim == self.data.ndim

    @property
    def channel_masks(self) -> Array | None:
        """A view of the mask as (*batch, channels, *space)."""
        if self.mask is None or self.masks_channels_apart:
            return self.mask
        masks = self._with_channel_axis(self.mask)
        if masks.shape == self.data.shape:
            return masks
        return self.xp.broadcast_to(masks, (*self.batch_shape, self.channel_count, *self.size))

    def _with_channel_axis(self, planes: Array) -> Array:
        return planes[(..., None, *_everything(self.geometry.ndim))]

    def channel(self, place: int) -> "ImageBatch":
        """Return a view of one channel, with that channel's mask."""
        if self.channel_count == 1 and not self.masks_channels_apart:
            return self
        index = (..., place, *_everything(self.geometry.ndim))
        mask = self.mask[index] if self.mask is not None and self.masks_channels_apart else self.mask
        return ImageBatch.of_planes(self.data[index], mask, self.geometry)

    def each_channel(self) -> list["ImageBatch"]:
        return [self.channel(place) for place in range(self.channel_count)]

    def channels_as_images(self) -> "ImageBatch":
        """Return a view in which the channels are the last axis of the batch."""
        return ImageBatch.of_planes(self.data, self.channel_masks, self.geometry)

    def cropped(self, box: Box) -> "ImageBatch":
        mask = None if self.mask is None else self.mask[(..., *box)]
        return ImageBatch(self.data[(..., *box)], mask, self.geometry, self.as_luma)

    def within(self, inside: Array) -> "ImageBatch":
        """Return these images with their mask narrowed to where the booleans ``inside`` are true."""
        inside = self._with_channel_axis(inside) if self.masks_channels_apart else inside
        mask = inside if self.mask is None else inside & (self.mask != 0)
        return ImageBatch(self.data, mask, self.geometry, self.as_luma)

    def with_arrays(self, change: Callable[[Array], Array]) -> "ImageBatch":
        """Return these images with ``change`` applied to the data and to the mask."""
        mask = None if self.mask is None else change(self.mask)
        return ImageBatch(change(self.data), mask, self.geometry, self.as_luma)

    def turned(self, turn: Turn) -> "ImageBatch":
        """Return a view with the axes of space permuted and flipped, and with the spacing in the new order."""
        if not turn.order:
            return self
        spacing = tuple(self.geometry.spacing[axis] for axis in turn.order)
        return replace(self.with_arrays(turn), geometry=Geometry(spacing))

    def on(self, xp: Module) -> "ImageBatch":
        """Return these images on the host or on the current GPU. Long doubles, which no GPU has, stay on the host."""
        if self.data.dtype.itemsize > 8:
            return self
        return self.with_arrays(lambda array: to_module(xp, in_native_order(array)))

    @property
    def layout(self) -> tuple[Any, ...]:
        """What images must share to be stacked, besides their size."""
        return self.data.dtype, self.data.shape[-self.geometry.ndim - 1], self.as_luma


def _everything(axes: int) -> Box:
    return (slice(None),) * axes


def stacked(images: Sequence[ImageBatch], size: tuple[int, ...]) -> ImageBatch:
    """Return single images of one `ImageBatch.layout` as a batch of this size, padded with masked pixels.

    If the images differ in their spacing, the batch has none.
    """
    first = images[0]
    xp = first.xp
    shape = (len(first.data), *size)
    if len(images) == 1 and first.size == size:
        return first.with_arrays(lambda array: array[None])
    geometry = first.geometry
    if any(image.geometry.spacing != geometry.spacing for image in images):
        geometry = unit_geometry(geometry.ndim)
    if all(image.mask is None and image.data.shape == shape for image in images):
        # Interleaved colours stay so, which makes this a plain copy.
        data = xp.concatenate([image.data[None] for image in images])
        return ImageBatch(data, None, geometry, first.as_luma)
    data = xp.zeros_like(first.data, shape=(len(images), *shape), order="C")
    apart = any(image.masks_channels_apart for image in images)
    mask = xp.zeros((len(images), *(shape if apart else size)), bool)
    for k, image in enumerate(images):
        index = (k, ..., *map(slice, image.size))
        data[index] = image.data
        mask[index] = True if image.mask is None else image.mask
    return ImageBatch(data, mask, geometry, first.as_luma)


def with_nan(images: ImageBatch) -> Array:
    """Return float64 planes for a picture, with NaN outside the mask. Several channels give their mean."""
    if images.channel_count > 1 or images.masks_channels_apart:
        return sum(map(with_nan, images.each_channel())) / images.channel_count
    planes = images.planes.astype(np.float64)
    return planes if images.mask is None else images.xp.where(images.mask, planes, np.nan)


def has_data(image: ImageBatch) -> np.ndarray:
    """Return a mask of the pixels of one image on the host that have data in every channel."""
    if image.mask is None and image.data.dtype.kind != "f":
        return np.ones(image.size, bool)
    return np.asarray(~np.isnan(with_nan(image)))


def joined_channels(channels: Sequence[ImageBatch]) -> ImageBatch:
    """Join single images of one channel each, on the host, into one image with those channels."""
    masks = [channel.mask for channel in channels]
    if any(mask is not masks[0] for mask in masks):
        masks[0] = np.stack([np.ones(channels[0].size, bool) if mask is None else mask for mask in masks])
    return ImageBatch(np.stack([channel.planes for channel in channels]), masks[0], channels[0].geometry)


def fullest_slice(volume: ImageBatch) -> ImageBatch:
    """Return the slice of a host volume with the most inside its mask, for a picture. Of ties, take the middle one."""
    masks = volume.channel_masks
    inside = np.ones(volume.size[0]) if masks is None else np.count_nonzero(masks, axis=(0, 2, 3))
    number = middle_of_largest(inside)
    return replace(volume.with_arrays(lambda array: array[..., number, :, :]), geometry=_PLAIN_PIXELS)


def read_mirrored(read: Callable[[Box], ImageBatch], shape: Sequence[int], box: Box) -> ImageBatch:
    """Read a box that may reach beyond the edges of an image of this shape, which is mirrored there."""
    if overlap(box, whole_box(shape)) == box:
        return read(box)
    lines = []
    for part, length in zip(box, shape, strict=True):
        wrapped = np.arange(part.start, part.stop) % (2 * length)
        lines.append(np.minimum(wrapped, 2 * length - 1 - wrapped))
    image = read(tuple(slice(int(places.min()), int(places.max()) + 1) for places in lines))
    for axis, places in enumerate(lines, -len(lines)):
        image = image.with_arrays(partial(np.take, indices=places - places.min(), axis=axis))
    return image
