"""Fitting a model on all labelled samples, and saving it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gputex.core.errors import InputError
from gputex.core.messages import argument, inform
from gputex.io import folders, tables
from gputex.io.model_file import write_model
from gputex.models.trained import Model
from gputex.pipeline.checkpoint import claim
from gputex.pipeline.dataset import load_dataset
from gputex.pipeline.estimators import choose_estimator, choose_features
from gputex.pipeline.extraction import Extraction
from gputex.pipeline.listing import list_images
from gputex.pipeline.machines import start_workers
from gputex.pipeline.outputs import checked_output
from gputex.pipeline.protocol import choose_folds
from gputex.pipeline.rows import Failure
from gputex.pipeline.settings import Images, PathLike, Recipe, Resources, input_files


class Trained(NamedTuple):
    model: Model
    samples: int
    failures: list[Failure]


def train(
    images: Images | PathLike,
    output: PathLike,
    recipe: Recipe = Recipe(),
    *,
    model: Mapping[str, Any] | None = None,
    tune: bool = False,
    seed: int = 0,
    resources: Resources = Resources(),
) -> Trained:
    """Train an SVM on classes, or N-PLS on targets, and write the model file.

    ``model`` holds settings for `TextureSVC` or `NPLS`. ``tune`` searches C and gamma by grouped cross-validation.
    """
    listing = list_images(images, recipe.tile, "needed")
    recipe = choose_features(listing, recipe, model)
    if tune and listing.targets:
        raise InputError(f"{argument('tune')} is for classes; N-PLS chooses its components by itself")
    if Path(output).suffix.lower() in (*folders.SUFFIXES, *tables.SUFFIXES, ".xlsx"):
        raise InputError(f"{output} is the name of an image or a table; call the model NAME.gputex")
    with (
        claim(checked_output(output, inputs=input_files(images))) as checkpoint,
        start_workers(resources) as workers,
    ):
        extraction = Extraction.prepare(listing, recipe, workers)
        data = load_dataset(extraction, checkpoint=checkpoint)
        data.check_learnable()
        features, X = extraction.plan.features, data.variants[0]
        estimator = choose_estimator(listing, features, model)
        if tune:
            from gputex.models import validation

            best, accuracy = validation.tune(
                estimator, X, data.y, choose_folds(data, 5, seed).folds, workers.threads
            )
            estimator.set_params(**best)
            inform(
                f"Tuned: C = {best['C']:g} and gamma = {best['gamma']:.3g} get {accuracy:.2%} in grouped "
                "cross-validation, which is a little optimistic as they were chosen on it."
            )
        if listing.targets:
            estimator.fit(X.reshape(-1, *features.shape), data.y, data.group_numbers())
        else:
            estimator.fit(X, data.y)
        classes = [] if listing.targets else estimator.classes_.tolist()
        fitted = Model(
            features,
            estimator.arrays(),
            classes,
            recipe.tile,
            recipe.channel,
            extraction.plan.depths,
            listing.targets,
        )
        with checkpoint.writing() as file:
            write_model(file, fitted)
    return Trained(fitted, len(X), data.rows.failures)
