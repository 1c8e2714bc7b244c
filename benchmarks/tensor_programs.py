"""JAX programs through `pcf_xdsl.jit`, beside XLA and IREE. Name programs to time just those."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import iree.compiler
import iree.runtime
import jax
import numpy as np
from jax_programs import LAYERS, OTHERS, Program
from timing import print_table

import pcf_xdsl

TO_LINALG = (
    *("iree-opt", "--iree-stablehlo-input-transformation-pipeline"),
    *("--inline", "--canonicalize", "--cse", "--symbol-dce"),
)
IREE_FLAGS = ["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3"]
ROUNDS, BURST_SECONDS, PAUSE_SECONDS = 3, 0.1, 0.03

# In a process of its own, so that no earlier peak hides this one.
PEAK = """
import re, sys, pathlib, numpy, pcf_xdsl
def status(key): return int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
function = pcf_xdsl.jit(pcf_xdsl.parse(sys.stdin.read()))
arguments = [numpy.ones(shape, "float32") for shape in eval(sys.argv[1])]
pathlib.Path("/proc/self/clear_refs").write_text("5")
before = status("VmRSS")
function(*arguments)
print((status("VmHWM") - before) / 1024)
"""


def output_of(command: Sequence[str], text: str) -> str:
    return subprocess.run(
        command, input=text, text=True, capture_output=True, check=True, timeout=120
    ).stdout


def as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def iree_call(linalg: str, arguments: Sequence[np.ndarray]) -> Callable[[], Any]:
    binary = iree.compiler.compile_str(linalg, target_backends=["llvm-cpu"], extra_args=IREE_FLAGS)
    config = iree.runtime.Config("local-task")
    module = iree.runtime.load_vm_module(
        iree.runtime.VmModule.copy_buffer(config.vm_instance, binary), config
    )
    return partial(module.main, *(iree.runtime.asdevicearray(config.device, a) for a in arguments))


def median_seconds(calls: Sequence[Callable[[], Any]]) -> list[float]:
    """Bursts in turn, with a pause in which the last one's threads stop spinning."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, taken in zip(calls, times, strict=True):
            time.sleep(PAUSE_SECONDS)
            call()
            deadline = time.perf_counter() + BURST_SECONDS
            while (start := time.perf_counter()) < deadline:
                call()
                taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


def measure(name: str, program: Program) -> tuple[float, list[str]]:
    function, shapes = program
    arguments = [
        np.random.default_rng(n).standard_normal(s, "float32") for n, s in enumerate(shapes)
    ]
    xla, on_device = jax.jit(function), list(map(jax.device_put, arguments))
    linalg = output_of(TO_LINALG, xla.lower(*arguments).as_text())
    start = time.perf_counter()
    compiled = pcf_xdsl.jit(pcf_xdsl.parse(linalg))
    compiling = time.perf_counter() - start
    calls = [
        partial(compiled, *arguments),
        lambda: jax.block_until_ready(xla(*on_device)),
        iree_call(linalg, arguments),
    ]
    ours, wanted, from_iree = ([np.asarray(r) for r in as_tuple(call())] for call in calls)
    for results in ours, from_iree:
        for got, right in zip(results, wanted, strict=True):
            np.testing.assert_allclose(got, right, rtol=1e-3, atol=1e-3 * abs(right).max())
    seconds = median_seconds(calls)
    ratio = seconds[0] / min(seconds[1:])
    peak = float(output_of([sys.executable, "-c", PEAK, repr(shapes)], linalg))
    sizes = f"{peak:.0f}", f"{sum(result.nbytes for result in ours) / 2**20:.0f}"
    times = [f"{1000 * taken:.2f}" for taken in seconds]
    return ratio, [name, *times, f"{ratio:.2f}", f"{compiling:.2f}", *sizes]


def main(names: Sequence[str]) -> None:
    # The imports are not part of the time to compile.
    measure("", (lambda x: jax.nn.softmax(x @ x), [(64, 64)]))
    header = "Program", "Ours (ms)", "XLA", "IREE", "Ratio", "Compile (s)", "Peak (MB)", "Result"
    for programs in LAYERS, OTHERS:
        if rows := [measure(n, p) for n, p in programs.items() if n in names or not names]:
            print_table(header, [row for _, row in rows])
            print(f"Geometric mean: {statistics.geometric_mean(r for r, _ in rows):.2f}\n")


if __name__ == "__main__":
    main(sys.argv[1:])
