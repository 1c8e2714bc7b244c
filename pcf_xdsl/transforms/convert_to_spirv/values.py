"""Values that SPIR-V lacks. They exist only during the conversion, and hold values that it has."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects import llvm
from xdsl.dialects.builtin import AnyFloat, IntegerType, bf16, f16, f32, f64, i1, i8, i16, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.builders.llvm.ops import Index
from pcf_xdsl.builders.llvm.types import PTR, is_vector, member_types, row_width
from pcf_xdsl.support.diagnostics import Unsupported

NATIVE = frozenset[Attribute]((i1, i8, i16, i32, i64, f16, f32, f64))


class _Virtual(SSAValue):
    @property
    def owner(self) -> Operation:
        raise Unsupported(f"uses a value of {self.type} in a way that a kernel cannot")


class Bundle(_Virtual):
    """A vector or an array of them, as its members. A GPU's lanes are invocations anyway."""

    def __init__(self, type: Attribute, members: Sequence[SSAValue]) -> None:
        super().__init__(type)
        self.members = tuple(members)


class Held(_Virtual):
    """A bf16 in an f32, or an integer of an odd width in a wider one, extended with zeros."""

    def __init__(self, type: Attribute, value: SSAValue) -> None:
        super().__init__(type)
        self.value = value


@dataclass(eq=False)
class Root:
    """Memory that becomes one variable: an array of cells."""

    number: int
    name: str
    storage_class: str
    size: int | None = None
    """In bytes; None for a buffer."""
    binding: int | None = None
    content: bytes | None = None
    cell: Attribute | None = None
    """The type of the narrowest access, once there is one."""
    is_read: bool = False
    is_written: bool = False


class Pointer(_Virtual):
    """`start` bytes and `count` times `unit` bytes into the root whose number is `tag`.

    A SPIR-V pointer cannot be chosen at run time, so an access tests the tag for each of `roots`.
    """

    def __init__(
        self, roots: Sequence[Root], tag: Index, start: Index = 0, count: Index = 0, unit: int = 1
    ) -> None:
        super().__init__(PTR)
        self.roots, self.tag = tuple(roots), tag
        self.start, self.count, self.unit = start, count, unit


@dataclass
class Knowledge:
    """What earlier attempts at a kernel have found out."""

    roots: dict[object, Root] = field(default_factory=dict[object, Root])
    joined: dict[object, dict[Root, None]] = field(default_factory=dict[object, dict[Root, None]])
    """The roots of the pointers that meet at a place."""


class Retry(Exception):
    """Ops were built on a guess that has turned out wrong. The `Knowledge` is now better."""


def is_bundled(type: Attribute) -> bool:
    return is_vector(type) or isinstance(type, llvm.LLVMArrayType)


def members_of(value: SSAValue) -> Sequence[SSAValue]:
    return value.members if isinstance(value, Bundle) else (value,)


def as_pointer(value: SSAValue) -> Pointer:
    if not isinstance(value, Pointer):
        raise Unsupported("uses a pointer that a kernel cannot follow; use a ranked memref")
    return value


def bits_in(type: Attribute) -> int:
    if isa(type, IntegerType | AnyFloat) and type.bitwidth <= 64:
        return type.bitwidth
    if type == PTR or isinstance(type, llvm.LLVMStructType):
        raise Unsupported("needs a memref in memory or of unknown rank; pass ranked memrefs around")
    raise Unsupported(f"uses {type}, which SPIR-V lacks; use numbers of at most 64 bits")


def carrier_of(type: Attribute) -> Attribute:
    """The type of SPIR-V that holds a scalar."""
    if type in NATIVE:
        return type
    return f32 if type == bf16 else i32 if bits_in(type) < 32 else i64


def bytes_in(type: Attribute) -> int:
    """In memory, where a bool takes a byte and a row is padded to a power of two, as on the CPU."""
    if isinstance(type, llvm.LLVMArrayType):
        return type.size.data * bytes_in(type.type)
    if is_vector(type):
        return bytes_in(member_types(type)[0]) << (row_width(type) - 1).bit_length()
    return 1 << (-(-bits_in(type) // 8) - 1).bit_length()
