"""Probes every CPU kernel with vectors of the width that this processor lacks, and compiles them for aarch64.

A script, since the width must be set before any kernel is loaded. NUMBA_CACHE_DIR must be an empty folder.
"""

import gc

from llvmlite import binding
from numba.core.dispatcher import Dispatcher

from gputex.backends.backend import Backend, CpuBackend
from gputex.backends.cpu import simd
from gputex.backends.primitive import agree, noise


def main():
    simd.REGISTER_BYTES = 32 if simd.REGISTER_BYTES == 64 else 64
    from gputex.features.common.pairs.array import neighbours
    from gputex.features.common.pairs.counting import count_pairs
    from gputex.features.ranklet.compute import signed_counts
    from tests.declarations import PRIMITIVES

    for primitive in PRIMITIVES:
        for case in primitive.cases[:2]:
            fault = primitive.find_fault(CpuBackend(), case)
            assert fault is None, (primitive.name, case, fault)
    planes = noise((2, 70, 71), 22, "u1")
    backends = (CpuBackend(), Backend())
    assert agree(*(count_pairs(backend, planes, neighbours(69, 70), 22) for backend in backends))

    bytes_ = noise((1, 36, 40), 256, "u1")
    assert agree(*(signed_counts(backend, bytes_, 34) for backend in backends))

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    arm = binding.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine(opt=0)
    compiled = set()
    for kernel in (found for found in gc.get_objects() if isinstance(found, Dispatcher)):
        if kernel.py_func.__module__.startswith("gputex.") and not kernel.targetoptions.get("forceinline"):
            for signature in kernel.signatures[:1]:
                module = binding.parse_assembly(kernel.inspect_llvm(signature))
                module.triple, module.data_layout = arm.triple, str(arm.target_data)
                assert arm.emit_object(module)
                compiled.add(kernel.py_func.__name__)
    print(*sorted(compiled))


if __name__ == "__main__":
    main()
