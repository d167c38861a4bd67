"""Rows of features, and the files that gave none."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gputex.core.errors import Failure
from gputex.core.messages import Message, marked
from gputex.core.origin import Traits, traits_from
from gputex.core.places import Place

from .digests import Header, StripDigest

_COLUMNS = ("places", "features", "findings", "digests", "coverage")
"""The numeric arrays of `Rows`, each with an entry for every row."""


@dataclass
class ReadingNotes:
    """What was noticed while some files were read, besides their samples."""

    failures: list[Failure] = field(default_factory=list)
    strips: list[StripDigest] = field(default_factory=list)
    turned: list[str] = field(default_factory=list)
    """The files whose masks fit both their upright and their stored pixels."""

    data_bars: dict[str, int] = field(default_factory=dict)
    """The rows of each data bar that was left out, by file."""

    structures: dict[tuple[str, int, int], str] = field(default_factory=dict)
    """The names of objects, by their file, `Place.mask` and number."""

    miniatures: dict[tuple[str, int], np.ndarray] = field(default_factory=dict)
    """The pages' miniatures by file and page, if they were asked for."""

    headers: dict[str, Header] = field(default_factory=dict)
    """The files' headers, if miniatures were asked for."""

    traits: set[Traits] = field(default_factory=set)
    in_colour: bool = False
    """Whether the luma was taken of a picture that is not grey."""

    worth_retrying: bool = False
    """Whether a failure came from the machine, such as a read error, and not from a file's contents."""

    def add(self, other: "ReadingNotes") -> None:
        self.failures += other.failures
        self.strips += other.strips
        self.turned += other.turned
        self.data_bars |= other.data_bars
        self.structures |= other.structures
        self.miniatures |= other.miniatures
        self.headers |= other.headers
        self.traits |= other.traits
        self.in_colour |= other.in_colour
        self.worth_retrying |= other.worth_retrying


@dataclass(kw_only=True)
class Rows(ReadingNotes):
    files: np.ndarray
    """The (n,) names of the samples' files, as Python strings."""

    places: np.ndarray
    """The (n,) places of the samples, with a field for each column of `Place`."""

    features: np.ndarray
    """The (n, features) values. There are no columns if a model has examined them: they never leave the worker."""

    findings: np.ndarray
    """The (n, findings) results of `Model.examine`. There are no columns without a model."""

    digests: np.ndarray
    """The (n,) digests of the samples' pixels, which are `BLANK` unless they were asked for."""

    coverage: np.ndarray
    """The (n,) `COVERAGE_DTYPE` records, which count each sample's valid and out-of-range pixels."""

    def __len__(self) -> int:
        return len(self.files)

    def place(self, index: int) -> Place:
        return Place(*self.places[index].item())

    def where(self, index: int) -> str:
        """Return a sample's file and place in words."""
        place = self.place(index)._replace(slice=max(self.places["slice"][index], 0), mask=0)._asdict()
        return ", ".join([self.files[index], *(f"{name} {value}" for name, value in place.items() if value)])

    def structure_names(self) -> np.ndarray:
        keys = zip(self.files, self.places["mask"].tolist(), self.places["object"].tolist(), strict=True)
        return np.array([self.structures.get(key, "") for key in keys], object)

    def take(self, which: np.ndarray) -> "Rows":
        return replace(self, **{name: getattr(self, name)[which] for name in ("files", *_COLUMNS)})

    def without_failed_files(self) -> "Rows":
        """Return the rows of the files that did not fail, since a file gives all of its rows or none."""
        failed = {failure.file for failure in self.failures}
        return self.take(np.array([file not in failed for file in self.files], bool)) if failed else self

    def to_arrays(self) -> dict[str, np.ndarray]:
        files = self.files.tolist()
        failures = [(file, marked(cause)) for file, cause in self.failures]
        structures = list(self.structures.items())
        pages = list(self.miniatures)
        traits = sorted(self.traits)
        texts = [
            files,
            failures,
            self.strips,
            self.turned,
            self.data_bars,
            structures,
            pages,
            self.headers,
            traits,
            self.in_colour,
        ]
        return {
            "texts": np.frombuffer(json.dumps(texts).encode(), np.uint8),
            "miniatures": np.array(list(self.miniatures.values())),
            **{name: getattr(self, name) for name in _COLUMNS},
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> Self:
        texts = json.loads(arrays["texts"].tobytes())
        files, failures, strips, turned, data_bars, structures, pages, headers, traits, in_colour = texts
        return cls(
            [Failure(file, Message(cause)) for file, cause in failures],
            [StripDigest(*strip) for strip in strips],
            turned,
            data_bars,
            {tuple(key): name for key, name in structures},
            dict(zip(map(tuple, pages), arrays["miniatures"], strict=True)),
            {file: Header(tuple(shape), *rest) for file, (shape, *rest) in headers.items()},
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
