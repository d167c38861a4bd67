"""A Tucker decomposition of a folder's features, labelled or not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from gputex.core.arrays import Array
from gputex.core.errors import Failure, InputError
from gputex.core.messages import argument
from gputex.estimators.scaling import fit_scaling
from gputex.models.training.dataset import Dataset, load_dataset
from gputex.models.training.sources import FEATURES_FOR_CLASSES, recipe_for_numbers
from gputex.pipeline.inputs.discovery import discover
from gputex.pipeline.inputs.images import Images, PathLike, Paths
from gputex.pipeline.plan.plan import ndim_asked
from gputex.pipeline.plan.recipe import Recipe, as_recipe
from gputex.pipeline.running.resources import Resources
from gputex.pipeline.running.starting import start_workers

if TYPE_CHECKING:
    from gputex.estimators.tucker import Tucker


@dataclass
class Exploration:
    report: ClassVar[str] = "exploration"

    data: Dataset
    features: Array
    """The unscaled features, as (n, ...) with their axes."""

    tucker: "Tucker"
    scaled: bool

    def __repr__(self) -> str:
        return f"<Exploration: {len(self.features):,} samples, {len(self.failures):,} failures>"

    @property
    def failures(self) -> list[Failure]:
        return self.data.rows.failures

    def inputs(self) -> Iterator[PathLike]:
        return self.data.source.inputs()


def explore(
    images: Images | Paths,
    recipe: Recipe | str | Sequence[str] = Recipe(),
    *,
    rank: int | Sequence[int] | None = None,
    resources: Resources = Resources(),
) -> Exploration:
    """Decompose the features of a folder's samples. They are scaled as for regression.

    Parameters
    ----------
    images : path, list of paths, or Images
        A file or a folder, and perhaps its masks. Labels, if there are any, colour the plots.
    recipe : Recipe, or the names of families
        How an image becomes rows of features; by default as in `train`.
    rank : int or sequence of int, optional
        As for `Tucker`; by default 4.
    resources : Resources
        Where the job runs.

    Returns
    -------
    Exploration
        With the fitted ``tucker`` and the ``features``. `write_report` makes a page of it.
    """
    recipe = as_recipe(recipe).spelt_out()
    inventory = discover(images, need="welcome", tile=recipe.tile, ndim=ndim_asked(recipe)).checked()
    with start_workers(resources) as workers:
        is_for_numbers = bool(inventory.targets) and recipe.features is None
        recipe = (
            recipe_for_numbers(recipe, inventory, workers)
            if is_for_numbers
            else recipe.with_default(FEATURES_FOR_CLASSES)
        )
        data = load_dataset(inventory, recipe, workers, spare_octaves=is_for_numbers)
    from gputex.estimators.pipelines import npls_for
    from gputex.estimators.tucker import Tucker

    X = data.variants[0]
    shape = data.features.shape
    npls = npls_for(data.features)
    if len(X) < 3:
        raise InputError(
            f"exploring needs three samples or more, not {len(X)}; {argument('tile')} cuts images into several"
        )
    scale = fit_scaling(X, "standard" if npls.scale else "none", npls.blocks, npls.feature_weights)[1]
    tucker = Tucker(min(4, len(X) - 1, X.shape[1]) if rank is None else rank)
    tucker.fit((X / scale).reshape(-1, *shape))
    return Exploration(data, X.reshape(-1, *shape), tucker, npls.scale)
