"""Valid SPIR-V that a driver gets wrong, or may simplify, and that kernels therefore avoid."""

import numpy as np
import pytest
from driver import vulkan_device

import pcf_xdsl


def on_each_thread(type, body, x):
    module = pcf_xdsl.parse(f"""!row = memref<{len(x)}x{type}>
      func.func @main(%x: !row, %y: !row) {{
        %c1 = arith.constant 1 : index
        %n = arith.constant {len(x)} : index
        pcf.loop scope(#pcf_ext.gpu_thread) count(%n) execute[%i: index] {{
          {body}
          memref.store %result, %y[%i] : !row
          pcf.return
        }}
        return
      }}""")
    pcf_xdsl.jit(module, device=vulkan_device(), workers={"gpu_thread": len(x)})(
        x, y := np.zeros_like(x)
    )
    return y


SEARCH = """%v = memref.load %x[%j] : !row
  %zero = arith.constant 0 : i32
  %goes_on = arith.cmpi slt, %v, %zero : i32
  %next = arith.addi %j, %c1 : index"""


@pytest.mark.parametrize(
    "body",
    [
        f"""%end, %result = scf.while (%j = %i) : (index) -> (index, i32) {{ {SEARCH}
          scf.condition(%goes_on) %next, %v : index, i32
        }} do {{ ^bb0(%k: index, %w: i32): scf.yield %k : index }}""",
        f"""%result = scf.execute_region -> i32 {{ cf.br ^search(%i : index)
        ^search(%j: index): {SEARCH}
          cf.cond_br %goes_on, ^search(%next : index), ^found
        ^found: scf.yield %v : i32 }}""",
    ],
)
def test_lanes_that_leave_a_loop_early_keep_their_values(body):
    found = on_each_thread("i32", body, np.int32([5, -1, -1, -1, 6, 7, -1, 8]))
    assert found.tolist() == [5, 6, 6, 6, 6, 7, 8, 8]


def test_a_product_with_zero_keeps_nan_and_the_sign():
    if "shaderSignedZeroInfNanPreserveFloat32" not in vulkan_device().features:
        pytest.skip("the device may assume that there are none")
    body = """%v = memref.load %x[%i] : !row
      %zero = arith.constant 0.0 : f32
      %result = arith.mulf %v, %zero : f32"""
    products = on_each_thread("f32", body, np.float32([np.nan, np.inf, -2, 2]))
    assert list(map(str, products)) == ["nan", "nan", "-0.0", "0.0"]


@pytest.mark.parametrize("extra", [0, 1])
def test_a_partial_subgroup_is_counted(extra):
    threads = 2 * vulkan_device().subgroup_size + extra
    body = """%count = gpu.num_subgroups : index
      %result = arith.index_cast %count : index to i32"""
    assert set(on_each_thread("i32", body, np.zeros(threads, np.int32))) == {2 + extra}
