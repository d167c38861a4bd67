"""A fitted estimator together with all that is needed to apply it to new images."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from gputex.backends.backend import Backend
from gputex.backends.registry import Placement, say_once, with_backend
from gputex.core.arrays import Array, array_module, on_device_of, to_host
from gputex.core.batch import Geometry, ImageBatch
from gputex.core.channels import Channel
from gputex.core.checks import truth_value
from gputex.core.depths import MEDICAL, depth_of
from gputex.core.errors import InputError
from gputex.core.messages import argument, some, warn
from gputex.core.origin import Origin
from gputex.core.spacing import Resampling
from gputex.features.coverage import coverage_of, mostly_outside
from gputex.features.inputs import as_array, axis_in_sample, is_list
from gputex.features.requests import as_samples, channels_in, compute_samples
from gputex.features.sets import FeatureSet

from .causes import NOTES, Cause, warn_of_withheld
from .conditions import CONDITION, Conditions
from .fitted import CONFIDENCE, LOCATED, PROBABILITIES, UNFAMILIAR, Fitted, Output
from .fused.primitives import gaps_in_rows
from .guard import Guard
from .settings import share

# The columns of a model's findings; those of its outputs come last.
_FINITE, _FIRST_NAN, _CAUSE, _OUTPUTS = range(4)

_SAMPLES_AT_ONCE = 1 << 14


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

    def warn(self, total: int, features: FeatureSet) -> None:
        if self.incomplete:
            cause = features.cause_of_nan
            warn(
                f"Left out {self.incomplete} of {total} samples: their regions are {cause} for the features."
            )
        self.warn_of_withheld(total, "samples")

    def warn_of_withheld(self, total: int, what: str) -> None:
        warn_of_withheld(self.withheld, self.answered_outside, total, what)


class Predictions(NamedTuple):
    values: dict[str, Array]
    """For each output, with its `Output.nothing` where there is no prediction."""

    causes: Array
    first_nan: Array
    """The first feature that each row lacks, or -1."""

    tally: Tally


def _in_parts(samples: ImageBatch | list[ImageBatch]) -> Iterator[ImageBatch | list[ImageBatch]]:
    for start in range(0, len(samples if isinstance(samples, list) else samples.data), _SAMPLES_AT_ONCE):
        part = itemgetter(slice(start, start + _SAMPLES_AT_ONCE))
        yield part(samples) if isinstance(samples, list) else samples.with_arrays(part)


def _with_spacing(
    samples: ImageBatch | list[ImageBatch], spacing: tuple[float, ...]
) -> ImageBatch | list[ImageBatch]:
    def spaced(image: ImageBatch) -> ImageBatch:
        return replace(image, geometry=Geometry(spacing))

    return list(map(spaced, samples)) if isinstance(samples, list) else spaced(samples)


@dataclass(frozen=True)
class Model:
    features: FeatureSet
    fitted: Fitted
    tile: int | None = None
    channel: Channel = None
    origin: Origin = field(default_factory=Origin)
    guard: Guard | None = None
    """Model format 1 has none."""

    smoothing: float | None = None
    """If segmenting made it: how widely that smoothed its votes, in tiles."""

    resampling: Resampling | None = None
    """None for flat images that were taken as they were."""

    conditions: Conditions | None = None
    """If it has learnt from degraded copies."""

    learnt_from: Sequence[str] = ()
    """If segmenting made it from scribbles: the digest of their image."""

    asked: Asked = field(default_factory=Asked)
    """Not a part of its file."""

    @property
    def kind(self) -> str:
        return self.fitted.kind

    @property
    def space(self) -> Any:
        """That of its estimator, which its guard may share."""
        return getattr(self.fitted, "space", None)

    @property
    def depths(self) -> tuple[str, ...]:
        return self.origin.depths

    @property
    def spacing(self) -> float | None:
        """The side in mm of the pixels or voxels that it learnt from; None if its files were taken as they were."""
        return self.resampling.size if self.resampling else None

    @property
    def classes(self) -> list[str]:
        return list(self.fitted.classes)

    @property
    def targets(self) -> tuple[str, ...]:
        return self.fitted.targets

    @property
    def outputs(self) -> tuple[Output, ...]:
        """The answers, how sure they are, each class's probability if that is asked for, and the condition if known."""
        return (
            *self.fitted.outputs,
            *self.fitted.certainty,
            *self._probabilities,
            *[CONDITION] * bool(self.conditions),
        )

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

    def examine(self, features: Array) -> Array:
        """All that (n, features) tell, as (n, findings) on the host. From a GPU this is the only download."""
        if array_module(features) is not np:
            try:
                return to_host(self._findings(features))
            except Exception as error:  # a missing cuBLAS, the compiler and a full card each raise their own
                say_once(f"Predicting on the CPU, since the GPU cannot: {error}")
        return self._findings(to_host(features))

    def _findings(self, features: Array) -> Array:
        xp, guard = array_module(features), self.guard if self.asked.guard else None
        findings = xp.zeros((len(features), _OUTPUTS + len(self.outputs)))
        findings[:, :_CAUSE] = gaps_in_rows.where_first_lies(features)
        # A GPU computes rows that nobody will read, rather than make the host wait to hear which those are.
        rows = findings[:, _FINITE] > 0 if xp is np and not findings[:, _FINITE].all() else slice(None)
        X = features[rows]
        if len(X):
            found = self.fitted.predict(X)
            if guard:
                causes = guard.causes_by_features(
                    X, found.get(LOCATED) if guard.space is self.space else None
                )
            else:
                causes = found.get(UNFAMILIAR, xp.zeros(len(X), bool)) * (
                    Cause.UNFAMILIAR.value * self.asked.guard
                )
            if self.conditions:
                found[CONDITION.column] = self.conditions.revise(X, found, causes)
                causes = causes if self.asked.guard else 0
                if PROBABILITIES in found:
                    found["prediction"] = found[PROBABILITIES].argmax(axis=1)
                    found[CONFIDENCE.column] = found[PROBABILITIES].max(axis=1)
            found |= {
                output.column: found[PROBABILITIES][:, k] for k, output in enumerate(self._probabilities)
            }
            findings[rows, _CAUSE] = causes
            for k, output in enumerate(self.outputs):
                findings[rows, _OUTPUTS + k] = found[output.column]
        return findings

    def conclude(self, findings: Array, coverage: Array, hidden: Array = np.False_) -> Predictions:
        """From what `examine` gave. Rows with NaN, ``hidden`` ones and withheld ones get no answer."""
        guard, finite = self.guard if self.asked.guard else None, (findings[:, _FINITE] > 0) & ~hidden
        causes = findings[:, _CAUSE].astype(int)
        causes = np.where(
            finite, guard.causes_with_coverage(causes, coverage) if guard else causes, Cause.NONE
        )
        usable = finite & (causes == Cause.NONE) if guard else finite
        values = {
            output.column: np.where(usable, column, output.nothing).astype(type(output.nothing))
            for output, column in zip(self.outputs, findings[:, _OUTPUTS:].T, strict=True)
        }
        if self.conditions:  # it also says why an answer is withheld
            values[CONDITION.column] = np.where(finite, findings[:, -1], CONDITION.nothing).astype(int)
        if self.asked.min_confidence:
            causes[values[CONFIDENCE.column] < self.asked.min_confidence] = Cause.UNSURE
        for output in self.fitted.outputs:
            values[output.column][causes != Cause.NONE] = output.nothing
        outside = mostly_outside(coverage) & usable & (causes == Cause.NONE) & (guard is None)
        withheld = Counter(
            {Cause(cause): count for cause, count in enumerate(np.bincount(causes).tolist()) if cause}
        )
        tally = Tally(withheld, int((~finite).sum()), int(outside.sum()))
        return Predictions(values, causes, findings[:, _FIRST_NAN].astype(int), tally)

    def columns(self, predictions: Predictions) -> dict[str, Array]:
        """As a table has them, with classes by their names, and a note where there is no answer."""
        notes = self.features.notes_for(predictions.first_nan)
        for k in np.flatnonzero(predictions.causes):
            notes[k] = NOTES[predictions.causes[k]]
        readable = {
            output.column: output.readable(predictions.values[output.column]) for output in self.outputs
        }
        return {**readable, "note": notes}

    def predict(
        self,
        images: Any,
        value_range: Any = None,
        *,
        guard: bool = True,
        min_confidence: float | None = None,
        channel_axis: int = -1,
    ) -> Array:
        """Apply the model to samples that are cut to size already.

        Parameters
        ----------
        images : (n, H, W) array, a list of images of any sizes, or paths
            Masked arrays bring their own masks, and volumes must have the model's ``spacing``. A file is read as the
            command reads it, and is one sample.
        value_range : (low, high) or "image", optional
            Where intensities matter, arrays of another depth than the training files need theirs.
        guard : bool
            Withhold the answers for samples that are unlike the training samples, and log a warning that says why.
        min_confidence : float, optional
            Withhold classes that are less probable.
        channel_axis : int
            For a model of several channels, which the images must have in the order of its ``channel``.

        Returns
        -------
        (n,) array of classes, or (n, targets) array of numbers
            "" or NaN where there is no prediction.
        """
        return self.fitted.as_array(
            self.predict_columns(
                images, value_range, guard=guard, min_confidence=min_confidence, channel_axis=channel_axis
            )
        )

    def predict_columns(
        self,
        images: Any,
        value_range: Any = None,
        *,
        guard: bool = True,
        min_confidence: float | None = None,
        probabilities: bool = False,
        channel_axis: int = -1,
    ) -> dict[str, Array]:
        """As `predict`, but all the columns of the command's table by name: with confidence or interval, and note."""
        model = self.asking(guard, min_confidence, probabilities)
        if isinstance(images, Iterator):
            images = list(images)
        paths = [images] if isinstance(images, str | os.PathLike) else images
        if np.iterable(paths) and isinstance(next(iter(paths), None), str | os.PathLike):
            from gputex.jobs.predict import predict_whole_files

            return predict_whole_files(model, list(paths), value_range)
        features = self.features.with_range(value_range)
        if self.depths and value_range is None and MEDICAL not in self.depths:
            self._check_depths(images if is_list(images) else [images])
        samples = self._samples(images, channel_axis)
        spacings = [(self.spacing,) * 2] * features.ndim if self.spacing else self.origin.spacings
        if spacings:
            samples = _with_spacing(samples, tuple((low + high) / 2 for low, high in spacings))
        batches = samples if isinstance(samples, list) else [samples]

        def findings_on(backend: Backend) -> Array:
            placement = Placement(backend.name, home=backend.xp, asked="auto")
            parts = (compute_samples(features, part, placement, lenient=True) for part in _in_parts(samples))
            return np.concatenate([model.examine(values) for values in parts])

        with on_device_of(batches[0].data):
            coverage = np.concatenate([coverage_of(batch, features) for batch in batches])
            predictions = model.conclude(with_backend(Placement(), findings_on), coverage)
        predictions.tally.warn(len(coverage), self.features)
        return model.columns(predictions)

    def _samples(self, images: Any, channel_axis: int) -> ImageBatch | list[ImageBatch]:
        names = [channel.name for channel in self.features.channels]
        if not names:
            return as_samples(self.features, images, None)
        axis, first = axis_in_sample(channel_axis, self.features.ndim), images[0] if len(images) else None
        if first is not None and (
            np.ndim(first) != self.features.ndim + 1 or np.shape(first)[axis or 0] != len(names)
        ):
            raise InputError(
                f"the model needs the {len(names)} channels {some(names)} along the channel_axis {channel_axis}, "
                f"but an image has the shape {np.shape(first)}"
            )
        channels_in(samples := as_samples(self.features, images, axis))
        return samples

    def _check_depths(self, arrays: Iterable[Any]) -> None:
        if other := {depth_of(as_array(array).dtype) for array in arrays} - set(self.depths):
            raise InputError(
                f"these images are {other.pop()}, but the model was trained on {' and '.join(self.depths)} ones; "
                "give their value_range, such as (0, 255) for the luma of 8-bit colour"
            )
