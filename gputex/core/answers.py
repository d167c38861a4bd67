"""What a model says of a sample, and why it may withhold that."""

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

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

    def readable(self, values: np.ndarray) -> np.ndarray:
        """Return the values with classes by their names, and "" for none."""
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
    """This is the only cause that the guard does not give."""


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


@dataclass
class Tally:
    """Counts of what became of some samples."""

    withheld: Counter[Cause] = field(default_factory=Counter)
    incomplete: int = 0
    """The number of samples whose features hold NaN."""

    answered_outside: int = 0
    """The number of samples that got an answer, although they lie mostly outside the intensity range."""

    def add(self, other: "Tally") -> None:
        self.withheld += other.withheld
        self.incomplete += other.incomplete
        self.answered_outside += other.answered_outside

    def warn(self, total: int, cause_of_nan: str) -> None:
        """Log a warning for each reason why some of ``total`` samples got no answer."""
        if self.incomplete:
            warn(
                f"Left out {self.incomplete} of {total} samples: their regions are {cause_of_nan} for the features."
            )
        self.warn_of_withheld(total, "samples")

    def warn_of_withheld(self, total: int, what: str) -> None:
        for cause, sentence in _SENTENCES.items():
            if self.withheld[cause]:
                warn(f"Left out {self.withheld[cause]} of {total} {what}: {sentence}.")
        if self.answered_outside:
            warn(
                f"In {self.answered_outside} of {total} {what}, most pixels lie outside the model's intensity range, "
                "so their answers may be far off. If they were saved with another gain, "
                f"give their {argument('value_range')}."
            )


class Predictions(NamedTuple):
    values: dict[str, np.ndarray]
    """An array for each output, with its `Output.nothing` where there is no prediction."""

    causes: np.ndarray
    first_nan: np.ndarray
    """The number of the first feature that each row lacks, or -1."""

    tally: Tally
