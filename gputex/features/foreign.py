"""Images that other libraries hold: Pillow's, PyTorch's and xarray's. None of those is imported here."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from gputex.core.arrays import array_module, to_host
from gputex.core.errors import InputError

_AXES_OF_SPACE = (
    {"z", "depth", "slice"},
    {"y", "lat", "latitude", "row", "rows", "height"},
    {"x", "lon", "longitude", "col", "cols", "column", "columns", "width"},
)
_NODATA_KEYS = ("_FillValue", "nodata")


def is_pillow_image(image: Any) -> bool:
    return hasattr(image, "getbands") and hasattr(image, "convert")


def is_data_array(image: Any) -> bool:
    return all(hasattr(image, name) for name in ("dims", "coords", "attrs", "values"))


def _as_shown(image: Any, with_channels: bool) -> np.ndarray:
    """Return a Pillow image as it looks. A palette of greys gives those, unless channels are expected."""
    is_keyed = image.mode in ("L", "RGB") and "transparency" in image.info
    if image.mode not in ("P", "PA", "LA", "RGBA") and not is_keyed:
        return np.asarray(image)
    shown = np.asarray(image.convert("RGBA"))
    values = shown[..., :3]
    hidden = np.dstack([shown[..., 3] == 0] * 3)
    is_grey_palette = image.mode[0] == "P" and not with_channels and (values == values[..., :1]).all()
    if image.mode[0] == "L" or is_grey_palette:
        values, hidden = values[..., 0], hidden[..., 0]
    return np.ma.MaskedArray(values, hidden) if hidden.any() else values


def _channel_name(image: Any, channel_axis: int | None) -> Any:
    """Return the name of a DataArray's axis of channels. None if it has none; a wrong axis is refused elsewhere."""
    is_axis = isinstance(channel_axis, int | np.integer) and -image.ndim <= channel_axis < image.ndim
    return image.dims[channel_axis] if is_axis else None


def _axes_in_order(image: Any, channel_axis: int | None, ndim: int) -> list[Any]:
    """Return a DataArray's axes with z, y and x last, if their names tell them. The channels keep their place."""
    channel = _channel_name(image, channel_axis)
    others = [name for name in image.dims if name != channel]
    space = [name for known in _AXES_OF_SPACE[-ndim:] for name in others if str(name).lower() in known]
    if len(space) != ndim:
        return list(image.dims)
    order = [*(name for name in others if name not in space), *space]
    if channel is not None:
        order.insert(image.dims.index(channel), channel)
    return order


def named_channel_axis(image: Any, usual: int, ndim: int) -> int:
    """Return the one axis of a DataArray that is not named as one of space, counted from the end; or else ``usual``."""
    dims = image.dims if is_data_array(image) else ()
    others = [
        k
        for k, name in enumerate(dims)
        if not any(str(name).lower() in known for known in _AXES_OF_SPACE[-ndim:])
    ]
    return others[0] - len(dims) if len(others) == 1 else usual


def _check_same_places(mask: Any, image: Any) -> None:
    for name in set(mask.dims) & set(mask.coords) & set(image.coords):
        own, wanted = mask[name].values, image[name].values
        if own.shape != wanted.shape or len(own) < 2:
            continue
        are_numbers = own.dtype.kind in "iuf" and wanted.dtype.kind in "iuf"
        step = np.abs(np.diff(wanted.astype(float))).min() if are_numbers else 0
        if not (np.allclose(own, wanted, rtol=0, atol=step / 2) if step else np.array_equal(own, wanted)):
            raise InputError(
                f"the image and what marks its pixels have different coordinates along {name!r}; "
                "bring them together with reindex_like"
            )


def aligned_with(mask: Any, image: Any, channel_axis: int | None, ndim: int) -> Any:
    """Return a mask, or labels, with the axes in the order in which `unwrapped` gives those of the image."""
    if mask is None or not is_data_array(image):
        return mask
    order = _axes_in_order(image, channel_axis, ndim)
    channel = _channel_name(image, channel_axis)
    if not (is_data_array(mask) and set(mask.dims) <= set(order)):
        values = unwrapped(mask, None, ndim, holds_labels=True)
        space = [name for name in order if name != channel][-ndim:]
        axes = [name for name in image.dims if name in space or np.ndim(values) == image.ndim]
        if order == list(image.dims) or np.ndim(values) != len(axes):
            return values
        mask = type(image)(values.filled(0) if np.ma.isMaskedArray(values) else values, dims=axes)
    _check_same_places(mask, image)
    order = [name for name in order if name != channel or name in mask.dims]
    lacking = [name for name in order if name not in mask.dims]
    return _without_nodata(mask.expand_dims(lacking).transpose(*order))


def _without_nodata(image: Any) -> Any:
    values = image.values if array_module(image.data) is np else image.data
    fills = [image.attrs[key] for key in _NODATA_KEYS if image.attrs.get(key) is not None]
    if not fills:
        return values
    values = to_host(values)
    # A float32 array holds its fill value only to its own precision.
    missing = np.isin(values, np.asarray(fills, values.dtype if values.dtype.kind == "f" else None))
    return np.ma.MaskedArray(values, missing) if missing.any() else values


def unwrapped(image: Any, channel_axis: int | None, ndim: int, *, holds_labels: bool) -> Any:
    """Return the array that another library's image stands for, and anything else as it is.

    Where it ``holds_labels``, a palette's indices are the labels.
    """
    if isinstance(image, str | os.PathLike):
        path = os.fspath(image)
        raise TypeError(f"{path!r} is a path, but this takes arrays; gputex.read_image reads the file")
    if is_pillow_image(image):
        return np.asarray(image) if holds_labels else _as_shown(image, channel_axis is not None)
    if is_data_array(image):
        return _without_nodata(image.transpose(*_axes_in_order(image, channel_axis, ndim)))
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
    channel = _channel_name(image, channel_axis)
    ndim = image.ndim - (channel is not None)
    space = [name for name in _axes_in_order(image, channel_axis, ndim) if name != channel]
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
