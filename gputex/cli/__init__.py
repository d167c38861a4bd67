"""Arguments in, messages out. Heavy modules are imported inside the commands, so that help is instant."""

import gc

from .commands import app


def main() -> None:
    gc.set_threshold(100_000)  # the collector would spend a fifth of the start-up on what imports allocate
    app(prog_name="gputex")
