"""What a kernel cannot do is an error that names the op."""

import pytest
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl

_DOUBLING = "".join(
    f"func.func private @f{n}() {{ func.call @f{n + 1}() : () -> ()\n"
    f"func.call @f{n + 1}() : () -> ()\nreturn }}\n"
    for n in range(12)
)
_AROUND = f"""
  func.func private @external()
  func.func private @again() {{ func.call @again() : () -> ()\nreturn }}
  memref.global @counter : memref<i32> = dense<0>
  {_DOUBLING} func.func private @f12() {{ return }}"""


def convert(body, options=""):
    text = f"""{_AROUND}
      func.func @main(%n: index, %flag: i1, %x: f64, %bytes: memref<4xi8>) {{ {body}\nreturn }}"""
    return pcf_xdsl.lower(pcf_xdsl.parse(text), f"convert-to-spirv{options}")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("func.call @external() : () -> ()", "'func.call' calls a function with no body"),
        ("func.call @again() : () -> ()", "'func.call' calls @again, which is recursive"),
        ("%m = memref.alloc(%n) : memref<?xf32>", "'memref.alloc' has a size that is only known"),
        ("%m = memref.alloca() : memref<99999xf32>", "'memref.alloca' brings the private memory"),
        ("%m = memref.get_global @counter : memref<i32>", "'memref.get_global' needs @counter"),
        ("%y = math.exp %x : f64", "'math.exp' works on f64"),
        ("%y = arith.fptosi %x : f64 to i128", "'arith.fptosi' uses i128"),
        ("vector.print %x : f64", "'vector.print' has no form in a kernel"),
        ("%c = arith.constant 4294967296 : index", "'arith.constant' has the index 4294967296"),
        ("%m = memref.cast %bytes : memref<4xi8> to memref<*xi8>", "'memref.cast' .*unknown rank"),
        (
            """%b = arith.constant 1 : i8
               %o = memref.atomic_rmw addi %b, %bytes[%n] : (i8, memref<4xi8>) -> i8""",
            "'memref.atomic_rmw' updates i8",
        ),
        (
            "cf.cond_br %flag, ^a, ^b\n^a: cf.br ^b\n^b: cf.cond_br %flag, ^a, ^end\n^end:",
            "'cf.*br' closes a loop that can be entered at several blocks",
        ),
        (
            """%r = scf.for %i = %n to %n step %n iter_args(%old = %bytes) -> memref<4xi8> {
                 %new = memref.alloca() : memref<4xi8>
                 scf.yield %new : memref<4xi8>
               }""",
            "'memref.alloca' makes a buffer that a later round",
        ),
    ],
)
def test_an_op_is_refused(body, message):
    with pytest.raises(DiagnosticException, match=message):
        convert(body)


def test_a_wide_index_needs_the_option():
    body = """%c = arith.constant 4294967296 : index
      %is = arith.cmpi eq, %c, %n : index
      cf.assert %is, "differs" """
    assert "4294967296 : i64" in str(convert(body, "{index-bits=64}"))


def test_inlining_has_a_limit(monkeypatch):
    monkeypatch.setattr("pcf_xdsl.transforms.convert_to_spirv.emitter.MAX_OPS", 1000)
    with pytest.raises(
        DiagnosticException, match=r"'func.call' makes the kernel larger than 1,000"
    ):
        convert("func.call @f0() : () -> ()")


def test_a_kernel_has_no_results():
    module = pcf_xdsl.parse("func.func @f(%x: i32) -> i32 { return %x : i32 }")
    with pytest.raises(DiagnosticException, match=r"'func.func' has results"):
        pcf_xdsl.lower(module, "convert-to-spirv")


@pytest.mark.parametrize("options", ["index-bits=16", "workgroup-size=0", "workgroup-size=1,1,1,1"])
def test_bad_options(options):
    with pytest.raises(ValueError, match=options.partition("=")[0]):
        convert("", f"{{{options}}}")
