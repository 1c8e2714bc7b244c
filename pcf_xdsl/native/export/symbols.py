"""Finding, naming and pruning the symbols of a module and of the modules nested in it."""

from collections.abc import Callable, Container

from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from pcf_xdsl.analysis import Symbols
from pcf_xdsl.analysis.symbols import symbol_name
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import walk


def top_level_ops(module: ModuleOp) -> list[Operation]:
    """The ops of `module`, then those of the modules in it, less the modules themselves."""
    ops: list[Operation] = []
    modules = [module]
    for scope in modules:
        modules += (op for op in scope.ops if isinstance(op, ModuleOp))
        ops += (op for op in scope.ops if not isinstance(op, ModuleOp))
    return ops


def is_definition(op: Operation) -> bool:
    """Whether a function or a global is defined here, and not by the process or a linker."""
    if any(region.blocks for region in op.regions):
        return True
    if isinstance(op, llvm.GlobalOp):
        return op.value is not None or op.linkage.linkage.data not in ("external", "extern_weak")
    return "initial_value" in op.properties


def unused_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def keep_reachable(module: ModuleOp, root: Operation) -> None:
    """Erase every top-level op that `root` does not use, directly or through others."""
    # A module's initializers run before any of its functions.
    beside = root.parent.ops if root.parent else ()
    pending = [root, *(op for op in beside if op.name == "util.initializer")]
    symbols, reached = Symbols(), set(pending)
    while pending:
        found = {to for op in walk(pending.pop()) for to in symbols.referenced_by(op)}
        pending += found - reached
        reached |= found
    for op in top_level_ops(module):
        # A value that is defined at the top level may be in use in a function.
        if op not in reached and not op.results:
            Rewriter.erase_op(op)


def rename_definitions(module: ModuleOp, clashes: Callable[[str], bool]) -> dict[str, str]:
    """Give a new name to each definition whose name `clashes`; returns the new one by the old."""
    ops, symbols = top_level_ops(module), Symbols()
    taken = {name for op in ops if (name := symbol_name(op)) is not None}
    defined = {op: name for op in ops if is_definition(op) and (name := symbol_name(op))}
    names = {old: unused_name(f"{old}.own", taken) for old in defined.values() if clashes(old)}
    for user in walk(module) if names else ():
        for table in (user.properties, user.attributes):
            for key, value in table.items():
                if isinstance(value, SymbolRefAttr):
                    old = defined.get(symbols.lookup(user, value) or user)
                    table[key] = SymbolRefAttr(names[old]) if old in names else value
    for op, old in defined.items():
        if old in names:
            op.properties["sym_name"] = StringAttr(names[old])
    return names


class Linkage:
    """The one namespace of LLVM IR, for the functions and globals of all nested modules.

    A declaration stands for the definition of that name, if there is one. A definition whose
    name is taken gets its module's name as a prefix.
    """

    def __init__(self, module: ModuleOp) -> None:
        ops = [op for op in top_level_ops(module) if isinstance(op, llvm.FuncOp | llvm.GlobalOp)]
        self._scopes = Symbols()
        self._names: dict[Operation, str] = {}
        self.symbols: dict[str, llvm.FuncOp | llvm.GlobalOp] = {}
        """What to export, by name."""
        taken = {op.sym_name.data for op in ops}
        for op in ops:
            name = op.sym_name.data
            if not name or "\0" in name:
                raise OpError(op, "has a name that LLVM cannot hold; rename it")
            if is_definition(op) and name in self.symbols and is_definition(self.symbols[name]):
                prefix = symbol_name(op.parent_op() or op) or "module"
                name = unused_name(f"{prefix}.{name}", taken)
                taken.add(name)
            self._names[op] = name
            if is_definition(op) or name not in self.symbols:
                self.symbols[name] = op

    def name(self, symbol: Operation) -> str:
        return self._names[symbol]

    def name_of(self, user: Operation, reference: SymbolRefAttr) -> str:
        target = self._scopes.lookup(user, reference)
        if target is None or target not in self._names:
            raise OpError(user, f"refers to {reference}, which is no llvm.func or llvm.mlir.global")
        return self._names[target]
