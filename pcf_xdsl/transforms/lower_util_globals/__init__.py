"""`lower-util-globals`: a model's weights and state become `memref.global`s."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pcf_xdsl.dialects.iree import util
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.lower_util_globals.initializers import convert_initializers
from pcf_xdsl.transforms.lower_util_globals.storage import convert_globals, resolve_addresses

__all__ = ["LowerUtilGlobalsPass"]


@dataclass(frozen=True)
class LowerUtilGlobalsPass(ModulePass):
    """Turns each `util.global` into a `memref.global`. The first call runs the initializers.

    Raises a `DiagnosticException` for a global that no memref can hold.

    Example:
        >>> module = pcf_xdsl.parse("util.global private mutable @count = 0 : i32")
        >>> "util.global" in str(pcf_xdsl.lower(module, "lower-util-globals"))
        False
    """

    name = "lower-util-globals"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not any(
            inner.name.startswith(("util.global", "util.initializer")) for inner in walk(op)
        ):
            return
        for dialect in ("arith", "memref", "scf"):
            ctx.get_optional_dialect(dialect)
        resolve_addresses(op)
        for module in [inner for inner in walk(op) if isinstance(inner, ModuleOp)]:
            if initializers := [o for o in module.ops if isinstance(o, util.InitializerOp)]:
                convert_initializers(module, initializers)
        convert_globals(op)
