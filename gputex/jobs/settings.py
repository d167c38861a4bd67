"""What a job reads, what it computes, and with what. Importing this costs nothing."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Images:
    """A file or a folder of images, and what is known about them."""

    path: PathLike
    labels: PathLike | None = None
    """A table that lists the files to use. Without one, the classes are the sub-folders."""

    label: str | None = None
    """Its column of classes."""

    targets: Sequence[str] = ()
    """Its columns of numbers, for regression."""

    group: str | None = None
    """Its column that marks samples that belong together."""


@dataclass(frozen=True)
class Recipe:
    """How an image becomes rows of features."""

    features: Any = "ranklet"
    """A transformer, a family's name, or a list of them."""

    tile: int | None = None
    """Cut the images into squares of this side, dropping what is left over at the right and the bottom."""

    channel: int | str | None = None


@dataclass(frozen=True)
class Resources:
    """Where a job runs. None of this changes what it computes, beyond the backend's rounding."""

    backend: str = "auto"
    n_jobs: int | None = None
    progress: Callable[[str, int, int], None] | None = None
    """Called with a stage's name, the work done and the work in all."""


def as_images(images: Images | PathLike) -> Images:
    return images if isinstance(images, Images) else Images(images)
