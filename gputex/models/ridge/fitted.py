"""A fitted kernel regression as plain arrays, and prediction from them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from gputex.backends.resident import resident
from gputex.core.arrays import Array, array_module
from gputex.models.fitted import ArrayLoader, Fitted, Output, per_target
from gputex.models.kernels import rbf_kernel, row_blocks, squared_norms
from gputex.models.space import AnySpace, restored_space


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
