"""One family or several side by side: their columns, and computing them on chunks that go up once."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import chain, compress, groupby, product
from typing import Any, Self

import numpy as np

from gputex.backends.backend import Backend
from gputex.backends.chunks import Chunk, run
from gputex.backends.registry import Placement
from gputex.core.arrays import Array, array_module, bounding_box
from gputex.core.batch import ImageBatch
from gputex.core.checks import LONGEST, Range, checked_range, whole_number
from gputex.core.errors import InputError
from gputex.core.messages import argument, some

from .family import Family, NamedChannel, octave_names
from .ranges import default_range
from .settings import RangedSettings, family_class

_SMALL_VOLUME = 1 << 18


@dataclass(frozen=True)
class FeatureSet:
    families: tuple[Family, ...]
    """The families in column order. With several channels, all of the first come before those of the second."""

    @property
    def ndim(self) -> int:
        return self.families[0].ndim

    def with_ndim(self, ndim: int) -> "FeatureSet":
        if all(family.ndim == ndim for family in self.families):
            return self
        return FeatureSet(tuple(replace(family, ndim=ndim) for family in self.families))

    def for_channels(self, names: Sequence[str]) -> "FeatureSet":
        """Return a set that repeats these families for each of the named channels."""
        channels = (NamedChannel(*channel) for channel in enumerate(names))
        families = (family.for_channel(channel) for channel in channels for family in self.families)
        return FeatureSet(tuple(families))

    @cached_property
    def channels(self) -> list[NamedChannel]:
        """The channels that the families describe. The list is empty for images of one channel."""
        return list(dict.fromkeys(family.channel for family in self.families if family.channel))

    @cached_property
    def by_channel(self) -> list["FeatureSet"]:
        """The set for each channel on its own."""
        if not self.channels:
            return [self]
        groups = groupby(self.families, lambda family: family.channel)
        return [FeatureSet(tuple(family.for_channel(None) for family in families)) for _, families in groups]

    def with_channel_ranges(
        self, replaced: Range | None, spans: Iterable[tuple[float, float]]
    ) -> "FeatureSet":
        """Return a copy in which the ``value_range`` ``replaced`` becomes a range of its own in each channel."""
        channels: Sequence[NamedChannel | None] = self.channels or [None]
        families: list[Family] = []
        for channel, of_channel, span in zip(channels, self.by_channel, spans, strict=True):
            ranged = of_channel.with_ranges({replaced: span})
            families += [family.for_channel(channel) for family in ranged.families]
        return FeatureSet(tuple(families))

    @cached_property
    def _is_alike_for_all_channels(self) -> bool:
        first = self.by_channel[0].description()
        return all(of_channel.description() == first for of_channel in self.by_channel)

    @cached_property
    def names(self) -> list[str]:
        """A unique name for each column. One that is taken gets its family's number among those of its kind: glcm2_."""
        names: dict[str, None] = {}
        seen: Counter[object] = Counter()
        for family in self.families:
            seen[kind := (family.channel, family.family)] += 1
            channel = f"{family.channel.name}_" if family.channel else ""
            prefixes = [channel, *(f"{channel}{octave}_" for octave in octave_names(family.octaves)[1:])]
            for prefix, *labels in product(prefixes, *family.axes().values()):
                name = "_".join([prefix + family.family, *labels])
                number = max(2, seen[kind])
                while name in names:
                    name = "_".join([f"{prefix}{family.family}{number}", *labels])
                    number += 1
                names[name] = None
        return list(names)

    @cached_property
    def count(self) -> int:
        return sum(family.count for family in self.families)

    @cached_property
    def alone(self) -> Family | None:
        """The set's only family, if it has just one for each channel and they all give the same features."""
        first = self.families[0]
        alike = all((family.family, family.shape) == (first.family, first.shape) for family in self.families)
        return first if alike and len(self.families) == len(self.by_channel) else None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one image's features. Only a family on its own has several axes."""
        channels = (len(self.channels),) if self.channels else ()
        return (*channels, *self.alone.shape) if self.alone else (self.count,)

    def axes(self) -> dict[str, list[str]]:
        channels = {"channel": [channel.name for channel in self.channels]} if self.channels else {}
        return channels | self.alone.axes_with_octaves() if self.alone else {"feature": self.names}

    @property
    def undefined_when_flat(self) -> bool:
        return any(family.undefined_when_flat for family in self.families)

    @property
    def has_directions(self) -> bool:
        return any(family.has_directions() for family in self.families)

    @property
    def cause_of_nan(self) -> str:
        return max((family.cause_of_nan() for family in self.families), key=len)

    def nan_notes(self, features: np.ndarray) -> np.ndarray:
        """Return, for each row, a note on why it holds NaN; "" if it holds none."""
        missing = np.isnan(features)
        return self.notes_for(np.where(missing.any(axis=1), missing.argmax(axis=1), -1))

    def notes_for(self, first_nan: np.ndarray) -> np.ndarray:
        """Return the `nan_notes` of rows from the index of each one's first NaN, which is -1 if it has none."""
        notes = np.full(len(first_nan), "", object)
        ends = np.cumsum([family.count for family in self.families])
        for k in np.flatnonzero(first_nan >= 0):
            family = self.families[np.searchsorted(ends, first_nan[k], "right")]
            notes[k] = f"the region is {family.cause_of_nan()} for {self.names[first_nan[k]]}"
        return notes

    def description(self) -> list[dict[str, Any]]:
        return [family.description() for family in self.families]

    @classmethod
    def from_description(cls, description: Sequence[Mapping[str, Any]]) -> Self:
        settings = [dict(family) for family in description]
        if not settings:
            raise InputError("at least one family of features is needed")
        names = [described.pop("channel", None) for described in settings]
        places = {name: place for place, name in enumerate(dict.fromkeys(names))}
        are_texts = all(isinstance(name, str) for name in names)
        if any(names) and not (are_texts and names == sorted(names, key=places.__getitem__)):
            raise InputError("the families are not listed channel by channel")
        channels = (name and NamedChannel(places[name], name) for name in names)
        if len({described.get("ndim") for described in settings}) > 1:
            raise InputError("some of the families are for volumes, and some are not")
        pairs = zip(settings, channels, strict=True)
        families = (family_class(given.pop("family"))(**given, channel=channel) for given, channel in pairs)
        return cls(tuple(families))

    def check_size(self, size: tuple[int, ...]) -> None:
        for family in self.families:
            family.check_octaves(size)

    def checked_for_tile(self, tile: int | None) -> Self:
        side = None if tile is None else whole_number(tile, argument("tile"), 1, LONGEST)
        if side is not None and not self.fits((side,) * self.ndim):
            raise InputError(
                f"a tile of {tile} pixels is too small for these features, which need {self.smallest_side}; "
                f"give a larger {argument('tile')}, or other features, windows, scales or octaves"
            )
        return self

    def fits(self, size: tuple[int, ...]) -> bool:
        return all(family.fits(size) for family in self.families)

    @property
    def smallest_side(self) -> int:
        """The side of the smallest square or cube that is large enough for every family."""
        return max(family.smallest_side for family in self.families)

    @property
    def ranges(self) -> list[Range | None]:
        """The ``value_range`` of each family that has one."""
        return [family.value_range for family in self.families if isinstance(family, RangedSettings)]

    @cached_property
    def has_fixed_range(self) -> bool:
        return any(isinstance(span, tuple) for span in self.ranges)

    @cached_property
    def spans_all_bytes(self) -> bool:
        """Whether no 8-bit value lies outside any of the families' fixed ranges."""
        return all(span[0] <= 0 and span[1] >= 255 for span in self.ranges if isinstance(span, tuple))

    def with_ranges(self, changes: Mapping[Range | None, Range]) -> "FeatureSet":
        """Return a copy in which each ``value_range`` that is a key of ``changes`` is replaced."""

        def changed(family: Family) -> Family:
            if isinstance(family, RangedSettings) and family.value_range in changes:
                return family.with_range(changes[family.value_range])
            return family

        return FeatureSet(tuple(map(changed, self.families)))

    def with_range(self, value_range: Any) -> "FeatureSet":
        """Return a copy in which a range that a user gives, if any, replaces every family's own."""
        given = checked_range(value_range)
        return self.with_ranges(dict.fromkeys(self.ranges, given)) if given else self

    def with_octaves(self, octaves: Sequence[int]) -> "FeatureSet":
        """Return a copy with these numbers of octaves, one for each family."""
        pairs = zip(self.families, octaves, strict=True)
        return FeatureSet(tuple(replace(family, octaves=count) for family, count in pairs))

    def columns_of(self, octaves: Sequence[int]) -> np.ndarray:
        """Return the columns that remain when each family keeps only so many octaves. 0 leaves a family out."""
        starts = np.cumsum([0, *(family.count for family in self.families)])
        pairs = zip(self.families, octaves, strict=True)
        kept = [family.count // family.octaves * count for family, count in pairs]
        return np.concatenate([start + np.arange(count) for start, count in zip(starts, kept, strict=False)])

    def reduced(self, octaves: Sequence[int], X: Array) -> tuple["FeatureSet", Array]:
        """Return the set with only so many octaves of each family (0 drops it), and those columns of ``X``."""
        if list(octaves) == [family.octaves for family in self.families]:
            return self, X
        remaining = FeatureSet(tuple(compress(self.families, octaves)))
        return remaining.with_octaves(list(filter(None, octaves))), X.take(self.columns_of(octaves), axis=-1)

    @cached_property
    def owners(self) -> np.ndarray:
        """For each column, the index of its family."""
        return np.repeat(np.arange(len(self.families)), [family.count for family in self.families])

    def choosing(self, columns: str | Sequence[str]) -> tuple["FeatureSet", np.ndarray, list[str]]:
        """Select columns by their names, or by patterns such as "glcm_*_contrast".

        Return the families that are needed, the columns' places among theirs, and the columns' names.
        """
        wanted: dict[int, str] = {}
        for pattern in [columns] if isinstance(columns, str) else columns:
            matches = {
                k: name for k, name in enumerate(self.names) if pattern == name or fnmatchcase(name, pattern)
            }
            if not matches:
                raise InputError(
                    f"{argument('columns')}: no feature is named {pattern!r}; there are {some(self.names)}"
                )
            wanted |= matches
        if not wanted:
            raise InputError(f"{argument('columns')} names no feature")
        owners = self.owners
        each = len(self.by_channel[0].families)
        needed = np.isin(np.arange(len(self.families)) % each, owners[list(wanted)] % each)
        places = np.cumsum(needed[owners])[list(wanted)] - 1
        return FeatureSet(tuple(compress(self.families, needed))), places, list(wanted.values())

    @cached_property
    def at_full_size(self) -> "FeatureSet":
        """The same set with only the first octave of each family."""
        return self.with_octaves([1] * len(self.families))

    def with_default_range(self, batch: ImageBatch) -> "FeatureSet":
        return self.with_ranges({None: default_range(batch)}) if None in self.ranges else self

    def compute(self, batch: ImageBatch, placement: Placement) -> Array:
        """Return the features of a batch of images, as (*batch, features)."""
        if self.channels:
            return self._compute_channels(batch, placement)
        for family in self.families:
            if family.refuses_small_images or family.octaves > 1:
                family.check_octaves(batch.size)
        batch = self._without_empty_space(batch) if self.ndim == 3 else batch
        for family in self.families:
            family.check_limit(batch.size)
        families = self.with_default_range(batch).families

        def work(backend: Backend, chunk: Chunk) -> Array:
            found = (
                family.compute_octaves(backend, *chunk.pixels(family.order_only), batch.geometry)
                for family in families
            )
            return side_by_side(list(chain.from_iterable(found)))

        values = run(batch, work, placement, max(family.overhead() for family in families))
        return values.reshape((*batch.batch_shape, -1))

    def _without_empty_space(self, batch: ImageBatch) -> ImageBatch:
        """Crop a large volume on the host to its mask, so that a small object in it costs what its box does."""
        movable = all(family.ignores_padding() and family.octaves == 1 for family in self.families)
        is_large = math.prod(batch.size) > _SMALL_VOLUME and math.prod(batch.batch_shape) == 1
        if not (movable and is_large) or batch.mask is None or batch.xp is not np:
            return batch
        box = bounding_box(batch.mask.reshape(batch.size)) or (slice(0, 1),) * 3
        side = self.smallest_side
        enlarged = []
        for part, length in zip(box, batch.size, strict=True):
            start = max(min(part.start, length - side), 0)
            enlarged.append(slice(start, max(part.stop, start + side)))
        return batch.cropped(tuple(enlarged))

    def _compute_channels(self, batch: ImageBatch, placement: Placement) -> Array:
        if self._is_alike_for_all_channels and len(self.channels) == batch.channel_count:
            values = self.by_channel[0].compute(batch.channels_as_images(), placement)
            return values.reshape((*batch.batch_shape, -1))
        pairs = zip(self.channels, self.by_channel, strict=True)
        parts = [of_channel.compute(batch.channel(channel.place), placement) for channel, of_channel in pairs]
        return side_by_side(parts)

    def compute_leniently(self, batch: ImageBatch, placement: Placement) -> Array:
        """Return what `compute` does, but with NaN for the coarse octaves that the images are too small for."""
        if self.fits(batch.size) or not self.at_full_size.fits(batch.size):
            return self.compute(batch, placement)
        octaves = [
            sum(replace(family, octaves=count + 1).fits(batch.size) for count in range(family.octaves))
            for family in self.families
        ]
        xp = placement.home_for(batch)
        out = xp.full((*batch.batch_shape, self.count), np.nan)
        out[..., xp.asarray(self.columns_of(octaves))] = self.with_octaves(octaves).compute(batch, placement)
        return out

    @cached_property
    def uses_spacing(self) -> bool:
        return any(family.uses_spacing for family in self.families)


def side_by_side(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else array_module(parts[0]).concatenate(parts, axis=-1)
