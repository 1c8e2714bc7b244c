"""linalg's ops mean what MLIR makes of them, and print so that MLIR and IREE read them back."""

import re
from io import StringIO

import pytest
from linalg_programs import every_named_op, named_op
from paths import ROOT
from peers import tool
from xdsl.dialects import func
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr as Dense
from xdsl.dialects.builtin import MemRefType, TensorType, f32, i8, i32, i64
from xdsl.dialects.linalg import ops as stock
from xdsl.ir import Block, BlockArgument
from xdsl.printer import Printer
from xdsl.utils.exceptions import DiagnosticException, ParseError

import pcf_xdsl
from pcf_xdsl.dialects.extensions.linalg import make_named, structured

FORMS = (ROOT / "tests/filecheck/dialects/extensions/linalg-forms.mlir").read_text()
GENERIC = ("--mlir-print-op-generic", "--mlir-print-local-scope")


def generic_text(module):
    stream = StringIO()
    Printer(stream, print_generic_format=True).print_op(module)
    return stream.getvalue()


def views(module):
    return [view for op in module.walk() if (view := structured(op))]


def expression(value):
    if isinstance(value, BlockArgument):
        return value.index
    operands = [expression(operand) for operand in value.op.operands]
    return (
        value.op.name,
        value.type,
        sorted(operands, key=str) if "add" in value.op.name else operands,
    )


def meaning(view):
    points = [[3**dim for dim in range(view.num_loops)], [1] * view.num_loops]
    places = [[map.eval(point, []) for point in points] for map in view.maps]
    return places, view.iterators, expression(view.yielded[0])


@pytest.fixture(scope="module")
def named():
    return pcf_xdsl.parse(every_named_op())


def test_each_named_op_has_the_maps_and_body_that_mlir_gives_it(named):
    generalized = tool("mlir-opt-22", "--linalg-generalize-named-ops", stdin=every_named_op())
    for ours, theirs in zip(views(named), views(pcf_xdsl.parse(generalized)), strict=True):
        # Its constants are folded differently, so running it is the test.
        if ours.op.name != "linalg.fill_rng_2d":
            assert meaning(ours) == meaning(theirs), ours.op.name


def test_mlir_reads_both_forms_of_each_named_op_and_we_read_both_of_mlirs(named):
    expected = tool("mlir-opt-22", stdin=every_named_op())
    from_generic = pcf_xdsl.parse(tool("mlir-opt-22", *GENERIC, stdin=expected))
    for text in (str(named), generic_text(named), str(pcf_xdsl.parse(expected)), str(from_generic)):
        assert tool("mlir-opt-22", stdin=text) == expected


@pytest.mark.parametrize("peer", ["mlir-opt-22", "iree-opt"])
def test_a_peer_sees_the_same_ir_after_a_trip_through_us(peer):
    expected = tool(peer, stdin=str(pcf_xdsl.parse(FORMS)))
    if peer == "mlir-opt-22":
        assert expected == tool(peer, stdin=FORMS)
    for text in (expected, tool(peer, *GENERIC, stdin=expected)):
        module = pcf_xdsl.parse(text)
        assert tool(peer, stdin=str(module)) == tool(peer, stdin=generic_text(module)) == expected


def test_iree_sees_its_own_body_in_a_matmul_that_it_has_configured():
    config = "lowering_config = #iree_cpu.lowering_config<distribution = [2, 2, 0]>"
    text = named_op("matmul", attributes=[config])
    ours = generic_text(pcf_xdsl.parse(text))
    assert tool("iree-opt", *GENERIC, stdin=ours) == tool("iree-opt", *GENERIC, stdin=text)


def test_a_clone_and_a_generic_on_buffers_verify_and_mean_the_same(named):
    for view in views(named) + views(pcf_xdsl.parse(FORMS)):
        types = [
            MemRefType(t.element_type, t.shape) if isinstance(t, TensorType) else t
            for t in view.op.operand_types
        ]
        args, split = Block(arg_types=types).args, len(view.inputs)
        for make in (view.clone_onto, view.to_generic):
            op = make(args[:split], args[split:])
            op.verify()
            assert not op.results
            assert meaning(structured(op)) == meaning(view)


def test_xdsls_own_classes_get_the_right_body():
    image, window, out = (TensorType(f32, s) for s in ([1, 1, 3, 3], [2, 2], [1, 1, 2, 2]))
    args = Block(arg_types=[image, window, out]).args
    ones = Dense.from_list(TensorType(i64, [2]), [1, 1])
    op = stock.PoolingNchwMaxOp(args[:2], args[2:], [out], strides=ones, dilations=ones)
    right = ("arith.maximumf", f32, [2, 0])
    assert expression(structured(op).yielded[0]) == right
    function = func.FuncOp("f", ([image, window, out], []))
    function.body.block.add_ops([op, func.ReturnOp()])
    op.operands = function.body.block.args
    (read,) = views(pcf_xdsl.parse(generic_text(function)))
    assert expression(read.op.body.block.last_op.operands[0]) == right


def test_what_an_op_reads_and_overwrites():
    source = "\n".join(named_op(name) for name in ("fill", "matmul", "pooling_nwc_sum"))
    fill, matmul, pool = views(pcf_xdsl.parse(source))
    assert (fill.overwrites(1), matmul.overwrites(2)) == (True, False)
    assert [pool.reads(i) for i in range(3)] == [True, False, True]
    assert (matmul.loop_sizes(), matmul.reduction_loops) == ([2, 3, 2], [2])


def test_make_named_gives_xdsls_class_where_that_is_enough():
    types = [TensorType(i8, [2]), TensorType(i32, [2]), i32]
    narrow, wide, scalar = Block(arg_types=types).args
    assert type(make_named("fill", [scalar], wide)) is stock.FillOp
    assert expression(structured(make_named("copy", [narrow], wide)).yielded[0])[0] == "arith.extsi"


M, V, D = "tensor<4x4xf32>", "tensor<4xf32>", "tensor<?x3xf32>"
MM = f"ins(%m, %m : {M}, {M}) outs(%m : {M}) -> {M}"


def maps(*results):
    return f"indexing_maps = [{', '.join(f'affine_map<(i, j, k) -> ({r})>' for r in results)}]"


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (f"linalg.tanh {MM}", "expected 1 operand(s) in ins"),
        (f"linalg.tanh ins(%m : {M}) outs(%m : {M})", "a result for each tensor"),
        (f"linalg.tanh ins(%d : {D}) outs(%m : {M}) -> {M}", "to be 3, but found 4"),
        (f"linalg.div_unsigned {MM}", "div_unsigned is not defined on f32"),
        (f"linalg.matmul {maps('j, k', 'k, i', 'i, j')} {MM}", "linalg.contract takes"),
        (f"linalg.contract {maps('i + k, j', 'k, i', 'i, j')} {MM}", "only permute or drop"),
        (f"linalg.contract {MM}", "'indexing_maps' expected"),
        (f"linalg.elementwise <plus> {MM}", "Expected"),
        (f"linalg.conv_1d_nwc_wcf {{strides = dense<1> : tensor<2xi64>}} {MM}", "tensor<1xi64>"),
        (f"linalg.transpose ins(%m : {M}) outs(%m : {M}) permutation = [0, 0] {{t}}", "different"),
        (f"linalg.reduce {{arith.addf}} ins(%m : {M}) outs(%v : {V}) dimensions = [2] {{t}}",
         "0 to 1"),
        (f"linalg.softmax dimension(2) ins(%m : {M}) outs(%m : {M}) -> {M}", "from 0 to 1"),
        (f"linalg.pack %v inner_dims_pos = [0] inner_tiles = [3] into %d : {V} -> {D}", "padding"),
        (f"linalg.pack %v inner_dims_pos = [0] inner_tiles = [2] into %m : {V} -> {M}", "2x2"),
    ],
)  # fmt: skip
def test_an_invalid_op_is_refused(op, message):
    with pytest.raises((ParseError, DiagnosticException), match=re.escape(message)):
        pcf_xdsl.parse(f"func.func @f(%m: {M}, %v: {V}, %d: {D}) {{ {op}\n return }}")
