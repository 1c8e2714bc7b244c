"""The verifiers of the spirv dialect, and its older spelling."""

import re

import pytest
from shaders import generic

import pcf_xdsl
from pcf_xdsl.support.diagnostics import OpError

ARGUMENTS = (
    "%c: i1, %i: i32, %x: f32, %v: vector<2xf32>, %p: !spirv.ptr<!spirv.struct<(f32)>, Input>"
)
MERGE = "^merge: spirv.mlir.merge"
ENTRY = "spirv.Branch ^header\n^header:"


def function(body):
    return f"""spirv.module Logical GLSL450 {{
      spirv.GlobalVariable @g : !spirv.ptr<i32, Private>
      spirv.func @f({ARGUMENTS}) "None" {{
        {body}
        spirv.Return
      }}
    }}"""


def selection(blocks, results=""):
    return f"spirv.mlir.selection {results} {{ {blocks} }}"


def loop(blocks):
    return f"spirv.mlir.loop {{ {blocks} }}"


INVALID = {
    "must hold only a spirv.mlir.merge": selection("spirv.Branch ^a\n^a: spirv.Return"),
    "must have a header block": selection("spirv.mlir.merge"),
    "can only be in the last block": selection(f"spirv.mlir.merge\n{MERGE}"),
    "but spirv.mlir.merge gives ()": selection(f"spirv.Branch ^merge\n{MERGE}", "-> i32"),
    "cannot have results when it is empty": selection("", "-> i32"),
    "first block cannot be branched to": selection(f"^a: spirv.Branch ^a\n{MERGE}"),
    "needs an entry, a header, a continue": loop(f"{ENTRY} spirv.Branch ^merge\n{MERGE}"),
    "entry block must hold only": loop(
        f"%k = spirv.Constant true\n{ENTRY} spirv.Branch ^l\n^l: spirv.Branch ^header\n{MERGE}"
    ),
    "must branch to the header": loop(f"{ENTRY} spirv.Branch ^l\n^l: spirv.Return\n{MERGE}"),
    "only the entry block and the continue block": loop(
        f"{ENTRY} spirv.Branch ^b\n^b: spirv.Branch ^header\n^l: spirv.Branch ^header\n{MERGE}"
    ),
    "passes (f32) to a block that takes (i32)": "spirv.Branch ^a(%x : f32)\n^a(%k: i32):",
    "cannot both be zero": "spirv.BranchConditional %c [0, 0], ^a, ^a\n^a:",
    "exactly two branch weights": "spirv.BranchConditional %c [1], ^a, ^a\n^a:",
    "the same literal": "spirv.Switch %i : i32, [default: ^a, -1: ^a, 4294967295: ^a]\n^a:",
    "does not fit in i32": "spirv.Switch %i : i32, [default: ^a, 4294967296: ^a]\n^a:",
    "returns (i32) from a function": selection(f"spirv.ReturnValue %i : i32\n{MERGE}"),
    "@g does not name a spirv.func": "spirv.FunctionCall @g() : () -> ()",
    "but is called as": "spirv.FunctionCall @f() : () -> ()",
    "@g has type": "spirv.mlir.addressof @g : !spirv.ptr<f32, Private>",
    "must be an integer spirv.Constant": (
        "spirv.AccessChain %p[%i] : !spirv.ptr<!spirv.struct<(f32)>, Input>, i32"
    ),
    "Function storage class": "spirv.Variable : !spirv.ptr<i32, Private>",
    "'Nowhere' is not a case": "spirv.Variable : !spirv.ptr<i32, Nowhere>",
    "index 2 is out of bounds": "spirv.CompositeExtract %v[2 : i32] : vector<2xf32>",
    "does not have 1 members": "spirv.CompositeConstruct %x : (f32) -> vector<2xf32>",
    "do not fill": "spirv.Constant dense<1> : tensor<3xi32> : !spirv.array<2 x i32>",
    "expected an integer": "spirv.IAdd %x, %x : f32",
    "must differ in width": "spirv.SConvert %i : i32 to si32",
    "same number of bits": "spirv.Bitcast %v : vector<2xf32> to i32",
    "differ in component count": "spirv.ConvertFToS %v : vector<2xf32> to i32",
    "expected i1": '"spirv.IEqual"(%i, %i) : (i32, i32) -> i32',
    "images are not supported": "spirv.ImageQuerySize %i : i32 -> i32",
    "'Sideways' is not a case": "spirv.mlir.loop control(Sideways) {}",
    "but got index": "spirv.Constant 1 : index",
    "power of two": 'spirv.Load "Input" %p ["Aligned", 3] : !spirv.struct<(f32)>',
    "Uniform>": 'spirv.Load "Uniform" %p : !spirv.struct<(f32)>',
    "i32, Private>, not": "spirv.mlir.addressof @g : !spirv.ptr<i32, Workgroup>",
    "must be directly in a module": 'spirv.EntryPoint "GLCompute" @f',
    "must be a runtime array": (
        "spirv.ArrayLength %p[0] : !spirv.ptr<!spirv.struct<(f32)>, Input> -> i32"
    ),
    "have different members": "spirv.CopyLogical %v : vector<2xf32> to !spirv.array<2 x f32>",
    "takes an integer": "spirv.GroupNonUniformIAdd <Subgroup> <Reduce> %x : f32 -> f32",
    "a cluster size": "spirv.GroupNonUniformFAdd <Subgroup> <ClusteredReduce> %x : f32 -> f32",
    "four 32-bit integers": "spirv.GroupNonUniformBallot <Subgroup> %c : i32",
    "a square matrix": "spirv.GL.Determinant %v : vector<2xf32> -> f32",
    "offsets for all of its members": "spirv.Undef : !spirv.struct<(i32 [0], i32)>",
}


@pytest.mark.parametrize("message", INVALID)
def test_invalid_ir_is_refused(message):
    with pytest.raises(Exception, match=re.escape(message)) as caught:
        pcf_xdsl.parse(function(INVALID[message]))
    assert type(caught.value).__module__.startswith(("xdsl.", "pcf_xdsl."))


def test_a_call_must_be_in_a_function():
    ops = 'spirv.func @f() "None" { spirv.Return }\nspirv.FunctionCall @f() : () -> ()'
    with pytest.raises(OpError, match=r"FunctionCall': must be in a spirv\.func"):
        pcf_xdsl.parse(f"spirv.module Logical GLSL450 {{ {ops} }}")


def test_a_function_with_no_type_is_refused():
    with pytest.raises(OpError, match=r"'spirv\.func' does not verify"):
        pcf_xdsl.parse('"spirv.func"() <{sym_name = "f"}> ({ spirv.Return }) : () -> ()')


def test_attributes_differ_by_their_contents():
    texts = ["!spirv.ptr<i32, Input>", "!spirv.ptr<i32, Private>"]
    texts += ["!spirv.image<f32, Dim1D>", "!spirv.image<f32, Dim2D>"]
    module = pcf_xdsl.parse("\n".join(f"spirv.Undef : {text}" for text in texts * 2))
    assert len({op.results[0].type for op in module.ops}) == len(texts)


def test_the_older_spelling_gives_the_same_ops():
    old = """spv.module Logical GLSL450 requires #spv.vce<v1.0, [Shader], []> {
      spv.globalVariable @g bind(0, 1) : !spv.ptr<!spv.struct<f32 [0]>, Uniform>
      spv.func @f() -> f32 "None" {
        %zero = spv.constant 0 : i32
        %g = spv._address_of @g : !spv.ptr<!spv.struct<f32 [0]>, Uniform>
        %p = spv.AccessChain %g[%zero] : !spv.ptr<!spv.struct<f32 [0]>, Uniform>, i32
        %x = "spv.Load"(%p) : (!spv.ptr<f32, Uniform>) -> f32
        spv.loop {
        }
        spv.selection {
          spv.Branch ^merge
        ^merge:
          spv._merge
        }
        %y = spv.GLSL.Sqrt %x : f32
        spv.ReturnValue %y : f32
      }
    }"""
    new = old.replace("spv.", "spirv.").replace("<f32 [0]>", "<(f32 [0])>")
    for before, after in {
        "globalVariable": "GlobalVariable",
        "constant": "Constant",
        "_address_of": "mlir.addressof",
        "loop": "mlir.loop",
        "selection": "mlir.selection",
        "_merge": "mlir.merge",
        "GLSL.": "GL.",
    }.items():
        new = new.replace(f"spirv.{before}", f"spirv.{after}")
    from_old, from_new = pcf_xdsl.parse(old), pcf_xdsl.parse(new)
    assert [type(op) for op in from_old.walk()] == [type(op) for op in from_new.walk()]
    assert generic(from_old) == generic(from_new)
