"""Writing llvm ops that do not branch, with index arithmetic folded where it is static."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, reduce
from typing import TypeVar

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    AnyFloat,
    DenseArrayBase,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    VectorType,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue

from pcf_xdsl.builders.code import Condition, Values
from pcf_xdsl.builders.folding import compared, folded_binary
from pcf_xdsl.builders.llvm.types import (
    PTR,
    integer_width,
    is_vector,
    member_types,
    packed_bytes,
    row_of,
    row_width,
)
from pcf_xdsl.dialects.extensions.llvm import create
from pcf_xdsl.dialects.extensions.llvm.base import booleans_like, element_type
from pcf_xdsl.formats.weights import dense as dense
from pcf_xdsl.support.diagnostics import Unsupported

Index = int | SSAValue
Operand = float | SSAValue
"""A number stands for a constant of the type of the values beside it."""
OpT = TypeVar("OpT", bound=Operation)

FALSE = IntegerAttr(0, i1)
_NO_SIGNED_WRAP = IntegerAttr(1, i32)
_IN_BOUNDS = IntegerAttr(3, i32)
_PREDICATES = {
    name: {flag.value: IntegerAttr(flag.to_int(), i64) for flag in flags}
    for name, flags in (("icmp", llvm.ICmpPredicateFlag), ("fcmp", llvm.FCmpPredicateFlag))
}


@lru_cache(maxsize=1024)
def _positions(type: IntegerType, *values: int) -> DenseArrayBase:
    return DenseArrayBase.from_list(type, values)


def folded(value: SSAValue) -> Index:
    """The number that `value` holds if it is an integer constant, or else `value`."""
    owner = value.owner
    if isinstance(owner, llvm.ConstantOp) and isinstance(owner.value, IntegerAttr):
        return owner.value.value.data
    return value


def _reads_back(number: float) -> bool:
    """xDSL misreads a float in `dense<...>` that it prints in hexadecimal, and drops a -0.0."""
    return abs(number) < 1e6 and (number != 0 or math.copysign(1, number) > 0)


class LLVMBuilder:
    """Makes llvm ops and hands each to `place`, such as a rewriter's `insert`.

    An index is a Python `int` where it is static, and otherwise a value of `index_type`.

    Args:
        place: Called with each new op.
        index_type: The integer type that stands for `index`.

    Example:
        >>> from xdsl.dialects.builtin import f32
        >>> from xdsl.ir import Block
        >>> block = Block(arg_types=[f32])
        >>> doubled = LLVMBuilder(block.add_op).apply("fmul", block.args[0], 2.0)
        >>> [op.name for op in block.ops]
        ['llvm.mlir.constant', 'llvm.fmul']
    """

    def __init__(self, place: Callable[[Operation], object], index_type: IntegerType = i64) -> None:
        self._place = place
        self.index_type = index_type

    def append(self, op: OpT) -> OpT:
        self._place(op)
        return op

    def hoist(self, op: OpT) -> OpT:
        """Add an op that could stand anywhere earlier in its function."""
        return self.append(op)

    def emit(
        self, name: str, operands: Values, type: Attribute, **properties: Attribute
    ) -> SSAValue:
        """The result of a new `llvm.<name>`."""
        return self.append(create(name, operands, type, **properties)).results[0]

    def apply(self, name: str, *operands: Operand, **properties: Attribute) -> SSAValue:
        """The result of an op that gives the type of its first operand."""
        values = self._alike(operands)
        return self.emit(name, values, values[0].type, **properties)

    def fold(self, name: str, values: Values) -> SSAValue:
        """`values` combined from left to right by `llvm.<name>`."""
        return reduce(lambda total, value: self.apply(name, total, value), values)

    def _alike(self, operands: Sequence[Operand]) -> list[SSAValue]:
        type = next((x.type for x in operands if isinstance(x, SSAValue)), self.index_type)
        return [x if isinstance(x, SSAValue) else self.constant(x, type) for x in operands]

    # Constants

    def _literal(self, name: str, type: Attribute, **properties: Attribute) -> SSAValue:
        return self.hoist(create(f"mlir.{name}", (), type, **properties)).results[0]

    def constant(self, number: float, type: Attribute) -> SSAValue:
        """`number` in every lane of `type`."""
        element = element_type(type)
        if is_vector(type):
            is_packed = element == i1 or packed_bytes(element) is not None
            if is_packed and (isinstance(element, IntegerType) or _reads_back(number)):
                return self._row_constant(type, [number] * row_width(type))
            return self.splat(self.constant(number, element), row_width(type))
        if not isinstance(element, AnyFloat):
            value = IntegerAttr(int(number), integer_width(type), truncate_bits=True)
        elif packed_bytes(element) is None:
            raise Unsupported(f"needs a constant of {element}; use f64 or a narrower type")
        else:
            value = FloatAttr(float(number), element)
        return self._literal("constant", type, value=value)

    def _row_constant(self, type: VectorType, numbers: Sequence[float]) -> SSAValue:
        element = type.element_type
        if isinstance(element, AnyFloat):
            if not all(map(_reads_back, numbers)):
                bits = [int.from_bytes(element.pack([number]), "little") for number in numbers]
                words = VectorType(IntegerType(element.bitwidth), type.shape)
                return self.emit("bitcast", [self._row_constant(words, bits)], type)
            data = element.pack(numbers)
        else:
            half = 2 ** (integer_width(type) - 1)
            signed = [(int(number) + half) % (2 * half) - half for number in numbers]
            data = IntegerType(integer_width(type)).pack(signed)
        return self._literal("constant", type, value=dense(type, data))

    def constant_from(self, type: Attribute, scalars: Iterator[float]) -> SSAValue:
        """A constant of any type, which takes as many of `scalars` as it needs."""
        if isinstance(type, llvm.LLVMStructType | llvm.LLVMArrayType):
            return self.aggregate(
                type, [self.constant_from(t, scalars) for t in member_types(type)]
            )
        if is_vector(type):
            return self._row_constant(type, [next(scalars) for _ in range(row_width(type))])
        return self.constant(next(scalars), type)

    def steps(self, width: int) -> SSAValue:
        """The row 0, 1, 2, ... of indices."""
        return self.constant_from(row_of(self.index_type, width), iter(range(width)))

    def poison(self, type: Attribute) -> SSAValue:
        return self._literal("poison", type)

    def null(self) -> SSAValue:
        return self._literal("zero", PTR)

    def value(self, index: Index) -> SSAValue:
        return self.constant(index, self.index_type) if isinstance(index, int) else index

    # Indices and conditions

    def add(self, lhs: Index, rhs: Index, *, exact: bool = True) -> Index:
        """`exact` promises that the result does not wrap, here and in `mul`."""
        return self._arithmetic("add", lhs, rhs, exact)

    def sub(self, lhs: Index, rhs: Index) -> Index:
        return self._arithmetic("sub", lhs, rhs, False)

    def mul(self, lhs: Index, rhs: Index, *, exact: bool = True) -> Index:
        return self._arithmetic("mul", lhs, rhs, exact)

    def _arithmetic(self, name: str, lhs: Index, rhs: Index, exact: bool) -> Index:
        if (known := folded_binary(name, lhs, rhs)) is not None:
            return known
        return self.apply(name, lhs, rhs, **({"overflowFlags": _NO_SIGNED_WRAP} if exact else {}))

    def product(self, factors: Iterable[Index]) -> Index:
        return reduce(self.mul, factors, 1)

    def dot(self, start: Index, indices: Sequence[Index], strides: Sequence[Index]) -> Index:
        for index, stride in zip(indices, strides, strict=True):
            start = self.add(start, self.mul(index, stride))
        return start

    def compare(self, predicate: str, lhs: Operand, rhs: Operand) -> SSAValue:
        """`icmp` or `fcmp`, as the operands need."""
        values = self._alike((lhs, rhs))
        type = values[0].type
        name = "fcmp" if isinstance(element_type(type), AnyFloat) else "icmp"
        return self.emit(name, values, booleans_like(type), predicate=_PREDICATES[name][predicate])

    def _holds(self, predicate: str, lhs: Index, rhs: Index) -> Condition:
        if isinstance(lhs, int) and isinstance(rhs, int):
            return compared(predicate, lhs, rhs)
        return self.compare(predicate, lhs, rhs)

    def equal(self, lhs: Index, rhs: Index) -> Condition:
        return self._holds("eq", lhs, rhs)

    def at_least(self, lhs: Index, rhs: Index) -> Condition:
        return self._holds("sge", lhs, rhs)

    def all(self, conditions: Iterable[Condition]) -> Condition:
        unknown = [condition for condition in conditions if condition is not True]
        values = [condition for condition in unknown if isinstance(condition, SSAValue)]
        if len(values) < len(unknown):
            return False
        return self.fold("and", values) if values else True

    def select(self, condition: Condition, then: Operand, otherwise: Operand) -> SSAValue:
        then, otherwise = self._alike((then, otherwise))
        if isinstance(condition, bool) or then is otherwise:
            return otherwise if condition is False else then
        return self.emit("select", (condition, then, otherwise), then.type)

    def choose(self, condition: Condition, then: Index, otherwise: Index) -> Index:
        return folded(self.select(condition, then, otherwise))

    def resize(self, value: SSAValue, type: Attribute, *, signed: bool = False) -> SSAValue:
        """`value` with its lanes extended or truncated to the element type of `type`."""
        old, new = element_type(value.type), element_type(type)
        if isinstance(old, AnyFloat) and isinstance(new, AnyFloat):
            gain, names = new.bitwidth - old.bitwidth, ("fptrunc", "fpext")
        else:
            gain = integer_width(new) - integer_width(old)
            names = "trunc", "sext" if signed else "zext"
        if not gain:
            return value
        return self.emit(names[gain > 0], (value,), row_of(new, row_width(value.type)))

    # Rows and aggregates

    def lane(self, row: SSAValue, index: Index) -> SSAValue:
        if not is_vector(row.type):
            return row
        return self.emit("extractelement", (row, self.value(index)), row.type.element_type)

    def with_lane(self, row: SSAValue, index: Index, element: SSAValue) -> SSAValue:
        if not is_vector(row.type):
            return element
        return self.emit("insertelement", (row, element, self.value(index)), row.type)

    def lanes(self, row: SSAValue) -> list[SSAValue]:
        return [self.lane(row, index) for index in range(row_width(row.type))]

    def per_lane(self, action: Callable[..., SSAValue], *rows: SSAValue) -> SSAValue:
        return self.row([action(*lane) for lane in zip(*map(self.lanes, rows), strict=True)])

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

    def member(self, composite: SSAValue, index: int) -> SSAValue:
        """Of a struct, array or vector, like `with_member`, `members` and `aggregate`."""
        type = composite.type
        if is_vector(type):
            return self.lane(composite, index)
        member = type.type if isinstance(type, llvm.LLVMArrayType) else member_types(type)[index]
        return self.field(composite, member, index)

    def with_member(self, composite: SSAValue, index: int, member: SSAValue) -> SSAValue:
        if is_vector(composite.type):
            return self.with_lane(composite, index, member)
        return self.with_field(composite, member, index)

    def members(self, composite: SSAValue) -> list[SSAValue]:
        return [self.member(composite, i) for i in range(len(member_types(composite.type)))]

    def aggregate(self, type: Attribute, fields: Values) -> SSAValue:
        result = self.poison(type)
        for index, value in enumerate(fields):
            result = self.with_member(result, index, value)
        return result

    # Memory

    def advance(
        self, pointer: SSAValue, count: Index, element: Attribute, *, in_bounds: bool = True
    ) -> SSAValue:
        """The address `count` elements on."""
        if count == 0:
            return pointer
        is_inline = isinstance(count, int) and abs(count) < 2**28
        return self.emit(
            "getelementptr",
            (pointer,) if is_inline else (pointer, self.value(count)),
            pointer.type,
            elem_type=element,
            rawConstantIndices=_positions(i32, count if is_inline else llvm.GEP_USE_SSA_VAL),
            noWrapFlags=_IN_BOUNDS if in_bounds else IntegerAttr(0, i32),
        )

    def address_bits(self, pointer: SSAValue) -> SSAValue:
        return self.emit("ptrtoint", (pointer,), self.index_type)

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
        self, element: Attribute, count: Index = 1, alignment: int = 16, *, hoisted: bool = True
    ) -> SSAValue:
        op = llvm.AllocaOp(self.value(count), element, alignment)
        return (self.hoist(op) if hoisted else self.append(op)).res


def _alignment(type: Attribute) -> dict[str, Attribute]:
    """A vector in a buffer is aligned only as well as its elements."""
    while isinstance(type, llvm.LLVMArrayType):
        type = type.type
    if not is_vector(type):
        return {}
    return {"alignment": IntegerAttr(packed_bytes(type.element_type) or 1, i64)}
