"""A matrix product whose sizes do not divide into tiles, as MLIR vectorizes and lowers it."""

import numpy as np
import peers
import pytest

import pcf_xdsl

SCRIPT = """
!op = !transform.any_op
!matrix = memref<?x?xf32>
module attributes {{transform.with_named_sequence}} {{
  func.func @f(%a: !matrix, %b: !matrix, %c: !matrix) {{
    linalg.matmul ins(%a, %b : !matrix, !matrix) outs(%c : !matrix)
    return
  }}
  transform.named_sequence @__transform_main(%root: !op {{transform.readonly}}) {{
    %f = transform.structured.match ops{{["func.func"]}} in %root : (!op) -> !op
    %matmul = transform.structured.match ops{{["linalg.matmul"]}} in %f : (!op) -> !op
    %tile, %loops:3 = transform.structured.tile_using_for %matmul tile_sizes [2, 4, 2]
      : (!op) -> (!op, !op, !op, !op)
    transform.structured.vectorize %tile vector_sizes [2, 4, 2] : !op
    {}
    transform.yield
  }}
}}"""
TO_OUTER_PRODUCTS = [
    ["lower_masked_transfers"],
    ["reduction_to_contract", "transfer_permutation_patterns"],
    ["lower_contraction lowering_strategy = outerproduct"],
]


@pytest.mark.parametrize(
    ("rounds", "flags", "expected"),
    [
        ([], [], "vector.multi_reduction"),
        (TO_OUTER_PRODUCTS, ["--convert-vector-to-scf"], "vector.type_cast"),
    ],
)
def test_both_engines_give_the_product(rounds, flags, expected):
    steps = (
        " ".join(f"transform.apply_patterns.vector.{name}" for name in each) for each in rounds
    )
    script = SCRIPT.format(
        "\n".join(f"transform.apply_patterns to %f {{ {s} }} : !op" for s in steps)
    )
    flags = ["--transform-interpreter", *flags, "--mlir-print-local-scope"]
    text = peers.tool("mlir-opt-22", *flags, stdin=script)
    assert expected in text
    module = pcf_xdsl.parse(text[text.index("func.func") : text.index("transform.named_sequence")])
    a, b = (
        np.arange(15, dtype=np.float32).reshape(5, 3),
        np.arange(21, dtype=np.float32).reshape(3, 7),
    )
    c = np.ones((5, 7), np.float32)
    pcf_xdsl.run(module, "f", a, b, c)
    assert np.array_equal(c, 1 + a @ b)
    pcf_xdsl.jit(module, "f")(a, b, c)
    assert np.array_equal(c, 1 + 2 * a @ b)


@pytest.mark.parametrize(("narrow", "wide"), [("f8E4M3FN", "f32"), ("bf16", "bf16"), ("i4", "i16")])
def test_a_contraction_of_types_that_numpy_lacks(narrow, wide):
    point = "" if narrow == "i4" else ".0"
    module = pcf_xdsl.parse(f"""func.func @f() -> {wide} {{
      %v = arith.constant dense<[-3{point}, 7{point}]> : vector<2x{narrow}>
      %one = arith.constant 1{point} : {wide}
      %dot = vector.contract {{
        indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>],
        iterator_types = ["reduction"]
      }} %v, %v, %one : vector<2x{narrow}>, vector<2x{narrow}> into {wide}
      return %dot : {wide}
    }}""")
    assert pcf_xdsl.run(module, "f") == pcf_xdsl.jit(module, "f")() == 59
