"""xDSL's MLIR frontend, with our builtin syntax and for files that start with a byte order mark.

Every `xdsl-opt` that reads a file imports this module and its parser, so both import what only
some files need where it is used.
"""

from typing import IO, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.frontend.mlir import MLIRFrontend

from pcf_xdsl.formats.spirv_binary.files import is_binary, read_binary
from pcf_xdsl.formats.text.builtin_syntax import MLIRParser
from pcf_xdsl.support.limits import deep_stack

_MANY_SYMBOLS = 64


class _LargeModuleOp(ModuleOp):
    """Verifies in linear time: xDSL reads the module from its start for each call in it."""

    def verify(self, verify_nested_ops: bool = True) -> None:
        from pcf_xdsl.support.verifier import is_valid

        # An error is left to xDSL, so that it reads as in any other module.
        if not (verify_nested_ops and is_valid(self)):
            super().verify(verify_nested_ops)


class TolerantMLIRFrontend(MLIRFrontend):
    def parse(self, ctx: Context, input: IO[bytes], input_name: str = "input") -> ModuleOp:
        if is_binary(data := input.read()):
            return read_binary(input_name, data)
        parser = MLIRParser(ctx, data.decode("utf-8-sig"), input_name)
        # Our stand-ins add frames per nested op, which must not lower the depth that parses.
        with deep_stack():
            module = parser.parse_module(not self.no_implicit_module)
            symbols = sum("sym_name" in op.properties for op in module.walk())
        if symbols >= _MANY_SYMBOLS:
            cast(object, module).__class__ = _LargeModuleOp
        return module
