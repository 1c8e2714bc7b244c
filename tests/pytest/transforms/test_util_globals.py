"""lower-util-globals: models with weights, state and initializers, at every level."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from peers import tool
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl

MODEL = """
!v = tensor<2xf32>
util.global private @w = dense<[1.0, 2.0]> : !v
util.global private mutable @sum = dense<0.0> : !v
util.global private mutable @calls : i32
util.global private mutable @starts = -1 : index
util.global private @scale = 0.5 : f32
util.global private @offset : f32
util.global private @square : tensor<?xf32>
func.func @initialize_0(%x: !v) -> !v {
  %r = arith.mulf %x, %x : !v
  return %r : !v
}
util.initializer {
  %w = util.global.load @w : !v
  %square = func.call @initialize_0(%w) : (!v) -> !v
  util.global.store %square, @square : !v
  util.return
}
util.initializer {
  %c1 = arith.constant 1 : index
  %square = util.global.load @square : tensor<?xf32>
  %last = tensor.extract %square[%c1] : tensor<?xf32>
  %scale = util.global.load @scale : f32
  %offset = arith.mulf %last, %scale : f32
  util.global.store %offset, @offset : f32
  %old = util.global.load @starts : index
  %new = arith.addi %old, %c1 : index
  util.global.store %new, @starts : index
  util.return
}
util.func @step(%x: !v) -> (!v, i32) {
  %address = util.global.address @sum : !util.ptr<!v>
  %old = util.global.load.indirect %address : !util.ptr<!v> -> !v
  %square = util.global.load immutable @square : !v
  %scaled = arith.mulf %x, %square : !v
  %new = arith.addf %old, %scaled : !v
  util.global.store.indirect %new, %address : !v -> !util.ptr<!v>
  %one = arith.constant 1 : i32
  %calls = util.global.load @calls : i32
  %more = arith.addi %calls, %one : i32
  util.global.store %more, @calls : i32
  util.return %old, %more : !v, i32
}
util.func @twice(%x: !v) -> (!v, i32) {
  %a:2 = util.call @step(%x) : (!v) -> (!v, i32)
  %b:2 = util.call @step(%x) : (!v) -> (!v, i32)
  util.return %b#0, %b#1 : !v, i32
}
util.func private @facts() -> (f32, index) {
  %offset = util.global.load @offset : f32
  %starts = util.global.load @starts : index
  util.return %offset, %starts : f32, index
}
"""
X = np.float32([3, 5])


@pytest.mark.parametrize("passes", [(), ("lower-util-globals",), ("pcf-bufferize",)])
def test_a_model_means_the_same_at_each_level(passes):
    model = pcf_xdsl.parse(MODEL)
    module = pcf_xdsl.parse(str(pcf_xdsl.lower(model, *passes) if passes else model))
    assert ("util.global" in str(module)) == (not passes)
    before, calls = pcf_xdsl.run(module, "twice", X)
    assert (before.tolist(), calls) == ([3, 20], 2)
    assert pcf_xdsl.run(module, "facts") == (2.0, 0)


def test_native_state_lasts_from_call_to_call():
    step = pcf_xdsl.jit(pcf_xdsl.parse(MODEL), "step")
    results = [step(X) for _ in range(3)]
    assert [(a.tolist(), n) for a, n in results] == [([0, 0], 1), ([3, 20], 2), ([6, 40], 3)]


def test_initializers_run_once_however_many_threads_call():
    facts = pcf_xdsl.jit(pcf_xdsl.parse(MODEL), "facts")
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: facts(), range(8))) == {(2.0, 0)}


def test_iree_reads_addresses_as_we_print_them():
    text = str(pcf_xdsl.parse(MODEL.replace("tensor<?xf32>", "!v")))
    generic = tool("iree-opt", "--mlir-print-op-generic", stdin=text)
    assert pcf_xdsl.run(pcf_xdsl.parse(generic), "twice", X)[1] == 2


CHOICE = """util.global @a = 1 : i32 util.global @b = 2 : i32
util.func @main(%c: i1) -> i32 {{ {} util.return %r : i32 }}"""
BY_ADDRESS = """%a = util.global.address @a : !util.ptr<i32>
  %b = util.global.address @b : !util.ptr<i32>
  %p = arith.select %c, %a, %b : !util.ptr<i32>
  %r = util.global.load.indirect %p : !util.ptr<i32> -> i32"""
BY_NAME = """%a = util.global.load @a : i32 %b = util.global.load @b : i32
  %r = arith.select %c, %a, %b : i32"""
SHARED = """util.global @a = 1 : i32 util.global @b : i32
util.func {} @get() -> i32 {{ %r = util.global.load @a : i32 util.return %r : i32 }}
util.initializer {{ %r = util.call @get() : () -> i32 util.global.store %r, @b : i32 util.return }}
util.func @main(%c: i1) -> i32 {{
  %a = util.call @get() : () -> i32 %b = util.global.load @b : i32
  %r = arith.addi %a, %b : i32 util.return %r : i32
}}"""


@pytest.mark.parametrize(
    ("refused", "advice", "mended"),
    [
        (CHOICE.format(BY_ADDRESS), "select among the values", CHOICE.format(BY_NAME)),
        (SHARED.format("public"), "make it private", SHARED.format("private")),
    ],
    ids=["address", "callee"],
)
def test_the_advice_works(refused, advice, mended):
    module = pcf_xdsl.parse(refused)
    assert pcf_xdsl.run(module, "main", False) == 2
    with pytest.raises(DiagnosticException, match=advice):
        pcf_xdsl.lower(module, "lower-util-globals")
    lowered = pcf_xdsl.lower(pcf_xdsl.parse(mended), "lower-util-globals")
    assert pcf_xdsl.run(lowered, "main", False) == 2


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        (": !hal.buffer", "no memref can"),
        (": tensor<?xi32>", "static shape"),
        ('= #flow.parameter.named<"a"::"b"> : tensor<i32>', "not in this file"),
    ],
)
def test_what_no_memref_holds_is_refused(declaration, message):
    with pytest.raises(DiagnosticException, match=message):
        pcf_xdsl.lower(pcf_xdsl.parse(f"util.global @g {declaration}"), "lower-util-globals")
