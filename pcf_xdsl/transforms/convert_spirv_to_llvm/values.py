"""The ops that neither touch memory nor branch: constants, arithmetic and composites."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerAttr,
    SymbolRefAttr,
    VectorType,
    i32,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.utils.hints import isa

from pcf_xdsl.builders.llvm import LLVMBuilder
from pcf_xdsl.dialects.spirv import composites, constants, spec_constants
from pcf_xdsl.dialects.spirv.family import ValueOp
from pcf_xdsl.dialects.spirv.structure import Symbols
from pcf_xdsl.dialects.spirv.syntax import words
from pcf_xdsl.transforms.convert_spirv_to_llvm.arithmetic import (
    FORMULAS,
    TYPED_FORMULAS,
    Formula,
)
from pcf_xdsl.transforms.convert_spirv_to_llvm.geometry import GEOMETRY


def scalars_of(value: Attribute, symbols: Symbols) -> Iterator[float]:
    """The numbers in a constant, in order. A specialization constant has its default value."""
    if isinstance(value, SymbolRefAttr):
        yield from scalars_of(spec_constants.SpecValues(symbols)[value], symbols)
    elif isa(value, ArrayAttr):
        for member in value:
            yield from scalars_of(member, symbols)
    elif isa(value, DenseIntOrFPElementsAttr):
        yield from cast("Sequence[float]", value.get_values())
    elif isa(value, IntegerAttr | FloatAttr):
        yield value.value.data


def _construct(b: LLVMBuilder, type: Attribute, *parts: SSAValue) -> SSAValue:
    if isa(type, VectorType):
        return b.aggregate(type, [lane for part in parts for lane in b.lanes(part)])
    return b.aggregate(type, parts)


def _extract_dynamic(
    b: LLVMBuilder, type: Attribute, vector: SSAValue, index: SSAValue
) -> SSAValue:
    return b.apply("freeze", b.emit("extractelement", [vector, index], type))


def _insert_dynamic(b: LLVMBuilder, _: Attribute, *operands: SSAValue) -> SSAValue:
    return b.apply("freeze", b.apply("insertelement", *operands))


_TYPED: dict[str, Formula] = {
    **TYPED_FORMULAS,
    **GEOMETRY,
    "CompositeConstruct": _construct,
    "VectorExtractDynamic": _extract_dynamic,
    "VectorInsertDynamic": _insert_dynamic,
}


def _insert(b: LLVMBuilder, composite: SSAValue, path: Sequence[int], member: SSAValue) -> SSAValue:
    index, *rest = path
    if rest:
        member = _insert(b, b.member(composite, index), rest, member)
    return b.with_member(composite, index, member)


def _shuffle(b: LLVMBuilder, op: composites.VectorShuffleOp) -> SSAValue:
    # Any component will do for an undefined one, and LLVM's own would be poison.
    picks = [max(component, 0) for component in words(op.components)]
    if op.x.type == op.y.type:
        mask = DenseArrayBase.from_list(i32, picks)
        return b.emit("shufflevector", [op.x, op.y], op.result.type, mask=mask)
    lanes = b.lanes(op.x) + b.lanes(op.y)
    return b.aggregate(op.result.type, [lanes[pick] for pick in picks])


@dataclass(frozen=True)
class LowerValues(RewritePattern):
    """Expects the op's operands and result to have their LLVM types already."""

    symbols: Symbols

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (result := self._value(op, LLVMBuilder(rewriter.insert))) is not None:
            rewriter.replace(op, (), [result])

    def _value(self, op: Operation, b: LLVMBuilder) -> SSAValue | None:
        match op:
            case constants.ConstantOp(value=value) | spec_constants.ReferenceOfOp(spec_const=value):
                return b.constant_from(op.result.type, scalars_of(value, self.symbols))
            case constants.UndefOp():
                return b.emit("mlir.undef", [], op.result.type)
            case composites.CompositeExtractOp():
                member = op.composite
                for index in words(op.indices):
                    member = b.member(member, index)
                return member
            case composites.CompositeInsertOp():
                return _insert(b, op.composite, words(op.indices), op.object)
            case composites.VectorShuffleOp():
                return _shuffle(b, op)
            case ValueOp():
                name = op.name.removeprefix("spirv.")
                if name in _TYPED:
                    return _TYPED[name](b, op.results[0].type, *op.operands)
                return FORMULAS[name](b, *op.operands)
            case _:
                return None
