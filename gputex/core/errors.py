"""What goes wrong in a backend, as opposed to in the caller's input."""


class BackendError(RuntimeError):
    """A backend or solver cannot run on this machine."""


class KernelError(BackendError):
    """A CUDA kernel did not compile, or disagreed with the ``numpy`` backend."""
