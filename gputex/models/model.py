"""A fitted estimator together with all that is needed to apply it to new images."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gputex.backends.registry import Placement
from gputex.core.arrays import Array, to_host
from gputex.core.batch import Channel
from gputex.core.depths import depth_of
from gputex.core.errors import InputError
from gputex.features.inputs import as_array, is_list
from gputex.features.requests import compute_samples
from gputex.features.sets import FeatureSet

from .fitted import UNFAMILIAR, Fitted

UNFAMILIAR_NOTE = "unfamiliar: unlike every training sample"


class Predictions(NamedTuple):
    values: dict[str, Array]
    """For each output, with its `Output.nothing` where there is no prediction."""

    unfamiliar: Array


@dataclass(frozen=True)
class Model:
    features: FeatureSet
    fitted: Fitted
    tile: int | None = None
    channel: Channel = None
    depths: Sequence[str] = ()
    """Those of the training files, if the features depend on an intensity range."""

    @property
    def kind(self) -> str:
        return self.fitted.kind

    @property
    def classes(self) -> list[str]:
        return list(self.fitted.classes)

    @property
    def targets(self) -> tuple[str, ...]:
        return self.fitted.targets

    def predict_rows(self, features: Array) -> Predictions:
        """From (n, features) on the host. Rows with NaN, and unfamiliar ones, get nothing."""
        usable = np.flatnonzero(np.isfinite(features).all(axis=1))
        values = {output.column: np.full(len(features), output.nothing) for output in self.fitted.outputs}
        unfamiliar = np.zeros(len(features), bool)
        if len(usable):
            found = self.fitted.predict(features[usable])
            unfamiliar[usable] = found.get(UNFAMILIAR, False)
            known = ~unfamiliar[usable]
            for name, column in values.items():
                column[usable[known]] = found[name][known]
        return Predictions(values, unfamiliar)

    def readable(self, predictions: Predictions) -> dict[str, Array]:
        return {
            output.column: output.readable(predictions.values[output.column])
            for output in self.fitted.outputs
        }

    def predict(self, images: Any, value_range: Any = None) -> Array:
        """Apply the model to samples that are cut to size already.

        Parameters
        ----------
        images : (n, H, W) array, or a list of images of any sizes
            Masked arrays bring their own masks.
        value_range : (low, high) or "image", optional
            Where intensities matter, arrays of another depth than the training files need theirs.

        Returns
        -------
        (n,) array of classes, or (n, targets) array of numbers
            "" or NaN where there is no prediction.
        """
        if self.depths and value_range is None:
            self._check_depths(images if is_list(images) else [images])
        features = compute_samples(self.features.with_range(value_range), images, Placement())
        return self.fitted.as_array(self.readable(self.predict_rows(to_host(features))))

    def _check_depths(self, arrays: Iterable[Any]) -> None:
        if other := {depth_of(as_array(array).dtype) for array in arrays} - set(self.depths):
            raise InputError(
                f"these images are {other.pop()}, but the model was trained on {' and '.join(self.depths)} ones; "
                "give their value_range, such as (0, 255) for the luma of 8-bit colour"
            )
