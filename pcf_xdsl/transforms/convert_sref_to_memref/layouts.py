"""Giving a memref type to each reference that control flow or a call hands on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import FunctionType, MemRefType, NoneAttr
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.utils.hints import isa

from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.pcf.references import dynamic_layout
from pcf_xdsl.support.rewriting import rewrite_each
from pcf_xdsl.transforms.convert_sref_to_memref.casts import Buffer, cast_to, common_type
from pcf_xdsl.transforms.pcf_common.flow import Flow, Function, Node, slots, values_of
from pcf_xdsl.transforms.pcf_common.retyping import retype


def _unknown_buffer(node: Node) -> Buffer:
    """The type of a reference that comes from outside the module."""
    ref = node.type
    assert isinstance(ref, pcf.SRefType)
    space = ref.scope.memory_space or NoneAttr()
    return MemRefType(ref.element_type, ref.shape, dynamic_layout(ref.get_num_dims()), space)


class _Inference:
    """The most static type for each node that fits all that reaches it.

    A type only ever loses static facts, of which it has few, so this takes linear time.
    """

    def __init__(self) -> None:
        self.types: dict[Node, Buffer] = {}
        self.successors: defaultdict[Node, list[Node]] = defaultdict(list)

    def reaches(self, node: Node, buffer: Buffer) -> None:
        pending = [(node, buffer)]
        while pending:
            node, buffer = pending.pop()
            known = self.types.get(node)
            merged = buffer if known is None else common_type(known, buffer)
            if merged != known:
                self.types[node] = merged
                pending += [(successor, merged) for successor in self.successors[node]]


def _is_reference(node: Node) -> bool:
    return isinstance(node.type, pcf.SRefType)


def convert_carried(flow: Flow, ops: Sequence[Operation]) -> None:
    """Retype the references in `ops`, whose origins are memrefs by now, casting where needed."""
    inference = _Inference()
    nodes: list[Node] = []
    seeds: list[tuple[Node, Buffer]] = []
    handed_on: dict[Operation, list[tuple[int, Node]]] = defaultdict(list)
    for op in ops:
        if isinstance(op, Function):
            parameters = [*filter(_is_reference, slots(op, results=False))]
            results = [*filter(_is_reference, slots(op, results=True))]
            nodes += parameters + results
            is_private = op.sym_visibility is not None and op.sym_visibility.data == "private"
            external = [] if is_private else parameters
            for slot in external if op.body.blocks else parameters + results:
                seeds.append((slot, _unknown_buffer(slot)))
        nodes += filter(_is_reference, values_of(op))
        for slot, value in flow.signature_edges(op):
            inference.successors[slot].append(value)
        for position, (target, *twins) in flow.targets(op).items():
            if not _is_reference(target):
                continue
            handed_on[op].append((position, target))
            for twin in twins:
                inference.successors[target].append(twin)
                inference.successors[twin].append(target)
            operand = op.operands[position]
            if isa(operand.type, MemRefType):
                seeds.append((target, operand.type))
            else:
                inference.successors[operand].append(target)
    for node, buffer in seeds:
        inference.reaches(node, buffer)
    for node in nodes:
        if node not in inference.types:
            inference.reaches(node, _unknown_buffer(node))

    wanted = {
        op: [(position, inference.types[target]) for position, target in edges]
        for op, edges in handed_on.items()
    }
    owners = (
        op for op in ops if isinstance(op, Function) or any(map(_is_reference, values_of(op)))
    )
    rewrite_each(owners, _Retype(inference.types))
    rewrite_each(wanted, _CastOperands(wanted))


@dataclass(frozen=True)
class _Retype(RewritePattern):
    types: dict[Node, Buffer]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        for value in list(filter(_is_reference, values_of(op))):
            retype(value, self.types[value], rewriter)
        if isinstance(op, Function):
            sides = slots(op, results=False), slots(op, results=True)
            op.function_type = FunctionType.from_lists(
                *([self.types.get(slot, slot.type) for slot in side] for side in sides)
            )


@dataclass(frozen=True)
class _CastOperands(RewritePattern):
    wanted: dict[Operation, list[tuple[int, Buffer]]]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        for position, buffer in self.wanted[op]:
            op.operands[position] = cast_to(rewriter, op.operands[position], buffer)
        rewriter.notify_op_modified(op)
