"""The commands. Each is a module here with a function ``command``, whose docstring is its help."""

from typing import Annotated

import typer

from gputex import __version__
from gputex.cli.groups import with_option_groups
from gputex.cli.single_values import SingleValues

from . import demo, doctor, evaluate, explore, extract, inspect, map, predict, segment, train

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

for module in (demo, doctor, inspect, evaluate, extract, train, predict, explore, map, segment):
    app.command(module.__name__.rpartition(".")[2], cls=SingleValues)(with_option_groups(module.command))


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
