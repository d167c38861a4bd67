"""The features, or a model's predictions, of a tile at every position of an image file."""

import math
from contextlib import nullcontext
from itertools import islice
from pathlib import Path

from gputex.backends.threads import one_blas_thread
from gputex.core.checks import one_of, whole_number
from gputex.core.errors import InputError
from gputex.core.messages import argument, marked
from gputex.io.atomic import replacing_path
from gputex.io.images.formats import open_sources
from gputex.io.images.grey import as_grey
from gputex.io.images.source import ImageError, Picture
from gputex.io.maps.writers import LAYOUTS, is_own_output
from gputex.io.masks.reading import MaskPages, ObjectReader, open_mask, warn_of_turned
from gputex.io.model_file import load_model
from gputex.models.fitted import CONFIDENCE
from gputex.models.model import Model
from gputex.pipeline.checkpoint import claim
from gputex.pipeline.listing import list_one_image
from gputex.pipeline.machines import start_workers
from gputex.pipeline.mapping import MapJob, Mapped
from gputex.pipeline.outputs import checked_output
from gputex.pipeline.settings import Images, PathLike, Recipe, Resources

MAP_SUFFIXES = (".tif", ".tiff")


def _recipe_for(recipe: Recipe, model: Model | None) -> tuple[Recipe, int]:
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
        raise InputError(f"give {tile}: the model was trained on whole images")
    if recipe.tile is None:
        raise InputError(f"give {argument('model')}, or {features} and {tile}")
    if (
        model
        and model.guard
        and model.asked.guard
        and whole_number(recipe.tile, tile, 1) ** 2 < model.guard.needed_pixels
    ):
        least = model.guard.least_pixels
        raise InputError(
            f"a tile of {recipe.tile} is far smaller than the training samples, of {least:,} pixels or more, and its "
            f"answers would be guesses; give {argument('tile', math.isqrt(least))}, train on tiles of this size, or "
            f"give {argument('guard', False)}"
        )
    return recipe, recipe.tile


def confidence_file(output: PathLike) -> Path:
    return Path(output).with_suffix(f".confidence{Path(output).suffix}")


def _chosen_page(path: Path, page: int | None) -> int:
    number = 0 if page is None else whole_number(page, argument("page"), 0, 1 << 31)
    with open_sources(path, number) as pages:
        found = len(list(islice(pages, 2)))
    if found == 0:
        raise ImageError(f"it has no page {number}")
    if page is None and found > 1:
        raise ImageError(f"it has several pages; pick one with {argument('page')}, from 0")
    return number


def _objects(mask: MaskPages | None, picture: Picture) -> ObjectReader | None:
    if mask is None:
        return None
    (path,) = picture.source.files
    mask.check_page_count(path)
    objects = mask.reader_for(picture.source)
    warn_of_turned([path.name] if mask.fits_both_ways else [])
    return objects


def map_image(
    image: Images | PathLike,
    output: PathLike,
    recipe: Recipe = Recipe(),
    *,
    model: Model | PathLike | None = None,
    stride: int = 1,
    page: int | None = None,
    layout: str = "tiled",
    min_confidence: float | None = None,
    guard: bool = True,
    resources: Resources = Resources(),
) -> Mapped:
    """Write a TIFF with a band for each feature; or with a model, its classes or predicted values.

    Parameters
    ----------
    image : path or Images
        One image file, and perhaps the folder that holds its mask.
    output : path
        The .tif file to write. A map of classes gets NAME.confidence.tif beside it.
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
    (recipe, tile), listing = _recipe_for(recipe, trained), list_one_image(image)
    (name,) = listing.names
    path, mask = listing.folder / name, None if listing.masks is None else listing.masks[name]
    inputs = [*listing.inputs(), None if isinstance(model, Model) else model]
    target, confident = (
        checked_output(output, MAP_SUFFIXES, inputs),
        trained and CONFIDENCE in trained.fitted.certainty,
    )
    beside = checked_output(confidence_file(output), inputs=inputs) if confident else None
    try:
        number = _chosen_page(path, page)
        with (
            claim(target) as checkpoint,
            # These replace their files last, once the image is known not to have changed.
            replacing_path(target, checkpoint.folder) as temporary,
            replacing_path(beside, checkpoint.folder) if beside else nullcontext() as confidence,
            open_sources(path, number) as sources,
            open_mask(mask, number) as mask_pages,
        ):
            picture = as_grey(next(sources), recipe.channel)
            job = MapJob(
                path, number, picture, mask, _objects(mask_pages, picture), recipe, trained, tile, stride
            )
            planned = job.layout(checkpoint.folder)
            with start_workers(resources) as workers, one_blas_thread():
                mapped = job.write(temporary, confidence, planned, layout, workers)
    except ImageError as error:
        raise ImageError(f"{name}: {marked(error)}") from error
    outdated = confidence_file(target)
    if not beside and is_own_output(outdated.parent, outdated.name) and outdated != path:
        outdated.unlink()
    return mapped
