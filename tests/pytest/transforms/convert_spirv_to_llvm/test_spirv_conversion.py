"""`convert-spirv-to-llvm`: control flow, modules, and what it refuses."""

import itertools
import random

import pytest
from peers import run_in_mlir
from shaders import assert_mlir_sees_the_same, convert, generic
from xdsl.context import Context
from xdsl.dialects import builtin, llvm

import pcf_xdsl
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.limits import MAX_REGION_DEPTH
from pcf_xdsl.transforms.convert_spirv_to_llvm import ConvertSPIRVToLLVMPass


def module(body, declarations=""):
    return f"""spirv.module Logical GLSL450 {{
      {declarations}
      spirv.func @main() -> i64 "None" {{
        {body}
      }}
    }}"""


def result_of(text):
    pytest.importorskip("llvmlite")
    return pcf_xdsl.jit(pcf_xdsl.parse(str(convert(text))))()


class Returned(Exception):
    pass


class RandomProgram:
    """Each statement takes a value and gives one, as lines of IR and as a Python function."""

    def __init__(self, seed):
        self.random, self.names, self.lines = random.Random(seed), itertools.count(), []

    def value(self, text):
        name = f"%v{next(self.names)}"
        self.lines.append(f"{name} = {text}")
        return name

    def constant(self, number):
        return self.value(f"spirv.Constant {number} : i64")

    def statements(self, x, depth):
        models = []
        for _ in range(self.random.randint(0 if depth < 3 else 2, 2)):
            kinds = [self.scramble] + [self.selection, self.switch, self.loop] * bool(depth)
            x, model = self.random.choice(kinds)(x, depth - 1)
            models.append(model)

        def run(value):
            for model in models:
                value = model(value)
            return value

        return x, run

    def scramble(self, x, depth):
        factor, step = self.random.randint(2, 9), self.random.randint(1, 99)
        product = self.value(f"spirv.IMul {x}, {self.constant(factor)} : i64")
        total = self.value(f"spirv.IAdd {product}, {self.constant(step)} : i64")
        rest = self.value(f"spirv.SMod {total}, {self.constant(1009)} : i64")
        return rest, lambda value: (value * factor + step) % 1009

    def arm(self, label, target, depth):
        x = f"%v{next(self.names)}"
        self.lines.append(f"^{label}({x}: i64):")
        y, model = self.statements(x, depth)
        if self.random.random() > 0.1:
            self.lines.append(f"spirv.Branch ^{target}({y} : i64)")
            return model
        self.lines.append(f"spirv.ReturnValue {y} : i64")

        def leave(value):
            raise Returned(model(value))

        return leave

    def close(self):
        x = f"%v{next(self.names)}"
        self.lines.append(f"^merge({x}: i64): spirv.mlir.merge {x} : i64 }}")

    def selection(self, x, depth):
        result = self.value("spirv.mlir.selection control(DontFlatten) -> i64 {")
        y, header = self.statements(x, depth)
        small = self.value(f"spirv.SLessThan {y}, {self.constant(500)} : i64")
        true = self.random.choice(["arm", "arm", "merge"])
        self.lines.append(f"spirv.BranchConditional {small}, ^{true}({y}: i64), ^merge({x}: i64)")
        arm = self.arm("arm", "merge", depth)
        self.close()
        chosen = arm if true == "arm" else lambda value: value
        return result, lambda value: chosen(y) if (y := header(value)) < 500 else value

    def switch(self, x, depth):
        selector = self.value(f"spirv.SMod {x}, {self.constant(-3)} : i64")
        result = self.value("spirv.mlir.selection -> i64 {")
        edges = f"default: ^merge({x} : i64), -2: ^first({x} : i64), 0: ^second({x} : i64)"
        self.lines.append(f"spirv.Switch {selector} : i64, [{edges}]")
        first, second = self.arm("first", "second", depth), self.arm("second", "merge", depth)
        self.close()
        cases = {-2: lambda value: second(first(value)), -1: lambda value: value, 0: second}
        return result, lambda value: cases[value % -3](value)

    def loop(self, x, depth):
        zero, one, trips = self.constant(0), self.constant(1), self.random.randint(0, 3)
        result = self.value("spirv.mlir.loop -> i64 {")
        i, y, z = (f"%v{next(self.names)}" for _ in range(3))
        self.lines.append(f"spirv.Branch ^header({zero}, {x} : i64, i64)")
        self.lines.append(f"^header({i}: i64, {y}: i64):")
        more = self.value(f"spirv.SLessThan {i}, {self.constant(trips)} : i64")
        self.lines.append(f"spirv.BranchConditional {more}, ^body({y} : i64), ^merge({y} : i64)")
        body = self.arm("body", "latch", depth)
        self.lines.append(f"^latch({z}: i64):")
        following = self.value(f"spirv.IAdd {i}, {one} : i64")
        self.lines.append(f"spirv.Branch ^header({following}, {z} : i64, i64)")
        self.close()

        def run(value):
            for _ in range(trips):
                value = body(value)
            return value

        return result, run


def random_case(seed):
    program = RandomProgram(seed)
    x, model = program.statements(program.constant(seed * 77), 3)
    try:
        expected = model(seed * 77)
    except Returned as early:
        expected = early.args[0]
    return module("\n".join([*program.lines, f"spirv.ReturnValue {x} : i64"])), expected


@pytest.mark.parametrize("seed", range(15))
def test_random_control_flow(seed):
    text, expected = random_case(seed)
    assert result_of(text) == expected


def test_mlir_agrees_on_random_control_flow():
    text, expected = random_case(21)
    assert_mlir_sees_the_same(text)
    assert run_in_mlir(generic(convert(text))) == expected


def test_nesting_up_to_the_limit():
    depth = MAX_REGION_DEPTH - 4
    opening = "spirv.mlir.selection { spirv.BranchConditional %t, ^in, ^out\n^in:\n" * depth
    closing = "^out: spirv.mlir.merge }\nspirv.ReturnValue %no : i64\n" * depth
    constants = "%t = spirv.Constant true\n%no = spirv.Constant 0 : i64\n"
    innermost = "%yes = spirv.Constant 7 : i64\nspirv.ReturnValue %yes : i64\n"
    assert result_of(module(constants + opening + innermost + closing)) == 7


def test_a_two_block_selection_that_returns_stays():
    body = """%one = spirv.Constant 1 : i64
      spirv.mlir.selection {
        spirv.ReturnValue %one : i64
      ^merge:
        spirv.mlir.merge
      }
      spirv.Unreachable"""
    assert result_of(module(body)) == 1


def test_a_two_block_selection_with_an_unknown_op_stays():
    body = """spirv.mlir.selection {
        "other.effect"() : () -> ()
        spirv.Branch ^merge
      ^merge:
        spirv.mlir.merge
      }
      spirv.Unreachable"""
    parsed = pcf_xdsl.parse(module(body), allow_unregistered=True)
    ConvertSPIRVToLLVMPass().apply(Context(), parsed)
    assert "other.effect" in str(parsed)


def test_a_table_is_copied_from_a_constant_and_stays_writable():
    row, words = "vector<3xi64>", "!spirv.array<6 x vector<3xi64>>"
    rows = ", ".join(f"dense<[{k}, {-k}, {k * k}]> : {row}" for k in range(6))
    local, one = f"!spirv.ptr<{words}, Function>", "!spirv.ptr<i64, Function>"
    body = f"""%table = spirv.Constant [{rows}] : {words}
      %five = spirv.Constant 5 : i64
      %two = spirv.Constant 2 : i64
      %a = spirv.Variable init(%table) : {local}
      %b = spirv.Variable : {local}
      spirv.Store "Function" %b, %table : {words}
      %p = spirv.AccessChain %a[%five, %two] : {local}, i64, i64 -> {one}
      %q = spirv.AccessChain %b[%five, %two] : {local}, i64, i64 -> {one}
      %x = spirv.Load "Function" %p : i64
      spirv.Store "Function" %p, %two : i64
      %y = spirv.Load "Function" %q : i64
      %product = spirv.IMul %x, %y : i64
      spirv.ReturnValue %product : i64"""
    text = module(body, 'spirv.func @main.table0() "None" { spirv.Return }')
    names = [op.name for op in convert(text).walk()]
    assert (names.count("llvm.mlir.global"), names.count("llvm.store")) == (1, 1)
    assert result_of(text) == 625
    assert run_in_mlir(generic(convert(text))) == 625


def test_a_variable_in_a_loop_is_initialized_on_each_trip_and_takes_one_slot():
    body = """%zero = spirv.Constant 0 : i64
      %one = spirv.Constant 1 : i64
      %trips = spirv.Constant 3000000 : i64
      %count = spirv.mlir.loop -> i64 {
        spirv.Branch ^header(%zero : i64)
      ^header(%i: i64):
        %p = spirv.Variable init(%one) : !spirv.ptr<i64, Function>
        %step = spirv.Load "Function" %p ["Volatile"] : i64
        spirv.Store "Function" %p, %trips ["Volatile"] : i64
        %next = spirv.IAdd %i, %step : i64
        spirv.Branch ^latch
      ^latch:
        %more = spirv.SLessThan %next, %trips : i64
        spirv.BranchConditional %more, ^header(%next : i64), ^merge
      ^merge:
        spirv.mlir.merge %next : i64
      }
      spirv.ReturnValue %count : i64"""
    assert result_of(module(body)) == 3000000


def test_private_variables_with_no_entry_point_are_globals():
    pair = "!spirv.struct<(i1, i64)>"
    declarations = f"""spirv.SpecConstant @on = true
      spirv.SpecConstant @start = -5 : i64
      spirv.SpecConstantComposite @both (@on, @start) : {pair}
      spirv.GlobalVariable @state initializer(@both) : !spirv.ptr<{pair}, Private>
      spirv.GlobalVariable @shared : !spirv.ptr<i64, Workgroup>"""
    body = f"""%p = spirv.mlir.addressof @state : !spirv.ptr<{pair}, Private>
      %q = spirv.mlir.addressof @shared : !spirv.ptr<i64, Workgroup>
      %state = spirv.Load "Private" %p : {pair}
      %flag = spirv.CompositeExtract %state[0 : i32] : {pair}
      %x = spirv.CompositeExtract %state[1 : i32] : {pair}
      %y = spirv.mlir.referenceof @start : i64
      %z = spirv.SpecConstantOperation wraps "spirv.IMul"(%y, %y) : (i64, i64) -> i64
      spirv.Store "Workgroup" %q, %z : i64
      %w = spirv.Load "Workgroup" %q : i64
      %sum = spirv.IAdd %x, %w : i64
      %r = spirv.Select %flag, %sum, %x : i1, i64
      spirv.ReturnValue %r : i64"""
    text = module(body, declarations)
    assert result_of(text) == 20
    assert_mlir_sees_the_same(text)
    assert run_in_mlir(generic(convert(text))) == 20


def test_modules_stay_nested_only_if_names_clash():
    def named(module_name, function):
        body = f'spirv.func @{function}() "None" {{ spirv.Return }}'
        return f"spirv.module {module_name} Logical GLSL450 {{ {body} }}\n"

    text = named("@f", "f") + named("@second", "f") + named("", "g") + named("", "host")
    ops = list(convert(text + "func.func private @host()").ops)
    assert [op.name for op in ops[:4]] == [llvm.FuncOp.name, builtin.ModuleOp.name] * 2
    assert ops[1].sym_name.data == "second"


def test_locations_are_kept():
    text, _ = random_case(3)
    (function,) = convert(text).ops
    assert all(isinstance(op.location, builtin.FileLineColLoc) for op in function.walk())


def variable(type, storage_class="StorageBuffer", rest="bind(0, 0)"):
    return f"spirv.GlobalVariable @v {rest} : !spirv.ptr<{type}, {storage_class}>"


MATRIX = "!spirv.matrix<2 x vector<2xf32>>"
BLOCK = f"!spirv.ptr<!spirv.struct<({MATRIX} [0, RowMajor, MatrixStride=16])>, Uniform>"
FENCE = "<Workgroup>, <AcquireRelease|WorkgroupMemory>"


@pytest.mark.parametrize(
    "declarations, body, message",
    [
        ("", f"spirv.ControlBarrier <Device>, {FENCE}", "ControlBarrier' can wait only for"),
        ("", "%e = spirv.GroupNonUniformElect <Workgroup> : i1", "Elect' .*scope Subgroup"),
        ('spirv.func @__shader_lane() "None" { spirv.Return }', "", "reserved; rename it"),
        ("", '%i = "spirv.Image"() : () -> i32', "'spirv.Image' .*images are not"),
        ("", '"spirv.Novel"() : () -> ()', "'spirv.Novel' is not supported"),
        (variable("!spirv.image<f32, Dim2D>", "UniformConstant"), "", "images are not"),
        (variable("!spirv.struct<(i1 [0])>"), "", "holds a bool"),
        (variable("!spirv.struct<(i32 [2])>"), "", "misaligned offset 2"),
        (variable("!spirv.struct<(!spirv.rtarray<i64, stride=4>)>"), "", "stride is smaller"),
        (variable("!spirv.array<2 x !spirv.struct<(i32)>>"), "", "array of buffers"),
        (variable("!spirv.rtarray<i32>", "Private", ""), "", "cannot hold a runtime array"),
        (variable("i32", "PhysicalStorageBuffer"), "", "physical pointers"),
        ('spirv.ExecutionMode @main "RoundingModeRTZ", 32', "", "RoundingModeRTZ"),
        ("", "%u = spirv.Undef : !spirv.array<999999999999 x i8>", "more than 16384 scalars"),
        ("", "%u = spirv.Undef : index", "uses the type index"),
        ("", '%x = "test.op"() : () -> si32', "'test.op' is not a SPIR-V op"),
        (
            f"spirv.GlobalVariable @v bind(0, 0) : {BLOCK}",
            f"""%zero = spirv.Constant 0 : i32
            %t = spirv.Constant true
            %v = spirv.mlir.addressof @v : {BLOCK}
            %m = spirv.AccessChain %v[%zero] : {BLOCK}, i32 -> !spirv.ptr<{MATRIX}, Uniform>
            %s = spirv.Select %t, %m, %m : i1, !spirv.ptr<{MATRIX}, Uniform>""",
            "'spirv.Select' would lose",
        ),
    ],
    ids=lambda text: text[-20:],
)
def test_refusals_name_the_cause_and_change_nothing(declarations, body, message):
    fine = 'spirv.module Logical GLSL450 { spirv.func @fine() "None" { spirv.Return } }'
    text = fine + module(f"{body}\nspirv.Unreachable", declarations)
    parsed = pcf_xdsl.parse(text, allow_unregistered=True)
    before = str(parsed)
    with pytest.raises(OpError, match=message):
        ConvertSPIRVToLLVMPass().apply(Context(), parsed)
    assert str(parsed) == before


def test_ops_outside_a_spirv_func_are_refused():
    with pytest.raises(OpError, match=r"'spirv\.Constant' must be in a spirv\.func"):
        convert("func.func @f() { %x = spirv.Constant 1 : i32\nfunc.return }")
