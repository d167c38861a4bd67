"""Fitting a model on all labelled samples, and saving it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gputex.core.errors import Failure
from gputex.models.files import as_public
from gputex.models.image_model import ImageModel
from gputex.models.training.sources import labelled_source
from gputex.models.training.trainers import trainer_for
from gputex.pipeline.inputs.images import Images, PathLike, Paths
from gputex.pipeline.plan.recipe import Recipe, as_recipe
from gputex.pipeline.running.outputs import checked_model_output, claim
from gputex.pipeline.running.resources import Resources
from gputex.pipeline.running.starting import start_workers


class Trained(NamedTuple):
    model: ImageModel
    samples: int
    failures: list[Failure]


def train(
    images: Images | Paths,
    output: PathLike,
    recipe: Recipe | str | Sequence[str] = Recipe(),
    *,
    model: Mapping[str, Any] | None = None,
    regressor: str | None = None,
    tune: bool = False,
    seed: int = 0,
    positive: str | None = None,
    near_copies: bool = True,
    degraded_copies: bool = True,
    resources: Resources = Resources(),
) -> Trained:
    """Train an SVM on classes, or a regression on targets, and write the model file. After a stop, it resumes.

    Parameters
    ----------
    images : path, list of paths, or Images
        A file, a folder or a Parquet table from `extract`, and perhaps masks and a label table. Without that, the
        classes are the sub-folders.
    output : path
        The model file to write.
    recipe : Recipe, or the names of families
        How an image becomes rows of features; by default those that suit classes or numbers.
    model : dict, optional
        Settings for `TextureSVC`; or if the images have targets, for `TextureRegressor` or `NPLS`.
    regressor : {"kernel", "npls"}, optional
        By default N-PLS for AMT features alone or with its own settings, and otherwise kernel regression.
    tune : bool
        Search C and gamma by grouped cross-validation.
    seed : int
        Shuffles the folds of that search.
    positive : str, optional
        The class that is looked for. The model's tables of predictions always have its probability.
    near_copies : bool
        Keep pictures of one thing in one fold, even if they are turned, cropped, saved again or exposed otherwise.
    degraded_copies : bool
        Also learn from changed copies of some samples: blurred, noisy, compressed, rescaled or cropped.
    resources : Resources
        Where the job runs.

    Returns
    -------
    Trained
        With the ``model``, an `ImageClassifier` or `ImageRegressor`; the number of ``samples`` and the ``failures``.
    """
    recipe = as_recipe(recipe).spelt_out()
    source = labelled_source(images, recipe)
    trainer = trainer_for(
        source,
        recipe,
        model,
        backend=resources.backend,
        regressor=regressor,
        tune=tune,
        seed=seed,
        positive=positive,
        degraded_copies=degraded_copies,
    )
    target = checked_model_output(output, source.inputs())
    with claim(target) as checkpoint, start_workers(resources) as workers:
        trained, data = trainer.train(workers, checkpoint, near=near_copies)
        with checkpoint.writing() as file:
            trained.write(file)
    return Trained(as_public(trained), len(data.y), data.rows.failures)
