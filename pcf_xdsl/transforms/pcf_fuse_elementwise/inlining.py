"""Computing an elementwise op's elements where they are read.

A *root* is a structured op that stays. Going backwards, each value collects its *sites*: the roots
that read it, each with the element that it reads. Its op is inlined if those sites together do
little more work than it did.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import prod

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineExpr

from pcf_xdsl.analysis.structured import is_elementwise
from pcf_xdsl.builders.code import Code
from pcf_xdsl.builders.shaped import empty_like
from pcf_xdsl.dialects.extensions.linalg import Structured
from pcf_xdsl.dialects.extensions.linalg.base import element_type, shape_of
from pcf_xdsl.support.fast_math import forbid
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.pcf_fuse_elementwise.layouts import linearized, reassociation, splat_of
from pcf_xdsl.transforms.tiling.bodies import (
    NewGeneric,
    Point,
    has_static_windows,
    own_point,
    reached,
    round_at,
)
from pcf_xdsl.transforms.tiling.costs import body_cost, usual_extents, usual_shape
from pcf_xdsl.transforms.tiling.passes import replace
from pcf_xdsl.transforms.tiling.tiles import extent

_MAX_BODY = 128
"""The ops that one root may take in. Longer chains become several ops of one group."""

_CHEAP, _MAX_REPEATS = 2, 4

Site = tuple[Operation, Point]
Reshape = tensor.ExpandShapeOp | tensor.CollapseShapeOp


def inline_producers(module: ModuleOp, views: Sequence[Structured]) -> None:
    plan = _Plan({view.op: view for view in views})
    for op in reversed(list(walk(module))):
        plan.visit(op)
    # Users first, so that the views of their producers still hold.
    for view in plan.roots:
        if view.op.parent is not None:
            _Root(plan, view).rebuild()


class _Plan:
    def __init__(self, views: dict[Operation, Structured]) -> None:
        self.views = views
        self.roots: list[Structured] = []
        self.inlined: set[Operation] = set()
        self._sites: defaultdict[SSAValue, set[Site]] = defaultdict(set)
        self._needed_whole: set[SSAValue] = set()
        self._visited: set[Operation] = set()
        self._taken_in: Counter[Operation] = Counter()

    def visit(self, op: Operation) -> None:
        self._visited.add(op)
        view = self.views.get(op)
        if view is None and not isinstance(op, Reshape):
            self._needed_whole.update(op.operands)
            return
        sites = self._sites[op.results[0]]
        # A later block may stand earlier in the text.
        stays = any(
            result in self._needed_whole
            or any(u.operation not in self._visited for u in result.uses)
            for result in op.results
        )
        if view is None:
            assert isinstance(op, Reshape)
            self._visit_reshape(op, sites, stays)
            return
        if sites and self._is_worth_inlining(view, sites, stays):
            self.inlined.add(op)
            for root, element in sites:
                self._taken_in[root] += len(view.body.ops)
                self._read_by(root, view, round_at(view.maps[-1], element), len(view.operands))
            if stays or len(sites) > 1:
                # Copies that round differently would make, say, `x - max(x)` positive.
                for inner in view.body.ops:
                    forbid(inner, FastMathFlag.ALLOW_CONTRACT)
        if stays or op not in self.inlined:
            self.roots.append(view)
            self._read_by(op, view, own_point(view.num_loops), len(view.inputs))
            outputs = range(len(view.inputs), len(view.operands))
            self._needed_whole.update(view.operands[i] for i in outputs if not view.overwrites(i))

    def _read_by(self, root: Operation, view: Structured, point: Point, count: int) -> None:
        for position in filter(view.reads, range(count)):
            self._sites[view.operands[position]].add((root, reached(view.maps[position], point)))

    def _visit_reshape(self, op: Reshape, sites: set[Site], stays: bool) -> None:
        maker = self.views.get(op.src.owner) if isinstance(op.src.owner, Operation) else None
        merges = (
            maker is not None and is_elementwise(maker) and isinstance(op, tensor.ExpandShapeOp)
        )
        wide = shape_of(op.result if isinstance(op, tensor.ExpandShapeOp) else op.src)
        if (merges and DYNAMIC_INDEX not in wide) or all(
            sum(wide[dim] != 1 for dim in group) <= 1 for group in reassociation(op)
        ):
            self.inlined.add(op)
            self._sites[op.src] |= {(root, source_element(op, element)) for root, element in sites}
        if stays or op not in self.inlined:
            self._needed_whole.add(op.src)

    def _is_worth_inlining(self, view: Structured, sites: set[Site], stays: bool) -> bool:
        if not (is_elementwise(view) and has_static_windows(view)):
            return False
        counts = Counter(root for root, _ in sites)
        if any(self._taken_in[r] + n * len(view.body.ops) > _MAX_BODY for r, n in counts.items()):
            return False
        if (cost := body_cost(view)) == 0:
            return True
        if stays or any(root.parent is not view.op.parent for root in counts):
            return False
        rounds = sum(n * prod(usual_extents(self.views[root])) for root, n in counts.items())
        repeats = rounds / prod(usual_extents(view))
        return repeats <= 1 or (repeats <= _MAX_REPEATS and cost <= _CHEAP and self._is_light(view))

    def _is_light(self, view: Structured) -> bool:
        """Whether it reads one value of its own size at most, which exists in any case."""
        large: list[Structured | None] = []
        for input in dict.fromkeys(view.inputs):
            while (maker := self._elementwise_maker(input)) and body_cost(maker) == 0:
                input = max(maker.inputs or maker.yielded, key=lambda v: prod(usual_shape(v)))
            if prod(usual_shape(input)) >= prod(usual_extents(view)):
                large.append(maker)
        return large in ([], [None])

    def _elementwise_maker(self, value: SSAValue) -> Structured | None:
        maker = self.views.get(value.owner) if isinstance(value.owner, Operation) else None
        return maker if maker and is_elementwise(maker) else None


def source_element(op: Reshape, element: Point) -> Point:
    zero = AffineConstantExpr(0)
    if isinstance(op, tensor.CollapseShapeOp):
        shape = shape_of(op.src)
        given = {d: at for group, at in zip(reassociation(op), element, strict=True) for d in group}
        return tuple(zero if size == 1 else given[dim] for dim, size in enumerate(shape))
    shape, found = shape_of(op.result), list[AffineExpr]()
    for group in reassociation(op):
        dims = [dim for dim in group if shape[dim] != 1] or group[:1]
        found.append(linearized([element[dim] for dim in dims], [shape[dim] for dim in dims]))
    return tuple(found)


class _Root:
    def __init__(self, plan: _Plan, view: Structured) -> None:
        self.plan, self.view = plan, view
        self.known: dict[tuple[SSAValue, Point], SSAValue] = {}

    def rebuild(self) -> None:
        view, count = self.view, len(self.view.inputs)
        # An init that is only overwritten need not be computed first.
        detached = [
            init.owner in self.plan.views and view.overwrites(count + number)
            for number, init in enumerate(view.outputs)
        ]
        folds = any(v.owner in self.plan.inlined or splat_of(v) is not None for v in view.inputs)
        if not (folds or any(detached)):
            return
        code, point = Code.before(view.op), own_point(view.num_loops)
        outputs = [
            empty_like(code, init) if is_detached else init
            for init, is_detached in zip(view.outputs, detached, strict=True)
        ]
        sizes = [extent(code, view, loop) for loop in range(view.num_loops)]
        self.new = new = NewGeneric(code, sizes, outputs, [m.results for m in view.maps[count:]])
        arguments = [*self._arguments(view, point, count), *new.accumulators]
        replace(view.op, new.finish(new.run(view, point, arguments)).results)

    def _arguments(self, view: Structured, point: Point, count: int) -> list[SSAValue | None]:
        return [
            self._element(view.operands[i], reached(view.maps[i], point)) if view.reads(i) else None
            for i in range(count)
        ]

    def _element(self, value: SSAValue, element: Point) -> SSAValue:
        while isinstance(op := value.owner, Reshape) and op in self.plan.inlined:
            value, element = op.src, source_element(op, element)
        if (value, element) not in self.known:
            if isinstance(op, Operation) and op in self.plan.inlined:
                view = self.plan.views[op]
                point = round_at(view.maps[-1], element)
                (found,) = self.new.run(
                    view, point, self._arguments(view, point, len(view.operands))
                )
            elif (splat := splat_of(value)) is not None:
                scalar = next(iter(splat.iter_attrs()))
                found = self.new.code.value(arith.ConstantOp(scalar, element_type(value)))
            else:
                found = self.new.element(value, element)
            self.known[value, element] = found
        return self.known[value, element]
