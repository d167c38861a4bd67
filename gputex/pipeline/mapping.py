"""One page's way from its file to the file of its map."""

import math
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.features.map_room import check_room
from gputex.io.maps.layout import Layout
from gputex.io.maps.writers import writer_for
from gputex.models.fitted import CONFIDENCE, Output
from gputex.models.model import Model, Tally

from .channels import settle_channels
from .map_blocks import BlockMapper, read_blocks
from .map_grid import Grid
from .one_page import Page
from .plan import checked_features
from .planning import resolve
from .preview import Overview, Preview
from .settings import Recipe
from .units import pixel_weight
from .workers import Workers


class Mapped(NamedTuple):
    layout: Layout
    nodata: int
    """Positions with no value in the first band."""

    preview: Preview | None
    """For a model's map."""

    has_confidence: bool


@dataclass(frozen=True)
class MapJob:
    page: Page
    recipe: Recipe
    model: Model | None
    grid: Grid

    def layout(self, folder: Path) -> Layout:
        """That of the map's file, once it is known to fit the image, and the disk that holds ``folder``."""
        names = settle_channels(checked_features(self.recipe, 2), self.page.sources(self.recipe))[0].names
        outputs = self.model.fitted.outputs if self.model else [Output(name, name) for name in names]
        bands = [output.band for output in outputs]
        side = self.grid.block_side(len(names), len(bands), pixel_weight(self.page.picture.source))
        layout = Layout(self.grid.shape, bands, list(outputs[0].classes), side)
        each, free = len(bands) * layout.dtype.itemsize, shutil.disk_usage(folder).free
        each += 8 if self.model and CONFIDENCE in self.model.fitted.certainty else 0
        if not self.grid.full_size:
            check_room(self.grid.size, self.grid.tile, self.grid.stride, each, free, "on the disk")
        elif (needed := math.prod(layout.shape) * each) > free:
            raise InputError(
                f"a map of the image's size needs {needed / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB are free on the "
                f"disk; leave out {argument('full_size', True)}"
            )
        return layout

    def write(
        self, path: Path, confidence_path: Path | None, layout: Layout, style: str, workers: Workers
    ) -> Mapped:
        trained_on, grid = self.model.depths if self.model else (), self.grid
        plan = resolve(
            self.recipe,
            self.page.sources(self.recipe, workers.resources),
            workers,
            trained_on,
            one_image=True,
        )
        settings = {
            **plan.description(),
            "stride": grid.stride,
            **({"full_size": True} if grid.full_size else {}),
        }
        place = self.page.picture.source.georeference()
        writer = writer_for(layout, settings, style, place)
        blocks, overview, tally = layout.blocks(), Overview(layout), Tally()
        placement = workers.placement(plan.backend, len(blocks))
        mapper = BlockMapper(plan, self.model, writer.encoder(), grid, placement)
        results = workers.map(
            mapper, read_blocks(self.page.picture, self.page.objects, blocks, grid.needed_by)
        )
        with tempfile.TemporaryFile(
            dir=path.parent
        ) as waiting:  # the confidence, until the classes are written

            def encoded() -> Iterator[Any]:
                for block, mapped in zip(
                    blocks, workers.counted("map", results, [1] * len(blocks)), strict=True
                ):
                    overview.add(block, mapped.first_band)
                    tally.add(mapped.tally or Tally())
                    if mapped.confidence is not None:
                        np.save(waiting, mapped.confidence.astype(np.float32))
                    yield mapped.encoded

            writer.write(path, encoded())
            if confidence_path:
                waiting.seek(0)
                writer = writer_for(
                    layout._replace(bands=[CONFIDENCE.band], classes=[]), settings, style, place
                )
                writer.write(confidence_path, (writer.encoder()(np.load(waiting)) for _ in blocks))
        tally.warn_of_withheld(math.prod(layout.shape), "pixels" if grid.full_size else "positions")
        return Mapped(
            layout,
            overview.nodata,
            overview.over(self.page.picture, *((1, 1) if grid.full_size else (grid.tile, grid.stride)))
            if self.model
            else None,
            bool(confidence_path),
        )
