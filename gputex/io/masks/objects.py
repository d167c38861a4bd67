"""From a mask's stored values to the numbers of its objects. A mask whose edges were smoothed is refused."""

from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array, depth_of
from gputex.core.batch import Box, ImageBatch
from gputex.core.blocks import ceil_div
from gputex.core.messages import argument
from gputex.io.files import Stamp, stamp
from gputex.io.images.formats import open_sources
from gputex.io.images.grey import brightness
from gputex.io.images.source import ImageError, ImageSource, Picture

from .choice import CUT_ADVICE, MaskChoice

_STRIP_PIXELS = 1 << 23
_LEAST_PIXELS = 8
_TINY = 400
_AS_STORED = MaskChoice(())
_CENTRE = np.s_[..., 1:-1, 1:-1]
_NEIGHBOURS = [(np.s_[..., :-2, 1:-1], np.s_[..., 2:, 1:-1]), (np.s_[..., 1:-1, :-2], np.s_[..., 1:-1, 2:])]


def _on_a_slope(planes: np.ndarray, places: tuple[Array, ...]) -> Array:
    """Return whether each of these inner pixels lies, in every channel, between its neighbours along both axes."""
    centre = planes[_CENTRE][(..., *places)]
    between = []
    for one, other in _NEIGHBOURS:
        before, after = planes[one][(..., *places)], planes[other][(..., *places)]
        is_between = (np.minimum(before, after) <= centre) & (centre <= np.maximum(before, after))
        between.append(is_between.all(axis=0))
    return between[0] & between[1]


def _lone(keys: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> int:
    """Return how many of these inner pixels share their value with none of their eight neighbours."""
    around = [keys[rows + down, columns + across] for down, across in np.ndindex(3, 3)]
    return int(np.count_nonzero(np.equal(around, around[4]).sum(axis=0) == 1))


def _is_ringing(plane: np.ndarray, alone: tuple[np.ndarray, ...]) -> bool:
    """Return whether the lone pixels are the scatter that JPEG leaves just off the two values that were meant."""
    scattered = np.unique(plane[_CENTRE][alone])
    if len(scattered) < 4 or plane.dtype != np.uint8:
        return False
    top = int(plane.max())
    counts = np.bincount(plane.ravel())
    low, high = scattered < top / 2, scattered > top / 2
    strays = plane.size - counts[: top // 2].max(initial=0) - counts[top // 2 :].max()
    in_two_clusters = min(low.sum(), high.sum()) >= 2 and not counts[top * 2 // 5 : top * 3 // 5].any()
    return bool(top >= 64 and in_two_clusters and len(alone[0]) > strays / 4)


def _enlargement(keys: np.ndarray) -> int:
    """Return the small factor by which a mask's pixels were repeated; 1 if they were not."""
    edges = [np.flatnonzero((side[1:] != side[:-1]).any(axis=1)) for side in (keys, keys.T)]
    factor = int(np.gcd.reduce(np.concatenate([np.diff(places) for places in edges])))
    return factor if 1 < factor <= 4 else 1


def _shades_of_tiny(keys: np.ndarray) -> int:
    """Return how many values only fringe higher ones, in a mask too small for statistics; 0 unless most of them do.

    The numbers of objects lie close together, and shades far apart.
    """
    rows, columns = np.nonzero(keys)
    padded = np.pad(keys, 1)
    around = np.array([padded[rows + down, columns + across] for down, across in np.ndindex(3, 3)])
    values = np.unique(around[4])
    is_peak = around.max(axis=0) == around[4]
    shades = np.setdiff1d(values, around[4][is_peak])
    peaks = len(values) - len(shades)
    is_enclosed = around[1::2, is_peak].all()
    are_apart = int(values[-1]) - int(values[0]) > 4 * len(values)
    return len(shades) * bool(are_apart and peaks <= min(len(shades), 3) and (len(shades) > 1 or is_enclosed))


def _soft_values(planes: np.ndarray, keys: np.ndarray) -> int:
    """Return how many values make up a soft edge; 0 if there is none.

    Smoothing leaves values that are nowhere more than a thread wide, on a slope from one flat value to another.
    Small objects are thin too, but stand out from both their neighbours, as do most pixels of a random mask. An
    outline that was drawn on purpose keeps one value all along.

    ``planes`` is (channels, H, W) as the mask looks, and ``keys`` (H, W) has a number for each of its colours.
    """
    if (top := keys.max(initial=0)) and np.count_nonzero(keys) == np.count_nonzero(keys == top):
        return 0  # one object on its background, as most masks have
    if 0 < np.count_nonzero(keys) <= min(_TINY, keys.size // 2) and (shades := _shades_of_tiny(keys)):
        return shades
    step = _enlargement(keys)
    planes = planes[:, ::step, ::step]
    keys = keys[::step, ::step]
    (up, down), (left, right) = ([keys[side] != keys[_CENTRE] for side in sides] for sides in _NEIGHBOURS)
    on_edge = up | down | left | right
    alone = np.nonzero(up & down | left & right)
    if len(alone[0]) < _LEAST_PIXELS:
        return 0
    if _is_ringing(planes[0], alone):
        return len(np.unique(keys)) - 2
    wide = np.unique(keys[_CENTRE][~on_edge])
    chosen = _on_a_slope(planes, alone) & ~np.isin(keys[_CENTRE][alone], wide)
    rows, columns = (places[chosen] for places in alone)
    if not len(wide) or len(rows) < _LEAST_PIXELS or _lone(keys, rows, columns) < 2:
        return 0
    # Among many hard objects, a few soft ones must be beyond doubt.
    widespread = len(rows) >= np.count_nonzero(on_edge) / 20
    thin = np.count_nonzero(~np.isin(keys[_CENTRE], wide))
    enough = 0.3 * thin if widespread else max(0.6 * thin, 3 * _LEAST_PIXELS)
    values = len(np.unique(keys[_CENTRE][rows, columns]))
    return values if values > 1 and len(rows) >= enough else 0


class _Paint(NamedTuple):
    """How a mask was painted, which only the whole of it can tell."""

    in_colour: bool = False
    transparent: int = 0
    black: int = 0
    other: int = 0
    """The opaque pixels that are not black. ``transparent`` and ``black`` count the rest."""

    def black_is_paint(self, first_label: bool) -> bool:
        """Return whether black is an object. On a transparent layer it is, unless it is other paint's background.

        It is such a background if it is larger than the transparent part, or is the label 0.
        """
        is_background = self.other != 0 and (self.black > self.transparent or first_label)
        return self.transparent > 0 and not is_background


class _Look(NamedTuple):
    colours: np.ndarray
    """The (1 or 3, H, W) colours; or the indices of a palette that is only for display."""

    alpha: np.ndarray | None
    shown: np.ndarray
    """The (channels, H, W) picture as it is seen, alpha included."""

    valid: np.ndarray | None


def _is_for_display(palette: np.ndarray) -> bool:
    """Return whether a palette has a colour, used or not, or is an inverted ramp. Plain greys stand for themselves."""
    if (palette[:, 1:3] != palette[:, :1]).any():
        return True
    greys = np.append(np.trim_zeros(palette[:, 0], "b"), 0) / np.iinfo(palette.dtype).max
    return len(greys) >= 4 and bool(np.abs(greys - np.linspace(1, 0, len(greys))).max() < 0.01)


def _look(source: ImageSource, box: Box | None) -> _Look:
    image = source.read(box)
    colours = source.colours
    stored = image.data.view(np.uint8) if image.data.dtype == bool else image.data
    stored = stored.astype(stored.dtype.newbyteorder("="), copy=False)
    alpha = stored[colours.alphas[0]] if colours.alphas else None
    if colours.palette is None:
        # Min-is-white is an inverted ramp too, except in plain black and white.
        visible = stored[colours.visible]
        values = shown = brightness(visible, colours) if colours.bits == 1 else visible
    else:
        shown = np.stack([column[stored[0]] for column in colours.palette.T])
        values = stored[:1] if _is_for_display(colours.palette) else shown[:1]
        alpha = shown[3] if len(shown) == 4 else alpha
        shown = shown[:3]
    return _Look(values, alpha, shown if alpha is None else np.concatenate([shown, alpha[None]]), image.mask)


def _paint_of(look: _Look) -> _Paint:
    opaque = np.ones(look.colours.shape[1:], bool) if look.alpha is None else look.alpha != 0
    painted = int(np.count_nonzero(look.colours.any(axis=0) & opaque))
    in_colour = bool(((look.colours[1:] != look.colours[0]) & opaque).any())
    count = int(np.count_nonzero(opaque))
    return _Paint(in_colour, opaque.size - count, count - painted, painted)


@lru_cache(maxsize=8)
def _paint_of_large(path: Path, page: int, version: Stamp) -> _Paint:
    """Return how a large mask was painted. It is read in strips, and once for all the parts of a job."""
    with open_sources(path, page) as sources:
        source = next(sources)
        step = ceil_div(_STRIP_PIXELS, source.shape[1])
        tops = range(0, source.shape[0], step)
        strips = [_paint_of(_look(source, np.s_[top : top + step, :])) for top in tops]
    in_colour, transparent, black, other = map(sum, zip(*strips, strict=True))
    return _Paint(bool(in_colour), transparent, black, other)


def whole_numbers(values: np.ndarray, slack: float = 0) -> Array:
    values = np.nan_to_num(values, nan=0)
    rounded = np.rint(values)
    if np.abs(values - rounded).max() > slack or np.abs(values).max() > np.float64(2**53):
        raise ImageError(
            f"it holds other values than whole numbers, as a soft edge or probabilities do; {CUT_ADVICE}"
        )
    return rounded.astype(np.int64)


def _packed(planes: np.ndarray) -> Array:
    """Return one number for each pixel's colour, such as 0xRRGGBB."""
    if planes.dtype not in (np.uint8, np.uint16):
        raise ImageError(f"its colours are {depth_of(planes.dtype)}; save it as 8-bit colour, or as grey")
    bits = 8 * planes.dtype.itemsize
    packed = planes[0].astype(np.int32 if bits * len(planes) < 32 else np.int64)
    for plane in planes[1:]:
        packed = packed << bits | plane
    return packed


def _numbers(look: _Look, paint: _Paint, labelled: bool) -> Array:
    values = _packed(look.colours) if paint.in_colour else look.colours[0]
    values = values if look.valid is None else np.where(look.valid, values, 0)
    values = whole_numbers(values) if values.dtype.kind == "f" else values
    if look.alpha is None:
        return values
    if paint.black_is_paint(labelled):  # it gets a number that no colour has
        black = np.int64(1 << (24 if look.colours.dtype.itemsize == 1 else 48))
        is_black = (values == 0) & (True if look.valid is None else look.valid)
        values = np.where(is_black, black, values.astype(np.int64))
    return np.where(look.alpha != 0, values, 0)


def _refuse_soft_edges(look: _Look, numbers: np.ndarray) -> None:
    keys = numbers
    if look.alpha is not None and look.alpha.dtype.kind == "u":
        keys = numbers.astype(np.int64) * 65537 + np.where(numbers != 0, look.alpha, 0)
    if count := _soft_values(look.shown, keys):
        raise ImageError(
            f"it has a soft edge, whose {count} values would each become an object; {CUT_ADVICE}, "
            "or export it again without anti-aliasing, smooth resizing or JPEG compression"
        )


def thresholded(values: np.ndarray, threshold: float, full: float | None = None) -> np.ndarray:
    """Return 1 from the threshold on, else 0. A threshold below 1 is a share of the full scale.

    Unless the file states that scale, it is 1 for floats and the largest value of the dtype for whole numbers.
    A mask with one value beside 0 has no soft edge, and stays as it is.
    """
    if threshold < 1 and not full:
        top = np.nanmax(values, initial=0)
        is_fraction = values.dtype.kind == "f" and top < 1
        if not is_fraction and np.count_nonzero(values > 0) == np.count_nonzero(values == top):
            return (values > 0).view(np.uint8)
        full = np.iinfo(values.dtype).max if values.dtype.kind in "iu" else 1
        if top > 1.5 * full or (full > 1 and 0 < top < 0.6 * full):
            raise ImageError(
                f"its values run to {top:g}, and the full scale of {depth_of(values.dtype)} is {full}, so a share of "
                f"that would be no use; give the value to cut at, as in {argument('mask_threshold', max(top / 2, 1))}"
            )
    return (values >= threshold * (full if full and threshold < 1 else 1)).view(np.uint8)


def _cut(source: ImageSource, choice: MaskChoice, threshold: float, _: Box | None) -> ImageBatch:
    """Threshold a mask: paint on a transparent layer by its opacity, and any other by its brightest colour."""
    look = _look(source, None)
    is_layer = look.alpha is not None and not look.alpha.all()
    values = look.shown[-1] if is_layer else look.colours.max(axis=0)
    counts = ~_without_data(look) & (choice.ignored is None or values != choice.ignored)
    return _with_nodata(
        thresholded(np.where(counts, values, values.dtype.type(0)), threshold), values, look, choice
    )


def _without_data(look: _Look) -> Array:
    missing = np.isnan(look.colours[0]) if look.colours.dtype.kind == "f" else np.False_
    return missing if look.valid is None else missing | ~look.valid


def _with_nodata(numbers: np.ndarray, values: np.ndarray, look: _Look, choice: MaskChoice) -> ImageBatch:
    """Give the choice's nodata to the pixels that have no data, or the value that is to be ignored."""
    missing = _without_data(look) if choice.nodata else np.False_
    missing = missing | (choice.ignored is not None and values == choice.ignored)
    return ImageBatch.of_planes(
        np.where(missing, np.int64(choice.nodata), numbers) if missing.any() else numbers
    )


def colours_of(source: ImageSource) -> dict[int, int]:
    """Return the colour that each number of a mask shows, as 0xRRGGBB; nothing for a plain grey file."""
    if source.colours.palette is None and source.colours.model != "rgb":
        return {}
    numbers, shown = (
        as_objects(source, 0, MaskChoice((), by_colour=way)).read().planes for way in (False, True)
    )
    found, places = np.unique(numbers, return_index=True)
    return dict(zip(found.tolist(), shown.ravel()[places].tolist(), strict=True))


def _as_shown(look: _Look) -> _Look:
    colours = look.shown[: len(look.shown) - (look.alpha is not None)]
    return look._replace(colours=np.broadcast_to(colours, (3, *colours.shape[1:])))


def as_objects(source: ImageSource, page: int = 0, choice: MaskChoice = _AS_STORED) -> Picture:
    """Return a mask as its objects' numbers, with 0 outside them. ``page`` is the source's number in its file."""
    colours = source.colours
    if colours.layers > 1 or (colours.model not in ("grey", "rgb") and len(colours.visible) > 1):
        count = colours.layers * len(colours.visible)
        raise ImageError(f"it has {count} channels; save just one, with a number of its own for each object")
    if colours.may_be_pages:
        raise ImageError(
            f"its {colours.samples} planes may be colours or pages; save it with photometric='minisblack' for pages, "
            "or as PNG for colours"
        )
    if choice.threshold is not None:
        return Picture(replace(source, windowed=False), partial(_cut, source, choice, choice.threshold))
    palette = colours.palette
    is_plain = colours.samples == 1 and (palette is None or bool(palette[:, 3:].all()))
    labelled = palette is not None and _is_for_display(palette) and not palette[0, :3].any()

    def convert(box: Box | None) -> ImageBatch:
        look = _look(source, box)
        path = source.files[0]
        if is_plain:
            paint = _Paint()
        elif box is None:
            paint = _paint_of(look)
        else:
            paint = _paint_of_large(path, page, stamp(path))
        if choice.by_colour:
            look = _as_shown(look)
            paint = paint._replace(in_colour=True)
        numbers = _numbers(look, paint, labelled)
        _refuse_soft_edges(look, numbers)
        return _with_nodata(numbers, numbers, look, choice)

    return Picture(source, convert)
