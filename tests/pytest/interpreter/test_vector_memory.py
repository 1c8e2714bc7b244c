"""Which lanes of a vector are accesses, and vectors in tensors."""

import numpy as np
import pytest
from interpreting import generic, run

from pcf_xdsl.interpreter import OutOfBounds, Race, UninitializedRead

SETUP = """%minus = arith.constant -1 : index
%v = arith.constant dense<[5, 6]> : vector<2xi64>
%both = arith.constant dense<true> : vector<2xi1>
%second = arith.constant dense<[false, true]> : vector<2xi1>
"""
TYPES = "vector<2xi64>, vector<2xi1>, vector<2xi64>"


def on_memory(body, results=""):
    return run(SETUP + body, "%m: memref<7xi64>", results, np.arange(7))


@pytest.mark.parametrize(
    "access",
    [
        "vector.transfer_read %m[%minus], %k0, {} : memref<7xi64>, vector<2xi64>",
        "vector.transfer_write %v, %m[%minus], {} : vector<2xi64>, memref<7xi64>",
        "vector.compressstore %m[%c6], {}, %v : memref<7xi64>, vector<2xi1>, vector<2xi64>",
        "%back = arith.constant dense<[-1, 0]> : vector<2xi64>\n"
        f"vector.gather %m[%c0] [%back], {{}}, %v : memref<7xi64>, {TYPES} into vector<2xi64>",
    ],
)
def test_a_lane_outside_is_a_finding_unless_it_is_masked(access):
    on_memory(access.format("%second"))
    with pytest.raises(OutOfBounds):
        on_memory(access.format("%both"))


def test_scattered_lanes_race():
    scatter = f"vector.scatter %m[%c0] [%v], %second, %v : memref<7xi64>, {TYPES}"
    with pytest.raises(Race, match=r"element \[6\]"):
        on_memory(generic("pcf_ext.threads", scatter))


def test_an_element_of_a_memref_of_vectors_is_checked():
    load = """%b = memref.alloc() : memref<2xvector<2xi64>>
    memref.load %b[{}] : memref<2xvector<2xi64>>"""
    with pytest.raises(UninitializedRead, match=r"element \[1, 0\]"):
        on_memory(load.format("%c1"))
    with pytest.raises(OutOfBounds):
        on_memory(load.format("%c2"))


def test_writes_to_a_tensor_make_a_new_one():
    tensor = "tensor<7xi64>"
    body = f"""%a = vector.scatter %t[%minus] [%v], %both, %v : {tensor}, {TYPES} -> {tensor}
    %b = vector.mask %second {{
      vector.transfer_write %v, %a[%c0] : vector<2xi64>, {tensor}
    }} : vector<2xi1> -> {tensor}
    %old = vector.gather %t[%minus] [%v], %both, %v : {tensor}, {TYPES} into vector<2xi64>
    return %b, %old : {tensor}, vector<2xi64>"""
    new, old = run(SETUP + body, f"%t: {tensor}", f"{tensor}, vector<2xi64>", np.arange(7))
    assert (new.tolist(), old.tolist()) == ([0, 6, 2, 3, 5, 6, 6], [4, 5])
