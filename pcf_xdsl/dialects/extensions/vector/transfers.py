"""xDSL's transfers, with the text that it reads wrongly."""

from typing import Any, cast

from xdsl.dialects import vector
from xdsl.dialects.builtin import AffineMapAttr, MemRefType, TensorType, VectorType, i1
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions._stand_in import StandIn
from pcf_xdsl.dialects.extensions.vector.common import shape
from pcf_xdsl.support.syntax import add_attributes, parse_indices, parse_types

Transfer = vector.TransferReadOp | vector.TransferWriteOp

_UNIT_MASK = VectorType(i1, [1])


def transferred(op: Transfer) -> SSAValue:
    """The vector that is read or written."""
    return op.result if isinstance(op, vector.TransferReadOp) else op.vector


def transfer_dimensions(op: Transfer) -> list[int | None]:
    """The dimension of the source that each one of the vector runs along; None for a broadcast."""
    results = op.permutation_map.data.results
    return [e.position if isinstance(e, AffineDimExpr) else None for e in results]


def transfer_mask_shape(op: Transfer) -> list[int]:
    """A mask's dimensions are in the source's order, and it has none for a broadcast."""
    pairs = zip(transfer_dimensions(op), shape(transferred(op)), strict=False)
    return [size for _, size in sorted((d, size) for d, size in pairs if d is not None)] or [1]


class _Transfer(StandIn):
    """Keeps the attributes that xDSL's parser drops, and has MLIR's mask for one element."""

    def fits_stock(self) -> bool:
        if _UNIT_MASK not in self.operand_types:
            return True
        try:
            self.get_irdl_definition().verify(self)
        except VerifyException:
            return True
        op = cast(Transfer, self)
        is_broadcast = all(d is None for d in transfer_dimensions(op))
        return op.mask is None or op.mask.type != _UNIT_MASK or not is_broadcast

    def verify_(self) -> None:
        if self.fits_stock():
            return super().verify_()
        op = cast(Transfer, self)
        source = op.source.type
        assert isa(source, MemRefType | TensorType)
        type, map = SSAValue.get(transferred(op), type=VectorType).type, op.permutation_map.data
        op.verify_op(op, source, type, None, None, map, op.in_bounds)
        op.verify_permutation_map(op, map)

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        is_read = issubclass(cls, vector.TransferReadOp)
        names = [parser.parse_unresolved_operand()]
        if not is_read:
            parser.parse_punctuation(",")
            names.append(parser.parse_unresolved_operand())
        indices = parse_indices(parser, parser.Delimiter.SQUARE)
        while len(names) < 3 and parser.parse_optional_punctuation(","):
            names.append(parser.parse_unresolved_operand())
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        start = parser.pos
        source, *rest = parse_types(parser)[:: 1 if is_read else -1]
        if not isa(source, MemRefType | TensorType):
            parser.raise_error("requires memref or ranked tensor type", start)
        if len(rest) != 1 or not isa(type := rest[0], VectorType):
            parser.raise_error("requires vector type", start)
        if not isinstance(attributes.get("permutation_map"), AffineMapAttr | None):
            parser.raise_error("expected permutation_map to be an affine map", start)
        given = names.pop() if len(names) == 3 else None
        resolve = vector.VectorTransferOperation.resolve_attrs
        _, map, in_bounds = resolve(parser, attributes, source, type, None, None, None, start)
        if given is None:
            mask = None
        elif any(isinstance(e, AffineDimExpr) for e in map.data.results):
            mask, _, _ = resolve(parser, attributes, source, type, start, start, given, start)
        else:
            mask = parser.resolve_operand(given, _UNIT_MASK)
        types = [source, source.element_type] if is_read else [type, source]
        first, second = parser.resolve_operands(names, types, start)
        op = cls.build(
            operands=[first, indices, second, mask] if is_read else [first, second, indices, mask],
            result_types=[type if is_read else source if isa(source, TensorType) else None],
            properties={"in_bounds": in_bounds, "permutation_map": map},
        )
        return add_attributes(op, attributes)


class TransferReadOp(_Transfer, vector.TransferReadOp):
    pass


class TransferWriteOp(_Transfer, vector.TransferWriteOp):
    pass


STAND_INS = (TransferReadOp, TransferWriteOp)
