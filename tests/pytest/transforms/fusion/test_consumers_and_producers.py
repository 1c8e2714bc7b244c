"""Consumers and producers are fused where the result stays the same, and a remark says why not."""

import pytest
from fusing import checked, numbers, outside
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriteWalker

import pcf_xdsl
from pcf_xdsl.transforms.pcf_fuse_consumers import (
    Consumer,
    FuseConsumer,
    fuse_consumer,
    match_consumer,
)
from pcf_xdsl.transforms.pcf_fuse_producers import FuseProducer, Producer, match_producer

CONSUMERS, PRODUCERS = "pcf-fuse-consumers", "pcf-fuse-producers"
PROMISE = "{assume-covered=true}"
T = "tensor<7x6xi32>"


def binary(name, a, b, out=None, type=T):
    return f"linalg.{name} ins({a}, {b} : {type}, {type}) outs({out or a} : {type}) -> {type}"


def function(body, result=T, type=T):
    return f"""func.func @main(%a: {type}, %b: {type}) -> {result} {{
      {body}
      return %r : {result}
    }}"""


def tiled(body, sizes, result=T, type=T, scope="#pcf_ext.threads"):
    """`body`, after a loop that gives `%t = %a * %b` in tiles."""
    text = function(f"%t = {binary('mul', '%a', '%b', type=type)}\n{body}", result, type)
    tile = f'pcf-tile{{op="linalg.mul" sizes={sizes} scope="{scope}"}}'
    return pcf_xdsl.lower(pcf_xdsl.parse(text), tile)


def generic(inputs, output, maps, body="%v = arith.addi %x0, %o : i32"):
    names, types = (", ".join(part) for part in zip(*inputs, strict=True))
    kinds = ", ".join('"parallel"' if d in maps[-1] else '"reduction"' for d in "ij")
    listed = ", ".join(f"affine_map<(i, j) -> ({each})>" for each in maps)
    arguments = "".join(f"%x{n}: i32, " for n in range(len(inputs)))
    return f"""linalg.generic {{indexing_maps = [{listed}], iterator_types = [{kinds}]}}
      ins({names} : {types}) outs({" : ".join(output)}) {{
    ^bb0({arguments}%o: i32):
      {body}
      linalg.yield %v : i32
    }} -> {output[1]}"""


ARGUMENTS = numbers((7, 6), (7, 6))
ROW = "tensor<7xi32>"
ROW_SUMS = f"%one = arith.constant dense<1> : {ROW}\n%r = " + generic(
    [("%t", T)], ("%one", ROW), ["i, j", "i"]
)
DIAMOND = "\n".join(
    f"{result} = {binary(*parts)}"
    for result, *parts in [
        ("%p", "add", "%t", "%b"),
        ("%q", "sub", "%b", "%t"),
        ("%r", "max", "%p", "%q"),
    ]
)


@pytest.mark.parametrize("scope", ["#pcf_ext.threads", "#pcf.sequential", "#pcf_ext.gpu_thread"])
@pytest.mark.parametrize("type", [T, "tensor<?x?xi32>"])
def test_a_diamond_becomes_one_loop_with_one_result(scope, type):
    module = tiled(DIAMOND.replace(T, type), "3,4", type, type, scope)
    after = checked(module, CONSUMERS, *ARGUMENTS, native=scope.endswith("threads"))
    assert not outside(after)
    assert [len(op.results) for op in after.walk() if op.name == "pcf.loop"] == [1]


def test_a_reduction_is_fused_along_the_dimension_that_the_tiles_keep_whole():
    assert not outside(checked(tiled(ROW_SUMS, "3", ROW), CONSUMERS, *ARGUMENTS))


def test_sizes_that_only_the_tiled_op_related_are_still_covered():
    """The inputs are static and the output is not."""
    loose = "tensor<?x?xi32>"
    body = f"""%out = tensor.cast %b : {T} to {loose}
      %t = {generic([("%a", T)], ("%out", loose), ["i, j", "i, j"])}
      %r = {binary("add", "%t", "%t", type=loose)}"""
    passes = f'pcf-tile{{op="linalg.generic" sizes=3,4}},{CONSUMERS}'
    after = checked(function(body, loose), passes, *ARGUMENTS, native=True)
    assert "linalg.add" not in outside(after)


def test_a_size_of_the_result_may_be_needed_before_the_loop():
    type = "tensor<?x6xi32>"
    body = f"""%zero = arith.constant 0 : index
      %n = tensor.dim %t, %zero : {type}
      %e = tensor.empty(%n) : {type}
      %r = {binary("add", "%t", "%b", "%e", type)}"""
    assert not outside(checked(tiled(body, "2", type, type), CONSUMERS, *ARGUMENTS))


SQUARE = "tensor<6x6xi32>"
REFUSED = {
    "reduces along dimension 1": tiled(ROW_SUMS, "3,4", ROW),
    "different parts of its loops": tiled(
        "%r = "
        + generic(
            [("%t", SQUARE)] * 2,
            ("%b", SQUARE),
            ["i, j", "j, i", "i, j"],
            "%v = arith.subi %x0, %x1 : i32",
        ),
        "2,3",
        SQUARE,
        SQUARE,
    ),
    "depends on a whole result": tiled(
        "%z = arith.constant 0 : index\n%r = "
        + generic([("%t", T)], ("%b", T), ["i, j"] * 2, f"%v = tensor.extract %t[%z, %z] : {T}"),
        "3",
    ),
    "cannot move before the 'cf.assert'": tiled(
        '%yes = arith.constant true\ncf.assert %yes, "no zeros"\n%r = '
        + generic(
            [("%t", T)],
            ("%b", T),
            ["i, j"] * 2,
            "%k = arith.constant 1 : i32 %d = arith.ori %o, %k : i32 "
            "%v = arith.divsi %x0, %d : i32",
        ),
        "3",
    ),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_the_promise_does_not_waive(reason, capsys):
    arguments = numbers((6, 6), (6, 6)) if "parts" in reason else ARGUMENTS
    after = checked(REFUSED[reason], CONSUMERS + PROMISE, *arguments)
    assert outside(after) == {"linalg.generic": 1}
    assert reason in capsys.readouterr().err


def test_a_value_of_one_worker_does_not_go_into_a_loop_of_the_team(capsys):
    ref, row, scope = (
        "!pcf.sref<{}xi32, sync(#pcf_ext.threads<3>)>",
        "tensor<3xi32>",
        "scope(#pcf_ext.threads<3>)",
    )
    text = f"""func.func @main(%a: {row}) -> tensor<9xi32> {{
      %c3 = arith.constant 3 : index
      %r = pcf.generic {scope} execute(%all)[%id: index, %n: index]
          : ({ref.format(9)}) -> (tensor<9xi32>) {{
        %k = arith.index_cast %id : index to i32
        %own = tensor.splat %k : {row}
        %t = pcf.loop {scope} count(%c3) execute(%ref)[%i: index] : ({ref.format(3)}) -> ({row}) {{
          %x = tensor.extract_slice %a[%i] [1] [1] : {row} to tensor<1xi32>
          pcf.write_slice %x into %ref[%i] [1] [1] : tensor<1xi32> into {ref.format(3)}
          pcf.return
        }}
        %s = {binary("add", "%t", "%own", type=row)}
        %at = arith.muli %id, %c3 : index
        pcf.write_slice %s into %all[%at] [3] [1] : {row} into {ref.format(9)}
        pcf.return
      }}
      return %r : tensor<9xi32>
    }}"""
    checked(text, CONSUMERS + PROMISE, *numbers(3))
    assert "from worker to worker" in capsys.readouterr().err


@pytest.mark.parametrize("sizes", ["3", "3,4", "1,1"])
@pytest.mark.parametrize(
    ("op", "result"),
    [
        (f"tensor.extract_slice %t[0, 0] [4, 5] [1, 1] : {T} to", "tensor<4x5xi32>"),
        (f"tensor.extract_slice %t[4, 1] [2, 2] [1, 1] : {T} to", "tensor<2x2xi32>"),
        (f"tensor.collapse_shape %t [[0, 1]] : {T} into", "tensor<42xi32>"),
    ],
)
def test_slices_and_collapses(op, result, sizes):
    module = tiled(f"%r = {op} {result}", sizes, result)
    after = checked(module, CONSUMERS, *ARGUMENTS, native=sizes == "3,4")
    returned = next(op for op in after.walk() if op.name == "func.return")
    assert returned.operands[0].owner.name == "pcf.loop"


@pytest.mark.parametrize(
    ("op", "type"),
    [
        (f"tensor.extract_slice %t[0, 0] [4, 6] [1, 1] : {T} to", "tensor<4x6xi32>"),
        (f"tensor.collapse_shape %t [[0, 1]] : {T} into", "tensor<42xi32>"),
    ],
)
def test_fusion_goes_on_after_a_slice_or_a_collapse(op, type):
    module = tiled(f"%s = {op} {type}\n%r = {binary('add', '%s', '%s', type=type)}", "3", type)
    assert "linalg.add" not in outside(checked(module, CONSUMERS, *ARGUMENTS))


def rows(body, init="%p", kind="loop", type="tensor<8xi32>"):
    """A PCF op on two workers, whose tile starts at %at, between a producer and a consumer."""
    head = (
        "count(%c2) execute(%ref = {})[%i: index]"
        if kind == "loop"
        else "execute(%ref = {})[%i: index, %n: index]"
    )
    text = f"""%c2 = arith.constant 2 : index
      %c4 = arith.constant 4 : index
      %p = {binary("sub", "%a", "%b", type=type)}
      %t = pcf.{kind} scope(#pcf_ext.threads{"<2>" * (kind == "loop")}) {head.format(init)}
          : (!ref) -> ({type}) {{
        %at = arith.muli %i, %c4 : index
        {body}
        pcf.return
      }}
      %r = {binary("add", "%t", "%b", type=type)}"""
    scope = "#pcf_ext.threads" + "<2>" * (kind == "loop")
    return f"!ref = !pcf.sref<8xi32, {scope}>\n" + function(text, type, type)


def copy(source="%at", target="%at", size=4, type="tensor<4xi32>"):
    return f"""%x = pcf.read_slice %ref[{source}] [{size}] [1] : !ref to {type}
      pcf.write_slice %x into %ref[{target}] [{size}] [1] : {type} into !ref"""


EIGHT = numbers(8, 8)


def test_the_remarks_advice_works(capsys):
    """Only the caller knows that there will be two workers."""
    text = rows(copy(), kind="generic")
    assert outside(checked(text, f"{PRODUCERS},{CONSUMERS}", *EIGHT, workers=2)).total() == 2
    assert capsys.readouterr().err.count("say so with assume-covered=true") == 2
    assert not outside(
        checked(text, f"{PRODUCERS}{PROMISE},{CONSUMERS}{PROMISE}", *EIGHT, workers=2)
    )
    checked(text, CONSUMERS + "{remarks=false}", *EIGHT, workers=2)
    assert capsys.readouterr().err == ""


def test_a_generic_that_cuts_chunks_by_its_count_is_covered():
    chunks = """%c0 = arith.constant 0 : index
      %c8 = arith.constant 8 : index
      %chunk = arith.ceildivui %c8, %n : index
      %from = arith.muli %i, %chunk : index
      %first = arith.minsi %from, %c8 : index
      %rest = arith.subi %c8, %from : index
      %most = arith.minsi %chunk, %rest : index
      %size = arith.maxsi %most, %c0 : index
    """
    text = rows(chunks + copy("%first", "%first", "%size", "tensor<?xi32>"), kind="generic")
    for workers in (1, 3, 7):
        assert not outside(checked(text, f"{PRODUCERS},{CONSUMERS}", *EIGHT, workers=workers))


ONE = copy("%k", "%k", 1, "tensor<1xi32>")


@pytest.mark.parametrize(
    ("body", "left"),
    [
        (f"scf.for %k = %i to %c8 step %n {{ {ONE} }}", 0),
        (f"scf.for %k = %i to %c4 step %n {{ {ONE} }}", 2),
        (f"scf.for %k = %i to %c8 step %c4 {{ {ONE} }}", 2),
        (
            f"pcf.loop scope(#pcf_ext.threads) count(%c8) execute[%k: index] "
            f"{{ {ONE} pcf.return }}",
            0,
        ),
    ],
    ids=["in turns", "too short", "too sparse", "shared loop"],
)
def test_workers_that_share_an_inner_loop(body, left):
    text = rows(f"%c8 = arith.constant 8 : index {body}", kind="generic")
    assert outside(checked(text, f"{PRODUCERS},{CONSUMERS}", *EIGHT)).total() == left


def test_a_read_in_a_loop_of_blocks_keeps_the_producer_out():
    body = f"""cf.br ^round(%c2 : index)
    ^round(%k: index):
      %x = pcf.read_slice %ref[%at] [4] [1] : !ref to tensor<4xi32>
      %y = {binary("add", "%x", "%x", type="tensor<4xi32>")}
      pcf.write_slice %y into %ref[%at] [4] [1] : tensor<4xi32> into !ref
      %again = arith.cmpi eq, %k, %c2 : index
      cf.cond_br %again, ^round(%c4 : index), ^done
    ^done:"""
    passes = f"{PRODUCERS}{PROMISE},{CONSUMERS}{PROMISE}"
    after = checked(rows(body, kind="generic"), passes, *EIGHT, workers=2)
    assert outside(after) == {"linalg.sub": 1}


def test_a_read_of_another_workers_tile_after_a_barrier_keeps_the_producer_out(capsys):
    body = """%mine = tensor.extract_slice %b[%at] [4] [1] : tensor<8xi32> to tensor<4xi32>
      %other = arith.subi %c4, %at : index
      %first = arith.cmpi ult, %i, %c2 : index
      pcf.write_slice %mine into %ref[%at] [4] [1] : tensor<4xi32> into !ref
      pcf_ext.barrier scope(#pcf_ext.threads)
      %x = pcf.read_slice %ref[%other] [4] [1] : !ref to tensor<4xi32>
      pcf_ext.barrier scope(#pcf_ext.threads)
      pcf.write_slice %x into %ref[%at] [4] [1] : tensor<4xi32> into !ref"""
    after = checked(rows(body, kind="generic"), PRODUCERS + PROMISE, *EIGHT, workers=2)
    assert "linalg.sub" in outside(after)
    assert "may overlap an earlier write" in capsys.readouterr().err


def test_a_producer_is_read_as_a_vector_with_its_excess_lanes_zero():
    body = """%x = pcf.read_slice %ref[%at] [4] [1] : !ref to vector<6xi32>
      %y = vector.shuffle %x, %x [5, 2, 1, 0] : vector<6xi32>, vector<6xi32>
      pcf.write_slice %y into %ref[%at] [4] [1] : vector<4xi32> into !ref"""
    assert "linalg.sub" not in outside(checked(rows(body), PRODUCERS, *EIGHT, native=True))


def test_inputs_are_fused_unless_that_computes_them_again(capsys):
    body = f"""%p = {binary("add", "%a", "%b", type=SQUARE)}
      %q = {binary("sub", "%a", "%b", type=SQUARE)}
      %r = {binary("matmul", "%p", "%q", "%a", SQUARE)}"""
    passes = f"pcf-tile{{sizes=4}},{PRODUCERS}"
    after = checked(function(body, SQUARE, SQUARE), passes, *numbers((6, 6), (6, 6)))
    assert outside(after) == {"linalg.sub": 1}
    passes = f"pcf-tile{{sizes=4,4}},{PRODUCERS}"
    assert (
        outside(checked(function(body, SQUARE, SQUARE), passes, *numbers((6, 6), (6, 6)))).total()
        == 2
    )
    assert "computed many times" in capsys.readouterr().err


def test_matching_changes_nothing_and_a_caller_chooses():
    module = pcf_xdsl.parse(rows(copy()))
    before, ops = str(module), {op.name: op for op in module.walk()}
    assert isinstance(match_producer(ops["linalg.sub"]), Producer)
    assert match_consumer(ops["linalg.sub"]) is None
    match = match_consumer(ops["linalg.add"])
    assert isinstance(match, Consumer) and str(module) == before
    fuse_consumer(match)
    assert outside(module) == {"linalg.sub": 1}


@pytest.mark.parametrize("reverse", [False, True])
def test_the_patterns_work_together_under_xdsls_walker(reverse):
    module = pcf_xdsl.parse(rows(copy()))
    wanted = pcf_xdsl.run(module, "main", *EIGHT)
    applier = GreedyRewritePatternApplier([FuseProducer(), FuseConsumer()], dce_enabled=False)
    PatternRewriteWalker(applier, walk_reverse=reverse).rewrite_module(module)
    assert not outside(module)
    assert (pcf_xdsl.run(module, "main", *EIGHT) == wanted).all()
    assert all(op.location != module.location or op is module for op in module.walk())
