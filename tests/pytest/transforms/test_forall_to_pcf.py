"""convert-forall-to-pcf."""

import numpy as np
import pytest
from pcf_programs import assert_gives, assert_refused, bump, count, lowered, program
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl


def convert(scope):
    return f'convert-forall-to-pcf{{scope="{scope}"}}'


def loops(module):
    return [op for op in module.walk() if op.name == "pcf.loop"]


@pytest.mark.parametrize("scope", ["#pcf.sequential", "pcf_ext.threads<3>"])
@pytest.mark.parametrize(
    ("bounds", "digits"),
    [
        ("in (5)", "11111000"),
        ("= (1) to (8) step (3)", "01001001"),
        ("= (%c2) to (%c7) step (%c2)", "00101010"),
        ("= (%c5) to (%c4) step (%c3)", "00000000"),
        ("= (6) to (2) step (1)", "00000000"),
    ],
)
def test_any_bounds_and_steps(bounds, digits, scope):
    text = program(f"scf.forall (%i) {bounds} {{ {bump('%i')} }}")
    assert len(loops(assert_gives(text, digits, convert(scope)))) == 1
    assert_gives(text, digits, f"{convert(scope)},lower-pcf")


def test_negative_lower_bounds_and_no_loops():
    body = f"""scf.forall (%i) = (-3) to (2) step (2) {{
      %at = arith.addi %i, %c3 : index
      {bump("%at")}
    }}
    scf.forall () in () {{ {bump("%c7")} }}"""
    assert_gives(program(body), "10101001", "convert-forall-to-pcf,lower-pcf")


@pytest.mark.parametrize(("lower", "upper", "digits"), [(3, -3, "0"), (-3, 3, "6")])
def test_bounds_that_are_further_apart_than_an_index_can_count(lower, upper, digits):
    body = f"""%far = arith.constant {upper * 2**61} : index
    scf.forall (%i) = ({lower * 2**61}) to (%far) step ({2**61}) {{ {bump("%c7")} }}"""
    converted = lowered(program(body), "convert-forall-to-pcf")
    assert pcf_xdsl.run(converted) == int(digits)


def test_an_inner_forall_stays_with_the_worker_that_reaches_it():
    body = f"""scf.forall (%i) = (0) to (6) step (3) {{
      scf.forall (%j) in (2) {{
        %at = arith.addi %i, %j : index
        {bump("%at")}
      }}
    }}"""
    module = assert_gives(program(body), "11011000", convert("#pcf_ext.threads"))
    assert [str(op.scope) for op in loops(module)] == ["#pcf_ext.threads", "#pcf.sequential"]


def test_an_op_inside_a_forall_keeps_its_workers():
    body = f"""scf.forall (%i) = (0) to (8) step (4) {{
      pcf.generic scope(#pcf_ext.threads<3>) execute[%id: index, %n: index] {{
        %at = arith.addi %i, %id : index
        {bump("%at")}
        pcf.return
      }}
    }}"""
    assert_gives(program(body), "11101110", convert("#pcf_ext.threads"))


def test_a_gpu_forall_is_finished_before_the_next_one_reads():
    text = """func.func @reverse(%a: memref<8xindex>, %b: memref<8xindex>) {
      %last = arith.constant 7 : index
      scf.forall (%i) in (8) { memref.store %i, %a[%i] : memref<8xindex> }
      scf.forall (%i) in (8) {
        %mirror = arith.subi %last, %i : index
        %value = memref.load %a[%mirror] : memref<8xindex>
        memref.store %value, %b[%i] : memref<8xindex>
      }
      return
    }"""
    a, b = np.zeros((2, 8), np.int64)
    pcf_xdsl.run(lowered(text, f"{convert('#pcf_ext.gpu_thread')},lower-pcf"), "reverse", a, b)
    assert b.tolist() == [7, 6, 5, 4, 3, 2, 1, 0]


@pytest.mark.parametrize("scope", ["#pcf.sequential", "#pcf_ext.threads<2>"])
def test_inserts_pair_by_destination_and_may_reduce_rank(scope):
    text = """
    !grid = tensor<3x2xi64>
    func.func @swap_rows(%a: !grid, %b: !grid) -> (!grid, !grid) {
      %r:2 = scf.forall (%i) in (2) shared_outs(%x = %a, %y = %b) -> (!grid, !grid) {
        %from_x = tensor.extract_slice %x[%i, 0] [1, 2] [1, 1] : !grid to tensor<2xi64>
        %from_y = tensor.extract_slice %y[%i, 0] [1, 2] [1, 1] : !grid to tensor<1x2xi64>
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %from_x into %y[%i, 0] [1, 2] [1, 1]
            : tensor<2xi64> into !grid
          tensor.parallel_insert_slice %from_y into %x[%i, 0] [1, 2] [1, 1]
            : tensor<1x2xi64> into !grid
        }
      }
      return %r#0, %r#1 : !grid, !grid
    }"""
    a = np.arange(6).reshape(3, 2)
    module = lowered(text, convert(scope))
    x, y = pcf_xdsl.run(module, "swap_rows", a, -a)
    assert count(module, "pcf.write_slice") == 2
    assert x.tolist() == [[0, -1], [-2, -3], [4, 5]]
    assert y.tolist() == [[0, 1], [2, 3], [-4, -5]]


def mapped(*entries):
    loop = f"scf.forall (%i, %j) in (2, 3) {{}} {{mapping = [{', '.join(entries)}]}}"
    return f"func.func @f() {{ {loop} return }}"


LOCAL = "#iree_codegen.local_mapping<{}>".format
WORKGROUP = "#iree_codegen.workgroup_mapping<{}>".format


@pytest.mark.parametrize(
    ("scope", "mapping", "counts"),
    [
        ("#pcf.sequential", (LOCAL(1), LOCAL(0)), [3, 2]),
        ("#pcf_ext.gpu_thread", (LOCAL(0), LOCAL(1)), [2, 3]),
        ("#pcf_ext.gpu_thread", ("#gpu.thread<x>", "#gpu.thread<y>"), [2, 3]),
        ("#iree_codegen.workgroup_scope", (WORKGROUP("z"), WORKGROUP("x")), [3, 1, 2]),
        ("#pcf_ext.gpu_thread", ("#gpu.block<x>", "#gpu.block<y>"), None),
        ("#pcf.sequential", ("#gpu.thread<x>", "#gpu.thread<y>"), None),
    ],
)
def test_a_mapping_orders_the_counts_or_keeps_the_forall(scope, mapping, counts):
    module = lowered(mapped(*mapping), convert(scope))
    found = [[n.owner.value.value.data for n in op.counts] for op in loops(module)]
    assert (found, count(module, "scf.forall")) == (([], 1) if counts is None else ([counts], 0))


def test_two_loops_on_one_dimension_are_refused():
    assert_refused(mapped(LOCAL(0), LOCAL(0)), "convert-forall-to-pcf", "maps two loops")


@pytest.mark.parametrize(
    "scope", ["threads", "#gpu.thread<x>", "#pcf_ext.threads<0>", "#pcf.sequential x", "", "#a.b"]
)
def test_a_bad_scope_is_refused(scope):
    with pytest.raises(DiagnosticException, match=r"cannot use .* as its scope"):
        lowered(program(""), convert(scope))


def two_fills(second, mark=""):
    loops = (
        f"scf.forall (%i) = ({at}) to ({at + 2}) step (1) {{ memref.store %i, {to}[%i] : !m }}"
        for at, to in enumerate(("%a", second))
    )
    return f"""!m = memref<4xindex>
    func.func @main(%a: !m {mark}, %b: !m {mark}) {{ {" ".join(loops)} return }}"""


@pytest.mark.parametrize("mark", ["", "{llvm.noalias}"])
def test_foralls_that_only_may_meet_lower_for_blocks_with_a_warning(mark, capsys):
    module = lowered(two_fills("%b", mark), f"{convert('#pcf_ext.gpu_block')},lower-pcf")
    assert ("mark the function's memrefs llvm.noalias" in capsys.readouterr().err) == (not mark)
    a, b = np.zeros((2, 4), np.int64)
    pcf_xdsl.run(module, "main", a, b, workers=2)
    assert (a.tolist(), b.tolist()) == ([0, 1, 0, 0], [0, 1, 2, 0])


def test_foralls_that_do_meet_get_the_warning_and_then_a_finding(capsys):
    module = lowered(two_fills("%a"), f"{convert('#pcf_ext.gpu_block')},lower-pcf")
    assert "cannot wait for each other" in capsys.readouterr().err
    with pytest.raises(DiagnosticException, match="race"):
        pcf_xdsl.run(module, "main", *np.zeros((2, 4), np.int64), workers=2)


@pytest.mark.parametrize("scope", ["#pcf_ext.gpu_thread", "#pcf_ext.gpu_block"])
def test_a_workers_share_is_not_shared_out_again(scope):
    module = pcf_xdsl.parse(f"""
    func.func @main(%out: memref<16xindex>, %n: index) {{
      pcf.loop scope({scope}) count(%n) execute[%i: index] {{
        memref.store %i, %out[%i] : memref<16xindex>
        pcf.return
      }}
      return
    }}""")
    again = pcf_xdsl.lower(module, f'lower-pcf,convert-forall-to-pcf{{scope="{scope}"}},lower-pcf')
    out = np.zeros(16, np.int64)
    pcf_xdsl.run(again, "main", out, 16, workers={scope.partition(".")[2]: 4})
    assert out.tolist() == list(range(16))
