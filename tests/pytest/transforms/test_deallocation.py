"""Buffers that flow anywhere are freed once, and only when nothing can reach them."""

import random

import numpy as np
import pytest
from heap import count, run_counting

import pcf_xdsl
from pcf_xdsl.transforms.deallocation import deallocate

TYPE = "memref<2xindex>"


def random_flow(seed):
    """Makes, views, selects and carries buffers, with no regard to who owns them."""
    rng, names = random.Random(seed), (f"%v{number}" for number in range(10**6))

    def pick(visible, number):
        return rng.choices(visible[-4:], k=number)

    def passing(visible):
        return f"{', '.join(pick(visible, 2))} : {TYPE}, {TYPE}"

    def block(visible, depth):
        lines = []
        for _ in range(rng.randint(1, 4)):
            a, b, x, y, i = (next(names) for _ in range(5))
            one, other = pick(visible, 2)
            flag, both = rng.choice(["%true", "%false"]), f"({TYPE}, {TYPE})"
            kind = rng.randrange(8 if depth < 2 else 4)
            if kind < 2:
                lines += [
                    f"{a} = memref.alloc() : {TYPE}",
                    f"memref.copy {one}, {a} : {TYPE} to {TYPE}",
                ]
            elif kind == 2:
                lines += [f"{a} = arith.select {flag}, {one}, {other} : {TYPE}"]
            elif kind == 3:
                lines += [f"{a} = memref.cast {one} : {TYPE} to {TYPE}"]
            elif kind == 4:
                arms = (region([*visible], depth) for _ in range(2))
                lines += [f"{a}, {b} = scf.if {flag} -> {both} {{ {' } else { '.join(arms)} }}"]
            elif kind < 7:
                bounds = f"{i} = %c0 to %c{rng.choice([0, 1, 3])} step %c1"
                carried = f"iter_args({x} = {one}, {y} = {other}) -> {both}"
                body = region([*visible, x, y], depth)
                lines += [f"{a}, {b} = scf.for {bounds} {carried} {{ {body} }}"]
            else:
                inner, label = [*visible], f"^{x[1:]}"
                start = block(inner, depth + 1)
                edges = f"{label}({passing(inner)}), {label}_else"
                rest = [*inner]
                otherwise = f"{block(rest, depth + 1)} cf.br {label}({passing(rest)})"
                lines += [
                    f"""{a}, {b} = scf.execute_region -> {both} {{ {start}
                    cf.cond_br {flag}, {edges}
                    {label}_else: {otherwise}
                    {label}({x}: {TYPE}, {y}: {TYPE}): {region([*inner, x, y], depth)} }}"""
                ]
            visible += [a] if kind < 4 else [a, b]
        return "\n".join(lines)

    def region(visible, depth):
        return f"{block(visible, depth + 1)}\nscf.yield {passing(visible)}"

    visible = ["%given"]
    body = block(visible, 0) + "\n" + block(visible, 0)
    reads = (f"{next(names)} = memref.load {each}[%c0] : {TYPE}" for each in pick(visible, 2))
    constants = (f"%c{n} = arith.constant {n} : index" for n in (0, 1, 3))
    return f"""func.func @main(%given: {TYPE}) {{ {" ".join(constants)}
      %true = arith.constant true  %false = arith.constant false
      {body} {" ".join(reads)} return }}"""


def test_random_flows_leak_nothing_and_use_nothing_that_is_freed():
    compared = 0
    for seed in range(40):
        module = pcf_xdsl.parse(random_flow(seed))
        deallocate(module, [op.memref for op in module.walk() if op.name == "memref.alloc"])
        module = pcf_xdsl.lower(module, "verify-cfg")
        assert run_counting(module, "main", np.zeros(2, np.int64)).unfreed == 0, seed
        compared += bool(count(module, "memref.extract_aligned_pointer_as_index"))
    assert compared


def test_lower_pcf_frees_the_results_that_a_loop_carries():
    reference = "!pcf.sref<2xindex, #pcf.sequential>"
    module = pcf_xdsl.parse(f"""func.func @main(%given: {TYPE}, %n: index) -> index {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %last = scf.for %i = %c0 to %n step %c1 iter_args(%old = %given) -> ({TYPE}) {{
        %new = pcf.generic scope(#pcf.sequential) execute(%ref)[%id: index, %count: index]
            : ({reference}) -> ({TYPE}) {{
          pcf.write_slice %old into %ref[0] [2] [1] : {TYPE} into {reference}
          pcf.return
        }}
        scf.yield %new : {TYPE}
      }}
      %r = memref.load %last[%c1] : {TYPE}
      return %r : index
    }}""")
    lowered = pcf_xdsl.lower(module, "lower-pcf")
    for rounds in (0, 1, 9):
        run = run_counting(lowered, "main", np.array([4, 7]), rounds)
        assert (run.results[0], run.unfreed, run.peak) == (7, 0, min(rounds, 2))


def untied(name):
    reference = "!pcf.sref<2xindex, #pcf.sequential>"
    return f"""{name} = pcf.generic scope(#pcf.sequential) execute(%ref)[%id: index, %count: index]
        : ({reference}) -> ({TYPE}) {{
      pcf.write_slice %given into %ref[0] [2] [1] : {TYPE} into {reference}
      pcf.return
    }}"""


BOTH = f"{TYPE}, {TYPE}"
AGAIN = f"""%true = arith.constant true
    cf.cond_br %last, ^end, ^again
  ^end: return %new, %given : {BOTH}
  ^again: %r:2 = call @make(%new, %true) : ({TYPE}, i1) -> ({BOTH})
    return %r#0, %given : {BOTH}"""


@pytest.mark.parametrize(
    ("ending", "unfreed"),
    [
        (f"return %new, %given : {BOTH}", 0),
        (f"{untied('%other')} return %other, %new : {BOTH}", 0),
        (f"{untied('%other')} %r = arith.select %last, %new, %other : {TYPE}"
         f"return %given, %r : {BOTH}", 0),
        (AGAIN, 0),
        # The caller could not tell what it owns.
        (f"return %new, %new : {BOTH}", 1),
        (f"%r = arith.select %last, %given, %new : {TYPE} return %r, %given : {BOTH}", 1),
    ],
)  # fmt: skip
def test_lower_pcf_frees_in_the_caller_what_is_always_new(ending, unfreed):
    module = pcf_xdsl.parse(f"""func.func private @make(%given: {TYPE}, %last: i1) -> ({BOTH}) {{
      {untied("%new")}
      {ending}
    }}
    func.func @main(%given: {TYPE}, %last: i1) -> (index, index) {{
      %c1 = arith.constant 1 : index
      %r:2 = call @make(%given, %last) : ({TYPE}, i1) -> ({BOTH})
      %a = memref.load %r#0[%c1] : {TYPE}
      %b = memref.load %r#1[%c1] : {TYPE}
      return %a, %b : index, index
    }}""")
    run = run_counting(pcf_xdsl.lower(module, "lower-pcf"), "main", np.array([4, 7]), False)
    assert (run.results[:2], run.unfreed) == ([7, 7], unfreed)
