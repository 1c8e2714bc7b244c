"""`jit(..., device="vulkan")` gives what `run` does, or refuses."""

import numpy as np
import pytest
import scan_programs
from driver import vulkan_device
from paths import ROOT
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl

BLOCKS, THREADS = "scope(#pcf_ext.gpu_block)", "scope(#pcf_ext.gpu_thread)"
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 2, 4, 8))
ROW = "memref<?xi32>"


def function(signature, body, returns="return"):
    return f"func.func @main{signature} {{ {CONSTANTS} {body}\n{returns} }}"


def kernel(text, **options):
    return pcf_xdsl.jit(pcf_xdsl.parse(text), device=vulkan_device(), **options)


def agrees(text, *arguments, **options):
    """The results and the arguments afterwards are the interpreter's."""
    compiled, outcomes = kernel(text, **options), []

    def interpreted(*values):
        return pcf_xdsl.run(pcf_xdsl.parse(text), "main", *values, workers=options.get("workers"))

    for engine in (interpreted, compiled):
        values = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
        outcomes.append([engine(*values), values])
    np.testing.assert_equal(*outcomes)
    return compiled


def on_each(scope, count, body):
    return f"pcf.loop {scope} count({count}) execute[%i: index] {{ {body}\npcf.return }}"


COPY = function(
    f"(%x: {ROW}, %y: {ROW})",
    f"%n = memref.dim %x, %c0 : {ROW}\n"
    + on_each(
        BLOCKS,
        "%n",
        f"""%v = memref.load %x[%i] : {ROW}
            %old = memref.atomic_rmw addi %v, %y[%i] : (i32, {ROW}) -> i32""",
    ),
)


@pytest.mark.parametrize("workers", [None, {"gpu_block": (2, 3)}, {"gpu_thread": 64}, 3])
def test_each_iteration_runs_once_on_any_grid(workers, monkeypatch):
    device = vulkan_device()
    monkeypatch.setattr(device, "limits", {**device.limits, "maxComputeWorkGroupCount": (9, 9, 9)})
    add = kernel(COPY, workers=workers)
    for size in (0, 1, 6, 7, 50):
        x, y = np.arange(size, dtype=np.int32), np.ones(size, np.int32)
        add(x, y)
        np.testing.assert_array_equal(y, x + 1)


def test_the_transpose_example_on_arrays_that_stay():
    device, module = vulkan_device(), pcf_xdsl.parse_file(ROOT / "examples/gpu_transpose.mlir")
    transpose = pcf_xdsl.jit(module, "transpose", device=device)
    x = np.arange(16 * 24, dtype=np.float32).reshape(16, 24)
    there, back = device.array(np.zeros((24, 16), np.float32)), np.zeros((16, 48), np.float32)
    transpose(x, there)
    transpose(there, back[:, ::2])
    assert transpose.workgroup_size == (8, 8, 1)
    np.testing.assert_array_equal(there.numpy(), x.T)
    np.testing.assert_array_equal(back[:, ::2], x)
    assert not back[:, 1::2].any()


@pytest.mark.parametrize("index_bits", [32, 64])
def test_arguments_of_every_kind(index_bits):
    scalars = {"i1": True, "i8": -3, "i16": 300, "i64": -(2**40), "index": -7}
    scalars |= {"f16": 1.5, "f32": 0.25, "f64": 1e300}
    dtypes = ["?", "i1", "i2", "i8", "i8", "f2", "f4", "f8"]
    signature = [f"%s{t}: {t}, %m{t}: memref<2x{t}>" for t in scalars]
    body = [f"memref.store %s{t}, %m{t}[%c1] : memref<2x{t}>" for t in scalars]
    strided = "memref<?x3xi32, strided<[?, 2], offset: ?>>"
    body += [f"vector.transfer_write %v, %w[%c1, %c1] : vector<2x2xi32>, {strided}"]
    text = function(
        f"({', '.join(signature)}, %v: vector<2x2xi32>, %w: {strided})", "\n".join(body)
    )
    pairs = zip(scalars.values(), dtypes, strict=True)
    arguments = [each for value, dtype in pairs for each in (value, np.zeros(2, dtype))]
    matrix = np.zeros((3, 3), np.int32)
    kernel(text, index_bits=index_bits)(*arguments, [[1, 2], [3, 4]], matrix)
    assert [array.tolist() for array in arguments[1::2]] == [[0, x] for x in scalars.values()]
    assert matrix.tolist() == [[0, 0, 0], [0, 1, 2], [0, 3, 4]]


def test_views_copies_globals_and_linalg():
    shifted = "memref<?xi32, strided<[1], offset: 2>>"
    body = f"""
      %table = memref.get_global @table : memref<4xi32>
      %words = memref.view %bytes[%shift][] : memref<?xi8> to memref<4xi32>
      linalg.add ins(%table, %words : memref<4xi32>, memref<4xi32>) outs(%words : memref<4xi32>)
      %halves = memref.view %bytes[%c2][] : memref<?xi8> to memref<2xf16>
      %half = arith.constant 2.5 : f16
      memref.store %half, %halves[%c1] : memref<2xf16>
      %low = memref.subview %x[0] [%n] [1] : {ROW} to memref<?xi32, strided<[1]>>
      %high = memref.subview %x[2] [%n] [1] : {ROW} to {shifted}
      memref.copy %low, %high : memref<?xi32, strided<[1]>> to {shifted}
      %first = memref.load %x[%c0] : {ROW}
      %old = memref.atomic_rmw muli %first, %x[%c4] : (i32, {ROW}) -> i32
      memref.copy %high, %low : {shifted} to memref<?xi32, strided<[1]>>
      %size = affine.min affine_map<(n) -> (n, 5)>(%n)
      %own = memref.alloca(%size) : {ROW}
      linalg.fill ins(%old : i32) outs(%own : {ROW})
      %odd = arith.trunci %first : i32 to i1
      %either = arith.select %odd, %own, %x : {ROW}
      %got = memref.load %either[%c1] : {ROW}
      memref.store %got, %x[%c8] : {ROW}"""
    text = 'memref.global "private" constant @table : memref<4xi32> = dense<[1, -2, 3, 4]>\n'
    text += function(f"(%x: {ROW}, %n: index, %bytes: memref<?xi8>, %shift: index)", body)
    x, data = np.arange(3, 13, dtype=np.int32), np.arange(32, dtype=np.int8)
    compiled = agrees(text, x, 7, data, 12)
    agrees(text, x + 1, 8, data, 0)
    with pytest.raises(DiagnosticException, match=r"'memref.view' starts at a byte that is no mul"):
        compiled(x, 7, data, 6)


def test_float_atomics_lose_no_update():
    body = """%one = arith.constant 1.0 : f32
      %a = memref.atomic_rmw addf %one, %sums[%c0] : (f32, memref<2xf32>) -> f32
      %b = memref.generic_atomic_rmw %sums[%c1] : memref<2xf32> {
      ^bb0(%x: f32):
        %y = arith.subf %x, %one : f32
        memref.atomic_yield %y : f32
      }"""
    nest = on_each(BLOCKS, "%c8", on_each(THREADS, "%n", body).replace("%i", "%j"))
    kernel(function("(%sums: memref<2xf32>, %n: index)", nest))(sums := np.zeros(2, "f4"), 100)
    assert sums.tolist() == [800, -800]


def test_each_worker_has_its_own_large_array():
    body = """%own = memref.alloc() : memref<20000xi32>
      %at = affine.apply affine_map<(i, j) -> (4 * i + j)>(%i, %j)
      %v = arith.index_cast %at : index to i32
      memref.store %v, %own[%n] : memref<20000xi32>
      gpu.barrier
      %w = memref.load %own[%m] : memref<20000xi32>
      memref.store %w, %x[%at] : memref<8xi32>"""
    threads = f"pcf.generic {THREADS} execute[%j: index, %k: index] {{ {body}\npcf.return }}"
    text = function("(%x: memref<8xi32>, %n: index, %m: index)", on_each(BLOCKS, "%c2", threads))
    kernel(text, workers={"gpu_thread": 4})(x := np.zeros(8, np.int32), 19999, 19999)
    assert x.tolist() == list(range(8))


def test_a_scan():
    text = scan_programs.program("affine", "#pcf_ext.gpu_thread", "team", inclusive=False)
    scan = pcf_xdsl.jit(pcf_xdsl.parse(text), "scan", device=vulkan_device(), workers=5)
    for n in (0, 4, 23):
        scan_programs.check(scan, "affine", n, False, "team", workers=5)


def test_foralls_that_are_mapped_to_the_hardware():
    body = """scf.forall (%row) in (3) {
      %shared = memref.alloc() : memref<8xi32, #gpu.address_space<workgroup>>
      scf.forall (%i) in (8) {
        %v = memref.load %x[%row, %i] : memref<3x8xi32>
        memref.store %v, %shared[%i] : memref<8xi32, #gpu.address_space<workgroup>>
      } {mapping = [#gpu.thread<x>]}
      scf.forall (%i, %j) in (2, 4) {
        %at = affine.apply affine_map<(i, j) -> (4 * i + j)>(%i, %j)
        %from = affine.apply affine_map<(i) -> (7 - i)>(%at)
        %v = memref.load %shared[%from] : memref<8xi32, #gpu.address_space<workgroup>>
        memref.store %v, %x[%row, %at] : memref<3x8xi32>
      } {mapping = [#gpu.thread<y>, #gpu.thread<x>]}
    } {mapping = [#gpu.block<x>]}"""
    x = np.arange(24, dtype=np.int32).reshape(3, 8)
    kernel(function("(%x: memref<3x8xi32>)", body))(mirrored := x.copy())
    np.testing.assert_array_equal(mirrored, x[:, ::-1])


@pytest.mark.parametrize(
    "init",
    [
        "%init = tensor.empty(%n) : !t",
        "%e = tensor.empty(%n) : !t\n%init = linalg.fill ins(%three : f32) outs(%e : !t) -> !t",
        "",
    ],
)
def test_tensors_in_and_new_arrays_out(init):
    start = "%init" if init else "%x"
    read = "%x" if "fill" not in init else "%out"
    body = f"""%n = tensor.dim %x, %c0 : !t
      %three = arith.constant 3.0 : f32
      {init}
      %r = scf.forall (%i) in (%n) shared_outs(%out = {start}) -> !t {{
        %a = tensor.extract_slice %x[%i, 0] [1, 4] [1, 1] : !t to !row
        %b = tensor.extract_slice {read}[%i, 0] [1, 4] [1, 1] : !t to !row
        %into = tensor.extract_slice %out[%i, 0] [1, 4] [1, 1] : !t to !row
        %c = linalg.mul ins(%a, %b : !row, !row) outs(%into : !row) -> !row
        scf.forall.in_parallel {{
          tensor.parallel_insert_slice %c into %out[%i, 0] [1, 4] [1, 1] : !row into !t
        }}
      }} {{mapping = [#gpu.block<x>]}}"""
    text = "!t = tensor<?x4xf32>\n!row = tensor<1x4xf32>\n"
    text += function("(%x: !t) -> !t", body, "return %r : !t")
    x = np.arange(20, dtype=np.float32).reshape(5, 4)
    compiled = agrees(text, x)
    result = compiled(compiled.device.array(x))
    np.testing.assert_array_equal(result.numpy(), x * (3 if "fill" in init else x))


def test_an_iree_dispatch_runs_on_its_hinted_grid():
    layout = "layout(<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer>]>)"
    body = f"""%word = hal.interface.constant.load {layout} ordinal(0) : i32
      %n = arith.index_castui %word : i32 to index
      %x = hal.interface.binding.subspan {layout} binding(0) offset(%c0) : {ROW}{{%n}}
      iree_codegen.workgroup_count_hint(%n)
      pcf.generic scope(#iree_codegen.workgroup_scope) execute[%id: index, %count: index] {{
        %v = arith.index_cast %count : index to i32
        memref.store %v, %x[%id] : {ROW}
        pcf.return
      }}"""
    compiled = kernel(function("()", body))
    compiled(x := np.zeros(5, np.int32), 5)
    assert x.tolist() == [5] * 5
    with pytest.raises(DiagnosticException, match=r"'cf.assert' failed: size 0 of binding 0"):
        compiled(x, 9)


STORE = f"%v = arith.constant 7 : i32\nmemref.store %v, %x[%c0] : {ROW}"
FILL = f"%w = arith.index_cast %i : index to i32\nmemref.store %w, BUFFER[%i] : {ROW}"


def test_a_write_outside_the_parallel_ops_is_refused_and_the_advice_works():
    loop = on_each(THREADS.replace("scope", "sync true scope"), "%c4", FILL.replace("BUFFER", "%x"))
    with pytest.raises(DiagnosticException, match=r"'memref.store' may write.*count of 1"):
        kernel(function(f"(%x: {ROW})", f"{loop}\n{STORE}"))
    agrees(function(f"(%x: {ROW})", f"{loop}\n{on_each(THREADS, '%c1', STORE)}"), np.ones(4, "i4"))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            f"%own = memref.alloc(%c4) : {ROW}\n"
            + on_each(f"sync true {THREADS}", "%c4", FILL.replace("BUFFER", "%own"))
            + on_each(THREADS, "%c1", f"memref.copy %own, %x : {ROW} to {ROW}"),
            "'memref.alloc' gives each worker.*use pcf.alloc",
        ),
        (
            f"%v = memref.load %x[%c0] : {ROW}\n"
            + on_each(BLOCKS, "%c4", f"memref.store %v, %x[%i] : {ROW}"),
            "'pcf.loop' may overwrite what the code before it reads",
        ),
        (on_each("scope(#pcf_ext.threads)", "%c1", STORE), "which a GPU lacks"),
    ],
)
def test_what_would_differ_from_the_interpreter_is_refused(body, message):
    with pytest.raises(DiagnosticException, match=message):
        kernel(function(f"(%x: {ROW})", body))


def test_the_lane_count_is_the_devices():
    body = f"""pcf.generic scope(#iree_gpu.lane_scope) execute[%lane: index, %lanes: index] {{
      %one = arith.constant 1 : i32
      %old = memref.atomic_rmw addi %one, %x[%c0] : (i32, {ROW}) -> i32
      pcf.return }}"""
    text, device = function(f"(%x: {ROW})", body), vulkan_device()
    kernel(text)(x := np.zeros(1, np.int32))
    assert x[0] == device.subgroup_size
    with pytest.raises(DiagnosticException, match=f"with 3 lanes.*{device.subgroup_size}"):
        kernel(text, workers={"lane_scope": 3})


def test_bad_arguments():
    add, x = kernel(COPY), np.zeros(4, np.int32)
    huge, fixed = np.broadcast_to(x[:1], (2**31,)), np.broadcast_to(x.copy(), (4,))
    for arguments, error, message in [
        ((x,), TypeError, "takes 2 arguments, not 1"),
        ((x, np.zeros(4)), TypeError, "argument 1 of @main: .* needs the dtype int32"),
        ((x, [1]), TypeError, "needs a NumPy array"),
        ((x, x[1:]), ValueError, "overlaps argument 0"),
        ((x, fixed), ValueError, "read-only"),
        ((huge, x.copy()), ValueError, "too large for an index of 32 bits.*index_bits=64"),
    ]:
        with pytest.raises(error, match=message):
            add(*arguments)
    with pytest.raises(ValueError, match=r"does not fit in the kernel's index of 32 bits"):
        kernel(function("(%n: index)", ""))(2**31)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "metal"}, "device must be"),
        ({"workers": 4}, "are for a GPU"),
        ({"device": "vulkan", "rules": {"a.b": print}}, "rules give llvm ops"),
    ],
)
def test_options_for_another_device(options, message):
    with pytest.raises(ValueError, match=message):
        pcf_xdsl.jit(pcf_xdsl.parse(COPY), **options)


def test_a_masked_vector_may_be_longer_than_a_private_array():
    body = """%own = memref.alloca() : memref<2xi32>
      %mask = vector.create_mask %n : vector<4xi1>
      %numbers = arith.constant dense<[5, 6, 7, 8]> : vector<4xi32>
      vector.maskedstore %own[%c0], %mask, %numbers : memref<2xi32>, vector<4xi1>, vector<4xi32>
      %v = memref.load %own[%c1] : memref<2xi32>
      memref.store %v, %y[] : memref<i32>"""
    kernel(function("(%n: index, %y: memref<i32>)", body))(2, y := np.zeros((), np.int32))
    assert y == 6


def test_each_thread_may_swap_two_buffers_of_its_own():
    body = f"""%a = memref.alloca() : !cell
      %b = memref.alloca() : !cell
      %one = arith.constant 1 : i32
      memref.store %one, %a[] : !cell
      memref.store %one, %b[] : !cell
      %r:2 = scf.for %j = %c0 to %i step %c1 iter_args(%p = %a, %q = %b) -> (!cell, !cell) {{
        %u = memref.load %p[] : !cell
        %v = memref.load %q[] : !cell
        %sum = arith.addi %u, %v : i32
        memref.store %sum, %p[] : !cell
        scf.yield %q, %p : !cell, !cell
      }}
      %last = memref.load %r#0[] : !cell
      memref.store %last, %y[%i] : {ROW}"""
    text = "!cell = memref<i32>\n" + function(f"(%y: {ROW})", on_each(THREADS, "%c8", body))
    kernel(text, workers=3)(y := np.zeros(8, np.int32))
    assert y.tolist() == [1, 1, 2, 3, 5, 8, 13, 21]


def test_memory_space_3_is_workgroup_memory():
    tile = "memref<8xi32, 3>"
    fill = f"%v = memref.load %x[%i] : {ROW}\nmemref.store %v, %tile[%i] : {tile}"
    read = f"%v = memref.load %tile[%c4] : {tile}\nmemref.store %v, %x[%i] : {ROW}"
    body = f"""pcf.generic {THREADS} execute[%id: index, %count: index] {{
      %tile = memref.alloc() : {tile}
      {on_each(f"sync true {THREADS}", "%c8", fill)}
      {on_each(THREADS, "%c8", read)}
      pcf.return
    }}"""
    x = np.arange(8, dtype=np.int32)
    agrees(function(f"(%x: {ROW})", body), x, workers=4)(x)
    assert x.tolist() == [4] * 8


def test_one_result_of_dynamic_shape_may_be_an_update_of_another():
    body = """%sum = linalg.add ins(%x, %x : !t, !t) outs(%x : !t) -> !t
      %square = linalg.mul ins(%sum, %sum : !t, !t) outs(%sum : !t) -> !t"""
    text = function("(%x: !t) -> (!t, !t)", body, "return %sum, %square : !t, !t")
    results = kernel("!t = tensor<?xi32>\n" + text)(np.int32([1, 2, 3]))
    assert [each.tolist() for each in results] == [[2, 4, 6], [4, 16, 36]]
