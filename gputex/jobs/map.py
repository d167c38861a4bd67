"""The features, or a model's predictions, of a tile at every position of an image file."""

from itertools import islice
from pathlib import Path

from gputex.core.checks import whole_number
from gputex.core.errors import InputError
from gputex.core.messages import argument, marked, warn
from gputex.io.images.formats import open_sources
from gputex.io.images.grey import as_grey
from gputex.io.images.source import ImageError
from gputex.io.masks import object_readers, pair_masks, the_mask
from gputex.io.model_file import load_model
from gputex.models.model import Model
from gputex.pipeline.checkpoint import claim
from gputex.pipeline.machines import start_workers
from gputex.pipeline.mapping import MapJob, Mapped
from gputex.pipeline.outputs import checked_output
from gputex.pipeline.settings import Images, PathLike, Recipe, Resources

_WORLD_FILES = (".tfw", ".tifw", ".pgw", ".jgw", ".wld")


def _recipe_for(recipe: Recipe, model: Model | None) -> tuple[Recipe, int]:
    """With the model's own settings filled in; and the tile size."""
    features, tile = argument("features"), argument("tile")
    if model and (recipe.features is not None or (model.tile and recipe.tile not in (None, model.tile))):
        raise InputError(f"a model brings its own features and tile size; leave out {features} and {tile}")
    recipe = recipe.for_model(model) if model else recipe.with_default("ranklet")
    if recipe.tile is None and model:
        raise InputError(f"give {tile}: the model was trained on whole images")
    if recipe.tile is None:
        raise InputError(f"give {argument('model')}, or {features} and {tile}")
    return recipe, recipe.tile


def _chosen_page(path: Path, page: int | None) -> int:
    number = 0 if page is None else whole_number(page, argument("page"), 0, 1 << 31)
    with open_sources(path, number) as pages:
        found = len(list(islice(pages, 2)))
    if found == 0:
        raise ImageError(f"it has no page {number}")
    if page is None and found > 1:
        raise ImageError(f"it has several pages; pick one with {argument('page')}, from 0")
    return number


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
    """Write a TIFF with a band for each feature; or with a model, its classes or predicted values.

    Parameters
    ----------
    image : path or Images
        One image file, and perhaps the folder that holds its mask.
    output : path
        The .tif file to write.
    recipe : Recipe
        The features (by default ranklets) and the tile size. A model brings its own.
    model : path or model, optional
        Map what it predicts.
    stride : int
        The distance from one tile to the next.
    page : int, optional
        The page of a stack, from 0.
    resources : Resources
        Where the job runs.

    Returns
    -------
    Mapped
        With ``layout`` (the map's ``shape``, ``bands`` and ``classes``) and ``nodata``, the number of positions
        without a value.
    """
    source = image if isinstance(image, Images) else Images(image)
    trained = model if model is None or isinstance(model, Model) else load_model(model)
    path, (recipe, tile) = Path(source.path), _recipe_for(recipe, trained)
    try:
        mask = (
            None if source.masks is None else the_mask(pair_masks(Path(source.masks), [path.name])[path.name])
        )
        target = checked_output(output, (".tif", ".tiff"), [path, mask])
        number = _chosen_page(path, page)
        with open_sources(path, number) as pages, object_readers(mask, number) as reader_for:
            picture = as_grey(next(pages), recipe.channel)
            if not picture.source.geo and any(path.with_suffix(suffix).exists() for suffix in _WORLD_FILES):
                warn("World files are not read, so the map has no placement; GeoTIFF's is kept.")
            job = MapJob(path, number, picture, reader_for(picture.source), recipe, trained, tile, stride)
            layout = job.layout(target.parent)
            with claim(target) as checkpoint, start_workers(resources) as workers:
                plan = job.plan(workers)
                with checkpoint.writing() as file:
                    return job.write(file, layout, plan, workers)
    except ImageError as error:
        raise ImageError(f"{path}: {marked(error)}") from error
