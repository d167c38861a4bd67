"""Fitting a model on all labelled samples, and saving it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gputex.core.checks import whole_number
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.io import tables
from gputex.io.images.suffixes import READABLE
from gputex.io.model_file import write_model
from gputex.models.model import Model
from gputex.pipeline.checkpoint import claim
from gputex.pipeline.dataset import load_dataset
from gputex.pipeline.extraction import Extraction
from gputex.pipeline.listing import list_images
from gputex.pipeline.machines import start_workers
from gputex.pipeline.outputs import checked_output
from gputex.pipeline.rows import Failure
from gputex.pipeline.settings import Images, PathLike, Recipe, Resources
from gputex.pipeline.tasks.choice import task_for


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
    """Train an SVM on classes, or N-PLS on targets, and write the model file. After a stop, it resumes.

    Parameters
    ----------
    images : path or Images
        A file or a folder, and perhaps its masks and its label table. Without a table, the classes are its sub-folders.
    output : path
        The model file to write.
    recipe : Recipe
        How an image becomes rows of features; by default ordinal ones for classes, and AMT for numbers.
    model : dict, optional
        Settings for `TextureSVC`, or for `NPLS` if the images have targets.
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
    whole_number(seed, argument("seed"), 0)
    listing = list_images(images, recipe.tile, "needed")
    task = task_for(listing, model)
    recipe = task.checked_recipe(recipe)
    if tune:
        task.check_tunable()
    if Path(output).suffix.lower() in (*READABLE, *tables.SUFFIXES, ".xlsx"):
        raise InputError(f"{output} is the name of an image or a table; call the model NAME.gputex")
    target = checked_output(output, inputs=listing.inputs())
    with claim(target) as checkpoint, start_workers(resources) as workers:
        data = load_dataset(Extraction.prepare(listing, recipe, workers), checkpoint=checkpoint)
        task.check_learnable(data)
        plan = data.extraction.plan
        trained = Model(plan.features, task.fit(data, tune, seed), plan.tile, plan.channel, plan.depths)
        with checkpoint.writing() as file:
            write_model(file, trained)
    return Trained(trained, len(data.y), data.rows.failures)
