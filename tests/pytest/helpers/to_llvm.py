"""Running what lower-to-llvm emits."""

import io

import peers
import pytest
from xdsl.printer import Printer

import pcf_xdsl

PIPELINE = "lower-scf-to-cf,lower-to-llvm,verify-cfg"


def printed(module, generic=False):
    stream = io.StringIO()
    Printer(stream, print_generic_format=generic).print_op(module)
    return stream.getvalue()


def lowered(text, pipeline=PIPELINE):
    return pcf_xdsl.lower(pcf_xdsl.parse(text), pipeline)


def compiled(text, symbol="f"):
    """The function as native code, once its lowering has passed the verifiers."""
    pytest.importorskip("llvmlite")
    lowered(text)
    return pcf_xdsl.jit(pcf_xdsl.parse(text), symbol)


def run_ours_in_mlir(text):
    """What `@main` returns when MLIR only translates and runs our lowering of it."""
    return peers.run_in_mlir(printed(lowered(text)))
