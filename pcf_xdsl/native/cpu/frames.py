"""The frame of a call: a slot of 8 bytes for each scalar of the arguments, then of the result.

An entry function moves between the frame and the compiled function, so that no C calling
convention has to agree with LLVM's on vectors, structs or f16.
"""

from collections.abc import Iterator
from itertools import count

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    IntegerType,
    UnknownLoc,
    bf16,
    f16,
    f32,
    f64,
    i16,
    i64,
)
from xdsl.ir import Attribute, SSAValue

from pcf_xdsl.builders.llvm import FunctionBuilder
from pcf_xdsl.builders.llvm.types import PTR
from pcf_xdsl.native.export.constants import members
from pcf_xdsl.transforms.lower_to_llvm.symbols import EXTERNAL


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


def _read(b: FunctionBuilder, slots: Iterator[SSAValue], type: Attribute) -> SSAValue:
    if (inner := members(type)) is not None:
        return b.aggregate(type, [_read(b, slots, member) for member in inner])
    value = b.load(next(slots), _slot_type(type))
    for cast, step, _ in _conversions(type):
        value = b.emit(cast, [value], step)
    return value


def _write(b: FunctionBuilder, slots: Iterator[SSAValue], value: SSAValue) -> None:
    if members(value.type) is not None:
        for member in b.members(value):
            _write(b, slots, member)
        return
    steps = _conversions(value.type)
    sources = [_slot_type(value.type), *(step for _, step, _ in steps)]
    for (_, _, cast), source in reversed(list(zip(steps, sources, strict=False))):
        value = b.emit(cast, [value], source)
    b.store(value, next(slots))


def entry_function(name: str, function: llvm.FuncOp) -> llvm.FuncOp:
    """`@name(%frame)`, which calls `function`."""
    b, type = FunctionBuilder([PTR], UnknownLoc()), function.function_type
    slots = (b.advance(b.entry.args[0], slot, i64) for slot in count())
    arguments = [_read(b, slots, input) for input in type.inputs]
    output = None if isinstance(type.output, llvm.LLVMVoidType) else type.output
    call = llvm.CallOp(
        function.sym_name.data, *arguments, return_type=output, calling_convention=function.CConv
    )
    for result in b.append(call).results:
        _write(b, slots, result)
    b.append(llvm.ReturnOp())
    return llvm.FuncOp(name, llvm.LLVMFunctionType([PTR]), EXTERNAL, body=b.finish())
