"""Tensors, DLPack, and the memory of results."""

import gc
from functools import cache

import numpy as np
import pytest

import pcf_xdsl

pytest.importorskip("llvmlite")


@cache
def compiled(text):
    return pcf_xdsl.jit(pcf_xdsl.parse(text), "f")


# Gives `%n` bytes that start with `%first`, and their first two.
BYTES = """
func.func @f(%n: index, %first: i8) -> (memref<?xi8>, memref<2xi8, strided<[1]>>) {
  %c0 = arith.constant 0 : index
  %all = memref.alloc(%n) : memref<?xi8>
  %other = memref.alloc(%n) : memref<?xi8>
  memref.store %first, %all[%c0] : memref<?xi8>
  memref.store %first, %other[%c0] : memref<?xi8>
  %two = memref.subview %other[0] [2] [1] : memref<?xi8> to memref<2xi8, strided<[1]>>
  return %all, %two : memref<?xi8>, memref<2xi8, strided<[1]>>
}"""


@pytest.mark.parametrize("size", [100_000, 5_000_000])
def test_a_new_buffer_is_handed_over_and_lives_as_long_as_its_views(size):
    f = compiled(BYTES)
    whole, two = f(size, 1)
    assert not whole.flags.owndata and whole.flags.writeable and whole.ctypes.data % 64 == 0
    assert two.flags.owndata, "a small view must not keep a large buffer"
    view = whole[:1]
    del whole
    gc.collect()
    later = [f(size, first)[0] for first in (2, 3, 4)]
    assert [array[0] for array in (view, two, *later)] == [1, 1, 2, 3, 4]


def test_a_large_buffer_is_used_again_only_for_its_own_size():
    f = compiled(BYTES)
    address = f(7_000_000, 1)[0].ctypes.data
    others = [f(size, 1)[0] for size in (3_000_000, 7_100_000)]
    assert address not in [array.ctypes.data for array in others]
    assert len({f(7_000_000, 1)[0].ctypes.data for _ in range(20)}) <= 2


def test_calloc_clears_a_buffer_that_is_used_again():
    f = compiled("""llvm.func @calloc(i64, i64) -> !llvm.ptr
    llvm.func @free(!llvm.ptr)
    llvm.func @f(%count: i64, %each: i64, %new: i8) -> i8 {
      %bytes = llvm.call @calloc(%count, %each) : (i64, i64) -> !llvm.ptr
      %old = llvm.load volatile %bytes : !llvm.ptr -> i8
      llvm.store volatile %new, %bytes : i8, !llvm.ptr
      llvm.call @free(%bytes) : (!llvm.ptr) -> ()
      llvm.return %old : i8
    }""")
    assert [f(1_000_000, 2, 7) for _ in range(3)] == [0, 0, 0]
    with pytest.raises(MemoryError):
        f(2**62 + 500_000, 4, 7)


class Foreign:
    """An array of another library, which has DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OnAGpu:
    def __dlpack__(self, **options):
        raise BufferError("not in the host's memory")


def test_dlpack_arguments_are_not_copied():
    f = compiled("func.func @f(%p: !llvm.ptr) -> !llvm.ptr { return %p : !llvm.ptr }")
    array = np.arange(4)
    assert f(Foreign(array)) == array.ctypes.data
    with pytest.raises(TypeError, match=r"argument 0 .*host's memory.*on the CPU"):
        f(OnAGpu())


def add(type, marks=""):
    """Adds its arguments, with the first as the destination."""
    return compiled(f"""func.func private @f(%a: {type} {marks}, %b: {type}) -> ({type}, {type}) {{
      %sum = linalg.add ins(%a, %b : {type}, {type}) outs(%a : {type}) -> {type}
      return %sum, %b : {type}, {type}
    }}""")


def test_tensors_are_values():
    x = np.arange(6, dtype="f4").reshape(2, 3)
    frozen, unaligned = np.broadcast_to(x[0], (2, 3)), np.ones(25, "u1")[1:].view("f4")
    for a, b in [(x, x), (x.T, x.T[::-1]), (frozen, x), (unaligned.reshape(2, 3), x)]:
        before = a.copy(), b.copy()
        total, same = add("tensor<?x?xf32>")(a, Foreign(b))
        np.testing.assert_array_equal([total, same, a, b], [a + b, b, *before])
        assert not np.shares_memory(same, b) and not np.shares_memory(total, a)


def test_a_tensor_is_checked_as_the_user_wrote_it():
    with pytest.raises(TypeError, match=r"argument 1 of @f: tensor<\?x\?xf32> needs the dtype"):
        add("tensor<?x?xf32>")(np.ones((1, 1), "f4"), np.ones((1, 1)))


def test_a_tensor_of_rank_zero_takes_a_number():
    total, _ = add("tensor<i32>")(np.int32(2), 3)
    assert total.shape == () and total.dtype == "i4" and total == 5


def test_a_writable_tensor_changes_no_other_argument():
    f = add("tensor<4xi64>", "{bufferization.writable = true}")
    for a in (np.arange(4), np.frombuffer(np.arange(4).tobytes(), np.int64)):
        assert [result.tolist() for result in f(a, a)] == [[0, 2, 4, 6], [0, 1, 2, 3]]


def test_a_tensor_keeps_its_value_while_a_memref_over_it_is_written():
    f = compiled("""func.func @f(%t: tensor<i64>, %m: memref<i64>, %new: i64) -> i64 {
      memref.store %new, %m[] : memref<i64>
      %old = tensor.extract %t[] : tensor<i64>
      return %old : i64
    }""")
    both = np.array(1)
    assert (f(both, both, 2), both) == (1, 2)


def test_bf16_tensors_cross_as_float32():
    a = np.array([1, 1.00390625, 1.01171875, np.nan, -np.inf, 3.4e38], "f4")
    total, same = add("tensor<6xbf16>")(np.zeros(6, "f4"), a)
    expected = np.array([1, 1, 1.015625, np.nan, -np.inf, np.inf], "f4")
    np.testing.assert_array_equal([total, same], np.stack([expected] * 2), strict=True)


def test_jax_arrays():
    jnp = pytest.importorskip("jax.numpy")
    for type, dtype in (("tensor<6xbf16>", jnp.bfloat16), ("tensor<?x?xf32>", jnp.float32)):
        x = jnp.asarray(np.arange(6).reshape((6,) if "6" in type else (2, 3)), dtype)
        assert add(type)(x, x)[0].ravel().tolist() == [0, 2, 4, 6, 8, 10]
