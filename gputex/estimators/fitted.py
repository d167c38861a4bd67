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
"""Under this key `Fitted.predict` may mark the rows that a model without a guard withholds."""

PROBABILITIES = "probabilities"
"""Under this key `Fitted.predict` may give (n, classes) probabilities."""

LOCATED = "located"
"""Under this key `Fitted.predict` may give the rows as its space locates them, for a guard that shares that space."""


def per_target(word: str, targets: Sequence[str]) -> tuple[Output, ...]:
    """Return an output for each target, named such as "low", or "low_Ra" among several targets."""
    return tuple(Output(f"{word}_{name}" if len(targets) > 1 else word, name) for name in targets)


class Fitted(ABC):
    """A model as plain arrays, which predicts without scikit-learn or TensorLy. Subclasses are dataclasses."""

    kind: ClassVar[str]
    settings: dict[str, Any]
    """These say how it was trained."""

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
        """Return the further outputs, which say how sure a prediction is."""
        return ()

    @abstractmethod
    def predict(self, X: Array) -> dict[str, Array]:
        """Return (n,) values for the `outputs` and the `certainty`, from finite (n, features) of any array module."""

    @property
    def shared_space(self) -> Any:
        """Return the space in which it measures distances, if it has one. Its guard may use that too."""
        return getattr(self, "space", None)

    def in_words(self) -> str:
        """Say in a few words what was learnt."""
        raise NotImplementedError

    def arrays(self) -> dict[str, Array]:
        """Return the arrays that a model file holds."""
        values = {field.name: getattr(self, field.name) for field in fields(cast(Any, self))}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


@dataclass
class FittedRidge(Fitted):
    kind = "kernel"

    settings: dict[str, Any]
    """These say how it was trained. Prediction needs "gamma", and "log" for each target."""

    space: AnySpace
    centres: np.ndarray
    """These are training samples in that space."""

    dual_coef: np.ndarray
    """With these (centres, targets) coefficients a target, or its logarithm, is Σ coefficient·kernel + intercept."""

    intercept: np.ndarray
    half_width: np.ndarray
    """Each target's interval reaches this far to either side of that sum."""

    targets: tuple[str, ...] = ()

    @classmethod
    def restored(cls, header: Mapping[str, Any], shape: tuple[int, ...], load: ArrayLoader) -> Self:
        settings = dict(header["estimator"])
        targets = tuple(header["targets"])
        gamma = settings["gamma"]
        are_flags = [type(log) for log in settings["log"]] == [bool] * len(targets)
        if not (targets and isinstance(gamma, float) and 0 < gamma < math.inf and are_flags):
            raise ValueError("its targets or gamma are impossible")
        space = restored_space(load, math.prod(shape), whitened=False, reduced="dimensions" in settings)
        centres = load("centres", None, space.dimensions)
        dual_coef = load("dual_coef", len(centres), len(targets))
        intercept = load("intercept", len(targets))
        half_width = load("half_width", len(targets))
        if half_width.min() < 0:
            raise ValueError("its intervals are impossible")
        return cls(settings, space, centres, dual_coef, intercept, half_width, targets)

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
        pairs = zip(self.targets, self.settings["log"], strict=True)
        names = [f"log {name}" if log else name for name, log in pairs]
        return f"kernel regression of {', '.join(names)}"

    def regress(self, X: Array) -> list[Array]:
        """Return the (n, targets) predictions, and the low and the high ends of their intervals."""
        xp = array_module(X)
        centres = resident(xp, self.centres)
        coefficients = resident(xp, self.dual_coef)
        norms = resident(xp, self._norms)
        values = xp.empty((len(X), len(self.intercept)))
        log = resident(xp, self._logs)
        for rows in row_blocks(len(X), sum(centres.shape), xp):
            Z = self.space.place(X[rows]).astype(centres.dtype, copy=False)
            values[rows] = rbf_kernel(Z, centres, self.settings["gamma"], norms) @ coefficients
        intercept = resident(xp, self.intercept)
        ends = (values + (intercept + side * resident(xp, self.half_width)) for side in (0, -1, 1))
        return [xp.where(log, xp.exp(end * log), end) for end in ends]

    @cached_property
    def _norms(self) -> Array:
        return squared_norms(self.centres)

    @cached_property
    def _logs(self) -> np.ndarray:
        return np.array(self.settings["log"], bool)


def interval_outputs(targets: tuple[str, ...]) -> tuple[Output, ...]:
    """Return the outputs "low" and "high" of the first target, then those of the next."""
    pairs = zip(per_target("low", targets), per_target("high", targets), strict=True)
    return tuple(output for pair in pairs for output in pair)


@dataclass
class FittedNPLS(Fitted):
    kind = "npls"

    settings: dict[str, Any]
    mean: np.ndarray
    coef: np.ndarray
    target_mean: np.ndarray
    rotation: np.ndarray
    """This (features, components) matrix turns centred samples into their scores."""

    targets: tuple[str, ...] = ()

    @classmethod
    def restored(cls, header: Mapping[str, Any], shape: tuple[int, ...], load: ArrayLoader) -> Self:
        settings = dict(header["estimator"])
        targets = tuple(header["targets"])
        check_npls_settings(settings)
        coef = load("coef", len(targets), *shape)
        target_mean = load("target_mean", len(targets))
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
        """Return the (n, targets) Σ coef·(x − mean) + target_mean. A sample's result does not depend on the others."""
        xp = array_module(X)
        centred = xp.ascontiguousarray(X.reshape(len(X), -1) - resident(xp, self.mean).ravel())
        sums = [(centred * row).sum(axis=1) for row in resident(xp, self.coef).reshape(-1, self.mean.size)]
        return xp.stack(sums, axis=1) + resident(xp, self.target_mean).ravel()
