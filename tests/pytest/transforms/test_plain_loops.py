"""The option loops=for, and the way from it to RISC-V."""

import re
import subprocess
import sys

import numpy as np
import pytest
from paths import ROOT
from pcf_programs import assert_gives, bump, count, lowered, program

import pcf_xdsl


@pytest.mark.parametrize("name", ["lower-pcf", "lower-structural-pcf"])
@pytest.mark.parametrize("scope", ["#pcf.sequential", "#pcf_ext.threads<3>"])
def test_loops_become_for_and_other_foralls_stay(name, scope):
    body = f"""pcf.generic scope({scope}) execute[%id: index, %n: index] {{
      pcf.loop scope({scope}) count(%c3, %c2) execute[%i: index, %j: index] {{
        %row = arith.muli %j, %c4 : index
        %at = arith.addi %row, %i : index
        {bump("%at")}
        pcf.return
      }}
      pcf.return
    }}
    scf.forall (%i) in (1) {{ {bump("%c7")} }}"""
    module = assert_gives(program(body), "11101111", f"{name}{{loops=for}}")
    assert (count(module, "scf.forall"), count(module, "scf.execute_region")) == (1, 0)


def test_folded_ids_need_no_affine_op():
    text = """func.func @f(%n: index, %out: memref<?xindex>) {
      pcf.loop scope(#iree_codegen.workgroup_scope<linearize>) count(%n) execute[%i: index] {
        memref.store %i, %out[%i] : memref<?xindex>
        pcf.return
      }
      return
    }"""
    module, out = lowered(text, "lower-pcf{loops=for}"), np.zeros(30, np.int64)
    pcf_xdsl.run(module, "f", 30, out, workers=(2, 3, 2))
    assert "affine" not in str(module) and out.tolist() == list(range(30))


def test_another_kind_of_loop_is_refused():
    with pytest.raises(ValueError, match="loops"):
        lowered(program(""), "lower-pcf{loops=while}")


# Calls axpy with a = 2, and exits with y[0] + y[7].
MAIN = """
.data
x: .word 1, 0, 0, 0, 0, 0, 0, 3
y: .word 4, 0, 0, 0, 0, 0, 0, 10
.text
.globl main
main:
    li a0, 2
    la a1, x
    la a2, y
    jal axpy
    la t0, y
    lw t1, 0(t0)
    lw t2, 28(t0)
    add a0, t1, t2
    li a7, 93
    ecall
"""


def test_the_documented_risc_v_code_runs(tmp_path):
    pytest.importorskip("riscemu")
    pages = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    command = re.search(r"(?m)^xdsl-opt examples/riscv_axpy.mlir(?:.*\\\n)*.*", pages)[0]
    assembly = subprocess.check_output(["bash", "-c", command], cwd=ROOT, text=True)
    # The emulator lacks this directive.
    (path := tmp_path / "axpy.s").write_text(re.sub(r"\.p2align.*", "", assembly) + MAIN)
    done = subprocess.run([sys.executable, "-m", "riscemu", path], capture_output=True, timeout=60)
    assert done.returncode == (2 * 1 + 4) + (2 * 3 + 10), done.stderr
