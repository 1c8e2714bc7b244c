"""Installing the package harms no other plugin, and no user of another release of xDSL."""

import re
import sys
import tomllib
from io import StringIO

import pytest
from commands import execute, output_of
from modules import MODULES
from paths import ROOT
from xdsl.context import Context
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.transforms.linalg_generalize_named_ops import LinalgGeneralizeNamedOpsPass
from xdsl.utils.exceptions import ParseError, VerifyException

import pcf_xdsl
from pcf_xdsl.support.xdsl_versions import NEWEST, OLDEST

SAXPY = ROOT / "examples" / "saxpy.mlir"
PLUGIN = """
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition
from xdsl.passes import ModulePass
from xdsl.universe import Universe
{preamble}

def dialect(name):
    op = irdl_op_definition(type("Mine", (IRDLOperation,), dict(name=name + ".mine")))
    return lambda: Dialect(name, [op])

class Mine(ModulePass):
    name = "{a_pass}"

    def apply(self, ctx, op):
        print("their", self.name)

UNIVERSE = Universe(
    all_dialects=dict((name, dialect(name)) for name in {dialects}),
    all_passes={{Mine.name: lambda: Mine}},
)
UNIVERSE.all_frontends = dict.fromkeys({frontends}, lambda stream: print("their frontend"))
"""
BESIDE = """
import sys, pcf_xdsl
from xdsl.context import Context
from xdsl.xdsl_opt_main import xDSLOptMain
from pcf_xdsl.cli import main
from pcf_xdsl.registry import DIALECTS
from pcf_xdsl.support.xdsl_versions import has_frontends

saxpy, shader = sys.argv[1:]
borrowed = sorted(DIALECTS.keys() - {"pcf", "pcf_ext"})
open("theirs.mlir", "w").write("".join(f'"{name}.mine"() : () -> ()\\n' for name in borrowed))
xDSLOptMain(args=["theirs.mlir", "-p", "verify-cfg,pcf-tile"]).run()
xDSLOptMain(args=[saxpy, "-p", "lower-pcf,lower-scf-to-cf,lower-to-llvm"]).run()
assert pcf_xdsl.run(pcf_xdsl.parse(
    "func.func @main() -> i32 { %0 = arith.constant 7 : i32 return %0 : i32 }")) == 7
assert pcf_xdsl.to_spirv(pcf_xdsl.parse_file(shader))
assert main([shader]) == 0 if has_frontends() else not print("their frontend")

pcf_xdsl.register(ctx := Context())
assert set(ctx.registered_dialect_names).isdisjoint(borrowed)
try:
    pcf_xdsl.parse('"hal.mine"() {a = #hal.unknown<1>} : () -> ()')
except Exception as error:
    print(error)
"""


def install(site, name, version="1", entry_point=None):
    (info := site / f"{name}-{version}.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    (info / "entry_points.txt").write_text(f"[xdsl.universe]\n{name} = {entry_point}\n")


@pytest.mark.parametrize("order", ["loaded before us", "loaded after us", "imports us"])
def test_a_plugin_keeps_the_names_that_we_borrow(order, tmp_path):
    from pcf_xdsl.registry import DIALECTS

    borrowed = sorted(DIALECTS.keys() - {"pcf", "pcf_ext"})
    preamble = "from pcf_xdsl.universe import UNIVERSE as OURS; OURS.all_passes"
    for name, dialects, a_pass, frontends in (
        ("aaa", borrowed[::2], "verify-cfg", ["spv"]),
        ("zzz", borrowed[1::2], "pcf-tile", []),
    ):
        text = PLUGIN.format(
            preamble=preamble * (order == "imports us"),
            dialects=dialects,
            a_pass=a_pass,
            frontends=frontends,
        )
        (tmp_path / f"{name}.py").write_text(text)
        install(tmp_path, name, entry_point=f"{name}:UNIVERSE")
    # Plugins load in the order of the path.
    place = "len(sys.path)" if order == "loaded after us" else "0"
    script = f"import sys; sys.path.insert({place}, {str(tmp_path)!r}){BESIDE}"
    shader = ROOT / "examples" / "shader.spv"
    out = output_of(sys.executable, "-P", "-c", script, SAXPY, shader, cwd=tmp_path)
    assert "their verify-cfg\ntheir pcf-tile" in out and "their frontend" in out
    assert all(f'"{name}.mine"' in out for name in borrowed) and "llvm.func" in out
    assert "'hal.unknown' is not registered" in out


ELSEWHERE = """
import sys, warnings, xdsl
xdsl.__version__ = sys.argv[1]
from xdsl.universe import XDSL_UNIVERSE, Universe
from xdsl.xdsl_opt_main import xDSLOptMain
before = repr(vars(XDSL_UNIVERSE))
open("stock.mlir", "w").write('"util.op"() : () -> ()  %0 = arith.constant 1 : i32')
stock = ["stock.mlir", "--allow-unregistered-dialect"]
xDSLOptMain(args=[*stock, "-p", "dce"]).run()
assert repr(vars(XDSL_UNIVERSE)) == before
everything = Universe.get_multiverse()
assert everything.all_passes["lower-pcf"]().name == "lower-pcf"

import pcf_xdsl
from pcf_xdsl.__main__ import main
from pcf_xdsl.registry import register
for use in (
    lambda: xDSLOptMain(args=[sys.argv[2], "-p", "lower-pcf{loops=for}"]).run(),
    lambda: xDSLOptMain(args=[*stock, "-t", "pcf-run{symbol=f}"]).run(),
    lambda: pcf_xdsl.parse,
    lambda: register(None),
    lambda: __import__("pcf_xdsl.notebook"),
):
    try:
        use()
    except ImportError as error:
        print(error, file=sys.stderr)
everything.all_dialects["pcf"]()
assert main() == 1
"""


@pytest.mark.parametrize("version", ["0.72.3", "0.76.0.dev1"])
def test_with_another_xdsl_we_wrap_nothing_and_say_why(version, tmp_path):
    done = execute(sys.executable, "-c", ELSEWHERE, version, SAXPY, cwd=tmp_path)
    errors = done.stderr.decode()
    assert done.returncode == 0 and b'"util.op"' in done.stdout, errors
    assert errors.count(f"needs xDSL 0.73 to 0.75, but {version} is installed") == 7


def test_pip_is_told_the_same_releases():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert f"xdsl>=0.{OLDEST[1]},<0.{NEWEST[1] + 1}" in project["dependencies"]
    assert f'"xdsl~=0.{OLDEST[1]}.0"' in (ROOT / ".ci" / "run").read_text()


def test_no_module_uses_a_form_that_only_the_newest_release_takes():
    """Most of these fail on the older ones only when a rare op is read, printed or lowered."""
    forms = (
        r"\.parse_(?:optional_)?operand\(",
        r"print_symbol_name\([\w.]*sym_name\)",
        r"(?:llvm|func)\.CallOp\(\s*[\w.]*sym_name,",
    )
    found = {name: re.findall("|".join(forms), path.read_text()) for name, path in MODULES.items()}
    assert {name: uses for name, uses in found.items() if uses} == {}


def read_as_xdsl_opt_does(text):
    pcf_xdsl.register(ctx := Context())
    (module := Parser(ctx, text).parse_module()).verify()
    return module


POOLING = """func.func @f(%x: memref<1x1x2x2xf32>, %w: memref<2x2xf32>, %y: memref<1x1x1x1xf32>) {
  linalg.pooling_nchw_max {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>}
    ins(%x, %w : memref<1x1x2x2xf32>, memref<2x2xf32>) outs(%y : memref<1x1x1x1xf32>)
  return
}"""


def maximum_of(module):
    import numpy as np

    x, y = np.array([[[[1, 9], [3, 2]]]], np.float32), np.zeros((1, 1, 1, 1), np.float32)
    pcf_xdsl.run(module, "f", x, np.full((2, 2), 5, np.float32), y)
    return y.item()


def test_xdsls_wrong_pooling_body_reaches_only_its_own_passes_and_with_a_warning():
    module = read_as_xdsl_opt_does(POOLING)
    assert maximum_of(module) == maximum_of(pcf_xdsl.lower(module, "lower-linalg-to-loops")) == 9
    Printer(generic := StringIO(), print_generic_format=True).print_op(module)
    assert re.search(r"\((%\d+): f32, %\d+: f32, (%\d+): f32\):\n.*\(\2, \1\)", generic.getvalue())
    assert maximum_of(pcf_xdsl.lower(pcf_xdsl.parse(POOLING), "linalg-generalize-named-ops")) == 9
    with pytest.warns(UserWarning, match="wrong body.*pcf-opt"):
        LinalgGeneralizeNamedOpsPass().apply(Context(), module)
    # When this fails, xDSL has mended its body, and extensions/linalg/pooling.py can go.
    assert maximum_of(module) == 5


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%v = llvm.load %p atomic often : !llvm.ptr -> i32", "unknown atomic ordering 'often'"),
        (
            "scf.while (%a = %p) : (!llvm.ptr) -> () { cf.br ^next ^next: scf.condition(%c) } "
            "do { scf.yield %p : !llvm.ptr }",
            "expected a single block, but got 2",
        ),
    ],
)
def test_what_xdsl_refuses_gets_its_message(body, message):
    with pytest.raises((ParseError, VerifyException), match=message):
        read_as_xdsl_opt_does(f"func.func @f(%p: !llvm.ptr, %c: i1) {{ {body} return }}")
