"""Finding the families. Each is a folder here with a ``settings.py``, a ``family.py`` and a ``transformer.py``."""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from gputex.core.errors import InputError
from gputex.core.messages import argument

from .settings import FamilySettings


def _class_in(name: str, file: str) -> Any:
    """The one public class that a family's file defines."""
    module = import_module(f"{__package__}.{name}.{file}")
    (found,) = (
        value
        for key, value in vars(module).items()
        if isinstance(value, type) and value.__module__ == module.__name__ and not key.startswith("_")
    )
    return found


@cache
def all_settings() -> dict[str, type[FamilySettings]]:
    """By the family's name. This loads neither NumPy nor any method."""
    found = [_class_in(path.parent.name, "settings") for path in Path(__file__).parent.glob("*/settings.py")]
    return {kind.family: kind for kind in sorted(found, key=lambda kind: (kind.position, kind.family))}


def _known(name: str) -> str:
    if name not in all_settings():
        raise InputError(f"{argument('features')} must be among {', '.join(all_settings())}, not {name!r}")
    return name


def family_class(name: str) -> Any:
    return _class_in(_known(name), "family")


def transformer_class(name: str) -> Any:
    return _class_in(_known(name), "transformer")
