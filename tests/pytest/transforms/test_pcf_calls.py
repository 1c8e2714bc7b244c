"""Shared buffers that are allocated in a called function."""

import numpy as np
import pytest
from pcf_programs import CONSTANTS, assert_gives, assert_refused, bump, count, lowered, program

import pcf_xdsl

THREADS, GPU = "#pcf_ext.threads<4>", "#pcf_ext.gpu_thread"
CALL = "func.call @outer(%out) : (memref<8xi64>) -> ()\n"
REPEATED = [CALL * 3, f"scf.for %round = %c0 to %c3 step %c1 {{ {CALL} }}"]


def helpers(scope, body):
    """`body` runs two calls down. `@make` returns a buffer of the scope."""
    return f"""#scope = {scope}
    !ref = !pcf.sref<4xindex, #scope>
    func.func private @make() -> !ref {{
      %made = pcf.alloc() : !ref
      return %made : !ref
    }}
    func.func private @inner(%out: memref<8xi64>) {{ {CONSTANTS} {body} return }}
    func.func private @outer(%out: memref<8xi64>) {{
      func.call @inner(%out) : (memref<8xi64>) -> ()
      return
    }}"""


def kernel(body, calls):
    function = f"func.func @kernel(%out: memref<8xi64>) {{ {CONSTANTS} {calls} return }}"
    return program("", helpers(GPU, body) + function)


def by_team(body):
    return f"pcf.generic scope(#scope) execute[%me: index, %all: index] {{ {body} pcf.return }}"


# Each worker adds the last worker's id to its own digit.
READ_THE_LAST = f"""%ids = pcf.generic sync true scope(#scope) execute(%ref)[%id: index, %n: index]
  : (!ref) -> (memref<4xindex>) {{
  %cell = vector.broadcast %id : index to vector<1xindex>
  pcf.write_slice %cell into %ref[%id] [1] [1] : vector<1xindex> into !ref
  pcf.return
}}
{by_team("%last = memref.load %ids[%c3] : memref<4xindex> " + bump("%me", "%last"))}"""
MAKE = "%buffer = func.call @make() : () -> !ref"


@pytest.mark.parametrize("calls", REPEATED)
def test_a_gpu_result_waits_for_the_readers_of_the_last_call(calls):
    out = np.zeros(8, np.int64)
    pcf_xdsl.run(lowered(kernel(READ_THE_LAST, calls)), "kernel", out)
    assert out.tolist() == [9, 9, 9, 9, 0, 0, 0, 0]


def test_a_gpu_function_that_is_called_once_may_return_its_buffer_and_waits_no_more():
    assert count(lowered(kernel(f"{MAKE}\n{READ_THE_LAST}", CALL)), "gpu.barrier") == 1


@pytest.mark.parametrize("calls", REPEATED)
def test_a_gpu_function_that_is_called_again_may_not_return_its_buffer(calls):
    assert_refused(kernel(MAKE, calls), "lower-pcf", "the same buffer in each call")


def test_a_team_of_threads_cannot_allocate_through_a_call():
    text = program(by_team(CALL), helpers(THREADS, MAKE))
    assert_refused(text, "lower-pcf", "each would get its own buffer")


def test_a_function_that_a_team_calls_may_allocate_for_a_team_of_its_own():
    first = f"%first = arith.cmpi eq, %me, %c0 : index\nscf.if %first {{ {CALL} }}"
    text = program(by_team(first), helpers(THREADS, f"%own = pcf.alloc() : !ref\n{READ_THE_LAST}"))
    assert_gives(text, "33330000")
