"""The scope that runs on CPU threads, through OpenMP."""

from collections.abc import Sequence
from functools import cache

from xdsl.builder import Builder
from xdsl.dialects import arith, cf, func, llvm, omp
from xdsl.dialects.builtin import (
    BoolAttr,
    FunctionType,
    IndexType,
    IntAttr,
    IntegerAttr,
    NoneAttr,
    SymbolRefAttr,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import DiagnosticException, VerifyException

from pcf_xdsl.dialects.pcf import ScopeAttr
from pcf_xdsl.support.creating import create, create_grouped
from pcf_xdsl.support.diagnostics import op_name
from pcf_xdsl.support.mixed import materialize
from pcf_xdsl.support.symbols import find_symbol, symbol_block

_INDEX, _QUERY = IndexType(), FunctionType.from_lists([], [i32])
_MAX_THREADS = 2**31 - 1
_TOO_FEW = (
    "OpenMP granted fewer than the {} threads of this team; raise OMP_THREAD_LIMIT "
    "(outside the JIT, also OMP_MAX_ACTIVE_LEVELS, and set OMP_DYNAMIC=false)"
)
_DIVIDING_OPS = frozenset(
    f"omp.{name}"
    for name in ("critical", "masked", "master", "sections", "single", "task", "taskloop", "wsloop")
)


@irdl_attr_definition
class ThreadsAttr(ScopeAttr):
    """A team of threads: `#pcf_ext.threads`, `<4>`, `<cyclic>` or `<4, cyclic>`.

    Without a number, the OpenMP runtime chooses one. A team that gets fewer than its number fails.

    Example:
        ```mlir
        #pcf_ext.threads
        ```
    """

    name = "pcf_ext.threads"

    num_threads: IntAttr | NoneAttr
    cyclic: BoolAttr

    def __init__(self, num_threads: int | None = None, *, cyclic: bool = False) -> None:
        count = NoneAttr() if num_threads is None else IntAttr(num_threads)
        super().__init__(count, BoolAttr.from_bool(cyclic))

    def verify(self) -> None:
        count = self.fixed_num_workers
        if count is not None and not 1 <= count <= _MAX_THREADS:
            raise VerifyException(f"#{self.name} needs 1 to {_MAX_THREADS} threads, not {count}")

    @property
    def fixed_num_workers(self) -> int | None:
        return self.num_threads.data if isinstance(self.num_threads, IntAttr) else None

    @property
    def blocked(self) -> bool:
        return not self.cyclic.value.data

    @property
    def dependent_dialects(self) -> Sequence[str]:
        return ("cf", "func", "omp")

    def build_id(self, builder: Builder, dimension: int) -> SSAValue:
        return _ask_runtime(builder, "omp_get_thread_num")

    def build_count(self, builder: Builder, dimension: int) -> SSAValue:
        # Asked even when fixed, since an op inside a team shares that team.
        return _ask_runtime(builder, "omp_get_num_threads")

    def build_worker_limit(self, builder: Builder) -> SSAValue:
        if (count := self.fixed_num_workers) is not None:
            return materialize(builder, count)
        return _ask_runtime(builder, "omp_get_max_threads")

    def build_barrier(self, builder: Builder) -> None:
        builder.insert(omp.BarrierOp())

    def build_launch(self, builder: Builder) -> None:
        self._launch(builder, ())

    def build_launch_if(self, builder: Builder, is_worthwhile: SSAValue) -> None:
        self._launch(builder, () if self.fixed_num_workers else [is_worthwhile])

    def _launch(self, builder: Builder, condition: Sequence[SSAValue]) -> None:
        num_threads: Sequence[SSAValue] = []
        if (count := self.fixed_num_workers) is not None:
            num_threads = builder.insert(arith.ConstantOp(IntegerAttr(count, i32))).results
        body = Block()
        operands = [(), (), condition, num_threads, (), ()]
        builder.insert(create_grouped(omp.ParallelOp, operands, region=Region(body)))
        terminator = builder.insert(create(omp.TerminatorOp), InsertPoint.at_end(body))
        builder.insertion_point = InsertPoint.before(terminator)
        if count is not None and count > 1:
            granted = arith.CmpiOp(self.build_count(builder, 0), materialize(builder, count), "eq")
            builder.insert(cf.AssertOp(builder.insert(granted), _TOO_FEW.format(count)))

    def is_launch(self, op: Operation) -> bool:
        return isinstance(op, omp.ParallelOp)

    def divides_team(self, op: Operation) -> bool:
        return op_name(op) in _DIVIDING_OPS

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        start, count, cyclic = parser.pos, None, False
        if parser.parse_optional_punctuation("<"):
            count = parser.parse_optional_integer(allow_boolean=False)
            if count is None or parser.parse_optional_punctuation(","):
                cyclic = bool(parser.parse_keyword("cyclic", f" in #{cls.name}<count, cyclic>"))
            parser.parse_punctuation(">")
        try:
            return cls(count, cyclic=cyclic).parameters
        except VerifyException as error:
            parser.raise_error(str(error), start)

    def print_parameters(self, printer: Printer) -> None:
        words = [] if self.fixed_num_workers is None else [str(self.fixed_num_workers)]
        words += [] if self.blocked else ["cyclic"]
        if words:
            printer.print_string(f"<{', '.join(words)}>")


def _ask_runtime(builder: Builder, name: str) -> SSAValue:
    """Call an OpenMP function of type `() -> i32`, declaring it if the module does not."""
    parent = builder.insertion_point.block.parent_op()
    if parent is None or (symbols := symbol_block(parent)) is None:
        raise DiagnosticException(f"there is no module in which to declare @{name}")
    if (declared := find_symbol(symbols, name)) is None:
        declared = builder.insert(
            func.FuncOp.external(name, [], [i32]), InsertPoint.at_start(symbols)
        )
    signature = declared.properties.get("function_type")
    if isinstance(declared, func.FuncOp) and signature == _QUERY:
        call = create(func.CallOp, (), i32, _callee(name))
    elif signature == llvm.LLVMFunctionType([], i32):
        call = llvm.CallOp(name, return_type=i32)
    else:
        raise DiagnosticException(f"@{name} must be OpenMP's function of type () -> i32; rename it")
    return builder.insert(create(arith.IndexCastOp, builder.insert(call).results, _INDEX)).result


@cache
def _callee(name: str) -> dict[str, Attribute]:
    return {"callee": SymbolRefAttr(name)}
