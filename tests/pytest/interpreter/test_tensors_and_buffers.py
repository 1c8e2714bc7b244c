"""The tensor and bufferization ops against NumPy, and the findings of these and the memref ops."""

import math

import numpy as np
import pytest
from interpreting import generic, run

from pcf_xdsl.interpreter import (
    Finding,
    OutOfBounds,
    Race,
    UninitializedRead,
    UseAfterFree,
)

CUBE = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
POINTS = np.array([[1, 3], [0, 0], [1, 2]])
ARGUMENTS = "%t: tensor<2x3x4xi32>, %p: tensor<3x2xindex>"


def scattered():
    result = CUBE.copy()
    result[POINTS[:, 0], :, POINTS[:, 1]] = 9
    return result


@pytest.mark.parametrize(
    ("body", "type", "expected"),
    [
        (
            """%r = tensor.gather %t[%p] gather_dims([0, 2])
                : (tensor<2x3x4xi32>, tensor<3x2xindex>) -> R""",
            "tensor<3x1x3x1xi32>",
            CUBE[POINTS[:, 0], :, POINTS[:, 1]].reshape(3, 1, 3, 1),
        ),
        (
            """%i = tensor.from_elements %c1, %c2, %c3 : tensor<3xindex>
            %r = tensor.gather %t[%i] gather_dims([0, 1, 2])
                : (tensor<2x3x4xi32>, tensor<3xindex>) -> R""",
            "tensor<i32>",
            CUBE[1, 2, 3],
        ),
        (
            """%nine = arith.constant dense<9> : tensor<3x3xi32>
            %r = tensor.scatter %nine into %t[%p] scatter_dims([0, 2]) unique
                : (tensor<3x3xi32>, R, tensor<3x2xindex>) -> R""",
            "tensor<2x3x4xi32>",
            scattered(),
        ),
        (
            """%r = tensor.generate %c2 {
            ^bb0(%i: index, %j: index):
              %x = tensor.extract %t[%i, %j, %j] : tensor<2x3x4xi32>
              tensor.yield %x : i32
            } : R""",
            "tensor<?x3xi32>",
            CUBE[:, range(3), range(3)],
        ),
        (
            """%r = tensor.pad %p low[%c1, 0] high[0, %c2] {
            ^bb0(%i: index, %j: index):
              tensor.yield %c7 : index
            } : tensor<3x2xindex> to R""",
            "tensor<4x4xindex>",
            np.pad(POINTS, [(1, 0), (0, 2)], constant_values=7),
        ),
        (
            """%u = tensor.cast %t : tensor<2x3x4xi32> to tensor<*xi32>
            %rank = tensor.rank %u : tensor<*xi32>
            %sizes = tensor.from_elements %c8, %rank : tensor<2xindex>
            %r = tensor.reshape %u(%sizes) : (tensor<*xi32>, tensor<2xindex>) -> R""",
            "tensor<?x?xi32>",
            CUBE.reshape(8, 3),
        ),
        (
            "%r = tensor.bitcast %t : tensor<2x3x4xi32> to R",
            "tensor<2x3x4xf32>",
            CUBE.view(np.float32),
        ),
        (
            """%one = tensor.splat %k5 : tensor<i64>
            %r = tensor.expand_shape %one [] output_shape [1, 1] : tensor<i64> into R""",
            "tensor<1x1xi64>",
            [[5]],
        ),
        (
            """%new = bufferization.alloc_tensor(%c3) : R
            %full = bufferization.materialize_in_destination %p in %new
                : (tensor<3x2xindex>, R) -> R
            %copy = bufferization.alloc_tensor() copy(%full) : R
            %m = memref.alloc() : memref<3x2xindex, 1>
            bufferization.materialize_in_destination %copy in writable %m
                : (R, memref<3x2xindex, 1>) -> ()
            bufferization.dealloc_tensor %copy : R
            %r = bufferization.to_tensor %m : memref<3x2xindex, 1> to R
            memref.store %c8, %m[%c0, %c0] : memref<3x2xindex, 1>""",
            "tensor<?x2xindex>",
            POINTS,
        ),
        (
            """%bytes = memref.alloc() : memref<96xi8>
            %words = memref.view %bytes[%c0][] : memref<96xi8> to memref<2x3x4xi32>
            bufferization.materialize_in_destination %t in writable %words
                : (tensor<2x3x4xi32>, memref<2x3x4xi32>) -> ()
            %r = memref.view %bytes[%c4][] : memref<96xi8> to R""",
            "memref<4xi16>",
            [1, 0, 2, 0],
        ),
    ],
)
def test_against_numpy(body, type, expected):
    text = f"{body}\nreturn %r : R".replace("R", type)
    result = run(text, ARGUMENTS, type, CUBE, POINTS)
    assert result.shape == np.shape(expected) and np.array_equal(result, expected)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("to_nearest_even", [2048, -2048, 2052, math.inf]),
        ("to_nearest_away", [2050, -2050, 2052, math.inf]),
        ("upward", [2050, -2048, 2052, math.inf]),
        ("downward", [2048, -2050, 2050, 65504]),
        ("toward_zero", [2048, -2048, 2050, 65504]),
    ],
)
def test_rounding_modes(mode, expected):
    body = (
        f"%r = arith.truncf %v {mode} : tensor<4xf32> to tensor<4xf16>  return %r : tensor<4xf16>"
    )
    given = np.array([2049, -2049, 2051.5, 1e9], np.float32)
    assert run(body, "%v: tensor<4xf32>", "tensor<4xf16>", given).tolist() == expected


@pytest.mark.parametrize(
    ("line", "type", "expected"),
    [
        ("%r = math.isnormal %x : f32", "i1", {1.0: True, 1e-40: False, math.inf: False}),
        ("%r = math.isfinite %x : f32", "i1", {0.0: True, math.nan: False}),
        ("%r = math.clampf %x to [%low, %high] : f32", "f32", {-5.0: 0, 0.5: 0.5, 5.0: 1}),
        ("%r = math.erfc %x : f32", "f32", {0.5: math.erfc(0.5)}),
        ("%r, %s = math.sincos %x : f32", "f32", {0.5: math.sin(0.5)}),
        ("%r = math.fpowi %x, %odd : f32, i64", "f32", {-1.0: -1, -2.0: -math.inf}),
        ("%r = arith.flush_denormals %x : f32", "f32", {1e-40: 0, 2.0: 2}),
        ("%r = arith.scaling_extf %h, %x : f16, f32 to f32", "f32", {7.0: 12, 0.25: 0.75}),
    ],
)
def test_math(line, type, expected):
    body = f"""%low = arith.constant 0.0 : f32  %high = arith.constant 1.0 : f32
    %odd = arith.constant {2**53 + 1} : i64  %h = arith.constant 3.0 : f16
    {line}  return %r : {type}"""
    results = [run(body, "%x: f32", type, x) for x in expected]
    assert results == pytest.approx([*expected.values()], rel=1e-6, abs=0)


BYTES = """%bytes = memref.alloc() : memref<16xi8>
%words = memref.view %bytes[%c0][] : memref<16xi8> to memref<2xi64>
%byte = arith.constant 1 : i8
"""
HEAP = "%m = memref.alloc() : memref<4xi64>  memref.store %k1, %m[%c0] : memref<4xi64>\n"
GROWN = HEAP + "%big = memref.realloc %m : memref<4xi64> to memref<8xi64>\n"
LEAST = (
    "%a = arith.constant dense<-128> : vector<2xi8>  %b = arith.constant dense<-1> : vector<2xi8>"
)


@pytest.mark.parametrize(
    ("body", "kind", "message"),
    [
        (
            """%r = tensor.gather %t[%p] gather_dims([0, 1])
                : (tensor<2x3x4xi32>, tensor<3x2xindex>) -> tensor<3x4xi32>""",
            OutOfBounds,
            r"element \[1, 3, 0\]",
        ),
        (
            """%i = arith.constant dense<1> : tensor<3x1xindex>
            %r = tensor.scatter %p into %p[%i] scatter_dims([0]) unique
                : (tensor<3x2xindex>, tensor<3x2xindex>, tensor<3x1xindex>) -> tensor<3x2xindex>""",
            Finding,
            "coordinate twice",
        ),
        (
            """%r = tensor.pad %p low[%c1, 0] high[0, 0] {
            ^bb0(%i: index, %j: index): tensor.yield %i : index
            } : tensor<3x2xindex> to tensor<8x2xindex>""",
            Finding,
            "to a value of shape 4x2",
        ),
        (
            """%e = tensor.empty(%c5) : tensor<3x?xindex>
            %r = tensor.concat dim(0) %p, %e
                : (tensor<3x2xindex>, tensor<3x?xindex>) -> tensor<6x2xindex>""",
            Finding,
            "cannot join 3x2 and 3x5",
        ),
        (
            """%e = bufferization.alloc_tensor() : tensor<2xf32>
            %bits = tensor.bitcast %e : tensor<2xf32> to tensor<2xi32>
            %x = tensor.extract %bits[%c0] : tensor<2xi32>""",
            UninitializedRead,
            "never written",
        ),
        (
            """%m = bufferization.to_buffer %p read_only : tensor<3x2xindex> to memref<3x2xindex>
            memref.store %c0, %m[%c0, %c0] : memref<3x2xindex>""",
            Finding,
            "read-only",
        ),
        (GROWN + "%x = memref.load %m[%c0] : memref<4xi64>", UseAfterFree, "%m"),
        (GROWN + "%x = memref.load %big[%c5] : memref<8xi64>", UninitializedRead, "%big"),
        (
            HEAP
            + """%yes = arith.constant true  bufferization.dealloc (%m : memref<4xi64>) if (%yes)
            memref.dealloc %m : memref<4xi64>""",
            UseAfterFree,
            "%m",
        ),
        (
            HEAP
            + """%s = memref.alloca() : memref<1xi64>  memref.store %k5, %s[%c0] : memref<1xi64>
            %r = memref.reshape %m(%s) : (memref<4xi64>, memref<1xi64>) -> memref<?xi64>""",
            Finding,
            "cannot make 5 elements of 4",
        ),
        (
            """%m = memref.alloca() : memref<4xi64>
            %view = memref.cast %m : memref<4xi64> to memref<?xi64>
            memref.dealloc %view : memref<?xi64>""",
            Finding,
            "%m, which is on the stack",
        ),
        (
            """%m = memref.get_global @g : memref<4xi64>
            %big = memref.realloc %m : memref<4xi64> to memref<8xi64>""",
            Finding,
            "@g, which is a global",
        ),
        (
            BYTES + "%v = memref.view %bytes[%c1][] : memref<16xi8> to memref<4xf32>",
            OutOfBounds,
            "bytes 1 to 17",
        ),
        (
            BYTES
            + """memref.store %byte, %bytes[%c0] : memref<16xi8>
            %x = memref.load %words[%c0] : memref<2xi64>""",
            UninitializedRead,
            r"element \[1\] of %bytes",
        ),
        (
            BYTES
            + generic(
                "pcf_ext.threads<2>",
                """%other = index.sub %c1, %id  %at = index.mul %other, %c8
                %inside = index.add %at, %c3
                memref.store %k1, %words[%id] : memref<2xi64>
                memref.store %byte, %bytes[%inside] : memref<16xi8>""",
            ),
            Race,
            "%bytes",
        ),
        *(
            (f"{LEAST} %q = arith.{name} %a, %b : vector<2xi8>", Finding, "divides -128 by -1")
            for name in ("divsi", "floordivsi", "ceildivsi")
        ),
        (
            f"%a = index.constant {-(2**63)}  %b = index.constant -1  %q = index.divs %a, %b",
            Finding,
            "overflows",
        ),
    ],
)
def test_findings(body, kind, message):
    before = 'memref.global "private" @g : memref<4xi64> = dense<0>'
    with pytest.raises(kind, match=message):
        run(body, ARGUMENTS, "", CUBE, POINTS, before=before)
