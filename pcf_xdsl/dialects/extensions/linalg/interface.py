"""One view of every structured op, whichever class holds it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.builder import Builder
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, i32
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation, NamedOperation
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects.extensions.linalg import regions
from pcf_xdsl.dialects.extensions.linalg.base import (
    SEGMENTS,
    STOCK,
    element_type,
    maps_attr,
    plain_dims,
    reducing_iterators,
    result_types_for,
    shape_of,
    verify_operands,
    verify_outputs,
)
from pcf_xdsl.dialects.extensions.linalg.named import NAMED_OPS, body_of, stock_body_is_wrong
from pcf_xdsl.dialects.extensions.linalg.table import ROWS
from pcf_xdsl.support.diagnostics import OpError


@dataclass(frozen=True)
class Structured:
    """A nest of loops that runs `body` on one element of each operand. `structured` makes one.

    The loops run from 0 in order, the last one fastest. At each point, `maps` give the element of
    each operand, `body` takes those as its arguments, and what it yields goes to the outputs.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/softmax.mlir")
        >>> view = next(filter(None, map(structured, module.walk())))
        >>> len(view.maps) == len(view.inputs) + len(view.outputs)
        True
    """

    op: Operation
    inputs: tuple[SSAValue, ...]
    """Tensors, memrefs or scalars."""
    outputs: tuple[SSAValue, ...]
    """Memrefs to update, or tensors, each of which gives a result its first value."""
    maps: tuple[AffineMap, ...]
    """One for each operand, inputs first."""
    iterators: tuple[IteratorType, ...]
    body: Block
    """Ends in `linalg.yield`, and may use values from around the op. Clone it before a change."""

    @property
    def operands(self) -> tuple[SSAValue, ...]:
        return self.inputs + self.outputs

    @property
    def num_loops(self) -> int:
        return len(self.iterators)

    @property
    def parallel_loops(self) -> list[int]:
        return [i for i, kind in enumerate(self.iterators) if kind is IteratorType.PARALLEL]

    @property
    def reduction_loops(self) -> list[int]:
        return [i for i, kind in enumerate(self.iterators) if kind is not IteratorType.PARALLEL]

    @property
    def yielded(self) -> Sequence[SSAValue]:
        """The new element of each output."""
        return cast(Operation, self.body.last_op).operands

    @property
    def index_ops(self) -> list[linalg.IndexOp]:
        """The ops of the body that give the position in a loop."""
        return [op for op in self.body.ops if isinstance(op, linalg.IndexOp)]

    def loop_sources(self) -> list[tuple[SSAValue, int]]:
        """For each loop, an operand and the dimension of it that the loop spans: static if any."""
        sources: dict[int, tuple[SSAValue, int]] = {}
        for wants_static in (True, False):
            for operand, map in zip(self.operands, self.maps, strict=True):
                for dim, result in enumerate(map.results):
                    is_static = shape_of(operand)[dim] != DYNAMIC_INDEX
                    if isinstance(result, AffineDimExpr) and is_static == wants_static:
                        sources.setdefault(result.position, (operand, dim))
        return [sources[loop] for loop in range(self.num_loops)]

    def loop_sizes(self) -> list[int | None]:
        """The length of each loop, or None where the types do not give it."""
        sizes = (shape_of(operand)[dim] for operand, dim in self.loop_sources())
        return [None if size == DYNAMIC_INDEX else size for size in sizes]

    def reads(self, position: int) -> bool:
        """Whether the body uses the elements of the operand at `position`."""
        return self.body.args[position].first_use is not None

    def overwrites(self, position: int) -> bool:
        """Whether all of the operand at `position` is written, with no regard to its content."""
        dims = plain_dims(self.maps[position])
        if position < len(self.inputs) or self.reads(position) or dims is None:
            return False
        return all(size for loop, size in enumerate(self.loop_sizes()) if loop not in dims)

    def clone_onto(self, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]) -> Operation:
        """A new op of this kind on other operands, which have the same ranks and element types.

        It is in no block, and has a result for each tensor in `outputs`.
        """
        op = self.op
        return type(op).create(
            operands=[*inputs, *outputs],
            result_types=result_types_for(outputs),
            properties=op.properties.copy(),
            attributes=op.attributes.copy(),
            regions=[cast(Region, self.body.parent).clone()],
            location=op.location,
        )

    def to_generic(
        self, inputs: Sequence[SSAValue] | None = None, outputs: Sequence[SSAValue] | None = None
    ) -> linalg.GenericOp:
        """The equal `linalg.generic`, in no block; on other operands, if any are given."""
        outputs = self.outputs if outputs is None else outputs
        op = linalg.GenericOp(
            self.inputs if inputs is None else inputs,
            outputs,
            cast(Region, self.body.parent).clone(),
            maps_attr(self.maps),
            [IteratorTypeAttr(kind) for kind in self.iterators],
            result_types_for(outputs),
        )
        op.location = self.op.location
        return op

    def verify(self) -> None:
        """Raise `VerifyException` for what xDSL's own classes leave unchecked."""
        verify_operands(self.operands, self.maps, self.body)
        verify_outputs(self.op, self.outputs, self.body)
        if any(not 0 <= op.dim.value.data < self.num_loops for op in self.index_ops):
            raise VerifyException(f"a linalg.index names none of its {self.num_loops} loops")


def structured(op: Operation) -> Structured | None:
    """The loops, indexing maps and scalar body of a structured op.

    Every linalg op is one except softmax, pack, unpack, index and yield. Prefer this to xDSL's
    `LinalgStructuredOperation`, which lacks reduce and broadcast, and builds some wrong bodies.

    Args:
        op: Any op.

    Returns:
        The view, or None if `op` is no structured op.

    Raises:
        DiagnosticException: The parts of the op do not fit each other.

    Example:
        >>> module = pcf_xdsl.parse('''func.func @f(%a: memref<2x3xf32>, %b: memref<2x3xf32>) {
        ...   linalg.copy ins(%a : memref<2x3xf32>) outs(%b : memref<2x3xf32>)
        ...   return }''')
        >>> [view.loop_sizes() for op in module.walk() if (view := structured(op))]
        [[2, 3]]
    """
    if not isinstance(op, LinalgStructuredOperation | linalg.ReduceOp | linalg.BroadcastOp):
        return None
    try:
        view = _view(op)
        view.verify()
    except VerifyException as error:
        raise OpError(op, f"does not verify: {error}") from error
    return view


def _view(op: LinalgStructuredOperation | linalg.ReduceOp | linalg.BroadcastOp) -> Structured:
    body = op.regions[0].block
    if isinstance(op, LinalgStructuredOperation):
        inputs, outputs = tuple(op.inputs), tuple(op.outputs)
        maps = [map.data for map in op.get_indexing_maps()]
        iterators = op.get_iterator_types()
    else:
        inputs, outputs = (op.input,), (op.init,)
        ranks = [len(shape_of(operand)) for operand in op.operands]
        ours = regions.ReduceOp if isinstance(op, linalg.ReduceOp) else regions.BroadcastOp
        maps = ours.maps_for(ranks, op.dimensions.get_values())
        iterators = reducing_iterators(maps[-1])
    if isinstance(op, NamedOperation) and type(op) is STOCK.get(op.name):
        # The parser gives such an op our class, but Python code can build one.
        types = tuple(map(element_type, op.operands))
        if stock_body_is_wrong(op.name, types):
            body = body_of(ROWS[op.name.removeprefix("linalg.")], types).block
    kinds = tuple(kind.data for kind in iterators)
    return Structured(op, inputs, outputs, tuple(maps), kinds, body)


def make_generic(
    inputs: Sequence[SSAValue],
    outputs: Sequence[SSAValue],
    maps: Sequence[AffineMap],
    body: Callable[[Builder, Sequence[SSAValue]], Sequence[SSAValue]],
) -> linalg.GenericOp:
    """Make a `linalg.generic`. The loops that the last map lacks are its reductions.

    Args:
        inputs: Tensors, memrefs or scalars.
        outputs: Tensors or memrefs.
        maps: The indexing map of each input, and then of each output.
        body: Gets a builder and an element of each operand, and returns the values to yield.

    Returns:
        The op, in no block and not verified.

    Example:
        >>> from xdsl.dialects import builtin, math
        >>> from xdsl.ir import Block
        >>> from xdsl.ir.affine import AffineMap
        >>> x, y = Block(arg_types=[builtin.MemRefType(builtin.f32, [4])] * 2).args
        >>> same = [AffineMap.identity(1)] * 2
        >>> op = make_generic([x], [y], same, lambda b, args: b.insert(math.ExpOp(args[0])).results)
    """
    block = Block(arg_types=[element_type(operand) for operand in (*inputs, *outputs)])
    block.add_op(linalg.YieldOp(*body(Builder(InsertPoint.at_end(block)), block.args)))
    iterators, types = reducing_iterators(maps[-1]), result_types_for(outputs)
    return linalg.GenericOp(inputs, outputs, Region(block), maps_attr(maps), iterators, types)


_BY_NAME = {op.name: op for op in NAMED_OPS}


def make_named(name: str, inputs: Sequence[SSAValue], output: SSAValue) -> Operation:
    """Make a named linalg op with its default maps, strides and cast.

    Args:
        name: The name after `linalg.`.
        inputs: The operands in `ins`.
        output: The operand in `outs`.

    Returns:
        The op, in no block.

    Raises:
        KeyError: There is no such op.
        VerifyException: The op cannot take these operands.

    Example:
        >>> from xdsl.dialects.builtin import TensorType, f32
        >>> from xdsl.ir import Block
        >>> zero, empty = Block(arg_types=[f32, TensorType(f32, [4])]).args
        >>> make_named("fill", [zero], empty).name
        'linalg.fill'
    """
    op_type = _BY_NAME[f"linalg.{name}"]
    return op_type.create(
        operands=[*inputs, output],
        result_types=result_types_for([output]),
        properties={SEGMENTS: DenseArrayBase.from_list(i32, [len(inputs), 1])},
        regions=[op_type.get_hidden_region(inputs, [output])],
    ).as_parsed()
