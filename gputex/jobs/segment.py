"""Dividing an image into its textures, from scribbles or into a number of classes."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gputex.backends.threads import one_blas_thread
from gputex.core.arrays import Array
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.features.map_room import check_tile_fits
from gputex.io.atomic import replacing, replacing_path
from gputex.io.maps.layout import Layout
from gputex.io.maps.writers import writer_for
from gputex.io.masks.pairing import MaskChoice
from gputex.io.masks.reading import open_mask, read_under
from gputex.io.model_file import load_model, write_model
from gputex.models.model import Model
from gputex.pipeline.checkpoint import claim
from gputex.pipeline.listing import list_one_image
from gputex.pipeline.machines import start_workers
from gputex.pipeline.one_page import Page, objects_of, open_page
from gputex.pipeline.outputs import checked_model_output, checked_output
from gputex.pipeline.plan import Plan, ndim_asked
from gputex.pipeline.planning import resolve
from gputex.pipeline.preview import Overview, Preview
from gputex.pipeline.segmenting.canvas import Canvas
from gputex.pipeline.segmenting.labelling import (
    check_one_way,
    default_features,
    label_blocks,
    layout_for,
    learn,
)
from gputex.pipeline.settings import Images, PathLike, Recipe, Resources
from gputex.pipeline.units import pixel_weight
from gputex.pipeline.workers import Workers

from .map import MAP_SUFFIXES, recipe_for_map, remove_old_confidence


class Segmented(NamedTuple):
    layout: Layout
    areas: list[int]
    """The pixels of each class."""

    pixel_area: tuple[float, str] | None
    """With its unit of length, if the image lies on a projected map."""

    nodata: int
    model: Model
    preview: Preview


def _canvas_of(page: Page) -> Canvas:
    read = partial(read_under, page.picture, page.objects)
    return Canvas((page.picture.shape[0], page.picture.shape[1]), read, pixel_weight(page.picture.source))


def _pixel_area(page: Page) -> tuple[float, str] | None:
    place = page.picture.source.georeference()
    if place is None or place.transform is None or not (place.crs and place.crs.is_projected):
        return None
    return abs(place.transform.determinant), place.crs.linear_units


def _write(path: Path, page: Page, model: Model, plan: Plan, workers: Workers) -> Segmented:
    layout, areas = layout_for(model, canvas := _canvas_of(page)), np.zeros(len(model.classes), np.int64)
    settings = {**plan.description(), "tile": model.tile, "full_size": True}
    writer, overview = (
        writer_for(layout, settings, "tiled", page.picture.source.georeference()),
        Overview(layout),
    )

    def stored() -> Iterator[Array]:
        for block, classes in label_blocks(
            canvas, replace(model, features=plan.features), layout, plan.backend, workers
        ):
            overview.add(block, classes)
            areas[:] += np.bincount(classes[classes >= 0], minlength=len(areas))
            yield layout.stored(classes[..., None])

    with one_blas_thread():
        writer.write(path, stored())
    return Segmented(
        layout, areas.tolist(), _pixel_area(page), overview.nodata, model, overview.over(page.picture, 1, 1)
    )


def segment_image(
    image: Images | PathLike,
    output: PathLike,
    recipe: Recipe = Recipe(),
    *,
    scribbles: PathLike | None = None,
    classes: int | None = None,
    model: Model | PathLike | None = None,
    save_model: PathLike | None = None,
    page: int | None = None,
    resources: Resources = Resources(),
) -> Segmented:
    """`segment` an image file of any size into a TIFF of the same size and placement.

    Parameters
    ----------
    image : path or Images
        One image file, and perhaps the folder that holds the mask of its part that counts.
    output : path
        The .tif file to write, with labels from 1, and 0 for no data.
    recipe : Recipe
        The features, the channels and the tile size. By default they are chosen to suit the image.
    scribbles : path, optional
        A mask in which each value is a class.
    classes : int, optional
        Find this many instead.
    model : path or model, optional
        Or apply a classifier that this function or `train` made.
    save_model : path, optional
        Where to write the model that was learnt.
    page : int, optional
        The page of a stack, from 0.
    resources : Resources
        Where the job runs.

    Returns
    -------
    Segmented
        With ``layout`` (the ``classes`` and their ``labels``), their ``areas`` in pixels, ``nodata`` and the ``model``.
    """
    check_one_way(scribbles=scribbles, classes=classes, model=model)
    trained, recipe = (
        model if model is None or isinstance(model, Model) else load_model(model),
        recipe.spelt_out(),
    )
    if trained and (save_model or not trained.classes):
        raise InputError(f"{argument('model')} takes a model of classes, which is saved already")
    recipe = recipe_for_map(recipe, trained.asking(guard=False))[0] if trained else recipe
    if ndim_asked(recipe) == 3 or (isinstance(image, Images) and image.volume):
        raise InputError(
            f"segment takes flat images; for a slice of a volume, give {argument('slices', True)}"
        )
    listing = list_one_image(image)
    inputs = [*listing.inputs(), scribbles, None if isinstance(model, Model) else model]
    target, saved = (
        checked_output(output, MAP_SUFFIXES, inputs),
        checked_model_output(save_model, inputs) if save_model else None,
    )
    orientation = image.mask_orientation if isinstance(image, Images) else None
    with (
        claim(target) as checkpoint,
        replacing_path(target, checkpoint.folder) as temporary,
        replacing(saved) if saved else nullcontext() as model_file,
        open_page(listing, page, recipe) as opened,
        open_mask(
            MaskChoice((Path(scribbles),), None, orientation) if scribbles else None,
            opened.picture.source,
            opened.number,
        ) as painted,
        start_workers(resources) as workers,
    ):
        paint, channels = (
            objects_of(painted, opened.picture, opened.assembly),
            opened.picture.read(np.s_[:1, :1]).channel_count,
        )
        recipe = (
            recipe if recipe.features is not None else replace(recipe, features=default_features(channels))
        )
        plan = resolve(
            recipe,
            opened.sources(recipe, resources),
            workers,
            trained.depths if trained else (),
            one_image=True,
        )
        check_tile_fits(opened.picture.shape, plan.tile or 1)
        trained = (
            replace(trained, tile=plan.tile)
            if trained
            else learn(_canvas_of(opened), plan, paint, classes, workers, bool(saved))
        )
        segmented = _write(temporary, opened, trained, plan, workers)
        if model_file:
            write_model(model_file, trained)
    remove_old_confidence(target, opened.path)
    return segmented
