"""Tensor constants, and IREE's globals of tensors, become `memref.global`s."""

from itertools import count

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    StringAttr,
    TensorType,
    UnitAttr,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.traits import SymbolTable
from xdsl.utils.hints import isa

from pcf_xdsl.analysis import Symbols
from pcf_xdsl.analysis.symbols import is_private, symbol_name
from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects.extensions.memref.stand_ins import GlobalOp
from pcf_xdsl.dialects.iree.codegen import LoadFromBufferOp, StoreToBufferOp
from pcf_xdsl.formats.weights import elements_of
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import ancestors, rewriter_at, walk
from pcf_xdsl.transforms.pcf_bufferize.layouts import ALIGNMENT, dense_type, is_tensor, tensor_type


def splat_of(value: SSAValue) -> Attribute | None:
    """The one number in each element of a constant, if there is one."""
    maker = value.owner
    content = maker.value if isinstance(maker, arith.ConstantOp) else None
    if not isinstance(content, DenseIntOrFPElementsAttr):
        return None
    element, data = content.get_element_type(), content.data.data
    if not data or element.name == "complex":
        return None
    # By its bytes, since 0.0 equals -0.0. A large splat may hold just one element.
    first = data[: element.compile_time_size]
    if data != first * (len(data) // len(first)):
        return None
    return next(iter(content.iter_attrs()))


def _global(name: str, type: Attribute, content: Attribute, is_constant: bool) -> Operation:
    properties: dict[str, Attribute] = {
        "sym_name": StringAttr(name),
        "sym_visibility": StringAttr("private"),
        "type": type,
        "initial_value": content,
        "alignment": IntegerAttr(ALIGNMENT, i64),
    }
    return GlobalOp.create(
        properties=properties | ({"constant": UnitAttr()} if is_constant else {})
    )


def convert_globals(module: Operation) -> None:
    """A `util.global.load` or `store` of a tensor becomes one of the global's memref."""
    ops, symbols = [op for op in walk(module) if op.name.startswith("util.global")], Symbols()
    users: dict[Operation | None, list[Operation]] = {
        op: [] for op in ops if op.name == "util.global" and is_tensor(op.properties["type"])
    }
    for op in ops:
        if (declared := next(symbols.referenced_by(op), None)) in users:
            users[declared].append(op)
    for declared, accesses in users.items():
        assert declared is not None
        name, tensor = symbol_name(declared) or "", declared.properties["type"]
        assert isa(tensor, TensorType)
        content = declared.properties.get("initial_value")
        if content is None or content.name == "util.uninitialized":
            content = UnitAttr()
        elif elements_of(content) is None:
            advice = "put it in with iree-opt --iree-io-import-parameters"
            raise OpError(declared, f"has a value that is not in this file; {advice}")
        if DYNAMIC_INDEX in tensor.get_shape():
            raise OpError(declared, f"holds a {tensor}; give it a static shape, as a memref needs")
        type, memrefs = dense_type(tensor), dict[Block | None, SSAValue]()
        new = _global(name, type, content, not any(op.operands for op in accesses))
        new.properties["sym_visibility"] = StringAttr(
            "private" if is_private(declared) else "public"
        )
        for op in accesses:
            rewriter = rewriter_at(op)
            if op.parent not in memrefs:
                memrefs[op.parent] = rewriter.insert(memref.GetGlobalOp(name, type)).memref
            if op.operands:
                rewriter.replace(op, StoreToBufferOp(op.operands[0], memrefs[op.parent]))
            else:
                rewriter.replace(op, LoadFromBufferOp(memrefs[op.parent], op.results[0].type))
        rewriter_at(declared).replace(declared, new)


class Constants:
    def __init__(self) -> None:
        self._symbols = Symbols()
        self._globals: dict[tuple[Block, Attribute], Operation] = {}
        self._reads: list[tuple[memref.GetGlobalOp, Block, Operation]] = []
        self._numbers = count()

    def read(self, constant: Operation, code: Code) -> SSAValue:
        """The memref that stands for an `arith.constant`."""
        tables = (op for op in ancestors(constant) if op.has_trait(SymbolTable))
        if (table := next(tables, None)) is None:
            raise OpError(constant, "needs a module for its memref.global; put it in one")
        block, content = table.regions[0].block, constant.properties["value"]
        type = dense_type(tensor_type(constant.results[0]))
        if (symbol := self._globals.get((block, content))) is None:
            names = (f"constant_{number}" for number in self._numbers)
            name = next(name for name in names if self._symbols.lookup(constant, name) is None)
            symbol = self._globals[block, content] = _global(name, type, content, is_constant=True)
            symbol.location = constant.location
        name = symbol.properties["sym_name"]
        assert isinstance(name, StringAttr)
        read = code.insert(memref.GetGlobalOp(name.data, type))
        self._reads.append((read, block, symbol))
        return read.memref

    def finish(self) -> None:
        """Add the globals that are read. One that only filled other buffers is not."""
        for read, block, symbol in reversed(self._reads):
            if read.memref.first_use is None:
                read.detach()
                read.erase()
            elif symbol.parent is None:
                assert block.first_op is not None
                block.insert_op_before(symbol, block.first_op)
