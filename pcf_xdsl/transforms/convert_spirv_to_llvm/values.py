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

from pcf_xdsl.dialects.spirv import composites, constants
from pcf_xdsl.dialects.spirv.family import ValueOp
from pcf_xdsl.dialects.spirv.structure import Symbols
from pcf_xdsl.dialects.spirv.syntax import words
from pcf_xdsl.transforms.convert_spirv_to_llvm.arithmetic import (
    FORMULAS,
    TYPED_FORMULAS,
    Formula,
    dot,
    scale,
)
from pcf_xdsl.transforms.convert_spirv_to_llvm.emitter import Emitter, member_types


def scalars_of(value: Attribute, symbols: Symbols) -> Iterator[float]:
    """The numbers in a constant, in order. A specialization constant has its default value."""
    if isinstance(value, SymbolRefAttr):
        op = constants.resolve_spec_constant(symbols, value)
        is_scalar = isinstance(op, constants.SpecConstantOp)
        yield from scalars_of(op.default_value if is_scalar else op.constituents, symbols)
    elif isa(value, ArrayAttr):
        for member in value:
            yield from scalars_of(member, symbols)
    elif isa(value, DenseIntOrFPElementsAttr):
        yield from cast("Sequence[float]", value.get_values())
    elif isa(value, IntegerAttr | FloatAttr):
        yield value.value.data


def _construct(emit: Emitter, type: Attribute, *parts: SSAValue) -> SSAValue:
    if isa(type, VectorType):
        return emit.compose(type, [lane for part in parts for lane in emit.lanes(part)])
    return emit.compose(type, parts)


def _extract_dynamic(emit: Emitter, type: Attribute, vector: SSAValue, index: SSAValue) -> SSAValue:
    return emit("freeze", emit("extractelement", vector, index, type=type))


def _insert_dynamic(emit: Emitter, _: Attribute, *operands: SSAValue) -> SSAValue:
    return emit("freeze", emit("insertelement", *operands))


def _matrix_by_scalar(emit: Emitter, type: Attribute, matrix: SSAValue, x: SSAValue) -> SSAValue:
    return emit.compose(type, [scale(emit, column, x) for column in emit.members(matrix)])


def _matrix_by_vector(emit: Emitter, _: Attribute, matrix: SSAValue, x: SSAValue) -> SSAValue:
    terms = zip(emit.members(matrix), emit.members(x), strict=True)
    return emit.fold("fadd", [scale(emit, column, factor) for column, factor in terms])


def _vector_by_matrix(emit: Emitter, type: Attribute, x: SSAValue, matrix: SSAValue) -> SSAValue:
    return emit.compose(type, [dot(emit, x, column) for column in emit.members(matrix)])


def _matrix_by_matrix(emit: Emitter, type: Attribute, x: SSAValue, y: SSAValue) -> SSAValue:
    return emit.compose(type, [_matrix_by_vector(emit, type, x, c) for c in emit.members(y)])


def _transpose(emit: Emitter, type: Attribute, matrix: SSAValue) -> SSAValue:
    rows = zip(*map(emit.members, emit.members(matrix)), strict=True)
    return emit.compose(type, [emit.compose(member_types(type)[0], row) for row in rows])


_TYPED: dict[str, Formula] = TYPED_FORMULAS | {
    "CompositeConstruct": _construct,
    "VectorExtractDynamic": _extract_dynamic,
    "VectorInsertDynamic": _insert_dynamic,
    "MatrixTimesScalar": _matrix_by_scalar,
    "MatrixTimesVector": _matrix_by_vector,
    "VectorTimesMatrix": _vector_by_matrix,
    "MatrixTimesMatrix": _matrix_by_matrix,
    "Transpose": _transpose,
}


def _insert(emit: Emitter, composite: SSAValue, path: Sequence[int], member: SSAValue) -> SSAValue:
    index, *rest = path
    if rest:
        member = _insert(emit, emit.extract(composite, index), rest, member)
    return emit.insert(composite, index, member)


def _shuffle(emit: Emitter, op: composites.VectorShuffleOp) -> SSAValue:
    # Any component will do for an undefined one, and LLVM's own would be poison.
    picks = [max(component, 0) for component in words(op.components)]
    if op.x.type == op.y.type:
        mask = DenseArrayBase.from_list(i32, picks)
        return emit("shufflevector", op.x, op.y, type=op.result.type, mask=mask)
    lanes = emit.lanes(op.x) + emit.lanes(op.y)
    return emit.compose(op.result.type, [lanes[pick] for pick in picks])


@dataclass(frozen=True)
class LowerValues(RewritePattern):
    """Expects the op's operands and result to have their LLVM types already."""

    symbols: Symbols

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (result := self._value(op, Emitter(rewriter))) is not None:
            rewriter.replace(op, (), [result])

    def _value(self, op: Operation, emit: Emitter) -> SSAValue | None:
        match op:
            case constants.ConstantOp(value=value) | constants.ReferenceOfOp(spec_const=value):
                return emit.constant_from(op.result.type, scalars_of(value, self.symbols))
            case constants.UndefOp():
                return emit("mlir.undef", type=op.result.type)
            case composites.CompositeExtractOp():
                member = op.composite
                for index in words(op.indices):
                    member = emit.extract(member, index)
                return member
            case composites.CompositeInsertOp():
                return _insert(emit, op.composite, words(op.indices), op.object)
            case composites.VectorShuffleOp():
                return _shuffle(emit, op)
            case ValueOp():
                name = op.name.removeprefix("spirv.")
                if name in _TYPED:
                    return _TYPED[name](emit, op.results[0].type, *op.operands)
                return FORMULAS[name](emit, *op.operands)
            case _:
                return None
