"""Fixtures that run one test body on every backend.

Without a GPU, ``cupy`` and ``cuda`` run on the stand-ins in tests/shim. With GPUTEX_TEST_GPU=1
(``make gpu-check``) they run on the real card, and fail if there is none.
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from gputex.backends import primitive, registry

REAL_GPU = os.environ.get("GPUTEX_TEST_GPU") == "1"
_verdicts = {}


def _forget_the_gpu():
    registry._gpu_problem.cache_clear()
    registry.say_once.cache_clear()
    registry._failed_kernels.clear()


@pytest.fixture(autouse=True)
def machine_without_cupy(monkeypatch):
    """Unless it asks for ``cupy``, a test sees the same machine everywhere."""
    monkeypatch.delenv("GPUTEX_BACKEND", raising=False)
    if not REAL_GPU:
        monkeypatch.setitem(sys.modules, "cupy", None)
    _forget_the_gpu()


@pytest.fixture
def cupy(machine_without_cupy, monkeypatch):
    if REAL_GPU:
        import cupy

        return cupy
    if not shutil.which("g++"):
        pytest.skip("running CUDA source on the CPU needs g++")
    from tests.shim import cupy as stand_in

    monkeypatch.setitem(sys.modules, "cupy", stand_in)
    monkeypatch.setattr(primitive, "_verdicts", _verdicts)
    return stand_in


@pytest.fixture(params=["numpy", "cpu", "cupy", "cuda"])
def backend(request):
    if request.param in ("cupy", "cuda"):
        request.getfixturevalue("cupy")
    return request.param


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("GPUTEX_DATA"):
        pytest.skip("set GPUTEX_DATA to the folder with the reference values and the texture albums")
    return Path(os.environ["GPUTEX_DATA"]).resolve()


@pytest.fixture(scope="session")
def reference(shared):
    return dict(np.load(shared / "reference" / "values.npz"))


@pytest.fixture
def random():
    return np.random.default_rng(2008)
