"""A fitted N-PLS as plain arrays, and prediction from them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from gputex.backends.resident import resident
from gputex.core.arrays import Array, array_module
from gputex.models.fitted import ArrayLoader, Fitted, Output, per_target

from .settings import check_npls_settings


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
