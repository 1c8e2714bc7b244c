"""The workers of each scope cover a loop exactly once, and scopes can come from outside."""

import math

import numpy as np
import pytest
from pcf_programs import assert_refused, bump, count, lowered, program
from xdsl.context import Context
from xdsl.dialects import arith, test
from xdsl.dialects.builtin import IndexType, IntegerAttr, StringAttr
from xdsl.ir import Dialect
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import Parser
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriteWalker

import pcf_xdsl
from pcf_xdsl.dialects import pcf
from pcf_xdsl.transforms import lower_structural_pcf as structural
from pcf_xdsl.transforms.convert_forall_to_pcf import ConvertForallToPCFPass

GRIDS = {
    "#iree_codegen.workgroup_scope": (3, 2, 2),
    "#iree_codegen.workgroup_scope<linearize>": (3, 2, 2),
    "#iree_gpu.subgroup_scope": 3,
    "#iree_gpu.lane_scope": 3,
    "#pcf_ext.gpu_block": (3, 2, 2),
    "#pcf_ext.gpu_thread": (3, 2, 2),
    "#pcf_ext.threads": 7,
    "#pcf_ext.threads<cyclic>": 3,
}


def visit_counter(scope, rank):
    """A function that adds 1 to each element of a buffer, whose last index varies fastest."""
    buffer = f"memref<{'?x' * rank}i32>"
    counts = [f"%n{k}" for k in range(rank)]
    element = f"%visits[{', '.join(f'%i{k}' for k in reversed(range(rank)))}] : {buffer}"
    return f"""
    func.func @count(%visits: {buffer}, {", ".join(f"{n}: index" for n in counts)}) {{
      %one = arith.constant 1 : i32
      pcf.loop scope({scope}) count({", ".join(counts)})
        execute[{", ".join(f"%i{k}: index" for k in range(rank))}] {{
        %old = memref.load {element}
        %new = arith.addi %old, %one : i32
        memref.store %new, {element}
        pcf.return
      }}
      return
    }}"""


@pytest.mark.parametrize("rank", [1, 2, 3, 4])
@pytest.mark.parametrize("scope", GRIDS)
def test_workers_cover_each_iteration_exactly_once(scope, rank):
    grid = GRIDS[scope]
    if scope == "#iree_codegen.workgroup_scope":
        # As in IREE, the dispatch must not have dimensions that the loop does not use.
        grid = grid[:rank]
    name = scope[1:].partition("<")[0]
    module = lowered(visit_counter(scope, rank), "lower-structural-pcf")
    for counts in [(13, 3, 5, 2)[:rank], (1, 1, 4, 1)[:rank]]:
        visits = np.zeros(counts[::-1], np.int32)
        pcf_xdsl.run(module, "count", visits, *counts, workers={name: grid})
        assert visits.tolist() == np.ones_like(visits).tolist()


@pytest.mark.parametrize("counts", [(0, 3), (3, 0), (-2, -3), (-1, 2)])
def test_a_blocked_loop_with_an_empty_count_does_nothing(counts):
    visits = np.zeros((3, 3), np.int32)
    pcf_xdsl.run(lowered(visit_counter("#pcf_ext.threads<4>", 2)), "count", visits, *counts)
    assert not visits.any()


@pytest.mark.parametrize("shape", [(10,), (1, 10), (5, 7), (2, 3, 4)])
def test_threads_get_contiguous_blocks_of_even_size(shape):
    module = lowered(visit_counter("#pcf_ext.threads<4>", len(shape)))
    trace = pcf_xdsl.run(module, "count", np.zeros(shape, np.int32), *shape[::-1], trace=True)
    writers = trace.buffers[0].writer.ravel()
    assert (np.diff(writers) >= 0).all()
    sizes = np.unique(writers, return_counts=True)[1]
    assert len(sizes) == 4 and sizes.max() == math.ceil(writers.size / 4) <= sizes.min() + 1


@irdl_attr_definition
class CoreScope(pcf.ScopeAttr):
    name = "chip.cores"

    def build_id(self, builder, dimension):
        return builder.insert(test.TestOp(result_types=[IndexType()])).results[0]

    def build_count(self, builder, dimension):
        return builder.insert(arith.ConstantOp(IntegerAttr(8, IndexType()))).result

    def build_barrier(self, builder):
        builder.insert(test.TestOp(attributes={"does": StringAttr("wait")}))

    @property
    def dependent_dialects(self):
        return ["test"]


def test_a_scope_from_outside_the_package_lowers():
    ctx = Context()
    pcf_xdsl.register(ctx)
    ctx.load_dialect(Dialect("chip", [], [CoreScope]))
    module = Parser(
        ctx, "func.func @f() { scf.forall (%y, %x) in (3, 20) {} return }"
    ).parse_module()
    ConvertForallToPCFPass("#chip.cores").apply(ctx, module)
    assert "test" not in [dialect.name for dialect in ctx.loaded_dialects]

    structural.LowerStructuralPCFPass().apply(ctx, module)

    module.verify()
    assert "test" in [dialect.name for dialect in ctx.loaded_dialects]
    (loop,) = (op for op in module.walk() if op.name == "scf.forall")
    padding, core = (bound.owner for bound in loop.mixed_lower_bounds)
    assert padding.value.value.data == 0 and core.name == "test.op"
    assert [step.owner.value.value.data for step in loop.mixed_steps] == [1, 8]
    assert loop.next_op.attributes["does"].data == "wait"


NESTED = program(f"""
pcf.generic scope(#pcf_ext.threads<3>) initialize {{
  pcf.yield %c2 : index
}} -> (%amount: index) execute[] {{
  pcf.loop scope(#pcf_ext.threads) count(%c8) execute[%i: index] {{
    {bump("%i", "%amount")}
    pcf.return
  }}
  pcf.return
}}""")


def test_the_patterns_work_under_xdsls_own_driver():
    module = pcf_xdsl.parse(NESTED)
    patterns = [structural.LowerGeneric(), structural.LowerLoop(), structural.LowerBarrier()]
    PatternRewriteWalker(GreedyRewritePatternApplier(patterns)).rewrite_module(module)
    assert count(module, "omp.parallel") == 1 and count(module, "pcf.loop") == 0
    assert pcf_xdsl.run(module) == 22222222


@pytest.mark.parametrize("pipeline", ["lower-structural-pcf", "lower-pcf"])
def test_new_ops_keep_the_location_of_the_op_they_replace(pipeline):
    module = pcf_xdsl.lower(pcf_xdsl.parse(NESTED, "nested.mlir"), pipeline)
    assert {op.location.filename.data for op in module.body.walk()} == {"nested.mlir"}
    line = NESTED[: NESTED.index("pcf.loop")].count("\n") + 1
    assert [op.location.line.data for op in module.walk() if op.name == "scf.forall"] == [line]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            """%r = pcf.loop scope(#pcf.sequential) count(%c1) execute(%ref = %out)[%i: index]
              : (!pcf.sref<8xi64, #pcf.sequential>) -> (memref<8xi64>) { pcf.return }""",
            "'pcf.loop' still has results; run lower-pcf",
        ),
        (
            "pcf.generic sync true scope(#pcf_ext.gpu_block) execute[] { pcf.return }",
            "'pcf.generic' failed to construct requested barrier.*remove `sync true`",
        ),
        (
            "pcf_ext.barrier scope(#iree_gpu.lane_scope)",
            "'pcf_ext.barrier' failed to construct requested barrier",
        ),
        (
            "pcf.loop scope(#pcf.test_scope) count(%c1) execute[%i: index] { pcf.return }",
            "'pcf.loop' cannot be lowered: #pcf.test_scope has no worker ids; use a real scope",
        ),
        (
            "pcf.generic scope(#pcf.test_scope) execute[] { pcf.return }",
            "'pcf.generic' cannot be lowered: #pcf.test_scope has no worker ids",
        ),
    ],
)
def test_what_cannot_be_lowered_is_refused(body, message):
    assert_refused(program(body), "lower-structural-pcf", message)


def test_a_gpu_loop_that_one_worker_calls_is_refused():
    def loop(body):
        return f"""pcf.loop scope(#pcf_ext.gpu_thread) count(%n) execute[%i: index] {{
          {body}
          pcf.return
        }}"""

    text = f"""
    func.func @outer(%n: index) {{ {loop("func.call @middle(%n) : (index) -> ()")} return }}
    func.func @middle(%n: index) {{ func.call @inner(%n) : (index) -> () return }}
    func.func @inner(%n: index) {{ {loop("")} return }}"""
    assert_refused(text, "lower-structural-pcf", "is called from one iteration of their loop")
