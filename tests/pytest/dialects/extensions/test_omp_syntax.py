"""MLIR's custom syntax for the omp ops around a scan."""

import peers
import pytest
from xdsl.context import Context
from xdsl.dialects import get_all_dialects, omp
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError

import pcf_xdsl

DECLARATIONS = """
omp.declare_reduction @plus : i64 init {
^bb0(%unused: i64):
  omp.yield(%unused : i64)
} combiner {
^bb0(%l: i64, %r: i64):
  omp.yield(%l : i64)
}
omp.private {type = private} @own : i32
func.func private @copy(!llvm.ptr, !llvm.ptr)
"""
NEST = "omp.loop_nest (%i) : i64 = (%n) to (%n) step (%n) { omp.yield }"

# What xDSL's own classes can hold.
STOCK = f"""
omp.parallel proc_bind(close) if(%b) num_threads(%t : i32) allocate(%t : i32 -> %p : !llvm.ptr)
    private(@own %p -> %a : !llvm.ptr)
    reduction(mod: task, @plus %p -> %r, byref @plus %q -> %s : !llvm.ptr, !llvm.ptr) {{
  omp.barrier {{a}}
  omp.terminator {{b}}
}} {{c}}
omp.wsloop linear(%p = %t : !llvm.ptr) nowait order(reproducible:concurrent)
    schedule(dynamic = %t : i32, monotonic, simd) {{
  omp.loop_nest (%i, %j) : i64 = (%n, %n) to (%n, %n) inclusive step (%n, %n) collapse(2) {{
    omp.yield
  }}
}} {{linear_var_types = [i32]}}
omp.wsloop ordered(0) schedule(static, simd) {{ {NEST} }}
omp.wsloop schedule(auto) order(concurrent) {{
  omp.simd simdlen(4) safelen(8) if(%b) nontemporal(%p : !llvm.ptr)
      aligned(%p : !llvm.ptr -> 32 : i64, %q : !llvm.ptr -> 8 : i64) {{ {NEST} }} {{omp.composite}}
}} {{omp.composite}}
omp.single copyprivate(%p -> @copy : !llvm.ptr) private(@own %p -> %a : !llvm.ptr) {{
  omp.terminator
}}
omp.single nowait {{ omp.terminator }}
omp.master {{ omp.terminator }}
omp.masked filter(%t : i32) {{ omp.terminator }}
"""

BEYOND_STOCK = """
omp.parallel private(@own %p -> %a : !llvm.ptr) private_barrier { omp.terminator }
omp.wsloop schedule(guided = %t : i32) { NEST }
omp.wsloop schedule(runtime) { NEST }
omp.wsloop reduction(mod: inscan, @plus %p -> %r, @plus %q -> %s : !llvm.ptr, !llvm.ptr) {
  omp.loop_nest (%i, %j) : i64 = (%n, %n) to (%n, %n) step (%n, %n) tiles(2, 3) {
    omp.scan exclusive(%r, %s : !llvm.ptr, !llvm.ptr) {x}
    omp.critical(@lock) { omp.terminator }
    omp.critical { omp.terminator }
    cf.br ^end
  ^end:
    omp.yield
  }
}
""".replace("NEST", NEST)
MORE_DECLARATIONS = """
omp.declare_reduction @in_place : !llvm.ptr attributes {byref_element_type = i64} alloc {
^bb0(%mold: !llvm.ptr):
  omp.yield(%mold : !llvm.ptr)
} init {
^bb0(%mold: !llvm.ptr, %new: !llvm.ptr):
  omp.yield(%new : !llvm.ptr)
} combiner {
^bb0(%l: !llvm.ptr, %r: !llvm.ptr):
  omp.yield(%l : !llvm.ptr)
} cleanup {
^bb0(%own: !llvm.ptr):
  omp.yield
}
omp.critical.declare @lock hint(uncontended, speculative)
omp.critical.declare @plain
"""


def in_function(body):
    arguments = "%n: i64, %p: !llvm.ptr, %q: !llvm.ptr, %b: i1, %t: i32"
    return f"{DECLARATIONS} func.func @f({arguments}) {{ {body}\n func.return }}"


@pytest.mark.parametrize(
    "text",
    [in_function(STOCK), MORE_DECLARATIONS + in_function(BEYOND_STOCK)],
    ids=["stock", "beyond"],
)
class TestRoundTrip:
    def test_through_our_printer_and_a_clone(self, text):
        module = pcf_xdsl.parse(text)
        assert pcf_xdsl.parse(str(module)).is_structurally_equivalent(module)
        module.clone().verify()

    def test_mlir_sees_the_same_ir(self, text):
        def generic(source):
            return peers.tool("mlir-opt-22", "--mlir-print-op-generic", stdin=source)

        reference = generic(text)
        for source in (text, reference, peers.tool("mlir-opt-22", stdin=text)):
            assert generic(str(pcf_xdsl.parse(source))) == reference


def test_stock_xdsl_gives_the_same_classes_and_text():
    module = pcf_xdsl.parse(in_function(STOCK))
    stock = Context()
    for name, factory in get_all_dialects().items():
        stock.register_dialect(name, factory)
    assert str(Parser(stock, str(module)).parse_module()) == str(module)
    assert all(type(op) in omp.OMP.operations for op in module.walk() if "omp." in op.name)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("omp.single nowait nowait { omp.terminator }", "only once"),
        ("omp.parallel reduction(@plus %p -> %r : i1, i1) {}", "expected 1 types"),
        (NEST.replace("to (%n)", "to (%n, %n)"), "expected 1 values"),
        (f"omp.wsloop ordered({2**64}) {{ {NEST} }}", "fits in 64 bits"),
        ("omp.parallel num_threads(%n : i32) { omp.terminator }", "i32"),
    ],
)
def test_bad_syntax(body, message):
    ctx = Context()
    pcf_xdsl.register(ctx)
    with pytest.raises(ParseError, match=message):
        Parser(ctx, in_function(body)).parse_module()
