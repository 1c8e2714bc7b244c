"""A prefix sum of int64, against gcc's `omp scan` and `numpy.cumsum`."""

import ctypes
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from timing import interleaved_seconds, print_table

import pcf_xdsl

SIZE = 10**7
GCC, NUMPY = "gcc's `omp scan`", "`numpy.cumsum(out=)`"

SCAN_OP = """
func.func @prefix(%n: index, %items: memref<?xi64>, %out: memref<?xi64>) {
  %zero = arith.constant 0 : i64
  %total = pcf_ext.scan inclusive scope(SCOPE) count(%n) start(%zero) identity(%zero) : i64
  input(%i: index) {
    %item = memref.load %items[%i] : memref<?xi64>
    pcf_ext.yield %item : i64
  } combiner(%l: i64, %r: i64) {
    %sum = arith.addi %l, %r : i64
    pcf_ext.yield %sum : i64
  } scan(%i: index, %prefix: i64) {
    memref.store %prefix, %out[%i] : memref<?xi64>
    pcf_ext.yield
  }
  func.return
}
"""

OMP_SCAN = """
omp.declare_reduction @plus : i64 init {
^bb0(%original: i64):
  %zero = arith.constant 0 : i64
  omp.yield(%zero : i64)
} combiner {
^bb0(%l: i64, %r: i64):
  %sum = arith.addi %l, %r : i64
  omp.yield(%sum : i64)
}
func.func @prefix(%n: index, %items: memref<?xi64>, %out: memref<?xi64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %total = memref.alloca() : memref<i64>
  memref.store %zero, %total[] : memref<i64>
  omp.parallel {
    omp.wsloop reduction(mod: inscan, @plus %total -> %x : memref<i64>) {
      omp.loop_nest (%i) : index = (%c0) to (%n) step (%c1) {
        %item = memref.load %items[%i] : memref<?xi64>
        %old = memref.load %x[] : memref<i64>
        %new = arith.addi %old, %item : i64
        memref.store %new, %x[] : memref<i64>
        omp.scan inclusive(%x : memref<i64>)
        %prefix = memref.load %x[] : memref<i64>
        memref.store %prefix, %out[%i] : memref<?xi64>
        omp.yield
      }
    }
    omp.terminator
  }
  func.return
}
"""

C = """
void prefix(long n, const long *items, long *out) {
  long x = 0;
#pragma omp parallel for reduction(inscan, + : x)
  for (long i = 0; i < n; i++) {
    x += items[i];
#pragma omp scan inclusive(x)
    out[i] = x;
  }
}

void copy(long n, const long *items, long *out) {
#pragma omp parallel for
  for (long i = 0; i < n; i++) out[i] = items[i];
}
"""


def compile_with_gcc() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "scan.so")
        flags = ["-O3", "-march=native", "-fopenmp", "-shared", "-fPIC", "-xc", "-"]
        subprocess.run(["gcc", *flags, "-o", path], input=C, text=True, check=True)
        library = ctypes.CDLL(path)
    array = np.ctypeslib.ndpointer(np.int64)
    for function in (library.prefix, library.copy):
        function.argtypes, function.restype = [ctypes.c_long, array, array], None
    return library


def main() -> None:
    library = compile_with_gcc()
    programs = {
        "`pcf_ext.scan`, threads": SCAN_OP.replace("SCOPE", "#pcf_ext.threads"),
        "`omp.scan`": OMP_SCAN,
        "`pcf_ext.scan`, sequential": SCAN_OP.replace("SCOPE", "#pcf.sequential"),
    }
    scans = {name: pcf_xdsl.jit(pcf_xdsl.parse(text), "prefix") for name, text in programs.items()}
    scans[NUMPY] = lambda _, items, out: np.cumsum(items, out=out)
    scans[GCC] = library.prefix

    items = np.random.default_rng(0).integers(-1000, 1000, SIZE)
    out = np.zeros_like(items)
    for scan in scans.values():
        out.fill(0)
        scan(SIZE, items, out)
        np.testing.assert_array_equal(out, np.cumsum(items))

    # No scan can be faster than reading each item and writing each result.
    functions = scans | {"No scan: a parallel copy in C": library.copy}
    times = interleaved_seconds([partial(f, SIZE, items, out) for f in functions.values()], 30)
    seconds = dict(zip(functions, map(min, times), strict=True))
    print_table(
        [f"Prefix sum of {SIZE:,} int64", "ms", "Times faster than gcc", "Time over NumPy's"],
        (
            [name, f"{own * 1e3:.1f}", f"{seconds[GCC] / own:.1f}", f"{own / seconds[NUMPY]:.2f}"]
            for name, own in seconds.items()
        ),
    )


if __name__ == "__main__":
    main()
