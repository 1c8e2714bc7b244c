"""Constants and globals."""

from collections.abc import Sequence
from math import prod

from xdsl.dialects import arith, llvm, memref
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    TensorType,
    VectorType,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.builders.llvm.types import is_vector, row_width
from pcf_xdsl.dialects.extensions.llvm import create
from pcf_xdsl.formats.weights import dense, elements_of, held_size
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.support.limits import MAX_CONSTANT_BYTES
from pcf_xdsl.transforms.lower_to_llvm import floats
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.symbols import EXTERNAL
from pcf_xdsl.transforms.lower_to_llvm.target import current_target
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rules, Translator
from pcf_xdsl.transforms.lower_to_llvm.types import (
    llvm_type,
    pointer_type,
    row_count,
    row_type,
    static_layout,
)
from pcf_xdsl.transforms.lower_to_llvm.values import Buffer, from_parts, part_types, row_major

RULES = Rules()

NOT_ALLOCATED = 0xDEADBEEF
"""MLIR's `allocated` pointer for a buffer that must not be freed."""


def _bytes(value: DenseIntOrFPElementsAttr) -> bytes:
    data, index = value.data.data, current_target().index_type
    if isinstance(element := value.get_element_type(), IndexType) and index != i64:
        data = index.pack(
            [
                IntegerAttr(n, index, truncate_bits=True).value.data
                for n in element.iter_unpack(data)
            ]
        )
    if len(value.data.data) != held_size(element):
        return data
    if len(data) * (count := prod(value.get_shape())) > MAX_CONSTANT_BYTES:
        raise Unsupported(
            f"is a constant of more than {MAX_CONSTANT_BYTES:,} bytes, which is the limit; "
            "fill a buffer instead"
        )
    return data * count


def _array(value: DenseIntOrFPElementsAttr) -> tuple[Attribute, Attribute]:
    """The type and the value of a global that holds these elements."""
    element, count = llvm_type(value.get_element_type()), prod(value.get_shape())
    return llvm.LLVMArrayType(count, element), dense(TensorType(element, [count]), _bytes(value))


def _scalar(b: Builder, value: IntegerAttr | FloatAttr) -> SSAValue:
    type = llvm_type(value.type)
    if isinstance(value, IntegerAttr):
        return b.constant(value.value.data, type)
    if type != value.type:
        return floats.constant(b, value.value.data, value.type)
    return b.hoist(llvm.ConstantOp(value, type)).result


@RULES("arith.constant")
def _constant(t: Translator, op: arith.ConstantOp) -> Results:
    b, value, type = t.b, op.value, op.result.type
    if isa(value, IntegerAttr) or isa(value, FloatAttr):
        return [(_scalar(b, value),)]
    if (value := elements_of(value)) is None:
        raise Unsupported("has a value that is not a number or dense<...>; write it as one")
    if not is_vector(type):
        pointer = t.symbols.constant(b, "constant", *_array(value))
        return [_global_buffer(b, llvm_type(value.get_element_type()), pointer, value.get_shape())]
    row, data = row_type(type), _bytes(value)
    size = len(data) // row_count(type)
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    rows: dict[bytes, SSAValue] = {}
    for chunk in dict.fromkeys(chunks):
        if row_width(type) == 1:
            rows[chunk] = _scalar(b, dense(VectorType(row, [1]), chunk).get_attrs()[0])
        else:
            rows[chunk] = b.hoist(llvm.ConstantOp(dense(row, chunk), row)).result
    return [tuple(rows[chunk] for chunk in chunks)]


@RULES("ub.poison")
def _poison(t: Translator, op: Operation) -> Results:
    return from_parts([t.b.poison(type) for type in part_types(op.result_types)], op.result_types)


def zero_initializer(type: Attribute) -> Region:
    zero = create("mlir.zero", (), type)
    return Region(Block([zero, llvm.ReturnOp(zero.results[0])]))


def lower_global(op: memref.GlobalOp) -> llvm.GlobalOp:
    """A flat array, which starts as zeros if it has no initial value."""
    element, shape = llvm_type(op.type.element_type), op.type.get_shape()
    plain = static_layout(MemRefType(op.type.element_type, shape))
    if None in plain or static_layout(op.type) != plain:
        raise Unsupported("needs a static shape and the default layout")
    array = llvm.LLVMArrayType(prod(shape), element)
    initial = op.properties.get("initial_value")
    value, body = None, None
    if (elements := elements_of(initial)) is not None:
        given, value = _array(elements)
        if given != array:
            raise Unsupported(f"has an initial value of {elements.type}, which does not fill it")
        if not elements.data.data.strip(b"\0"):
            value = None
    if initial is not None and value is None:
        body = zero_initializer(array)
    is_local = initial is not None and op.properties.get("sym_visibility") == StringAttr("private")
    return llvm.GlobalOp(
        array,
        op.sym_name,
        "private" if is_local else EXTERNAL,
        addr_space=current_target().address_space(op.type.memory_space),
        constant=op.constant is not None,
        value=value,
        alignment=None if op.alignment is None else op.alignment.value.data,
        body=body,
    )


def _global_buffer(b: Builder, element: Attribute, data: SSAValue, shape: Sequence[int]) -> Buffer:
    marker = b.emit("inttoptr", [b.value(NOT_ALLOCATED)], data.type)
    return Buffer(element, marker, data, 0, shape, row_major(b, shape))


@RULES("memref.get_global")
def _get_global(t: Translator, op: memref.GetGlobalOp) -> Results:
    name = op.name_.root_reference.data
    source = t.symbols.source.get(name)
    if not isinstance(source, memref.GlobalOp) or source.type != op.memref.type:
        raise Unsupported(f"needs a memref.global @{name} of its type in the same module")
    element = llvm_type(source.type.element_type)
    data = t.symbols.address(t.b, name, pointer_type(source.type))
    return [_global_buffer(t.b, element, data, source.type.get_shape())]
