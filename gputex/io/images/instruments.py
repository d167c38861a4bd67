"""What microscopes and scanners say of their pictures: the size of a pixel, and the height of a data bar.

`_IN_TAGS` and `_IN_NOTES` list the makers. A value that is missing, or in an unknown unit, counts as not said.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputex.core.spacing import in_millimetres, length_in

from .source import ImageSource, explained, open_regular

_TESCAN, _PHENOM = 50431, 34683
_CENTIMETRES = 3
_ZEISS_WIDTH = 1024
"""The width for which Zeiss states ``ap_pixel_size``, whatever the picture's."""

_MOST_NOTE_BYTES = 1 << 20


class Stated(NamedTuple):
    """What a maker's header says."""

    spacing: tuple[float | None, ...] = (None, None, None)
    """The mm between slices, rows and columns."""

    data_bar: int | None = 0
    """The rows of the data bar; None if a bar may cover the picture, and only the pixels can tell its height."""


def _flat(down: float | None, across: float | None, data_bar: int | None = 0) -> Stated:
    return Stated((None, down or across, across or down), data_bar)


def _length(value: object, unit: object) -> float | None:
    return length_in(str(value), str(unit))


def _of_field(stated: Stated, size: tuple[int, ...], shape: tuple[int, ...]) -> Stated:
    """Take the rows below a scanned field of (width, height) for the bar. A picture of another size was edited."""
    if len(size) != 2:
        return stated
    if size[0] != shape[1] or not 0 < size[1] <= shape[0]:
        return Stated(data_bar=None)
    return stated._replace(data_bar=shape[0] - size[1] or stated.data_bar)


def _whole_numbers(text: object) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", str(text))))


def _fei(tiff: Any, shape: tuple[int, ...]) -> Stated:
    scan, image = (tiff.fei_metadata.get(part, {}) for part in ("Scan", "Image"))
    stated = _flat(_length(scan.get("PixelHeight"), "m"), _length(scan.get("PixelWidth"), "m"))
    if "ResolutionY" not in image:
        return stated._replace(data_bar=None)
    # DatabarHeight may be 0 beside a bar.
    return _of_field(
        stated, _whole_numbers((image.get("ResolutionX", shape[1]), image["ResolutionY"])), shape
    )


def _phenom(tiff: Any, _: tuple[int, ...]) -> Stated:
    text = str(tiff.pages.first.tags.valueof(_PHENOM))
    size = re.search(r'<pixelWidth unit="(\w+)">([^<]+)', text)
    bar = re.search(r"<databarHeight>(\d{1,9})", text)
    return _flat(None, _length(size[2], size[1]) if size else None, int(bar[1]) if bar else 0)


def _zeiss(tiff: Any, shape: tuple[int, ...]) -> Stated:
    own, for_usual_width = (
        _length(*entry[1:3]) if len(entry := tiff.sem_metadata.get(name, ())) == 3 else None
        for name in ("ap_image_pixel_size", "ap_pixel_size")
    )
    return _flat(None, own or (for_usual_width and for_usual_width * _ZEISS_WIDTH / shape[1]), None)


def _values_in(text: str) -> dict[str, str]:
    """Return the values of lines such as "Name=value" and "$NAME value". Binary data may precede a name."""
    return dict(
        re.findall(
            r"([A-Za-z$][\w$]{0,40})(?:[ \t]*=| |\t)[ \t]*([^\r\n]{0,80}?)[ \t]*\r?$", text, re.M | re.A
        )
    )


def _tescan(values: Mapping[str, str], _: tuple[int, ...]) -> Stated:
    down, across = (_length(values.get(f"PixelSize{axis}"), "m") for axis in "YX")
    return _flat(down, across, (*_whole_numbers(values.get("ImageStripSize")), 0)[0])


def _tescan_tag(tiff: Any, shape: tuple[int, ...]) -> Stated:
    stored = tiff.pages.first.tags.valueof(_TESCAN)
    text = stored if isinstance(stored, str) else bytes(stored).decode("latin-1")
    return _tescan(dict(re.findall(r"(PixelSize[XY]|ImageStripSize)=([-+.\deE]+)", text)), shape)


def _jeol(values: Mapping[str, str], shape: tuple[int, ...]) -> Stated:
    marker = _length(values.get("$$SM_MICRON_MARKER"), "um")
    pixels = _length(values.get("$$SM_MICRON_BAR"), "mm")
    size = _whole_numbers(values.get("$CM_FULL_SIZE"))
    return _of_field(
        _flat(None, marker / pixels if marker and pixels else None, 0 if size else None), size, shape
    )


def _hitachi(values: Mapping[str, str], shape: tuple[int, ...]) -> Stated:
    stated = _flat(None, _length(values.get("PixelSize"), "nm"), None)
    return _of_field(stated, _whole_numbers(values.get("DataSize")), shape)


def _metaseries(tiff: Any, _: tuple[int, ...]) -> Stated:
    plane = tiff.metaseries_metadata.get("PlaneInfo", {})
    unit = plane.get("spatial-calibration-units") if plane.get("spatial-calibration-state") else None
    return _flat(*(_length(plane.get(f"spatial-calibration-{axis}"), unit) for axis in "yx"))  # type: ignore[arg-type]


def _metamorph_stack(tiff: Any, _: tuple[int, ...]) -> Stated:
    values = tiff.stk_metadata
    unit = in_millimetres(str(values.get("CalibrationUnits")).strip("\0"))
    if not (unit and values.get("SpatialCalibration")):
        return Stated()
    step = abs(np.median(values.get("ZDistance", 0)))
    return Stated(
        tuple(unit * float(size) for size in (step, values["YCalibration"], values["XCalibration"]))
    )


def _aperio(tiff: Any, _: tuple[int, ...]) -> Stated:
    found = re.search(r"\|\s*MPP\s*=\s*([\d.,]+)", tiff.pages.first.description)
    return _flat(None, _length(found[1].replace(",", "."), "um") if found else None)


def _per_centimetre(tiff: Any, _: tuple[int, ...]) -> Stated:
    """Hamamatsu and Akoya put the true size into the tags in which other files have dots per inch."""
    page = tiff.pages.first
    if page.resolutionunit == _CENTIMETRES and all(page.resolution):
        return _flat(10 / page.resolution[1], 10 / page.resolution[0])
    found = re.search(r"<PixelSizeMicrons>([^<]+)", page.description)
    return _flat(None, _length(found[1], "um") if found else None)


_IN_TAGS: list[tuple[Callable[[Any], bool], Callable[[Any, tuple[int, ...]], Stated]]] = [
    (lambda page: page.is_fei, _fei),
    (lambda page: _PHENOM in page.tags, _phenom),
    (lambda page: page.is_sem, _zeiss),
    (lambda page: _TESCAN in page.tags, _tescan_tag),
    (lambda page: page.is_metaseries, _metaseries),
    (lambda page: page.is_stk, _metamorph_stack),
    (lambda page: page.is_svs, _aperio),
    (lambda page: page.is_ndpi or page.is_qpi, _per_centimetre),
]
"""How each maker's TIFF files are told, and read."""

_IN_NOTES = {"[SemImageFile]": _hitachi, "$CM_": _jeol, "PixelSizeX": _tescan}
"""A text that marks each maker's side-car files, and their reader."""


def stated_in_tags(tiff: Any, shape: tuple[int, ...]) -> Stated:
    page = tiff.pages.first
    return next((read(tiff, shape) for is_its, read in _IN_TAGS if is_its(page)), Stated())


def _stated_in_note(note: Path, shape: tuple[int, ...]) -> Stated:
    import webencodings

    with open_regular(note) as file:
        text, _ = webencodings.decode(file.read(_MOST_NOTE_BYTES), "utf-8")
    # A µ in an older code page is the only letter of these values that is lost that way.
    values = _values_in(text.replace("\ufffdm", "um"))
    return next((read(values, shape) for mark, read in _IN_NOTES.items() if mark in text), Stated())


def measured_data_bar(picture: np.ndarray) -> int:
    """Return the rows from the top of a data bar to the picture's bottom, or 0 if there is no bar.

    A bar is a run of rows that are largely its background, or a frame's line. It holds text, and it ends at the bottom
    but for a few rows. A specimen has noise, so that no value fills much of a row.
    """
    rows = picture[: -len(picture) // 4 : -1]
    medians = np.sort(rows)[:, rows.shape[1] // 2]
    shares = (rows == medians[:, None]).mean(axis=1)
    is_plain = shares > 0.4
    margin = int(is_plain.argmax()) if len(rows) else 0
    if not is_plain.any() or margin > len(picture) // 30 + 1:
        return 0
    # Rows of dense text may be less plain, so only several others together end the bar.
    is_specimen = np.convolve(np.r_[~is_plain[margin:], [True] * 8], np.ones(8), "valid") == 8
    end = margin + int(is_specimen.argmax())
    has_text = (shares[margin:end] < 0.97) & is_plain[margin:end]
    if has_text.sum() < 3:
        return 0
    background = np.sort(medians[margin:end][has_text])[has_text.sum() // 2]
    # A flat part of the specimen may lie right above the frame.
    last = margin + int(np.flatnonzero(medians[margin:end] == background)[-1]) + 1
    text = rows[margin:last][has_text[: last - margin]]
    inks = np.abs(text.astype(float) - background)
    # Smoothed letters and JPEG vary the ink a little, and stain the background.
    has_one_ink = (inks > 0.9 * inks.max()).sum() > (inks > 0.25 * inks.max()).sum() / 8
    # A bar has a straight upper edge and mostly one ink. Particles on a flat ground have neither.
    has_edge = last < len(rows) and shares[last - 1] > 0.9 and np.mean(rows[last] == background) < 0.4
    return min(end, last + len(picture) // 200 + 1) if has_edge and has_one_ink else 0


def described(source: ImageSource, stated: Callable[[], Stated]) -> ImageSource:
    """Return the source with its maker's data bar, and with its maker's spacing unless it has one."""

    def spacing() -> Any:
        own = source.stored_spacing()
        return own if own and all(own) else stated().spacing[1:]

    @cache
    @explained()
    def data_bar() -> int:
        rows = stated().data_bar
        rows = measured_data_bar(source.read(None, [0]).planes) if rows is None else rows
        return rows if rows < source.shape[0] else 0

    return replace(source, stored_spacing=spacing, data_bar=data_bar)


def with_note(source: ImageSource, note: Path) -> ImageSource:
    """Return the source with what a microscope's side-car file says of it."""
    return described(source, cache(lambda: _stated_in_note(note, source.shape)))
