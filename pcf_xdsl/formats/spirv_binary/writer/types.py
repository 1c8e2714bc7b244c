"""The `OpType...` instructions, and the capabilities that a type needs."""

from collections.abc import Callable

from xdsl.dialects.builtin import (
    FunctionType,
    IntegerType,
    Signedness,
    StringAttr,
    SymbolRefAttr,
    f16,
    f32,
    f64,
    i1,
    i32,
)
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.arithmetic import width_of
from pcf_xdsl.dialects.spirv.constraints import INT, NUMBER, VECTOR
from pcf_xdsl.dialects.spirv.debug import member_names
from pcf_xdsl.dialects.spirv.types import lanes_of, scalar_of, types_in
from pcf_xdsl.formats.spirv_binary.grammar import DECORATION, STORAGE_CLASS
from pcf_xdsl.formats.spirv_binary.writer import layout
from pcf_xdsl.formats.spirv_binary.writer.sections import Sections
from pcf_xdsl.support.diagnostics import Unsupported

HOST_VISIBLE = {
    "StorageBuffer": {8: "StorageBuffer8BitAccess", 16: "StorageBuffer16BitAccess"},
    "Uniform": {8: "UniformAndStorageBuffer8BitAccess", 16: "StorageUniform16"},
    "PushConstant": {8: "StoragePushConstant8", 16: "StoragePushConstant16"},
}
"""The storage classes that have a layout, and what narrow numbers need there."""
_WITH_NUMBER = "Offset", "MatrixStride", "Location"


def is_block(type: Attribute) -> bool:
    marks = StringAttr("Block"), StringAttr("BufferBlock")
    return isinstance(type, spirv.StructType) and any(each in marks for each in type.decorations)


class Types:
    def __init__(
        self, module: spirv.ModuleOp, out: Sections, length: Callable[[SymbolRefAttr], int]
    ) -> None:
        self._module, self._out, self._length = module, out, length
        self._ids: dict[Attribute, int] = {}
        self._computed: set[Attribute] = set()
        self._blocks: set[Attribute] = set()
        self._laid_out: set[Attribute] = set()

    def lay_out(self, block: spirv.StructType) -> None:
        """Call before any type is written, for each struct that is the whole of a buffer."""
        self._blocks.add(block)
        self._laid_out.update(types_in(block))

    def compute_with(self, type: Attribute) -> None:
        """Narrow numbers that are only loaded, stored and converted need less of a device."""
        if type in self._computed:
            return
        self._computed.add(type)
        if isinstance(type, spirv.PointerType) and type.storage_class.text in HOST_VISIBLE:
            return
        for each in types_in(type):
            if NUMBER.holds(each) and width_of(each) < 32:
                self._out.need(f"{'Int' if INT.holds(each) else 'Float'}{width_of(each)}")

    def __getitem__(self, type: Attribute) -> int:
        if type not in self._ids:
            self._ids[type] = self._write(type)
        return self._ids[type]

    def result_of(self, outputs: tuple[Attribute, ...]) -> int:
        return self[outputs[0]] if outputs else self._out.once("TypeVoid")

    def word(self, number: int) -> int:
        return self._out.once("Constant", self[i32], number)

    def _write(self, type: Attribute) -> int:
        out = self._out
        if type == i1:
            return out.once("TypeBool")
        if isa(type, IntegerType) and INT.holds(type):
            out.need(*["Int64"] * (type.bitwidth == 64))
            return out.once("TypeInt", type.bitwidth, type.signedness.data == Signedness.SIGNED)
        if type in (f16, f32, f64):
            out.need(*["Float64"] * (type == f64))
            return out.once("TypeFloat", width_of(type))
        if VECTOR.holds(type) and lanes_of(type) <= 4:
            return out.once("TypeVector", self[scalar_of(type)], lanes_of(type))
        match type:
            case spirv.MatrixType():
                return out.once("TypeMatrix", self[type.element], type.count.data)
            case spirv.PointerType():
                storage = STORAGE_CLASS.number(type.storage_class.text)
                out.has_storage_buffer |= type.storage_class.text == "StorageBuffer"
                return out.once("TypePointer", storage, self[type.pointee])
            case FunctionType():
                inputs = [self[each] for each in type.inputs]
                return out.once("TypeFunction", self.result_of(type.outputs.data), *inputs)
            case spirv.ArrayType() | spirv.RuntimeArrayType():
                return self._array(type)
            case spirv.StructType():
                return self._struct(type)
            case _ if "image" in type.name:
                raise Unsupported(f"uses the type {type}, but images are not supported")
            case _:
                raise Unsupported(f"uses the type {type}, but a compute shader has no such type")

    def _array(self, type: spirv.ArrayType | spirv.RuntimeArrayType) -> int:
        element = self[type.element]
        if isinstance(type, spirv.RuntimeArrayType):
            id = self._out.define("declarations", "TypeRuntimeArray", element)
        else:
            if type.count.data >= 2**31:
                raise Unsupported(f"uses the type {type}, whose length needs more than 31 bits")
            name = type.length.data
            length = self._length(SymbolRefAttr(name)) if name else self.word(type.count.data)
            id = self._out.define("declarations", "TypeArray", element, length)
        if type.stride.data or type in self._laid_out:
            self._out.decorate(id, "ArrayStride", layout.stride_of(type))
        return id

    def _struct(self, type: spirv.StructType) -> int:
        out, is_laid_out = self._out, type in self._laid_out
        id = out.define("declarations", "TypeStruct", *(self[each] for each in type.members))
        # `Item$1` is `Item` in another layout. Mesa copies only between structs of one name.
        if name := type.identifier.data.partition("$")[0]:
            out.add("names", "Name", id, name)
        for index, name in enumerate(member_names(self._module, type)):
            if name:
                out.add("names", "MemberName", id, index, name)
        marks = [mark.data for mark in type.decorations]
        for mark in marks + ["Block"] * (type in self._blocks and not is_block(type)):
            out.decorate(id, mark)
        out.has_buffer_block |= "BufferBlock" in marks
        offsets = layout.offsets_of(type) if is_laid_out else [each.data for each in type.offsets]
        for index, member in enumerate(type.members):
            decorations = type.decorations_of(index)
            if is_laid_out:
                decorations |= layout.matrix_layout(member, decorations)
            if offsets:
                decorations["Offset"] = offsets[index]
            for name, number in decorations.items():
                operands = DECORATION.number(name), *[number] * (name in _WITH_NUMBER)
                out.add("decorations", "MemberDecorate", id, index, *operands)
        return id
