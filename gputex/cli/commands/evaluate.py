"""``gputex evaluate``."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from gputex.cli.feature_options import FeatureOptions
from gputex.cli.messages import finish, say
from gputex.cli.options import (
    HTML,
    LabelledInput,
    LabelOptions,
    MachineOptions,
    ModelOptions,
    Seed,
    option,
)
from gputex.cli.spelling import spelt_failures
from gputex.reports import text


def command(
    source: LabelledInput,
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
        bool, option("Protocol", "Also test changed and turned samples.", None, "--invariance")
    ] = False,
    seed: Seed = 0,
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

    if (cv and test) or ((test_labels or test_masks) and not test):
        raise ValueError("give either --cv, or --test and perhaps --test-labels and --test-masks")
    if test and labelling.table.masking.masks and not test_masks:
        raise ValueError("with --masks, the test images need theirs too: give --test-masks")
    page = report and checked_output(report, HTML, [source, labelling.table.labels, test, test_labels])
    result = evaluate(
        labelling.images(source),
        measuring.recipe(),
        cv=int(cv) if cv and cv.isdecimal() else (cv or 5),
        test=test
        and replace(
            labelling.images(test), labels=test_labels or labelling.table.labels, masks=test_masks, group=None
        ),
        invariance=invariance,
        seed=seed,
        model=modelling.settings(bool(labelling.target)),
        regressor=modelling.regressor,
        tune=modelling.tune,
        near_copies=not modelling.no_near_copies,
        degraded_copies=not modelling.no_degraded_copies,
        predictions=predictions,
        resources=machine.resources(),
    )
    print(json.dumps(result.summary()) if as_json else text.describe(result))
    if predictions:
        say(f"Wrote {predictions}.")
    if page:
        from gputex.reports.html import write_page

        write_page(result, page, spelt_failures(result.failures))
        say(f"Wrote {report}.")
    finish(result.failures)
