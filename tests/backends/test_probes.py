"""One small launch of every kind of kernel: what `make gpu-check` runs under compute-sanitizer."""

import numpy as np
import pytest

from gputex.backends.backend import CudaBackend
from tests.conftest import REAL_CUPY
from tests.declarations import PRIMITIVES

PROBES = [
    pytest.param(primitive, case, id=f"{primitive.name} {case}")
    for primitive in PRIMITIVES
    if primitive.cuda
    for case in primitive.cases
]


@pytest.fixture
def exact_allocations(cupy):
    """CuPy's pool would hide an overrun inside one of its large blocks."""
    if not REAL_CUPY:
        yield
        return
    with cupy.cuda.using_allocator(None):
        yield


@pytest.mark.parametrize(("primitive", "case"), PROBES)
def test_cuda_kernel_passes_its_probe(exact_allocations, primitive, case):
    assert primitive.find_fault(CudaBackend(), case) is None


@pytest.mark.parametrize(("primitive", "case"), PROBES)
def test_a_probe_belongs_to_its_own_case(primitive, case):
    """If it did not, a first-use check would try another specialisation than the one about to run."""
    seen = set()
    primitive.probe(
        lambda *args: seen.add(primitive.case_of(*args)) or primitive.definition(np, *args), np, *case
    )
    assert seen == {case}
