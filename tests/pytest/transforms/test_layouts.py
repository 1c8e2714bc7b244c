"""Short rows are computed on transposed tiles, and transposes go through vectors."""

import numpy as np
import pytest

import pcf_xdsl
from pcf_xdsl.analysis.structured import is_copy
from pcf_xdsl.dialects.extensions.linalg import structured

DTYPES = {"f32": np.float32, "f64": np.float64, "f16": np.float16, "i8": np.int8, "i1": np.bool_}
STEPS = "pcf-choose-layouts{vector-bits=256},pcf-transpose-kernels{vector-bits=256}"


def tensor(shape, element="f32"):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def transpose(shape, order, element="f32"):
    source, result = tensor(shape, element), tensor([shape[dim] for dim in order], element)
    return pcf_xdsl.parse(f"""func.func @main(%x: {source}, %y: {result}) -> {result} {{
      %z = linalg.transpose ins(%x : {source}) outs(%y : {result}) permutation = {list(order)}
      return %z : {result} }}""")


def numbers(shape, element="f32"):
    return np.random.default_rng(0).integers(-100, 100, shape).astype(DTYPES[element])


@pytest.mark.parametrize(
    ("shape", "order", "element"),
    [
        *(((19, size), (1, 0), "f32") for size in (2, 3, 5, 7, 8, 10, 13, 16)),
        ((3, 9, 11), (2, 0, 1), "f64"),
        ((9, 2, 11), (2, 1, 0), "f16"),
        ((9, 11, 1), (1, 0, 2), "i8"),
    ],
)
def test_transposes_go_through_vectors(shape, order, element):
    module = pcf_xdsl.lower(transpose(shape, order, element), STEPS)
    assert "vector.transpose" in str(module) and "linalg." not in str(module)
    x = numbers(shape, element)
    wanted = x.transpose(order)
    blank = np.zeros(wanted.shape, x.dtype)
    np.testing.assert_array_equal(pcf_xdsl.run(module, "main", x, blank), wanted)
    np.testing.assert_array_equal(pcf_xdsl.jit(module)(x, blank), wanted)


def test_dynamic_transposes_take_any_size():
    module = pcf_xdsl.lower(transpose("??", (1, 0)), STEPS)
    assert "vector.transpose" in str(module)
    native = pcf_xdsl.jit(module)
    for shape in (0, 9), (1, 1), (7, 3), (8, 16), (21, 11):
        x, blank = numbers(shape), np.zeros(shape[::-1], np.float32)
        np.testing.assert_array_equal(pcf_xdsl.run(module, "main", x, blank), x.T)
        np.testing.assert_array_equal(native(x, blank), x.T)


def test_a_dynamic_size_may_be_a_constant():
    module = pcf_xdsl.parse("""!t = tensor<?x?xf32>
      func.func @main(%x: !t) -> !t {
        %n = arith.constant 3 : index
        %y = tensor.empty(%n, %n) : !t
        %z = linalg.transpose ins(%x : !t) outs(%y : !t) permutation = [1, 0]
        return %z : !t }""")
    x = numbers((3, 3))
    np.testing.assert_array_equal(pcf_xdsl.run(pcf_xdsl.lower(module, STEPS), "main", x), x.T)


def test_a_tensor_is_not_transposed_onto_itself():
    x = numbers((12, 12))
    module = pcf_xdsl.parse("""!t = tensor<12x12xf32>
      func.func @main(%x: !t {bufferization.writable = true}) -> !t {
        %z = linalg.transpose ins(%x : !t) outs(%x : !t) permutation = [1, 0]
        return %z : !t }""")
    np.testing.assert_array_equal(pcf_xdsl.jit(module)(x.copy()), x.T)


@pytest.mark.parametrize(("order", "element"), [((1, 0, 2), "f32"), ((2, 1, 0), "i1")])
def test_other_copies_stay(order, element):
    module = pcf_xdsl.lower(transpose((9, 9, 9), order, element), STEPS)
    assert "linalg.transpose" in str(module)


def softmax(rows, columns):
    type = tensor([rows, columns])
    return pcf_xdsl.parse(f"""func.func @main(%x: {type}) -> {type} {{
      %y = linalg.softmax dimension(1) ins(%x : {type}) outs(%x : {type}) -> {type}
      return %y : {type} }}""")


@pytest.mark.parametrize(
    ("rows", "columns", "relax"),
    [(4096, 10, ""), (3001, 7, "pcf-relax-floats,"), ("?", 6, "pcf-relax-floats,")],
)
def test_short_rows_are_transposed_once_each_way(rows, columns, relax):
    steps = ["pcf-group", "pcf-tile-groups", "pcf-choose-layouts"]
    planned = ",".join(f"{step}{{threads=2 vector-bits=512}}" for step in steps)
    module = pcf_xdsl.lower(softmax(rows, columns), f"pcf-fuse-elementwise,{relax}{planned}")
    assert sum(is_copy(view) for op in module.walk() if (view := structured(op))) == 2
    parallel = pcf_xdsl.lower(module, "pcf-transpose-kernels")
    x = numbers((3001 if rows == "?" else rows, columns)) / 16
    wanted = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    np.testing.assert_allclose(pcf_xdsl.run(parallel, "main", x, workers=3), wanted, rtol=1e-5)
    np.testing.assert_allclose(pcf_xdsl.jit(parallel)(x), wanted, rtol=1e-5)


@pytest.mark.parametrize(("rows", "columns"), [(64, 1024), (1_000_000, 10), ("?", 10)])
def test_long_rows_and_whole_tensors_get_no_transposed_copy(rows, columns):
    steps = "pcf-fuse-elementwise,pcf-relax-floats"
    module = pcf_xdsl.lower(softmax(rows, columns), steps)
    assert str(pcf_xdsl.lower(module, STEPS)) == str(module)


@pytest.mark.parametrize(
    "op",
    [
        "linalg.broadcast ins(%x : tensor<200x10xf32>) outs(%y : !t) dimensions = [0]",
        "linalg.fill ins(%one : f32) outs(%y : !t) -> !t",
    ],
)
def test_an_op_that_computes_nothing_gets_no_transposed_copy(op):
    module = pcf_xdsl.parse(f"""!t = tensor<1x200x10xf32>
      func.func @main(%x: tensor<200x10xf32>, %one: f32, %y: !t) -> !t {{
        %z = {op}
        return %z : !t }}""")
    assert str(pcf_xdsl.lower(module, "pcf-choose-layouts{vector-bits=512}")) == str(module)


@pytest.mark.parametrize("rows", [5000, "?"])
def test_a_lone_elementwise_op_on_short_rows_is_one_long_loop(rows):
    type = tensor([rows, 2, 3])
    module = pcf_xdsl.parse(f"""func.func @main(%x: {type}, %y: {type}) -> {type} {{
      %p = linalg.mul ins(%x, %y : {type}, {type}) outs(%x : {type}) -> {type}
      %z = linalg.add ins(%p, %y : {type}, {type}) outs(%p : {type}) -> {type}
      return %z : {type} }}""")
    flat = pcf_xdsl.lower(module, "pcf-fuse-elementwise")
    assert [view.num_loops for op in flat.walk() if (view := structured(op))] == [1]
    x = numbers((5000, 2, 3))
    np.testing.assert_array_equal(pcf_xdsl.run(flat, "main", x, x + 1), (x + 1) ** 2)
    np.testing.assert_array_equal(pcf_xdsl.jit(module)(x, x + 1), (x + 1) ** 2)
    assert "memref.copy" not in str(pcf_xdsl.lower(module, "pcf-parallelize,pcf-bufferize"))
