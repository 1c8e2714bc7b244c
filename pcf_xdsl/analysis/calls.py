"""Who calls whom."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation

from pcf_xdsl.analysis.symbols import Symbols, is_private, symbol_name
from pcf_xdsl.analysis.table import behavior_of
from pcf_xdsl.support.cycles import components, on_cycles
from pcf_xdsl.support.rewriting import ancestors

# These only answer a question, and do not touch the caller's memory.
_QUERIES = frozenset({"omp_get_max_threads", "omp_get_num_threads", "omp_get_thread_num"})


def is_function(op: Operation) -> bool:
    """Whether `op` defines or declares a function, in any dialect."""
    has_type = "function_type" in op.properties or "function_type" in op.attributes
    return has_type and bool(op.regions) and op.name != "builtin.unregistered"


def is_external(function: Operation) -> bool:
    """Whether `function` has no body in the module."""
    return function.regions[0].first_block is None


def is_query(function: Operation) -> bool:
    """Whether `function` is one of OpenMP's that give a thread's number or the team's size."""
    return is_external(function) and symbol_name(function) in _QUERIES


def function_of(op: Operation) -> Operation | None:
    """The function around `op`."""
    return next(filter(is_function, ancestors(op)), None)


def direct_callee(call: Operation, symbols: Symbols) -> Operation | None:
    name = call.get_attr_or_prop("callee")
    found = symbols.lookup(call, name) if isinstance(name, SymbolRefAttr) else None
    return found if found is not None and is_function(found) else None


class Calls:
    """The calls of a module.

    A function whose address is taken counts as called by the op that takes it, by each indirect
    call, and by each call of an external function.

    Get it as `Analysis.calls`.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/saxpy.mlir")
        >>> [op.name for op in Analysis(module).calls.callers(module.ops.first)]
        ['func.call']
    """

    def __init__(self, ops: Sequence[Operation], symbols: Symbols) -> None:
        self._callees: dict[Operation, Operation | None] = {}
        self._named: defaultdict[Operation, list[Operation]] = defaultdict(list)
        self._callers: defaultdict[Operation, list[Operation]] = defaultdict(list)
        self._sites_in: defaultdict[Operation | None, list[Operation]] = defaultdict(list)
        self.functions = [op for op in ops if op.regions and is_function(op)]
        self.address_taken: dict[Operation, None] = {}
        """The functions that an op other than a call names."""
        for op in ops:
            if behavior_of(op).calls:
                callee = self._callees[op] = direct_callee(op, symbols)
                if callee is not None:
                    self._callers[callee].append(op)
                    self._named[op].append(callee)
            elif op.properties or op.attributes:
                for target in filter(is_function, symbols.referenced_by(op)):
                    self.address_taken[target] = None
                    self._named[op].append(target)
        self._sites = list({**self._callees, **self._named})
        for site in self._sites:
            self._sites_in[function_of(site)].append(site)

    def callee(self, call: Operation) -> Operation | None:
        """The function that `call` names; None if it is indirect, or the module lacks that."""
        return self._callees.get(call)

    def callers(self, function: Operation) -> Sequence[Operation]:
        """The calls that name `function`."""
        return self._callers.get(function, ())

    def has_unknown_callers(self, function: Operation) -> bool:
        """Whether more than `callers` may call it: it is public, or its address is taken."""
        return function in self.address_taken or not is_private(function)

    def is_called(self, function: Operation | None) -> bool:
        """Whether the module itself may call `function`."""
        return function in self._callers or function in self.address_taken

    def is_recursive(self, function: Operation | None) -> bool:
        """Whether `function` may call itself, directly or through others."""
        return function in self._recursive

    @cached_property
    def callees_first(self) -> list[list[Operation]]:
        """The functions, in groups that call each other; each after the groups that it calls."""
        return components(self.functions, self._named_in)

    def _named_in(self, function: Operation) -> list[Operation]:
        return [f for site in self._sites_in.get(function, ()) for f in self._named.get(site, ())]

    @cached_property
    def _recursive(self) -> set[Operation]:
        return on_cycles(self.functions, self._named_in)

    def may_repeat(self, site: Operation) -> bool:
        """Whether another op, too, may call a function that `site` calls."""
        functions = self._named.get(site)
        return not functions or any(
            len(self.callers(function)) > 1 or function in self.address_taken
            for function in functions
        )

    def with_callers(self, functions: Iterable[Operation]) -> set[Operation]:
        """`functions`, and each function that calls one of them by name, directly or not."""
        found = set(functions)
        pending = list(found)
        for function in pending:
            new = set(filter(None, map(function_of, self.callers(function)))) - found
            found |= new
            pending += new
        return found

    def reached_from(
        self, is_start: Callable[[Operation], bool]
    ) -> dict[Operation | None, Operation]:
        """The functions that may run during the chosen calls, each with one of those calls."""
        reached: dict[Operation | None, Operation] = {}
        pending = [(site, site) for site in self._sites if is_start(site)]
        indirect = list(self.address_taken)
        while pending:
            site, start = pending.pop()
            functions = self._named.get(site, [])
            if site in self._callees and all(is_external(f) and not is_query(f) for f in functions):
                functions, indirect = functions + indirect, []
            for function in functions:
                if function not in reached:
                    reached[function] = start
                    pending += [(inner, start) for inner in self._sites_in.get(function, ())]
        return reached
