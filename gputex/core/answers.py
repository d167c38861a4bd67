"""Why a model withholds an answer."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .messages import argument, warn


class Output(NamedTuple):
    """One thing that a model says of a sample."""

    column: str
    """Its name in a table, and its key in what `Fitted.predict` gives."""

    band: str
    """Its name in a map."""

    classes: tuple[str, ...] = ()
    """If there are any, the values are indices into them."""

    @property
    def nothing(self) -> float:
        """The value where there is no prediction."""
        return -1 if self.classes else np.nan

    def readable(self, values: Array) -> Array:
        """Classes by their names, and "" for none."""
        return np.array([*self.classes, ""])[values] if self.classes else values


CONFIDENCE = Output("confidence", "confidence")


class Cause(IntEnum):
    NONE = 0
    SMALL = 1
    OUT_OF_RANGE = 2
    BLANK = 3
    UNFAMILIAR = 4
    OTHER_ORIGIN = 5
    UNSURE = 6
    """The only one that is not the guard's."""


NOTES = {
    Cause.NONE: "",
    Cause.SMALL: "too small: far fewer valid pixels than the smallest training sample",
    Cause.OUT_OF_RANGE: "out of range: most pixels lie outside the model's intensity range",
    Cause.BLANK: "unfamiliar: blank, with no texture",
    Cause.UNFAMILIAR: "unfamiliar: unlike every training sample",
    Cause.OTHER_ORIGIN: "unfamiliar: another modality, unit or channel than in training, or no spacing",
    Cause.UNSURE: "unsure: the confidence is below the least that was asked for",
}

_SENTENCES = {
    Cause.SMALL: "they have far fewer valid pixels than the smallest training sample",
    Cause.OUT_OF_RANGE: "most of their pixels lie outside the model's intensity range",
    Cause.BLANK: "they are blank",
    Cause.UNFAMILIAR: "they are unlike every training sample",
    Cause.OTHER_ORIGIN: "their files have another modality, unit or channel than the training files, or no spacing",
    Cause.UNSURE: f"their confidence is below {argument('min_confidence')}",
}


def warn_of_withheld(
    counts: Mapping[Cause, int], answered_outside: int, total: int, what: str = "samples"
) -> None:
    """``answered_outside`` counts those that got an answer although they lie outside the intensity range."""
    for cause, sentence in _SENTENCES.items():
        if counts.get(cause):
            warn(f"Left out {counts[cause]} of {total} {what}: {sentence}.")
    if answered_outside:
        warn(
            f"In {answered_outside} of {total} {what}, most pixels lie outside the model's intensity range, so their "
            f"answers may be far off. If they were saved with another gain, give their {argument('value_range')}."
        )
