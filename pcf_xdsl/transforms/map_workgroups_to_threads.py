"""`map-workgroups-to-threads`: IREE's workgroups on CPU threads, each with one lane."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import BoolAttr, MemRefType, ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, TypeConversionPattern
from xdsl.utils.hints import isa

from pcf_xdsl.analysis import Analysis, Effect, Storage, is_buffer, storage_of
from pcf_xdsl.analysis.flow import values_of
from pcf_xdsl.dialects import pcf, pcf_ext
from pcf_xdsl.dialects.extensions.gpu import AddressSpace, AddressSpaceAttr
from pcf_xdsl.dialects.extensions.scf import ForallOp
from pcf_xdsl.dialects.iree.codegen import WorkgroupMappingAttr, WorkgroupScopeAttr
from pcf_xdsl.dialects.iree.gpu import LaneScopeAttr, SubgroupScopeAttr
from pcf_xdsl.dialects.pcf.teams import belongs_to
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import collector_paused, rewrite_each, walk
from pcf_xdsl.transforms.convert_forall_to_pcf import ConvertForall

__all__ = ["MapWorkgroupsToThreadsPass"]

_WORKGROUPS, _THREADS, _ONE = WorkgroupScopeAttr(), pcf_ext.ThreadsAttr(), pcf.SequentialAttr()
_SCOPES = (WorkgroupScopeAttr, SubgroupScopeAttr, LaneScopeAttr)


def _is_on_workgroups(op: Operation) -> bool:
    if isinstance(op, ForallOp):
        return any(isinstance(entry, WorkgroupMappingAttr) for entry in op.mapping or ())
    return belongs_to(op, _WORKGROUPS)


def _check_counts(op: pcf.GenericOp) -> None:
    if any(id.first_use for id in op.ids) and not any(count.first_use for count in op.counts):
        raise OpError(
            op,
            f"uses its ids but not its counts, so it needs a number of {op.scope} workers that a "
            "CPU does not have; step through the work by the count, or use pcf.loop",
        )


def _is_per_workgroup(origin: SSAValue) -> bool:
    """Whether each workgroup has a buffer of its own here, where threads would share one."""
    space = origin.type.memory_space if isa(origin.type, MemRefType) else None
    return (
        storage_of(origin) is Storage.STACK
        or isinstance(origin.owner, pcf.AllocOp)
        or (isinstance(space, AddressSpaceAttr) and space.data != AddressSpace.GLOBAL)
    )


def _can_use_threads(op: Operation, analysis: Analysis) -> bool:
    ops = list(walk(op))
    if pcf.nesting(op, _THREADS) is not pcf.Nesting.OUTERMOST or any(
        belongs_to(inner, _THREADS) for inner in ops
    ):
        return False
    own = {value for inner in ops for value in values_of(inner)}
    taken = {v for inner in ops for v in inner.operands if is_buffer(v.type) and v not in own}
    written = filter(analysis.aliases.writer, taken)
    return not any(_is_per_workgroup(o) for v in written for o in analysis.aliases.origins(v))


@dataclass
class _DropBarriers(RewritePattern):
    """A workgroup of one lane has nobody to wait for."""

    drops_gpu_barriers: bool

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if op.name == "gpu.barrier" and self.drops_gpu_barriers:
            rewriter.erase(op)
        elif isinstance(op.properties.get("scope"), SubgroupScopeAttr):
            if isinstance(op, pcf_ext.BarrierOp):
                rewriter.erase(op)
            elif isinstance(op, pcf.ParallelOp):
                op.sync_on_return = BoolAttr.from_bool(False)


@dataclass
class _Rescope(TypeConversionPattern):
    scopes: Mapping[type[Attribute], Attribute] = field(default_factory=dict[type, Attribute])

    def convert_type(self, typ: Attribute, /) -> Attribute | None:
        return self.scopes.get(type(typ))


@dataclass(frozen=True)
class MapWorkgroupsToThreadsPass(ModulePass):
    """Runs IREE's workgroups on `#pcf_ext.threads`, and subgroups and lanes on `#pcf.sequential`.

    The workgroups run one after the other if threads would share what each has for itself.
    A `pcf.generic` that assumes its number of workers is an `OpError`.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/hello.mlir")
        >>> module = pcf_xdsl.lower(module, "map-workgroups-to-threads")
    """

    name = "map-workgroups-to-threads"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with collector_paused():
            analysis = Analysis(op)
            for generic in analysis.ops_of(pcf.GenericOp):
                if isinstance(generic.scope, _SCOPES):
                    _check_counts(generic)
            outer = list(filter(_is_on_workgroups, analysis.ops))
            is_parallel = all(_can_use_threads(each, analysis) for each in outer)
            # The iterations of a mapped forall wait for each other, which a loop cannot do.
            foralls = [each for each in analysis.ops_of(ForallOp) if each not in outer]
            waits = any(
                each.mapping and Effect.WAIT in analysis.effects.of(each) for each in foralls
            )

            for dialect in ("arith", "pcf", "pcf_ext"):
                ctx.get_optional_dialect(dialect)
            rewrite_each(analysis.ops, _DropBarriers(not waits))
            rewrite_each(outer, ConvertForall(_WORKGROUPS, is_strict=True))
            scopes: dict[type[Attribute], Attribute] = dict.fromkeys(_SCOPES, _ONE)
            scopes[WorkgroupScopeAttr] = _THREADS if is_parallel else _ONE
            rewrite_each(walk(op), _Rescope(recursive=True, scopes=scopes))
