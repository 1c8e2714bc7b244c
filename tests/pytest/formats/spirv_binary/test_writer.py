"""Text that no compiler made becomes a valid binary with the same meaning, or is refused."""

import re

import numpy as np
import pytest
from binaries import disassemble, read, validate
from driver import run_on_driver
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl

WORDS = "!spirv.ptr<!spirv.struct<(!spirv.rtarray<i32>)>, StorageBuffer>"
INPUTS = np.arange(8, dtype=np.int32)


def shader(body, declarations="", requires=""):
    """`body` turns `%x`, the invocation's word, into `%r`."""
    return f"""spirv.module Logical GLSL450 {requires} {{
      spirv.GlobalVariable @index built_in("LocalInvocationIndex") : !spirv.ptr<i32, Input>
      spirv.GlobalVariable @words bind(0, 0) : {WORDS}
      {declarations}
      spirv.func @f(%x: i32) -> i32 "None" {{
        %one = spirv.Constant 1 : i32
        %three = spirv.Constant 3 : i32
        %low = spirv.SLessThan %x, %three : i32
        %tiny = spirv.SLessThan %x, %one : i32
        {body.replace(";", chr(10))}
        spirv.ReturnValue %r : i32
      }}
      spirv.func @main() "None" {{
        %zero = spirv.Constant 0 : i32
        %index = spirv.mlir.addressof @index : !spirv.ptr<i32, Input>
        %i = spirv.Load "Input" %index : i32
        %words = spirv.mlir.addressof @words : {WORDS}
        %p = spirv.AccessChain %words[%zero, %i] : {WORDS}, i32, i32
        %x = spirv.Load "StorageBuffer" %p : i32
        %r = spirv.FunctionCall @f(%x) : (i32) -> i32
        spirv.Store "StorageBuffer" %p, %r : i32
        spirv.Return
      }}
      spirv.EntryPoint "GLCompute" @main
      spirv.ExecutionMode @main "LocalSize", 8, 1, 1
    }}"""


PROGRAMS = {
    "two edges to one block": """%r = spirv.mlir.selection -> i32 {
        spirv.BranchConditional %low, ^m(%x : i32), ^m(%one : i32)
        ^m(%v: i32): spirv.mlir.merge %v : i32 }""",
    "a selection with one arm": """%r = spirv.mlir.selection -> i32 { spirv.Branch ^a
        ^a: spirv.BranchConditional %low, ^m(%three : i32), ^b
        ^b: spirv.Branch ^m(%x : i32)
        ^m(%v: i32): spirv.mlir.merge %v : i32 }; spirv.mlir.loop {}""",
    "cases out of order": """%r = spirv.mlir.selection -> i32 {
        spirv.Switch %x : i32, [default: ^m(%x : i32), 1: ^second(%x : i32), 4: ^m(%one : i32),
          5: ^m(%three : i32), 2: ^first, 6: ^first]
        ^second(%s: i32): %t = spirv.IMul %s, %three : i32; spirv.Branch ^m(%t : i32)
        ^first: %u = spirv.IAdd %x, %three : i32; spirv.Branch ^second(%u : i32)
        ^m(%v: i32): spirv.mlir.merge %v : i32 }""",
    "branches in no selection": """spirv.BranchConditional %low, ^a, ^b
        ^a: spirv.BranchConditional %tiny, ^early, ^c
        ^early: spirv.ReturnValue %three : i32
        ^c: spirv.Branch ^join(%one : i32)
        ^b: spirv.Switch %x : i32, [default: ^d(%x : i32), 4: ^d(%one : i32)]
        ^d(%e: i32): spirv.Branch ^join(%e : i32)
        ^join(%j: i32): spirv.BranchConditional %low, ^end(%j : i32), ^end(%x : i32)
        ^dead: spirv.Unreachable
        ^end(%r: i32):""",
    "branches that share the block where they end": """%r = spirv.mlir.selection -> i32 {
        spirv.BranchConditional %tiny, ^m(%three : i32), ^a
        ^a: spirv.Switch %x : i32, [default: ^b, 7: ^m(%one : i32)]
        ^b: spirv.BranchConditional %low, ^c, ^join(%x : i32)
        ^c: %two = spirv.IEqual %x, %one : i32; spirv.BranchConditional %two, ^d, ^e
        ^d: spirv.Branch ^join(%three : i32)
        ^e: spirv.Branch ^join(%one : i32)
        ^join(%j: i32): %k = spirv.IMul %j, %j : i32; spirv.Branch ^m(%k : i32)
        ^m(%v: i32): spirv.mlir.merge %v : i32 }""",
    "a switch that only breaks and continues": """%r = spirv.mlir.loop -> i32 {
        spirv.Branch ^h(%x : i32)
        ^h(%n: i32): spirv.Switch %n : i32, [default: ^c, 2: ^e(%n : i32), 9: ^e(%one : i32)]
        ^c: %next = spirv.IAdd %n, %one : i32; spirv.Branch ^h(%next : i32)
        ^e(%out: i32): spirv.mlir.merge %out : i32 }""",
    "three branches with one end": """spirv.BranchConditional %low, ^a, ^end(%x : i32)
        ^a: spirv.BranchConditional %tiny, ^end(%three : i32), ^b
        ^b: %is_one = spirv.IEqual %x, %one : i32; spirv.BranchConditional %is_one, ^c, ^d
        ^c: spirv.Branch ^end(%x : i32)
        ^d: spirv.Branch ^end(%one : i32)
        ^end(%r: i32):""",
    "a variable and selections in a loop's header and continue block": """
        %r = spirv.mlir.loop -> i32 { spirv.Branch ^h(%x, %one : i32, i32)
        ^h(%n: i32, %sum: i32): %v = spirv.Variable init(%three) : !spirv.ptr<i32, Function>
          spirv.mlir.selection { spirv.BranchConditional %low, ^t, ^m
            ^t: spirv.Store "Function" %v, %n : i32; spirv.Branch ^m
            ^m: spirv.mlir.merge }
          %done = spirv.SLessThan %n, %one : i32; spirv.BranchConditional %done, ^e(%sum : i32), ^c
        ^c: %w = spirv.Load "Function" %v : i32; spirv.Store "Function" %v, %sum : i32
          %s = spirv.mlir.selection -> i32 { spirv.BranchConditional %tiny, ^t, ^m(%w : i32)
            ^t: spirv.Branch ^m(%one : i32)
            ^m(%k: i32): spirv.mlir.merge %k : i32 }
          %more = spirv.IAdd %sum, %s : i32; %less = spirv.ISub %n, %one : i32
          spirv.Branch ^h(%less, %more : i32, i32)
        ^e(%out: i32): spirv.mlir.merge %out : i32 }""",
    "unsigned ops on signed types": """%s = spirv.Bitcast %x : i32 to si32
        %d = spirv.Constant -3 : si32; %q = spirv.UDiv %d, %d : si32; %m = spirv.UMod %s, %d : si32
        %c = spirv.IAddCarry %m, %d : !spirv.struct<(si32, si32)>
        %h = spirv.CompositeExtract %c[1 : i32] : !spirv.struct<(si32, si32)>
        %a = spirv.IAdd %h, %q : si32; %w = spirv.UConvert %a : si32 to si64
        %r = spirv.SConvert %w : si64 to i32""",
    "ops that only OpenCL has": """%f = spirv.ConvertSToF %x : i32 to f32
        %nan = spirv.Constant 0x7FC00000 : f32; %g = spirv.Select %low, %nan, %f : i1, f32
        %a = spirv.IsFinite %g : f32; %b = spirv.Ordered %f, %g : f32
        %c = spirv.Unordered %f, %g : f32; %d = spirv.LogicalAnd %a, %b : i1
        %u = spirv.Constant dense<[5, 6]> : vector<2xi32>
        %v = spirv.CompositeConstruct %x, %one : (i32, i32) -> vector<2xi32>
        %w = spirv.Select %d, %u, %v : i1, vector<2xi32>
        %y = spirv.CompositeExtract %w[0 : i32] : vector<2xi32>
        %z = spirv.SpecConstantOperation wraps "spirv.IAdd"(%one, %three) : (i32, i32) -> i32
        %t = spirv.Select %c, %z, %one : i1, i32; %r = spirv.IMul %t, %y : i32""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_binary_means_what_the_text_does(name):
    module, expected = pcf_xdsl.parse(shader(PROGRAMS[name])), INPUTS.copy()
    pcf_xdsl.dispatch(module, groups=(1,), buffers={(0, 0): expected})
    binary = validate(pcf_xdsl.to_spirv(module))
    validate(pcf_xdsl.to_spirv(read(binary)))
    assert run_on_driver(binary, INPUTS)[0].tolist() == expected.tolist() != INPUTS.tolist()


def test_an_undeclared_layout_is_that_of_the_cpu():
    inner = "!spirv.struct<(f32, vector<2xf32>)>"
    matrices = "!spirv.array<2 x !spirv.matrix<2 x vector<3xf32>>>"
    members = f"i32, vector<3xf32>, f32, {matrices}, {inner}, !spirv.array<3 x {inner}>, f32"
    source, target = (f"!spirv.ptr<!spirv.struct<({members})>, StorageBuffer>",) * 2
    body = f"""%a = spirv.mlir.addressof @a : {source}; %b = spirv.mlir.addressof @b : {target}
        spirv.CopyMemory "StorageBuffer" %b, "StorageBuffer" %a : !spirv.struct<({members})>
        %c = spirv.mlir.addressof @c : !spirv.ptr<i32, StorageBuffer>
        %r = spirv.Load "StorageBuffer" %c : i32"""
    declarations = f"""spirv.GlobalVariable @a bind(0, 1) : {source}
        spirv.GlobalVariable @b bind(0, 2) : {target}
        spirv.GlobalVariable @c bind(0, 3) : !spirv.ptr<i32, StorageBuffer>"""
    module = pcf_xdsl.parse(shader(body, declarations))
    arrays = [INPUTS.copy(), np.arange(1.0, 49, dtype="f"), np.zeros(48, "f"), INPUTS[5:].copy()]
    results = run_on_driver(validate(pcf_xdsl.to_spirv(module)), *arrays)
    pcf_xdsl.dispatch(module, groups=(1,), buffers={(0, i): a for i, a in enumerate(arrays)})
    assert [each.tolist() for each in results] == [each.tolist() for each in arrays]


@pytest.mark.parametrize("minor", range(7))
def test_each_version_gets_its_interface_and_extensions(minor):
    requires = f"requires #spirv.vce<v1.{minor}, [Shader], []>"
    binary = pcf_xdsl.to_spirv(pcf_xdsl.parse(shader("%r = spirv.Not %x : i32", "", requires)))
    text = disassemble(validate(binary))
    assert f"Version: 1.{minor}" in text
    assert ("storage_buffer_storage_class" in text) == (minor < 3)
    assert ("%words" in re.search("OpEntryPoint.*", text)[0]) == (minor >= 4)


def needs(body, declarations=""):
    text = shader(body, declarations, "requires #spirv.vce<v1.0, [Shader], []>")
    assembly = disassemble(validate(pcf_xdsl.to_spirv(pcf_xdsl.parse(text))))
    return " ".join(re.findall(r"(?:Version:|OpCapability) (?!Shader)(\S+)", assembly))


def test_a_binary_asks_for_what_it_needs_and_no_more():
    pointer = "!spirv.ptr<i8, StorageBuffer>"
    byte = f"spirv.GlobalVariable @b bind(0, 1) : {pointer}"
    load = f'%p = spirv.mlir.addressof @b : {pointer}; %b = spirv.Load "StorageBuffer" %p : i8;'
    widen = "%r = spirv.SConvert %b : i8 to i32"
    assert needs(load + widen, byte) == "1.0 StorageBuffer8BitAccess"
    assert needs(f"{load} spirv.Not %b : i8; {widen}", byte) == "1.0 StorageBuffer8BitAccess Int8"
    assert (
        needs("%r = spirv.GroupNonUniformBroadcast <Subgroup> %x, %x : i32, i32")
        == "1.5 GroupNonUniformBallot GroupNonUniform"
    )
    assert (
        needs("%r = spirv.SUDot %x, %x, <PackedVectorFormat4x8Bit> : i32 -> i32")
        == "1.0 DotProduct DotProductInput4x8BitPacked"
    )
    assert (
        needs("%r = spirv.GroupNonUniformRotateKHR <Subgroup> %x, %one : i32, i32 -> i32")
        == "1.3 GroupNonUniformRotateKHR GroupNonUniform"
    )


def test_a_module_with_no_entry_point_is_a_library():
    text = """spirv.module Logical GLSL450 {
      spirv.func @main() -> i64 "None" {
        %r = spirv.FunctionCall @"other\\22"() : () -> i64
        spirv.ReturnValue %r : i64
      }
      spirv.func @"other\\22"() -> i64 "None"
    }"""
    binary = validate(pcf_xdsl.to_spirv(pcf_xdsl.parse(text)), target="spv1.3")
    assert pcf_xdsl.to_spirv(pcf_xdsl.parse(str(read(binary)))) == binary
    assert 'LinkageAttributes "main" Export' in disassemble(binary)


SAME = "%r = spirv.Not %x : i32"
REFUSED = {
    "holds no spirv.module": "func.func private @f()",
    "is the second one": shader(SAME) * 2,
    "not an op of the spirv dialect": shader("%r = arith.addi %x, %x : i32"),
    "images are not supported": shader(f"spirv.Undef : !spirv.image<f32, Dim1D>; {SAME}"),
    "no such type": shader(f"spirv.Undef : vector<8xf32>; {SAME}"),
    "write it as a spirv.mlir.loop": shader(
        f"spirv.Branch ^a; ^a: spirv.BranchConditional %low, ^a, ^b; ^b: {SAME}"
    ),
    "calls itself": shader("%r = spirv.FunctionCall @f(%x) : (i32) -> i32"),
    "only compute shaders": shader(SAME).replace("GLCompute", "Fragment"),
    "three positive sizes": shader(SAME).replace(", 8, 1, 1", ", 0, 1, 1"),
    "has no spirv.EntryPoint": shader(SAME).replace("ExecutionMode @main", "ExecutionMode @f"),
    "has no binding": shader(SAME).replace("bind(0, 0)", ""),
    "no size in a buffer": shader(SAME, "spirv.GlobalVariable @b : !spirv.ptr<i1, Uniform>"),
    "does not dominate": shader(f"spirv.Not %r : i32; {SAME}"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_written_is_refused(message):
    module = pcf_xdsl.parse(REFUSED[message])
    with pytest.raises(DiagnosticException, match=re.escape(message)):
        pcf_xdsl.to_spirv(module)
