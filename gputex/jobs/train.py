"""Fitting a model on all labelled samples, and saving it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gputex.io.model_file import write_model
from gputex.models.model import Model
from gputex.models.steps import watched
from gputex.pipeline.inputs.failures import Failure
from gputex.pipeline.inputs.images import Images, PathLike
from gputex.pipeline.learning.choice import task_for
from gputex.pipeline.learning.sources import labelled_source
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.checkpoint import claim
from gputex.pipeline.running.outputs import checked_model_output
from gputex.pipeline.running.resources import Resources
from gputex.pipeline.running.starting import start_workers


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
    regressor: str | None = None,
    tune: bool = False,
    seed: int = 0,
    resources: Resources = Resources(),
) -> Trained:
    """Train an SVM on classes, or a regression on targets, and write the model file. After a stop, it resumes.

    Parameters
    ----------
    images : path or Images
        A file, a folder or a Parquet table from `extract`, and perhaps masks and a label table. Without that, the
        classes are the sub-folders.
    output : path
        The model file to write.
    recipe : Recipe
        How an image becomes rows of features; by default the task's own choice.
    model : dict, optional
        Settings for `TextureSVC`; or if the images have targets, for `TextureRegressor` or `NPLS`.
    regressor : {"kernel", "npls"}, optional
        By default N-PLS for AMT features alone or with its own settings, and otherwise kernel regression.
    tune : bool
        Search C and gamma by grouped cross-validation.
    seed : int
        Shuffles the folds of that search.
    resources : Resources
        Where the job runs.

    Returns
    -------
    Trained
        With the ``model``, the number of ``samples`` and the ``failures``.
    """
    recipe = recipe.spelt_out()
    source = labelled_source(images, recipe)
    task = task_for(source, recipe, model, regressor, tune, seed)
    target = checked_model_output(output, source.inputs())
    with claim(target) as checkpoint, start_workers(resources) as workers:
        data = task.load(workers, checkpoint=checkpoint)

        def fit() -> Model:
            plan, guarding, fitted = data.plan, task.guarding(data), task.fit(data)
            guard = guarding.guard(getattr(fitted, "space", None))
            return Model(
                plan.features, fitted, plan.tile, plan.channel, data.origin, guard, resampling=plan.resampling
            )

        trained = watched(fit, workers.threads, resources.progress)
        with checkpoint.writing() as file:
            write_model(file, trained)
    return Trained(trained, len(data.y), data.rows.failures)
