"""Each polynomial against NumPy in float64, over the whole range of its type."""

import math

import numpy as np
import pytest

import pcf_xdsl
from pcf_xdsl.transforms.pcf_approximate_math import MAX_ULPS, PCFApproximateMathPass

REFERENCES = {
    name: getattr(np, name)
    for name in ["exp", "exp2", "expm1", "log", "log1p", "log2", "log10", "tanh"]
}
REFERENCES["erf"] = np.vectorize(math.erf)
SPECIAL = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 1e-45, -1e-45, 3.4028235e38]
EDGES = [88.72283, 88.72284, -87.33655, -103.27893, -103.97208, 127.99999, 128, -149, -150]


def approximated(expression, type="f32"):
    module = pcf_xdsl.parse(f"""
    func.func @main(%in: memref<?x{type}>, %out: memref<?x{type}>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %three = arith.constant 3.0 : {type}
      %n = memref.dim %in, %c0 : memref<?x{type}>
      scf.for %i = %c0 to %n step %c1 {{
        %x = memref.load %in[%i] : memref<?x{type}>
        %y = math.{expression} : {type}
        memref.store %y, %out[%i] : memref<?x{type}>
      }}
      return
    }}""")
    return pcf_xdsl.lower(module, PCFApproximateMathPass())


def results(module, x):
    y = np.empty_like(x)
    pcf_xdsl.jit(module)(x, y)
    return y


def every_kind_of_f32(stride=16_411):
    spread = np.arange(0, 2**32, stride).astype(np.uint32).view(np.float32)
    near_one = np.float32(1) + np.arange(-300, 300, dtype=np.float32) * np.float32(2**-24)
    return np.concatenate([spread, near_one, -near_one, np.float32(SPECIAL + EDGES)])


def worst_ulps(got, x, reference):
    with np.errstate(all="ignore"):
        wanted = reference(x.astype(np.float64))
        rounded = wanted.astype(got.dtype)
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(got[~finite], rounded[~finite])
        np.testing.assert_array_equal(np.signbit(got[finite]), np.signbit(rounded[finite]))
        below = np.nextafter(abs(rounded[finite]), got.dtype.type(0))
        return np.max(abs(got[finite] - wanted[finite]) / np.spacing(below))


@pytest.mark.parametrize("name", REFERENCES)
def test_f32_is_within_the_stated_error(name):
    module, x = approximated(f"{name} %x fastmath<afn>"), every_kind_of_f32()
    assert f"math.{name} " not in str(module)
    assert worst_ulps(results(module, x), x, REFERENCES[name]) <= MAX_ULPS


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "erf"])
def test_every_f16_is_within_one_ulp(name):
    module = approximated(f"{name} %x fastmath<afn>", "f16")
    x = np.arange(2**16).astype(np.uint16).view(np.float16)
    assert f"math.{name} " not in str(module)
    assert worst_ulps(results(module, x), x, REFERENCES[name]) <= 1


def test_a_small_constant_power_is_a_product():
    module, x = approximated("powf %x, %three fastmath<afn>"), every_kind_of_f32()
    assert "math.powf" not in str(module)
    assert worst_ulps(results(module, x), x, lambda x: x**3) <= MAX_ULPS


def test_the_interpreter_agrees_with_native_code():
    module, x = approximated("tanh %x fastmath<afn>"), every_kind_of_f32(2**26 + 1)[::4].copy()
    y = np.empty_like(x)
    pcf_xdsl.run(module, "main", x, y)
    np.testing.assert_array_equal(y, results(module, x))


@pytest.mark.parametrize(
    ("expression", "type"),
    [("exp %x", "f32"), ("exp %x fastmath<afn>", "f64"), ("powf %x, %x fastmath<afn>", "f32")],
)
def test_other_ops_stay(expression, type):
    assert f"math.{expression}" in str(approximated(expression, type))


@pytest.mark.parametrize("element", ["f32", "f16"])
def test_vectors(element):
    type = f"vector<4x{element}>"
    module = pcf_xdsl.parse(f"""
    func.func @main(%x: {type}) -> {type} {{
      %y = math.log %x fastmath<afn> : {type}
      return %y : {type}
    }}""")
    lowered = pcf_xdsl.parse(str(pcf_xdsl.lower(module, "pcf-approximate-math")))
    x = np.array([0.5, 1, 3, np.inf], element.replace("f", "float"))
    assert "math.log" not in str(lowered)
    assert worst_ulps(pcf_xdsl.run(lowered, "main", x), x, np.log) <= 1
