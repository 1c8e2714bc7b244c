import re

import numpy as np
import pytest
from peers import tool
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl

GLOBALS = "lower-pcf{workgroup-globals=true}"
WORKERS = {"gpu_block": 3, "gpu_thread": 4}


def reversal(size="", shape="4"):
    """Each block reverses its row through shared memory."""
    return f"""
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %bounded = arith.minsi %n, %c4 : index
    pcf.generic scope(#pcf_ext.gpu_block) execute[%block: index, %blocks: index] {{
      pcf.generic scope(#pcf_ext.gpu_thread) initialize {{
        %new = pcf.alloc({size}) : !pcf.sref<{shape}xi32, #pcf_ext.gpu_thread>
        pcf.yield %new : !pcf.sref<{shape}xi32, #pcf_ext.gpu_thread>
      }} -> (%ref: !pcf.sref<{shape}xi32, #pcf_ext.gpu_thread>)
        execute[%id: index, %count: index] {{
        %tile = pcf.get_memref %ref[0] [4] [1] : !pcf.sref<{shape}xi32, #pcf_ext.gpu_thread>
          to memref<4xi32, strided<[?], offset: ?>>
        %own = memref.load %x[%block, %id] : memref<3x4xi32>
        memref.store %own, %tile[%id] : memref<4xi32, strided<[?], offset: ?>>
        pcf_ext.barrier scope(#pcf_ext.gpu_thread)
        %last = arith.subi %count, %c1 : index
        %mirror = arith.subi %last, %id : index
        %other = memref.load %tile[%mirror] : memref<4xi32, strided<[?], offset: ?>>
        memref.store %other, %x[%block, %id] : memref<3x4xi32>
        pcf.return
      }}
      pcf.return
    }}"""


def function(body):
    return f"func.func @main(%x: memref<3x4xi32>, %n: index) {{ {body}\n return }}"


@pytest.mark.parametrize("size", [(), ("%bounded", "?")])
def test_each_workgroup_has_a_global_of_its_own(size):
    taken = 'memref.global "private" @shared_0 : memref<i8> = uninitialized\n'
    lowered = pcf_xdsl.lower(pcf_xdsl.parse(taken + function(reversal(*size))), GLOBALS)
    assert "memref.alloc" not in str(lowered)
    x = np.arange(12, dtype=np.int32).reshape(3, 4)
    expected = x[:, ::-1].tolist()
    pcf_xdsl.run(lowered, "main", x, 4, workers=WORKERS)
    assert x.tolist() == expected


def test_a_race_on_such_a_global_is_still_found():
    text = function(reversal()).replace("pcf_ext.barrier scope(#pcf_ext.gpu_thread)", "")
    lowered = pcf_xdsl.lower(pcf_xdsl.parse(text), GLOBALS)
    with pytest.raises(DiagnosticException, match="shared_0"):
        pcf_xdsl.run(lowered, "main", np.zeros((3, 4), np.int32), 4, workers=WORKERS)


def test_a_size_with_no_bound_is_refused():
    with pytest.raises(DiagnosticException, match="only known at run time"):
        pcf_xdsl.lower(pcf_xdsl.parse(function(reversal("%n", "?"))), GLOBALS)


def test_a_plain_function_keeps_its_allocation_by_default():
    assert "memref.alloc" in str(pcf_xdsl.lower(pcf_xdsl.parse(function(reversal())), "lower-pcf"))


IN_MODULE = f"""gpu.module @kernels {{
  gpu.func @main(%x: memref<3x4xi32>, %n: index) kernel {{ {reversal()}
    gpu.return
  }}
}}"""
IN_LAUNCH = function(f"""
  %one = arith.constant 1 : index
  %three = arith.constant 3 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %three, %gy = %one, %gz = %one)
      threads(%tx, %ty, %tz) in (%sx = %n, %sy = %one, %sz = %one) {{ {reversal()}
    gpu.terminator
  }}""")


@pytest.mark.parametrize("text", [IN_MODULE, IN_LAUNCH], ids=["module", "launch"])
def test_mlirs_gpu_pipeline_puts_it_in_shared_memory(text):
    lowered = str(pcf_xdsl.lower(pcf_xdsl.parse(text), "lower-pcf{loops=for}"))
    pipeline = "--gpu-lower-to-nvvm-pipeline=cubin-format=isa"
    ptx = tool("mlir-opt-22", pipeline, stdin=lowered)
    assert re.search(r"\.shared .* \S+\[16\]", ptx) and "st.shared" in ptx
    assert "malloc" not in ptx


def test_a_launch_gives_each_block_its_buffer():
    lowered = pcf_xdsl.parse(str(pcf_xdsl.lower(pcf_xdsl.parse(IN_LAUNCH), "lower-pcf")))
    assert "memref.alloc" not in str(lowered)
    x = np.arange(12, dtype=np.int32).reshape(3, 4)
    expected = x[:, ::-1].tolist()
    pcf_xdsl.run(lowered, "main", x, 4)
    assert x.tolist() == expected
