"""How `convert-spirv-to-llvm` scales, and how `dispatch` compares with C."""

import ctypes
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from timing import best_seconds, peer_seconds, print_table
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

import pcf_xdsl
from pcf_xdsl.transforms.convert_spirv_to_llvm import ConvertSPIRVToLLVMPass

SHADER = Path(__file__).parents[1] / "examples" / "shader.mlir"
COLLATZ_IN_C = """
void collatz(unsigned *values, unsigned count) {
  for (unsigned i = 0; i < count; i++) {
    unsigned n = values[i], steps = 0;
    for (; n > 1; steps++) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
    values[i] = steps;
  }
}
"""


def selections(count: int) -> str:
    """One function of `count` selections in a row, of the kind that mlir-opt converts too."""
    selection = """spirv.mlir.selection {
      spirv.BranchConditional %c, ^then, ^merge
    ^then:
      spirv.Store "Function" %p, %x : i32
      spirv.Branch ^merge
    ^merge:
      spirv.mlir.merge
    }
    """
    return f"""spirv.module Logical GLSL450 {{
      spirv.func @f(%c: i1, %x: i32, %p: !spirv.ptr<i32, Function>) "None" {{
        {selection * count}
        spirv.Return
      }}
    }}"""


def conversion_row(count: int) -> list[object]:
    text = selections(count)
    convert = partial(ConvertSPIRVToLLVMPass().apply, Context())
    ours = best_seconds(convert, pcf_xdsl.parse(text).clone, 3)
    theirs = peer_seconds("mlir-opt-22", "--convert-spirv-to-llvm", text)
    peer = [f"{theirs:.3f}", f"{ours / theirs:.1f}"] if theirs else ["-", "-"]
    return [count, f"{ours:.2f}", f"{ours / count * 1e3:.2f}", *peer]


def compile_c(folder: str) -> ctypes.CDLL:
    library = str(Path(folder) / "collatz.so")
    command = ["gcc", "-O3", "-march=native", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=COLLATZ_IN_C, text=True, check=True)
    return ctypes.CDLL(library)


def dispatch_rows(count: int) -> list[list[object]]:
    def run_shader(values: np.ndarray, module: ModuleOp) -> None:
        groups, buffers = [-(-values.size // 8)], {(0, 0): values}
        pcf_xdsl.dispatch(module, groups=groups, buffers=buffers, push_constants=[values.size])

    numbers = partial(np.arange, 1, count + 1, dtype=np.uint32)
    tiny, parse = np.ones(8, np.uint32), partial(pcf_xdsl.parse_file, SHADER)
    first = best_seconds(partial(run_shader, tiny), parse)
    ours = partial(run_shader, module=parse())
    with tempfile.TemporaryDirectory() as folder:
        library = compile_c(folder)

    def theirs(values: np.ndarray) -> None:
        library.collatz(ctypes.c_void_p(values.ctypes.data), values.size)

    got, expected = numbers(), numbers()
    ours(got)
    theirs(expected)
    np.testing.assert_array_equal(got, expected)
    large, in_c = best_seconds(ours, numbers), best_seconds(theirs, numbers)
    return [
        ["first dispatch, with compilation", f"{first * 1e3:.1f}", "-", "-"],
        [
            "later dispatch of 8 invocations",
            f"{best_seconds(ours, tiny.copy, 50) * 1e3:.2f}",
            "-",
            "-",
        ],
        [
            f"{count:,} invocations",
            f"{large * 1e3:.1f}",
            f"{in_c * 1e3:.1f}",
            f"{large / in_c:.2f}",
        ],
    ]


if __name__ == "__main__":
    print_table(
        ["selections", "convert-spirv-to-llvm (s)", "ms each", "mlir-opt 22 (s)", "ratio"],
        map(conversion_row, [250, 1000, 4000]),
    )
    print_table(
        ["examples/shader.mlir", "dispatch (ms)", "gcc -O3 (ms)", "ratio"], dispatch_rows(10**6)
    )
