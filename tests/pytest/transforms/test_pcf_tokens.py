"""pcf-resolve-tokens, with a sync scope from outside the package."""

import pytest
from pcf_programs import CONSTANTS, assert_refused, lowered
from sync_scopes import Counted
from xdsl.context import Context
from xdsl.dialects import printf
from xdsl.interpreter import InterpreterFunctions, impl, register_impls
from xdsl.ir import Dialect

import pcf_xdsl


def write(ref):
    return f"func.call @write({ref}, %c0) : (!ref, index) -> ()"


@pytest.mark.parametrize(
    "handing_on",
    [
        "%x = arith.select %false, %b, %a : !ref",
        "%n, %x = func.call @second(%b, %a) : (!ref, !ref) -> (index, !ref)",
        "%n, %x = util.optimization_barrier %c0, %a : index, !ref",
        "%x = scf.if %false -> (!ref) { scf.yield %b : !ref } else { scf.yield %a : !ref }",
        """%x, %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%p = %b, %q = %a) -> (!ref, !ref) {
          scf.yield %q, %p : !ref, !ref
        }""",
        """%x = scf.while (%p = %b, %q = %a) : (!ref, !ref) -> !ref {
          scf.condition(%false) %q : !ref
        } do {
        ^again(%r: !ref):
          scf.yield %r, %r : !ref, !ref
        }""",
        """cf.cond_br %false, ^join(%b, %c0 : !ref, index), ^pick(%a : !ref)
        ^pick(%y: !ref):
          cf.switch %key : i8, [
            default: ^join(%b, %c0 : !ref, index),
            1: ^join(%b, %c0 : !ref, index),
            2: ^join(%y, %c1 : !ref, index)]
        ^join(%x: !ref, %n: index):""",
    ],
)
def test_tokens_travel_with_their_reference(handing_on):
    """%x is %a, so the writes to %a, %x, %b and %x count 1, 2, 1 and 3."""
    ctx = Context()
    pcf_xdsl.register(ctx)
    ctx.load_dialect(Dialect("audit", [], [Counted]))
    text = f"""
    !ref = !pcf.sref<1xi64, #pcf.sequential, #audit.counted>
    func.func private @write(%ref: !ref {{my.note}}, %at: index) {{
      %cell = arith.constant dense<1> : vector<1xi64>
      pcf.write_slice %cell into %ref[%at] [1] [1] : vector<1xi64> into !ref
      return
    }}
    func.func private @second(%a: !ref, %b: !ref) -> (index, !ref) {{
      %c0 = arith.constant 0 : index
      return %c0, %b : index, !ref
    }}
    func.func @main() {{
      {CONSTANTS}
      %false = arith.constant false
      %key = arith.constant 2 : i8
      pcf.generic scope(#pcf.sequential) initialize {{
        %new = pcf.alloc() : !ref
        pcf.yield %new : !ref
      }} -> (%a: !ref) execute[] {{
        %b = pcf.alloc() : !ref
        {handing_on}
        {" ".join(map(write, ["%a", "%x", "%b", "%x"]))}
        pcf.return
      }}
      return
    }}"""
    module = pcf_xdsl.parse(text, ctx=ctx)
    resolved = pcf_xdsl.lower(module, "pcf-resolve-tokens,verify-cfg", ctx=ctx)
    assert "audit" not in str(resolved)
    for level in resolved, pcf_xdsl.lower(module, "lower-pcf,verify-cfg", ctx=ctx):
        printed = Printed()
        pcf_xdsl.run(level, functions=[printed])
        assert printed.counts == [1, 2, 1, 3]


@register_impls
class Printed(InterpreterFunctions):
    def __init__(self):
        self.counts = []

    @impl(printf.PrintIntOp)
    def print_int(self, interpreter, op, args):
        self.counts.append(args[0].value.data)
        return ()


@pytest.mark.parametrize(
    ("scope", "sync"),
    [
        ("#iree_gpu.subgroup_scope", True),
        ("#pcf_ext.threads<2>", True),
        ("#pcf.sequential", False),
        ("#pcf_ext.threads<1>", False),
    ],
)
def test_references_that_sync_on_return_ask_several_workers_for_a_barrier(scope, sync):
    text = f"""func.func @f(%m: memref<4xi64>) {{
      %r = pcf.generic scope({scope}) execute(%ref = %m)[]
        : (!pcf.sref<4xi64, sync({scope})>) -> (memref<4xi64>) {{ pcf.return }}
      return
    }}"""
    (op,) = (op for op in lowered(text, "pcf-resolve-tokens").walk() if op.name == "pcf.generic")
    assert op.sync is sync
    assert not op.refs[0].type.has_sync_scope


def test_a_sync_scope_with_no_meaning_is_refused():
    text = 'func.func private @f(!pcf.sref<4xi64, #pcf.sequential, "fence">)'
    assert_refused(text, "pcf-resolve-tokens", "whose sync scope has no known meaning")
