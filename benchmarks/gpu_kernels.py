"""PCF kernels on the Vulkan device, against the same kernels in GLSL compiled by glslang."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from timing import Row, best_seconds, interleaved_seconds, print_table

import pcf_xdsl
from pcf_xdsl.native.vulkan import Device, choose_device

KERNELS = Path(__file__).parent / "kernels" / "gpu"


class Case(NamedTuple):
    name: str
    shapes: Sequence[tuple[int, ...]]
    """Of the buffers. The last one is written."""
    threads: tuple[int, ...]
    groups: tuple[int, ...]
    scalars: Sequence[float]
    push_constants: Sequence[float]
    """Those of the GLSL."""


def cases(device: Device) -> list[Case]:
    n, side = (2**20, 256) if device.kind == "cpu" else (2**23, 2048)
    return [
        Case("saxpy", [(n,)] * 2, (256,), (n // 256,), [0.5], [n, 0.5]),
        Case("matmul", [(side, side)] * 3, (16, 16), (side // 16,) * 2, [], [side]),
        Case("reduction", [(n // 2,), (n // 512,)], (256,), (n // 512,), [], []),
    ]


def glslang(name: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "shader.spv")
        command = "glslangValidator", "-V", "--target-env", "vulkan1.1", KERNELS / f"{name}.comp"
        subprocess.run([*command, "-o", path], check=True, capture_output=True)
        return path.read_bytes()


def compiled(case: Case, device: Device) -> Any:
    module = pcf_xdsl.parse_file(KERNELS / f"{case.name}.mlir")
    return pcf_xdsl.jit(module, device=device, workers={"gpu_thread": case.threads})


def row(case: Case, device: Device) -> Row:
    rng = np.random.default_rng(0)
    inputs = [rng.random(shape, np.float32) for shape in case.shapes]
    ours, theirs = ([device.array(each) for each in inputs] for _ in range(2))
    buffers = {(0, binding): array for binding, array in enumerate(theirs)}
    shader = device.load(glslang(case.name), check_bounds=False)
    actions = [
        partial(compiled(case, device), *ours, *case.scalars),
        partial(shader, case.groups, buffers, list(case.push_constants)),
    ]
    for action in actions:
        action()
    np.testing.assert_allclose(ours[-1].numpy(), theirs[-1].numpy(), rtol=1e-5)
    assert not np.array_equal(ours[-1].numpy(), inputs[-1])
    pcf, glsl = map(min, interleaved_seconds(actions, budget=6))
    compiling = best_seconds(partial(compiled, case, device), repeats=2)
    return (
        case.name,
        f"{pcf * 1e3:.2f}",
        f"{glsl * 1e3:.2f}",
        f"{pcf / glsl:.2f}",
        f"{compiling:.2f}",
    )


def tiny_call_seconds(device: Device) -> float:
    """The median, on NumPy arrays, which are copied to the device and back."""
    saxpy, (x, y) = compiled(cases(device)[0], device), np.ones((2, 16), np.float32)
    times: list[float] = []
    for _ in range(1000):
        start = time.perf_counter()
        saxpy(x, y, 1.0)
        times.append(time.perf_counter() - start)
    assert (y == 1001).all()
    return statistics.median(times)


if __name__ == "__main__":
    print(f"On {(device := choose_device()).name}:\n")
    header = "Kernel", "PCF (ms)", "GLSL (ms)", "Ratio", "From text to callable (s)"
    print_table(header, (row(case, device) for case in cases(device)))
    print(f"A repeated call on 16 elements takes {tiny_call_seconds(device) * 1e3:.2f} ms.")
