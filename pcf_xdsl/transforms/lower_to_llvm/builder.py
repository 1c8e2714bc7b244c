"""Appending llvm ops to one function, with index arithmetic folded where it is static."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, reduce
from typing import TypeVar

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    AnyFloat,
    BytesAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    LocationAttr,
    VectorType,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from pcf_xdsl.dialects.extensions.llvm import create
from pcf_xdsl.dialects.extensions.llvm.base import element_type
from pcf_xdsl.transforms.lower_to_llvm.types import (
    PTR,
    Unsupported,
    integer_width,
    is_vector,
    packed_bytes,
    row_of,
    row_width,
)

Index = int | SSAValue
Condition = bool | SSAValue
Values = Sequence[SSAValue]
OpT = TypeVar("OpT", bound=Operation)

CONSTANTS = {f"llvm.mlir.{name}" for name in ("constant", "zero", "addressof", "poison")}
FALSE = IntegerAttr(0, i1)
_NO_SIGNED_WRAP = IntegerAttr(1, i32)
_IN_BOUNDS = IntegerAttr(3, i32)
_PREDICATES = {flag.value: IntegerAttr(flag.to_int(), i64) for flag in llvm.ICmpPredicateFlag}


@cache
def _positions(type: IntegerType, *values: int) -> DenseArrayBase:
    return DenseArrayBase.from_list(type, values)


def dense(type: Attribute, data: bytes) -> DenseIntOrFPElementsAttr:
    return DenseIntOrFPElementsAttr.new((type, BytesAttr(data)))


def _wrapped(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def folded(value: SSAValue) -> Index:
    """The number that `value` holds if it is an integer constant, or else `value`."""
    owner = value.owner
    if isinstance(owner, llvm.ConstantOp) and isinstance(owner.value, IntegerAttr):
        return owner.value.value.data
    return value


class Builder:
    """Builds the body of one function, block by block."""

    def __init__(self, arg_types: Sequence[Attribute], location: LocationAttr) -> None:
        self.entry = self.block = Block(arg_types=arg_types)
        self.region = Region(self.entry)
        self.location = location
        self.heap_slots: list[SSAValue] = []
        """Stack cells that hold null, or heap memory to free when the function returns."""
        self._prologue: list[Operation] = []
        self._constants: dict[tuple[str, Attribute], SSAValue] = {}

    def finish(self) -> Region:
        """The body, less the constants that were folded into all their users."""
        for op in self._prologue:
            if op.name in CONSTANTS and op.results[0].first_use is None:
                self.entry.erase_op(op)
        return self.region

    def append(self, op: OpT) -> OpT:
        op.location = self.location
        self.block.add_op(op)
        return op

    def hoist(self, op: OpT) -> OpT:
        """Put `op` at the start of the function, after what was hoisted before it."""
        op.location = self.location
        if self._prologue:
            self.entry.insert_op_after(op, self._prologue[-1])
        elif self.entry.first_op is not None:
            self.entry.insert_op_before(op, self.entry.first_op)
        else:
            self.entry.add_op(op)
        self._prologue.append(op)
        return op

    def emit(
        self, name: str, operands: Values, type: Attribute, **properties: Attribute
    ) -> SSAValue:
        """The result of a new `llvm.<name>`."""
        return self.append(create(name, operands, type, **properties)).results[0]

    def apply(self, name: str, *operands: SSAValue, **properties: Attribute) -> SSAValue:
        """The result of an op that gives the type of its first operand."""
        return self.emit(name, operands, operands[0].type, **properties)

    # Constants

    def constant(self, number: float, type: Attribute) -> SSAValue:
        """`number` in every lane of `type`."""
        key = repr(number), type
        if key not in self._constants:
            element, width = element_type(type), row_width(type)
            if width > 1 and packed_bytes(element) is None and element != i1:
                return self.splat(self.constant(number, element), width)
            if isinstance(element, AnyFloat):
                if packed_bytes(element) is None:
                    raise Unsupported(f"needs a constant of {element}; use f64 or a narrower type")
                value = FloatAttr(number, element)
                if width > 1:
                    value = dense(type, element.pack([number] * width))
            else:
                value = IntegerAttr(int(number), integer_width(type), truncate_bits=True)
                if width > 1:
                    value = dense(type, value.type.pack([value.value.data] * width))
            self._constants[key] = self.hoist(llvm.ConstantOp(value, type)).result
        return self._constants[key]

    def steps(self, width: int) -> SSAValue:
        """The row 0, 1, 2, ... of indices."""
        if width == 1:
            return self.value(0)
        type = VectorType(i64, [width])
        value = DenseIntOrFPElementsAttr.from_list(type, range(width))
        return self.hoist(llvm.ConstantOp(value, type)).result

    def poison(self, type: Attribute) -> SSAValue:
        key = "poison", type
        if key not in self._constants:
            self._constants[key] = self.hoist(create("mlir.poison", (), type)).results[0]
        return self._constants[key]

    def null(self) -> SSAValue:
        return self.hoist(create("mlir.zero", (), PTR)).results[0]

    def value(self, index: Index) -> SSAValue:
        return self.constant(index, i64) if isinstance(index, int) else index

    # Indices and conditions

    def add(self, lhs: Index, rhs: Index, *, exact: bool = True) -> Index:
        """`exact` promises that the result does not wrap, here and in `mul`."""
        if isinstance(lhs, int) and isinstance(rhs, int):
            return _wrapped(lhs + rhs)
        if lhs == 0 or rhs == 0:
            return rhs if lhs == 0 else lhs
        return self._arithmetic("add", lhs, rhs, exact)

    def sub(self, lhs: Index, rhs: Index) -> Index:
        if isinstance(rhs, int):
            return self.add(lhs, _wrapped(-rhs), exact=False)
        return self._arithmetic("sub", lhs, rhs, False)

    def mul(self, lhs: Index, rhs: Index, *, exact: bool = True) -> Index:
        if isinstance(lhs, int) and isinstance(rhs, int):
            return _wrapped(lhs * rhs)
        if lhs == 0 or rhs == 0:
            return 0
        if lhs == 1 or rhs == 1:
            return rhs if lhs == 1 else lhs
        return self._arithmetic("mul", lhs, rhs, exact)

    def _arithmetic(self, name: str, lhs: Index, rhs: Index, exact: bool) -> SSAValue:
        flags = {"overflowFlags": _NO_SIGNED_WRAP} if exact else {}
        return self.emit(name, (self.value(lhs), self.value(rhs)), i64, **flags)

    def product(self, factors: Iterable[Index]) -> Index:
        result: Index = 1
        for factor in factors:
            result = self.mul(result, factor)
        return result

    def dot(self, start: Index, indices: Sequence[Index], strides: Sequence[Index]) -> Index:
        for index, stride in zip(indices, strides, strict=True):
            start = self.add(start, self.mul(index, stride))
        return start

    def compare(self, predicate: str, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
        type = VectorType(i1, lhs.type.shape) if is_vector(lhs.type) else i1
        return self.emit("icmp", (lhs, rhs), type, predicate=_PREDICATES[predicate])

    def equal(self, lhs: Index, rhs: Index) -> Condition:
        if isinstance(lhs, int) and isinstance(rhs, int):
            return lhs == rhs
        return self.compare("eq", self.value(lhs), self.value(rhs))

    def at_least(self, lhs: Index, rhs: Index) -> Condition:
        if isinstance(lhs, int) and isinstance(rhs, int):
            return lhs >= rhs
        return self.compare("sge", self.value(lhs), self.value(rhs))

    def all(self, conditions: Iterable[Condition]) -> Condition:
        unknown = [condition for condition in conditions if condition is not True]
        values = [condition for condition in unknown if isinstance(condition, SSAValue)]
        if len(values) < len(unknown):
            return False
        return reduce(lambda a, b: self.apply("and", a, b), values) if values else True

    def select(self, condition: Condition, then: SSAValue, otherwise: SSAValue) -> SSAValue:
        if isinstance(condition, bool):
            return then if condition else otherwise
        if then is otherwise:
            return then
        return self.emit("select", (condition, then, otherwise), then.type)

    def choose(self, condition: Condition, then: Index, otherwise: Index) -> Index:
        return folded(self.select(condition, self.value(then), self.value(otherwise)))

    def resize(self, value: SSAValue, type: Attribute, *, signed: bool) -> SSAValue:
        """`value`, extended or truncated to the integers of `type`."""
        old, new = integer_width(value.type), integer_width(type)
        if old == new:
            return value
        name = "trunc" if new < old else "sext" if signed else "zext"
        return self.emit(name, (value,), type)

    # Rows and aggregates

    def lane(self, row: SSAValue, index: Index) -> SSAValue:
        if not is_vector(row.type):
            return row
        return self.emit("extractelement", (row, self.value(index)), row.type.element_type)

    def with_lane(self, row: SSAValue, index: Index, element: SSAValue) -> SSAValue:
        if not is_vector(row.type):
            return element
        return self.emit("insertelement", (row, element, self.value(index)), row.type)

    def row(self, elements: Values) -> SSAValue:
        if all(element is elements[0] for element in elements):
            return self.splat(elements[0], len(elements))
        row = self.poison(row_of(elements[0].type, len(elements)))
        for index, element in enumerate(elements):
            row = self.with_lane(row, index, element)
        return row

    def shuffle(self, first: SSAValue, second: SSAValue, lanes: Sequence[int]) -> SSAValue:
        type = VectorType(element_type(first.type), [len(lanes)])
        return self.emit("shufflevector", (first, second), type, mask=_positions(i32, *lanes))

    def splat(self, element: SSAValue, width: int) -> SSAValue:
        if width == 1:
            return element
        poison = self.poison(row_of(element.type, width))
        return self.shuffle(self.with_lane(poison, 0, element), poison, [0] * width)

    def field(self, aggregate: SSAValue, type: Attribute, *position: int) -> SSAValue:
        path = _positions(i64, *position)
        return self.emit("extractvalue", (aggregate,), type, position=path)

    def with_field(self, aggregate: SSAValue, value: SSAValue, *position: int) -> SSAValue:
        path = _positions(i64, *position)
        return self.emit("insertvalue", (aggregate, value), aggregate.type, position=path)

    def aggregate(self, type: Attribute, fields: Values) -> SSAValue:
        result = self.poison(type)
        for index, value in enumerate(fields):
            result = self.with_field(result, value, index)
        return result

    # Memory

    def advance(
        self, pointer: SSAValue, count: Index, element: Attribute, *, in_bounds: bool = True
    ) -> SSAValue:
        """The address `count` elements on."""
        if count == 0:
            return pointer
        return self.emit(
            "getelementptr",
            (pointer, self.value(count)),
            PTR,
            elem_type=element,
            rawConstantIndices=_positions(i32, llvm.GEP_USE_SSA_VAL),
            noWrapFlags=_IN_BOUNDS if in_bounds else IntegerAttr(0, i32),
        )

    def address_bits(self, pointer: SSAValue) -> SSAValue:
        return self.emit("ptrtoint", (pointer,), i64)

    def size_of(self, type: Attribute) -> Index:
        if size := packed_bytes(type):
            return size
        return self.address_bits(self.advance(self.null(), 1, type, in_bounds=False))

    def load(self, pointer: SSAValue, type: Attribute) -> SSAValue:
        return self.emit("load", (pointer,), type, **_alignment(type))

    def store(self, value: SSAValue, pointer: SSAValue) -> None:
        self.append(create("store", (value, pointer), **_alignment(value.type)))

    def move(self, target: SSAValue, source: SSAValue, count: Index, element: Attribute) -> None:
        """Copy `count` adjacent elements, between ranges that may overlap."""
        size = self.value(self.mul(count, self.size_of(element)))
        self.append(create("intr.memmove", (target, source, size), isVolatile=FALSE))

    def stack(
        self, element: Attribute, count: Index = 1, alignment: int = 0, *, hoisted: bool = True
    ) -> SSAValue:
        op = llvm.AllocaOp(self.value(count), element, max(alignment, 16))
        return (self.hoist(op) if hoisted else self.append(op)).res

    # Control flow

    def enter(self, block: Block) -> Values:
        self.region.add_block(block)
        self.block = block
        return block.args

    def jump(self, target: Block, values: Values = ()) -> None:
        self.append(llvm.BrOp.create(operands=values, successors=(target,)))

    def fork(self, condition: SSAValue) -> tuple[Block, Block]:
        then, otherwise = Block(), Block()
        self.append(llvm.CondBrOp(condition, then, (), otherwise, ()))
        return then, otherwise

    def if_else(
        self,
        condition: Condition,
        then: Callable[[], Values | None],
        otherwise: Callable[[], Values | None] = lambda: None,
    ) -> Values:
        """The values of the arm that runs. An arm that cannot run is not built."""
        if isinstance(condition, bool):
            return (then() if condition else otherwise()) or ()
        first, second = self.fork(condition)
        self.enter(first)
        values = then() or ()
        join = Block(arg_types=[value.type for value in values])
        self.jump(join, values)
        self.enter(second)
        self.jump(join, otherwise() or ())
        return self.enter(join)

    def loop(
        self,
        stop: Index,
        body: Callable[..., Values | None],
        initial: Values = (),
        *,
        start: Index = 0,
        step: int = 1,
    ) -> Values:
        """Run `carried = body(index, *carried)` for each index of the range."""
        header = Block(arg_types=[i64, *(value.type for value in initial)])
        self.jump(header, [self.value(start), *initial])
        index, *carried = self.enter(header)
        inside, after = self.fork(self.compare("slt", index, self.value(stop)))
        self.enter(inside)
        updated = body(index, *carried) or ()
        self.jump(header, [self.value(self.add(index, step)), *updated])
        self.enter(after)
        return carried


def _alignment(type: Attribute) -> dict[str, Attribute]:
    """A vector in a buffer is aligned only as well as its elements."""
    while isinstance(type, llvm.LLVMArrayType):
        type = type.type
    if not is_vector(type):
        return {}
    return {"alignment": IntegerAttr(packed_bytes(type.element_type) or 1, i64)}
