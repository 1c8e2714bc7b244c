"""What is the same in every round is allocated once, in loops of branches and parallel ones too."""

import pytest
from heap import count
from tensor_programs import VECTOR, bufferized, program

import pcf_xdsl

NO_STACK = "{stack-limit=0}"


def reversal(result, source, type):
    """It cannot be done in place."""
    return f"""{result}_size = tensor.dim {source}, %c0 : {type}
    {result} = tensor.generate {f"{result}_size" if type == "!d" else ""} {{ ^bb0(%at: index):
      %from = arith.subi %c7, %at : index
      %element = tensor.extract {source}[%from] : {type}
      %more = arith.addf %element, %one : f32
      tensor.yield %more : f32
    }} : {type}
    """


def allocations(module, options=NO_STACK):
    return [bufferized(module, VECTOR, n, options=options)[1].allocations for n in (0, 2, 7)]


HEAD = """^head(%i: index, %old: T):
  %next = arith.addi %i, %c1 : index
  %goes_on = arith.cmpi slt, %i, %n : index
"""
LOOPS = {
    "test first": f"""cf.br ^head(%c0, %x : index, T)
    {HEAD} cf.cond_br %goes_on, ^body(%old : T), ^end(%old : T)
    ^body(%same: T): NEW(%same) cf.br ^head(%next, %new : index, T)
    ^end(%r: T): return %r : T""",
    "one block, two entries": f"""%is_two = arith.cmpi eq, %n, %c2 : index
    cf.cond_br %is_two, ^head(%c0, %x : index, T), ^head(%c1, %x : index, T)
    {HEAD} NEW(%old) cf.cond_br %goes_on, ^head(%next, %new : index, T), ^end
    ^end: %r = arith.mulf %old, %new : T
    return %r : T""",
    "two ways back": f"""cf.br ^head(%c0, %x : index, T)
    {HEAD} NEW(%old) cf.cond_br %goes_on, ^body, ^end
    ^body: %is_one = arith.cmpi eq, %i, %c1 : index
    cf.cond_br %is_one, ^head(%next, %new : index, T), ^other
    ^other: %marked = tensor.insert %one into %new[%i] : T
    cf.br ^head(%next, %marked : index, T)
    ^end: return %new : T""",
}


def loop_program(text, type):
    for source in ("%same", "%old", "%x"):
        text = text.replace(f"NEW({source})", reversal("%new", source, type))
    return program(f"(%x: {type}, %n: index) -> {type}", text.replace("T", type))


@pytest.mark.parametrize("type", ["!v", "!d"])
@pytest.mark.parametrize("loop", LOOPS)
def test_two_buffers_take_turns_in_a_loop_of_branches(loop, type):
    assert allocations(loop_program(LOOPS[loop], type)) == [2, 2, 2]


def test_the_copy_for_the_way_out_is_not_made_in_each_round():
    text = f"""cf.br ^head(%c0, %x : index, T)
    {HEAD} %new = tensor.insert %one into %old[%i] : T
    cf.cond_br %goes_on, ^head(%next, %new : index, T), ^end(%new, %new : T, T)
    ^end(%a: T, %b: T): %r = arith.addf %a, %b : T
    return %r : T"""
    assert allocations(loop_program(text, "!v")) == [2, 2, 2]


def test_a_buffer_that_a_round_may_pass_on_is_not_reused():
    text = LOOPS["two ways back"].replace("^head(%next, %new", "^head(%next, %old")
    _, few, many = allocations(loop_program(text, "!v"))
    assert few < many


@pytest.mark.parametrize("type", ["!v", "!d"])
def test_a_temporary_that_lives_in_several_blocks_is_made_once(type):
    text = f"""cf.br ^head(%c0, %x : index, T)
    {HEAD} cf.cond_br %goes_on, ^body, ^end
    ^body: NEW(%x) cf.br ^latch
    ^latch: %sum = arith.addf %old, %new : T
    %first = tensor.extract %new[%c0] : T
    %marked = tensor.insert %first into %sum[%i] : T
    cf.br ^head(%next, %marked : index, T)
    ^end: return %old : T"""
    none, few, many = allocations(loop_program(text, type))
    assert none == few == many


@pytest.mark.parametrize(
    "opening", ["scf.forall (%i) in (%n) {", "scf.parallel (%i) = (%c0) to (%n) step (%c1) {"]
)
def test_a_serialized_loop_shares_its_temporary(opening):
    body = f"""%out = memref.alloca() : memref<8xf32>
    linalg.fill ins(%one : f32) outs(%out : memref<8xf32>)
    {opening} {reversal("%new", "%x", "!d")}
      %picked = tensor.extract %new[%i] : !d
      memref.store %picked, %out[%i] : memref<8xf32> }}
    %r = memref.load %out[%c1] : memref<8xf32>
    return %r : f32"""
    module = program("(%x: !d, %n: index) -> f32", body)
    assert allocations(module, "") == [0, 2, 7]
    assert allocations(module, "{serialize=true}") == [1, 1, 1]
    assert pcf_xdsl.jit(module)(VECTOR, 7) == VECTOR[6] + 1


def test_the_temporary_of_a_loop_that_never_runs_takes_no_memory():
    body = """%r = scf.for %i = %c0 to %n step %c1 iter_args(%last = %one) -> (f32) {
      %t = tensor.splat %last[%size] : !d
      %e = tensor.extract %t[%i] : !d
      scf.yield %e : f32
    }
    return %r : f32"""
    module = program("(%n: index, %size: index) -> f32", body)
    assert bufferized(module, 0, 1 << 50)[1].results[0] == 1
    lowered, run = bufferized(module, 3, 4)
    assert (run.allocations, count(lowered, "memref.alloc")) == (1, 1)
