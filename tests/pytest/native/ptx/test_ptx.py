import re
import subprocess

import numpy as np
import pytest
from nvptx import Simulation, assert_ptxas_accepts, context
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl
from pcf_xdsl.native.ptx import to_ptx
from pcf_xdsl.support.diagnostics import MissingDependency

WORKGROUP = "#gpu.address_space<workgroup>"
THREAD = "#pcf_ext.gpu_thread"


def on_threads(name, arguments, body):
    return f"""func.func @{name}({arguments}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      pcf.generic scope({THREAD}) execute[%id: index, %count: index] {{
        {body}
        pcf.return
      }}
      return
    }}
    """


def ptx_of(text, **options):
    try:
        return to_ptx(context(), pcf_xdsl.parse(text), **options)
    except MissingDependency as error:
        pytest.skip(str(error))


def exchanges(type, lines):
    """A kernel that stores what each line makes of `%x` in a row of its own."""
    body = f"""%x = memref.load %in[%id] : memref<?x{type}>
      %lane = gpu.lane_id
      %three = arith.constant 3 : i32
      %eight = arith.constant 8 : i32
      %all = arith.constant 32 : i32\n"""
    for row, line in enumerate(lines):
        results = f"%r{row}, %valid{row}" if "shuffle" in line or "rotate" in line else f"%r{row}"
        body += f"{results} = {line.replace('TYPE', type)}\n"
        if "," in results:
            body += f"%s{row} = arith.select %valid{row}, %r{row}, %x : {type}\n"
        body += f"%row{row} = arith.constant {row} : index\n"
        body += f"memref.store %{'s' if ',' in results else 'r'}{row}, %out[%row{row}, %id]"
        body += f" : memref<{len(lines)}x?x{type}>\n"
    arguments = f"%in: memref<?x{type}>, %out: memref<{len(lines)}x?x{type}>"
    return on_threads(f"exchange_{type}", arguments, body)


EXCHANGES = [
    *(f"gpu.shuffle {mode} %x, %three, %all : TYPE" for mode in ("xor", "up", "down", "idx")),
    "gpu.shuffle down %x, %three, %eight : TYPE",
    "gpu.rotate %x, 3, 8 : TYPE",
    "gpu.subgroup_broadcast %x, specific_lane %three : TYPE",
    "gpu.subgroup_broadcast %x, first_active_lane : TYPE",
    "gpu.subgroup_reduce add %x : (TYPE) -> TYPE",
    "gpu.subgroup_reduce add %x cluster(size = 4) : (TYPE) -> TYPE",
    "gpu.subgroup_reduce add %x cluster(size = 4, stride = 2) : (TYPE) -> TYPE",
    "gpu.all_reduce add %x {} : (TYPE) -> TYPE",
    "gpu.all_reduce %x { ^bb0(%a: TYPE, %b: TYPE): gpu.yield %b : TYPE } : (TYPE) -> TYPE",
]
TYPES = {"i8": np.int8, "f16": np.float16, "f32": np.float32, "i64": np.int64, "f64": np.float64}


@pytest.mark.parametrize("type", ["i8", "f16", "f64"])
def test_exchanges_agree_with_the_interpreter_in_whole_and_partial_warps(type):
    module = pcf_xdsl.parse(exchanges(type, EXCHANGES))
    x = np.random.default_rng(0).integers(-9, 9, 45).astype(TYPES[type])
    expected, got = np.zeros((2, len(EXCHANGES), 45), x.dtype)
    workers = {"gpu_thread": (15, 3), "lane_scope": 32}
    pcf_xdsl.run(module, f"exchange_{type}", x, expected, workers=workers)
    Simulation(module).launch(f"exchange_{type}", (1,), (15, 3), x, 45, got, 45)
    np.testing.assert_array_equal(got, expected)


SCAN = f"""
func.func @scan(%items: memref<?xi64>, %out: memref<?xi64>) {{
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i64
  %n = memref.dim %items, %c0 : memref<?xi64>
  %total = pcf_ext.scan inclusive scope({THREAD}) count(%n) start(%zero) identity(%zero) : i64
  input(%i: index) {{
    %item = memref.load %items[%i] : memref<?xi64>
    pcf_ext.yield %item : i64
  }} combiner(%earlier: i64, %later: i64) {{
    %sum = arith.addi %earlier, %later : i64
    pcf_ext.yield %sum : i64
  }} scan(%i: index, %prefix: i64) {{
    memref.store %prefix, %out[%i] : memref<?xi64>
    pcf_ext.yield
  }}
  return
}}
"""


def test_a_scan():
    items, out = np.arange(300) % 7, np.zeros(300, np.int64)
    Simulation(pcf_xdsl.parse(SCAN)).launch("scan", (1,), (6,), items, 300, out, 300)
    assert out.tolist() == items.cumsum().tolist()


STRIDED = "memref<?x4xf32, strided<[?, 1], offset: ?>>"
CONVENTION = f"""
memref.global "private" constant @"table.of weights" : memref<4xf32> = dense<[1.0, 2.0, 3.0, 4.0]>
func.func private @malloc(%x: f32, %y: f32) -> f32 {{
  %product = arith.mulf %x, %y : f32
  return %product : f32
}}
func.func @"0.scale"(%x: {STRIDED}, %on: i1, %factor: f32, %y: memref<?x?xf32>) {{
  %c0 = arith.constant 0 : index
  %rows = memref.dim %x, %c0 : {STRIDED}
  scf.forall (%row) in (%rows) {{
    %own = memref.alloc() : memref<4xf32>
    %source = memref.subview %x[%row, 0] [1, 4] [1, 1]
      : {STRIDED} to memref<4xf32, strided<[1], offset: ?>>
    memref.copy %source, %own : memref<4xf32, strided<[1], offset: ?>> to memref<4xf32>
    %weights = memref.get_global @"table.of weights" : memref<4xf32>
    linalg.mul ins(%own, %weights : memref<4xf32>, memref<4xf32>) outs(%own : memref<4xf32>)
    cf.assert %on, "switched off"
    scf.forall (%column) in (4) {{
      %item = memref.load %own[%column] : memref<4xf32>
      %scaled = func.call @malloc(%item, %factor) : (f32, f32) -> f32
      %old = memref.atomic_rmw addf %scaled, %y[%row, %column] : (f32, memref<?x?xf32>) -> f32
    }} {{mapping = [#gpu.thread<x>]}}
    memref.dealloc %own : memref<4xf32>
  }} {{mapping = [#gpu.block<x>]}}
  return
}}
"""


def test_the_parameters_of_an_entry():
    simulation = Simulation(pcf_xdsl.parse(CONVENTION))
    x, y = np.arange(40, dtype=np.float32), np.ones((5, 6), np.float32)
    parameters = [x, 2, 5, 7, np.uint8(1), np.float32(0.5), y, 5, 6]
    simulation.launch("k0_scale", (2,), (3,), *parameters)
    assert y[:, :4].tolist() == (1 + x[2:37].reshape(5, 7)[:, :4] * [0.5, 1, 1.5, 2]).tolist()
    assert (y[:, 4:] == 1).all() and "@malloc(" not in simulation.text
    parameters[4] = np.uint8(0)
    with pytest.raises(AssertionError, match="switched off"):
        simulation.launch("k0_scale", (1,), (1,), *parameters)


@pytest.mark.parametrize("visibility", ["", "private"])
def test_a_copy_between_arguments_that_overlap(visibility):
    type = "memref<3x2xi64, strided<[4, 1]>>"
    text = f"""func.func {visibility} @shift(%from: {type}, %to: {type}) {{
      memref.copy %from, %to : {type} to {type}
      return
    }}"""
    x = np.arange(16).reshape(4, 4)
    Simulation(pcf_xdsl.parse(text)).launch("shift", (1,), (1,), x, x[1:])
    assert x[:, :2].tolist() == [[0, 1], [0, 1], [4, 5], [8, 9]]


def counting(scopes):
    """Adds 1 for each worker of the scopes."""
    body = "%old = memref.atomic_rmw addi %one, %x[] : (i32, memref<i32>) -> i32"
    for depth, scope in enumerate(reversed(scopes)):
        body = f"""pcf.generic scope({scope}) execute[%id{depth}: index, %n{depth}: index] {{
          %id{depth}_ = arith.cmpi ult, %id{depth}, %n{depth} : index
          cf.assert %id{depth}_, "an id is too large"
          {body}
          pcf.return
        }}"""
    return f"func.func @count(%x: memref<i32>) {{ %one = arith.constant 1 : i32 {body} return }}"


@pytest.mark.parametrize(
    ("scopes", "workers"),
    [
        (["#pcf_ext.gpu_block"], 2),
        (["#iree_codegen.workgroup_scope", "#iree_gpu.lane_scope"], 2 * 32),
        (["#iree_codegen.workgroup_scope", "#iree_gpu.subgroup_scope"], 2 * 64),
        (["#pcf_ext.gpu_block", "#iree_gpu.subgroup_scope", "#iree_gpu.lane_scope"], 2 * 64),
    ],
)
def test_threads_that_the_kernel_cannot_tell_apart_do_not_repeat_its_work(scopes, workers):
    x = np.zeros((), np.int32)
    Simulation(pcf_xdsl.parse(counting(scopes))).launch("count", (2,), (64,), x)
    assert x == workers


ROTATION = on_threads(
    "rotation",
    "%x: memref<8xi32> {llvm.noalias}",
    f"""%tile = memref.alloc(%count) : memref<?xi32, {WORKGROUP}>
    %after = arith.addi %id, %c1 : index
    %next = arith.remui %after, %count : index
    %own = memref.load %x[%id] : memref<8xi32>
    memref.store %own, %tile[%id] : memref<?xi32, {WORKGROUP}>
    gpu.barrier
    %other = memref.load %tile[%next] : memref<?xi32, {WORKGROUP}>
    memref.store %other, %x[%next] : memref<8xi32>
    gpu.barrier
    %doubled = arith.addi %other, %other : i32
    memref.store %doubled, %x[%next] : memref<8xi32>
    gpu.barrier
    %again = memref.load %x[%id] : memref<8xi32>
    %sum = arith.addi %again, %other : i32
    gpu.barrier
    memref.store %sum, %x[%id] : memref<8xi32>
    memref.dealloc %tile : memref<?xi32, {WORKGROUP}>""",
)


@pytest.mark.parametrize("space", [WORKGROUP, "3"])
def test_barriers_order_shared_memory_and_buffers_that_do_not_alias(space):
    module = pcf_xdsl.parse(ROTATION.replace(WORKGROUP, space))
    x = np.arange(8, dtype=np.int32)
    expected = 2 * x + np.roll(x, -1)
    Simulation(module, (8,)).launch("rotation", (1,), (8,), x)
    assert x.tolist() == expected.tolist()


UNARY = (
    "sin cos tan asin acos atan sinh cosh tanh exp exp2 log log2 log10 asinh atanh cbrt erf erfc "
    "expm1 log1p rsqrt sqrt round roundeven floor ceil trunc absf"
)
FORMULAS = [
    *(f"math.{name} %x" for name in UNARY.split()),
    *(f"{name} %x, %y" for name in ("math.powf", "math.atan2", "math.copysign", "arith.remf")),
    *("math.acosh %y", "math.fma %x, %y, %y", "arith.maximumf %x, %y", "arith.divf %x, %y"),
]


def math_kernel(type):
    vector, buffer = f"vector<2x{type}>", f"memref<?x2x{type}>"
    body = "".join(
        f"%{name} = vector.load %in[%c{row}, %c0] : {buffer}, {vector}\n"
        for row, name in enumerate("xy")
    )
    for row, formula in enumerate(FORMULAS):
        body += f"%r{row} = {formula} : {vector}\n%row{row} = arith.constant {row} : index\n"
        body += f"vector.store %r{row}, %out[%row{row}, %c0] : {buffer}, {vector}\n"
    return on_threads(f"math_{type}", f"%in: {buffer}, %out: {buffer}", body)


@pytest.mark.parametrize("type", ["f16", "f32", "f64"])
def test_math_calls_the_right_functions(type):
    module, x = pcf_xdsl.parse(math_kernel(type)), np.array([[0.5, 0.8], [1.25, 3]], TYPES[type])
    expected, got = np.zeros((2, len(FORMULAS), 2), x.dtype)
    pcf_xdsl.run(module, f"math_{type}", x, expected, workers=1)
    Simulation(module).launch(f"math_{type}", (1,), (1,), x, 2, got, len(FORMULAS))
    np.testing.assert_allclose(got, expected, rtol=4 * np.finfo(x.dtype).eps)


def test_ptxas_accepts_kernels_of_every_kind():
    atomics = "".join(
        f"%{kind}_{type} = memref.atomic_rmw {kind} %{type}, %{type}s[] "
        f": ({type}, memref<{type}>) -> {type}\n"
        for type in (*TYPES, "bf16")
        for kind in ("addf maximumf minnumf mulf" if "f" in type else "addi maxs muli").split()
    )
    arguments = ", ".join(f"%{type}: {type}, %{type}s: memref<{type}>" for type in (*TYPES, "bf16"))
    kernels = [SCAN, CONVENTION, ROTATION, on_threads("atomics", arguments, atomics)]
    ptx = ptx_of("".join([*kernels, exchanges("f16", EXCHANGES)]))
    assert_ptxas_accepts(ptx)
    entries = re.findall(r"\.visible \.entry (\w+)", ptx)
    assert sorted(entries) == ["atomics", "exchange_f16", "k0_scale", "rotation", "scan"]
    assert re.search(r"\.shared .*\[256\]", ptx) and "ld.shared" in ptx and "st.shared" in ptx
    assert ptx.count(".reqntid 64, 1, 1") == 1 and "malloc" not in ptx


def test_math_comes_from_libdevice():
    ptx = ptx_of("".join(map(math_kernel, ("bf16", "f64"))), arch="sm_90")
    assert ".extern" not in ptx and ".target sm_90" in ptx
    assert_ptxas_accepts(ptx, "sm_90")


def test_the_target_takes_options():
    command = ["xdsl-opt", "-t", "pcf-ptx{workgroup-size=4,2 arch=sm_80}"]
    done = subprocess.run(command, input=ROTATION, text=True, capture_output=True, check=True)
    assert ".reqntid 4, 2, 1" in done.stdout and re.search(r"\.shared .*\[32\]", done.stdout)


def kernel(body, arguments="%n: index"):
    return f"func.func @main({arguments}) {{ {body}\n return }}"


def shared(shape, size=""):
    return kernel(f"%tile = memref.alloc({size}) : memref<{shape}xf32, {WORKGROUP}>")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (kernel("vector.print %n : index"), "'vector.print' cannot be part of a PTX kernel"),
        (kernel("omp.barrier"), "'omp.barrier' cannot be part of a PTX kernel"),
        (shared("?", "%n"), "'memref.alloc' allocates workgroup memory of a size"),
        (shared("20000"), "'func.func' needs 80000 bytes of workgroup memory"),
        (kernel("", "%v: vector<4xf32>"), "takes only numbers and ranked memrefs"),
        (kernel("", f"%m: memref<4xf32, {WORKGROUP}>"), "no launch can pass"),
        ("func.func @f(%n: index) -> index { return %n : index }", "'func.func' has results"),
        ("func.func private @g()\n" + kernel("call @g() : () -> ()"), "is defined elsewhere"),
        ("func.func private @g()", "no kernel to print"),
        (counting(["#pcf_ext.threads"]), "'pcf.generic' runs on #pcf_ext.threads"),
    ],
)
def test_what_a_gpu_cannot_do_is_refused(text, message):
    with pytest.raises(DiagnosticException, match=message):
        ptx_of(text)


@pytest.mark.parametrize(
    "options", [{"arch": "sm_20"}, {"workgroup_size": (64, 32)}, {"workgroup_size": (0,)}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=r"arch must be|a block has"):
        ptx_of(kernel(""), **options)
