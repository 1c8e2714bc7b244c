"""The LLVM type of a SPIR-V value, and where its parts lie in memory.

The two are kept apart. A value is an ordinary LLVM struct, array or vector with no padding, and
memory is addressed in bytes, so any offsets and strides can be honoured.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from xdsl.dialects import llvm
from xdsl.dialects.builtin import IntAttr, IntegerType, VectorType, i1
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.arithmetic import width_of
from pcf_xdsl.dialects.spirv.constraints import FLOAT, SCALAR, VECTOR
from pcf_xdsl.dialects.spirv.types import lanes_of, scalar_of
from pcf_xdsl.support.diagnostics import Unsupported

POINTER = llvm.LLVMPointerType()
MAX_SCALARS = 2**14
"""The most scalars in one value. Each is an op of its own when the value is loaded or stored."""


@lru_cache(maxsize=1024)
def value_type(type: Attribute) -> Attribute:
    if type == POINTER:
        return POINTER
    if isinstance(type, spirv.PointerType):
        if type.storage_class.text == "PhysicalStorageBuffer":
            raise Unsupported(f"has the type {type}, but physical pointers are not supported")
        layout_of(type.pointee)
        return POINTER
    layout = layout_of(type)
    if layout.open_ended:
        raise Unsupported(f"has a value of type {type}, which has no size; index into it instead")
    if layout.scalars > MAX_SCALARS:
        raise Unsupported(
            f"has a value of type {type}, which holds more than {MAX_SCALARS} scalars; "
            "index into it instead"
        )
    return layout.type


@dataclass(frozen=True)
class Layout:
    """A scalar, a struct (`members`), or a vector, matrix or array (`element`)."""

    type: Attribute
    """The LLVM type of the value."""
    size: int
    """The bytes up to the end of the last scalar. A runtime array has none."""
    alignment: int
    """That of the widest scalar, which is all that an access assumes."""
    members: tuple[tuple[int, Layout], ...] | None = None
    element: Layout | None = None
    stride: int = 0
    count: int = 0

    @property
    def open_ended(self) -> bool:
        if self.element is not None:
            return self.count == 0
        return any(member.open_ended for _, member in self.members or ())

    @property
    def scalars(self) -> int:
        if self.element is not None:
            return self.count * self.element.scalars
        return 1 if self.members is None else sum(part.scalars for _, part in self.members)

    @property
    def has_bool(self) -> bool:
        if self.element is not None:
            return self.element.has_bool
        return self.type == i1 or any(member.has_bool for _, member in self.members or ())

    @property
    def is_one_access(self) -> bool:
        """Whether it is a scalar, or a vector with no gaps."""
        if self.element is None:
            return self.members is None
        return isinstance(self.type, VectorType) and self.stride == self.element.size

    @property
    def parts(self) -> tuple[tuple[int, Layout], ...]:
        """The offset and layout of each member or element."""
        if self.element is None:
            return self.members or ()
        return tuple((index * self.stride, self.element) for index in range(self.count))

    @property
    def boundary(self) -> int:
        """What std430 aligns it to. That rule places whatever has no offset or stride."""
        if self.element is None:
            return max((part.boundary for _, part in self.members or ()), default=self.alignment)
        if isinstance(self.type, VectorType):
            return self.element.size * (4 if self.count == 3 else self.count)
        return self.element.boundary


def round_up(size: int, boundary: int) -> int:
    return -(-size // boundary) * boundary


def _repeated(element: Layout, count: int, stride: int, as_vector: bool = False) -> Layout:
    stride = stride or round_up(element.size, element.boundary)
    if element.open_ended:
        raise Unsupported("has an array of runtime arrays, or of buffers, which is not supported")
    if stride % element.alignment:
        raise Unsupported(f"has a stride of {stride} bytes, which misaligns {element.type}")
    array = llvm.LLVMArrayType(IntAttr(count), element.type)
    type = VectorType(element.type, [count]) if as_vector else array
    size = (count - 1) * stride + element.size if count else 0
    return Layout(type, size, element.alignment, element=element, stride=stride, count=count)


def _matrix(type: spirv.MatrixType, stride: int, row_major: bool) -> Layout:
    scalar, rows, columns = layout_of(scalar_of(type.element)), lanes_of(type.element), type.count
    line = _repeated(scalar, columns.data if row_major else rows, 0, as_vector=True)
    if 0 < stride < line.size:
        raise Unsupported(f"has a MatrixStride of {stride} bytes, which is too small for {type}")
    if not row_major:
        return _repeated(line, columns.data, stride)
    column = _repeated(scalar, rows, stride or line.boundary, as_vector=True)
    return _repeated(column, columns.data, scalar.size)


def _struct(type: spirv.StructType) -> Layout:
    members: list[tuple[int, Layout]] = []
    end = 0
    for index, member in enumerate(type.members):
        decorations = type.decorations_of(index)
        layout = layout_of(member, decorations.get("MatrixStride", 0), "RowMajor" in decorations)
        offset = type.offsets.data[index].data if type.offsets else round_up(end, layout.boundary)
        if offset % layout.alignment:
            raise Unsupported(f"has a member {member} at the misaligned offset {offset}")
        padded = layout.size if layout.is_one_access else round_up(layout.size, layout.boundary)
        end = offset + padded
        members.append((offset, layout))
    return Layout(
        llvm.LLVMStructType.from_type_list([layout.type for _, layout in members]),
        max((offset + layout.size for offset, layout in members), default=0),
        max((layout.alignment for _, layout in members), default=1),
        members=tuple(members),
    )


@lru_cache(maxsize=1024)
def layout_of(type: Attribute, matrix_stride: int = 0, row_major: bool = False) -> Layout:
    """The last two are decorations of the struct member that holds the type. A bool is a byte."""
    if SCALAR.holds(type):
        size = max(1, width_of(type) // 8)
        return Layout(type if FLOAT.holds(type) else IntegerType(width_of(type)), size, size)
    if isa(type, VectorType) and VECTOR.holds(type):
        return _repeated(layout_of(type.element_type), lanes_of(type), 0, as_vector=True)
    if isinstance(type, spirv.PointerType):
        return Layout(value_type(type), 8, 8)
    if isinstance(type, spirv.MatrixType):
        return _matrix(type, matrix_stride, row_major)
    if isinstance(type, spirv.StructType):
        return _struct(type)
    if isinstance(type, spirv.ArrayType | spirv.RuntimeArrayType):
        element = layout_of(type.element, matrix_stride, row_major)
        if 0 < type.stride.data < element.size:
            raise Unsupported(f"has the type {type}, whose stride is smaller than its elements")
        count = type.count.data if isinstance(type, spirv.ArrayType) else 0
        return _repeated(element, count, type.stride.data)
    feature = "images are" if "image" in type.name else "it is"
    raise Unsupported(f"uses the type {type}, but {feature} not supported")
