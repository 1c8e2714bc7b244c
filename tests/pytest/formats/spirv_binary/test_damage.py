"""A binary that is damaged, too large or no compute shader gets a diagnostic and nothing else."""

import contextlib
import os
import random
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from binaries import assemble, glslang, optimized, read
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl
from pcf_xdsl.formats.spirv_binary.grammar import BY_OPCODE
from pcf_xdsl.formats.spirv_binary.words import MAX_BYTES, BinaryError

SOURCE = """#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int N = 2;
layout(binding = 0) buffer Data { mat2 turn; uint words[]; };
shared uint tile[N * 2];
uint next(uint x) { return x > 9u ? x / 2u : subgroupAdd(x); }
void main() {
  uint x = words[gl_LocalInvocationIndex];
  for (int i = 0; i < N; i++) switch (x) { case 1: continue; case 2: return; default: x = next(x); }
  atomicAdd(tile[1], x); barrier();
  words[words.length() - 1] = uint(max(turn * vec2(1, 2), 0.0).y);
}"""


def words_of(binary):
    return list(struct.unpack(f"<{len(binary) // 4}I", binary))


def pack(words):
    return struct.pack(f"<{len(words)}I", *words)


def instructions_of(words):
    at = 5
    while at < len(words):
        yield words[at : (at := at + (words[at] >> 16))]


def mutated(binary, rng):
    """Mostly changes that keep the instructions apart, and so get past the decoder."""
    words = words_of(binary)
    instructions = list(instructions_of(words))
    for _ in range(rng.choice([1, 1, 2])):
        at, other = rng.randrange(len(instructions)), rng.randrange(len(instructions))
        one = instructions[at] = list(instructions[at])
        match rng.randrange(9):
            case 0:
                del instructions[at]
            case 1:
                instructions.insert(other, instructions.pop(at))
            case 2:
                one[0] = one[0] & ~0xFFFF | rng.choice(list(BY_OPCODE))
            case 3:
                one[:] = one[:-1] if len(one) > 1 and rng.random() < 0.5 else [*one, other]
                one[0] = len(one) << 16 | one[0] & 0xFFFF
            case 4:
                one[-1 - rng.randrange(len(one))] ^= 1 << rng.randrange(32)
            case _ if len(one) > 1:
                near = abs(one[index := rng.randrange(1, len(one))] + rng.randint(-4, 4)) % 2**32
                one[index] = rng.choice([near, near, rng.randrange(words[3]), 0, 2**32 - 1])
    return pack(words[:5] + [word for each in instructions for word in each])


def fuzz(binaries, seeds):
    """How many mutations were read. Those must print, parse back, and be written or refused."""
    accepted = 0
    for seed in seeds:
        print(f"seed {seed}", file=sys.stderr)
        try:
            module = read(mutated(binaries[seed % len(binaries)], random.Random(seed)))
        except BinaryError:
            continue
        accepted += 1
        module = pcf_xdsl.parse(str(module))
        with contextlib.suppress(DiagnosticException):
            pcf_xdsl.to_spirv(module)
    return accepted


def test_seeded_mutations(tmp_path):
    pytest.importorskip("resource")
    builds = glslang(SOURCE, "-g"), optimized(glslang(SOURCE)), glslang(SOURCE, "-gVS")
    for number, binary in enumerate(builds):
        (tmp_path / f"{number}.spv").write_bytes(binary)
    script = f"""
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
sys.path[:0] = {[str(Path(__file__).parent), *sys.path]!r}
from test_damage import fuzz
print(fuzz([path.read_bytes() for path in sorted(pathlib.Path().glob("*.spv"))], range(150)))
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command = sys.executable, "-c", script
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert 5 < int(done.stdout) < 100


def test_every_cut_is_noticed(tmp_path):
    binary = glslang(SOURCE)
    for size in [*range(0, 24), *range(24, len(binary), 4)]:
        with pytest.raises(BinaryError, match="cut off"):
            read(binary[:size])
    (tmp_path / "empty.spv").touch()
    with pytest.raises(BinaryError, match=r"empty\.spv: error: word 0"):
        pcf_xdsl.parse_file(tmp_path / "empty.spv")


def with_word(index, word):
    words = words_of(glslang(SOURCE))
    words[index] = word
    return pack(words)


def module(declarations="", body=""):
    text = f"""OpCapability Shader; OpMemoryModel Logical GLSL450
    OpEntryPoint GLCompute %main "main"
    %void = OpTypeVoid; %bool = OpTypeBool; %t0 = OpTypeInt 32 0; %signature = OpTypeFunction %void
    %one = OpConstant %t0 1; %true = OpConstantTrue %bool; {declarations}
    %main = OpFunction %void None %signature; %entry = OpLabel; {body}; OpReturn; OpFunctionEnd"""
    return assemble(text.replace(";", "\n"))


def nested(depth):
    arm = "OpSelectionMerge %m{0} None; OpBranchConditional %true %a{0} %m{0}; %a{0} = OpLabel;"
    join = "OpBranch %m{0}; %m{0} = OpLabel;"
    return module(
        "", "".join([*map(arm.format, range(depth)), *map(join.format, range(depth)[::-1])])
    )


IF = "OpSelectionMerge %m None; OpBranchConditional %true %a %m; %a = OpLabel;"
REFUSED = {
    "word 1: 0x00010700 is not a version": lambda: with_word(1, 0x10700),
    "word 3: the bound on ids": lambda: with_word(3, 2**32 - 1),
    "outside the header's bound": lambda: with_word(3, 9),
    "word 5: OpCapability takes 0 of": lambda: with_word(5, 17),
    "word 5: opcode 9999 is no instruction": lambda: with_word(5, 2 << 16 | 9999),
    "the limit is 8 MiB": lambda: glslang(SOURCE).ljust(MAX_BYTES + 4, b"\0"),
    '"main" is a Fragment stage': lambda: glslang("#version 450\nvoid main() {}", file="a.frag"),
    "OpTypeImage cannot be read: images": lambda: glslang(
        "#version 450\nlayout(binding = 0, r32f) uniform image2D i; void main() {}"
    ),
    "physical pointers": lambda: glslang(
        "#version 450\n#extension GL_EXT_buffer_reference : require\n"
        "layout(buffer_reference) buffer B { int x; };"
        "layout(push_constant) uniform P { B b; }; void main() { b.x = 1; }"
    ),
    "more than 4096 parts": lambda: module(
        ";".join(f"%t{i + 1} = OpTypeStruct %t{i} %t{i}" for i in range(60))
    ),
    "far larger than its file": lambda: module(
        "%n = OpConstant %t0 2000000000; %t = OpTypeArray %t0 %n; %null = OpConstantNull %t",
        "%x = OpCompositeExtract %t0 %null 5",
    ),
    "nests more than 96 deep": lambda: nested(97),
    "not defined on every path": lambda: module(
        "", f"{IF} %x = OpNot %t0 %one; OpBranch %m; %m = OpLabel; %y = OpNot %t0 %x"
    ),
    "inside another selection or loop": lambda: module(
        "", f"{IF} OpBranch %m; %m = OpLabel; OpBranch %a; %z = OpLabel"
    ),
    "OpFAdd does not verify": lambda: module("", "%x = OpFAdd %t0 %one %one"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_the_diagnostic_names_the_cause(message):
    with pytest.raises(BinaryError, match=rf"^shader\.spv: error: .*{re.escape(message)}"):
        read(REFUSED[message]())


def test_the_deepest_nest_parses_back():
    assert str(pcf_xdsl.parse(str(read(nested(96))))).count("spirv.mlir.selection") == 96


def test_an_unknown_source_language_is_no_error():
    words = words_of(glslang(SOURCE))
    words[words.index(450) - 1] = 77
    assert str(read(pack(words))) == str(read(glslang(SOURCE)))


def test_pcf_opt_prints_one_line(tmp_path):
    (tmp_path / "cut.spv").write_bytes(glslang(SOURCE)[:-4])
    done = subprocess.run(["pcf-opt", "cut.spv"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(r"cut\.spv: error: word \d+: .*cut off.*\n", done.stderr)
