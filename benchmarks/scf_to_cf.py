"""lower-scf-to-cf and verify-cfg: pass time beside xDSL's and MLIR's passes, and their growth."""

import gc
import re
import shutil
import subprocess
import time
import tracemalloc
from functools import partial

from timing import best_seconds, print_table
from xdsl.context import Context
from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import IndexType, ModuleOp, i1
from xdsl.ir import Block, Region
from xdsl.transforms.convert_scf_to_cf import ConvertScfToCf

from pcf_xdsl.transforms.lower_scf_to_cf import LowerSCFToCFPass
from pcf_xdsl.transforms.verify_cfg import VerifyCFGPass

INDEX = IndexType()
ours = partial(LowerSCFToCFPass().apply, Context())
theirs = partial(ConvertScfToCf().apply, Context())
verify = partial(VerifyCFGPass().apply, Context())


def function(name, count):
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


def one_function(count):
    return ModuleOp([function("f", count)])


def plain_function(count):
    """The same row of loops and ifs, with no results."""
    entry = Block(arg_types=[INDEX, i1])
    bound, condition = entry.args
    for _ in range(count // 2):
        choice = scf.IfOp(condition, [], [arith.AddiOp(bound, bound), scf.YieldOp()])
        body = Block([choice, scf.YieldOp()], arg_types=[INDEX])
        entry.add_op(scf.ForOp(bound, bound, bound, [], body))
    entry.add_op(func.ReturnOp())
    return ModuleOp([func.FuncOp("f", ([INDEX, i1], []), Region(entry))])


def small_functions(count):
    return ModuleOp([function(f"f{i}", 2) for i in range(count // 2)])


def one_nest(count):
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


def mlir_seconds(module):
    """What mlir-opt reports for its pass alone, or None without mlir-opt."""
    if shutil.which("mlir-opt-22") is None:
        return None
    flags = ["--convert-scf-to-cf", "--mlir-timing", "--mlir-disable-threading", "--verify-each=0"]
    run = partial(subprocess.run, input=str(module), text=True, capture_output=True, check=True)
    reports = [run(["mlir-opt-22", *flags]).stderr for _ in range(3)]
    return min(float(re.search(r"([\d.]+) \(.*\)\s+SCFToControlFlow", r)[1]) for r in reports)


def peak_bytes(action, module):
    tracemalloc.start()
    action(module)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def lowered(build, count):
    module = build(count)
    ours(module)
    return module


def milliseconds(seconds):
    return "-" if seconds is None else f"{seconds * 1000:,.1f}"


def comparison(title, build, count, target, their_repeats):
    setup = partial(build, count)
    our_time = best_seconds(ours, setup, repeats=7)
    their_time = best_seconds(theirs, setup, repeats=their_repeats)
    times = map(milliseconds, (our_time, their_time, mlir_seconds(setup())))
    return title, *times, f"{their_time / our_time:.1f}", target


def growth(title, action, build):
    """Each sample covers 10,000 ops at both sizes, so both see the same caches and noise."""

    def sample(count):
        modules = [build(count) for _ in range(10_000 // count)]
        gc.collect()
        start = time.process_time()
        for module in modules:
            action(module)
        return (time.process_time() - start) / len(modules)

    samples = [(sample(1_000), sample(10_000)) for _ in range(3)]
    small, large = map(min, zip(*samples, strict=True))
    memory = peak_bytes(action, build(10_000)) / peak_bytes(action, build(1_000))
    return title, milliseconds(small), milliseconds(large), f"{large / small:.1f}", f"{memory:.1f}"


def main():
    print_table(
        ["scf ops", "Ours (ms)", "xDSL (ms)", "mlir-opt (ms)", "xDSL / ours", "Target"],
        (
            comparison(*case)
            for case in [
                ("1,000 in one function", one_function, 1_000, 8, 3),
                ("1,000 in one function, no results", plain_function, 1_000, 8, 3),
                ("3,000 in one function", one_function, 3_000, 50, 1),
                ("2,000 in 1,000 functions", small_functions, 2_000, 2, 7),
            ]
        ),
    )
    print_table(
        ["Growth (target: 12)", "1,000 ops (ms)", "10,000 ops (ms)", "Time ratio", "Memory ratio"],
        (
            growth(*case)
            for case in [
                ("lower-scf-to-cf, in a row", ours, one_function),
                ("lower-scf-to-cf, nested", ours, one_nest),
                ("verify-cfg, lowered row", verify, partial(lowered, one_function)),
                ("verify-cfg, lowered nest", verify, partial(lowered, one_nest)),
                ("verify-cfg, nested scf", verify, one_nest),
            ]
        ),
    )


if __name__ == "__main__":
    main()
