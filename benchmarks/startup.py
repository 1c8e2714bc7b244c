"""How long xdsl-opt takes from start to finish, with and without this package's entry point."""

import compileall
import subprocess
import sys
from functools import partial

from timing import Row, best_seconds, print_table

import pcf_xdsl

# Both sides filter the entry points, so they differ only in whether ours is kept.
DRIVER = """
import importlib.metadata as metadata, sys
found, hidden = metadata.entry_points, sys.argv.pop(1)
metadata.entry_points = lambda **query: [e for e in found(**query) if e.name != hidden]
from xdsl.tools.xdsl_opt import main
main()
"""
FUNCTION = """func.func @f(%n: index, %m: memref<?xindex>) {
  %one = arith.constant 1 : index
  scf.for %i = %one to %n step %one {
    memref.store %i, %m[%i] : memref<?xindex>
  }
  func.return
}"""
CASES = {
    "`--version`": (["--version"], ""),
    "An empty module": ([], "builtin.module {}"),
    "A function that uses arith, scf and memref": ([], FUNCTION),
}


def row(title: str, flags: list[str], text: str) -> Row:
    def start(hidden: str) -> None:
        command = [sys.executable, "-c", DRIVER, hidden, *flags]
        subprocess.run(command, input=text, text=True, capture_output=True, check=True)

    # By turns, so that a slow spell of the machine hits both.
    samples = [
        [best_seconds(partial(start, hidden), repeats=1) for hidden in ("pcf_xdsl", "")]
        for _ in range(40)
    ]
    without, with_us = map(min, zip(*samples, strict=True))
    return title, f"{without * 1e3:.0f}", f"{with_us * 1e3:.0f}", f"{with_us / without:.2f}"


if __name__ == "__main__":
    # As pip does on installing, and has done for xDSL.
    compileall.compile_dir(pcf_xdsl.__path__[0], quiet=1)
    print_table(
        ["Input", "Without (ms)", "With (ms)", "Ratio"],
        (row(title, *case) for title, case in CASES.items()),
    )
