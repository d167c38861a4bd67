"""Images that other libraries hold: Pillow's, PyTorch's and xarray's. None of those is imported here."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from gputex.core.errors import InputError

_DOWN = {"y", "lat", "latitude", "row", "rows", "height"}
_ACROSS = {"x", "lon", "longitude", "col", "cols", "column", "columns", "width"}
_IN_A_PLANE = _DOWN | _ACROSS
_IN_A_VOLUME = _IN_A_PLANE | {"z", "depth", "slice"}
_NODATA_KEYS = ("_FillValue", "nodata")


def is_pillow_image(image: Any) -> bool:
    return hasattr(image, "getbands") and hasattr(image, "convert")


def is_data_array(image: Any) -> bool:
    return all(hasattr(image, name) for name in ("dims", "coords", "attrs", "values"))


def _as_shown(image: Any) -> np.ndarray:
    """Return a Pillow image as it looks. A palette gives its colours, or its greys if it has only those."""
    if image.mode not in ("P", "PA", "LA"):
        return np.asarray(image)
    red, green, blue, alpha = np.asarray(image.convert("RGBA")).transpose(2, 0, 1)
    is_grey = np.array_equal(red, green) and np.array_equal(red, blue)
    values, hidden = (
        (red, alpha == 0) if is_grey else (np.dstack([red, green, blue]), np.dstack([alpha == 0] * 3))
    )
    return np.ma.MaskedArray(values, hidden) if hidden.any() else values


def _with_space_last(image: Any, channel_axis: int | None, ndim: int) -> Any:
    """Return a DataArray with its axes of space last, as far as their names tell. Channels are not moved."""
    known = _IN_A_PLANE if ndim == 2 else _IN_A_VOLUME
    space = [name for name in image.dims if str(name).lower() in known]
    others = [name for k, name in enumerate(image.dims) if channel_axis not in (k, k - image.ndim)]
    if len(space) != ndim or others[-ndim:] == space:
        return image
    if channel_axis is not None:
        raise InputError(
            f"with the axes {image.dims} and channel_axis={channel_axis}, {others[-ndim:]} would be taken for "
            f"space; transpose the array so that {space} come after all but the channels"
        )
    return image.transpose(..., *space)


def _without_nodata(image: Any) -> Any:
    values = image.data if hasattr(image.data, "device") and hasattr(image.data, "get") else image.values
    fills = [image.attrs[key] for key in _NODATA_KEYS if image.attrs.get(key) is not None]
    if not fills:
        return values
    values = values if isinstance(values, np.ndarray) else values.get()
    # A float32 array holds its fill value only to its own precision.
    missing = np.isin(values, np.asarray(fills, values.dtype if values.dtype.kind == "f" else None))
    return np.ma.MaskedArray(values, missing) if missing.any() else values


def unwrapped(image: Any, channel_axis: int | None, ndim: int, *, holds_labels: bool) -> Any:
    """Return the array that another library's image stands for, and anything else as it is.

    Where it ``holds_labels``, a palette's indices are the labels.
    """
    if isinstance(image, str | os.PathLike):
        raise TypeError(
            f"{os.fspath(image)!r} is a path, but this takes arrays; gputex.read_image reads the file"
        )
    if is_pillow_image(image):
        return np.asarray(image) if holds_labels else _as_shown(image)
    if is_data_array(image):
        return _without_nodata(_with_space_last(image, channel_axis, ndim))
    if hasattr(image, "detach") and hasattr(image, "cpu"):
        tensor = image.detach().cpu()
        return (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()
    return image


def _centres(along: np.ndarray, count: int, tile: int, stride: int) -> np.ndarray:
    """Return the coordinates of the tiles' centres. Those that are no numbers or dates give way to pixels."""
    if along.dtype.kind != "M":
        along = along.astype(float) if along.dtype.kind in "iuf" else np.arange(len(along))
    starts = np.arange(count) * stride
    before, after = along[starts + (tile - 1) // 2], along[starts + tile // 2]
    return np.asarray(before + (after - before) / 2)


def map_like(
    image: Any, values: Any, names: Sequence[str] | None, channel_axis: int | None, tile: int, stride: int
) -> Any:
    """Return a DataArray's map as a DataArray. Each position has the coordinates of its tile's centre."""
    channel = None if channel_axis is None else image.dims[channel_axis]
    space = [name for name in image.dims if name != channel]
    coordinates = {
        name: (name, _centres(image[name].values, count, tile, stride), image[name].attrs)
        for name, count in zip(space, values.shape, strict=False)
    }
    for name, scalar in image.coords.items():
        if not scalar.ndim:  # such as the CRS, whose stored transform would place the image and not its map
            attributes = {key: value for key, value in scalar.attrs.items() if key != "GeoTransform"}
            coordinates[name] = ((), scalar.values, attributes)
    has_channels = values.ndim == len(space) + 2
    if has_channels and channel in image.coords:
        coordinates[channel] = (channel, image[channel].values, image[channel].attrs)
    if names is not None:
        coordinates["feature"] = ("feature", np.array(names), {})
    return type(image)(values, coordinates, [*space, *[channel] * has_channels, "feature"])
