"""Four PCF kernels through `pcf_xdsl.jit`, beside the same loops in gcc and in numba."""

import ctypes
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from timing import best_seconds, interleaved_seconds, print_table

import pcf_xdsl

KERNELS = Path(__file__).parent / "kernels"
GCC = ("gcc", "-O3", "-march=native", "-fopenmp", "-shared", "-fPIC")
SIZES = {"saxpy": 10_000_000, "stencil": 2048, "matmul": 512, "mandelbrot": 1024}
TINY_SIZE = 4

# Run in a new process, so that the first compilation pays for all that is loaded lazily.
FIRST_USE = """
import sys, time, numpy, pcf_xdsl
start = time.perf_counter()
pcf_xdsl.jit(pcf_xdsl.parse_file(sys.argv[1]), sys.argv[2])
print(time.perf_counter() - start)
"""


def saxpy(a: float, x: np.ndarray, y: np.ndarray) -> None:
    for i in numba.prange(len(y)):
        y[i] = a * x[i] + y[i]


def stencil(a: np.ndarray, out: np.ndarray) -> None:
    n = len(a)
    for y in numba.prange(1, n - 1):
        for x in range(1, n - 1):
            total = a[y, x] + a[y - 1, x] + a[y + 1, x] + a[y, x - 1] + a[y, x + 1]
            out[y, x] = total * np.float32(0.2)


def matmul(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    n = len(c)
    tiles = n // 64
    for tile in numba.prange(tiles * tiles):
        i0, j0 = np.int64(tile) // tiles * 64, np.int64(tile) % tiles * 64
        for k0 in range(0, n, 64):
            for i in range(i0, i0 + 64):
                row = c[i, j0 : j0 + 64]
                for k in range(k0, k0 + 64):
                    aik, other = a[i, k], b[k, j0 : j0 + 64]
                    for j in range(64):
                        row[j] += aik * other[j]


def mandelbrot(limit: int, out: np.ndarray) -> None:
    n = len(out)
    pitch = 3.0 / n
    for y in numba.prange(n):
        for x in range(n):
            cr, ci, r, i, k = -2.0 + x * pitch, -1.5 + y * pitch, 0.0, 0.0, 0
            while k < limit and r * r + i * i <= 4.0:
                r, i, k = r * r - i * i + cr, (r + r) * i + ci, k + 1
            out[y, x] = k


def arguments(name: str, n: int) -> list[Any]:
    """The same values on every call. The last one is the output."""
    random = partial(np.random.default_rng(0).random, dtype=np.float32)
    match name:
        case "saxpy":
            return [np.float32(0.5), random(n), random(n)]
        case "stencil":
            return [random((n, n)), random((n, n))]
        case "matmul":
            return [random((n, n)), random((n, n)), random((n, n))]
        case _:
            return [np.int32(256), np.zeros((n, n), np.int32)]


def from_c(library: ctypes.CDLL, name: str) -> Callable[..., None]:
    def call(*values: Any) -> None:
        passed = [
            ctypes.c_void_p(v.ctypes.data) if v.ndim else np.ctypeslib.as_ctypes_type(v.dtype)(v)
            for v in values
        ]
        library[name](*passed, ctypes.c_int64(len(values[-1])))

    return call


def compare_results(name: str, functions: list[Callable[..., None]]) -> None:
    outputs = []
    for function in functions:
        values = arguments(name, SIZES[name])
        function(*values)
        outputs.append(values[-1])
    # Compilers fuse different multiplications, which moves a few points on the fractal's edge.
    allowed = 1e-3 if name == "mandelbrot" else 0
    for output in outputs[1:]:
        differing = 1 - np.isclose(outputs[0], output, rtol=1e-5).mean()
        assert differing <= allowed, f"{name}: {differing:.3%} of the results differ"


def measure(name: str, library: ctypes.CDLL) -> tuple[list[str], list[str]]:
    path = KERNELS / f"{name}.mlir"
    text = path.read_text()
    first_use = [sys.executable, "-c", FIRST_USE, str(path), name]
    first = min(float(subprocess.check_output(first_use)) for _ in range(3))
    compiling = best_seconds(lambda: pcf_xdsl.jit(pcf_xdsl.parse(text), name), repeats=3)
    ours = pcf_xdsl.jit(pcf_xdsl.parse(text), name)

    tiny = arguments(name, TINY_SIZE)
    jitted = numba.njit(parallel=True, fastmath={"contract"})(globals()[name])
    numba_compiling = best_seconds(lambda: jitted(*tiny), repeats=1)

    functions = [ours, from_c(library, name), jitted]
    compare_results(name, functions)
    values = arguments(name, SIZES[name])
    own, gcc, other = map(min, interleaved_seconds([partial(f, *values) for f in functions], 8))
    calls = [interleaved_seconds([partial(f, *tiny)], 0.5)[0] for f in (ours, jitted)]
    speed = [name, f"{SIZES[name]:,}", *(f"{t * 1e3:.2f}" for t in (own, gcc, other))]
    latency = [name, *(f"{t:.2f}" for t in (compiling, first, numba_compiling))]
    return (
        [*speed, f"{own / gcc:.2f}", f"{own / other:.2f}"],
        [*latency, *(f"{np.median(times) * 1e6:.1f}" for times in calls)],
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*GCC, KERNELS / "kernels.c", "-o", f"{folder}/kernels.so"], check=True)
        library = ctypes.CDLL(f"{folder}/kernels.so")
    speed, latency = zip(*(measure(name, library) for name in sys.argv[1:] or SIZES), strict=True)
    print_table(
        ["Kernel", "Size", "pcf_xdsl (ms)", "gcc (ms)", "numba (ms)", "To gcc", "To numba"], speed
    )
    print_table(
        [
            "Kernel",
            "Text to callable (s)",
            "With all imports, in a new process (s)",
            "numba (s)",
            "Tiny call (µs)",
            "numba (µs)",
        ],
        latency,
    )


if __name__ == "__main__":
    main()
