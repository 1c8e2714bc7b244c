"""Variables, and access to their cells. A value that is wider than a cell takes several."""

from collections.abc import Callable
from math import gcd

from xdsl.dialects.builtin import (
    IntAttr,
    IntegerAttr,
    IntegerType,
    StringAttr,
    TensorType,
    UnitAttr,
    bf16,
    i32,
)
from xdsl.ir import Attribute, SSAValue

from pcf_xdsl.builders.code import Values
from pcf_xdsl.builders.llvm.ops import Index
from pcf_xdsl.builders.llvm.types import member_types, packed_bytes
from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.types import struct_of
from pcf_xdsl.formats.weights import dense
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.convert_to_spirv.emitter import Emitter
from pcf_xdsl.transforms.convert_to_spirv.values import (
    Bundle,
    Pointer,
    Retry,
    Root,
    as_pointer,
    bits_in,
    bytes_in,
    is_bundled,
    members_of,
)

MAX_PRIVATE_BYTES = 128 * 1024
"""For each invocation. Vulkan states no limit, and drivers fail in their own ways."""


def pointer_type(pointee: Attribute, storage_class: str) -> spirv.PointerType:
    return spirv.PointerType(pointee, spirv.StorageClassAttr.of(storage_class))


def _stored_type(type: Attribute) -> Attribute:
    return type if packed_bytes(type) and type != bf16 else IntegerType(8 * bytes_in(type))


class Memory:
    """The variables of one attempt at a kernel."""

    def __init__(self, b: Emitter, taken: str) -> None:
        self._b = b
        self.globals: dict[object, spirv.GlobalVariableOp] = {}
        self._names, self._private = {taken}, dict[Root, int]()
        self._variables: dict[Root, tuple[SSAValue, spirv.PointerType]] = {}

    def root(
        self,
        key: object,
        name: str | None,
        storage_class: str,
        size: int | None = None,
        *,
        binding: int | None = None,
        content: bytes | None = None,
    ) -> Pointer:
        """The start of the memory that `key` stands for."""
        roots = self._b.knowledge.roots
        if key not in roots:
            name = name or ("memory" if binding is None else f"buffer{binding}")
            roots[key] = Root(len(roots), name, storage_class, size, binding, content)
        root = roots[key]
        if size is not None and size > (root.size or 0):
            root.size = size
            raise Retry
        if size is not None and size >= 2**31:
            raise Unsupported(
                f"allocates {size:,} bytes, more than any device has; use smaller tiles"
            )
        if storage_class == "Function":
            self._private[root] = root.size or 0
            if (total := sum(self._private.values())) > MAX_PRIVATE_BYTES:
                raise Unsupported(
                    f"brings the private memory of each worker to {total:,} bytes, and the limit "
                    f"is {MAX_PRIVATE_BYTES:,}; use smaller tiles, or pass a buffer as an argument"
                )
        return Pointer([root], root.number)

    def address(
        self, key: object, name: str, type: spirv.PointerType, **properties: Attribute
    ) -> SSAValue:
        """Of a global variable, which is declared on first use."""

        def declare() -> SSAValue:
            unique = name
            while unique in self._names:
                unique = f"{name}_{len(self._names) + len(unique)}"
            self._names.add(unique)
            given = {"sym_name": StringAttr(unique), "type": type, **properties}
            self.globals[key] = spirv.GlobalVariableOp.create(properties=given)
            self.globals[key].location = self._b.location
            return self._b.place(spirv.AddressOfOp(unique, type)).pointer

        return self._b.once(("global", key), declare)

    def local(self, key: object, type: Attribute, content: Attribute | None = None) -> SSAValue:
        def declare() -> SSAValue:
            initial = None if content is None else b.place(spirv.ConstantOp(content, type)).result
            return b.place(spirv.VariableOp(pointer_type(type, "Function"), initial)).pointer

        b = self._b
        return b.once(("local", key), declare)

    def declarations(self, waits: bool) -> list[spirv.GlobalVariableOp]:
        """Those that are in use. With barriers, writes to a buffer have to reach other workers."""
        for root, variable in self.globals.items():
            if isinstance(root, Root) and root.binding is not None:
                if not root.is_written:
                    variable.attributes["non_writable"] = UnitAttr()
                elif waits and root.is_read:
                    variable.attributes["coherent"] = UnitAttr()
        used = (op for op in self._b.region.ops if isinstance(op, spirv.AddressOfOp))
        names = {op.variable.root_reference for op in used}
        return [op for op in self.globals.values() if op.sym_name in names]

    def _variable(self, root: Root, cell: Attribute) -> SSAValue:
        size = bytes_in(cell)
        if root.binding is not None:
            block = struct_of([spirv.RuntimeArrayType(cell, IntAttr(size))])
            slot = {
                "descriptor_set": IntegerAttr(0, i32),
                "binding": IntegerAttr(root.binding, i32),
            }
            return self.address(root, root.name, pointer_type(block, root.storage_class), **slot)
        count = max(-(-(root.size or 0) // size), 1)
        array = spirv.ArrayType(IntAttr(count), cell, IntAttr(0))
        if root.storage_class == "Workgroup":
            return self.address(root, root.name, pointer_type(array, root.storage_class))
        data = None if root.content is None else root.content.ljust(count * size, b"\0")
        variable = self.local(root, array, dense(TensorType(cell, [count]), data) if data else None)
        variable.name_hint = root.name if variable.is_valid_name(root.name) else None
        return variable

    def _cell(self, root: Root, cell: Attribute, position: Index) -> SSAValue:
        if root not in self._variables:
            self._variables[root] = (
                self._variable(root, cell),
                pointer_type(cell, root.storage_class),
            )
        b, (variable, type) = self._b, self._variables[root]
        member = [] if root.binding is None else [b.constant(0, i32)]
        return b.pure("AccessChain", variable, *member, b.value(position), type=type)

    def advance(self, pointer: SSAValue, count: Index, element: Attribute) -> Pointer:
        b, old, size = self._b, as_pointer(pointer), bytes_in(element)
        if old.unit % size:
            return Pointer(old.roots, old.tag, b.bytes_into(old), count, size)
        count = b.add(b.mul(old.count, old.unit // size), count)
        return Pointer(old.roots, old.tag, old.start, count, size)

    def cells(
        self, root: Root, pointer: SSAValue, type: Attribute, *, exact: bool = False
    ) -> Values:
        """Where a scalar is. With `exact` that is one cell of its type, as atomic ops need."""
        b, place, size = self._b, self.advance(pointer, 0, type), bytes_in(type)
        start = b.static(place.start)
        fitting = gcd(size, start) if isinstance(start, int) else size
        wanted, old = type if fitting == size else IntegerType(8 * fitting), root.cell
        if old is None:
            root.cell = old = wanted
        elif bytes_in(old) > fitting or (exact and bytes_in(old) == size and old != wanted):
            root.cell = wanted
            raise Retry
        ratio, shift = size // bytes_in(old), bytes_in(old).bit_length() - 1
        if exact and ratio > 1:
            raise Unsupported(
                "updates memory that is also accessed in smaller pieces; use two buffers"
            )
        before = start >> shift if isinstance(start, int) else b.apply("lshr", start, shift)
        first = b.add(before, b.mul(place.count, ratio))
        return [self._cell(root, old, b.add(first, part)) for part in range(ratio)]

    def each_root(self, pointer: SSAValue, access: Callable[[Root], Values]) -> Values:
        """Run `access` on the root that `pointer` is in."""
        b, place = self._b, as_pointer(pointer)
        if not place.roots:
            raise Unsupported("accesses a memref that is poison")

        def test(root: Root, *others: Root) -> Values:
            if not others:
                return access(root)
            is_there = b.equal(place.tag, root.number)
            return b.if_else(is_there, lambda: access(root), lambda: test(*others))

        return test(*place.roots)

    def load(self, pointer: SSAValue, type: Attribute) -> SSAValue:
        if is_bundled(type):
            members = enumerate(member_types(type))
            return Bundle(type, [self.load(self.advance(pointer, i, t), t) for i, t in members])
        b, stored = self._b, _stored_type(type)

        def read(root: Root) -> Values:
            root.is_read = True
            cells = [
                b.place(spirv.LoadOp(cell)).value for cell in self.cells(root, pointer, stored)
            ]
            return repack(b, cells, stored)

        (value,) = self.each_root(pointer, read)
        return b.emit("bitcast" if bits_in(type) == bits_in(stored) else "trunc", [value], type)

    def store(self, value: SSAValue, pointer: SSAValue) -> None:
        if is_bundled(value.type):
            for index, member in enumerate(members_of(value)):
                self.store(member, self.advance(pointer, index, member.type))
            return
        b, stored = self._b, _stored_type(value.type)
        fills = bits_in(value.type) == bits_in(stored)
        value = b.emit("bitcast" if fills else "zext", [value], stored)

        def write(root: Root) -> Values:
            root.is_written = True
            cells = self.cells(root, pointer, stored)
            for cell, part in zip(cells, repack(b, [value], root.cell or stored), strict=True):
                b.place(spirv.StoreOp(cell, part))
            return ()

        self.each_root(pointer, write)


def repack(b: Emitter, scalars: Values, type: Attribute) -> Values:
    """The bits of `scalars`, lowest first, as scalars of `type`."""
    old, new = bits_in(scalars[0].type), bits_in(type)
    if old != new:
        if max(old, new) % min(old, new):
            raise Unsupported("needs one element width to be a multiple of the other")
        bits, wanted = [b.emit("bitcast", [x], IntegerType(old)) for x in scalars], IntegerType(new)
        if old > new:
            shifts = range(0, old, new)
            scalars = [
                b.resize(b.apply("lshr", x, shift), wanted) for x in bits for shift in shifts
            ]
        else:
            ratio = new // old
            parts = [
                b.apply("shl", b.resize(x, wanted), i % ratio * old) for i, x in enumerate(bits)
            ]
            scalars = [b.fold("or", parts[at : at + ratio]) for at in range(0, len(parts), ratio)]
    return [b.emit("bitcast", [scalar], type) for scalar in scalars]
