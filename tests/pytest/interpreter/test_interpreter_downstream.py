"""A dialect from another package: its ops, its scope, and how the interpreter finds them."""

import numpy as np
import pytest
from xdsl.context import Context
from xdsl.dialects.builtin import IndexType, IntegerAttr, StringAttr
from xdsl.interpreter import InterpreterFunctions, impl, impl_external, register_impls
from xdsl.ir import Dialect
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    region_def,
    result_def,
    traits_def,
)
from xdsl.traits import NoTerminator

import pcf_xdsl
from pcf_xdsl.dialects.pcf import ScopeAttr
from pcf_xdsl.interpreter import OutOfBounds, Race, WorkerOps


@irdl_op_definition
class IdOp(IRDLOperation):
    name = "chip.id"
    result = result_def(IndexType)


@irdl_op_definition
class CountOp(IRDLOperation):
    name = "chip.count"
    result = result_def(IndexType)


@irdl_op_definition
class SyncOp(IRDLOperation):
    name = "chip.sync"


@irdl_op_definition
class BumpOp(IRDLOperation):
    """Adds one to an element, and gives the old value."""

    name = "chip.bump"
    memref = operand_def()
    index = operand_def(IndexType)
    result = result_def()


@irdl_op_definition
class TwiceOp(IRDLOperation):
    name = "chip.twice"
    body = region_def()
    traits = traits_def(NoTerminator())


@irdl_attr_definition
class CoresAttr(ScopeAttr):
    name = "chip.cores"

    def build_id(self, builder, dimension):
        return builder.insert(IdOp(result_types=[IndexType()])).result

    def build_count(self, builder, dimension):
        return builder.insert(CountOp(result_types=[IndexType()])).result

    def build_barrier(self, builder):
        builder.insert(SyncOp())

    @property
    def memory_space(self):
        return StringAttr("sram")


@register_impls
class ChipFunctions(InterpreterFunctions):
    @impl(BumpOp)
    def run_bump(self, interpreter, op, args):
        memref, index = args
        old = memref.load([index.value.data])
        memref.store([index.value.data], old + 1)
        return (IntegerAttr(old, op.result.type),)

    @impl(TwiceOp)
    def run_twice(self, interpreter, op, args):
        interpreter.run_ssacfg_region(op.body, ())
        return interpreter.run_ssacfg_region(op.body, ())

    @impl_external("square_of_double")
    def run_external(self, interpreter, op, args):
        (doubled,) = interpreter.call_op("double", args)
        return (doubled.value.data**2,)


def chip_functions():
    return [ChipFunctions(), WorkerOps(CoresAttr(), IdOp, CountOp, SyncOp)]


@pytest.fixture(scope="module")
def ctx():
    ctx = Context()
    pcf_xdsl.register(ctx)
    ctx.load_dialect(Dialect("chip", [IdOp, CountOp, SyncOp, BumpOp, TwiceOp], [CoresAttr]))
    return ctx


ROTATE = """
!ref = !pcf.sref<8xi64, #chip.cores>
func.func @main(%m: memref<?xi64>) {
  %c1 = arith.constant 1 : index
  pcf.generic scope(#chip.cores) initialize {
    %scratch = pcf.alloc() : !ref
    pcf.yield %scratch : !ref
  } -> (%shared: !ref) execute[%id: index, %n: index] {
    "chip.twice"() ({
      %mine = vector.load %m[%id] : memref<?xi64>, vector<1xi64>
      pcf.write_slice %mine into %shared[%id] [1] [1] : vector<1xi64> into !ref
      pcf_ext.barrier scope(#chip.cores)
      %after = arith.addi %id, %c1 : index
      %next = arith.remui %after, %n : index
      %theirs = pcf.read_slice %shared[%next] [1] [1] : !ref to vector<1xi64>
      vector.store %theirs, %m[%id] : memref<?xi64>, vector<1xi64>
      pcf_ext.barrier scope(#chip.cores) // The last one.
    }) : () -> ()
    pcf.return
  }
  return
}"""


@pytest.mark.parametrize("passes", [[], ["lower-pcf"]])
def test_a_scope_with_barriers_under_an_op_of_its_dialect(ctx, passes):
    def rotated(text):
        module, array = pcf_xdsl.lower(pcf_xdsl.parse(text, ctx=ctx), passes, ctx=ctx), np.arange(5)
        pcf_xdsl.run(module, "main", array, workers={CoresAttr: 5}, functions=chip_functions())
        return array.tolist()

    assert rotated(ROTATE) == [2, 3, 4, 0, 1]
    with pytest.raises(Race, match=r"#chip\.cores"):
        rotated(ROTATE.replace("pcf_ext.barrier scope(#chip.cores) //", "//"))


BUMP = """
func.func @main(%m: memref<2xi32>, %i: index) -> i32 {
  %old = "chip.bump"(%m, %i) : (memref<2xi32>, index) -> i32
  return %old : i32
}"""


def test_the_accesses_of_a_downstream_op_are_checked(ctx):
    module, array = pcf_xdsl.parse(BUMP, ctx=ctx), np.array([5, 2**31 - 1], np.int32)
    assert pcf_xdsl.run(module, "main", array, 1, functions=chip_functions()) == 2**31 - 1
    assert array.tolist() == [5, -(2**31)]
    with pytest.raises(OutOfBounds, match=r"'chip\.bump' is an out-of-bounds access"):
        pcf_xdsl.run(module, "main", array, 2, functions=chip_functions())


def test_an_external_function_that_calls_back():
    module = pcf_xdsl.parse("""
      func.func private @square_of_double(i8) -> i8
      func.func @double(%x: i8) -> i8 { %y = arith.addi %x, %x : i8  return %y : i8 }
      func.func @main(%x: i8) -> i8 {
        %y = func.call @square_of_double(%x) : (i8) -> i8
        return %y : i8
      }""")
    assert pcf_xdsl.run(module, "main", 6, functions=[ChipFunctions()]) == 144 - 256


def test_an_installed_package_is_found_by_its_entry_point(ctx, tmp_path, monkeypatch):
    metadata = tmp_path / "chip-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: chip\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        f"[pcf_xdsl.interpreter]\nchip = {__name__}:chip_functions\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert pcf_xdsl.run(pcf_xdsl.parse(BUMP, ctx=ctx), "main", np.array([5, 6], np.int32), 0) == 5
