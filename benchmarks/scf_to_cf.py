"""lower-scf-to-cf and verify-cfg: pass time beside xDSL's and MLIR's passes, and their growth."""

import gc
import time
import tracemalloc
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain

from timing import Row, best_seconds, peer_seconds, print_table
from xdsl.context import Context
from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.builtin import IndexType, MemRefType, ModuleOp, i1
from xdsl.ir import Block, Region
from xdsl.transforms.convert_scf_to_cf import ConvertScfToCf

import pcf_xdsl
from pcf_xdsl.transforms.lower_scf_to_cf import LowerSCFToCFPass
from pcf_xdsl.transforms.lower_structural_pcf import LowerStructuralPCFPass
from pcf_xdsl.transforms.verify_cfg import VerifyCFGPass

Build = Callable[[int], ModuleOp]
Steps = Mapping[str, Callable[[ModuleOp], None]]

INDEX = IndexType()
ours = partial(LowerSCFToCFPass().apply, Context())
theirs = partial(ConvertScfToCf().apply, Context())
SCF_STEPS = {
    "lower-scf-to-cf": ours,
    "verify-cfg after it": partial(VerifyCFGPass().apply, Context()),
}
PCF_STEPS = {"lower-structural-pcf": partial(LowerStructuralPCFPass().apply, Context())}


def function(name: str, count: int) -> func.FuncOp:
    """`count` scf ops in a row: loops that each hold an if."""
    entry = Block(arg_types=[INDEX, i1])
    bound, condition = entry.args
    value = bound
    for _ in range(count // 2):
        body = Block(arg_types=[INDEX, INDEX])
        total = arith.AddiOp(*body.args)
        arms = [total, scf.YieldOp(total)], [scf.YieldOp(body.args[1])]
        choice = scf.IfOp(condition, [INDEX], *arms)
        body.add_ops([choice, scf.YieldOp(choice)])
        loop = scf.ForOp(bound, bound, bound, [value], body)
        entry.add_op(loop)
        value = loop.results[0]
    entry.add_op(func.ReturnOp(value))
    return func.FuncOp(name, ([INDEX, i1], [INDEX]), Region(entry))


def one_function(count: int) -> ModuleOp:
    return ModuleOp([function("f", count)])


def plain_function(count: int) -> ModuleOp:
    """The same row with a store in place of results, since xDSL's pass deletes pure loops."""
    types = [INDEX, i1, MemRefType(INDEX, [8])]
    entry = Block(arg_types=types)
    bound, condition, buffer = entry.args
    for _ in range(count // 2):
        body = Block(arg_types=[INDEX])
        store = memref.StoreOp.get(bound, buffer, body.args)
        body.add_ops([scf.IfOp(condition, [], [store, scf.YieldOp()]), scf.YieldOp()])
        entry.add_op(scf.ForOp(bound, bound, bound, [], body))
    entry.add_op(func.ReturnOp())
    return ModuleOp([func.FuncOp("f", (types, []), Region(entry))])


def small_functions(count: int) -> ModuleOp:
    return ModuleOp([function(f"f{i}", 2) for i in range(count // 2)])


def one_nest(count: int) -> ModuleOp:
    """`count` scf ops, each in the last. Built inside out, which xDSL does in linear time."""
    entry = Block(arg_types=[INDEX, i1])
    bound, condition = entry.args
    inner = arith.AddiOp(bound, bound)
    for level in range(count):
        block = Block([inner, scf.YieldOp(inner)], arg_types=[INDEX, INDEX] if level % 2 else [])
        if level % 2:
            inner = scf.ForOp(bound, bound, bound, [bound], block)
        else:
            inner = scf.IfOp(condition, [INDEX], Region(block), [scf.YieldOp(bound)])
    entry.add_ops([inner, func.ReturnOp(inner)])
    return ModuleOp([func.FuncOp("f", ([INDEX, i1], [INDEX]), Region(entry))])


def pcf_function(count: int) -> ModuleOp:
    """`count` PCF ops in a row, generics and loops by turns."""
    module = pcf_xdsl.parse("""func.func @f(%n: index) {
      pcf.generic scope(#pcf.sequential) execute[%id: index, %count: index] { pcf.return }
      pcf.loop scope(#pcf.sequential) count(%n) execute[%i: index] { pcf.return }
      return
    }""")
    entry = module.body.op.body.block
    *pair, end = entry.ops
    entry.insert_ops_before([op.clone() for op in pair * (count // 2 - 1)], end)
    return module


def milliseconds(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds * 1000:,.1f}"


def comparison(title: str, build: Build, count: int) -> Row:
    """The two passes take turns, so that a slow spell of the machine hits both."""
    setup = partial(build, count)
    samples = [
        (best_seconds(ours, setup, repeats=2), best_seconds(theirs, setup, repeats=1))
        for _ in range(3)
    ]
    our_time, their_time = map(min, zip(*samples, strict=True))
    mlir_time = peer_seconds("mlir-opt-22", "--convert-scf-to-cf", str(setup()))
    times = map(milliseconds, (our_time, their_time, mlir_time))
    return title, *times, f"{their_time / our_time:.1f}"


def step_seconds(steps: Steps, build: Build, count: int) -> Iterator[float]:
    """A sample covers 10,000 ops at either size, so both sizes see the same caches and noise."""
    modules = [build(count) for _ in range(10_000 // count)]
    for step in steps.values():
        gc.collect()
        start = time.process_time()
        for module in modules:
            step(module)
        yield (time.process_time() - start) / len(modules)


def step_peak_bytes(steps: Steps, build: Build, count: int) -> Iterator[int]:
    module = build(count)
    for step in steps.values():
        tracemalloc.start()
        step(module)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield peak


def growth(steps: Steps, shape: str, build: Build) -> Iterator[Row]:
    sizes = 1_000, 10_000
    rounds = [[list(step_seconds(steps, build, count)) for count in sizes] for _ in range(4)]
    peaks = [list(step_peak_bytes(steps, build, count)) for count in sizes]
    for index, name in enumerate(steps):
        small, large = (min(times[size][index] for times in rounds) for size in (0, 1))
        ratios = large / small, peaks[1][index] / peaks[0][index]
        yield f"{name}, {shape}", *map(milliseconds, (small, large)), *(f"{r:.1f}" for r in ratios)


def main() -> None:
    cases = [
        ("1,000 in one function, storing", plain_function, 1_000),
        ("1,000 in one function, with results", one_function, 1_000),
        ("3,000 in one function, storing", plain_function, 3_000),
        ("3,000 in one function, with results", one_function, 3_000),
        ("2,000 in 1,000 functions, with results", small_functions, 2_000),
    ]
    print_table(
        ["for/if ops", "Ours (ms)", "xDSL (ms)", "mlir-opt (ms)", "xDSL / ours"],
        (comparison(*case) for case in cases),
    )
    print_table(
        ["Growth", "1,000 ops (ms)", "10,000 ops (ms)", "Time ratio", "Memory ratio"],
        chain(
            growth(SCF_STEPS, "in a row", one_function),
            growth(SCF_STEPS, "each inside the last", one_nest),
            growth(PCF_STEPS, "in a row", pcf_function),
        ),
    )


if __name__ == "__main__":
    main()
