"""Where a raster lies in the world, in rasterio's terms."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple


class Georeference(NamedTuple):
    transform: Any
    """An ``Affine`` from a pixel's corner (column, row), or None."""

    crs: Any
    """That of the transform, or else of the control points."""

    control_points: Sequence[Any]
    rpcs: Any
    is_point: bool
    """Whether its file calls a pixel a point and not an area. The transform is for the corner either way."""

    def spacing(self) -> tuple[float, ...]:
        """The mm between rows and between columns, if it lies on a projected map. Degrees are no lengths."""
        if self.transform is None or not (self.crs and self.crs.is_projected):
            return ()
        a, b, _, d, e, _ = self.transform[:6]
        millimetres = 1000 * self.crs.linear_units_factor[1]
        return math.hypot(b, e) * millimetres, math.hypot(a, d) * millimetres
