"""Random divergent shaders give one result in gangs, one invocation at a time, and on a driver."""

import random

import numpy as np
import pytest
from binaries import glslang, optimized, read
from driver import run_on_driver, vulkan_device

import pcf_xdsl

pytest.importorskip("llvmlite")


class RandomShader:
    """`u` starts the same in every lane, `s` counts up along them, and `x` has no rule."""

    def __init__(self, seed, cooperates):
        self.random, self.cooperates, self.loops = random.Random(seed), cooperates, 0

    def value(self, names):
        a, b = self.random.choices(names, k=2)
        n = self.random.randint(1, 5)
        forms = [a, f"{a} + {n}u", f"{a} * {n}u - {b}", f"({a} << 2) + {b}", f"{a} / {n}u ^ {b}"]
        return self.random.choice([*forms, f"own[{a} % 4u]", f"table[{a} % 32u]", f"{n}u"])

    def statement(self, names, depth, exits):
        pick, target = self.random.choice, self.random.choice("usx")
        value = self.value(names)
        condition = f"({self.value(names)}) % {pick('23')}u == 0u"

        def inner(*more, exits=exits):
            count = self.random.randint(1, 3)
            return "".join(self.statement([*names, *more], depth - 1, exits) for _ in range(count))

        match pick(["set", "set", "own", "leave", "share"] + ["if", "for", "switch"] * depth):
            case "own":
                return f"own[({value}) % 4u] += {pick(names)};"
            case "leave" if exits:
                return f"if ({condition}) {{ {target} += 1u; {pick(exits)}; }}"
            case "share" if self.cooperates and "switch" not in exits:
                return f"{target} += subgroup{pick(['Add', 'InclusiveXor', 'Max'])}({value});"
            case "if":
                return f"if ({condition}) {{ {inner()} }} else {{ {pick([inner(), ''])} }}"
            case "for":
                self.loops += 1
                k, body_exits = f"k{self.loops}", [*exits, "break", "continue"]
                header = f"uint {k} = 0u, n{k} = ({value}) % 4u; {k} < n{k}; {k}++"
                return f"for ({header}) {{ {inner(k, exits=body_exits)} }}"
            case "switch" if not self.cooperates:  # Whether cases that fall through meet is open.
                cases = f"case 0u: {inner()} case 2u: {inner()} break; default: {inner()}"
                return f"switch (({value}) % 4u) {{ {cases} }}"
            case _:
                return f"{target} = {value};"

    def text(self):
        def code(depth, *exits):
            return "\n".join(self.statement([*"usx"], depth, [*exits]) for _ in range(2))

        trade = "trade[at % 24u] = x; barrier(); x += trade[(at + 5u) % 24u]; barrier();"
        return f"""#version 450
        #extension GL_KHR_shader_subgroup_arithmetic : require
        layout(local_size_x = 24) in;
        layout(binding = 0) readonly buffer Table {{ uint table[]; }};
        layout(binding = 1) buffer Results {{ uvec4 results[]; }};
        shared uint trade[24];
        uint own[4] = {{1u, 2u, 3u, 4u}};
        uint helper(uint u, uint s, inout uint x) {{ {code(2, "return u + s")} return u - s; }}
        void main() {{
          uint at = gl_GlobalInvocationID.x, u = gl_WorkGroupID.x, s = at, x = table[at % 32u];
          for (int round = 0; round < 2; round++) {{
            {code(2)}
            if (x % 3u != 0u) {{ uint more = helper(u, s, x); x += more; }}
            {trade * self.cooperates}
          }}
          results[at] = uvec4(u, s, x, own[0] + 3u * own[1] + 5u * own[2] + 7u * own[3]);
        }}"""


TABLE = np.random.default_rng(0).integers(0, 1000, 32, dtype=np.uint32)


def compiled(seed, cooperates):
    binary = glslang(RandomShader(seed, cooperates).text())
    return optimized(binary) if seed % 2 else binary


def on_cpu(module, **options):
    results = np.zeros((72, 4), np.uint32)
    pcf_xdsl.dispatch(module, groups=[3], buffers={(0, 0): TABLE, (0, 1): results}, **options)
    return results


@pytest.mark.parametrize("seed", range(4))
def test_gangs_agree_with_single_invocations(seed):
    module = read(compiled(seed, False))
    np.testing.assert_array_equal(on_cpu(module, threads=2), on_cpu(module))


@pytest.mark.parametrize("seed", range(4))
def test_barriers_and_subgroups_agree_with_a_driver(seed):
    binary = compiled(seed, True)
    _, expected = run_on_driver(binary, TABLE, np.zeros((72, 4), np.uint32), groups=3)
    results = on_cpu(read(binary), subgroup_size=vulkan_device().subgroup_size)
    np.testing.assert_array_equal(results, expected)
