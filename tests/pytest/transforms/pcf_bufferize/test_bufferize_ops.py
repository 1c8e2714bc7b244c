"""Each kind of op keeps its meaning, and what cannot be bufferized is refused with good advice."""

import shutil

import numpy as np
import pytest
from heap import copies, count, run_counting
from peers import tool
from tensor_programs import MATRIX, VECTOR, bufferized, program
from xdsl.context import Context
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl
from pcf_xdsl.dialects.extensions.memref import CopyOp
from pcf_xdsl.transforms.pcf_bufferize import Bufferizable

ARGUMENTS = "%v: !v, %d: !d, %m: !m, %q: tensor<?x?xf32>, %k: index"
COORDINATES = "%at = arith.constant dense<[[5], [0], [2]]> : tensor<3x1xi32>\n"
TWICE = "%u = arith.addf %t, %t : !v\n"

# Each gives %r, of the type before it.
BODIES = [
    ("tensor<0xf32>", "%r = tensor.extract_slice %v[3] [0] [1] : !v to tensor<0xf32>"),
    ("!d", "%r = tensor.extract_slice %d[3] [%c0] [1] : !d to !d"),
    ("tensor<f32>", "%r = tensor.from_elements %one : tensor<f32>"),
    ("tensor<2x1xindex>", "%r = tensor.from_elements %k, %c5 : tensor<2x1xindex>"),
    ("index", "%e = tensor.empty(%c7) : tensor<3x?xf32> %r = tensor.dim %e, %k : tensor<3x?xf32>"),
    ("index", "%s = tensor.extract_slice %m[0, 0] [%c3, 8] [1, 1] : !m to tensor<?x8xf32>"
     "%r = tensor.dim %s, %k : tensor<?x8xf32>"),
    ("index", "%u = tensor.cast %q : tensor<?x?xf32> to tensor<*xf32>"
     "%r = tensor.rank %u : tensor<*xf32>"),
    ("tensor<8xi32>", "%r = tensor.bitcast %v : !v to tensor<8xi32>"),
    ("!d", "%r = tensor.concat dim(0) %d, %v, %d : (!d, !v, !d) -> !d"),
    ("!d", """%r = tensor.pad %d low[%k] high[2] { ^bb0(%i: index):
       %n = arith.index_cast %i : index to i32  %x = arith.sitofp %n : i32 to f32
       tensor.yield %x : f32 } : !d to !d"""),
    ("tensor<?x2xindex>", """%r = tensor.generate %c3 { ^bb0(%i: index, %j: index):
       %x = arith.subi %i, %j : index  tensor.yield %x : index } : tensor<?x2xindex>"""),
    ("tensor<?x?xf32>", """%s = tensor.from_elements %c2, %c4 : tensor<2xindex>
       %r = tensor.reshape %v(%s) : (!v, tensor<2xindex>) -> tensor<?x?xf32>"""),
    ("tensor<4x16xf32>", """%s = arith.constant dense<[4, 16]> : tensor<2xi32>
       %r = tensor.reshape %q(%s) : (tensor<?x?xf32>, tensor<2xi32>) -> tensor<4x16xf32>"""),
    ("tensor<6xf32>", """%s = tensor.extract_slice %m[1, 1] [2, 3] [1, 2] : !m to tensor<2x3xf32>
       %r = tensor.collapse_shape %s [[0, 1]] : tensor<2x3xf32> into tensor<6xf32>"""),
    ("!d", """%s = tensor.extract_slice %m[1, 0] [%c2, 8] [1, 1] : !m to tensor<?x8xf32>
       %r = tensor.collapse_shape %s [[0, 1]] : tensor<?x8xf32> into !d"""),
    ("!d", """%s = tensor.extract_slice %m[1, 1] [1, %c3] [1, 2] : !m to tensor<1x?xf32>
       %r = tensor.collapse_shape %s [[0, 1]] : tensor<1x?xf32> into !d"""),
    ("tensor<?x2xf32>", """%s = tensor.extract_slice %d[1] [%c4] [2] : !d to !d
       %r = tensor.expand_shape %s [[0, 1]] output_shape [%c2, 2] : !d into tensor<?x2xf32>"""),
    ("tensor<3x8xf32>", COORDINATES
     + "%r = tensor.gather %m[%at] gather_dims([0]) : (!m, tensor<3x1xi32>) -> tensor<3x8xf32>"),
    ("!m", COORDINATES + """%s = tensor.splat %one : tensor<3x8x1xf32>
       %r = tensor.scatter %s into %m[%at] scatter_dims([1]) unique
         : (tensor<3x8x1xf32>, !m, tensor<3x1xi32>) -> !m"""),
    ("!d", """%s = math.sqrt %d : !d  %less = arith.cmpf olt, %s, %d : !d
       %r = arith.select %less, %s, %d : tensor<?xi1>, !d"""),
    ("!m", "%r = linalg.softmax dimension(1) ins(%m : !m) outs(%m : !m) -> !m"),
    ("tensor<3x3xf32>", """%e = tensor.empty() : tensor<3x3xf32>
       %r = linalg.pack %v padding_value(%one : f32) inner_dims_pos = [0] inner_tiles = [3]
         into %e : !v -> tensor<3x3xf32>"""),
    ("!m", "%t = arith.addf %m, %m : !m"
     "%r = linalg.transpose ins(%t : !m) outs(%t : !m) permutation = [1, 0]"),
    ("!v", """%x = arith.constant dense<9.0> : vector<8xf32>
       %some = vector.create_mask %c3 : vector<8xi1>
       %r = vector.mask %some { vector.transfer_write %x, %v[%c0] : vector<8xf32>, !v }
         : vector<8xi1> -> !v"""),
    ("!v", "%t = bufferization.alloc_tensor() copy(%v) : !v"
     "%r = tensor.insert %one into %t[%k] : !v  bufferization.dealloc_tensor %t : !v"),
    ("!v", "%t = bufferization.alloc_tensor() copy(%v) {memory_space = 1} : !v"
     "%r = tensor.insert %one into %t[%k] : !v"),
    ("!v", "%t = arith.addf %v, %v : !v"
     "%r = bufferization.materialize_in_destination %v in %t : (!v, !v) -> !v"),
    ("!v", """%t = arith.addf %v, %v : !v
       %b = bufferization.to_buffer %t : !v to memref<8xf32, strided<[?], offset: ?>>
       %s = bufferization.to_tensor %b : memref<8xf32, strided<[?], offset: ?>> to !v
       memref.store %one, %b[%k] : memref<8xf32, strided<[?], offset: ?>>
       %r = arith.addf %s, %t : !v"""),
    ("!v", f"""%r = affine.for %i = 0 to 3 iter_args(%t = %v) -> !v {{
       {TWICE} affine.yield %u : !v }}"""),
    ("!v", "%r = func.call @doubled(%v, %c3) : (!v, index) -> !v"),
]  # fmt: skip

RECURSIVE = f"""func.func private @doubled(%t: !v, %n: index) -> !v {{
  %c1 = arith.constant 1 : index
  %done = arith.cmpi slt, %n, %c1 : index
  cf.cond_br %done, ^end, ^more
^end:
  return %t : !v
^never:
  cf.br ^never
^more:
  {TWICE}
  %less = arith.subi %n, %c1 : index
  %r = func.call @doubled(%u, %less) : (!v, index) -> !v
  return %r : !v
}}"""


def test_each_op_keeps_its_meaning_and_mlir_verifies_the_result():
    texts = []
    for type, body in BODIES:
        before = RECURSIVE * ("@doubled" in body)
        module = program(f"({ARGUMENTS}) -> {type}", f"{body}\nreturn %r : {type}", before)
        lowered, _ = bufferized(module, VECTOR, VECTOR, MATRIX, MATRIX, 1)
        assert not any(op.name.startswith(("tensor.", "bufferization.")) for op in lowered.walk())
        texts.append(str(lowered))
    if shutil.which("mlir-opt-22"):
        tool("mlir-opt-22", "--split-input-file", stdin="\n// -----\n".join(texts))


def test_a_global_is_updated_in_place_and_a_load_is_a_snapshot():
    before = """util.global private mutable @total = dense<1.0> : !v
    util.global private @step = dense<2.0> : !v
    func.func private @add() {
      %old = util.global.load @total : !v
      %step = util.global.load @step : !v
      %new = arith.addf %old, %step : !v
      util.global.store %new, @total : !v
      return
    }"""
    body = """%first = util.global.load @total : !v
    func.call @add() : () -> ()
    %second = util.global.load @total : !v
    %r = arith.addf %first, %second : !v
    return %r : !v"""
    module, run = bufferized(program("() -> !v", body, before))
    assert (run.results, run.allocations, copies(module)) == ([[4] * 8], 1, 1)
    assert pcf_xdsl.jit(module)().tolist() == [4] * 8


def doubling(scope, init="%x"):
    """Gives %r, twice %x."""
    type = f"!pcf.sref<8xf32, {scope}>"
    return f"""%r = pcf.loop scope({scope}) count(%c4) execute(%ref = {init})[%i: index]
        : ({type}) -> (!v) {{
      %at = arith.muli %i, %c2 : index
      %t = tensor.extract_slice %x[%at] [2] [1] : !v to tensor<2xf32>
      %u = arith.addf %t, %t : tensor<2xf32>
      pcf.write_slice %u into %ref[%at] [2] [1] : tensor<2xf32> into {type}
      pcf.return
    }}"""


def test_an_initializer_and_an_early_exit_free_their_tensors():
    body = """%r = pcf.generic scope(#pcf_ext.threads<2>) initialize {
      %t = arith.addf %x, %x : !v
      pcf.yield %t : !v
    } -> (%shared: !v) execute(%ref = %x)[%id: index, %n: index]
        : (!pcf.sref<8xf32, #pcf_ext.threads<2>>) -> (!v) {
      %size = arith.addi %id, %c1 : index
      %piece = tensor.extract_slice %shared[1] [%size] [1] : !v to !d
      %own = arith.addf %piece, %piece : !d
      %is_first = arith.cmpi eq, %id, %c0 : index
      pcf.br.cond_return %is_first ^write(%own : !d)
    ^write(%tile: !d):
      pcf.write_slice %tile into %ref[4] [%size] [1] : !d into !pcf.sref<8xf32, #pcf_ext.threads<2>>
      pcf.return
    }
    return %r : !v"""
    _, run = bufferized(program("(%x: !v) -> !v", body), VECTOR)
    assert run.results[0] == [0, 1, 4, 9, 4, 16, 36, 49]


def test_gpu_threads_share_one_result():
    body = f"""{doubling("#pcf_ext.gpu_thread")}
    %y = tensor.extract %r[%c7] : !v
    return %y : f32"""
    lowered = pcf_xdsl.lower(program("(%x: !v) -> f32", body), "lower-pcf")
    assert "#gpu.address_space<workgroup>" in str(lowered)
    assert pcf_xdsl.run(lowered, "main", VECTOR, workers={"gpu_thread": 4}) == 98


def test_blocks_compute_their_result_in_a_memref_or_are_refused():
    loop = "%e = tensor.empty() : !v\n" + doubling("#pcf_ext.gpu_block", "%e")
    with pytest.raises(DiagnosticException, match=r"'pcf.loop' .* cannot wait .* store it into"):
        pcf_xdsl.lower(program("(%x: !v) -> !v", f"{loop}\nreturn %r : !v"), "pcf-bufferize")
    store = "bufferization.materialize_in_destination %r in writable %b : (!v, memref<8xf32>) -> ()"
    signature, out = "(%x: !v, %b: memref<8xf32>)", np.zeros(8, np.float32)
    lowered = pcf_xdsl.lower(program(signature, f"{loop}\n{store}\nreturn"), "lower-pcf")
    pcf_xdsl.run(lowered, "main", VECTOR, out, workers={"gpu_block": 3})
    assert out.tolist() == (VECTOR * 2).tolist()
    read = "%y = tensor.extract %r[%c7] : !v"
    with pytest.raises(DiagnosticException, match="cannot wait"):
        pcf_xdsl.lower(program(signature, f"{loop}\n{store}\n{read}\nreturn"), "pcf-bufferize")


def test_the_advice_of_lower_scf_to_cf_works():
    body = """%r = scf.forall (%i) in (4) shared_outs(%out = %x) -> (!v) {
      %t = tensor.from_elements %one : tensor<1xf32>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %t into %out[%i] [1] [1] : tensor<1xf32> into !v
      }
    }
    return %r : !v"""
    module = program("(%x: !v) -> !v", body)
    with pytest.raises(DiagnosticException, match="run pcf-bufferize first"):
        pcf_xdsl.lower(module, "lower-scf-to-cf")
    lowered = pcf_xdsl.lower(module, "pcf-bufferize,lower-scf-to-cf")
    assert pcf_xdsl.run(lowered, "main", VECTOR).tolist() == [1, 1, 1, 1, 16, 25, 36, 49]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('%r = "test.op"(%t) : (!v) -> !v', r"'test.op' cannot be bufferized"),
        (
            """%u = tensor.cast %t : !v to tensor<*xf32>
            %w = scf.execute_region -> tensor<*xf32> { scf.yield %u : tensor<*xf32> }
            %r = tensor.cast %w : tensor<*xf32> to !v""",
            r"'tensor.cast' has a tensor<\*xf32>",
        ),
        (
            """%r = "test.op"(%t) ({ ^bb0(%a: !v):
              %b = arith.addf %a, %t : !v
              "test.termop"(%b) : (!v) -> () }) : (!v) -> !v""",
            r"'test.op' cannot be bufferized",
        ),
    ],
)
def test_an_unknown_op_is_named_or_kept(body, message):
    ending = "%s = tensor.insert %one into %r[%c0] : !v\nreturn %s : !v"
    module = program("(%x: !v) -> !v", f"%t = arith.addf %x, %x : !v\n{body}\n{ending}")
    with pytest.raises(DiagnosticException, match=f"{message}.*keep-unknown=true"):
        pcf_xdsl.lower(module, "pcf-bufferize")
    kept = pcf_xdsl.lower(module, "pcf-bufferize{keep-unknown=true},verify-cfg")
    assert count(kept, "bufferization.to_tensor") and count(kept, "bufferization.to_buffer")
    assert (count(kept, "tensor.insert"), copies(kept)) == (0, 1)
    if "test.op" not in body:
        run = run_counting(kept, "main", VECTOR)
        assert (run.results[0], run.unfreed) == ([1, *VECTOR[1:] * 2], 1)


def test_a_region_that_may_run_later_may_not_capture_a_tensor():
    task = (
        '"test.op"() ({ %y = tensor.extract %x[%c0] : !v  "test.termop"() : () -> () }) : () -> ()'
    )
    with pytest.raises(DiagnosticException, match=r"'test.op' .* may run after the op has ended"):
        pcf_xdsl.lower(program("(%x: !v)", f"{task}\nreturn"), "pcf-bufferize")
    loaded = "%b = bufferization.to_buffer %x read_only : !v to memref<8xf32>\n"
    task = task.replace("tensor.extract %x[%c0] : !v", "memref.load %b[%c0] : memref<8xf32>")
    lowered = pcf_xdsl.lower(program("(%x: !v)", f"{loaded}{task}\nreturn"), "pcf-bufferize")
    # The region may run after the call, when the caller has its buffer back.
    assert copies(lowered) == 1


class Copies(Bufferizable):
    def rewrite(self, op, operands, results, builder):
        builder.insert(CopyOp(operands[0], results[0]))
        return []


@irdl_op_definition
class SameOp(IRDLOperation):
    name = "my.same"
    source = operand_def()
    result = result_def()
    traits = traits_def(Copies())


@irdl_op_definition
class ScrambleOp(IRDLOperation):
    name = "my.scramble"
    source = operand_def()
    result = result_def()
    traits = traits_def(Bufferizable())


def test_a_downstream_op_builds_its_own_rewrite():
    ctx = Context()
    pcf_xdsl.register(ctx)
    ctx.load_dialect(Dialect("my", [SameOp, ScrambleOp]))

    def lowered(name, type):
        text = f"""func.func @main(%x: {type}) -> {type} {{
          %r = "my.{name}"(%x) : ({type}) -> {type}
          return %r : {type} }}"""
        return pcf_xdsl.lower(pcf_xdsl.parse(text, ctx=ctx), "pcf-bufferize", ctx=ctx)

    assert pcf_xdsl.run(lowered("same", "tensor<8xf32>"), "main", VECTOR).tolist() == [*VECTOR]
    with pytest.raises(DiagnosticException, match=r"'my.same' .* override result_sizes"):
        lowered("same", "tensor<?xf32>")
    with pytest.raises(DiagnosticException, match=r"'my.scramble' .* override rewrite"):
        lowered("scramble", "tensor<8xf32>")


def test_a_remark_says_why_each_copy_is_needed(capsys):
    body = """%t = arith.addf %x, %x : !v
    %u = tensor.insert %one into %t[%c0] : !v
    %w = tensor.insert %one into %x[%c0] : !v
    return %t, %u, %w : !v, !v, !v"""
    lowered = pcf_xdsl.lower(
        program("(%x: !v) -> (!v, !v, !v)", body), "pcf-bufferize{remarks=true}"
    )
    said = capsys.readouterr().err
    assert said.count("remark: 'tensor.insert' copies operand 1") == copies(lowered) == 2
    assert "its old content is still needed" in said and "note: this op reads it" in said
    assert "not marked bufferization.writable" in said


def test_new_ops_keep_their_locations():
    body = "%u = tensor.insert %one into %x[%c0] : !v\nreturn %u : !v"
    module = program("(%x: !v) -> !v", body)
    (wanted,) = (op.location for op in module.walk() if op.name == "tensor.insert")
    lowered = pcf_xdsl.lower(module, "pcf-bufferize")
    assert [op.location for op in lowered.walk() if op.name.startswith("memref.")] == [wanted] * 3


@pytest.mark.parametrize("is_returned", [False, True])
def test_a_read_only_buffer_of_an_argument_is_a_copy_if_it_outlives_the_call(is_returned):
    view = "%b = bufferization.to_buffer %a read_only : !v to memref<8xf32>"
    ending = "return %b" if is_returned else "%c = bufferization.clone %b : !b to !b return %c"
    callee = f"!b = memref<8xf32> func.func @view(%a: !v) -> !b {{ {view} {ending} : !b }}"
    body = f"""%t = arith.addf %x, %x : !v
    %b = call @view(%t) : (!v) -> !b
    %u = tensor.insert %one into %t[%c3] : !v
    %old = memref.load %b[%c3] : !b
    {"" if is_returned else "memref.dealloc %b : !b"}
    return %u, %old : !v, f32"""
    module, run = bufferized(program("(%x: !v) -> (!v, f32)", body, callee), VECTOR)
    assert (run.results[1], copies(module)) == (18, is_returned)


def test_the_buffer_for_a_masked_op_is_made_before_the_mask():
    body = """%e = tensor.empty() : !v
    %none = vector.create_mask %c0 : vector<8xi1>
    %lanes = vector.mask %none {
      vector.transfer_read %e[%c0], %one {in_bounds = [true]} : !v, vector<8xf32>
    } : vector<8xi1> -> vector<8xf32>
    %r = vector.extract %lanes[0] : f32 from vector<8xf32>
    return %r : f32"""
    assert bufferized(program("() -> f32", body))[1].results == [1]


def test_an_indirect_call_is_refused_and_a_call_by_name_is_not():
    twice = "func.func private @twice(%t: !v) -> !v { " + TWICE + "return %u : !v }"
    text = """!v = tensor<8xf32>
    func.func @main(%f: (!v) -> !v, %x: !v) -> !v {
      %r = "func.call_indirect"(%f, %x) : ((!v) -> !v, !v) -> !v
      return %r : !v
    }"""
    with pytest.raises(DiagnosticException, match=r"'func.call_indirect' .* call it by its name"):
        pcf_xdsl.lower(pcf_xdsl.parse(text, allow_unregistered=True), "pcf-bufferize")
    named = program("(%x: !v) -> !v", "%r = call @twice(%x) : (!v) -> !v return %r : !v", twice)
    assert bufferized(named, VECTOR)[1].results[0] == list(VECTOR * 2)
