"""Georeferenced rasters, through rasterio. Only they import this module, since GDAL is slow to load."""

import gzip
import math
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from gputex.core.arrays import depth_of
from gputex.core.batch import Box

from .source import Colours, Decoder, Georeference, ImageError, ImageSource, Stored, explained, open_regular
from .stacking import calibrated, check_ends, read_into
from .suffixes import files_of

_opening = threading.Lock()
_FROM_EARTHS_CENTRE = "EPSG:4978"
_NEARLY_TRUE = 0.01


def quietly_opened(name: str, *args: Any, **keywords: Any) -> Any:
    """Open a raster without rasterio's warning of a missing transform, since many have only nodata or RPCs."""
    with _opening, warnings.catch_warnings():  # the filters are shared by all threads
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        return rasterio.open(name, *args, **keywords)


@dataclass(frozen=True)
class Raster:
    """A file that GDAL reads. It is opened anew for each read, so that GDAL's cache never holds more than one box."""

    name: str
    driver: str
    """The driver is always named: left to choose, GDAL would also open files that refer to other files and hosts."""

    @classmethod
    def at(cls, path: Path, driver: str, prefix: str = "") -> Self:
        """Return a file's raster. GDAL opens a side-car mask with any driver, so refuse one that is no TIFF file.

        Such a mask could lead GDAL to other files.
        """
        for side_car in [*files_of(path)[1:], *filter(Path.exists, [path.with_suffix(".prj")])]:
            with open_regular(side_car) as file:
                if side_car.suffix.lower() == ".msk" and not re.match(rb"II[*+]\0|MM\0[*+]", file.read(4)):
                    raise ImageError(f"its side-car {side_car.name} is no TIFF file; remove it")
        return cls(f"{prefix}{path.absolute()}", driver)

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Open the dataset. GDAL may not list the folder, so it finds only the side-cars that `at` has checked."""
        with (
            rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN=True),
            quietly_opened(self.name, driver=self.driver) as dataset,
        ):
            yield dataset

    def georeference(self) -> Georeference | None:
        with explained(), self.open() as dataset:
            points, points_crs = dataset.gcps
            transform = _transform(dataset)
            if transform is None and not points and dataset.rpcs is None:
                return None
            crs = points_crs if points and transform is None else dataset.crs
            is_point = dataset.tags().get("AREA_OR_POINT") == "Point"
            scale = _ground_scale(transform, crs, dataset.shape)
            return Georeference(
                transform, crs, points if transform is None else [], dataset.rpcs, is_point, *scale
            )

    def labels(self) -> Sequence[str | None]:
        with explained(), self.open() as dataset:
            return tuple(dataset.descriptions)

    def decoder(self, alphas: Sequence[int]) -> Decoder:
        def decode(box: Box | None, channels: Sequence[int]) -> Stored:
            window = box and Window.from_slices(*box)
            with self.open() as dataset:
                samples = dataset.read([channel + 1 for channel in channels], window=window)
                return Stored(samples, _valid(dataset, window, samples, channels, alphas))

        return decode

    def describing(self, source: ImageSource) -> ImageSource:
        """Return the source with the mask and the place that its side-car files give. It keeps its own decoder."""

        def decode(box: Box | None, channels: Sequence[int]) -> Stored:
            samples = source.decode(box, channels).samples
            with self.open() as dataset:
                # GDAL may have one band for a picture that the decoder expands to colour.
                bands = [min(channel, dataset.count - 1) for channel in channels]
                window = box and Window.from_slices(*box)
                return Stored(samples, _valid(dataset, window, samples, bands, source.colours.alphas))

        return self.placing(replace(source, decode=decode))

    def placing(self, source: ImageSource, may_be_scaled: bool = True) -> ImageSource:
        """Return the source with this raster's place, spacing, scale and offset."""
        if may_be_scaled:
            with explained(), self.open() as dataset:
                lines = list(zip(dataset.scales, dataset.offsets, strict=True))
            source = calibrated(source, [lines[k % len(lines)] for k in range(source.samples)])
        georeference = cache(self.georeference)

        def spacing() -> Sequence[float | None]:
            place = georeference()
            return (place and place.spacing()) or source.stored_spacing()

        return replace(source, georeference=georeference, stored_spacing=spacing)


def _transform(dataset: Any) -> Any:
    return None if dataset.transform.is_identity else dataset.transform


def _ground_scale(transform: Any, crs: Any, shape: tuple[int, ...]) -> tuple[float, bool]:
    """Return a raster's `Georeference.ground_scale` and ``has_one_scale``. A map that is nearly true counts as true."""
    if transform is None or not (crs and crs.is_projected) or "Transverse_Mercator" in crs.to_wkt():
        return 1.0, True
    from rasterio.warp import transform as projected

    height, width = shape
    places = [(width / 2, height / 2), (0, 0), (width, 0), (0, height), (width, height)]
    corners = [
        transform * (x + right, y + down) for x, y in places for right, down in [(0, 0), (1, 0), (0, 1)]
    ]
    try:
        in_space = projected(crs, _FROM_EARTHS_CENTRE, *zip(*corners, strict=True), zs=[0] * len(corners))
    except (
        Exception
    ):  # a map of another planet, or with corners beside the globe; rasterio's class is private
        return 1.0, True
    first, right, down = np.transpose(in_space).reshape(-1, 3, 3).swapaxes(0, 1)
    on_map = abs(transform.determinant) * crs.linear_units_factor[1] ** 2
    scales = np.sqrt(np.linalg.norm(np.cross(right - first, down - first), axis=1) / on_map)
    if not np.isfinite(scales).all():
        return 1.0, True
    return float(scales[0]) if abs(scales[0] - 1) > _NEARLY_TRUE else 1.0, bool(
        np.ptp(scales) < 2 * _NEARLY_TRUE * scales[0]
    )


def _valid(
    dataset: Any, window: Any, samples: np.ndarray, channels: Sequence[int], alphas: Sequence[int]
) -> np.ndarray | None:
    """Return where the channels have data; None for everywhere. An alpha that is read with others counts for none."""
    measured = [k for k, channel in enumerate(channels) if channel not in alphas] or range(len(channels))
    all_flags = dataset.mask_flag_enums
    nodatas = dataset.nodatavals
    masked = [k for k in measured if not {MaskFlags.all_valid, MaskFlags.alpha} & set(all_flags[channels[k]])]
    if not masked:
        return None
    valid = np.zeros(samples.shape, bool)
    valid[list(measured)] = True
    for k in masked:
        flags = all_flags[channels[k]]
        nodata = nodatas[channels[k]]
        valid[k] = dataset.read_masks(channels[k] + 1, window=window) != 0
        if nodata is not None and MaskFlags.nodata not in flags:  # GDAL lets a mask replace the nodata value
            with np.errstate(over="ignore"):
                valid[k] &= samples[k] != nodata
    first = valid[measured[0]]
    return first if all(np.array_equal(valid[k], first) for k in measured) else valid


def _colours(dataset: Any) -> Colours:
    alphas = tuple(k for k, kind in enumerate(dataset.colorinterp) if kind == ColorInterp.alpha)
    visible = [kind for kind in dataset.colorinterp if kind != ColorInterp.alpha]
    if len(visible) == 1:
        return Colours("grey", dataset.count, alphas)
    is_rgb = visible == [ColorInterp.red, ColorInterp.green, ColorInterp.blue]
    return Colours("rgb" if is_rgb else "other", dataset.count, alphas)


def source_of(path: Path, driver: str) -> ImageSource:
    """Return the one picture of a file whose format only rasterio reads."""
    raster = Raster.at(path, driver)
    with raster.open() as dataset:
        if dataset.dtypes[0].startswith("complex"):
            raise ImageError("its samples are complex, and so have no grey order")
        colours = _colours(dataset)
        dtype = np.dtype(dataset.dtypes[0])
        shape = dataset.shape
        described = dataset.tags(ns="ENVI")
    if driver in ("ENVI", "EHdr"):  # GDAL would give zeros for what is missing
        size = int(described.get("header_offset", 0)) + math.prod(shape) * colours.samples * dtype.itemsize
        is_compressed = described.get("file_compression") == "1"
        with gzip.open(path) if is_compressed else path.open("rb") as stream:
            read_into(stream, size - 1, np.empty(1, np.uint8))
            if is_compressed:
                check_ends(stream)
    decode = raster.decoder(colours.alphas)
    depth = depth_of(dtype)
    source = ImageSource((path,), shape, depth, colours, decode, windowed=True, labels=raster.labels)
    return raster.placing(source)
