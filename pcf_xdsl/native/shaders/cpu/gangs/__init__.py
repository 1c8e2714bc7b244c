"""Running a workgroup as gangs: invocations side by side, one in each lane of a vector.

A gang runs until a barrier, puts what it still needs into its frame, and lets the next one run.
Where the shader has subgroups, each is one gang, and its ops are ops on vectors.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from xdsl.dialects import llvm
from xdsl.dialects.builtin import UnitAttr, i8, i32, i64
from xdsl.ir import Block, Operation, SSAValue

from pcf_xdsl.builders.llvm import FunctionBuilder
from pcf_xdsl.builders.llvm.types import PTR, least_bytes
from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.control_flow import ConstructOp
from pcf_xdsl.native.shaders.cpu.bounds import BoundsChecks
from pcf_xdsl.native.shaders.cpu.gangs.accesses import FRAME_ALIGNMENT, Frame
from pcf_xdsl.native.shaders.cpu.gangs.code import DIVERGENT, GangCode
from pcf_xdsl.native.shaders.cpu.gangs.flattening import Flattener
from pcf_xdsl.native.shaders.cpu.gangs.lanes import Lanes, Value
from pcf_xdsl.native.shaders.cpu.gangs.steps import Address, Memory, Register
from pcf_xdsl.native.shaders.cpu.gangs.variables import place_variables
from pcf_xdsl.native.shaders.cpu.invocation import GROUP_IDS, given_variables
from pcf_xdsl.native.shaders.interface import Shader, describe
from pcf_xdsl.support.dominance import reverse_post_order
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.convert_spirv_to_llvm.arithmetic import low_bits
from pcf_xdsl.transforms.convert_spirv_to_llvm.types import layout_of, round_up

_GANG = "dispatch.gang"


def sort_blocks(module: spirv.ModuleOp) -> None:
    """Put each block after those that lead to it, since lanes wait for the earlier ones."""
    for op in [op for op in walk(module) if isinstance(op, spirv.FuncOp | ConstructOp)]:
        blocks = list(op.body.blocks)
        ending = 2 if isinstance(op, spirv.LoopOp) else int(isinstance(op, ConstructOp))
        last = blocks[len(blocks) - ending :]
        for block in [*(b for b in reverse_post_order(op.body)[1:] if b not in last), *last]:
            op.body.add_block(op.body.detach_block(block))


def _local_ids(lanes: Lanes, local_size: Sequence[int], gang: SSAValue) -> list[Value]:
    """What `invocation_function` takes after the ids of the group."""
    b, (columns, rows, layers) = lanes.b, local_size
    index = Value(b.apply("mul", gang, lanes.count), 1)
    if rows * layers == 1:
        ids = [index, *[Value(b.constant(0, i32), 0)] * 2]
    else:
        in_one_row = columns % lanes.count == 0
        position = index.ssa if in_one_row else lanes.wide(index)
        row = b.apply("udiv", position, columns)
        parts = (
            b.apply("urem", position, columns),
            b.apply("urem", row, rows),
            b.apply("udiv", row, rows),
        )
        ids = list(map(Value, parts, (1, 0, 0) if in_one_row else (None,) * 3))
    return [*ids, index, Value(b.constant(0, i32), 1), Value(gang, 0)]


@dataclass(frozen=True)
class Gangs:
    function: llvm.FuncOp
    """Takes a phase, a gang's number, its frame, and then what `run` is given."""
    count: int
    frame_size: int
    barriers: Sequence[Operation]
    checks: BoundsChecks

    @property
    def scratch_size(self) -> int:
        """With no barrier, each gang is done before the next starts."""
        return self.frame_size * (self.count if self.barriers else 1)

    def run(self, b: FunctionBuilder, scratch: SSAValue, arguments: Sequence[SSAValue]) -> None:
        """Write the code of one workgroup. `arguments` are its ids, pointers and sizes."""
        start = Block(arg_types=[i32])
        b.jump(start, [b.constant(0, i32)])
        (phase,) = b.enter(start)

        def run_gang(gang: SSAValue, others: SSAValue) -> list[SSAValue]:
            offset = b.mul(gang, self.frame_size if self.barriers else 0)
            operands = phase, b.resize(gang, i32), b.advance(scratch, offset, i8), *arguments
            own = b.append(llvm.CallOp(_GANG, *operands, return_type=i32)).results[0]
            differs = b.apply("and", b.compare("ne", own, others), b.compare("ne", gang, 0))
            b.if_else(differs, lambda: self._blame(b, b.apply("intr.umax", own, others)))
            return [own]

        (following,) = b.loop(self.count, run_gang, [phase])
        done = Block()
        b.append(llvm.CondBrOp(b.compare("ne", following, 0), start, [following], done, ()))
        b.enter(done)

    def _blame(self, b: FunctionBuilder, phase: SSAValue) -> None:
        for number, barrier in enumerate(self.barriers, 1):
            self.checks.insist(b, b.compare("ne", phase, number), barrier, DIVERGENT)


def widen(
    shader: Shader,
    invocation: llvm.FuncOp,
    symbols: Mapping[str, Operation],
    gang_size: int,
    checks: BoundsChecks,
) -> Gangs:
    """The gangs that do the work of `invocation`, which stays as it is. Raises `CannotWiden`."""
    variables = given_variables(shader)
    types = [i32, i32, PTR, *[i32] * GROUP_IDS, *[PTR] * len(variables), *[i64] * len(variables)]
    b = FunctionBuilder(types, invocation.location)
    phase, gang, frame_base, *given = b.entry.args
    group_ids, given = given[:GROUP_IDS], given[GROUP_IDS:]
    lanes, total = Lanes(b, gang_size), math.prod(shader.local_size)
    ids = [*(Value(each, 0) for each in group_ids), *_local_ids(lanes, shader.local_size, gang)]
    inputs = {Register(i32): each for each in ids}
    memories = [
        Memory(describe(variable), layout_of(variable.type.pointee).size, base, size)
        for variable, base, size in zip(variables, given, given[len(variables) :], strict=False)
    ]

    @cache
    def table(name: str) -> Memory:
        constant = symbols[name]
        assert isinstance(constant, llvm.GlobalOp)
        base = b.hoist(llvm.AddressOfOp(name, PTR)).result
        return Memory("its variable", least_bytes(constant.global_type), base)

    arguments = [*([each] for each in inputs), *([Address(each)] for each in memories)]
    nodes = Flattener(symbols, table).flatten(invocation, arguments)
    place_variables(nodes)
    present = None
    if total % gang_size or gang_size < lanes.width:
        left = b.apply(
            "intr.umin", b.apply("sub", total, b.apply("mul", gang, gang_size)), gang_size
        )
        present = low_bits(b, b.constant(0, lanes.mask_type), left)
    frame = Frame(lanes, frame_base)
    code = GangCode(lanes, frame, checks, nodes, inputs, present)
    code.write(phase)
    function = llvm.FuncOp(
        _GANG,
        llvm.LLVMFunctionType(types, i32),
        llvm.LinkageAttr("internal"),
        body=b.finish(),
        extra_attrs={"always_inline": UnitAttr()},
    )
    count, frame_size = -(-total // gang_size), round_up(frame.size, FRAME_ALIGNMENT)
    return Gangs(function, count, frame_size, code.barriers, checks)
