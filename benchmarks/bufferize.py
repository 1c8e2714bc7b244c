"""`pcf-bufferize` beside MLIR's One-Shot Bufferize: its time, and its allocations and copies.

python benchmarks/bufferize.py [FILE.mlir ...]

The files, such as models that were lowered to linalg, are counted in one row for each folder.
"""

import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from functools import partial
from io import StringIO
from pathlib import Path

from timing import Row, best_seconds, peer_seconds, print_table
from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, BoolAttr, DictionaryAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.printer import Printer

import pcf_xdsl
from pcf_xdsl.transforms.pcf_bufferize import PCFBufferizePass

PEER = "mlir-opt-22"
ONE_SHOT = (
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops "
    "function-boundary-type-conversion=identity-layout-map"
)
TYPE = "tensor<64x64xf32>"


def chain(length: int, name: str = "main") -> str:
    """Elementwise ops, each on the last value and an older one, with a matmul as every tenth."""
    lines = [f"func.func @{name}(%v0: {TYPE}) -> {TYPE} {{", f"%empty = tensor.empty() : {TYPE}"]
    for i in range(length):
        op, out = ("matmul", "%v0") if i % 10 == 9 else ("add", "%empty")
        operands = f"ins(%v{i}, %v{max(i - 3, 0)} : {TYPE}, {TYPE}) outs({out} : {TYPE})"
        lines.append(f"%v{i + 1} = linalg.{op} {operands} -> {TYPE}")
    return "\n".join([*lines, f"return %v{length} : {TYPE} }}"])


def functions(length: int) -> str:
    return "\n".join(chain(10, f"f{number}") for number in range(length // 10))


def times() -> Iterator[Row]:
    ctx = Context()
    pcf_xdsl.register(ctx)
    for label, make in (("One chain", chain), ("Functions of 10 ops", functions)):
        last = None
        for length in (100, 1000):
            module = pcf_xdsl.parse(text := make(length))
            ours = best_seconds(partial(PCFBufferizePass().apply, ctx), module.clone, 3)
            peer = peer_seconds(PEER, ONE_SHOT, text)
            growth, last = f"{ours / last:.1f}" if last else "", ours
            yield label, length, f"{ours * 1e3:.0f}", growth, f"{peer * 1e3:.0f}" if peer else "-"


def counted(text: str) -> Counter[str]:
    allocations = re.findall(r"\b(?:memref\.alloca?|bufferization\.clone)\b", text)
    copies = re.findall(r"\b(?:memref\.copy|bufferization\.clone|pcf\.write_slice)\b", text)
    return Counter(allocations=len(allocations), copies=len(copies))


def in_peer(module: ModuleOp) -> Counter[str] | None:
    """With the same rules: no argument is written, and each result is a new buffer."""
    module = module.clone()
    for op in module.walk():
        if isinstance(op, FuncOp) and op.body.blocks:
            marks = DictionaryAttr({"bufferization.writable": BoolAttr.from_bool(False)})
            op.arg_attrs = ArrayAttr([marks] * len(op.args))
    Printer(text := StringIO(), print_generic_format=True).print_op(module)
    passes = ["--eliminate-empty-tensors", ONE_SHOT, "--cse", "--canonicalize"]
    command = [PEER, *passes, "--buffer-deallocation-pipeline"]
    done = subprocess.run(
        command, input=text.getvalue(), text=True, capture_output=True, timeout=60
    )
    return None if done.returncode else counted(done.stdout)


def counts(paths: list[Path]) -> Iterator[Row]:
    groups = {"One chain of 100 ops": [pcf_xdsl.parse(chain(100))]}
    for path in paths:
        groups.setdefault(path.parent.name, []).append(pcf_xdsl.parse_file(path))
    for label, modules in groups.items():
        ours, theirs, compared, worse = Counter[str](), Counter[str](), 0, 0
        for module in modules:
            if (peer := in_peer(module)) is not None:
                own = counted(str(pcf_xdsl.lower(module, "pcf-bufferize")))
                ours, theirs = ours + own, theirs + peer
                compared, worse = compared + 1, worse + bool(own - peer)
        cells = (side[what] for what in ("allocations", "copies") for side in (ours, theirs))
        yield label, f"{compared} of {len(modules)}", *cells, worse


if __name__ == "__main__":
    print_table(["Module", "linalg ops", "ms", "Growth", "MLIR, ms"], times())
    if shutil.which(PEER):
        columns = ["Allocations", "MLIR", "Copies", "MLIR", "Programs where we have more"]
        print_table(["Programs", "MLIR takes", *columns], counts([*map(Path, sys.argv[1:])]))
