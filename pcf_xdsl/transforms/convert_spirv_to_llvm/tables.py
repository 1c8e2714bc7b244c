"""Constants as bytes: the initializers of globals, and lookup tables."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    AnyFloat,
    BoolAttr,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    TensorType,
    i1,
    i8,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from pcf_xdsl.builders.llvm import LLVMBuilder
from pcf_xdsl.builders.llvm.types import byte_array
from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.extensions.llvm import create
from pcf_xdsl.dialects.spirv.structure import Symbols
from pcf_xdsl.transforms.convert_spirv_to_llvm.memory import scalar_places
from pcf_xdsl.transforms.convert_spirv_to_llvm.types import POINTER, Layout, layout_of
from pcf_xdsl.transforms.convert_spirv_to_llvm.values import scalars_of

_MOST_STORES = 16


def bytes_of(layout: Layout, scalars: Iterator[float]) -> Attribute:
    """The value of a global that holds `scalars`, with zeros in the gaps."""
    data = bytearray(layout.size)
    for (at, scalar), number in zip(scalar_places(layout), scalars, strict=True):
        if isinstance(scalar.type, AnyFloat):
            raw = scalar.type.pack([number])
        else:
            bits = int(number) % (2 if scalar.type == i1 else 256**scalar.size)
            raw = bits.to_bytes(scalar.size, "little")
        data[at : at + scalar.size] = raw
    return DenseIntOrFPElementsAttr(TensorType(i8, [layout.size]), BytesAttr(bytes(data)))


def _is_own_variable(pointer: SSAValue) -> bool:
    """Whether it is a whole variable, whose gaps therefore belong to nothing else."""
    op = pointer.owner
    if isinstance(op, spirv.AddressOfOp):
        return op.pointer.type.storage_class.text == "Private"
    return isinstance(op, spirv.VariableOp)


@dataclass(frozen=True)
class CopyTable(RewritePattern):
    """A large constant that fills a variable becomes a copy from a constant global.

    glslang fills a variable with the whole of a table for each lookup. LLVM sees through the
    copy, and reads the one element from the global.
    """

    function: str
    symbols: Symbols
    globals: dict[Attribute, llvm.GlobalOp] = field(default_factory=dict[Attribute, llvm.GlobalOp])
    """By their bytes. The caller puts them into the module."""
    _numbers: Iterator[int] = field(default_factory=count)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, spirv.VariableOp) and op.initializer is not None:
            value = op.initializer
        elif isinstance(op, spirv.StoreOp) and op.memory_access is None:
            value = op.value
        else:
            return
        constant, layout = value.owner, layout_of(value.type)
        is_table = layout.scalars > _MOST_STORES and _is_own_variable(op.pointer)
        if not (is_table and isinstance(constant, spirv.ConstantOp)):
            return
        table = self._global(layout, constant.value)
        rewriter.insertion_point = InsertPoint.after(op)
        source = rewriter.insert(llvm.AddressOfOp(table.sym_name, POINTER)).result
        operands = [op.pointer, source, LLVMBuilder(rewriter.insert).value(layout.size)]
        rewriter.insert(create("intr.memcpy", operands, isVolatile=BoolAttr.from_bool(False)))
        if isinstance(op, spirv.VariableOp):
            op.operands = ()
        else:
            rewriter.erase(op)
        if value.first_use is None:
            rewriter.erase(constant)

    def _global(self, layout: Layout, value: Attribute) -> llvm.GlobalOp:
        data = bytes_of(layout, scalars_of(value, self.symbols))
        if data not in self.globals:
            names = (f"{self.function}.table{number}" for number in self._numbers)
            self.globals[data] = llvm.GlobalOp(
                byte_array(layout.size),
                next(name for name in names if name not in self.symbols),
                "private",
                constant=True,
                value=data,
                alignment=layout.boundary,
            )
        return self.globals[data]
