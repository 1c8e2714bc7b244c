"""scf, calls, assertions, constants and hints."""

from collections.abc import Sequence
from functools import partial
from typing import cast

from xdsl.dialects import arith, cf, scf
from xdsl.dialects.builtin import FloatAttr, FunctionType, IndexType, IntegerAttr
from xdsl.ir import Operation, Region, SSAValue
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self

from pcf_xdsl.analysis.calls import is_external
from pcf_xdsl.analysis.symbols import symbol_name
from pcf_xdsl.builders.code import Values
from pcf_xdsl.builders.llvm.types import is_vector, row_width
from pcf_xdsl.dialects.extensions.scf import is_unsigned
from pcf_xdsl.formats.weights import elements_of
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.convert_to_spirv.ranges import whole_range
from pcf_xdsl.transforms.convert_to_spirv.translator import KernelTranslator, Rules
from pcf_xdsl.transforms.lower_to_llvm import floats
from pcf_xdsl.transforms.lower_to_llvm.translator import Results
from pcf_xdsl.transforms.lower_to_llvm.types import row_count, row_type
from pcf_xdsl.transforms.lower_to_llvm.values import from_parts, to_parts

RULES = Rules()


def _yielded(t: KernelTranslator, region: Region, arguments: Results = ()) -> Values:
    """The parts of what an scf op's region yields."""
    end = region.last_block.last_op if region.last_block else None
    types = end.operand_types if end else ()
    return to_parts(t.b, t.region(region, arguments, "scf.yield", types), types)


@RULES("scf.if")
def _if(t: KernelTranslator, op: scf.IfOp) -> Results:
    arms = [partial(_yielded, t, region) for region in op.regions]
    return from_parts(t.b.if_else(t.scalar(op.cond), *arms), op.result_types)


@RULES("scf.index_switch")
def _switch(t: KernelTranslator, op: scf.IndexSwitchOp) -> Results:
    least, most = whole_range(t.b.index_type.bitwidth)
    pairs = zip(op.cases.get_values(), op.case_regions, strict=True)
    cases = {int(n): partial(_yielded, t, region) for n, region in pairs if least <= n <= most}
    parts = t.b.switch(t.scalar(op.arg), dict(cases), partial(_yielded, t, op.default_region))
    return from_parts(parts, op.result_types)


def _counts_workgroups(value: SSAValue) -> bool:
    op = value.owner
    if isinstance(op, arith.MuliOp):
        return all(map(_counts_workgroups, op.operands))
    return isinstance(op, Operation) and op.name in (
        "gpu.grid_dim",
        "hal.interface.workgroup.count",
    )


@RULES("scf.for")
def _for(t: KernelTranslator, op: scf.ForOp) -> Results:
    types, bounds = op.result_types, t.parts([op.lb, op.ub, op.step])

    def body(index: SSAValue, *carried: SSAValue) -> Values:
        return _yielded(t, op.body, [(index,), *from_parts(carried, types)])

    predicate = "ult" if is_unsigned(op) else "slt"
    runs_once = t.grid_covers_loops and _counts_workgroups(op.step)
    return from_parts(t.b.count(bounds, body, t.parts(op.iter_args), predicate, runs_once), types)


@RULES("scf.while")
def _while(t: KernelTranslator, op: scf.WhileOp) -> Results:
    end = op.before_region.block.last_op
    tested = end.operand_types if end else ()

    def test(*parts: SSAValue) -> Values:
        arguments = from_parts(parts, op.operand_types)
        return to_parts(t.b, t.region(op.before_region, arguments, "scf.condition", tested), tested)

    def body(*parts: SSAValue) -> Values:
        return _yielded(t, op.after_region, from_parts(parts, op.result_types))

    return from_parts(t.b.repeat(t.parts(op.operands), test, body), op.result_types)


@RULES("scf.execute_region", "memref.alloca_scope")
def _execute_region(t: KernelTranslator, op: Operation) -> Results:
    exit_name = "scf.yield" if op.name.startswith("scf.") else f"{op.name}.return"
    return t.region(op.regions[0], (), exit_name, op.result_types)


def run_function(t: KernelTranslator, function: Operation, arguments: Results) -> Results:
    type = function.properties["function_type"]
    assert isinstance(type, FunctionType)
    exit_name = function.name.replace(".func", ".return")
    return t.region(function.regions[0], arguments, exit_name, type.outputs.data)


@RULES("func.call", "util.call")
def _call(t: KernelTranslator, op: Operation) -> Results:
    """The body is inlined, since a function of SPIR-V cannot take a buffer."""
    callee = t.analysis.calls.callee(op)
    if callee is not None and (symbol_name(callee) or "").startswith("omp_"):
        raise Unsupported("asks about CPU threads; use #pcf_ext.gpu_thread in a kernel")
    if callee is None or is_external(callee):
        raise Unsupported("calls a function with no body, and a kernel links to nothing; define it")
    if t.analysis.calls.is_recursive(callee):
        raise Unsupported(f"calls @{symbol_name(callee)}, which is recursive; use a loop")
    t.b.charge()
    t.calls += (op,)
    results = run_function(t, callee, [t[operand] for operand in op.operands])
    t.calls = t.calls[:-1]
    return results


@RULES("cf.assert")
def _assert(t: KernelTranslator, op: cf.AssertOp) -> None:
    t.b.require(t.scalar(op.arg), op, f"failed: {op.msg.data}")


def _check_indices(t: KernelTranslator, numbers: Sequence[float]) -> None:
    least, most = whole_range(bits := t.b.index_type.bitwidth)
    if wide := next((number for number in numbers if not least <= number <= most), None):
        raise Unsupported(
            f"has the index {wide}, which needs more than {bits} bits; use index-bits=64"
        )


@RULES("arith.constant", "index.constant")
def _constant(t: KernelTranslator, op: arith.ConstantOp) -> Results:
    value, type = op.properties["value"], op.results[0].type
    element, width = get_element_type_or_self(type), row_width(row_type(type))
    if isa(value, IntegerAttr) or isa(value, FloatAttr):
        numbers = [value.value.data]
    elif is_vector(type) and (elements := elements_of(value)) is not None:
        numbers = cast("list[float]", list(elements.get_values()))
    else:
        raise Unsupported("is neither a number nor a dense vector; write it as one")
    if isinstance(element, IndexType):
        _check_indices(t, numbers)
    lanes = [floats.constant(t.b, number, element) for number in numbers]
    lanes *= row_count(type) * width // len(lanes)
    return [tuple(t.b.row(lanes[at : at + width]) for at in range(0, len(lanes), width))]


@RULES(
    *("amdgpu.fat_raw_buffer_cast", "iree_codegen.index_hint", "iree_codegen.swizzle_hint"),
    *("iree_codegen.fusion_barrier", "util.assume.int", "util.optimization_barrier"),
)
def _hint(t: KernelTranslator, op: Operation) -> Results:
    return [t[operand] for operand in op.operands[: len(op.results)]]


@RULES("iree_codegen.workgroup_count_hint", "memref.dealloc")
def _nothing(t: KernelTranslator, op: Operation) -> None:
    pass
