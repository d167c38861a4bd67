"""A fitted estimator together with all that is needed to apply it to new images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gputex.backends.registry import Placement
from gputex.core.arrays import Array, to_host
from gputex.core.depths import depth_of
from gputex.features.inputs import as_array
from gputex.features.requests import compute_samples
from gputex.features.sets import FeatureSet

from .fitted import UNFAMILIAR, FittedNPLS, FittedSVM

UNFAMILIAR_NOTE = "unfamiliar: unlike every training sample"


class Predictions(NamedTuple):
    values: Array
    """(n,) class numbers, -1 for none; or (n, targets) numbers, NaN for none."""

    unfamiliar: Array


@dataclass
class Model:
    features: FeatureSet
    fitted: FittedSVM | FittedNPLS
    classes: Sequence[str] = ()
    """Empty for regression."""

    tile: int | None = None
    channel: int | str | None = None
    depths: Sequence[str] = ()
    """Those of the training files, if the features depend on an intensity range."""

    targets: Sequence[str] = ()
    """Empty for a classifier."""

    def judge(self, features: Array) -> Predictions:
        """Predict from (n, features). Rows with NaN, and those that a classifier finds unfamiliar, get nothing."""
        usable, unfamiliar = np.isfinite(features).all(axis=1), np.zeros(len(features), bool)
        values = (
            np.full((len(features), len(self.targets)), np.nan)
            if self.targets
            else np.full(len(features), -1)
        )
        if usable.any() and isinstance(self.fitted, FittedNPLS):
            values[usable] = self.fitted.predict(features[usable])
        elif usable.any() and isinstance(self.fitted, FittedSVM):
            scores, nearest = self.fitted.examine(features[usable])
            unfamiliar[usable] = nearest < UNFAMILIAR
            values[usable] = np.where(nearest < UNFAMILIAR, -1, scores.argmax(axis=1))
        return Predictions(values, unfamiliar)

    def predict(self, images: Any, value_range: Any = None) -> Array:
        """For a stack or list of samples, cut to size already: (n,) classes, "" for none; or (n, targets) numbers.

        Where intensities matter, arrays of another depth than the training files need their ``value_range``.
        """
        features = self.features.with_range(value_range)
        if self.depths and value_range is None:
            arrays = images if isinstance(images, list | tuple) else [images]
            if other := {depth_of(as_array(array).dtype) for array in arrays} - set(self.depths):
                raise ValueError(
                    f"these images are {other.pop()}, but the model was trained on {' and '.join(self.depths)} ones; "
                    "give their value_range, such as (0, 255) for the luma of 8-bit colour"
                )
        values = self.judge(to_host(compute_samples(features, images, Placement()))).values
        return values if self.targets else np.array([*self.classes, ""])[values]
