"""xDSL's MLIR frontend, for files that an editor saved with a byte order mark."""

from codecs import BOM_UTF8
from dataclasses import dataclass
from io import BytesIO
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.frontend.mlir import MLIRFrontend


@dataclass(frozen=True)
class TolerantMLIRFrontend(MLIRFrontend):
    def parse(self, ctx: Context, input: IO[bytes], input_name: str = "input") -> ModuleOp:
        return super().parse(ctx, BytesIO(input.read().removeprefix(BOM_UTF8)), input_name)
