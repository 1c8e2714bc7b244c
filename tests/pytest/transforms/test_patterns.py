"""Under xDSL's own walker, the public patterns of a pass give that pass's result."""

from collections import Counter
from importlib import import_module

import pytest
import random_pcf
import random_scf
from omp_programs import scan_loop
from random_teams import SCOPES, Team
from sync_scopes import Counted
from xdsl.context import Context
from xdsl.dialects.builtin import UnknownLoc
from xdsl.ir import Dialect
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriteWalker, RewritePattern

import pcf_xdsl
from pcf_xdsl.dialects.pcf_ext import ThreadsAttr
from pcf_xdsl.registry import PASSES
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.transforms.convert_forall_to_pcf import ConvertForall, ConvertParallel
from pcf_xdsl.transforms.lower_scan import LowerScan, lower_scans

TOKENS = """!ref = !pcf.sref<4xi64, #pcf.sequential, #audit.counted>
func.func private @write(%to: !ref, %v: vector<1xi64>) -> !ref {
  pcf.write_slice %v into %to[0] [1] [1] : vector<1xi64> into !ref
  return %to : !ref
}
!synced = !pcf.sref<4xi64, sync(#pcf_ext.gpu_thread)>
func.func @f(%c: i1, %v: vector<1xi64>, %m: memref<4xi64>) {
  %a = pcf.alloc() : !ref
  %b = func.call @write(%a, %v) : (!ref, vector<1xi64>) -> !ref
  %r = pcf.generic scope(#pcf_ext.gpu_thread) execute(%s = %m)[] : (!synced) -> (memref<4xi64>) {
    pcf.br.cond_return %c ^next(%s, %b : !synced, !ref)
  ^next(%t: !synced, %u: !ref):
    pcf.write_slice %v into %t[0] [1] [1] : vector<1xi64> into !synced
    pcf.write_slice %v into %u[0] [1] [1] : vector<1xi64> into !ref
    pcf.return
  }
  return
}"""
NESTED_FORALLS = """func.func @f(%n: index) {
  scf.forall (%i) = (1) to (%n) step (2) { scf.forall (%j, %k) in (%i, 3) {} }
  scf.parallel (%i) = (%n) to (%n) step (%n) { scf.forall (%j) in (%i) {} }
  %sum = scf.parallel (%i) = (%n) to (%n) step (%n) init (%n) -> index {
    scf.reduce(%i : index) {
    ^bb0(%a: index, %b: index):
      %c = arith.addi %a, %b : index
      scf.reduce.return %c : index
    }
  }
  return
}"""
# Options, and parts of other patterns.
NOT_IN_THE_PASS = {"ForallToFor", "LowerSCF"}


def parse(text):
    pcf_xdsl.register(ctx := Context())
    ctx.load_dialect(Dialect("audit", [], [Counted]))
    return ctx, pcf_xdsl.parse(text, ctx=ctx)


def patterns_of(name):
    home = import_module(PASSES[name]().__module__)
    public = [getattr(home, each) for each in home.__all__ if each not in NOT_IN_THE_PASS]
    return [
        each() for each in public if isinstance(each, type) and issubclass(each, RewritePattern)
    ]


def assert_same(module, apply_pass, patterns, **order):
    """Returns the lowered module, or None if both ways refuse it."""
    by_pass, by_patterns = module.clone(), module.clone()
    walker = PatternRewriteWalker(GreedyRewritePatternApplier(patterns, dce_enabled=False), **order)
    try:
        apply_pass(by_pass)
    except OpError as error:
        with pytest.raises(OpError, match=error.problem[:30]):
            walker.rewrite_module(by_patterns)
        return None
    walker.rewrite_module(by_patterns)
    assert canonical(by_patterns) == canonical(by_pass)
    assert unlocated(by_patterns) <= unlocated(by_pass)
    return by_pass


def canonical(module):
    """The functions, whatever the order in which they were declared."""
    for op in module.walk():
        for value in (*op.results, *(a for r in op.regions for b in r.blocks for a in b.args)):
            value.name_hint = None
    return sorted(str(op) for op in module.ops)


def unlocated(module):
    return {op.name for op in module.walk() if isinstance(op.location, UnknownLoc)}


def through(text, *names, **order):
    ctx, module = parse(text)
    for name in names:
        apply = PASSES[name]()().apply
        if module is not None:
            module = assert_same(module, lambda m, f=apply: f(ctx, m), patterns_of(name), **order)
    return module


LOWERING = "convert-sref-to-memref", "lower-structural-pcf"


@pytest.mark.parametrize("scope", SCOPES)
def test_teams(scope):
    lowered = [through(Team(seed, scope).text, *LOWERING) for seed in range(6)]
    assert sum(module is not None for module in lowered) >= 3


@pytest.mark.parametrize("nest", random_pcf.NESTS)
def test_nests_of_scopes(nest):
    text = random_pcf.random_program(1, nest).text
    assert through(text, "pcf-resolve-tokens", *LOWERING)
    assert through(text, "convert-sref-to-memref")


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("name", ["pcf-resolve-tokens", "convert-sref-to-memref"])
def test_tokens(name, reverse):
    text = str(through(TOKENS, name, walk_reverse=reverse))
    assert "sync true" in text
    assert text.count("printf.print_int") == 2


def test_a_refusal_that_needs_the_whole_module():
    text = """func.func private @make() {
      %r = pcf.alloc() : !pcf.sref<4xi8, #pcf_ext.threads>
      return
    }
    func.func @f() {
      pcf.generic scope(#pcf_ext.threads) execute[] { func.call @make() : () -> () pcf.return }
      return
    }"""
    assert through(text, "convert-sref-to-memref") is None


def test_scans():
    ctx, _ = parse("module {}")
    module = through(scan_loop(), "lower-omp-scan")
    assert "omp.declare_reduction" not in str(module)
    assert "pcf_ext.scan" not in str(
        assert_same(module, lambda m: lower_scans(ctx, m), [LowerScan()])
    )


@pytest.mark.parametrize("inner_first", [False, True])
def test_foralls(inner_first):
    ctx, module = parse(NESTED_FORALLS)
    convert = PASSES["convert-forall-to-pcf"]()(scope="#pcf_ext.threads")
    patterns = [ConvertForall(ThreadsAttr(), after_parallel=True), ConvertParallel(ThreadsAttr())]
    order = {"walk_regions_first": inner_first}
    text = str(assert_same(module, lambda m: convert.apply(ctx, m), patterns, **order))
    assert text.index("#pcf_ext.threads") < text.index("#pcf.sequential")


@pytest.mark.parametrize("seed", range(3))
def test_scf(seed):
    """An inner op that comes first is wrapped in a region, which costs a jump or two."""
    text, value = random_scf.random_case(seed, depth=2)
    _, module = parse(text)
    by_pass = pcf_xdsl.lower(module, "lower-scf-to-cf")
    applier = GreedyRewritePatternApplier(patterns_of("lower-scf-to-cf"), dce_enabled=False)
    PatternRewriteWalker(applier).rewrite_module(module)
    ours, theirs = (Counter(op.name for op in m.walk()) for m in (module, by_pass))
    assert {*(ours - theirs), *(theirs - ours)} <= {"cf.br"}
    assert pcf_xdsl.run(module) == value
