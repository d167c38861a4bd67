"""A fitted estimator together with all that is needed to apply it to new images."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from gputex.backends.registry import Placement
from gputex.core.arrays import Array, to_host
from gputex.core.batch import Channel
from gputex.core.checks import truth_value
from gputex.core.depths import depth_of
from gputex.core.errors import InputError
from gputex.core.messages import argument, warn
from gputex.features.coverage import coverage_of, mostly_outside
from gputex.features.inputs import as_array, is_list
from gputex.features.requests import as_samples, compute_samples
from gputex.features.sets import FeatureSet

from .causes import NOTES, Cause, warn_of_withheld
from .fitted import CONFIDENCE, PROBABILITIES, UNFAMILIAR, Fitted, Output
from .guard import Guard
from .settings import share


@dataclass(frozen=True)
class Asked:
    """What a user wants of a model besides its answers."""

    guard: bool = True
    min_confidence: float | None = None
    probabilities: bool = False


@dataclass
class Tally:
    """What became of some samples."""

    withheld: Counter[Cause] = field(default_factory=Counter)
    incomplete: int = 0
    """Those whose features hold NaN."""

    answered_outside: int = 0
    """Those that got an answer, although they lie mostly outside the intensity range."""

    def add(self, other: "Tally") -> None:
        self.withheld += other.withheld
        self.incomplete += other.incomplete
        self.answered_outside += other.answered_outside

    def warn(self, total: int, what: str = "samples") -> None:
        if self.incomplete:
            warn(
                f"Left out {self.incomplete} of {total} {what}: their regions are too small for the features."
            )
        warn_of_withheld(self.withheld, self.answered_outside, total, what)


class Predictions(NamedTuple):
    values: dict[str, Array]
    """For each output, with its `Output.nothing` where there is no prediction."""

    causes: Array
    tally: Tally


@dataclass(frozen=True)
class Model:
    features: FeatureSet
    fitted: Fitted
    tile: int | None = None
    channel: Channel = None
    depths: Sequence[str] = ()
    """Those of the training files, if the features depend on an intensity range."""

    guard: Guard | None = None
    """Model format 1 has none."""

    asked: Asked = field(default_factory=Asked)
    """Not a part of its file."""

    @property
    def kind(self) -> str:
        return self.fitted.kind

    @property
    def classes(self) -> list[str]:
        return list(self.fitted.classes)

    @property
    def targets(self) -> tuple[str, ...]:
        return self.fitted.targets

    @property
    def outputs(self) -> tuple[Output, ...]:
        """The answers, how sure they are, and each class's probability if that is asked for."""
        return (*self.fitted.outputs, *self.fitted.certainty, *self._probabilities)

    @property
    def _probabilities(self) -> list[Output]:
        return [Output(f"p_{name}", name) for name in self.classes] if self.asked.probabilities else []

    def asking(
        self, guard: bool = True, min_confidence: float | None = None, probabilities: bool = False
    ) -> "Model":
        """A copy that answers so, once it is known that it can."""
        if min_confidence is not None:
            share(min_confidence, argument("min_confidence"))
        if (probabilities or min_confidence is not None) and CONFIDENCE not in self.fitted.certainty:
            name = argument("probabilities" if probabilities else "min_confidence")
            why = "was stored without them; train it again" if self.classes else "predicts numbers"
            raise InputError(f"{name} needs the probabilities of classes, and this model {why}")
        return replace(
            self, asked=Asked(truth_value(guard, argument("guard")), min_confidence, probabilities)
        )

    def predict_rows(self, features: Array, coverage: Array) -> Predictions:
        """From (n, features) on the host. Rows with NaN and withheld ones get no answer."""
        guard = self.guard if self.asked.guard else None
        causes = guard.causes(features, coverage) if guard else np.full(len(features), Cause.NONE)
        finite = np.isfinite(features).all(axis=1)
        usable = np.flatnonzero(finite & (causes == Cause.NONE))
        values = {output.column: np.full(len(features), output.nothing) for output in self.outputs}
        if len(usable):
            found = self.fitted.predict(features if len(usable) == len(features) else features[usable])
            found |= {
                output.column: found[PROBABILITIES][:, k] for k, output in enumerate(self._probabilities)
            }
            for name, column in values.items():
                column[usable] = found[name]
            if self.asked.guard and not self.guard and UNFAMILIAR in found:
                causes[usable[found[UNFAMILIAR]]] = Cause.UNFAMILIAR
            if self.asked.min_confidence:
                causes[usable[found[CONFIDENCE.column] < self.asked.min_confidence]] = Cause.UNSURE
            for output in self.fitted.outputs:
                values[output.column][causes != Cause.NONE] = output.nothing
        outside = mostly_outside(coverage[usable]) & (causes[usable] == Cause.NONE) & (guard is None)
        withheld = Counter(
            {Cause(cause): count for cause, count in enumerate(np.bincount(causes).tolist()) if cause}
        )
        return Predictions(values, causes, Tally(withheld, int((~finite).sum()), int(outside.sum())))

    def columns(self, predictions: Predictions, features: Array) -> dict[str, Array]:
        """As a table has them, with classes by their names, and a note where there is no answer."""
        notes = self.features.nan_notes(features)
        for k in np.flatnonzero(predictions.causes):
            notes[k] = NOTES[predictions.causes[k]]
        readable = {
            output.column: output.readable(predictions.values[output.column]) for output in self.outputs
        }
        return {**readable, "note": notes}

    def predict(
        self, images: Any, value_range: Any = None, *, guard: bool = True, min_confidence: float | None = None
    ) -> Array:
        """Apply the model to samples that are cut to size already.

        Parameters
        ----------
        images : (n, H, W) array, or a list of images of any sizes
            Masked arrays bring their own masks.
        value_range : (low, high) or "image", optional
            Where intensities matter, arrays of another depth than the training files need theirs.
        guard : bool
            Withhold the answers for samples that are unlike the training samples, and log a warning that says why.
        min_confidence : float, optional
            Withhold classes that are less probable.

        Returns
        -------
        (n,) array of classes, or (n, targets) array of numbers
            "" or NaN where there is no prediction.
        """
        return self.fitted.as_array(
            self.predict_columns(images, value_range, guard=guard, min_confidence=min_confidence)
        )

    def predict_columns(
        self,
        images: Any,
        value_range: Any = None,
        *,
        guard: bool = True,
        min_confidence: float | None = None,
        probabilities: bool = False,
    ) -> dict[str, Array]:
        """As `predict`, but all the columns of the command's table by name: with confidence or interval, and note."""
        model, features = (
            self.asking(guard, min_confidence, probabilities),
            self.features.with_range(value_range),
        )
        if self.depths and value_range is None:
            self._check_depths(images if is_list(images) else [images])
        samples = as_samples(features, images)
        values = to_host(compute_samples(features, samples, Placement(), lenient=True))
        coverage = [
            coverage_of(batch, features) for batch in (samples if isinstance(samples, list) else [samples])
        ]
        predictions = model.predict_rows(values, np.concatenate(coverage))
        predictions.tally.warn(len(values))
        return model.columns(predictions, values)

    def _check_depths(self, arrays: Iterable[Any]) -> None:
        if other := {depth_of(as_array(array).dtype) for array in arrays} - set(self.depths):
            raise InputError(
                f"these images are {other.pop()}, but the model was trained on {' and '.join(self.depths)} ones; "
                "give their value_range, such as (0, 255) for the luma of 8-bit colour"
            )
