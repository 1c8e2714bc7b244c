"""lower-pcf on references that sync on a scope without a barrier."""

import numpy as np
import pytest
from pcf_programs import assert_refused, lowered

import pcf_xdsl

LOOP = """%r = pcf.loop scope(#scope) count(%c4) execute(%ref = %out)[%i: index]
      : (!pcf.sref<4xindex, sync(#scope)>) -> (!m) {
    %x = memref.load %in[%i] : !m
    %v = vector.broadcast %x : index to vector<1xindex>
    pcf.write_slice %v into %ref[%i] [1] [1] : vector<1xindex> into !pcf.sref<4xindex, sync(#scope)>
    pcf.return
  }"""


def kernel(body, more="", scope="#iree_codegen.workgroup_scope<linearize>"):
    return f"""!m = memref<4xindex>
    func.func @f(%in: !m {{llvm.noalias}}, %out: !m {{llvm.noalias}}) {{
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      {body}
      return
    }} {more}""".replace("#scope", scope)


@pytest.mark.parametrize("scope", ["#iree_codegen.workgroup_scope", "#pcf_ext.gpu_block"])
@pytest.mark.parametrize(
    "after",
    [
        "",
        "%y = memref.load %in[%c1] : !m",
        "memref.copy %r, %out : !m to !m",
        "%own = memref.alloca() : !m  memref.store %c1, %own[%c1] : !m",
    ],
)
def test_a_barrier_that_nothing_needs_is_left_out(after, scope):
    out = np.zeros(4, np.int64)
    pcf_xdsl.run(lowered(kernel(LOOP + after, scope=scope)), "f", np.arange(4), out)
    assert out.tolist() == [0, 1, 2, 3]


READ = "%y = memref.load %out[%c1] : !m"
CALLER = f"""func.func @g(%in: !m, %out: !m, %c1: index) {{
  call @f(%in, %out) : (!m, !m) -> ()
  {READ}
  return
}}"""


@pytest.mark.parametrize(
    "text",
    [
        kernel(LOOP + READ),
        kernel(LOOP + "memref.store %c1, %in[%c1] : !m"),
        kernel(READ + LOOP),
        kernel(f"scf.execute_region {{ {LOOP} scf.yield }} {READ}"),
        kernel(f"{LOOP} cf.br ^next ^next: {READ}"),
        kernel(f"scf.for %k = %c1 to %c4 step %c1 {{ {LOOP} }}"),
        kernel(LOOP + "func.call @other() : () -> ()", "func.func private @other()"),
        kernel(LOOP, CALLER),
        kernel(LOOP.replace("pcf.loop", "pcf.loop sync true")),
    ],
)
def test_a_barrier_that_is_needed_is_still_an_error(text):
    assert_refused(text, "lower-pcf", "failed to construct requested barrier")


def test_the_op_that_needs_the_barrier_can_move_to_a_function_of_its_own():
    assert_refused(kernel(LOOP + READ), "lower-pcf", "'memref.load' needs it; move that op")
    second = f"func.func @g(%out: !m, %c1: index) -> index {{ {READ} return %y : index }}"
    module, out = lowered(kernel(LOOP, second)), np.zeros(4, np.int64)
    pcf_xdsl.run(module, "f", np.arange(4), out)
    assert pcf_xdsl.run(module, "g", out, 3) == 3
