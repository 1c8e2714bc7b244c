"""LLVM IR from the llvm dialect, checked by running it."""

import ctypes
import math
import os
import subprocess

import numpy as np
import pytest
from peers import tool

import pcf_xdsl
from pcf_xdsl.support.diagnostics import OpError

pytest.importorskip("llvmlite")

from pcf_xdsl.native.cpu.engine import Program
from pcf_xdsl.native.export import to_llvm_ir


def compiled(text, symbol="f"):
    return pcf_xdsl.jit(pcf_xdsl.parse(text), symbol)


def test_several_edges_to_one_block_keep_their_own_values():
    f = compiled("""llvm.func @f(%n: i8, %c: i1, %x: i8, %y: i8) -> i8 {
      llvm.switch %n : i8, ^choose [
        -1: ^end(%x : i8), 1: ^end(%y : i8), 2: ^end(%n : i8), 3: ^choose
      ]
    ^choose:
      llvm.cond_br %c, ^end(%y : i8), ^end(%x : i8)
    ^end(%r: i8):
      llvm.return %r : i8
    }""")
    assert [f(n, False, 10, 20) for n in (-1, 1, 2, 3)] == [10, 20, 2, 10]
    assert f(0, True, 10, 20) == 20


def test_blocks_in_any_order_and_blocks_that_nothing_reaches():
    text = """llvm.func @f(%x: i8) -> i8 {
      llvm.br ^first
    ^last(%r: i8):
      %sum = llvm.add %r, %twice : i8
      llvm.return %sum : i8
    ^orphan(%o: i8):
      llvm.br ^last(%o : i8)
    ^first:
      %twice = llvm.add %x, %x : i8
      llvm.br ^last(%x : i8)
    }"""
    assert "define i8" in to_llvm_ir(pcf_xdsl.parse(text))
    assert compiled(text)(5) == 15


def test_one_intrinsic_at_several_types():
    f = compiled("""llvm.func @f(%x: f32, %v: vector<2xf64>) -> f64 {
      %a = llvm.intr.sqrt(%x) : (f32) -> f32
      %b = llvm.call_intrinsic "llvm.sqrt"(%v) : (vector<2xf64>) -> vector<2xf64>
      %wide = llvm.fpext %a : f32 to f64
      %r = "llvm.intr.vector.reduce.fadd"(%wide, %b) : (f64, vector<2xf64>) -> f64
      llvm.return %r : f64
    }""")
    assert f(4, [9, 16]) == 9


@pytest.mark.parametrize(
    ("value", "type", "expected"),
    [
        ("true", "i1", True),
        ("255 : i8", "i8", -1),
        ("7 : index", "i64", 7),
        ("0.1 : f16", "f16", float(np.float16(0.1))),
        ("1.5 : bf16", "bf16", 1.5),
        ("0.1 : f64", "f32", float(np.float32(0.1))),
        ("0xFF800000 : f32", "f32", -math.inf),
        ("dense<[true, false]> : vector<2xi1>", "vector<2xi1>", [True, False]),
        ("dense<-0.0> : vector<2xf32>", "vector<2xf32>", [-0.0, -0.0]),
        ("dense<[[1], [2]]> : tensor<2x1xi8>", "!llvm.array<2 x vector<1xi8>>", [[1], [2]]),
    ],
)
def test_constants(value, type, expected):
    f = compiled(f"""llvm.func @f() -> {type} {{
      %c = llvm.mlir.constant({value}) : {type}
      llvm.return %c : {type}
    }}""")
    assert repr(np.asarray(f()).tolist()) == repr(expected)


def test_empty_arrays_and_structs():
    exported = to_llvm_ir(
        pcf_xdsl.parse("""
    llvm.mlir.global internal @none(dense<> : tensor<0xf32>) : !llvm.array<0 x f32>
    llvm.func @f(!llvm.struct<()>) -> !llvm.struct<()>""")
    )
    assert "global [0 x float] zeroinitializer" in exported and 'declare {} @"f"({})' in exported


def test_globals_and_names_that_are_not_identifiers():
    name = 'a"b\\\n; ret é'
    program = Program(
        pcf_xdsl.parse(r"""
    !pair = !llvm.struct<(array<2 x i64>, ptr)>
    llvm.mlir.global internal constant @"%0 = \22"("q\22\\\0A\FF\00") : !llvm.array<6 x i8>
    llvm.mlir.global @"a\22b\\\0A; ret é"() {alignment = 256 : i64} : !pair {
      %zero = llvm.mlir.zero : !pair
      %n = llvm.mlir.constant(42) : i64
      %text = llvm.mlir.addressof @"%0 = \22" : !llvm.ptr
      %rest = llvm.getelementptr %text[1] : (!llvm.ptr) -> !llvm.ptr, i8
      %half = llvm.insertvalue %n, %zero[0, 1] : !pair
      %whole = llvm.insertvalue %rest, %half[1] : !pair
      llvm.return %whole : !pair
    }""")
    )
    address = program.address(name)
    first, second, text = (ctypes.c_int64 * 3).from_address(address)
    assert (address % 256, first, second, ctypes.string_at(text)) == (0, 0, 42, b'"\\\n\xff')


def test_nested_modules_keep_their_own_symbols():
    def returning(name, number):
        return f"""llvm.func @{name}() -> i64 {{
          %c = llvm.mlir.constant({number}) : i64
          llvm.return %c : i64
        }}"""

    calling = "llvm.func @f() -> i64 { %r = llvm.call @g() : () -> i64  llvm.return %r : i64 }"
    program = Program(
        pcf_xdsl.parse(f"{returning('g', 1)} module @inner {{ {returning('g', 2)} {calling} }}")
    )
    call = ctypes.CFUNCTYPE(ctypes.c_int64)
    assert [call(program.address(name))() for name in ("g", "f", "inner.g")] == [1, 2, 2]


def test_linkage_and_attributes_are_kept():
    exported = to_llvm_ir(
        pcf_xdsl.parse("""
    llvm.func internal fastcc @f(%p: !llvm.ptr {llvm.noalias, llvm.align = 8 : i64})
        attributes {no_inline, passthrough = ["nounwind", ["a\\22", "b"]]} { llvm.return }""")
    )
    assert 'define internal fastcc void @"f"(ptr noalias align(8) ' in exported
    assert 'noinline nounwind "a\\22"="b"' in exported


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("func.func @f() { return }", r"'func\.func' cannot be exported.*lower-to-llvm"),
        ("llvm.func @f() { %c = arith.constant 1 : i8  llvm.return }", r"'arith\.constant'"),
        ("llvm.func @f() { %c = llvm.mlir.undef : index  llvm.return }", "undef.*index"),
        ("llvm.func @f() { %c = llvm.mlir.constant(1.0) : i8  llvm.return }", "not a constant of"),
        ("llvm.func @f() { %p = llvm.mlir.addressof @g : !llvm.ptr  llvm.return }", "refers to @g"),
        (
            "llvm.func @f(%x: i8) { %y = llvm.bitcast %x : i8 to f32  llvm.return }",
            r"'llvm\.func' is not valid LLVM IR",
        ),
        ('llvm.func @f() { llvm.call_intrinsic "llvm.no"() : () -> ()  llvm.return }', "intrinsic"),
        ("llvm.func @f(%p: i8 {llvm.odd}) { llvm.return }", "not valid LLVM IR"),
        ("llvm.func @f() attributes {personality = @f} { llvm.return }", "personality"),
        ('llvm.mlir.global @g("abc") : !llvm.array<2 x i8>', "3 bytes"),
        ("llvm.mlir.global @g(dense<1> : tensor<3xi8>) : !llvm.array<2 x i8>", "do not fill"),
        ('llvm.func @"a\\00b"()', "name that LLVM cannot hold"),
    ],
)
def test_refuses(text, message):
    module = pcf_xdsl.parse(text)
    with pytest.raises(OpError, match=message):
        to_llvm_ir(module)


def test_the_output_links_with_openmp_and_obeys_its_thread_count(tmp_path):
    module = pcf_xdsl.parse("""func.func @main() -> i32 {
      %seen = memref.alloca() : memref<i32>
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      memref.store %zero, %seen[] : memref<i32>
      pcf.generic scope(#pcf_ext.threads) execute[%id: index, %n: index] {
        memref.atomic_rmw addi %one, %seen[] : (i32, memref<i32>) -> i32
        pcf.return
      }
      %count = memref.load %seen[] : memref<i32>
      return %count : i32
    }""")
    exported = to_llvm_ir(pcf_xdsl.lower(module, "lower-pcf,lower-scf-to-cf,lower-to-llvm"))
    assembly = tool("llc-22", "--relocation-model=pic", stdin=exported)
    tool("gcc", "-fopenmp", "-x", "assembler", "-", "-o", tmp_path / "count", stdin=assembly)
    for threads in (1, 5):
        environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
        assert subprocess.run(tmp_path / "count", env=environment).returncode == threads
