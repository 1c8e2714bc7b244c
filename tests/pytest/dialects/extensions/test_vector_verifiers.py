"""Vector and subgroup ops that are wrong say why, and masked ops are left alone by `cse`."""

import re

import pytest
from xdsl.utils.exceptions import DiagnosticException, ParseError

import pcf_xdsl

TYPES = {
    **{"V": "vector<4xf32>", "W": "vector<2xf32>", "M": "vector<2x4xf32>"},
    **{"K": "vector<4xi1>", "B": "memref<8xf32>", "I": "vector<2xi32>"},
}


def function(body):
    arguments = ", ".join(f"%{name.lower()}: {name}" for name in TYPES)
    text = f"func.func @f({arguments}, %x: f32, %n: index) {{ {body}\nreturn }}"
    return pcf_xdsl.parse(re.sub(r"\b[A-Z]\b", lambda name: TYPES[name[0]], text))


def contract(lhs="i, k", kinds='"parallel", "reduction"', operands="%m, %v, %w : M, V into W"):
    maps = ", ".join(f"affine_map<(i, k) -> ({each})>" for each in (lhs, "k", "i"))
    return f"vector.contract {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} {operands}"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (contract("i, i"), "pick one of 2 loops"),
        (contract("k, i"), "an operand of shape"),
        (contract(kinds='"parallel", "parallel"'), "the parallel loops, and no others"),
        (contract(kinds='"parallel", "window"'), '"parallel" or "reduction"'),
        ("vector.multi_reduction <add>, %m, %w [0] : M to W", r"a result of shape \[4\]"),
        ("vector.multi_reduction <add>, %m, %w [1, 1] : M to W", "distinct dimensions"),
        ("vector.multi_reduction <xor>, %m, %w [1] : M to W", "does not apply to f32"),
        ("vector.outerproduct %m, %v : M, V", "a 1-D vector"),
        ("vector.transpose %m, [0, 0] : M to M", "not a permutation"),
        ("vector.transpose %m, [1, 0] : M to M", r"a result of shape \[4, 2\]"),
        (
            "vector.extract_strided_slice %v offsets = [3], sizes = [2], strides = [1] : V to W",
            "fit",
        ),
        (
            "vector.insert_strided_slice %w, %v offsets = [0], strides = [2] : W into V",
            "strides of 1",
        ),
        ("vector.interleave %v, %v : V -> V", r"shape \[8\]"),
        ("vector.constant_mask [5] : K", "a size from 0 up to"),
        ("vector.gather %b[%n] [%i], %k, %v : B, I, K, V into V", "a mask or index vector"),
        ("vector.expandload %b[], %k, %v : B, K, V into V", "an index for each dimension"),
        ("vector.type_cast %b : B to memref<V>", "the same dimensions"),
        ("vector.mask %k { arith.addf %v, %v : V } : K -> V", "'arith.addf' cannot be masked"),
        (f"vector.mask %k {{ {contract()} }} : K -> W", r"a mask of shape \[2, 4\]"),
        (
            "vector.mask %k, %x { vector.reduction <add>, %v : V into f32 } : K -> f32",
            "no passthru",
        ),
        ("gpu.subgroup_reduce add %x cluster(size = 3) : (f32) -> f32", "powers of two"),
        ("gpu.all_reduce maxsi %x {} : (f32) -> f32", "does not apply to f32"),
    ],
)
def test_a_wrong_op_is_refused(text, problem):
    with pytest.raises((DiagnosticException, ParseError), match=problem):
        function(text)


def test_cse_keeps_a_masked_op_apart_from_the_same_op_outside():
    module = function(f"""%all = vector.constant_mask [1, 1] : vector<2x4xi1>
    %plain = {contract()}
    %again = {contract()}
    %masked = vector.mask %all {{ {contract()} }} : vector<2x4xi1> -> W
    "test.op"(%plain, %again, %masked) : (W, W, W) -> ()""")
    assert str(pcf_xdsl.lower(module, "cse")).count("vector.contract") == 2
