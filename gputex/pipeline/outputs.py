"""Checking where a job is to write, before it does any work."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from .settings import PathLike


def checked_output(
    output: PathLike, suffixes: Sequence[str] = (), inputs: Iterable[PathLike | None] = ()
) -> Path:
    """Refuse, before any work, an output that could not be written or would replace an input."""
    path = Path(output).resolve()
    if suffixes and Path(output).suffix.lower() not in suffixes:
        raise ValueError(f"the output's name must end in {' or '.join(suffixes)}: {output}")
    if path.exists() and not path.is_file():
        raise ValueError(f"the output must be a file, and {output} is not")
    if path.exists() and any(
        Path(other).exists() and path.samefile(other) for other in inputs if other is not None
    ):
        raise ValueError(f"the output {output} would replace one of the inputs")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
