"""A structured op as the nest of loops that defines it."""

from collections.abc import Sequence

from xdsl.dialects import affine, memref
from xdsl.dialects.builtin import AffineMapAttr, MemRefType, TensorType
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineExpr, AffineMap
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from pcf_xdsl.builders.code import Code, Values
from pcf_xdsl.dialects.extensions.linalg import CompositeOp, Structured, structured
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.transforms.lower_linalg.decompositions import size_of


class StructuredToLoops(RewritePattern):
    """One `scf.for` for each loop of a structured op, around its loads, body and stores.

    Raises a `DiagnosticException` for an op on tensors.

        PatternRewriteWalker(StructuredToLoops()).rewrite_module(module)
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        view = structured(op)
        if view is None and not isinstance(op, CompositeOp):
            return
        if any(isinstance(type, TensorType) for type in op.operand_types):
            raise OpError(
                op, "works on tensors, which loops cannot update; run pcf-bufferize first"
            )
        if view is None:
            return
        code = Code(rewriter)
        sizes = [size_of(code, operand, dim) for operand, dim in view.loop_sources()]
        code.nest(sizes, (), lambda point, _: _run_body(code, view, point))
        rewriter.erase(op)


def _run_body(code: Code, view: Structured, point: Values) -> Values:
    places: dict[AffineExpr, SSAValue] = {}

    def indices(map: AffineMap) -> Sequence[SSAValue]:
        for expr in map.results:
            if expr not in places:
                places[expr] = _evaluate(code, expr, point)
        return [places[expr] for expr in map.results]

    values: dict[SSAValue, SSAValue] = {}
    for position, (operand, arg) in enumerate(zip(view.operands, view.body.args, strict=True)):
        if not isinstance(operand.type, MemRefType):
            values[arg] = operand
        elif view.reads(position):
            values[arg] = code.value(memref.LoadOp.get(operand, indices(view.maps[position])))
    for op in list(view.body.ops)[:-1]:
        if isinstance(op, IndexOp):
            values[op.result] = point[op.dim.value.data]
        else:
            code.insert(op.clone(values))
    maps = view.maps[len(view.inputs) :]
    for value, output, map in zip(view.yielded, view.outputs, maps, strict=True):
        code.insert(memref.StoreOp.get(values.get(value, value), output, indices(map)))
    return ()


def _evaluate(code: Code, expr: AffineExpr, point: Values) -> SSAValue:
    if isinstance(expr, AffineDimExpr):
        return point[expr.position]
    if isinstance(expr, AffineConstantExpr):
        return code.index(expr.value)
    return code.value(affine.ApplyOp(point, AffineMapAttr(AffineMap(len(point), 0, (expr,)))))
