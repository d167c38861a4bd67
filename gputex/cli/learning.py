"""The commands that learn from samples: ``evaluate``, ``train`` and ``explore``."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from .feature_options import FeatureOptions
from .messages import finish, say, spelt_failures, with_options
from .options import (
    Input,
    LabelOptions,
    MachineOptions,
    ModelOptions,
    flag,
    option,
    output_option,
    whole_numbers,
)

_HTML = (".html", ".htm")
_Seed = Annotated[int, option("Protocol", "Shuffles the folds.", "N")]
_Positive = Annotated[
    str | None, option("Protocol", "The class that is looked for. Default: the rarer of two.", "CLASS")
]
_LabelledInput = Annotated[
    Path, typer.Argument(metavar="INPUT", help="An image, a folder, or a Parquet table that extract wrote.")
]


def evaluate_command(
    source: _LabelledInput,
    labelling: LabelOptions,
    measuring: FeatureOptions,
    modelling: ModelOptions,
    machine: MachineOptions,
    cv: Annotated[
        str | None, option("Protocol", "Folds (default: 5), or loo for leave-one-out.", "K|loo")
    ] = None,
    test: Annotated[
        Path | None, option("Protocol", "Train on INPUT, and test on these images.", "INPUT")
    ] = None,
    test_labels: Annotated[
        Path | None, option("Protocol", "Their table. Default: --labels.", "TABLE")
    ] = None,
    test_masks: Annotated[Path | None, option("Protocol", "Their masks.", "DIR")] = None,
    invariance: Annotated[
        bool, flag("Protocol", "Also test changed and turned samples.", "--invariance")
    ] = False,
    seed: _Seed = 0,
    positive: _Positive = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    report: Annotated[
        Path | None, typer.Option(help="Also write an HTML report.", metavar="FILE.html")
    ] = None,
    predictions: Annotated[
        Path | None, typer.Option(help="Also write each sample's truth and prediction.", metavar="TABLE")
    ] = None,
) -> None:
    """Measure how well the features predict classes or numbers."""
    from gputex.jobs.evaluate import evaluate
    from gputex.pipeline.running.outputs import checked_output
    from gputex.reports.evaluation import describe

    if (cv and test) or ((test_labels or test_masks) and not test):
        raise ValueError("give either --cv, or --test and perhaps --test-labels and --test-masks")
    if test and labelling.table.masking.masks and not test_masks:
        raise ValueError("with --masks, the test images need theirs too: give --test-masks")
    page = report and checked_output(report, _HTML, [source, labelling.table.labels, test, test_labels])
    test_labels = test_labels or labelling.table.labels
    result = evaluate(
        labelling.images(source),
        measuring.recipe(),
        cv=int(cv) if cv and cv.isdecimal() else (cv or 5),
        test=test and replace(labelling.images(test), labels=test_labels, masks=test_masks, group=None),
        invariance=invariance,
        seed=seed,
        positive=positive,
        model=modelling.settings(bool(labelling.target)),
        regressor=modelling.regressor,
        tune=modelling.tune,
        near_copies=not modelling.no_near_copies,
        degraded_copies=not modelling.no_degraded_copies,
        predictions=predictions,
        resources=machine.resources(),
    )
    print(json.dumps(result.summary()) if as_json else with_options(describe(result)))
    if predictions:
        say(f"Wrote {predictions}.")
    if page:
        from gputex.reports.html import write_page

        write_page(result, page, spelt_failures(result.failures))
        say(f"Wrote {report}.")
    finish(result.failures)


def train_command(
    source: _LabelledInput,
    output: Annotated[Path, output_option("The model file to write.", "MODEL")],
    labelling: LabelOptions,
    measuring: FeatureOptions,
    modelling: ModelOptions,
    machine: MachineOptions,
    seed: _Seed = 0,
    positive: _Positive = None,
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
        positive=positive,
        resources=machine.resources(),
    )
    say(f"Wrote {output}: {model.stored().for_samples().fitted.in_words()}, from {samples} samples.")
    finish(failures)


def explore_command(
    source: Input,
    output: Annotated[Path, output_option("The page to write.", "FILE.html")],
    labelling: LabelOptions,
    measuring: FeatureOptions,
    machine: MachineOptions,
    rank: Annotated[
        str | None,
        option(
            "Model",
            "Show this many Tucker scores, or one rank per axis. Default: 4 for AMT spectra, and else t-SNE.",
            "LIST",
        ),
    ] = None,
) -> None:
    """Show which samples are alike, with labels or without."""
    from gputex.jobs.explore import explore
    from gputex.pipeline.running.outputs import checked_output
    from gputex.reports.html import write_page

    page = checked_output(output, _HTML, [source, labelling.table.labels])
    ranks = whole_numbers(rank, "--rank")
    chosen = ranks[0] if ranks and len(ranks) == 1 else ranks
    found = explore(labelling.images(source), measuring.recipe(), rank=chosen, resources=machine.resources())
    write_page(found, page, spelt_failures(found.failures))
    say(f"Wrote {output}.")
    finish(found.failures)
