"""The features, or a model's predictions, of a tile at every position of an image file."""

from contextlib import nullcontext
from pathlib import Path

from gputex.backends.threads import one_blas_thread
from gputex.core.checks import one_of, truth_value, whole_number
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.features.map_room import check_map
from gputex.io.atomic import replacing_path
from gputex.io.images.suffixes import stem_of, suffix_of
from gputex.io.maps.recognising import is_own_output
from gputex.io.maps.volumes import SUFFIXES as VOLUME_SUFFIXES
from gputex.io.maps.writers import LAYOUTS
from gputex.io.model_file import load_model
from gputex.models.fitted import CONFIDENCE
from gputex.models.model import Model
from gputex.pipeline.checkpoint import claim
from gputex.pipeline.listing import list_one_image
from gputex.pipeline.machines import start_workers
from gputex.pipeline.map_grid import Grid
from gputex.pipeline.mapping import MapJob, Mapped
from gputex.pipeline.one_page import open_page
from gputex.pipeline.outputs import checked_output
from gputex.pipeline.plan import ndim_asked
from gputex.pipeline.planning import resolve
from gputex.pipeline.settings import Images, PathLike, Recipe, Resources
from gputex.pipeline.volume_mapping import VolumeMapJob

MAP_SUFFIXES = (".tif", ".tiff")


def recipe_for_map(recipe: Recipe, model: Model | None) -> tuple[Recipe, int]:
    """With the model's own settings filled in; and the tile size."""
    features, tile = argument("features"), argument("tile")
    if model and (
        recipe.features is not None
        or recipe.octaves is not None
        or (model.tile and recipe.tile not in (None, model.tile))
    ):
        raise InputError(
            f"a model brings its own features and tile size; leave out {features}, {argument('octaves')} and {tile}"
        )
    recipe = recipe.for_model(model) if model else recipe.with_default("ranklet")
    if recipe.tile is None and model:
        raise InputError(f"give {tile}: the model was trained on whole images, objects or boxes")
    if recipe.tile is None:
        raise InputError(f"give {argument('model')}, or {features} and {tile}")
    if (
        model
        and model.guard
        and model.asked.guard
        and whole_number(recipe.tile, tile, 1) ** model.features.ndim < model.guard.needed_pixels
    ):
        least = model.guard.least_pixels
        side = int(least ** (1 / model.features.ndim) + 1e-9)
        raise InputError(
            f"a tile of {recipe.tile} is far smaller than the training samples, of {least:,} pixels or more, and its "
            f"answers would be guesses; give {argument('tile', side)}, train on tiles of this size, or "
            f"give {argument('guard', False)}"
        )
    return recipe, recipe.tile


def confidence_file(output: PathLike) -> Path:
    path = Path(output)
    return path.with_name(f"{stem_of(path.name)}.confidence{path.name.removeprefix(stem_of(path.name))}")


def picture_file(output: PathLike) -> Path:
    return Path(output).with_name(f"{stem_of(Path(output).name)}.overlay.png")


def _ndim_of(output: PathLike) -> int:
    """The output's format says whether a volume is mapped."""
    return 3 if suffix_of(Path(output).name) in VOLUME_SUFFIXES else 2


def overlay_file(image: Images, output: PathLike, *other_inputs: PathLike | None) -> Path:
    """Where the command puts the picture, once it is known that it can."""
    inputs = [*list_one_image(image, _ndim_of(output)).inputs(), *other_inputs]
    return checked_output(picture_file(checked_output(output, MAP_SUFFIXES + VOLUME_SUFFIXES)), inputs=inputs)


def remove_old_confidence(output: Path, image: Path) -> None:
    """It would belong to the map that has been replaced."""
    outdated = confidence_file(output)
    if is_own_output(outdated.parent, outdated.name) and outdated != image:
        outdated.unlink()


def map_image(
    image: Images | PathLike,
    output: PathLike,
    recipe: Recipe = Recipe(),
    *,
    model: Model | PathLike | None = None,
    stride: int = 1,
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
    recipe : Recipe
        The features (by default ranklets) and the tile size. A model brings its own.
    model : path or model, optional
        Map what it predicts.
    stride : int
        The distance from one tile to the next.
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
    trained = model if model is None or isinstance(model, Model) else load_model(model)
    if trained is None and (min_confidence is not None or not guard):
        raise InputError(
            f"{argument('min_confidence')} and {argument('guard', False)} are for a {argument('model')}"
        )
    trained = trained and trained.asking(guard, min_confidence)
    (recipe, tile), ndim = recipe_for_map(recipe.spelt_out(), trained), _ndim_of(output)
    if (ndim_asked(recipe) or ndim) != ndim or (ndim == 2 and isinstance(image, Images) and image.volume):
        raise InputError(
            f"the map of a volume is written as {' or '.join(VOLUME_SUFFIXES)}, and that of a flat image as .tif; "
            f"{output} does not suit the model or the image"
        )
    listing, full_size = list_one_image(image, ndim), truth_value(full_size, argument("full_size"))
    inputs = [*listing.inputs(), None if isinstance(model, Model) else model]
    target, confident = (
        checked_output(output, MAP_SUFFIXES + VOLUME_SUFFIXES, inputs),
        trained and CONFIDENCE in trained.fitted.certainty,
    )
    beside = checked_output(confidence_file(output), inputs=inputs) if confident else None
    with (
        claim(target) as checkpoint,
        # These replace their files last, once the image is known not to have changed.
        replacing_path(target, checkpoint.folder) as temporary,
        replacing_path(beside, checkpoint.folder) if beside else nullcontext() as confidence,
        open_page(listing, page, recipe) as opened,
    ):
        if ndim == 3:
            with start_workers(resources) as workers, one_blas_thread():
                depths = trained.depths if trained else ()
                plan = resolve(recipe, opened.sources(recipe, resources), workers, depths, one_image=True)
                volume = VolumeMapJob(opened, plan, trained, tile, stride, full_size)
                mapped = volume.write(temporary, confidence, suffix_of(target.name), workers)
        else:
            check_map(opened.picture.shape, tile, stride)
            job = MapJob(
                opened, recipe, trained, Grid(opened.picture.shape, int(tile), int(stride), full_size)
            )
            planned = job.layout(checkpoint.folder)
            with start_workers(resources) as workers, one_blas_thread():
                mapped = job.write(temporary, confidence, planned, layout, workers)
    if not beside:
        remove_old_confidence(target, opened.path)
    return mapped
