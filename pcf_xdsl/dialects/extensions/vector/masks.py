"""Masks, and the op that applies one to another op."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import vector
from xdsl.dialects.builtin import I1, I64, DenseArrayBase, VectorType
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, Operation
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    lazy_traits_def,
    operand_def,
    opt_operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsTerminator, Pure
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects.extensions._stand_in import StandIn, stand_in_definition
from pcf_xdsl.dialects.extensions.vector.common import shape, verify_shape
from pcf_xdsl.dialects.extensions.vector.memory import GatherOp
from pcf_xdsl.dialects.extensions.vector.reductions import (
    ContractOp,
    MultiReductionOp,
    OuterProductOp,
)
from pcf_xdsl.dialects.extensions.vector.transfers import transfer_mask_shape
from pcf_xdsl.support.syntax import parse_arrow_types


@stand_in_definition
class CreateMaskOp(StandIn, vector.CreateMaskOp):
    """A mask of no dimensions has one size."""

    def fits_stock(self) -> bool:
        return len(self.operands) != 1 or any(map(shape, self.results))

    def verify_(self) -> None:
        if self.fits_stock():
            super().verify_()


@irdl_op_definition
class ConstantMaskOp(IRDLOperation):
    """True in a box of the given sizes at the origin.

    Example:
        ```mlir
        %k = vector.constant_mask [1] : vector<2xi1>
        ```
    """

    name = "vector.constant_mask"

    result = result_def(VectorType[I1])
    mask_dim_sizes = prop_def(DenseArrayBase[I64])

    traits = traits_def(Pure())
    assembly_format = "$mask_dim_sizes attr-dict `:` type($result)"

    def verify_(self) -> None:
        sizes, limits = self.mask_dim_sizes.get_values(), shape(self.result) or (1,)
        pairs = zip(sizes, limits, strict=False)
        if len(sizes) != len(limits) or not all(0 <= size <= limit for size, limit in pairs):
            raise VerifyException(f"expected a size from 0 up to each of {list(limits)}")


@irdl_op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    """Gives the results of a `vector.mask`.

    Example:
        ```mlir
        vector.yield %0 : vector<2xf32>
        ```
    """

    name = "vector.yield"

    traits = lazy_traits_def(lambda: (HasParent(MaskOp), IsTerminator(), Pure()))


def _mask_shape(op: Operation) -> Sequence[int]:
    match op:
        case vector.TransferReadOp() | vector.TransferWriteOp():
            return transfer_mask_shape(op)
        case ContractOp():
            return op.loop_sizes()
        case vector.ReductionOp() | MultiReductionOp():
            return shape(op.operands[0])
        case GatherOp() | OuterProductOp():
            return shape(op.result)
        case _:
            raise VerifyException(
                f"'{op.name}' cannot be masked; only a transfer, gather, reduction, "
                "multi_reduction, contract or outerproduct can"
            )


@irdl_op_definition
class MaskOp(IRDLOperation):
    """Runs one op on just the lanes, or points of its loops, where `mask` is true.

    The other lanes of a vector that is read come from `passthru`.

    Example:
        ```mlir
        %0 = vector.mask %k, %w {
          %1 = vector.transfer_read %b[%i], %x : memref<8xf32>, vector<2xf32>
          vector.yield %1 : vector<2xf32>
        } : vector<2xi1> -> (vector<2xf32>)
        ```
    """

    name = "vector.mask"

    mask = operand_def(VectorType[I1])
    passthru = opt_operand_def()
    outputs = var_result_def()
    body = region_def("single_block")

    @property
    def masked(self) -> Operation | None:
        """The op, unless the region only yields."""
        first = self.body.block.first_op
        return None if isinstance(first, YieldOp) else first

    def verify_(self) -> None:
        block, masked = self.body.block, self.masked
        if block.args or len(block.ops) > 2 or not isinstance(last := block.last_op, YieldOp):
            raise VerifyException("expected at most one op to mask, and then a vector.yield")
        if last.operand_types != self.result_types:
            raise VerifyException("expected the region to yield the result types")
        if masked is not None:
            if tuple(last.operands) != masked.results:
                raise VerifyException("expected the region to yield the results of the masked op")
            masked.verify()
            if shape(self.mask) or tuple(_mask_shape(masked)) != (1,):
                verify_shape("a mask", self.mask, _mask_shape(masked))
        if self.passthru is not None:
            if not isinstance(masked, vector.TransferReadOp | GatherOp | None):
                raise VerifyException(f"'{masked.name}' takes no passthru value")
            if self.result_types != (self.passthru.type,):
                raise VerifyException("expected one result, of the passthru value's type")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        mask = parser.parse_unresolved_operand()
        others = (
            [parser.parse_unresolved_operand()] if parser.parse_optional_punctuation(",") else []
        )
        body = parser.parse_region()
        if not body.blocks:
            body.add_block(Block())
        block = body.blocks[0]
        if not isinstance(last := block.last_op, YieldOp):
            block.add_op(YieldOp(*(last.results if last else ())))
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        mask_type, types = parser.parse_type(), parse_arrow_types(parser)
        operand_types = [mask_type, *types[: len(others)]]
        operands = parser.resolve_operands([mask, *others], operand_types, parser.pos)
        return cls.create(
            operands=operands, result_types=types, attributes=attributes, regions=[body]
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_ssa_value)
        printer.print_string(" ")
        printer.print_region(self.body)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.mask.type)
        if self.results:
            printer.print_string(" -> ")
            with printer.in_parens():
                printer.print_list(self.result_types, printer.print_attribute)


def mask_around(op: Operation) -> MaskOp | None:
    parent = op.parent_op()
    return parent if isinstance(parent, MaskOp) else None


ADDED = (ConstantMaskOp, MaskOp, YieldOp)
