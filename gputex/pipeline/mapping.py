"""One page's way from its file to the file of its map."""

import math
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputex.features.map_room import check_map, check_room
from gputex.io.images.source import Picture
from gputex.io.maps.layout import Layout
from gputex.io.maps.writers import writer_for
from gputex.io.masks.pairing import MaskChoice
from gputex.io.masks.reading import ObjectReader
from gputex.models.fitted import CONFIDENCE, Output
from gputex.models.model import Model, Tally

from .map_blocks import BlockMapper, block_side, read_blocks
from .plan import Plan, checked_features
from .planning import resolve
from .preview import Overview, Preview
from .settings import Recipe
from .sources import Sources
from .units import Part, Unit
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
    path: Path
    number: int
    """Of the page."""

    page: Picture
    mask: MaskChoice | None
    objects: ObjectReader | None
    recipe: Recipe
    model: Model | None
    tile: int
    stride: int

    def layout(self, folder: Path) -> Layout:
        """That of the map's file, once it is known to fit the image, and the disk that holds ``folder``."""
        shape, names = check_map(self.page.shape, self.tile, self.stride), checked_features(self.recipe).names
        outputs = self.model.fitted.outputs if self.model else [Output(name, name) for name in names]
        bands = [output.band for output in outputs]
        layout = Layout(shape, bands, list(outputs[0].classes), block_side(self.stride))
        each, free = len(bands) * layout.dtype.itemsize, shutil.disk_usage(folder).free
        each += 8 if self.model and CONFIDENCE in self.model.fitted.certainty else 0
        check_room(self.page.shape, self.tile, self.stride, each, free, "on the disk")
        return layout

    def plan(self, workers: Workers) -> Plan:
        # A cluster's workers are sent their blocks and need not see the file, so it is read here.
        unit = Unit((self.path.name,), self.mask and (self.mask,), Part(self.number, 1))
        sources = Sources(self.path.parent, [unit], self.recipe.channel, Workers(workers.resources))
        return resolve(self.recipe, sources, workers, self.model.depths if self.model else (), one_image=True)

    def write(
        self, path: Path, confidence_path: Path | None, layout: Layout, style: str, workers: Workers
    ) -> Mapped:
        plan = self.plan(workers)
        settings, place = {**plan.description(), "stride": int(self.stride)}, self.page.source.georeference()
        writer = writer_for(layout, settings, style, place)
        blocks, overview, tally = layout.blocks(), Overview(layout), Tally()
        threads = workers.threads_per_task(len(blocks))
        mapper = BlockMapper(plan, self.model, writer.encoder(), self.tile, self.stride, threads)
        results = workers.map(mapper, read_blocks(self.page, self.objects, blocks, self.tile, self.stride))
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
        replace(tally, incomplete=0).warn(math.prod(layout.shape), "positions")
        return Mapped(
            layout,
            overview.nodata,
            overview.over(self.page, self.tile, self.stride) if self.model else None,
            bool(confidence_path),
        )
