"""What tile sizes depend on: the threads, vectors and caches of the machine."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Host:
    threads: int
    vector_bytes: int
    first_cache: int
    """In bytes and for one core, like `second_cache`."""
    second_cache: int

    @property
    def registers(self) -> int:
        return 32 if self.vector_bytes == 64 else 16


def host(threads: int | None = None, vector_bits: int | None = None) -> Host:
    """This machine, or one that differs in what is given."""
    # One thread still gets two tiles, so that the code is parallel on another machine too.
    threads = max(2, threads or _cores())
    vector_bytes = vector_bits // 8 if vector_bits else _vector_bytes()
    return Host(threads, vector_bytes, _cache(1, 32 << 10), _cache(2, 512 << 10))


def _cores() -> int:
    if (asked := os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]).isdecimal():
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _vector_bytes() -> int:
    simd = np.show_config(mode="dicts").get("SIMD Extensions", {})
    names = {*simd.get("baseline", ()), *simd.get("found", ())}
    return 64 if names & {"AVX512F", "X86_V4"} else 32 if names & {"AVX2", "X86_V3"} else 16


@cache
def _cache(level: int, usual: int) -> int:
    for folder in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        facts = {path.name: path for path in folder.iterdir()}
        if {"level", "type", "size"} <= facts.keys():
            found, kind, size = (
                facts[name].read_text().strip() for name in ("level", "type", "size")
            )
            if found == str(level) and kind != "Instruction":
                return int(size.removesuffix("K")) << 10
    return usual
