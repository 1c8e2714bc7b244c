"""Giving a memref type to each reference that control flow or a call hands on."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import FunctionType, MemRefType, NoneAttr
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.utils.hints import isa

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.analysis.flow import Node, slots, values_of
from pcf_xdsl.analysis.symbols import is_private
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.pcf.references import dynamic_layout
from pcf_xdsl.support.rewriting import rewrite_each
from pcf_xdsl.transforms.convert_sref_to_memref.casts import Buffer, cast_to, common_type
from pcf_xdsl.transforms.convert_sref_to_memref.checks import check_references
from pcf_xdsl.transforms.pcf_common.carriers import Function
from pcf_xdsl.transforms.pcf_common.per_module import root_of
from pcf_xdsl.transforms.pcf_common.retyping import retype
from pcf_xdsl.transforms.pcf_resolve_tokens import has_tokens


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
    return type(node.type) is pcf.SRefType


def _nodes_of(op: Operation) -> Iterator[Node]:
    yield from values_of(op)
    if isinstance(op, Function):
        yield from (*slots(op, results=False), *slots(op, results=True))


def _comes_first(op: Operation) -> bool:
    """Whether another pattern has to convert `op` before the layouts are known."""
    if isinstance(op, pcf.AllocOp) or (isinstance(op, pcf.ParallelOp) and op.results):
        return True
    is_initialized = isinstance(op, pcf.GenericOp) and op.initializer.first_block is not None
    return is_initialized or any(has_tokens(node.type) for node in _nodes_of(op))


class ConvertCarriedReferences(RewritePattern):
    """Gives a memref type to each reference that control flow or a call hands on.

    A layout depends on all that reaches it. So the pattern waits until the others have converted
    where references come from, and then converts the whole module at once.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse("func.func private @f(!pcf.sref<4xf32, #pcf.sequential>)")
        >>> PatternRewriteWalker(ConvertCarriedReferences()).rewrite_module(module)
        True
    """

    def __init__(self) -> None:
        self._awaited: list[Operation] = []

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not any(map(_is_reference, _nodes_of(op))):
            return
        root, awaited = root_of(op), self._awaited
        while awaited and not (root_of(awaited[-1]) is root and _comes_first(awaited[-1])):
            awaited.pop()
        if not awaited:
            analysis = Analysis(root)
            awaited += filter(_comes_first, analysis.ops)
            if not awaited:
                check_references(analysis)
                convert_carried(analysis, rewriter)


def convert_carried(analysis: Analysis, within: PatternRewriter | None = None) -> None:
    """Retype the references whose origins are memrefs by now, casting where needed."""
    flow, ops = analysis.flow, analysis.ops
    owners = [op for op in ops if any(map(_is_reference, _nodes_of(op)))]
    if not owners:
        return
    inference = _Inference()
    nodes: list[Node] = []
    seeds: list[tuple[Node, Buffer]] = []
    handed_on: dict[Operation, list[tuple[int, Node]]] = defaultdict(list)
    for op in ops:
        if isinstance(op, Function):
            parameters = [*filter(_is_reference, slots(op, results=False))]
            results = [*filter(_is_reference, slots(op, results=True))]
            nodes += parameters + results
            external = [] if is_private(op) else parameters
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
    rewrite_each(owners, _Retype(inference.types), within=within)
    rewrite_each(wanted, _CastOperands(wanted), within=within)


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
            rewriter.notify_op_modified(op)


@dataclass(frozen=True)
class _CastOperands(RewritePattern):
    wanted: dict[Operation, list[tuple[int, Buffer]]]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        for position, buffer in self.wanted[op]:
            op.operands[position] = cast_to(rewriter, op.operands[position], buffer)
        rewriter.notify_op_modified(op)
