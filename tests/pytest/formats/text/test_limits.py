"""Input past a limit is refused by name, however it is written; input within them is read."""

import sys
from threading import Event, Thread

import pytest
from xdsl.utils.exceptions import DiagnosticException, ParseError

import pcf_xdsl
from pcf_xdsl.support.limits import deep_stack


def chain(first, step, count):
    """Aliases that are each built from the one before. The last is called `last`."""
    sigil = "!" if "!" in step else "#"
    names = [*(f"{sigil}a{i}" for i in range(count)), f"{sigil}last"]
    values = [first, *(step.replace(f"{sigil}old", name) for name in names[:-1])]
    return "".join(f"{name} = {value}\n" for name, value in zip(names, values, strict=True))


def using(attribute):
    return f'"test.op"() {{a = {attribute}}} : () -> ()\n'


def affine(terms, operator):
    return using(f"affine_map<(d0)[s0] -> (d0{f' {operator} s0' * terms})>")


CALL = 'loc(callsite(#old at "f"))'
LOCATED = '"test.op"() : () -> () loc(#last)\n'
TOO_MUCH = "aliases stand for more"
REFUSED = {
    "types that double": (chain("i32", "tuple<!old, !old>", 40), TOO_MUCH),
    "attributes that double": (chain("1", "{a = #old, b = #old}", 40), TOO_MUCH),
    "locations that double": (chain("loc(unknown)", "loc(fused[#old, #old])", 40), TOO_MUCH),
    "a large alias used often": (chain("1", "[#old, #old]", 14) + using("#last") * 100, TOO_MUCH),
    "deep types": (chain("i32", "tuple<!old>", 3000), "more than 64 deep"),
    "a deep use": (chain("1", "[#old]", 60) + using("[" * 9 + "#last" + "]" * 9), "than 64 deep"),
    "deep locations": (chain("loc(unknown)", CALL, 3000), "more than 500 deep"),
    "deep locations after their use": (LOCATED + chain("loc(unknown)", CALL, 3000), "deep"),
    "a long sum": (affine(5000, "+"), "more than 256 operators"),
    "a long product": (affine(5000, "*"), "more than 256 operators"),
    "many parentheses": (using(f"affine_map<(d) -> ({'(' * 9000}d{')' * 9000})>"), "too deeply"),
    "a wide type": (using("vector<2xi100000000>"), "at most 16,777,215 bits"),
    "a wide number": (using("1 : ui100000000"), "at most 16,777,215 bits"),
    "a wide attribute": (using("i100000000"), "at most 16,777,215 bits"),
    "a string that is cut short": (f'"test.op"() {{a = "{"0" * 99}', "closing string literal"),
    "a name that is cut short": (f'"{"a" * 99}', "closing string literal"),
}
READ = {
    "deep types": chain("i32", "tuple<!old>", 60) + using("!last"),
    "a long sum": affine(256, "+"),
    "a call stack": chain("loc(unknown)", CALL, 200) + LOCATED * 1000,
    "a call stack after its use": LOCATED + chain("loc(unknown)", CALL, 200),
    "a huge splat": using("dense<1.0> : tensor<100000x100000xf32>"),
    "a huge splat in hexadecimal": using('dense<"0x01"> : tensor<100000x100000xi8>'),
    "many large splats": using("dense<1> : tensor<30000000xi8>") * 200,
}


@pytest.mark.parametrize("name", REFUSED)
def test_input_past_a_limit_is_refused(name):
    text, message = REFUSED[name]
    with pytest.raises(ParseError, match=message):
        pcf_xdsl.parse(text)


@pytest.mark.parametrize("name", READ)
def test_input_within_the_limits_is_read_and_printed(name):
    printed = str(pcf_xdsl.parse(READ[name]))
    assert len(printed) < 10 * len(READ[name])
    assert str(pcf_xdsl.parse(printed)) == printed


def test_a_splat_that_is_not_expanded_still_fills_its_buffer():
    def program(size):
        return pcf_xdsl.parse(f"""memref.global constant @g : memref<{size}xi8> = dense<7>
          func.func @main(%i: index) -> i8 {{
            %g = memref.get_global @g : memref<{size}xi8>
            %x = memref.load %g[%i] : memref<{size}xi8>
            return %x : i8
          }}""")

    assert pcf_xdsl.run(program(2**26 + 1), "main", 2**26) == 7
    with pytest.raises(DiagnosticException, match="the limit"):
        pcf_xdsl.run(program(10**10), "main", 0)
    with pytest.raises(DiagnosticException, match="the limit"):
        pcf_xdsl.lower(program(10**10), "lower-to-llvm")


def test_the_interpreter_refuses_integers_too_wide_to_compute_with():
    text = "func.func @main() { %a = arith.constant 3 : i10000000\n return }"
    with pytest.raises(DiagnosticException, match="16,384 bits"):
        pcf_xdsl.run(pcf_xdsl.parse(text))


def test_the_recursion_limit_stays_up_until_the_last_thread_leaves():
    before, inside, may_leave = sys.getrecursionlimit(), Event(), Event()

    def other():
        with deep_stack(before + 500):
            inside.set()
            may_leave.wait()

    (thread := Thread(target=other)).start()
    inside.wait()
    with deep_stack(before + 100):
        may_leave.set()
        thread.join()
        assert sys.getrecursionlimit() >= before + 100
    assert sys.getrecursionlimit() == before


def test_a_recursion_limit_that_is_set_meanwhile_stays():
    before = sys.getrecursionlimit()
    with deep_stack():
        sys.setrecursionlimit(7777)
    after = sys.getrecursionlimit()
    sys.setrecursionlimit(before)
    assert after == 7777
