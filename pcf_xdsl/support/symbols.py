"""The table of a module's symbols. xDSL's own lookup reads the module from its start each time."""

from weakref import WeakKeyDictionary, WeakValueDictionary

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr
from xdsl.ir import Block, Operation
from xdsl.traits import SymbolTable

from pcf_xdsl.support.rewriting import ancestors

_TABLES: WeakKeyDictionary[Block, WeakValueDictionary[str, Operation]] = WeakKeyDictionary()


def symbol_name(op: Operation) -> str | None:
    """The name that `op` defines, if any."""
    name = op.properties.get("sym_name") or op.attributes.get("sym_name")
    return name.data if isinstance(name, StringAttr) else None


def symbols_in(block: Block) -> dict[str, Operation]:
    named = ((symbol_name(op), op) for op in reversed(block.ops))
    return {name: op for name, op in named if name is not None}


def symbol_block(op: Operation) -> Block | None:
    """The block of the nearest symbol table, which may be `op` itself."""
    for outer in (op, *ancestors(op)):
        if outer.regions and outer.has_trait(SymbolTable, value_if_unregistered=False):
            return outer.regions[0].first_block
    return None


def find_symbol(block: Block, name: str) -> Operation | None:
    """The op called `name` in `block`, in a module that may be changing.

    It takes constant time, unless the name is missing or its op has changed since the last time.
    """
    found = _TABLES[block].get(name) if block in _TABLES else None
    if found is None or found.parent is not block or symbol_name(found) != name:
        table = symbols_in(block)
        _TABLES[block], found = WeakValueDictionary(table), table.get(name)
    return found


def nearest_symbol(user: Operation, reference: SymbolRefAttr) -> Operation | None:
    """What `reference` means in the nearest symbol table, as a verifier asks."""
    block, found = symbol_block(user), None
    for part in (reference.root_reference, *reference.nested_references):
        if block is None or (found := find_symbol(block, part.data)) is None:
            return None
        block = found.regions[0].first_block if found.regions else None
    return found
