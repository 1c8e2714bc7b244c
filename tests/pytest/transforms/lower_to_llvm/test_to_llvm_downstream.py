"""Rules and targets from another compiler, and modules that link together."""

import numpy as np
import pytest
from peers import tool
from xdsl.dialects import arith
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl
from pcf_xdsl.dialects.extensions.gpu import AddressSpace, AddressSpaceAttr
from pcf_xdsl.transforms.lower_to_llvm import RULES, Target, lower_to_llvm

binding = pytest.importorskip("llvmlite.binding")

SQUARE = """func.func @main(%x: memref<?xf32>, %i: index) -> f32 {
  %v = "acme.square"(%x, %i) : (memref<?xf32>, index) -> f32
  %sum = arith.addf %v, %v : f32
  return %sum : f32
}"""


def square(t, op):
    buffer = t.buffer(op.operands[0])
    element = t.b.load(buffer.address(t.b, t.indices(op.operands[1:])), buffer.element)
    return [(t.b.apply("fmul", element, element),)]


def plus_one(t, op):
    ((total,),) = RULES["arith.addf"](t, op)
    return [(t.b.apply("fadd", total, 1),)]


class Subtract(ModulePass):
    name = "subtract"

    def apply(self, ctx, op):
        from xdsl.rewriter import Rewriter

        for add in [inner for inner in op.walk() if isinstance(inner, arith.AddfOp)]:
            Rewriter.replace_op(add, arith.SubfOp(*add.operands))


def test_jit_takes_rules_and_passes():
    module, x = pcf_xdsl.parse(SQUARE, allow_unregistered=True), np.array([2, 3], "f4")
    before, rules = str(module), {"acme.square": square}
    with pytest.raises(DiagnosticException, match=r"acme\.square.*is not lowered"):
        pcf_xdsl.jit(module)
    assert pcf_xdsl.jit(module, rules=rules)(x, 1) == 18
    assert pcf_xdsl.jit(module, rules=rules | {"arith.addf": plus_one})(x, 1) == 19
    assert pcf_xdsl.jit(module, passes=Subtract(), rules=rules)(x, 1) == 0
    assert str(module) == before


def as_llvm_ir(module):
    from pcf_xdsl.native.export import to_llvm_ir

    return to_llvm_ir(module)


KERNEL = """!shared = memref<4xindex, #gpu.address_space<workgroup>>
memref.global "private" @tile : !shared = uninitialized
memref.global "private" constant @table : memref<4xindex> = dense<[5, -6, 7, 8]>
func.func @main() -> i64 {
  %c1 = arith.constant 1 : index
  %tile = memref.get_global @tile : !shared
  %table = memref.get_global @table : memref<4xindex>
  %plain = memref.memory_space_cast %tile : !shared to memref<4xindex>
  memref.copy %table, %plain : memref<4xindex> to memref<4xindex>
  %row = vector.load %tile[%c1] : !shared, vector<2xindex>
  %steps = vector.step : vector<2xindex>
  %more = arith.subi %row, %steps : vector<2xindex>
  %product = vector.reduction <mul>, %more : vector<2xindex> into index
  %result = arith.index_cast %product : index to i64
  return %result : i64
}"""


def test_a_target_sets_the_index_and_the_address_spaces():
    module = pcf_xdsl.parse(KERNEL)
    lower_to_llvm(module, target=Target(32, {AddressSpaceAttr(AddressSpace.WORKGROUP): 3}))
    text = as_llvm_ir(module)
    assert "addrspace(3) global [4 x i32]" in text and "load <2 x i32>, ptr addrspace(3)" in text
    assert "addrspacecast" in text
    tool("mlir-opt-22", stdin=str(module))


def test_a_narrow_index_gives_the_same_result():
    module = pcf_xdsl.parse(KERNEL)
    narrow = pcf_xdsl.jit(module, passes="lower-to-llvm{index-bits=32}")
    assert "i32" in narrow.llvm_ir() and narrow() == pcf_xdsl.jit(module)() == -36
    with pytest.raises(DiagnosticException, match="16, 32 or 64 bits, not 20"):
        pcf_xdsl.lower(module, "lower-to-llvm{index-bits=20}")


def test_allocating_in_another_address_space_is_refused():
    module = pcf_xdsl.parse("func.func @f() { %m = memref.alloc() : memref<f32, 3> return }")
    space = next(op for op in module.walk() if op.results).results[0].type.memory_space
    with pytest.raises(DiagnosticException, match=r"use a memref\.global"):
        lower_to_llvm(module, target=Target(address_spaces={space: 3}))


def test_modules_that_share_a_c_interface_and_a_lock_link():
    text = """omp.critical.declare @lock
    func.func private @show(memref<4xf32>) attributes {llvm.emit_c_interface}
    func.func @NAME(%m: memref<4xf32>) {
      omp.critical(@lock) { func.call @show(%m) : (memref<4xf32>) -> () omp.terminator }
      return
    }"""
    first, second = (
        binding.parse_assembly(
            as_llvm_ir(pcf_xdsl.lower(pcf_xdsl.parse(text.replace("NAME", name)), "lower-to-llvm"))
        )
        for name in ("first", "second")
    )
    first.link_in(second)
    assert [each.name for each in first.global_variables] == [".gomp_critical_user_lock"]
