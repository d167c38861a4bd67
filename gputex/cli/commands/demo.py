"""``gputex demo``."""

import os
from pathlib import Path
from typing import Annotated

from gputex.cli.options import MachineOptions, output_option
from gputex.reports import text


def command(
    machine: MachineOptions,
    output: Annotated[
        Path | None, output_option("Where to leave the model and the map. Default: gputex-demo.", "DIR")
    ] = None,
) -> None:
    """Train and test on three bundled photographs, and segment a mosaic of them."""
    import tempfile

    from gputex.jobs.demo import RECIPE, demo

    folder = output or Path("." if os.access(".", os.W_OK) else tempfile.mkdtemp(), "gputex-demo")
    result = demo(folder, machine.resources())
    print(f"Brick, grass and gravel in tiles of {RECIPE.tile} pixels: ranklet features and an SVM.")
    print(text.describe(result))
    print(
        f"\nA mosaic of the test halves, segmented by the same model: {text.printable(folder / 'map.overlay.png')}"
    )
