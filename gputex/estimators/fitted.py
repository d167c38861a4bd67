"""Fitted estimators as plain arrays: what every kind offers, and the two that predict numbers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Self, cast

import numpy as np

from gputex.backends.backend import resident
from gputex.core.answers import Output
from gputex.core.arrays import Array, array_module

from .kernels import rbf_kernel, row_blocks, squared_norms
from .settings import check_npls_settings
from .space import AnySpace, ArrayLoader, restored_space

UNFAMILIAR = "unfamiliar"
"""The key under which `Fitted.predict` may mark the rows that a model without a guard withholds."""

PROBABILITIES = "probabilities"
"""The key under which it may give (n, classes) probabilities."""

LOCATED = "located"
"""The key under which it may give what its space made of the rows, for a guard that shares that."""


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
    def restored(cls, header: Mapping[str, Any], shape: tuple[int, ...], load: ArrayLoader) -> Self:
        """Read it from a model file, for features of this shape. Raise a ValueError if its parts do not fit."""
        raise NotImplementedError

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

    @property
    def shared_space(self) -> Any:
        """The space in which it measures distances, if it has one. Its guard may use that too."""
        return getattr(self, "space", None)

    def in_words(self) -> str:
        """Say in a few words what was learnt."""
        raise NotImplementedError

    def arrays(self) -> dict[str, Array]:
        """Those that a model file holds."""
        values = {field.name: getattr(self, field.name) for field in fields(cast(Any, self))}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


@dataclass
class FittedRidge(Fitted):
    kind = "kernel"

    settings: dict[str, Any]
    """How it was trained. Prediction needs "gamma", and "log" for each target."""

    space: AnySpace
    centres: Array
    """Training samples, in that space."""

    dual_coef: Array
    """(centres, targets). A target, or its logarithm, is Σ coefficient·kernel + intercept."""

    intercept: Array
    half_width: Array
    """Of each target's interval, in the same terms."""

    targets: tuple[str, ...] = ()

    @classmethod
    def restored(cls, header: Mapping[str, Any], shape: tuple[int, ...], load: ArrayLoader) -> Self:
        settings, targets, count = dict(header["estimator"]), tuple(header["targets"]), math.prod(shape)
        gamma, kinds = settings["gamma"], [type(log) for log in settings["log"]]
        if not (
            targets and isinstance(gamma, float) and 0 < gamma < math.inf and kinds == [bool] * len(targets)
        ):
            raise ValueError("its targets or gamma are impossible")
        space = restored_space(load, count, whitened=False, reduced="dimensions" in settings)
        centres = load("centres", None, space.dimensions)
        arrays = (
            load("dual_coef", len(centres), len(targets)),
            load("intercept", len(targets)),
            load("half_width", len(targets)),
        )
        if arrays[2].min() < 0:
            raise ValueError("its intervals are impossible")
        return cls(settings, space, centres, *arrays, targets)

    def arrays(self) -> dict[str, Array]:
        return {**self.space.arrays(), **super().arrays()}

    @property
    def outputs(self) -> tuple[Output, ...]:
        return per_target("prediction", self.targets)

    @property
    def certainty(self) -> tuple[Output, ...]:
        return interval_outputs(self.targets)

    def predict(self, X: Array) -> dict[str, Array]:
        found = zip(("prediction", "low", "high"), self.regress(X), strict=True)
        return {
            output.column: values[:, k]
            for word, values in found
            for k, output in enumerate(per_target(word, self.targets))
        }

    def in_words(self) -> str:
        names = [
            f"log {name}" if log else name
            for name, log in zip(self.targets, self.settings["log"], strict=True)
        ]
        return f"kernel regression of {', '.join(names)}"

    def regress(self, X: Array) -> list[Array]:
        """The (n, targets) predictions, and the low and the high ends of their intervals."""
        xp = array_module(X)
        centres, coefficients, norms = (
            resident(xp, array) for array in (self.centres, self.dual_coef, self._norms)
        )
        values, log = xp.empty((len(X), len(self.intercept))), resident(xp, self._logs)
        for rows in row_blocks(len(X), sum(centres.shape), xp):
            values[rows] = (
                rbf_kernel(
                    self.space.place(X[rows]).astype(centres.dtype, copy=False),
                    centres,
                    self.settings["gamma"],
                    norms,
                )
                @ coefficients
            )
        ends = (
            values + (resident(xp, self.intercept) + side * resident(xp, self.half_width))
            for side in (0, -1, 1)
        )
        return [xp.where(log, xp.exp(end * log), end) for end in ends]

    @cached_property
    def _norms(self) -> Array:
        return squared_norms(self.centres)

    @cached_property
    def _logs(self) -> Array:
        return np.array(self.settings["log"], bool)


def interval_outputs(targets: tuple[str, ...]) -> tuple[Output, ...]:
    """Low and high for the first target, then for the next."""
    pairs = zip(per_target("low", targets), per_target("high", targets), strict=True)
    return tuple(output for pair in pairs for output in pair)


@dataclass
class FittedNPLS(Fitted):
    kind = "npls"

    settings: dict[str, Any]
    mean: Array
    coef: Array
    target_mean: Array
    rotation: Array
    """(features, components): from centred samples to their scores."""

    targets: tuple[str, ...] = ()

    @classmethod
    def restored(cls, header: Mapping[str, Any], shape: tuple[int, ...], load: ArrayLoader) -> Self:
        settings, targets = dict(header["estimator"]), tuple(header["targets"])
        check_npls_settings(settings)
        coef, target_mean = load("coef", len(targets), *shape), load("target_mean", len(targets))
        rotation = load("rotation", math.prod(shape), settings["n_components"])
        return cls(settings, load("mean", *shape), coef, target_mean, rotation, targets)

    @property
    def outputs(self) -> tuple[Output, ...]:
        return per_target("prediction", self.targets)

    def predict(self, X: Array) -> dict[str, Array]:
        return {output.column: values for output, values in zip(self.outputs, self.regress(X).T, strict=True)}

    def in_words(self) -> str:
        return f"N-PLS with {self.settings['n_components']} components"

    def regress(self, X: Array) -> Array:
        """(n, targets): Σ coef·(x − mean) + target_mean. A sample's result does not depend on the others."""
        xp = array_module(X)
        centred = xp.ascontiguousarray(X.reshape(len(X), -1) - resident(xp, self.mean).ravel())
        sums = [(centred * row).sum(axis=1) for row in resident(xp, self.coef).reshape(-1, self.mean.size)]
        return xp.stack(sums, axis=1) + resident(xp, self.target_mean).ravel()
