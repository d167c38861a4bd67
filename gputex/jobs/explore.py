"""A picture of a folder's samples, labelled or not: by t-SNE, or for spectra by a Tucker decomposition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from gputex.core.arrays import Array
from gputex.core.errors import Failure, InputError
from gputex.core.messages import argument
from gputex.estimators.folds import balanced_sample
from gputex.estimators.preferences import family_weights, is_one_spectrum, scaling_blocks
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

_MOST_EMBEDDED = 3000
_COMPONENTS = 50


@dataclass
class Exploration:
    report: ClassVar[str] = "exploration"

    data: Dataset
    features: Array
    """The unscaled features, as (n, ...) with their axes."""

    rank: int | Sequence[int] | None

    @property
    def shows_tucker(self) -> bool:
        """Whether its page has Tucker's scores, as the AMT paper does for spectra, and not t-SNE's places."""
        return self.rank is not None or is_one_spectrum(self.data.features)

    @property
    def scaled(self) -> bool:
        """Whether the features were scaled for the decomposition, as they are for N-PLS."""
        from gputex.estimators.pipelines import npls_for

        return npls_for(self.data.features).scale

    @cached_property
    def tucker(self) -> "Tucker":
        from gputex.estimators.tucker import Tucker

        X = self._scaled() if self.scaled else self.data.variants[0]
        tucker = Tucker(min(4, len(X) - 1, X.shape[1]) if self.rank is None else self.rank)
        return tucker.fit(X.reshape(self.features.shape))

    @cached_property
    def shown(self) -> np.ndarray:
        """The indices of the samples that have `places`. t-SNE takes a spread of them, from every class."""
        y = self.data.y
        if self.shows_tucker:
            return np.arange(len(y))
        return np.sort(balanced_sample(y if y.ndim == 1 else np.zeros(len(y)), _MOST_EMBEDDED))

    @cached_property
    def places(self) -> np.ndarray:
        """The (shown, 2) points of the picture, of which near ones have similar textures."""
        if self.shows_tucker:
            scores = self.tucker.scores_
            return np.asarray(scores[:, :2] if scores.shape[1] > 1 else np.c_[np.arange(len(scores)), scores])
        from sklearn.decomposition import PCA
        from sklearn.manifold import TSNE

        X = self._scaled()[self.shown]
        if not np.ptp(X, axis=0).any():
            return np.zeros((len(X), 2))
        components = PCA(min(_COMPONENTS, *X.shape), random_state=0).fit_transform(X)
        # Where the first few components are only the lighting, they would otherwise decide who is whose neighbour.
        components /= np.sqrt(components.std(axis=0) + 1e-6 * components.std())
        embedding = TSNE(perplexity=min(30, (len(X) - 1) / 3), max_iter=500, angle=0.7, random_state=0)
        return np.asarray(embedding.fit_transform(components))

    def _scaled(self) -> np.ndarray:
        X = self.data.variants[0]
        features = self.data.features
        return np.asarray(
            X / fit_scaling(X, "standard", scaling_blocks(features), family_weights(features))[1]
        )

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
    """Place a folder's samples in a picture, so that those of similar textures lie together.

    Parameters
    ----------
    images : path, list of paths, or Images
        A file or a folder, and perhaps its masks. Labels, if there are any, colour the plots.
    recipe : Recipe, or the names of families
        How an image becomes rows of features; by default as in `train`.
    rank : int or sequence of int, optional
        Show a `Tucker` decomposition of this rank. By default only AMT spectra get one, of rank 4, and others t-SNE.
    resources : Resources
        Where the job runs.

    Returns
    -------
    Exploration
        With the ``features``, the ``places`` of the samples that are ``shown``, and a fitted ``tucker``.
        `write_report` makes a page of it.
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
    X = data.variants[0]
    if len(X) < 3:
        raise InputError(
            f"exploring needs three samples or more, not {len(X)}; {argument('tile')} cuts images into several"
        )
    found = Exploration(data, X.reshape(-1, *data.features.shape), rank)
    found.places  # noqa: B018 - so that a fault shows here, and not when the page is written
    return found
