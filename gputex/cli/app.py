"""The list of commands, and the two that take no images. The docstring of each function is its help."""

import os
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from gputex import __version__
from gputex.reports import text

from .learning import evaluate_command, explore_command, train_command
from .maps import map_command, paint_command, segment_command
from .messages import finish
from .options import MachineOptions, output_option, with_option_groups
from .tables import extract_command, inspect_command, predict_command


class _NoRepeatedOptions(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(given).items():
            if count > 1 and not (parameter.multiple or getattr(parameter, "is_flag", False)):
                ctx.fail(f"{parameter.opts[0]} takes one value, but was given {count} times.")
        return super().parse_args(ctx, args)


def demo_command(
    machine: MachineOptions,
    output: Annotated[
        Path | None, output_option("Where to leave the model and the map. Default: gputex-demo.", "DIR")
    ] = None,
) -> None:
    """Train and test on three bundled photographs, and segment a mosaic of them."""
    import tempfile

    from gputex.jobs.demo import RECIPE, demo
    from gputex.reports.evaluation import describe_demo

    folder = output or Path("." if os.access(".", os.W_OK) else tempfile.mkdtemp(), "gputex-demo")
    result = demo(folder, machine.resources())
    print(f"Brick, grass and gravel in tiles of {RECIPE.tile} pixels: ranklet features and an SVM.")
    print(describe_demo(result))
    overlay = text.printable(folder / "map.overlay.png")
    print(f"\nA mosaic of the test halves, segmented by the same model: {overlay}")


def doctor_command() -> None:
    """List the backends, say why any cannot run, and check the others."""
    from gputex.backends.registry import resolve
    from gputex.estimators.settings import cuml_problem
    from gputex.jobs.doctor import doctor

    findings = doctor()
    rows = [(f.backend, "ok" if f.right else "WRONG" if f.usable else "unusable", f.detail) for f in findings]
    print(text.table(["backend", "state", "detail"], rows, left=3))
    print(f"\nauto takes {resolve()}.\n{text.printable(cuml_problem() or 'cuML is installed')}.")
    finish([(f.backend, f.detail) for f in findings if f.usable and not f.right])


app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for command in (
    *(demo_command, doctor_command, inspect_command, evaluate_command, extract_command),
    *(train_command, predict_command, explore_command, map_command, segment_command, paint_command),
):
    name = command.__name__.removesuffix("_command")
    app.command(name, cls=_NoRepeatedOptions)(with_option_groups(command))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"gputex {__version__}")
        raise typer.Exit


@app.callback()
def gputex(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Exact, fast image texture analysis on CPUs and CUDA GPUs."""
