"""What a dispatch's function takes and how it is launched, as the ops in and around it state."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ComplexType,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    NoneAttr,
    StringAttr,
    TensorType,
    VectorType,
    i8,
    i32,
)
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.iree.executable import ExportOp, VariantOp
from pcf_xdsl.dialects.iree.hal import (
    ConstantLoadOp,
    InterfaceOp,
    SubspanOp,
    WorkgroupCountOp,
    WorkgroupIdOp,
)
from pcf_xdsl.dialects.iree.hints import DispatchConfigOp, WorkgroupCountHintOp
from pcf_xdsl.dialects.iree.layout import PipelineLayoutAttr
from pcf_xdsl.dialects.iree.tensor_ext import DispatchTensorType
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.mixed import constant_of
from pcf_xdsl.support.rewriting import walk

__all__ = ["Launch"]

BYTES = MemRefType(i8, [DYNAMIC_INDEX])
WORKGROUP_SIZE, SUBGROUP_SIZE = "gpu.known_block_size", "subgroup_size"
"""The attributes in which a plain function keeps these sizes."""

_MAX_CONSTANTS = 1024


def _declarations(function: Operation) -> Iterator[ExportOp | DispatchConfigOp]:
    """The ops beside the function, or beside its module, that say how it is launched."""
    name, module = function.properties.get("sym_name"), function.parent_op()
    variant = module.parent_op() if module else None
    for owner in (module, variant if isinstance(variant, VariantOp) else None):
        for op in owner.regions[0].ops if owner and isinstance(name, StringAttr) else ():
            if isinstance(op, ExportOp) and op.sym_name == name:
                yield op
            if isinstance(op, DispatchConfigOp) and op.function_ref.root_reference == name:
                yield op


def plain_type(subspan: SubspanOp) -> MemRefType:
    """A memref of the subspan's shape and element type, with no layout and no memory space."""
    type = subspan.result.type
    if not (isinstance(type, DispatchTensorType) or isa(type, MemRefType)):
        raise OpError(subspan, f"gives a {type}; make it a memref or a dispatch tensor")
    content = type.content if isinstance(type, DispatchTensorType) else None
    if isa(content, TensorType) and not isinstance(content.encoding, NoneAttr):
        raise OpError(
            subspan,
            "gives a tensor whose encoding leaves its layout open; "
            "dump the dispatch after iree-codegen-materialize-device-encoding",
        )
    return MemRefType(type.get_element_type(), type.get_shape())


def element_bytes(subspan: SubspanOp) -> int:
    """The size of an element of a subspan that views plain bytes."""
    element, lanes = plain_type(subspan).element_type, 1
    if isa(element, VectorType):
        element, lanes = element.element_type, element.element_count()
    if isa(element, ComplexType):
        element, lanes = element.element_type, 2
    bits = 64 if isinstance(element, IndexType) else getattr(element, "bitwidth", 0)
    if bits not in (8, 16, 32, 64):
        raise OpError(
            subspan,
            f"views bytes as {element}, which IREE packs and a memref does not; "
            "view them as i8, and unpack them",
        )
    return lanes * bits // 8


@dataclass(frozen=True)
class Dispatch:
    """A function that gets its arguments from a pipeline layout.

    It is called with a buffer for each binding, and then an `i32` for each push constant:

        Dispatch.of(function).argument_types
    """

    function: Operation
    layout: PipelineLayoutAttr
    subspans: Sequence[Sequence[SubspanOp]]
    """For each binding."""
    constants: Sequence[ConstantLoadOp]

    @staticmethod
    def of(function: Operation) -> "Dispatch | None":
        """None if `function` is not a dispatch. Raises an `OpError` if its layouts differ."""
        ops = [op for op in walk(function) if isinstance(op, InterfaceOp)]
        exports = [op for op in _declarations(function) if isinstance(op, ExportOp)]
        if not (stating := [*exports, *ops]):
            return None
        layout = stating[0].layout
        for op in stating:
            if (len(op.layout.bindings), op.layout.constants) != (
                len(layout.bindings),
                layout.constants,
            ):
                raise OpError(
                    op,
                    "has other bindings or constants than its dispatch; give both one layout",
                    notes=[(stating[0], "the dispatch's layout is stated here")],
                )
        if layout.constants.data > _MAX_CONSTANTS:
            raise OpError(
                stating[0], f"has more than {_MAX_CONSTANTS} constants, which is the limit"
            )
        subspans: list[list[SubspanOp]] = [[] for _ in layout.bindings]
        for op in ops:
            if isinstance(op, SubspanOp):
                subspans[op.binding.value.data].append(op)
        constants = [op for op in ops if isinstance(op, ConstantLoadOp)]
        return Dispatch(function, layout, subspans, constants)

    def is_whole(self, binding: int) -> bool:
        """Whether the binding has just one subspan, at the offset 0. Any other is plain bytes."""
        offsets = [op.byte_offset or 0 for op in self.subspans[binding]]
        return len(offsets) == 1 and constant_of(offsets[0]) == 0

    @property
    def argument_types(self) -> list[Attribute]:
        bindings = (
            plain_type(subspans[0]) if self.is_whole(number) else BYTES
            for number, subspans in enumerate(self.subspans)
        )
        return [*bindings, *[i32] * self.layout.constants.data]

    @property
    def argument_names(self) -> list[str]:
        bindings = (f"binding{number}" for number in range(len(self.subspans)))
        return [*bindings, *(f"constant{number}" for number in range(self.layout.constants.data))]


@dataclass(frozen=True)
class Launch:
    """The sizes that IREE chose for a function; None for those that it has not stated.

    `Launch.of(function)` finds them, before and after `convert-hal-bindings`.

    Example:
        >>> Launch.of(pcf_xdsl.parse_file("examples/iree/dump.mlir").ops.last).workgroup_size
        (64, 1, 1)
    """

    workgroup_count: tuple[int, ...] | None
    """Along x, y and z, if all are constants. A dynamic one is in `workgroup_count_hint`."""
    workgroup_size: tuple[int, ...] | None
    subgroup_size: int | None

    @staticmethod
    def of(function: Operation) -> "Launch":
        declarations = list(_declarations(function))
        info = str(function.attributes.get("translation_info", ""))

        def stated(name: str, own_name: str) -> tuple[int, ...] | None:
            given = [function.attributes.get(own_name)]
            given += (op.properties.get(name) for op in declarations)
            written = re.search(rf"\b{name} = (\[[\d, ]+\]|\d+)", info)
            numbers = tuple(map(int, re.findall(r"\d+", written[1]))) if written else None
            return next((found for each in given if (found := _numbers(each))), numbers)

        subgroup = stated("subgroup_size", SUBGROUP_SIZE)
        return Launch(
            _workgroup_count(function, declarations),
            stated("workgroup_size", WORKGROUP_SIZE),
            subgroup[0] if subgroup else None,
        )


def needs_its_grid(function: Operation) -> bool:
    """Whether it asks for a workgroup's id but not the count, and so has no loop over the rest."""
    ops = list(walk(function))
    counted = {op.dimension for op in ops if isinstance(op, WorkgroupCountOp) and op.result.uses}
    return any(isinstance(op, WorkgroupIdOp) and op.dimension not in counted for op in ops)


def _numbers(attribute: Attribute | None) -> tuple[int, ...]:
    if isa(attribute, IntegerAttr):
        return (attribute.value.data,)
    if isa(attribute, DenseArrayBase[IntegerType]):
        return attribute.get_values()
    parts: Sequence[Attribute] = getattr(attribute, "data", ())
    return tuple(part.value.data for part in parts if isa(part, IntegerAttr))


def _workgroup_count(
    function: Operation, declarations: Sequence[Operation]
) -> tuple[int, ...] | None:
    lists = [op.counts for op in walk(function) if isinstance(op, WorkgroupCountHintOp)]
    if not lists:
        ends = (block.last_op for op in declarations for block in op.regions[0].blocks)
        lists = [list(end.operands) for end in ends if end is not None][:1]
    # Of several hints, the largest counts.
    largest = [1, 1, 1]
    for counts in lists:
        for dimension, count in enumerate(map(constant_of, counts[:3])):
            if count is None:
                return None
            largest[dimension] = max(largest[dimension], count)
    return tuple(largest) if lists else None
