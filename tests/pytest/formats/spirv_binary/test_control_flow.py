"""Random nests of loops, switches and jumps mean the same before and after each step."""

import random

import numpy as np
import pytest
from binaries import assemble, glslang, optimized, read, rewritten, through_text
from driver import run_on_driver

import pcf_xdsl

INPUTS = np.arange(32, dtype=np.uint32) * np.uint32(2654435761)


def statements(rng, depth, jumps):
    block = [statement(rng, depth, jumps) for _ in range(rng.randint(0, 2))]
    return block + [(rng.choice(jumps),)] * (depth < 4 and rng.random() < 0.35)


def statement(rng, depth, jumps):
    kind = rng.choice(["mix", "if", "if", "for", "do", "switch"] if depth else ["mix"])
    number = rng.randrange(1, 24)
    if kind == "if":
        return kind, number, *(statements(rng, depth - 1, jumps) for _ in range(2))
    if kind == "switch":
        return kind, number, *(statements(rng, depth - 1, [*jumps, "break"]) for _ in range(3))
    if kind != "mix":
        return kind, f"i{depth}", statements(rng, depth - 1, ["return", "break", "continue"])
    return kind, number


def to_glsl(block):
    def text(kind, x=None, *inner):
        a, b, c = [*map(to_glsl, inner), None, None, None][:3]
        return {
            "mix": f"h = h * 31u + g + {x}u; g ^= h;",
            "if": f"if ((h >> {x} & 1u) == 0u || (g++ & 3u) == 0u) {{ {a} }} else {{ {b} }}",
            "for": f"for (uint {x} = 0u; {x} < (h & 3u) && {x} < 3u; {x}++, g += 7u) {{ {a} }}",
            "do": f"{{ uint {x} = 0u; do {{ h += 5u; {a} }} while (++{x} < (g & 3u)); }}",
            "switch": f"switch (h >> {x} & 3u) {{ case 2u: {a}; default: {b}; case 0u: {c}; }}",
            "return": "words[at] = h; return;",
        }.get(kind, f"{kind};")

    return " ".join(text(*each) for each in block)


class Reference:
    """Runs the program in Python. A block gives the jump that left it, if any."""

    def __init__(self, h):
        self.h, self.g = h, 1

    def run(self, block):
        for kind, *arguments in block:
            if not arguments:
                return kind
            jump = getattr(self, f"run_{kind}")(*arguments)
            self.h, self.g = self.h % 2**32, self.g % 2**32
            if jump:
                return jump

    def run_mix(self, number):
        self.h = (self.h * 31 + self.g + number) % 2**32
        self.g ^= self.h

    def run_if(self, bit, then, otherwise):
        holds = not self.h >> bit & 1
        if not holds:
            holds, self.g = not self.g & 3, self.g + 1
        return self.run(then if holds else otherwise)

    def run_switch(self, bit, *cases):
        jump = self.run(
            [each for case in cases[{2: 0, 0: 2}.get(self.h >> bit & 3, 1) :] for each in case]
        )
        return None if jump == "break" else jump

    def run_for(self, _, body):
        for round in range(3):
            if round >= self.h & 3 or (jump := self.run(body)) == "break":
                break
            if jump == "return":
                return jump
            self.g = (self.g + 7) % 2**32

    def run_do(self, _, body):
        for round in range(1, 5):
            self.h = (self.h + 5) % 2**32
            if (jump := self.run(body)) == "return":
                return jump
            if jump == "break" or round >= self.g & 3:
                break


def random_shader(seed):
    rng = random.Random(seed)
    program = [statement(rng, 4, ["return"]) for _ in range(3)]
    source = f"""#version 450
    layout(local_size_x = 32) in;
    layout(binding = 0) buffer Data {{ uint words[]; }};
    void main() {{
      uint at = gl_GlobalInvocationID.x, h = words[at], g = 1u;
      {to_glsl(program)}
      words[at] = h ^ g;
    }}"""
    machines = [Reference(int(word)) for word in INPUTS]
    return source, [each.h if each.run(program) else each.h ^ each.g for each in machines]


def on_cpu(module):
    words = INPUTS.copy()
    pcf_xdsl.dispatch(module, groups=(1,), buffers={(0, 0): words})
    return words.tolist()


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_random_jumps_keep_their_meaning(seed, optimize):
    source, expected = random_shader(seed)
    binary = optimized(glslang(source)) if optimize else glslang(source)
    again = rewritten(binary)
    assert on_cpu(read(again)) == expected
    assert run_on_driver(again, INPUTS)[0].tolist() == expected


def shader(body):
    return assemble(f"""
    OpCapability Shader
    OpMemoryModel Logical GLSL450
    OpEntryPoint GLCompute %main "main" %index
    OpExecutionMode %main LocalSize 32 1 1
    OpDecorate %index BuiltIn LocalInvocationIndex
    OpDecorate %array ArrayStride 4
    OpDecorate %block Block
    OpMemberDecorate %block 0 Offset 0
    OpDecorate %data DescriptorSet 0
    OpDecorate %data Binding 0
    %void = OpTypeVoid
    %bool = OpTypeBool
    %uint = OpTypeInt 32 0
    %signature = OpTypeFunction %void
    %array = OpTypeRuntimeArray %uint
    %block = OpTypeStruct %array
    %to_block = OpTypePointer StorageBuffer %block
    %to_word = OpTypePointer StorageBuffer %uint
    %to_input = OpTypePointer Input %uint
    %data = OpVariable %to_block StorageBuffer
    %index = OpVariable %to_input Input
    %c0 = OpConstant %uint 0
    %c1 = OpConstant %uint 1
    %c9 = OpConstant %uint 9
    %main = OpFunction %void None %signature
    %entry = OpLabel
    %i = OpLoad %uint %index
    {body.replace(";", chr(10))}
    OpFunctionEnd""")


STORE = "%p = OpAccessChain %to_word %data %c0 %i; OpStore %p %r; OpReturn"
SHAPES = {
    "a loop of one block": (
        f"""OpBranch %loop
        %loop = OpLabel; %n = OpPhi %uint %c0 %entry %r %loop; %r = OpIAdd %uint %n %c9
        %more = OpULessThan %bool %r %i; OpLoopMerge %end %loop None
        OpBranchConditional %more %loop %end
        %end = OpLabel; {STORE}""",
        lambda i: max(9, -(-i // 9) * 9),
    ),
    "a loop that never continues, and a pointer from inside it": (
        """OpBranch %loop
        %loop = OpLabel; OpLoopMerge %end %never None; OpBranch %body
        %body = OpLabel; %j = OpCopyObject %uint %i; %p = OpAccessChain %to_word %data %c0 %j
        %q = OpCopyObject %to_word %p; OpBranch %end
        %never = OpLabel; OpBranch %loop
        %end = OpLabel; OpStore %q %j; OpReturn""",
        lambda i: i,
    ),
    "a value from the one arm that does not break": (
        f"""OpBranch %loop
        %loop = OpLabel; %n = OpPhi %uint %c0 %entry %m %next; OpLoopMerge %end %next None
        OpBranch %body
        %body = OpLabel; %more = OpULessThan %bool %n %i; OpSelectionMerge %next0 None
        OpBranchConditional %more %on %off
        %on = OpLabel; %m = OpIAdd %uint %n %c9; OpBranch %next0
        %off = OpLabel; %r = OpIAdd %uint %n %c1; OpBranch %end
        %next0 = OpLabel; OpBranch %next
        %next = OpLabel; OpBranch %loop
        %end = OpLabel; {STORE}""",
        lambda i: -(-i // 9) * 9 + 1,
    ),
    "a merge block that heads a loop, with phis that swap": (
        f"""%low = OpULessThan %bool %i %c9; OpSelectionMerge %loop None
        OpBranchConditional %low %then %loop
        %then = OpLabel; OpBranch %loop
        %loop = OpLabel; %r = OpPhi %uint %c1 %entry %c9 %then %s %next
        %s = OpPhi %uint %i %entry %i %then %r %next; %n = OpPhi %uint %c0 %entry %c0 %then %m %next
        %more = OpULessThan %bool %n %i; OpLoopMerge %end %next None
        OpBranchConditional %more %next %end
        %next = OpLabel; %m = OpIAdd %uint %n %c1; OpBranch %loop
        %end = OpLabel; {STORE}""",
        lambda i: i if i % 2 else 9 if i < 9 else 1,
    ),
    "cases that go straight to the loop's ends": (
        f"""OpBranch %loop
        %loop = OpLabel; %n = OpPhi %uint %i %entry %m %next; OpLoopMerge %end %next None
        OpBranch %body
        %body = OpLabel; %digit = OpUMod %uint %n %c9; OpSelectionMerge %rest None
        OpSwitch %digit %rest 0 %end 1 %next 4 %end
        %rest = OpLabel; OpBranch %next
        %next = OpLabel; %step = OpPhi %uint %c1 %rest %n %body; %m = OpIAdd %uint %n %step
        OpBranch %loop
        %end = OpLabel; %r = OpCopyObject %uint %n; {STORE}""",
        climb := lambda n: n if n % 9 in (0, 4) else climb(2 * n if n % 9 == 1 else n + 1),
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shapes_that_glslang_does_not_make(shape):
    body, result = SHAPES[shape]
    binary, expected = shader(body), [result(i) for i in range(32)]
    assert on_cpu(through_text(binary)) == expected
    assert run_on_driver(rewritten(binary), INPUTS)[0].tolist() == expected


def test_a_plain_break_needs_no_selection():
    source = """#version 450
    layout(binding = 0) buffer Data { uint words[]; };
    void main() { for (uint i = 0u; i < 9u; i++) { if (words[i] == 0u) break; words[i]++; } }"""
    names = [op.name for op in read(glslang(source)).walk()]
    assert (names.count("spirv.mlir.loop"), names.count("spirv.mlir.selection")) == (1, 0)
