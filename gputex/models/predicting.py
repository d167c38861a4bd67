"""Applying a model to arrays, or to files that are named one by one, with the reader of the job `predict`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gputex.backends.registry import Placement
from gputex.backends.threads import one_blas_thread
from gputex.core.answers import Cause
from gputex.core.arrays import MEDICAL, on_device_of
from gputex.core.batch import Geometry, ImageBatch
from gputex.core.errors import Failure, InputError, NothingDone
from gputex.core.messages import argument, warn
from gputex.core.omission import NO_MARGINS, Omission
from gputex.core.places import VOLUME_COLUMNS
from gputex.estimators.folds import members_of
from gputex.features.ranges import depth_in
from gputex.pipeline.inputs.arrays import batches_of, with_channels
from gputex.pipeline.inputs.discovery import discover_each
from gputex.pipeline.inputs.images import PathLike
from gputex.pipeline.plan.plan import Plan
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.resources import Resources
from gputex.pipeline.running.starting import start_workers
from gputex.pipeline.tables.extraction import Extraction
from gputex.pipeline.tables.reading import UnitReader
from gputex.pipeline.tables.rows import Rows

from .image_model import listed_if_paths
from .model import Model

IMAGE = "image"
"""The column with the number of the image that a tile is from."""


def columns_for(
    model: Model, images: Any, value_range: Any, channel_axis: int, resources: Resources
) -> dict[str, np.ndarray]:
    """Return the model's columns, with a row for each image or tile, and the tiles' places if an image has several."""
    images, are_paths = listed_if_paths(images)
    if are_paths:
        rows = _rows_of_files(model, images, value_range, resources)
    else:
        rows = _rows_of_arrays(
            model, batches_of(images, channel_axis, model.features.ndim), value_range, resources
        )
    predictions = model.conclude(rows.findings, rows.coverage)
    predictions.tally.warn(len(rows), model.features.cause_of_nan)
    if model.asked.guard and predictions.tally.withheld.total() > predictions.tally.withheld[Cause.UNSURE]:
        warn(f"{argument('guard', False)} answers all the same, as most of scikit-learn's scorers need.")
    numbers = rows.places["page"]
    if numbers[-1] + 1 == len(rows):
        return model.columns(predictions)
    corners = {name: rows.places[name] for name in VOLUME_COLUMNS[-model.features.ndim :]}
    return {IMAGE: numbers, **corners, **model.columns(predictions)}


def _rows_of_files(model: Model, paths: Sequence[PathLike], value_range: Any, resources: Resources) -> Rows:
    """Return the rows in the order of the paths, with each path's number as its page."""
    inventory, names = discover_each(paths, model.features.ndim)
    recipe = Recipe(value_range=value_range).for_model(model)
    with start_workers(resources) as workers, one_blas_thread():
        extraction = Extraction.prepare(inventory, recipe, workers, model.origin, model)
        rows = replace(extraction, plan=replace(extraction.plan, takes_small_images=True)).rows()
    if rows.failures:
        failures = [Failure(str(inventory.path / file), cause) for file, cause in rows.failures]
        raise NothingDone(failures, "some of the files cannot be used")
    if rows.places["page"].any():
        raise InputError("some of the files have several pages; gputex.predict writes a row for each page")
    files, numbers = np.unique(rows.files, return_inverse=True)
    of_file = dict(zip(files, members_of(numbers), strict=True))
    rows = rows.take(np.concatenate([of_file[name] for name in names]))
    rows.places["page"] = np.repeat(np.arange(len(names)), [len(of_file[name]) for name in names])
    return rows


def _rows_of_arrays(
    model: Model, batches: Sequence[ImageBatch], value_range: Any, resources: Resources
) -> Rows:
    """Arrays have no headers to settle, so they are taken to lie on the grid of the training images."""
    features = model.features.with_range(value_range)
    depths = model.origin.depths
    others = {depth_in(batch.data) for batch in batches} - set(depths)
    if others and depths and value_range is None and MEDICAL not in depths:
        raise InputError(
            f"these images are {others.pop()}, but the model was trained on {' and '.join(depths)} ones; "
            "give their value_range, such as (0, 255) for 8-bit values that are held as floats"
        )
    batches = [_without_omitted(batch, model.omission) for batch in batches]
    batches = with_channels(batches, model.channel, len(features.by_channel))
    size = model.resampling.size if model.resampling else None
    if (
        spacing := (size,) * features.ndim
        if size
        else tuple((low + high) / 2 for low, high in model.origin.spacings)
    ):
        batches = [replace(batch, geometry=Geometry(spacing)) for batch in batches]
    plan = Plan(
        features, model.tile, model.channel, resources.backend, depths, False, takes_small_images=True
    )
    reader = UnitReader(plan, Placement(resources.backend, resources.n_jobs), model=model, lenient=True)
    xp = batches[0].xp
    with on_device_of(batches[0].data):
        if any(batch.xp is not np for batch in batches):
            batches = [batch.on(xp) for batch in batches]
        if xp is not np:  # the reader works on a stream of its own
            xp.cuda.get_current_stream().synchronize()
        rows = reader.of_arrays(batches)
    top, _, left, _ = model.omission.crop or NO_MARGINS
    rows.places["row"] += top
    rows.places["col"] += left
    return rows


def _without_omitted(images: ImageBatch, omission: Omission) -> ImageBatch:
    images = images.cropped(omission.content(images.size)) if omission.crop else images
    if not isinstance(omission.nodata, float):
        return images
    differs = images.data != omission.nodata
    return replace(images, mask=differs if images.mask is None else differs & (images.channel_masks != 0))
