"""`pcf-bufferize`: tensors become memrefs, written in place wherever no later read could tell.

preparation   rewrites on tensors, which leave few kinds of ops (`roles`)
functions     plans each function before its callers (`planner`, `placement`, `control`)
emitter       rewrites the ops as planned
swapping      lets two buffers take turns in a loop
hoisting      takes allocations out of loops
deallocation  frees what is left on the heap
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.support.diagnostics import op_name, report
from pcf_xdsl.support.limits import deep_stack
from pcf_xdsl.support.rewriting import collector_paused, walk
from pcf_xdsl.transforms.deallocation import deallocate
from pcf_xdsl.transforms.lower_util_globals import LowerUtilGlobalsPass
from pcf_xdsl.transforms.pcf_bufferize.constants import Constants
from pcf_xdsl.transforms.pcf_bufferize.emitter import Emitted, Emitter
from pcf_xdsl.transforms.pcf_bufferize.functions import Functions, has_tensors
from pcf_xdsl.transforms.pcf_bufferize.hoisting import hoist, serialize_loops
from pcf_xdsl.transforms.pcf_bufferize.plan import Plan
from pcf_xdsl.transforms.pcf_bufferize.preparation import prepare
from pcf_xdsl.transforms.pcf_bufferize.swapping import reuse_across_rounds
from pcf_xdsl.transforms.pcf_bufferize.trait import Bufferizable

__all__ = ["Bufferizable", "PCFBufferizePass", "bufferize"]


@dataclass(frozen=True)
class PCFBufferizePass(ModulePass):
    """Turns each tensor into a memref, and frees each buffer that it allocates.

    Raises:
        DiagnosticException: An op cannot be bufferized. The message names it.

    Example:
        >>> import pcf_xdsl
        >>> module = pcf_xdsl.parse("func.func private @f(tensor<4xf32>)")
        >>> "memref<4xf32>" in str(pcf_xdsl.lower(module, PCFBufferizePass()))
        True
    """

    name = "pcf-bufferize"

    remarks: bool = False
    """Say on standard error why each copy is needed."""

    keep_unknown: bool = False
    """Leave an op that cannot be bufferized on tensors, between `to_tensor` and `to_buffer`."""

    stack_limit: int = 65536
    """The bytes up to which a temporary of a loop or a worker goes on the stack."""

    serialize: bool = False
    """Turn an `scf.forall` or `scf.parallel` with temporaries into `scf.for`, which reuses them."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _bufferize(ctx, op, self, partial(print, file=sys.stderr) if self.remarks else None)


def bufferize(
    ctx: Context,
    module: ModuleOp,
    *,
    keep_unknown: bool = False,
    stack_limit: int = PCFBufferizePass.stack_limit,
    serialize: bool = False,
) -> list[str]:
    """Bufferize `module` in place, from a pass of your own. No pattern could: it takes all the ops.

    Args:
        ctx: Loads the dialects of the new ops.
        module: The module to change.
        keep_unknown: As for `PCFBufferizePass`.
        stack_limit: As for `PCFBufferizePass`.
        serialize: As for `PCFBufferizePass`.

    Returns:
        For each copy, the remark that says why it is needed.

    Raises:
        DiagnosticException: An op cannot be bufferized. The message names it.

    Example:
        >>> import pcf_xdsl
        >>> from xdsl.context import Context
        >>> pcf_xdsl.register(ctx := Context())
        >>> text = "func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> { return %x : tensor<4xf32> }"
        >>> (remark,) = bufferize(ctx, pcf_xdsl.parse(text, ctx=ctx))
        >>> "'func.return' copies operand 0" in remark
        True
    """
    remarks: list[str] = []
    options = PCFBufferizePass(True, keep_unknown, stack_limit, serialize)
    _bufferize(ctx, module, options, remarks.append)
    return remarks


def _bufferize(
    ctx: Context, module: ModuleOp, options: PCFBufferizePass, say: Callable[[str], None] | None
) -> None:
    if options.stack_limit < 0:
        raise DiagnosticException(f"{options.name} needs a stack-limit of 0 or more bytes")
    LowerUtilGlobalsPass().apply(ctx, module)
    if not any(map(has_tensors, walk(module))):
        return
    for dialect in ("arith", "bufferization", "cf", "linalg", "memref", "scf"):
        ctx.get_optional_dialect(dialect)
    with collector_paused(), deep_stack():
        verify_cfg(module)
        blanks = prepare(module)
        functions = Functions(Analysis(module), blanks, options.keep_unknown)
        constants, emitted = Constants(), Emitted()
        for planned in functions.planned:
            if say is not None:
                _remark_on_copies(planned.plan, say)
            Emitter(planned, constants, emitted).run()
        functions.retype()
        constants.finish()
        if options.serialize:
            serialize_loops(emitted.allocations)
        reuse_across_rounds(module, emitted.allocations, emitted.carried)
        heap = hoist(module, emitted.allocations, options.stack_limit)
        deallocate(module, [*heap, *emitted.received])


def _remark_on_copies(plan: Plan, say: Callable[[str], None]) -> None:
    for op, copies in plan.copies.items():
        for _, _, what, (why, reader) in copies:
            note = "" if reader is None else "\n" + report(reader, "note", "this op reads it")
            say(report(op, "remark", f"'{op_name(op)}' copies {what}: {why}") + note)
