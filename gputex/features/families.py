"""The feature families by name, and several of them side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gputex.backends.batches import Batch
from gputex.core.arrays import Array, array_module

from .amt.function import AngleMeasure
from .family import Family, ranged_parts
from .glcm.function import GreyCooccurrence
from .ordinal.function import Ordinal
from .ranges import extremes, range_for, widened
from .ranklet.function import Ranklets

FAMILIES: dict[str, type[Family]] = {
    kind.family: kind for kind in (Ranklets, AngleMeasure, GreyCooccurrence, Ordinal)
}


@dataclass(eq=False, repr=False)
class Combination(Family):
    families: Sequence[Family]

    def parts(self) -> list[Family]:
        return list(self.families)

    def axes(self) -> dict[str, list[str]]:
        return {"feature": self.feature_names()}

    def feature_names(self) -> list[str]:
        return [name for family in self.families for name in family.feature_names()]

    def check_size(self, size: tuple[int, int]) -> None:
        for family in self.families:
            family.check_size(size)

    def compute(self, batch: Batch) -> Array:
        shape = (*batch.images.shape[:-2], -1)
        parts = [
            family.compute(batch).reshape(shape) for family in placed(self, self.backend, self.n_jobs).parts()
        ]
        return array_module(batch.images).concatenate(parts, axis=-1)

    def scaling_blocks(self) -> Array:
        blocks = []
        for k, family in enumerate(self.families):
            own = family.scaling_blocks()
            blocks.append(
                (np.arange(len(family.feature_names())) if own is None else own) * len(self.families) + k
            )
        return np.concatenate(blocks)

    def family_weights(self) -> Array:
        sizes = np.array([len(family.feature_names()) for family in self.families])
        return np.repeat(np.sqrt(sizes.mean() / sizes), sizes)


def as_family(
    features: Family | str | Sequence[Family | str],
) -> Family:
    """A new family from a family or transformer, a name, or a list of these."""
    if isinstance(features, Combination):
        return replace(features, families=[as_family(family) for family in features.families])
    if isinstance(features, Family):
        return replace(features)
    if isinstance(features, str):
        if features not in FAMILIES:
            raise ValueError(f"features must be among {', '.join(FAMILIES)}, not {features!r}")
        return FAMILIES[features]()
    if not isinstance(features, Sequence) or not features:
        raise ValueError(
            f"features must be a gputex transformer, a family's name or a list of them, not {features!r}"
        )
    parts = [part for item in features for part in as_family(item).parts()]
    return parts[0] if len(parts) == 1 else Combination(parts)


def placed(features: Any, backend: str, n_jobs: int | None) -> Family:
    """A flattening copy that runs on the given backend; "auto" and None leave a family's own choice."""
    copy = as_family(features)
    for family in copy.parts():
        family.backend = family.backend if backend == "auto" else backend
        family.n_jobs = family.n_jobs if n_jobs is None else n_jobs
    copy.flatten = True
    copy.axes()
    return copy


def describe(features: Family) -> list[dict[str, Any]]:
    return [family.settings() for family in features.parts()]


def from_description(families: list[dict[str, Any]]) -> Family:
    settings = [dict(family) for family in families]
    return placed([FAMILIES[own.pop("family")](**own) for own in settings], "auto", None)


def for_one_image(
    features: Any, image: Batch, backend: str, n_jobs: int | None, *, whole_range: bool = False
) -> Family:
    """A placed copy for the parts of one image, with the default intensity range settled on all of it.

    With ``whole_range``, so is the range "image".
    """
    transformer = placed(features, backend, n_jobs)
    for family in ranged_parts(transformer):
        found = range_for(image, family.value_range)
        family.value_range = widened(*extremes(image)) if whole_range and found == "image" else found
    return transformer
