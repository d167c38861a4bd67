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

from gputex.core.arrays import Array, depth_of
from gputex.core.batch import Box

from .source import Colours, Decoder, Georeference, ImageError, ImageSource, Stored, explained, open_regular
from .stacking import calibrated, check_ends, read_into
from .suffixes import files_of

_opening = threading.Lock()


def quietly_opened(name: str, *args: Any, **keywords: Any) -> Any:
    """Many rasters have nodata or RPCs but no transform, which is no cause for rasterio's warning."""
    with _opening, warnings.catch_warnings():  # the filters are shared by all threads
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        return rasterio.open(name, *args, **keywords)


@dataclass(frozen=True)
class Raster:
    """It is opened anew for each read, so that GDAL's cache never holds more than one box."""

    name: str
    driver: str
    """Always named: left to choose, GDAL would also open files that refer to other files and hosts."""

    @classmethod
    def at(cls, path: Path, driver: str, prefix: str = "") -> Self:
        """GDAL opens a side-car mask with any driver, so one that is no TIFF could lead it to other files."""
        for side_car in [*files_of(path)[1:], *filter(Path.exists, [path.with_suffix(".prj")])]:
            with open_regular(side_car) as file:
                if side_car.suffix.lower() == ".msk" and not re.match(rb"II[*+]\0|MM\0[*+]", file.read(4)):
                    raise ImageError(f"its side-car {side_car.name} is no TIFF file; remove it")
        return cls(f"{prefix}{path.absolute()}", driver)

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Without a list of the folder, GDAL finds side-cars only under the names that `at` has checked."""
        with (
            rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN=True),
            quietly_opened(self.name, driver=self.driver) as dataset,
        ):
            yield dataset

    def georeference(self) -> Georeference | None:
        with explained(), self.open() as dataset:
            (points, points_crs), transform = dataset.gcps, _transform(dataset)
            if transform is None and not points and dataset.rpcs is None:
                return None
            crs = points_crs if points and transform is None else dataset.crs
            is_point = dataset.tags().get("AREA_OR_POINT") == "Point"
            return Georeference(transform, crs, points if transform is None else [], dataset.rpcs, is_point)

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
        """A picture that keeps its own decoder, with the mask and the place that its side-car files give."""

        def decode(box: Box | None, channels: Sequence[int]) -> Stored:
            samples = source.decode(box, channels).samples
            with self.open() as dataset:
                # GDAL may have one band for a picture that the decoder expands to colour.
                bands = [min(channel, dataset.count - 1) for channel in channels]
                valid = _valid(
                    dataset, box and Window.from_slices(*box), samples, bands, source.colours.alphas
                )
                return Stored(samples, valid)

        return self.placing(replace(source, decode=decode))

    def placing(self, source: ImageSource, may_be_scaled: bool = True) -> ImageSource:
        """The picture with this raster's place, spacing, scale and offset."""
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


def _valid(
    dataset: Any, window: Any, samples: Array, channels: Sequence[int], alphas: Sequence[int]
) -> Array | None:
    """Where each of the channels has data. An alpha that is read with others has none of its own."""
    measured = [k for k, channel in enumerate(channels) if channel not in alphas] or range(len(channels))
    all_flags, nodatas = dataset.mask_flag_enums, dataset.nodatavals
    masked = [k for k in measured if not {MaskFlags.all_valid, MaskFlags.alpha} & set(all_flags[channels[k]])]
    if not masked:
        return None
    valid = np.zeros(samples.shape, bool)
    valid[list(measured)] = True
    for k in masked:
        flags, nodata = all_flags[channels[k]], nodatas[channels[k]]
        valid[k] = dataset.read_masks(channels[k] + 1, window=window) != 0
        if nodata is not None and MaskFlags.nodata not in flags:  # GDAL lets a mask replace the nodata value
            with np.errstate(over="ignore"):
                valid[k] &= samples[k] != nodata
    return (
        valid[measured[0]] if all(np.array_equal(valid[k], valid[measured[0]]) for k in measured) else valid
    )


def _colours(dataset: Any) -> Colours:
    alphas = tuple(k for k, kind in enumerate(dataset.colorinterp) if kind == ColorInterp.alpha)
    visible = [kind for kind in dataset.colorinterp if kind != ColorInterp.alpha]
    if len(visible) == 1:
        return Colours("grey", dataset.count, alphas)
    is_rgb = visible == [ColorInterp.red, ColorInterp.green, ColorInterp.blue]
    return Colours("rgb" if is_rgb else "other", dataset.count, alphas)


def source_of(path: Path, driver: str) -> ImageSource:
    """The one picture of a format that rasterio alone reads."""
    raster = Raster.at(path, driver)
    with raster.open() as dataset:
        if dataset.dtypes[0].startswith("complex"):
            raise ImageError("its samples are complex, and so have no grey order")
        colours, dtype, shape = _colours(dataset), np.dtype(dataset.dtypes[0]), dataset.shape
        described = dataset.tags(ns="ENVI")
    if driver in ("ENVI", "EHdr"):  # GDAL would give zeros for what is missing
        size = int(described.get("header_offset", 0)) + math.prod(shape) * colours.samples * dtype.itemsize
        is_compressed = described.get("file_compression") == "1"
        with gzip.open(path) if is_compressed else path.open("rb") as stream:
            read_into(stream, size - 1, np.empty(1, np.uint8))
            if is_compressed:
                check_ends(stream)
    decode = raster.decoder(colours.alphas)
    source = ImageSource(
        (path,), shape, depth_of(dtype), colours, decode, windowed=True, labels=raster.labels
    )
    return raster.placing(source)
