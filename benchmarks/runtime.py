"""The JIT's runtime: barriers beside gcc, new results beside NumPy, and a core that is taken."""

import ctypes
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from timing import Row, interleaved_seconds, print_table

import pcf_xdsl

KERNELS = Path(__file__).parent / "kernels"
GCC = ("gcc", "-O3", "-march=native", "-fopenmp", "-shared", "-fPIC")

DOUBLE = """
func.func @main(%x: memref<?xf32>) -> memref<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %x, %c0 : memref<?xf32>
  %y = memref.alloc(%n) : memref<?xf32>
  scf.for %i = %c0 to %n step %c1 {
    %old = memref.load %x[%i] : memref<?xf32>
    %new = arith.addf %old, %old : f32
    memref.store %new, %y[%i] : memref<?xf32>
  }
  return %y : memref<?xf32>
}
"""


def kernel(name: str):
    return pcf_xdsl.jit(pcf_xdsl.parse_file(KERNELS / f"{name}.mlir"), name)


def matrices(n: int) -> list[np.ndarray]:
    return list(np.random.default_rng(0).random((3, n, n), np.float32))


def shared_tile(ours, library: ctypes.CDLL, n: int) -> Row:
    def gcc(*arrays: np.ndarray) -> None:
        library.matmul_shared(*(ctypes.c_void_p(a.ctypes.data) for a in arrays), ctypes.c_int64(n))

    for function in (ours, gcc):
        a, b, c = matrices(n)
        expected = c + a @ b
        function(a, b, c)
        np.testing.assert_allclose(c, expected, rtol=1e-4)
    own, other = map(min, interleaved_seconds([partial(f, a, b, c) for f in (ours, gcc)], 4))
    return n, f"{own * 1e3:.2f}", f"{other * 1e3:.2f}", f"{own / other:.2f}"


def new_result(double, mebibytes: int) -> Row:
    x = np.random.default_rng(0).random(mebibytes << 18, np.float32)
    np.testing.assert_array_equal(double(x), x + x)
    own, other = map(min, interleaved_seconds([partial(double, x), partial(np.add, x, x)], 1.5))
    return mebibytes, f"{own * 1e3:.2f}", f"{other * 1e3:.2f}", f"{own / other:.2f}"


def beside_a_busy_process(name: str, call) -> Row:
    (quiet,) = interleaved_seconds([call], 1)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
        try:
            os.sched_setaffinity(rival.pid, [min(os.sched_getaffinity(0))])
            (busy,) = interleaved_seconds([call], 3)
        finally:
            rival.kill()
    usual = np.median(quiet)
    ratios = np.median(busy) / usual, np.mean(busy) / usual, np.percentile(busy, 99) / usual
    return name, f"{usual * 1e3:.3f}", *(f"{ratio:.1f}" for ratio in ratios)


def main() -> None:
    # This comes first, so that the JIT loads the OpenMP runtime, which gcc's code then shares.
    matmul, saxpy = kernel("matmul_shared"), kernel("saxpy")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*GCC, KERNELS / "kernels.c", "-o", f"{folder}/kernels.so"], check=True)
        library = ctypes.CDLL(f"{folder}/kernels.so")
    print_table(
        ["Matmul through a shared tile", "pcf_xdsl (ms)", "gcc (ms)", "To gcc"],
        (shared_tile(matmul, library, n) for n in (512, 1024)),
    )
    double = pcf_xdsl.jit(pcf_xdsl.parse(DOUBLE))
    print_table(
        ["x + x as a new array (MiB)", "pcf_xdsl (ms)", "NumPy (ms)", "To NumPy"],
        (new_result(double, size) for size in (1, 16, 64)),
    )
    calls = {
        "saxpy of 4,096": partial(saxpy, 0.5, *np.ones((2, 4096), np.float32)),
        "saxpy of 4,000,000": partial(saxpy, 0.5, *np.ones((2, 4_000_000), np.float32)),
        "matmul of 384, 288 barriers": partial(matmul, *matrices(384)),
    }
    print_table(
        ["Beside a busy process", "Alone (ms)", "Median (times)", "Mean", "99th percentile"],
        (beside_a_busy_process(name, call) for name, call in calls.items()),
    )


if __name__ == "__main__":
    main()
