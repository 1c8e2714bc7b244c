"""What extending xDSL's dialects must not change, and what holds for every extension."""

import random
import re
from importlib import import_module
from io import StringIO
from pathlib import Path
from pkgutil import iter_modules

import pytest
from paths import FILECHECK
from xdsl.context import Context
from xdsl.dialects import arith, get_all_dialects, gpu, memref, scf
from xdsl.ir import Operation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import DiagnosticException, ParseError, VerifyException

import pcf_xdsl
from pcf_xdsl.dialects import extensions
from pcf_xdsl.dialects.extensions import scf as extended_scf
from pcf_xdsl.formats.text.builtin_syntax import MLIRParser

EXTENDED = [m.name for m in iter_modules(extensions.__path__) if m.name in get_all_dialects()]
FORMS = FILECHECK / "dialects" / "extensions"
STOCK_ONLY = (FORMS / "stock.mlir").read_text()
FORM_FILES = ["affine", "arith", "gpu", "iree-spellings", "linalg", "memref", "scf", "vector"]
FORM_FILES += ["bufferization", "index", "math", "tensor"]


@pytest.fixture(scope="module")
def stock():
    ctx = Context()
    for name, factory in get_all_dialects().items():
        ctx.register_dialect(name, factory)
    return ctx


@pytest.fixture(scope="module")
def extended():
    ctx = Context()
    pcf_xdsl.register(ctx)
    return ctx


def read(ctx, text, parser=MLIRParser):
    module = parser(ctx, text).parse_module()
    module.verify()
    return module


def show(module, generic=False):
    stream = StringIO()
    Printer(stream, print_generic_format=generic).print_op(module)
    return stream.getvalue()


def classes(module):
    return [(type(op), [type(value) for value in op.properties.values()]) for op in module.walk()]


def functions(name):
    text = re.sub(r"(?m)^//.*\n", "", (FORMS / f"{name}.mlir").read_text())
    return text.strip().split("\n\n")


@pytest.mark.parametrize("generic_input", [False, True])
def test_stock_ir_has_the_same_text_and_classes(stock, extended, generic_input):
    text = show(read(stock, STOCK_ONLY, Parser), True) if generic_input else STOCK_ONLY
    without, with_package = read(stock, text, Parser), read(extended, text)
    assert show(with_package) == show(without)
    assert show(with_package, generic=True) == show(without, generic=True)
    assert classes(with_package) == classes(without)
    assert not any(hasattr(op, "fits_stock") for op in with_package.walk())


def test_the_stock_ir_uses_every_op_that_has_a_stand_in(stock):
    used = {op.name for op in read(stock, STOCK_ONLY, Parser).walk()}
    used.add("linalg.pooling_nchw_max")  # xDSL's body for it is wrong, so ours always stands in.
    for dialect in (
        "affine",
        "arith",
        "bufferization",
        "tensor",
        "cf",
        "func",
        "gpu",
        "linalg",
        "memref",
        "scf",
        "vector",
    ):
        stand_ins = import_module(f"{extensions.__name__}.{dialect}").EXTENSION.stand_ins
        assert {cls.name for cls in stand_ins if issubclass(cls, Operation)} <= used


@pytest.mark.parametrize("name", EXTENDED)
def test_xdsl_lacks_what_we_add_and_has_what_we_stand_in_for(name):
    dialect = get_all_dialects()[name]()
    owned = {cls.name for cls in (*dialect.operations, *dialect.attributes)}
    extension = import_module(f"{extensions.__name__}.{name}").EXTENSION
    assert not owned & {cls.name for cls in extension.added}, "xDSL has these now: delete ours"
    assert {cls.name for cls in extension.stand_ins} <= owned


def stock_handles(stock, extended, text):
    try:
        module = read(stock, text, Parser)
        read(stock, show(module), Parser)
    except (ParseError, VerifyException, NotImplementedError, ValueError):
        return False
    return show(module, generic=True) == show(read(extended, text), generic=True)


@pytest.mark.parametrize("name", FORM_FILES)
def test_xdsl_still_lacks_each_form(stock, extended, name):
    gained = [text for text in functions(name) if stock_handles(stock, extended, text)]
    assert not gained, "xDSL reads these now: delete our support for them"


@pytest.mark.parametrize("name", FORM_FILES)
def test_both_forms_and_a_clone_keep_the_ir(extended, name):
    module = read(extended, "\n".join(functions(name)))
    for generic in (False, True):
        assert read(extended, show(module, generic)).is_structurally_equivalent(module)
    assert classes(module.clone()) == classes(module)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("scf.while : () -> () { scf.condition(%c) } do { scf.yield }", scf.WhileOp),
        ("scf.parallel (%i) = (%n) to (%n) step (%n) {}", scf.ParallelOp),
        ("scf.for %i = %n to %n step %n {}", scf.ForOp),
        ("scf.for unsigned %i = %n to %n step %n {}", extended_scf.ForOp),
        ("scf.execute_region -> i1 { scf.yield %c : i1 } {tag}", scf.ExecuteRegionOp),
        ('"scf.execute_region"() ({ scf.yield }) : () -> ()', extended_scf.ExecuteRegionOp),
        ("memref.copy %m, %m : memref<4xf32> to memref<4xf32>", memref.CopyOp),
        ("memref.cast %m : memref<4xf32> to memref<?xf32>", memref.CastOp),
        ("memref.load %m[%n] nontemporal(true) : memref<4xf32>", memref.LoadOp),
        ("arith.trunci %a overflow<none> : i32 to i8", arith.TruncIOp),
        ('"gpu.barrier"() <{scope = #gpu.barrier_scope<workgroup>}> : () -> ()', gpu.BarrierOp),
    ],
)
def test_the_parser_gives_xdsls_class_where_that_is_enough(extended, text, expected):
    source = f"func.func @f(%c: i1, %a: i32, %n: index, %m: memref<4xf32>) {{ {text}\n return }}"
    assert type(read(extended, source).body.block.first_op.body.block.first_op) is expected


@pytest.mark.parametrize("function", ["func.func", "llvm.func"])
def test_bad_text_in_a_function_raises_what_it_does_in_xdsl(stock, extended, function):
    text = f"{function} @f() {{ %a = arith.constant 1000 : i8 }}"
    for ctx in (stock, extended):
        with pytest.raises(VerifyException, match="out of range"):
            Parser(ctx, text).parse_module()


def test_an_unknown_op_may_come_last_in_an_if():
    arm = '{ "some.op"() : () -> () }'
    text = f"func.func @f(%c: i1) {{ scf.if %c {arm} else {arm}\n return }}"
    choice = pcf_xdsl.parse(text, allow_unregistered=True).body.op.body.block.first_op
    assert [type(region.block.last_op) for region in choice.regions] == [scf.YieldOp] * 2


@pytest.mark.parametrize("generic", [False, True])
def test_a_matmul_keeps_the_maps_that_transpose_an_operand(extended, generic):
    maps = [f"affine_map<(d0, d1, d2) -> ({dims})>" for dims in ("d2, d0", "d2, d1", "d0, d1")]
    type = "memref<4x4xf32>"
    text = f"""func.func @f(%m: {type}) {{
      linalg.matmul indexing_maps = [{", ".join(maps)}]
          ins(%m, %m : {type}, {type}) outs(%m : {type})
      return }}"""
    assert maps[0] in show(read(extended, show(read(extended, text), generic)))


def test_locations_may_be_defined_after_their_use(extended):
    text = """module {} loc(#outer)
    #file = loc("caf\\C3\\A9.mlir":3:4)
    #outer = loc("name"(#file))"""
    assert read(extended, text).location.location.filename.data == "café.mlir"
    with pytest.raises(ParseError, match="undefined symbol alias"):
        read(extended, "module {} loc(#self)\n#self = loc(#self)")


def mutations(text, rng, count):
    """`text` with one token dropped, doubled or replaced."""
    tokens = re.findall(r'[%^@#!]?[\w.]+|"[^"]*"|->|\S', text)
    for _ in range(count):
        changed, at = list(tokens), rng.randrange(len(tokens))
        other = rng.choice([*tokens, "-1", "99999999999999999999", "i1"])
        changed[at] = rng.choice(["", f"{tokens[at]} , {tokens[at]}", other])
        yield " ".join(changed)


def raised_in_our_code(error):
    traceback = error.__traceback__
    while traceback.tb_next:
        traceback = traceback.tb_next
    return "pcf_xdsl" in Path(traceback.tb_frame.f_code.co_filename).parts[-5:-1]


@pytest.mark.parametrize("name", FORM_FILES)
def test_damaged_text_does_not_crash_our_parsers_verifiers_or_printers(extended, name):
    rng = random.Random(name)
    refused = 0
    for text in functions(name):
        for form in (text, show(read(extended, text), generic=True)):
            for damaged in mutations(form, rng, 15):
                try:
                    show(read(extended, damaged))
                except (ParseError, DiagnosticException):
                    refused += 1
                except Exception as error:
                    assert not raised_in_our_code(error), damaged
    assert refused
