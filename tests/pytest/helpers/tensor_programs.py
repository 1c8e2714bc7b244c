"""Short ways to write a tensor program, and to bufferize and run it."""

import numpy as np
from heap import run_counting

import pcf_xdsl

PRELUDE = """
#each = affine_map<(i) -> (i)>
#ragged = affine_map<(i)[n] -> (3, n - i * 3)>
!v = tensor<8xf32>
!d = tensor<?xf32>
!m = tensor<8x8xf32>
!t = tensor<4x8xf32>
!ref = !pcf.sref<8x8xf32, sync(#pcf_ext.threads<2>)>
!row = !pcf.sref<?xf32, #pcf_ext.threads<2>>
"""
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(9))
CONSTANTS += "%one = arith.constant 1.0 : f32\n"
VECTOR = np.arange(8, dtype=np.float32) ** 2
MATRIX = np.arange(64, dtype=np.float32).reshape(8, 8) % 7


def program(signature, body, before=""):
    return pcf_xdsl.parse(f"{PRELUDE}{before}\nfunc.func @main{signature} {{\n{CONSTANTS}{body} }}")


def bufferized(module, *arguments, options=""):
    """The module after the pass, and its run, which agrees with one before and leaks nothing."""
    lowered = pcf_xdsl.lower(module, f"pcf-bufferize{options}")
    wanted, got = (
        run_counting(each, "main", *(np.copy(a) if np.ndim(a) else a for a in arguments))
        for each in (module, lowered)
    )
    assert got.results == wanted.results
    assert got.unfreed == sum(t.name == "tensor" for t in module.ops.last.function_type.outputs)
    return lowered, got
