"""What each op does with its tensors, in the few kinds that the planner knows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xdsl.ir import Operation, SSAValue

from pcf_xdsl.analysis.behavior import entry_arguments
from pcf_xdsl.analysis.slices import slice_of
from pcf_xdsl.dialects.extensions.linalg import CompositeOp, structured
from pcf_xdsl.support.mixed import constant_of, merge_mixed
from pcf_xdsl.transforms.pcf_bufferize.layouts import (
    BufferType,
    Cast,
    Reshape,
    Step,
    Subview,
    is_tensor,
    tensor_type,
)
from pcf_xdsl.transforms.pcf_bufferize.trait import Bufferizable


@dataclass(frozen=True)
class Undefined:
    """The result has a shape and no content, so each use may have a buffer of its own."""


@dataclass(frozen=True)
class Constant:
    pass


@dataclass(frozen=True)
class View:
    """The result is the first operand, or a part of it."""

    step: Step


@dataclass(frozen=True)
class Load:
    """The result is what a memref or a reference holds now."""

    memory: SSAValue
    part: Subview | None = None


@dataclass(frozen=True)
class Store:
    """The first operand goes into a memref, a reference, or a shared output of `scf.forall`."""

    memory: SSAValue
    part: Subview | None = None


@dataclass(frozen=True)
class Insert:
    """The result is the second operand, with the first in the place of a part or of all of it."""

    part: Subview | None = None


@dataclass(frozen=True)
class Export:
    """The result is a memref that holds the operand."""


class Update(NamedTuple):
    """A tensor that an op writes."""

    start: SSAValue
    """Gives it its shape, and its first content if that is kept."""
    operand: int | None
    """The position of `start` among the operands."""
    result: SSAValue | None
    keeps: bool = True
    twins: Sequence[int] = ()
    """The operands of which the op reads only the element that it is about to write."""


@dataclass(frozen=True)
class Compute:
    """Reads its tensor operands, and writes those that it updates."""

    updates: Sequence[Update] = ()
    unread: Collection[int] = ()
    """The operands of which it needs only the shape."""
    types: Mapping[int, BufferType] = field(default_factory=dict[int, BufferType])
    """For an operand that cannot have any layout, the type that it needs."""
    passed_on: Mapping[SSAValue, int] = field(default_factory=dict[SSAValue, int])
    """The results that are the buffer of an operand."""
    is_call: bool = False
    """Whether its other tensor results are new buffers, which it allocates itself."""
    is_kept: bool = False
    """Whether it stays on tensors."""


@dataclass(frozen=True)
class Control:
    """Hands tensors to regions, successors or results."""


Role = Undefined | Constant | View | Load | Store | Insert | Export | Compute | Control

LOOPS = frozenset({"affine.for", "scf.for", "scf.while"})
CHOICES = frozenset({"affine.if", "scf.execute_region", "scf.if", "scf.index_switch"})
PARALLEL = frozenset({"pcf.generic", "pcf.loop", "scf.forall"})
RETURNS = frozenset({"func.return", "gpu.return", "util.return"})
_BRANCHES = frozenset({"cf.br", "cf.cond_br", "cf.switch", "pcf.br.cond_return"})
_YIELDS = frozenset({"affine.yield", "scf.condition", "scf.yield"})


_CONTROL = LOOPS | CHOICES | PARALLEL | RETURNS | _BRANCHES


def is_control(op: Operation) -> bool:
    holder = op.parent_op() if op.name in _YIELDS else op
    return holder is not None and holder.name in _CONTROL


def is_undefined(value: SSAValue) -> bool:
    maker = value.owner
    return isinstance(maker, Operation) and maker.name in _UNDEFINED


def _subview(op: Operation, piece: SSAValue) -> Subview:
    return Subview.of(slice_of(op), tensor_type(piece).get_shape())


def _reshape(op: Any) -> Role:
    groups = [[entry.value.data for entry in group] for group in op.reassociation]
    is_expansion = op.name == "tensor.expand_shape"
    sizes = merge_mixed(op.static_output_shape, op.operands[1:]) if is_expansion else None
    return View(Reshape(groups, op.result.type.get_shape(), sizes))


def _update(op: Operation, operand: int, keeps: bool = True) -> Role:
    return Compute([Update(op.operands[operand], operand, op.results[0], keeps)])


def _transfer_write(op: Any) -> Role:
    lanes, shape = op.vector.type, op.source.type.get_shape()
    covers = (
        op.mask is None
        and not lanes.get_num_scalable_dims()
        and lanes.get_shape() == shape
        and op.permutation_map.data.is_minor_identity()
        and all(constant_of(index) == 0 for index in op.indices)
    )
    return _update(op, 1, keeps=not covers)


_UNDEFINED = frozenset({"bufferization.alloc_tensor", "tensor.empty"})
_BY_NAME: dict[str, Callable[[Operation], Role]] = {
    **dict.fromkeys(_UNDEFINED, lambda op: Undefined()),
    **dict.fromkeys(
        ("tensor.extract", "vector.gather", "vector.transfer_read"), lambda op: Compute()
    ),
    "arith.constant": lambda op: Constant(),
    "bufferization.materialize_in_destination": lambda op: (
        Insert() if op.results else Store(op.operands[1])
    ),
    "bufferization.to_buffer": lambda op: Export(),
    "bufferization.to_tensor": lambda op: Load(op.operands[0]),
    "iree_codegen.load_from_buffer": lambda op: Load(op.operands[0]),
    "iree_codegen.store_to_buffer": lambda op: Store(op.operands[1]),
    "pcf.read_slice": lambda op: Load(op.operands[0], _subview(op, op.results[0])),
    "pcf.write_slice": lambda op: Store(op.operands[1], _subview(op, op.operands[0])),
    "tensor.cast": lambda op: View(Cast(tensor_type(op.results[0]).get_shape())),
    "tensor.collapse_shape": _reshape,
    "tensor.dim": lambda op: Compute(unread=[0]),
    "tensor.expand_shape": _reshape,
    "tensor.extract_slice": lambda op: (
        Load(op.operands[0], _subview(op, op.results[0]))
        if is_shared_output(op.operands[0])
        else View(_subview(op, op.results[0]))
    ),
    "tensor.insert": lambda op: _update(op, 1),
    "tensor.insert_slice": lambda op: Insert(_subview(op, op.operands[0])),
    "tensor.parallel_insert_slice": lambda op: Store(op.operands[1], _subview(op, op.operands[0])),
    "util.optimization_barrier": lambda op: Compute(
        passed_on={result: result.index for result in op.results if is_tensor(result.type)}
    ),
    "vector.scatter": lambda op: _update(op, 0),
    "vector.transfer_write": _transfer_write,
}


def is_shared_output(value: SSAValue) -> bool:
    """Whether `value` is an argument of an `scf.forall`'s body, which stands for memory there."""
    owner = value.owner
    parent = None if isinstance(owner, Operation) else owner.parent_op()
    return parent is not None and parent.name == "scf.forall"


def entering(op: Operation) -> list[SSAValue]:
    """The arguments with which `op` enters its regions."""
    return [value for number in range(len(op.regions)) for value in entry_arguments(op, number)]


def tensor_operands(op: Operation) -> list[int]:
    return [position for position, operand in enumerate(op.operands) if is_tensor(operand.type)]


def role_of(op: Operation, blanks: Mapping[SSAValue, SSAValue]) -> Role | None:
    """None for a call and for an unknown op. `blanks` has the start of a result with no operand."""
    if (known := _BY_NAME.get(op.name)) is not None:
        return known(op)
    if is_control(op):
        return Control()
    if isinstance(op, CompositeOp):
        return _update(op, 1, keeps=False)
    if (view := structured(op)) is not None:
        updates: list[Update] = []
        results = iter(op.results)
        for position, output in enumerate(view.outputs, len(view.inputs)):
            if is_tensor(output.type):
                order = view.maps[position]
                is_once = order.num_dims == len(order.results) and order.is_projected_permutation()
                twins = [i for i in tensor_operands(op) if is_once and view.maps[i] == order]
                keeps = not view.overwrites(position)
                updates.append(Update(output, position, next(results), keeps, twins))
        return Compute(updates)
    if (trait := trait_of(op)) is not None:
        twins = tensor_operands(op) if trait.elementwise else ()
        results = [result for result in op.results if is_tensor(result.type)]
        updates = [
            Update(op.operands[position], position, result, not trait.overwrites, twins)
            for position, result in zip(trait.updates, results, strict=False)
        ]
        rest = results[len(updates) :]
        return Compute(updates + [Update(blanks[new], None, new, False, twins) for new in rest])
    return None


def trait_of(op: Operation) -> Bufferizable | None:
    return next(iter(op.get_traits_of_type(Bufferizable)), None)
