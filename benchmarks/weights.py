"""A file with 100 MB of weights: reading, printing, running and compiling, beside mlir-opt."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from timing import Row, print_table

import pcf_xdsl

WEIGHTS = np.random.default_rng(0).random(25_000_000, np.float32)
INDEX = 12_345_678


def program(as_resource: bool) -> str:
    digits, type = WEIGHTS.tobytes().hex().upper(), f"memref<{WEIGHTS.size}xf32>"
    value = "dense_resource<weights>" if as_resource else f'dense<"0x{digits}">'
    text = f"""memref.global "private" constant @weights : {type} = {value}
    func.func @main(%i: index) -> f32 {{
      %all = memref.get_global @weights : {type}
      %one = memref.load %all[%i] : {type}
      return %one : f32
    }}"""
    blobs = f'{{-# dialect_resources: {{ builtin: {{ weights: "0x04000000{digits}" }} }} #-}}'
    return text + blobs * as_resource


def timed(action: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return action(), time.perf_counter() - start


def measure(name: str, path: Path) -> Row:
    path.write_text(program(name == "dense_resource"))
    module, reading = timed(lambda: pcf_xdsl.parse_file(path))
    length, printing = timed(lambda: len(str(module)))
    interpreted, running = timed(lambda: pcf_xdsl.run(module, "main", INDEX))
    native, compiling = timed(lambda: pcf_xdsl.jit(module)(INDEX))
    assert interpreted == native == WEIGHTS[INDEX] and length > 2 * WEIGHTS.nbytes
    peer = ratio = "-"
    if tool := shutil.which("mlir-opt-22"):
        command = [tool, path, "-o", path.with_suffix(".out")]
        _, seconds = timed(lambda: subprocess.run(command, check=True, timeout=120))
        peer, ratio = f"{seconds:.1f}", f"{(reading + printing) / seconds:.2f}"
    ours = (f"{seconds:.1f}" for seconds in (reading, printing, running, compiling))
    return name, *ours, peer, ratio


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            ["Form", "Read (s)", "Print", "Run", "jit", "mlir-opt reads and prints", "Ratio"],
            (measure(name, Path(folder, "weights.mlir")) for name in ("dense", "dense_resource")),
        )
