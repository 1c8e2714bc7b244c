"""What our structured ops share: their operand syntax, their checks and their tie to xDSL's."""

from abc import ABC
from collections.abc import Iterable, Sequence
from typing import cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    ArrayAttr,
    MemRefType,
    TensorType,
    VectorType,
)
from xdsl.dialects.linalg import Linalg
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.dialects.linalg.ops import YieldOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions._stand_in import StandIn
from pcf_xdsl.support.syntax import parse_typed_values, print_typed_values

STOCK = {op.name: cast(type[IRDLOperation], op) for op in Linalg.operations}
"""xDSL's own linalg ops, by name."""

SEGMENTS = "operandSegmentSizes"

_Shaped = TensorType[Attribute] | MemRefType[Attribute]


def is_shaped(type: Attribute) -> bool:
    # Not `isa`, which would take a third of the time of `pcf-parallelize`.
    return isinstance(type, (TensorType, MemRefType))


def element_type(value: SSAValue) -> Attribute:
    """The type of the elements of a tensor or memref; any other value is its own element."""
    type = value.type
    return cast(_Shaped, type).element_type if is_shaped(type) else type


def shape_of(value: SSAValue) -> tuple[int, ...]:
    type = value.type
    return cast(_Shaped, type).get_shape() if is_shaped(type) else ()


def result_types_for(outputs: Sequence[SSAValue]) -> list[Attribute]:
    return [output.type for output in outputs if isa(output.type, TensorType)]


def map_of(num_loops: int, dims: Iterable[int]) -> AffineMap:
    """The indexing map that takes the loops `dims`, in that order."""
    return AffineMap(num_loops, 0, tuple(AffineDimExpr(dim) for dim in dims))


def plain_dims(map: AffineMap) -> list[int] | None:
    """The loop of each result, if `map` only picks loops, and none twice."""
    dims = [result.position for result in map.results if isinstance(result, AffineDimExpr)]
    return dims if len(set(dims)) == len(map.results) else None


def maps_attr(maps: Iterable[AffineMap]) -> ArrayAttr[AffineMapAttr]:
    return ArrayAttr(AffineMapAttr(map) for map in maps)


def reducing_iterators(output: AffineMap) -> ArrayAttr[IteratorTypeAttr]:
    """A reduction for each loop that `output` lacks, and parallel loops for the rest."""
    used = output.used_dims()
    return ArrayAttr(
        IteratorTypeAttr(IteratorType.PARALLEL if dim in used else IteratorType.REDUCTION)
        for dim in range(output.num_dims)
    )


def parse_operands(parser: Parser, keyword: str) -> Sequence[SSAValue]:
    """Nothing, or `keyword(%a, %b : type, type)`."""
    if not parser.parse_optional_keyword(keyword):
        return []
    parser.parse_punctuation("(")
    if parser.parse_optional_punctuation(")"):
        return []
    values = parse_typed_values(parser)
    parser.parse_punctuation(")")
    return values


def print_operands(printer: Printer, op: LinalgStructuredOperation) -> None:
    for keyword, values in (("ins", op.inputs), ("outs", op.outputs)):
        if values:
            printer.print_string(f" {keyword}")
            with printer.in_parens():
                print_typed_values(printer, values)


def verify_results(op: Operation, outputs: Sequence[SSAValue]) -> None:
    if list(op.result_types) != (expected := result_types_for(outputs)):
        listed = ", ".join(map(str, expected))
        raise VerifyException(f"expected a result for each tensor in outs, of its type: ({listed})")


def verify_outputs(op: Operation, outputs: Sequence[SSAValue], body: Block) -> None:
    """Check the results and the yielded values, which xDSL does not."""
    verify_results(op, outputs)
    last, expected = body.last_op, [element_type(output) for output in outputs]
    if not isinstance(last, YieldOp) or list(last.operand_types) != expected:
        listed = ", ".join(map(str, expected))
        raise VerifyException(f"expected the body to yield an element of each output: ({listed})")


def verify_operands(operands: Sequence[SSAValue], maps: Sequence[AffineMap], body: Block) -> None:
    """Check ranks, elements and static sizes; xDSL skips the sizes when any is dynamic."""
    if not len(operands) == len(maps) == len(body.args):
        raise VerifyException("expected an indexing map and a body argument for each operand")
    for operand, map, arg in zip(operands, maps, body.args, strict=True):
        if len(shape_of(operand)) != len(map.results) or arg.type != element_type(operand):
            raise VerifyException(f"its indexing maps and body do not fit {operand.type}")
    sizes: dict[int, int] = {}
    for position, (operand, map) in enumerate(zip(operands, maps, strict=True)):
        for dim, (size, result) in enumerate(zip(shape_of(operand), map.results, strict=True)):
            if size == DYNAMIC_INDEX or not isinstance(result, AffineDimExpr):
                continue
            if (expected := sizes.setdefault(result.position, size)) != size:
                raise VerifyException(
                    f"expected dimension #{dim} of operand #{position} to be {expected}, "
                    f"but found {size}"
                )


class StructuredOp(StandIn, LinalgStructuredOperation, ABC):
    """A structured op of ours. The parser gives xDSL's class instead where that `fits_stock`."""

    @classmethod
    def stock(cls) -> type[IRDLOperation]:
        return STOCK[cls.name]

    def fits_stock(self) -> bool:
        return False

    def as_parsed(self) -> Operation:
        if self.name in STOCK and self.fits_stock():
            cast(object, self).__class__ = self.stock()
        return self

    def verify_(self) -> None:
        # MLIR takes a vector as one element, where xDSL would index it.
        if not any(isinstance(type, VectorType) for type in self.operand_types):
            LinalgStructuredOperation.verify_(self)
        maps = [map.data for map in self.get_indexing_maps()]
        verify_operands(self.operands, maps, self.body.block)
        verify_outputs(self, self.outputs, self.body.block)
