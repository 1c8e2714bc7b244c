"""Ids, barriers, and the exchanges within a subgroup or a workgroup."""

import math
from collections.abc import Callable
from functools import partial

from xdsl.dialects import gpu
from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    IntegerAttr,
    IntegerType,
    StringAttr,
    VectorType,
    f32,
    i1,
    i32,
)
from xdsl.ir import Operation, SSAValue
from xdsl.utils.type import get_element_type_or_self

from pcf_xdsl.builders.code import Values
from pcf_xdsl.builders.llvm.ops import Index
from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.extensions.gpu import (
    RotateOp,
    ShuffleOp,
    SubgroupBroadcastOp,
    SubgroupReduceOp,
)
from pcf_xdsl.dialects.spirv.attributes import GroupOperationAttr, MemorySemanticsAttr, ScopeAttr
from pcf_xdsl.transforms.convert_to_spirv.builder import KernelBuilder
from pcf_xdsl.transforms.convert_to_spirv.memory import pointer_type, repack
from pcf_xdsl.transforms.convert_to_spirv.translator import KernelTranslator, Rules
from pcf_xdsl.transforms.convert_to_spirv.values import bits_in, bytes_in, carrier_of
from pcf_xdsl.transforms.gpu_kernels import arith_name, axis_of
from pcf_xdsl.transforms.lower_to_llvm.arithmetic import combine
from pcf_xdsl.transforms.lower_to_llvm.translator import Results

RULES = Rules()

_MOST_LANES, _MOST_GROUPS = 128, 2**31 - 1
_SUBGROUP = ScopeAttr.of("Subgroup")
_REDUCTIONS = {
    **{"addi": "IAdd", "muli": "IMul", "addf": "FAdd", "mulf": "FMul"},
    **{"minsi": "SMin", "maxsi": "SMax", "minui": "UMin", "maxui": "UMax"},
    **{"andi": "BitwiseAnd", "ori": "BitwiseOr", "xori": "BitwiseXor"},
    **{"minnumf": "FMin", "maxnumf": "FMax", "minimumf": "FMin", "maximumf": "FMax"},
}


def built_in(
    b: KernelBuilder, name: str, least: int, most: int, axis: int | None = None
) -> SSAValue:
    """As an index, which is known to lie in that range."""

    def load() -> SSAValue:
        type = pointer_type(i32 if axis is None else VectorType(i32, [3]), "Input")
        return b.place(
            spirv.LoadOp(b.memory.address(name, name, type, built_in=StringAttr(name)))
        ).value

    def read() -> SSAValue:
        value = b.once(name, load)
        if axis is not None:
            indices = ArrayAttr([IntegerAttr(axis, i32)])
            (value,) = b.effect("CompositeExtract", value, type=i32, indices=indices)
        b.ranges[value] = least, most
        return b.resize(value, b.index_type)

    return b.value(least) if least == most else b.once((name, axis), read)


def _total(t: KernelTranslator) -> int:
    return math.prod(t.workgroup_size)


def local_index(t: KernelTranslator) -> SSAValue:
    return built_in(t.b, "LocalInvocationIndex", 0, _total(t) - 1)


def global_index(t: KernelTranslator) -> Index:
    """The invocation's number among all of the grid."""
    b = t.b
    group: Index = 0
    for axis in (2, 1, 0):
        earlier = b.mul(group, built_in(b, "NumWorkgroups", 1, _MOST_GROUPS, axis))
        group = b.add(earlier, built_in(b, "WorkgroupId", 0, _MOST_GROUPS - 1, axis))
    return b.add(b.mul(group, _total(t)), local_index(t))


def _block_id(t: KernelTranslator, op: Operation) -> SSAValue:
    return built_in(t.b, "WorkgroupId", 0, _MOST_GROUPS - 1, axis_of(op))


def _grid_size(t: KernelTranslator, op: Operation) -> SSAValue:
    return built_in(t.b, "NumWorkgroups", 1, _MOST_GROUPS, axis_of(op))


def _thread_id(t: KernelTranslator, op: Operation) -> SSAValue:
    b, axis, size = t.b, axis_of(op), t.workgroup_size
    if t.levels.depends_on_lanes:
        return b.apply("urem", b.apply("udiv", local_index(t), math.prod(size[:axis])), size[axis])
    return built_in(b, "LocalInvocationId", 0, size[axis] - 1, axis)


def _block_size(t: KernelTranslator, op: Operation) -> SSAValue:
    return t.b.value(t.workgroup_size[axis_of(op)])


def _global_id(t: KernelTranslator, op: Operation) -> SSAValue:
    return t.b.apply(
        "add", t.b.apply("mul", _block_id(t, op), _block_size(t, op)), _thread_id(t, op)
    )


def _lane(t: KernelTranslator, op: object = None) -> SSAValue:
    return built_in(t.b, "SubgroupLocalInvocationId", 0, _MOST_LANES - 1)


def _lane_count(t: KernelTranslator, op: object = None) -> SSAValue:
    return built_in(t.b, "SubgroupSize", 1, _MOST_LANES)


def _subgroup(t: KernelTranslator, op: object = None) -> SSAValue:
    """If nothing tells lanes apart, they would repeat each other's work, so each is a subgroup."""
    if not t.levels.splits_subgroups:
        return local_index(t)
    return built_in(t.b, "SubgroupId", 0, _total(t) - 1)


def _subgroup_count(t: KernelTranslator, op: Operation) -> SSAValue:
    """Not the built-in `NumSubgroups`, in which lavapipe leaves out a partial subgroup."""
    b, total = t.b, _total(t)
    if not t.levels.splits_subgroups:
        return b.value(total)
    return b.apply("add", b.apply("udiv", b.value(total - 1), _lane_count(t)), 1)


_IDS: dict[str, Callable[[KernelTranslator, Operation], SSAValue]] = {
    **dict.fromkeys(("gpu.block_id", "hal.interface.workgroup.id"), _block_id),
    **dict.fromkeys(("gpu.grid_dim", "hal.interface.workgroup.count"), _grid_size),
    **dict.fromkeys(("gpu.block_dim", "hal.interface.workgroup.size"), _block_size),
    **{"gpu.thread_id": _thread_id, "gpu.global_id": _global_id},
    **{"gpu.lane_id": _lane, "gpu.subgroup_size": _lane_count},
    **{"gpu.subgroup_id": _subgroup, "gpu.num_subgroups": _subgroup_count},
}


@RULES(*_IDS)
def _id(t: KernelTranslator, op: Operation) -> Results:
    return [(_IDS[op.name](t, op),)]


@RULES("gpu.barrier")
def _barrier(t: KernelTranslator, op: Operation) -> None:
    """It orders buffers too, unless `memfence` lists only other spaces."""
    spaces, scope = op.properties.get("address_spaces"), str(op.properties.get("scope"))
    only_shared = isinstance(spaces, ArrayAttr) and "global" not in str(
        op.properties["address_spaces"]
    )
    _wait(t, "Subgroup" if "subgroup" in scope else "Workgroup", only_shared)


def _wait(t: KernelTranslator, scope: str, only_shared: bool) -> None:
    memory = "WorkgroupMemory" if only_shared else "UniformMemory|WorkgroupMemory"
    t.b.effect(
        "ControlBarrier",
        execution_scope=ScopeAttr.of(scope),
        memory_scope=ScopeAttr.of(scope),
        memory_semantics=MemorySemanticsAttr.of(f"AcquireRelease|{memory}"),
    )


# Exchanges


def _exchange(b: KernelBuilder, name: str, row: SSAValue, *operands: SSAValue) -> SSAValue:
    """In words, which every device with subgroups can move."""

    def move(scalar: SSAValue) -> SSAValue:
        bits = IntegerType(bits_in(scalar.type))
        wide = b.resize(b.emit("bitcast", [scalar], bits), IntegerType(max(8 * bytes_in(bits), 32)))
        words = [
            b.effect(
                f"GroupNonUniform{name}", word, *operands, type=i32, execution_scope=_SUBGROUP
            )[0]
            for word in repack(b, [wide], i32)
        ]
        return b.emit("bitcast", [b.resize(repack(b, words, wide.type)[0], bits)], scalar.type)

    return b.per_lane(move, row)


def _present_lanes(t: KernelTranslator) -> SSAValue:
    """The last subgroup of a workgroup may be partial."""
    b, lanes = t.b, _lane_count(t)
    rest = b.sub(_total(t), b.mul(_subgroup(t), lanes))
    return b.resize(b.apply("intr.umin", lanes, rest), i32)


def _from_lane(t: KernelTranslator, value: SSAValue, source: SSAValue, width: SSAValue) -> Results:
    """Lane `source`'s value and true, or the lane's own and false if there is no such lane."""
    b, lane = t.b, t.b.resize(_lane(t), i32)
    limit = b.apply("intr.umin", width, _present_lanes(t))
    is_valid = b.compare("ult", b.apply("intr.umax", lane, source), limit)
    source = b.select(is_valid, source, lane)
    return [tuple(_exchange(b, "Shuffle", row, source) for row in t.rows(value)), (is_valid,)]


@RULES("gpu.shuffle")
def _shuffle(t: KernelTranslator, op: ShuffleOp) -> Results:
    b, source = t.b, t.scalar(op.offset)
    if name := {"xor": "xor", "up": "sub", "down": "add"}.get(op.mode.data):
        source = b.apply(name, b.resize(_lane(t), i32), source)
    return _from_lane(t, op.value, source, t.scalar(op.width))


@RULES("gpu.rotate")
def _rotate(t: KernelTranslator, op: RotateOp) -> Results:
    b, width = t.b, t.b.constant(op.width.value.data, i32)
    source = b.apply("urem", b.apply("add", b.resize(_lane(t), i32), op.offset.value.data), width)
    return _from_lane(t, op.value, source, width)


@RULES("gpu.subgroup_broadcast")
def _broadcast(t: KernelTranslator, op: SubgroupBroadcastOp) -> Results:
    name, lane = ("BroadcastFirst", []) if op.lane is None else ("Shuffle", [t.scalar(op.lane)])
    return [tuple(_exchange(t.b, name, row, *lane) for row in t.rows(op.value))]


def _reduce_subgroup(b: KernelBuilder, name: str, scalar: SSAValue) -> SSAValue:
    wide = f32 if name.endswith("f") else i32
    wide = wide if bits_in(scalar.type) < 32 else carrier_of(scalar.type)
    value = b.resize(scalar, wide, signed=name.endswith("si"))
    (result,) = b.effect(
        f"GroupNonUniform{_REDUCTIONS[name]}",
        value,
        type=wide,
        execution_scope=_SUBGROUP,
        group_operation=GroupOperationAttr.of("Reduce"),
    )
    if name.endswith(("mumf", "numf")):
        # The device skips NaNs, and gives anything if there are only NaNs.
        vote = "GroupNonUniformAny" if name.endswith("mumf") else "GroupNonUniformAll"
        (is_nan,) = b.effect(
            vote, b.compare("uno", value, value), type=i1, execution_scope=_SUBGROUP
        )
        result = b.select(is_nan, math.nan, result)
    return b.resize(result, scalar.type)


@RULES("gpu.subgroup_reduce")
def _subgroup_reduce(t: KernelTranslator, op: SubgroupReduceOp) -> Results:
    b, element = t.b, get_element_type_or_self(op.result.type)
    name, stride = arith_name(str(op.op.data), element), op.cluster_stride.value.data
    is_held_as_bits = isinstance(element, AnyFloat) and element.bitwidth < 16
    size = _MOST_LANES if op.cluster_size is None else op.cluster_size.value.data

    def reduce_cluster(total: SSAValue) -> SSAValue:
        """With shuffles, since devices need not have clusters. Absent lanes add nothing."""
        lane, present = b.resize(_lane(t), i32), _present_lanes(t)
        first = b.apply("and", lane, ~((size - 1) * stride))
        for step in (stride << power for power in range(size.bit_length() - 1)):
            other = b.apply("add", lane, step)
            is_there = b.compare("ult", other, present)
            term = _exchange(b, "Shuffle", total, b.select(is_there, other, lane))
            total = b.select(is_there, combine(t, op, name, element, total, term), total)
        return _exchange(b, "Shuffle", total, first)

    is_whole = op.cluster_size is None and not is_held_as_bits
    reduce = partial(_reduce_subgroup, b, name) if is_whole else reduce_cluster
    return [tuple(b.per_lane(reduce, row) for row in t.rows(op.operand))]


@RULES("gpu.all_reduce")
def _all_reduce(t: KernelTranslator, op: gpu.AllReduceOp) -> Results:
    """A tree in workgroup memory, which combines neighbours and so keeps their order."""
    b, value, type, total, own = (
        t.b,
        t.scalar(op.operand),
        op.result.type,
        _total(t),
        local_index(t),
    )
    table = b.memory.root(op, "reduction", "Workgroup", total * bytes_in(value.type))

    def read(index: int | SSAValue) -> SSAValue:
        return b.load(b.advance(table, index, value.type), value.type)

    def merge(step: int) -> None:
        pair: Values = read(own), read(b.add(own, step))
        if op.op is not None:
            result = combine(t, op, arith_name(str(op.op.data), type), type, *pair)
        else:
            (rows,) = t.region(op.body, [(each,) for each in pair], "gpu.yield", [type])
            assert isinstance(rows, tuple)
            result = rows[0]
        b.store(result, b.advance(table, own, value.type))

    b.store(value, b.advance(table, own, value.type))
    _wait(t, "Workgroup", only_shared=True)
    for step in (1 << power for power in range((total - 1).bit_length())):
        leads = b.compare("eq", b.apply("and", own, 2 * step - 1), 0)
        b.if_else(b.apply("and", leads, b.compare("ult", own, total - step)), partial(merge, step))
        _wait(t, "Workgroup", only_shared=True)
    result = read(0)
    _wait(t, "Workgroup", only_shared=True)
    return [(result,)]
