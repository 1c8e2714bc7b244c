"""Programs that LLVM 22.1 gets wrong, unless the JIT steers around its faults."""

import numpy as np
import pytest

import pcf_xdsl
from pcf_xdsl.native.cpu.llvm_faults import has_masked_ternary_logic

MASKED_SWAP = """
  %i = arith.constant 0 : index
  %zeros = arith.constant dense<0> : !v
  %new = vector.load %b[%i] : !m, !v
  %is = arith.cmpi sgt, %new, %zeros : !v
  %old = vector.maskedload %a[%i], %is, %zeros : !m, vector<16xi1>, !v into !v
  vector.maskedstore %a[%i], %is, %new : !m, vector<16xi1>, !v
  %kept = arith.select %is, %old, %new : vector<16xi1>, !v
  vector.store %kept, %b[%i] : !m, !v"""

SWAP_IN_A_LOOP = """
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %n = memref.dim %a, %c0 : !m
  scf.for %i = %c0 to %n step %c1 {
    %new = memref.load %b[%i] : !m
    %is = arith.cmpi sgt, %new, %zero : i32
    %kept = scf.if %is -> i32 {
      %old = memref.load %a[%i] : !m
      memref.store %new, %a[%i] : !m
      scf.yield %old : i32
    } else {
      scf.yield %new : i32
    }
    %twice = arith.addi %kept, %kept : i32
    memref.store %twice, %b[%i] : !m
  }"""

MERGED_BITS = """
  %i = arith.constant 0 : index
  %low = arith.constant dense<1365> : !v
  %high = arith.constant dense<-1366> : !v
  %p = vector.load %a[%i] : !m, !v
  %q = vector.load %b[%i] : !m, !v
  %x = arith.muli %p, %p : !v
  %y = arith.muli %q, %q : !v
  %of_x = arith.andi %x, %low : !v
  %of_y = arith.andi %y, %high : !v
  %merged = arith.ori %of_x, %of_y : !v
  %is = arith.cmpi sgt, %p, %q : !v
  %chosen = arith.select %is, %merged, %x : vector<16xi1>, !v
  vector.store %chosen, %a[%i] : !m, !v"""


def natively(body, count):
    """The arrays before and after."""
    module = pcf_xdsl.parse(
        f"!m = memref<?xi32>\n!v = vector<16xi32>\n"
        f"func.func @main(%a: !m, %b: !m) {{ {body}\n return }}"
    )
    before = np.random.default_rng(0).integers(-9999, 9999, (2, count), np.int32)
    pcf_xdsl.jit(module)(*(after := before.copy()))
    return before, after


@pytest.mark.parametrize(
    ("body", "count", "factor"), [(MASKED_SWAP, 16, 1), (SWAP_IN_A_LOOP, 300, 2)]
)
def test_a_masked_load_stays_before_a_store(body, count, factor):
    (a, b), after = natively(body, count)
    np.testing.assert_array_equal(after, [np.where(b > 0, b, a), np.where(b > 0, a, b) * factor])


def test_bits_are_merged_under_a_select():
    (p, q), after = natively(MERGED_BITS, 16)
    x, y = p * p, q * q
    np.testing.assert_array_equal(after[0], np.where(p > q, x & 1365 | y & ~1365, x))


def test_only_masked_ternary_logic_is_avoided():
    # vpternlogd $184, %zmm1, %zmm2, %zmm3, with and without {%k1}
    assert has_masked_ternary_logic(bytes.fromhex("62f36d4925d9b8"))
    assert not has_masked_ternary_logic(bytes.fromhex("62f36d4825d9b8"))
