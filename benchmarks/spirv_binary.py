"""How reading and writing a SPIR-V binary scale with its size."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

from timing import best_seconds, print_table

import pcf_xdsl

STEP = """
  for (uint i = 0u; i < {n}u; i++) {{
    if (x[i] == h) {{ h += {n}u; continue; }}
    switch (h & 3u) {{ case 0u: h *= 3u; break; case 1u: if (h > x[0]) return; default: h ^= i; }}
  }}"""


def build(steps: int, path: Path) -> None:
    """One function of many loops, so that anything quadratic in its blocks shows."""
    body = "".join(STEP.format(n=n) for n in range(steps))
    source = f"""#version 450
    layout(binding = 0) buffer Data {{ uint x[]; }};
    void main() {{ uint h = x[0]; {body} x[0] = h; }}"""
    command = "glslangValidator", "-V", "--stdin", "-S", "comp", "-o", path
    subprocess.run(command, input=source, text=True, check=True, capture_output=True)


def row(steps: int, path: Path) -> list[object]:
    build(steps, path)
    module, size = pcf_xdsl.parse_file(path), path.stat().st_size / 1000
    subprocess.run(["spirv-val", "-"], input=pcf_xdsl.to_spirv(module), check=True)
    read = best_seconds(partial(pcf_xdsl.parse_file, path), repeats=2)
    write = best_seconds(partial(pcf_xdsl.to_spirv, module), repeats=2)
    peer = best_seconds(partial(subprocess.run, ["spirv-val", path], check=True), repeats=2)
    return [f"{size:.0f}", *(f"{s:.2f}" for s in (read, 100 * read / size, write, peer))]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        header = "kB", "Read (s)", "Read, for 100 kB (s)", "Write (s)", "spirv-val (s)"
        print_table(header, (row(steps, Path(folder, "shader.spv")) for steps in (25, 100, 400)))
