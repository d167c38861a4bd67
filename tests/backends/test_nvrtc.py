"""Every kernel compiles with the compiler that users have, for the oldest, a middle and the newest card."""

import re

import pytest

from tests.declarations import KERNELS, ROOT

SOURCES = list({(kernel.file, kernel.options()): kernel for kernel in KERNELS}.values())


def compile_with_nvrtc(kernel, architecture):
    """Compile a kernel with the options that CuPy uses, and return the cubin and the assembler's report."""
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    _, program = nvrtc.nvrtcCreateProgram(kernel.file.read_bytes(), kernel.file.name.encode(), 0, [], [])
    flags = [*kernel.options(), "-ftz=true", f"-arch={architecture}", "--ptxas-options=-v", "--no-cache"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    cubin = b" " * nvrtc.nvrtcGetCUBINSize(program)[1]
    nvrtc.nvrtcGetCUBIN(program, cubin)
    nvrtc.nvrtcDestroyProgram(program)
    return cubin, log.decode()


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90", "sm_120"])
@pytest.mark.parametrize("kernel", SOURCES, ids=lambda kernel: "".join([kernel.name, *kernel.defines]))
def test_compiles_without_warnings_or_local_memory(kernel, architecture):
    _, log = compile_with_nvrtc(kernel, architecture)
    assert "warning" not in log
    assert set(re.findall(r"entry function '(\w+)'", log)) == {
        k.name for k in KERNELS if (k.file, k.defines) == (kernel.file, kernel.defines)
    }
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", log)) == {"0"}, log
    # At least 16 warps fit a multiprocessor's 65,536 registers, and two blocks its least shared memory.
    assert max(map(int, re.findall(r"Used (\d+) registers", log))) <= 128 or kernel.name == "slide", log
    assert all(int(size) <= 32 * 1024 for size in re.findall(r"(\d+) bytes smem", log)), log


def test_every_source_file_is_covered():
    assert set(ROOT.rglob("*.cu")) == {kernel.file for kernel in KERNELS}
