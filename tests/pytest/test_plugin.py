"""How the package gets into xdsl-opt, and into a Context of the user's own."""

import sys

import pytest
from commands import execute, output_of
from paths import ROOT
from xdsl.context import Context
from xdsl.dialects import get_all_dialects, scf
from xdsl.dialects.builtin import Builtin
from xdsl.parser import Parser

import pcf_xdsl

HELLO = ROOT / "examples" / "hello.mlir"
FORALL = """func.func @f(%m: memref<4xi1, #gpu.address_space<workgroup>>) {
  scf.forall (%i) in (4) {}
  pcf.generic scope(#pcf.sequential) execute[] { pcf.return }
  return
}"""


@pytest.mark.parametrize("before", ["nothing", "registered", "loaded", "registered by us"])
def test_register_extends_any_context(before):
    ctx = Context()
    if before == "registered":
        for name, factory in get_all_dialects().items():
            ctx.register_dialect(name, factory)
    elif before == "loaded":
        ctx.load_dialect(Builtin)
        ctx.load_dialect(scf.Scf)
        ctx.load_dialect(get_all_dialects()["gpu"]())
    elif before == "registered by us":
        pcf_xdsl.register(ctx)
        ctx.get_dialect("scf")
    pcf_xdsl.register(ctx)
    module = Parser(ctx, FORALL).parse_module()
    module.verify()
    assert {"scf.forall", "pcf.generic"} <= {op.name for op in module.walk()}
    assert "scf.forall" not in [op.name for op in scf.Scf.operations]


def test_starting_xdsl_opt_imports_no_dialect_or_pass_of_ours():
    script = """import sys; from xdsl.xdsl_opt_main import xDSLOptMain; xDSLOptMain(args=[])
print(*sorted(m for m in sys.modules if m.startswith(("pcf_xdsl", "numpy", "llvmlite"))))"""
    imported = output_of(sys.executable, "-c", script).split()
    light = "", ".registry", ".support", ".support.version", ".support.xdsl_versions", ".universe"
    assert imported == [f"pcf_xdsl{name}" for name in light]


def test_reading_a_file_imports_no_more_of_xdsl_than_without_us(tmp_path):
    (empty := tmp_path / "empty.mlir").write_text("builtin.module {}")
    script = """import sys; from xdsl.xdsl_opt_main import xDSLOptMain; xDSLOptMain().run()
print(*(m for m in sys.modules if m.startswith(("xdsl", "numpy", "difflib"))))"""
    unwrapped = "import os; os.environ['PCF_XDSL_NO_EXTENSIONS'] = '1'; "
    with_us, without = (
        set(output_of(sys.executable, "-c", start + script, str(empty)).split())
        for start in ("", unwrapped)
    )
    assert with_us <= without


@pytest.mark.parametrize(
    ("value", "works"),
    [("1", False), ("True", False), ("scf,cf", False), ("tensor", True), ("0", True)],
)
def test_the_environment_turns_extensions_off(value, works):
    done = execute("xdsl-opt", stdin=FORALL.encode(), PCF_XDSL_NO_EXTENSIONS=value)
    assert (done.returncode == 0) is works
    assert works or b"is not registered" in done.stderr


def test_a_word_that_turns_nothing_off_gets_a_warning():
    done = execute("xdsl-opt", stdin=FORALL.encode(), PCF_XDSL_NO_EXTENSIONS="sfc")
    assert done.returncode == 0 and b"PCF_XDSL_NO_EXTENSIONS: sfc is ignored" in done.stderr


def test_a_byte_order_mark_and_crlf_change_nothing():
    clean = HELLO.read_bytes()
    saved = b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n")
    command = "xdsl-opt", "-p", "lower-structural-pcf"
    assert output_of(*command, stdin=saved) == output_of(*command, stdin=clean)
