"""A dispatch gives the same in the interpreter, after convert-hal-bindings, and once lowered."""

import numpy as np
import pytest
from paths import ROOT
from pcf_programs import assert_refused, count, lowered
from peers import tool

import pcf_xdsl
from pcf_xdsl.dialects.iree.dispatch import Launch
from pcf_xdsl.interpreter import Finding
from pcf_xdsl.support.diagnostics import OpError

CONVERT = "convert-hal-bindings"
TO_PCF = f"{CONVERT},convert-forall-to-pcf"
WORKGROUPS = "{mapping = [#iree_codegen.workgroup_mapping<x>]}"
HEAD = """#l = #hal.pipeline.layout<constants = 1, bindings = [<storage_buffer>, <storage_buffer>]>
#space = #hal.descriptor_type<storage_buffer>
#fat = #amdgpu.address_space<fat_raw_buffer>
"""


def function(body, name="f"):
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 4, 8))
    return f"""func.func @{name}() {{
      {constants}
      %n = hal.interface.constant.load layout(#l) ordinal(0) : index
      {body.replace("subspan", "hal.interface.binding.subspan layout(#l)")}
      return
    }}"""


def dispatch(body):
    return HEAD + function(body)


def assert_leaves(text, arguments, wanted, pipelines=(CONVERT, f"{TO_PCF},lower-pcf")):
    """The second binding holds `wanted` after a call, before and after each pipeline."""
    for module in (pcf_xdsl.parse(text), *(lowered(text, pipeline) for pipeline in pipelines)):
        first, second, n = (np.copy(a) if isinstance(a, np.ndarray) else a for a in arguments)
        pcf_xdsl.run(module, "f", first, second, n)
        assert first.tolist() == arguments[0].tolist()
        assert second.view(np.int32).tolist() == wanted


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.int32).reshape(shape)


SLICES = dispatch("""
  %in = subspan binding(0) : !iree_tensor_ext.dispatch.tensor<readonly:tensor<?x6xi32>>{%n}
  %out = subspan binding(1) offset(%c8) : !iree_tensor_ext.dispatch.tensor<readwrite:tensor<4xi32>>
  %row = iree_tensor_ext.dispatch.tensor.load %in, offsets = [%c1, 1], sizes = [1, %c2],
    strides = [1, 3] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<?x6xi32>>{%n}
    -> tensor<2xi32>
  iree_tensor_ext.dispatch.tensor.store %row, %out, offsets = [1], sizes = [2], strides = [2]
    : tensor<2xi32> -> !iree_tensor_ext.dispatch.tensor<readwrite:tensor<4xi32>>""")


def test_slices_with_steps_at_an_offset_in_bytes():
    arguments = numbers(3, 6), np.zeros(24, np.uint8), 3
    assert_leaves(SLICES, arguments, [0, 0, 0, 7, 0, 10], (CONVERT, f"{CONVERT},pcf-bufferize"))
    tool("mlir-opt-22", stdin=str(lowered(SLICES, f"{CONVERT},pcf-bufferize")))


@pytest.mark.parametrize(("length", "rows"), [(24, 2), (23, 3)])
def test_a_binding_of_the_wrong_size_is_a_finding(length, rows):
    for module in (pcf_xdsl.parse(SLICES), lowered(SLICES, CONVERT)):
        with pytest.raises(Finding, match="binding"):
            pcf_xdsl.run(module, "f", numbers(3, 6), np.zeros(length, np.uint8), rows)


def test_memrefs_whose_types_state_their_offsets():
    text = dispatch("""
      %a = subspan binding(0) offset(%c8) : memref<2xi32, strided<[1], offset: 2>, #space>
      %b = subspan binding(0) offset(%n) : memref<2xi32, strided<[1], offset: ?>, #space>
      %fat = amdgpu.fat_raw_buffer_cast %a resetOffset
        : memref<2xi32, strided<[1], offset: 2>, #space> to memref<2xi32, #fat>
      %out = subspan binding(1) offset(%c0) : memref<3xi32, #space>
      %x = memref.load %a[%c0] : memref<2xi32, strided<[1], offset: 2>, #space>
      %y = memref.load %fat[%c1] : memref<2xi32, #fat>
      %z = memref.load %b[%c1] : memref<2xi32, strided<[1], offset: ?>, #space>
      memref.store %x, %out[%c0] : memref<3xi32, #space>
      memref.store %y, %out[%c1] : memref<3xi32, #space>
      memref.store %z, %out[%c2] : memref<3xi32, #space>""")
    arguments = numbers(6).view(np.uint8), np.zeros(3, np.int32), 16
    assert_leaves(text, arguments, [2, 3, 5])
    tool("mlir-opt-22", stdin=str(lowered(text, CONVERT)))
    pcf_xdsl.jit(pcf_xdsl.parse(text), "f")(*arguments)
    assert arguments[1].tolist() == [2, 3, 5]


@pytest.mark.parametrize(("n", "problem"), [(2, "4"), (20, "16"), (6, "multiple of 4"), (8, None)])
def test_assumptions_are_checked(n, problem):
    text = dispatch(
        "%m = util.assume.int %n[<umin = 4, umax = 8, udiv = 4>, <umin = 16, umax = 16, udiv = 8>]"
        " : index"
    )
    for module in (pcf_xdsl.parse(text), lowered(text, CONVERT)):
        arguments = np.zeros(0, np.uint8), np.zeros(0, np.uint8), n
        if problem is None:
            pcf_xdsl.run(module, "f", *arguments)
        else:
            with pytest.raises(Finding, match=problem):
                pcf_xdsl.run(module, "f", *arguments)


def tiled(init, stop="%n", size="(-d0 + s0, 2)"):
    """Adds the first binding to `init`, two elements at a time, and stores that in the second."""
    return dispatch(f"""
      %in = subspan binding(0) : memref<?xi32, #space>{{%n}}
      %out = subspan binding(1) : memref<?xi32, #space>{{%n}}
      %x = iree_codegen.load_from_buffer %in : memref<?xi32, #space> -> tensor<?xi32>
      %old = iree_codegen.load_from_buffer %out : memref<?xi32, #space> -> tensor<?xi32>
      %r = scf.forall (%i) = (0) to ({stop}) step (2) shared_outs(%o = {init}) -> tensor<?xi32> {{
        %m = affine.min affine_map<(d0)[s0] -> {size}>(%i)[%n]
        %a = tensor.extract_slice %x[%i] [%m] [1] : tensor<?xi32> to tensor<?xi32>
        %b = tensor.extract_slice %o[%i] [%m] [1] : tensor<?xi32> to tensor<?xi32>
        %sum = linalg.add ins(%a, %b : tensor<?xi32>, tensor<?xi32>) outs(%b : tensor<?xi32>)
          -> tensor<?xi32>
        scf.forall.in_parallel {{
          tensor.parallel_insert_slice %sum into %o[%i] [%m] [1] : tensor<?xi32> into tensor<?xi32>
        }}
      }} {WORKGROUPS}
      iree_codegen.store_to_buffer %r, %out : tensor<?xi32> into memref<?xi32, #space>""")


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (tiled("%old"), [10, 11, 12, 13, 14]),
        (tiled("%old", stop="2"), [10, 11, 10, 10, 10]),
        (tiled("%x"), [0, 2, 4, 6, 8]),
    ],
    ids=["in-place", "in-place-partly", "covered"],
)
def test_a_stored_result_is_computed_in_its_binding(text, wanted):
    pipelines = CONVERT, f"{TO_PCF},lower-pcf", f"convert-forall-to-pcf,{CONVERT},lower-pcf"
    assert_leaves(text, (numbers(5), np.full(5, 10, np.int32), 5), wanted, pipelines)


@pytest.mark.parametrize("first", ["", "convert-forall-to-pcf,"])
@pytest.mark.parametrize(
    "gap", [{"stop": "4"}, {"size": "(-d0 + s0, 1)"}, {"size": "(s0 - d0 - 1, 2)"}]
)
def test_a_result_that_may_keep_some_of_another_init_is_refused(gap, first):
    assert_refused(tiled("%x", **gap), first + CONVERT, "loaded from that binding")


def test_a_dispatch_that_needs_its_grid_runs_on_any():
    text = dispatch("""
      %in = subspan binding(0) : memref<4xi32, #space>
      %out = subspan binding(1) : memref<4xi32, #space>
      %id = hal.interface.workgroup.id[0] : index
      %x = memref.load %in[%id] : memref<4xi32, #space>
      memref.store %x, %out[%id] : memref<4xi32, #space>
      iree_codegen.workgroup_count_hint(%n)""")
    arguments = numbers(4), np.full(4, 9, np.int32), 3
    assert_leaves(text.replace("hint(%n)", "hint(3)"), arguments, [0, 1, 2, 9])
    with pytest.raises(OpError, match=f"run the pass {CONVERT}"):
        pcf_xdsl.run(pcf_xdsl.parse(text), "f", *arguments)
    pcf_xdsl.run(lowered(text, CONVERT), "f", *arguments, workers=2)
    assert arguments[1].tolist() == [0, 1, 2, 9]


def test_threads_that_wait_inside_a_loop_of_workgroups_keep_to_its_share():
    text = dispatch("""
      %out = subspan binding(1) : memref<4x2xi32, #space>
      %id = hal.interface.workgroup.id[0] : index
      %thread = gpu.thread_id x
      gpu.barrier
      %old = memref.load %out[%id, %thread] : memref<4x2xi32, #space>
      %new = arith.addi %old, %old : i32
      memref.store %new, %out[%id, %thread] : memref<4x2xi32, #space>
      iree_codegen.workgroup_count_hint(4)""")
    info = "translation_info = #iree_codegen.translation_info<workgroup_size = [2, 1, 1]>"
    text = text.replace("@f()", f"@f() attributes {{{info}}}")
    assert_leaves(text, (np.zeros(0, np.uint8), numbers(4, 2), 0), (2 * numbers(4, 2)).tolist())
    assert Launch.of(lowered(text, CONVERT).ops.first) == Launch((4, 1, 1), (2, 1, 1), None)


def executable(name, *variants):
    def variant(target, number):
        body = """%out = subspan binding(1) : memref<1xi32>
          %table = memref.get_global @table : memref<1xi32>
          memref.copy %table, %out : memref<1xi32> to memref<1xi32>"""
        return f"""hal.executable.variant @{target} target(<"a", "b">) {{
          hal.executable.export @{name} layout(#l)
          builtin.module {{
            memref.global "private" constant @table : memref<1xi32> = dense<{number}>
            {function(body, name)}
          }}
        }}"""

    return f"hal.executable @{name} {{ {' '.join(variant(*each) for each in variants)} }}"


@pytest.mark.parametrize(("option", "wanted"), [("", [1, 3]), ("{variant=gpu}", [2, 4])])
def test_executables_keep_their_own_globals(option, wanted):
    text = HEAD + executable("f", ("cpu", 1), ("gpu", 2)) + executable("g", ("cpu", 3), ("gpu", 4))
    module, out = lowered(text, CONVERT + option), np.zeros(2, np.int32)
    assert (count(module, "hal.executable"), count(module, "func.func")) == (0, 2)
    for number, name in enumerate("fg"):
        pcf_xdsl.run(module, name, np.zeros(0, np.uint8), out[number : number + 1], 0)
    assert out.tolist() == wanted
    assert_refused(text, f"{CONVERT}{{variant=npu}}", r"pass \{variant=cpu\} or")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%a = subspan binding(0) offset(%c8) : memref<4xi4>", "IREE packs"),
        ("%a = subspan binding(0) : i32", "make it a memref"),
        (
            """%a = subspan binding(0) : memref<4xi8, strided<[2]>>
            %x = memref.load %a[%c0] : memref<4xi8, strided<[2]>>""",
            "layout with gaps",
        ),
        ("%a = hal.interface.constant.load layout(#l) ordinal(0) : i64", "32 bits"),
        ("%a = hal.interface.workgroup.size[0] : index", "not stated"),
        (
            "%a = hal.interface.constant.load layout(<constants = 2>) ordinal(0) : i32",
            "one layout",
        ),
    ],
)
def test_what_has_no_plain_form_is_refused(body, message):
    assert_refused(dispatch(body), CONVERT, message)


@pytest.mark.parametrize(
    ("device", "after"),
    [
        ("vulkan", "iree-codegen-iree-comprehensive-bufferize"),
        ("local", "iree-codegen-tile-and-distribute-to-workgroups-using-forall-op"),
    ],
)
def test_a_fresh_dump_runs(device, after, tmp_path):
    flags = f"--iree-hal-target-device={device}", "--iree-hal-local-target-device-backends=llvm-cpu"
    dumps = f"--mlir-print-ir-after={after}", f"--mlir-print-ir-tree-dir={tmp_path}"
    model = str(ROOT / "examples/iree/model.mlir")
    tool("iree-compile", model, *flags, *dumps, "--compile-to=executable-targets")
    (dump,) = tmp_path.rglob("*.mlir")
    module = lowered(dump.read_text(), f"{TO_PCF},lower-pcf")
    x, by = np.arange(24, dtype=np.float32).reshape(3, 8), np.arange(8, dtype=np.float32)
    name = next(op.sym_name.data for op in module.walk() if op.name == "func.func")
    pcf_xdsl.run(module, name, x, by, y := np.zeros_like(x), 3, 0)
    assert y.tolist() == (x * by).tolist()
