"""Control-flow graphs as Mermaid and as DOT."""

import re
from collections.abc import Sequence

from pcf_xdsl.formats.graphs.flow_graph import EDGE_COLORS, EdgeKind, FlowGraph

# Mermaid reads HTML, Markdown, math, icons and directives even in a quoted label.
_MERMAID_SYNTAX = re.compile(
    r"""
      [^\w %^@(),.:=?!+\[\]{}/-]  # any character that is not known to be plain
    | %(?=%)                      # a comment or a directive
    | :(?![ ])                    # an icon, a link or a style
    | (?<![^\W_])_                # emphasis
    | (?<=\])\(                   # a link or an image
    | (?<=direction)[ ]           # a statement, wherever it stands in the line
    """,
    re.VERBOSE,
)


def _mermaid_text(text: str) -> str:
    indent = len(text) - len(text.lstrip(" "))
    return "#160;" * indent + _MERMAID_SYNTAX.sub(lambda m: f"#{ord(m[0])};", text[indent:])


def to_mermaid(graphs: Sequence[FlowGraph]) -> str:
    lines = ["flowchart TD"]
    links: dict[EdgeKind, list[str]] = {kind: [] for kind in EDGE_COLORS}
    link_count = 0
    for number, graph in enumerate(graphs):
        lines += (f'  subgraph f{number}["{_mermaid_text(graph.name)}"]', "    direction TB")
        for index, node in enumerate(graph.nodes):
            rows = (f"<b>{_mermaid_text(node.title)}</b>", *map(_mermaid_text, node.lines))
            lines.append(f'    f{number}b{index}["{"<br/>".join(rows)}"]')
        for edge in graph.edges:
            arrow = "-.->" if edge.kind == "region" else "-->"
            label = f'|"{_mermaid_text(edge.label)}"|' if edge.label else ""
            lines.append(f"    f{number}b{edge.source} {arrow}{label} f{number}b{edge.target}")
            links[edge.kind].append(str(link_count))
            link_count += 1
        lines += ("  end", f"  style f{number} fill:none,stroke:#d0d7de")
    lines += (
        f"  linkStyle {','.join(indices)} stroke:{EDGE_COLORS[kind]}"
        for kind, indices in links.items()
        # Plain edges keep the colour of the theme, which may be dark.
        if indices and kind != "plain"
    )
    # Left to itself, Mermaid wraps each label to a narrow column.
    lines.append('%%{init: {"fontFamily": "monospace", "flowchart": {"wrappingWidth": 800}}}%%')
    return "\n".join(lines) + "\n"


def _dot_text(text: str) -> str:
    # Graphviz reads entities, and escapes such as \N, inside a quoted string.
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")


def to_dot(graphs: Sequence[FlowGraph]) -> str:
    font = 'fontname="monospace", fontsize=10'
    lines = ["digraph cfg {", f"  graph [{font}];", f"  edge [{font}];"]
    lines.append(f'  node [{font}, shape=box, style="rounded,filled", fillcolor="#f6f8fa"];')
    for number, graph in enumerate(graphs):
        lines += (f"  subgraph cluster_{number} {{", f'    label="{_dot_text(graph.name)}";')
        for index, node in enumerate(graph.nodes):
            rows = (node.title, *(f"  {line}" for line in node.lines))
            label = "".join(f"{_dot_text(row)}\\l" for row in rows)
            lines.append(f'    f{number}b{index} [label="{label}"];')
        for edge in graph.edges:
            color = EDGE_COLORS[edge.kind]
            style = ", style=dashed" if edge.kind == "region" else ""
            lines.append(
                f"    f{number}b{edge.source} -> f{number}b{edge.target} "
                f'[label="{_dot_text(edge.label)}", color="{color}", fontcolor="{color}"{style}];'
            )
        lines.append("  }")
    return "\n".join([*lines, "}\n"])
