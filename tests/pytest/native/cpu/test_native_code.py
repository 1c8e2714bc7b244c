"""What reaches LLVM, and what it makes of it."""

import re

import numpy as np
import pytest
from paths import ROOT

import pcf_xdsl

pytest.importorskip("llvmlite")


def test_flags_and_loop_hints_reach_llvm():
    f = pcf_xdsl.jit(
        pcf_xdsl.parse("""func.func @main(%x: memref<?xf32>) -> f32 {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %zero = arith.constant 0.0 : f32
          %n = memref.dim %x, %c0 : memref<?xf32>
          %sum = scf.for %i = %c0 to %n step %c1 iter_args(%old = %zero) -> f32 {
            %v = memref.load %x[%i] : memref<?xf32>
            %new = arith.addf %old, %v fastmath<reassoc> : f32
            scf.yield %new : f32
          } {loop_annotation = #llvm.loop_annotation<unroll = <disable = true>,
               interleave = <count = 3 : i32>, vectorize = <disable = false, width = 4 : i32>>}
          return %sum : f32
        }""")
    )
    assert f(np.arange(100, dtype="f4")) == 4950
    for hint in ("unroll.disable", 'interleave.count", i32 3', 'vectorize.enable", i1 1'):
        assert hint in f.llvm_ir()
    assert re.search("fadd reassoc <4 x float>", f.llvm_ir(optimized=True))


def test_a_kernel_with_barriers_is_vectorized_without_marks():
    module = pcf_xdsl.parse_file(ROOT / "benchmarks" / "kernels" / "matmul_shared.mlir")
    f = pcf_xdsl.jit(module, "matmul_shared")
    a, b, c = np.random.default_rng(0).random((3, 64, 64), np.float32)
    expected = c + a @ b
    f(a, b, c)
    np.testing.assert_allclose(c, expected, rtol=1e-5)
    assert not re.search(r"define.*\.body.*noalias", f.llvm_ir())
    optimized = f.llvm_ir(optimized=True)
    assert "@llvm.fma.v" in optimized and "@llvm.fma.f32" not in optimized


def test_a_loop_that_carries_very_many_values_is_not_optimized():
    count = 400
    types = ", ".join(["i64"] * count)
    starts = ", ".join(f"%a{i} = {'%x' if i == 3 else '%y'}" for i in range(count))
    rotated = ", ".join(f"%a{(i + 1) % count}" for i in range(count))
    f = pcf_xdsl.jit(
        pcf_xdsl.parse(f"""func.func @main(%rounds: index, %x: i64, %y: i64) -> i64 {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %r:{count} = scf.for %i = %c0 to %rounds step %c1 iter_args({starts}) -> ({types}) {{
            scf.yield {rotated} : {types}
          }}
          return %r#0 : i64
        }}""")
    )
    assert [f(rounds, 1, 0) for rounds in (2, 3, 403)] == [0, 1, 1]
    assert "@main(" in f.llvm_ir(optimized=True), "LLVM would have inlined it"
