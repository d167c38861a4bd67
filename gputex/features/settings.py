"""What the settings of every family have in common, and how the families are found. It does not load NumPy."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.core.settings import ValueRange, WholeNumber

OCTAVES = WholeNumber(
    "The features again on the image halved by 2×2 means, and halved again: this many sizes in all.", 1, 12
)
NDIM = WholeNumber(
    "With 3, the last three axes are a volume (z, y, x), whose voxels are taken for cubes.", 2, 3
)


@dataclass(eq=False, repr=False)
class FamilySettings:
    """Declares a family's settings, as `gputex.core.settings` describes. The family and its transformer inherit it."""

    family: ClassVar[str]
    """The name of the family's folder, by which users ask for it and with which its columns begin."""

    title: ClassVar[str]
    references: ClassVar[str] = ""
    """The papers that define the method, each with its year and DOI, for the docstrings."""

    position: ClassVar[int] = 100
    """Families are listed by this, and then by name."""

    octaves: int = field(default=1, kw_only=True)
    """The number of sizes, as `OCTAVES` describes it. Transformers take it; functions do not."""

    ndim: int = field(default=2, kw_only=True)
    """The number of axes of space, as `NDIM` describes it."""

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Build the settings from those of a function's arguments, or an object's attributes, that are its fields."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls) if field.name in arguments})


@dataclass(eq=False, repr=False, kw_only=True)
class RangedSettings(FamilySettings):
    """The settings of features that depend on the intensities themselves, and so on their range."""

    value_range: Annotated[
        Any,
        ValueRange(
            "The intensities' range. None means 0..255 for uint8, and 0..1 for bool and for floats that lie within "
            '0..1; any other array needs a range. "image" is each image\'s own, inside its mask.'
        ),
    ] = None


def _class_in(name: str, file: str) -> Any:
    """Return the one public class that a family's file defines."""
    module = import_module(f"{__package__}.{name}.{file}")
    (found,) = (
        value
        for key, value in vars(module).items()
        if isinstance(value, type) and value.__module__ == module.__name__ and not key.startswith("_")
    )
    return found


@cache
def all_settings() -> dict[str, type[FamilySettings]]:
    """Return each family's class of settings, by the family's name. This loads neither NumPy nor any method."""
    found = [_class_in(path.parent.name, "settings") for path in Path(__file__).parent.glob("*/settings.py")]
    return {kind.family: kind for kind in sorted(found, key=lambda kind: (kind.position, kind.family))}


def family_class(name: str) -> Any:
    if name not in all_settings():
        raise InputError(f"{argument('features')} must be among {', '.join(all_settings())}, not {name!r}")
    return _class_in(name, "family")
