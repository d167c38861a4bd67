"""A fitted estimator together with all that is needed to apply it to new images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..backends.types import Array, to_host
from ..features.transformer import TextureTransformer
from .svm import UNFAMILIAR

UNFAMILIAR_NOTE = "unfamiliar: unlike every training sample"


class Predictions(NamedTuple):
    values: Array
    """(n,) class numbers, -1 for none; or (n, targets) numbers, NaN for none."""

    unfamiliar: Array


@dataclass
class Model:
    features: TextureTransformer
    estimator: Any
    """A fitted `TextureSVC` or `NPLS`."""

    tile: int | None = None
    channel: int | str | None = None
    depths: Sequence[str] = ()
    """Those of the training files, if the features depend on an intensity range."""

    targets: Sequence[str] = ()
    """Empty for a classifier."""

    @property
    def classes(self) -> list[str]:
        return [] if self.targets else [str(name) for name in self.estimator.classes_]

    def judge(self, features: Array) -> Predictions:
        """Predict from (n, features). Rows with NaN, and those that a classifier finds unfamiliar, get nothing."""
        usable, unfamiliar = np.isfinite(features).all(axis=1), np.zeros(len(features), bool)
        values = (
            np.full((len(features), len(self.targets)), np.nan)
            if self.targets
            else np.full(len(features), -1)
        )
        if usable.any() and self.targets:
            values[usable] = self.estimator.predict(
                features[usable].reshape(-1, *self.features.feature_shape())
            )
        elif usable.any():
            scores, nearest = self.estimator.examine(features[usable])
            unfamiliar[usable] = nearest < UNFAMILIAR
            values[usable] = np.where(nearest < UNFAMILIAR, -1, scores.argmax(axis=1))
        return Predictions(values, unfamiliar)

    def predict(self, images: Any) -> Array:
        """For a stack or list of samples, cut to size already: (n,) classes, "" for none; or (n, targets) numbers."""
        values = self.judge(to_host(self.features.transform(images))).values
        return values if self.targets else np.array([*self.classes, ""])[values]
