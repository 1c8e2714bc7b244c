"""Ids, barriers, and the exchanges within a warp or a block, as NVVM's intrinsics."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from xdsl.dialects import gpu, llvm
from xdsl.dialects.builtin import IntAttr, IntegerType, VectorType, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.type import get_element_type_or_self

from pcf_xdsl.builders.llvm.types import PTR, packed_bytes
from pcf_xdsl.dialects.extensions.gpu import (
    RotateOp,
    ShuffleOp,
    SubgroupBroadcastOp,
    SubgroupReduceOp,
)
from pcf_xdsl.native.ptx.memory import SHARED_SPACE
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.gpu_kernels import Levels, arith_name, axis_of
from pcf_xdsl.transforms.lower_to_llvm.arithmetic import combine
from pcf_xdsl.transforms.lower_to_llvm.symbols import INTERNAL
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rule, Translator

WARP_SIZE = 32

Combine = Callable[[SSAValue, SSAValue], SSAValue]


@dataclass(frozen=True)
class Workers:
    """Writes code about the threads of one kernel. Its numbers are `i32`."""

    t: Translator
    levels: Levels
    size: tuple[int, ...] | None
    """Of a block, along x, y and z. None if the launch chooses it."""

    def _intrinsic(self, name: str, *operands: SSAValue | int, gives: bool = True) -> SSAValue:
        b = self.t.b
        values = [b.constant(x, i32) if isinstance(x, int) else x for x in operands]
        results = self.t.symbols.call_c(b, f"llvm.nvvm.{name}", values, i32 if gives else None)
        return results[0] if gives else values[0]

    def register(self, name: str, axis: int) -> SSAValue:
        if name == "ntid" and self.size is not None:
            return self.t.b.constant(self.size[axis], i32)
        return self._intrinsic(f"read.ptx.sreg.{name}.{'xyz'[axis]}")

    def thread(self) -> SSAValue:
        """Counted through the block with x fastest, which is how warps are formed."""
        b, index = self.t.b, self.register("tid", 2)
        for axis in 1, 0:
            scaled = b.apply("mul", index, self.register("ntid", axis))
            index = b.apply("add", scaled, self.register("tid", axis))
        return index

    def threads(self) -> SSAValue:
        return self.t.b.fold("mul", [self.register("ntid", axis) for axis in range(3)])

    def lane(self) -> SSAValue:
        return self.t.b.apply("urem", self.thread(), WARP_SIZE)

    def warp(self) -> SSAValue:
        return self.t.b.apply("udiv", self.thread(), WARP_SIZE)

    def warps(self) -> SSAValue:
        return self.t.b.apply("udiv", self.t.b.apply("add", self.threads(), 31), WARP_SIZE)

    def present(self) -> SSAValue:
        """How many lanes this warp has. The last of a block may be partial."""
        b = self.t.b
        rest = b.apply("sub", self.threads(), b.apply("mul", self.warp(), WARP_SIZE))
        return b.apply("intr.umin", rest, WARP_SIZE)

    def first_lanes(self, count: SSAValue) -> SSAValue:
        """The mask of 1 to 32 lanes."""
        return self.t.b.apply("lshr", -1, self.t.b.apply("sub", WARP_SIZE, count))

    def wait(self, for_warp: bool = False) -> None:
        if for_warp:
            self._intrinsic("bar.warp.sync", self.first_lanes(self.present()), gives=False)
        else:
            self._intrinsic("barrier.cta.sync.aligned.all", 0, gives=False)

    def exchange(self, row: SSAValue, source: SSAValue, mask: SSAValue) -> SSAValue:
        """The `row` of the lane `source`. Exactly the lanes in `mask` must get here."""
        b = self.t.b

        def move_word(word: SSAValue) -> SSAValue:
            return self._intrinsic("shfl.sync.idx.i32", mask, word, source, WARP_SIZE - 1)

        def move(scalar: SSAValue) -> SSAValue:
            bits = IntegerType(_bits_in(scalar.type))
            count = -(-bits.bitwidth // 32)
            wide = b.resize(b.emit("bitcast", [scalar], bits), IntegerType(32 * count))
            words = b.emit("bitcast", [wide], VectorType(i32, [count]) if count > 1 else i32)
            moved = b.emit("bitcast", [b.per_lane(move_word, words)], wide.type)
            return b.emit("bitcast", [b.resize(moved, bits)], scalar.type)

        return b.per_lane(move, row)

    def from_lane(self, value: SSAValue, source: SSAValue, width: SSAValue) -> Results:
        """Lane `source`'s value and true, or the lane's own and false if there is no such lane."""
        b, lane, own = self.t.b, self.lane(), self.t.rows(value)
        limit = b.apply("intr.umin", width, self.present())
        is_valid = b.compare("ult", b.apply("intr.umax", lane, source), limit)
        source = b.select(is_valid, source, lane)
        rows = b.if_else(
            b.compare("ult", lane, limit),
            lambda: [self.exchange(row, source, self.first_lanes(limit)) for row in own],
            lambda: own,
        )
        return [tuple(rows), (is_valid,)]

    def reduce(self, row: SSAValue, merge: Combine, size: int, stride: int = 1) -> SSAValue:
        """Over each cluster of lanes. The tree joins neighbours, so it keeps their order."""
        b, lane, present = self.t.b, self.lane(), self.present()
        steps = [stride << n for n in range(size.bit_length() - 1) if stride << n < WARP_SIZE]
        first = b.apply("and", lane, ~sum(steps))
        pattern = sum(1 << each for each in range(WARP_SIZE) if not each & ~sum(steps))
        mask = b.apply("and", b.apply("shl", pattern, first), self.first_lanes(present))
        for step in steps:
            other = b.apply("add", lane, step)
            leads = b.compare("eq", b.apply("and", lane, sum(steps) & (2 * step - 1)), 0)
            merges = b.apply("and", leads, b.compare("ult", other, present))
            term = self.exchange(row, b.select(merges, other, lane), mask)
            (row,) = b.if_else(merges, lambda x=row, y=term: [merge(x, y)], lambda x=row: [x])
        return self.exchange(row, first, mask)


def _bits_in(type: Attribute) -> int:
    if isinstance(type, IntegerType):
        return type.bitwidth
    if (size := packed_bytes(type)) is None:
        raise Unsupported(f"exchanges a {type}; use numbers of up to 64 bits")
    return 8 * size


def _global_id(w: Workers, op: Operation) -> SSAValue:
    b, axis = w.t.b, axis_of(op)
    block, size, thread = (b.resize(w.register(n, axis), i64) for n in ("ctaid", "ntid", "tid"))
    return b.apply("add", b.apply("mul", block, size), thread)


def _register(name: str) -> Callable[[Workers, Operation], SSAValue]:
    return lambda w, op: w.register(name, axis_of(op))


BLOCK_SIZES = ("gpu.block_dim", "hal.interface.workgroup.size")
_IDS: dict[str, Callable[[Workers, Operation], SSAValue]] = {
    **dict.fromkeys(("gpu.block_id", "hal.interface.workgroup.id"), _register("ctaid")),
    **dict.fromkeys(("gpu.grid_dim", "hal.interface.workgroup.count"), _register("nctaid")),
    **dict.fromkeys(BLOCK_SIZES, _register("ntid")),
    "gpu.thread_id": _register("tid"),
    "gpu.global_id": _global_id,
    "gpu.lane_id": lambda w, op: w.lane(),
    "gpu.subgroup_size": lambda w, op: w.t.b.constant(WARP_SIZE, i32),
    # If nothing tells lanes apart, they would repeat each other's work, so each is a subgroup.
    "gpu.subgroup_id": lambda w, op: w.warp() if w.levels.splits_subgroups else w.thread(),
    "gpu.num_subgroups": lambda w, op: w.warps() if w.levels.splits_subgroups else w.threads(),
}


def _id(w: Workers, op: Operation) -> Results:
    return [(w.t.b.resize(_IDS[op.name](w, op), i64),)]


def _barrier(w: Workers, op: Operation) -> None:
    for_warp = "subgroup" in str(op.properties.get("scope"))
    # A subgroup of one thread has nobody to wait for.
    if w.levels.splits_subgroups if for_warp else w.levels.splits_workgroups:
        w.wait(for_warp)


def _shuffle(w: Workers, op: ShuffleOp) -> Results:
    source = w.t.scalar(op.offset)
    if name := {"xor": "xor", "up": "sub", "down": "add"}.get(op.mode.data):
        source = w.t.b.apply(name, w.lane(), source)
    return w.from_lane(op.value, source, w.t.scalar(op.width))


def _rotate(w: Workers, op: RotateOp) -> Results:
    b, width = w.t.b, w.t.b.constant(op.width.value.data, i32)
    source = b.apply("urem", b.apply("add", w.lane(), op.offset.value.data), width)
    return w.from_lane(op.value, source, width)


def _broadcast(w: Workers, op: SubgroupBroadcastOp) -> Results:
    source = w.t.b.constant(0, i32) if op.lane is None else w.t.scalar(op.lane)
    return w.from_lane(op.value, source, w.present())[:1]


def _named_combination(t: Translator, op: Operation, kind: str) -> Combine:
    type = op.results[0].type
    return partial(combine, t, op, arith_name(kind, get_element_type_or_self(type)), type)


def _subgroup_reduce(w: Workers, op: SubgroupReduceOp) -> Results:
    merge = _named_combination(w.t, op, str(op.op.data))
    size = WARP_SIZE if op.cluster_size is None else op.cluster_size.value.data
    stride = op.cluster_stride.value.data
    if size * stride > WARP_SIZE:
        raise Unsupported(f"has clusters that span {size * stride} lanes, but a warp has 32")
    return [tuple(w.reduce(row, merge, size, stride) for row in w.t.rows(op.operand))]


def _all_reduce(w: Workers, op: gpu.AllReduceOp) -> Results:
    """Each warp leaves its part in shared memory, and each thread combines those."""
    t, b, value = w.t, w.t.b, w.t.scalar(op.operand)

    def run_body(*pair: SSAValue) -> SSAValue:
        (rows,) = t.region(op.body, [(each,) for each in pair], "gpu.yield", op.result_types)
        assert isinstance(rows, tuple)
        return rows[0]

    merge = run_body if op.op is None else _named_combination(t, op, str(op.op.data))
    name, array = t.symbols.fresh("reduction"), llvm.LLVMArrayType(WARP_SIZE, value.type)
    t.symbols.add(llvm.GlobalOp(array, name, INTERNAL, addr_space=SHARED_SPACE))
    shared = t.symbols.address(b, name, llvm.LLVMPointerType(IntAttr(SHARED_SPACE)))
    table = b.emit("addrspacecast", [shared], PTR)

    def read(index: int | SSAValue) -> SSAValue:
        return b.load(b.advance(table, index, value.type), value.type)

    def add_part(index: SSAValue, total: SSAValue) -> list[SSAValue]:
        return [merge(total, read(index))]

    part = w.reduce(value, merge, WARP_SIZE)
    slot = b.advance(table, b.resize(w.warp(), i64), value.type)
    b.if_else(b.compare("eq", w.lane(), 0), lambda: b.store(part, slot))
    w.wait()
    warps = b.resize(w.warps(), i64)
    (total,) = b.loop(warps, add_part, [read(0)], start=1)
    w.wait()
    return [(total,)]


_RULES: Mapping[str, Callable[..., Results | None]] = {
    **dict.fromkeys(_IDS, _id),
    "gpu.barrier": _barrier,
    "gpu.shuffle": _shuffle,
    "gpu.rotate": _rotate,
    "gpu.subgroup_broadcast": _broadcast,
    "gpu.subgroup_reduce": _subgroup_reduce,
    "gpu.all_reduce": _all_reduce,
}


def worker_rules(levels: Levels, size: tuple[int, ...] | None) -> dict[str, Rule]:
    def rule(t: Translator, op: Operation) -> Results | None:
        return _RULES[op.name](Workers(t, levels, size), op)

    return dict.fromkeys(_RULES, rule)
