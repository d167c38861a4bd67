"""What segmenting one image gives, besides its files."""

import json
from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np

from gputex.core.arrays import Array
from gputex.core.messages import Message, marked
from gputex.io.images.source import ImageSource


def pixel_area_of(source: ImageSource) -> tuple[float, str] | None:
    """With its unit of length: that of a projected map, or else mm."""
    place, spacing = source.georeference(), source.spacing()
    if place and place.transform is not None and place.crs and place.crs.is_projected:
        return abs(place.transform.determinant), place.crs.linear_units
    return (spacing[0] * spacing[1], "mm") if spacing else None


@dataclass
class Outcome:
    file: str
    areas: list[int] = field(default_factory=list)
    """The pixels of each class. Empty if the image has no labels."""

    pixel_area: tuple[float, str] | None = None
    nodata: int = 0
    note: str = ""
    """Why it is withheld, if it is."""

    failure: str = ""
    confusion: list[list[int]] = field(default_factory=list)
    """If it is scored: for each true class, its pixels by the class that they were given, and last those with none."""

    is_held_out: bool = False
    """Whether it took part in learning, so that only another model could be scored on it."""

    stamps: str = ""
    """Tells whether its files are still those that were written."""

    @property
    def worth_retrying(self) -> bool:
        return bool(self.failure)

    def to_arrays(self) -> dict[str, Array]:
        return {"outcome": np.array(json.dumps({**asdict(self), "note": marked(self.note)}))}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        stored = json.loads(arrays["outcome"].item())
        area = stored["pixel_area"] and tuple(stored["pixel_area"])
        return cls(**{**stored, "note": Message(stored["note"]), "pixel_area": area})
