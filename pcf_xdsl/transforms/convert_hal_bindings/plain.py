"""Removing what only IREE's own passes read: hints, configurations and memory spaces."""

from xdsl.dialects import cf
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerType, MemRefType, NoneAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.utils.hints import isa

from pcf_xdsl.analysis.flow import values_of
from pcf_xdsl.builders.code import Code, Condition
from pcf_xdsl.dialects.iree.amdgpu import AddressSpaceAttr, FatRawBufferCastOp
from pcf_xdsl.dialects.iree.assume import AssumeIntOp, Promise
from pcf_xdsl.dialects.iree.hal import DescriptorTypeAttr
from pcf_xdsl.dialects.iree.syntax import HintOp
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.iree_names import is_iree_name
from pcf_xdsl.support.rewriting import rewriter_at, walk
from pcf_xdsl.transforms.pcf_common.retyping import retype

_UNBOUNDED = 2**53 - 1
"""IREE's bound for a size that it knows nothing about."""


def require(code: Code, condition: Condition, message: str) -> None:
    if condition is not True:
        code.insert(cf.AssertOp(code.boolean(condition), message))


class DropHint(RewritePattern):
    """A hint gives way to its operands. An assumption becomes an assertion: the code needs it."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: HintOp, rewriter: PatternRewriter) -> None:
        if isinstance(op, AssumeIntOp):
            code = Code(rewriter)
            for value, promise in zip(op.arguments, op.promises, strict=True):
                _require_kept(code, value, promise)
        rewriter.replace(op, [], op.operands[: len(op.results)])


def _require_kept(code: Code, value: SSAValue, promise: Promise) -> None:
    width = value.type.bitwidth if isa(value.type, IntegerType) else 63
    checks: list[tuple[Condition, str]] = []
    if 0 < promise.umin < 1 << width:
        checks.append((code.compare(value, "uge", promise.umin), f"at least {promise.umin}"))
    if promise.umax < min(_UNBOUNDED, (1 << width) - 1):
        checks.append((code.compare(value, "ule", promise.umax), f"at most {promise.umax}"))
    if 1 < promise.udiv < 1 << width:
        remainder = code.rem(value, promise.udiv)
        checks.append((code.compare(remainder, "eq", 0), f"a multiple of {promise.udiv}"))
    for holds, what in checks:
        require(code, holds, f"the dispatch was compiled for a push constant that is {what}")


def without_binding_space(type: Attribute) -> Attribute:
    if isa(type, MemRefType) and isinstance(
        type.memory_space, (DescriptorTypeAttr, AddressSpaceAttr)
    ):
        return MemRefType(type.element_type, type.shape, type.layout, NoneAttr())
    return type


def _is_iree_only(attribute: Attribute) -> bool:
    if isa(attribute, ArrayAttr[Attribute]):
        return any(map(_is_iree_only, attribute))
    if isinstance(attribute, DictionaryAttr):
        return any(map(_is_iree_only, attribute.data.values()))
    return is_iree_name(attribute.name)


def drop_target_attributes(function: Operation) -> None:
    """Without IREE's attributes and memory spaces, other tools can read the function."""
    for op in list(walk(function)):
        op.attributes = {
            name: value
            for name, value in op.attributes.items()
            if not (is_iree_name(name) or _is_iree_only(value))
        }
        for value in list(values_of(op)):
            if (plain := without_binding_space(value.type)) is not value.type:
                retype(value, plain, rewriter_at(op))
        if isinstance(op, FatRawBufferCastOp):
            check_plain_cast(op)
            if op.source.type != op.result.type:
                raise OpError(op, "resets the offset of a view; cast the binding's subspan instead")
            rewriter_at(op).replace(op, [], [op.source])


def check_plain_cast(op: FatRawBufferCastOp) -> None:
    if op.valid_bytes is not None:
        raise OpError(
            op,
            "has validBytes, past which the GPU drops accesses, and a memref cannot; "
            "dump the dispatch after an earlier pass",
        )
