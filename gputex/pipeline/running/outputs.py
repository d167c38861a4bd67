"""Checking where a job is to write, before it does any work."""

import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from gputex.core.errors import InputError
from gputex.io import tables
from gputex.io.images.suffixes import READABLE, suffix_of
from gputex.pipeline.inputs.images import PathLike


def checked_output(
    output: PathLike, suffixes: Sequence[str] = (), inputs: Iterable[PathLike | None] = ()
) -> Path:
    """Refuse an output that could not be written, or would replace an input or a read-only file.

    Its name stays as it was given, and so says what format it has even if it is a link.
    """
    path = Path(output).absolute()
    if suffixes and suffix_of(path.name) not in suffixes:
        raise InputError(f"the output's name must end in {' or '.join(suffixes)}: {output}")
    try:
        status = path.stat()  # a link to itself, or too long a name, raises too
    except FileNotFoundError:
        Path(os.path.realpath(path)).parent.mkdir(parents=True, exist_ok=True)
        return path
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"the output must be a file, and {output} is not")
    for other in filter(None, inputs):
        with suppress(OSError):
            if os.path.samestat(status, os.stat(other)):  # noqa: PTH116
                raise InputError(f"the output {output} would replace one of the inputs")
    if not (status.st_mode & 0o222 and os.access(path, os.W_OK)):
        raise InputError(f"the output {output} would replace a read-only file")
    return path


def checked_model_output(output: PathLike, inputs: Iterable[PathLike | None]) -> Path:
    if suffix_of(Path(output).name) in (*READABLE, *tables.SUFFIXES, ".xlsx"):
        raise InputError(f"{output} is the name of an image or a table; call the model NAME.gputex")
    return checked_output(output, inputs=inputs)
