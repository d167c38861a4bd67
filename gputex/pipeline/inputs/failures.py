"""The inputs that give no result, each with its cause."""

from collections.abc import Sequence
from typing import NamedTuple

from gputex.core.errors import CardMemoryError, InputError
from gputex.core.messages import Message, marked


class Failure(NamedTuple):
    """A file that gave no result, while the job went on with the others.

    Parameters
    ----------
    file : str
        Its path from the images' folder.
    cause : str
        What is wrong with it.
    """

    file: str
    cause: str


class NothingDone(InputError):
    """Every input failed.

    Parameters
    ----------
    failures : list of Failure
        Each file with its cause. The error keeps them as ``failures``.
    message : str
        What could not be done.
    """

    def __init__(
        self, failures: Sequence[Failure], message: str = "none of the images could be used"
    ) -> None:
        super().__init__(
            f"{message}; {failures[0].file}: {marked(failures[0].cause)}" if failures else message
        )
        self.failures, self.summary = list(failures), Message(message)


def cause_of(error: BaseException) -> str:
    if isinstance(error, MemoryError) and not isinstance(error, CardMemoryError):
        return "there is not enough memory for it"
    if isinstance(error, OSError) and error.strerror:
        return f"it cannot be read: {error.strerror}"
    return Message(error)
