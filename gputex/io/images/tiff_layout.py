"""Which pages of a TIFF file make which pictures: stacks, channels, pyramids, and the other images of slides."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import count as count_from
from itertools import islice
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from gputex.core.batch import Box

from .source import ImageError, check_bands_are_not_last
from .tiff_labels import series_labels, series_spacing
from .tiff_pages import interleaved, is_level_of, samples_of

_SLIDES = {"svs", "qpi", "bif", "philips", "avs"}
_IN_SERIES = {*_SLIDES, "imagej", "ome", "ndpi", "scn", "stk", "fluoview", "sis", "indica"}
_NO_NAME_OF_ITS_OWN = re.compile(r"^(image|series)?[ :]?\d*$|#\d+$|level|resolution", re.IGNORECASE)
_NO_SAMPLE = re.compile(r"(.* - )?(label|macro|thumbnail|overview|preview|map)([ _]image)?", re.IGNORECASE)


class Plane(NamedTuple):
    """The samples that one page holds, or would if it had a directory of its own."""

    read: Callable[[Box | None], np.ndarray]
    """A function that gives the (H, W, samples) values, whole or within a box."""

    directory: int | None = None
    """Where its directory lies in the file, if it has one to itself."""


class PictureLayout(NamedTuple):
    tags: Any
    planes: Sequence[Plane]
    """The plane of each of the picture's layers."""

    bookmark: int = 0
    labels: Callable[[], Sequence[str | None]] = tuple
    stack: tuple[int, ...] = ()
    """A key that the slices of one volume share."""

    spacing: Callable[[], Sequence[float | None]] = lambda: [None]
    """A function that looks up the mm between slices, rows and columns."""

    levels: "Sequence[Callable[[], PictureLayout]]" = ()
    """Functions that give the picture at the reduced levels of its pyramid."""

    hyperstack: np.ndarray | None = None


def layouts(tiff: Any, bookmark: int, partial_series: bool, as_volumes: bool) -> Iterator[PictureLayout]:
    """Yield the layout of each picture. With ``partial_series``, planes that a stack lacks are in other files."""
    if not (has_series(tiff) or (as_volumes and tiff.is_shaped)):
        yield from _page_by_page(tiff, bookmark)
        return
    for number, series in enumerate(_sample_series(tiff)):
        yield from _of_series(series, number, partial_series)


def has_series(tiff: Any) -> bool:
    """Return whether a file's series say more than its pages do. Working them out reads every directory."""
    described = tiff.pages.first.shaped_description or ""
    says_more = re.search(r'"truncated": true|"axes": "[^"]*C', described)
    return bool(says_more or any(getattr(tiff, f"is_{kind}", False) for kind in _IN_SERIES))


def _check_bands(tags: Any, pages: int) -> None:
    if tags.samplesperpixel == 1:
        check_bands_are_not_last(pages, tags.imagelength, tags.imagewidth)


def _directories(tiff: Any) -> Iterator[Any]:
    return map(tiff.pages.get, range(len(tiff.pages)))


def _page_by_page(tiff: Any, bookmark: int) -> Iterator[PictureLayout]:
    _check_bands(tiff.pages.first, len(tiff.pages))
    previous = None
    sizes = cache(lambda: Counter(tags.shape for tags in _directories(tiff) if not tags.is_mask))
    has_full_size = cache(lambda: any(not (tags.is_reduced or tags.is_mask) for tags in _directories(tiff)))

    def is_level(tags: Any, larger: Any) -> bool:
        """Return whether a page reduces a larger one. No level has more pages than the picture that it reduces."""
        return is_level_of(tags, larger) and sizes()[tags.shape] <= sizes()[larger.shape]

    for index in range(bookmark, len(tiff.pages)):
        tags = tiff.pages.get(index)
        is_no_picture = tags.is_mask or (tags.is_reduced and (index or has_full_size()))
        if is_no_picture or (previous is not None and is_level(tags, previous)):
            continue
        previous = tags
        for depth in range(tags.imagedepth):
            plane = Plane(partial(samples_of, tags, depth), tags.offset if tags.imagedepth == 1 else None)
            yield PictureLayout(tags, [plane], 0 if depth else index)


def _whole_slide_views(tiff: Any) -> set[str | None]:
    """Return the names of a Leica file's macro images, which only their covering the whole collection tells."""
    return {
        image.get("name")
        for collection in ElementTree.fromstring(tiff.scn_metadata).iterfind("{*}collection")
        for image in collection.iterfind("{*}image")
        if any(view.get("sizeX") == collection.get("sizeX") for view in image.iterfind("{*}view"))
    }


def _sample_series(tiff: Any) -> list[Any]:
    """Return the series that show the specimen, without thumbnails, labels and the levels of pyramids."""
    if tiff.series[0].kind in _SLIDES:
        return [max(tiff.series, key=lambda series: series.name == "Baseline")]
    overviews = _whole_slide_views(tiff) if tiff.is_scn else set()
    kept: list[Any] = []
    sizes = Counter(series.shape for series in tiff.series)
    for series in tiff.series:
        is_level = (
            kept
            and is_level_of(series.keyframe, kept[-1].keyframe)
            and sizes[series.shape] <= sizes[kept[-1].shape]
            and (not tiff.is_ome or series.name == kept[-1].name or _NO_NAME_OF_ITS_OWN.search(series.name))
        )
        if not (is_level or series.name in overviews or _NO_SAMPLE.fullmatch(series.name)):
            kept.append(series)
    return kept or list(tiff.series[:1])


def _frames(series: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the (pictures, layers) numbers of the planes in a series, and the number of each picture's volume."""
    tags = series.keyframe
    count = series.size // (tags.size // tags.imagedepth)
    _check_bands(tags, count)
    axes = next(k for k in range(series.ndim + 1) if math.prod(series.shape[:k]) == count)
    if {"X", "Y"} & set(series.axes[:axes]):
        advice = "save it with Y and X last"
        raise ImageError(f"its axes are {series.axes}, so its pages are no pictures; {advice}")
    frames = np.arange(count).reshape(series.shape[:axes])
    channel_axis = series.axes[:axes].find("C")
    frames = frames[..., None] if channel_axis < 0 else np.moveaxis(frames, channel_axis, -1)
    others = series.axes[:axes].replace("C", "")
    depth_axis = others.index("Z") if "Z" in others else -2
    volumes = frames.min(axis=(depth_axis, -1), keepdims=True) if others else frames
    return frames.reshape(-1, frames.shape[-1]), np.broadcast_to(volumes, frames.shape)[..., 0].ravel()


def _of_series(series: Any, number: int, partial_series: bool) -> Iterator[PictureLayout]:
    tags = series.keyframe
    mapped = cache(lambda: series.asarray(out="memmap").reshape(-1, tags.shaped[0], *tags.shaped[2:]))

    def from_block(frame: int, box: Box | None) -> np.ndarray:
        return np.array(interleaved(mapped()[frame][(slice(None), *(box or ()))]))

    def plane(frame: int) -> Plane | None:
        if series.is_truncated:  # only the first plane has a directory, and the others follow its pixels
            return Plane(partial(from_block, frame))
        page = series[frame // tags.imagedepth]
        depth = frame % tags.imagedepth
        if page is None and not partial_series:
            raise ImageError(f"plane {frame} of the stack is missing")
        if page is None:
            return None
        return Plane(partial(samples_of, page, depth), page.offset if tags.imagedepth == 1 else None)

    every_frame, volumes = _frames(series)
    labels = cache(lambda: series_labels(series, every_frame))
    spacing = cache(lambda: series_spacing(series))

    def labels_of(layers: list[int]) -> Sequence[str | None]:
        if len(layers) == every_frame.shape[1]:
            return labels()
        return [label for k, label in enumerate(labels()) if k in layers]

    def at_level(level: Any, picture: int) -> PictureLayout:
        return next(islice(_of_series(level, number, partial_series), picture, None))

    pictures = count_from(0)
    lengths = {axis: length for axis, length in zip(series.axes, series.shape, strict=True) if axis in "TZ"}
    hyperstack = None
    if len(lengths) == 2 and math.prod(lengths.values()) == len(volumes):
        hyperstack = (
            np.arange(len(volumes))
            .reshape(*lengths.values())
            .transpose([*lengths].index("T"), [*lengths].index("Z"))
        )
    for frames, volume in zip(every_frame.tolist(), volumes.tolist(), strict=True):
        if planes := [found for frame in frames if (found := plane(frame))]:
            present = [k for k, frame in enumerate(frames) if plane(frame)]
            stack = (number, volume) if len(volumes) > 1 else ()
            picture = next(pictures)
            levels = [partial(at_level, level, picture) for level in series.levels[1:]]
            yield PictureLayout(
                tags, planes, 0, partial(labels_of, present), stack, spacing, levels, hyperstack
            )
