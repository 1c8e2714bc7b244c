"""xDSL's MLIR frontend, with our builtin syntax and for files that start with a byte order mark."""

from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.frontend.mlir import MLIRFrontend

from pcf_xdsl.formats.spirv_binary.files import is_binary, read_binary
from pcf_xdsl.formats.text.builtin_syntax import MLIRParser
from pcf_xdsl.support.limits import deep_stack


class TolerantMLIRFrontend(MLIRFrontend):
    def parse(self, ctx: Context, input: IO[bytes], input_name: str = "input") -> ModuleOp:
        if is_binary(data := input.read()):
            return read_binary(input_name, data)
        parser = MLIRParser(ctx, data.decode("utf-8-sig"), input_name)
        # Our stand-ins add frames per nested op, which must not lower the depth that parses.
        with deep_stack():
            return parser.parse_module(not self.no_implicit_module)
