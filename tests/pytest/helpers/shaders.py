"""Compiling GLSL to the spirv dialect, and checking what comes out against MLIR."""

import io
import tempfile
from pathlib import Path

from peers import tool
from xdsl.printer import Printer

import pcf_xdsl

_GENERIC = "--mlir-print-op-generic", "--mlir-print-local-scope"


def from_glsl(source, optimize=False):
    with tempfile.TemporaryDirectory() as folder:
        binary = str(Path(folder) / "shader.spv")
        flags = "--stdin", "-S", "comp", "--target-env", "vulkan1.1", "-o", binary
        tool("glslangValidator", *flags, stdin=f"#version 450\n{source}")
        if optimize:
            tool("spirv-opt", "-O", binary, "-o", binary)
        return tool("mlir-translate-22", "--deserialize-spirv", binary)


def generic(module):
    stream = io.StringIO()
    Printer(stream, print_generic_format=True).print_op(module)
    return stream.getvalue()


def assert_mlir_sees_the_same(text):
    """After a trip through either of our printers, and through MLIR's generic form."""
    reference = tool("mlir-opt-22", *_GENERIC, stdin=text)
    module = pcf_xdsl.parse(text)
    trips = [str(module), generic(pcf_xdsl.parse(str(module))), generic(pcf_xdsl.parse(reference))]
    split = "--split-input-file"
    seen = tool("mlir-opt-22", split, *_GENERIC, stdin="\n// -----\n".join(trips))
    assert [part.strip() for part in seen.split("// -----")] == [reference.strip()] * 3


def convert(text):
    return pcf_xdsl.lower(pcf_xdsl.parse(text), "convert-spirv-to-llvm,verify-cfg")


def assert_mlir_translates(converted):
    assert "define " in tool("mlir-translate-22", "--mlir-to-llvmir", stdin=generic(converted))
