"""Fixtures that run one test body on every backend.

With GPUTEX_TEST_GPU=1, ``cupy`` and ``cuda`` run on the real CuPy, and fail if it finds no card, real or emulated.
Otherwise ``cuda`` runs on the stand-in in tests/shim, and whatever is about CuPy itself is skipped.
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from gputex.backends import cards, primitive, registry

REAL_CUPY = os.environ.get("GPUTEX_TEST_GPU") == "1"
EMULATED = REAL_CUPY and "GPU_EMULATOR_CARDS" in os.environ
_faults = {}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        backend = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
        if "cupy" in item.fixturenames or backend in ("cupy", "cuda"):
            item.add_marker("gpu")
        if "shared" in item.fixturenames:
            item.add_marker("data")


@pytest.fixture(autouse=True)
def machine_without_cupy(monkeypatch):
    """Unless it asks for ``cupy``, a test sees the same machine everywhere."""
    monkeypatch.delenv("GPUTEX_BACKEND", raising=False)
    if not REAL_CUPY:
        monkeypatch.setitem(sys.modules, "cupy", None)
    for remembered in (cards.driver_problem, cards.gpu_problem, registry.say_once):
        remembered.cache_clear()
    registry._failed_kernels.clear()


@pytest.fixture
def cupy(machine_without_cupy, monkeypatch):
    """On the emulator, the test fails too if any two streams race."""
    if EMULATED:
        import cupy
        import gpu_emulator

        with gpu_emulator.counting() as counts:
            yield cupy
        assert not counts.races
    elif REAL_CUPY:
        import cupy

        yield cupy
    else:
        if not shutil.which("g++"):
            pytest.skip("running CUDA source on the CPU needs g++")
        from tests.shim import cupy as stand_in

        monkeypatch.setitem(sys.modules, "cupy", stand_in)
        monkeypatch.setattr(primitive, "_faults", _faults)
        yield stand_in


@pytest.fixture
def real_cupy(cupy):
    if not REAL_CUPY:
        pytest.skip("needs the real CuPy, on a GPU or an emulator")
    return cupy


@pytest.fixture
def gpu_pays(cupy, monkeypatch):
    """Under "auto", a job takes the GPU however small it is."""
    monkeypatch.setattr("gputex.pipeline.running.backend.Effort.repays_a_gpu", lambda *_: True)


@pytest.fixture
def two_cards(real_cupy):
    if cards.card_count() < 2:
        pytest.skip("needs two GPUs")
    return real_cupy


@pytest.fixture
def counting(cupy):
    """The emulator's context that counts launches, copies and waits."""
    if not EMULATED:
        pytest.skip("only the emulator counts what a card is asked to do")
    return sys.modules["gpu_emulator"].counting


@pytest.fixture(params=["numpy", "cpu", "cupy", "cuda"])
def backend(request):
    if request.param in ("cupy", "cuda"):
        request.getfixturevalue("real_cupy" if request.param == "cupy" else "cupy")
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


@pytest.fixture
def calls_of(monkeypatch):
    """Gives a list that gathers the positional arguments of each call of a function, which still does its work.

    A test that lowers a size limit shows with it that the work was split.
    """

    def watch(owner, name):
        calls, real = [], getattr(owner, name)

        def noting(*args, **options):
            calls.append(args)
            return real(*args, **options)

        monkeypatch.setattr(owner, name, noting)
        return calls

    return watch
