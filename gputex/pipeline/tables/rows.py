"""Rows of features, and the files that gave none."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gputex.core.arrays import Array
from gputex.core.errors import Failure
from gputex.core.messages import Message, marked
from gputex.core.origin import Traits, traits_from
from gputex.core.places import Place

from .digests import StripDigest

_COLUMNS = ("places", "features", "findings", "digests", "coverage")
"""The numeric arrays of `Rows`, each with an entry for every row."""


@dataclass
class Remarks:
    """What reading some files noticed besides their samples."""

    failures: list[Failure] = field(default_factory=list)
    strips: list[StripDigest] = field(default_factory=list)
    turned: list[str] = field(default_factory=list)
    """The files whose masks fit both their upright and their stored pixels."""

    structures: dict[tuple[str, int, int], str] = field(default_factory=dict)
    """The names of objects, by their file, `Place.mask` and number."""

    miniatures: dict[tuple[str, int], Array] = field(default_factory=dict)
    """By file and page, where they were asked for."""

    traits: set[Traits] = field(default_factory=set)
    in_colour: bool = False
    """Whether the luma was taken of a picture that is not grey."""

    worth_retrying: bool = False
    """Whether a failure came from the machine, such as a read error, and not from a file's contents."""

    def add(self, other: "Remarks") -> None:
        self.failures += other.failures
        self.strips += other.strips
        self.turned += other.turned
        self.structures |= other.structures
        self.miniatures |= other.miniatures
        self.traits |= other.traits
        self.in_colour |= other.in_colour
        self.worth_retrying |= other.worth_retrying


@dataclass(kw_only=True)
class Rows(Remarks):
    files: Array
    """(n,) names, as Python strings."""

    places: Array
    """(n,) with a field for each column of `Place`."""

    features: Array
    """(n, features); or no columns if a model has examined them, since they then never leave the worker."""

    findings: Array
    """(n, findings) from `Model.examine`; or no columns without a model."""

    digests: Array
    """(n,) of the samples' pixels, where they were asked for."""

    coverage: Array
    """(n,) `COVERAGE`."""

    def __len__(self) -> int:
        return len(self.files)

    def place(self, index: int) -> Place:
        return Place(*self.places[index].item())

    def where(self, index: int) -> str:
        """A sample's file and place, for people."""
        place = self.place(index)._replace(slice=max(self.places["slice"][index], 0), mask=0)._asdict()
        return ", ".join([self.files[index], *(f"{name} {value}" for name, value in place.items() if value)])

    def structure_names(self) -> Array:
        keys = zip(self.files, self.places["mask"].tolist(), self.places["object"].tolist(), strict=True)
        return np.array([self.structures.get(key, "") for key in keys], object)

    def take(self, which: Array) -> "Rows":
        return replace(self, **{name: getattr(self, name)[which] for name in ("files", *_COLUMNS)})

    def without_failed_files(self) -> "Rows":
        """A file gives all of its rows or none."""
        failed = {failure.file for failure in self.failures}
        return self.take(np.array([file not in failed for file in self.files], bool)) if failed else self

    def to_arrays(self) -> dict[str, Array]:
        failures = [(file, marked(cause)) for file, cause in self.failures]
        texts = [
            self.files.tolist(),
            failures,
            self.strips,
            self.turned,
            list(self.structures.items()),
            list(self.miniatures),
            sorted(self.traits),
            self.in_colour,
        ]
        return {
            "texts": np.frombuffer(json.dumps(texts).encode(), np.uint8),
            "miniatures": np.array(list(self.miniatures.values())),
            **{name: getattr(self, name) for name in _COLUMNS},
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        files, failures, strips, turned, structures, pages, traits, in_colour = json.loads(
            arrays["texts"].tobytes()
        )
        return cls(
            [Failure(file, Message(cause)) for file, cause in failures],
            [StripDigest(*strip) for strip in strips],
            turned,
            {tuple(key): name for key, name in structures},
            dict(zip(map(tuple, pages), arrays["miniatures"], strict=True)),
            traits_from(traits),
            in_colour,
            files=np.array(files, object),
            **{name: arrays[name] for name in _COLUMNS},
        )

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in ("files", *_COLUMNS)
        }
        rows = Rows(**columns)
        for part in parts:
            rows.add(part)
        return rows
