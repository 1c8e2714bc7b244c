"""Reading an OpenMP scan loop, and refusing one that has no meaning as a scan."""

from collections.abc import Iterator
from typing import TypeGuard

from xdsl.dialects import omp
from xdsl.ir import Operation

from pcf_xdsl.analysis import Symbols
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.omp import ScanOp
from pcf_xdsl.dialects.extensions.omp.ops import is_inscan
from pcf_xdsl.dialects.pcf_ext import ThreadsAttr
from pcf_xdsl.support.diagnostics import OpError, op_name
from pcf_xdsl.support.rewriting import ancestors, walk
from pcf_xdsl.transforms.lower_omp_scan.iterations import check_bounds
from pcf_xdsl.transforms.lower_omp_scan.split import Split
from pcf_xdsl.transforms.lower_omp_scan.variables import privates_of, reductions_of

Wrapper = omp.WsLoopOp | omp.SimdOp

_REFUSED_CLAUSES = {"ordered": "ordered", "linear": "linear_vars", "allocate": "allocate_vars"}
_FOR_THE_WHOLE_TEAM = (
    omp.BarrierOp,
    omp.CancelOp,
    omp.CancellationPointOp,
    omp.SingleOp,
    omp.WsLoopOp,
)


def has_inscan(op: Operation | None) -> TypeGuard[Wrapper]:
    return isinstance(op, Wrapper) and is_inscan(op)


def is_scan_loop(op: Operation) -> TypeGuard[Wrapper]:
    """Whether `op` is the outermost wrapper of a loop with inscan reductions."""
    return has_inscan(op) and not has_inscan(op.parent_op())


def _nearest_construct(op: Operation) -> Operation | None:
    return next((parent for parent in ancestors(op) if op_name(parent).startswith("omp.")), None)


class ScanLoop:
    """An `omp.wsloop`, an `omp.simd`, or the first around the second. Reading changes nothing."""

    def __init__(self, op: Wrapper, symbols: Symbols) -> None:
        self.op = op
        self.wrappers = [op]
        inner = op.body.block.first_op
        if isinstance(op, omp.WsLoopOp) and isinstance(inner, omp.SimdOp):
            self.wrappers.append(inner)
            inner = inner.body.block.first_op
        if not isinstance(inner, omp.LoopNestOp):
            raise OpError(op, "has an inscan reduction, so it must wrap an omp.loop_nest")
        self.nest = inner
        self._check_context()
        self._check_clauses()
        check_bounds(self.nest)

        self.reductions = reductions_of(op, symbols)
        self.privates = [each for loop in self.wrappers for each in privates_of(loop, symbols)]
        self.variables = [*self.reductions, *self.privates]
        for variable in self.variables:
            variable.check(op)
        self.aliases = {reduction.private: reduction for reduction in self.reductions}
        """The reduction that each block argument of the wrappers stands for."""
        for simd in self.wrappers[1:]:
            for reduction in reductions_of(simd, symbols):
                outer = self.aliases.get(reduction.original)
                if (
                    not is_inscan(simd)
                    or not outer
                    or outer.declaration is not reduction.declaration
                ):
                    raise OpError(simd, "must repeat the inscan reductions of its omp.wsloop")
                self.aliases[reduction.private] = outer

        directive = self._directive()
        self._check_body()
        self.inclusive = bool(directive.inclusive_vars)
        self.split = Split(self.nest, directive, self.aliases)

    @property
    def is_in_team(self) -> bool:
        """Whether this function shows the team that shares the loop."""
        in_team = pcf.nesting(self.op, ThreadsAttr()) is pcf.Nesting.IN_TEAM
        return in_team and isinstance(self.op, omp.WsLoopOp)

    def _check_context(self) -> None:
        op, construct = self.op, _nearest_construct(self.op)
        if construct is not None and construct.has_trait(omp.LoopWrapper):
            raise OpError(op, f"has an inscan reduction that its '{op_name(construct)}' lacks")
        if isinstance(op, omp.WsLoopOp) and (
            not isinstance(construct, omp.ParallelOp | None)
            or pcf.nesting(op, ThreadsAttr()) is pcf.Nesting.ALONE
        ):
            raise OpError(
                op, "is where only part of a team gets; put the scan loop directly in omp.parallel"
            )

    def _check_clauses(self) -> None:
        for wrapper in self.wrappers:
            if len(wrapper.body.block.args) != wrapper.num_block_args():
                raise OpError(wrapper, "needs one block argument per private or reduction variable")
            for clause, field in _REFUSED_CLAUSES.items():
                if getattr(wrapper, field, None) not in (None, ()):
                    problem = f"has a `{clause}` clause, which a scan loop cannot have; remove it"
                    raise OpError(wrapper, problem)

    def _check_body(self) -> None:
        for op in walk(self.nest):
            if isinstance(op, _FOR_THE_WHOLE_TEAM) and _nearest_construct(op) is self.nest:
                raise OpError(op, "involves the whole team, so it cannot be in a scan loop")

    def _directives(self) -> Iterator[ScanOp]:
        for op in walk(self.nest):
            if isinstance(op, ScanOp) and next(filter(has_inscan, ancestors(op))) in self.wrappers:
                yield op

    def _directive(self) -> ScanOp:
        directives = list(self._directives())
        for directive in directives:
            if (parent := directive.parent_op()) is not None and parent is not self.nest:
                raise OpError(
                    directive,
                    f"is nested in '{op_name(parent)}'; the scan directive must be directly in the "
                    "loop's body, where every iteration passes it exactly once",
                )
        if not directives:
            raise OpError(
                self.op,
                "has an inscan reduction but no omp.scan; it needs exactly one scan directive",
            )
        directive, *others = directives
        if others:
            raise OpError(
                others[0],
                "is the second in its loop, which needs exactly one scan directive; name all the "
                "variables in one",
                notes=[(directive, "the first is here")],
            )
        for position, variable in enumerate(directive.operands, 1):
            if variable not in self.aliases:
                raise OpError(
                    directive,
                    f"names as operand {position} a variable that is not an inscan reduction of "
                    "its loop; name what follows `->` in the reduction clause",
                )
        if {self.aliases[variable] for variable in directive.operands} != set(self.reductions):
            raise OpError(directive, "leaves out an inscan reduction of its loop; name them all")
        return directive
