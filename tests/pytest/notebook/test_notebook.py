"""The notebook views, the same graphs as Mermaid and DOT, and the example notebooks."""

import base64
import html
import json
import re
import subprocess
import sys
import zlib
from html.parser import HTMLParser
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import peers
import pytest
from driver import vulkan_device
from paths import ROOT
from random_scf import random_program
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl
from pcf_xdsl import notebook
from pcf_xdsl.cli import main
from pcf_xdsl.formats.graphs.flow_graph import flow_graphs
from pcf_xdsl.interpreter import Race

EXAMPLES = ROOT / "examples"
SVG = "{http://www.w3.org/2000/svg}"

HOSTILE = (
    '"]|<img src=x onerror=f()>&amp;`**b**` $$x$$ \\N\\ fa:fa-car %%{init:0}%% #35; _i_ [a](b)'
    " direction LR"
)
BRANCHES = """
func.func @f(%c: i1, %k: i32) -> i32 {
  cf.cond_br %c, ^pick, ^end(%k : i32)
^pick:
  cf.switch %k : i32, [default: ^pick, -5: ^end(%k : i32)]
^end(%r: i32):
  return %r : i32
^dead:
  cf.br ^pick
}
func.func private @declared()
"""
TILES = """
func.func @f(%out: memref<?x?xi8>, %across: index, %down: index, %step: index) {
  %tile = arith.constant dense<1> : vector<{height}x{width}xi8>
  %height = arith.constant {height} : index
  pcf.loop scope(#pcf_ext.threads<2, cyclic>) count(%across, %down) execute[%x: index, %y: index] {
    %row = arith.muli %y, %height : index
    %column = arith.muli %x, %step : index
    vector.transfer_write %tile, %out[%row, %column] : vector<{height}x{width}xi8>, memref<?x?xi8>
    pcf.return
  }
  return
}
"""


def hostile_module():
    name = "".join(f"\\{byte:02X}" for byte in HOSTILE.encode())
    op = r'"test.op"() {a = "</pre><b>\22\0A\00"} : () -> ()'
    return pcf_xdsl.parse(f'func.func @"{name}"() {{ {op}\n return }}')


def texts(svg):
    return ["".join(text.itertext()) for text in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def edges(module):
    (graph,) = flow_graphs(module, None, 0)
    return [
        (graph.nodes[e.source].title, e.label, graph.nodes[e.target].title) for e in graph.edges
    ]


def test_edges_say_when_they_are_taken_and_what_they_pass():
    entry, end = "entry(%c: i1, %k: i32)", "^end(%r: i32)"
    assert edges(pcf_xdsl.parse(BRANCHES)) == [
        (entry, "true", "^pick"),
        (entry, "false (%k)", end),
        ("^pick", "default", "^pick"),
        ("^pick", "case -5 (%k)", end),
        ("^dead", "", "^pick"),
    ]


def test_an_op_with_branches_inside_is_opened():
    module = pcf_xdsl.parse("""
    func.func @f(%c: i1) {
      pcf.generic scope(#pcf.sequential) execute[%i: index, %n: index] {
        pcf.br.cond_return %c ^work
      ^work:
        pcf.return
      }
      return
    }""")
    inside = "in pcf.generic(%i: index, %n: index)"
    assert set(edges(module)) == {
        ("entry(%c: i1)", "", inside),
        (inside, "false", "^work in pcf.generic"),
        (inside, "true", "after pcf.generic"),
        ("^work in pcf.generic", "", "after pcf.generic"),
    }


def test_a_return_inside_a_selection_does_not_lead_past_it():
    found = edges(pcf_xdsl.parse_file(EXAMPLES / "shader.mlir"))
    assert sum(target.startswith("after spirv.mlir.selection") for *_, target in found) == 2
    assert sum(label == "true" for _, label, _ in found) == 3


@pytest.mark.parametrize("seed", range(4))
def test_no_two_blocks_overlap_and_all_are_in_the_picture(seed):
    module = pcf_xdsl.lower(pcf_xdsl.parse(random_program(seed, depth=2)), "lower-scf-to-cf")
    root = ElementTree.fromstring(notebook.cfg(module, "main").svg)
    boxes = [
        [float(rect.get(key)) for key in ("x", "y", "width", "height")]
        for rect in root.iter(f"{SVG}rect")
        if rect.get("stroke")
    ]
    assert len(boxes) == len(flow_graphs(module, "main", 0)[0].nodes)
    assert all(-0.2 <= x <= float(root.get("width")) - width for x, _, width, _ in boxes)
    for (x, y, w, h), (u, v, s, t) in combinations(boxes, 2):
        assert x + w <= u or u + s <= x or y + h <= v or v + t <= y


def test_a_long_block_keeps_its_first_and_last_lines():
    module = pcf_xdsl.parse("func.func @f() {\n" + '"test.op"() : () -> ()\n' * 9 + "return }")
    op = '"test.op"() : () -> ()'
    shown = texts(notebook.cfg(module, max_lines=4).svg)
    assert shown == ["@f", "entry", op, "... 7 more lines", op, "func.return"]


def test_what_cannot_be_drawn():
    with pytest.raises(DiagnosticException, match="no function @declared to draw; try @f"):
        notebook.cfg(pcf_xdsl.parse(BRANCHES), "declared")
    chain = "".join(f"cf.br ^b{i}\n^b{i}:\n" for i in range(300))
    with pytest.raises(ValueError, match="301 blocks"):
        notebook.cfg(pcf_xdsl.parse(f"func.func @f() {{\n{chain} return }}"))


@pytest.mark.parametrize("form", ["mermaid", "dot"])
def test_the_target_prints_the_same_graph(tmp_path, capsys, form):
    (tmp_path / "f.mlir").write_text(BRANCHES)
    assert main([str(tmp_path / "f.mlir"), "-t", f"pcf-cfg{{format={form}}}"]) == 0
    printed = capsys.readouterr().out
    assert printed == getattr(notebook.cfg(pcf_xdsl.parse(BRANCHES)), form)
    assert len(re.findall(r"f0b\d -+>", printed)) == 5


def test_hostile_names_stay_text_in_svg():
    assert f"@{HOSTILE}" in texts(notebook.cfg(hostile_module()).svg)


def test_hostile_names_stay_text_in_graphviz():
    drawn = peers.tool("dot", "-Tsvg", stdin=notebook.cfg(hostile_module()).dot)
    assert f"@{HOSTILE}" in texts(drawn)


def test_hostile_names_are_entities_in_mermaid():
    mermaid = notebook.cfg(hostile_module()).mermaid
    label = re.search(r'subgraph f0\["(.*)"\]', mermaid)[1]
    assert html.unescape(label.replace("#", "&#")) == f"@{HOSTILE}"
    assert not re.search(r'["<>`*$&|\\]|%%|fa:|\]\(| _|direction ', label)


class Page(HTMLParser):
    def __init__(self, view):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(view._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_a_listing_is_the_text_and_nothing_else():
    module = hostile_module()
    page = Page(notebook.show(module))
    assert page.text == f"{module!s}\n"
    assert page.tags == {"div", "pre", "span"}
    assert "img" not in Page(notebook.steps(module, "cse")).tags


def test_steps_keep_each_module_and_what_changed():
    module = pcf_xdsl.parse_file(EXAMPLES / "collatz.mlir")
    given, lowered, checked = steps = notebook.steps(module, "lower-scf-to-cf,verify-cfg")
    assert [step.name for step in steps] == ["input", "lower-scf-to-cf", "verify-cfg"]
    assert given.text == str(given.module) == str(module)
    assert lowered.text == str(pcf_xdsl.lower(module, "lower-scf-to-cf"))
    assert lowered.op_changes["scf.while"] == -1
    assert re.search(r"(?m)^- .*scf\.while", lowered.diff)
    assert re.search(r"(?m)^\+ .*cf\.cond_br", lowered.diff)
    assert not re.search(r"(?m)^[+-] .*arith\.muli", lowered.diff)
    assert (checked.diff, checked.op_changes) == ("", {})
    assert "no change" in Page(steps).text


def tiled(shape, tile, counts, step):
    text = TILES.replace("{height}", str(tile[0])).replace("{width}", str(tile[1]))
    try:
        return pcf_xdsl.run(
            pcf_xdsl.parse(text), "f", np.zeros(shape, "i1"), *counts, step, trace=True
        )
    except Race as race:
        return race


def test_a_worker_map_marks_writers_races_and_gaps():
    picture = notebook.worker_map(tiled((2, 7), (2, 3), (2, 1), 2))
    assert repr(picture).split("\n") == [
        "%out (2 x 7): which worker of #pcf_ext.threads wrote each element last",
        "worker 0: 4 elements",
        "worker 1: 4 elements",
        "race: 2 elements",
        "not written: 4 elements",
    ]
    cells, *legend = ElementTree.fromstring(picture.svg).findall(f"{SVG}g")
    first, second, race, gap = (swatch[0].get("fill") for swatch in legend)
    assert len({first, second, race, gap}) == 4
    fills = [rect.get("fill") for rect in cells.iter(f"{SVG}rect")]
    assert fills == [first, first, race, second, second, gap, gap] * 2


def test_a_large_map_is_a_small_bitmap_that_hides_no_race():
    svg = notebook.worker_map(tiled((1500, 2000), (1500, 1001), (2, 1), 1000)).svg
    assert len(svg) < 50_000
    png = base64.b64decode(re.search(r"base64,([^\"]+)", svg)[1])
    height = int.from_bytes(png[20:24])
    rows = np.frombuffer(zlib.decompress(png[41:-16]), np.uint8).reshape(height, -1)
    colors, counts = np.unique(rows[:, 1:].reshape(-1, 3), axis=0, return_counts=True)
    assert len(colors) == 3
    assert counts.min() == height


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (70,), (2, 3, 4), (9000,), (1, 9000)])
def test_a_map_of_any_shape(shape):
    memref = f"memref<{''.join(f'{n}x' for n in shape)}f32>"
    module = pcf_xdsl.parse(f"func.func @f(%a: {memref}) {{ return }}")
    trace = pcf_xdsl.run(module, "f", np.zeros(shape, "f4"), trace=True)
    size = int(np.prod(shape))
    shown = "\n".join(texts(notebook.worker_map(trace).svg))
    assert (f"not written: {size:,} element" if size else "empty") in shown


def test_choosing_a_buffer():
    module = pcf_xdsl.parse_file(EXAMPLES / "saxpy.mlir")
    trace = pcf_xdsl.run(module, "saxpy", 2.0, *np.ones((2, 5), "f4"), trace=True)
    names = [repr(notebook.worker_map(trace, which))[:2] for which in (None, "x", "%x", 1)]
    assert names == ["%y", "%x", "%x", "%y"]
    with pytest.raises(ValueError, match="it has %x, %y"):
        notebook.worker_map(trace, "z")
    with pytest.raises(TypeError, match="trace=True"):
        notebook.worker_map(None)


def test_marimo_displays_every_view():
    marimo = pytest.importorskip("marimo")
    module = pcf_xdsl.parse(BRANCHES)
    steps = notebook.steps(module, "cse")
    for view in (steps, steps[1], notebook.show(module)):
        assert view._repr_html_() in marimo.as_html(view).text
    assert "<svg" in marimo.as_html(notebook.cfg(module)).text


def outputs_of(path):
    """What each cell prints and displays. Of tile sizes and devices' names, only that it does."""
    found = []
    for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
        keep = bool if "varies-by-machine" in cell["metadata"].get("tags", ()) else "".join
        outputs = cell.get("outputs", ())
        # Jupyter may cut printed text anywhere. Warnings are about the machine, too.
        printed = [line for out in outputs if out.get("name") == "stdout" for line in out["text"]]
        shown = [{k: keep(v) for k, v in out["data"].items()} for out in outputs if "data" in out]
        found.append((keep(printed), shown))
    return found


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.ipynb")), ids=lambda path: path.name)
def test_a_notebook_is_stored_with_what_it_shows_today(path, tmp_path):
    for package in ("nbclient", "ipykernel", "llvmlite"):
        pytest.importorskip(package)
    if path.name == "gpu.ipynb":
        vulkan_device()
    command = ["jupyter-execute", "--output", tmp_path / "run", path]
    done = subprocess.run(command, text=True, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert '"stderr"' not in path.read_text(encoding="utf-8"), "delete the stored warnings"
    stored = outputs_of(path)
    assert any(shown for _, shown in stored)
    assert stored == outputs_of(tmp_path / "run.ipynb"), f"run `jupyter execute --inplace {path}`"


def test_the_manual_shows_the_worker_map_of_the_tour():
    shown = [data for _, cell in outputs_of(EXAMPLES / "tour.ipynb") for data in cell]
    pictures = [data["image/svg+xml"] for data in shown if "image/svg+xml" in data]
    assert len(pictures) == 3
    saved = EXAMPLES.parent / "docs/images/worker-map.svg"
    assert pictures[0] == saved.read_text(), "save the tour's first worker map over the manual's"


@pytest.mark.parametrize(
    ("name", "pipeline"),
    [
        ("shader.mlir", ()),
        ("shader.spv", ()),
        ("reduction.mlir", "lower-pcf,lower-scf-to-cf"),
        ("stream_compaction.mlir", "lower-pcf,lower-scf-to-cf"),
    ],
)
def test_no_two_blocks_of_a_function_have_one_title(name, pipeline):
    for graph in flow_graphs(
        pcf_xdsl.lower(pcf_xdsl.parse_file(EXAMPLES / name), pipeline), None, 0
    ):
        titles = [node.title.partition("(")[0] for node in graph.nodes]
        assert len(set(titles)) == len(titles), titles


def test_the_shader_notebook_runs_in_marimo():
    for package in ("marimo", "llvmlite"):
        pytest.importorskip(package)
    command = [sys.executable, EXAMPLES / "shader_to_llvm.py"]
    done = subprocess.run(command, text=True, capture_output=True, timeout=300)
    assert done.stdout.endswith(" 111]\n"), done.stderr
