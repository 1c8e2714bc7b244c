"""The interpreter, with all its checks on, beside xDSL's own and NumPy."""

import numpy as np
from timing import Row, best_seconds, print_table
from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.interpreter import Interpreter
from xdsl.interpreters import register_implementations

import pcf_xdsl

PRELUDE = """
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %three = arith.constant 3 : i64
"""
STEP = """
    %i64 = arith.index_cast %i : index to i64
    %scaled = arith.muli %sum, %three : i64
    %next = arith.addi %scaled, %i64 : i64
"""


def scf_loop(body: str, before: str = "") -> str:
    return f"""
    func.func @twice(%x: i64) -> i64 {{ %y = arith.addi %x, %x : i64  return %y : i64 }}
    func.func @main(%n: index) -> i64 {{ {PRELUDE} {before}
      %r = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> (i64) {{
        {body}
      }}
      return %r : i64
    }}"""


CF_LOOP = f"""
func.func @main(%n: index) -> i64 {{ {PRELUDE}
  cf.br ^loop(%c0, %zero : index, i64)
^loop(%i: index, %sum: i64): {STEP}
  %j = arith.addi %i, %c1 : index
  %more = arith.cmpi slt, %j, %n : index
  cf.cond_br %more, ^loop(%j, %next : index, i64), ^done
^done:
  return %next : i64
}}"""

SCALAR_LOOPS = {
    "scf.for, arithmetic": (scf_loop(f"{STEP} scf.yield %next : i64"), 20_000),
    "scf.for, store and load": (
        scf_loop(
            f"""{STEP} memref.store %next, %m[%i] : memref<20000xi64>
            %loaded = memref.load %m[%i] : memref<20000xi64>
            scf.yield %loaded : i64""",
            "%m = memref.alloc() : memref<20000xi64>",
        ),
        20_000,
    ),
    "scf.for, call": (
        scf_loop(f"{STEP} %y = func.call @twice(%next) : (i64) -> i64  scf.yield %y : i64"),
        20_000,
    ),
    # xDSL's time grows with the square of this count.
    "cf loop": (CF_LOOP, 2_000),
}

COPY_ROWS = """
!ref = !pcf.sref<?x?xf32, #pcf_ext.threads>
!row = memref<1x?xf32, strided<[?, 1], offset: ?>>
func.func @main(%in: memref<?x?xf32>, %out: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = memref.dim %in, %c0 : memref<?x?xf32>
  %width = memref.dim %in, %c1 : memref<?x?xf32>
  %r = pcf.loop scope(#pcf_ext.threads) count(%rows) execute(%ref = %out)[%i: index]
      : (!ref) -> (memref<?x?xf32>) {
    %row = memref.subview %in[%i, 0] [1, %width] [1, 1] : memref<?x?xf32> to !row
    pcf.write_slice %row into %ref[%i, 0] [1, %width] [1, 1] : !row into !ref
    pcf.return
  }
  return
}"""

ROTATE = """
func.func @main(%m: memref<?xi64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rounds = arith.constant 10 : index
  pcf.generic scope(#pcf_ext.gpu_thread) execute[%id: index, %n: index] {
    %after = arith.addi %id, %c1 : index
    %next = arith.remui %after, %n : index
    scf.for %round = %c0 to %rounds step %c1 {
      %first = memref.load %m[%c0] : memref<?xi64>
      %theirs = memref.load %m[%next] : memref<?xi64>
      pcf_ext.barrier scope(#pcf_ext.gpu_thread)
      memref.store %theirs, %m[%id] : memref<?xi64>
      pcf_ext.barrier scope(#pcf_ext.gpu_thread)
    }
    pcf.return
  }
  return
}"""


def run_as_xdsl_run_does(module: ModuleOp, count: int) -> int:
    interpreter = Interpreter(module)
    register_implementations(interpreter, Context())
    (result,) = interpreter.call_op("main", (IntegerAttr(count, 64),))
    return result.value.data


def scalar_row(name: str, text: str, count: int) -> Row:
    module = pcf_xdsl.parse(text)
    assert pcf_xdsl.run(module, "main", count) == run_as_xdsl_run_does(module, count)
    ours = best_seconds(lambda: pcf_xdsl.run(module, "main", count))
    theirs = best_seconds(lambda: run_as_xdsl_run_does(module, count), repeats=2)
    return name, f"{count:,}", f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.2f}"


def length_row(count: int) -> Row:
    module = pcf_xdsl.parse(CF_LOOP)
    seconds = best_seconds(lambda: pcf_xdsl.run(module, "main", count), repeats=3)
    return f"{count:,}", f"{seconds:.3f}", f"{seconds / count / 6 * 1e9:.0f}"


def slice_row(rows: int, width: int) -> Row:
    module = pcf_xdsl.parse(COPY_ROWS)
    source = np.random.default_rng(0).random((rows, width), np.float32)
    result = np.zeros_like(source)

    def by_numpy() -> None:
        for row in range(rows):
            result[row] = source[row]

    ours = best_seconds(lambda: pcf_xdsl.run(module, "main", source, result))
    assert np.array_equal(result, source)
    theirs = best_seconds(by_numpy)
    return f"{rows:,} x {width:,}", f"{ours:.4f}", f"{theirs:.4f}", f"{ours / theirs:.0f}"


def worker_row(workers: int) -> Row:
    module, array = pcf_xdsl.parse(ROTATE), np.arange(workers)
    seconds = best_seconds(lambda: pcf_xdsl.run(module, "main", array, workers=workers), repeats=3)
    assert np.array_equal(array, np.roll(np.arange(workers), -30))
    return f"{workers:,}", f"{seconds:.3f}", f"{seconds / workers / 20 * 1e6:.0f}"


def main() -> None:
    print_table(
        ["Scalar loop", "Iterations", "run (s)", "xdsl-run's interpreter (s)", "Ratio"],
        (scalar_row(name, *case) for name, case in SCALAR_LOOPS.items()),
    )
    print_table(
        ["Iterations of a cf loop", "run (s)", "Per op (ns)"],
        map(length_row, (10_000, 100_000, 1_000_000)),
    )
    print_table(
        ["Rows copied as slices, f32", "run (s)", "NumPy, unchecked (s)", "Ratio"],
        (slice_row(*shape) for shape in [(2048, 2048), (16, 262_144)]),
    )
    print_table(
        ["Workers, 20 barriers each", "run (s)", "Per worker and barrier (us)"],
        map(worker_row, (64, 256, 1024)),
    )


if __name__ == "__main__":
    main()
