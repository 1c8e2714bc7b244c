"""Memrefs and tensors through lower-to-llvm, run natively against NumPy."""

import random

import numpy as np
import pytest
from to_llvm import compiled

import pcf_xdsl

INDICES = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(10))
SHAPE = (5, 6, 7)


def spelled(values):
    return ["?" if value is None else str(value) for value in values]


def strided(sizes, strides, offset, element="i32"):
    layout = f"strided<[{', '.join(spelled(strides))}], offset: {spelled([offset])[0]}>"
    return f"memref<{'x'.join([*spelled(sizes), element])}, {layout}>"


def random_subview(rng, name, sizes, kept):
    """A view of %x, each of whose numbers is a literal or an operand; its type; its NumPy index."""
    steps = [
        rng.choice([s for s in (1, 1, 2, -1) if (n - 1) * s < m])
        for n, m in zip(sizes, SHAPE, strict=True)
    ]
    starts = [
        rng.randrange(m - (n - 1) * abs(s)) + (n - 1) * (s < 0)
        for n, m, s in zip(sizes, SHAPE, steps, strict=True)
    ]
    static = [[rng.random() < 0.6 for _ in SHAPE] for _ in range(3)]
    static[1] = [known or not keep for known, keep in zip(static[1], kept, strict=True)]

    def entry(value, known):
        return str(value) if known else f"%c{value}".replace("-", "m")

    lists = "".join(
        f"[{', '.join(map(entry, values, known))}]"
        for values, known in zip((starts, sizes, steps), static, strict=True)
    )
    outer = (42, 7, 1)
    type = strided(
        [sizes[d] if static[1][d] else None for d in range(3) if kept[d]],
        [steps[d] * outer[d] if static[2][d] else None for d in range(3) if kept[d]],
        int(np.dot(starts, outer)) if all(static[0]) else None,
    )
    index = np.ix_(*(o + s * np.arange(n) for o, n, s in zip(starts, sizes, steps, strict=True)))
    return f"{name} = memref.subview %x{lists} : memref<5x6x7xi32> to {type}", type, index


@pytest.mark.parametrize("seed", range(3))
def test_copies_between_random_views_of_one_buffer(seed):
    rng, steps = random.Random(seed), []
    start = np.arange(210, dtype=np.int32).reshape(SHAPE)
    expected = start.copy()
    for n in range(8):
        sizes = [rng.choice([1, 1, 2, 3, extent]) for extent in SHAPE]
        kept = [size > 1 or rng.random() < 0.5 for size in sizes]
        source, source_type, read = random_subview(rng, f"%s{n}", sizes, kept)
        target, target_type, written = random_subview(rng, f"%t{n}", sizes, kept)
        steps += [source, target, f"memref.copy %s{n}, %t{n} : {source_type} to {target_type}"]
        expected[written] = expected[read]
    body = "\n".join(steps)
    text = f"""func.func @f(%x: memref<5x6x7xi32>) {{
      {INDICES} %cm1 = arith.constant -1 : index
      {body}
      return
    }}"""
    native, interpreted = start.copy(), start.copy()
    compiled(text)(native)
    np.testing.assert_array_equal(native, expected)
    pcf_xdsl.run(pcf_xdsl.parse(text), "f", interpreted)
    np.testing.assert_array_equal(interpreted, expected)


def test_copy_of_any_strides_and_of_nothing():
    any = strided([None] * 2, [None] * 2, None)
    f = compiled(f"""
    func.func @f(%a: {any}, %b: memref<?x?xi32>) {{
      memref.copy %a, %b : {any} to memref<?x?xi32>
      return
    }}""")
    x = np.arange(36, dtype=np.int32).reshape(6, 6)
    for source in (x.T, x[::-2, 1:4], x[:0], x[:, :0]):
        target = np.zeros(source.shape, np.int32)
        f(source, target)
        np.testing.assert_array_equal(target, source)
    expected = x.T.copy()
    f(x.T, x)
    np.testing.assert_array_equal(x, expected)


def test_reshapes_and_casts():
    columns = strided([None], [2], 1)
    grid = strided([None, 3], [6, 2], 1)
    f = compiled(f"""
    func.func @f(%x: memref<?x4xi32>, %i: index) -> (i32, i32, index, index) {{
      {INDICES}
      %flat = memref.collapse_shape %x [[0, 1]] : memref<?x4xi32> into memref<?xi32>
      %size = memref.dim %flat, %c0 : memref<?xi32>
      %half = arith.divui %size, %c2 : index
      %odd = memref.reinterpret_cast %flat to offset: [1], sizes: [%half], strides: [2]
        : memref<?xi32> to {columns}
      %rows = arith.divui %half, %c3 : index
      %grid = memref.expand_shape %odd [[0, 1]] output_shape [%rows, 3] : {columns} into {grid}
      %a = memref.load %grid[%c1, %c2] : {grid}
      %extent = memref.dim %grid, %i : {grid}
      %far = "memref.memory_space_cast"(%x) : (memref<?x4xi32>) -> memref<?x4xi32, 3>
      %fixed = memref.cast %far : memref<?x4xi32, 3> to memref<3x4xi32, 3>
      %b = memref.load %fixed[%c2, %c1] : memref<3x4xi32, 3>
      return %a, %b, %size, %extent : i32, i32, index, index
    }}""")
    x = np.arange(12, dtype=np.int32).reshape(3, 4)
    assert [f(x, 0), f(x, 1)] == [(11, 9, 12, 2), (11, 9, 12, 3)]


def test_views_of_bytes_and_metadata():
    line = strided([None], [None], None)
    f = compiled(f"""
    func.func @f(%bytes: memref<?xi8>, %shift: index) -> (i32, index, index, index) {{
      {INDICES}
      %words = memref.view %bytes[%shift][%c5] : memref<?xi8> to memref<?xi32>
      %s = memref.subview %words[%c1][%c2][%c3] : memref<?xi32> to {line}
      %base, %offset, %size, %stride = memref.extract_strided_metadata %s
        : {line} -> memref<i32>, index, index, index
      %v = "memref.alloca_scope"() ({{
        %copy = memref.alloca(%size) : memref<?xi32>
        memref.copy %s, %copy : {line} to memref<?xi32>
        %last = memref.load %copy[%c1] : memref<?xi32>
        "memref.alloca_scope.return"(%last) : (i32) -> ()
      }}) : () -> i32
      return %v, %offset, %size, %stride : i32, index, index, index
    }}""")
    assert f(np.arange(100, 108, dtype=np.int32).view(np.int8), 8) == (106, 1, 2, 3)


def test_collapse_skips_a_dimension_that_is_a_unit_at_run_time():
    any, line = strided([None] * 2, [None] * 2, None), strided([None], [None], None)
    f = compiled(f"""
    func.func @f(%x: {any}, %i: index) -> i32 {{
      %line = memref.collapse_shape %x [[0, 1]] : {any} into {line}
      %v = memref.load %line[%i] : {line}
      return %v : i32
    }}""")
    x = np.arange(12, dtype=np.int32).reshape(3, 4)
    assert [f(x[:, 1:2], 2), f(x[1:2], 2)] == [9, 6]


def test_memrefs_pass_through_branches_selects_calls_and_memory():
    f = compiled("""
    func.func private @swap(%a: memref<?xf64>, %b: memref<?xf64>)
        -> (memref<?xf64>, memref<?xf64>) {
      return %b, %a : memref<?xf64>, memref<?xf64>
    }
    func.func @f(%a: memref<?xf64>, %b: memref<?xf64>, %n: index, %first: i1) -> (f64, index) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %p, %q = scf.for %i = %c0 to %n step %c1 iter_args(%x = %a, %y = %b)
          -> (memref<?xf64>, memref<?xf64>) {
        %r:2 = func.call @swap(%x, %y)
          : (memref<?xf64>, memref<?xf64>) -> (memref<?xf64>, memref<?xf64>)
        scf.yield %r#0, %r#1 : memref<?xf64>, memref<?xf64>
      }
      %chosen = arith.select %first, %p, %q : memref<?xf64>
      %cell = memref.alloca() : memref<memref<?xf64>>
      memref.store %chosen, %cell[] : memref<memref<?xf64>>
      %back = memref.load %cell[] : memref<memref<?xf64>>
      %v = memref.load %back[%c1] : memref<?xf64>
      %size = memref.dim %back, %c0 : memref<?xf64>
      return %v, %size : f64, index
    }""")
    a, b = np.array([1.0, 2.0]), np.array([3.0, 4.0, 5.0])
    assert [f(a, b, 2, True), f(a, b, 3, True), f(a, b, 3, False)] == [(2, 2), (4, 3), (2, 2)]


@pytest.mark.parametrize("kind", ["alloc", "alloca"])
def test_alignment(kind):
    f = compiled(f"""
    func.func @f(%n: index) -> index {{
      %m = memref.{kind}(%n) {{alignment = 4096 : i64}} : memref<?xi8>
      %p = "memref.extract_aligned_pointer_as_index"(%m) : (memref<?xi8>) -> index
      return %p : index
    }}""")
    assert [f(n) % 4096 for n in (1, 33, 1000)] == [0, 0, 0]


@pytest.mark.parametrize(("size", "type"), [("", "memref<4096xi64>"), ("%size", "memref<?xi64>")])
def test_an_alloca_in_a_loop_does_not_grow_the_stack(size, type):
    f = compiled(f"""
    func.func @f(%n: index, %size: index, %at: index, %again: index) -> i64 {{
      {INDICES}
      %zero = arith.constant 0 : i64
      %sum = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %zero) -> (i64) {{
        %a = memref.alloca({size}) : {type}
        %b = memref.alloca({size}) : {type}
        %early = arith.cmpi ult, %i, %c9 : index
        %m = scf.if %early -> {type} {{ scf.yield %a : {type} }} else {{ scf.yield %b : {type} }}
        %v = arith.index_cast %i : index to i64
        memref.store %v, %m[%at] : {type}
        %w = memref.load %m[%again] : {type}
        %next = arith.addi %acc, %w : i64
        scf.yield %next : i64
      }}
      return %sum : i64
    }}""")
    assert f(100_000, 4096, 7, 7) == sum(range(100_000))


def test_allocas_may_be_larger_than_the_stack():
    f = compiled("""
    func.func @f(%v: i8, %at: index, %again: index) -> i8 {
      %m = memref.alloca() : memref<100000000xi8>
      memref.store %v, %m[%at] : memref<100000000xi8>
      %w = memref.load %m[%again] : memref<100000000xi8>
      return %w : i8
    }""")
    assert f(3, 99_999_999, 99_999_999) == 3


def test_an_alloca_that_outlives_its_iteration_stays_distinct():
    f = compiled(f"""
    func.func @f() -> index {{
      {INDICES}
      %first = memref.alloca() : memref<index>
      memref.store %c0, %first[] : memref<index>
      %last = scf.for %i = %c0 to %c5 step %c1 iter_args(%old = %first) -> (memref<index>) {{
        %new = memref.alloca() : memref<index>
        memref.store %c9, %new[] : memref<index>
        %v = memref.load %old[] : memref<index>
        %w = arith.addi %v, %c1 : index
        memref.store %w, %new[] : memref<index>
        scf.yield %new : memref<index>
      }}
      %r = memref.load %last[] : memref<index>
      return %r : index
    }}""")
    assert f() == 5


def test_globals():
    f = compiled(f"""
    "memref.global"() <{{sym_name = "table", sym_visibility = "private", type = memref<2x2xindex>,
      initial_value = dense<[[1, 2], [3, 4]]> : tensor<2x2xindex>, constant}}> : () -> ()
    "memref.global"() <{{sym_name = "flags", sym_visibility = "private", type = memref<3xi1>,
      initial_value = dense<[false, true, false]> : tensor<3xi1>}}> : () -> ()
    "memref.global"() <{{sym_name = "total", sym_visibility = "public", type = memref<index>,
      initial_value = dense<0> : tensor<index>}}> : () -> ()
    func.func @f(%i: index) -> (index, i1) {{
      {INDICES}
      %table = memref.get_global @table : memref<2x2xindex>
      %total = memref.get_global @total : memref<index>
      %flags = memref.get_global @flags : memref<3xi1>
      %item = memref.load %table[%c1, %i] : memref<2x2xindex>
      %old = memref.load %total[] : memref<index>
      %new = arith.addi %old, %item : index
      memref.store %new, %total[] : memref<index>
      %flag = memref.load %flags[%i] : memref<3xi1>
      return %new, %flag : index, i1
    }}""")
    assert [f(0), f(1)] == [(3, False), (7, True)]


INTEGER_UPDATES = {1: 7, 2: 8, 3: 12, 6: 12, 7: -5, 10: -5, 11: 12, 13: -60, 14: -1, 15: -9}
FLOAT_UPDATES = {0: 7, 3: 12, 4: 12, 5: 12, 8: -5, 9: -5, 12: -60}


@pytest.mark.parametrize(
    ("type", "dtype", "updates"),
    [("i32", np.int32, INTEGER_UPDATES), ("f32", np.float32, FLOAT_UPDATES)],
)
def test_atomic_updates(type, dtype, updates):
    body = "".join(
        f"""%i{kind} = arith.constant {n} : index
        %r{kind} = "memref.atomic_rmw"(%v, %x, %i{kind}) <{{kind = {kind} : i64}}>
          : ({type}, memref<?x{type}>, index) -> {type}
        memref.store %r{kind}, %old[%i{kind}] : memref<?x{type}>
        """
        for n, kind in enumerate(updates)
    )
    buffer = f"memref<?x{type}>"
    f = compiled(f"func.func @f(%x: {buffer}, %old: {buffer}, %v: {type}) {{ {body} return }}")
    x, old = np.full(len(updates), -5, dtype), np.zeros(len(updates), dtype)
    f(x, old, 12)
    assert (x.tolist(), set(old.tolist())) == (list(updates.values()), {-5})


@pytest.mark.parametrize("size", ["3", "?"])
def test_a_loaded_tensor_is_a_snapshot(size):
    buffer, tensor = f"memref<{size}xi32>", f"tensor<{size}xi32>"
    f = compiled(f"""
    func.func @f(%a: {buffer}, %b: {buffer}, %n: index) {{
      {INDICES}
      scf.for %i = %c0 to %n step %c1 {{
        %x = iree_codegen.load_from_buffer %a : {buffer} -> {tensor}
        %y = iree_codegen.load_from_buffer %b : {buffer} -> {tensor}
        iree_codegen.store_to_buffer %y, %a : {tensor} into {buffer}
        iree_codegen.store_to_buffer %x, %b : {tensor} into {buffer}
      }}
      return
    }}""")
    a, b = np.array([1, 2, 3], np.int32), np.array([4, 5, 6], np.int32)
    f(a, b, 3)
    assert (a.tolist(), b.tolist()) == ([4, 5, 6], [1, 2, 3])


def test_a_tensor_that_leaves_a_region_is_a_snapshot():
    f = compiled("""
    func.func @f(%a: memref<2xi32>) -> i32 {
      %c1 = arith.constant 1 : index
      %x = iree_codegen.load_from_buffer %a : memref<2xi32> -> tensor<2xi32>
      %y = util.optimization_barrier %x : tensor<2xi32>
      %new = arith.constant dense<[7, 8]> : tensor<2xi32>
      iree_codegen.store_to_buffer %new, %a : tensor<2xi32> into memref<2xi32>
      %v = tensor.extract %y[%c1] : tensor<2xi32>
      return %v : i32
    }""")
    a = np.array([1, 2], np.int32)
    assert (f(a), a.tolist()) == (2, [7, 8])
