"""Many functions and calls at each step, and `lower-pcf` beside the released commit."""

import io
import os
import subprocess
import sys
import tarfile
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import Row, best_seconds, print_table

import pcf_xdsl

RELEASED = "8c7752b"
SIZES = 100, 1_000
HERE = Path(__file__).resolve().parent

FUNCTION = """
func.func private @f{0}(%x: index) -> index {{
  %cell = pcf.generic scope(#pcf.sequential) execute(%ref)[] : (!ref) -> (memref<1xindex>) {{
    %next = func.call @increment(%x) : (index) -> index
    %lanes = vector.broadcast %next : index to vector<1xindex>
    pcf.write_slice %lanes into %ref[0] [1] [1] : vector<1xindex> into !ref
    pcf.return
  }}
  %c0 = arith.constant 0 : index
  %y = memref.load %cell[%c0] : memref<1xindex>
  return %y : index
}}"""
CALL = "%x{1} = func.call @f{0}(%x{0}) : (index) -> index\n"

# Prints the time of the pass on 500 loops, and the ops that it makes of three.
TIME_LOWER_PCF = """
from functools import partial
from pcf_passes import CASES, PASSES, Context, best_seconds, pcf_xdsl, repeated
ctx = Context()
pcf_xdsl.register(ctx)
apply, make = partial(PASSES["lower-pcf"]()().apply, ctx), partial(repeated, CASES["lower-pcf"][0])
apply(small := make(3))
print(best_seconds(apply, partial(make, 500), repeats=2), *sorted(op.name for op in small.walk()))
"""


def program(count: int) -> str:
    """`@main` calls each of `count` functions, which call one more at the end of the module."""
    functions = "".join(map(FUNCTION.format, range(count)))
    calls = "".join(CALL.format(number, number + 1) for number in range(count))
    return f"""!ref = !pcf.sref<1xindex, #pcf.sequential>
    {functions}
    func.func @main(%x0: index) -> index {{ {calls} return %x{count} : index }}
    func.func private @increment(%x: index) -> index {{
      %c1 = arith.constant 1 : index
      %y = arith.addi %x, %c1 : index
      return %y : index
    }}"""


def step_seconds(count: int, repeats: int) -> dict[str, float]:
    text = program(count)
    module = pcf_xdsl.parse(text)
    lowered = pcf_xdsl.lower(module, "lower-pcf")
    assert pcf_xdsl.run(lowered, "main", 0) == count
    steps = {
        "`parse`, which verifies": partial(pcf_xdsl.parse, text),
        "`lower` with `lower-pcf`": partial(pcf_xdsl.lower, module, "lower-pcf"),
        "`run`": partial(pcf_xdsl.run, lowered, "main", 0),
    }
    seconds = {name: best_seconds(step, repeats=repeats) for name, step in steps.items()}
    return seconds | {"All": sum(seconds.values())}


def lower_pcf_seconds(package_folder: Path) -> tuple[float, list[str]]:
    """The pass's time with the package in this folder, and the ops that it makes."""
    paths = os.pathsep.join(map(str, (package_folder, HERE)))
    command = sys.executable, "-P", "-c", TIME_LOWER_PCF
    seconds, *ops = subprocess.check_output(
        command, env=os.environ | {"PYTHONPATH": paths}, text=True
    ).split()
    return float(seconds), ops


def versus_released() -> Row:
    archive = subprocess.check_output(["git", "archive", RELEASED, "pcf_xdsl"], cwd=HERE.parent)
    with TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder)
        runs = [[lower_pcf_seconds(each) for each in (Path(folder), HERE.parent)] for _ in range(2)]
    (then, old_ops), (now, new_ops) = map(min, zip(*runs, strict=True))
    assert old_ops == new_ops
    return f"{then * 2:.2f}", f"{now * 2:.2f}", f"{then / now:.1f}"


if __name__ == "__main__":
    small, large = step_seconds(SIZES[0], 3), step_seconds(SIZES[1], 1)
    print_table(
        ["Step", "100 functions (ms)", "1,000 functions (ms)", "Growth"],
        (
            (name, f"{small[name] * 1e3:,.0f}", f"{s * 1e3:,.0f}", f"{s / small[name]:.1f}")
            for name, s in large.items()
        ),
    )
    header = ["`lower-pcf`, released (ms an op)", "Now (ms an op)", "Speed-up"]
    print_table(header, [versus_released()])
