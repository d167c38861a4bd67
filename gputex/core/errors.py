"""The errors that users are meant to read, and the failures of single files, after which a job goes on."""

from collections.abc import Sequence
from typing import NamedTuple

from .messages import Message, marked


class ExplainedError(Exception):
    """An error that is written for users. Its text may hold the marks of `argument`."""

    def __init__(self, text: str) -> None:
        super().__init__(Message(text))


class InputError(ExplainedError, ValueError):
    """An argument or a file cannot be used.

    Parameters
    ----------
    text : str
        The cause, and what to do about it.
    """


class UnfitValuesError(InputError):
    """The features cannot take the values of some image in a batch. The other images may be fine."""


class UnforeseenError(InputError):
    """A file that is met midway stops a job. What was done before it stays valid."""


class BackendError(ExplainedError, RuntimeError):
    """A backend or solver cannot run on this machine.

    Parameters
    ----------
    text : str
        The cause, and what to do about it.
    """


class KernelError(BackendError):
    """A CUDA kernel did not compile, or disagreed with the ``numpy`` backend."""


class CardLibraryError(BackendError):
    """cuBLAS failed, as it does when it finds no room on the card for itself."""


class CardMemoryError(ExplainedError, MemoryError):
    """A single sample needs more memory than the GPU has free."""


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
        text = f"{message}; {failures[0].file}: {marked(failures[0].cause)}" if failures else message
        super().__init__(text)
        self.failures = list(failures)
        self.summary = Message(message)


def cause_of(error: BaseException) -> str:
    if isinstance(error, MemoryError) and not isinstance(error, CardMemoryError):
        return "there is not enough memory for it"
    if isinstance(error, OSError) and error.strerror:
        return f"it cannot be read: {error.strerror}"
    return Message(error)
