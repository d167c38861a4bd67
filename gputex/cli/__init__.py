"""Arguments in, messages out. Heavy modules are imported inside the commands, so that help is instant."""

import io
import sys

from .commands import app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class's name need not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="gputex")
