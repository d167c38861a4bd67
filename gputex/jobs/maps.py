"""Mapping an image file block by block: its features, or a model's predictions."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gputex import __version__
from gputex.core.arrays import Array
from gputex.core.blocks import Block, ceil_div, cut
from gputex.core.messages import marked, warn
from gputex.features.families import describe, placed
from gputex.features.family import Family, ranged_parts
from gputex.features.maps import check_map, check_room, feature_map, pixels_of
from gputex.features.ranges import widened
from gputex.io.images import open_pages
from gputex.io.map_file import Layout, moved_geo_tags, write_map
from gputex.io.masks import pair_masks, the_mask
from gputex.io.model_file import load_model
from gputex.io.page import Channel, ImageError, Page
from gputex.models.trained import Model
from gputex.pipeline.checkpoint import claim
from gputex.pipeline.extraction import check_tile
from gputex.pipeline.machines import start_workers
from gputex.pipeline.outputs import checked_output
from gputex.pipeline.ranges import Reading, page_extremes, settle_ranges
from gputex.pipeline.samples import ObjectReader, object_readers
from gputex.pipeline.settings import Images, PathLike, Recipe, Resources
from gputex.pipeline.units import PART_PIXELS, strip_rows
from gputex.pipeline.workers import Workers

_BLOCK_PIXELS = 1024
_PREVIEW_SIDE = 1200
_WORLD_FILES = (".tfw", ".tifw", ".pgw", ".jgw", ".wld")


class Preview(NamedTuple):
    """The image and the map's first band, thinned out for `gputex.plot_map`; lengths are in its pixels."""

    image: Array
    values: Array
    tile: float
    stride: float


class Mapped(NamedTuple):
    layout: Layout
    nodata: int
    """Positions with no value in the first band."""

    preview: Preview | None
    """For a model's map."""


@dataclass(frozen=True)
class _MapBlock:
    """Takes a block's pixels, and gives the file's tile and the first band."""

    features: Family
    model: Model | None
    layout: Layout
    tile: int
    stride: int
    threads: int

    def __call__(self, pixels: Array) -> tuple[bytes, Array]:
        values = feature_map(pixels, self.features, tile=self.tile, stride=self.stride, n_jobs=self.threads)
        # A value sits at its tile's centre, so the map is masked where the image is.
        centres = pixels[self.tile // 2 :: self.stride, self.tile // 2 :: self.stride][
            : len(values), : values.shape[1]
        ]
        values[np.ma.getmaskarray(centres) | np.isnan(np.ma.getdata(centres))] = np.nan
        if self.model:
            values = self.model.judge(values.reshape(-1, values.shape[2])).values.reshape(
                *values.shape[:2], -1
            )
        return self.layout.encode(values), values[..., 0].astype(np.float32)


def _read_blocks(
    page: Page, objects: ObjectReader | None, blocks: list[Block], tile: int, stride: int
) -> Iterator[Array]:
    """Each block's pixels. Neighbours are read together, as they share strips and tiles of the file."""
    size = blocks[0].right * stride + tile
    together = max(1, 2 * PART_PIXELS // size**2) * blocks[0].right
    for _, members in groupby(blocks, lambda block: (block.top, block.left // together)):
        row = list(members)
        window = pixels_of(row[0]._replace(right=row[-1].right), tile, stride)
        pixels = page.window(*window)
        if objects:
            pixels = np.ma.MaskedArray(pixels, objects(*window) == 0)
        for block in row:
            columns = pixels_of(block, tile, stride)[1]
            yield pixels[:, columns.start - window[1].start : columns.stop - window[1].start].copy()


def _thinned(page: Page, step: int) -> Array:
    rows = strip_rows(page.shape[1], step)
    return np.ma.concatenate(
        [page.window(slice(top, top + rows))[::step, ::step].copy() for top in range(0, page.shape[0], rows)]
    )


def _settled(
    recipe: Recipe, model: Model | None, page: Page, name: str, workers: Workers
) -> tuple[Family, str]:
    """The features with their intensity range and backend fixed, so that every block is treated alike."""
    features = placed(recipe.features, "auto", None)
    check_tile(features, recipe.tile)

    def survey(pixels: bool, sample: bool) -> Iterator[Reading]:
        yield Reading(name, page.depth, *(page_extremes(page) if pixels else ()))

    settle_ranges(features, recipe.value_range, model.depths if model else None, survey)
    for family in ranged_parts(features):
        if family.value_range == "image":
            family.value_range = widened(*page_extremes(page))
    backend = workers.backend_for(features)
    return placed(features, backend, None), backend


def _recipe_for(recipe: Recipe, model: Model | None) -> Recipe:
    if model and (recipe.features is not None or (model.tile and recipe.tile not in (None, model.tile))):
        raise ValueError("a model brings its own features and tile size; leave out --features and --tile")
    if model:
        channel: Channel = model.channel if recipe.channel is None else recipe.channel
        recipe = replace(recipe, features=model.features, tile=model.tile or recipe.tile, channel=channel)
    if recipe.tile is None:
        raise ValueError(
            "give --tile: the model was trained on whole images"
            if model
            else "give --model, or --features and --tile"
        )
    return recipe.with_default("ranklet")


def _chosen_page(path: Path, channel: Channel, page: int | None) -> int:
    with open_pages(path, channel, page or 0) as pages:
        found = len(list(islice(pages, 2)))
    if found == 0 or (page is None and found > 1):
        raise ImageError(
            f"it has no page {page}" if found == 0 else "it has several pages; pick one with --page, from 0"
        )
    return page or 0


def map_image(
    image: Images | PathLike,
    output: PathLike,
    recipe: Recipe = Recipe(),
    *,
    model: Model | PathLike | None = None,
    stride: int = 1,
    page: int | None = None,
    resources: Resources = Resources(),
) -> Mapped:
    """Write a TIFF with a band for each feature; or with a model, its classes or predicted values."""
    source = image if isinstance(image, Images) else Images(image)
    fitted = model if model is None or isinstance(model, Model) else load_model(model)
    path, recipe = Path(source.path), _recipe_for(recipe, fitted)
    try:
        mask = (
            None if source.masks is None else the_mask(pair_masks(Path(source.masks), [path.name])[path.name])
        )
        target = checked_output(output, (".tif", ".tiff"), [path, mask])
        number = _chosen_page(path, recipe.channel, page)
        with open_pages(path, recipe.channel, number) as pages, object_readers(mask, number) as reader_for:
            picture = next(pages)
            if not picture.geo and any(path.with_suffix(suffix).exists() for suffix in _WORLD_FILES):
                warn("World files are not read, so the map has no placement; GeoTIFF's is kept.")
            return _map_page(
                picture, reader_for(picture), path.name, target, recipe, fitted, stride, resources
            )
    except ImageError as error:
        raise ImageError(f"{path}: {marked(error)}") from error


def _map_page(
    page: Page,
    objects: ObjectReader | None,
    name: str,
    output: Path,
    recipe: Recipe,
    model: Model | None,
    stride: int,
    resources: Resources,
) -> Mapped:
    tile = recipe.tile or 0
    shape, side = check_map(page.shape, tile, stride), max(16, min(128, _BLOCK_PIXELS // stride // 16 * 16))
    bands = (
        (list(model.targets) or ["class"]) if model else placed(recipe.features, "auto", None).feature_names()
    )
    layout = Layout(shape, bands, model.classes if model else [], side)
    check_room(
        page.shape,
        tile,
        stride,
        len(bands) * layout.dtype.itemsize,
        shutil.disk_usage(output.parent).free,
        "on the disk",
    )
    blocks, step = cut(*shape, side, side), ceil_div(max(shape), _PREVIEW_SIDE)
    shown, nodata = np.empty((ceil_div(shape[0], step), ceil_div(shape[1], step)), np.float32), 0

    with claim(output) as checkpoint, start_workers(resources) as workers:
        features, backend = _settled(recipe, model, page, name, workers)
        work = _MapBlock(features, model, layout, tile, stride, workers.threads_per_task(len(blocks)))

        def encoded() -> Iterator[bytes]:
            nonlocal nodata
            results = workers.map(work, _read_blocks(page, objects, blocks, tile, stride))
            for done, (block, (data, band)) in enumerate(zip(blocks, results, strict=True), 1):
                nodata += int((band < 0).sum() if layout.classes else np.isnan(band).sum())
                kept = band[-block.top % step :: step, -block.left % step :: step]
                shown[ceil_div(block.top, step) :, ceil_div(block.left, step) :][
                    : kept.shape[0], : kept.shape[1]
                ] = kept
                workers.report("map", done, len(blocks))
                yield data

        settings = {
            "gputex": __version__,
            "backend": backend,
            "features": describe(features),
            "tile": int(tile),
            "stride": int(stride),
        }
        workers.report("map", 0, len(blocks))
        with checkpoint.writing() as file:
            write_map(file, layout, encoded(), moved_geo_tags(page.geo, tile, stride), settings)
    thin = ceil_div(max(page.shape), _PREVIEW_SIDE)
    preview = Preview(_thinned(page, thin), shown, tile / thin, stride * step / thin) if model else None
    return Mapped(layout, nodata, preview)
