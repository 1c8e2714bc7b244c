"""The memref, bufferization and affine ops that xDSL lacks: interpreted, native and in MLIR."""

import numpy as np
import peers
import pytest
from to_llvm import lowered
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl

CONSTANTS = " ".join(f"%c{n} = arith.constant {n} : index" for n in range(9))

# Each gets `%m`, which holds 1 to 12, and gives `%r`.
PROGRAMS = {
    "transpose": (
        """%t = memref.transpose %m (i, j) -> (j, i)
            : memref<3x4xi64> to memref<4x3xi64, strided<[1, 4]>>
        memref.prefetch %m[%c8, %c8], read, locality<3>, data : memref<3x4xi64>
        %r = memref.load %t[%c3, %c1] : memref<4x3xi64, strided<[1, 4]>>""",
        8,
    ),
    "reshape": (
        """%s = memref.alloca() : memref<2xindex>
        memref.store %c6, %s[%c0] : memref<2xindex>
        memref.store %c2, %s[%c1] : memref<2xindex>
        %u = memref.cast %m : memref<3x4xi64> to memref<*xi64>
        %t = memref.reshape %u(%s) : (memref<*xi64>, memref<2xindex>) -> memref<?x?xi64>
        memref.store %c1, %s[%c1] : memref<2xindex>
        %r = memref.load %t[%c4, %c1] : memref<?x?xi64>""",
        10,
    ),
    "realloc": (
        """%flat = memref.collapse_shape %m [[0, 1]] : memref<3x4xi64> into memref<12xi64>
        %own = bufferization.clone %flat : memref<12xi64> to memref<?xi64>
        %short = memref.realloc %own(%c5) : memref<?xi64> to memref<?xi64>
        %long = memref.realloc %short {alignment = 64} : memref<?xi64> to memref<4000xi64>
        %r = memref.load %long[%c4] : memref<4000xi64>
        memref.dealloc %long : memref<4000xi64>""",
        5,
    ),
    "generic_atomic_rmw": (
        """%old = memref.generic_atomic_rmw %m[%c1, %c2] : memref<3x4xi64> {
        ^bb0(%x: i64):
          %square = arith.muli %x, %x : i64
          memref.atomic_yield %square : i64
        }
        %new = memref.load %m[%c1, %c2] : memref<3x4xi64>
        %r = arith.addi %old, %new : i64""",
        7 + 49,
    ),
    "views_of_bytes": (
        """%bytes = memref.alloc() : memref<40xi8>
        %wide = memref.view %bytes[%c8][%c2] : memref<40xi8> to memref<?x2xi64>
        %part = memref.subview %m[0, 0] [%c2, 2] [1, 1]
            : memref<3x4xi64> to memref<?x2xi64, strided<[4, 1]>>
        memref.copy %part, %wide : memref<?x2xi64, strided<[4, 1]>> to memref<?x2xi64>
        %floats = memref.view %bytes[%c0][] : memref<40xi8> to memref<10xf32>
        %one = arith.constant 1.0 : f32
        memref.store %one, %floats[%c7] : memref<10xf32>
        %old = memref.atomic_rmw addf %one, %floats[%c7] : (f32, memref<10xf32>) -> f32
        %again = memref.reinterpret_cast %wide to offset: [1], sizes: [2], strides: [1]
            : memref<?x2xi64> to memref<2xi64, strided<[1], offset: 1>>
        %r = memref.load %again[%c1] : memref<2xi64, strided<[1], offset: 1>>""",
        0x40000000_00000005,
    ),
    "unranked": (
        """%u = memref.cast %m : memref<3x4xi64> to memref<*xi64>
        %n = func.call @last_size(%u) : (memref<*xi64>) -> index
        %back = memref.cast %u : memref<*xi64> to memref<?x?xi64>
        %same, %s = memref.distinct_objects %back, %back : memref<?x?xi64>, memref<?x?xi64>
        %i = index.sub %n, %c1
        %r = memref.load %same[%c2, %i] : memref<?x?xi64>""",
        12,
    ),
    "dealloc": (
        """%yes = index.bool.constant true
        %no = index.bool.constant false
        %a = bufferization.clone %m : memref<3x4xi64> to memref<3x4xi64>
        %b = bufferization.clone %m : memref<3x4xi64> to memref<3x4xi64>
        %c = bufferization.clone %m : memref<3x4xi64> to memref<3x4xi64>
        %view = memref.cast %b : memref<3x4xi64> to memref<?x4xi64>
        %owns:2 = bufferization.dealloc
            (%a, %a, %b, %c : memref<3x4xi64>, memref<3x4xi64>, memref<3x4xi64>, memref<3x4xi64>)
            if (%yes, %yes, %yes, %no) retain (%view, %c : memref<?x4xi64>, memref<3x4xi64>)
        %kept = memref.load %b[%c0, %c2] : memref<3x4xi64>
        %zero = arith.constant 0 : i64
        %first = arith.select %owns#0, %kept, %zero : i64
        %r = arith.select %owns#1, %zero, %first : i64
        memref.dealloc %b : memref<3x4xi64>
        memref.dealloc %c : memref<3x4xi64>""",
        3,
    ),
    "parallel": (
        """%sum, %product, %least = affine.parallel (%i, %j) = (max(0, symbol(%c1)), 0)
            to (min(8, symbol(%c3)), 4) step (1, 2)
            reduce ("addi", "muli", "ori") -> (i64, i64, i64) {
          affine.prefetch %m[%i + 9, %j], write, locality<0>, data : memref<3x4xi64>
          %x = affine.load %m[%i, %j] : memref<3x4xi64>
          affine.yield %x, %x, %x : i64, i64, i64
        }
        %both = arith.addi %sum, %product : i64
        %r = arith.subi %both, %least : i64""",
        (5 + 7 + 9 + 11) + 5 * 7 * 9 * 11 - 15,
    ),
    "parallel_of_nothing": (
        """%all = affine.parallel (%i) = (0) to (symbol(%c0)) reduce ("andi") -> i64 {
          %x = affine.load %m[%i, 0] : memref<3x4xi64>
          affine.yield %x : i64
        }
        %top = affine.parallel (%i) = (0) to (3) reduce ("maximumf") -> f32 {
          %is_first = index.cmp eq(%i, %c0)
          %x = scf.if %is_first -> f32 {
            %high = arith.constant -4.0 : f32
            scf.yield %high : f32
          } else {
            %low = arith.constant -7.0 : f32
            scf.yield %low : f32
          }
          affine.yield %x : f32
        }
        %whole = arith.fptosi %top : f32 to i64
        %r = arith.addi %all, %whole : i64""",
        -5,
    ),
    "transfers": (
        """%fast = memref.alloc() : memref<4xi64, strided<[1]>, 1>
        %tag = memref.alloca() : memref<i32>
        %square = memref.reinterpret_cast %fast to offset: [0], sizes: [2, 2], strides: [2, 1]
            : memref<4xi64, strided<[1]>, 1> to memref<2x2xi64, 1>
        affine.dma_start %m[1, symbol(%c2)], %square[0, 0], %tag[], %c4, %c4, %c2
            : memref<3x4xi64>, memref<2x2xi64, 1>, memref<i32>
        affine.dma_wait %tag[], %c4 : memref<i32>
        memref.dma_start %square[%c0, %c1], %m[%c0, %c0], %c3, %tag[]
            : memref<2x2xi64, 1>, memref<3x4xi64>, memref<i32>
        memref.dma_wait %tag[], %c3 : memref<i32>
        %r = memref.load %m[%c0, %c1] : memref<3x4xi64>""",
        11,
    ),
    "stride_of_a_unit_dimension": (
        """%cube = memref.alloca() : memref<3x4x5xi32>
        %s = memref.subview %cube[0, 0, 0] [1, 1, 2] [1, 1, 1]
            : memref<3x4x5xi32> to memref<1x2xi32, strided<[20, 1]>>
        %t = memref.cast %s : memref<1x2xi32, strided<[20, 1]>> to memref<1x2xi32, strided<[?, 1]>>
        %base, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %t
            : memref<1x2xi32, strided<[?, 1]>> -> memref<i32>, index, index, index, index, index
        %r = index.casts %strides#0 : index to i64""",
        20,
    ),
}

HELPER = """func.func @last_size(%u: memref<*xi64>) -> index {
  %rank = memref.rank %u : memref<*xi64>
  %one = index.constant 1
  %last = index.sub %rank, %one
  %size = memref.dim %u, %last : memref<*xi64>
  return %size : index
}"""


def all_programs(names):
    """`@main` puts each result in `%out`, and returns their sum."""
    functions = [
        f"""func.func @{name}() -> i64 {{
        {CONSTANTS}
        %m = memref.alloca() : memref<3x4xi64>
        %numbers = memref.get_global @numbers : memref<3x4xi64>
        memref.copy %numbers, %m : memref<3x4xi64> to memref<3x4xi64>
        {PROGRAMS[name][0]}
        return %r : i64 }}"""
        for name in names
    ]
    calls = [f"%{name} = call @{name}() : () -> i64" for name in names]
    types = ", ".join(["i64"] * len(names))
    numbers = np.arange(1, 13).reshape(3, 4).tolist()
    return f"""memref.global "private" constant @numbers : memref<3x4xi64> = dense<{numbers}>
    {HELPER} {" ".join(functions)}
    func.func @all() -> ({types}) {{
      {" ".join(calls)}
      return {", ".join(f"%{name}" for name in names)} : {types}
    }}"""


EXPECTED = {name: expected for name, (_, expected) in PROGRAMS.items()}


def test_in_the_interpreter():
    results = pcf_xdsl.run(pcf_xdsl.parse(all_programs(PROGRAMS)), "all")
    assert dict(zip(PROGRAMS, results, strict=True)) == EXPECTED


def test_natively():
    pytest.importorskip("llvmlite")
    results = pcf_xdsl.jit(pcf_xdsl.parse(all_programs(PROGRAMS)), "all")()
    assert dict(zip(PROGRAMS, results, strict=True)) == EXPECTED


def test_mlir_gives_the_same():
    # MLIR's lowering of the others needs passes or a library that this test does not load.
    names = ["transpose", "generic_atomic_rmw", "unranked", "parallel", "parallel_of_nothing"]
    sums = [f"%s{n + 1} = arith.addi %s{n}, %r#{n} : i64" for n in range(len(names))]
    main = f"""func.func @main() -> i64 {{
      %s0 = arith.constant 0 : i64
      %r:{len(names)} = call @all() : () -> ({", ".join(["i64"] * len(names))})
      {" ".join(sums)}
      return %s{len(names)} : i64 }}"""
    assert peers.run_in_mlir(all_programs(names) + main) == sum(map(EXPECTED.get, names))


def test_workers_do_not_lose_a_generic_atomic_update():
    pytest.importorskip("llvmlite")
    module = pcf_xdsl.parse("""func.func @f(%m: memref<f64>, %n: index) {
      %one = arith.constant 1.0 : f64
      pcf.loop scope(#pcf_ext.threads<4>) count(%n) execute[%i: index] {
        %old = memref.generic_atomic_rmw %m[] : memref<f64> {
        ^bb0(%x: f64):
          %is_counting = arith.cmpf oge, %one, %one : f64
          %y = scf.if %is_counting -> f64 {
            %next = arith.addf %x, %one : f64
            scf.yield %next : f64
          } else {
            scf.yield %x : f64
          }
          memref.atomic_yield %y : f64
        }
        pcf.return
      }
      return }""")
    total = np.zeros(())
    pcf_xdsl.run(module, "f", total, 50)
    pcf_xdsl.jit(module, "f")(total, 100_000)
    assert total == 100_050


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            """func.func @f(%m: memref<4xf32>) -> memref<*xf32> {
            %u = memref.cast %m : memref<4xf32> to memref<*xf32>
            return %u : memref<*xf32> }""",
            "pass the ranked one",
        ),
        (
            """func.func @f(%v: vector<4xf8E5M2>) -> f8E5M2 {
            %r = vector.reduction <add>, %v : vector<4xf8E5M2> into f8E5M2
            return %r : f8E5M2 }""",
            "extend it to f32",
        ),
    ],
)
def test_refusals(text, message):
    with pytest.raises(DiagnosticException, match=message):
        lowered(text)
