import itertools
import re
import sys

import peers
import pytest
from random_scf import CONSTRUCTS, random_case
from xdsl.context import Context
from xdsl.dialects import cf, func, scf
from xdsl.dialects.builtin import FileLineColLoc, IndexType, ModuleOp, i1
from xdsl.ir import Block, Region
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriteWalker
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl
from pcf_xdsl.support.diagnostics import op_name
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.lower_scf_to_cf import LowerIf, LowerSCF, LowerSCFToCFPass, LowerWhile
from pcf_xdsl.transforms.verify_cfg import verify_cfg

PIPELINE = "lower-scf-to-cf,verify-cfg"


def parse(text):
    return pcf_xdsl.parse(text, allow_unregistered=True)


def lower(text):
    return pcf_xdsl.lower(parse(text), PIPELINE)


def function(body):
    return f"func.func @f(%c: i1, %a: i32, %n: index) {{\n{body}\nreturn\n}}"


def names(module, prefix=""):
    return [op_name(op) for op in walk(module) if op_name(op).startswith(prefix)]


@pytest.mark.parametrize("seed", range(25))
def test_random_nests_keep_their_value(seed):
    text, value = random_case(seed)
    lowered = lower(text)
    assert names(lowered, "scf.") == []
    assert pcf_xdsl.run(lowered, "main") == value


def test_random_nests_hold_every_construct():
    text = "".join(random_case(seed)[0] for seed in range(25))
    assert all(f"scf.{name} " in text for name in (*CONSTRUCTS, "for unsigned"))


@pytest.mark.parametrize("seed", range(100, 103))
def test_mlir_gets_the_same_value_before_and_after(seed):
    text, value = random_case(seed, portable=True)
    assert peers.run_in_mlir(text) == value
    assert peers.run_in_mlir(str(lower(text))) == value


@pytest.mark.parametrize(("inner_first", "reverse"), [*itertools.product((False, True), repeat=2)])
@pytest.mark.parametrize("seed", range(3))
def test_patterns_work_in_any_order_under_xdsls_walker(seed, inner_first, reverse):
    text, value = random_case(seed, depth=2)
    module = parse(text)
    walker = PatternRewriteWalker(LowerSCF(), walk_regions_first=inner_first, walk_reverse=reverse)
    walker.rewrite_module(module)
    module.verify()
    verify_cfg(module)
    assert names(module, "scf.") == []
    assert all(isinstance(op.location, FileLineColLoc) for op in walk(module.body.op))
    assert pcf_xdsl.run(module, "main") == value


def test_some_patterns_alone_leave_valid_ir():
    text, value = random_case(1, depth=2, constructs=("if", "while", "for", "parallel"))
    module = parse(text)
    patterns = GreedyRewritePatternApplier([LowerIf(), LowerWhile()], dce_enabled=False)
    PatternRewriteWalker(patterns).rewrite_module(module)
    module.verify()
    verify_cfg(module)
    assert "scf.if" not in names(module)
    assert "scf.execute_region" in names(module)
    assert pcf_xdsl.run(module, "main") == value


def counting_loop(type, unsigned, lower, upper, step, hidden):
    """Counts trips. `hidden` bounds come from a call, where the pass cannot see them."""
    width = 64 if type == "index" else int(type[1:])
    lines = []
    for name, value in (("lower", lower), ("upper", upper), ("step", step)):
        signed = value - 2**width if value >= 2 ** (width - 1) else value
        lines.append(f"%{name}.0 = arith.constant {signed} : {type}")
        if name in hidden:
            lines.append(f"%{name} = func.call @same(%{name}.0) : ({type}) -> {type}")
        else:
            lines.append(f"%{name} = arith.constant {signed} : {type}")
    bounds = "\n".join(lines)
    return f"""
    func.func @same(%x: {type}) -> {type} {{ return %x : {type} }}
    func.func @main() -> i64 {{
      {bounds}
      %zero = arith.constant 0 : i64
      %one = arith.constant 1 : i64
      %n = scf.for {"unsigned" * unsigned} %i = %lower to %upper step %step
          iter_args(%k = %zero) -> (i64) : {type} {{
        %next = arith.addi %k, %one : i64
        scf.yield %next : i64
      }}
      return %n : i64
    }}"""


AT_THE_LIMIT = [
    ("i8", False, 0, 127, 2),
    ("i8", False, -128, 127, 100),
    ("i8", False, 120, 127, 1),
    ("i8", False, 127, -128, 3),
    ("i8", True, 100, 255, 10),
    ("i8", True, 0, 255, 200),
    ("i1", True, 0, 1, 1),
    ("i32", False, 2**31 - 9, 2**31 - 1, 5),
    ("i64", False, -(2**63), 2**63 - 1, 2**62),
    ("i64", True, 2**64 - 9, 2**64 - 1, 5),
    ("index", False, 0, 2**63 - 1, 2**62 + 1),
]


@pytest.mark.parametrize("hidden", ["", "lower", "upper", "step"])
@pytest.mark.parametrize("loop", AT_THE_LIMIT)
def test_the_induction_variable_does_not_wrap(loop, hidden):
    lowered = lower(counting_loop(*loop, hidden))
    assert pcf_xdsl.run(lowered, "main", max_steps=10_000) == len(range(*loop[2:]))


def test_a_cut_step_runs_in_mlir():
    assert peers.run_in_mlir(str(lower(counting_loop("i8", False, 0, 127, 2, "upper")))) == 64


@pytest.mark.parametrize(
    "loop",
    [
        ("i8", False, 0, 127, 1, "lower upper"),
        ("i8", False, 0, 100, 28, "lower"),
        ("i8", False, 1, 127, 2, ""),
        ("i8", False, 1, 127, 2, "upper"),
        ("index", False, 0, 9, 4, "lower upper step"),
    ],
)
def test_a_step_that_cannot_wrap_is_one_addition(loop):
    assert "arith.minui" not in names(lower(counting_loop(*loop)))


@pytest.mark.parametrize("seed", range(200, 203))
def test_the_blocks_and_branches_are_those_that_iree_gives(seed):
    def skeleton(text, *flags):
        printed = peers.tool("iree-opt", *flags, stdin=text)
        return re.findall(r"(?m)^ *(?:\^|cf\.|default|-?\d+:).*", re.sub(r"%[\w#-]+", "%", printed))

    text, _ = random_case(seed, depth=2)
    assert skeleton(str(lower(text))) == skeleton(text, "--convert-scf-to-cf") != []


def test_switch_cases_keep_all_64_bits():
    cases = [-1, 2**32 - 1, 2**32, -(2**63), 2**63 - 1]
    arms = "".join(
        f"case {case} {{ %k = arith.constant {k} : i32\n scf.yield %k : i32 }}\n"
        for k, case in enumerate(cases)
    )
    lowered = lower(f"""func.func @f(%n: index, %other: i32) -> i32 {{
      %r = scf.index_switch %n -> i32 {arms} default {{ scf.yield %other : i32 }}
      return %r : i32 }}""")
    reread = parse(str(lowered))
    assert [pcf_xdsl.run(reread, "f", n, 9) for n in [*cases, 0]] == [0, 1, 2, 3, 4, 9]


def test_a_reduction_takes_the_value_so_far_first():
    lowered = lower("""func.func @f(%lo: index, %hi: index, %one: index) -> (index, index) {
      %r:2 = scf.parallel (%i) = (%lo) to (%hi) step (%one) init (%one, %one) -> (index, index) {
        scf.reduce(%i, %i : index, index) {
        ^bb0(%x: index, %y: index): scf.reduce.return %x : index
        }, {
        ^bb0(%x: index, %y: index): scf.reduce.return %y : index
        }
      }
      return %r#0, %r#1 : index, index }""")
    assert pcf_xdsl.run(lowered, "f", 3, 8, 1) == (1, 7)


def test_a_forall_of_no_dimensions_runs_once():
    lowered = lower(function('scf.forall () in () { scf.if %c { "test.op"() : () -> () } }'))
    assert names(lowered)[2:] == ["cf.cond_br", "test.op", "cf.br", "func.return"]


CHOICE = """%v = scf.if %c -> (i32) { scf.yield %a : i32 } else { scf.yield %a : i32 }
"use.it"(%v) : (i32) -> ()"""
ONE_BLOCK_PARENTS = {
    "affine.for": function(
        '"affine.for"() <{lowerBoundMap = affine_map<() -> (0)>, step = 1 : index,'
        " upperBoundMap = affine_map<() -> (4)>, operandSegmentSizes = array<i32: 0, 0, 0>}>"
        f' ({{ ^bb0(%i: index): {CHOICE}\n"affine.yield"() : () -> () }}) : () -> ()'
    ),
    "memref.alloca_scope": function(
        f"memref.alloca_scope {{ {CHOICE}\n memref.alloca_scope.return }}"
    ),
    "linalg.generic": function(
        "%m = memref.alloca() : memref<i32>\n"
        "linalg.generic {indexing_maps = [affine_map<() -> ()>], iterator_types = []}"
        f" outs(%m : memref<i32>) {{ ^bb0(%o: i32): {CHOICE}\n linalg.yield %v : i32 }}"
    ),
    "pcf.loop": function(
        f"pcf.loop scope(#pcf.sequential) count(%n) execute[%i: index] {{ {CHOICE}\n pcf.return }}"
    ),
    "some.op": function(f'"some.op"() ({{ {CHOICE} }}) : () -> ()'),
    "builtin.module": f"%c = arith.constant true\n%a = arith.constant 1 : i32\n{CHOICE}",
}


@pytest.mark.parametrize("parent", ONE_BLOCK_PARENTS)
def test_blocks_stay_in_an_execute_region_where_the_parent_has_one(parent):
    lowered = lower(ONE_BLOCK_PARENTS[parent])
    assert names(lowered, "scf.") == ["scf.execute_region", "scf.yield"]
    wrapper = next(op for op in walk(lowered) if isinstance(op, scf.ExecuteRegionOp))
    assert op_name(wrapper.parent_op()) == parent
    assert tuple(wrapper.next_op.operands) == wrapper.results
    assert str(lower(str(lowered))) == str(lowered)


@pytest.mark.parametrize("parent", sorted(ONE_BLOCK_PARENTS.keys() - {"pcf.loop"}))
def test_mlir_accepts_the_wrapped_blocks(parent):
    text = str(lower(ONE_BLOCK_PARENTS[parent]))
    assert "cf.cond_br" in peers.tool("mlir-opt-22", "--allow-unregistered-dialect", stdin=text)


@pytest.mark.parametrize(
    "body",
    [
        f"omp.parallel {{ {CHOICE}\n omp.terminator }}",
        '"gpu.launch"(%n, %n, %n, %n, %n, %n)'
        " <{operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0>}> ({\n"
        f"^bb0({', '.join(f'%i{i}: index' for i in range(12))}): {CHOICE}\n"
        f'"gpu.terminator"() : () -> () }}) : ({", ".join(["index"] * 6)}) -> ()',
        f'"some.op"() ({{ cf.br ^x\n^x: {CHOICE} }}) : () -> ()',
    ],
    ids=["omp.parallel", "gpu.launch", "unknown with two blocks"],
)
def test_regions_that_allow_many_blocks_are_lowered_in_place(body):
    assert names(lower(function(body)), "scf.") == []


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "%t = tensor.empty() : tensor<4xi32>\n"
            "%r = scf.forall (%i) in (4) shared_outs(%o = %t) -> (tensor<4xi32>) {"
            " scf.forall.in_parallel {} }",
            "has shared_outs.*pcf-bufferize",
        ),
        (
            'scf.forall (%i) in (4) { scf.forall.in_parallel { "some.op"() : () -> () } }',
            "holds ops but has no shared_outs",
        ),
        (
            "scf.forall (%i) in (4) { gpu.barrier } {mapping = [#gpu.thread<x>]}",
            "has a mapping and a barrier",
        ),
        ("%v = scf.if %c -> (i32) { scf.yield %a : i32 } else { scf.yield }", r"needs \(i32\)"),
        ("scf.while : () -> () { scf.yield } do { scf.yield }", "add 'scf.condition'"),
    ],
)
def test_a_refusal_changes_nothing(body, message):
    module = parse(function(f"scf.if %c {{}}\n{body}\nscf.if %c {{}}"))
    before = str(module)
    with pytest.raises(DiagnosticException, match=message):
        LowerSCFToCFPass().apply(Context(), module)
    assert str(module) == before


def test_a_while_that_forwards_its_own_result_is_refused():
    body = """%r = scf.while : () -> i32 { scf.condition(%c) %r : i32 }
              do { ^bb0(%x: i32): scf.yield }"""
    with pytest.raises(DiagnosticException, match="forwards its own result"):
        lower(function(body))


@pytest.mark.parametrize("flag", ["<{unsignedCmp}> ({BODY})", "({BODY}) {unsignedCmp}"])
def test_a_generic_loop_may_be_unsigned(flag):
    loop = flag.replace("BODY", "^bb0(%i: i32): scf.yield")
    assert "cmpi ult" in str(
        lower(function(f'"scf.for"(%a, %a, %a) {loop} : (i32, i32, i32) -> ()'))
    )


def test_a_mapping_alone_is_dropped():
    lowered = lower(function("scf.forall (%i) in (4) {} {mapping = [#gpu.thread<x>]}"))
    assert "gpu.thread" not in str(lowered)


def test_new_ops_have_the_line_of_the_op_they_replace():
    lowered = lower(function("scf.forall (%i) in (4) {\n}\nscf.for %j = %n to %n step %n {\n}"))
    lines = [op.location.line.data for op in walk(lowered.body.op)]
    assert lines == [1] + [2] * 8 + [4] * 5 + [6]


def test_dead_ops_stay():
    lowered = lower(function("scf.if %c { %dead = arith.addi %a, %a : i32 }"))
    assert "%dead = arith.addi" in str(lowered)


def test_depth_takes_no_recursion():
    depth = sys.getrecursionlimit() * 2
    entry = Block(arg_types=[IndexType(), i1])
    n, condition = entry.args
    inner = []
    for _ in range(depth // 2):
        choice = scf.IfOp(condition, [], [*inner, scf.YieldOp()])
        body = Block([choice, scf.ReduceOp()], arg_types=[IndexType()])
        inner = [scf.ParallelOp([n], [n], [n], Region(body))]
    entry.add_ops([*inner, func.ReturnOp()])
    module = ModuleOp([func.FuncOp("f", ([IndexType(), i1], []), Region(entry))])
    verify_cfg(module)
    LowerSCFToCFPass().apply(Context(), module)
    verify_cfg(module)
    assert sum(isinstance(op, cf.ConditionalBranchOp) for op in walk(module)) == depth


def test_quickly_made_ops_equal_those_that_xdsl_makes():
    lowered = lower(random_case(0)[0])
    for op in walk(lowered):
        if not op.regions:
            twin = op.clone()
            assert all(hasattr(op, field) for field in vars(twin))
            assert (op.properties, op.result_types) == (twin.properties, twin.result_types)
            assert all(result.owner is op for result in op.results)
