"""What every family of features offers to the functions, the transformers, the maps and the jobs."""

import bisect
import copy
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import FrozenInstanceError, dataclass, field
from functools import cached_property, reduce
from itertools import product
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from gputex.backends.backend import Backend
from gputex.core.arrays import Array, Module
from gputex.core.batch import Geometry
from gputex.core.checks import Range
from gputex.core.errors import InputError
from gputex.core.messages import argument, sized
from gputex.core.settings import declared
from gputex.features.common.array import Ranks

from .settings import NDIM, OCTAVES, FamilySettings

_STRIP_PIXELS = 1 << 22


def octave_names(count: int) -> list[str]:
    """Return the octaves' names, which say by how much each is reduced: x1, x2, x4 and so on."""
    return [f"x{1 << octave}" for octave in range(count)]


def _diagonals(array: Array) -> list[tuple[Array, Array]]:
    """Return the opposite corners of each whole block. In a flat image, sums in this order survive turns and flips."""

    def corner(starts: tuple[int, ...]) -> Array:
        parts = zip(starts, array.shape[1:], strict=True)
        return array[(slice(None), *(slice(start, length // 2 * 2, 2) for start, length in parts))]

    firsts = [(0, *rest) for rest in product((0, 1), repeat=array.ndim - 2)]
    return [(corner(first), corner(tuple(1 - start for start in first))) for first in firsts]


def _ranks(xp: Module, images: Array, mask: Array | None) -> Array:
    tall = images.reshape(len(images), -1, images.shape[-1])
    _, height, width = tall.shape
    step = max(1, _STRIP_PIXELS // width)
    strips = [range(top, min(top + step, height)) for top in range(0, height, step)]
    ranks = Ranks(xp, tall, None if mask is None else mask.reshape(tall.shape), strips)
    balances = ranks.balances.astype(np.int32 if images[0].size < 1 << 31 else np.int64)
    return ranks.per_pixel(balances).reshape(images.shape)


def each_octave(
    xp: Module, images: Array, mask: Array | None, count: int, order_only: bool
) -> Iterator[tuple[Array, Array | None]]:
    """Yield contiguous (n, *space) images and masks, from full size down. A coarse pixel is inside if all parts are.

    With ``order_only`` the coarse images are exact sums of the full image's ranks, which no grey map can change.
    """
    yield images, mask
    if count > 1 and order_only:
        images = _ranks(xp, images, mask)
    elif count > 1 and mask is not None:
        images = xp.where(mask, images, images.dtype.type(0))

    def term(corner: Array) -> Array:
        return corner.astype(np.int64) if order_only else corner.astype(np.float64) / 2 ** (corner.ndim - 1)

    for _ in range(count - 1):
        sums = (term(a) + term(b) for a, b in _diagonals(images))
        images = xp.ascontiguousarray(reduce(operator.add, sums))
        if mask is not None:
            mask = xp.ascontiguousarray(reduce(operator.and_, (a & b for a, b in _diagonals(mask))))
        yield images, mask


def _passes(check: Callable[[tuple[int, ...]], None], size: tuple[int, ...]) -> bool:
    try:
        check(size)
    except ValueError:
        return False
    return True


class NamedChannel(NamedTuple):
    place: int
    """The channel's index among an image's channels."""

    name: str


@dataclass(eq=False, repr=False)
class Family(FamilySettings):
    """A method with settings that are checked and cannot change. It says what to compute, and never where.

    A subclass describes one octave, and this class repeats it for the others.
    """

    order_only: ClassVar[bool] = False
    """Whether the features depend on the pixels' order alone. Infinite pixels then count."""

    refuses_small_images: ClassVar[bool] = True
    """Whether a function raises for an image that fails `check_size`. If not it gives NaN, and only jobs refuse."""

    is_histogram: ClassVar[bool] = False
    """Whether its features of one octave are the bins of histograms, which are comparable only on one scale."""

    uses_spacing: ClassVar[bool] = False
    """Whether `compute` needs the true size of the pixels. Only images of one spacing then share a batch."""

    undefined_when_flat: ClassVar[bool] = False
    """Whether an image of one value lacks some of its features, however large it is."""

    cpu_nanoseconds: ClassVar[float] = 20
    """About how long a pixel takes on one core."""

    launches: ClassVar[int] = 20
    """About how many kernels a GPU runs for a batch."""

    tolerance: ClassVar[float] = 1e-9
    """The tolerance within which the backends agree."""

    channel: NamedChannel | None = field(default=None, kw_only=True)
    """The channel that it describes, if images have several."""

    def __post_init__(self) -> None:
        vars(self)["octaves"] = OCTAVES.check(self.octaves, argument("octaves"))
        vars(self)["ndim"] = NDIM.check(self.ndim, argument("ndim"))
        for name, setting in declared(type(self)).items():
            vars(self)[name] = setting.check(getattr(self, name), argument(f"{self.family}.{name}"))

    def __setattr__(self, name: str, value: object) -> None:
        # Not frozen=True, since a transformer inherits the same fields and must change.
        if name in vars(self):
            raise FrozenInstanceError(f"cannot assign to the setting {name!r}")
        vars(self)[name] = value

    def with_range(self, value_range: Range) -> Self:
        """Return a copy with this ``value_range``, which must be checked already."""
        return self._changed(value_range=value_range)

    def beside(self, others: "Sequence[Family]") -> Self:
        """Return it as it is computed in a job that has these families."""
        return self

    def for_channel(self, channel: NamedChannel | None) -> Self:
        return self._changed(channel=channel)

    def _changed(self, **fields: object) -> Self:
        changed = copy.copy(self)
        vars(changed).update(fields)
        return changed

    def axes(self) -> dict[str, list[str]]:
        """Return the name and the labels of each axis of one image's features."""
        raise NotImplementedError

    def compute(self, backend: Backend, images: Array, mask: Array | None, geometry: Geometry) -> Array:
        """Return (n, *shape) float64 features for contiguous (n, *space) images of the backend's module."""
        raise NotImplementedError

    def check_size(self, size: tuple[int, ...]) -> None:
        """Raise a ValueError if an image of this size is too small."""

    def check_limit(self, size: tuple[int, ...]) -> None:
        """Raise an `UnfitValuesError` if an image of this size is too large."""

    def overhead(self) -> int:
        """Return the memory that `compute` needs for an image whatever its size, in pixels' worth."""
        return 0

    def slides(self, tile: int, stride: int) -> bool:
        """Return whether `slide` is faster for such a map than computing each tile."""
        return False

    def slide(self, backend: Backend, images: Array, mask: Array | None, tile: int, stride: int) -> Array:
        """Return the (1, *positions, *shape) map of a (1, *space) block, sharing work between overlapping tiles."""
        raise NotImplementedError

    def ignores_padding(self) -> bool:
        """Return whether adding masked rows and columns to an image leaves its features as they are."""
        return True

    def pads_to_the_bit(self) -> bool:
        """Return whether not even the features' rounding depends on how much masked padding is added."""
        return True

    @property
    def pixels_per_call(self) -> int:
        """The pixels that a core could compute in the time that one more batch costs, which is some 100 µs."""
        return int(100_000 / self.cpu_nanoseconds)

    def cause_of_nan(self) -> str:
        """Return the words that explain a NaN feature, to complete "the region is …"."""
        return "too small"

    def goes_by_slices(self) -> bool:
        """Return whether the method never looks from one slice to the next, so that their distance is irrelevant."""
        return False

    def has_directions(self) -> bool:
        """Return whether the features of a volume depend on which way it is turned."""
        return False

    def takes_signals(self) -> bool:
        """Return whether a 1-D array is taken as an image of one row."""
        return False

    def axes_with_octaves(self) -> dict[str, list[str]]:
        return {"octave": octave_names(self.octaves), **self.axes()} if self.octaves > 1 else self.axes()

    def compute_octaves(
        self, backend: Backend, images: Array, mask: Array | None, geometry: Geometry
    ) -> list[Array]:
        """Return an (n, features) array for each octave."""
        sizes = each_octave(backend.xp, images, mask, self.octaves, self.order_only)
        return [
            self.compute(backend, *reduced, geometry.scaled(1 << octave)).reshape(len(images), -1)
            for octave, reduced in enumerate(sizes)
        ]

    def check_octaves(self, size: tuple[int, ...]) -> None:
        """Raise a ValueError if an image of this size is too small at any of the octaves."""
        self.check_size(size)
        for octave in range(1, self.octaves):
            halved = tuple(length >> octave for length in size)
            if 0 in halved or not _passes(self.check_size, halved):
                raise InputError(
                    f"{sized(size)} is too small for {self.octaves} octaves of "
                    f"{self.family} features; the most that fit are {argument('octaves', octave)}"
                )

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes_with_octaves().values()))

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def fits(self, size: tuple[int, ...]) -> bool:
        return _passes(self.check_octaves, size)

    @cached_property
    def smallest_side(self) -> int:
        """The side of the smallest square or cube that is large enough."""

        def fits(side: int) -> bool:
            return side > 0 and self.fits((side,) * self.ndim)

        enough = next(filter(fits, (1 << k for k in range(16))), 0)
        if not enough:
            self.check_octaves((1 << 15,) * self.ndim)
        return bisect.bisect_left(range(enough), True, lo=enough // 2, key=fits)

    def facts(self) -> dict[str, Any]:
        """Return what a standard asks authors to report besides the settings, in types that JSON has."""
        return {}

    def description(self) -> dict[str, Any]:
        """Return the settings that determine the features' values, in types that JSON has."""
        chosen = {name: getattr(self, name) for name in sorted(declared(type(self)))}
        plain = {name: list(value) if isinstance(value, tuple) else value for name, value in chosen.items()}
        octaves = {"octaves": self.octaves} if self.octaves > 1 else {}
        ndim = {"ndim": self.ndim} if self.ndim > 2 else {}
        channel = {"channel": self.channel.name} if self.channel else {}
        return {"family": self.family, **plain, **octaves, **ndim, **channel}
