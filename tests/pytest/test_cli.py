"""`pcf-opt` and the `-t` targets."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from paths import ROOT
from xdsl.xdsl_opt_main import xDSLOptMain

import pcf_xdsl
from pcf_xdsl.cli import main
from pcf_xdsl.registry import PASSES

EXAMPLES = ROOT / "examples"
GOOD = "func.func @main() -> i8 {\n  %c = arith.constant -3 : i8\n  return %c : i8\n}\n"
UNPARSABLE = GOOD.replace("%c : i8", "%c i8")
INVALID = GOOD.replace("-> i8", "-> i64")
# xDSL verifies no visibility, and its printer asserts on this one.
UNPRINTABLE = """
"llvm.func"() <{sym_name = "f", function_type = !llvm.func<void ()>, CConv = #llvm.cconv<ccc>,
  linkage = #llvm.linkage<"external">, visibility_ = -1 : i64}> ({}) : () -> ()"""


@pytest.fixture
def opt(tmp_path, monkeypatch, capsys):
    """Runs pcf-opt on a text saved as in.mlir, and returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(text, *flags):
        Path("in.mlir").write_text(text)
        return main(["in.mlir", *flags]), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--print-op-generic", "--print-no-properties"],
        ["-p", "cse,lower-scf-to-cf,dce", "--print-between-passes"],
        ["--split-input-file", "-f", "mlir", "--allow-unregistered-dialect"],
    ],
)
def test_it_prints_what_xdsl_opt_prints(opt, capsys, flags):
    text = (EXAMPLES / "collatz.mlir").read_text() + "// -----\n" + GOOD.replace("main", "other")
    ours = opt(text, *flags)
    xDSLOptMain(args=["in.mlir", *flags]).run()
    assert ours == (0, capsys.readouterr().out, "")


@pytest.mark.parametrize(
    ("text", "flags", "start"),
    [
        (UNPARSABLE, [], "in.mlir:3:13: error: "),
        (INVALID, [], "in.mlir:3:3: error: 'func.return' does not verify"),
        (GOOD, ["--no-implicit-module"], "in.mlir:1:1: error: "),
        (GOOD + "// -----\n\n" + INVALID, ["--split-input-file"], "in.mlir:9:3: error: "),
        (GOOD + "// -----\n\n" + UNPARSABLE, ["--split-input-file"], "in.mlir:9:13: error: "),
        (GOOD, ["-p", "cse,nothing"], "<pass>:1:5: error: unknown pass"),
        (GOOD, ["-t", "pcf-cfg{format=png}"], "<target>:1:1: error: bad options"),
        (GOOD, ["-t", "pcf-cfg{"], "<option>:1:9: error: "),
        (UNPRINTABLE, [], "in.mlir:2:1: error: target 'mlir' failed on 'llvm.func'"),
        (
            "%z = arith.constant 0 : index\npcf.generic sync true scope(#pcf.sequential) "
            "execute[%i: index, %n: index] { pcf.return }",
            ["-p", "lower-structural-pcf"],
            "in.mlir:2:1: error: 'pcf.generic'",
        ),
    ],
)
def test_an_error_has_a_line_and_a_caret_and_spares_the_output(opt, text, flags, start):
    status, _, errors = opt(text, *flags, "-o", "in.mlir")
    assert status == 1
    assert errors.startswith(start)
    assert [line.strip() for line in errors.splitlines()][2:] == ["^"]
    assert Path("in.mlir").read_text() == text
    assert os.listdir() == ["in.mlir"]


@pytest.mark.parametrize(
    ("text", "flag"), [(UNPARSABLE, "--parsing-diagnostics"), (INVALID, "--verify-diagnostics")]
)
def test_expected_errors_are_printed_and_spare_the_output(opt, text, flag):
    status, output, _ = opt(text, flag, "-o", "in.mlir")
    assert status == 0
    assert output.startswith("in.mlir:3:")
    assert Path("in.mlir").read_text() == text


def test_times_and_locations(opt):
    _, output, _ = opt(GOOD, "-p", "cse", "--time-passes", "--print-debuginfo")
    assert output.startswith("Pass cse took ")
    assert 'arith.constant -3 : i8 loc("in.mlir":2:3)' in output


def test_the_output_may_be_the_input_and_keeps_its_mode_and_links(opt):
    Path("in.mlir").touch(0o640)
    Path("link.mlir").symlink_to("in.mlir")
    assert opt(GOOD, "-o", "link.mlir") == (0, "", "")
    assert Path("link.mlir").is_symlink()
    assert Path("in.mlir").read_text().startswith("builtin.module")
    assert Path("in.mlir").stat().st_mode & 0o777 == 0o640


def test_files_that_cannot_be_used(opt, capsys):
    assert opt(GOOD, "-o", "no/out.mlir")[::2] == (
        1,
        "no/out.mlir: error: cannot write the file: No such file or directory\n",
    )
    Path("wide.mlir").write_text(GOOD, encoding="utf-16")
    for name, cause in (("no.mlir", "No such file"), (".", "directory"), ("wide.mlir", "UTF-8")):
        assert main([name]) == 1
        errors = capsys.readouterr().err
        assert errors.startswith(f"{name}:")
        assert cause in errors


def test_any_file_name_is_read_as_mlir(opt, capsys):
    Path("in.txt").write_bytes(("\ufeff" + GOOD).replace("\n", "\r\n").encode())
    assert main(["in.txt", "-t", "pcf-run"]) == 0
    assert capsys.readouterr().out == "-3\n"


def test_the_installed_command_appends_to_a_redirected_stdout(tmp_path):
    log = tmp_path / "log"
    log.write_text("before\n")
    with log.open("a") as stream:
        command = ["pcf-opt", "-", "--disable-verify", "-o", "/dev/stdout"]
        subprocess.run(command, input=INVALID, text=True, stdout=stream, check=True)
    assert log.read_text().startswith("before\nbuiltin.module")


@pytest.mark.parametrize("target", ["pcf-run", "pcf-jit"])
def test_a_call_prints_each_result_on_a_line(opt, target):
    if target == "pcf-jit":
        pytest.importorskip("llvmlite")
    text = """
    func.func @f(%a: i64, %x: f64) -> (i64, f64, i1, vector<2xi32>) {
      %t = arith.constant true
      %v = arith.constant dense<[1, -2]> : vector<2xi32>
      return %a, %x, %t, %v : i64, f64, i1, vector<2xi32>
    }
    func.func @main() { return }
    """
    assert opt(text, "-t", target + "{symbol=f args=-7,2.5}") == (0, "-7\n2.5\n1\n[1, -2]\n", "")
    assert opt(text, "-t", target + "{symbol=f args=0,1e-3}")[1].startswith("0\n0.001\n")
    assert opt(text, "-t", target) == (0, "", "")
    for options in ("{symbol=f}", "{symbol=g}", "{symbol=f args=0,many}"):
        status, _, errors = opt(text, "-t", target + options)
        assert status == 1
        assert "error: " in errors
        assert "Error" not in errors


COUNT_WORKERS = """
func.func @main() -> index {
  %out = memref.alloca() : memref<index>
  %zero = arith.constant 0 : index
  pcf.generic sync true scope(#pcf_ext.gpu_thread) execute[%id: index, %count: index] {
    %first = arith.cmpi eq, %id, %zero : index
    scf.if %first { memref.store %count, %out[] : memref<index> }
    pcf.return
  }
  %seen = memref.load %out[] : memref<index>
  return %seen : index
}
"""


def test_the_options_of_pcf_run(opt):
    assert opt(COUNT_WORKERS, "-t", "pcf-run{workers=5 seed=3}")[1] == "5\n"
    assert opt(COUNT_WORKERS, "-t", 'pcf-run{workers="gpu_thread=3x2","threads=9"}')[1] == "6\n"
    assert "gpu_thread=8x4" in opt(COUNT_WORKERS, "-t", "pcf-run{workers=many}")[2]
    assert (
        "step limit"
        in opt((EXAMPLES / "collatz.mlir").read_text(), "-t", "pcf-run{max-steps=9}")[2]
    )


def test_pcf_llvm(opt):
    pytest.importorskip("llvmlite")
    assert "ret i8" in opt(GOOD, "-p", "lower-to-llvm", "-t", "pcf-llvm")[1]
    assert "ret i8" in opt(GOOD, "-t", "pcf-llvm")[1]


def test_it_lists_the_passes_with_their_options(capsys):
    assert main(["--list-passes", "--list-targets"]) == 0
    out = capsys.readouterr().out
    entries = dict(re.findall(r"(?m)^(\S+)\n((?:    .*\n)+)", out))
    assert entries.keys() >= {*PASSES, "pcf-run"} and "dce" not in entries
    assert "\n    stack-limit=65536\n        The bytes" in entries["pcf-bufferize"]
    assert "\n    remarks=false\n" in entries["pcf-bufferize"]
    assert "\n    sizes (optional)\n" in entries["pcf-tile"]


def test_it_prints_its_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out.startswith(f"pcf-opt {pcf_xdsl.__version__}, built from xdsl")
