"""``gputex train``."""

from pathlib import Path
from typing import Annotated

from gputex.cli.feature_options import FeatureOptions
from gputex.cli.messages import finish, say
from gputex.cli.options import (
    LabelledInput,
    LabelOptions,
    MachineOptions,
    ModelOptions,
    Seed,
    output_option,
)


def command(
    source: LabelledInput,
    output: Annotated[Path, output_option("The model file to write.", "MODEL")],
    labelling: LabelOptions,
    measuring: FeatureOptions,
    modelling: ModelOptions,
    machine: MachineOptions,
    seed: Seed = 0,
) -> None:
    """Train a classifier or a regression on all labelled images, and save it."""
    from gputex.jobs.train import train

    model, samples, failures = train(
        labelling.images(source),
        output,
        measuring.recipe(),
        model=modelling.settings(bool(labelling.target)),
        regressor=modelling.regressor,
        tune=modelling.tune,
        near_copies=not modelling.no_near_copies,
        degraded_copies=not modelling.no_degraded_copies,
        seed=seed,
        resources=machine.resources(),
    )
    say(f"Wrote {output}: {model.fitted.in_words()}, from {samples} samples.")
    finish(failures)
