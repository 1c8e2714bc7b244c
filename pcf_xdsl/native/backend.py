"""llvmlite, which is optional and has no type annotations."""

from importlib import import_module
from typing import Any

from pcf_xdsl.support.diagnostics import MissingDependency

try:
    ir: Any = import_module("llvmlite.ir")
    binding: Any = import_module("llvmlite.binding")
except ImportError as error:
    raise MissingDependency(
        "LLVM export and native execution need llvmlite: pip install llvmlite"
    ) from error


def parse_ir(text: str) -> Any:
    """An LLVM module, in a context of its own so that its types and constants go with it."""
    return binding.parse_assembly(text, binding.create_context())
