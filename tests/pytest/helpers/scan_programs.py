"""Programs with a `pcf_ext.scan`, and what `itertools.accumulate` says that they compute."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

MAX_WORKERS = 8


def wrap(value):
    return (value + 2**63) % 2**64 - 2**63


@dataclass(frozen=True)
class Monoid:
    """`body` turns %l0, %l1, ... and %r0, %r1, ... into %c0, %c1, ..., as `combine` does."""

    identity: tuple[int, ...]
    body: str
    combine: Callable


MONOIDS = {
    "sum": Monoid((0,), "%c0 = arith.addi %l0, %r0 : i64", lambda a, b: (wrap(a[0] + b[0]),)),
    "max": Monoid((-(2**63),), "%c0 = arith.maxsi %l0, %r0 : i64", max),
    # x -> a * x + b, applied left to right, which does not commute.
    "affine": Monoid(
        (1, 0),
        """%c0 = arith.muli %l0, %r0 : i64
           %scaled = arith.muli %l1, %r0 : i64
           %c1 = arith.addi %scaled, %r1 : i64""",
        lambda a, b: (wrap(a[0] * b[0]), wrap(a[1] * b[0] + b[1])),
    ),
}

# What surrounds the scan, and how many times it then runs.
PLACES = {
    "outermost": ("%id = arith.constant 0 : index\n SCAN", 1),
    "team": ("pcf.generic scope(SCOPE) execute[%id: index, %w: index] { SCAN\n pcf.return }", 1),
    "alone": ("pcf.loop scope(SCOPE) count(%k1) execute[%id: index] { SCAN\n pcf.return }", 1),
    "loop in team": (
        """pcf.generic scope(SCOPE) execute[%id: index, %w: index] {
             scf.for %round = %k0 to %k2 step %k1 { SCAN }
             pcf.return
           }""",
        2,
    ),
    "loop": ("%id = arith.constant 0 : index\n scf.for %round = %k0 to %k2 step %k1 { SCAN }", 2),
}


def program(monoid, scope, place="outermost", inclusive=True, tile=None):
    """`@scan(n, items, start, prefixes, visits, totals)`; each worker writes a row of totals."""
    identity = MONOIDS[monoid].identity
    parts = range(len(identity))

    def each(line):
        return "\n".join(line.replace("#", str(part)) for part in parts)

    def listed(item):
        return each(item).replace("\n", ", ")

    def visit(phase):
        return f"""%seen = memref.load %visits[%i, %k{phase}] : memref<?x2xi64>
                   %more = arith.addi %seen, %one : i64
                   memref.store %more, %visits[%i, %k{phase}] : memref<?x2xi64>"""

    types, rows = listed("i64"), f"memref<?x{len(identity)}xi64>"
    scan = f"""
      {listed("%t#")} = pcf_ext.scan {"inclusive" if inclusive else "exclusive"} scope({scope})
          count(%n) {f"tile({tile})" if tile else ""}
          start({listed("%s#")}) identity({listed("%e#")}) : {types}
      input(%i: index) {{
        {visit(0)}
        {each(f"%x# = memref.load %items[%i, %k#] : {rows}")}
        pcf_ext.yield {listed("%x#")} : {types}
      }} combiner({listed("%l#: i64")}, {listed("%r#: i64")}) {{
        {MONOIDS[monoid].body}
        pcf_ext.yield {listed("%c#")} : {types}
      }} scan(%i: index, {listed("%p#: i64")}) {{
        {visit(1)}
        {each(f"memref.store %p#, %prefixes[%i, %k#] : {rows}")}
        pcf_ext.yield
      }}
      {each(f"memref.store %t#, %totals[%id, %k#] : {rows}")}"""
    constants = (f"%e{part} = arith.constant {identity[part]} : i64" for part in parts)
    return f"""
    func.func @scan(%n: index, %items: {rows}, %start: {rows}, %prefixes: {rows},
                    %visits: memref<?x2xi64>, %totals: {rows}) {{
      %k0 = arith.constant 0 : index
      %k1 = arith.constant 1 : index
      %k2 = arith.constant 2 : index
      %one = arith.constant 1 : i64
      {" ".join(constants)}
      {each(f"%s# = memref.load %start[%k0, %k#] : {rows}")}
      {PLACES[place][0].replace("SCOPE", scope).replace("SCAN", scan)}
      func.return
    }}"""


def check(function, monoid, n, inclusive=True, place="outermost", workers=1):
    """Call the program on `n` random items, and compare all that it writes."""
    rng = np.random.default_rng(abs(n))
    size, width = max(n, 0), len(MONOIDS[monoid].identity)
    # Odd, so that a long product does not wrap to 0 and forget the order.
    items = rng.integers(-1000, 1000, (size, width)) | 1
    start = rng.integers(-1000, 1000, (1, width)) | 1
    prefixes, visits = np.zeros_like(items), np.zeros((size, 2), np.int64)
    totals = np.zeros((MAX_WORKERS, width), np.int64)
    function(n, items, start, prefixes, visits, totals)

    rows = map(tuple, items.tolist())
    running = list(accumulate(rows, MONOIDS[monoid].combine, initial=tuple(start[0].tolist())))
    assert list(map(tuple, prefixes.tolist())) == (running[1:] if inclusive else running[:-1])
    assert (visits == PLACES[place][1]).all()
    writers = workers if "team" in place else 1
    assert list(map(tuple, totals[:writers].tolist())) == [running[-1]] * writers


def sizes_around(workers, tile):
    near = {size + step for size in (0, workers, tile) for step in (-1, 0, 1)}
    return sorted(near | {2 * tile + workers})
