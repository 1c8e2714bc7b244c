"""A rough model of what a structured op costs on a CPU, in cycles.

It has only to rank choices: which loop is innermost, how large a tile is, and whether to fuse.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from xdsl.dialects import tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, AnyFloat, IntegerType, MemRefType, f64
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.analysis.slices import Dimension, Indices, size_origin
from pcf_xdsl.analysis.structured import independent_loops, linear, may_reassociate, sliceable_loops
from pcf_xdsl.builders.shaped import static_strides
from pcf_xdsl.dialects.extensions.linalg import Structured
from pcf_xdsl.dialects.extensions.linalg.base import element_type, plain_dims, shape_of
from pcf_xdsl.support.fast_math import APPROXIMATED, allows
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.tiling.host import Host

USUAL_SIZE = 512
"""What a dynamic size with no known bound is taken to be."""

CACHE_LINE = 64

_TRANSPOSE_CYCLES = 300
"""Less than this saved is not worth the time that a transpose takes to compile."""

_PANEL_BYTES = 64 << 10
"""It streams from the second cache; smaller panels cost more in passes over the output."""

_LANEWISE_ARITH = (
    *("addf", "subf", "mulf", "negf", "maximumf", "minimumf", "maxnumf", "minnumf"),
    *("addi", "subi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui"),
    *("extf", "truncf", "extsi", "extui", "trunci", "sitofp", "uitofp"),
)
LANEWISE = {"math.fma", "math.absf", *(f"arith.{name}" for name in _LANEWISE_ARITH)}
"""Ops that take vectors as they take scalars, and that no lane of padding can make fail."""

_FREE = "arith.constant", "linalg.yield", "linalg.index"
_SLOW = "arith.divf", "math.sqrt", "math.rsqrt"
_INLINE_MATH = ["absf", "absi", "ceil", "copysign", "floor", "fma", "round", "roundeven", "trunc"]


def op_cost(op: Operation) -> float:
    """In simple vector operations."""
    dialect, _, name = op.name.partition(".")
    if op.name in _SLOW:
        return 8
    if (
        op.name in APPROXIMATED
        and allows(op, FastMathFlag.APPROX_FUNC)
        and f64 not in op.result_types
    ):
        return 20
    if dialect == "math" and name not in _INLINE_MATH:
        return 200
    return 0 if op.name in _FREE else 1


def body_cost(view: Structured) -> float:
    return sum(op_cost(inner) for op in view.body.ops for inner in walk(op))


def byte_size(type: Attribute) -> int:
    return -(-type.bitwidth // 8) if isinstance(type, IntegerType | AnyFloat) else 8


def _largest_size(value: SSAValue, dim: int) -> int | None:
    """The size, or a bound on it, as the tile at a ragged edge has one."""
    origin = size_origin(value, dim)
    return None if isinstance(origin, Dimension) else Indices().largest(origin)


def largest_shape(value: SSAValue) -> list[int] | None:
    sizes = [_largest_size(value, dim) for dim in range(len(shape_of(value)))]
    known = [size for size in sizes if size is not None]
    return known if known == sizes else None


def _usual_size(value: SSAValue, dim: int) -> int:
    if (size := shape_of(value)[dim]) != DYNAMIC_INDEX:
        return size
    return _largest_size(value, dim) or USUAL_SIZE


def usual_shape(value: SSAValue) -> list[int]:
    return [_usual_size(value, dim) for dim in range(len(shape_of(value)))]


def usual_extents(view: Structured) -> list[int]:
    return [_usual_size(*source) for source in view.loop_sources()]


def _strides(value: SSAValue) -> list[int]:
    """In elements, once `value` is a buffer."""
    while isinstance(op := value.owner, tensor.ExtractSliceOp):
        if len(shape_of(op.source)) != len(shape_of(value)):
            break
        value = op.source
    shape = usual_shape(value)
    known = (static_strides(value.type) if isa(value.type, MemRefType) else None) or [0] * len(
        shape
    )
    return [stride or prod(shape[dim + 1 :]) for dim, stride in enumerate(known)]


class Operand:
    """How an op's loops move through one of its operands."""

    def __init__(self, view: Structured, position: int) -> None:
        self.position, self.value = position, view.operands[position]
        self.element = byte_size(element_type(self.value))
        self.shape = usual_shape(self.value)
        self.terms = [
            form.terms if (form := linear(expr)) else tuple((loop, 1) for loop in expr.used_dims())
            for expr in view.maps[position].results
        ]
        self.steps = [0] * view.num_loops
        """The bytes between the elements of two rounds of each loop."""
        for terms, stride in zip(self.terms, _strides(self.value), strict=True):
            for loop, factor in terms:
                self.steps[loop] += abs(factor) * stride * self.element
        self.loops = view.maps[position].used_dims()

    @property
    def is_transposable(self) -> bool:
        """Whether vectors hold its elements just as memory does."""
        type = element_type(self.value)
        return isinstance(type, IntegerType | AnyFloat) and type.bitwidth in (8, 16, 32, 64)

    def adjacent_loop(self, extents: Sequence[int]) -> int | None:
        """The loop that goes from each element to the next in memory."""
        steps = enumerate(self.steps)
        return next((i for i, step in steps if step == self.element and extents[i] > 1), None)

    def tile(self, extents: Sequence[int]) -> list[int]:
        return [
            min(size, 1 + sum((extents[loop] - 1) * abs(factor) for loop, factor in terms))
            for size, terms in zip(self.shape, self.terms, strict=True)
        ]

    def run(self, tile: Sequence[int]) -> int:
        """The bytes of `tile` that lie together."""
        length = self.element
        for part, size in zip(reversed(tile), reversed(self.shape), strict=True):
            length *= part
            if part < size:
                break
        return length


class Kernel(NamedTuple):
    """A block of a contraction's output that stays in registers: `rows` vectors of `columns`."""

    row_loop: int
    column_loop: int
    rows: int
    columns: int


@dataclass
class Profile:
    """What the model needs to know of an op, for tiles of any extents."""

    view: Structured
    host: Host

    def __post_init__(self) -> None:
        view = self.view
        self.extents = usual_extents(view)
        self.operands = [
            Operand(view, position)
            for position, operand in enumerate(view.operands)
            if shape_of(operand) and (position >= len(view.inputs) or view.reads(position))
        ]
        self.body = body_cost(view)
        self.independent = independent_loops(view)
        self.reductions = [loop for loop in range(view.num_loops) if loop not in self.independent]
        self.reassociates = bool(self.reductions) and may_reassociate(view)
        widest = max(byte_size(argument.type) for argument in view.body.args)
        self.lanes = max(1, self.host.vector_bytes // widest)
        self._is_contraction = is_contraction(view)

    @property
    def work(self) -> float:
        """In scalar operations."""
        return prod(self.extents) * max(1, self.body)

    def kernel(self, extents: Sequence[int]) -> Kernel | None:
        """The register tile for a tile of these extents, if one pays."""
        if not self._is_contraction or prod(extents[loop] for loop in self.reductions) < 5:
            return None
        loops = [loop for loop in plain_dims(self.view.maps[-1]) or () if extents[loop] > 1]
        if not loops or extents[column := loops[-1]] < 4:
            return None
        packed = set[int]().union(*(o.loops for o in self.operands[:-1] if column in o.loops))
        choices = [loop for loop in loops if loop not in packed]
        if column not in packed or not choices:
            return None
        row = max(reversed(choices), key=lambda loop: min(extents[loop], 12))
        vectors = min(self.host.registers // 8, -(-extents[column] // self.lanes))
        spare = self.host.registers - vectors - (2 if self.body <= 2 else 4)
        blocks = -(-extents[row] // min(8, spare // vectors))
        return Kernel(row, column, -(-extents[row] // blocks), vectors * self.lanes)

    def cycles(self, extents: Sequence[int], scratch: set[SSAValue]) -> float:
        """The time for a tile whose operands are in the cache. `scratch` may get any layout."""
        if kernel := self.kernel(extents):
            return self._kernel_cycles(kernel, extents)
        costs = [self.round_cycles(loop, extents, scratch) for loop in range(len(extents))]
        return prod(extents) * min(costs, default=1)

    def round_cycles(self, loop: int, extents: Sequence[int], scratch: set[SSAValue]) -> float:
        """The time for one element, if `loop` is innermost."""
        length, is_reduction = extents[loop], loop in self.reductions
        if is_reduction and not self.reassociates:
            share, cycles = 1, 3.0
        else:
            vectors, rest = divmod(length, self.lanes)
            share = (vectors + rest // 4 + rest % 4) / length
            cycles = (16 if is_reduction else 4) / length
        cycles += self.body / 2 * share
        for operand in self.operands:
            step = operand.steps[loop]
            if step == operand.element or (step and operand.value in scratch):
                cycles += share / 2
            elif step:
                # The lines must last until the next round. A step that is a multiple of a large
                # power of two can use only a few of a cache's sets.
                lines = length * max(min(step, CACHE_LINE), step & -step)
                cycles += 0.75 + (lines > self.host.first_cache // 2)
                cycles += 8 * (lines > self.host.second_cache // 4)
        if self.reductions and not is_reduction:
            cycles += share
        return cycles

    def transposing_cycles(self, operand: Operand) -> float:
        """The time that `pcf-transpose-kernels` takes for all of `operand`."""
        count = prod(operand.shape)
        each = 0.3 if count * operand.element <= self.host.first_cache else 0.5
        return _TRANSPOSE_CYCLES + count * each

    def _kernel_cycles(self, kernel: Kernel, extents: Sequence[int]) -> float:
        padded = list(extents)
        for loop, size in (kernel.row_loop, kernel.rows), (kernel.column_loop, kernel.columns):
            padded[loop] = -(-extents[loop] // size) * size
        # Fewer than eight sums at once leave the units waiting for each other's results.
        idle = max(1, 8 * self.lanes / (kernel.rows * kernel.columns))
        cycles = prod(padded) / self.lanes * max(2, self.body) / 4 * idle
        depth = prod(extents[loop] for loop in self.reductions)
        for operand in self.operands[:-1]:
            count = prod(operand.tile(extents))
            if kernel.column_loop in operand.loops:
                cycles += count * (
                    0.5 if operand.steps[kernel.column_loop] == operand.element else 1.5
                )
            elif (
                count * operand.element * min(1, self.depth(kernel) / depth)
                > self.host.second_cache / 2
            ):
                cycles *= 1.1
        return cycles

    def depth(self, kernel: Kernel) -> int:
        """How many rounds of the reduction make a panel of `_PANEL_BYTES`."""
        return _PANEL_BYTES // (kernel.columns * self.host.vector_bytes // self.lanes)


def is_contraction(view: Structured) -> bool:
    """Whether the op reduces lane by lane, and each of two inputs is used for several results."""
    independent = set(independent_loops(view))
    shaped = [i for i, input in enumerate(view.inputs) if shape_of(input) and view.reads(i)]
    reused = [i for i in shaped if independent - view.maps[i].used_dims()]
    types = [argument.type for argument in view.body.args]
    return (
        len(view.op.results) == 1
        and len(independent) < view.num_loops == len(sliceable_loops(view))
        and len(reused) > 1
        and view.reads(len(view.inputs))
        and all(op.name in LANEWISE or op.name in _FREE[:2] for op in view.body.ops)
        and all(isinstance(t, IntegerType | AnyFloat) and t.bitwidth % 8 == 0 for t in types)
    )
