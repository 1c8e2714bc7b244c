"""The types of memrefs that meet or are sliced, and the casts between them."""

from collections.abc import Sequence
from functools import lru_cache

from xdsl.builder import Builder
from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, NoneAttr, StridedLayoutAttr
from xdsl.ir import Attribute, Operation, SSAValue

from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.mixed import Mixed

Buffer = MemRefType[Attribute]
_Static = tuple[int | None, ...]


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


def subview_type(
    whole: Buffer, offsets: Sequence[Mixed], sizes: Sequence[Mixed], strides: Sequence[Mixed]
) -> Buffer:
    """The type that MLIR expects. xDSL's inference differs where a stride is 0."""
    lists = (
        tuple(n if isinstance(n, int) else None for n in each) for each in (offsets, sizes, strides)
    )
    return _subview_type(whole, *lists)


@lru_cache(256)
def _subview_type(whole: Buffer, offsets: _Static, sizes: _Static, strides: _Static) -> Buffer:
    def times(factor: int | None, stride: int | None) -> int | None:
        if factor == 0 or stride == 0:
            return 0
        return factor * stride if isinstance(factor, int) and stride is not None else None

    base, *steps = layout_of(whole)
    terms = [base, *map(times, offsets, steps)]
    offset = None if None in terms else sum(filter(None, terms))
    layout = StridedLayoutAttr([*map(times, strides, steps)], offset)
    shape = [size if isinstance(size, int) else DYNAMIC_INDEX for size in sizes]
    return MemRefType(whole.element_type, shape, layout, whole.memory_space)


def cast_to(builder: Builder, value: SSAValue, wanted: Buffer) -> SSAValue:
    given = SSAValue.get(value, type=MemRefType).type
    if given is wanted:
        return value
    if given.memory_space != wanted.memory_space:
        given = MemRefType(given.element_type, given.shape, given.layout, wanted.memory_space)
        value = builder.insert(memref.MemorySpaceCastOp(value, given)).dest
    return value if given == wanted else builder.insert(memref.CastOp.get(value, wanted)).dest
