"""What a model has learnt from degraded copies of its samples: to tell them, and to answer for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from gputex.backends.resident import resident
from gputex.core.arrays import Array, array_module

from .causes import Cause
from .fitted import PROBABILITIES, ArrayLoader, Output
from .guard import Guard
from .ridge.fitted import FittedRidge
from .svm.confidence import Calibration
from .svm.fitted import FittedSVM

CONDITIONS = ("as trained", "blurred", "noisy", "compressed", "enlarged", "reduced")
CONDITION = Output("condition", "condition", CONDITIONS)
MOST_CAUTION = 4.0
"""With this the fallback never outweighs the model, as suits classes that differ by focus alone."""


def leads_of(gate: FittedSVM, X: Array) -> tuple[Array, Array]:
    """Each row's likeliest condition, and its lead over "as trained"."""
    verdicts = gate.decide(X)[0]
    return verdicts.winners, verdicts.duels[:, 0] * (verdicts.winners > 0)


def _prefixed(load: ArrayLoader, prefix: str, name: str, *shape: int | None, **options: bool) -> Array:
    return load(prefix + name, *shape, **options)


@dataclass(frozen=True)
class Conditions:
    gate: FittedSVM
    """Its classes are the conditions."""

    thresholds: Array
    """For each condition, the lead from which a sample is taken to be in it."""

    caution: float
    """The multiple of that threshold at which the fallback weighs as much as the model."""

    fallback: FittedSVM | FittedRidge
    """It has learnt from the copies in all conditions together."""

    calibrations: Sequence[Calibration]
    """Of a fallback for classes, one for each condition."""

    guard: Guard
    """That of the fallback."""

    def revise(self, X: Array, found: dict[str, Array], causes: Array) -> Array:
        """Each finite row's condition. A model's probabilities or numbers in ``found`` are changed in place.

        They move towards the fallback's as the gate's lead grows. Where the fallback weighs more, its guard gives the
        ``causes``. A GPU answers for all rows, rather than wait to hear which need it.
        """
        xp = array_module(X)
        likeliest, leads = leads_of(self.gate, X)
        evidence = leads / resident(xp, self.thresholds)[likeliest] * (causes != Cause.BLANK.value)
        weights = xp.clip(evidence / (2 * self.caution), 0, 1 - 0.55 * (self.caution / MOST_CAUTION) ** 2)
        rows = np.flatnonzero(weights) if xp is np else slice(None)
        if len(X := X[rows]):
            located = self.fallback.space.locate(X)
            for name, values in self._answers(X, located[0], likeliest[rows]).items():
                if name in found:
                    found[name][rows] += ((values - found[name][rows]).T * weights[rows]).T
            is_shared = self.guard.space is self.fallback.space
            is_open = (causes[rows] == Cause.NONE.value) | (causes[rows] == Cause.UNFAMILIAR.value)
            new_causes = self.guard.causes_by_features(X, located if is_shared else None)
            causes[rows] = xp.where(is_open & (weights[rows] > 0.5), new_causes, causes[rows])
        return likeliest * (evidence > 1)

    def _answers(self, X: Array, places: Array, conditions: Array) -> dict[str, Array]:
        if isinstance(self.fallback, FittedRidge):
            return self.fallback.predict(X)
        xp, verdicts = array_module(X), self.fallback.decide_at(places)[0]
        each = xp.stack([verdicts.probabilities(calibration) for calibration in self.calibrations])
        return {PROBABILITIES: each[conditions, xp.arange(len(X))]}

    def header(self) -> dict[str, Any]:
        return {
            "gate": self.gate.settings,
            "caution": self.caution,
            "fallback": {name: np.asarray(value).tolist() for name, value in self.fallback.settings.items()},
            "calibrations": [calibration.settings() for calibration in self.calibrations],
            "guard": self.guard.header(self.fallback.space),
        }

    def arrays(self) -> dict[str, Array]:
        parts = {
            "": {"thresholds": self.thresholds},
            "gate_": self.gate.arrays(),
            "fallback_": self.fallback.arrays(),
            "guard_": self.guard.arrays(self.fallback.space),
        }
        return {prefix + name: values for prefix, arrays in parts.items() for name, values in arrays.items()}

    @classmethod
    def restored(cls, of_model: Mapping[str, Any], count: int, load: ArrayLoader) -> Self:
        """``of_model`` is the whole header of a model file."""
        header, classes = of_model["conditions"], of_model["classes"]
        gate = FittedSVM.restored(
            {"estimator": header["gate"], "classes": CONDITIONS}, (count,), partial(_prefixed, load, "gate_")
        )
        fallback = (FittedSVM if classes else FittedRidge).restored(
            {**of_model, "estimator": header["fallback"]}, (count,), partial(_prefixed, load, "fallback_")
        )
        calibrations = [
            Calibration.described_in(header["calibrations"][k], len(classes))
            for k in range(len(CONDITIONS) if classes else 0)
        ]
        guard = Guard.restored(header["guard"], count, partial(_prefixed, load, "guard_"), fallback.space)
        if (thresholds := load("thresholds", len(CONDITIONS))).min() <= 0 or not 0 < header[
            "caution"
        ] <= MOST_CAUTION:
            raise ValueError("its thresholds are impossible")
        return cls(gate, thresholds, header["caution"], fallback, calibrations, guard)
