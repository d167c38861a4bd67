"""`make gpu-check` on machines that lack something, and the Docker image's demands on a driver."""

import re
import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import pytest

from tools import gpu_check


@pytest.fixture
def commands(monkeypatch):
    """Those that the check would run after its first kernel, each of which passes."""
    ran = []

    def run(command, *_):
        ran.extend([] if command == gpu_check.FIRST_KERNEL else [" ".join(command)])
        return "ok"

    monkeypatch.setattr(gpu_check, "run", run)
    monkeypatch.setattr(gpu_check, "gpu_test_files", lambda: ["tests/jobs/test_on_gpu.py"])
    monkeypatch.setattr(gpu_check.shutil, "which", lambda name, **_: name)
    return ran


def python(code):
    return [sys.executable, "-c", code]


def test_the_default_run_starts_with_the_benchmark_and_has_no_sanitizer(commands, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cuml", None)
    assert gpu_check.main([]) == 0
    assert commands[0].endswith("benchmarks.gpu")
    assert any("tests/jobs/test_on_gpu.py" in command for command in commands)
    assert not any(command.startswith(("compute-sanitizer", "ncu")) for command in commands)
    assert "skipped, without cuML" in capsys.readouterr().out


def test_every_gpu_test_is_found_with_only_the_packages_of_a_borrowed_machine():
    lacking = (
        "pandas rasterio nibabel nrrd pydicom imagecodecs tensorly distributed matplotlib openpyxl jinja2"
    )
    lacking += " mahotas pywt SimpleITK webencodings psutil"
    code = (
        f"import sys, pytest; sys.modules.update(dict.fromkeys({lacking.split()})); pytest.main(sys.argv[1:])"
    )
    found = gpu_check.gpu_test_files(*python(code), "-q", "-p", "no:cacheprovider")
    assert found == gpu_check.gpu_test_files()
    assert {"tests/models/test_pixels.py", "tests/estimators/test_subspace.py"} < set(found)


def test_the_sanitizers_and_the_profiler_are_asked_for(commands, monkeypatch, capsys):
    assert gpu_check.main(["sanitizers", "ncu"]) == 0
    assert ["--report-api-errors no" in command for command in commands] == [True, True, True, False]
    assert commands[-1].startswith("ncu --clock-control none")
    monkeypatch.setattr(gpu_check.shutil, "which", lambda *_, **__: None)
    assert gpu_check.main(["memcheck"]) == 0
    assert "skipped, without compute-sanitizer" in capsys.readouterr().out


def test_a_real_cuml_is_tried(commands, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuml", SimpleNamespace(__spec__=ModuleSpec("cuml", None)))
    assert gpu_check.main(["cuml"]) == 0
    assert commands[-1].endswith("tests/estimators/test_on_gpu.py -k installed")


def test_a_step_that_hangs_leaves_its_output_and_time_for_the_tests(monkeypatch, tmp_path):
    monkeypatch.setattr(gpu_check, "FIRST_KERNEL", python("pass"))
    monkeypatch.setattr(gpu_check, "BENCHMARK", python("import time; print('| a row |'); time.sleep(600)"))
    tests = {name: python("print('3 passed, 2 skipped, 9 deselected in 0.1s')") for name in "ab"}
    monkeypatch.setattr(gpu_check, "_tests", lambda *_: gpu_check.Step(tests))
    assert gpu_check.main(["benchmark", "tests", "--minutes", "0.1", "-o", str(tmp_path / "out")]) == 1
    log = (tmp_path / "out" / "gpu_check.log").read_text()
    assert re.search(r"(?s)\| a row \|.*TIMED OUT.*ok \(6 passed, 4 skipped\)", log)


def test_a_slow_first_kernel_is_no_missing_gpu(monkeypatch, capsys):
    monkeypatch.setattr(gpu_check, "FIRST_KERNEL", python("import time; time.sleep(60)"))
    assert gpu_check.main(["--minutes", "0.002"]) == 2
    assert "to compile and run its first kernel" in capsys.readouterr().out


def test_no_image_rests_on_a_base_that_demands_a_new_driver():
    """NVIDIA's own bases declare the driver of their CUDA release, and refuse to start on an older one."""
    dockerfile, manual = (
        (gpu_check.ROOT / name).read_text() for name in ("docker/Dockerfile", "docs/gpu.md")
    )
    assert not re.search(r"BASE=nvidia/", dockerfile + manual)
    assert "NVIDIA_DRIVER_CAPABILITIES=compute,utility" in dockerfile


def test_the_images_have_the_cupy_that_is_tested_and_a_cache_that_lasts():
    dockerfile, constraints, guide, *composed = (
        (gpu_check.ROOT / name).read_text()
        for name in (
            "docker/Dockerfile",
            "constraints.txt",
            "docs/guides/batches.md",
            "docker/compose.yaml",
            "docker/compose.dask.yaml",
        )
    )
    assert f"ARG CUPY={re.search(r'cupy-cuda13x==(.+)', constraints)[1]}\n" in dockerfile
    assert "CUPY_CACHE_DIR=/tmp/cache/" in dockerfile
    assert all("gputex-cache:/tmp/cache" in text for text in (guide, *composed))
