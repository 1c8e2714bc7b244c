"""The llvm dialect as LLVM IR. xDSL's exporter writes the instructions that it gets right."""

import re

from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from pcf_xdsl.native.backend import binding, parse_ir
from pcf_xdsl.native.export.bodies import exporting, unknown_op
from pcf_xdsl.native.export.constants import quoted
from pcf_xdsl.native.export.definitions import function_text, global_text
from pcf_xdsl.native.export.metadata import Metadata
from pcf_xdsl.native.export.symbols import Linkage, top_level_ops
from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import collector_paused

__all__ = ["to_llvm_ir"]


def to_llvm_ir(module: ModuleOp) -> str:
    """Translate a module of the llvm dialect, nested modules included, to LLVM IR.

    Args:
        module: The module, as `lower-to-llvm` leaves it.

    Returns:
        The text, which LLVM has verified.

    Raises:
        DiagnosticException: An op is of another dialect, or cannot be translated.
        ImportError: llvmlite is missing.

    Example:
        >>> module = pcf_xdsl.lower(pcf_xdsl.parse("func.func @f() { return }"), "lower-to-llvm")
        >>> "ret void" in to_llvm_ir(module)
        True
    """
    for op in top_level_ops(module):
        if not isinstance(op, llvm.FuncOp | llvm.GlobalOp):
            raise unknown_op(op)
    verify_cfg(module)
    linkage, metadata = Linkage(module), Metadata()
    parts: list[tuple[Operation, str]] = [(module, _header(module))]
    with collector_paused():
        for name, op in linkage.symbols.items():
            with exporting(op):
                if isinstance(op, llvm.FuncOp):
                    parts.append((op, function_text(op, name, linkage, metadata)))
                else:
                    parts.append((op, global_text(op, name, linkage)))
    parts += [(module, "\n".join(metadata.lines))] if metadata.lines else []
    text = "\n\n".join(part for _, part in parts)
    try:
        parse_ir(text).verify()
    except RuntimeError as error:
        problem = str(error).removeprefix("LLVM IR parsing error").strip()
        culprit = _op_at_line(parts, problem)
        problem = " ".join(re.sub(r"^<string>:\d+:\d+: error: |\^$", "", problem).split())
        raise OpError(culprit, f"is not valid LLVM IR: {problem}") from None
    return text


def _header(module: ModuleOp) -> str:
    triple = module.attributes.get("llvm.target_triple")
    layout = module.attributes.get("llvm.data_layout")
    name = triple.data if isinstance(triple, StringAttr) else binding.get_process_triple()
    text = f"target triple = {quoted(name)}"
    if isinstance(layout, StringAttr):
        text += f"\ntarget datalayout = {quoted(layout.data)}"
    return text


def _op_at_line(parts: list[tuple[Operation, str]], problem: str) -> Operation:
    """The function or global that LLVM's message points into; the module if it has no line."""
    match = re.match(r"<string>:(\d+):", problem)
    line = int(match[1]) if match else 0
    for op, text in parts:
        line -= text.count("\n") + 2
        if line <= 0:
            return op
    return parts[0][0]
