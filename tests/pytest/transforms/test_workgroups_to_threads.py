"""IREE's scopes on a CPU."""

import numpy as np
import pytest
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl
from pcf_xdsl.transforms.stages import STAGES

PASS = "map-workgroups-to-threads"


def kernel(body):
    return pcf_xdsl.parse(f"""
    #groups = #iree_codegen.workgroup_scope
    #subgroups = #iree_gpu.subgroup_scope
    #lanes = #iree_gpu.lane_scope
    !shared = !pcf.sref<4xindex, #subgroups>
    !view = memref<4xindex, strided<[?], offset: ?>>
    func.func @main(%out: memref<3x4xindex>) {{
      %c3 = arith.constant 3 : index
      %c4 = arith.constant 4 : index
      {body}
      return
    }}""")


# Each workgroup fills a row of scratch memory, and then copies it out backwards.
FILL = """%value = affine.apply affine_map<(g, i) -> (10 * g + i)>(%g, %i)
  memref.store %value, %row[%i] : !view"""
COPY = """%j = arith.subi %c3, %i : index
  %value = memref.load %row[%j] : !view
  memref.store %value, %out[%g, %i] : memref<3x4xindex>"""
ROW = """%scratch = pcf.alloc() : !shared
  %row = pcf.get_memref %scratch[0] [4] [1] : !shared to !view"""
ON_THE_STACK = """%scratch = memref.alloca() : memref<4xindex>
  %row = memref.cast %scratch : memref<4xindex> to !view"""
SCOPES = f"""pcf.loop sync true scope(#subgroups) count(%c4) execute[%i: index] {{
    {FILL} pcf.return
  }}
  pcf_ext.barrier scope(#subgroups)
  pcf.loop scope(#lanes) count(%c4) execute[%i: index] {{ {COPY} pcf.return }}"""
FORALLS = f"""scf.forall (%i) in (4) {{ {FILL} }} {{mapping = [#gpu.thread<x>]}}
  gpu.barrier
  scf.forall (%i) in (4) {{ {COPY} }} {{mapping = [#gpu.thread<x>]}}"""


def loop(body):
    return f"pcf.loop scope(#groups) count(%c3) execute[%g: index] {{ {body} pcf.return }}"


def forall(body):
    return f"scf.forall (%g) in (3) {{ {body} }} {{mapping = [#iree_codegen.workgroup_mapping<y>]}}"


@pytest.mark.parametrize(
    ("body", "is_parallel"),
    [
        (loop(f"{ROW} {SCOPES}"), True),
        (forall(f"{ON_THE_STACK} {FORALLS}"), True),
        (f"{ROW} {loop(SCOPES)}", False),
        (f"{ON_THE_STACK} {forall(FORALLS)}", False),
    ],
    ids=["scopes", "foralls", "hoisted-alloc", "hoisted-alloca"],
)
def test_workgroups_run_on_threads_unless_they_would_share_scratch(body, is_parallel):
    module = kernel(body)
    mapped = pcf_xdsl.lower(module, PASS)
    assert ("#pcf_ext.threads" in str(mapped)) == is_parallel and "iree" not in str(mapped)
    expected = np.add.outer([0, 10, 20], [3, 2, 1, 0])
    pcf_xdsl.run(mapped, "main", out := np.zeros((3, 4), int))
    np.testing.assert_array_equal(out, expected)
    pytest.importorskip("llvmlite")
    pcf_xdsl.jit(module)(out := np.zeros((3, 4), int))
    np.testing.assert_array_equal(out, expected)


def test_a_generic_that_assumes_its_number_of_lanes_is_refused():
    module = kernel("""pcf.generic scope(#lanes) execute[%id: index, %n: index] {
      memref.store %id, %out[%id, %id] : memref<3x4xindex>
      pcf.return
    }""")
    with pytest.raises(DiagnosticException, match="uses its ids but not its counts"):
        pcf_xdsl.lower(module, PASS)


def test_a_barrier_between_the_iterations_of_a_forall_is_not_dropped():
    inner = f"scf.forall (%i) in (4) {{ {FILL} gpu.barrier }} {{mapping = [#gpu.thread<x>]}}"
    assert "gpu.barrier" in str(pcf_xdsl.lower(kernel(forall(f"{ON_THE_STACK} {inner}")), PASS))


def test_each_stage_names_its_pass():
    from pcf_xdsl.registry import PASSES

    for stage in STAGES:
        found = PASSES[stage.name]()
        assert f"{found.__module__}.{found.__name__}".endswith(stage.path)
