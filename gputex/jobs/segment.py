"""Dividing an image into its textures, from scribbles or into a number of classes."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

from gputex.backends.registry import Placement
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.core.origin import Origin
from gputex.features.map_room import check_tile_fits
from gputex.io.atomic import replacing, replacing_path
from gputex.io.maps.layout import Layout
from gputex.io.masks.choice import MaskChoice
from gputex.io.masks.reading import Objects, warn_of_turned
from gputex.io.model_file import as_model, file_of, write_model
from gputex.models.model import Model
from gputex.models.steps import watched
from gputex.pipeline.inputs.discovery import discover_one
from gputex.pipeline.inputs.images import Images, PathLike, as_images
from gputex.pipeline.inputs.parts import Part, pixel_weight
from gputex.pipeline.inputs.scene import Scene, View, open_scenes
from gputex.pipeline.maps.blocks import Segmenting
from gputex.pipeline.maps.one_scene import OnePage
from gputex.pipeline.maps.sinks import grid_for, writer_of
from gputex.pipeline.maps.summary import Overlay
from gputex.pipeline.maps.writing import Sink, write_map
from gputex.pipeline.plan.first_pass import FirstPass
from gputex.pipeline.plan.plan import Plan, ndim_asked
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.plan.settling import Outline, outline, settle
from gputex.pipeline.running.checkpoint import claim
from gputex.pipeline.running.outputs import checked_model_output, checked_output
from gputex.pipeline.running.resources import Resources
from gputex.pipeline.running.starting import start_workers
from gputex.pipeline.running.workers import Workers
from gputex.segmentation.canvas import Canvas
from gputex.segmentation.labelling import (
    block_side,
    check_labelled,
    check_one_way,
    default_features,
    label_values,
)
from gputex.segmentation.scribbles import Scribbles, find_scribbles
from gputex.segmentation.votes import Labeller

from .map import MAP_SUFFIXES, recipe_for_map, remove_old_confidence


class Segmented(NamedTuple):
    layout: Layout
    areas: list[int]
    """The pixels of each class."""

    pixel_area: tuple[float, str] | None
    """With its unit of length, if the image lies on a projected map."""

    nodata: int
    model: Model
    preview: Overlay


def _pixel_area(scene: Scene) -> tuple[float, str] | None:
    place = scene.source.georeference()
    if place is None or place.transform is None or not (place.crs and place.crs.is_projected):
        return None
    return abs(place.transform.determinant), place.crs.linear_units


def _outline(recipe: Recipe, first_pass: FirstPass, origin: Origin) -> Outline:
    """The default features depend on the number of channels, which the headers settle."""
    outlined = outline(recipe.with_default(default_features(1)), first_pass)
    return outline(
        recipe.with_default(default_features(len(outlined.features.by_channel))), first_pass, origin
    )


def _learn(
    canvas: Canvas,
    plan: Plan,
    scribbles: Scribbles | None,
    classes: int | None,
    workers: Workers,
    for_others: bool,
) -> Model:
    from gputex.segmentation.learning import Lesson

    # A cluster only labels: this process learns, and may have no GPU.
    is_local = workers.resources.scheduler is None and workers.resources.gpus is None
    placement = Placement(
        plan.backend if is_local else "cpu", workers.threads, asked=workers.resources.backend
    )
    lesson = Lesson(canvas, plan.features, plan.tile, scribbles, classes, placement)
    model = watched(partial(lesson.model, for_others), workers.threads, workers.resources.progress)
    return replace(model, channel=plan.channel, resampling=plan.resampling)


def _scribbles(path: PathLike, image: Images, chosen: OnePage, view: View, canvas: Canvas) -> Scribbles:
    """They are read as the image's mask would be."""
    case = chosen.case._replace(
        masks=(MaskChoice((Path(path),), None, image.mask_orientation),), has_side_cars=True
    )
    with open_scenes(case, view, Part(chosen.number, 1)) as scenes:
        painted = cast(Objects, next(scenes).objects)
        warn_of_turned([case.name] * painted.fits_both_ways)
        return find_scribbles(canvas, painted.labels)


def _write(path: Path, scene: Scene, canvas: Canvas, model: Model, plan: Plan, workers: Workers) -> Segmented:
    layout = Layout(
        scene.source.shape, ["class"], model.classes, block_side(model, canvas), label_values(model)
    )
    settings = {**plan.description(), "tile": model.tile, "full_size": True}
    grid = grid_for(scene, 1, 1, True)
    sink = Sink(writer_of(scene, grid, layout, settings, ".tif", "tiled"), path)
    work = Segmenting(Labeller(replace(model, features=plan.features), scene.shape), grid)
    summary = write_map(scene, work, sink, workers, plan.backend, stage="segment", for_picture=True)
    check_labelled(model, int(summary.class_counts.sum()), summary.tally.incomplete)
    return Segmented(
        layout,
        summary.class_counts.tolist(),
        _pixel_area(scene),
        summary.nodata,
        model,
        summary.preview(scene, grid),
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
    image, trained, recipe = as_images(image), as_model(model) if model else None, recipe.spelt_out()
    if trained and (save_model or not trained.classes):
        raise InputError(f"{argument('model')} takes a model of classes, which is saved already")
    origin = trained.origin_for(recipe.channel) if trained else Origin()
    recipe = recipe_for_map(recipe, trained.asking(guard=False))[0] if trained else recipe
    if ndim_asked(recipe) == 3 or image.volume:
        raise InputError(
            f"segment takes flat images; for a slice of a volume, give {argument('slices', True)}"
        )
    inventory = discover_one(image)
    (case,), inputs = inventory.cases.values(), [*inventory.inputs(), scribbles, file_of(model)]
    target = checked_output(output, MAP_SUFFIXES, inputs)
    saved = checked_model_output(save_model, inputs) if save_model else None
    chosen = OnePage.chosen(case, page)
    outlined = _outline(recipe, chosen.first_pass(resources), origin)
    with (
        claim(target) as checkpoint,
        replacing_path(target, checkpoint.folder) as temporary,
        replacing(saved) if saved else nullcontext() as model_file,
        start_workers(resources) as workers,
        chosen.opened(outlined.view) as scene,
    ):
        canvas = Canvas(scene.shape, scene.read_inside, pixel_weight(scene.source))
        plan = settle(outlined, workers.backend_for)
        check_tile_fits(scene.shape, plan.tile or 1)
        if trained:
            trained = replace(trained, tile=plan.tile)
        else:
            strokes = _scribbles(scribbles, image, chosen, plan.view, canvas) if scribbles else None
            trained = _learn(canvas, plan, strokes, classes, workers, for_others=bool(saved))
            trained = replace(trained, origin=Origin.of(plan.depths, [scene.traits]))
        segmented = _write(temporary, scene, canvas, trained, plan, workers)
        if model_file:
            write_model(model_file, trained)
    remove_old_confidence(target, case.path)
    return segmented
