"""IREE's scan to loops, on tensors or on memrefs."""

from xdsl.dialects import memref, tensor
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from pcf_xdsl.builders.code import Code, Values
from pcf_xdsl.builders.shaped import sizes_of
from pcf_xdsl.dialects.extensions.linalg.base import element_type
from pcf_xdsl.dialects.iree.linalg_ext import ScanOp
from pcf_xdsl.support.rewriting import keeping_location


class ScanToLoops(RewritePattern):
    """An `iree_linalg_ext.scan` becomes `scf.for` loops, which carry its outputs if tensors.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse('''
        ... func.func @f(%x: memref<8xi64>, %y: memref<8xi64>, %total: memref<i64>) {
        ...   iree_linalg_ext.scan dimension(0) inclusive(true)
        ...       ins(%x : memref<8xi64>) outs(%y, %total : memref<8xi64>, memref<i64>) {
        ...   ^bb0(%before: i64, %item: i64):
        ...     %sum = arith.addi %before, %item : i64
        ...     iree_linalg_ext.yield %sum : i64
        ...   }
        ...   return }''')
        >>> PatternRewriteWalker(ScanToLoops()).rewrite_module(module)
        True
    """

    @op_type_rewrite_pattern
    @keeping_location
    def match_and_rewrite(self, op: ScanOp, rewriter: PatternRewriter) -> None:
        rewriter.replace(op, [], scan_loops(op, Code(rewriter)))


def scan_loops(op: ScanOp, code: Code) -> Values:
    """Build the loops, and give the scan's results."""
    axis, outs = op.dimension.value.data, [op.output, op.accumulator]

    def read(source: SSAValue, point: Values) -> SSAValue:
        if op.results:
            return code.value(tensor.ExtractOp(source, point, element_type(source)))
        return code.value(memref.LoadOp.get(source, point))

    def write(value: SSAValue, dest: SSAValue, point: Values) -> Values:
        if op.results:
            return code.insert(tensor.InsertOp(value, dest, point)).results
        return code.insert(memref.StoreOp.get(value, dest, point)).results

    def step(point: Values, carried: Values) -> Values:
        (output, total), row = carried or outs, [*point[:axis], *point[axis + 1 :]]

        def first() -> Values:
            start = read(op.input, point) if op.inclusive else read(total, row)
            return [*write(start, output, point), *carried[1:]]

        def later() -> Values:
            before = [*row[:axis], code.index(code.sub(point[axis], 1)), *row[axis:]]
            pair = [read(output, before), read(op.input, point if op.inclusive else before)]
            (result,) = code.inline(op.body, pair)
            return [*write(result, output, point), *write(result, total, row)]

        return code.if_else(code.compare(point[axis], "eq", 0), first, later)

    return code.nest(sizes_of(code, op.input), outs if op.results else (), step)
