"""The commands."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from .. import __version__
from ..reports import text
from .groups import with_option_groups
from .messages import finish
from .options import FeatureOptions, Input, LabelOptions, MachineOptions, ModelOptions, option

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"gputex {__version__}")
        raise typer.Exit


@app.callback()
def gputex(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Exact, fast image texture analysis on CPUs and CUDA GPUs."""


@app.command()
@with_option_groups
def demo(machine: MachineOptions) -> None:
    """Train and test on three bundled photographs."""
    from ..jobs.demo import demo

    print("Brick, grass and gravel in 64×64 tiles: ranklet features and an SVM.")
    print(text.describe_classification(demo(machine.resources())))


@app.command()
@with_option_groups
def doctor() -> None:
    """List the backends, say why any cannot run, and check the others."""
    from ..backends.registry import resolve
    from ..jobs.doctor import doctor
    from ..models.solvers import cuml_problem

    findings = doctor()
    rows = [(f.backend, "ok" if f.right else "WRONG" if f.usable else "unusable", f.detail) for f in findings]
    print(text.table(["backend", "state", "detail"], rows, left=3))
    print(f"\nauto takes {resolve()}.\n{text.printable(cuml_problem() or 'cuML is installed')}.")
    finish([(f.backend, f.detail) for f in findings if f.usable and not f.right])


@app.command()
@with_option_groups
def evaluate(
    source: Input,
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
    invariance: Annotated[
        bool, option("Protocol", "Also test changed and turned samples.", None, "--invariance")
    ] = False,
    seed: Annotated[int, option("Protocol", "Shuffles the folds.", "N")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Measure how well the features predict classes or numbers."""
    from ..jobs.evaluate import evaluate

    if (cv and test) or (test_labels and not test):
        raise ValueError("give either --cv, or --test and perhaps --test-labels")
    result = evaluate(
        labelling.images(source),
        measuring.recipe(),
        cv=int(cv) if cv and cv.isdecimal() else (cv or 5),
        test=test and replace(labelling, labels=test_labels or labelling.labels, group=None).images(test),
        invariance=invariance,
        seed=seed,
        model=modelling.settings(),
        resources=machine.resources(),
    )
    print(json.dumps(result.summary()) if as_json else text.describe_classification(result))
    finish(result.failures)
