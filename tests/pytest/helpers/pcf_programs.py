"""Running a PCF program at each level, and small pieces to write one from."""

import pytest
from peers import run_in_mlir

import pcf_xdsl
from pcf_xdsl.support.diagnostics import OpError

CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(9))

# @main fills a buffer with 0, runs the body, and returns the buffer's digits, first to last.
_MAIN = """
func.func @main() -> i64 {{
  {constants}
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %ten = arith.constant 10 : i64
  %out = memref.alloc() : memref<8xi64>
  scf.for %k = %c0 to %c8 step %c1 {{
    memref.store %zero, %out[%k] : memref<8xi64>
  }}
  {body}
  %digits = scf.for %k = %c0 to %c8 step %c1 iter_args(%high = %zero) -> (i64) {{
    %digit = memref.load %out[%k] : memref<8xi64>
    %shifted = arith.muli %high, %ten : i64
    %both = arith.addi %shifted, %digit : i64
    scf.yield %both : i64
  }}
  return %digits : i64
}}
func.func private @bump(%buffer: memref<8xi64>, %at: index, %by: index) {{
  %old = memref.load %buffer[%at] : memref<8xi64>
  %amount = arith.index_cast %by : index to i64
  %new = arith.addi %old, %amount : i64
  memref.store %new, %buffer[%at] : memref<8xi64>
  return
}}
"""


def program(body, before=""):
    return before + _MAIN.format(constants=CONSTANTS, body=body)


def bump(at, by="%c1"):
    """Add to one digit, so that work that is lost or repeated shows."""
    return f"func.call @bump(%out, {at}, {by}) : (memref<8xi64>, index, index) -> ()"


def lowered(text, pipeline="lower-pcf"):
    """The module after `pipeline`, read back from its own text."""
    return pcf_xdsl.parse(str(pcf_xdsl.lower(pcf_xdsl.parse(text), f"{pipeline},verify-cfg")))


def count(module, name):
    return sum(op.name == name for op in module.walk())


def assert_gives(text, digits, pipeline="lower-pcf", **options):
    """`@main` gives `digits` before and after `pipeline`. Returns the lowered module."""
    after = lowered(text, pipeline)
    assert pcf_xdsl.run(pcf_xdsl.parse(text), **options) == int(digits)
    assert pcf_xdsl.run(after, **options) == int(digits)
    return after


def assert_gives_in_mlir(text, digits, pipeline="lower-pcf"):
    assert run_in_mlir(str(lowered(text, pipeline))) == int(digits)


def assert_refused(text, pipeline, message):
    module = pcf_xdsl.parse(text, allow_unregistered=True)
    with pytest.raises(OpError, match=message):
        pcf_xdsl.lower(module, pipeline)
