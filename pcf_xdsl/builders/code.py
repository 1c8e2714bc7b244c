"""Writing arith and scf ops, with index arithmetic folded where it is static."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any, TypeVar, cast

from xdsl.builder import Builder
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import (
    AnyFloat,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    VectorType,
    i1,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint
from xdsl.utils.hints import isa

from pcf_xdsl.builders.folding import compared, folded_binary
from pcf_xdsl.dialects.extensions.scf import ExecuteRegionOp
from pcf_xdsl.support.mixed import Mixed, constant_of
from pcf_xdsl.support.rewriting import rewriter_at

__all__ = ["Code", "Condition", "Values"]

Values = Sequence[SSAValue]
Condition = bool | SSAValue
"""An `i1`, or what it is known to be."""

_OpT = TypeVar("_OpT", bound=Operation)
_INDEX = IndexType()
_FOLDED_AS: dict[type[Operation], str] = {
    arith.AddiOp: "add",
    arith.SubiOp: "sub",
    arith.MuliOp: "mul",
    arith.DivUIOp: "udiv",
    arith.RemUIOp: "urem",
    arith.MinSIOp: "smin",
    arith.MaxSIOp: "smax",
    arith.MinUIOp: "umin",
    arith.MaxUIOp: "umax",
}


def _known(value: Mixed) -> Mixed:
    """The number that an `index` constant holds, or else `value`."""
    if isinstance(value, int) or not isinstance(value.type, IndexType):
        return value
    number = constant_of(value)
    return value if number is None else number


def _type_among(*values: Mixed) -> Attribute:
    return next((value.type for value in values if isinstance(value, SSAValue)), _INDEX)


class Code:
    """Adds ops at the insertion point of `builder`, which may be a `PatternRewriter`.

    An index is a Python `int` where it is static and an SSA value where it is not. The arithmetic
    methods take and give either, and `index` turns either into a value.

    Args:
        builder: Where the ops go.

    Example:
        >>> module = pcf_xdsl.parse('%size = "test.op"() : () -> index')
        >>> code, size = Code.after(module.ops.first), module.ops.first.results[0]
        >>> code.ceil_div(20, 8)
        3
        >>> with code.for_(0, code.ceil_div(size, 8)) as tile:
        ...     length = code.min(8, code.sub(size, code.mul(tile, 8)))
    """

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        # The constants made at this insertion point, and at those of the loops and ifs around it.
        self._constants: list[tuple[InsertPoint, dict[Attribute, SSAValue]]] = []

    @classmethod
    def before(cls, op: Operation) -> "Code":
        """Inserts before `op`, and gives new ops its location."""
        return cls(rewriter_at(op))

    @classmethod
    def after(cls, op: Operation) -> "Code":
        """Inserts after `op`, and gives new ops its location."""
        code = cls.before(op)
        code.builder.insertion_point = InsertPoint.after(op)
        return code

    def insert(self, op: _OpT) -> _OpT:
        return self.builder.insert(op)

    def value(self, op: Operation) -> SSAValue:
        """Insert `op`, and give its first result."""
        return self.builder.insert(op).results[0]

    # Constants

    def constant(self, number: float, type: Attribute) -> SSAValue:
        """An integer, index or float, or a vector with `number` in every lane."""
        result_type: Any = type
        element = cast(VectorType, type).element_type if isinstance(type, VectorType) else type
        value: Attribute
        if isa(element, IntegerType | IndexType):
            value = IntegerAttr(int(number), element, truncate_bits=element != _INDEX)
        elif isinstance(element, AnyFloat):
            value = FloatAttr(float(number), element)
        else:
            raise TypeError(f"arith.constant holds no number of type {result_type}")
        if element != result_type:
            value = DenseIntOrFPElementsAttr.from_list(result_type, [value.value.data])
        scopes = self._scopes()
        for point, made in scopes:
            if (known := made.get(value)) is not None and known.owner.parent is point.block:
                return known
        result = self.value(
            arith.ConstantOp.create(result_types=[result_type], properties={"value": value})
        )
        scopes[-1][1][value] = result
        return result

    def _scopes(self) -> list[tuple[InsertPoint, dict[Attribute, SSAValue]]]:
        point = self.builder.insertion_point
        if not self._constants or self._constants[-1][0] is not point:
            self._constants = [(point, {})]
        return self._constants

    def index(self, value: Mixed) -> SSAValue:
        return self._typed(value, _INDEX)

    def indices(self, values: Iterable[Mixed]) -> list[SSAValue]:
        return [self.index(value) for value in values]

    def boolean(self, condition: Condition) -> SSAValue:
        return self._typed(condition, i1)

    def _typed(self, value: Mixed, type: Attribute) -> SSAValue:
        return value if isinstance(value, SSAValue) else self.constant(value, type)

    # Integer arithmetic. An int stands for a constant of the type of the value beside it.

    def binary(
        self, op: type[arith.SignlessIntegerBinaryOperation], left: Mixed, right: Mixed
    ) -> Mixed:
        type = _type_among(left, right)
        if type == _INDEX and op in _FOLDED_AS:
            result = folded_binary(_FOLDED_AS[op], _known(left), _known(right))
            if result is not None:
                return result
        return self.value(op(self._typed(left, type), self._typed(right, type)))

    def add(self, left: Mixed, right: Mixed) -> Mixed:
        return self.binary(arith.AddiOp, left, right)

    def sub(self, left: Mixed, right: Mixed) -> Mixed:
        return self.binary(arith.SubiOp, left, right)

    def mul(self, left: Mixed, right: Mixed) -> Mixed:
        return self.binary(arith.MuliOp, left, right)

    def div(self, left: Mixed, right: Mixed) -> Mixed:
        """Of numbers that are not negative, like `rem` and `ceil_div`."""
        return self.binary(arith.DivUIOp, left, right)

    def rem(self, left: Mixed, right: Mixed) -> Mixed:
        return self.binary(arith.RemUIOp, left, right)

    def ceil_div(self, left: Mixed, right: Mixed) -> Mixed:
        return self.div(self.add(left, self.sub(right, 1)), right)

    def min(self, left: Mixed, right: Mixed) -> Mixed:
        """Of signed numbers, like `max`."""
        return self.binary(arith.MinSIOp, left, right)

    def max(self, left: Mixed, right: Mixed) -> Mixed:
        return self.binary(arith.MaxSIOp, left, right)

    def sum(self, terms: Iterable[Mixed]) -> Mixed:
        return reduce(self.add, terms, 0)

    def product(self, factors: Iterable[Mixed]) -> Mixed:
        return reduce(self.mul, factors, 1)

    def delinearize(self, linear: Mixed, sizes: Sequence[Mixed]) -> list[Mixed]:
        """The row-major position number `linear` in a space of `sizes`."""
        position: list[Mixed] = []
        for size in reversed(sizes[1:]):
            position.insert(0, self.rem(linear, size))
            linear = self.div(linear, size)
        return [linear, *position] if sizes else []

    # Conditions

    def compare(self, left: Mixed, predicate: str, right: Mixed) -> Condition:
        """`arith.cmpi`, whose predicates are eq, ne, slt, ule and so on."""
        a, b = _known(left), _known(right)
        if isinstance(a, int) and isinstance(b, int):
            return compared(predicate, a, b)
        type = _type_among(left, right)
        return self.value(
            arith.CmpiOp(self._typed(left, type), self._typed(right, type), predicate)
        )

    def all(self, conditions: Iterable[Condition]) -> Condition:
        unknown = [condition for condition in conditions if condition is not True]
        values = [condition for condition in unknown if isinstance(condition, SSAValue)]
        if len(values) < len(unknown):
            return False
        return reduce(lambda a, b: self.value(arith.AndIOp(a, b)), values) if values else True

    def select(self, condition: Condition, then: Mixed, otherwise: Mixed) -> SSAValue:
        type = _type_among(then, otherwise)
        if isinstance(condition, bool) or then is otherwise:
            return self._typed(otherwise if condition is False else then, type)
        arms = self._typed(then, type), self._typed(otherwise, type)
        return self.value(arith.SelectOp(condition, *arms))

    # Regions

    @contextmanager
    def at(self, point: InsertPoint) -> Generator[None]:
        """Insert at `point` for a while."""
        outer, constants = self.builder.insertion_point, self._scopes()
        self.builder.insertion_point = point
        try:
            yield
        finally:
            self.builder.insertion_point, self._constants = outer, constants

    @contextmanager
    def _inside(self, block: Block) -> Generator[None]:
        """Like `at`, in an op just made here, whose body may use the constants around it."""
        scopes, point = self._scopes(), InsertPoint.at_end(block)
        with self.at(point):
            self._constants = [*scopes, (point, {})]
            yield

    @contextmanager
    def body(self, block: Block, terminator: Operation) -> Generator[Values]:
        """Fill `block`, given its arguments, and end it."""
        with self.at(InsertPoint.at_end(block)):
            yield block.args
            self.insert(terminator)

    def for_op(self, start: Mixed, stop: Mixed, step: Mixed = 1, carried: Values = ()) -> scf.ForOp:
        """An `scf.for` with an empty body, for the caller to fill and end."""
        block = Block(arg_types=[_INDEX, *(value.type for value in carried)])
        return self.insert(
            scf.ForOp(self.index(start), self.index(stop), self.index(step), carried, block)
        )

    def loop(
        self,
        start: Mixed,
        stop: Mixed,
        carried: Values,
        body: Callable[[SSAValue, Values], Values],
        step: Mixed = 1,
        *,
        attributes: dict[str, Attribute] | None = None,
    ) -> Values:
        """An `scf.for`, whose `body` turns the index and the carried values into the next ones."""
        op = self.for_op(start, stop, step, carried)
        op.attributes.update(attributes or {})
        block = op.body.block
        with self._inside(block):
            self.insert(scf.YieldOp(*body(block.args[0], block.args[1:])))
        return op.results

    @contextmanager
    def for_(self, start: Mixed, stop: Mixed, step: Mixed = 1) -> Generator[SSAValue]:
        """Write the body of an `scf.for` that carries nothing, given its index."""
        block = self.for_op(start, stop, step).body.block
        with self._inside(block):
            yield block.args[0]
            self.insert(scf.YieldOp())

    def nest(
        self,
        sizes: Sequence[Mixed],
        carried: Values,
        body: Callable[[Values, Values], Values],
        attributes: dict[str, Attribute] | None = None,
    ) -> Values:
        """A `loop` from 0 for each of `sizes`, outermost first; `body` gets all the indices."""

        def level(indices: Values, values: Values) -> Values:
            if len(indices) == len(sizes):
                return body(indices, values)
            return self.loop(
                0,
                sizes[len(indices)],
                values,
                lambda i, v: level([*indices, i], v),
                attributes=attributes,
            )

        return level((), carried)

    def if_else(
        self,
        condition: Condition,
        then: Callable[[], Values | None],
        otherwise: Callable[[], Values | None] | None = None,
    ) -> Values:
        """The values of the arm that runs. An arm that cannot run is not built."""
        if isinstance(condition, bool):
            arm = then if condition else otherwise
            return (arm and arm()) or ()
        regions, values = (Region(), Region()), ()
        placeholder = self.insert(scf.IfOp(condition, [], *regions))
        for region, arm in zip(regions, (then, otherwise), strict=True):
            if arm is not None:
                region.add_block(Block())
                with self._inside(region.block):
                    self.insert(scf.YieldOp(*(values := arm() or ())))
        if not values:
            return ()
        # The result types are known only now; the arms were built in place, to see their ancestors.
        first, second = map(placeholder.detach_region, regions)
        self._rewriter_at(placeholder).erase(placeholder)
        return self.insert(
            scf.IfOp(condition, [value.type for value in values], first, second)
        ).results

    def _rewriter_at(self, op: Operation) -> PatternRewriter:
        """A driver of patterns has to hear of the ops that go."""
        return rewriter_at(op, self.builder if isinstance(self.builder, PatternRewriter) else None)

    def inline(self, region: Region, arguments: Values) -> Values:
        """Move the ops of `region` here, and return what it yields.

        A region with branches goes into an `scf.execute_region`.
        """
        entry = region.blocks[0]
        for argument, value in zip(entry.args, arguments, strict=True):
            argument.replace_all_uses_with(value)
        while entry.args:
            entry.erase_arg(entry.args[-1])
        ends = [op for block in region.blocks if (op := block.last_op) is not None]
        exits = [op for op in ends if op.name.endswith(".yield")]
        if entry.next_block is None:
            values = tuple(exits[0].operands)
            self._rewriter_at(exits[0]).erase(exits[0])
            for op in list(entry.ops):
                self.insert(entry.detach_op(op))
            return values
        wrapper = ExecuteRegionOp(exits[0].operand_types, Region())
        region.move_blocks(wrapper.region)
        for op in exits:
            self._rewriter_at(op).replace(op, scf.YieldOp(*op.operands))
        return self.insert(wrapper).results

    def call(self, region: Region, arguments: Values) -> Values:
        """Like `inline`, on a copy."""
        return self.inline(region.clone(), arguments)
