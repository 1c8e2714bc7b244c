"""What models from JAX and ONNX bring: narrow floats, and pads that crop."""

import numpy as np
import pytest
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl

DOUBLE = """func.func @main(%t: tensor<2x{0}>, %a: memref<2x{0}>, %b: memref<2x{0}>) -> {0} {{
  %c1 = arith.constant 1 : index
  %x = tensor.extract %t[%c1] : tensor<2x{0}>
  %y = arith.addf %x, %x : {0}
  memref.store %y, %a[%c1] : memref<2x{0}>
  %r = memref.load %b[%c1] : memref<2x{0}>
  return %r : {0}
}}"""


@pytest.mark.parametrize(
    ("type", "name"),
    [("bf16", "bfloat16"), ("f8E4M3FN", "float8_e4m3fn"), ("f8E5M2", "float8_e5m2")],
)
def test_arrays_of_narrow_floats_are_read_and_updated(type, name):
    dtype = getattr(pytest.importorskip("ml_dtypes"), name)
    module, (t, a, b) = pcf_xdsl.parse(DOUBLE.format(type)), np.array([[1, 1.5]] * 3, dtype)
    assert pcf_xdsl.run(module, "main", t, a, b) == 1.5
    assert (a.tolist(), b.tolist()) == ([1, 3], [1, 1.5])
    assert pcf_xdsl.run(module, "main", t, b, b) == 3
    with pytest.raises(ValueError, match="%a and %b overlap"):
        pcf_xdsl.run(module, "main", t, b, b[::-1])
    with pytest.raises(TypeError, match=f"not {name}"):
        pcf_xdsl.run(pcf_xdsl.parse(DOUBLE.format("f32")), "main", t, a, b)
    a.flags.writeable = False
    with pytest.raises(DiagnosticException, match="read-only"):
        pcf_xdsl.run(module, "main", t, a, b)


def padded(low, size, then):
    return pcf_xdsl.parse(f"""func.func @main(%x: tensor<3xi64>) -> tensor<3xi64> {{
      %nine = arith.constant 9 : i64
      %r = tensor.pad %x low[{low}] high[1] {{ ^bb0(%i: index): tensor.yield %nine : i64 }}
        : tensor<3xi64> to tensor<{size}xi64>
      {then} : tensor<3xi64>
    }}""")


def test_a_negative_pad_is_refused_as_in_mlir_with_advice_that_works():
    module, x = padded(-1, 3, "return %r"), np.arange(3)
    for attempt in (lambda: pcf_xdsl.run(module, "main", x), lambda: pcf_xdsl.jit(module)):
        with pytest.raises(DiagnosticException, match="pads by -1; to crop"):
            attempt()
    crop = "%s = tensor.extract_slice %r[1] [3] [1] : tensor<4xi64> to tensor<3xi64> return %s"
    assert pcf_xdsl.run(padded(0, 4, crop), "main", x).tolist() == [1, 2, 9]
