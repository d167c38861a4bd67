"""Knowing a blank sample by its features alone, so that a stored table is enough."""

from typing import NamedTuple

import numpy as np

from gputex.backends.registry import Placement
from gputex.backends.resident import resident
from gputex.core.arrays import Array, array_module
from gputex.core.batch import ImageBatch, unit_geometry

from .sets import FeatureSet


class Blank(NamedTuple):
    """The features that all images of one value share, whichever it is."""

    columns: Array
    values: Array

    def matches(self, X: Array) -> Array:
        """For each row. Without columns, none does."""
        xp = array_module(X)
        found = xp.zeros(len(X), bool)
        if len(self.columns):
            slack = 1e-9 if X.dtype == np.float64 else 1e-7 * (1 + np.abs(self.values).max())
            rows: Array = slice(None)
            if xp is np:  # a few columns rule out nearly every row
                rows = np.abs(X[:, self.columns[:16]] - self.values[:16]).max(axis=1) < slack
            picked = xp.take(X[rows], resident(xp, self.columns), axis=1)
            found[rows] = xp.abs(picked - resident(xp, self.values)).max(axis=1) < slack
        return found


NOTHING_BLANK = Blank(np.empty(0, np.int64), np.empty(0))


def blank_for(features: FeatureSet) -> Blank:
    if features.undefined_when_flat:  # a blank sample then has NaN, and gets no answer anyway
        return NOTHING_BLANK
    full_size = features.at_full_size.with_range((0, 255))
    side = max(2, full_size.smallest_side)
    shape = (len(features.by_channel), *(side,) * features.ndim)
    # The two differ in their spacing too, so that no feature of a sample's size counts.
    geometry = unit_geometry(features.ndim)
    dark, light = (
        full_size.compute(
            ImageBatch(np.full(shape, value, np.uint8), None, geometry.scaled(value)), Placement("numpy", 1)
        )
        for value in (40, 200)
    )
    shared = np.abs(dark - light) < 1e-12
    return Blank(features.columns_of([1] * len(features.families))[shared], dark[shared])
