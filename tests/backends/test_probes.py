"""One small launch of every kind of kernel: what `make gpu-check` runs under compute-sanitizer."""

import numpy as np
import pytest

from gputex.backends import probes
from gputex.backends.base import Backend
from gputex.backends.cuda.backend import CudaBackend
from tests.conftest import REAL_GPU

PROBES = [
    *((probes.ranklet, window) for window in (2, 14, 26, 34)),
    *((probes.pairs, bins, np.dtype(dtype)) for bins in (22, 256) for dtype in ("u1", "u2")),
    (probes.ranklet_statistics,),
    (probes.ranklet_map,),
    (probes.ordinal_jets,),
    *((probes.glcm_map, levels, kind) for levels in (8, 128, 256) for kind in ("haralick", "moments")),
    *((probes.glcm_statistics, kind) for kind in ("haralick", "moments")),
    *((probes.angles, np.dtype(dtype), masked) for dtype in ("u1", "u2", "f8") for masked in (False, True)),
]


@pytest.fixture
def exact_allocations(cupy):
    """CuPy's pool would hide an overrun inside one of its large blocks."""
    if not REAL_GPU:
        yield
        return
    with cupy.cuda.using_allocator(None):
        yield


@pytest.mark.parametrize("case", PROBES, ids=lambda case: "-".join([case[0].__name__, *map(str, case[1:])]))
def test_cuda_kernel_passes_its_probe(exact_allocations, case):
    probe, *args = case
    for found, expected in zip(
        probe(CudaBackend(checked=False), *args), probe(Backend(), *args), strict=True
    ):
        assert probes.agree(found, expected, probes.tolerance(probe))
