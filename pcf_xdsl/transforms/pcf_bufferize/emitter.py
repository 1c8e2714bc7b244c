"""Rewriting one function on memrefs, as its plan says."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    BoolAttr,
    MemRefType,
    TensorType,
    UnitAttr,
)
from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue

from pcf_xdsl.analysis.flow import values_of
from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions import bufferization
from pcf_xdsl.dialects.extensions.linalg import make_named
from pcf_xdsl.dialects.extensions.memref import CopyOp
from pcf_xdsl.dialects.extensions.scf import ExecuteRegionOp
from pcf_xdsl.dialects.pcf.references import dynamic_layout
from pcf_xdsl.support.carried import drop_results, set_last_operands
from pcf_xdsl.support.mixed import Mixed, constant_of
from pcf_xdsl.support.rewriting import rewriter_at
from pcf_xdsl.transforms.convert_sref_to_memref.casts import cast_to
from pcf_xdsl.transforms.pcf_bufferize.allocations import allocate
from pcf_xdsl.transforms.pcf_bufferize.buffers import Allocated, Buffer, Given, Shared, Viewed
from pcf_xdsl.transforms.pcf_bufferize.constants import Constants, splat_of
from pcf_xdsl.transforms.pcf_bufferize.functions import Planned
from pcf_xdsl.transforms.pcf_bufferize.layouts import (
    Cast,
    Reshape,
    Subview,
    buffer_type,
    dense_type,
    is_tensor,
    tensor_type,
)
from pcf_xdsl.transforms.pcf_bufferize.plan import Copy
from pcf_xdsl.transforms.pcf_bufferize.roles import (
    CHOICES,
    RETURNS,
    Compute,
    Constant,
    Control,
    Export,
    entering,
    trait_of,
)
from pcf_xdsl.transforms.pcf_bufferize.teams import allocate_for_workers, is_shared_by_workers
from pcf_xdsl.transforms.pcf_common.retyping import retype


@dataclass
class Emitted:
    allocations: list[memref.AllocOp] = field(default_factory=list[memref.AllocOp])
    received: list[SSAValue] = field(default_factory=list[SSAValue])
    """The results of calls that are new buffers."""
    carried: set[SSAValue] = field(default_factory=set[SSAValue])
    """The block arguments that each have an allocation to themselves."""


class Emitter:
    def __init__(self, planned: Planned, constants: Constants, emitted: Emitted) -> None:
        self._facts, self._plan = planned
        self._constants, self._emitted = constants, emitted
        self._built: dict[Buffer, SSAValue] = {}
        self._replaced: dict[SSAValue, SSAValue] = {}
        self._hoisted = set[Operation]()
        self._dead: list[Operation] = []
        self._dropped: list[SSAValue] = []
        self._op = self._facts.order.function
        self._code: Code | None = None

    @property
    def code(self) -> Code:
        if self._code is None:
            parent = self._op.parent_op()
            is_masked = parent is not None and parent.name == "vector.mask"
            self._code = Code.before(parent if parent and is_masked else self._op)
        return self._code

    def run(self) -> None:
        order, roles = self._facts.order, self._facts.roles
        for blocks in order.blocks.values():
            for number, block in enumerate(blocks):
                if number or block.parent_op() is order.function:
                    self._receive(block.args, block.first_op)
        for op in order.ops:
            if (role := roles.get(op)) is None:
                continue
            self._op, self._code = op, None
            for copy in self._plan.copies.get(op, ()):
                self._copy(copy)
            if isinstance(role, Control):
                self._control(op)
            elif isinstance(role, Compute):
                self._compute(op, role)
            else:
                if isinstance(role, Export):
                    (buffer,) = self._operands(op).values()
                    exported = cast_to(self.code.builder, buffer, buffer_type(op.results[0]))
                    self._replace(op.results[0], exported)
                elif isinstance(role, Constant):
                    self._replaced[op.results[0]] = self._constants.read(op, self.code)
                self._build_results(op)
                self._dead.append(op)
        self._sweep()

    def _sweep(self) -> None:
        for op in reversed(self._dead):
            op.detach()
            op.erase(safe_erase=False)
        results = {value: None for value in self._dropped if not isinstance(value, BlockArgument)}
        for op in {value.owner: None for value in results}:
            assert isinstance(op, Operation)
            drop_results(op, results)
            if op.name == "scf.execute_region" and not op.results:
                # xDSL's class would print it without its terminators.
                bare = ExecuteRegionOp((), op.detach_region(0))
                bare.properties, bare.attributes = op.properties, op.attributes
                rewriter_at(op).replace(op, bare)
        for value in self._dropped:
            if isinstance(value, BlockArgument):
                value.block.erase_arg(value)

    # Values

    def _replace(self, old: SSAValue, new: SSAValue) -> None:
        self._replaced[old] = new
        old.replace_all_uses_with(new)

    def _retype(self, value: SSAValue, type: Attribute, near: Operation) -> SSAValue:
        new = self._replaced[value] = retype(value, type, rewriter_at(near))
        return new

    def _current(self, value: Mixed) -> Mixed:
        """What stands for `value` now. If a later op computes it, that moves here."""
        if isinstance(value, int):
            return value
        maker, start = value.owner, self._facts.order.start
        is_later = isinstance(maker, Operation) and start.get(maker, 0) > start[self._op]
        if isinstance(maker, Operation) and is_later and maker not in self._hoisted:
            self._hoisted.add(maker)
            for operand in maker.operands:
                self._current(operand)
            maker.detach()
            self.code.insert(maker)
        return self._replaced.get(value, value)

    def _size(self, like: SSAValue | Buffer, dimension: int) -> Mixed:
        """Where it can, from the sizes that the buffer was made with, so that it is not needed."""
        while True:
            shape = (tensor_type(like) if isinstance(like, SSAValue) else like.type).get_shape()
            if shape[dimension] != DYNAMIC_INDEX:
                return shape[dimension]
            if isinstance(like, SSAValue):
                assert isinstance(like.owner, Operation)
                return self._current(like.owner.operands[shape[:dimension].count(DYNAMIC_INDEX)])
            match like.source:
                case Allocated(like=other) | Shared(like=other) | Viewed(other, Cast() | None):
                    like = other
                case Viewed(step=Subview(slice=slice, kept=kept)):
                    return self._current(slice.sizes[kept[dimension]])
                case Viewed(step=Reshape(sizes=sizes)) if sizes is not None:
                    return self._current(sizes[dimension])
                case _:
                    index = self.code.index(dimension)
                    return self.code.value(memref.DimOp(self._build(like), index))

    def _sizes(self, buffer: Buffer, like: SSAValue | Buffer) -> list[Mixed]:
        return [
            self.code.index(self._size(like, dimension)) if size == DYNAMIC_INDEX else size
            for dimension, size in enumerate(buffer.type.get_shape())
        ]

    def _build(self, buffer: Buffer) -> SSAValue:
        if (value := self._built.get(buffer)) is None:
            value = self._built[buffer] = self._built_anew(buffer)
        return value

    def _built_anew(self, buffer: Buffer) -> SSAValue:
        code, type = self.code, buffer.type
        match buffer.source:
            case Given(value=value):
                return code.index(self._current(value))
            case Allocated(like=like):
                sizes = [size for size in self._sizes(buffer, like) if isinstance(size, SSAValue)]
                alloc = allocate(code, type, sizes)
                self._emitted.allocations.append(alloc)
                return alloc.memref
            case Shared(op=op, like=like):
                assert isinstance(op, pcf.ParallelOp)
                content = self._build(like) if isinstance(like, Buffer) else None
                return allocate_for_workers(
                    code, op.scope, type, self._sizes(buffer, like), content
                )
            case Viewed(whole=whole, step=step):
                source = self._build(whole)
                if isinstance(source.type, pcf.SRefType):
                    assert isinstance(step, Subview)
                    lists = ([*map(self._current, part)] for part in step.slice)
                    any_layout = dynamic_layout(type.get_num_dims())
                    view = MemRefType(type.element_type, type.shape, any_layout)
                    return cast_to(
                        code.builder, code.value(pcf.GetMemRefOp(source, view, *lists)), type
                    )
                if step is None or (isinstance(step, Cast) and source.type == type):
                    return source
                return code.value(step.build(source, type, self._current))

    def _build_results(self, op: Operation) -> None:
        for result in op.results:
            if (buffer := self._plan.buffers.get(result)) is not None:
                value = self._build(buffer)
                value.name_hint = value.name_hint or result.name_hint

    def _operands(self, op: Operation) -> dict[int, SSAValue]:
        planned = self._plan.operands.get(op, {})
        return {n: self._build(buffer) for n, buffer in planned.items() if buffer is not None}

    # Ops

    def _copy(self, copy: Copy) -> None:
        op, code = self._op, self.code
        source, origin = self._build(copy.source), copy.source.source
        if isinstance(op, pcf.WriteSliceOp):
            lists = op.mixed_offsets, op.mixed_sizes, op.mixed_strides
            code.insert(pcf.WriteSliceOp(source, op.dest, *lists)).attributes |= op.attributes
        elif isinstance(origin, Given) and (number := splat_of(origin.value)) is not None:
            element = arith.ConstantOp.create(
                result_types=[copy.dest.type.element_type], properties={"value": number}
            )
            code.insert(make_named("fill", [code.value(element)], self._build(copy.dest)))
        else:
            code.insert(CopyOp(source, self._build(copy.dest)))

    def _receive(self, values: Sequence[SSAValue], near: Operation | None) -> None:
        """Turn the tensors among block arguments or results into memrefs, or drop them."""
        for value in values:
            if not is_tensor(value.type):
                continue
            buffer = self._plan.buffers.get(value)
            if buffer is None or buffer.source != Given(value):
                self._dropped.append(value)
                continue
            new = self._retype(value, buffer.type, near or self._op)
            if buffer.root.is_owned:
                self._emitted.carried.add(new)

    def _control(self, op: Operation) -> None:
        planned, operands = self._plan.operands.get(op, {}), self._operands(op)
        if isinstance(op, pcf.ParallelOp):
            results = [result for result in op.results if is_tensor(result.type)]
            for result, (position, buffer) in zip(results, operands.items(), strict=True):
                op.operands[position] = buffer
                self._build_results(op)
                # Its users take the init, which is the same buffer.
                self._retype(result, buffer.type, op)
            if is_shared_by_workers(op) and op.scope.has_barrier:
                op.sync_on_return = BoolAttr.from_bool(True)
            return
        if op.name == "scf.forall":
            operands = {}
        for position, value in operands.items():
            op.operands[position] = cast_to(self.code.builder, value, self._wanted(op, position))
        if len(operands) < len(planned):
            kept = [v for n, v in enumerate(op.operands) if n in operands or n not in planned]
            set_last_operands(op, kept)
        for value in values_of(op):
            buffer = self._plan.buffers.get(value)
            if buffer is not None and buffer.source != Given(value):
                self._build(buffer)
        self._receive(entering(op), op)
        self._receive(op.results, op)

    def _wanted(self, op: Operation, position: int) -> MemRefType[Attribute]:
        """The type that takes an operand: row-major, unless it is lent."""
        buffer, parent = self._plan.operands[op][position], op.parent_op()
        assert buffer is not None and parent is not None
        if op.name in RETURNS and position in self._plan.returned:
            return buffer.type
        if parent.name in CHOICES and not op.successors and op.next_op is None:
            return buffer_type(parent.results[position])
        return dense_type(buffer.type)

    def _compute(self, op: Operation, role: Compute) -> None:
        code = self.code
        if op.name == "tensor.dim":
            self._dim(op)
            return
        operands = list(op.operands)
        for position, value in self._operands(op).items():
            type = role.types.get(position)
            operands[position] = value if type is None else cast_to(code.builder, value, type)
        tensors = [result for result in op.results if is_tensor(result.type)]
        if role.is_kept:
            self._keep(op, operands)
        elif role.is_call or role.passed_on:
            op.operands = operands
            for result in tensors:
                if result in role.passed_on:
                    self._build(self._plan.buffers[result])
                    self._retype(result, operands[role.passed_on[result]].type, op)
                else:
                    new = self._retype(result, self._plan.buffers[result].type, op)
                    self._emitted.received.append(new)
        elif op.name in ("tensor.extract", "tensor.insert") or trait_of(op):
            results = [self._build(self._plan.buffers[result]) for result in tensors]
            others = [result for result in op.results if not is_tensor(result.type)]
            for old, new in zip(others, self._rewritten(op, operands, results), strict=True):
                new.name_hint = new.name_hint or old.name_hint
                self._replace(old, new)
            self._dead.append(op)
        else:
            op.operands = operands
            self._build_results(op)
            self._dropped += tensors

    def _rewritten(
        self, op: Operation, operands: Sequence[SSAValue], results: Sequence[SSAValue]
    ) -> Sequence[SSAValue]:
        if (trait := trait_of(op)) is not None:
            return trait.rewrite(op, operands, results, self.code.builder)
        if op.name == "tensor.extract":
            return self.code.insert(memref.LoadOp.get(operands[0], operands[1:])).results
        return self.code.insert(memref.StoreOp.get(operands[0], operands[1], operands[2:])).results

    def _dim(self, op: Operation) -> None:
        buffer, dimension = self._plan.operands[op][0], constant_of(op.operands[1])
        assert buffer is not None
        if dimension is not None and 0 <= dimension < buffer.type.get_num_dims():
            size = self.code.index(self._size(buffer, dimension))
        else:
            size = self.code.value(memref.DimOp(self._build(buffer), op.operands[1]))
        self._replace(op.results[0], size)
        self._dead.append(op)

    def _keep(self, op: Operation, operands: Sequence[SSAValue]) -> None:
        for position in self._plan.operands.get(op, {}):
            buffer = operands[position]
            type = buffer_type(buffer)
            tensor = TensorType(type.element_type, type.shape)
            to_tensor = bufferization.ToTensorOp.create(operands=[buffer], result_types=[tensor])
            op.operands[position] = self.code.value(to_tensor)
        for value in (value for value in (*entering(op), *op.results) if is_tensor(value.type)):
            first = value.owner.first_op if isinstance(value.owner, Block) else None
            self._replaced[value] = (Code.before(first) if first else Code.after(op)).value(
                bufferization.ToBufferOp.create(
                    operands=[value],
                    result_types=[dense_type(tensor_type(value))],
                    properties={"read_only": UnitAttr()},
                )
            )
