"""Rows of features, and the files that gave none."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array
from gputex.core.errors import InputError
from gputex.core.messages import Message, marked


class Failure(NamedTuple):
    file: str
    cause: str


@dataclass
class Rows:
    files: Array
    """(n,) names, as Python strings."""

    places: Array
    """(n, 4): page, object, and the row and column of the sample's first pixel."""

    features: Array
    """(n, features)."""

    failures: list[Failure] = field(default_factory=list)

    worth_retrying: bool = False
    """Whether a failure came from the machine, such as a read error, and not from a file's contents."""

    def __len__(self) -> int:
        return len(self.files)

    def take(self, which: Array) -> "Rows":
        return Rows(self.files[which], self.places[which], self.features[which], self.failures)

    def without_failed_files(self) -> "Rows":
        """A file gives all of its rows or none."""
        failed = dict(reversed(self.failures))
        if not failed:
            return self
        kept = self.take(np.array([file not in failed for file in self.files], bool))
        kept.worth_retrying = self.worth_retrying
        kept.failures = [Failure(*item) for item in sorted(failed.items())]
        return kept

    def to_arrays(self) -> dict[str, Array]:
        texts = json.dumps(
            [self.files.tolist(), [(file, marked(cause)) for file, cause in self.failures]]
        ).encode()
        return {"texts": np.frombuffer(texts, np.uint8), "places": self.places, "features": self.features}

    @staticmethod
    def from_arrays(arrays: dict[str, Array]) -> "Rows":
        files, failures = json.loads(arrays["texts"].tobytes())
        return Rows(
            np.array(files, object),
            arrays["places"],
            arrays["features"],
            [Failure(file, Message(cause)) for file, cause in failures],
        )

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        return Rows(
            np.concatenate([part.files for part in parts]),
            np.concatenate([part.places for part in parts]),
            np.concatenate([part.features for part in parts]),
            [failure for part in parts for failure in part.failures],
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
