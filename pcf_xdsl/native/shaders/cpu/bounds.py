"""Keeping a converted shader inside its memory.

The size of a runtime array is only known to the host, and a grid that is too large for its buffer
is the commonest mistake. Each pointer parameter gets a second one, its size in bytes, and each
access is checked against the variable that its address comes from. What is uninitialized becomes
zero, since LLVM may drop a check on an undefined index.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    BoolAttr,
    FileLineColLoc,
    IntAttr,
    StringAttr,
    SymbolRefAttr,
    i8,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue

from pcf_xdsl.builders.code import Code
from pcf_xdsl.builders.llvm import LLVMBuilder
from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.extensions.llvm import create
from pcf_xdsl.native.cpu.checks import MAX_STACK_BYTES, Checks
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import rewriter_at, walk
from pcf_xdsl.transforms.convert_spirv_to_llvm.host import host_function
from pcf_xdsl.transforms.convert_spirv_to_llvm.types import POINTER, layout_of

UNKNOWN_BUFFER = "cannot tell which buffer its pointer is in; use the variable itself"
_UNKNOWN_SIZE = 2**62
# The position of each op's address. What it moves is its result, or else its first operand.
_ACCESSES = {"llvm.load": 0, "llvm.store": 1, "llvm.atomicrmw": 0, "llvm.cmpxchg": 0}


def _bytes_in(type: Attribute) -> int:
    """Of the types that the conversion allocates, accesses and steps over."""
    if isinstance(type, llvm.LLVMArrayType):
        return type.size.data
    return 8 if type == POINTER else layout_of(type).size


class _Address(NamedTuple):
    root: SSAValue
    offset: int
    steps: Sequence[tuple[SSAValue, int]]
    """Each index that is not a constant, with its stride."""

    @classmethod
    def of(cls, pointer: SSAValue) -> "_Address":
        offset = 0
        steps: list[tuple[SSAValue, int]] = []
        while isinstance(step := pointer.owner, llvm.GEPOp):
            if not step.ssa_indices:
                offset += step.rawConstantIndices.get_values()[0] * _bytes_in(step.elem_type)
            else:
                steps.append((step.ssa_indices[0], _bytes_in(step.elem_type)))
            pointer = step.ptr
        return cls(pointer, offset, steps)

    def distance(self, b: LLVMBuilder) -> SSAValue:
        terms = [b.apply("mul", b.resize(index, i64, signed=True), by) for index, by in self.steps]
        return b.fold("add", [b.constant(self.offset, i64), *terms])


def clear(b: LLVMBuilder, pointer: SSAValue, size: int) -> None:
    operands = [pointer, b.constant(0, i8), b.constant(size, i64)]
    b.append(create("intr.memset", operands, isVolatile=BoolAttr.from_bool(False)))


class BoundsChecks(Checks):
    def __init__(self, source: spirv.ModuleOp) -> None:
        super().__init__()
        self._source = source
        self._origins: dict[Attribute, Operation] = {}
        self._stack_bytes = 0

    def traced_copy(self) -> spirv.ModuleOp:
        """A copy of the source in which each op's location is its number, for `at_source`."""
        copy = self._source.clone()
        for number, (op, original) in enumerate(zip(walk(copy), walk(self._source), strict=True)):
            op.location = FileLineColLoc(StringAttr(""), IntAttr(number), IntAttr(0))
            self._origins[op.location] = original
        return copy

    def at_source(self, error: OpError) -> OpError:
        """The error, at the SPIR-V op that its op came from."""
        return type(error)(self._origins.get(error.op.location, error.op), error.problem)

    def error(self, status: int) -> OpError:
        return self.at_source(super().error(status))

    def guard(self, functions: Sequence[llvm.FuncOp], names: Mapping[SSAValue, str]) -> None:
        """`names` describes the parameters that stand for global variables."""
        defined = {SymbolRefAttr(function.sym_name) for function in functions}
        for function in functions:
            entry = function.body.blocks[0]
            pointers = [argument for argument in entry.args if argument.type == POINTER]
            sizes: dict[SSAValue, SSAValue] = {
                pointer: entry.insert_arg(i64, len(entry.args)) for pointer in pointers
            }
            output = function.function_type.output
            function.function_type = llvm.LLVMFunctionType(entry.arg_types, output)
            for op in [op for block in function.body.blocks for op in block.ops]:
                if op.name in _ACCESSES:
                    self._guard_access(op, sizes, names)
                elif isinstance(op, llvm.CallOp) and op.callee is not None and op.callee in defined:
                    _pass_sizes(op, op.callee, sizes)
                elif host_function(op) == ["buffer_size"]:
                    self._give_size(op, sizes)
                elif isinstance(op, llvm.AllocaOp):
                    self._guard_variable(op)
                elif op.name == "llvm.mlir.undef":
                    rewriter_at(op).replace(op, llvm.ZeroOp(result_types=op.result_types))

    def _give_size(self, call: Operation, sizes: Mapping[SSAValue, SSAValue]) -> None:
        rewriter, address = rewriter_at(call), _Address.of(call.operands[0])
        b = LLVMBuilder(rewriter.insert)
        size = _size_of(address.root, sizes, b) or b.constant(_UNKNOWN_SIZE, i64)
        self.insist(b, b.compare("ult", size, _UNKNOWN_SIZE // 2), call, UNKNOWN_BUFFER)
        rewriter.replace(call, (), [b.apply("intr.usub.sat", size, address.distance(b))])

    def _guard_variable(self, op: llvm.AllocaOp) -> None:
        size = _bytes_in(op.elem_type)
        self._stack_bytes += size
        if self._stack_bytes > MAX_STACK_BYTES:
            problem = (
                f"brings the Function and Private variables to more than {MAX_STACK_BYTES} bytes, "
                "which is too much for the stack; use a buffer"
            )
            raise OpError(op, problem)
        clear(LLVMBuilder(Code.after(op).insert), op.res, size)

    def _guard_access(
        self, op: Operation, sizes: Mapping[SSAValue, SSAValue], names: Mapping[SSAValue, str]
    ) -> None:
        position = _ACCESSES[op.name]
        address = _Address.of(op.operands[position])
        is_load = op.name == "llvm.load"
        width = _bytes_in((op.results[0] if is_load else op.operands[1 - position]).type)
        local = address.root.owner
        known_size = _bytes_in(local.elem_type) if isinstance(local, llvm.AllocaOp) else 0
        if not address.steps and address.offset + width <= known_size:
            return
        rewriter = rewriter_at(op)
        b = LLVMBuilder(rewriter.insert)
        if (size := _size_of(address.root, sizes, b)) is not None:
            starts = b.apply("intr.usub.sat", size, width - 1)
            inside = b.compare("ult", address.distance(b), starts)
            where = names.get(address.root, "its variable")
            self.require(
                rewriter, inside, op, f"{'reads' if is_load else 'writes'} outside {where}"
            )


def _size_of(root: SSAValue, sizes: Mapping[SSAValue, SSAValue], b: LLVMBuilder) -> SSAValue | None:
    """None for an address that was selected, loaded, returned or passed to a block."""
    if isinstance(root.owner, llvm.AllocaOp):
        return b.constant(_bytes_in(root.owner.elem_type), i64)
    return sizes.get(root)


def _pass_sizes(
    call: llvm.CallOp, callee: SymbolRefAttr, sizes: Mapping[SSAValue, SSAValue]
) -> None:
    rewriter = rewriter_at(call)
    b = LLVMBuilder(rewriter.insert)
    remaining: list[SSAValue] = []
    for address in [_Address.of(argument) for argument in call.args if argument.type == POINTER]:
        if (size := _size_of(address.root, sizes, b)) is None:
            remaining.append(b.constant(_UNKNOWN_SIZE, i64))
        else:
            remaining.append(b.apply("intr.usub.sat", size, address.distance(b)))
    type = None if call.returned is None else call.returned.type
    rewriter.replace(call, llvm.CallOp(callee, *call.args, *remaining, return_type=type))
