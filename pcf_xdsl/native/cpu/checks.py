"""Checks that turn what would end the process into an error from the call."""

from xdsl.dialects import cf, llvm
from xdsl.dialects.builtin import (
    FixedBitwidthType,
    ModuleOp,
    UnitAttr,
    i1,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from pcf_xdsl.builders.llvm.ops import LLVMBuilder, folded
from pcf_xdsl.builders.llvm.types import integer_width
from pcf_xdsl.dialects.extensions.llvm import cond_br
from pcf_xdsl.native.cpu.symbols import Symbols, is_definition
from pcf_xdsl.native.export.constants import members
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import rewriter_at, walk

FAIL = "pcf.fail"
"""The external function that takes the number of a failed check, and does not return."""

MAX_STACK_BYTES = 4 << 20
"""The most that one `alloca` may take. A thread's stack is commonly twice that."""

_CHECK = "pcf.check"
_DIVISIONS = ("llvm.sdiv", "llvm.srem", "llvm.udiv", "llvm.urem")
_DEAD_ENDS = ("llvm.intr.debugtrap", "llvm.intr.trap", "llvm.unreachable")


class Checks:
    """The checks of one program. Each has a number, from 1, which is the status if it fails."""

    def __init__(self) -> None:
        self._problems: list[tuple[Operation, str]] = []

    def error(self, status: int) -> OpError:
        return OpError(*self._problems[status - 1])

    def replace_assertions(self, module: ModuleOp) -> None:
        """For before `lower-to-llvm`, which makes an assertion print its message and abort."""
        assertions = [op for op in walk(module) if isinstance(op, cf.AssertOp)]
        for op in assertions:
            rewriter = rewriter_at(op)
            self.require(rewriter, op.arg, op, f"failed: {op.msg.data}")
            rewriter.erase(op)

    def insert(self, module: ModuleOp) -> None:
        """Check the integer divisions, stack buffers and dead ends of a lowered module."""
        symbols = Symbols(module)
        for op in list(walk(module)):
            if op.name in _DIVISIONS:
                self._check_division(op)
            elif isinstance(op, llvm.AllocaOp):
                self._check_stack(op)
            elif op.name in _DEAD_ENDS or _aborts(op, symbols):
                rewriter = rewriter_at(op)
                self.require(
                    rewriter, LLVMBuilder(rewriter.insert).constant(0, i1), op, "was reached"
                )
        if self._problems:
            module.body.block.add_ops(_check_function())

    def require(self, rewriter: PatternRewriter, ok: SSAValue, op: Operation, problem: str) -> None:
        """Insert a check that `ok` holds. If it does not, the call raises `op`'s problem."""
        self._problems.append((op, problem))
        b = LLVMBuilder(rewriter.insert)
        b.append(llvm.CallOp(_CHECK, ok, b.constant(len(self._problems), i32)))

    def _check_stack(self, op: llvm.AllocaOp) -> None:
        most = MAX_STACK_BYTES // max(_least_bytes(op.elem_type), 1)
        problem = f"takes more than {MAX_STACK_BYTES} bytes of the stack; allocate on the heap"
        if isinstance(known := folded(op.size), int):
            if not 0 <= known <= most:
                raise OpError(op, problem)
        elif most < 1 << integer_width(op.size.type):
            rewriter = rewriter_at(op)
            fits = LLVMBuilder(rewriter.insert).compare("ule", op.size, most)
            self.require(rewriter, fits, op, problem)

    def _check_division(self, op: Operation) -> None:
        dividend, divisor = op.operands
        rewriter = rewriter_at(op)
        b = LLVMBuilder(rewriter.insert)

        def require_all(lanes: SSAValue, problem: str) -> None:
            if lanes.type != i1:
                lanes = b.emit("intr.vector.reduce.and", [lanes], i1)
            self.require(rewriter, lanes, op, problem)

        if isinstance(known := folded(divisor), int) and known > 0:
            return
        require_all(b.compare("ne", divisor, 0), "divides by zero")
        if op.name.startswith("llvm.s"):
            least = -(1 << integer_width(divisor.type) - 1)
            fits = b.apply("or", b.compare("ne", divisor, -1), b.compare("ne", dividend, least))
            require_all(fits, f"overflows: it divides {least} by -1")


def _least_bytes(type: Attribute) -> int:
    if isinstance(type, llvm.LLVMArrayType):
        return type.size.data * _least_bytes(type.type)
    if (inner := members(type)) is not None:
        return sum(map(_least_bytes, inner))
    return type.size if isinstance(type, FixedBitwidthType) else 8


def _aborts(op: Operation, symbols: Symbols) -> bool:
    if isinstance(op, llvm.CallIntrinsicOp):
        return op.intrin.data in ("llvm.debugtrap", "llvm.trap", "llvm.ubsantrap")
    if not isinstance(op, llvm.CallOp) or op.callee is None or op.callee.string_value() != "abort":
        return False
    callee = symbols.lookup(op, op.callee)
    return callee is not None and not is_definition(callee)


def _check_function() -> list[Operation]:
    """`@pcf.check(%ok, %status)`, which LLVM inlines, and the declaration that it needs."""
    entry, passed, failed = Block(arg_types=[i1, i32]), Block([llvm.ReturnOp()]), Block()
    ok, status = entry.args
    entry.add_op(cond_br(ok, passed, (), failed, ()))
    failed.add_ops([llvm.CallOp(FAIL, status), llvm.UnreachableOp()])
    check_type, body = llvm.LLVMFunctionType([i1, i32]), Region([entry, passed, failed])
    fail_type, external = llvm.LLVMFunctionType([i32]), llvm.LinkageAttr("external")
    return [
        llvm.FuncOp(_CHECK, check_type, body=body, extra_attrs={"always_inline": UnitAttr()}),
        llvm.FuncOp(
            FAIL, fail_type, external, extra_attrs={"noreturn": UnitAttr(), "cold": UnitAttr()}
        ),
    ]
