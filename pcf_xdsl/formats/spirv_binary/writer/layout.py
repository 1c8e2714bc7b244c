"""The offsets and strides of a buffer's type. What it does not declare is as in std430."""

from xdsl.ir import Attribute

from pcf_xdsl.dialects.spirv import ArrayType, MatrixType, RuntimeArrayType, StructType
from pcf_xdsl.dialects.spirv.arithmetic import width_of
from pcf_xdsl.dialects.spirv.constraints import NUMBERS
from pcf_xdsl.dialects.spirv.types import lanes_of, scalar_of, types_in
from pcf_xdsl.support.diagnostics import Unsupported

Decorations = dict[str, int]


def _round_up(size: int, boundary: int) -> int:
    return -(-size // boundary) * boundary


def _vector(scalar: Attribute, lanes: int) -> tuple[int, int]:
    size = width_of(scalar) // 8
    return size * lanes, size * (4 if lanes == 3 else lanes)


def _lines(matrix: MatrixType, member: Decorations) -> tuple[int, int, int]:
    """How many columns or rows lie one after another, and the size and stride of one."""
    count, lanes = matrix.count.data, lanes_of(matrix.element)
    if "RowMajor" in member:
        count, lanes = lanes, count
    size, boundary = _vector(scalar_of(matrix.element), lanes)
    return count, size, member.get("MatrixStride") or boundary


def _extent(type: Attribute, member: Decorations) -> tuple[int, int]:
    """The bytes up to the end of the last scalar, and the boundary that the type starts on."""
    if isinstance(type, StructType):
        extents = [_extent(each, type.decorations_of(i)) for i, each in enumerate(type.members)]
        ends = (at + size for at, (size, _) in zip(offsets_of(type), extents, strict=True))
        return max(ends, default=0), max((boundary for _, boundary in extents), default=1)
    if isinstance(type, ArrayType | RuntimeArrayType):
        size, boundary = _extent(type.element, member)
        if not type.stride.data and stride_of(type) != _round_up(size, boundary):
            raise Unsupported(f"needs a stride on {type}, since its matrices have a layout")
        count = type.count.data if isinstance(type, ArrayType) else 0
        return count and (count - 1) * stride_of(type) + size, boundary
    if isinstance(type, MatrixType):
        count, size, stride = _lines(type, member)
        return (count - 1) * stride + size, _extent(type.element, {})[1]
    if not NUMBERS.holds(type):
        raise Unsupported(f"holds a {type}, which has no size in a buffer; use an integer")
    return _vector(scalar_of(type), lanes_of(type))


def stride_of(array: ArrayType | RuntimeArrayType) -> int:
    return array.stride.data or _round_up(*_extent(array.element, {}))


def offsets_of(struct: StructType) -> list[int]:
    offsets: list[int] = []
    end = 0
    for index, type in enumerate(struct.members):
        size, boundary = _extent(type, struct.decorations_of(index))
        offsets.append(
            struct.offsets.data[index].data if struct.offsets else _round_up(end, boundary)
        )
        end = offsets[-1] + (size if NUMBERS.holds(type) else _round_up(size, boundary))
    return offsets


def matrix_layout(type: Attribute, member: Decorations) -> Decorations:
    """What a struct must say of a member that is a matrix, or an array of them."""
    for inner in types_in(type):
        if isinstance(inner, MatrixType):
            order = "RowMajor" if "RowMajor" in member else "ColMajor"
            return {order: 0, "MatrixStride": _lines(inner, member)[2]}
        if isinstance(inner, StructType):
            break
    return {}
