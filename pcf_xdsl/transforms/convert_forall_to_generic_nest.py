"""`convert-forall-to-generic-nest`: the workers of several scopes share an `scf.forall`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.ir import Block, Operation, Region
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import DiagnosticException

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.analysis.counters import share_workers
from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.scf import ForallOp
from pcf_xdsl.dialects.pcf.distribution import ONE_WORKER, build_forall
from pcf_xdsl.dialects.pcf.teams import belongs_to
from pcf_xdsl.support.diagnostics import op_name
from pcf_xdsl.support.mixed import Mixed
from pcf_xdsl.support.rewriting import ancestors, rewriter_at, walk
from pcf_xdsl.transforms.convert_forall_to_pcf.forall import convert, loop_order
from pcf_xdsl.transforms.fusion.matching import FusionPattern, Refusal
from pcf_xdsl.transforms.pcf_common.per_module import root_of
from pcf_xdsl.transforms.pcf_common.scopes import scope_option
from pcf_xdsl.transforms.workgroup_sync import should_sync, waiting_op

__all__ = [
    "ConvertForallToGenericNest",
    "ConvertForallToGenericNestPass",
    "Nest",
    "Refusal",
    "convert_to_nest",
    "match_nest",
]


@dataclass(frozen=True)
class Nest:
    """A match: `op` can become a `pcf.generic` for each of `scopes`, outermost first.

    Example:
        >>> from pcf_xdsl.dialects.pcf_ext import ThreadsAttr
        >>> module = pcf_xdsl.parse("scf.forall (%i) in (4) {}")
        >>> found = [match_nest(op, [ThreadsAttr()]) for op in module.walk()]
        >>> match = next(each for each in found if isinstance(each, Nest))
    """

    op: ForallOp
    scopes: Sequence[pcf.ScopeAttr]
    order: Sequence[int | None]
    """The loops of `op`, fastest varying first."""


def _check(scopes: Sequence[pcf.ScopeAttr]) -> None:
    if not scopes:
        raise DiagnosticException("a nest of generics needs at least one scope")
    for outer, inner in combinations(scopes, 2):
        if share_workers(outer, inner):
            raise DiagnosticException(
                f"a nest of generics cannot have both {outer} and {inner}, which number the "
                "same workers; leave one out"
            )


def match_nest(op: Operation, scopes: Sequence[pcf.ScopeAttr]) -> Nest | Refusal | None:
    """Whether the workers of `scopes` can share the iterations of an `scf.forall`.

    Args:
        op: Any op.
        scopes: Outermost first.

    Returns:
        A `Nest`, or a `Refusal` with the reason; the IR is not changed.
        None for any other op, and for a forall that such workers already run.

    Raises:
        DiagnosticException: There is no scope, or two have the same workers.

    Example:
        >>> from pcf_xdsl.dialects.pcf_ext import ThreadsAttr
        >>> module = pcf_xdsl.parse("scf.forall (%i) in (4) {}")
        >>> found = [match_nest(op, [ThreadsAttr()]) for op in module.walk()]
        >>> match = next(each for each in found if isinstance(each, Nest))
    """
    if not isinstance(op, ForallOp):
        return None
    _check(scopes)
    for outer in ancestors(op):
        if any(belongs_to(outer, scope) or scope.is_launch(outer) for scope in scopes):
            return None
        if _has_workers_of(outer, scopes):
            return None
        if isinstance(outer, ForallOp) and _order(outer, scopes) is not None:
            return None
    if (order := _order(op, scopes)) is None:
        return Refusal(op, "its mapping gives its iterations to other workers")
    if ONE_WORKER in op.attributes:
        return Refusal(op, "it is the share of one worker, which runs it in order")
    for inner in walk(op):
        if _has_workers_of(inner, scopes):
            return Refusal(op, f"the '{op_name(inner)}' in it needs all the workers of its scope")
    return Nest(op, scopes, order)


def _has_workers_of(op: Operation, scopes: Sequence[pcf.ScopeAttr]) -> bool:
    own = op.properties.get("scope")
    return isinstance(own, pcf.ScopeAttr) and any(share_workers(scope, own) for scope in scopes)


def _order(op: ForallOp, scopes: Sequence[pcf.ScopeAttr]) -> Sequence[int | None] | None:
    for scope in scopes:
        if (order := loop_order(op, scope)) is not None:
            return [loop for loop in order if loop is not None]
    return None


def convert_to_nest(match: Nest, rewriter: PatternRewriter | None = None) -> None:
    """Replace a forall by generics, in which each worker runs one chunk of its iterations.

    Args:
        match: What `match_nest` gave, with no change to the IR since.
        rewriter: Inside a pattern, that pattern's rewriter.

    Example:
        >>> from pcf_xdsl.dialects.pcf_ext import ThreadsAttr
        >>> module = pcf_xdsl.parse("scf.forall (%i) in (4) {}")
        >>> found = [match_nest(op, [ThreadsAttr()]) for op in module.walk()]
        >>> match = next(each for each in found if isinstance(each, Nest))
        >>> convert_to_nest(match)
    """
    op, scopes = match.op, match.scopes
    rewriter, syncs = rewriter_at(op, rewriter), _syncs(op, scopes)
    loop = convert(op, rewriter, scopes[0], match.order or [None], False, is_linear=True)
    body = Block(arg_types=[*(reference.type for reference in loop.refs), *[IndexType()] * 2])
    outermost = pcf.GenericOp(scopes[0], 1, loop.outs, body=Region(body), sync=syncs[0])
    outermost.attributes = loop.attributes
    inner = (
        pcf.GenericOp(scope, sync=sync) for scope, sync in zip(scopes[1:], syncs[1:], strict=True)
    )
    rewriter.insertion_point = InsertPoint.before(loop)
    code = Code(rewriter)
    total = code.index(loop.counts[0])
    worker: Mixed = 0
    count: Mixed = 1
    for generic in (outermost, *inner):
        code.insert(generic)
        end = rewriter.insert(pcf.ReturnOp(), InsertPoint.at_end(generic.entry))
        rewriter.insertion_point = InsertPoint.before(end)
        worker = code.add(code.mul(worker, generic.counts[0]), generic.ids[0])
        count = code.mul(count, generic.counts[0])
    chunk = code.binary(arith.CeilDivUIOp, total, count)
    start = code.mul(worker, chunk)
    stop = code.index(code.binary(arith.MinUIOp, code.add(start, chunk), total))
    (index,) = build_forall(rewriter, [start], [stop], [1])
    assert loop.entry.last_op is not None
    rewriter.erase(loop.entry.last_op)
    rewriter.inline_block(loop.entry, rewriter.insertion_point, [*outermost.refs, index])
    rewriter.replace(loop, [], outermost.results)


def _syncs(op: ForallOp, scopes: Sequence[pcf.ScopeAttr]) -> list[bool]:
    """A scope's barrier stands for those inside it."""

    def is_awaited() -> bool:
        return not op.results and waiting_op(op, Analysis(root_of(op))) is not None

    syncs: list[bool] = []
    for scope in scopes:
        syncs.append(not any(syncs) and should_sync(scope, is_awaited))
    return syncs


@dataclass(frozen=True)
class ConvertForallToGenericNest(FusionPattern[Nest]):
    """`match_nest` and `convert_to_nest`, as a pattern.

    Args:
        scopes: The workers, outermost first.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> from pcf_xdsl.dialects.pcf_ext import ThreadsAttr
        >>> module = pcf_xdsl.parse("scf.forall (%i) in (4) {}")
        >>> PatternRewriteWalker(ConvertForallToGenericNest([ThreadsAttr()])).rewrite_module(module)
        True
    """

    scopes: Sequence[pcf.ScopeAttr]

    def match(self, op: Operation) -> Nest | Refusal | None:
        return match_nest(op, self.scopes)

    def rewrite(self, match: Nest, rewriter: PatternRewriter) -> None:
        convert_to_nest(match, rewriter)


@dataclass(frozen=True)
class ConvertForallToGenericNestPass(ModulePass):
    """Turns an outermost `scf.forall` into nested `pcf.generic`s, unless mapped to other workers.

    Raises a `DiagnosticException` if two scopes have the same workers.

    Example:
        >>> module = pcf_xdsl.parse("scf.forall (%i) in (4) {}")
        >>> str(pcf_xdsl.lower(module, "convert-forall-to-generic-nest")) != str(module)
        True
    """

    name = "convert-forall-to-generic-nest"

    scopes: tuple[str, ...] = ("#pcf.sequential",)
    """Scope attributes, outermost first."""
    remarks: bool = True
    """Say on standard error why a forall is left."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        scopes = [scope_option(ctx, self.name, scope) for scope in self.scopes]
        _check(scopes)
        ConvertForallToGenericNest(scopes).apply(op, self.remarks)
