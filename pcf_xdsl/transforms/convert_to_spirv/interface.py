"""How a kernel's arguments reach it: memrefs as buffers, and all numbers as push constants."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerType, MemRefType, NoneAttr, f32, f64, i32, i64
from xdsl.ir import Attribute, SSAValue

from pcf_xdsl.builders.llvm.types import row_width
from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.extensions.llvm.base import element_type
from pcf_xdsl.dialects.spirv.types import struct_of
from pcf_xdsl.transforms.convert_to_spirv.builder import KernelBuilder
from pcf_xdsl.transforms.convert_to_spirv.memory import pointer_type
from pcf_xdsl.transforms.convert_to_spirv.values import bits_in
from pcf_xdsl.transforms.lower_to_llvm.target import current_target
from pcf_xdsl.transforms.lower_to_llvm.translator import Results
from pcf_xdsl.transforms.lower_to_llvm.types import (
    is_memref,
    llvm_type,
    row_count,
    row_type,
    static_layout,
)
from pcf_xdsl.transforms.lower_to_llvm.values import Buffer, Lowered, row_major


@dataclass(frozen=True)
class Parameter:
    binding: int | None
    """For a memref, in set 0."""
    fields: Sequence[int]
    """For a memref, which of its offset, sizes and strides are push constants."""
    pushed: Sequence[Attribute]
    """The types of its push constants. A narrower number is in the low bits of an i32."""


def _pushed_fields(type: MemRefType) -> list[int]:
    layout = static_layout(type)
    known_from_sizes = type.get_num_dims() if isinstance(type.layout, NoneAttr) else 0
    return [
        at for at, stated in enumerate(layout[: len(layout) - known_from_sizes]) if stated is None
    ]


def parameters_of(types: Sequence[Attribute]) -> list[Parameter]:
    parameters: list[Parameter] = []
    for type in types:
        if is_memref(type):
            binding, fields = sum(p.binding is not None for p in parameters), _pushed_fields(type)
            parameters.append(
                Parameter(binding, fields, [current_target().index_type] * len(fields))
            )
            continue
        scalar = element_type(row_type(type))
        word = scalar if scalar in (f32, f64) else i32 if bits_in(scalar) <= 32 else i64
        parameters.append(Parameter(None, (), [word] * row_count(type) * row_width(type)))
    return parameters


def read_arguments(
    b: KernelBuilder, arguments: Sequence[SSAValue], parameters: Sequence[Parameter]
) -> Results:
    types = [type for parameter in parameters for type in parameter.pushed]
    block, members = pointer_type(struct_of(types), "PushConstant"), iter(enumerate(types))

    def read(wanted: Attribute) -> SSAValue:
        (number, type), base = next(members), b.memory.address("arguments", "arguments", block)
        member = b.place(spirv.AccessChainOp(base, [b.constant(number, i32)])).pointer
        value = b.place(spirv.LoadOp(member)).value
        if type != wanted:
            value = b.emit("bitcast", [b.resize(value, IntegerType(bits_in(wanted)))], wanted)
        return value

    def lowered(argument: SSAValue, parameter: Parameter) -> Lowered:
        type = argument.type
        if not is_memref(type):
            scalar, lanes = element_type(row_type(type)), range(row_width(type))
            return tuple(b.row([read(scalar) for _ in lanes]) for _ in range(row_count(type)))
        stated, rank = static_layout(type), type.get_num_dims()
        layout = [
            read(b.index_type) if at in parameter.fields else n or 0 for at, n in enumerate(stated)
        ]
        if isinstance(type.layout, NoneAttr):
            layout[1 + rank :] = row_major(b, layout[1 : 1 + rank])
        start = b.memory.root(
            argument, argument.name_hint, "StorageBuffer", binding=parameter.binding
        )
        return Buffer(llvm_type(type.element_type), start, start, 0, (), ()).with_layout(layout)

    b.status_binding = sum(parameter.binding is not None for parameter in parameters)
    return list(map(lowered, arguments, parameters))
