"""llvmlite, which is optional and has no type annotations."""

from importlib import import_module
from typing import Any

from xdsl.utils.exceptions import DiagnosticException


class MissingDependency(DiagnosticException, ImportError):
    """llvmlite or an OpenMP runtime is not installed."""


try:
    ir: Any = import_module("llvmlite.ir")
    binding: Any = import_module("llvmlite.binding")
except ImportError as error:
    raise MissingDependency(
        "LLVM export and native execution need llvmlite: pip install 'pcf_xdsl[jit]'"
    ) from error
