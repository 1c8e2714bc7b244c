"""Each arith, math and index op gives one result: in every engine, on scalars or vectors."""

import math

import pytest
from driver import vulkan_device
from elementwise import Case, disagreements, element

from pcf_xdsl.dialects.extensions.index import ARITH_NAMES, Predicate

pytest.importorskip("llvmlite")

MODES = ["downward", "upward", "toward_zero", "to_nearest_away"]


def defined_for(name, type):
    e = element(type)
    if "div" in name:
        return lambda a, b: b != 0 and (e.signed(a), e.signed(b)) != (-(1 << e.width - 1), -1)
    if "rem" in name:
        return lambda a, b: b != 0
    return (lambda a, b: e.unsigned(b) < e.width) if name.startswith("sh") else None


def integer_cases(t):
    for name in ARITH_NAMES.values():
        yield Case(f"%r = arith.{name} %a, %b : T", (t, t), t, defined_for(name, t))
    for predicate in ("slt", "uge"):
        yield Case(f"%r = arith.cmpi {predicate}, %a, %b : T", (t, t), "i1")
    for name in ("addui", "subui"):
        yield Case(f"%x, %r = arith.{name}_extended %a, %b : T, B", (t, t), "i1")
    for name in ("mului", "mulsi"):
        yield Case(f"%x, %r = arith.{name}_extended %a, %b : T", (t, t), t)
    for name in ("absi", "ctlz", "cttz", "ctpop"):
        yield Case(f"%r = math.{name} %a : T", (t,), t)
    yield Case("%r = math.ipowi %a, %b : T", (t, t), t, lambda a, b: a or element(t).signed(b) >= 0)


def float_cases(t):
    for name in ("addf", "subf", "mulf", "divf", "remf", "minimumf", "maximumf"):
        yield Case(f"%r = arith.{name} %a, %b : T", (t, t), t)
    for name in ("minnumf", "maxnumf"):
        yield Case(f"%r = arith.{name} %a, %b : T", (t, t), t)
    for name in ("absf", "ceil", "floor", "round", "roundeven", "trunc", "sqrt"):
        yield Case(f"%r = math.{name} %a : T", (t,), t)
    for name in ("isnan", "isinf", "isfinite", "isnormal"):
        yield Case(f"%r = math.{name} %a : T", (t,), "i1")
    for predicate in ("one", "ueq", "ult", "oge"):
        yield Case(f"%r = arith.cmpf {predicate}, %a, %b : T", (t, t), "i1")
    yield Case("%r = arith.negf %a : T", (t,), t)
    yield Case("%r = arith.flush_denormals %a : T", (t,), t)
    yield Case("%r = math.copysign %a, %b : T", (t, t), t, lambda a, b: not math.isnan(b))
    yield Case("%r = math.fma %a, %b, %c : T", (t, t, t), t)
    yield Case("%r = math.clampf %a to [%b, %c] : T", (t, t, t), t, lambda a, b, c: not b > c)


def library_cases(t, names):
    close = {"f64": 1e-14, "f32": 1e-6, "f16": 2e-3, "bf16": 2e-2}.get(t, 0.3)
    for name in names.split():
        yield Case(f"%r = math.{name} %a : T", (t,), t, None, close)
    for name in ("powf", "atan2"):
        yield Case(f"%r = math.{name} %a, %b : T", (t, t), t, None, close)
    yield Case("%r, %x = math.sincos %a : T", (t,), t, None, close)
    yield Case("%x, %r = math.sincos %a : T", (t,), t, None, close)
    for power in ("i1", "i64"):
        yield Case("%r = math.fpowi %a, %b : T, U", (t, power), t, None, close)


def cast(name, old, new, keep=None, mode=""):
    return Case(f"%r = arith.{name} %a {mode} : T to R", (old,), new, keep)


def float_casts(t, integers=("i1", "i32", "i64")):
    for wide in ("f32", "f64"):
        if element(t).width < element(wide).width:
            yield from (cast("extf", t, wide), cast("truncf", wide, t))
    if t != "f64":
        yield from (cast("truncf", "f64", t, mode=mode) for mode in MODES)
    for i in integers:
        yield from (cast("sitofp", i, t), cast("uitofp", i, t))
        half = 2 ** (element(i).width - 1)
        yield cast("fptosi", t, i, lambda a, half=half: -half <= a < half)
        yield cast("fptoui", t, i, lambda a, half=half: 0 <= a < 2 * half)


def test_integers():
    assert not disagreements(
        [*integer_cases("i1"), *integer_cases("i7"), *integer_cases("i64")], 32
    )


def test_16_bit_floats():
    cases = [*float_cases("bf16"), *library_cases("f16", "erfc exp rsqrt")]
    cases += [*float_casts("bf16", ["i64"]), *float_casts("f16", [])]
    assert not disagreements([*cases, cast("convertf", "f16", "bf16")], 48)


def test_floats_of_8_bits_or_fewer():
    cases = [*float_casts("f8E4M3FN", ["i32"]), *float_casts("f8E5M2FNUZ", [])]
    cases += [
        Case("%r = arith.addf %a, %b : T", ("f8E5M2", "f8E5M2"), "f8E5M2"),
        Case("%r = math.isnormal %a : T", ("f8E4M3FN",), "i1"),
        Case("%r = arith.scaling_extf %a, %b : T, U to R", ("f4E2M1FN", "f8E8M0FNU"), "f32"),
        Case("%r = arith.scaling_truncf %a, %b : T, U to R", ("f32", "f32"), "f4E2M1FN"),
        cast("truncf", "f32", "f8E8M0FNU", lambda a: not a < 0),
    ]
    assert not disagreements(cases, 24)


def test_the_index_dialect():
    pair = ("index", "index")
    cases = [
        Case(
            f"%r = {name} %a, %b",
            pair,
            "index",
            defined_for(same, "index"),
        )
        for name, same in ARITH_NAMES.items()
    ]
    cases += [Case(f"%r = index.cmp {predicate}(%a, %b)", pair, "i1") for predicate in Predicate]
    cases += [Case(f"%r = index.cast{s} %a : T to R", ("i8",), "index") for s in "su"]
    assert not disagreements(cases, 32, lanes=[0])


def for_a_gpu(case):
    """A device may flush denormals, and its sines need a moderate angle."""
    largest = 1000 if "sin" in case.text or "cos" in case.text or "tan" in case.text else 1e38

    def keep(*row):
        is_moderate = not any(0 < abs(x) < 1e-37 or largest < abs(x) < math.inf for x in row)
        return is_moderate and (case.keep is None or case.keep(*row))

    return case._replace(keep=keep, tolerance=case.tolerance * 30)


def test_integers_on_vulkan():
    cases = [*integer_cases("i1"), *integer_cases("i7"), *integer_cases("i32")]
    cases += [case for case in integer_cases("i64") if "math" in case.text or "rem" in case.text]
    assert not disagreements(cases, 24, [0], vulkan_device())


def test_floats_on_vulkan():
    names = "exp expm1 log log10 log1p asin acos atan sinh tanh asinh acosh atanh erf erfc cbrt"
    cases = [*float_cases("f32"), *library_cases("f32", names), *float_casts("f16", ["i32"])]
    cases += [*float_casts("bf16", []), *list(float_cases("bf16"))[:6]]
    cases += [Case(f"%r = math.{name} %a : T", ("f64",), "f64") for name in ("roundeven", "trunc")]
    # Vulkan lets a quotient and a root be a little off, and need not fuse an fma.
    loose = ("divf", "sqrt", "fma")
    cases = [c._replace(tolerance=3e-8) if any(n in c.text for n in loose) else c for c in cases]
    assert not disagreements(list(map(for_a_gpu, cases)), 48, [0], vulkan_device())
