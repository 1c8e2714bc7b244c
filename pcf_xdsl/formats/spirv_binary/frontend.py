"""What `xdsl-opt` reads a `.spv` file with."""

from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.frontend import Frontend

from pcf_xdsl.formats.spirv_binary.files import read_binary


@dataclass(frozen=True)
class SPIRVFrontend(Frontend):
    name = "spv"

    def parse(self, ctx: Context, input: IO[bytes], input_name: str = "input") -> ModuleOp:
        return read_binary(input_name, input.read())
