"""What a job reads, what it computes, and with what. Importing this costs nothing."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from gputex.core.channels import ALL, RGB, checked_channel
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.core.spacing import Resampling

if TYPE_CHECKING:
    from gputex.models.model import Model

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Images:
    """A file or a folder of images, and what is known about them.

    Parameters
    ----------
    path : path
        An image, or a folder, which is searched recursively. `evaluate` and `train` also take a Parquet table that
        `extract` wrote.
    masks : path, optional
        A folder with a mask or a label image for each image, under the same stem or with an ending such as
        _mask. It may be the images' own folder; or for one image, its mask's file.
    labels : path, optional
        A table that lists the files to use. Without one, the classes are the sub-folders.
    label : str, optional
        Its column of classes.
    targets : sequence of str
        Its columns of numbers, for regression.
    group : str, optional
        Its column that marks samples that belong together.
    skip_missing : bool
        Leave out, and count, its rows that lack their file or a value. Otherwise they are errors.
    mask_orientation : {"upright", "stored"}, optional
        Whether masks were drawn on the upright images, or on the stored pixels of photographs that an EXIF tag turns.
        By default upright, with a warning where both would fit. On a DICOM series, a stack of masks follows the
        slices' positions, or with "stored" their numbers; by default the latter if ImageJ wrote it.
    volume : bool
        Take TIFF and NumPy stacks as volumes, and a DICOM slice as its series.
    slices : bool
        Take the slices of any volume as pages.
    structures : sequence of str or int
        Of a volume's mask, take only the objects with these names or numbers.
    """

    path: PathLike
    masks: PathLike | None = None
    labels: PathLike | None = None
    label: str | None = None
    targets: Sequence[str] = ()
    group: str | None = None
    skip_missing: bool = False
    mask_orientation: str | None = None
    volume: bool = False
    slices: bool = False
    structures: Sequence[str | int] = ()


@dataclass(frozen=True)
class Recipe:
    """How an image becomes rows of features.

    Parameters
    ----------
    features : transformer, str, or a list of them, optional
        By default the job's own choice.
    tile : int, optional
        Cut the images into squares of this side, dropping what is left over at the right and the bottom.
    channel : int, str, a list of them, or "all", optional
        Instead of the luma, take channels by their numbers from 0, or by their names, such as "red" or "DAPI".
    value_range : (low, high) or "image", optional
        For features that depend on the intensities. By default it is found from the files.
    octaves : int, optional
        For every family: its features again on the image halved, and halved again, at this many sizes in all.
    colour : bool
        The features that do best on colour photographs: ordinal ones and intensities of red, green and blue, or of
        the channels that are given.
    spacing : float or "native", optional
        Resample volumes to cubic voxels of this side in mm, or not at all. By default they are resampled where their
        voxels differ from each other, or from cubes, by more than 10 %.
    interpolation : {"linear", "cubic"}, optional
        How they are resampled; by default linearly.
    """

    features: Any = None
    tile: int | None = None
    channel: int | str | Sequence[int | str] | None = None
    value_range: tuple[float, float] | str | None = None
    octaves: int | None = None
    colour: bool = False
    spacing: float | str | Resampling | None = None
    interpolation: str | None = None

    def spelt_out(self) -> "Recipe":
        """With its channels checked, and ``colour`` replaced by what it stands for."""
        channel = checked_channel(self.channel)
        if not self.colour:
            return replace(self, channel=channel)
        if self.features is not None:
            raise InputError(
                f"{argument('colour', True)} brings its own features; for others on every channel, "
                f"give {argument('channel', repr(ALL))} instead"
            )
        return replace(
            self, features=["ordinal", "intensity"], channel=RGB if channel is None else channel, colour=False
        )

    def for_model(self, model: "Model") -> "Recipe":
        """With the model's features, tile size and spacing, and its channel unless this names another."""
        if self.spacing is not None or self.interpolation is not None:
            raise InputError(f"a model brings its own {argument('spacing')} and {argument('interpolation')}")
        channel, count = checked_channel(self.channel), len(model.features.by_channel)
        channel = model.channel if channel is None or (channel == ALL and count > 1) else channel
        if channel == ALL or (len(channel) if isinstance(channel, tuple) else 1) != count:
            raise InputError(
                f"the model takes {count} channel{'s' * (count > 1)}; name as many with {argument('channel')}, or none"
            )
        return replace(
            self,
            features=model.features,
            tile=model.tile or self.tile,
            channel=channel,
            spacing=model.resampling,
        )

    def with_default(self, features: str) -> "Recipe":
        return self if self.features is not None else replace(self, features=features)


@dataclass(frozen=True)
class Resources:
    """Where a job runs. None of this changes what it computes, beyond the backend's rounding.

    Parameters
    ----------
    backend : {"auto", "numpy", "cpu", "cupy", "cuda"}
        "auto" takes a GPU if there is one.
    n_jobs : int, optional
        Threads; by default one for each core that the process may use.
    scheduler : str or distributed.Client, optional
        A Dask cluster, whose workers must see the files under the same paths.
    gpus : str, optional
        Either "all" or numbers such as "0,2": start one local worker for each of these GPUs.
    progress : callable, optional
        Called with a stage's name, the work done and the work in all.
    """

    backend: str = "auto"
    n_jobs: int | None = None
    scheduler: Any = None
    gpus: str | None = None
    progress: Callable[[str, int, int], None] | None = None
