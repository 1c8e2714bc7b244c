"""`pcf-bufferize`: tensors become memrefs, written in place wherever no later read could tell.

preparation   rewrites on tensors, which leave few kinds of ops (`roles`)
functions     plans each function before its callers (`planner`, `placement`, `control`)
emitter       rewrites the ops as planned
hoisting      takes allocations out of loops
deallocation  frees what is left on the heap
"""

import sys
from dataclasses import dataclass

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
from pcf_xdsl.transforms.pcf_bufferize.hoisting import hoist, reuse_across_rounds
from pcf_xdsl.transforms.pcf_bufferize.plan import Plan
from pcf_xdsl.transforms.pcf_bufferize.preparation import prepare
from pcf_xdsl.transforms.pcf_bufferize.trait import Bufferizable

__all__ = ["Bufferizable", "PCFBufferizePass"]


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

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.stack_limit < 0:
            raise DiagnosticException(f"{self.name} needs a stack-limit of 0 or more bytes")
        LowerUtilGlobalsPass().apply(ctx, op)
        if not any(map(has_tensors, walk(op))):
            return
        for dialect in ("arith", "bufferization", "cf", "linalg", "memref", "scf"):
            ctx.get_optional_dialect(dialect)
        with collector_paused(), deep_stack():
            verify_cfg(op)
            blanks = prepare(op)
            functions = Functions(Analysis(op), blanks, self.keep_unknown)
            constants, emitted = Constants(), Emitted()
            for planned in functions.planned:
                if self.remarks:
                    _print_remarks(planned.plan)
                Emitter(planned, constants, emitted).run()
            functions.retype()
            constants.finish()
            reuse_across_rounds(op, emitted.allocations, emitted.carried)
            heap = hoist(op, emitted.allocations, self.stack_limit)
            deallocate(op, [*heap, *emitted.received])


def _print_remarks(plan: Plan) -> None:
    for op, copies in plan.copies.items():
        for _, _, what, (why, reader) in copies:
            print(report(op, "remark", f"'{op_name(op)}' copies {what}: {why}"), file=sys.stderr)
            if reader is not None:
                print(report(reader, "note", "this op reads it"), file=sys.stderr)
