"""The frame of a call: a slot of 8 bytes for each scalar of the arguments, then of the result.

An entry function moves between the frame and the compiled function, so that no C calling
convention has to agree with LLVM's on vectors, structs or f16.
"""

from collections.abc import Iterator
from itertools import count

from xdsl.builder import Builder
from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    DenseArrayBase,
    IntegerAttr,
    IntegerType,
    VectorType,
    bf16,
    f16,
    f32,
    f64,
    i16,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions.llvm import create
from pcf_xdsl.native.export.constants import members

_POINTER = llvm.LLVMPointerType()


def slot_format(type: Attribute) -> str:
    """The `struct` codes of the slots for an LLVM type. A 16-bit float travels as its bits."""
    if isinstance(type, llvm.LLVMVoidType):
        return ""
    inner = members(type)
    if inner is not None:
        return "".join(map(slot_format, inner))
    return "d" if type in (f32, f64) else "Q" if isinstance(type, llvm.LLVMPointerType) else "q"


def _conversions(type: Attribute) -> list[tuple[str, Attribute, str]]:
    """The steps from a slot to a scalar of `type`: the cast there, the type, and the cast back."""
    if type == f32:
        return [("fptrunc", f32, "fpext")]
    if type in (f16, bf16):
        return [("trunc", i16, "zext"), ("bitcast", type, "bitcast")]
    if isinstance(type, IntegerType) and type.bitwidth < 64:
        return [("trunc", type, "zext")]
    return []


def _slot_type(type: Attribute) -> Attribute:
    return {"d": f64, "q": i64}.get(slot_format(type), type)


class _Entry:
    def __init__(self) -> None:
        self.block = Block(arg_types=[_POINTER])
        self._builder = Builder(InsertPoint.at_end(self.block))
        self._slots: Iterator[int] = count()

    def add(self, op: Operation) -> SSAValue:
        return self._builder.insert(op).results[0]

    def _next_slot(self) -> SSAValue:
        return self.add(llvm.GEPOp(self.block.args[0], [next(self._slots)], i64))

    def _lane(self, index: int) -> SSAValue:
        return self.add(llvm.ConstantOp(IntegerAttr(index, i64), i64))

    def read(self, type: Attribute) -> SSAValue:
        inner = members(type)
        if inner is None:
            value = self.add(llvm.LoadOp(self._next_slot(), _slot_type(type)))
            for cast, step, _ in _conversions(type):
                value = self.add(create(cast, [value], step))
            return value
        whole = self.add(llvm.UndefOp(type))
        for index, member in enumerate(inner):
            part = self.read(member)
            if isinstance(type, VectorType):
                whole = self.add(llvm.InsertElementOp(whole, part, self._lane(index)))
            else:
                position = DenseArrayBase.from_list(i64, [index])
                whole = self.add(llvm.InsertValueOp(position, whole, part))
        return whole

    def write(self, value: SSAValue) -> None:
        inner = members(value.type)
        if inner is None:
            steps = _conversions(value.type)
            sources = [_slot_type(value.type), *(step for _, step, _ in steps)]
            for (_, _, cast), source in reversed(list(zip(steps, sources, strict=False))):
                value = self.add(create(cast, [value], source))
            self.block.add_op(llvm.StoreOp(value, self._next_slot()))
        for index, member in enumerate(inner or ()):
            if isa(value.type, VectorType):
                self.write(self.add(create("extractelement", [value, self._lane(index)], member)))
            else:
                position = DenseArrayBase.from_list(i64, [index])
                self.write(self.add(llvm.ExtractValueOp(position, value, member)))


def entry_function(name: str, function: llvm.FuncOp) -> llvm.FuncOp:
    """`@name(%frame)`, which calls `function`."""
    entry, type = _Entry(), function.function_type
    arguments = [entry.read(input) for input in type.inputs]
    output = None if isinstance(type.output, llvm.LLVMVoidType) else type.output
    call = llvm.CallOp(
        function.sym_name, *arguments, return_type=output, calling_convention=function.CConv
    )
    entry.block.add_op(call)
    for result in call.results:
        entry.write(result)
    entry.block.add_op(llvm.ReturnOp())
    external = llvm.LinkageAttr("external")
    return llvm.FuncOp(name, llvm.LLVMFunctionType([_POINTER]), external, body=Region(entry.block))
