"""Rows of features, and the files that gave none."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array
from gputex.core.errors import InputError
from gputex.core.messages import Message, marked
from gputex.core.places import Place

from .digests import StripDigest


class Failure(NamedTuple):
    file: str
    cause: str


@dataclass
class Rows:
    files: Array
    """(n,) names, as Python strings."""

    places: Array
    """(n,) with a field for each column of `Place`."""

    features: Array
    """(n, features); or what `Model.examine` made of them."""

    digests: Array
    """(n,) of the samples' pixels, where they were asked for."""

    coverage: Array
    """(n,) `COVERAGE`."""

    failures: list[Failure] = field(default_factory=list)
    strips: list[StripDigest] = field(default_factory=list)
    turned: list[str] = field(default_factory=list)
    """The files whose masks fit both their upright and their stored pixels."""

    in_colour: bool = False
    """Whether the luma was taken of a picture that is not grey."""

    structures: dict[tuple[str, int, int], str] = field(default_factory=dict)
    """The names of objects, by their file, `Place.mask` and number."""

    worth_retrying: bool = False
    """Whether a failure came from the machine, such as a read error, and not from a file's contents."""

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
        return replace(
            self,
            files=self.files[which],
            places=self.places[which],
            features=self.features[which],
            digests=self.digests[which],
            coverage=self.coverage[which],
        )

    def without_failed_files(self) -> "Rows":
        """A file gives all of its rows or none."""
        failed = {failure.file for failure in self.failures}
        return self.take(np.array([file not in failed for file in self.files], bool)) if failed else self

    def to_arrays(self) -> dict[str, Array]:
        failures = [(file, marked(cause)) for file, cause in self.failures]
        texts = json.dumps(
            [
                self.files.tolist(),
                failures,
                self.strips,
                self.turned,
                self.in_colour,
                list(self.structures.items()),
            ]
        ).encode()
        return {
            "texts": np.frombuffer(texts, np.uint8),
            "places": self.places,
            "features": self.features,
            "digests": self.digests,
            "coverage": self.coverage,
        }

    @staticmethod
    def from_arrays(arrays: dict[str, Array]) -> "Rows":
        files, failures, strips, turned, in_colour, structures = json.loads(arrays["texts"].tobytes())
        return Rows(
            np.array(files, object),
            arrays["places"],
            arrays["features"],
            arrays["digests"],
            arrays["coverage"],
            [Failure(file, Message(cause)) for file, cause in failures],
            [StripDigest(*strip) for strip in strips],
            turned,
            in_colour,
            {tuple(key): name for key, name in structures},
        )

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        return Rows(
            np.concatenate([part.files for part in parts]),
            np.concatenate([part.places for part in parts]),
            np.concatenate([part.features for part in parts]),
            np.concatenate([part.digests for part in parts]),
            np.concatenate([part.coverage for part in parts]),
            [failure for part in parts for failure in part.failures],
            [strip for part in parts for strip in part.strips],
            [file for part in parts for file in part.turned],
            any(part.in_colour for part in parts),
            {key: name for part in parts for key, name in part.structures.items()},
            any(part.worth_retrying for part in parts),
        )


class NothingDone(InputError):
    """Every input failed."""

    def __init__(
        self, failures: Sequence[Failure], message: str = "none of the images could be used"
    ) -> None:
        super().__init__(
            f"{message}; {failures[0].file}: {marked(failures[0].cause)}" if failures else message
        )
        self.failures, self.summary = list(failures), Message(message)
