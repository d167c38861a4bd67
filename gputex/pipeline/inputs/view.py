"""How a job looks at a page: which channels, which level of a pyramid, which part, and on which grid."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from gputex.core.batch import Box, ImageBatch
from gputex.core.channels import Channel
from gputex.core.messages import argument
from gputex.core.omission import NO_MARGINS, Omission
from gputex.core.origin import Origin
from gputex.core.regridding import Regridding
from gputex.core.spacing import NATIVE, ORDERS, TOLERANCE, Resampling, geometric_mean, spacing_in_words
from gputex.io.images.grey import by_known_names
from gputex.io.images.source import (
    MOST_PIXELS,
    ImageError,
    ImageSource,
    check_pixel_limit,
    explained,
)

from .fill import without_value
from .parts import strip_rows

_FOR_A_MINIATURE = 256
_MOST_COARSENING = 100
"""A spacing that is more than so many times a file's own was meant in another unit."""


class Frame(NamedTuple):
    """How a job lays out a page."""

    source: ImageSource
    """The page, or the level of its pyramid that is read."""

    regridding: Regridding | None
    stored_content: Box
    """The part of the source that is neither a data bar nor cropped."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.regridding.shape if self.regridding else self.source.shape

    @property
    def content(self) -> Box:
        return self.regridding.content if self.regridding else self.stored_content

    def strip_rows(self, tile: int) -> int:
        return strip_rows(self.source, tile, self.source.shape[0] / self.shape[0])


class View(NamedTuple):
    """How a job looks at every page."""

    channel: Channel = None
    resampling: Resampling | None = None
    origin: Origin = Origin()
    """The origin of a model's training files, to whose spacing and channels a page is brought."""

    omission: Omission = Omission()
    change: Callable[[str, ImageBatch], ImageBatch] | None = None
    """A function that alters a whole page of the given depth, as a test of invariance does."""

    coarsest: float | None = None
    """The largest pixels, in mm, that a level of a pyramid may have, if nothing is resampled."""

    @property
    def may_resample(self) -> bool:
        return bool(self.origin.spacings or (self.resampling and self.resampling.size))

    @property
    def _needed_spacing(self) -> float | None:
        least = min((low for low, _ in self.origin.spacings), default=self.coarsest)
        return (self.resampling and self.resampling.size) or least

    def unresampled(self) -> "View":
        """Return the view of the stored pixels that this one is resampled from."""
        return self._replace(
            resampling=None, origin=replace(self.origin, spacings=()), coarsest=self._needed_spacing
        )

    def for_page(self, source: ImageSource) -> "View":
        """Return the view with each channel wherever this page keeps the one that a model knows by name."""
        return self._replace(channel=by_known_names(source, self.channel, self.origin.channel_names))

    def frame(self, page: ImageSource) -> Frame:
        source = self._level_of(page) if page.levels else page
        if isinstance(self.omission.nodata, float):
            source = without_value(source, self.omission.nodata)
        content = self.omission.content(page.shape, self.data_bar(page))
        content = box_on_level(content, source) if source.full_size else content
        return Frame(source, self._regridding(source, content), content)

    def data_bar(self, page: ImageSource) -> int:
        """Return the rows of a page that are left out for being its data bar."""
        return 0 if self.omission.crop == NO_MARGINS else page.data_bar()

    def _level_of(self, page: ImageSource) -> ImageSource:
        """Return the smallest level of a pyramid that is fine enough, or refuse one that has too many pixels."""
        with explained():
            levels = [page, *(page.at_level(level()) for level in page.levels)]
        sides = [max(level.spacing() or [math.inf]) for level in levels]
        needed = (self._needed_spacing or 0) * (1 + TOLERANCE)
        chosen = levels[max((k for k, side in enumerate(sides) if side <= needed), default=0)]
        if self.coarsest == math.inf:  # a miniature needs few pixels, but more than the last level may have
            chosen = [page, *(level for level in levels if min(level.shape) >= _FOR_A_MINIATURE)][-1]
        try:
            check_pixel_limit(chosen.shape)
        except ImageError as error:
            small = (
                side
                for level, side in zip(levels, sides, strict=True)
                if math.prod(level.shape) <= MOST_PIXELS
            )
            if (side := next(small, math.inf)) == math.inf:
                raise
            raise ImageError(
                f"{error}; {argument('spacing', f'{side:g}')} or more reads a level that is small enough"
            ) from None
        return chosen

    def _regridding(self, source: ImageSource, content: Box) -> Regridding | None:
        """Return how a page is resampled, or None if its pixels stay as they are."""
        resampling = self.resampling or Resampling()
        spacing = source.spacing() if self.may_resample else None
        if resampling.size and spacing is None:
            raise ImageError(
                f"it does not say how large its {'voxels' if source.shape[2:] else 'pixels'} are, so it cannot be "
                f"brought to {spacing_in_words([resampling.size])}; save it with its spacing, or take all files as "
                f"they are with {argument('spacing', repr(NATIVE))}"
            )
        if spacing is None:
            return None
        if resampling.size and resampling.size > _MOST_COARSENING * geometric_mean(spacing):
            raise ImageError(
                f"its spacing is {spacing_in_words(spacing)}, so one of {spacing_in_words([resampling.size])} would "
                f"leave next to nothing of it; {argument('spacing')} is in millimetres"
            )
        target = resampling.target(spacing) if resampling.size else self.origin.nearest_spacing(spacing)
        grid = Regridding(source.shape, spacing, target, ORDERS[resampling.interpolation], content)
        return grid if grid.changes else None


def box_on_level(box: Box, level: ImageSource) -> Box:
    """Return the pixels of a pyramid's level that lie nearest to a box at its full size; at least one."""
    found = []
    for part, times, length in zip(box, level.reduction, level.shape, strict=True):
        start = min(round(part.start / times), length - 1)
        found.append(slice(start, max(min(math.floor(part.stop / times + 0.5), length), start + 1)))
    return tuple(found)
