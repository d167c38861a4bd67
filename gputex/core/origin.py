"""What a model remembers of its training files, so that it can tell files of another kind."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .spacing import TOLERANCE, checked_length


class Traits(NamedTuple):
    """What the header of one page says of it."""

    quantity: str
    """A DICOM modality, and perhaps a unit."""

    spacing: tuple[float, ...]
    """Empty if it is unknown."""

    channel_names: tuple[str, ...]
    """Those that the file gives the channels that were picked by their numbers; "" for any other."""


def traits_from(stored: Iterable[Any]) -> set[Traits]:
    """From JSON, which has lists for tuples."""
    return {Traits(quantity, tuple(spacing), tuple(names)) for quantity, spacing, names in stored}


@dataclass(frozen=True)
class Origin:
    """Each part is empty where the training files did not say."""

    depths: tuple[str, ...] = ()
    """Only if the features depend on an intensity range."""

    quantities: tuple[str, ...] = ()
    spacings: tuple[tuple[float, float], ...] = ()
    """For each axis, the least and the largest length of a pixel, in mm."""

    channel_names: tuple[str, ...] = ()

    @staticmethod
    def of(depths: tuple[str, ...], pages: Collection[Traits]) -> "Origin":
        quantities, names = {page.quantity for page in pages}, {page.channel_names for page in pages}
        spacings = tuple(
            (min(axis), max(axis)) for axis in zip(*(page.spacing for page in pages), strict=False)
        )
        shared_names = names.pop() if len(names) == 1 else ()
        return Origin(
            depths,
            () if "" in quantities else tuple(sorted(quantities)),
            spacings,
            shared_names * any(shared_names),
        )

    def for_channel(self, channel: object) -> "Origin":
        """A user who names other channels knows what they hold."""
        return self if channel is None else replace(self, channel_names=())

    def nearest_spacing(self, spacing: tuple[float, ...]) -> tuple[float, ...]:
        """The spacing itself if it is like those of the training files, and otherwise the nearest of theirs."""
        pairs = list(zip(spacing, self.spacings, strict=False))
        slack = (1 + TOLERANCE) * (1 + 1e-6)
        if all(low / slack <= length <= high * slack for length, (low, high) in pairs):
            return spacing
        return tuple(min(max(length, low), high) for length, (low, high) in pairs)

    def difference_from(self, page: Traits) -> str | None:
        """In words, what makes a page unlike the training files in a way that cannot be mended."""
        if (
            page.quantity
            and self.quantities
            and not any(_may_be_same(page.quantity, known) for known in self.quantities)
        ):
            return f"it is {page.quantity}, and the model learnt from {' and '.join(self.quantities)}"
        if self.quantities and self.spacings and not page.spacing:  # an export from DICOM has lost it
            return "it does not say how large its pixels are, as the training files did"
        for found, known in zip(page.channel_names, self.channel_names, strict=False):
            if found and known and found.casefold() != known.casefold():
                return f"it has no channel {known}, from which the model learnt"
        return None

    def description(self) -> dict[str, Any]:
        """For JSON."""
        return {name: value for name, value in vars(self).items() if value or name == "depths"}

    @staticmethod
    def described_in(settings: Mapping[str, Any]) -> "Origin":
        texts = [settings.get(name, []) for name in ("depths", "quantities", "channel_names")]
        if not all(
            isinstance(names, list) and all(isinstance(name, str) for name in names) for names in texts
        ):
            raise ValueError("what it says of its files is not all text")
        spacings = tuple(
            (checked_length(low), checked_length(high)) for low, high in settings.get("spacings", ())
        )
        return Origin(tuple(texts[0]), tuple(texts[1]), spacings, tuple(texts[2]))


def _may_be_same(first: str, second: str) -> bool:
    """A quantity without its unit fits any of its modality."""
    return all(a == b for a, b in zip(first.split(), second.split(), strict=False))
