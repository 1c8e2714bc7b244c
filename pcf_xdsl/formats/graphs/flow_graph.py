"""A function's control-flow graph as labelled nodes and edges, ready to be drawn.

A node is a block. An op that holds branches of its own, such as `spirv.mlir.loop`, cuts its
block in two, with its regions in between; any other op with regions stays text. Block names start
again in each region, so the title of such a block also says which op it is in.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from io import StringIO
from typing import Literal

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, ModuleOp, StringAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.printer import Printer
from xdsl.traits import SymbolTable
from xdsl.utils.exceptions import DiagnosticException

from pcf_xdsl.support.branches import successor_operands
from pcf_xdsl.support.diagnostics import op_name
from pcf_xdsl.support.limits import deep_stack
from pcf_xdsl.support.rewriting import ancestors, walk
from pcf_xdsl.support.source import printable
from pcf_xdsl.support.xdsl_private import printed_name

MAX_LINES = 12
_MAX_WIDTH = 76

EdgeKind = Literal["true", "false", "plain", "region"]
EDGE_COLORS: dict[EdgeKind, str] = {
    "true": "#1a7f37",
    "false": "#cf222e",
    "plain": "#57606a",
    "region": "#8250df",
}

_CONDITIONAL_BRANCHES = ("cf.cond_br", "llvm.cond_br", "spirv.BranchConditional")
_CONDITIONAL_RETURN = "pcf.br.cond_return"
_CASE_VALUES = {
    "cf.switch": "case_values",
    "llvm.switch": "case_values",
    "spirv.Switch": "literals",
}
# These leave the function from any depth, not only the region that they are in.
_FUNCTION_EXITS = ("spirv.Return", "spirv.ReturnValue", "spirv.Unreachable", "llvm.unreachable")


@dataclass
class Node:
    title: str
    lines: list[str] = field(default_factory=list[str])


@dataclass(frozen=True)
class Edge:
    source: int
    target: int
    label: str
    kind: EdgeKind


@dataclass
class FlowGraph:
    """Node 0 is the entry. All text is one printable line, and not escaped for any format."""

    name: str
    nodes: list[Node] = field(default_factory=list[Node])
    edges: list[Edge] = field(default_factory=list[Edge])


def flow_graphs(root: Operation, symbol: str | None, max_lines: int) -> list[FlowGraph]:
    """The graph of each function in `root` that has a body, or of those named `symbol`."""
    if max_lines < 0:
        raise DiagnosticException(f"a block cannot show {max_lines} lines; ask for 0 or more")
    functions = list(_functions(root))
    chosen = [(name, op) for name, op in functions if symbol in (None, name)]
    if not chosen:
        wanted = "with a body" if symbol is None else f"@{symbol}"
        known = ", ".join(f"@{name}" for name, _ in functions)
        raise DiagnosticException(
            printable(f"there is no function {wanted} to draw" + (known and f"; try {known}"))
        )
    with deep_stack():
        return [_Builder(name, op, max_lines).graph for name, op in chosen]


def _functions(root: Operation) -> Iterator[tuple[str, Operation]]:
    for op in walk(root):
        name = op.get_attr_or_prop("sym_name")
        is_container = isinstance(op, ModuleOp) or op.has_trait(
            SymbolTable, value_if_unregistered=False
        )
        if (
            isinstance(name, StringAttr)
            and not is_container
            and op.regions
            and op.regions[0].blocks
        ):
            yield name.data, op


class _RecordingPrinter(Printer):
    """Knows the text of each op and the name of each value and block, as a user sees them."""

    def __init__(self, function: Operation) -> None:
        self._output = StringIO()
        super().__init__(self._output)
        self._spans: dict[Operation, slice] = {}
        self.print_op(function)
        self._text = self._output.getvalue()

    def print_op(self, op: Operation) -> None:
        start = self._output.tell()
        super().print_op(op)
        self._spans[op] = slice(start, self._output.tell())

    def lines(self, op: Operation) -> list[str]:
        """The op's text, which an implicit terminator does not have."""
        if op not in self._spans:
            return []
        span = self._spans[op]
        indent = self._text[self._text.rfind("\n", 0, span.start) + 1 : span.start]
        return [line.removeprefix(indent) for line in self._text[span].split("\n")]

    def block_name(self, block: Block) -> str:
        return f"^{printed_name(self, block)}"

    def value_name(self, value: SSAValue) -> str:
        return f"%{printed_name(self, value) or '_'}"


class _Builder:
    def __init__(self, name: str, function: Operation, max_lines: int) -> None:
        self.graph = FlowGraph(_one_line(f"@{name}", 3 * _MAX_WIDTH))
        self._printer = _RecordingPrinter(function)
        self._opened: set[Operation] = set()
        for op in walk(function):
            if any(region.first_block is not region.last_block for region in op.regions):
                self._opened.update((op, *ancestors(op)))
        self._names = _distinct_names([op for op in walk(function) if op in self._opened][1:])
        self._add_region(function.regions[0], "")
        for node in self.graph.nodes:
            node.lines = [_one_line(line) for line in _shortened(node.lines, max_lines)]

    def _add_node(self, title: str) -> int:
        self.graph.nodes.append(Node(_one_line(title, 3 * _MAX_WIDTH)))
        return len(self.graph.nodes) - 1

    def _add_edge(self, source: int, target: int, label: str, kind: EdgeKind) -> None:
        self.graph.edges.append(Edge(source, target, _one_line(label), kind))

    def _add_region(self, region: Region, place: str) -> list[tuple[int, str]]:
        """Add the region's nodes, entry first. Returns those that leave it, with an edge label."""
        first: dict[Block, int] = {}
        last: dict[Block, int] = {}
        for block in region.blocks:
            first[block] = len(self.graph.nodes)
            name = "" if block is region.first_block else self._printer.block_name(block)
            last[block] = self._add_block(block, f"{name} {place}".strip() or "entry")
        exits: list[tuple[int, str]] = []
        for block, node in last.items():
            op = block.last_op
            name = "" if op is None else op_name(op)
            if op is not None and op.successors:
                for successor, (label, kind) in zip(op.successors, self._labels(op), strict=True):
                    self._add_edge(node, first[successor], label, kind)
                if name == _CONDITIONAL_RETURN:
                    exits.append((node, "true"))
            elif name not in _FUNCTION_EXITS:
                exits.append((node, ""))
        return exits

    def _add_block(self, block: Block, name: str) -> int:
        """Add the block's nodes, and return the one in which it ends."""
        arguments = ", ".join(f"{self._printer.value_name(a)}: {a.type}" for a in block.args)
        node = self._add_node(f"{name}({arguments})" if arguments else name)
        for op in block.ops:
            lines = self._printer.lines(op)
            if op not in self._opened:
                self.graph.nodes[node].lines += lines
                continue
            self.graph.nodes[node].lines += [f"{line} ... }}" for line in lines[:1]]
            exits: list[tuple[int, str]] = []
            regions = {number: region for number, region in enumerate(op.regions) if region.blocks}
            for number, region in regions.items():
                label = f"region {number}" if len(regions) > 1 else ""
                self._add_edge(node, len(self.graph.nodes), label, "region")
                place = f"in {label} of {self._names[op]}" if label else f"in {self._names[op]}"
                exits += self._add_region(region, place)
            node = self._add_node(f"after {self._names[op]}")
            for source, label in exits:
                self._add_edge(source, node, label, "true" if label else "region")
        return node

    def _labels(self, op: Operation) -> Iterator[tuple[str, EdgeKind]]:
        conditions = _conditions(op)
        operands = successor_operands(op) or ()
        for index in range(len(op.successors)):
            condition = conditions[index] if index < len(conditions) else ""
            values = operands[index] if index < len(operands) else ()
            passed = f"({', '.join(map(self._printer.value_name, values))})" if values else ""
            kind = condition if condition == "true" or condition == "false" else "plain"
            yield f"{condition} {passed}".strip(), kind


def _distinct_names(ops: Sequence[Operation]) -> dict[Operation, str]:
    """Each op's name, with a number where several share it."""
    totals = Counter(map(op_name, ops))
    seen = Counter[str]()
    names: dict[Operation, str] = {}
    for op in ops:
        seen[name := op_name(op)] += 1
        names[op] = f"{name} #{seen[name]}" if totals[name] > 1 else name
    return names


def _conditions(op: Operation) -> Sequence[str]:
    """When each successor is taken, as far as that is known."""
    name = op_name(op)
    if name in _CONDITIONAL_BRANCHES:
        return "true", "false"
    if name == _CONDITIONAL_RETURN:
        return ("false",)
    if name in _CASE_VALUES:
        cases = op.get_attr_or_prop(_CASE_VALUES[name])
        values = cases.get_values() if isinstance(cases, DenseIntOrFPElementsAttr) else ()
        return "default", *(f"case {value}" for value in values)
    return ()


def _shortened(lines: list[str], limit: int) -> list[str]:
    """At most `limit` lines. The last ones stay, since they say where control goes."""
    if len(lines) <= limit or limit == 0:
        return lines[:limit]
    head = (limit - 1) // 2
    left_out = len(lines) - (limit - 1)
    return [*lines[:head], f"... {left_out} more lines", *lines[head + left_out :]]


def _one_line(text: str, width: int = _MAX_WIDTH) -> str:
    text = printable(text[: width + 1]).replace("\n", "\\n").replace("\t", "\\t")
    return text if len(text) <= width else text[: width - 3] + "..."
