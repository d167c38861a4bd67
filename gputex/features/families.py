"""The feature families by name, and several of them side by side."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from ..backends.batches import Batch
from ..backends.types import Array, array_module
from .amt import AMTFeatures
from .glcm import GLCMFeatures
from .ranges import extremes, range_for, widened
from .ranklet import RankletFeatures
from .transformer import TextureTransformer

FAMILIES: dict[str, type[TextureTransformer]] = {
    kind.family: kind for kind in (RankletFeatures, AMTFeatures, GLCMFeatures)
}


class CombinedFeatures(TextureTransformer):
    """The flattened features of several transformers, concatenated."""

    def __init__(self, families: Sequence[TextureTransformer], *, flatten: bool = True) -> None:
        self.families = families
        self.flatten = flatten

    def parts(self) -> list[TextureTransformer]:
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
        parts = [family.compute(batch).reshape(shape) for family in self.families]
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


def as_transformer(
    features: TextureTransformer | str | Sequence[TextureTransformer | str],
) -> TextureTransformer:
    """A new transformer from a transformer, a family's name, or a list of either."""
    if isinstance(features, TextureTransformer):
        copy: TextureTransformer = clone(features)
        return copy
    if isinstance(features, str):
        if features not in FAMILIES:
            raise ValueError(f"features must be among {', '.join(FAMILIES)}, not {features!r}")
        return FAMILIES[features]()
    if not isinstance(features, Sequence) or not features:
        raise ValueError(
            f"features must be a gputex transformer, a family's name or a list of them, not {features!r}"
        )
    parts = [part for item in features for part in as_transformer(item).parts()]
    return parts[0] if len(parts) == 1 else CombinedFeatures(parts)


def placed(features: TextureTransformer, backend: str, n_jobs: int | None) -> TextureTransformer:
    """A flattening copy that runs on the given backend; "auto" and None leave a family's own choice."""
    copy = as_transformer(features)
    for family in copy.parts():
        family.set_params(
            **({} if backend == "auto" else {"backend": backend}), **({"n_jobs": n_jobs} if n_jobs else {})
        )
    copy.flatten = True
    return copy.fit()


def describe(features: TextureTransformer) -> list[dict[str, Any]]:
    return [family.settings() for family in features.parts()]


def from_description(families: list[dict[str, Any]]) -> TextureTransformer:
    settings = [dict(family) for family in families]
    return as_transformer([FAMILIES[own.pop("family")](**own) for own in settings]).fit()


def for_one_image(
    features: Any, image: Batch, backend: str, n_jobs: int | None, *, whole_range: bool = False
) -> TextureTransformer:
    """A placed copy for the parts of one image, with the default intensity range settled on all of it.

    With ``whole_range``, so is the range "image".
    """
    transformer = placed(features, backend, n_jobs)
    for family in transformer.parts():
        if "value_range" in family.get_params():
            found = range_for(image, family.value_range)
            family.set_params(
                value_range=widened(*extremes(image)) if whole_range and found == "image" else found
            )
    return transformer
