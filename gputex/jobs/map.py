"""The features, or a model's predictions, of a tile at every position of an image file."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gputex.core.answers import CONFIDENCE, Output
from gputex.core.checks import one_of, truth_value
from gputex.core.errors import InputError
from gputex.core.messages import argument, dimensions, some
from gputex.core.origin import Origin
from gputex.features.map_grid import Grid
from gputex.features.sets import FeatureSet
from gputex.io.files import replacing, replacing_path
from gputex.io.images.suffixes import stem_of, suffix_of
from gputex.io.maps.layout import Layout
from gputex.io.maps.overlay import Overlay, write_overlay
from gputex.io.maps.recognising import was_written_here
from gputex.io.maps.tiff import LAYOUTS
from gputex.io.maps.volumes import SUFFIXES as VOLUME_SUFFIXES
from gputex.models.files import ModelOrPath, as_stored, check_order, file_of
from gputex.models.model import Model
from gputex.pipeline.inputs.discovery import discover_one
from gputex.pipeline.inputs.images import Images, PathLike
from gputex.pipeline.inputs.parts import pixel_weight
from gputex.pipeline.inputs.scene import Scene, tell_of_data_bars
from gputex.pipeline.maps.blocks import TileMapping
from gputex.pipeline.maps.one_scene import OnePage
from gputex.pipeline.maps.writing import Sink, check_disk, grid_for, write_map, writer_of
from gputex.pipeline.plan.plan import ndim_asked, outline, settle
from gputex.pipeline.plan.recipe import Recipe, as_recipe
from gputex.pipeline.running.backend import SECONDS_TO_PREDICT, backend_for_job, effort_of_map
from gputex.pipeline.running.outputs import checked_by_product, checked_output, claim
from gputex.pipeline.running.resources import Resources
from gputex.pipeline.running.starting import start_workers

MAP_SUFFIXES = (".tif", ".tiff")


class Mapped(NamedTuple):
    layout: Layout
    nodata: int
    """The number of positions with no value in the first band."""

    preview: Overlay | None
    """For a model's map."""

    has_confidence: bool

    def write_overlay(self, path: Path) -> None:
        """Write a picture of a model's map over its image. Of several targets it shows the first."""
        if self.preview:
            with replacing(path) as file:
                write_overlay(file, self.preview, self.layout.classes, self.layout.bands[0])

    def __repr__(self) -> str:
        return f"<Mapped: {dimensions(self.layout.shape)} positions of {some(self.layout.bands, 3)}>"


def _layout(scene: Scene, grid: Grid, features: FeatureSet, names: list[str], model: Model | None) -> Layout:
    outputs = model.answers if model else [Output(name, name) for name in names]
    side = grid.block_side(features.count, len(outputs), pixel_weight(scene.source))
    labels = model.labels if model and model.is_segmenter else ()
    return Layout(grid.shape, [output.band for output in outputs], list(outputs[0].classes), side, labels)


def confidence_file(output: PathLike) -> Path:
    path = Path(output)
    return path.with_name(f"{stem_of(path.name)}.confidence{path.name.removeprefix(stem_of(path.name))}")


def picture_file(output: PathLike) -> Path:
    return Path(output).with_name(f"{stem_of(Path(output).name)}.overlay.png")


def _ndim_of(output: PathLike) -> int:
    """Return 3 if the output's format is one for volumes, and else 2."""
    return 3 if suffix_of(Path(output).name) in VOLUME_SUFFIXES else 2


def overlay_file(output: PathLike, *inputs: PathLike | None) -> Path:
    """Return where the command puts the picture, once it is known that it can."""
    return checked_by_product(picture_file(checked_output(output, MAP_SUFFIXES + VOLUME_SUFFIXES)), inputs)


def _remove_old_confidence(output: Path, image: Path) -> None:
    """Remove the confidence that belonged to a map which has been replaced."""
    outdated = confidence_file(output)
    if was_written_here(outdated) and outdated != image:
        outdated.unlink()


def map_image(
    image: Images | PathLike,
    output: PathLike,
    recipe: Recipe | str | Sequence[str] = Recipe(),
    *,
    model: ModelOrPath | None = None,
    stride: int = 1,
    columns: Sequence[str] | None = None,
    page: int | None = None,
    layout: str = "tiled",
    full_size: bool = False,
    min_confidence: float | None = None,
    guard: bool = True,
    resources: Resources = Resources(),
) -> Mapped:
    """Write a file with a band for each feature; or with a model, its classes or predicted values.

    Parameters
    ----------
    image : path or Images
        One image file or DICOM series, and perhaps the folder that holds its mask.
    output : path
        The .tif file to write; or for a volume, the .nii, .nii.gz or .nrrd file. A map of classes gets
        NAME.confidence.tif, or the like, beside it.
    recipe : Recipe, or the names of families
        The features (by default ranklets) and the tile size. A model brings its own.
    model : path or model, optional
        Map what it predicts.
    stride : int
        The distance from one tile to the next.
    columns : sequence of str, optional
        Map only these features: by their names in a table, or by patterns such as "glcm_*_contrast".
    page : int, optional
        The page of a stack, from 0.
    layout : {"tiled", "imagej"}
        How several bands are stored: in compressed tiles, or as a stack that ImageJ opens.
    full_size : bool
        Give each pixel of the image, edges included, the value of the tile whose centre is nearest.
    min_confidence : float, optional
        Leave out classes that are less probable.
    guard : bool
        Leave out the positions that are unlike the model's training samples.
    resources : Resources
        Where the job runs.

    Returns
    -------
    Mapped
        With ``layout`` (the map's ``shape``, ``bands`` and ``classes``) and ``nodata``, the number of positions
        without a value.
    """
    one_of(layout, argument("layout"), LAYOUTS)
    check_order(model, image)
    trained: Model | None = as_stored(model).for_samples() if model else None
    if trained is None and (min_confidence is not None or not guard):
        raise InputError(
            f"{argument('min_confidence')} and {argument('guard', False)} are for a {argument('model')}"
        )
    if trained and columns:
        raise InputError(f"{argument('columns')} picks among features, and is not for a {argument('model')}")
    trained = trained and trained.asking(guard, min_confidence)
    recipe = as_recipe(recipe)
    origin = trained.origin.for_channel(recipe.channel) if trained else Origin()
    recipe = (
        trained.recipe_for_map(recipe.spelt_out()) if trained else recipe.spelt_out().with_default("ranklet")
    )
    if (tile := recipe.tile) is None:
        raise InputError(f"give {argument('model')}, or {argument('features')} and {argument('tile')}")
    ndim = _ndim_of(output)
    if (ndim_asked(recipe) or ndim) != ndim or (ndim == 2 and isinstance(image, Images) and image.volume):
        raise InputError(
            f"the map of a volume is written as {' or '.join(VOLUME_SUFFIXES)}, and that of a flat image as .tif; "
            f"{output} does not suit the model or the image"
        )
    inventory, full_size = discover_one(image, ndim), truth_value(full_size, argument("full_size"))
    (case,), inputs = inventory.cases.values(), [*inventory.inputs(), file_of(model)]
    target = checked_output(output, MAP_SUFFIXES + VOLUME_SUFFIXES, inputs)
    has_confidence = bool(trained and CONFIDENCE in trained.fitted.certainty)
    beside = checked_by_product(confidence_file(output), inputs) if has_confidence else None
    chosen = OnePage.chosen(case, page)
    outlined = outline(recipe, chosen.first_pass(resources), origin)
    needed, places, names = (
        outlined.features.choosing(columns) if columns else (outlined.features, None, outlined.features.names)
    )
    outlined = outlined._replace(features=needed)
    with (
        claim(target) as checkpoint,
        # These replace their files last, once the image is known not to have changed.
        replacing_path(target, checkpoint.folder) as temporary,
        replacing_path(beside, checkpoint.folder) if beside else nullcontext() as confidence,
        chosen.opened(outlined.view, guard) as scene,
    ):
        tell_of_data_bars({case.name: scene.data_bar})
        grid = grid_for(scene, tile, stride, full_size)
        planned = _layout(scene, grid, needed, names, trained)
        check_disk(grid, len(planned.bands) * planned.dtype.itemsize + 8 * has_confidence, checkpoint.folder)
        with start_workers(resources) as workers:
            effort = partial(
                effort_of_map, math.prod(scene.shape), tile, stride, SECONDS_TO_PREDICT * bool(trained)
            )
            plan = settle(outlined, partial(backend_for_job, workers, effort))
            settings = {
                **plan.description(),
                "stride": grid.stride,
                **({"full_size": True} if full_size else {}),
            }
            sink = Sink(
                writer_of(scene, grid, planned, settings, suffix_of(target.name), layout),
                temporary,
                confidence,
            )
            work = TileMapping(plan.features, trained, grid, scene.turn, places)
            summary = write_map(scene, work, sink, workers, plan.backend, bool(trained))
        summary.tally.warn_of_withheld(summary.computed, "pixels" if full_size else "positions")
        preview = summary.preview(scene, grid) if trained else None
    if not beside:
        _remove_old_confidence(target, case.path)
    return Mapped(planned, summary.nodata, preview, has_confidence)
