"""`scf.parallel` to `pcf.loop`, with its reductions."""

from collections.abc import Sequence

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import (
    AnyFloat,
    IndexType,
    IntegerType,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
)
from xdsl.ir import Block, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from pcf_xdsl.builders.code import Code, Values
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.scf import ForallOp, InParallelOp, is_unsigned
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.mixed import Mixed, constant_of
from pcf_xdsl.support.regions import check_regions
from pcf_xdsl.support.rewriting import keeping_location
from pcf_xdsl.transforms.convert_forall_to_pcf.forall import (
    LoopConversion,
    convert,
    induction_variable,
    trip_count,
)
from pcf_xdsl.transforms.lower_scf_to_cf.parallel import ParallelToFor
from pcf_xdsl.transforms.pcf_common.scopes import is_ambient

_MAX_PARTS = 256
"""Fixed, so that a floating-point result does not depend on the number of workers."""


class ConvertParallel(LoopConversion):
    """Without reductions, the loop is a forall. With them, it is cut into parts:

    %partial = pcf.loop count(%parts) { reduce some consecutive iterations, in order }
    reduce %partial, in order

    The first part starts from the init and each other one from its first value, so a reduction
    needs no neutral element, and need only be associative. Outer loops go first.

    Args:
        scope: The workers that share the iterations.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> from pcf_xdsl.dialects.pcf_ext import ThreadsAttr
        >>> module = pcf_xdsl.parse('''%n = arith.constant 4 : index
        ...   scf.parallel (%i) = (%n) to (%n) step (%n) {}''')
        >>> PatternRewriteWalker(ConvertParallel(ThreadsAttr())).rewrite_module(module)
        True
    """

    @op_type_rewrite_pattern
    @keeping_location
    def match_and_rewrite(self, op: scf.ParallelOp, rewriter: PatternRewriter) -> None:
        if not self.is_next(op):
            return
        check_regions(op)
        end, scope = op.body.block.last_op, self.scope_for(op, self.scope)
        assert end is not None
        check_regions(end)
        if is_unsigned(op) or any(not isinstance(v.type, IndexType) for v in op.lowerBound):
            raise OpError(op, "counts in other numbers than PCF's signed indices; use those")
        if not op.results:
            sync, rank = self.syncs(op, scope), len(op.step)
            rewriter.replace(end, InParallelOp())
            body = rewriter.move_region_contents_to_new_regions(op.body)
            forall = ForallOp(
                _folded(op.lowerBound), _folded(op.upperBound), _folded(op.step), body
            )
            forall.attributes = op.attributes
            rewriter.replace(op, forall)
            rewriter.insertion_point = InsertPoint.before(forall)
            convert(forall, rewriter, scope, range(rank)[::-1], sync)
            return
        are_numbers = all(
            isinstance(t, IntegerType | IndexType | AnyFloat) for t in op.result_types
        )
        if is_ambient(scope) and not (are_numbers and scope.has_barrier and scope.can_allocate):
            raise OpError(
                op,
                f"has reductions, whose parts the workers of {scope} cannot hand to each other; "
                "choose a scope such as #pcf_ext.threads",
            )
        if are_numbers and scope is self.scope:
            _reduce_in_parts(op, scope, rewriter)
        else:
            ParallelToFor().lower(op, rewriter)


def _folded(values: Sequence[SSAValue]) -> list[Mixed]:
    numbers = map(constant_of, values)
    return [v if n is None or n == -(2**63) else n for v, n in zip(values, numbers, strict=True)]


def _combined(code: Code, region: Region, left: SSAValue, right: SSAValue) -> SSAValue:
    mapping: dict[SSAValue, SSAValue] = dict(zip(region.block.args, (left, right), strict=True))
    *ops, end = region.block.ops
    for op in ops:
        code.insert(op.clone(mapping))
    return mapping.get(end.operands[0], end.operands[0])


def _reduce_in_parts(op: scf.ParallelOp, scope: pcf.ScopeAttr, rewriter: PatternRewriter) -> None:
    code, reduce = Code(rewriter), op.body.block.last_op
    assert reduce is not None
    bounds = [*zip(_folded(op.lowerBound), _folded(op.upperBound), _folded(op.step), strict=True)]
    counts = [code.max(trip_count(*triple, rewriter), 0) for triple in bounds]
    limit = 1 if scope.fixed_num_workers == 1 else _MAX_PARTS
    # No part is empty, except the only one of an empty loop.
    rows = counts[0]
    for count in counts[1:]:
        rows = code.mul(rows, code.min(count, 1))
    parts = code.max(code.min(rows, limit), 1)
    share, left_over = code.div(rows, parts), code.rem(rows, parts)
    size = parts if isinstance(parts, int) else limit
    space = scope.memory_space or NoneAttr()
    types = [MemRefType(type, [size], memory_space=space) for type in op.result_types]
    references = [pcf.SRefType(type, [size], scope) for type in op.result_types]
    body = Block(arg_types=[*references, IndexType()])
    outs = [pcf.Untied(type, []) for type in types]
    sync = is_ambient(scope)
    loop = code.insert(pcf.LoopOp(scope, [code.index(parts)], outs, body=Region(body), sync=sync))
    loop.attributes |= op.attributes

    def combined(left: Values, right: Values) -> Values:
        return [_combined(code, *each) for each in zip(reduce.regions, left, right, strict=True)]

    with code.body(body, pcf.ReturnOp()) as (*refs, part):
        first = code.add(code.mul(part, share), code.min(part, left_over))
        is_longer = code.compare(part, "slt", left_over)
        length = code.add(share, code.select(is_longer, 1, 0))

        def iteration(indices: Values, carried: Values) -> Values:
            numbers = [code.index(code.add(first, indices[0])), *indices[1:]]
            variables = [
                induction_variable(number, lower, step, rewriter)
                for number, (lower, _, step) in zip(numbers, bounds, strict=True)
            ]
            rewriter.inline_block(op.body.block, rewriter.insertion_point, variables)
            values, (has_started, *so_far) = list(reduce.operands), carried
            results = code.if_else(has_started, lambda: combined(so_far, values), lambda: values)
            return [code.boolean(True), *results]

        is_first = code.value(arith.CmpiOp(part, code.index(0), "eq"))
        _, *partial = code.nest([length, *counts[1:]], [is_first, *op.initVals], iteration)
        for value, reference in zip(partial, refs, strict=True):
            type = MemRefType(value.type, [size], StridedLayoutAttr([None], None))
            view = code.value(pcf.GetMemRefOp(reference, type, [0], [size]))
            code.insert(memref.StoreOp.get(value, view, [part]))

    def loaded(part: SSAValue) -> Values:
        return [code.value(memref.LoadOp.get(result, [part])) for result in loop.results]

    totals = code.loop(1, parts, loaded(code.index(0)), lambda i, left: combined(left, loaded(i)))
    rewriter.erase(reduce)
    rewriter.replace(op, [], totals)
