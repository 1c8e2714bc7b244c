"""A control-flow graph as SVG."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.ir import Operation

from pcf_xdsl.formats.graphs.flow_graph import (
    EDGE_COLORS,
    MAX_LINES,
    Edge,
    FlowGraph,
    Node,
    flow_graphs,
)
from pcf_xdsl.formats.graphs.flow_text import to_dot, to_mermaid
from pcf_xdsl.notebook import svg
from pcf_xdsl.notebook.layout import Place, Route, lay_out
from pcf_xdsl.notebook.style import BORDER, MUTED, SHADE, highlight
from pcf_xdsl.support.verifier import require_op

MAX_BLOCKS = 300

_LINE = 17
_PAD = 9
_MARGIN = 16
_ARROW = 8
_LOOP = 24


@dataclass(frozen=True, repr=False)
class CfgPicture(svg.Picture):
    """A picture of control-flow graphs, with the same graphs as text for other tools.

    Example:
        >>> "digraph" in cfg(pcf_xdsl.parse_file("examples/collatz.mlir")).dot
        True
    """

    mermaid: str
    dot: str


def cfg(module: Operation, symbol: str | None = None, *, max_lines: int = MAX_LINES) -> CfgPicture:
    """Draw the blocks and branches of a function.

    Args:
        module: The module, or any other op.
        symbol: The name of the function. By default, every function is drawn.
        max_lines: The most lines of IR in a block; with 0, only its name and arguments.

    Returns:
        The picture.

    Raises:
        DiagnosticException: There is no such function.

    Example:
        >>> picture = cfg(pcf_xdsl.parse_file("examples/collatz.mlir"), "main", max_lines=4)
    """
    require_op(module)
    graphs = flow_graphs(module, symbol, max_lines)
    if (count := sum(len(graph.nodes) for graph in graphs)) > MAX_BLOCKS:
        raise ValueError(
            f"{count} blocks are more than the {MAX_BLOCKS} that a picture can show; name one "
            "function, or give Graphviz the output of pcf-opt -t 'pcf-cfg{format=dot}'"
        )
    parts: list[str] = []
    width, y = 0.0, float(_MARGIN)
    for graph in graphs:
        drawing, graph_width, graph_height = _draw(graph)
        parts.append(svg.text(_MARGIN, y + _LINE / 2, graph.name, font_weight="bold"))
        y += _LINE + _PAD
        parts.append(svg.element("g", drawing, transform=f"translate({_MARGIN} {y:.1f})"))
        width = max(width, graph_width, svg.text_width(graph.name))
        y += graph_height + _MARGIN
    title = f"control-flow graph of {', '.join(graph.name for graph in graphs)}"
    image = svg.document(width + 2 * _MARGIN, y, title, parts)
    return CfgPicture(image, title, to_mermaid(graphs), to_dot(graphs))


def _draw(graph: FlowGraph) -> tuple[str, float, float]:
    edges = [edge for edge in graph.edges if edge.source != edge.target]
    loops: list[list[Edge]] = [[] for _ in graph.nodes]
    for edge in graph.edges:
        if edge.source == edge.target:
            loops[edge.source].append(edge)
    sizes = [_size(node, len(own)) for node, own in zip(graph.nodes, loops, strict=True)]
    # A loop from a block to itself is drawn at its right, in room that is kept on both sides.
    room = [max((_LOOP + _PAD + svg.text_width(e.label) for e in own), default=0) for own in loops]
    boxes = [Place(w + 2 * r, h, is_box=True) for (w, h), r in zip(sizes, room, strict=True)]
    labels = [Place(svg.text_width(e.label) + 8, _LINE) if e.label else Place(0, 0) for e in edges]
    routes, width, height = lay_out(boxes, [(e.source, e.target) for e in edges], labels)
    for box, (box_width, _) in zip(boxes, sizes, strict=True):
        box.width = box_width

    parts = [part for pair in zip(edges, routes, strict=True) for part in _edge(*pair)]
    for node, box, own in zip(graph.nodes, boxes, loops, strict=True):
        parts += _box(node, box)
        for number, edge in enumerate(own):
            parts += _self_loop(edge, box.x + box.width / 2, box.y + 6 + number * _LOOP)
    return "\n".join(parts), width, height


def _size(node: Node, loops: int) -> tuple[float, float]:
    width = max(map(svg.text_width, (node.title, *node.lines))) + 2 * _PAD
    height = _LINE + _PAD + (len(node.lines) * _LINE + _PAD if node.lines else 0)
    return max(width, 64), max(height, loops * _LOOP + 4)


def _box(node: Node, box: Place) -> Iterator[str]:
    left, header = box.x - box.width / 2, _LINE + _PAD
    frame = {"x": left, "y": box.y, "width": box.width, "rx": 6}
    yield svg.element("rect", **frame, height=box.height, fill=SHADE, stroke=MUTED)
    yield svg.text(left + _PAD, box.y + header / 2, highlight(node.title), font_weight="bold")
    if node.lines:
        rule = f"M{left:.1f} {box.y + header:.1f}h{box.width:.1f}"
        yield svg.element("path", d=rule, stroke=BORDER)
    for number, line in enumerate(node.lines):
        y = box.y + header + _PAD / 2 + (number + 0.5) * _LINE
        yield svg.text(left + _PAD, y, highlight(line))


def _port(box: Place, place: Place, siblings: list[Place]) -> float:
    """Where the edge through `place` meets the box: as near as it can, in the siblings' order."""
    spacing = min(18, (box.width - 2 * _PAD) / len(siblings))
    before = sum(other.x < place.x for other in siblings)
    lowest = box.x - box.width / 2 + _PAD + (before + 0.5) * spacing
    highest = box.x + box.width / 2 - _PAD - (len(siblings) - before - 0.5) * spacing
    return min(max(place.x, lowest), highest)


def _edge(edge: Edge, route: Route) -> Iterator[str]:
    top, *between, bottom = route.places
    color = EDGE_COLORS[edge.kind]
    x = start_x = _port(top, between[0], top.below)
    start_y, y = top.y + top.height, top.row_bottom
    end_x = _port(bottom, between[-1], bottom.above)
    path = f"M{x:.1f} {start_y:.1f}V{y + (_ARROW if route.upwards else 0):.1f}"
    y += _ARROW if route.upwards else 0
    end_y = bottom.y - (0 if route.upwards else _ARROW)
    stops = [*((p.x, p.y, p.row_bottom) for p in between), (end_x, end_y, bottom.y)]
    for next_x, next_y, until in stops:
        middle = (y + next_y) / 2
        path += f"C{x:.1f} {middle:.1f} {next_x:.1f} {middle:.1f} {next_x:.1f} {next_y:.1f}"
        path += f"V{until:.1f}"
        x, y = next_x, until
    dashes = "5 3" if edge.kind == "region" else "none"
    yield svg.element(
        "path", d=path, fill="none", stroke=color, stroke_width=1.4, stroke_dasharray=dashes
    )
    tip_x, tip_y, back = (start_x, start_y, _ARROW) if route.upwards else (end_x, y, -_ARROW)
    yield svg.element("path", d=f"M{tip_x:.1f} {tip_y:.1f}l-4 {back}h8z", fill=color)
    if edge.label:
        label = between[0]
        left = label.x - label.width / 2
        yield svg.element("rect", x=left, y=label.y, width=label.width, height=_LINE, fill="#fff")
        yield svg.text(label.x, label.y + _LINE / 2, edge.label, fill=color, text_anchor="middle")


def _self_loop(edge: Edge, x: float, y: float) -> Iterator[str]:
    color = EDGE_COLORS[edge.kind]
    path = f"M{x:.1f} {y + 16:.1f}h{_LOOP - 9}a7 7 0 0 0 0 -14H{x + _ARROW:.1f}"
    yield svg.element("path", d=path, fill="none", stroke=color, stroke_width=1.4)
    yield svg.element("path", d=f"M{x:.1f} {y + 2:.1f}l{_ARROW} -4v8z", fill=color)
    yield svg.text(x + _LOOP + 4, y + 9, edge.label, fill=color)
