"""Running elementwise ops on awkward values: in both engines, on scalars and on vectors."""

import itertools
import math
import re
from typing import NamedTuple

import numpy as np
from xdsl.context import Context
from xdsl.parser import Parser

import pcf_xdsl
from pcf_xdsl.interpreter.elements import element_of

LANES = 2

_FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.5, 0.1, 1e-40, -6e-8, 250.0, 465.0, 65520.0, 3e38]
_FLOATS += [1 + 2**-8, 1 + 2**-11, -1 - 2**-8 - 2**-40, 1.0625, math.inf, -math.inf, math.nan]
_INTEGERS = [0, 1, -1, 2, -2, 3, 7, -7, 100, 2**24 + 2**16 + 1, -(2**60 + 2**52 + 1)]


class Case(NamedTuple):
    text: str
    """Makes `%r` of `%a`, `%b` and `%c`. `T`, `U` and `V` are their types, and `R` that of `%r`."""
    inputs: tuple[str, ...]
    output: str
    keep: object = None
    """Tells for which inputs the result is defined."""
    tolerance: float = 0


def element(type):
    return element_of(Parser(Context(), type).parse_type())


@np.errstate(over="ignore")
def _awkward(type):
    e = element(type)
    if e.is_float:
        values = [abs(x) for x in _FLOATS] if type == "f8E8M0FNU" else _FLOATS
        return list({e.to_bits(e.fit(x)): e.fit(x) for x in values}.values())
    half = 1 << (e.width - 1)
    return list(dict.fromkeys(map(e.fit, [*_INTEGERS, half, half - 1, e.width - 1])))


def _inputs(case, count):
    rows = [*itertools.product(*map(_awkward, case.inputs))]
    rows = [row for row in rows if case.keep is None or case.keep(*row)]
    order = np.random.default_rng(len(case.text)).permutation(len(rows))
    return [rows[order[n % len(rows)]] for n in range(count)]


def _body(number, case, lanes):
    """Values travel as bits in an i64, so that any type can be passed."""

    def shaped(type):
        return f"vector<{lanes}x{type}>" if lanes else type

    def casts(name, type):
        """The steps from an i64 to `type`."""
        width = element(type).width
        steps = [("trunci", "extui", f"i{width}")] if width < 64 else []
        if type == "index":
            steps.append(("index_cast", "index_cast", type))
        elif element(type).is_float:
            steps.append(("bitcast", "bitcast", type))
        types = ["i64", *(step[2] for step in steps)]
        names = [*(f"%{name}_{n}" for n in range(len(steps))), f"%{name}"]
        return names, steps, [*map(shaped, types)]

    dialect, tail = ("vector", f", {shaped('i64')}") if lanes else ("memref", "")
    lines = [f"%case = arith.constant {number} : index"]
    for position, (name, type) in enumerate(zip("abc", case.inputs, strict=False)):
        names, steps, types = casts(name, type)
        lines.append(f"{names[0]} = {dialect}.load %in{position}[%case, %i] : !rows{tail}")
        for n, (cast, _, _) in enumerate(steps):
            lines.append(f"{names[n + 1]} = arith.{cast} {names[n]} : {types[n]} to {types[n + 1]}")
    spelled = dict(zip("TUV", case.inputs, strict=False)) | {"R": case.output, "B": "i1"}
    lines.append(re.sub(r"\b[TUVRB]\b", lambda match: shaped(spelled[match[0]]), case.text))
    names, steps, types = casts("r", case.output)
    for n, (_, cast, _) in reversed(list(enumerate(steps))):
        lines.append(f"{names[n]} = arith.{cast} {names[n + 1]} : {types[n + 1]} to {types[n]}")
    lines.append(f"{dialect}.store {names[0]}, %out[%case, %i] : !rows{tail}")
    return "\n".join(lines)


def _program(cases, count, lanes, on_gpu):
    loops = [
        f"affine.for %i = 0 to {count} step {lanes or 1} {{\n{_body(n, case, lanes)}\n}}"
        for n, case in enumerate(cases)
    ]
    if on_gpu:
        # A driver takes minutes to unroll a loop for each case.
        loops = [
            f"%count = arith.constant {count} : index",
            "pcf.loop scope(#pcf_ext.gpu_thread) count(%count) execute[%i: index] {",
            *(
                f"scf.execute_region {{ {_body(*each, 0)}\nscf.yield }}"
                for each in enumerate(cases)
            ),
            "pcf.return }",
        ]
    return pcf_xdsl.parse(
        f"!rows = memref<{len(cases)}x{count}xi64>\n"
        "func.func @f(%in0: !rows, %in1: !rows, %in2: !rows, %out: !rows) {\n"
        + "\n".join(loops)
        + "\nreturn }"
    )


def _agree(case, first, second):
    if not element(case.output).is_float:
        return first == second
    if math.isnan(first) or math.isnan(second):
        return math.isnan(first) and math.isnan(second)
    if case.tolerance:
        return math.isclose(first, second, rel_tol=case.tolerance, abs_tol=1e-44)
    return (first, math.copysign(1, first)) == (second, math.copysign(1, second))


def disagreements(cases, count=64, lanes=(0, LANES), device="cpu"):
    """A line for each case in which some run differs from the interpreter's on scalars."""
    inputs = [_inputs(case, count) for case in cases]
    bits = np.zeros((3, len(cases), count), np.uint64)
    for number, (case, rows) in enumerate(zip(cases, inputs, strict=True)):
        for position, type in enumerate(case.inputs):
            bits[position, number] = [element(type).to_bits(row[position]) for row in rows]
    runs = {}
    for width in lanes:
        module = _program(cases, count, width, device != "cpu")
        out = runs[f"interpreted, {width} lanes"] = np.zeros_like(bits[0])
        pcf_xdsl.run(module, "f", *bits, out)
        out = runs[f"native, {width} lanes"] = np.zeros_like(bits[0])
        pcf_xdsl.jit(module, "f", device=device)(*bits, out)
    (_, wanted), *others = runs.items()
    found = {}
    for name, out in others:
        for number, n in np.argwhere(out != wanted).tolist():
            case = cases[number]
            first, second = (
                element(case.output).from_bits(int(o[number, n])) for o in (wanted, out)
            )
            if not _agree(case, first, second):
                where = f"{case.text} on {case.inputs} to {case.output}, {name}"
                found.setdefault(where, f"{inputs[number][n]} gives {second}, not {first}")
    return [f"{where}: {what}" for where, what in found.items()]
