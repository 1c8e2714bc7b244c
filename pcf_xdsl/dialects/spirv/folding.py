"""What an op of a constant expression gives. Every value is an attribute, or a list of values."""

from collections.abc import Callable, Sequence

import numpy as np
from xdsl.dialects.builtin import AnyFloat, ArrayAttr, FloatAttr, IntegerAttr, IntegerType
from xdsl.ir import Attribute
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.spirv.constraints import require
from pcf_xdsl.dialects.spirv.types import StructType, lanes_of, member_count, member_type, scalar_of


def _quotient(x: int, y: int) -> int:
    return y and abs(x) // abs(y) * (-1 if (x < 0) != (y < 0) else 1)


_Binary = Callable[[int, int], int]
_ORDERS: dict[str, _Binary] = {
    "LessThan": int.__lt__,
    "LessThanEqual": int.__le__,
    "GreaterThan": int.__gt__,
    "GreaterThanEqual": int.__ge__,
}
_UNARY: dict[str, Callable[[int], int]] = {
    "UConvert": int,
    "SConvert": int,
    "SNegate": int.__neg__,
    "Not": int.__invert__,
    "LogicalNot": int.__invert__,
}
# What SPIR-V leaves undefined, such as a division by zero, gives some number.
_BINARY: dict[str, _Binary] = {
    "IAdd": int.__add__,
    "ISub": int.__sub__,
    "IMul": int.__mul__,
    "UDiv": _quotient,
    "SDiv": _quotient,
    "UMod": lambda x, y: x % (y or 1),
    "SMod": lambda x, y: x % (y or 1),
    "SRem": lambda x, y: x - y * _quotient(x, y),
    "ShiftLeftLogical": lambda x, y: x << (y % 64),
    "ShiftRightLogical": lambda x, y: x >> (y % 64),
    "ShiftRightArithmetic": lambda x, y: x >> (y % 64),
    "BitwiseOr": int.__or__,
    "BitwiseXor": int.__xor__,
    "BitwiseAnd": int.__and__,
    "LogicalOr": int.__or__,
    "LogicalAnd": int.__and__,
    "LogicalEqual": int.__eq__,
    "LogicalNotEqual": int.__ne__,
    "IEqual": int.__eq__,
    "INotEqual": int.__ne__,
    **{sign + name: order for name, order in _ORDERS.items() for sign in "SU"},
}
_ON_INTEGERS: dict[str, Callable[..., int]] = {**_UNARY, **_BINARY}
ARITY = (
    dict.fromkeys([*_UNARY, "FConvert", "QuantizeToF16", "CompositeExtract"], 1)
    | dict.fromkeys([*_BINARY, "VectorShuffle", "CompositeInsert"], 2)
    | {"Select": 3}
)
"""The ops that a shader's constant expressions may use, and how many operands each takes."""


def integer(number: int, type: IntegerType) -> IntegerAttr:
    """The low bits of `number`."""
    return IntegerAttr(number, type, truncate_bits=True)


def zero_of(type: Attribute) -> Attribute:
    """The value whose every bit is zero."""
    if isinstance(type, AnyFloat):
        return FloatAttr(0.0, type)
    if isa(type, IntegerType):
        return integer(0, type)
    if isinstance(type, StructType):
        return ArrayAttr(map(zero_of, type.members))
    if (count := member_count(type)) is None:
        raise VerifyException(f"{type} has no constants")
    return ArrayAttr([zero_of(member_type(type, 0))] * count)


def number_of(value: Attribute, signed: bool = False) -> int:
    """An integer constant, read as signed or not whatever its type says."""
    if not (isa(value, IntegerAttr) and isa(type := value.type, IntegerType)):
        raise VerifyException(f"expected an integer, but got {value}")
    half = 2 ** (type.bitwidth - 1) * signed
    return (value.value.data + half) % 2**type.bitwidth - half


def _members(value: Attribute) -> Sequence[Attribute]:
    if not isa(value, ArrayAttr):
        raise VerifyException(f"expected a composite, but got {value}")
    return value.data


def _at(values: Sequence[Attribute], index: int) -> Attribute:
    require(0 <= index < len(values), f"index {index} is not among {len(values)} members")
    return values[index]


def _with_member(composite: Attribute, path: Sequence[int], member: Attribute) -> Attribute:
    if not path:
        return member
    members = list(_members(composite))
    members[path[0]] = _with_member(_at(members, path[0]), path[1:], member)
    return ArrayAttr(members)


def _fold_scalar(name: str, operands: Sequence[Attribute], type: Attribute) -> Attribute:
    if name == "Select":
        return operands[1 if number_of(operands[0]) else 2]
    if name in _ON_INTEGERS and isa(type, IntegerType):
        is_signed = name.startswith("S") and not name.endswith("Logical")
        numbers = [number_of(operand, is_signed) for operand in operands]
        return integer(int(_ON_INTEGERS[name](*numbers)), type)
    value = operands[0]
    is_float = name in ("FConvert", "QuantizeToF16")
    if not (is_float and isa(value, FloatAttr) and isinstance(type, AnyFloat)):
        raise VerifyException(f"{name} of {value} does not give {type}")
    width = type.bitwidth if name == "FConvert" else 16
    with np.errstate(over="ignore", under="ignore"):
        number = float(np.float64(value.value.data).astype(f"float{width}"))
    if name == "QuantizeToF16" and abs(number) < 2**-14:
        number *= 0
    return FloatAttr(number, type)


def _fold(
    name: str, operands: Sequence[Attribute], indices: Sequence[int], type: Attribute
) -> Attribute:
    if name == "CompositeExtract":
        value = operands[0]
        for index in indices:
            value = _at(_members(value), index)
        return value
    if name == "CompositeInsert":
        return _with_member(operands[1], indices, operands[0])
    if name == "VectorShuffle":
        lanes = [lane for operand in operands for lane in _members(operand)]
        return ArrayAttr(_at(lanes, max(index, 0)) for index in indices)
    if lanes_of(type) == 1 or not isinstance(operands[0], ArrayAttr):
        return _fold_scalar(name, operands, type)
    columns = ([_at(_members(each), lane) for each in operands] for lane in range(lanes_of(type)))
    return ArrayAttr(_fold_scalar(name, column, scalar_of(type)) for column in columns)


def _has_type(value: Attribute, type: Attribute) -> bool:
    if isa(value, ArrayAttr):
        return len(value) == member_count(type) and all(
            _has_type(member, member_type(type, index)) for index, member in enumerate(value)
        )
    return isa(value, IntegerAttr | FloatAttr) and value.get_type() == type


def fold(
    name: str, operands: Sequence[Attribute], indices: Sequence[int], type: Attribute
) -> Attribute:
    """The result of the op `name`, of type `type`. Integers may differ in signedness."""
    require(name in ARITY, f"{name} cannot be part of a constant expression")
    require(len(operands) == ARITY[name], f"{name} takes {ARITY[name]} operands")
    value = _fold(name, operands, indices, type)
    if not _has_type(value, type):
        raise VerifyException(f"{name} of these operands does not give {type}")
    return value
