"""What a job reads, what it computes, and with what. Importing this costs nothing."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from gputex.models.trained import Model

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Images:
    """A file or a folder of images, and what is known about them."""

    path: PathLike
    masks: PathLike | None = None
    """A folder with a mask or a label image for each image, under the same stem."""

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

    features: Any = None
    """A transformer, a family's name, or a list of them. By default the job's own choice."""

    tile: int | None = None
    """Cut the images into squares of this side, dropping what is left over at the right and the bottom."""

    channel: int | str | None = None
    value_range: tuple[float, float] | str | None = None
    """For co-occurrence and AMT features: (low, high) or "image". By default it is found from the files."""

    def for_model(self, model: "Model") -> "Recipe":
        """With the model's features and tile size, and its channel unless this names another."""
        channel = model.channel if self.channel is None else self.channel
        return replace(self, features=model.features, tile=model.tile or self.tile, channel=channel)

    def with_default(self, features: str) -> "Recipe":
        return self if self.features is not None else replace(self, features=features)


@dataclass(frozen=True)
class Resources:
    """Where a job runs. None of this changes what it computes, beyond the backend's rounding."""

    backend: str = "auto"
    n_jobs: int | None = None
    scheduler: Any = None
    """A Dask scheduler's address, or a ``Client``. Its workers must see the files under the same paths."""

    gpus: str | None = None
    """Either "all" or numbers such as "0,2": start one local worker for each of these GPUs."""

    progress: Callable[[str, int, int], None] | None = None
    """Called with a stage's name, the work done and the work in all."""


def input_files(images: Images | PathLike) -> list[PathLike | None]:
    """The files that are named directly, and that no output may replace."""
    return [images.path, images.labels] if isinstance(images, Images) else [images]
