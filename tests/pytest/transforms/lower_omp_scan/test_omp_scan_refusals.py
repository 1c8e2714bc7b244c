"""Loops that `lower-omp-scan` refuses, without changing the module."""

import pytest
from omp_programs import (
    ADD_ITEM,
    ARGUMENTS,
    EXCLUSIVE,
    INCLUSIVE,
    INPUT,
    OUTPUT,
    PLUS,
    REDUCTION,
    scan_loop,
)
from xdsl.context import Context
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.transforms.lower_omp_scan import LowerOMPScanPass

FIRST = "%first = arith.cmpi eq, %i, %c0 : index\n"
TEMPORARY = "omp.parallel { %t = memref.alloca() : memref<i64>\n LOOP\n omp.terminator }"
READ_TEMPORARY = INCLUSIVE + "%again = memref.load %t[] : memref<i64>"
CALL = "func.call @use(%t) : (memref<i64>) -> ()\n"
WITH_USE = PLUS + "func.func private @use(memref<i64>)"
SET_CONSTANT = "%five = arith.constant 5 : i64\n memref.store %five, %t[] : memref<i64>\n"


def with_clause(clause, **parts):
    return scan_loop(wrapper=f"omp.wsloop {clause} {REDUCTION} {{ NEST }}", **parts)


PAIR = "memref<2xindex>"
OWN = f"%t = memref.alloca() : {PAIR}\n"
# What makes %v in the team, and what the second phase does before it reads that.
OWN_ARRAYS = {
    "collapsed": [
        f"""%t = memref.alloca() : memref<1x2xindex>
        %v = memref.collapse_shape %t [[0, 1]] : memref<1x2xindex> into {PAIR}"""
    ],
    "yielded": [f"{OWN}%v = scf.execute_region -> {PAIR} {{ scf.yield %t : {PAIR} }}"],
    "from a callee": [f"%v = func.call @make() : () -> {PAIR}"],
    "through memory": [
        f"""{OWN}%slot = memref.alloca() : memref<{PAIR}>
        memref.store %t, %slot[] : memref<{PAIR}>
        %v = memref.load %slot[] : memref<{PAIR}>"""
    ],
    "set up before the loop": [f"{OWN.replace('%t', '%v')}memref.store %c0, %v[%c0] : {PAIR}"],
    "partly rewritten": [OWN.replace("%t", "%v"), f"memref.store %c0, %v[%c0] : {PAIR}"],
}


def in_own_array(make, rewrite=""):
    return scan_loop(
        f"""%k = arith.remui %i, %c2 : index
        memref.store %i, %v[%k] : {PAIR} {INCLUSIVE} {rewrite}
        %again = memref.load %v[%k] : {PAIR}""",
        around=f"omp.parallel {{ {make}\n LOOP\n omp.terminator }}",
        before=PLUS
        + f"func.func @make() -> {PAIR} {{ %m = memref.alloc() : {PAIR} return %m : {PAIR} }}",
    )


REFUSED = {
    "critical": (
        scan_loop(f"omp.critical {{ {INCLUSIVE} omp.terminator }}"),
        "'omp.scan' is nested in 'omp.critical'",
    ),
    "single": (
        scan_loop(f"omp.single {{ {INCLUSIVE} omp.terminator }}"),
        "'omp.scan' is nested in 'omp.single'",
    ),
    "if": (scan_loop(f"{FIRST} scf.if %first {{ {INCLUSIVE} }}"), "nested in 'scf.if'"),
    "for": (
        scan_loop(f"scf.for %j = %c0 to %c2 step %c1 {{ {INCLUSIVE} }}"),
        "nested in 'scf.for'",
    ),
    "one nested, one not": (
        scan_loop(f"{INCLUSIVE} omp.master {{ {INCLUSIVE} omp.terminator }}"),
        "nested in 'omp.master'",
    ),
    "plain inner simd": (
        scan_loop(
            "omp.simd { omp.loop_nest (%j) : index = (%c0) to (%c2) step (%c1) {"
            f"{INCLUSIVE} omp.yield }} }}"
        ),
        "nested in 'omp.loop_nest'",
    ),
    "branch around": (
        scan_loop(f"{FIRST} cf.cond_br %first, ^a, ^b\n ^a: {INCLUSIVE} cf.br ^b\n ^b:"),
        "exactly once",
    ),
    "early exit": (
        scan_loop(f"{FIRST} cf.cond_br %first, ^a, ^b\n ^a: omp.yield\n ^b: {INCLUSIVE}"),
        "exactly once",
    ),
    "branch back": (
        scan_loop(f"{FIRST} cf.br ^a\n ^a: {INCLUSIVE} cf.cond_br %first, ^a, ^b\n ^b:"),
        "exactly once",
    ),
    "unreachable": (scan_loop(f"cf.br ^b\n ^a: {INCLUSIVE} cf.br ^b\n ^b:"), "exactly once"),
    "none": (scan_loop(INPUT), "no omp.scan"),
    "two": (scan_loop(INCLUSIVE + EXCLUSIVE), "second in its loop"),
    "the original variable": (
        scan_loop(INCLUSIVE.replace("%x", "%total")),
        "not an inscan reduction",
    ),
    "a variable left out": (
        scan_loop(
            wrapper="""omp.wsloop reduction(mod: inscan, @plus %total -> %x, @plus %other -> %y
                       : memref<i64>, memref<i64>) { NEST }""",
            arguments=ARGUMENTS + ", %other: memref<i64>",
        ),
        "leaves out",
    ),
    "loaded value crosses": (
        scan_loop(INPUT + INCLUSIVE + "memref.store %item, %out[%i] : memref<?xi64>"),
        "crosses the scan directive .* impure 'memref.load'",
    ),
    "pure function of one": (
        scan_loop(OUTPUT + "%item = arith.addi %prefix, %prefix : i64" + EXCLUSIVE + ADD_ITEM),
        "impure 'memref.load'",
    ),
    "block argument crosses": (
        scan_loop(
            f"cf.br ^a(%i : index)\n ^a(%j: index): {INCLUSIVE} {OUTPUT.replace('%i]', '%j]')}"
        ),
        "depends on a branch",
    ),
    "loaded value crosses in memory": (
        scan_loop(
            INPUT + "memref.store %item, %t[] : memref<i64>" + READ_TEMPORARY, around=TEMPORARY
        ),
        "impure 'memref.load'",
    ),
    "and is passed to a call": (
        scan_loop(
            INPUT + "memref.store %item, %t[] : memref<i64>" + INCLUSIVE + CALL,
            around=TEMPORARY,
            before=WITH_USE,
        ),
        "'func.call' needs a value that crosses",
    ),
    "conditional store": (
        scan_loop(f"{FIRST} scf.if %first {{ {SET_CONSTANT} }} {READ_TEMPORARY}", around=TEMPORARY),
        "may or may not be changed",
    ),
    "store, then a call": (
        scan_loop(SET_CONSTANT + CALL + READ_TEMPORARY, around=TEMPORARY, before=WITH_USE),
        "may or may not be changed",
    ),
    "a call fills the variable": (
        scan_loop(CALL + READ_TEMPORARY, around=TEMPORARY, before=WITH_USE),
        "crosses the scan directive .* 'func.call' may write",
    ),
    "a call fills a private variable": (
        with_clause(
            "private(@own %total -> %t : memref<i64>)",
            body=CALL + READ_TEMPORARY,
            before=WITH_USE + "omp.private {type = private} @own : i64",
        ),
        "'func.call' may write",
    ),
    "in a view of a thread's array": (
        scan_loop(
            f"""scf.for %j = %c0 to %c2 step %c1 {{ memref.store %i, %v[%j] : memref<?xindex> }}
            {INCLUSIVE} %again = memref.load %v[%c1] : memref<?xindex>""",
            around="""omp.parallel { %t = memref.alloc() : memref<2xindex>
              %v = memref.cast %t : memref<2xindex> to memref<?xindex>
              LOOP
              memref.dealloc %t : memref<2xindex>
              omp.terminator }""",
        ),
        "'memref.store' may write",
    ),
    **{
        f"in a thread's array, {how}": (in_own_array(*parts), "'memref.store' may write")
        for how, parts in OWN_ARRAYS.items()
    },
    "cleanup": (
        scan_loop(
            before=PLUS
            + """cleanup { ^bb0(%own: i64): func.call @release(%own) : (i64) -> () omp.yield }
              func.func private @release(i64)"""
        ),
        "cleanup region with side effects",
    ),
    "ordered": (with_clause("ordered(0)"), "`ordered` clause"),
    "linear": (
        with_clause("linear(%total = %s : memref<i64>)", arguments=ARGUMENTS + ", %s: i32"),
        "`linear` clause",
    ),
    "allocate": (with_clause("allocate(%n : index -> %total : memref<i64>)"), "`allocate` clause"),
    "firstprivate": (
        with_clause(
            "private(@copy %total -> %mine : memref<i64>)",
            before=PLUS
            + """omp.private {type = firstprivate} @copy : i64 copy {
                 ^bb0(%from: memref<i64>, %to: memref<i64>): omp.yield(%to : memref<i64>) }""",
        ),
        "@copy, which has an init, copy or dealloc region",
    ),
    "tiles": (scan_loop(header="(%i) : index = (%c0) to (%n) step (%c1) tiles(2)"), "has tiles"),
    "i128": (
        scan_loop(
            INCLUSIVE,
            header="(%i) : i128 = (%b) to (%b) step (%b)",
            arguments="%b: i128, %total: memref<i64>",
        ),
        "counts in i128",
    ),
    "byref": (scan_loop().replace("@plus %total", "byref @plus %total"), "`byref`"),
    "undeclared": (scan_loop(before=""), "@plus, which is not an omp.declare_reduction"),
    "wrong type": (scan_loop(before=PLUS.replace("i64", "i32")), "type i32 in memref<i64>"),
    "wrong combiner": (scan_loop(before=PLUS.replace("(%sum : i64)", "")), "its combiner region"),
    "variable twice": (
        scan_loop().replace(
            "-> %x : memref<i64>", "-> %x, @plus %total -> %y : memref<i64>, memref<i64>"
        ),
        "twice",
    ),
    "in single": (
        scan_loop(around="omp.parallel { omp.single { LOOP\n omp.terminator }\n omp.terminator }"),
        "only part of a team",
    ),
    "in pcf.loop": (
        scan_loop(
            around="pcf.loop scope(#pcf_ext.threads) count(%n) execute[%j: index] {"
            "LOOP\n pcf.return }"
        ),
        "only part of a team",
    ),
    "only the simd scans": (
        scan_loop(wrapper=f"omp.wsloop {{ omp.simd {REDUCTION} {{ NEST }} }}"),
        "that its 'omp.wsloop' lacks",
    ),
    "on parallel": (
        scan_loop(
            INPUT,
            wrapper="omp.wsloop { NEST }",
            around=f"omp.parallel {REDUCTION} {{ LOOP\n omp.terminator }}",
        ),
        "move it to the omp.wsloop",
    ),
    "cancel": (
        scan_loop(
            '"omp.cancel"() <{cancel_directive = #omp<cancellationconstructtype loop>}> : () -> ()'
            + INCLUSIVE
        ),
        "involves the whole team",
    ),
    "barrier": (scan_loop("omp.barrier" + INCLUSIVE), "'omp.barrier' involves the whole team"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refused(case):
    text, message = REFUSED[case]
    good = scan_loop(before=PLUS).replace("@scan", "@good").replace("@plus", "@fine")
    module = pcf_xdsl.parse(good + text + good.replace("@good", "@too").replace("@fine", "@ok"))
    before = str(module)
    with pytest.raises(OpError, match=message):
        LowerOMPScanPass().apply(Context(), module)
    assert str(module) == before


@pytest.mark.parametrize(
    "rewrite",
    [
        f"memref.store %c0, %v[%k] : {PAIR}",
        f"linalg.fill ins(%c0 : index) outs(%v : {PAIR})",
        f"scf.for %j = %c0 to %c2 step %c1 {{ memref.store %j, %v[%j] : {PAIR} }}",
    ],
)
def test_the_second_phase_may_read_what_it_has_overwritten(rewrite):
    module = pcf_xdsl.parse(in_own_array(OWN.replace("%t", "%v"), rewrite))
    assert "pcf_ext.scan" in str(pcf_xdsl.lower(module, "lower-omp-scan"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (scan_loop().replace("mod: inscan, ", ""), "not an inscan reduction"),
        (scan_loop("omp.scan"), "exactly one of `inclusive` and `exclusive`"),
        (scan_loop(INCLUSIVE + "exclusive(%x : memref<i64>)"), "exactly one of"),
    ],
    ids=["ordinary reduction", "no clause", "both clauses"],
)
def test_invalid_directive(text, message):
    with pytest.raises(DiagnosticException, match=message):
        pcf_xdsl.parse(text)
