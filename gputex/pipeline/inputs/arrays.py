"""Images in memory as the inputs of a job or a model. They are understood as a NumPy file with their pixels is."""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from gputex.core.batch import Box, ImageBatch
from gputex.core.channels import Channel
from gputex.core.errors import InputError
from gputex.core.messages import some
from gputex.features.foreign import is_data_array, is_pillow_image, named_channel_axis
from gputex.features.inputs import SHAPES, as_array, axis_in_sample, is_list, to_batch
from gputex.features.ranges import depth_in
from gputex.io.images.grey import as_grey, find_channels
from gputex.io.images.source import Colours, ImageError, ImageSource, Stored

from .case import Case
from .inventory import Inventory


def _without_booleans(images: ImageBatch) -> ImageBatch:
    """Return booleans as 0 and 255, which is how a file of one bit is read."""
    if images.data.dtype != bool:
        return images
    return ImageBatch(images.data * np.uint8(255), images.mask, images.geometry)


def image_of(array: Any, channel_axis: int, ndim: int) -> ImageBatch:
    """Check one image. It has channels if it has one axis more than its space."""
    if not hasattr(array, "ndim"):
        channel_axis = -1 if is_pillow_image(array) else channel_axis
        array = as_array(array)
    if array.ndim not in (ndim, ndim + 1):
        raise InputError(
            f"an image must have the shape ({SHAPES[ndim]}), or one more axis of channels, "
            f"and not {tuple(array.shape)}"
        )
    axis = axis_in_sample(named_channel_axis(array, channel_axis, ndim), ndim) if array.ndim > ndim else None
    return _without_booleans(to_batch(array, None, axis, ndim))


def batches_of(arrays: Any, channel_axis: int, ndim: int) -> list[ImageBatch]:
    """Check a list of images, each of which is returned on its own; or a stack, which stays one batch."""
    if is_list(arrays):
        if not len(arrays):
            raise InputError("the batch is empty: there are no images in the list")
        return [image_of(array, channel_axis, ndim) for array in arrays]
    axes = np.ndim(arrays)
    arrays = as_array(arrays, None, ndim) if is_data_array(arrays) and axes == ndim + 1 else arrays
    if axes not in (ndim + 1, ndim + 2) or is_pillow_image(arrays):
        raise InputError(
            f"expected a stack (n, {SHAPES[ndim]}) or a list of images, not the shape {np.shape(arrays)}; "
            "pass a single image as [image]"
        )
    if axes == ndim + 1 == 3 and np.shape(arrays)[-1] in (3, 4):
        raise InputError(f"the shape {np.shape(arrays)} looks like one colour image; pass that as [image]")
    axis = axis_in_sample(channel_axis, ndim) if axes == ndim + 2 else None
    return [_without_booleans(to_batch(arrays, None, axis, ndim))]


def each_image(batches: Sequence[ImageBatch]) -> Iterator[ImageBatch]:
    """Yield the single images of what `batches_of` gave."""
    for batch in batches:
        if batch.batch_shape:
            yield from (batch.with_arrays(itemgetter(k)) for k in range(len(batch.data)))
        else:
            yield batch


def source_of(image: ImageBatch, may_be_colour: bool = True) -> ImageSource:
    """Describe an image as the header of a file would. Three channels are red, green and blue, if they may be."""
    image = image.on(np)
    count = image.channel_count
    colours = (
        Colours.plain(count) if count == 1 or (count == 3 and may_be_colour) else Colours("other", count)
    )
    inside = None if image.mask is None else image.mask != 0

    def decode(_: Box | None, channels: Sequence[int]) -> Stored:
        picked = slice(None) if list(channels) == list(range(count)) else list(channels)
        valid = inside[picked] if inside is not None and image.masks_channels_apart else inside
        return Stored(np.asarray(image.data[picked]), valid)

    return ImageSource((Path("array"),), image.size, depth_in(image.data), colours, decode)


def with_channels(batches: Sequence[ImageBatch], channel: Channel, count: int) -> list[ImageBatch]:
    """Return the images with the ``count`` channels that a model takes.

    An image with exactly as many holds them already. Of any other they are taken as they are from a file.
    """
    ready: list[ImageBatch] = []
    for batch in batches:
        if batch.channel_count == count:
            ready.append(batch)
            continue
        try:
            ready += (as_grey(source_of(image), channel).read() for image in each_image([batch]))
        except ImageError as error:
            names = channel if isinstance(channel, tuple) else ["grey" if channel is None else channel]
            raise InputError(
                f"the model takes the {count} channel{'s' * (count > 1)} {some(names)}, "
                f"but an image has {batch.channel_count} along its channel_axis"
            ) from error
    return ready


def inventory_of(sources: Sequence[ImageSource], channel: Channel) -> Inventory:
    """Return a case for each image. Their names sort in the images' order."""
    if channel is None and sources[0].colours.model == "other":
        raise InputError(
            f"the images have {sources[0].samples} channels, which are neither grey nor colour. If they have their "
            "channels first, give channel_axis=0; if they are volumes, volume=True; otherwise give channel"
        )
    takes_all = isinstance(channel, tuple) and len(channel) == sources[0].samples
    numbers = find_channels(sources[0], channel) if takes_all and isinstance(channel, tuple) else []
    if numbers != sorted(numbers):
        raise InputError(
            "an array that has just the channels of a model is taken to hold them in the model's order; "
            "so reorder the arrays themselves, and name their channels in order"
        )
    ndim = len(sources[0].shape)
    names = [f"image {k:0{len(str(len(sources) - 1))}}" for k in range(len(sources))]
    cases = {name: Case(name, ndim=ndim, source=source) for name, source in zip(names, sources, strict=True)}
    return Inventory(path=Path(), cases=cases, ndim=ndim)
