"""Tensor constants become `memref.global`s."""

from itertools import count

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    StringAttr,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue

from pcf_xdsl.analysis import Symbols
from pcf_xdsl.builders.code import Code
from pcf_xdsl.builders.globals import private_global
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.symbols import symbol_block
from pcf_xdsl.transforms.pcf_bufferize.layouts import dense_type, tensor_type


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


class Constants:
    def __init__(self) -> None:
        self._symbols = Symbols()
        self._globals: dict[tuple[Block, Attribute], Operation] = {}
        self._reads: list[tuple[memref.GetGlobalOp, Block, Operation]] = []
        self._numbers = count()

    def read(self, constant: Operation, code: Code) -> SSAValue:
        """The memref that stands for an `arith.constant`."""
        if (block := symbol_block(constant)) is None:
            raise OpError(constant, "needs a module for its memref.global; put it in one")
        content = constant.properties["value"]
        type = dense_type(tensor_type(constant.results[0]))
        if (symbol := self._globals.get((block, content))) is None:
            names = (f"constant_{number}" for number in self._numbers)
            name = next(name for name in names if self._symbols.lookup(constant, name) is None)
            symbol = self._globals[block, content] = private_global(
                name, type, content, is_constant=True
            )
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
