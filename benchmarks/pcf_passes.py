"""The PCF passes at 1,000 and 10,000 ops, beside iree-opt's, which is written in C++."""

from functools import partial

from timing import Row, best_seconds, peer_seconds, print_table
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

import pcf_xdsl
from pcf_xdsl.registry import PASSES

SIZES = 1_000, 10_000
BUFFER = "memref<?xf32>"


def with_reference(scope: str, sync: bool = False) -> str:
    reference = f"!pcf.sref<?xf32, {f'sync({scope})' if sync else scope}>"
    return f"""
    %r = pcf.loop scope({scope}) count(%n) execute(%ref)[%i: index]
      : ({reference}) -> ({BUFFER}{{%n}}) {{
      pcf.write_slice %v into %ref[%i] [1] [1] : vector<1xf32> into {reference}
      pcf.return
    }}"""


SUBGROUPS = "#iree_gpu.subgroup_scope"
# For each pass: one parallel op of its input, and IREE's name for the pass.
CASES = {
    "convert-forall-to-pcf": (
        f"scf.forall (%i) = (1) to (%n) step (2) {{ memref.store %x, %m[%i] : {BUFFER} }}",
        None,
    ),
    "pcf-resolve-tokens": (with_reference(SUBGROUPS, sync=True), "iree-pcf-resolve-tokens"),
    "convert-sref-to-memref": (with_reference(SUBGROUPS), "iree-pcf-convert-sref-to-memref"),
    "lower-structural-pcf": (
        f"""pcf.loop sync true scope({SUBGROUPS}) count(%n) execute[%i: index] {{
          memref.store %x, %m[%i] : {BUFFER}
          pcf.return
        }}""",
        "iree-pcf-lower-structural-pcf",
    ),
    "lower-pcf": (with_reference("#pcf_ext.threads", sync=True), None),
}


def repeated(op_text: str, count: int) -> ModuleOp:
    """One function that holds the op `count` times."""
    arguments = f"%n: index, %x: f32, %v: vector<1xf32>, %m: {BUFFER}"
    module = pcf_xdsl.parse(f"func.func @f({arguments}) {{ {op_text} return }}")
    op, end = module.body.op.body.ops
    op.parent.insert_ops_before([op.clone() for _ in range(count - 1)], end)
    return module


def row(name: str, op_text: str, iree_flag: str | None) -> Row:
    ctx = Context()
    pcf_xdsl.register(ctx)
    apply = partial(PASSES[name]()().apply, ctx)
    small, large = (
        best_seconds(apply, partial(repeated, op_text, size), repeats=3) for size in SIZES
    )
    iree = iree_flag and peer_seconds(
        "iree-opt", f"--{iree_flag}", str(repeated(op_text, SIZES[0]))
    )
    versus = "-" if iree is None else f"{small / iree:.1f}"
    return f"`{name}`", f"{small * 1e3:,.0f}", f"{large * 1e3:,.0f}", f"{large / small:.1f}", versus


if __name__ == "__main__":
    print_table(
        ["Pass", "1,000 ops (ms)", "10,000 ops (ms)", "Growth", "Ours / iree-opt at 1,000"],
        (row(name, *case) for name, case in CASES.items()),
    )
