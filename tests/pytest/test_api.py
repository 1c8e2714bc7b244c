"""`parse`, `parse_file` and `lower`: locations, errors and limits."""

import gc
import weakref
from dataclasses import dataclass

import pytest
from paths import ROOT
from xdsl.context import Context
from xdsl.dialects import arith, builtin, func
from xdsl.parser import Parser
from xdsl.passes import ModulePass
from xdsl.transforms.dead_code_elimination import DeadCodeElimination
from xdsl.utils.exceptions import (
    DiagnosticException,
    ParseError,
    PassFailedException,
    VerifyException,
)

import pcf_xdsl
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.limits import MAX_ATTRIBUTE_DEPTH, MAX_REGION_DEPTH
from pcf_xdsl.support.source import recall_position
from pcf_xdsl.support.verifier import verify

DOUBLE = """\
func.func @double(%a: i32) -> i32 {
  %unused = arith.constant 1 : i32
  %b = arith.addi %a, %a : i32
  return %b : i32
}
"""


def find(module, name):
    return next(op for op in module.walk() if op.name == name)


def message(kind, action, *args, **options):
    with pytest.raises(kind) as raised:
        action(*args, **options)
    assert not hasattr(raised.value, "__notes__")
    return str(raised.value)


def nested_ifs(depth):
    body = "scf.if %c {\n" * depth + "memref.store %one, %m[] : memref<i64>\n" + "}\n" * depth
    return (
        "func.func @main() -> i64 {\n%c = arith.constant true\n%one = arith.constant 1 : i64\n"
        f"%m = memref.alloca() : memref<i64>\n{body}"
        "%r = memref.load %m[] : memref<i64>\nreturn %r : i64\n}"
    )


def test_each_op_has_its_file_line_and_column():
    add = find(pcf_xdsl.parse(DOUBLE, "f.mlir"), "arith.addi")
    assert add.location == builtin.FileLineColLoc(
        builtin.StringAttr("f.mlir"), builtin.IntAttr(3), builtin.IntAttr(3)
    )


def test_an_implicit_terminator_has_the_location_of_its_parent():
    module = pcf_xdsl.parse(nested_ifs(1))
    assert find(module, "scf.yield").location == find(module, "scf.if").location


@pytest.mark.parametrize("location", ['"k.py":7:2', '"name"("k.py":7:2)', "#late"])
def test_a_written_location_is_kept_and_errors_show_both(location):
    text = f'"test.op"() : () -> () loc({location})\n#late = loc(#later)\n#later = loc("k.py":7:2)'
    op = find(pcf_xdsl.parse(text), "test.op")
    assert '"k.py":7:2' in str(op.location)
    first, line, caret, note = str(OpError(op, "is wrong")).split("\n")
    assert first == "<string>:1:1: error: 'test.op' is wrong"
    assert (line, caret) == (text.split("\n")[0], "^")
    assert note.startswith("k.py:7:2: note:")


def test_ops_that_share_a_location_keep_their_own_lines():
    module = pcf_xdsl.parse('#l = loc("x")\n' + '"test.op"() : () -> () loc(#l)\n' * 2)
    assert [str(OpError(op, "")).split(":")[1] for op in module.ops] == ["2", "3"]


def test_texts_of_one_name_keep_their_own_lines_through_lowering():
    first = pcf_xdsl.lower(pcf_xdsl.parse(DOUBLE), "dce")
    second = pcf_xdsl.parse(DOUBLE.replace("%b", "%other"))
    notes = [(find(second, "arith.addi"), "and here")]
    assert str(OpError(find(first, "arith.addi"), "is wrong", notes)) == (
        "<string>:3:3: error: 'arith.addi' is wrong\n  %b = arith.addi %a, %a : i32\n  ^\n"
        "<string>:3:3: note: and here\n  %other = arith.addi %a, %a : i32\n  ^"
    )


def test_the_text_goes_when_its_module_does():
    module = pcf_xdsl.parse(DOUBLE)
    source = weakref.ref(recall_position(module.location).source)
    del module
    gc.collect()
    assert source() is None


def test_an_op_with_no_source_is_printed_without_its_regions():
    ctx = Context()
    pcf_xdsl.register(ctx)
    op = find(Parser(ctx, nested_ifs(1)).parse_module(), "scf.if")
    assert str(OpError(op, "is wrong")).split("\n") == [
        "error: 'scf.if' is wrong",
        '"scf.if"(%c) ({...}, {...}) : (i1) -> ()',
        "^ in @main",
    ]


@pytest.mark.parametrize(
    ("old", "new", "start", "cause"),
    [
        ("arith.addi", "arith.addii", "3:3", "did you mean arith.addi?"),
        ("%a, %a", "%a, %z", "3:23", "%z is used but not defined"),
        ("%a, %a", "%a %a", "3:22", "','"),
        ("1 : i32", "1000 : i8", "2:3", "out of range"),
        ("}\n", "\n\n", "4:18", "'}'"),
        ("  return", "  cf.br ^a\n^a: cf.br ^a\n^a: return", "6:1", "re-declaration"),
    ],
)
def test_a_parse_error_points_at_its_cause(old, new, start, cause):
    text = DOUBLE.replace(old, new)
    first, line, caret, *_ = message(ParseError, pcf_xdsl.parse, text, "f.mlir").split("\n")
    assert first.startswith(f"f.mlir:{start}: error: ")
    assert cause in first
    number, column = map(int, start.split(":"))
    assert (line, caret) == (text.split("\n")[number - 1], " " * (column - 1) + "^")


def test_a_value_does_not_outlive_its_region():
    region = (
        '"test.op"() ({ %v = "test.op"() : () -> i1\n "test.termop"() : () -> () }) : () -> ()\n'
    )
    pcf_xdsl.parse(region * 2)
    text = region + '"test.op"(%v) : (i1) -> ()'
    assert "%v is used but not defined" in message(ParseError, pcf_xdsl.parse, text)


def test_a_long_line_is_cut_and_a_terminal_escape_is_shown_as_text():
    text = '\t"test.op"() {a = "' + "x" * 9000 + '\x1b[2J", b = oops} : () -> ()'
    _, line, caret = message(ParseError, pcf_xdsl.parse, text).split("\n")
    assert len(line) < 200
    assert "\\x1b[2J" in line
    assert line[caret.index("^") :].startswith("oops")


def test_the_caret_allows_for_tabs_and_wide_characters():
    text = '\t"test.op"() {a = "行列", b = oops} : () -> ()'
    caret = message(ParseError, pcf_xdsl.parse, text).split("\n")[2]
    assert caret == "\t" + " " * (text.index("oops") - 1 + 2) + "^"


def test_a_verifier_error_is_three_lines():
    text = message(VerifyException, pcf_xdsl.parse, DOUBLE.replace("-> i32", "-> i64"))
    assert text.startswith("<string>:4:3: error: 'func.return' does not verify: ")
    assert text.split("\n")[1:] == ["  return %b : i32", "  ^"]


@pytest.mark.parametrize(
    "body",
    [
        "",
        '"test.op"() : () -> ()',
        'cf.br ^a\n^a: "test.op"() : () -> ()',
        "cf.br ^a\nreturn\n^a: return",
        "return\nreturn",
    ],
)
def test_the_verifier_refuses_what_xdsl_refuses(body):
    ctx = Context()
    pcf_xdsl.register(ctx)
    text = (
        f'"func.func"() <{{sym_name = "f", function_type = () -> ()}}> ({{^e: {body}}}) : () -> ()'
    )
    module = Parser(ctx, text).parse_module()
    with pytest.raises(VerifyException):
        module.verify()
    assert "does not verify" in message(VerifyException, verify, module)


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_bom_and_other_line_ends_change_nothing(tmp_path, newline):
    path = tmp_path / "f.mlir"
    text = "// é\n" + DOUBLE
    path.write_bytes(("\ufeff" + text.replace("\n", newline)).encode())
    ours, plain = pcf_xdsl.parse_file(path), pcf_xdsl.parse(text, str(path))
    assert ours.is_structurally_equivalent(plain)
    assert [str(OpError(op, "")) for op in ours.walk()] == [
        str(OpError(op, "")) for op in plain.walk()
    ]


def test_files_that_cannot_be_read(tmp_path):
    path = tmp_path / "f.mlir"
    text = message(FileNotFoundError, pcf_xdsl.parse_file, path)
    assert text == f"{path}: error: cannot read the file: No such file or directory"
    path.write_bytes("\n// café\n".encode("latin-1"))
    text = message(ParseError, pcf_xdsl.parse_file, path)
    assert text.startswith(f"{path}:2:7: error: byte 0xe9 is not UTF-8")


def test_regions_nest_to_the_limit_and_no_further():
    module = pcf_xdsl.parse(nested_ifs(MAX_REGION_DEPTH - 1))
    assert str(module).count("scf.if") == MAX_REGION_DEPTH - 1
    assert pcf_xdsl.run(module) == pcf_xdsl.run(pcf_xdsl.lower(module, "lower-scf-to-cf")) == 1
    for depth in (MAX_REGION_DEPTH, 100_000):
        text = message(ParseError, pcf_xdsl.parse, nested_ifs(depth))
        assert f"nested more than {MAX_REGION_DEPTH} deep" in text


@pytest.mark.parametrize(
    ("opening", "core", "closing"),
    [("[", "1", "]"), ("{a = ", "1", "}"), ("tuple<", "i1", ">"), ("(", "i1", ") -> ()")],
)
def test_attributes_nest_to_the_limit(opening, core, closing):
    def nested(depth):
        return f'"test.op"() {{a = {opening * depth}{core}{closing * depth}}} : () -> ()'

    assert "test.op" in str(pcf_xdsl.parse(nested(MAX_ATTRIBUTE_DEPTH - 1)))
    assert "nested more than" in message(ParseError, pcf_xdsl.parse, nested(10_000))


@pytest.mark.parametrize("deep", ["affine_map<(d) -> " + "(" * 50_000, "dense<" + "[" * 50_000])
def test_other_deep_text_is_refused(deep):
    assert "nested too deeply" in message(ParseError, pcf_xdsl.parse, "#a = " + deep)


def test_lower_takes_strings_and_passes_and_leaves_its_input():
    module = pcf_xdsl.parse(DOUBLE)
    for pipeline in ("cse,dce", DeadCodeElimination(), ["verify-cfg", DeadCodeElimination()]):
        assert "unused" not in str(pcf_xdsl.lower(module, pipeline))
    assert "unused" in str(module)


def test_lower_keeps_the_names_of_blocks():
    module = pcf_xdsl.parse("func.func @f() {\ncf.br ^exit\n^exit: return\n}")
    assert str(pcf_xdsl.lower(module, "")) == str(module)


@pytest.mark.parametrize(
    ("pipeline", "start"),
    [
        ("cse,lower-pfc", "1:5: error: unknown pass 'lower-pfc'; did you mean lower-pcf?"),
        ("cse,dce{x=1}", "1:5: error: bad options for 'dce'"),
        ("cse;dce", "1:4: error: Unknown token"),
    ],
)
def test_a_bad_pipeline(pipeline, start):
    text = message(DiagnosticException, pcf_xdsl.lower, pcf_xdsl.parse(DOUBLE), pipeline)
    assert text.startswith(f"<pass>:{start}")
    assert text.split("\n")[1] == pipeline


@dataclass(frozen=True)
class Faulty(ModulePass):
    name = "faulty"
    error: Exception | None = None

    def apply(self, ctx, op):
        if self.error is None:
            find(op, "func.return").detach()
        else:
            find(op, "arith.addi").emit_error("here", self.error)


def test_a_failing_pass_shows_a_line_and_not_the_module():
    module = pcf_xdsl.parse(DOUBLE)
    assert message(
        PassFailedException, pcf_xdsl.lower, module, Faulty(PassFailedException("no"))
    ) == (
        "<string>:3:3: error: pass 'faulty' failed on 'arith.addi': no\n"
        "  %b = arith.addi %a, %a : i32\n  ^"
    )
    assert "after pass 'faulty'" in message(VerifyException, pcf_xdsl.lower, module, Faulty())
    with pytest.raises(KeyError) as raised:
        pcf_xdsl.lower(module, Faulty(KeyError(1)))
    (note,) = raised.value.__notes__
    assert note.startswith("<string>:3:3: error: pass 'faulty'")


def test_a_context_of_the_callers_own():
    ctx = Context()
    for dialect in (builtin.Builtin, func.Func):
        ctx.load_dialect(dialect)
    assert "not registered" in message(ParseError, pcf_xdsl.parse, DOUBLE, ctx=ctx)
    assert pcf_xdsl.parse('"my.op"() : () -> ()', ctx=ctx, allow_unregistered=True)
    assert not ctx.allow_unregistered
    ctx.load_dialect(arith.Arith)
    assert pcf_xdsl.run(pcf_xdsl.parse(DOUBLE, ctx=ctx), "double", 4) == 8


def test_what_is_not_mlir_text_is_told_where_to_go():
    with pytest.raises(ParseError, match=r"a file's name.*parse_file"):
        pcf_xdsl.parse("examples/saxpy.mlir")
    with pytest.raises(TypeError, match="parse_file"):
        pcf_xdsl.parse(ROOT / "examples/saxpy.mlir")
    with pytest.raises(ParseError, match=r"GLSL.*glslangValidator"):
        pcf_xdsl.parse_file(ROOT / "examples/sum.comp")
