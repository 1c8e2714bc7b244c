"""Calling compiled functions: arguments, results and the errors for bad ones."""

import ctypes
import gc
import math
import threading
from functools import cache

import numpy as np
import pytest
from paths import ROOT
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl

pytest.importorskip("llvmlite")

KERNELS = ROOT / "benchmarks" / "kernels"


@cache
def compiled(text, symbol="f"):
    return pcf_xdsl.jit(pcf_xdsl.parse(text), symbol)


def identity(type):
    return compiled(f"func.func @f(%x: {type}) -> {type} {{ return %x : {type} }}")


# Adds each x[i] to y[i] in order, so the result shows whether the two overlap.
ACCUMULATE = """
func.func @f(%x: memref<?xf32>, %y: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %y, %c0 : memref<?xf32>
  scf.for %i = %c0 to %n step %c1 {
    %a = memref.load %x[%i] : memref<?xf32>
    %b = memref.load %y[%i] : memref<?xf32>
    %s = arith.addf %a, %b : f32
    memref.store %s, %y[%i] : memref<?xf32>
  }
  return
}
"""


def ones(n=4):
    return np.ones(n, np.float32)


def frozen(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("type", "given", "returned"),
    [
        ("i1", True, True),
        ("i1", np.False_, False),
        ("i7", 127, -1),
        ("i8", -128, -128),
        ("ui8", 255, 255),
        ("i32", np.uint32(2**32 - 2), -2),
        ("i64", 2**64 - 1, -1),
        ("ui64", 2**64 - 1, 2**64 - 1),
        ("index", -(2**63), -(2**63)),
        ("f16", 0.1, float(np.float16(0.1))),
        ("f16", 1e9, math.inf),
        ("bf16", -1.00390625, -1.0),
        ("f32", np.float32(0.1), float(np.float32(0.1))),
        ("f32", 1e300, math.inf),
        ("f64", 3, 3.0),
        ("!llvm.struct<(i8, array<2 x f32>)>", (-1, [1, 2]), (-1, (1.0, 2.0))),
    ],
)
def test_scalars_cross_both_ways(type, given, returned):
    result = identity(type)(given)
    assert result == returned and result.__class__ is returned.__class__


@pytest.mark.parametrize(
    ("type", "given"),
    [
        ("vector<3xi1>", np.array([True, False, True])),
        ("vector<2x3xf16>", np.arange(6, dtype="f2").reshape(2, 3)),
        ("vector<1xi8>", np.array([-3], "i1")),
        ("vector<f32>", np.array(2.5, "f4")),
        ("memref<f64>", np.array(2.5)),
        ("memref<?xi1>", np.array([True, False, True])),
        ("memref<?x0xi16>", np.zeros((3, 0), "i2")),
        ("memref<2x?xindex>", np.arange(6).reshape(2, 3)),
        ("memref<?xvector<4xf32>>", np.arange(8, dtype="f4").reshape(2, 4)),
        ("memref<?xi64, strided<[2], offset: 5>>", np.arange(9)[1::2]),
        ("memref<?x?xi64, strided<[?, ?], offset: ?>>", np.arange(12).reshape(3, 4).T[::-1, 1:]),
        ("memref<?x?xi64, strided<[?, ?], offset: ?>>", np.broadcast_to(np.arange(2), (3, 2))),
        ("memref<?x?xi64>", np.arange(8).reshape(2, 4)[:1, :3]),
    ],
)
def test_arrays_come_back_as_copies(type, given):
    result = identity(type)(given)
    np.testing.assert_array_equal(result, given, strict=True)
    assert result.flags.owndata and result.flags.writeable


@pytest.mark.parametrize(
    ("type", "given", "error", "message"),
    [
        ("i8", 256, ValueError, "256 does not fit in i8"),
        ("si8", 128, ValueError, "does not fit"),
        ("ui8", -1, ValueError, "does not fit"),
        ("i1", 2, ValueError, "does not fit"),
        ("index", 2**64, ValueError, "does not fit"),
        ("index", 1.0, TypeError, "an integer, not float"),
        ("f64", "1", TypeError, "a real number, not str"),
        ("f64", 10**400, ValueError, "too large"),
        ("vector<3xi1>", [True], ValueError, "shape"),
        ("vector<1xi8>", [0.5], TypeError, "an integer"),
        ("memref<f64>", 1.0, TypeError, "a NumPy array"),
        ("memref<f64>", np.array(1, "f4"), TypeError, "dtype float64, not float32"),
        ("memref<f64>", np.array(1, np.dtype("f8").newbyteorder()), TypeError, "dtype"),
        ("memref<f64>", np.zeros(1), ValueError, "rank 0"),
        ("memref<f64>", np.zeros(9, "u1")[1:].view("f8").reshape(()), ValueError, "not aligned"),
        ("memref<2x?xindex>", np.zeros((3, 2), int), ValueError, "size 2 on axis 0"),
        ("memref<2x?xindex>", np.zeros((2, 2), int).T, ValueError, "strides"),
        ("memref<?xi64, strided<[2], offset: 5>>", np.arange(3), ValueError, r"strides \(16,\)"),
        ("memref<?xvector<4xf32>>", np.zeros((2, 8), "f4")[:, ::2], ValueError, "strides"),
        ("!llvm.ptr", np.arange(4)[::2], ValueError, "contiguous"),
        ("!llvm.ptr", np.array([None]), TypeError, "native numbers"),
        ("!llvm.ptr", 0, TypeError, "a NumPy array"),
    ],
)
def test_a_bad_argument_is_refused(type, given, error, message):
    with pytest.raises(error, match=f"argument 0 of @f: .*{message}"):
        identity(type)(given)


def test_the_number_of_arguments_is_checked():
    with pytest.raises(TypeError, match="takes 2 arguments, not 1"):
        compiled(ACCUMULATE)(ones())


@pytest.mark.parametrize(
    "type",
    ["tensor<2xi4>", "i128", "f80", "memref<*xf32>", "memref<2xi4>", "memref<2xvector<3xf32>>"],
)
def test_a_type_with_no_python_value_is_refused(type):
    with pytest.raises(DiagnosticException, match="cannot be called with or return"):
        identity(type)


def test_an_array_is_passed_without_a_copy():
    array = np.arange(4)[1:]
    assert identity("!llvm.ptr")(array) == array.ctypes.data


def test_only_arrays_that_may_be_written_must_be_writeable():
    y = ones()
    compiled(ACCUMULATE)(frozen(ones()), y)
    assert y.tolist() == [2] * 4
    with pytest.raises(ValueError, match=r"argument 1 .*read-only.*memref\.store"):
        compiled(ACCUMULATE)(y, frozen(ones()))


def test_writes_are_followed_through_views_branches_and_calls():
    f = compiled("""
    func.func private @pass(%m: memref<4xf32>) -> memref<4xf32> { return %m : memref<4xf32> }
    func.func @f(%c: i1, %a: memref<4xf32>, %b: memref<4xf32>, %source: memref<4xf32>) {
      %chosen = scf.if %c -> memref<4xf32> { scf.yield %a : memref<4xf32> }
                else { scf.yield %b : memref<4xf32> }
      %same = func.call @pass(%chosen) : (memref<4xf32>) -> memref<4xf32>
      %view = memref.cast %same : memref<4xf32> to memref<?xf32>
      memref.copy %source, %view : memref<4xf32> to memref<?xf32>
      return
    }""")
    a = ones()
    f(True, a, ones(), frozen(3 * ones()))
    assert a.tolist() == [3] * 4
    with pytest.raises(ValueError, match=r"argument 2 .*read-only"):
        f(True, a, frozen(ones()), ones())


@pytest.mark.parametrize("mark", ["", "{llvm.noalias}"])
def test_overlapping_arrays_give_the_sequential_result(mark):
    both = ones(200)
    compiled(ACCUMULATE.replace("f32>)", f"f32> {mark})"))(both[:-1], both[1:])
    assert both.tolist() == list(range(1, 201))


def test_an_array_may_also_be_reached_through_its_stored_address():
    f = compiled("""
    llvm.func @f(%table: !llvm.ptr, %x: !llvm.ptr, %first: i64, %second: i64) -> i64 {
      %p = llvm.load %table : !llvm.ptr -> !llvm.ptr
      llvm.store %first, %x : i64, !llvm.ptr
      llvm.store %second, %p : i64, !llvm.ptr
      %last = llvm.load %x : !llvm.ptr -> i64
      llvm.return %last : i64
    }""")
    x = np.zeros(1, np.int64)
    assert f(np.array([x.ctypes.data]), x, 1, 2) == 2


def test_globals_last_between_calls_whether_or_not_arrays_overlap():
    f = compiled("""
    memref.global "private" @count : memref<f32> = dense<0.0>
    func.func @f(%x: memref<f32>, %y: memref<f32>) -> memref<f32> {
      %count = memref.get_global @count : memref<f32>
      %a = memref.load %x[] : memref<f32>
      %b = memref.load %count[] : memref<f32>
      %s = arith.addf %a, %b : f32
      memref.store %s, %count[] : memref<f32>
      memref.store %s, %y[] : memref<f32>
      return %count : memref<f32>
    }""")
    x, y = np.array(1, "f4"), np.array(0, "f4")
    assert [float(r) for r in (f(x, y), f(x, x), f(x, y))] == [1, 2, 4]


FRESH = """
!view = memref<2xi64, strided<[2], offset: 1>>
func.func private @make(%n: index) -> memref<?xi64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = memref.alloc(%n) {alignment = 64} : memref<?xi64>
  scf.for %i = %c0 to %n step %c1 {
    %v = arith.index_cast %i : index to i64
    memref.store %v, %m[%i] : memref<?xi64>
  }
  return %m : memref<?xi64>
}
func.func @f(%n: index, %ok: i1) -> (memref<?xi64>, !view, memref<?xi64>, memref<?xi8>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i8
  %m = func.call @make(%n) : (index) -> memref<?xi64>
  %other = func.call @make(%n) : (index) -> memref<?xi64>
  %view = memref.subview %other[1] [2] [2] : memref<?xi64> to !view
  %zeros = memref.alloc(%n) : memref<?xi8>
  scf.for %i = %c0 to %n step %c1 { memref.store %zero, %zeros[%i] : memref<?xi8> }
  cf.assert %ok, "told to fail"
  return %m, %view, %m, %zeros : memref<?xi64>, !view, memref<?xi64>, memref<?xi8>
}
"""


def test_fresh_results_own_their_memory():
    first, view, again, zeros = compiled(FRESH)(4, True)
    first[0] = 9
    assert (again.tolist(), view.tolist(), zeros.tolist()) == ([0, 1, 2, 3], [1, 3], [0] * 4)


def heap_bytes():
    class Usage(ctypes.Structure):
        _fields_ = (("counts", ctypes.c_size_t * 10),)

    usage = getattr(ctypes.CDLL(None), "mallinfo2", None) or pytest.skip("needs glibc")
    usage.restype = Usage
    gc.collect()
    counts = usage().counts
    return counts[4] + counts[7]


# An address that is taken may be kept, so only the results are known to be the caller's.
KEEPING = FRESH.replace(
    "  cf.assert",
    "  %p = memref.extract_aligned_pointer_as_index %m : memref<?xi64> -> index\n  cf.assert",
)


@pytest.mark.parametrize(("text", "ok"), [(FRESH, True), (FRESH, False), (KEEPING, True)])
def test_calls_leave_nothing_allocated(text, ok):
    f, before = compiled(text), heap_bytes()
    failures = 0
    for _ in range(50):
        try:
            f(100_000, ok)
        except DiagnosticException:
            failures += 1
    assert failures == (0 if ok else 50)
    assert heap_bytes() - before < 1_000_000


def test_memory_that_the_program_manages_outlives_the_call():
    f = compiled("""
    llvm.func @malloc(i64) -> !llvm.ptr
    llvm.func @f(%v: i64) -> !llvm.ptr {
      %bytes = llvm.mlir.constant(8) : i64
      %p = llvm.call @malloc(%bytes) : (i64) -> !llvm.ptr
      llvm.store %v, %p : i64, !llvm.ptr
      llvm.return %p : !llvm.ptr
    }""")
    addresses = [f(value) for value in range(5)]
    assert [ctypes.c_int64.from_address(a).value for a in addresses] == list(range(5))


def test_a_call_releases_the_gil_and_calls_may_overlap():
    # Each call raises its own flag and waits for the other's.
    f = compiled("""
    llvm.func @f(%mine: !llvm.ptr, %theirs: !llvm.ptr, %v: i32) -> i32 {
      %zero = llvm.mlir.constant(0 : i32) : i32
      llvm.store %v, %mine atomic seq_cst {alignment = 4 : i64} : i32, !llvm.ptr
      llvm.br ^wait
    ^wait:
      %seen = llvm.load %theirs atomic seq_cst {alignment = 4 : i64} : !llvm.ptr -> i32
      %none = llvm.icmp "eq" %seen, %zero : i32
      llvm.cond_br %none, ^wait, ^done
    ^done:
      llvm.return %seen : i32
    }""")
    a, b, seen = np.zeros(1, "i4"), np.zeros(1, "i4"), []
    thread = threading.Thread(target=lambda: seen.append(f(a, b, 1)))
    thread.start()
    assert f(b, a, 2) == 1
    thread.join()
    assert seen == [2]


def test_code_outlives_its_module_and_other_functions():
    module = pcf_xdsl.parse(ACCUMULATE)
    before = str(module)
    kept, dropped = pcf_xdsl.jit(module, "f"), pcf_xdsl.jit(module, "f")
    assert str(module) == before
    del module, dropped
    gc.collect()
    y = ones()
    kept(ones(), y)
    assert y.tolist() == [2] * 4 and "ret" in kept.assembly()


def test_functions_named_like_the_c_library_are_the_modules_own():
    f = compiled(
        """
    func.func @exp(%x: f64) -> f64 { return %x : f64 }
    func.func @free(%x: f64) -> (f64, f64) {
      %m = memref.alloc() : memref<f64>
      memref.dealloc %m : memref<f64>
      %own = func.call @exp(%x) : (f64) -> f64
      %real = math.exp %x : f64
      return %own, %real : f64, f64
    }""",
        "free",
    )
    assert f(1.0) == (1.0, math.e)


def test_externals_come_from_the_process():
    f = compiled("""
    func.func private @cbrt(f64) -> f64
    func.func private @nobody_calls_this()
    func.func @f(%x: f64, %h: f16, %b: bf16) -> (f64, f16, bf16) {
      %r = func.call @cbrt(%x) : (f64) -> f64
      %hh = arith.mulf %h, %h : f16
      %bb = arith.mulf %b, %b : bf16
      return %r, %hh, %bb : f64, f16, bf16
    }""")
    assert f(8, 1.5, 17) == (2, 2.25, 288)


def test_only_what_the_function_uses_is_compiled():
    f = compiled("""
    func.func @elsewhere() -> index { %id = gpu.thread_id x return %id : index }
    module @inner { util.func @f(%x: i8) -> i8 { util.return %x : i8 } }
    """)
    assert f(3) == 3


def kernel(name):
    return pcf_xdsl.jit(pcf_xdsl.parse_file(KERNELS / f"{name}.mlir"), name)


def test_the_benchmark_kernels_match_numpy():
    a, b, c = np.random.default_rng(0).random((3, 128, 128), np.float32)
    y = b[0].copy()
    kernel("saxpy")(2, a[0], y)
    np.testing.assert_allclose(y, 2 * a[0] + b[0], rtol=1e-6)
    out = np.zeros_like(a)
    kernel("stencil")(a, out)
    total = a[1:-1, 1:-1] + a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]
    np.testing.assert_allclose(out, np.pad(total / 5, 1), rtol=1e-6)
    expected = c + a @ b
    kernel("matmul")(a, b, c)
    np.testing.assert_allclose(c, expected, rtol=1e-5)
    steps = np.zeros((6, 6), np.int32)
    kernel("mandelbrot")(50, steps)
    assert steps[3].tolist() == [50, 50, 50, 50, 50, 5]
