"""A structured op as the nest of loops that defines it."""

from collections.abc import Callable, Container
from dataclasses import dataclass

from xdsl.dialects import affine, memref
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, MemRefType, TensorType
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineExpr, AffineMap
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.utils.hints import isa

from pcf_xdsl.builders.code import Code, Values
from pcf_xdsl.builders.shaped import size_of
from pcf_xdsl.dialects.extensions.linalg import CompositeOp, Structured, structured
from pcf_xdsl.dialects.extensions.llvm.loop_hints import LoopAnnotationAttr
from pcf_xdsl.support.diagnostics import OpError

LOOP_HINTS = "loop_annotations"
"""The attribute of a structured op that has a `#llvm.loop_annotation` for each of its loops."""


@dataclass(frozen=True)
class StructuredToLoops(RewritePattern):
    """One `scf.for` for each loop of a structured op, around its loads, body and stores.

    Raises a `DiagnosticException` for an op on tensors.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse('''func.func @f(%x: memref<4xf32>, %y: memref<4xf32>) {
        ...   linalg.copy ins(%x : memref<4xf32>) outs(%y : memref<4xf32>)
        ...   return }''')
        >>> PatternRewriteWalker(StructuredToLoops()).rewrite_module(module)
        True
    """

    unshared: Container[Operation] = ()
    """Ops whose outputs nothing else touches while they run. Their sums stay in registers."""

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
        _Nest(Code(rewriter), view).build(op in self.unshared)
        rewriter.erase(op)


class _Nest:
    def __init__(self, code: Code, view: Structured) -> None:
        self.code, self.view = code, view
        self.sizes = [size_of(code, operand, dim) for operand, dim in view.loop_sources()]
        hints = view.op.attributes.get(LOOP_HINTS)
        self.hints = hints.data if isa(hints, ArrayAttr[LoopAnnotationAttr]) else ()
        self.outputs = range(len(view.inputs), len(view.operands))

    def build(self, is_unshared: bool) -> None:
        code, view = self.code, self.view
        outer = view.num_loops
        if is_unshared and all(map(view.reads, self.outputs)):
            used = (loop for i in self.outputs for loop in view.maps[i].used_dims())
            outer = max(used, default=-1) + 1

        def element(point: Values, _: Values) -> Values:
            """One element of each output, through the innermost loops that stay on it."""
            old = [self._load(i, point) for i in self.outputs]
            new = self._loops(point, view.num_loops, old, self._round)
            for position, value in zip(self.outputs, new, strict=True):
                place = self._place(position, point)
                code.insert(memref.StoreOp.get(value, view.operands[position], place))
            return ()

        runs = code.all([code.compare(size, "sgt", 0) for size in self.sizes[outer:]])
        code.if_else(runs, lambda: self._loops((), outer, (), element))

    def _loops(
        self, point: Values, depth: int, carried: Values, body: Callable[[Values, Values], Values]
    ) -> Values:
        if len(point) == depth:
            return body(point, carried)
        hints = self.hints[len(point)] if len(point) < len(self.hints) else None
        return self.code.loop(
            0,
            self.sizes[len(point)],
            carried,
            lambda index, values: self._loops([*point, index], depth, values, body),
            attributes={"loop_annotation": hints} if hints and hints.data else None,
        )

    def _round(self, point: Values, old: Values) -> Values:
        view = self.view
        inputs = [self._load(position, point) for position in range(len(view.inputs))]
        values = dict[SSAValue, SSAValue](zip(view.body.args, [*inputs, *old], strict=True))
        for op in list(view.body.ops)[:-1]:
            if isinstance(op, IndexOp):
                values[op.result] = point[op.dim.value.data]
            else:
                self.code.insert(op.clone(values))
        return [values.get(value, value) for value in view.yielded]

    def _load(self, position: int, point: Values) -> SSAValue:
        """The element, or the operand itself if it is a scalar or the body ignores it."""
        operand = self.view.operands[position]
        if not (isinstance(operand.type, MemRefType) and self.view.reads(position)):
            return operand
        return self.code.value(memref.LoadOp.get(operand, self._place(position, point)))

    def _place(self, position: int, point: Values) -> Values:
        return [_evaluate(self.code, expr, point) for expr in self.view.maps[position].results]


def _evaluate(code: Code, expr: AffineExpr, point: Values) -> SSAValue:
    if isinstance(expr, AffineDimExpr):
        return point[expr.position]
    if isinstance(expr, AffineConstantExpr):
        return code.index(expr.value)
    return code.value(affine.ApplyOp(point, AffineMapAttr(AffineMap(len(point), 0, (expr,)))))
