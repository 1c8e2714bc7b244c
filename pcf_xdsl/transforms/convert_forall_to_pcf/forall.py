"""`scf.forall` to `pcf.loop`."""

import sys
from abc import ABC
from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects import arith, scf, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, TensorType
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint
from xdsl.utils.hints import isa

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.affine import DelinearizeIndexOp
from pcf_xdsl.dialects.extensions.scf import ForallOp
from pcf_xdsl.dialects.extensions.tensor import ParallelInsertSliceOp
from pcf_xdsl.dialects.iree.codegen import (
    LocalMappingAttr,
    WorkgroupMappingAttr,
    WorkgroupScopeAttr,
)
from pcf_xdsl.dialects.iree.hints import WorkgroupCountHintOp
from pcf_xdsl.dialects.pcf.distribution import ONE_WORKER
from pcf_xdsl.dialects.pcf.teams import belongs_to
from pcf_xdsl.support.diagnostics import OpError, op_name, report
from pcf_xdsl.support.mixed import Mixed, constant_of, materialize, split_mixed
from pcf_xdsl.support.rewriting import ancestors, keeping_location, rewriter_at, walk
from pcf_xdsl.transforms.pcf_common.per_module import PerModule
from pcf_xdsl.transforms.pcf_common.scopes import is_ambient
from pcf_xdsl.transforms.workgroup_sync import lacks_barrier, should_sync, waiting_op

_HARDWARE_DIMENSIONS = 3

_Order = Sequence[int | None]
"""The forall's loop for each count, fastest first; None for a count of 1."""


def is_for_workgroups(op: Operation) -> bool:
    mapping = op.mapping if isinstance(op, ForallOp) else None
    return bool(mapping) and all(isinstance(e, WorkgroupMappingAttr) for e in mapping or ())


def _awaited(analysis: Analysis) -> dict[Operation, Operation]:
    """The loops on buffers whose iterations another op may have to wait for, each with that op."""
    loops = (op for op in analysis.ops_of(ForallOp, scf.ParallelOp) if not op.results)
    return {op: waiting for op in loops if (waiting := waiting_op(op, analysis))}


@dataclass(frozen=True)
class LoopConversion(RewritePattern, ABC):
    scope: pcf.ScopeAttr
    awaited: PerModule[dict[Operation, Operation]] = field(
        default_factory=lambda: PerModule(_awaited), kw_only=True, compare=False
    )
    analysis: PerModule[Analysis] = field(
        default_factory=lambda: PerModule(lambda analysis: analysis), kw_only=True, compare=False
    )

    def is_next(self, op: Operation) -> bool:
        """Whether `op` is to be converted, and no loop around it still is."""
        return self._takes(op) and not any(map(self._takes, ancestors(op)))

    def _takes(self, op: Operation) -> bool:
        if isinstance(op, ForallOp):
            return is_for_workgroups(op) or loop_order(op, self.scope) is not None
        return isinstance(op, scf.ParallelOp) and self.takes_parallel(op)

    def takes_parallel(self, op: scf.ParallelOp) -> bool:
        return not op.get_attr_or_prop("mapping")

    def syncs(self, op: Operation, scope: pcf.ScopeAttr) -> bool:
        return should_sync(scope, lambda: op in self.awaited.around(op))

    def scope_for(self, op: Operation, wanted: pcf.ScopeAttr) -> pcf.ScopeAttr:
        """`wanted`, unless those workers cannot share the loop, or it must run in order."""
        is_outermost = pcf.nesting(op, wanted) is pcf.Nesting.OUTERMOST
        # An op inside that needs the whole team would lose it in a loop of the same scope.
        is_free = is_outermost and not any(belongs_to(inner, wanted) for inner in walk(op))
        if (
            is_free
            and is_ambient(wanted)
            and (bounds := [v for v in op.operands if v.type == IndexType()])
        ):
            # Bounds that differ between the workers are a share already, as after `lower-pcf`.
            is_free = self.analysis.around(op).varying(wanted).isdisjoint(bounds)
        return wanted if is_free and ONE_WORKER not in op.attributes else pcf.SequentialAttr()


@dataclass(frozen=True)
class ConvertForall(LoopConversion):
    """Converts outer loops first: a forall that one worker runs becomes a sequential loop.

    Args:
        scope: The workers that share the iterations.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> from pcf_xdsl.dialects.pcf_ext import ThreadsAttr
        >>> module = pcf_xdsl.parse("scf.forall (%i) in (4) {}")
        >>> PatternRewriteWalker(ConvertForall(ThreadsAttr())).rewrite_module(module)
        True
    """

    after_parallel: bool = field(default=False, kw_only=True)
    """Set this beside `ConvertParallel`, so that an `scf.parallel` around a forall goes first."""

    is_strict: bool = field(default=False, kw_only=True)
    """Where code may have to wait and the scope has no barrier, give `sync true` and no warning."""

    def takes_parallel(self, op: scf.ParallelOp) -> bool:
        return self.after_parallel and super().takes_parallel(op)

    @op_type_rewrite_pattern
    @keeping_location
    def match_and_rewrite(self, op: ForallOp, rewriter: PatternRewriter) -> None:
        if not self.is_next(op):
            return
        is_linear = is_for_workgroups(op) and not isinstance(self.scope, WorkgroupScopeAttr)
        wanted = WorkgroupScopeAttr(linearize=True) if is_linear else self.scope
        order = [loop for loop in loop_order(op, wanted) or () if loop is not None or not is_linear]
        scope = self.scope_for(op, wanted)
        sync = self.syncs(op, scope)
        if sync and lacks_barrier(scope) and not (is_linear or self.is_strict):
            # The user chose these workers, and may know that the accesses never meet.
            sync = False
            _warn_of_no_wait(op, scope, self.awaited.around(op)[op])
        convert(op, rewriter, scope, order, sync, is_linear)


def _warn_of_no_wait(op: ForallOp, scope: pcf.ScopeAttr, waiting: Operation) -> None:
    problem = (
        f"'{op.name}' may share memory with '{op_name(waiting)}', and the workers of {scope} "
        "cannot wait for each other; if it does, move that op to a function that is launched on "
        "its own; if not, mark the function's memrefs llvm.noalias"
    )
    note = report(waiting, "note", "this op may use the same memory")
    print(report(op, "warning", problem), note, sep="\n", file=sys.stderr)


def convert(
    op: ForallOp,
    rewriter: PatternRewriter,
    scope: pcf.ScopeAttr,
    order: _Order,
    sync: bool,
    is_linear: bool = False,
) -> pcf.LoopOp:
    """With `is_linear` the loops share one count, which is how IREE numbers its workgroups."""
    for child in op.terminator.region.ops:
        if not isinstance(child, ParallelInsertSliceOp):
            raise OpError(child, "has no counterpart in PCF; use tensor.parallel_insert_slice")
    bounds = [*zip(op.mixed_lower_bounds, op.mixed_upper_bounds, op.mixed_steps, strict=True)]
    counts = extents = [1 if n is None else trip_count(*bounds[n], rewriter) for n in order]
    code = Code(rewriter)
    if is_linear:
        extents = [code.max(count, 0) for count in counts]
        counts = [code.product(extents)]
    operands = [materialize(rewriter, count) for count in counts]
    if is_linear and isinstance(scope, WorkgroupScopeAttr):
        rewriter.insert(WorkgroupCountHintOp(operands))
    references = [_reference_type(out.type, scope) for out in op.shared_outs]
    body = Block(arg_types=[*references, *[IndexType()] * len(counts)])
    loop = pcf.LoopOp(scope, operands, op.shared_outs, body=Region(body), sync=sync)
    rewriter.insert(loop).attributes |= op.attributes

    rewriter.insertion_point = InsertPoint.at_end(body)
    indices: Sequence[SSAValue] = loop.indices
    if len(extents) > len(counts):
        # A static basis must be positive; with no iterations, any will do.
        basis = [max(size, 1) if isinstance(size, int) else size for size in extents[::-1]]
        indices = rewriter.insert(DelinearizeIndexOp(indices[0], basis)).results[::-1]
    variables = {
        number: induction_variable(index, bounds[number][0], bounds[number][2], rewriter)
        for number, index in zip(order, indices, strict=True)
        if number is not None
    }
    reference_of = dict[SSAValue, SSAValue](zip(op.shared_out_arguments, loop.refs, strict=True))
    for insert in list(op.terminator.region.ops):
        assert isinstance(insert, ParallelInsertSliceOp)
        insert_to_write(insert, reference_of[insert.dest], op.terminator, rewriter)
    rewriter.replace(op.terminator, pcf.ReturnOp())
    # An iteration reads a shared output as it was before the loop.
    arguments = [*(variables[number] for number in range(op.rank)), *op.shared_outs]
    rewriter.inline_block(op.body.block, InsertPoint.at_end(body), arguments)
    rewriter.replace(op, [], loop.results)
    return loop


def loop_order(op: ForallOp, scope: pcf.ScopeAttr) -> _Order | None:
    """None if the forall belongs to other workers."""
    if not op.mapping:
        return range(op.rank)[::-1] or [None]
    is_local = all(isinstance(entry, LocalMappingAttr) for entry in op.mapping)
    loop_of: dict[int, int] = {}
    for number, entry in enumerate(op.mapping):
        if is_local and isinstance(entry, LocalMappingAttr):
            dimension = entry.data
        elif (dimension := scope.mapped_dimension(entry)) is None:
            return None
        if loop_of.setdefault(dimension, number) != number:
            raise OpError(op, f"maps two loops to dimension {dimension}; give each its own")
    # A loop mapped to y must use the y id, so a skipped dimension gets a count of 1.
    skipped = () if is_local else range(min(max(loop_of), _HARDWARE_DIMENSIONS))
    return [loop_of.get(dimension) for dimension in sorted({*loop_of, *skipped})]


def _reference_type(out: Attribute, scope: pcf.ScopeAttr) -> pcf.SRefType:
    assert isa(out, TensorType)
    return pcf.SRefType(out.element_type, out.get_shape(), scope, pcf.SyncOnReturnAttr())


def trip_count(lower: Mixed, upper: Mixed, step: Mixed, rewriter: PatternRewriter) -> Mixed:
    if isinstance(lower, int) and isinstance(upper, int) and isinstance(step, int):
        return min(max(0, -((lower - upper) // step)), 2**63 - 1)
    count, divide = materialize(rewriter, upper), arith.CeilDivSIOp
    if constant_of(lower) != 0:
        # The distance between the bounds may fit only an unsigned index.
        start, divide = materialize(rewriter, lower), arith.CeilDivUIOp
        stop = rewriter.insert(arith.MaxSIOp(count, start))
        count = rewriter.insert(arith.SubiOp(stop, start)).result
    if constant_of(step) != 1:
        count = rewriter.insert(divide(count, materialize(rewriter, step))).result
    return count


def induction_variable(
    index: SSAValue, lower: Mixed, step: Mixed, rewriter: PatternRewriter
) -> SSAValue:
    if constant_of(step) != 1:
        index = rewriter.insert(arith.MuliOp(index, materialize(rewriter, step))).result
    if constant_of(lower) != 0:
        index = rewriter.insert(arith.AddiOp(index, materialize(rewriter, lower))).result
    return index


def insert_to_write(
    insert: ParallelInsertSliceOp, reference: SSAValue, before: Operation, listener: PatternRewriter
) -> pcf.WriteSliceOp:
    rewriter = rewriter_at(insert, listener)
    rewriter.insertion_point = InsertPoint.before(before)
    source, sizes = SSAValue.get(insert.source, type=TensorType), insert.mixed_sizes
    piece: SSAValue = source
    if source.type.get_num_dims() != len(sizes):
        # pcf.write_slice does not reduce rank, so the dropped dimensions come back.
        shape = [size if isinstance(size, int) else DYNAMIC_INDEX for size in sizes]
        full_rank = TensorType(source.type.element_type, shape)
        static_sizes, dynamic_sizes = split_mixed(sizes)
        empty = rewriter.insert(tensor.EmptyOp(dynamic_sizes, full_rank))
        expanded = tensor.InsertSliceOp.build(
            operands=[source, empty, [], dynamic_sizes, []],
            properties={
                "static_offsets": split_mixed([0] * len(sizes))[0],
                "static_sizes": static_sizes,
                "static_strides": split_mixed([1] * len(sizes))[0],
            },
            result_types=[full_rank],
        )
        piece = rewriter.insert(expanded).result
    write = pcf.WriteSliceOp(piece, reference, insert.mixed_offsets, sizes, insert.mixed_strides)
    rewriter.insert(write).attributes |= insert.attributes
    rewriter.erase(insert)
    return write
