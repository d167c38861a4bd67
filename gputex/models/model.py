"""A fitted estimator together with all that is needed to apply it to new images."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from gputex.backends.backend import Backend
from gputex.backends.registry import Placement, say_once, with_backend
from gputex.core.answers import CONFIDENCE, NOTES, Cause, Output, warn_of_withheld
from gputex.core.arrays import MEDICAL, Array, array_module, depth_of, on_device_of, to_host
from gputex.core.batch import Geometry, ImageBatch
from gputex.core.channels import Channel
from gputex.core.checks import truth_value
from gputex.core.errors import InputError
from gputex.core.messages import argument, dimensions, some, warn
from gputex.core.origin import Origin
from gputex.core.places import VOLUME_COLUMNS
from gputex.core.spacing import Resampling
from gputex.estimators.fitted import LOCATED, PROBABILITIES, UNFAMILIAR, Fitted
from gputex.estimators.guard import Guard
from gputex.estimators.kernels import gaps_in_rows
from gputex.estimators.settings import share
from gputex.features.coverage import coverage_of, mostly_outside
from gputex.features.inputs import as_array, axis_in_sample, is_list
from gputex.features.requests import as_samples, channels_in, compute_samples
from gputex.features.sets import FeatureSet

from .conditions import CONDITION, Conditions

# The columns of a model's findings; those of its outputs come last.
_FINITE, _FIRST_NAN, _CAUSE, _OUTPUTS = range(4)

_SAMPLES_AT_ONCE = 1 << 14

IMAGE = "image"
"""The column with the number of the image that a tile is from."""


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


def tile_columns(images: Array, corners: Array) -> dict[str, Array]:
    """Return the columns that say where each tile lies, or none if no image has two tiles.

    ``images`` has the number of each tile's image, and ``corners`` has the shape (tiles, axes).
    """
    if len(np.unique(images)) == len(images):
        return {}
    return {IMAGE: images, **dict(zip(VOLUME_COLUMNS[-corners.shape[1] :], corners.T, strict=True))}


def _in_tiles(
    samples: ImageBatch | list[ImageBatch], tile: int | None
) -> tuple[ImageBatch | list[ImageBatch], dict[str, Array]]:
    """Return the whole tiles of the images, and their `tile_columns`. An image that holds no tile stays as it is."""
    sizes = {image.size for image in (samples if isinstance(samples, list) else [samples])}
    if tile is None or max(map(max, sizes)) <= tile:
        return samples, {}
    if not isinstance(samples, list):
        samples = [samples.with_arrays(itemgetter(k)) for k in range(len(samples.data))]
    tiles, places = [], []
    for number, image in enumerate(samples):
        if min(image.size) < tile <= max(image.size) // 2:
            raise InputError(
                f"image {number} is {dimensions(image.size)}: too narrow for the model's tiles of "
                f"{tile} pixels, and too long to count as one"
            )
        corners = list(product(*(range(0, length - tile + 1, tile) for length in image.size)))
        tiles += [image.cropped(tuple(slice(k, k + tile) for k in corner)) for corner in corners] or [image]
        places += [(number, *corner) for corner in corners or [(0,) * len(image.size)]]
    listed = np.array(places)
    return tiles, tile_columns(listed[:, 0], listed[:, 1:])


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

    def __repr__(self) -> str:
        tiles = f" of tiles of {self.tile} pixels" if self.tile else ""
        answers = some(self.classes or self.targets)
        return f"<Model: {self.kind} for {answers}, on {self.features.count:,} features{tiles}>"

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
        """Return one answer for each image. For those that hold several of a model's tiles, use `predict_columns`.

        Parameters
        ----------
        images : (n, H, W) array, a list of images of any sizes, or paths
            Masked arrays bring their own masks, and volumes must have the model's ``spacing``. A file is read as the
            command reads it.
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
        columns = self.predict_columns(
            images, value_range, guard=guard, min_confidence=min_confidence, channel_axis=channel_axis
        )
        if IMAGE in columns:
            tiles = np.bincount(columns[IMAGE])
            raise InputError(
                f"image {tiles.argmax()} holds {tiles.max()} of the model's tiles of {self.tile} pixels, "
                "and one answer for them all would overlook any that differs; predict_columns gives a row for each tile"
            )
        return self.fitted.as_array(columns)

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
        """As `predict`, but all the columns of the command's table by name: with confidence or interval, and note.

        A model of tiles cuts larger images as the command does, and gives a row for each tile. If any image holds
        several, the first columns are ``image``, its number from 0, and the ``row`` and ``col`` of the tile's corner.
        """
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
        samples, places = _in_tiles(samples, self.tile)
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
        return places | model.columns(predictions)

    def _samples(self, images: Any, channel_axis: int) -> ImageBatch | list[ImageBatch]:
        names = [channel.name for channel in self.features.channels]
        if not names:
            return as_samples(self.features, images, None)
        axis = axis_in_sample(channel_axis, self.features.ndim)
        first = as_array(images[0], axis, self.features.ndim) if len(images) else None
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
