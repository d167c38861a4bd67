"""Every kernel compiles with the compiler that users have, for the oldest, a middle and the newest card."""

import re

import pytest

from gputex.backends.cuda.backend import KERNELS
from gputex.backends.cuda.launch import FOLDER, options

SOURCES = sorted({(kernel.file, kernel.defines) for kernel in KERNELS})


def compile_with_nvrtc(file, defines, architecture):
    """The cubin and the assembler's report, with the options that CuPy uses."""
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    _, program = nvrtc.nvrtcCreateProgram((FOLDER / file).read_bytes(), file.encode(), 0, [], [])
    flags = [*options(defines), "-ftz=true", f"-arch={architecture}", "--ptxas-options=-v", "--no-cache"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    cubin = b" " * nvrtc.nvrtcGetCUBINSize(program)[1]
    nvrtc.nvrtcGetCUBIN(program, cubin)
    nvrtc.nvrtcDestroyProgram(program)
    return cubin, log.decode()


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90", "sm_120"])
@pytest.mark.parametrize(("file", "defines"), SOURCES, ids=lambda value: "".join(value))
def test_compiles_without_warnings_or_local_memory(file, defines, architecture):
    _, log = compile_with_nvrtc(file, defines, architecture)
    assert "warning" not in log
    assert set(re.findall(r"entry function '(\w+)'", log)) == {k.name for k in KERNELS if k.file == file}
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", log)) == {"0"}, log


def test_every_source_file_is_covered():
    assert {path.name for path in FOLDER.glob("*.cu")} == {file for file, _ in SOURCES}
