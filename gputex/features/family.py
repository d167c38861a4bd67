"""What every family of features offers to the functions, the transformers, the maps and the jobs."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar

import numpy as np

from gputex.backends.batches import Batch
from gputex.core.arrays import Array, array_module

from .common.sliding.array import tiles
from .inputs import as_array, to_batch

STACK_PIXELS = 1 << 26
"""The most pixels of a list that are copied into one stack."""


@dataclass(eq=False, repr=False)
class Family:
    """A method with its settings. Subclasses are dataclasses, whose fields are a transformer's parameters."""

    family: ClassVar[str]
    _: KW_ONLY
    flatten: bool = True
    backend: str = "auto"
    n_jobs: int | None = None

    def axes(self) -> dict[str, list[str]]:
        """The name and the labels of each axis of one image's features. Checks the settings."""
        raise NotImplementedError

    def feature_shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes().values()))

    def feature_names(self) -> list[str]:
        return ["_".join([self.family, *labels]) for labels in itertools.product(*self.axes().values())]

    def check_size(self, size: tuple[int, int]) -> None:
        """Raise a ValueError if an image of this height and width is too small."""
        raise NotImplementedError

    def fits(self, size: tuple[int, int]) -> bool:
        try:
            self.check_size(size)
        except ValueError:
            return False
        return True

    def smallest_side(self) -> int:
        """The side of the smallest square image that is large enough."""
        sides = (1 << k for k in range(16))
        enough = next((side for side in sides if self.fits((side, side))), 0)
        if not enough:
            self.check_size((1 << 15, 1 << 15))
        return bisect.bisect_left(
            range(enough), True, lo=enough // 2, key=lambda side: side > 0 and self.fits((side, side))
        )

    def compute(self, batch: Batch) -> Array:
        """The features of a checked batch, with their axes."""
        raise NotImplementedError

    def slide(self, block: Batch, tile: int, stride: int) -> Array:
        """The (rows, columns, n) map of a block of one image. ``value_range`` is settled already."""
        if 2 * stride <= tile <= 1024 and (values := self._slide_fast(block, tile, stride)) is not None:
            return values.reshape(*values.shape[:2], -1)
        values = self.compute(
            Batch(tiles(block.images, tile, stride), tuple(tiles(m, tile, stride) for m in block.masks))
        )
        return values.reshape(*values.shape[:2], -1)

    def _slide_fast(self, block: Batch, tile: int, stride: int) -> Array | None:
        """The same with the features' axes, where work can be shared between overlapping tiles."""
        return None

    def ignores_padding(self) -> bool:
        """Whether adding masked rows and columns to an image leaves its features as they are."""
        return True

    def settings(self) -> dict[str, Any]:
        """What determines the features' values, in types that JSON has."""
        own = [field.name for field in fields(self) if field.name not in ("flatten", "backend", "n_jobs")]
        chosen = {name: getattr(self, name) for name in sorted(own)}
        return {"family": self.family, **{name: np.asarray(value).tolist() for name, value in chosen.items()}}

    def scaling_blocks(self) -> Array | None:
        """An integer for each feature, shared by those that are scaled together; None if none are."""
        return None

    def family_weights(self) -> Array | None:
        """A factor for each scaled feature that gives every family the same total variance."""
        return None

    def parts(self) -> "list[Family]":
        """The single families that this one is made of."""
        return [self]

    def transform(self, X: Any) -> Array:
        """(n, features), or with ``flatten=False`` the features with their axes."""
        self.axes()
        if isinstance(X, list | tuple) or getattr(X, "dtype", None) == np.dtype(object):
            features = self._transform_list([self._one_image(as_array(image)) for image in X])
        else:
            batch = to_batch(X)
            if batch.images.ndim != 3:
                raise ValueError(
                    f"expected a stack (n, height, width) or a list of images, not the shape {batch.images.shape}; "
                    "pass a single image as [image]"
                )
            features = self.compute(batch)
        return features.reshape(len(features), -1) if self.flatten else features

    def _one_image(self, image: Array) -> Array:
        if image.ndim != 2:
            hint = "; convert colour to grey first (gputex.read_image does)" if image.ndim == 3 else ""
            raise ValueError(
                f"each image of a list must have the shape (height, width), not {image.shape}{hint}"
            )
        return image

    def _transform_list(self, images: list[Array]) -> Array:
        if not images:
            raise ValueError("the batch is empty: there are no images in the list")
        xp = array_module(images[0])
        out = xp.empty((len(images), *self.feature_shape()), np.float64)
        for members in _alike(images):
            stack = images[members[0]][None] if len(members) == 1 else [images[i] for i in members]
            out[xp.asarray(members)] = self.compute(to_batch(stack, may_be_colour=False))
        return out


@dataclass(eq=False, repr=False, kw_only=True)
class RangedFamily(Family):
    """One whose features depend on the intensities themselves, and so on their range."""

    value_range: Any = None


def ranged_parts(features: Family) -> list[RangedFamily]:
    return [family for family in features.parts() if isinstance(family, RangedFamily)]


def _alike(images: list[Array]) -> Iterator[list[int]]:
    """The indices of images that can share a stack."""
    kinds = defaultdict(list)
    for i, image in enumerate(images):
        kinds[image.shape, image.dtype].append(i)
    for members in kinds.values():
        step = max(1, STACK_PIXELS // max(1, images[members[0]].size))
        for start in range(0, len(members), step):
            yield members[start : start + step]
