"""The values that ops compute, and how `run` takes and returns them."""

import itertools
import math
from importlib.util import find_spec

import numpy as np
import pytest
from interpreting import generic, program, run
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl
from pcf_xdsl.interpreter import Finding

NAN, INF = math.nan, math.inf


def apply(op, types, result, *values):
    arguments = ", ".join(f"%a{i}: {type}" for i, type in enumerate(types))
    return run(f"%r = {op}\nreturn %r : {result}", arguments, result, *values)


@pytest.mark.parametrize(
    ("op", "type", "a", "b", "expected"),
    [
        ("addi", "i8", 127, 1, -128),
        ("muli", "i3", 3, 3, 1),
        ("muli", "i128", 2**100, 2**27, -(2**127)),
        ("subi", "index", -(2**63), 1, 2**63 - 1),
        ("addi", "i1", 1, 1, False),
        ("divsi", "i32", -7, 2, -3),
        ("floordivsi", "i32", -7, 2, -4),
        ("ceildivsi", "i32", -7, 2, -3),
        ("remsi", "i32", -7, 2, -1),
        ("divui", "i8", -1, 2, 127),
        ("ceildivui", "i8", -1, 2, -128),
        ("remui", "i64", -1, 10, 5),
        ("minsi", "i1", 1, 0, True),
        ("minui", "i1", 1, 0, False),
        ("maxui", "i16", -1, 5, -1),
        ("shli", "i8", 3, 7, -128),
        ("shrui", "i8", -128, 7, 1),
        ("shrsi", "i8", -128, 7, -1),
        ("shli", "i64", 1, -1, 0),
        ("addf", "f32", 2**24, 1, 2.0**24),
        ("addf", "f16", 2048, 1, 2048.0),
        ("addf", "bf16", 256, 3, 260.0),
        ("mulf", "f32", 1e30, 1e30, INF),
        ("mulf", "f16", 300, -300, -INF),
        ("divf", "f64", -1, 0, -INF),
        ("divf", "f32", 0, 0, NAN),
        ("remf", "f32", -7, 2, -1.0),
        ("minimumf", "f32", 0.0, -0.0, -0.0),
        ("maximumf", "f32", NAN, 1, NAN),
        ("maxnumf", "f32", NAN, 1, 1.0),
    ],
)
def test_binary_arithmetic(op, type, a, b, expected):
    assert repr(apply(f"arith.{op} %a0, %a1 : {type}", [type] * 2, type, a, b)) == repr(expected)
    vector = f"vector<2x{type}>"
    body = f"""
      %x = vector.broadcast %a : {type} to {vector}
      %y = vector.broadcast %b : {type} to {vector}
      %v = arith.{op} %x, %y : {vector}
      %r = vector.extract %v[1] : {type} from {vector}
      return %r : {type}"""
    assert repr(run(body, f"%a: {type}, %b: {type}", type, a, b)) == repr(expected)


@pytest.mark.parametrize(
    ("op", "old", "new", "value", "expected"),
    [
        ("extsi", "i1", "i32", True, -1),
        ("extui", "i1", "i32", True, 1),
        ("extui", "i8", "i64", -1, 255),
        ("trunci", "i32", "i1", 2, False),
        ("index_cast", "index", "i8", 200, -56),
        ("index_castui", "i8", "index", -1, 255),
        ("sitofp", "i1", "f32", True, -1.0),
        ("uitofp", "i64", "f64", -1, 2.0**64),
        ("sitofp", "i64", "f32", 2**60 + 2**36 + 1, 2.0**60 + 2.0**37),
        ("fptosi", "f32", "i32", -2.9, -2),
        ("fptoui", "f32", "i8", 200.5, -56),
        ("truncf", "f64", "bf16", 1.01, 1.0078125),
        ("bitcast", "f32", "i32", -2.0, -(2**30)),
        ("bitcast", "i16", "f16", 0x3C00, 1.0),
    ],
)
def test_casts(op, old, new, value, expected):
    assert repr(apply(f"arith.{op} %a0 : {old} to {new}", [old], new, value)) == repr(expected)


@pytest.mark.parametrize(
    ("op", "type", "values", "expected"),
    [
        ("sqrt", "f32", [2], float(np.sqrt(np.float32(2)))),
        ("log", "f64", [-1], NAN),
        ("round", "f64", [-2.5], -3.0),
        ("round", "f64", [0.49999999999999994], 0.0),
        ("roundeven", "f32", [2.5], 2.0),
        ("powf", "f32", [2, -2], 0.25),
        ("erf", "f64", [0.5], math.erf(0.5)),
        ("fma", "f64", [1 + 2**-30, 1 - 2**-30, -1], -(2.0**-60)),
        ("ctlz", "i16", [3], 14),
        ("cttz", "i8", [0], 8),
        ("ctpop", "i8", [-1], 8),
        ("absi", "i8", [-128], -128),
        ("ipowi", "i8", [3, 5], -13),
    ],
)
def test_math(op, type, values, expected):
    operands = ", ".join(f"%a{i}" for i in range(len(values)))
    found = apply(f"math.{op} {operands} : {type}", [type] * len(values), type, *values)
    assert repr(found) == repr(expected)


@pytest.mark.skipif(not find_spec("llvmlite"), reason="llvmlite is not installed")
@pytest.mark.parametrize("type", ["i1", "i8", "i64", "f32"])
def test_comparisons_agree_with_native_code(type):
    if type == "f32":
        orders = ["eq", "gt", "ge", "lt", "le", "ne"]
        names = [*(f"{kind}{o}" for kind in "ou" for o in orders), "ord", "uno", "true", "false"]
        values = [NAN, -1.0, 0.0, INF]
    else:
        names = ["eq", "ne", *(f"{sign}{o}" for sign in "su" for o in ("lt", "le", "gt", "ge"))]
        values = [0, 1] if type == "i1" else [-128, -1, 0, 127]
    body = "\n".join(f"%{name} = arith.cmp{type[0]} {name}, %a, %b : {type}" for name in names)
    results = ", ".join(["i1"] * len(names))
    body += f"\nreturn {', '.join(f'%{name}' for name in names)} : {results}"
    module = program(body, f"%a: {type}, %b: {type}", results)
    native = pcf_xdsl.jit(module)
    for pair in itertools.product(values, repeat=2):
        assert pcf_xdsl.run(module, "main", *pair) == native(*pair), pair


GRID = np.arange(12).reshape(3, 4)
MEMREF, TENSOR = "memref<3x4xi64>", "tensor<3x4xi64>"
ROWS = "memref<?x?xi64, strided<[?, ?], offset: ?>>"


@pytest.mark.parametrize(
    ("source", "body", "result", "expected"),
    [
        (
            MEMREF,
            f"memref.subview %a[1, 1] [2, 2] [1, 2] : {MEMREF} to {{}}",
            "memref<2x2xi64, strided<[4, 2], offset: 5>>",
            GRID[1:, 1::2],
        ),
        (
            MEMREF,
            f"memref.subview %a[0, 2] [3, 1] [1, 1] : {MEMREF} to {{}}",
            "memref<3xi64, strided<[4], offset: 2>>",
            GRID[:, 2],
        ),
        (MEMREF, f"memref.cast %a : {MEMREF} to {{}}", ROWS, GRID),
        (
            MEMREF,
            f"memref.collapse_shape %a [[0, 1]] : {MEMREF} into {{}}",
            "memref<12xi64>",
            GRID.ravel(),
        ),
        (
            MEMREF,
            f"memref.expand_shape %a [[0], [1, 2]] output_shape [3, 2, 2] : {MEMREF} into {{}}",
            "memref<3x2x2xi64>",
            GRID.reshape(3, 2, 2),
        ),
        (
            MEMREF,
            "memref.reinterpret_cast %a to offset: [0], sizes: [4, 3], strides: [1, 4] "
            f": {MEMREF} to {{}}",
            "memref<4x3xi64, strided<[1, 4]>>",
            GRID.T,
        ),
        (MEMREF, f"vector.load %a[%c1, %c1] : {MEMREF}, {{}}", "vector<2x2xi64>", GRID[1:, 1:3]),
        (
            MEMREF,
            f"vector.transfer_read %a[%c2, %c2], %k7 : {MEMREF}, {{}}",
            "vector<2x3xi64>",
            [[10, 11, 7], [7, 7, 7]],
        ),
        (
            TENSOR,
            "vector.transfer_read %a[%c0, %c3], %k7 "
            f"{{{{permutation_map = affine_map<(i, j) -> (j, i)>}}}} : {TENSOR}, {{}}",
            "vector<2x3xi64>",
            [[3, 7, 11], [7, 7, 7]],
        ),
        (
            MEMREF,
            "vector.transfer_read %a[%c1, %c0], %k7 {{in_bounds = [true, true], "
            f"permutation_map = affine_map<(i, j) -> (i, 0)>}}}} : {MEMREF}, {{}}",
            "vector<2x2xi64>",
            [[4, 4], [8, 8]],
        ),
        (
            MEMREF,
            "vector.create_mask %c2 : vector<3xi1>\n"
            "%r = vector.transfer_read %a[%c1, %c2], %k0, %x "
            f"{{{{in_bounds = [true]}}}} : {MEMREF}, {{}}",
            "vector<3xi64>",
            [6, 7, 0],
        ),
        (
            TENSOR,
            "arith.constant dense<[-1, -2]> : vector<2xi64>\n"
            "%r = vector.transfer_write %x, %a[%c0, %c3] : vector<2xi64>, {}",
            TENSOR,
            np.where(GRID == 3, -1, GRID),
        ),
        (
            "vector<3x4xi64>",
            "vector.extract %a[%c1] : vector<4xi64> from vector<3x4xi64>\n"
            "%r = vector.reduction <mul>, %x, %k2 : vector<4xi64> into {}",
            "i64",
            2 * 4 * 5 * 6 * 7,
        ),
        (
            "vector<3x4xi64>",
            "vector.insert %k0, %a[2, %c3] : i64 into {}",
            "vector<3x4xi64>",
            GRID % 11,
        ),
        (
            "vector<3x4xi64>",
            "vector.bitcast %a : vector<3x4xi64> to {}",
            "vector<3x8xi32>",
            GRID.astype("<i8").view("<i4"),
        ),
        (
            "vector<3x4xi64>",
            "vector.shuffle %a, %a [5, 0] : vector<3x4xi64>, vector<3x4xi64>",
            "vector<2x4xi64>",
            GRID[[2, 0]],
        ),
        (
            TENSOR,
            f"tensor.extract_slice %a[1, 0] [1, 2] [1, 3] : {TENSOR} to {{}}",
            "tensor<2xi64>",
            [4, 7],
        ),
        (TENSOR, "tensor.insert %k0 into %a[%c2, %c3] : {}", TENSOR, GRID % 11),
        (MEMREF, f"affine.vector_load %a[1, %c1 + 1] : {MEMREF}, {{}}", "vector<2xi64>", [6, 7]),
        (
            "vector<3x4xi64>",
            "vector.shape_cast %a : vector<3x4xi64> to {}",
            "vector<12xi64>",
            GRID.ravel(),
        ),
        (TENSOR, "vector.step : {}", "vector<3xindex>", [0, 1, 2]),
        (TENSOR, "vector.from_elements %k4, %k2 : {}", "vector<2x1xi64>", [[4], [2]]),
        (TENSOR, "arith.muli %a, %a : {}", TENSOR, GRID**2),
        (
            TENSOR,
            "tensor.splat %k0 : tensor<3xi64>\n"
            "%r = tensor.insert_slice %x into %a[0, 0] [3, 1] [1, 1] : tensor<3xi64> into {}",
            TENSOR,
            GRID * (GRID % 4 != 0),
        ),
        (
            TENSOR,
            "tensor.pad %a low[1, 0] high[0, %c1] {{ ^bb0(%i: index, %j: index): "
            f"tensor.yield %k7 : i64 }}}} : {TENSOR} to {{}}",
            "tensor<4x?xi64>",
            np.pad(GRID, [(1, 0), (0, 1)], constant_values=7),
        ),
        (
            MEMREF,
            "affine.for %i = 0 to 3 iter_args(%sum = %k0) -> (i64) {{\n"
            f"%v = affine.load %a[%i, %i + 1] : {MEMREF}\n"
            "%next = arith.addi %sum, %v : i64\naffine.yield %next : i64 }}",
            "i64",
            1 + 6 + 11,
        ),
        (
            "!llvm.ptr",
            "llvm.getelementptr %a[2, 1] : (!llvm.ptr) -> !llvm.ptr, !llvm.array<4 x i64>\n"
            "%v = llvm.load %x : !llvm.ptr -> i64\n%r = llvm.mul %v, %k2 : i64",
            "i64",
            18,
        ),
    ],
)
def test_shaped_ops(source, body, result, expected):
    first = "%x" if "%r =" in body else "%r"
    given = GRID.copy()
    body = f"{first} = {body.format(result)}\nreturn %r : {result}"
    np.testing.assert_array_equal(run(body, f"%a: {source}", result, given), expected)
    np.testing.assert_array_equal(given, GRID)


def test_a_tied_tensor_result_leaves_its_init_alone():
    ref = "!pcf.sref<3x4xi64, #pcf_ext.threads>"
    loop = f"""%r = pcf.loop scope(#pcf_ext.threads) count(%c3) execute(%ref = %a)[%i: index]
        : ({ref}) -> ({TENSOR}) {{
      %zero = arith.constant dense<0> : tensor<1x1xi64>
      pcf.write_slice %zero into %ref[%i, %i] [1, 1] [1, 1] : tensor<1x1xi64> into {ref}
      pcf.return
    }}\n"""
    changed, init = run(
        loop + f"return %r, %a : {TENSOR}, {TENSOR}", f"%a: {TENSOR}", f"{TENSOR}, {TENSOR}", GRID
    )
    np.testing.assert_array_equal(changed, GRID * (1 - np.eye(3, 4)))
    np.testing.assert_array_equal(init, np.arange(12).reshape(3, 4))
    # In a team, every worker gets the whole result.
    use = f"%v = tensor.extract %r[%c2, %c2] : {TENSOR}\nmemref.store %v, %m[%id] : memref<4xi64>"
    seen = np.ones(4, np.int64)
    run(generic("pcf_ext.threads", loop + use), f"%a: {TENSOR}, %m: memref<4xi64>", "", GRID, seen)
    assert not seen.any()


def test_an_ambient_op_that_one_iteration_calls_does_all_its_work():
    fill = """func.func @fill(%m: memref<4x4xi64>, %row: index, %n: index, %v: i64) {
      pcf.loop scope(#pcf_ext.gpu_thread) count(%n) execute[%i: index] {
        memref.store %v, %m[%row, %i] : memref<4x4xi64>
        pcf.return
      }
      return
    }"""
    body = """pcf.loop scope(#pcf_ext.gpu_thread) count(%c4) execute[%row: index] {
      func.call @fill(%m, %row, %c4, %k1) : (memref<4x4xi64>, index, index, i64) -> ()
      pcf.return
    }"""
    array = np.zeros((4, 4), np.int64)
    run(body, "%m: memref<4x4xi64>", "", array, before=fill)
    assert array.all()


@pytest.mark.parametrize(
    ("scope", "workers", "expected"),
    [
        ("pcf_ext.threads<3>", 5, [0, 0, 0, 1, 1, 2, 2]),
        ("pcf_ext.threads<cyclic>", {"threads": 3}, [0, 1, 2, 0, 1, 2, 0]),
        ("pcf_ext.gpu_thread", {"#pcf_ext.gpu_thread": (2, 2)}, [0, 1, 2, 3, 0, 1, 2]),
        ("pcf.sequential", 5, [-1] * 7),
    ],
)
def test_who_runs_which_iteration(scope, workers, expected):
    body = f"""pcf.loop scope(#{scope}) count(%c7) execute[%i: index] {{
      memref.store %k1, %m[%i] : memref<7xi64>
      pcf.return
    }}"""
    trace = run(body, "%m: memref<7xi64>", "", np.zeros(7, np.int64), workers=workers, trace=True)
    assert (trace.buffers[0].writer - 1).tolist() == expected


def test_threads_know_their_lanes_and_subgroups():
    body = """
      %thread = gpu.thread_id x
      %lane = gpu.lane_id
      %subgroup = gpu.subgroup_id : index
      memref.store %thread, %m[%subgroup, %lane] : memref<2x3xindex>"""
    array = np.zeros((2, 3), np.int64)
    run(body, "%m: memref<2x3xindex>", "", array, workers={"gpu_thread": 6, "lane_scope": 3})
    assert array.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_kernel_runs_on_the_grid_of_its_launch_or_of_the_caller():
    store = "%i = gpu.global_id x\nmemref.store %i, %m[%i] : memref<6xindex>\n"
    arguments = ", ".join(f"%a{i}: index" for i in range(12))
    launch = f""""gpu.launch"(%c2, %c1, %c1, %c3, %c1, %c1)
        <{{operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0>}}> ({{
      ^bb0({arguments}): {store} "gpu.terminator"() : () -> ()
    }}) : (index, index, index, index, index, index) -> ()"""
    for body, workers in [(launch, None), (store, {"gpu_block": 3, "gpu_thread": 2})]:
        array = np.zeros(6, np.int64)
        run(body, "%m: memref<6xindex>", "", array, workers=workers)
        assert array.tolist() == [0, 1, 2, 3, 4, 5]


def test_openmp_constructs():
    body = """
      %three = arith.constant 3 : i32
      omp.parallel num_threads(%three : i32) {
        omp.single { memref.store %k5, %m[%c0] : memref<2xi64>  omp.terminator }
        %v = memref.load %m[%c0] : memref<2xi64>
        omp.master { memref.store %v, %m[%c1] : memref<2xi64>  omp.terminator }
        omp.terminator
      }"""
    array = np.zeros(2, np.int64)
    run(body, "%m: memref<2xi64>", "", array)
    assert array.tolist() == [5, 5]


def test_globals_start_afresh_in_each_run():
    declared = 'memref.global "private" @g : memref<2xi64> = dense<[3, 4]>'
    body = """%g = memref.get_global @g : memref<2xi64>
      %old = memref.load %g[%c1] : memref<2xi64>
      memref.store %k0, %g[%c1] : memref<2xi64>
      return %old : i64"""
    module = program(body, "", "i64", declared)
    assert [pcf_xdsl.run(module), pcf_xdsl.run(module)] == [4, 4]


@pytest.mark.parametrize(
    ("name", "properties", "expected"),
    [
        ("freeze", "", -12),
        ("intr.abs", "<{is_int_min_poison = false}>", 12),
        ("intr.ctlz", "<{is_zero_poison = false}>", 0),
        ("intr.cttz", "<{is_zero_poison = false}>", 2),
        ("intr.ctpop", "", 5),
        ("intr.bitreverse", "", 0b00101111),
    ],
)
def test_llvm_ops_on_bits(name, properties, expected):
    body = f'%r = "llvm.{name}"(%a) {properties} : (i8) -> i8\nreturn %r : i8'
    assert run(body, "%a: i8", "i8", -12) == expected


def test_llvm_globals():
    declared = """llvm.mlir.global internal @a(dense<[3, 4]> : tensor<2xi64>) : !llvm.array<2 x i64>
      llvm.mlir.global internal @z() : i64 { %0 = llvm.mlir.zero : i64  llvm.return %0 : i64 }"""
    body = """%a = llvm.mlir.addressof @a : !llvm.ptr
      %z = llvm.mlir.addressof @z : !llvm.ptr
      %second = llvm.getelementptr %a[1] : (!llvm.ptr) -> !llvm.ptr, i64
      %x = llvm.load %second : !llvm.ptr -> i64
      %y = llvm.load %z : !llvm.ptr -> i64
      return %x, %y : i64, i64"""
    assert run(body, "", "i64, i64", before=declared) == (4, 0)


@pytest.mark.parametrize("view", [np.s_[:, :], np.s_[::-1, 1::2], np.s_[1:, ::-1]])
def test_a_strided_argument_is_updated_in_place(view):
    array, expected = GRID.astype(np.uint64).T.copy().T, GRID.copy()
    run(f"memref.store %k8, %m[%c1, %c0] : {ROWS}", f"%m: {ROWS}", "", array[view])
    expected[view][1, 0] = 8
    np.testing.assert_array_equal(array, expected)


@pytest.mark.parametrize(
    ("type", "value", "error", "words"),
    [
        (MEMREF, GRID.astype(np.int32), TypeError, "dtype int64, not int32"),
        (MEMREF, GRID.T, ValueError, r"shape \(4, 3\)"),
        (TENSOR, GRID.ravel(), ValueError, r"shape \(12,\)"),
        (MEMREF, GRID.tolist(), TypeError, "NumPy array, not list"),
        ("memref<?xi64, strided<[1], offset: ?>>", GRID[:, 0], ValueError, r"strides \[4\]"),
        ("memref<1xi4>", np.array([9], np.int8), ValueError, "values that i4 cannot"),
        ("i8", 256, ValueError, "cannot hold 256"),
        ("index", 1.5, TypeError, "an int, not float"),
        ("f32", "1", TypeError, "a number, not str"),
    ],
)
def test_a_wrong_argument(type, value, error, words):
    with pytest.raises(error, match=f"%a .*{words}"):
        run("", f"%a: {type}", "", value)


def test_a_reinterpretation_goes_by_the_layout_of_the_type():
    cast = "%r = memref.reinterpret_cast %a to offset: [{}], sizes: [2], strides: [1] : {} to {}"
    shifted, pair = "memref<2xi64, strided<[1], offset: 3>>", "memref<2xi64>"
    body = f"{cast.format(3, shifted, shifted)}\nreturn %r : {shifted}"
    assert run(body, f"%a: {shifted}", shifted, np.array([5, 6])).tolist() == [5, 6]
    with pytest.raises(DiagnosticException, match="C-contiguous"):
        run(cast.format(0, MEMREF, pair), f"%a: {MEMREF}", "", np.asfortranarray(GRID))


def test_a_vector_prints_as_in_mlir(capsys):
    run("%v = arith.constant dense<[0.1, 2.0]> : vector<2xf32>\nvector.print %v : vector<2xf32>")
    assert capsys.readouterr().out == "( 0.1, 2 )\n"


def test_other_wrong_calls():
    module = program(f"memref.store %k1, %a[%c0, %c0] : {MEMREF}", f"%a: {MEMREF}")
    with pytest.raises(TypeError, match="takes 1 argument"):
        pcf_xdsl.run(module)
    with pytest.raises(TypeError, match="`symbol` must be a str"):
        pcf_xdsl.run(module, GRID)
    with pytest.raises(DiagnosticException, match=r"no function @mian.*@main"):
        pcf_xdsl.run(module, "mian")
    with pytest.raises(Finding, match="read-only"):
        pcf_xdsl.run(module, "main", np.broadcast_to(np.int64(0), (3, 4)))
    for workers in (0, 10**9, {"thread": 2}, {"threads": ()}):
        with pytest.raises(ValueError, match="scope"):
            pcf_xdsl.run(module, "main", GRID.copy(), workers=workers)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('"test.op"() : () -> ()', "'test.op' has no implementation"),
        ('"arith.cmpi"(%k1, %k2) <{predicate = -1}> : (i64, i64) -> i1', "predicate"),
        ("spirv.Constant 1 : i32", "run the pass convert-spirv-to-llvm"),
        ("func.call @outside() : () -> ()", "'func.call'.*@outside has no body"),
        ("%m = memref.alloc() : memref<2xcomplex<f32>>", "no values of type complex"),
        ("%a = arith.addi %b, %b : i64\n%b = arith.addi %k1, %k1 : i64", "dominate"),
    ],
)
def test_what_cannot_be_run(body, words):
    with pytest.raises(DiagnosticException, match=words):
        run(body, before="func.func private @outside()")
