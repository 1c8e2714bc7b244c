"""The ops of memref and affine that start and await a transfer, as MLIR writes them.

Their operands are one list, which the ranks and maps divide. They print in generic form.
"""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple, Self

from xdsl.dialects import memref
from xdsl.dialects.builtin import AffineMapAttr, IndexType, IntegerAttr, MemRefType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import IRDLOperation, irdl_op_definition, var_operand_def
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions._shapes import verify_indices, verify_same_element
from pcf_xdsl.support.affine_syntax import parse_affine_subscripts
from pcf_xdsl.support.syntax import parse_indices, parse_types, parse_value

_COUNT = "count"
_PARTS = {
    "memref.dma_start": ("src", "dst", _COUNT, "tag"),
    "affine.dma_start": ("src", "dst", "tag", _COUNT),
    "affine.dma_wait": ("tag", _COUNT),
}


class Place(NamedTuple):
    """The element of `buffer` whose indices `map` makes of `operands`."""

    buffer: SSAValue
    map: AffineMap
    operands: tuple[SSAValue, ...]


class Transfer(NamedTuple):
    """`size` adjacent elements, unless there are `runs`."""

    places: dict[str, Place]
    """By `src`, `dst` and `tag`."""
    size: SSAValue
    runs: tuple[SSAValue, ...]
    """Nothing, or the distance between runs of elements in the slower memory, and their length."""

    @property
    def source_is_slower(self) -> bool:
        """A faster memory space has a higher number."""
        types = (self.places[side].buffer.type for side in ("src", "dst"))
        spaces = (type.memory_space for type in types if isa(type, MemRefType))
        source, dest = (s.value.data if isinstance(s, IntegerAttr) else 0 for s in spaces)
        return source <= dest


def _take_place(op: Operation, part: str, operands: Iterator[SSAValue]) -> Place:
    buffer, given = next(operands, None), op.attributes.get(f"{part}_map")
    if buffer is None or not isa(buffer.type, MemRefType):
        raise VerifyException(f"expected a memref as its {part}")
    map = AffineMap.identity(buffer.type.get_num_dims())
    if op.name.startswith("affine.") and isinstance(given, AffineMapAttr):
        map = given.data
    verify_indices(map.results, buffer.type)
    inputs = tuple(islice(operands, map.num_dims + map.num_symbols))
    if [each.type for each in inputs] != [IndexType()] * (map.num_dims + map.num_symbols):
        raise VerifyException(f"expected the indices of its {part}")
    return Place(buffer, map, inputs)


def transfer_of(op: Operation) -> Transfer:
    operands, places, numbers = iter(op.operands), dict[str, Place](), list[SSAValue]()
    for part in _PARTS[op.name]:
        if part == _COUNT:
            numbers += islice(operands, 1)
        else:
            places[part] = _take_place(op, part, operands)
    numbers += operands
    if len(numbers) not in (1, 3) or any(number.type != IndexType() for number in numbers):
        raise VerifyException("expected a number of elements, and both or neither of the strides")
    return Transfer(places, numbers[0], tuple(numbers[1:]))


class DmaOp(IRDLOperation):
    arguments = var_operand_def()

    def __post_init__(self) -> None:
        # IREE has the maps as properties. It also reads them as attributes, as MLIR 22 has them.
        self.attributes.update(self.properties)
        self.properties.clear()
        super().__post_init__()

    def verify_(self) -> None:
        if "src" in (places := transfer_of(self).places):
            verify_same_element(places["src"].buffer.type, places["dst"].buffer.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        maps: dict[str, Attribute] = {}
        parts = iter(_PARTS[cls.name])

        def parse_part() -> list[Any]:
            if (part := next(parts, _COUNT)) == _COUNT:
                return [parse_value(parser, IndexType())]
            buffer = parser.parse_unresolved_operand()
            if cls.name.startswith("memref."):
                return [buffer, *parse_indices(parser, parser.Delimiter.SQUARE)]
            map, indices = parse_affine_subscripts(parser)
            maps[f"{part}_map"] = AffineMapAttr(map)
            return [buffer, *indices]

        groups = parser.parse_comma_separated_list(parser.Delimiter.NONE, parse_part)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        places = [group for group in groups if not isinstance(group[0], SSAValue)]
        buffers = parser.resolve_operands([p[0] for p in places], parse_types(parser), parser.pos)
        for place, buffer in zip(places, buffers, strict=True):
            place[0] = buffer
        return cls.create(operands=list(chain(*groups)), attributes=maps | attributes)


@irdl_op_definition
class DmaStartOp(DmaOp):
    """No subclass of xDSL's class, whose operands have no room for the strides."""

    name = "memref.dma_start"

    @classmethod
    def create(cls, **parts: Any) -> Any:
        if "operandSegmentSizes" in parts.get("attributes", {}):
            return memref.DmaStartOp.create(**parts)
        return super().create(**parts)


@irdl_op_definition
class AffineDmaStartOp(DmaOp):
    name = "affine.dma_start"


@irdl_op_definition
class AffineDmaWaitOp(DmaOp):
    name = "affine.dma_wait"
