"""Vector ops and OpenMP loops through `pcf_xdsl.jit`, beside the same code in gcc."""

import ctypes
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from timing import interleaved_seconds, print_table

import pcf_xdsl

KERNELS = Path(__file__).parent / "kernels"
GCC = ("gcc", "-O3", "-march=native", "-fopenmp", "-shared", "-fPIC")
SIZE = 512
TITLES = {
    "contract": "Matrix product in `vector.contract` tiles of 4 x 16 x 4",
    "transpose": "Transposition by transfers of 8 x 8",
    "shared_loop": "Elementwise product in a collapsed `omp.wsloop`",
}


def main() -> None:
    module = pcf_xdsl.parse_file(KERNELS / "vectors.mlir")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*GCC, KERNELS / "vectors.c", "-o", f"{folder}/vectors.so"], check=True)
        library = ctypes.CDLL(f"{folder}/vectors.so")
    a, b = np.random.default_rng(0).integers(-4, 5, (2, SIZE, SIZE)).astype(np.float32)
    rows: list[list[object]] = []
    for name, title in TITLES.items():
        ours, theirs = np.zeros((2, SIZE, SIZE), np.float32)
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in (a, b, theirs)]
        actions = [
            partial(pcf_xdsl.jit(module, name), a, b, ours),
            partial(library[name], *pointers),
        ]
        jit, gcc = map(min, interleaved_seconds(actions, 2))
        assert np.array_equal(ours, theirs)
        rows.append([title, f"{jit * 1e6:.0f}", f"{gcc * 1e6:.0f}", f"{jit / gcc:.2f}"])
    print_table([f"Kernel, {SIZE} x {SIZE} f32", "jit, µs", "gcc, µs", "jit / gcc"], rows)


if __name__ == "__main__":
    main()
