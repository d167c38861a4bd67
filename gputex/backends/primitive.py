"""One step of a method: its definition in array code, its tuned versions, and the probe that compares them."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from pkgutil import resolve_name
from typing import Any, TypeAlias, cast

import numpy as np

from gputex.core.arrays import Array, array_module, to_host
from gputex.core.errors import KernelError

from .backend import Backend, CudaBackend

CheckCase: TypeAlias = tuple[Any, ...]

_faults: dict[tuple[int, "Primitive", CheckCase], str | None] = {}
_checking = threading.Lock()


def noise(shape: tuple[int, ...], below: int, dtype: Any) -> np.ndarray:
    """Return random whole numbers, half of them 0, 1 or the largest, so that ties and extremes occur."""
    random = np.random.default_rng(0)
    extremes = random.choice([0, min(1, below - 1), below - 1], shape)
    return np.where(random.random(shape) < 0.5, random.integers(below, size=shape), extremes).astype(dtype)


def agree(found: Array, expected: np.ndarray, tolerance: float = 1e-9) -> bool:
    """Return whether shapes and types are the same, integers are equal, and floats are within ``tolerance``."""
    found = to_host(found)
    if found.shape != expected.shape or found.dtype != expected.dtype:
        return False
    if expected.dtype.kind != "f":
        return bool(np.array_equal(found, expected))
    return bool(np.allclose(found, expected, rtol=tolerance, atol=tolerance, equal_nan=True))


@dataclass(frozen=True, eq=False)
class Primitive:
    """One step of a method. ``primitive(backend, *args)`` runs the backend's own version, or else the definition."""

    definition: Callable[..., Array]
    """The array code, called as ``definition(xp, *args)`` for NumPy and CuPy alike."""

    _: KW_ONLY
    probe: Callable[..., list[Array]]
    """``probe(run, xp, *case)`` calls ``run(*args)`` on small fixed arrays of ``xp``, and gives the results."""

    cpu: str | None = None
    """Where ``cpu(*args)`` is, such as ".cpu:counts" beside the definition. It is a name, so Numba loads late."""

    cuda: Callable[..., Array] | None = None
    """The launcher of the CUDA kernel, called as ``cuda(cupy, *args)``."""

    case_of: Callable[..., CheckCase] = lambda *args: ()
    """Maps a call's arguments to the case whose probe launches the same specialisation of the CUDA kernel."""

    cases: Sequence[CheckCase] = ((),)
    """The cases that the tests and the sanitizers go through."""

    tolerance: float = 1e-9

    def __call__(self, backend: Backend, *args: Any) -> Array:
        if backend.checks_kernels and self.cuda:
            self._check_once(backend, self.case_of(*args))
        return self.version(backend)(*args)

    def where_first_lies(self, *args: Any) -> Array:
        """Run the CUDA version if the first argument is on a GPU, and otherwise the definition."""
        return self.definition(np, *args) if array_module(args[0]) is np else self(CudaBackend(), *args)

    @property
    def name(self) -> str:
        method = self._package.rpartition(".")[2]
        return f"{method} {self.definition.__name__.replace('_', ' ')}"

    def version(self, backend: Backend) -> Callable[..., Array]:
        if backend.name == "cpu" and self.cpu:
            return self._cpu_version
        return partial(self.cuda if backend.name == "cuda" and self.cuda else self.definition, backend.xp)

    def find_fault(self, backend: Backend, case: CheckCase) -> str | None:
        """Return, in words, how the backend's version fails the probe; None if it passes."""
        expected = self.probe(self.version(Backend()), np, *case)
        try:
            found = self.probe(self.version(backend), backend.xp, *case)
            right = all(agree(a, b, self.tolerance) for a, b in zip(found, expected, strict=True))
        except MemoryError:
            raise
        except Exception as error:  # NVRTC, the driver and CuPy each raise their own
            return f"does not compile or run on this card: {error}"
        return None if right else "disagrees with the numpy backend on this card"

    @property
    def _package(self) -> str:
        return self.definition.__module__.rpartition(".")[0]

    @cached_property
    def _cpu_version(self) -> Callable[..., Array]:
        return cast(Callable[..., Array], resolve_name(f"{self._package}{self.cpu}"))

    def _check_once(self, backend: Backend, case: CheckCase) -> None:
        key = (backend.xp.cuda.Device().id, self, case)
        with _checking:
            if key not in _faults:
                _faults[key] = self.find_fault(backend, case)
        if fault := _faults[key]:
            raise KernelError(f"the CUDA kernel for {self.name} {fault}")
