"""Outlines as the mask of a picture."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import shapely

from gputex.core.messages import argument
from gputex.io.images.source import ImageError, ImageSource
from gputex.io.outlines.placing import PlacedShapes, lie_on_map, located, placed_once
from gputex.io.outlines.reading import read_shapes
from gputex.io.outlines.shapes import EVERY_PAGE, PAGES_A_TIME_POINT, Shapes

from .choice import MaskChoice
from .structures import wanted_among


class Drawn(NamedTuple):
    """The shapes of a mask that lie on its image, and that the user has picked."""

    shapes: Shapes
    """All that the file has for the image, or for any."""

    classes: dict[int, str]
    """Each one's class by its number, with "" for none."""

    geometries: np.ndarray
    """In the pixels of the image at its full size."""

    lie_on_map: bool

    def shorter_sides(self) -> list[float]:
        """Return the shorter side of each one's bounding box."""
        bounds = shapely.bounds(self.geometries)
        return list((bounds[:, 2:] - bounds[:, :2]).min(axis=1))


def drawn_on(image: ImageSource, choice: MaskChoice) -> Drawn:
    image = image.full_size or image
    if len(image.shape) == 3:
        raise ImageError(
            f"outlines are flat; give {argument('slices', True)} to take the volume's slices as pages"
        )
    shapes = read_shapes(choice.the_mask(), choice.listed_image or image.files[0].name)
    indices, geometries = located(shapes, image, choice.orientation == "stored")
    classes = shapes.classes(choice.class_field)
    names = {k + 1: classes[k] for k in indices.tolist()}
    wanted = wanted_among(names, choice.structures)
    is_wanted = np.isin(indices + 1, list(wanted))
    return Drawn(shapes, wanted, geometries[is_wanted], lie_on_map(shapes, image))


def _pages(shapes: Shapes, image: ImageSource, count: int) -> np.ndarray:
    """Return each shape's page. A stack with one axis may be one of slices or of time points."""
    times, slices = np.divmod(shapes.pages.clip(0), PAGES_A_TIME_POINT)
    pages = (
        np.arange(count).reshape((-1, 1) if times.any() else (1, -1))
        if image.hyperstack is None
        else image.hyperstack
    )
    if len(beyond := np.flatnonzero((times >= pages.shape[0]) | (slices >= pages.shape[1]))):
        place = f"page {slices[beyond[0]]}" + f" of time point {times[beyond[0]]}" * bool(times.any())
        raise ImageError(f"it has a shape on {place}, counted from 0, and its image has no such page")
    return np.where(shapes.pages == EVERY_PAGE, EVERY_PAGE, pages[times, slices])


def _on_page(
    image: ImageSource, choice: MaskChoice, page: int | None, count: Callable[[], int]
) -> PlacedShapes:
    shapes, classes, geometries, is_on_map = drawn_on(image, choice)
    height, width = (image.full_size or image).shape
    has_shapes = not shapely.is_empty(shapes.geometries).all()
    if (
        has_shapes
        and not shapely.intersects(shapely.envelope(geometries), shapely.box(0, 0, width, height)).any()
    ):
        raise ImageError("none of its shapes lies on its image")
    numbers = np.array(list(classes), np.int64)
    values = numbers
    keep = (
        np.ones(len(numbers), bool)
        if page is None
        else np.isin(_pages(shapes, image, count())[numbers - 1], (page, EVERY_PAGE))
    )
    outside = 0
    if choice.class_values is not None:
        by_name = dict(choice.class_values)
        keep &= np.array([name in by_name for name in classes.values()], bool)
        values = np.array([by_name.get(name, 0) for name in classes.values()], np.int64)
        values[values == choice.ignored] = choice.nodata
        outside = choice.nodata if is_on_map and choice.is_truth else 0
    elif choice.threshold is not None and len(numbers):
        geometries = np.array([shapely.GeometryCollection(list(geometries[keep]))])
        return _scaled(geometries, np.zeros(1), {1: ""}, np.array([0, 1]), image)
    names = {number: classes[number] for number in numbers[keep].tolist()}
    return _scaled(
        geometries[keep], shapes.widths[numbers[keep] - 1], names, np.r_[outside, values[keep]], image
    )


def _scaled(
    geometries: np.ndarray, widths: np.ndarray, names: dict[int, str], values: np.ndarray, image: ImageSource
) -> PlacedShapes:
    """Return the shapes on the level of a pyramid that is read."""
    reduction = np.array(image.reduction[::-1])
    geometries = (
        shapely.transform(geometries, lambda points: points / reduction) if image.full_size else geometries
    )
    values = values.astype(np.min_scalar_type(values.max())) if values.min() >= 0 else values
    return PlacedShapes(geometries, widths / reduction.mean(), names, values, image.shape)


def shapes_reader(
    choice: MaskChoice, page_count: Callable[[], int]
) -> Callable[[int, ImageSource], tuple[PlacedShapes, bool]]:
    """Return a function that gives a page's shapes, and whether it has none although other pages have.

    On a single picture all shapes count, whichever page of a stack they were drawn on.
    """
    count = cache(page_count)

    def on_page(number: int, image: ImageSource) -> tuple[PlacedShapes, bool]:
        shapes = read_shapes(choice.the_mask(), choice.listed_image or image.files[0].name)
        is_on_first = number == 0 and not (shapes.pages > 0).any()
        page = None if is_on_first or (shapes.pages == EVERY_PAGE).all() or count() == 1 else number
        key = (
            choice,
            page,
            page is not None and count(),
            image.files,
            image.shape,
            image.orientation,
            str(image.georeference()),
        )
        placed = placed_once(shapes, key, lambda: _on_page(image, choice, page, count))
        return placed, page is not None and not placed.names

    return on_page
