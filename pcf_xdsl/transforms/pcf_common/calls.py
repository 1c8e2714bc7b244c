"""What the calls of a module tell about how a function's ops are reached."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from xdsl.ir import Operation

from pcf_xdsl.support.rewriting import ancestors
from pcf_xdsl.transforms.pcf_common.flow import Call, Flow, Function


def function_of(op: Operation) -> Function | None:
    return next((outer for outer in ancestors(op) if isinstance(outer, Function)), None)


class CallGraph:
    def __init__(self, flow: Flow, ops: Sequence[Operation]) -> None:
        self._callees = {op: flow.callee(op) for op in ops if isinstance(op, Call)}
        self._calls_in: defaultdict[Function | None, list[Call]] = defaultdict(list)
        self._calls_of: defaultdict[Function, list[Call]] = defaultdict(list)
        for call, callee in self._callees.items():
            self._calls_in[function_of(call)].append(call)
            self._calls_of[callee].append(call)

    def reached_from(self, is_start: Callable[[Call], bool]) -> dict[Function | None, Call]:
        """The functions that run during the chosen calls, each with one of those calls."""
        reached: dict[Function | None, Call] = {}
        pending = [(call, call) for call in self._callees if is_start(call)]
        while pending:
            call, start = pending.pop()
            if (callee := self._callees[call]) not in reached:
                reached[callee] = start
                pending += [(inner, start) for inner in self._calls_in[callee]]
        return reached

    def has_twin(self, call: Call) -> bool:
        """Whether another op calls the same function."""
        return len(self._calls_of[self._callees[call]]) > 1
