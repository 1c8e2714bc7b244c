"""Shared buffers, initializers and the code around GPU ops mean the same once lowered."""

import numpy as np
import pytest
from pcf_programs import CONSTANTS, count, lowered

import pcf_xdsl
from pcf_xdsl.support.diagnostics import OpError

THREADS, GPU, BLOCKS = "#pcf_ext.threads<4>", "#pcf_ext.gpu_thread", "#pcf_ext.gpu_block"


def kernel(scope, body, before=""):
    return f"""#scope = {scope}
    !m = memref<4xindex>
    !ref = !pcf.sref<4xindex, #scope>
    {before}
    func.func @main(%out: !m, %n: index) {{ {CONSTANTS}\n{body}\nreturn }}"""


def team(body, initializer="", sync="true"):
    initializer = initializer and f"initialize {{ {initializer} }} -> (%given: index)"
    ids = "[%j: index, %js: index]" if initializer else "[%id: index, %ids: index]"
    head = f"pcf.generic sync {sync} scope(#scope) {initializer} execute{ids}"
    return f"{head} {{\n{body}\npcf.return }}"


def each(body):
    return (
        f"pcf.loop sync true scope(#scope) count(%c4) execute[%i: index] {{\n{body}\npcf.return }}"
    )


def rounds(body):
    return f"scf.for %t = %c0 to %c2 step %c1 {{\n{body}\n}}"


def assert_leaves(text, expected, n=0):
    for module in (pcf_xdsl.parse(text), lowered(text)):
        out = np.arange(4)
        pcf_xdsl.run(module, "main", out, n, workers=4)
        assert out.tolist() == expected


def assert_refused(text, message):
    with pytest.raises(OpError, match=message):
        pcf_xdsl.lower(pcf_xdsl.parse(text, allow_unregistered=True), "lower-pcf")


RESULT = "%r = pcf.generic sync true scope(#scope) execute(%b)[] : (!ref) -> (!m) { pcf.return }"
SLOT = "%slot = memref.alloca() : memref<!m>\n"
STORE = "memref.store %r, %slot[] : memref<!m>"
CARRIED = "scf.for %t = %c0 to %c2 step %c1 iter_args(%old = %out) -> !m {{\n{}\n}}"
OUTLIVE_THEIR_ROUND = {
    "alloca_scope": "%last = "
    + CARRIED.format(
        f"""%new = memref.alloca_scope -> (!m) {{ {RESULT} memref.alloca_scope.return %r : !m }}
        memref.copy %old, %new : !m to !m
        scf.yield %new : !m"""
    ),
    "reduce": f"""%first = scf.parallel (%t) = (%c0) to (%c2) step (%c1) init (%out) -> !m {{
      {RESULT}
      scf.reduce(%r : !m) {{ ^bb0(%p: !m, %q: !m): scf.reduce.return %p : !m }}
    }}""",
    "memory": SLOT + rounds(f"{RESULT}\n{STORE}"),
    "callee": SLOT + rounds(f"{RESULT}\nfunc.call @keep(%r, %slot) : (!m, memref<!m>) -> ()"),
    "unknown op": rounds(f'{RESULT}\n"acme.mystery"(%r) : (!m) -> ()'),
}
KEEP = f"func.func private @keep(%r: !m, %slot: memref<!m>) {{ {STORE} return }}"


@pytest.mark.parametrize("scope", [THREADS, GPU])
@pytest.mark.parametrize("way", OUTLIVE_THEIR_ROUND)
def test_a_result_that_may_outlive_its_round_is_refused(way, scope):
    text = kernel(scope, team(OUTLIVE_THEIR_ROUND[way]), KEEP)
    assert_refused(text, "the same buffer each time|its buffer may be freed")


@pytest.mark.parametrize("scope", [THREADS, GPU])
def test_a_reduction_is_not_advised_to_swap_buffers(scope):
    assert_refused(kernel(scope, team(OUTLIVE_THEIR_ROUND["reduce"])), "reduces .* each round")


@pytest.mark.parametrize("scope", [THREADS, GPU])
@pytest.mark.parametrize("loops", [False, True])
def test_a_result_after_a_branch_may_be_kept_unless_the_branches_loop(scope, loops):
    body = f"""{SLOT}cf.br ^make
    ^make:
      {RESULT}
      {STORE}
      %again = arith.cmpi ne, %n, %c0 : index
      cf.cond_br %again, {"^make" if loops else "^use"}, ^use
    ^use:
      %kept = memref.load %slot[] : memref<!m>
      %far = arith.subi %c3, %id : index
      memref.store %far, %kept[%id] : !m
      pcf_ext.barrier scope(#scope)
      %seen = memref.load %r[%id] : !m
      memref.store %seen, %out[%id] : !m"""
    if loops:
        assert_refused(kernel(scope, team(body)), "the same buffer each time")
    else:
        assert_leaves(kernel(scope, team(body)), [3, 2, 1, 0])


def test_a_buffer_for_each_round_may_be_kept():
    """As the refusal advises."""
    body = f"""{SLOT}{
        rounds(f'''%own = memref.view %all[%t][] : memref<64xi8> to !m
      {RESULT.replace("(%b)", "(%b = %own)")}
      {STORE}''')
    }"""
    text = kernel(THREADS, f"%all = memref.alloc() : memref<64xi8>\n{team(body)}")
    assert count(lowered(text), "memref.alloc") == 1


@pytest.mark.parametrize(
    ("body", "message"),
    [(STORE, "may outlive the call"), ("func.call @g(%slot) : (memref<!m>) -> ()", "is recursive")],
)
def test_a_gpu_result_that_may_outlive_its_call_is_refused(body, message):
    call = "func.call @g(%slot) : (memref<!m>) -> ()\n"
    callee = f"func.func private @g(%slot: memref<!m>) {{ {RESULT}\n{body}\nreturn }}"
    assert_refused(kernel(GPU, SLOT + call * 2, callee), message)


def test_an_allocation_behind_llvm_call_is_refused():
    callee = "llvm.func @g() { %r = pcf.alloc() : !ref llvm.return }"
    assert_refused(kernel(THREADS, team("llvm.call @g() : () -> ()"), callee), "its own buffer")


@pytest.mark.parametrize(
    "guard",
    [
        "%any = arith.cmpi sgt, %n, %c0 : index\nscf.if %any {{ {} }}",
        "%none = arith.cmpi eq, %n, %c0 : index\nscf.if %none {{ }} else {{ {} }}",
        "%some = arith.cmpi ult, %id, %n : index\nscf.if %some {{ {} }}",
        "scf.for %k = %c0 to %n step %c1 {{ {} }}",
        "pcf.loop scope(#scope) count(%n) execute[%k: index] {{ {} pcf.return }}",
        "%done = arith.cmpi eq, %n, %c0 : index\npcf.br.cond_return %done ^on\n^on: {}",
    ],
)
def test_an_allocation_that_is_not_reached_may_have_any_size(guard):
    alloc = """%s = pcf.alloc(%size) : !pcf.sref<?xindex, #scope>
    %cell = vector.broadcast %id : index to vector<1xindex>"""
    text = kernel(THREADS, f"%size = arith.subi %n, %c1 : index\n{team(guard.format(alloc))}")
    assert_leaves(text, [0, 1, 2, 3], n=0)
    assert_leaves(text, [0, 1, 2, 3], n=3)


@pytest.mark.parametrize(
    "size",
    [
        "arith.remsi %c4, %n : index",
        "arith.floordivsi %c4, %n : index",
        "affine.apply affine_map<()[s0] -> (4 mod s0)>()[%n]",
    ],
)
def test_a_division_is_not_taken_out_of_its_branch(size):
    body = f"""%any = arith.cmpi ne, %n, %c0 : index
    scf.if %any {{ %size = {size}\n%s = pcf.alloc(%size) : !pcf.sref<?xi8, #scope> }}"""
    assert_refused(kernel(THREADS, team(body)), "a size is only known later")


SHOW = "memref.store %given, %out[%j] : !m"


@pytest.mark.parametrize("scope", [THREADS, GPU])
@pytest.mark.parametrize(
    "initializer",
    [
        "%v = arith.addi %id, %c7 : index\npcf.yield %v : index",
        "pcf.yield %own : index",
    ],
)
def test_an_initializer_gives_all_workers_the_first_ones_value(initializer, scope):
    body = f"%own = arith.addi %id, %c7 : index\n{team(SHOW, initializer)}"
    assert_leaves(kernel(scope, team(body)), [7] * 4)


def test_so_does_one_in_a_function_that_gpu_threads_call():
    body = team(SHOW, "pcf.yield %x : index")
    callee = f"func.func private @g(%out: !m, %x: index) {{ {body} return }}"
    text = kernel(GPU, team("func.call @g(%out, %id) : (!m, index) -> ()"), callee)
    assert_leaves(text, [0] * 4)


@pytest.mark.parametrize("scope", [THREADS, GPU])
def test_running_workers_wait_for_an_initializer_that_does_nothing(scope):
    body = f"""%mirror = arith.subi %c3, %id : index
    %theirs = memref.load %out[%mirror] : !m
    {team("memref.store %theirs, %out[%j] : !m", "pcf.yield %c0 : index")}"""
    assert_leaves(kernel(scope, team(body)), [3, 2, 1, 0])


def test_an_initializer_may_not_call_what_needs_all_gpu_threads():
    callee = f"func.func private @g() {{ {CONSTANTS} {each('')} return }}"
    text = kernel(GPU, team("", "func.call @g() : () -> ()\npcf.yield %c0 : index"), callee)
    assert_refused(text, "is called from their initializer")


def test_with_no_barrier_the_body_may_not_write_what_the_initializer_reads():
    body = team(SHOW, "%v = memref.load %out[%c0] : !m\npcf.yield %v : index", sync="false")
    assert_refused(kernel(BLOCKS, body), "must run before any worker")


def test_gpu_threads_wait_before_they_overwrite_what_was_read_outside(capsys):
    body = f"""%first = memref.load %out[%c1] : !m
    {each("%v = arith.addi %first, %i : index memref.store %v, %out[%i] : !m")}"""
    assert_leaves(kernel(GPU, rounds(body)), [2, 3, 4, 5])
    assert capsys.readouterr().err == ""


WRITE = "memref.store %c7, %out[%c0] : !m"
ONCE = f"pcf.loop sync true scope(#scope) count(%c1) execute[%i: index] {{ {WRITE} pcf.return }}"


@pytest.mark.parametrize(
    ("scope", "outside", "is_warned"),
    [
        (GPU, WRITE, True),
        (GPU, "func.call @write(%out) : (!m) -> ()", True),
        (GPU, ONCE, False),
        (GPU, f"%own = memref.alloca() : !m\n{WRITE.replace('%out', '%own')}", False),
        (GPU, "%me = gpu.thread_id x\nmemref.store %c7, %out[%me] : !m", False),
        (THREADS, WRITE, False),
    ],
)
def test_a_shared_write_outside_a_gpu_op_is_warned_of(scope, outside, is_warned, capsys):
    callee = f"func.func private @write(%out: !m) {{ {CONSTANTS}\n{WRITE}\nreturn }}"
    lowered(kernel(scope, f"{outside}\n{each('')}", callee))
    warning = "warning: 'memref.store' may write memory that the workers of #pcf_ext.gpu_thread"
    printed = capsys.readouterr().err
    assert warning in printed if is_warned else printed == ""
