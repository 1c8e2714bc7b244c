"""Writes fuse into foralls, and foralls fold into loops or become nests, with the same results."""

import numpy as np
import pytest
from fusing import checked, numbers, outside
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl

T, TILE, ROW = "tensor<6x8xi32>", "tensor<2x4xi32>", "tensor<1x4xi32>"
ARGUMENTS = numbers((6, 8), (6, 8))
WRITES, FOLD = "pcf-fuse-writes", "fold-forall-into-pcf-loop"
SQUARED = f"""%x = tensor.extract_slice %a[%i, %j] [2, 4] [1, 1] : {T} to {TILE}
  %y = linalg.mul ins(%x, %x : {TILE}, {TILE}) outs(%x : {TILE}) -> {TILE}"""


def forall(body=SQUARED, rows=6, start=0, mapping=""):
    return f"""scf.forall (%i, %j) = ({start}, 0) to ({rows}, 8) step (2, 4)
        shared_outs(%out = %b) -> {T} {{
      {body}
      scf.forall.in_parallel {{
        tensor.parallel_insert_slice %y into %out[%i, %j] [2, 4] [1, 1] : {TILE} into {T}
      }}
    }} {mapping}"""


def function(body, result=T):
    return f"""func.func @main(%a: {T}, %b: {T}) -> {result} {{
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      {body}
      return %r : {result}
    }}"""


def written(source, between=""):
    """`source` goes to every second row of a larger reference, from an offset made after it."""
    big, ref = "tensor<13x9xi32>", "!pcf.sref<13x9xi32, #pcf.sequential>"
    body = f"""%zeros = arith.constant dense<0> : {big}
      %r = pcf.generic scope(#pcf.sequential) execute(%ref = %zeros)[%id: index, %n: index]
          : ({ref}) -> ({big}) {{
        %t = {source}
        %at = arith.addi %id, %c1 : index
        {between}
        pcf.write_slice %t into %ref[%at, 1] [6, 8] [2, 1] : {T} into {ref}
        pcf.return
      }}"""
    return function(body.replace("!ref", ref), big)


def written_types(module):
    return {str(op.source.type) for op in module.walk() if op.name == "pcf.write_slice"}


ROWS = f"""scf.forall (%i) in (6) shared_outs(%out = %b) -> {T} {{
  %y = tensor.extract_slice %a[%i, 0] [1, 8] [1, 1] : {T} to tensor<8xi32>
  scf.forall.in_parallel {{
    tensor.parallel_insert_slice %y into %out[%i, 0] [1, 8] [1, 1] : tensor<8xi32> into {T}
  }}
}}"""
TO_LOOP = 'convert-forall-to-pcf{scope="#pcf_ext.threads"}'
TO_NEST = 'convert-forall-to-generic-nest{scopes="#pcf_ext.threads"}'


@pytest.mark.parametrize("source", [forall(), ROWS])
@pytest.mark.parametrize("first", ["verify-cfg", TO_LOOP, TO_NEST])
def test_a_write_moves_into_a_forall_a_loop_or_a_generic(source, first):
    after = checked(written(source), f"{first},{WRITES}", *ARGUMENTS, native=source != ROWS)
    assert T not in written_types(after)


def test_a_write_moves_through_nested_foralls():
    inner = f"""%x = tensor.extract_slice %a[%i, %j] [2, 4] [1, 1] : {T} to {TILE}
      %y = scf.forall (%k) in (2) shared_outs(%tile = %x) -> {TILE} {{
        %row = tensor.extract_slice %tile[%k, 0] [1, 4] [1, 1] : {TILE} to {ROW}
        %twice = linalg.add ins(%row, %row : {ROW}, {ROW}) outs(%row : {ROW}) -> {ROW}
        scf.forall.in_parallel {{
          tensor.parallel_insert_slice %twice into %tile[%k, 0] [1, 4] [1, 1] : {ROW} into {TILE}
        }}
      }}"""
    assert written_types(checked(written(forall(inner)), WRITES, *ARGUMENTS)) == {ROW}


@pytest.mark.parametrize(
    ("text", "options", "reason"),
    [
        (written(forall(rows=4)), "", "cover its result"),
        (
            written(forall(f"%y = pcf.read_slice %ref[%i, %j] [2, 4] [1, 1] : !ref to {TILE}")),
            "{assume-covered=true}",
            "'pcf.read_slice' above it may use its reference",
        ),
        (
            written(forall(), f"pcf.write_slice %b into %ref[0, 0] [6, 8] [1, 1] : {T} into !ref"),
            "{assume-covered=true}",
            "'pcf.write_slice' above it may use its reference",
        ),
    ],
    ids=["partial", "read", "written"],
)
def test_a_write_that_must_stay(text, options, reason, capsys):
    assert written_types(checked(text, WRITES + options, *ARGUMENTS)) == {T}
    assert reason in capsys.readouterr().err


def inner_loop(init="%out", count="%count", scope="#pcf_ext.threads", more=""):
    ref = f"!pcf.sref<2x4xi32, sync({scope})>"
    return f"""%x = tensor.extract_slice {init}[%i, %j] [2, 4] [1, 1] : {T} to {TILE}
      %count = arith.addi %c1, %c1 : index
      %varying = arith.minui %i, %c2 : index
      {more}
      %y = pcf.loop scope({scope}) count({count}) execute(%ref = %x)[%k: index]
          : ({ref}) -> ({TILE}) {{
        %row = pcf.read_slice %ref[%k, 0] [1, 4] [1, 1] : {ref} to {ROW}
        %square = linalg.mul ins(%row, %row : {ROW}, {ROW}) outs(%row : {ROW}) -> {ROW}
        pcf.write_slice %square into %ref[%k, 0] [1, 4] [1, 1] : {ROW} into {ref}
        pcf.return
      }}"""


@pytest.mark.parametrize("scope", ["#pcf_ext.threads", "#pcf.sequential"])
@pytest.mark.parametrize(("count", "start"), [("%count", 0), ("%c1", 2)])
def test_a_forall_folds_into_its_loop(scope, count, start):
    text = function("%r = " + forall(inner_loop(count=count, scope=scope), start=start))
    after = checked(text, FOLD, *ARGUMENTS, native=start == 0)
    assert not outside(after)
    assert [len(op.counts) for op in after.walk() if op.name == "pcf.loop"] == [3]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (forall(inner_loop(init="%a")), "is not the slice that the result replaces"),
        (forall(inner_loop(count="%varying")), "differs between the iterations"),
        (
            forall(inner_loop(more='%yes = arith.constant true cf.assert %yes, "x"')),
            "'cf.assert' in it",
        ),
        (
            forall(inner_loop(), mapping="{mapping = [#gpu.block<y>, #gpu.block<x>]}"),
            "other workers",
        ),
    ],
    ids=["init", "count", "effect", "mapping"],
)
def test_a_forall_that_cannot_fold(source, reason, capsys):
    assert "scf.forall" in outside(checked(function(f"%r = {source}"), FOLD, *ARGUMENTS))
    assert reason in capsys.readouterr().err


def nest(*scopes):
    return "convert-forall-to-generic-nest{scopes=" + ",".join(f'"#{s}"' for s in scopes) + "}"


NESTS = [
    ["pcf_ext.threads<4>"],
    ["pcf.sequential", "pcf.sequential"],
    ["pcf_ext.threads", "pcf.sequential"],
    ["iree_gpu.subgroup_scope", "iree_gpu.lane_scope"],
]


@pytest.mark.parametrize("scopes", NESTS, ids=str)
@pytest.mark.parametrize("start", [0, 2, 6])
def test_a_forall_becomes_a_nest(scopes, start):
    text = function("%r = " + forall(start=start))
    after = checked(text, nest(*scopes), *ARGUMENTS, native=start == 2 and "iree" not in scopes[0])
    assert not outside(after)
    assert [str(op.scope)[1:] for op in after.walk() if op.name == "pcf.generic"] == scopes


CONSUMER = f"\n%r = linalg.add ins(%t, %a : {T}, {T}) outs(%b : {T}) -> {T}"


@pytest.mark.parametrize("passes", [*(nest(*scopes) for scopes in NESTS), FOLD])
def test_what_these_passes_make_takes_consumers(passes):
    text = function("%t = " + forall(inner_loop() if passes == FOLD else SQUARED) + CONSUMER)
    assert not outside(checked(text, f"{passes},pcf-fuse-consumers", *ARGUMENTS))


def test_a_forall_whose_body_needs_the_workers_is_left(capsys):
    text = function("%r = " + forall(inner_loop()))
    assert "scf.forall" in outside(checked(text, nest("pcf_ext.threads"), *ARGUMENTS))
    assert "needs all the workers" in capsys.readouterr().err


@pytest.mark.parametrize(
    "scopes",
    [["pcf_ext.threads", "pcf_ext.threads<2>"], ["pcf_ext.gpu_thread", "iree_gpu.lane_scope"]],
)
def test_scopes_of_the_same_workers_are_refused(scopes):
    with pytest.raises(DiagnosticException, match="number the same workers"):
        pcf_xdsl.lower(pcf_xdsl.parse(function("%r = " + forall())), nest(*scopes))


@pytest.mark.parametrize(
    "then",
    [
        'convert-forall-to-pcf{scope="#pcf_ext.threads<4>"}',
        'convert-forall-to-generic-nest{scopes="#pcf_ext.threads<4>"}',
    ],
)
def test_the_share_of_a_lone_worker_stays_in_order(then):
    text = """func.func @main(%m: memref<index>, %n: index) {
      pcf.loop scope(#pcf.sequential) count(%n) execute[%i: index] {
        %old = memref.load %m[] : memref<index>
        %twice = arith.addi %old, %old : index
        %new = arith.addi %twice, %i : index
        memref.store %new, %m[] : memref<index>
        pcf.return
      }
      return
    }"""
    out = np.array(0)
    pcf_xdsl.run(pcf_xdsl.lower(pcf_xdsl.parse(text), f"lower-pcf,{then}"), "main", out, 4)
    assert out == 11


def test_the_share_of_a_lone_worker_is_not_folded_into_a_loop():
    text = """%n = arith.constant 4 : index
    scf.forall (%i) in (4) {
      pcf.loop scope(#pcf_ext.threads) count(%n) execute[%j: index] { pcf.return }
    }"""
    assert "scf.forall" not in str(pcf_xdsl.lower(pcf_xdsl.parse(text), FOLD))
    assert "scf.forall" in str(pcf_xdsl.lower(pcf_xdsl.parse(text + " {pcf_ext.one_worker}"), FOLD))
