"""What the benchmarks share: a timer and a Markdown table."""

import gc
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any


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


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
