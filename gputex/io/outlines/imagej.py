"""ImageJ's regions of interest: one in a ``.roi`` file, or several in the ZIP file of its ROI Manager."""

import re
import zipfile
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from roifile import ROI_SUBTYPE, ROI_TYPE, ImagejRoi
from shapely.affinity import scale

from gputex.io.images.source import ImageError

from .shapes import EVERY_PAGE, MOST_BYTES, PAGES_A_TIME_POINT, Shape, Shapes, check_count, polygon_through

_AUTOMATIC_NAME = re.compile(r"\d{4,}(-\d+){1,3}")
_COPY_NUMBER = re.compile(r"(?<=\D)-\d+$")
_LINES = (ROI_TYPE.LINE, ROI_TYPE.FREELINE, ROI_TYPE.POLYLINE, ROI_TYPE.ANGLE)
_SEGMENTS = 64


def _in_its_bounds(roi: Any) -> Any:
    """Return a rectangle or an oval."""
    left, top, width, height = roi.left, roi.top, roi.right - roi.left, roi.bottom - roi.top
    if roi.widthd:
        left, top, width, height = roi.xd, roi.yd, roi.widthd, roi.heightd
    if roi.roitype == ROI_TYPE.OVAL:
        circle = shapely.Point(left + width / 2, top + height / 2).buffer(0.5, quad_segs=_SEGMENTS)
        return scale(circle, width, height)
    box = shapely.box(left, top, left + width, top + height)
    radius = min(roi.rounded_rect_arc_size, width - 1, height - 1) / 2
    return box.buffer(-radius).buffer(radius) if radius > 0 else box


def _geometry(roi: Any) -> Any:
    if roi.subtype in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE):
        return None
    if roi.multi_coordinates is not None:  # in a composite, a path inside another is a hole
        paths = shapely.make_valid(
            list(map(polygon_through, roi.coordinates(multi=True))), method="structure", keep_collapsed=False
        )
        return reduce(shapely.symmetric_difference, (path for path in paths if path is not None))
    if roi.roitype in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        return _in_its_bounds(roi)
    points = np.asarray(roi.coordinates(), float)
    # ImageJ counts lines and points from the centres of pixels, and areas from their corners.
    if roi.roitype == ROI_TYPE.POINT:
        return shapely.MultiPoint(points + 0.5)
    return shapely.LineString(points + 0.5) if roi.roitype in _LINES else polygon_through(points)


def _shape(roi: Any, file: str) -> Shape:
    name = roi.name or Path(file).stem
    label = "" if _AUTOMATIC_NAME.fullmatch(name) else _COPY_NUMBER.sub("", name)
    page = roi.position - 1 if roi.position > 0 else EVERY_PAGE
    if roi.z_position or roi.t_position:
        page = max(roi.z_position - 1, 0) + max(roi.t_position - 1, 0) * PAGES_A_TIME_POINT
    attributes = {"name": name, "label": label, **({"group": roi.group} if roi.group else {})}
    return Shape(_geometry(roi), attributes, page, roi.stroke_width)


def read(path: Path) -> Shapes:
    if path.suffix.lower() == ".roi":
        return Shapes.of([_shape(ImagejRoi.frombytes(path.read_bytes()), "")], "pixels")
    with zipfile.ZipFile(path) as archive:
        entries = [
            entry
            for entry in archive.infolist()
            if entry.filename.lower().endswith(".roi") and not entry.filename.startswith("__MACOSX")
        ]
        check_count(len(entries))
        if sum(entry.file_size for entry in entries) > MOST_BYTES:
            raise ImageError(f"unpacked, it is larger than the limit of {MOST_BYTES >> 20} MiB")
        return Shapes.of(
            (_shape(ImagejRoi.frombytes(archive.read(entry)), entry.filename) for entry in entries), "pixels"
        )
