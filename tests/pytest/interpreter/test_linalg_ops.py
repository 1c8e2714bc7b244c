"""linalg in the interpreter: whole arrays give what the loops give, findings included."""

import numpy as np
import pytest
from interpreting import generic as team
from interpreting import run
from linalg_programs import arguments_for, every_named_op, generic, named_op
from xdsl.dialects.builtin import ModuleOp

import pcf_xdsl
from pcf_xdsl.interpreter import (
    DivisionByZero,
    Finding,
    OutOfBounds,
    Race,
    StepLimit,
    UninitializedRead,
    UseAfterFree,
)
from pcf_xdsl.interpreter.ops.linalg import arrays

RNG = np.random.default_rng(0)


@pytest.fixture(params=["arrays", "points"])
def either_way(request, monkeypatch):
    if request.param == "points":
        monkeypatch.setattr(arrays.OnArrays, "applies", lambda *_: False)


def outcome(module, name, arguments):
    copies = [np.copy(a) if isinstance(a, np.ndarray) else a for a in arguments]
    results = pcf_xdsl.run(module, name, *copies)
    results = () if results is None else results if isinstance(results, tuple) else (results,)
    return [np.asarray(each).tobytes() for each in (*copies, *results)]


def test_each_named_op_gives_what_its_loops_give():
    pairs = (pcf_xdsl.parse(every_named_op(kind)).ops for kind in ("tensor", "memref"))
    for functions in zip(*pairs, strict=True):
        on_tensors, on_buffers = (ModuleOp([function.clone()]) for function in functions)
        name, arguments = functions[0].sym_name.data, arguments_for(functions[0], RNG)
        expected = outcome(pcf_xdsl.lower(on_buffers, "lower-linalg-to-loops"), name, arguments)
        assert outcome(on_buffers, name, arguments) == expected, name
        assert outcome(on_tensors, name, arguments)[-1] == expected[-1], name


SUM = "%s = arith.addf %b, %a : f32\n linalg.yield %s : f32"
ARGMAX = """%i = linalg.index 1 : index
    %wins = arith.cmpf ogt, %a, %b : f32
    %v = arith.select %wins, %a, %b : f32
    %k = arith.select %wins, %i, %c : index
    linalg.yield %v, %k : f32, index"""
GUARDED = """%zero = arith.constant 0 : i32
    %is_positive = arith.cmpi sgt, %a, %zero : i32
    %d = arith.maxsi %a, %zero : i32
    %q = scf.if %is_positive -> i32 {
      %t = arith.divsi %b, %d : i32
      scf.yield %t : i32
    } else {
      scf.yield %b : i32
    }
    linalg.yield %q : i32"""
GATHER = """%i = linalg.index 0 : index
    %j = affine.apply affine_map<(d) -> ((d * 3) mod 5)>(%i)
    %v = READ
    linalg.yield %v : f32"""
READS = {
    "tensor": "tensor.extract %A[%j] : tensor<5xf32>",
    "memref": "memref.load %A[%j] : memref<5xf32>",
}


def combined(op, type):
    return f"%s = arith.{op} %a, %b : {type}\n linalg.yield %s : {type}"


GENERICS = {
    "sum of all": ("ij: i,j; ", ["9x33xf32"], ["f32"], SUM),
    "half precision": ("i: i; ", ["300xf16"], ["f16"], combined("addf", "f16")),
    "columns": ("ij: i,j; j", ["5x130xf32"], ["130xf32"], SUM),
    "middle": ("ijk: k,j,i; j", ["7x3x5xf32"], ["3xf32"], SUM),
    "kept dimension": ("ij: i,j; i,0", ["3x7xf32"], ["3x2xf32"], SUM),
    "largest": ("ij: i,j; i", ["3x37xf32"], ["3xf32"], combined("maximumf", "f32")),
    "integer product": ("ij: i,j; j", ["37x2xi8"], ["2xi8"], combined("muli", "i8")),
    "not commutative": ("ij: i,j; i", ["3x9xf32"], ["3xf32"], combined("subf", "f32")),
    "argmax": ("ij: i,j; i; i", ["3x21xf32"], ["3xf32", "3xindex"], ARGMAX),
    "two shapes": (
        "ij: i,j; i,j; i",
        ["3x9xf32"],
        ["3x9xf32", "3xf32"],
        "%s = arith.addf %c, %a : f32\n linalg.yield %c, %s : f32, f32",
    ),
    "swap": ("ij: i,j; i; i", ["2x3xf32"], ["2xf32", "2xf32"], "linalg.yield %c, %b : f32, f32"),
    "last wins": ("ij: i,j; i", ["3x4xf32"], ["3xf32"], "linalg.yield %a : f32"),
    "reversed": ("i: 4 - i; i", ["5xf32"], ["5xf32"], SUM),
    "diagonal": ("i: i; i,i", ["4xf32"], ["4x4xf32"], SUM),
    "overlapping writes": ("ij: i,j; i + j", ["3x4xf32"], ["6xf32"], SUM),
    "divided": ("i: i floordiv 3, i mod 3; i", ["3x3xf32"], ["8xf32"], SUM),
    "dynamic": ("ij: j,i; i", ["?x?xf32"], ["?xf32"], SUM),
    "empty": ("ij: i,j; i", ["3x0xf32"], ["3xf32"], SUM),
    "rank 0": (": ; ", ["f32"], ["f32"], SUM),
    "guarded": ("ij: i,j; i", ["4x3xi32"], ["4xi32"], GUARDED),
    "gather": ("i: i; i", ["5xf32"], ["5xf32"], GATHER),
}


@pytest.mark.parametrize("name", GENERICS)
def test_a_generic_gives_what_its_loops_give(name, either_way, monkeypatch):
    monkeypatch.setattr(arrays, "_BLOCK", 20)
    *parts, body = GENERICS[name]
    on_tensors, on_buffers = (
        pcf_xdsl.parse(generic(*parts, body.replace("READ", read), kind))
        for kind, read in READS.items()
    )
    arguments = arguments_for(on_buffers.body.op, RNG)
    expected = outcome(pcf_xdsl.lower(on_buffers, "lower-linalg-to-loops"), "main", arguments)
    assert outcome(on_buffers, "main", arguments) == expected
    unchanged = [array.tobytes() for array in arguments]
    assert outcome(on_tensors, "main", arguments) == unchanged + expected[len(parts[1]) :]


def test_products_agree_with_numpy():
    a, b = RNG.integers(-128, 128, (2, 2, 2, 2), np.int8)[:, 0]
    b = np.hstack([b, a[:, :1]])
    unsigned = ["cast = #linalg.type_fn<cast_unsigned>"]
    for attributes, dtype in (([], np.int8), (unsigned, np.uint8)):
        module = pcf_xdsl.parse(named_op("matmul", "i8", "i32", attributes=attributes))
        product = pcf_xdsl.run(module, "matmul_i8_i32", a, b, np.ones((2, 3), np.int32))
        assert (product == a.view(dtype).astype(int) @ b.view(dtype) + 1).all()


M = "memref<4xf32>"
ROW = "memref<3xf32, strided<[1], offset: ?>>"


@pytest.mark.parametrize(("read", "written"), [(0, 1), (1, 0), (1, 1)])
def test_operands_that_overlap_see_each_others_writes_in_order(read, written):
    data, expected = np.arange(1, 5, dtype="f4"), np.arange(1, 5, dtype="f4")
    for i in range(3):
        expected[written + i] = expected[read + i] ** 2
    body = f"""%in = memref.subview %m[%c{read}] [3] [1] : {M} to {ROW}
      %out = memref.subview %m[%c{written}] [3] [1] : {M} to {ROW}
      linalg.square ins(%in : {ROW}) outs(%out : {ROW})"""
    run(body, f"%m: {M}", "", data)
    assert data.tolist() == expected.tolist()


T = "tensor<4xf32>"
EXP = f"linalg.exp ins(%new : {M}) outs(%m : {M})"
NEW = f"%new = memref.alloc() : {M}\n%one = arith.constant 1.0 : f32\n"
FILL = f"linalg.fill ins(%one : f32) outs(%new : {M})\n"
PARTLY = f"""%one = arith.constant 1.0 : f32
    %e = tensor.empty() : {T}
    %t = tensor.insert %one into %e[%c0] : {T}
    %copy = linalg.copy ins(%t : {T}) outs(%e : {T}) -> {T}
"""


@pytest.mark.parametrize(
    ("body", "kind", "element"),
    [
        (f"{NEW} memref.store %one, %new[%c0] : {M}\n {EXP}", UninitializedRead, (1,)),
        (f"{NEW} {FILL} memref.dealloc %new : {M}\n {EXP}", UseAfterFree, None),
        (NEW + team("pcf_ext.threads<2>", FILL), Race, (0,)),
        (f"{PARTLY} %x = tensor.extract %copy[%c2] : {T}", UninitializedRead, (2,)),
        (f"{PARTLY} linalg.exp ins(%copy : {T}) outs(%e : {T}) -> {T}", UninitializedRead, (1,)),
        (
            f"""%d = memref.alloc(%c3) : memref<?xf32>
            linalg.copy ins(%m : {M}) outs(%d : memref<?xf32>)""",
            OutOfBounds,
            None,
        ),
        (
            f"""%d = memref.alloc(%c3) : memref<?xf32>
            linalg.conv_1d ins(%m, %m : {M}, {M}) outs(%d : memref<?xf32>)""",
            OutOfBounds,
            (4,),
        ),
    ],
)
def test_findings(either_way, body, kind, element):
    with pytest.raises(kind) as found:
        run(body, f"%m: {M}", "", np.ones(4, "f4"))
    assert found.value.element == element


def test_a_copy_may_move_elements_that_have_no_value(either_way):
    assert run(f"{PARTLY} %x = tensor.extract %copy[%c0] : {T}\n return %x : f32", "", "f32") == 1


@pytest.mark.parametrize(
    ("body", "kind", "op"),
    [
        ("%v = arith.divsi %b, %a : index", DivisionByZero, "arith.divsi"),
        ("%v = memref.load %A[%a] : memref<3xindex>", OutOfBounds, "memref.load"),
        (
            '%v = arith.addi %a, %a : index %ok = arith.cmpi ne, %a, %v : index cf.assert %ok, "0"',
            Finding,
            "cf.assert",
        ),
    ],
)
def test_a_finding_in_the_body_names_its_op(either_way, body, kind, op):
    text = generic("i: i; i", ["3xindex"], ["3xindex"], f"{body}\n linalg.yield %v : index")
    with pytest.raises(kind) as found:
        pcf_xdsl.run(pcf_xdsl.parse(text), "main", np.array([1, 0, 3]), np.ones(3, np.int64))
    assert found.value.ops[0].name == op


def test_an_op_too_large_for_the_step_limit_does_not_start():
    text = generic("ij: i; j; ", ["?xf32", "?xf32"], ["f32"], SUM)
    long = np.ones(1 << 20, "f4")
    with pytest.raises(StepLimit):
        pcf_xdsl.run(pcf_xdsl.parse(text), "main", long, long, np.zeros((), "f4"))


def test_a_vector_is_one_element():
    type = "memref<3xvector<2xf32>>"
    body = f"""%a = memref.alloc() : {type}
      %v = arith.constant dense<[1.0, 4.0]> : vector<2xf32>
      linalg.fill ins(%v : vector<2xf32>) outs(%a : {type})
      linalg.map {{ arith.addf }} ins(%a, %a : {type}, {type}) outs(%a : {type})
      %last = memref.load %a[%c2] : {type}
      %x = vector.extract %last[1] : f32 from vector<2xf32>
      return %x : f32"""
    assert run(body, "", "f32") == 8


def test_one_output_may_take_a_cast_of_the_old_element_of_another():
    module = pcf_xdsl.parse("""
    #row = affine_map<(i, j) -> (i)>
    func.func @main(%x: memref<1x3xi64>, %sum: memref<1xi64>, %before: memref<1xindex>) {
      linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, #row, #row],
                      iterator_types = ["parallel", "reduction"]}
          ins(%x : memref<1x3xi64>) outs(%sum, %before : memref<1xi64>, memref<1xindex>) {
      ^bb0(%element: i64, %old: i64, %unused: index):
        %new = arith.addi %old, %element : i64
        %cast = arith.index_cast %old : i64 to index
        linalg.yield %new, %cast : i64, index
      }
      return
    }""")
    total, before = np.zeros((2, 1), np.int64)
    pcf_xdsl.run(module, "main", np.array([[1, 2, 4]]), total, before)
    assert (total[0], before[0]) == (7, 3)
