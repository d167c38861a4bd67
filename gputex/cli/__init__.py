"""The command line. Heavy modules are imported inside the commands, so that help is instant."""

import gc
import io
import os
import sys


def main() -> None:
    # Importing makes many objects and no garbage, and pixels are freed without the collector.
    gc.set_threshold(50_000)
    from .app import app
    from .options import leave_options_to

    leave_options_to(app, sys.argv[1:])
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class's name need not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="gputex")
    except SystemExit as end:
        if isinstance(end.code, int) and end.code > 128:
            # The job was stopped and has cleaned up, so wait for no solver's thread.
            sys.stdout.flush()
            os._exit(end.code)
        gc.freeze()  # or Python would search all the libraries' objects for garbage on its way out
        raise
