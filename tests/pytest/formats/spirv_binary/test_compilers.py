"""What real compilers emit is read, printed, parsed and written, and then means the same."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from binaries import (
    assemble,
    disassemble,
    glslang,
    linked,
    optimized,
    read,
    rewritten,
    slang,
    through_text,
    validate,
)
from driver import run_on_driver
from paths import ROOT
from peers import tool
from shaders import assert_mlir_sees_the_same, generic
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl
from pcf_xdsl.dialects import spirv

SHADERS = Path(__file__).parent / "shaders"
WORDS = np.array([41, 3, 18, 7, 64, 29, 12, 5], np.uint32)
ITEMS = np.linspace(-2, 3, 40, dtype=np.float32)


def compiled(name, *flags, target="vulkan1.1"):
    hlsl = ("-D", "-S", "comp", "-e", "main") * name.endswith(".hlsl")
    return glslang((SHADERS / name).read_text(), *hlsl, *flags, target=target, file=name)


BUILDS = {
    "math, 1.0": lambda: compiled("math.comp", target="vulkan1.0"),
    "math, optimized": lambda: optimized(compiled("math.comp")),
    "math, 1.6 with lines": lambda: compiled("math.comp", "-g", target="vulkan1.3"),
    "groups, debug information": lambda: compiled("groups.comp", "-gVS"),
    "groups, 1.6 optimized": lambda: optimized(compiled("groups.comp", target="vulkan1.3")),
    "hlsl": lambda: compiled("sort.hlsl"),
    "slang": lambda: slang(SHADERS / "sort.hlsl", "-g2", "-O0"),
}


@pytest.mark.parametrize("build", BUILDS)
def test_a_rewritten_binary_gives_the_same_result(build):
    binary = BUILDS[build]()
    again = rewritten(binary)
    assert again[4:8] == binary[4:8]
    before, after = (run_on_driver(each, WORDS, ITEMS)[0] for each in (binary, again))
    assert after.tolist() == before.tolist() != WORDS.tolist()


@pytest.mark.parametrize(
    "build",
    [
        lambda: compiled("features.comp"),
        lambda: compiled("features.comp", target="vulkan1.3"),
        lambda: compiled("sort.hlsl", target="vulkan1.3"),
        lambda: slang(SHADERS / "particles.slang"),
    ],
)
def test_writing_loses_nothing_that_was_read(build):
    module = pcf_xdsl.parse(generic(read(build())))
    binary = validate(pcf_xdsl.to_spirv(module))
    # An arm that has become empty needs no selection the second time.
    structure = re.compile("selection|merge|Branch|Constant$")
    before, after = (
        sorted(op.name for op in each.walk() if not structure.search(op.name))
        for each in (module, read(binary))
    )
    assert after == before


@pytest.mark.parametrize("name", ["math.comp", "groups.comp", "features.comp"])
def test_capabilities_are_worked_out(name):
    module = read(compiled(name))
    module.ops.first.vce_triple = None
    validate(pcf_xdsl.to_spirv(module))


def test_iree(tmp_path):
    program = """func.func @f(%x: tensor<16x64xf32>, %y: tensor<64x8xf32>, %z: tensor<16x8xf32>)
        -> tensor<16x8xf32> {
      %r = linalg.matmul ins(%x, %y : tensor<16x64xf32>, tensor<64x8xf32>)
        outs(%z : tensor<16x8xf32>) -> tensor<16x8xf32>
      return %r : tensor<16x8xf32>
    }"""
    dump = f"--iree-hal-dump-executable-binaries-to={tmp_path}"
    output = "-o", str(tmp_path / "out")
    tool("iree-compile", "-", "--iree-hal-target-device=vulkan", dump, *output, stdin=program)
    (path,) = tmp_path.glob("*.spv")
    rewritten(path.read_bytes())
    assert any(isinstance(op, spirv.LoopOp) for op in pcf_xdsl.parse_file(path).walk())


def test_habits_of_dxc():
    binary = assemble((SHADERS / "dxc.spvasm").read_text(), "spv1.0")
    words = WORDS.copy()
    pcf_xdsl.dispatch(through_text(binary), groups=(1,), buffers={(0, 0): words})
    expected = [(int(word) // 2 + [10, -20][i % 2]) % 2**32 for i, word in enumerate(WORDS)]
    assert words.tolist() == expected
    assert run_on_driver(rewritten(binary), WORDS)[0].tolist() == expected


SMALL = """#version 450
layout(local_size_x = 2) in;
struct Body { vec2 at; float mass; };
layout(binding = 0) buffer Data { float total; Body bodies[]; };
layout(binding = 1) buffer Other { float values[]; } other;
shared float tile_1[2];
void main() {
  float sum_2 = 0.0;
  for (int i = 0; i < 4; i++) { if (i == 2) { sum_2++; continue; } sum_2 += bodies[i].mass; }
  if (sum_2 > 0.0) tile_1[0] = other.values[1];
  barrier();
  total = sum_2;
}
"""


def test_mlir_reads_the_text():
    assert_mlir_sees_the_same(str(read(glslang(SMALL))))


def test_the_example_is_its_source_compiled():
    embedded = pcf_xdsl.parse_file(ROOT / "examples/shader.spv").ops.first.attributes["sources"]
    assert embedded.data["shader.comp"].data == (ROOT / "examples/shader.comp").read_text()


def sizes_after_linking(*layouts, target="vulkan1.1"):
    source = "#version 450\nlayout({}) in; void main() {{ uint n = gl_WorkGroupSize.x; }}"
    parts = (
        glslang(source.format(layout), "-e", name, "--source-entrypoint", "main", target=target)
        for name, layout in zip("ab", layouts, strict=True)
    )
    entries = (op for op in read(linked(*parts)).walk() if isinstance(op, spirv.EntryPointOp))
    return [spirv.workgroup_size(entry)[0] for entry in entries]


def test_linked_shaders_keep_their_own_workgroup_sizes():
    four, eight, special = "local_size_x = 4", "local_size_x = 8", ", local_size_x_id = 0"
    assert sizes_after_linking(four, eight) == [4, 8]
    for layouts in (four, eight + special), (four + special, eight + special):
        with pytest.raises(DiagnosticException, match="several WorkgroupSize constants"):
            sizes_after_linking(*layouts)
        assert sizes_after_linking(*layouts, target="vulkan1.3") == [4, 8]


def test_either_byte_order():
    binary = glslang(SMALL)
    assert str(read(np.frombuffer(binary, "<u4").astype(">u4").tobytes())) == str(read(binary))


@pytest.mark.parametrize(
    ("flag", "target"), [("-g", "vulkan1.0"), ("-g", "vulkan1.3"), ("-gVS", "vulkan1.1")]
)
def test_names_and_lines_are_kept(flag, target):
    binary = glslang(SMALL, flag, target=target)
    for module in read(binary), through_text(binary), read(rewritten(binary)):
        kinds = spirv.GlobalVariableOp | spirv.VariableOp
        variables = {spirv.variable_name(op): op for op in module.walk() if isinstance(op, kinds)}
        assert {"Data", "other", "tile_1", "sum_2", "i"} <= set(variables)
        assert spirv.variable_name(variables["Data"], [1, 7, 0, 1]) == "bodies[7].at[1]"
        assert spirv.variable_name(variables["other"], [0, 3]) == "other.values[3]"
        stores = [op for op in module.walk() if isinstance(op, spirv.StoreOp)]
        (shared,) = (op for op in stores if op.pointer.type.storage_class.text == "Workgroup")
        line = spirv.source_line(shared)
        assert (str(line), line.text) == ("shader.comp:10", SMALL.splitlines()[9])
    assert spirv.source_line(next(op for op in read(glslang(SMALL)).walk() if op.operands)) is None


def test_specialization_constants_stay_specializable():
    binary = compiled("groups.comp")
    text = disassemble(rewritten(binary))
    assert [text.count(each) for each in ("SpecId", "BuiltIn WorkgroupSize")] == [4, 1]
    shader = spirv.specialize(through_text(binary).ops.first, {0: 4, "COUNT": 5})
    (slots,) = (op for op in shader.body.ops if "slots" in str(op.properties.get("sym_name")))
    (entry,) = (op for op in shader.body.ops if isinstance(op, spirv.EntryPointOp))
    assert (slots.type.pointee.count.data, spirv.workgroup_size(entry)) == (14, (4, 1, 1))
    source = (SHADERS / "groups.comp").read_text()
    edited = glslang(source.replace("_x = 8", "_x = 4").replace("COUNT = 3", "COUNT = 5"))
    ours, theirs = (run_on_driver(b, WORDS)[0] for b in (pcf_xdsl.to_spirv(shader), edited))
    assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize("driver", ["xdsl-opt", "pcf-opt"])
def test_the_drivers_read_and_write_files_and_pipes(driver, tmp_path):
    binary, source, output = glslang(SMALL), tmp_path / "in.spv", tmp_path / "out.spv"
    source.write_bytes(binary)
    subprocess.run([driver, source, "-t", "pcf-spv", "-o", output], check=True)
    piped = subprocess.run([driver, "-t", "pcf-spv"], input=binary, capture_output=True, check=True)
    assert output.read_bytes() == piped.stdout == pcf_xdsl.to_spirv(pcf_xdsl.parse_file(source))
