"""`pcf-order-loops`: puts the loops of each structured op in the order that runs fastest."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.ir.affine import AffineDimExpr

from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects.extensions.llvm.loop_hints import NO_UNROLLING, LoopAnnotationAttr, counted
from pcf_xdsl.transforms.lower_linalg.loops import LOOP_HINTS
from pcf_xdsl.transforms.tiling.bodies import NewGeneric, reached
from pcf_xdsl.transforms.tiling.costs import Profile
from pcf_xdsl.transforms.tiling.passes import Chosen, TunedStep, chosen_views, refreshed, replace
from pcf_xdsl.transforms.tiling.tiles import extent

__all__ = ["PCFOrderLoopsPass"]


@dataclass(frozen=True)
class PCFOrderLoopsPass(TunedStep):
    """Makes the loop that vectorizes best innermost, and orders the others by their strides.

    Reduction loops keep their order among themselves, unless their op may reassociate.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/softmax.mlir")
        >>> module = pcf_xdsl.lower(module, "pcf-order-loops")
    """

    name = "pcf-order-loops"

    def apply_to(self, ctx: Context, module: ModuleOp, chosen: Chosen) -> None:
        host = self.host()
        for view in chosen_views(module, chosen):
            if view.num_loops:
                _reorder(Profile(refreshed(view), host))


def _best_order(profile: Profile) -> list[int]:
    extents, reductions = profile.extents, profile.reductions
    loops = sorted(
        range(len(extents)),
        key=lambda loop: (extents[loop] > 1, -sum(o.steps[loop] for o in profile.operands)),
    )
    fixed = [] if profile.reassociates else [loop for loop in reductions if extents[loop] > 1]
    choices = [loop for loop in reversed(loops) if loop not in fixed[:-1]]
    inner = min(choices, key=lambda loop: profile.round_cycles(loop, extents, set()))
    in_order = iter(fixed)
    loops = [*(loop for loop in loops if loop != inner), inner]
    return [next(in_order) if loop in fixed else loop for loop in loops]


def _reorder(profile: Profile) -> None:
    view, order = profile.view, _best_order(profile)
    code, count = Code.before(view.op), len(view.inputs)
    point = tuple(AffineDimExpr(order.index(loop)) for loop in range(len(order)))
    sizes = [extent(code, view, loop) for loop in order]
    new = NewGeneric(code, sizes, view.outputs, [reached(map, point) for map in view.maps[count:]])
    op = new.finish(new.run(view, point, [*new.inputs_of(view, point), *new.accumulators]))
    op.attributes[LOOP_HINTS] = ArrayAttr(_hints(profile, loop, order[-1]) for loop in order)
    replace(view.op, op.results)


def _hints(profile: Profile, loop: int, inner: int) -> LoopAnnotationAttr:
    """Only short loops may be unrolled: LLVM takes seconds over the others, and gains nothing."""
    vectors, rest = divmod(profile.extents[loop], profile.lanes)
    if loop == inner and vectors < 4:
        return LoopAnnotationAttr(())
    if loop != inner:
        return NO_UNROLLING
    most = 4 if profile.body < 16 else 2
    fits = (n for n in (4, 2) if n <= most and (vectors >= 8 * n or not (rest or vectors % n)))
    return LoopAnnotationAttr((*NO_UNROLLING.data, counted("interleave", next(fits, 1))))
