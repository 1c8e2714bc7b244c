"""OpenMP's shared loops, and the variables of which each thread has a copy.

The iterations of a nest are numbered from 0, and a thread runs ranges of those numbers. It works
them out itself under a static schedule, and otherwise asks the OpenMP runtime.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from xdsl.dialects import omp
from xdsl.dialects.builtin import i1, i32
from xdsl.ir import Attribute, Block, Region, SSAValue

from pcf_xdsl.builders.llvm.ops import Index
from pcf_xdsl.builders.llvm.types import integer_width
from pcf_xdsl.dialects.extensions.omp.clause_values import (
    Construct,
    sharing_of,
    variables_of,
)
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rules, Translator
from pcf_xdsl.transforms.lower_to_llvm.types import is_memref, llvm_type
from pcf_xdsl.transforms.lower_to_llvm.values import Buffer, Lowered, contiguous, pack, unpack

RULES = Rules()

_YIELD = "omp.yield"


def _address(b: Builder, variable: Lowered) -> SSAValue:
    if isinstance(variable, Buffer):
        return variable.address(b, [0] * len(variable.sizes))
    return variable[0]


def region_with_variables(t: Translator, op: Construct, exit_name: str = "") -> None:
    """Emit the op's region for one thread, which makes its copies first and combines them last."""
    b = t.b
    privates, reductions = variables_of(
        op, lambda _, name: t.symbols.source.get(name.string_value())
    )

    def allocate(private: SSAValue, type: Attribute) -> Lowered:
        slot = b.stack(llvm_type(type), alignment=64)
        if is_memref(private.type):
            return contiguous(b, llvm_type(type), slot, private.type.get_shape())
        return (slot,)

    def load(variable: Lowered, type: Attribute) -> Lowered:
        return unpack(b, b.load(_address(b, variable), llvm_type(type)), type)

    def store(region: Region, arguments: Results, variable: Lowered, type: Attribute) -> None:
        (value,) = t.region(region, arguments, _YIELD, [type])
        b.store(pack(b, value, type), _address(b, variable))

    def lock(step: str) -> None:
        if not isinstance(op, omp.SimdOp):  # Its lanes are all on one thread.
            t.symbols.call_c(b, f"GOMP_atomic_{step}", (), None)

    copies: list[Lowered] = []
    for original, private, declaration in privates:
        copy = allocate(private, declaration.var_type)
        for region in (declaration.init_region, declaration.copy_region):
            if region.blocks:
                (copy,) = t.region(region, [t[original], copy], _YIELD, [private.type])
        copies.append(copy)
    for original, private, declaration in reductions:
        type, init = declaration.var_type, declaration.init_region
        copies.append(allocate(private, type))
        is_used = init.blocks[0].args[0].first_use is not None
        store(init, [load(t[original] if is_used else copies[-1], type)], copies[-1], type)
    t.region(op.regions[0], copies, exit_name)
    for (original, _, declaration), copy in zip(reductions, copies[len(privates) :], strict=True):
        type = declaration.var_type
        part = load(copy, type)
        lock("start")
        store(declaration.reduction_region, [load(t[original], type), part], t[original], type)
        lock("end")
        t.region(declaration.cleanup_region, [part], _YIELD)
    for (_, _, declaration), copy in zip(privates, copies, strict=False):
        t.region(declaration.dealloc_region, [copy], _YIELD)


@RULES("omp.wsloop", "omp.simd")
def _loop_wrapper(t: Translator, op: omp.WsLoopOp | omp.SimdOp) -> None:
    region_with_variables(t, op)
    # The end of a team is a barrier already.
    ends_team = isinstance(op.parent_op(), omp.ParallelOp) and isinstance(
        op.next_op, omp.TerminatorOp
    )
    if isinstance(op, omp.WsLoopOp) and op.nowait is None and not ends_team:
        t.symbols.call_c(t.b, "GOMP_barrier", (), None)


class _Loop(NamedTuple):
    start: SSAValue
    step: SSAValue
    trips: SSAValue


def _as_index(t: Translator, value: SSAValue) -> SSAValue:
    if integer_width(t.scalar(value).type) > t.b.index_type.bitwidth:
        raise Unsupported(f"counts in {value.type}, which is wider than index; use index")
    return t.b.resize(t.scalar(value), t.b.index_type, signed=True)


def _loop(b: Builder, start: SSAValue, end: SSAValue, step: SSAValue, inclusive: bool) -> _Loop:
    falls = b.compare("slt", step, 0)
    low, high = b.select(falls, end, start), b.select(falls, start, end)
    stride = b.apply("intr.umax", b.select(falls, b.apply("sub", 0, step), step), 1)
    span = b.sub(b.apply("sub", high, low), 0 if inclusive else 1)
    count = b.apply("add", b.apply("udiv", span, stride), 1)
    return _Loop(
        start, step, b.select(b.compare("sle" if inclusive else "slt", low, high), count, 0)
    )


_Run = Callable[[Index, Index], None]
"""Emits the iterations from one number up to another."""


def _ceil_div(b: Builder, count: Index, size: Index) -> SSAValue:
    whole, rest = b.apply("udiv", count, size), b.apply("urem", count, size)
    return b.apply("add", whole, b.resize(b.compare("ne", rest, 0), b.index_type))


def _static(t: Translator, count: Index, chunk: SSAValue | None, run: _Run) -> None:
    b = t.b
    thread, threads = (
        b.resize(t.symbols.call_c(b, name, (), i32)[0], b.index_type)
        for name in ("omp_get_thread_num", "omp_get_num_threads")
    )
    if chunk is None:
        size, longer = b.apply("udiv", count, threads), b.apply("urem", count, threads)

        def start_of(number: Index) -> Index:
            return b.add(b.mul(number, size), b.apply("intr.umin", number, longer))

        return run(start_of(thread), start_of(b.add(thread, 1)))
    remaining = b.apply("intr.smax", b.sub(_ceil_div(b, count, chunk), thread), 0)
    with b.for_(_ceil_div(b, remaining, threads)) as turn:
        start = b.mul(b.add(b.mul(turn, threads), thread), chunk)
        run(start, b.add(start, b.apply("intr.smin", b.sub(count, start), chunk)))


def _on_demand(t: Translator, kind: str, count: Index, chunk: SSAValue | None, run: _Run) -> None:
    b, call = t.b, t.symbols.call_c
    cells = [b.stack(b.index_type), b.stack(b.index_type)]
    sizes = [0, count, 1] if kind == "runtime" else [0, count, 1, chunk or 1]
    header = Block(arg_types=[i1])
    # libomp returns an int and libgomp a bool; the lowest bit is the answer in both.
    b.jump(header, call(b, f"GOMP_loop_{kind}_start", [*map(b.value, sizes), *cells], i1))
    inside, after = b.fork(*b.enter(header))
    b.enter(inside)
    run(b.load(cells[0], b.index_type), b.load(cells[1], b.index_type))
    b.jump(header, call(b, f"GOMP_loop_{kind}_next", cells, i1))
    b.enter(after)
    call(b, "GOMP_loop_end_nowait", (), None)


def _each_point(
    b: Builder, counts: Sequence[SSAValue], start: Index, end: Index, body: Callable[..., None]
) -> None:
    """Run `body` on the points of a box that have these numbers, a stretch of a row at a time."""
    if len(counts) == 1:
        b.loop(end, body, start=start)
        return
    header = Block(arg_types=[b.index_type])
    b.jump(header, [b.value(start)])
    (number,) = b.enter(header)
    inside, after = b.fork(b.compare("slt", number, end))
    b.enter(inside)
    point, rest = list[SSAValue](), number
    for count in reversed(counts):
        point.insert(0, b.apply("urem", rest, count))
        rest = b.apply("udiv", rest, count)
    length = b.apply("intr.smin", b.sub(counts[-1], point[-1]), b.sub(end, number))
    b.loop(b.add(point[-1], length), partial(body, *point[:-1]), start=point[-1])
    b.jump(header, [b.value(b.add(number, length))])
    b.enter(after)


@RULES("omp.loop_nest")
def _loop_nest(t: Translator, op: omp.LoopNestOp) -> None:
    b, (shared, schedule, chunk) = t.b, sharing_of(op)
    bounds = zip(op.lowerBound, op.upperBound, op.step, strict=True)
    inclusive = op.loop_inclusive is not None
    loops = [_loop(b, *(_as_index(t, x) for x in each), inclusive=inclusive) for each in bounds]

    def body(*numbers: SSAValue) -> None:
        if len(numbers) < len(loops):
            b.loop(loops[len(numbers)].trips, partial(body, *numbers))
            return
        values = [
            b.value(b.add(loop.start, b.mul(number, loop.step, exact=False), exact=False))
            for loop, number in zip(loops, numbers, strict=True)
        ]
        pairs = zip(values, op.lowerBound.types, strict=True)
        t.region(op.body, [(b.resize(value, llvm_type(type)),) for value, type in pairs], _YIELD)

    if not shared:
        return body()
    counts = [loop.trips for loop in loops[:shared]]
    size = None if chunk is None else b.apply("intr.smax", _as_index(t, chunk), 1)

    def run(start: Index, end: Index) -> None:
        _each_point(b, counts, start, end, body)

    if schedule in ("dynamic", "guided", "runtime"):
        return _on_demand(t, schedule, b.product(counts), size, run)
    _static(t, b.product(counts), size, run)
