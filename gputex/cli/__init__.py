"""Arguments in, messages out. Heavy modules are imported inside the commands, so that help is instant."""

import gc
import io
import sys


def main() -> None:
    gc.set_threshold(
        50_000
    )  # importing makes many objects and no garbage, and pixels are freed without the collector
    from .commands import app
    from .groups import leave_options_to

    leave_options_to(app, sys.argv[1:])
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class's name need not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="gputex")
