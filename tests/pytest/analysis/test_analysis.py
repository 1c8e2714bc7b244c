"""The answers of each analysis on small modules."""

from itertools import combinations

import pytest
from xdsl.context import Context
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def, traits_def

import pcf_xdsl
from pcf_xdsl.analysis import Analysis, Behavior, Effect, Slot, Storage, is_pure, storage_of
from pcf_xdsl.analysis.flow import values_of
from pcf_xdsl.analysis.symbols import symbol_name
from pcf_xdsl.dialects.pcf_ext import GPUThreadAttr
from pcf_xdsl.support.symbols import find_symbol

R, W, F, K = Effect.READ, Effect.WRITE, Effect.FREE, Effect.KEEP


@irdl_op_definition
class BlurOp(IRDLOperation):
    name = "acme.blur"
    source, dest = operand_def(MemRefType), operand_def(MemRefType)
    result = result_def(MemRefType)
    traits = traits_def(Behavior(reads=("source",), writes=("dest",), views=("dest",)))


class Module:
    """An analysis of `@f`'s body and what follows it, with values and symbols by their names."""

    def __init__(self, body, after=""):
        pcf_xdsl.register(ctx := Context())
        ctx.load_dialect(Dialect("acme", [BlurOp]))
        text = f"""!m = memref<4xindex>
        func.func @f(%x: !m, %y: !m, %c: i1, %i: index) {{
          %a = memref.alloc() : !m
          %b = memref.alloc() : !m
          {body}
          return
        }} {after}"""
        self.analysis = Analysis(pcf_xdsl.parse(text, ctx=ctx, allow_unregistered=True))
        self.aliases, self.calls = self.analysis.aliases, self.analysis.calls
        ops = self.analysis.ops[::-1]
        self._named = {value.name_hint: value for op in ops for value in values_of(op)}
        self._named |= {f"@{symbol_name(op)}": op for op in ops}

    def __getitem__(self, name):
        return self._named[name]


def names(things):
    return sorted(getattr(each, "name_hint", None) or symbol_name(each) for each in things)


GRID = "blocks(%0, %1, %2) in (%3 = %i, %4 = %i, %5 = %i)"
GRID += " threads(%6, %7, %8) in (%9 = %i, %10 = %i, %11 = %i)"
PICK = "func.func private @g(%p: !m, %q: !m) -> !m { return %p : !m }"
PATHS = {
    "view": "%r = memref.cast %a : !m to memref<?xindex>",
    "select": "%r = arith.select %c, %a, %x : !m",
    "if": "%r = scf.if %c -> !m { scf.yield %x : !m } else { scf.yield %a : !m }",
    "for": """%s, %r = scf.for %k = %i to %i step %i iter_args(%p = %a, %q = %x) -> (!m, !m) {
      scf.yield %q, %p : !m, !m }""",
    "while": """%r = scf.while (%p = %x) : (!m) -> !m { scf.condition(%c) %p : !m }
      do { ^bb0(%q: !m): scf.yield %a : !m }""",
    "reduce": """%r = scf.parallel (%k) = (%i) to (%i) step (%i) init (%x) -> !m {
      scf.reduce(%a : !m) { ^bb0(%p: !m, %q: !m): scf.reduce.return %q : !m } }""",
    "alloca_scope": "%r = memref.alloca_scope -> (!m) { memref.alloca_scope.return %a : !m }",
    "branch": "cf.cond_br %c, ^j(%x : !m), ^j(%a : !m)\n^j(%r: !m):",
    "call": "%r = func.call @g(%a, %b) : (!m, !m) -> !m",
    "tied": """%r = pcf.generic scope(#pcf.sequential) execute(%ref = %a)[]
      : (!pcf.sref<4xindex, #pcf.sequential>) -> (!m) { pcf.return }""",
    "trait": '%r = "acme.blur"(%b, %a) : (!m, !m) -> !m',
}


@pytest.mark.parametrize("path", PATHS)
def test_a_buffer_is_followed_and_another_is_not(path):
    m = Module(PATHS[path], PICK)
    assert m["r"] in m.aliases.views(m["a"])
    assert m["a"] in m.aliases.origins(m["r"])
    assert m.aliases.may_alias(m["r"], m["a"])
    assert m["r"] not in m.aliases.views(m["b"])
    assert not m.aliases.may_alias(m["r"], m["b"])
    assert not m.aliases.escapes(m["a"])


@pytest.mark.parametrize(
    ("body", "effect"),
    [
        ("%v = memref.load %a[%i] : !m", R),
        ("memref.copy %b, %a : !m to !m", W),
        ("linalg.add ins(%a, %a : !m, !m) outs(%b : !m)", R),
        ("linalg.add ins(%b, %b : !m, !m) outs(%a : !m)", R | W),
        ("%s = memref.alloca() : memref<!m>\nmemref.store %a, %s[] : memref<!m>", K),
        ("%p = memref.extract_aligned_pointer_as_index %a : !m -> index", K),
        ("func.call @outer(%a) : (!m) -> ()", F),
        ("func.call @external(%a) : (!m) -> ()", R | W),
        ('"acme.mystery"(%a) : (!m) -> ()', R | W | F | K),
        ('"acme.later"() ({ %v = memref.load %a[%i] : !m }) : () -> ()', R | K),
        (f"gpu.launch {GRID} {{ %v = memref.load %a[%i] : !m\ngpu.terminator }}", R | K),
        ("omp.parallel { %v = memref.load %a[%i] : !m\nomp.terminator }", R),
    ],
)
def test_what_may_happen_to_a_buffer(body, effect):
    callees = """func.func private @external(!m)
    func.func @outer(%p: !m) { func.call @inner(%p) : (!m) -> () return }
    func.func @inner(%q: !m) { memref.dealloc %q : !m return }"""
    m = Module(body, callees)
    assert m.aliases.effect_on(m["a"]) == effect
    assert (m.aliases.writer(m["a"]) is None) == (effect == R)


def test_memory_from_elsewhere_may_be_only_what_escaped():
    m = Module(
        """%s = memref.alloca() : memref<!m>
        memref.store %a, %s[] : memref<!m>
        %r = memref.load %s[] : memref<!m>
        memref.dealloc %r : !m
        %g = memref.get_global @one : !m
        %h = memref.get_global @one : !m
        %k = memref.get_global @two : !m""",
        "memref.global @one : !m = dense<0>\nmemref.global @two : !m = dense<0>",
    )
    pairs = "ra", "xy", "xg", "gh", "rb", "xb", "gk", "ab"
    assert [m.aliases.may_alias(m[a], m[b]) for a, b in pairs] == [True] * 4 + [False] * 4
    assert [storage_of(m[name]) for name in "asgr"] == [*Storage, None]
    assert m.aliases.freer(m["a"]).name == "memref.dealloc"
    assert m.aliases.freer(m["b"]) is None


def test_a_returned_allocation_is_no_argument_unless_a_caller_keeps_it():
    m = Module(
        """%s = memref.alloca() : memref<!m>
        %r = func.call @kept() : () -> !m
        memref.store %r, %s[] : memref<!m>
        %back = memref.load %s[] : memref<!m>""",
        """func.func @kept() -> !m { %k = memref.alloc() : !m return %k : !m }
        func.func @plain(%p: !m) -> !m { %q = memref.alloc() : !m return %q : !m }""",
    )
    assert m.aliases.may_alias(m["r"], m["back"])
    assert not m.aliases.may_alias(m["p"], m["q"])


def test_a_value_with_many_origins_may_alias_anything():
    chain = "".join(
        f"%n{k} = memref.alloc() : !m\n%r{k + 1} = arith.select %c, %r{k}, %n{k} : !m\n"
        for k in range(40)
    )
    m = Module(f"%r0 = memref.alloc() : !m\n{chain}")
    assert not m.aliases.may_alias(m["r3"], m["a"])
    assert all(m.aliases.may_alias(m["r40"], m[f"n{k}"]) for k in range(40))


def test_flow_goes_through_signatures():
    m = Module(PATHS["call"], PICK)
    call, flow = m["r"].op, m.analysis.flow
    assert flow.targets(call) == {n: [Slot(m["@g"], False, n)] for n in (0, 1)}
    assert flow.targets(m["@g"].body.block.last_op) == {0: [Slot(m["@g"], True, 0)]}


def test_only_blocks_that_reach_themselves_are_on_a_cycle():
    m = Module("""cf.br ^before
      ^before: cf.br ^head
      ^head: cf.cond_br %c, ^latch, ^between
      ^latch: cf.br ^head
      ^between: cf.br ^spin
      ^spin: cf.cond_br %c, ^spin, ^after
      ^after:""")
    found = [m.analysis.flow.is_on_cycle(block) for block in m["@f"].body.blocks]
    assert found == [False, False, True, True, False, True, False]


def test_the_reference_to_a_tensor_result_is_memory_of_its_own():
    t, ref = "tensor<4xindex>", "!pcf.sref<4xindex, #pcf.sequential>"
    m = Module(f"""%t = bufferization.to_tensor %x : !m to {t}
      %r:4 = pcf.generic scope(#pcf.sequential) execute(%p = %t, %q = %t, %new, %tied = %x)[]
          : ({ref}, {ref}, {ref}, {ref}) -> ({t}, {t}, {t}, !m) {{
        %either = arith.select %c, %p, %new : {ref}
        pcf.return
      }}""")
    names = "p", "q", "new", "tied", "either", "x"
    pairs = {(a, b) for a, b in combinations(names, 2) if m.aliases.may_alias(m[a], m[b])}
    assert pairs == {("p", "either"), ("new", "either"), ("tied", "x")}


CALLERS = """
llvm.func @leaf() { llvm.return }
llvm.func @taken() { llvm.call @leaf() : () -> () llvm.return }
llvm.func @taker() { %p = llvm.mlir.addressof @taken : !llvm.ptr llvm.return }
llvm.func @indirect(%to: !llvm.ptr) { llvm.call %to() : !llvm.ptr, () -> () llvm.return }
func.func @ping() { func.call @pong() : () -> () return }
func.func @pong() { func.call @ping() : () -> () llvm.call @leaf() : () -> () return }
func.func @self() { func.call @self() : () -> () func.call @ping() : () -> () return }"""


def test_calls():
    m = Module("", CALLERS)
    calls = m.calls
    for caller in ("@taker", "@indirect"):
        assert names(calls.reached_from(m[caller].is_ancestor)) == ["leaf", "taken"]
    assert names(filter(calls.is_recursive, calls.functions)) == ["ping", "pong", "self"]
    order = [names(group) for group in calls.callees_first]
    assert order.index(["leaf"]) < order.index(["ping", "pong"]) < order.index(["self"])
    assert sum(map(len, order)) == len(calls.functions)


def test_effects_include_regions_and_callees():
    m = Module(
        """%r = scf.if %c -> index {
          %v = func.call @ping(%a) : (!m) -> index
          scf.yield %v : index
        } else { scf.yield %i : index }
        %s = scf.execute_region -> index { scf.yield %i : index }
        %t = "acme.mystery"() : () -> index
        %flag = memref.alloc() : memref<i1>
        %u = memref.atomic_rmw ori %c, %flag[] : (i1, memref<i1>) -> i1""",
        """func.func @ping(%p: !m) -> index { %w = func.call @pong(%p) : (!m) -> index
          return %w : index }
        func.func @pong(%q: !m) -> index { %z = func.call @ping(%q) : (!m) -> index
          %l = memref.load %q[%z] : !m
          return %l : index }""",
    )
    effects = m.analysis.effects
    expected = [R, Effect.NONE, Effect.ANY, R | W | Effect.WAIT]
    assert [effects.of(m[name].op) for name in "rstu"] == expected
    assert [is_pure(m[name].op) for name in "rstu"] == [False, True, False, False]
    assert effects.may_access(m["u"].op, m["flag"], W, m.aliases)
    assert not effects.may_access(m["u"].op, m["b"], W, m.aliases)


def test_a_buffer_dies_after_the_last_use_of_any_view():
    m = Module(f"""{PATHS["select"]}
    %last = scf.execute_region -> index {{ %v = memref.load %r[%i] : !m scf.yield %v : index }}
    %after = arith.addi %i, %i : index
    "acme.mystery"(%b) : (!m) -> ()""")
    lifetimes, block = m.analysis.lifetimes, m["a"].op.parent
    ends = [lifetimes.last_uses(view)[block] for view in m.aliases.views(m["a"])]
    assert max(ends, key=lifetimes.position) is m["last"].op


def test_values_that_differ_between_workers():
    m = Module(
        """pcf.generic scope(#pcf_ext.gpu_thread) execute[%id: index, %n: index] {
          %same = arith.addi %n, %i : index
          %shared = memref.load %x[%same] : !m
          %mine = memref.load %x[%id] : !m
          %first = arith.cmpi eq, %id, %i : index
          %chosen = scf.if %first -> index { scf.yield %i : index } else { scf.yield %n : index }
          %back = func.call @g(%id) : (index) -> index
          pcf.return
        }""",
        "func.func private @g(%given: index) -> index { return %given : index }",
    )
    varying = m.analysis.varying(GPUThreadAttr())
    assert names(varying) == ["back", "chosen", "first", "given", "id", "mine"]


def test_a_name_means_the_nearest_symbol_even_after_changes():
    inner = "module @inner { func.func private @g(i1) func.func private @h() }"
    m = Module("", f"func.func private @g() {inner}")
    symbols, block = m.analysis.symbols, m.analysis.root.body.block
    outer = symbols.lookup(m["a"].op, "g")
    assert outer.parent is block
    assert symbols.lookup(m["@h"], "g").parent is m["@h"].parent
    assert symbols.lookup(m["@h"], "f") is m["@f"]
    assert find_symbol(block, "g") is outer
    block.erase_op(outer)
    assert find_symbol(block, "g") is None
