"""What a model remembers of its training files, so that it can tell files of another kind."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .spacing import TOLERANCE, checked_length


class Traits(NamedTuple):
    """What the header of one page says of it."""

    quantity: str
    """The page's DICOM modality, and perhaps the unit of its values."""

    spacing: tuple[float, ...]
    """The length of a pixel along each axis, in mm. It is empty if that is unknown."""

    channel_names: tuple[str, ...]
    """The file's name for each channel that was picked by its number, and "" for any other channel."""


def traits_from(stored: Iterable[Any]) -> set[Traits]:
    """Return the traits that were stored as JSON, which has lists for tuples."""
    return {Traits(quantity, tuple(spacing), tuple(names)) for quantity, spacing, names in stored}


@dataclass(frozen=True)
class Origin:
    """What a model's training files had in common. A field is empty where they did not say."""

    depths: tuple[str, ...] = ()
    """The files' bit depths. They are kept only if the features depend on an intensity range."""

    quantities: tuple[str, ...] = ()
    spacings: tuple[tuple[float, float], ...] = ()
    """For each axis, the least and the largest length of a pixel, in mm."""

    channel_names: tuple[str, ...] = ()

    @staticmethod
    def of(depths: tuple[str, ...], pages: Collection[Traits]) -> "Origin":
        quantities = {page.quantity for page in pages}
        known = () if "" in quantities else tuple(sorted(quantities))
        axes = zip(*(page.spacing for page in pages), strict=False)
        spacings = tuple((min(lengths), max(lengths)) for lengths in axes)
        names = {page.channel_names for page in pages}
        shared_names = names.pop() if len(names) == 1 else ()
        return Origin(depths, known, spacings, shared_names if any(shared_names) else ())

    def for_channel(self, channel: object) -> "Origin":
        """Return a copy without channel names if a user names a channel, since they then know what it holds."""
        return self if channel is None else replace(self, channel_names=())

    def nearest_spacing(self, spacing: tuple[float, ...]) -> tuple[float, ...]:
        """Return the spacing itself if it is like those of the training files, and otherwise the nearest of theirs."""
        pairs = list(zip(spacing, self.spacings, strict=False))
        slack = (1 + TOLERANCE) * (1 + 1e-6)
        if all(low / slack <= length <= high * slack for length, (low, high) in pairs):
            return spacing
        return tuple(min(max(length, low), high) for length, (low, high) in pairs)

    def difference_from(self, page: Traits) -> str | None:
        """Return, in words, how a page is unlike the training files in a way that cannot be mended; or None."""
        is_known = any(_may_be_same(page.quantity, known) for known in self.quantities)
        if page.quantity and self.quantities and not is_known:
            return f"it is {page.quantity}, and the model learnt from {' and '.join(self.quantities)}"
        if self.quantities and self.spacings and not page.spacing:  # an export from DICOM has lost it
            return "it does not say how large its pixels are, as the training files did"
        for found, known in zip(page.channel_names, self.channel_names, strict=False):
            if found and known and found.casefold() != known.casefold():
                return f"it has no channel {known}, from which the model learnt"
        return None

    def description(self) -> dict[str, Any]:
        """Return the fields to store as JSON. Empty ones are left out, except ``depths``."""
        return {name: value for name, value in vars(self).items() if value or name == "depths"}

    @staticmethod
    def described_in(settings: Mapping[str, Any]) -> "Origin":
        texts = [settings.get(name, []) for name in ("depths", "quantities", "channel_names")]
        for names in texts:
            if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
                raise ValueError("what it says of its files is not all text")
        depths, quantities, channel_names = map(tuple, texts)
        spans = settings.get("spacings", ())
        spacings = tuple((checked_length(low), checked_length(high)) for low, high in spans)
        return Origin(depths, quantities, spacings, channel_names)


def _may_be_same(first: str, second: str) -> bool:
    """Return whether two quantities can be the same. One without a unit fits any of its modality."""
    return all(a == b for a, b in zip(first.split(), second.split(), strict=False))
