"""What a TIFF file calls its channels, and how large it says that its voxels are."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from gputex.core.channels import RGB
from gputex.core.spacing import in_millimetres

from .suffixes import TIFF, suffix_of

GDAL_METADATA = 42112

_INCH = 25.4
_USUAL_DPI = (1, 72, 75, 96, 100, 120, 144, 150, 180, 200, 220, 240, 300, 350, 400, 600, 1200, 2400)

_POSITION = re.compile(r"\b[czt]:\d+/\d+")
"""The label that Bio-Formats gives a plane: its place in the stack."""


@lru_cache(1)
def _ome_images(description: str) -> list[ElementTree.Element]:
    """Return the images of an OME description. A plate's many series share one long description, hence the cache."""
    return ElementTree.fromstring(description).findall("{*}Image")


def _ome_image(series: Any) -> ElementTree.Element:
    tiff = series.parent
    images = _ome_images(tiff.ome_metadata)
    named = [image for image in images if image.get("Name") == series.name]
    return images[tiff.series.index(series)] if len(images) == len(tiff.series) else (named or images)[0]


def _of_ome(series: Any) -> list[str | None]:
    channels = _ome_image(series).iterfind("{*}Pixels/{*}Channel")
    return [channel.get("Name") or channel.get("Fluor") for channel in channels]


def _of_imagej(series: Any, frames: np.ndarray) -> list[str | None]:
    """Return the channels' names. A plane's label names a channel only if it is the same throughout the stack."""
    labels = series.parent.imagej_metadata.get("Labels", [])
    if isinstance(labels, str) or len(labels) not in (frames.size, frames.shape[1]) or frames.shape[1] == 1:
        return []
    found = {tuple(labels[k % len(labels)].partition("\n")[0] for k in row) for row in frames.tolist()}
    return [None if _POSITION.search(label) else label for label in found.pop()] if len(found) == 1 else []


def _of_qpi(page: Any) -> str | None:
    described = ElementTree.fromstring(page.aspage().description)
    return described.findtext("Biomarker") or described.findtext("Name")


def series_labels(series: Any, frames: np.ndarray) -> list[str | None]:
    """Return the names of a series' layers. ``frames`` has the (pictures, layers) numbers of its planes."""
    if series.kind == "ome":
        return _of_ome(series)
    if series.kind == "imagej":
        return _of_imagej(series, frames)
    return [_of_qpi(series[k]) for k in frames[0]] if series.kind == "qpi" and frames.shape[1] > 1 else []


def sample_labels(tags: Any, described: Callable[[], Sequence[str | None]]) -> list[str | None]:
    """Return the names of a page's samples: as ``described``, or else from GDAL's tag, or else those of colours."""
    labels = dict(enumerate(RGB)) if tags.photometric == PHOTOMETRIC.RGB else {}
    if text := tags.tags.valueof(GDAL_METADATA):
        items = ElementTree.fromstring(text).iterfind("Item[@role='description'][@sample]")
        labels |= {int(item.attrib["sample"]): item.text for item in items if item.text}
    if len(names := described()) == tags.samplesperpixel:
        labels |= {k: label for k, label in enumerate(names) if label}
    return [labels.get(k) for k in range(tags.samplesperpixel)]


def series_spacing(series: Any) -> list[float | None]:
    """Return the (z, y, x) spacing of a series in mm, with None for what is unknown."""
    if series.kind == "ome":
        pixels = next(_ome_image(series).iterfind("{*}Pixels"))
        sizes = [
            (pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm")) for axis in "ZYX"
        ]
    elif series.kind == "imagej":
        described = series.parent.imagej_metadata
        across, down = series.keyframe.resolution
        unit = described.get("unit", "")
        sizes = [(described.get("spacing", int("Z" in series.axes)), described.get("zunit", unit))]
        sizes += [(down and 1 / down, described.get("yunit", unit)), (across and 1 / across, unit)]
    else:
        return [None]
    spacing = [
        float(size) * each if size and (each := in_millimetres(str(unit))) else None for size, unit in sizes
    ]
    return [None] if _is_for_printing(spacing, in_millimetres(str(sizes[-1][1]))) else spacing


def _is_for_printing(spacing: Sequence[float | None], unit: float | None) -> bool:
    """Return whether a spacing is a file's dots per inch, which ImageJ and Bio-Formats carry over as a length.

    A volume whose slices lie about as close as its pixels was measured.
    """
    depth, _, across = spacing
    if unit == _INCH:
        return True
    is_measured = depth and across and 0.1 < depth / across < 10
    return bool(across and not is_measured and np.isclose(_INCH / across, _USUAL_DPI, rtol=3e-4).any())


def _companion(path: Path, root: ElementTree.Element) -> ElementTree.Element:
    """Return the description that a file leaves to another beside it, if that one is there; otherwise ``root``."""
    pointer = root.find("{*}BinaryOnly")
    if pointer is None:
        return root
    other = path.with_name(Path(pointer.get("MetadataFile", "")).name or path.name)
    if not other.is_file():
        return root
    if suffix_of(other.name) not in TIFF:
        return ElementTree.parse(other).getroot()
    with tifffile.TiffFile(other) as tiff:
        return ElementTree.fromstring(tiff.pages.first.description)


def own_description(path: Path, text: str) -> str | None:
    """Return the OME-XML without the planes of other files; None if it names no files.

    Left to itself, tifffile opens every linked file and gives all their planes for each.
    """
    if "FileName" not in text and "BinaryOnly" not in text:
        return None
    root = ElementTree.fromstring(text)
    own_id = root.get("UUID")
    root = _companion(path, root)
    links = [
        (pixels, planes, link)
        for pixels in root.iterfind(".//{*}Pixels")
        for planes in pixels
        for link in planes.iterfind("{*}UUID")
    ]
    ids = {link.text for *_, link in links}
    if own_id not in ids:  # then go by the name; a file on its own may have been renamed
        named = {link.text for *_, link in links if link.get("FileName", "").lower() == path.name.lower()}
        own_id = next(iter(ids if len(ids) == 1 else named), None)
    for pixels, planes, link in links:
        if link.text == own_id:
            planes.remove(link)
        else:
            pixels.remove(planes)
    return ElementTree.tostring(root, encoding="unicode")
