"""`make gpu-check` on machines that lack something, and the Docker image's demands on a driver."""

import re
import subprocess
import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import pytest

from tools import gpu_check


@pytest.fixture
def commands(monkeypatch):
    """Those that the check would run, each of which passes."""
    ran = []
    monkeypatch.setattr(gpu_check, "run", lambda command, _: ran.append(" ".join(command)) or ("ok", []))
    monkeypatch.setattr(gpu_check.shutil, "which", lambda *_, **__: None)
    return ran


def test_what_is_not_installed_is_skipped(commands, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cuml", None)
    assert gpu_check.main([]) == 0
    said = capsys.readouterr().out
    assert (said.count("without compute-sanitizer"), said.count("without cuML")) == (3, 1)
    assert any("benchmarks.gpu" in command for command in commands)


def test_a_real_cuml_is_tried(commands, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuml", SimpleNamespace(__spec__=ModuleSpec("cuml", None)))
    assert gpu_check.main(["cuml"]) == 0
    assert commands[-1].endswith("tests/models/test_on_gpu.py -k installed")


def test_its_tests_load_without_the_file_readers():
    lacking = ["imagecodecs", "rasterio", "pydicom", "nibabel", "nrrd", "tensorly", "dask", "distributed"]
    files = [command[len(gpu_check.PYTEST)] for command in gpu_check.steps()["tests"].commands]
    code = f"import sys, pytest; sys.modules |= dict.fromkeys({lacking}); sys.exit(pytest.main())"
    done = subprocess.run(
        [sys.executable, "-c", code, "-q", "--collect-only", *files],
        cwd=gpu_check.ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout


def test_a_slow_first_kernel_is_no_missing_gpu(monkeypatch, capsys):
    monkeypatch.setattr(gpu_check, "FIRST_KERNEL", [sys.executable, "-c", "import time; time.sleep(60)"])
    monkeypatch.setattr(gpu_check, "FIRST_KERNEL_SECONDS", 0.1)
    assert gpu_check.main([]) == 2
    assert "to compile and run its first kernel" in capsys.readouterr().out


def test_no_image_rests_on_a_base_that_demands_a_new_driver():
    """NVIDIA's own bases declare the driver of their CUDA release, and refuse to start on an older one."""
    dockerfile, manual = (
        (gpu_check.ROOT / name).read_text() for name in ("docker/Dockerfile", "docs/gpu.md")
    )
    assert not re.search(r"BASE=nvidia/", dockerfile + manual)
    assert "NVIDIA_DRIVER_CAPABILITIES=compute,utility" in dockerfile
