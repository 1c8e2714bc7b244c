"""What the benchmarks share: timers and a Markdown table."""

import gc
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

Row = Sequence[object]


def best_seconds(
    action: Callable[..., object], setup: Callable[[], Any] | None = None, repeats: int = 5
) -> float:
    """The shortest of several runs. `setup` makes each run's argument and is not timed."""
    times: list[float] = []
    for _ in range(repeats):
        arguments = () if setup is None else (setup(),)
        gc.collect()
        start = time.perf_counter()
        action(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def interleaved_seconds(
    actions: Sequence[Callable[[], object]], budget: float
) -> list[list[float]]:
    """The times of each, taken in turns so that a noisy moment favours none."""
    times: list[list[float]] = [[] for _ in actions]
    deadline = time.perf_counter() + budget
    while time.perf_counter() < deadline:
        for action, taken in zip(actions, times, strict=True):
            action()
            start = time.perf_counter()
            action()
            taken.append(time.perf_counter() - start)
    return times


def peer_seconds(tool: str, pass_flag: str, text: str) -> float | None:
    """What an MLIR driver's own timer reports for one pass, or None if it is not installed."""
    if shutil.which(tool) is None:
        return None
    command = [tool, pass_flag, "--mlir-timing", "--mlir-disable-threading", "--verify-each=0"]
    run = partial(subprocess.run, input=text, text=True, capture_output=True, check=True)
    reports = [run(command, timeout=120).stderr for _ in range(3)]
    return min(float(re.findall(r"([\d.]+) \(.*\)\s+\w+Pass", report)[0]) for report in reports)


def print_table(header: Sequence[str], rows: Iterable[Row]) -> None:
    print(f"| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
