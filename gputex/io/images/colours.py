"""What a picture's stored values mean."""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

from gputex.core.arrays import Array

ColourModel: TypeAlias = Literal["grey", "rgb", "cmyk", "other"]


@dataclass(frozen=True)
class Colours:
    model: ColourModel
    samples: int
    """Stored for each pixel, alpha included."""

    alphas: tuple[int, ...] = ()
    """Which of the samples are alpha. The first of these says what is transparent."""

    premultiplied: bool = False
    """Whether the colours are stored multiplied by the alpha."""

    palette: Array | None = None
    """(entries, 3), or (entries, 4) with alpha: the first sample is an index into it."""

    min_is_white: bool = False
    bits: int | None = None
    """Of a sample, where the dtype may have more."""

    may_be_pages: bool = False
    """Whether its colours may be the 3 or 4 pages of an array, which tifffile stores as RGB unless it is told."""

    layers: int = 1
    """Pictures like this that lie one after another along the channels, as those of ImageJ and OME files do."""

    @classmethod
    def plain(cls, samples: int) -> Self:
        """Grey, grey + alpha, RGB or RGBA."""
        return cls("grey" if samples < 3 else "rgb", samples, () if samples % 2 else (samples - 1,))

    @property
    def visible(self) -> list[int]:
        """The samples that are no alpha."""
        return [k for k in range(self.samples) if k not in self.alphas]
