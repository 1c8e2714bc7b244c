"""`convert-forall-to-pcf`: `scf.forall` to `pcf.loop`, on the workers of a chosen scope."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, ModuleOp, TensorType
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.parser import Parser
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import DiagnosticException, ParseError
from xdsl.utils.hints import isa

from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.scf import ForallOp
from pcf_xdsl.dialects.extensions.tensor import ParallelInsertSliceOp
from pcf_xdsl.dialects.iree.codegen import LocalMappingAttr
from pcf_xdsl.dialects.pcf.teams import belongs_to
from pcf_xdsl.dialects.pcf.types import parse_scope
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.mixed import Mixed, constant_of, materialize, split_mixed
from pcf_xdsl.support.rewriting import ancestors, keeping_location, rewrite_each, rewriter_at, walk

__all__ = ["ConvertForall", "ConvertForallToPCFPass"]

_HARDWARE_DIMENSIONS = 3


@dataclass(frozen=True)
class ConvertForall(RewritePattern):
    """Converts outer loops first: a forall that one worker runs becomes a sequential loop."""

    scope: pcf.ScopeAttr

    @op_type_rewrite_pattern
    @keeping_location
    def match_and_rewrite(self, op: ForallOp, rewriter: PatternRewriter) -> None:
        if (order := self._order(op)) is None:
            return
        if any(isinstance(outer, ForallOp) and self._order(outer) for outer in ancestors(op)):
            return
        for child in op.terminator.region.ops:
            if not isinstance(child, ParallelInsertSliceOp):
                raise OpError(child, "has no counterpart in PCF; use tensor.parallel_insert_slice")
        is_outermost = pcf.nesting(op, self.scope) is pcf.Nesting.OUTERMOST
        # An op inside that needs the whole team would lose it in a loop of the same scope.
        is_free = is_outermost and not any(belongs_to(inner, self.scope) for inner in walk(op))
        scope = self.scope if is_free else pcf.SequentialAttr()

        bounds = [*zip(op.mixed_lower_bounds, op.mixed_upper_bounds, op.mixed_steps, strict=True)]
        counts = [1 if loop is None else _trip_count(*bounds[loop], rewriter) for loop in order]
        references = [_reference_type(out.type, scope) for out in op.shared_outs]
        body = Block(arg_types=[*references, *[IndexType()] * len(order)])
        # What follows a forall may read what it wrote.
        sync = scope.has_barrier and not scope.launches
        operands = [materialize(rewriter, count) for count in counts]
        loop = pcf.LoopOp(scope, operands, op.shared_outs, body=Region(body), sync=sync)
        rewriter.insert(loop).attributes |= op.attributes

        rewriter.insertion_point = InsertPoint.at_end(body)
        variables = {
            number: _induction_variable(index, bounds[number][0], bounds[number][2], rewriter)
            for number, index in zip(order, loop.indices, strict=True)
            if number is not None
        }
        reference_of = dict[SSAValue, SSAValue](
            zip(op.shared_out_arguments, loop.refs, strict=True)
        )
        for insert in list(op.terminator.region.ops):
            assert isinstance(insert, ParallelInsertSliceOp)
            _write(insert, reference_of[insert.dest], op.terminator)
        rewriter.replace(op.terminator, pcf.ReturnOp())
        # An iteration reads a shared output as it was before the loop.
        arguments = [*(variables[number] for number in range(op.rank)), *op.shared_outs]
        rewriter.inline_block(op.body.block, InsertPoint.at_end(body), arguments)
        rewriter.replace(op, [], loop.results)

    def _order(self, op: ForallOp) -> Sequence[int | None] | None:
        """The forall's loop for each count, fastest first; None if it belongs to other workers."""
        if not op.mapping:
            return range(op.rank)[::-1] or [None]
        is_local = all(isinstance(entry, LocalMappingAttr) for entry in op.mapping)
        loop_of: dict[int, int] = {}
        for number, entry in enumerate(op.mapping):
            if is_local and isinstance(entry, LocalMappingAttr):
                dimension = entry.data
            elif (dimension := self.scope.mapped_dimension(entry)) is None:
                return None
            if loop_of.setdefault(dimension, number) != number:
                raise OpError(op, f"maps two loops to dimension {dimension}; give each its own")
        # A loop mapped to y must use the y id, so a skipped dimension gets a count of 1.
        skipped = () if is_local else range(min(max(loop_of), _HARDWARE_DIMENSIONS))
        return [loop_of.get(dimension) for dimension in sorted({*loop_of, *skipped})]


def _reference_type(out: Attribute, scope: pcf.ScopeAttr) -> pcf.SRefType:
    assert isa(out, TensorType)
    return pcf.SRefType(out.element_type, out.get_shape(), scope, pcf.SyncOnReturnAttr())


def _trip_count(lower: Mixed, upper: Mixed, step: Mixed, rewriter: PatternRewriter) -> Mixed:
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


def _induction_variable(
    index: SSAValue, lower: Mixed, step: Mixed, rewriter: PatternRewriter
) -> SSAValue:
    if constant_of(step) != 1:
        index = rewriter.insert(arith.MuliOp(index, materialize(rewriter, step))).result
    if constant_of(lower) != 0:
        index = rewriter.insert(arith.AddiOp(index, materialize(rewriter, lower))).result
    return index


def _write(insert: ParallelInsertSliceOp, reference: SSAValue, before: Operation) -> None:
    rewriter = rewriter_at(insert)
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


@dataclass(frozen=True)
class ConvertForallToPCFPass(ModulePass):
    """Converts each `scf.forall` that is not mapped to the workers of another scope."""

    name = "convert-forall-to-pcf"

    scope: str = "#pcf.sequential"
    """Any scope attribute, as in `convert-forall-to-pcf{scope="#pcf_ext.threads<4>"}`."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        loops = (inner for inner in walk(op) if isinstance(inner, ForallOp))
        rewrite_each(loops, ConvertForall(self._parse_scope(ctx)))

    def _parse_scope(self, ctx: Context) -> pcf.ScopeAttr:
        text = f"#{self.scope.strip().removeprefix('#')}"
        try:
            parser = Parser(ctx, text)
            scope = parse_scope(parser)
            if parser.pos < len(text):
                parser.raise_error("expected nothing after the attribute")
        except ParseError as error:
            raise DiagnosticException(
                f"{self.name} cannot use {self.scope!r} as its scope: {error.msg}; "
                'write it as in {scope="#pcf_ext.threads<4>"}'
            ) from None
        return scope
