"""Shared memory for the values of a scan."""

from collections.abc import Sequence
from math import prod

from xdsl.dialects import memref
from xdsl.dialects.builtin import ComplexType, FixedBitwidthType, MemRefType, VectorType
from xdsl.ir import Attribute, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.builders.code import Code, Values
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.pcf.references import dynamic_layout
from pcf_xdsl.support.mixed import Mixed


def size_in_bytes(type: Attribute) -> int:
    if isa(type, VectorType[Attribute]):
        return size_in_bytes(type.element_type) * prod(type.get_shape())
    if isa(type, ComplexType):
        return size_in_bytes(type.element_type) * 2
    return 1 << (type.size - 1).bit_length() if isinstance(type, FixedBitwidthType) else 8


class Scratch:
    """Rows of values, as one reference per value. Vectors are stacked along their first axis."""

    def __init__(
        self, code: Code, scope: pcf.ScopeAttr, types: Sequence[Attribute], rows: int
    ) -> None:
        self._code, self._types = code, types
        self._references: list[SSAValue[pcf.SRefType]] = []
        for type in types:
            reference = pcf.SRefType(type, [rows], scope)
            if isa(type, VectorType[Attribute]):
                first, *others = type.get_shape()
                reference = pcf.SRefType(type.element_type, [rows * first, *others], scope)
            self._references.append(code.insert(pcf.AllocOp(reference)).result)

    def _view(self, reference: SSAValue[pcf.SRefType]) -> SSAValue:
        shape = reference.type.get_shape()
        view = MemRefType(reference.type.element_type, shape, dynamic_layout(1))
        return self._code.value(pcf.GetMemRefOp(reference, view, [0], shape))

    def _slice(
        self, row: Mixed, type: VectorType[Attribute]
    ) -> tuple[Sequence[Mixed], Sequence[int]]:
        first, *others = shape = type.get_shape()
        return [self._code.mul(row, first), *[0] * len(others)], shape

    def load(self, row: Mixed) -> Values:
        return [
            self._code.value(
                pcf.ReadSliceOp(reference, type, *self._slice(row, type))
                if isa(type, VectorType[Attribute])
                else memref.LoadOp.get(self._view(reference), [self._code.index(row)])
            )
            for reference, type in zip(self._references, self._types, strict=True)
        ]

    def store(self, row: Mixed, values: Values) -> None:
        for reference, value in zip(self._references, values, strict=True):
            self._code.insert(
                pcf.WriteSliceOp(value, reference, *self._slice(row, value.type))
                if isa(value.type, VectorType[Attribute])
                else memref.StoreOp.get(value, self._view(reference), [self._code.index(row)])
            )
