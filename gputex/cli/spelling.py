"""How the command line spells the library's arguments."""

import ast
import re
import shlex
from collections.abc import Sequence

from gputex.core.messages import spelt

_OPTIONS = {
    "n_jobs": "--jobs",
    "n_components": "--components",
    "targets": "--target",
    "columns": "--column",
    "structures": "--structure",
    "ranklet.windows": "--windows",
    "ranklet.average": "--no-average",
}


def option_for(name: str) -> str:
    """The option for an argument such as "tile", or for a family's setting such as "amt.mode"."""
    return _OPTIONS.get(name) or "--" + re.sub(r"[._]", "-", name)


def _as_typed(value: str) -> str:
    """A value in Python's spelling, such as (0, 255) or "image", as it is typed in a shell."""
    try:
        plain = ast.literal_eval(value)
    except (ValueError, SyntaxError):  # a placeholder, such as (low, high)
        return value.strip("()").replace(", ", ",").upper()
    return shlex.quote(",".join(map(str, plain)) if isinstance(plain, list | tuple) else str(plain))


def _as_option(name: str, value: str | None) -> str:
    if value == "False":
        return option_for(f"no_{name}")
    return option_for(name) + ("" if value in (None, "True") else " " + _as_typed(str(value)))


def with_options(message: object) -> str:
    return spelt(message, _as_option)


def spelt_failures(failures: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(file, with_options(cause)) for file, cause in failures]
