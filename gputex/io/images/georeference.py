"""Where a raster lies in the world, in rasterio's terms."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gputex.core.batch import UNPLACED, Geometry


class Georeference(NamedTuple):
    transform: Any
    """An ``Affine`` from a pixel's corner (column, row), or None."""

    crs: Any
    """That of the transform, or else of the control points."""

    control_points: Sequence[Any]
    rpcs: Any
    is_point: bool
    """Whether its file calls a pixel a point and not an area. The transform is for the corner either way."""


def geometry_of(transform: Any) -> Geometry:
    if transform is None:
        return UNPLACED
    a, b, c, d, e, f = transform[:6]
    return Geometry((math.hypot(b, e), math.hypot(a, d)), np.array([[b, a, c], [e, d, f], [0, 0, 1]]))
