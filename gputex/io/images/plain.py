"""Files that hold one picture in their format's most usual way. A job's files are mostly of a few such kinds.

What a header means is worked out once for each kind. For a further file, only its size and its pixels are read.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gputex.core.batch import Box

from .colours import Colours
from .source import ImageSource, Stored, from_interleaved, whole


def _window(
    decode: Callable[[], np.ndarray], held: list[np.ndarray], box: Box | None, channels: Sequence[int]
) -> Stored:
    """The picture is small, so all its windows are cut from one decoding."""
    held += [] if held else [decode()]
    return Stored(from_interleaved(held[0][box or ()], channels))


class PlainPicture(NamedTuple):
    kind: ImageSource
    """Describes all but its file, its size and its pixels. Files of one kind share this very object."""

    stored_shape: tuple[int, ...]
    decode: Callable[[], np.ndarray]
    """Gives (H, W) or (H, W, samples), for as long as the file is open."""

    def source(self, path: Path) -> ImageSource:
        decode = whole(self.decode)
        if self.kind.windowed:
            decode = partial(_window, self.decode, [])
        return replace(self.kind, files=(path,), stored_shape=self.stored_shape, decode=decode)


@cache
def photograph_kind(depth: str, samples: int, orientation: int) -> ImageSource:
    """Return the kind of a grey or RGB picture, perhaps with alpha, whose header says nothing else."""
    return ImageSource((), (1, 1), depth, Colours.plain(samples), whole(lambda: np.empty(0)), orientation)
