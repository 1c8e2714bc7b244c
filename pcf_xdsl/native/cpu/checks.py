"""Checks that turn what would end the process into an error from the call."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from xdsl.dialects import cf, llvm
from xdsl.dialects.builtin import (
    ModuleOp,
    UnitAttr,
    i1,
    i32,
    i64,
)
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from pcf_xdsl.analysis import Symbols
from pcf_xdsl.analysis.calls import direct_callee
from pcf_xdsl.builders.llvm.ops import Index, LLVMBuilder, folded
from pcf_xdsl.builders.llvm.types import integer_width, least_bytes
from pcf_xdsl.dialects.extensions.llvm import cond_br
from pcf_xdsl.native.export.symbols import is_definition
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import rewriter_at, walk

MAX_STACK_BYTES = 4 << 20
"""The most that one `alloca` may take. A thread's stack is commonly twice that."""

_CHECK = "pcf.check"
# Functions of the runtime. The first takes the number of a failed check, and does not return.
_FAIL, _STACK_LEFT = "pcf.fail", "pcf.stack_left"
_LARGE_FRAME = 16 << 10
_STACK_MARGIN = 32 << 10
"""What is left for small frames, and for the C functions that they call."""
_NO_ROOM = (
    "needs more stack than this thread has left; allocate on the heap, or raise the limit "
    "(OMP_STACKSIZE for workers, ulimit -s or threading.stack_size for the caller)"
)
_DIVISIONS = ("llvm.sdiv", "llvm.srem", "llvm.udiv", "llvm.urem")
_DEAD_ENDS = ("llvm.intr.debugtrap", "llvm.intr.trap", "llvm.unreachable")


class Checks:
    """The checks of one program. Each has a number, from 1, which is the status if it fails."""

    def __init__(self) -> None:
        self._problems: list[tuple[Operation, str]] = []
        self._reads_stack = False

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
        symbols, ops = Symbols(), list(walk(module))
        frames: defaultdict[Operation | None, dict[Operation, int]] = defaultdict(dict)
        for op in ops:
            if op.name in _DIVISIONS:
                self._check_division(op)
            elif isinstance(op, llvm.AllocaOp):
                frames[op.parent_op()][op] = self._check_stack(op)
            elif op.name in _DEAD_ENDS or _aborts(op, symbols):
                rewriter = rewriter_at(op)
                self.require(
                    rewriter, LLVMBuilder(rewriter.insert).constant(0, i1), op, "was reached"
                )
        self._check_frames(ops, symbols, frames)
        if self._reads_stack:
            type = llvm.LLVMFunctionType([], i64)
            module.body.block.add_op(llvm.FuncOp(_STACK_LEFT, type, llvm.LinkageAttr("external")))
        if self._problems:
            module.body.block.add_ops(_check_function())

    def require(self, rewriter: PatternRewriter, ok: SSAValue, op: Operation, problem: str) -> None:
        """Insert a check that `ok` holds. If it does not, the call raises `op`'s problem."""
        self.insist(LLVMBuilder(rewriter.insert), ok, op, problem)

    def insist(self, b: LLVMBuilder, ok: SSAValue, op: Operation, problem: str) -> None:
        """As `require`, where `b` writes."""
        self._problems.append((op, problem))
        b.append(llvm.CallOp(_CHECK, ok, b.constant(len(self._problems), i32)))

    def _check_stack(self, op: llvm.AllocaOp) -> int:
        """Gives the bytes that the op adds to its function's fixed frame."""
        each = max(least_bytes(op.elem_type), 1)
        most = MAX_STACK_BYTES // each
        problem = f"takes more than {MAX_STACK_BYTES} bytes of the stack; allocate on the heap"
        rewriter = rewriter_at(op)
        b = LLVMBuilder(rewriter.insert)
        if isinstance(count := folded(op.size), int):
            if not 0 <= count <= most:
                raise OpError(op, problem)
            if op.parent is not None and op.parent.prev_block is None:
                return count * each
        else:
            count = b.resize(count, i64)
            self.require(rewriter, b.compare("ule", count, most), op, problem)
        self._require_room(rewriter, b.mul(count, each), op)
        return 0

    def _check_frames(
        self,
        ops: Sequence[Operation],
        symbols: Symbols,
        frames: Mapping[Operation | None, Mapping[Operation, int]],
    ) -> None:
        """A function takes its whole frame as it starts, so its callers look for the room."""
        large = {
            function: (size, max(slots, key=slots.__getitem__))
            for function, slots in frames.items()
            if (size := sum(slots.values())) >= _LARGE_FRAME
            and isinstance(function, llvm.FuncOp)
            and function.get_attr_or_prop("always_inline") is None
        }
        for function in large:
            function.no_inline = UnitAttr()
        for op in ops if large else ():
            callee = direct_callee(op, symbols) if isinstance(op, llvm.CallOp) else None
            if isinstance(callee, llvm.FuncOp) and callee in large:
                self._require_room(rewriter_at(op), *large[callee])

    def _require_room(self, rewriter: PatternRewriter, size: Index, op: Operation) -> None:
        self._reads_stack = True
        b = LLVMBuilder(rewriter.insert)
        left = b.append(llvm.CallOp(_STACK_LEFT, return_type=i64)).results[0]
        self.require(rewriter, b.compare("uge", left, b.add(size, _STACK_MARGIN)), op, _NO_ROOM)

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
    failed.add_ops([llvm.CallOp(_FAIL, status), llvm.UnreachableOp()])
    check_type, body = llvm.LLVMFunctionType([i1, i32]), Region([entry, passed, failed])
    fail_type, external = llvm.LLVMFunctionType([i32]), llvm.LinkageAttr("external")
    return [
        llvm.FuncOp(_CHECK, check_type, body=body, extra_attrs={"always_inline": UnitAttr()}),
        llvm.FuncOp(
            _FAIL, fail_type, external, extra_attrs={"noreturn": UnitAttr(), "cold": UnitAttr()}
        ),
    ]
