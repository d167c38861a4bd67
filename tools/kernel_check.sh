#!/usr/bin/env bash
# Runs the cuda backend's tests on the CPU stand-in, under AddressSanitizer and ThreadSanitizer at once.
# Usage: kernel_check.sh PYTHON [pytest arguments]
set -uo pipefail
python=$1
shift
mkdir -p build

check() {
    local sanitizer=$1 library=$2
    shift 2
    # ThreadSanitizer cannot map its memory under the address randomisation of newer kernels.
    # Its deadlock detector, which kernels do not need, overflows when Python forks the compiler.
    # libstdc++ must be there from the start for the sanitizer to intercept C++ exceptions.
    setarch "$(uname -m)" -R env GPUTEX_SANITIZER="$sanitizer" OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 \
        LD_PRELOAD="$(g++ -print-file-name="$library") $(g++ -print-file-name=libstdc++.so)" \
        ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS="halt_on_error=1 detect_deadlocks=0 ignore_noninstrumented_modules=1" \
        "$python" -m pytest -q -x --capture=sys -p no:cacheprovider tests/backends tests/features \
        -k "cuda and not dispatch and not nvrtc" -m "not limit" "$@" >"build/$sanitizer.log" 2>&1
    local status=$?
    if [ $status -eq 0 ]; then
        echo "$sanitizer sanitizer: $(tail -n 1 "build/$sanitizer.log")"
    else
        echo "$sanitizer sanitizer: FAILED"
        head -n 80 "build/$sanitizer.log"
    fi
    return $status
}

check address libasan.so "$@" &
address=$!
check thread libtsan.so "$@"
thread=$?
wait $address && [ $thread -eq 0 ]
