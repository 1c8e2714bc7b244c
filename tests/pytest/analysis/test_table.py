"""Every op that handles a buffer or has a region says what it does."""

import pkgutil

import pytest
from xdsl import irdl
from xdsl.context import Context
from xdsl.dialects import llvm
from xdsl.dialects.builtin import MemRefType, UnrankedMemRefType, f32, i8, i32
from xdsl.irdl import IRDLOperation
from xdsl.traits import NoMemoryEffect
from xdsl.utils.exceptions import VerifyException

import pcf_xdsl
from pcf_xdsl.analysis.table import TABLE, stated_behavior
from pcf_xdsl.dialects import extensions, pcf
from pcf_xdsl.registry import DIALECTS

Constraints = getattr(irdl, "VerificationContext", irdl.ConstraintContext)

# Ours, those that we extend, and the others of xDSL that our passes take. `spv` reads as `spirv`.
NAMES = sorted(
    ({*DIALECTS, "builtin", "printf", "ub"} - {"spv"})
    | {module.name for module in pkgutil.iter_modules(extensions.__path__) if module.name[0] != "_"}
)


@pytest.fixture(scope="module")
def ctx():
    pcf_xdsl.register(context := Context())
    return context


def buffer_types():
    pointer = pcf_xdsl.parse("func.func private @f(!spirv.ptr<i32, Function>)").body.op
    return [
        *(MemRefType(type, shape) for type in (f32, i8, i32) for shape in ([], [4])),
        UnrankedMemRefType.from_type(f32),
        pcf.SRefType(f32, [4], pcf.SequentialAttr()),
        llvm.LLVMPointerType(),
        *pointer.function_type.inputs,
    ]


def accepts(definition, type):
    try:
        definition.constr.verify([type], Constraints())
    except VerifyException:
        return False
    return True


def needs_description(op, buffers):
    definition = op.get_irdl_definition()
    values = [value for _, value in (*definition.operands, *definition.results)]
    if any(isinstance(trait, NoMemoryEffect) for trait in op.traits):
        # Many ops on numbers state no type, and leave that to their verifier.
        values = [value for value in values if not accepts(value, i32)]
    return bool(definition.regions) or any(accepts(v, type) for v in values for type in buffers)


def ops_of(ctx):
    dialects = filter(None, map(ctx.get_optional_dialect, NAMES))
    return [
        op for dialect in dialects for op in dialect.operations if issubclass(op, IRDLOperation)
    ]


def test_each_op_with_a_buffer_or_a_region_is_described(ctx):
    buffers = buffer_types()
    needy = [op for op in ops_of(ctx) if needs_description(op, buffers)]
    assert {"memref.load", "scf.for", "pcf.get_memref", "llvm.alloca"} <= {op.name for op in needy}
    assert sorted({op.name for op in needy if stated_behavior(op) is None}) == []


def test_the_table_names_only_ops_and_operands_that_exist(ctx):
    ops = {op.name: op for op in ops_of(ctx)}
    assert sorted(set(TABLE) - set(ops)) == []
    for name, behavior in TABLE.items():
        chosen = (*behavior.reads, *behavior.writes, *behavior.frees, *behavior.keeps)
        operands = {"*", *dict(ops[name].get_irdl_definition().operands)}
        assert {each for each in chosen if isinstance(each, str)} <= operands, name
