"""The errors that users are meant to read."""

from .messages import Message


class ExplainedError(Exception):
    """Its text may hold `argument` marks."""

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
    """The features cannot take the values of some image in a batch. Its others may be fine."""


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
