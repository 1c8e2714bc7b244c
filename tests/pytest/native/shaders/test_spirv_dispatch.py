"""`dispatch`: its arguments, its errors, and the memory that a shader sees."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from paths import ROOT
from xdsl.dialects.builtin import IntegerAttr, i32

import pcf_xdsl
from pcf_xdsl.dialects import spirv
from pcf_xdsl.support.diagnostics import OpError

pytest.importorskip("llvmlite")

EXAMPLE = ROOT / "examples" / "shader.mlir"
COLLATZ = pcf_xdsl.parse_file(EXAMPLE)
STEPS = [0, 1, 7, 2, 5, 8, 16, 3, 19, 6]
WORDS = "!spirv.ptr<!spirv.struct<(!spirv.rtarray<i32, stride=4> [0])>, StorageBuffer>"
WORD = "!spirv.ptr<i32, StorageBuffer>"


def numbers():
    return np.arange(1, 11, dtype=np.uint32)


def shader(body, declarations="", data=WORDS):
    """`body` has %data at binding (0, 0), the invocation %i, and the constants %0 to %2."""
    return pcf_xdsl.parse(f"""spirv.module Logical GLSL450 {{
      spirv.GlobalVariable @id built_in("GlobalInvocationId") : !spirv.ptr<vector<3xi32>, Input>
      spirv.GlobalVariable @data bind(0, 0) : {data}
      {declarations}
      spirv.func @main() "None" {{
        %0 = spirv.Constant 0 : i32
        %1 = spirv.Constant 1 : i32
        %2 = spirv.Constant 2 : i32
        %data = spirv.mlir.addressof @data : {data}
        %id = spirv.mlir.addressof @id : !spirv.ptr<vector<3xi32>, Input>
        %ids = spirv.Load "Input" %id : vector<3xi32>
        %i = spirv.CompositeExtract %ids[0 : i32] : vector<3xi32>
        {body}
        spirv.Return
      }}
      spirv.EntryPoint "GLCompute" @main, @id
      spirv.ExecutionMode @main "LocalSize", 2, 1, 1
    }}""")


def at(name, index):
    return f"{name} = spirv.AccessChain %data[%0, {index}] : {WORDS}, i32, i32 -> {WORD}"


@pytest.mark.parametrize(
    "push", [[10], (10,), np.array([10, 99], np.uint32), np.uint32(10), b"\x0a\0\0\0"], ids=repr
)
def test_the_example_with_each_kind_of_push_constants(push):
    data = numbers()
    pcf_xdsl.dispatch(COLLATZ, groups=(2, 1, 1), buffers={(0, 0): data}, push_constants=push)
    assert data.tolist() == STEPS


def test_an_empty_grid_runs_nothing():
    data = numbers()
    pcf_xdsl.dispatch(COLLATZ, groups=(2, 0), buffers={(0, 0): data}, push_constants=[10])
    assert data.tolist() == numbers().tolist()


def test_threads_share_one_module():
    def work(count):
        data = np.tile(numbers(), 2000)
        buffers = {(0, 0): data}
        pcf_xdsl.dispatch(COLLATZ, groups=[2500], buffers=buffers, push_constants=[count * 1000])
        return data.tolist() == STEPS * (count * 100) + list(range(1, 11)) * (2000 - count * 100)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(20)))


def test_a_changed_module_is_compiled_again():
    module = shader(at("%p", "%i") + '\nspirv.Store "StorageBuffer" %p, %2 : i32')
    data = np.zeros(2, np.int32)
    pcf_xdsl.dispatch(module, groups=[1], buffers={(0, 0): data}, push_constants=np.array([]))
    assert data.tolist() == [2, 2]
    *_, two = (op for op in module.walk() if isinstance(op, spirv.ConstantOp))
    two.value = IntegerAttr(5, i32)
    pcf_xdsl.dispatch(module, groups=[1], buffers={(0, 0): data})
    assert data.tolist() == [5, 5]


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "changes, error, message",
    [
        ({"buffers": {(0, 1): numbers()}}, ValueError, r"binding \(0, 0\) \(@numbers\) is missing"),
        ({"buffers": [numbers()]}, TypeError, "buffers must map"),
        ({"buffers": {(0, 0): [1, 2]}}, TypeError, "must be a NumPy array, not a list"),
        ({"buffers": {(0, 0): numbers()[::2]}}, ValueError, "must be C-contiguous"),
        ({"buffers": {(0, 0): read_only(numbers())}}, ValueError, "is read-only"),
        ({"buffers": {(0, 0): np.arange(10.0)}}, TypeError, "has no float64"),
        ({"buffers": {(0, 0): numbers().astype(">u4")}}, TypeError, "cannot have the dtype"),
        ({"buffers": {(0, 0): np.zeros(41, np.uint8)[1:]}}, ValueError, "aligned to 4 bytes"),
        ({"buffers": {(0, 0): numbers()[:9]}}, OpError, r"'spirv.Load' reads outside .*\(0, 0\)"),
        ({"push_constants": None}, ValueError, "push constants .* at least 4 bytes, not 0"),
        ({"push_constants": np.array([10])}, TypeError, "has no int64"),
        ({"push_constants": [2**32]}, ValueError, "does not fit in 32 bits"),
        ({"push_constants": "10"}, TypeError, "push_constants must be"),
        ({"groups": 2}, TypeError, "groups must be"),
        ({"groups": (1.5, 1, 1)}, TypeError, "groups must be"),
        ({"groups": (1, 1, 1, 1)}, ValueError, "groups must be"),
        ({"groups": (-1, 1, 1)}, ValueError, "groups must be"),
        ({"groups": (2**30, 1, 1)}, ValueError, "overflow the 32-bit ids"),
        ({"entry_point": "other"}, ValueError, "no compute entry point 'other'; it has @main"),
    ],
)
def test_bad_arguments(changes, error, message):
    arguments = {"groups": (2, 1, 1), "buffers": {(0, 0): numbers()}, "push_constants": [10]}
    with pytest.raises(error, match=message):
        pcf_xdsl.dispatch(COLLATZ, **arguments | changes)


@pytest.mark.parametrize(
    "element, accepted",
    [
        ("f64", "f8"),
        ("vector<2xsi64>", "i8"),
        ("vector<2xi32>", "i8"),
        ("vector<2xsi32>", "i4"),
        ("vector<2xf32>", "f4"),
    ],
)
def test_numpys_default_dtypes_must_be_in_the_buffer(element, accepted):
    module = shader("", data=WORDS.replace("i32, stride=4", element))
    pcf_xdsl.dispatch(module, groups=[1], buffers={(0, 0): np.zeros(4, accepted)})
    for dtype in {"f8", "i8"} - {accepted}:
        with pytest.raises(TypeError, match=f"has no {np.dtype(dtype)}"):
            pcf_xdsl.dispatch(module, groups=[1], buffers={(0, 0): np.zeros(4, dtype)})


def test_an_int_is_not_taken_for_the_bits_of_a_tiny_float():
    push = "!spirv.ptr<!spirv.struct<(i32 [0], f32 [4])>, PushConstant>"
    body = f"""%push = spirv.mlir.addressof @push : {push}
      %q = spirv.AccessChain %push[%1] : {push}, i32 -> !spirv.ptr<f32, PushConstant>
      %x = spirv.Load "PushConstant" %q : f32
      %n = spirv.ConvertFToS %x : f32 to i32
      {at("%p", "%i")}
      spirv.Store "StorageBuffer" %p, %n : i32"""
    module = shader(body, f"spirv.GlobalVariable @push : {push}")
    for two in 2.0, 0x40000000:
        data = numbers()
        pcf_xdsl.dispatch(module, groups=[1], buffers={(0, 0): data}, push_constants=[7, two])
        assert data[0] == 2
    with pytest.raises(TypeError, match=r"is a float in the shader; pass 2\.0"):
        pcf_xdsl.dispatch(module, groups=[1], buffers={(0, 0): data}, push_constants=[7, 2])


@pytest.mark.parametrize(
    "kind, expected", [("Function", [1] * 4), ("Private", [1] * 4), ("Workgroup", [1, 2, 1, 2])]
)
def test_what_is_uninitialized_starts_as_zero(kind, expected):
    pointer = f"!spirv.ptr<i32, {kind}>"
    local = kind == "Function"
    body = f"""%v = {"spirv.Variable" if local else "spirv.mlir.addressof @v"} : {pointer}
      %old = spirv.Load "{kind}" %v : i32
      %undefined = spirv.Undef : i32
      %step = spirv.IAdd %undefined, %1 : i32
      %new = spirv.IAdd %old, %step : i32
      spirv.Store "{kind}" %v, %new : i32
      {at("%p", "%i")}
      spirv.Store "StorageBuffer" %p, %new : i32"""
    module = shader(body, "" if local else f"spirv.GlobalVariable @v : {pointer}")
    data = np.full(4, 9, np.int32)
    pcf_xdsl.dispatch(module, groups=[2], buffers={(0, 0): data})
    assert data.tolist() == expected


def test_variables_that_would_overflow_the_stack_are_refused():
    variable = "spirv.Variable : !spirv.ptr<!spirv.array<900000 x f32>, Function>\n"
    with pytest.raises(OpError, match=r"'spirv\.Variable' .* too much for the stack"):
        pcf_xdsl.dispatch(shader(variable * 3), groups=[1], buffers={(0, 0): numbers()})


def test_entry_points_are_chosen_by_name():
    other = f"""spirv.func @other() "None" {{ spirv.Return }}
      spirv.GlobalVariable @unused bind(3, 3) : {WORDS}
      spirv.EntryPoint "GLCompute" @other
      spirv.ExecutionMode @other "LocalSize", 1, 1, 1"""
    module = shader(at("%p", "%i") + '\nspirv.Store "StorageBuffer" %p, %1 : i32', other)
    data = np.zeros(3, np.int32)
    with pytest.raises(ValueError, match=r"several entry points \(@other, @main\)"):
        pcf_xdsl.dispatch(module, groups=[1], buffers={})
    pcf_xdsl.dispatch(module, groups=[1], buffers={}, entry_point="other")
    pcf_xdsl.dispatch(module, groups=[1], buffers={(0, 0): data}, entry_point="main")
    assert data.tolist() == [1, 1, 0]


def test_a_buffer_that_is_only_read_may_be_read_only():
    body = f"""{at("%p", "%i")}
      %source = spirv.mlir.addressof @source : {WORDS}
      %q = spirv.AccessChain %source[%0, %i] : {WORDS}, i32, i32 -> {WORD}
      spirv.CopyMemory "StorageBuffer" %p, "StorageBuffer" %q : i32"""
    module = shader(body, f"spirv.GlobalVariable @source bind(1, 7) : {WORDS}")
    data = np.zeros(10, np.uint32)
    pcf_xdsl.dispatch(module, groups=[5], buffers={(0, 0): data, (1, 7): read_only(numbers())})
    assert data.tolist() == numbers().tolist()


def test_private_variables_start_afresh_in_each_invocation():
    private = "!spirv.ptr<i32, Private>"
    declarations = f"""spirv.SpecConstant @start = 40 : i32
      spirv.GlobalVariable @total initializer(@start) : {private}
      spirv.func @add(%x: i32) -> i32 "None" {{
        %p = spirv.mlir.addressof @total : {private}
        %old = spirv.Load "Private" %p : i32
        %new = spirv.IAdd %old, %x : i32
        spirv.Store "Private" %p, %new : i32
        spirv.ReturnValue %new : i32
      }}"""
    body = f"""%a = spirv.FunctionCall @add(%i) : (i32) -> i32
      %b = spirv.FunctionCall @add(%2) : (i32) -> i32
      {at("%p", "%i")}
      spirv.Store "StorageBuffer" %p, %b : i32"""
    data = np.zeros(4, np.int32)
    pcf_xdsl.dispatch(shader(body, declarations), groups=[2], buffers={(0, 0): data})
    assert data.tolist() == [42, 43, 44, 45]


def test_whole_structs_move_between_layouts_and_spare_the_gaps():
    inner = "!spirv.struct<(i16 [0], !spirv.array<2 x vector<2xi16>, stride=6> [4])>"
    outer = f"!spirv.struct<(!spirv.array<2 x {inner}, stride=16> [2])>"
    data = f"!spirv.ptr<{outer}, StorageBuffer>"
    body = f"""%all = spirv.Load "StorageBuffer" %data : {outer}
      %first = spirv.CompositeExtract %all[0 : i32, 0 : i32] : {outer}
      %copy = spirv.Variable init(%first) : !spirv.ptr<{inner}, Function>
      %back = spirv.Load "Function" %copy : {inner}
      %new = spirv.CompositeInsert %back, %all[0 : i32, 1 : i32] : {inner} into {outer}
      spirv.Store "StorageBuffer" %data, %new : {outer}"""
    module, halves = shader(body, data=data), np.arange(16, dtype=np.int16)
    pcf_xdsl.dispatch(module, groups=[1], buffers={(0, 0): halves})
    assert halves.tolist() == [*range(9), 1, 10, 3, 4, 13, 6, 7]
    with pytest.raises(ValueError, match="at least 32 bytes, not 30"):
        pcf_xdsl.dispatch(module, groups=[1], buffers={(0, 0): halves[:15]})


def test_indices_are_signed():
    rows = "!spirv.ptr<!spirv.struct<(!spirv.rtarray<!spirv.array<2 x i32>>)>, StorageBuffer>"
    body = f"""%back = spirv.Constant 255 : ui8
      %same = spirv.BitwiseOr %back, %back : ui8
      %p = spirv.AccessChain %data[%0, %1, %back] : {rows}, i32, i32, ui8 -> {WORD}
      %q = spirv.AccessChain %data[%0, %2, %same] : {rows}, i32, i32, ui8 -> {WORD}
      spirv.Store "StorageBuffer" %p, %1 : i32
      spirv.Store "StorageBuffer" %q, %2 : i32"""
    data = np.zeros(6, np.int32)
    pcf_xdsl.dispatch(shader(body, data=rows), groups=[1], buffers={(0, 0): data})
    assert data.tolist() == [0, 1, 0, 2, 0, 0]


def test_a_division_by_zero_does_not_stop_the_grid():
    body = f"""{at("%p", "%i")}
      %q = spirv.SDiv %2, %i : i32
      spirv.Store "StorageBuffer" %p, %q : i32"""
    data = np.zeros(4, np.int32)
    pcf_xdsl.dispatch(shader(body), groups=[2], buffers={(0, 0): data})
    assert data[1:].tolist() == [2, 1, 0]


def test_accesses_are_checked_through_calls():
    local = "!spirv.ptr<!spirv.array<3 x i32>, Function>"
    declarations = f"""spirv.func @set(%a: {local}, %k: i32) "None" {{
        %p = spirv.AccessChain %a[%k] : {local}, i32 -> !spirv.ptr<i32, Function>
        spirv.Store "Function" %p, %k : i32
        spirv.Return
      }}"""
    body = f"%a = spirv.Variable : {local}\nspirv.FunctionCall @set(%a, %i) : ({local}, i32) -> ()"
    module, buffers = shader(body, declarations), {(0, 0): numbers()}
    pcf_xdsl.dispatch(module, groups=[1], buffers=buffers)
    with pytest.raises(OpError, match="writes outside its variable"):
        pcf_xdsl.dispatch(module, groups=[2], buffers=buffers)


@pytest.mark.parametrize(
    "name, before, after",
    [
        ("IAdd", 6, 6 - 6),
        ("ISub", 6, 6 + 6),
        ("And", 6, 6 & -3),
        ("Or", 6, 6 | -3),
        ("Xor", 6, 6),
        ("SMax", 6, 6),
        ("SMin", 6, -3),
        ("UMax", 6, -3),
        ("UMin", 6, 6),
        ("Exchange", 6, -3),
        ("IIncrement", 6, 8),
        ("IDecrement", 6, 4),
    ],
)
def test_atomics(name, before, after):
    operand = "" if "crement" in name else ", %x"
    body = f"""{at("%p", "%2")}
      {at("%q", "%i")}
      %x = spirv.Constant -3 : i32
      %old = spirv.Atomic{name} <Device> <None> %p{operand} : {WORD}
      spirv.Store "StorageBuffer" %q, %old : i32"""
    data = np.array([0, 0, before], np.int32)
    pcf_xdsl.dispatch(shader(body), groups=[1], buffers={(0, 0): data})
    assert (data[0], data[2]) == (before, after)


def test_an_unknown_built_in_is_named():
    lane = "!spirv.ptr<i32, Input>"
    declaration = f'spirv.GlobalVariable @lane built_in("VertexIndex") : {lane}'
    module = shader(f"%lane = spirv.mlir.addressof @lane : {lane}", declaration)
    with pytest.raises(OpError, match="is the built-in VertexIndex"):
        pcf_xdsl.dispatch(module, groups=[1], buffers={(0, 0): numbers()})
