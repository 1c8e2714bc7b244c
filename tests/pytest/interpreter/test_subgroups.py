"""Exchanges between the lanes of a subgroup, and across a workgroup."""

import numpy as np
import pytest
from interpreting import generic, program

import pcf_xdsl
from pcf_xdsl.interpreter import BarrierDivergence, Race

WORKERS = {"gpu_thread": 16, "subgroup_scope": 2, "lane_scope": 8}
NUMBERS = "\n".join(f"%n{n} = arith.constant {n} : i32" for n in range(9))


def on_threads(body):
    return f"%id = gpu.thread_id x\n{body}"


def on_lanes(body):
    place = "%first = arith.muli %group, %lanes : index\n%id = arith.addi %first, %lane : index\n"
    lanes = generic("iree_gpu.lane_scope", place + body, ids="%lane: index, %lanes: index")
    return generic("iree_gpu.subgroup_scope", lanes, ids="%group: index, %groups: index")


def run(on_workers, text, seed=None):
    """What each of two subgroups of eight gets as `%r`, where `%x` is its number."""
    body = f"""%x = arith.index_cast %id : index to i32
    {text}
    memref.store %r, %out[%id] : memref<16xi32>"""
    out = np.zeros(16, np.int32)
    module = program(f"{NUMBERS}\n{on_workers(body)}", "%out: memref<16xi32>")
    pcf_xdsl.run(module, "main", out, workers=WORKERS, seed=seed)
    return out.tolist()


def or_minus_one(text):
    return f"""%v, %valid = {text} : i32
    %none = arith.constant -1 : i32
    %r = arith.select %valid, %v, %none : i32"""


def in_both(lanes):
    return [*lanes, *(lane if lane < 0 else lane + 8 for lane in lanes)]


CASES = {
    or_minus_one("gpu.shuffle xor %x, %n1, %n8"): in_both([1, 0, 3, 2, 5, 4, 7, 6]),
    or_minus_one("gpu.shuffle up %x, %n2, %n8"): in_both([-1, -1, 0, 1, 2, 3, 4, 5]),
    or_minus_one("gpu.shuffle down %x, %n1, %n4"): in_both([1, 2, 3, -1, -1, -1, -1, -1]),
    or_minus_one("gpu.shuffle idx %x, %n5, %n8"): in_both([5] * 8),
    or_minus_one("gpu.rotate %x, 3, 8"): in_both([3, 4, 5, 6, 7, 0, 1, 2]),
    "%r = gpu.subgroup_broadcast %x, specific_lane %n2 : i32": in_both([2] * 8),
    "%r = gpu.subgroup_broadcast %x, first_active_lane : i32": in_both([0] * 8),
    "%r = gpu.subgroup_reduce add %x : (i32) -> i32": [28] * 8 + [92] * 8,
    "%r = gpu.subgroup_reduce maxsi %x cluster(size = 2, stride = 2) : (i32) -> i32": in_both(
        [2, 3, 2, 3, 6, 7, 6, 7]
    ),
    """%pair = vector.from_elements %n1, %x : vector<2xi32>
    %least = gpu.subgroup_reduce minui %pair cluster(size = 4) : (vector<2xi32>) -> vector<2xi32>
    %r = vector.extract %least[1] : i32 from vector<2xi32>""": in_both([0] * 4 + [4] * 4),
    "%r = gpu.all_reduce add %x uniform {} : (i32) -> i32": [120] * 16,
    """%r = gpu.all_reduce %x {
    ^bb0(%a: i32, %b: i32):
      %or = arith.ori %a, %b : i32
      gpu.yield %or : i32
    } : (i32) -> i32""": [15] * 16,
    """%r = scf.for %i = %c0 to %c3 step %c1 iter_args(%sum = %x) -> i32 {
      %power = arith.index_cast %i : index to i32
      %offset = arith.shli %n1, %power : i32
      %other, %valid = gpu.shuffle xor %sum, %offset, %n8 : i32
      %next = arith.addi %sum, %other : i32
      scf.yield %next : i32
    }""": [28] * 8 + [92] * 8,
}


@pytest.mark.parametrize(("on_workers", "seed"), [(on_threads, None), (on_lanes, 1)])
@pytest.mark.parametrize("text", CASES)
def test_each_lane_gets_its_value(on_workers, seed, text):
    assert run(on_workers, text, seed) == CASES[text]


def in_branch(count, text):
    return f"""%low = arith.cmpi ult, %id, %c{count} : index
    %r = scf.if %low -> i32 {{ {text} scf.yield %v : i32 }} else {{ scf.yield %n0 : i32 }}"""


@pytest.mark.parametrize("on_workers", [on_threads, on_lanes])
@pytest.mark.parametrize(
    ("text", "needed"),
    [
        ("%v, %ok = gpu.shuffle xor %x, %n1, %n4 : i32", 4),
        ("%v = gpu.subgroup_reduce add %x : (i32) -> i32", 8),
        ("%v = gpu.all_reduce add %x {} : (i32) -> i32", 16),
    ],
)
def test_all_lanes_that_take_part_must_reach_it(on_workers, text, needed):
    with pytest.raises(BarrierDivergence, match="waits here for lane 3"):
        run(on_workers, in_branch(3, text))
    if needed <= 8:
        assert any(run(on_workers, in_branch(needed, text)))


def test_an_exchange_orders_no_memory():
    text = """%other = arith.xori %id, %c1 : index
    %old = memref.load %out[%other] : memref<16xi32>
    %r = gpu.subgroup_reduce add %old : (i32) -> i32"""
    with pytest.raises(Race):
        run(on_threads, text)
