"""How many buffers and copies the usual programs take. Each also keeps its result."""

import resource

import pytest
from heap import copies, count, run_counting
from tensor_programs import MATRIX, VECTOR, bufferized, program

import pcf_xdsl


def add(result, left, right, out, type="!v"):
    operands = f"ins({left}, {right} : {type}, {type}) outs({out} : {type})"
    return f"{result} = linalg.add {operands} -> {type}\n"


def tile_of(name, source):
    return f"{name} = tensor.extract_slice {source}[%at, 0] [4, 8] [1, 1] : !m to !t\n"


def tiled_matmul(init, start):
    return f"""%e = tensor.empty() : !m
    %r = pcf.loop scope(#pcf_ext.threads<2>) count(%c2)
        execute(%ref {init})[%i: index] : (!ref) -> (!m) {{
      %at = arith.muli %i, %c4 : index
      {tile_of("%rows", "%a")} {start}
      %p = linalg.matmul ins(%rows, %b : !t, !m) outs(%start : !t) -> !t
      pcf.write_slice %p into %ref[%at, 0] [4, 8] [1, 1] : !t into !ref
      pcf.return
    }}
    return %r : !m"""


FILL = "%start = linalg.fill ins(%one : f32) outs(%tile : !t) -> !t"
FORALL = f"""%r = scf.forall (%at) = (0) to (8) step (4) shared_outs(%out = %b) -> (!m) {{
      {tile_of("%rows", "%a")} {tile_of("%start", "%out")}
      %p = linalg.matmul ins(%rows, %b : !t, !m) outs(%start : !t) -> !t
      scf.forall.in_parallel {{
        tensor.parallel_insert_slice %p into %out[%at, 0] [4, 8] [1, 1] : !t into !m
      }}
    }}
    return %r : !m"""
FOR = f"""%e = tensor.empty() : !m
    %r = scf.for %at = %c0 to %c8 step %c4 iter_args(%out = %e) -> (!m) {{
      {tile_of("%rows", "%a")} {tile_of("%tile", "%out")} {FILL}
      %p = linalg.matmul ins(%rows, %b : !t, !m) outs(%start : !t) -> !t
      %next = tensor.insert_slice %p into %out[%at, 0] [4, 8] [1, 1] : !t into !m
      scf.yield %next : !m
    }}
    return %r : !m"""


@pytest.mark.parametrize(
    ("body", "copied"),
    [
        (tiled_matmul("= %e", f"%tile = tensor.empty() : !t {FILL}"), 0),
        (tiled_matmul("", f"%tile = tensor.empty() : !t {FILL}"), 0),
        (tiled_matmul("= %e", tile_of("%tile", "%e") + FILL), 0),
        (tiled_matmul("= %b", f"%tile = tensor.empty() : !t {FILL}"), 0),
        (FOR, 0),
        # These start from an argument, which is copied into the result.
        (
            tiled_matmul("= %b", "%start = pcf.read_slice %ref[%at, 0] [4, 8] [1, 1] : !ref to !t"),
            1,
        ),
        (FORALL, 1),
    ],
)
def test_a_tiled_matmul_needs_only_its_result(body, copied):
    module, run = bufferized(program("(%a: !m, %b: !m) -> !m", body), MATRIX, MATRIX.T.copy())
    assert (run.allocations, count(module, "memref.alloca"), copies(module)) == (1, 0, copied)
    assert "strided<[?" not in str(module)


def test_an_iteration_reads_its_own_tile_of_the_init_in_place():
    body = "%z = tensor.splat %one : !m\n" + tiled_matmul("= %z", tile_of("%start", "%z"))
    module, run = bufferized(program("(%a: !m, %b: !m) -> !m", body), MATRIX, MATRIX)
    assert (run.allocations, copies(module)) == (1, 0)


def test_tiles_that_overlap_read_a_copy_of_the_init():
    body = """%z = tensor.splat %one : !v
    %r = pcf.loop scope(#pcf.sequential) count(%c4)
        execute(%out = %z)[%i: index] : (!pcf.sref<8xf32, #pcf.sequential>) -> (!v) {
      %x = tensor.extract_slice %z[%i] [2] [1] : !v to tensor<2xf32>
      %y = arith.addf %x, %x : tensor<2xf32>
      pcf.write_slice %y into %out[%i] [2] [1]
        : tensor<2xf32> into !pcf.sref<8xf32, #pcf.sequential>
      pcf.return
    }
    return %r : !v"""
    _, run = bufferized(program("() -> !v", body))
    assert run.results == [[2] * 5 + [1] * 3]


@pytest.mark.parametrize("type", ["!v", "!d"])
@pytest.mark.parametrize("shares_empty", [False, True])
def test_a_chain_of_elementwise_ops_needs_only_its_result(type, shares_empty):
    body = f"%n = tensor.dim %x0, %c0 : {type}\n"
    for i in range(5):
        body += f"%e{i} = tensor.empty({'%n' * (type == '!d')}) : {type}\n"
        body += add(f"%x{i + 1}", f"%x{i}", "%x0", "%e0" if shares_empty else f"%e{i}", type)
    module, run = bufferized(
        program(f"(%x0: {type}) -> {type}", f"{body} return %x5 : {type}"), VECTOR
    )
    assert (run.allocations, copies(module)) == (1, 0)


@pytest.mark.parametrize(
    "store",
    [
        "iree_codegen.store_to_buffer %z, %out : !v into memref<8xf32>",
        "bufferization.materialize_in_destination %z in writable %out : (!v, memref<8xf32>) -> ()",
    ],
)
def test_a_stored_result_is_computed_where_it_goes(store):
    body = "%e = tensor.empty() : !v\n" + add("%y", "%x", "%x", "%e") + add("%z", "%y", "%x", "%e")
    module = program("(%x: !v, %out: memref<8xf32>)", f"{body}{store}\nreturn")
    module, run = bufferized(module, VECTOR, VECTOR)
    assert (run.allocations, copies(module)) == (0, 0)


@pytest.mark.parametrize(("mark", "copied"), [("{llvm.noalias}", 0), ("", 1)])
def test_memrefs_may_overlap_unless_they_are_marked(mark, copied):
    body = f"""%x = iree_codegen.load_from_buffer %in : memref<8xf32> -> !v
    %e = tensor.empty() : !v
    {add("%y", "%x", "%x", "%e")}
    iree_codegen.store_to_buffer %y, %out : !v into memref<8xf32>
    return"""
    module = program(f"(%in: memref<8xf32> {mark}, %out: memref<8xf32> {mark})", body)
    assert copies(bufferized(module, VECTOR, VECTOR)[0]) == copied


BUMP = """func.func private @bump(%t: !v, %i: index) -> !v {
  %x = tensor.extract %t[%i] : !v
  %y = arith.addf %x, %x : f32
  %r = tensor.insert %y into %t[%i] : !v
  return %r : !v
}"""


@pytest.mark.parametrize(
    "update",
    [
        "%next = tensor.insert %one into %t[%i] : !v",
        "%next = func.call @bump(%t, %i) : (!v, index) -> !v",
        "%e = tensor.empty() : !v\n" + add("%next", "%t", "%x", "%e"),
        """%odd = arith.index_cast %i : index to i1
        %next = scf.if %odd -> !v {
          %u = tensor.insert %one into %t[%i] : !v
          scf.yield %u : !v
        } else { scf.yield %t : !v }""",
    ],
)
def test_a_loop_updates_a_tensor_in_place(update):
    body = f"""%start = arith.addf %x, %x : !v
    %r:2 = scf.for %i = %c0 to %c8 step %c1 iter_args(%t = %start, %same = %x) -> (!v, !v) {{
      {update}
      scf.yield %next, %same : !v, !v
    }}
    return %r#0 : !v"""
    module, run = bufferized(program("(%x: !v) -> !v", body, BUMP * ("@bump" in update)), VECTOR)
    assert (run.allocations, copies(module)) == (1, 0)


def jacobi_step(type, size):
    return f"""%e = tensor.empty({size}) : {type}
    %new = linalg.generic {{indexing_maps = [#each, #each], iterator_types = ["parallel"]}}
        ins(%old : {type}) outs(%e : {type}) {{
    ^bb0(%here: f32, %unused: f32):
      %at = linalg.index 0 : index
      %next = arith.addi %at, %c1 : index
      %right = arith.remui %next, %c8 : index
      %there = tensor.extract %old[%right] : {type}
      %most = arith.maximumf %here, %there : f32
      %value = arith.subf %most, %one : f32
      linalg.yield %value : f32
    }} -> {type}"""


def jacobi(type, size, is_while=False):
    step = f"%own = tensor.dim %old, %c0 : {type}\n{jacobi_step(type, size)}"
    loop = f"""%r = scf.for %i = %c0 to %rounds step %c1 iter_args(%old = %x) -> ({type}) {{
      {step}
      scf.yield %new : {type}
    }}"""
    if is_while:
        loop = f"""%last, %r = scf.while (%i = %c0, %t = %x) : (index, {type}) -> (index, {type}) {{
          %more = arith.cmpi slt, %i, %rounds : index
          scf.condition(%more) %i, %t : index, {type}
        }} do {{
        ^bb0(%j: index, %old: {type}):
          {step}
          %k = arith.addi %j, %c1 : index
          scf.yield %k, %new : index, {type}
        }}"""
    body = f"%n = tensor.dim %x, %c0 : {type}\n{loop}\nreturn %r : {type}"
    return program(f"(%x: {type}, %rounds: index) -> {type}", body)


@pytest.mark.parametrize("is_while", [False, True])
@pytest.mark.parametrize(
    ("type", "size"), [("!v", ""), ("!d", "%n"), ("!d", "%own"), ("!d", "%c8")]
)
def test_a_jacobi_loop_needs_two_buffers(type, size, is_while):
    for rounds in (0, 1, 6):
        module, run = bufferized(jacobi(type, size, is_while), VECTOR, rounds)
        assert (run.allocations, count(module, "memref.alloca"), copies(module)) == (2, 0, 1)


GROWING = """%r = scf.for %i = %c0 to %rounds step %c1 iter_args(%old = %x) -> (!d) {
  %odd = arith.remui %i, %c2 : index
  %n = arith.addi %odd, %size : index
  %first = tensor.extract %old[%c0] : !d
  %value = arith.addf %first, %one : f32
  %new = tensor.splat %value[%n] : !d
  %third = arith.remui %i, %c3 : index
  %skips = arith.cmpi eq, %third, %c0 : index
  %either = arith.select %skips, %old, %new : !d
  scf.yield %either : !d
}
return %r : !d"""


def test_memory_stays_flat_where_each_round_has_another_size():
    module = program("(%x: !d, %rounds: index, %size: index) -> !d", GROWING)
    assert bufferized(module, VECTOR, 30, 4)[1].peak <= 3
    native = pcf_xdsl.jit(module)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert native(VECTOR, 1_000_000, 256)[0] == 666_666
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100_000


def with_temporary(opening, closing, size="%size"):
    return f"""%n = tensor.dim %x, %c0 : !d
    %e = tensor.empty(%n) : !d
    {opening}
      %at = arith.muli %i, %c3 : index
      %size = affine.min #ragged(%i)[%n]
      %piece = tensor.extract_slice %x[%at] [%size] [1] : !d to !d
      %temporary = tensor.splat %one[{size}] : !d
      %ones = tensor.extract_slice %temporary[0] [%size] [1] : !d to !d
      %te = tensor.empty(%size) : !d
      {add("%sum", "%piece", "%ones", "%te", "!d")}
      {closing}
    }}
    return %r : !d"""


ON_THREADS = (
    """%r = pcf.loop scope(#pcf_ext.threads<2>) count(%c3)
      execute(%ref = %e)[%i: index] : (!row) -> (!d) {""",
    "pcf.write_slice %sum into %ref[%at] [%size] [1] : !d into !row\npcf.return",
)
IN_TURN = (
    "%r = scf.for %i = %c0 to %c3 step %c1 iter_args(%out = %e) -> (!d) {",
    "%u = tensor.insert_slice %sum into %out[%at] [%size] [1] : !d into !d\nscf.yield %u : !d",
)


@pytest.mark.parametrize(
    ("loop", "size", "options", "on_heap", "on_stack"),
    [
        (ON_THREADS, "%size", "", 0, 1),
        (ON_THREADS, "%size", "{stack-limit=8}", 2, 0),
        (ON_THREADS, "%n", "", 2, 0),
        (IN_TURN, "%size", "", 0, 1),
        (IN_TURN, "%n", "", 1, 0),
    ],
)
def test_a_temporary_is_made_once_for_each_worker(loop, size, options, on_heap, on_stack):
    module = program("(%x: !d) -> !d", with_temporary(*loop, size))
    module, run = bufferized(module, VECTOR, options=options)
    assert (run.allocations - 1, count(module, "memref.alloca")) == (on_heap, on_stack)
    loops = [op for op in module.walk() if op.name in ("pcf.loop", "scf.for")]
    assert [count(loop, "memref.alloc", "memref.alloca") for loop in loops] == [0]
    assert copies(module) == 0


def test_the_pieces_of_a_concatenation_are_computed_in_it():
    body = """%y = arith.addf %x, %x : !v
    %z = arith.mulf %x, %x : !v
    %r = tensor.concat dim(0) %y, %z : (!v, !v) -> tensor<16xf32>
    return %r : tensor<16xf32>"""
    module, run = bufferized(program("(%x: !v) -> tensor<16xf32>", body), VECTOR)
    assert (run.allocations, copies(module)) == (1, 0)


@pytest.mark.parametrize("is_writable", [False, True])
def test_only_a_writable_argument_is_written(is_writable):
    body = """%y = tensor.insert %one into %x[%c0] : !v
    %r = tensor.extract %y[%c0] : !v
    return %r : f32"""
    mark = f"{{bufferization.writable = {str(is_writable).lower()}}}"
    module = pcf_xdsl.lower(program(f"(%x: !v {mark}) -> f32", body), "pcf-bufferize")
    run = run_counting(module, "main", VECTOR.copy())
    assert (run.results[0], run.results[1][0], run.allocations) == (1, is_writable, not is_writable)


def test_each_result_is_a_new_buffer():
    body = """%k = arith.constant dense<[1., 2., 3., 4., 5., 6., 7., 8.]> : !v
    %y = arith.addf %x, %k : !v
    return %x, %k, %y, %y : !v, !v, !v, !v"""
    module = program("(%x: !v {bufferization.writable = true}) -> (!v, !v, !v, !v)", body)
    module, run = bufferized(module, VECTOR)
    assert (run.allocations, copies(module)) == (4, 3)
