"""The option that names a table, of which ``-`` is standard output."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_STANDARD_OUTPUT = Path("-")


def table_name(output: Path) -> str:
    return "standard output" if output == _STANDARD_OUTPUT else str(output)


@contextmanager
def table_file(output: Path) -> Iterator[Path]:
    """The file for a job to write. One for standard output is CSV, and is printed once it is whole."""
    if output != _STANDARD_OUTPUT:
        yield output
        return
    with tempfile.TemporaryDirectory() as folder:
        yield (path := Path(folder, "table.csv"))
        with path.open("rb") as table:
            try:
                shutil.copyfileobj(table, sys.stdout.buffer)
                sys.stdout.flush()
            except BrokenPipeError:  # the reader has had enough, as head does
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
