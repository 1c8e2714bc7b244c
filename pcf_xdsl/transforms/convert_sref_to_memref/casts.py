"""The common type of two memrefs, and the casts that lead to it."""

from xdsl.builder import Builder
from xdsl.dialects import memref
from xdsl.dialects.builtin import MemRefType, NoneAttr, StridedLayoutAttr
from xdsl.ir import Attribute, Operation, SSAValue

from pcf_xdsl.support.diagnostics import OpError

Buffer = MemRefType[Attribute]


def layout_of(buffer: Buffer) -> tuple[int | None, ...]:
    """The offset and then the strides, with None for what is dynamic."""
    return buffer.get_offset(), *(buffer.get_strides() or ())


def check_strided(op: Operation, buffer: Buffer) -> None:
    if not isinstance(buffer.layout, NoneAttr | StridedLayoutAttr):
        raise OpError(op, f"needs a strided layout to take slices of {buffer}; write strided<...>")


def common_type(a: Buffer, b: Buffer) -> Buffer:
    """The type that keeps all that `a` and `b` agree on."""
    space = a.memory_space if a.memory_space == b.memory_space else NoneAttr()
    layout = a.layout
    if layout != b.layout:
        pairs = zip(layout_of(a), layout_of(b), strict=True)
        offset, *strides = (x if x == y else None for x, y in pairs)
        layout = StridedLayoutAttr(strides, offset)
    return MemRefType(a.element_type, a.shape, layout, space)


def cast_to(builder: Builder, value: SSAValue, wanted: Buffer) -> SSAValue:
    given = SSAValue.get(value, type=Buffer).type
    if given.memory_space != wanted.memory_space:
        given = MemRefType(given.element_type, given.shape, given.layout, wanted.memory_space)
        value = builder.insert(memref.MemorySpaceCastOp(value, given)).dest
    return value if given == wanted else builder.insert(memref.CastOp.get(value, wanted)).dest
