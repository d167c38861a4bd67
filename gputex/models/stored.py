"""What every stored model offers, whether it answers for samples or labels pixels; and writing its file."""

import hashlib
import json
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, NamedTuple, Self

import numpy as np

from gputex import __version__
from gputex.core.channels import Channel
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.core.omission import Omission
from gputex.core.origin import Origin
from gputex.core.spacing import Resampling
from gputex.estimators.space import ArrayLoader
from gputex.pipeline.inputs.view import View
from gputex.pipeline.maps.one_scene import OnePage
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.workers import Workers

from .canvas import Canvas, Labeller

FORMAT = "gputex model"
VERSION = 4
HEADER_NAME = "model.json"


class Labelling(NamedTuple):
    """How a model labels the pixels of one page."""

    view: View
    backend: str
    settings: Mapping[str, Any]
    """What the file of labels stores about it."""

    labeller_for: Callable[[Canvas, bool], Labeller]
    """Takes the page, and whether the guard is to judge it."""


@dataclass(frozen=True, kw_only=True)
class StoredModel(ABC):
    """A fitted model as plain arrays, with all that is needed to apply it to new images."""

    channel: Channel = None
    origin: Origin = field(default_factory=Origin)
    resampling: Resampling | None = None
    """None for flat images that were taken as they were."""

    omission: Omission = Omission()
    learnt_from: Sequence[str] = ()
    """The digests of the images whose strokes or labels it learnt from, if it segments."""

    is_segmenter: bool = False
    """Whether segmenting made it."""

    leaves_bars_out: bool = False
    """Whether a flat bar along an edge of an image counts as having no data, when it segments."""

    held_out_strokes: float | None = None
    """The mean share of a class's strokes that was right while they were held out. This is no part of its file."""

    least_label: ClassVar[int] = 1

    if TYPE_CHECKING:

        @property
        def kind(self) -> str: ...

        @property
        def classes(self) -> list[str]: ...

        @property
        def tile(self) -> int | None: ...

        @property
        def reach_in_pixels(self) -> int | None:
            """About how far from a pixel its label still depends on the image, if that is settled."""

    @classmethod
    @abstractmethod
    def restored(cls, header: Mapping[str, Any], load: ArrayLoader, **shared: Any) -> Self:
        """Read it from a model file, or raise a ValueError. ``shared`` has the fields of this class."""

    @abstractmethod
    def own_header(self) -> dict[str, Any]:
        """Return the part of its file's header that is particular to its kind."""

    @abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that its file holds."""

    @abstractmethod
    def check_can_segment(self, recipe: Recipe, guard: bool) -> None:
        """Raise if it cannot label pixels, or not with the user's recipe."""

    @abstractmethod
    def labelling(self, page: OnePage, recipe: Recipe, workers: Workers) -> Labelling:
        """Settle how it labels a page. The recipe may replace its channels and its range."""

    @abstractmethod
    def with_classes(self, names: list[str]) -> Self:
        """Return it with other names for its classes."""

    def for_samples(self) -> Any:
        """Return it as a model that answers for samples or tiles, or say that it is none."""
        raise InputError(
            f"this model labels pixels, which is done by segment with {argument('model')}; for a model that answers "
            f"for tiles, give {argument('tile')} when segment learns it"
        )

    def is_too_small(self, shape: tuple[int, ...]) -> bool:
        """Tell whether an image of this shape is too small to be labelled reliably."""
        return False

    def lack_of_data(self) -> InputError:
        """Return the error for an image in which it could label no pixel."""
        return InputError("no pixel has data")

    @property
    def labels(self) -> tuple[int, ...]:
        """The number that stands for each class in a segmentation.

        If all classes are numbers from `least_label` to 65535, each is its own label. Otherwise they count from 1.
        """
        numbers = [int(name) for name in self.classes if name.isdecimal()]
        numbers = [number for number in numbers if self.least_label <= number < 1 << 16]
        return tuple(numbers if len(set(numbers)) == len(self.classes) else range(1, len(self.classes) + 1))

    def _header(self) -> str:
        header = {
            "format": FORMAT,
            "version": VERSION,
            "written_by": f"gputex {__version__}",
            **self.own_header(),
            **({"learnt_from": self.learnt_from} if self.learnt_from else {}),
            **({"segmenter": True} if self.is_segmenter else {}),
            **({"leaves_bars_out": True} if self.leaves_bars_out else {}),
            "channel": self.channel,
            **self.origin.description(),
            **self.omission.description(),
            **(self.resampling.description() if self.resampling else {}),
        }
        return json.dumps(header, indent=1)

    def digest(self) -> str:
        """Return a name that changes with any part of it."""
        hashed = hashlib.sha256(self._header().encode())
        for values in self.arrays().values():
            hashed.update(np.ravel(values).data)
        return hashed.hexdigest()

    def write(self, file: BinaryIO) -> None:
        """Write a ZIP archive of the JSON header and the arrays. The same model always gives the same bytes."""
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo(HEADER_NAME), self._header())
            for name, values in self.arrays().items():
                is_large = values.nbytes > 1 << 30
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=is_large) as entry:
                    np.save(entry, np.ascontiguousarray(values), allow_pickle=False)


def with_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the arrays of a part of a model under the names that they have in its file."""
    return {prefix + name: values for name, values in arrays.items()}


def _load_prefixed(load: ArrayLoader, prefix: str, name: str, *shape: int | None, **options: bool) -> Any:
    return load(prefix + name, *shape, **options)


def loader_of(prefix: str, load: ArrayLoader) -> ArrayLoader:
    """Return the loader of the arrays that were stored `with_prefix`."""
    return partial(_load_prefixed, load, prefix)
