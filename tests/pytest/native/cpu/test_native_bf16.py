"""Native bf16 arithmetic gives the nearest value, denormals included."""

import numpy as np
import pytest

import pcf_xdsl

pytest.importorskip("llvmlite")

EVERY = np.arange(1 << 16, dtype=np.uint16)


def widened(bits):
    return (bits.astype(np.uint32) << 16).view(np.float32)


def rounded(x):
    unit = np.ldexp(1.0, np.maximum(np.frexp(x)[1] - 8, -133))
    return (np.rint(x / unit) * unit).astype(np.float32)


@pytest.mark.parametrize(
    ("body", "reference", "is_inline"),
    [
        ("arith.addf %a, %b", np.add, True),
        ("arith.subf %a, %b", np.subtract, True),
        ("arith.mulf %a, %b", np.multiply, True),
        ("arith.divf %a, %b", np.divide, True),
        ("arith.maximumf %a, %b", np.maximum, True),
        ("math.sqrt %a", lambda a, _: np.sqrt(a), True),
        ("arith.remf %a, %b", np.fmod, False),
    ],
)
def test_every_value_is_rounded_right(body, reference, is_inline):
    native = pcf_xdsl.jit(
        pcf_xdsl.parse(f"""!t = tensor<?xbf16>
      #each = affine_map<(i) -> (i)>
      func.func @main(%x: !t, %y: !t) -> !t {{
        %z = linalg.generic {{indexing_maps = [#each, #each], iterator_types = ["parallel"]}}
            ins(%x : !t) outs(%y : !t) {{
        ^bb0(%a: bf16, %b: bf16):
          %c = {body} : bf16
          linalg.yield %c : bf16
        }} -> !t
        return %z : !t }}""")
    )
    assert not is_inline or "__truncsfbf2" not in native.assembly()
    for other in EVERY, np.roll(EVERY, 77), np.random.default_rng(0).permutation(EVERY):
        with np.errstate(all="ignore"):
            wanted = rounded(reference(*(widened(x).astype(np.float64) for x in (EVERY, other))))
        np.testing.assert_array_equal(native(EVERY, other), wanted)


def test_conversions_keep_denormals_and_nan():
    native = pcf_xdsl.jit(
        pcf_xdsl.parse("""func.func @main(%x: f32, %n: i16) -> (bf16, bf16) {
      %y = arith.truncf %x : f32 to bf16
      %m = arith.sitofp %n : i16 to bf16
      return %y, %m : bf16, bf16 }""")
    )
    assert native(3 * 2.0**-134, -259) == (2.0**-132, -260)
    assert np.isnan(native(np.uint32(0x7FFFFFFF).view(np.float32), 0)[0])


def test_a_product_with_masked_edges_calls_no_function_to_round():
    native = pcf_xdsl.jit(
        pcf_xdsl.parse("""func.func @main(%x: tensor<2x5xbf16>, %y: tensor<5x?xbf16>,
          %z: tensor<2x?xbf16>) -> tensor<2x?xbf16> {
      %r = linalg.matmul ins(%x, %y : tensor<2x5xbf16>, tensor<5x?xbf16>)
        outs(%z : tensor<2x?xbf16>) -> tensor<2x?xbf16>
      return %r : tensor<2x?xbf16> }""")
    )
    rng = np.random.default_rng(0)
    x, y, z = (rng.integers(-5, 6, s).astype(np.float32) for s in ((2, 5), (5, 139), (2, 139)))
    np.testing.assert_array_equal(native(x, y, z), x @ y + z)
    assert "__truncsfbf2" not in native.assembly()
