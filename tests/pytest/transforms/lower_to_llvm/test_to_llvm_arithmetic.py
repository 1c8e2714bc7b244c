"""Every arith and math op, natively and in the interpreter, on edge values and random ones."""

import itertools
import math
import random

import numpy as np
import pytest
from to_llvm import compiled

import pcf_xdsl

COUNT = 132
WIDTHS = {"i1": 1, "i8": 8, "i24": 24, "i32": 32, "i64": 64, "index": 64}
FLOATS = {"f16": np.float16, "f32": np.float32, "f64": np.float64}


def signed(value, width):
    return (value + 2 ** (width - 1)) % 2**width - 2 ** (width - 1)


def like(shape, element):
    return f"vector<{shape}x{element}>" if shape else element


def kernel(cases, shape, stored, read, write):
    """`out[k] = cases[k](a[k], b[k])`. `read` and `write` convert from and to `stored`."""
    lanes = math.prod(map(int, shape.split("x"))) if shape else 1
    inner = f"{shape}x" if shape else ""
    buffer = f"memref<{len(cases)}x{COUNT // lanes}x{inner}{stored}>"
    zeros = ", %c0" * len(shape.split("x")) if shape else ""
    access, types = ("vector", f"{buffer}, {like(shape, stored)}") if shape else ("memref", buffer)
    loops = "".join(
        f"""
        scf.for %i = %c0 to %n step %c1 {{
          %k = arith.constant {k} : index
          %sa = {access}.load %as[%k, %i{zeros}] : {types}
          %sb = {access}.load %bs[%k, %i{zeros}] : {types}
          %a = {read.replace("%x", "%sa")}
          %b = {read.replace("%x", "%sb")}
          {case}
          %sr = {write}
          {access}.store %sr, %out[%k, %i{zeros}] : {types}
        }}"""
        for k, case in enumerate(cases)
    )
    text = f"""
    func.func @f(%as: {buffer}, %bs: {buffer}, %out: {buffer}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = arith.constant {COUNT // lanes} : index
      {loops}
      return
    }}"""
    return text, (len(cases), COUNT // lanes, *map(int, filter(None, shape.split("x"))))


def run_both(text, shape, inputs):
    """The results of native code and of the interpreter, a row per case."""
    a, b = (np.ascontiguousarray(inputs[..., i]).reshape(shape) for i in range(2))
    native, interpreted = np.zeros_like(a), np.zeros_like(a)
    compiled(text)(a, b, native)
    pcf_xdsl.run(pcf_xdsl.parse(text), "f", a, b, interpreted)
    return native.reshape(len(a), -1), interpreted.reshape(len(a), -1)


def generic(name, operands, types, result, properties=""):
    return f'"{name}"({operands}) {properties} : ({", ".join(types)}) -> {result}'


def integer_cases(element, shape):
    """Each op's text, with a test for the operands on which it is defined."""
    width, t, mask = WIDTHS[element], like(shape, element), like(shape, "i1")
    least = -(2 ** (width - 1))

    def binary(name):
        return "%r = " + generic(name, "%a, %b", [t, t], t)

    def chosen(definition):
        return f"{definition}\n%r = " + generic("arith.select", "%c, %a, %b", [mask, t, t], t)

    names = "addi subi muli andi ori xori minsi maxsi minui maxui"
    cases = {binary(f"arith.{name}"): lambda a, b: True for name in names.split()}
    for name in ("divui", "remui", "ceildivui"):
        cases[binary(f"arith.{name}")] = lambda a, b: b != 0
    for name in ("divsi", "remsi", "floordivsi", "ceildivsi"):
        cases[binary(f"arith.{name}")] = lambda a, b: b != 0 and (a, b) != (least, -1)
    for name in ("shli", "shrsi", "shrui"):
        cases[binary(f"arith.{name}")] = lambda a, b: 0 <= b < width
    cases[binary("math.ipowi")] = lambda a, b: a != 0 or b >= 0
    always = [f"%r = math.{name} %a : {t}" for name in ("absi", "ctlz", "cttz", "ctpop")]
    for number in range(10):
        properties = f"<{{predicate = {number} : i64}}>"
        always.append(chosen("%c = " + generic("arith.cmpi", "%a, %b", [t, t], mask, properties)))
    for name in ("mulsi_extended", "mului_extended"):
        always += [f"{results} = arith.{name} %a, %b : {t}" for results in ("%r, %h", "%l, %r")]
    if element != "index":
        always.append(f"%r, %c = arith.addui_extended %a, %b : {t}, {mask}")
        always.append(chosen(f"%s, %c = arith.addui_extended %a, %b : {t}, {mask}"))
    return cases | dict.fromkeys(always, lambda a, b: True)


@pytest.mark.parametrize(
    ("element", "shape"),
    [("i1", ""), ("i8", "4"), ("i24", ""), ("i32", "2x3"), ("i64", "1"), ("index", "")],
)
def test_integer_ops(element, shape):
    width, rng, cases = WIDTHS[element], random.Random(element), integer_cases(element, shape)
    half = 2 ** (width - 1)
    edges = sorted({signed(v, width) for v in (0, 1, 2, 7, -1, -2, -7, width - 1, half, half - 1)})
    inputs = []
    for defined in cases.values():
        pairs = [pair for pair in itertools.product(edges, edges) if defined(*pair)] or [(0, -1)]
        while len(pairs) < COUNT:
            pair = [signed(rng.getrandbits(rng.choice([3, width])), width) for _ in range(2)]
            pairs.append(pair if defined(*pair) else pairs[0])
        inputs.append(pairs)
    t, wide = like(shape, element), like(shape, "i64")
    read, write = f"arith.trunci %x : {wide} to {t}", f"arith.extsi %r : {t} to {wide}"
    if width == 64:
        cast = "index_cast" if element == "index" else "bitcast"
        read, write = f"arith.{cast} %x : {wide} to {t}", f"arith.{cast} %r : {t} to {wide}"
    results = run_both(*kernel(list(cases), shape, "i64", read, write), np.array(inputs, np.int64))
    for case, native, interpreted in zip(cases, *results, strict=True):
        np.testing.assert_array_equal(native, interpreted, case)


EXACT = "addf subf mulf divf minimumf maximumf"
ROUNDING = "absf ceil floor round roundeven trunc sqrt"
APPROXIMATE = (
    "acos acosh asin asinh atan atanh cbrt cos cosh erf exp exp2 expm1 log log10 log1p log2 rsqrt "
    "sin sinh tan tanh"
)


@pytest.mark.parametrize(
    ("element", "shape"),
    [("f16", "4"), ("f32", ""), ("f64", "2x3")],
)
def test_float_ops(element, shape):
    t, mask, dtype = like(shape, element), like(shape, "i1"), FLOATS[element]
    exact = [f"%r = arith.{name} %a, %b : {t}" for name in EXACT.split()]
    exact += [f"%r = math.{name} %a : {t}" for name in ROUNDING.split()]
    exact += [f"%r = arith.negf %a : {t}", f"%r = math.copysign %a, %b : {t}"]
    for number in range(16):
        compare = generic("arith.cmpf", "%a, %b", [t, t], mask, f"<{{predicate = {number} : i64}}>")
        exact.append(f"%c = {compare}\n%r = arith.uitofp %c : {mask} to {t}")
    close = [f"%r = math.{name} %a : {t}" for name in APPROXIMATE.split()]
    close += [f"%r = {name} %a, %b : {t}" for name in ("math.atan2", "math.powf")]
    close += [f"%r = arith.{name} %a, %b : {t}" for name in ("minnumf", "maxnumf")]
    close.append(f"%r = math.fma %a, %b, %a : {t}")

    edges = [0.0, -0.0, 0.5, 1.0, -1.0, 2.5, -3.5, np.inf, -np.inf, np.nan]
    pairs = list(itertools.product(edges, edges))
    pairs += np.random.default_rng(0).normal(0, 3, (COUNT - len(pairs), 2)).tolist()
    cases, same = exact + close, f"arith.bitcast %x : {t} to {t}"
    text, layout = kernel(cases, shape, element, same, same.replace("%x", "%r"))
    results = run_both(text, layout, np.array([pairs] * len(cases), dtype))
    for case, native, interpreted in zip(cases, *results, strict=True):
        tolerance = 0 if case in exact else 4 * float(np.finfo(dtype).eps)
        np.testing.assert_allclose(native, interpreted, rtol=tolerance, err_msg=case)
        if case in exact:
            zeros = interpreted == 0
            assert (np.signbit(native) == np.signbit(interpreted))[zeros].all(), case


@pytest.mark.parametrize(
    ("op", "source", "target", "value", "expected"),
    [
        ("extui", "i8", "i64", -1, 255),
        ("extsi", "i1", "i32", True, -1),
        ("trunci", "i64", "i8", 0x1FE, -2),
        ("index_cast", "i8", "index", -3, -3),
        ("index_cast", "index", "i16", 0x18000, -0x8000),
        ("sitofp", "i8", "f32", -1, -1.0),
        ("uitofp", "i64", "f64", -1, 2.0**64),
        ("fptosi", "f32", "i32", -2.75, -2),
        ("fptoui", "f64", "i64", 2.0**63, -(2**63)),
        ("truncf", "f64", "f32", 0.1, float(np.float32(0.1))),
        ("extf", "f32", "f64", 0.5, 0.5),
        ("bitcast", "f32", "i32", -0.0, -(2**31)),
        # Each of these is a tie once it is rounded to f32.
        ("truncf", "f64", "bf16", 1 + 2**-8 + 2**-40, 1 + 2**-7),
        ("truncf", "f64", "bf16", -(1 + 3 * 2**-8 - 2**-40), -(1 + 2**-7)),
        ("truncf", "f64", "bf16", 1 + 2**-8, 1),
        ("truncf", "f64", "bf16", 1e300, math.inf),
    ],
)
def test_casts(op, source, target, value, expected):
    f = compiled(f"""
    func.func @f(%x: {source}) -> ({target}, {target}) {{
      %r = arith.{op} %x : {source} to {target}
      %v = vector.broadcast %x : {source} to vector<2x2x{source}>
      %w = arith.{op} %v : vector<2x2x{source}> to vector<2x2x{target}>
      %s = vector.extract %w[1, 1] : {target} from vector<2x2x{target}>
      return %r, %s : {target}, {target}
    }}""")
    assert f(value) == (expected, expected)


def test_the_remainder_of_the_least_integer_by_minus_one_is_zero():
    f = compiled("""
    func.func @f(%a: i32, %b: i32) -> i32 {
      %r = arith.remsi %a, %b : i32
      return %r : i32
    }""")
    assert (f(-(2**31), -1), f(-7, 2)) == (0, -1)


def test_a_float_to_an_integer_power_takes_its_sign_from_the_integer():
    f = compiled("""
    func.func @f(%x: f32, %n: i64) -> f32 {
      %r = math.fpowi %x, %n : f32, i64
      return %r : f32
    }""")
    assert [f(-2.0, 3), f(-2.0, -2), f(-1.0, 2**60 + 1), f(0.0, 0)] == [-8.0, 0.25, -1.0, 1.0]


def test_affine_divisions_round_down():
    f = compiled("""
    func.func @f(%x: index) -> (index, index, index, index, index, index, index, index, index) {
      %0 = affine.apply affine_map<(d0) -> (d0 floordiv 4)>(%x)
      %1 = affine.apply affine_map<(d0) -> (d0 floordiv 3)>(%x)
      %2 = affine.apply affine_map<(d0) -> (d0 mod 4 * 10 + d0 mod 3)>(%x)
      %3 = affine.apply affine_map<()[s0] -> (s0 ceildiv 3)>()[%x]
      %4 = "affine.min"(%x) <{map = affine_map<(d0) -> (d0, 2, -d0)>}> : (index) -> index
      %5:3 = affine.delinearize_index %x into (3, 2) : index, index, index
      %6 = affine.linearize_index [%5#0, %5#1, %5#2] by (9, 3, 2) : index
      return %0, %1, %2, %3, %4, %5#0, %5#1, %5#2, %6
        : index, index, index, index, index, index, index, index, index
    }""")
    for x in (*range(-14, 15), -(2**63) + 1, 2**63 - 1):
        divisions = x // 4, x // 3, x % 4 * 10 + x % 3, -(-x // 3), min(x, 2, -x)
        assert f(x) == (*divisions, x // 6, x // 2 % 3, x % 2, x)


def test_affine_division_by_a_symbol():
    f = compiled("""
    func.func @f(%x: index, %s: index) -> (index, index, index) {
      %0 = affine.apply affine_map<(d0)[s0] -> (d0 floordiv s0)>(%x)[%s]
      %1 = affine.apply affine_map<(d0)[s0] -> (d0 mod s0)>(%x)[%s]
      %2 = affine.max affine_map<(d0)[s0] -> (d0 ceildiv s0, -1)>(%x)[%s]
      return %0, %1, %2 : index, index, index
    }""")
    for x, s in itertools.product(range(-9, 10), (1, 4, 5)):
        assert f(x, s) == (x // s, x % s, max(-(-x // s), -1))
