"""What every kind of fitted model offers. Tables, maps and model files need to know no more."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias, cast

import numpy as np

from gputex.core.arrays import Array

UNFAMILIAR = "unfamiliar"
"""The key under which `Fitted.predict` may mark the rows that a model without a guard withholds."""

PROBABILITIES = "probabilities"
"""The key under which it may give (n, classes) probabilities."""

LOCATED = "located"
"""The key under which it may give what its space made of the rows, for a guard that shares that."""

ArrayLoader: TypeAlias = Callable[..., Array]
"""``load(name, *shape)`` gives a stored array of finite floats, or with ``whole=True`` of integers.

A length of None is any.
"""


class Output(NamedTuple):
    """One thing that a model says of a sample."""

    column: str
    """Its name in a table, and its key in what `Fitted.predict` gives."""

    band: str
    """Its name in a map."""

    classes: tuple[str, ...] = ()
    """If there are any, the values are indices into them."""

    @property
    def nothing(self) -> float:
        """The value where there is no prediction."""
        return -1 if self.classes else np.nan

    def readable(self, values: Array) -> Array:
        """Classes by their names, and "" for none."""
        return np.array([*self.classes, ""])[values] if self.classes else values


CONFIDENCE = Output("confidence", "confidence")


def per_target(word: str, targets: Sequence[str]) -> tuple[Output, ...]:
    """Such as "low", or "low_Ra" among several targets."""
    return tuple(Output(f"{word}_{name}" if len(targets) > 1 else word, name) for name in targets)


class Fitted(ABC):
    """A model as plain arrays, which predicts without scikit-learn or TensorLy. Subclasses are dataclasses."""

    kind: ClassVar[str]
    settings: dict[str, Any]
    """How it was trained."""

    classes: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()

    @classmethod
    @abstractmethod
    def restored(cls, header: Mapping[str, Any], shape: tuple[int, ...], load: ArrayLoader) -> Self:
        """From a model file, for features of this shape. Raises a ValueError if its parts do not fit."""

    @property
    @abstractmethod
    def outputs(self) -> tuple[Output, ...]: ...

    @property
    def certainty(self) -> tuple[Output, ...]:
        """Further outputs, which say how sure it is."""
        return ()

    @abstractmethod
    def predict(self, X: Array) -> dict[str, Array]:
        """(n,) values for each of both kinds of output, from finite (n, features) of any array module."""

    def as_array(self, columns: Mapping[str, Array]) -> Array:
        """What `Model.predict` makes of the readable outputs."""
        return np.stack([columns[output.column] for output in self.outputs], axis=1)

    @abstractmethod
    def in_words(self) -> str:
        """What was learnt, in a few words."""

    def arrays(self) -> dict[str, Array]:
        """Those that a model file holds."""
        values = {field.name: getattr(self, field.name) for field in fields(cast(Any, self))}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
