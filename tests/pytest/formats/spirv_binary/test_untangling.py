"""Blocks that branch forward in any way are written as a valid binary with the same meaning."""

import random

import numpy as np
import pytest
from binaries import read, validate

import pcf_xdsl

WORDS = "!spirv.ptr<!spirv.struct<(!spirv.rtarray<i32>)>, StorageBuffer>"
COUNT = 7


def blocks(rng, ends):
    """They start from `%x`. Each block's number is used again in those that it dominates."""
    lines, dominators = [], {0: {0}}
    for n in range(COUNT):
        if n not in dominators:
            continue
        lines += [f"^b{n}(%a{n}: i32):"] if n else []
        earlier = rng.choice([f"%v{d}" for d in sorted(dominators[n] - {n})] or ["%x"])
        lines += [
            f"%m{n} = spirv.IMul {f'%a{n}' if n else '%x'}, %c{rng.choice([3, 5, 7])} : i32",
            f"%h{n} = spirv.ShiftRightLogical %m{n}, %c2 : i32, i32",
            f"%v{n} = spirv.IAdd %h{n}, {earlier} : i32",
            f"%s{n} = spirv.UMod %v{n}, %c3 : i32",
            f"%t{n} = spirv.IEqual %s{n}, %c2 : i32",
        ]
        choices = [*range(n + 1, min(n + 4, COUNT)), *(ends if n else ())]
        targets = rng.sample(choices, min(len(choices), rng.choice([2, 2, 3])))
        edges = [f"^b{to}(%{rng.choice('vm')}{n} : i32)" for to in targets]
        for to in targets:
            dominators[to] = dominators.get(to, dominators[n] | {to}) & (dominators[n] | {to})
        forms = (
            f"spirv.ReturnValue %v{n} : i32",
            "spirv.Branch {}",
            f"spirv.BranchConditional %t{n}, {{}}, {{}}",
            f"spirv.Switch %s{n} : i32, [default: {{}}, 0: {{}}, 1: {{}}]",
        )
        lines.append(forms[len(edges)].format(*edges))
    return "\n".join(lines)


END = "^bend(%e: i32):\n spirv.mlir.merge %e : i32\n}\n spirv.ReturnValue %r : i32"
PLACES = {
    "function": lambda rng: blocks(rng, []),
    "selection": lambda rng: f"%r = spirv.mlir.selection -> i32 {{\n{blocks(rng, ['end'])}\n{END}",
    "loop": lambda rng: (
        f"""%r = spirv.mlir.loop -> i32 {{
        spirv.Branch ^head(%x, %c2 : i32, i32)
        ^head(%y: i32, %round: i32):
        {blocks(rng, ["end", "next"]).replace("%x", "%y")}
        ^bnext(%z: i32):
        %later = spirv.IAdd %round, %c2 : i32
        %again = spirv.ULessThan %later, %c7 : i32
        spirv.BranchConditional %again, ^head(%z, %later : i32, i32), ^bend(%z : i32)
        {END}"""
    ),
}


def shader(body):
    constants = "\n".join(f"%c{n} = spirv.Constant {n} : i32" for n in (2, 3, 5, 7))
    return pcf_xdsl.parse(f"""spirv.module Logical GLSL450 {{
      spirv.GlobalVariable @index built_in("LocalInvocationIndex") : !spirv.ptr<i32, Input>
      spirv.GlobalVariable @words bind(0, 0) : {WORDS}
      spirv.func @f(%x: i32) -> i32 "None" {{
        {constants}
        {body}
      }}
      spirv.func @main() "None" {{
        %zero = spirv.Constant 0 : i32
        %index = spirv.mlir.addressof @index : !spirv.ptr<i32, Input>
        %words = spirv.mlir.addressof @words : {WORDS}
        %i = spirv.Load "Input" %index : i32
        %r = spirv.FunctionCall @f(%i) : (i32) -> i32
        %p = spirv.AccessChain %words[%zero, %i]
          : {WORDS}, i32, i32 -> !spirv.ptr<i32, StorageBuffer>
        spirv.Store "StorageBuffer" %p, %r : i32
        spirv.Return
      }}
      spirv.EntryPoint "GLCompute" @main
      spirv.ExecutionMode @main "LocalSize", 64, 1, 1
    }}""")


def result(module):
    words = np.zeros(64, np.uint32)
    pcf_xdsl.dispatch(module, groups=(1,), buffers={(0, 0): words}, device="interpreter")
    return words.tolist()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("place", PLACES)
def test_arms_that_share_blocks(place, seed):
    module = shader(PLACES[place](random.Random(seed)))
    text = str(module)
    assert result(read(validate(pcf_xdsl.to_spirv(module)))) == result(module)
    assert str(module) == text
