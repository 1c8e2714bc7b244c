"""The control-flow checks that xDSL's verifier lacks, as a pass."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pcf_xdsl.support.cfg_verifier import verify_cfg

__all__ = ["VerifyCFGPass", "verify_cfg"]


@dataclass(frozen=True)
class VerifyCFGPass(ModulePass):
    """Check dominance, branch operands, the types at region exits, and entry blocks.

    Raises:
        DiagnosticException: A check fails. The message names the op.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/collatz.mlir")
        >>> module = pcf_xdsl.lower(module, "verify-cfg")
    """

    name = "verify-cfg"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        verify_cfg(op)
