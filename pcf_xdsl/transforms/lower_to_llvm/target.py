"""What the lowering has to know about the machine."""

from collections.abc import Generator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property

from xdsl.dialects import llvm
from xdsl.dialects.builtin import IntAttr, IntegerType
from xdsl.ir import Attribute

from pcf_xdsl.builders.llvm.types import PTR


@dataclass(frozen=True)
class Target:
    """The width of `index`, and the LLVM address space of each memory space of a memref.

    The default describes the host.

    Args:
        index_bits: 16, 32 or 64.
        address_spaces: A memory space that is not listed is address space 0.

    Raises:
        ValueError: `index_bits` is another number.

    Example:
        >>> from xdsl.dialects.builtin import StringAttr
        >>> target = Target(index_bits=32, address_spaces={StringAttr("shared"): 3})
    """

    index_bits: int = 64
    address_spaces: Mapping[Attribute, int] = field(default_factory=dict[Attribute, int])

    def __post_init__(self) -> None:
        if self.index_bits not in (16, 32, 64):
            raise ValueError(f"an index has 16, 32 or 64 bits, not {self.index_bits}")

    @cached_property
    def index_type(self) -> IntegerType:
        return IntegerType(self.index_bits)

    def address_space(self, memory_space: Attribute) -> int:
        return self.address_spaces.get(memory_space, 0) if self.address_spaces else 0

    def pointer_type(self, memory_space: Attribute) -> llvm.LLVMPointerType:
        number = self.address_space(memory_space)
        return llvm.LLVMPointerType(IntAttr(number)) if number else PTR


HOST = Target()
# Every conversion of a type depends on it, so it is not passed to each.
_CURRENT = ContextVar("target", default=HOST)


def current_target() -> Target:
    return _CURRENT.get()


@contextmanager
def lowering_to(target: Target) -> Generator[None]:
    token = _CURRENT.set(target)
    try:
        yield
    finally:
        _CURRENT.reset(token)
