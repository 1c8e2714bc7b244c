"""What the steps of `pcf-parallelize` share as passes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import DiagnosticException

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.analysis.structured import why_not_reorderable
from pcf_xdsl.dialects.extensions.linalg import Structured, structured
from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.support.rewriting import collector_paused, walk
from pcf_xdsl.transforms.pcf_common.erasing import erase_unused
from pcf_xdsl.transforms.tiling.host import Host, host

MIN_WORK = 50_000
"""About as many scalar operations as waking the other threads costs."""

Chosen = Callable[[Operation], bool]


@dataclass(frozen=True)
class Step(ModulePass, ABC):
    """A pass over linalg ops, which `pcf-parallelize` applies to just some of them."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with collector_paused():
            verify_cfg(op)
            self.apply_to(ctx, op, lambda _: True)

    @abstractmethod
    def apply_to(self, ctx: Context, module: ModuleOp, chosen: Chosen) -> None: ...


@dataclass(frozen=True)
class TunedStep(Step, ABC):
    threads: int | None = None
    """The number of workers to plan for; by default, the cores of this machine."""
    vector_bits: int | None = None
    """The width of a vector register: 128, 256 or 512. By default, this machine's."""

    def host(self) -> Host:
        if self.vector_bits not in (None, 128, 256, 512):
            raise DiagnosticException(f"{self.name} needs vector-bits of 128, 256 or 512")
        if self.threads is not None and self.threads < 1:
            raise DiagnosticException(f"{self.name} needs at least 1 for threads")
        return host(self.threads, self.vector_bits)


def reorderable(analysis: Analysis, ops: Iterable[Operation]) -> Iterator[Structured]:
    """The structured ops that have work, and whose independent loops may run in any order."""
    for op in ops:
        view = structured(op)
        if view and 0 not in view.loop_sizes() and why_not_reorderable(view, analysis) is None:
            yield view


def chosen_views(module: ModuleOp, chosen: Chosen) -> list[Structured]:
    analysis = Analysis(module)
    return list(reorderable(analysis, filter(chosen, analysis.ops)))


def refreshed(view: Structured) -> Structured:
    """The view of the same op, whose operands may have been replaced since."""
    current = structured(view.op)
    assert current is not None
    return current


def replace(old: Operation, new: Iterable[SSAValue]) -> None:
    """Replace `old`, and erase what only it used."""
    operands = [operand for inner in walk(old) for operand in inner.operands]
    Rewriter.replace_op(old, [], list(new))
    erase_unused(operands)
