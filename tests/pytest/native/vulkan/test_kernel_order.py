"""Parallel ops that follow or hold each other give on a device what `run` does, or are refused."""

import numpy as np
import pytest
from driver import vulkan_device
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl

BLOCKS, THREADS = "#pcf_ext.gpu_block", "#pcf_ext.gpu_thread"
SUBGROUPS, LANES = "#iree_gpu.subgroup_scope", "#iree_gpu.lane_scope"
TYPES = {"%x": "!row", "%y": "!row", "%z": "!row", "%own": "!row", "%shared": "!shared"}
COUNT = "memref.atomic_rmw addi %one, %y[%c0] : (i32, !row) -> i32"


def function(body):
    return pcf_xdsl.parse(f"""!row = memref<64xi32>
      !shared = memref<64xi32, #gpu.address_space<workgroup>>
      func.func @main({", ".join(f"%{name}: !row {{llvm.noalias}}" for name in "xyz")}) {{
        %c0 = arith.constant 0 : index
        %c63 = arith.constant 63 : index
        %c64 = arith.constant 64 : index
        %one = arith.constant 1 : i32
        {body}
        return
      }}""")


def loop(scope, body, index="%i"):
    return f"pcf.loop scope({scope}) count(%c64) execute[{index}: index] {{ {body}\npcf.return }}\n"


def forall(mapping, body, index="%i", count=64):
    return f"scf.forall ({index}) in ({count}) {{ {body} }} {{mapping = [{mapping}]}}\n"


def on_warps_and_lanes(body):
    index = "%i = affine.apply affine_map<(w, l) -> (16 * w + l)>(%w, %l)\n"
    return forall("#gpu.warp<x>", forall("#iree_gpu.lane_id<0>", index + body, "%l", 16), "%w", 4)


def copy(source, target, at="%i"):
    return f"""%mirrored = arith.subi %c63, %i : index
      %v = memref.load {source}[{at}] : {TYPES[source]}
      memref.store %v, {target}[%i] : {TYPES[target]}"""


def scan_into(target, scope=THREADS):
    return f"""%zero = arith.constant 0 : i32
      %total = pcf_ext.scan inclusive scope({scope}) count(%c64) start(%zero) identity(%zero) : i32
      input(%j: index) {{ pcf_ext.yield %one : i32 }}
      combiner(%a: i32, %b: i32) {{ %sum = arith.addi %a, %b : i32 pcf_ext.yield %sum : i32 }}
      scan(%j: index, %prefix: i32) {{ memref.store %prefix, {target}[%j] : !row pcf_ext.yield }}
    """


def in_rounds(body):
    return f"""%c32 = arith.constant 32 : index
      scf.for %shift = %c0 to %c64 step %c32 {{ {body} }}"""


SHIFTED = """%j = arith.xori %i, %shift : index
  %old = memref.load %z[%j] : !row
  %own = memref.load %x[%i] : !row
  %new = arith.subi %own, %old : i32
  memref.store %new, %z[%j] : !row"""


def outcome(body, **options):
    x, (y, z) = np.arange(64, dtype=np.int32), np.zeros((2, 64), np.int32)
    pcf_xdsl.jit(function(body), device=vulkan_device(), **options)(x, y, z)
    return z.tolist()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            loop(BLOCKS, copy("%x", "%y")) + loop(BLOCKS, copy("%y", "%z", "%mirrored")),
            "shares memory with a later op",
        ),
        (scan_into("%z") + COUNT, "'memref.atomic_rmw' may write memory that the workers"),
        (
            "%own = memref.alloca() : !row\n"
            + scan_into("%own")
            + loop(THREADS, copy("%own", "%z")),
            "'memref.alloca' gives each worker",
        ),
        (loop(SUBGROUPS, scan_into("%z")), "counts the same workers"),
        (scan_into("%z", "#pcf_ext.threads"), "'pcf_ext.scan' runs on #pcf_ext.threads"),
        (in_rounds(loop(BLOCKS, SHIFTED)), "shares memory with its own next round"),
        (
            "".join(forall("#gpu.block<x>", copy(*pair)) for pair in [("%x", "%y"), ("%y", "%z")]),
            "'memref.load' needs it; move that op to a function",
        ),
        (
            loop(BLOCKS, copy("%x", "%y"))
            + "%last = memref.load %y[%c63] : !row\n"
            + loop(BLOCKS, "memref.store %last, %z[%i] : !row"),
            "'memref.load' may read what the workers of #pcf_ext.gpu_block write",
        ),
        (
            forall("#gpu.warp<x>", 2 * forall("#iree_gpu.lane_id<0>", COUNT), "%w"),
            "lane_scope has none",
        ),
        (loop(SUBGROUPS, COUNT) + loop(THREADS, COUNT), "may write memory.*lane_scope"),
        *(
            (loop(outer, loop(inner, COUNT, "%j")), "counts the same workers")
            for outer, inner in [
                (THREADS, LANES),
                (SUBGROUPS, THREADS),
                ("#iree_codegen.workgroup_scope", BLOCKS),
            ]
        ),
    ],
)
def test_what_a_device_would_get_wrong_is_refused(body, message):
    with pytest.raises(DiagnosticException, match=message):
        outcome(body)


def test_two_loops_over_blocks_run_on_the_grid_that_was_checked():
    body = loop(BLOCKS, copy("%x", "%y")) + loop(BLOCKS, copy("%y", "%z"))
    assert outcome(body, workers={"gpu_block": 3}) == list(range(64))


@pytest.mark.parametrize("on_threads", [0, 1, None])
def test_threads_warps_and_lanes_share_a_tile(on_threads):
    steps = copy("%x", "%shared"), copy("%shared", "%z", "%mirrored")
    body = "%shared = memref.alloc() : !shared\n" + "".join(
        forall("#gpu.thread<x>", step) if at == on_threads else on_warps_and_lanes(step)
        for at, step in enumerate(steps)
    )
    assert outcome(body) == list(range(64))[::-1]


@pytest.mark.parametrize("name", ["pcf-tile{sizes=8", "pcf-parallelize{min-work=1 threads=4"])
def test_tiling_does_not_race_two_ops_on_blocks(name):
    body = """linalg.add ins(%x, %x : !row, !row) outs(%y : !row)
      linalg.add ins(%y, %x : !row, !row) outs(%z : !row)"""
    with pytest.raises(DiagnosticException, match=r"gpu_block has none.*needs it"):
        outcome(body, passes=f'{name} scope="{BLOCKS}"}}', workers=3)


def test_threads_that_jit_counts_itself_wait_where_those_of_run_need_not():
    body = in_rounds(loop(THREADS, SHIFTED))
    x, (y, z) = np.arange(64, dtype=np.int32), np.zeros((2, 64), np.int32)
    pcf_xdsl.run(function(body), "main", x, y, z)
    assert outcome(body) == z.tolist() == [32] * 32 + [-32] * 32


def test_independent_loops_get_no_barrier():
    body = loop(THREADS, copy("%x", "%y")) + loop(THREADS, copy("%x", "%z"))
    kernel = pcf_xdsl.jit(function(loop(BLOCKS, body, "%b")), device=vulkan_device())
    assert "Barrier" not in str(kernel.module)


def test_a_loop_over_blocks_that_is_called_twice_is_refused():
    module = pcf_xdsl.parse(f"""!row = memref<64xi32>
      func.func private @step(%x: !row, %z: !row, %shift: index) {{
        %c64 = arith.constant 64 : index
        {loop(BLOCKS, SHIFTED)}
        return
      }}
      func.func @main(%x: !row, %z: !row, %first: index, %second: index) {{
        call @step(%x, %z, %first) : (!row, !row, index) -> ()
        call @step(%x, %z, %second) : (!row, !row, index) -> ()
        return
      }}""")
    with pytest.raises(DiagnosticException, match="shares memory with a later op"):
        pcf_xdsl.jit(module, "main", device=vulkan_device())


def test_counts_of_threads_and_subgroups_must_agree():
    body = forall("#gpu.thread<x>", copy("%x", "%y")) + on_warps_and_lanes(copy("%y", "%z"))
    lanes = vulkan_device().subgroup_size
    assert outcome(body, workers={"gpu_thread": 2 * lanes, "subgroup_scope": 2}) == list(range(64))
    with pytest.raises(ValueError, match=f"same workers; use {3 * lanes} threads"):
        outcome(body, workers={"gpu_thread": 2 * lanes, "subgroup_scope": 3})
