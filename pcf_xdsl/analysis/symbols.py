"""Which op a name means."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ArrayAttr, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Block, Operation

from pcf_xdsl.support.symbols import symbol_name as symbol_name
from pcf_xdsl.support.symbols import symbols_in


def is_private(symbol: Operation) -> bool:
    """Whether only its own module can name `symbol`."""
    visibility = symbol.get_attr_or_prop("sym_visibility")
    return isinstance(visibility, StringAttr) and visibility.data == "private"


class Symbols:
    """Looks names up in constant time, from one table for each module, made on first use.

    A name means the op in the module around its user, or else in the modules around that.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/saxpy.mlir")
        >>> sorted(Symbols().table(module.body.block))
        ['main', 'saxpy']
    """

    def __init__(self) -> None:
        self._tables: dict[Block, dict[str, Operation]] = {}

    def table(self, block: Block) -> dict[str, Operation]:
        """The symbols in a module's block, by name. A pass that adds one may enter it here."""
        if (table := self._tables.get(block)) is None:
            table = self._tables[block] = symbols_in(block)
        return table

    def lookup(self, user: Operation, name: str | StringAttr | SymbolRefAttr) -> Operation | None:
        """The op that `name` means in `user`, or None."""
        if isinstance(name, SymbolRefAttr):
            first, rest = name.root_reference.data, name.nested_references.data
        else:
            first, rest = name if isinstance(name, str) else name.data, ()
        block, found = user.parent, None
        while block is not None and (found := self.table(block).get(first)) is None:
            block = block.parent_block()
        for part in rest:
            inner = found.regions[0].first_block if found and found.regions else None
            found = None if inner is None else self.table(inner).get(part.data)
        return found

    def referenced_by(self, user: Operation) -> Iterator[Operation]:
        """The symbols that the properties and attributes of `user` name."""
        values: list[Attribute] = [*user.properties.values(), *user.attributes.values()]
        for value in values:
            if type(value) is ArrayAttr:
                values += value.data
            elif type(value) is SymbolRefAttr and (target := self.lookup(user, value)):
                yield target
