"""Dispatches that IREE has already distributed, which are right only on the grid that it chose."""

from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint

from pcf_xdsl.analysis import is_pure
from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.gpu import BarrierOp
from pcf_xdsl.dialects.iree.codegen import WorkgroupScopeAttr
from pcf_xdsl.dialects.iree.dispatch import needs_its_grid
from pcf_xdsl.dialects.iree.hal import WorkgroupCountOp, WorkgroupIdOp
from pcf_xdsl.dialects.iree.hints import WorkgroupCountHintOp
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import rewriter_at, walk


def loop_over_grid(function: Operation) -> None:
    """Put the body in a `pcf.loop` over the hinted grid, so that any grid gives its result."""
    ops = list(walk(function))
    hints = [op for op in ops if isinstance(op, WorkgroupCountHintOp)]
    has_loops = any(isinstance(op.properties.get("scope"), WorkgroupScopeAttr) for op in ops)
    if not hints or has_loops or not needs_its_grid(function):
        return
    entry, hint = function.regions[0].blocks[0], hints[0]
    before = _needed_by(hint, entry)
    if before is None or len(hints) > 1 or entry.next_block is not None:
        raise OpError(
            hint,
            "gives no one grid for the whole function; dump the dispatch after an earlier pass",
        )
    *inside, end = (op for op in entry.ops if op not in before)
    code = Code.before(hint)
    code.builder.insertion_point = InsertPoint.before(end)
    counts = code.indices([*hint.counts, 1, 1, 1][:3])
    loop = code.insert(pcf.LoopOp(WorkgroupScopeAttr(), counts))
    loop.entry.add_ops(entry.detach_op(op) for op in inside)
    code.builder.insertion_point = InsertPoint.at_end(loop.entry)
    if any(op.name == BarrierOp.name for op in ops):
        # The next iteration uses the same workgroup memory.
        code.insert(BarrierOp())
    code.insert(pcf.ReturnOp())
    for op in ops:
        if isinstance(op, WorkgroupIdOp | WorkgroupCountOp):
            values = loop.indices if isinstance(op, WorkgroupIdOp) else counts
            rewriter_at(op).replace(op, [], [values[op.dimension.value.data]])


def _needed_by(hint: Operation, entry: Block) -> set[Operation] | None:
    """The hint and the ops that compute its counts; None unless they can run first."""
    found, pending = {hint}, list[SSAValue](hint.operands)
    for value in pending:
        if isinstance(value, OpResult) and value.op not in found:
            op = value.op
            if op.regions or isinstance(op, WorkgroupIdOp | WorkgroupCountOp) or not is_pure(op):
                return None
            found.add(op)
            pending += op.operands
    return found if all(op.parent is entry for op in found) else None
