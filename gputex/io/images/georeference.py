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

    def has_grid_of(self, other: "Georeference", shape: Sequence[int]) -> bool:
        """Whether pictures of this shape lie pixel on pixel, to a tenth of one. Without transforms, they may."""
        if self.transform is None or other.transform is None:
            return True
        corners = [(0, 0), (shape[1], 0), (0, shape[0])]
        misses = (math.dist(~self.transform * (other.transform * corner), corner) for corner in corners)
        return max(misses) <= 0.1 and not (self.crs and other.crs and self.crs != other.crs)

    def resampled(self, to_old: Any) -> "Georeference | None":
        """``to_old`` takes the centre (row, column, 1) of a new pixel to the old ones. Only a transform is kept."""
        if self.transform is None:
            return None
        (down, _, top), (_, across, left) = to_old[:2].tolist()
        step = type(self.transform)(across, 0, left + (1 - across) / 2, 0, down, top + (1 - down) / 2)
        return self._replace(transform=self.transform * step, rpcs=None)

    def spacing(self) -> tuple[float, ...]:
        """The mm between rows and between columns, if it lies on a projected map. Degrees are no lengths."""
        if self.transform is None or not (self.crs and self.crs.is_projected):
            return ()
        a, b, _, d, e, _ = self.transform[:6]
        millimetres = 1000 * self.crs.linear_units_factor[1]
        return math.hypot(b, e) * millimetres, math.hypot(a, d) * millimetres
