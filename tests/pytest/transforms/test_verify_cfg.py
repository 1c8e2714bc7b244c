import pytest
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.ir import Block, Region
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl
from pcf_xdsl.transforms.verify_cfg import verify_cfg


def function(body):
    return f"func.func @f(%c: i1, %a: i32, %b: i64, %n: index) {{\n{body}\nreturn\n}}"


def check(text):
    verify_cfg(pcf_xdsl.parse(text, allow_unregistered=True))


ONE = "arith.constant 1 : i32"
USE = '"test.op"(%v) : (i32) -> ()'

INVALID = {
    "one path": (
        f"cf.cond_br %c, ^set, ^join\n^set: %v = {ONE}\ncf.br ^join\n^join: {USE}",
        r"operand 0 \(%v\) does not dominate.*'arith.constant'.*\^set",
    ),
    "one path, nested use": (
        f"cf.cond_br %c, ^set, ^join\n^set: %v = {ONE}\ncf.br ^join\n^join: scf.if %c {{ {USE} }}",
        "does not dominate",
    ),
    "block argument": (
        f"cf.cond_br %c, ^set(%a : i32), ^join\n^set(%v: i32): cf.br ^join\n^join: {USE}",
        "does not dominate",
    ),
    "later in the block": (f"{USE}\n%v = {ONE}", "later in the block"),
    "later in a loop": (
        f"cf.br ^loop\n^loop: {USE}\n%v = {ONE}\ncf.cond_br %c, ^loop, ^end\n^end:",
        "later in the block",
    ),
    "own result": ("%v = arith.addi %v, %a : i32", "does not dominate"),
    "result of the parent": (
        "%v = scf.execute_region -> i32 { scf.yield %v : i32 }",
        "an op around the use",
    ),
    "out of a region": (f"{USE}\nscf.if %c {{ %v = {ONE} }}", "does not enclose"),
    "from dead code": (
        f"cf.br ^end\n^dead: %v = {ONE}\ncf.br ^end\n^end: {USE}",
        "does not dominate",
    ),
    "too few": ("cf.br ^x\n^x(%v: i32):", r"passes \(\) to \^x, whose arguments are \(i32\)"),
    "too many": ("cf.br ^x(%a : i32)\n^x:", r"passes \(i32\) to \^x"),
    "wrong type": ("cf.br ^x(%b : i64)\n^x(%v: i32):", r"passes \(i64\)"),
    "else operands": ("cf.cond_br %c, ^x(%a : i32), ^x\n^x(%v: i32):", r"passes \(\)"),
    "switch case": (
        "cf.switch %a : i32, [default: ^x(%a : i32), 1: ^x(%b : i64)]\n^x(%v: i32):",
        r"'cf.switch' passes \(i64\)",
    ),
    "llvm.br": ("llvm.br ^x(%b : i64)\n^x(%v: i32):", r"'llvm.br' passes \(i64\)"),
    "llvm.cond_br": ("llvm.cond_br %c, ^x, ^x(%a : i32)\n^x(%v: i32):", "'llvm.cond_br' passes"),
    "llvm.switch": (
        "llvm.switch %a : i32, ^x(%a : i32) [1: ^x(%b : i64)]\n^x(%v: i32):",
        r"'llvm.switch' passes \(i64\)",
    ),
    "spirv.Branch": ("spirv.Branch ^x(%b : i64)\n^x(%v: i32):", r"'spirv.Branch' .*i64"),
    "spirv.BranchConditional": (
        "spirv.BranchConditional %c, ^x(%a : i32), ^x(%b : i64)\n^x(%v: i32):",
        r"'spirv.BranchConditional' .*i64",
    ),
    "pcf.br.cond_return": (
        "pcf.generic scope(#pcf.sequential) execute[%id: index, %count: index] {\n"
        "pcf.br.cond_return %c ^x(%b : i64)\n^x(%v: i32): pcf.return }",
        r"'pcf.br.cond_return' .*i64",
    ),
    "entry block": ('"test.op"() ({ ^top: cf.br ^top }) : () -> ()', "branches to the entry block"),
    "empty block": ("cf.br ^x\n^x:\n^y:", "a block in region 0 that is empty"),
    "empty block, unknown op": (
        '"some.op"() ({ cf.br ^x\n^x: }) : () -> ()',
        r"no terminator in \^x",
    ),
    "if yield": (
        "%v = scf.if %c -> (i32) { scf.yield %a : i32 } else { scf.yield %b : i64 }",
        r"'scf.yield' has operand types \(i64\), but 'scf.if' needs \(i32\)",
    ),
    "if without else": ("%v = scf.if %c -> (i32) { scf.yield %a : i32 }", "region 1 is empty"),
    "execute_region yield": (
        "%v = scf.execute_region -> i32 { cf.cond_br %c, ^x, ^y\n"
        "^x: scf.yield %a : i32\n^y: scf.yield }",
        r"'scf.execute_region' needs \(i32\)",
    ),
    "condition": (
        "%v = scf.while : () -> i32 { scf.condition(%c) %b : i64 } do { ^bb0(%x: i32): scf.yield }",
        r"'scf.condition' has operand types \(i1, i64\), but 'scf.while' needs \(i1, i32\)",
    ),
    "while yield": (
        "scf.while (%x = %a) : (i32) -> () { scf.condition(%c) } do { scf.yield %b : i64 }",
        r"'scf.while' needs \(i32\)",
    ),
    "while without condition": (
        "scf.while : () -> () { scf.yield } do { scf.yield }",
        "ends in 'scf.yield'; add 'scf.condition'",
    ),
    "region arguments": (
        "scf.if %c {} else { ^bb0(%x: i32): scf.yield }",
        r"region 1 has arguments \(i32\), but is entered with \(\)",
    ),
    "for results": (
        '%v = "scf.for"(%n, %n, %n, %a) ({ ^bb0(%i: index, %x: i32): scf.yield %x : i32 })'
        " : (index, index, index, i32) -> i64",
        r"iter_args \(i32\) but results \(i64\)",
    ),
    "reduction": (
        "%v = scf.parallel (%i) = (%n) to (%n) step (%n) init (%a) -> i32 {\n"
        "scf.reduce(%a : i32) { ^bb0(%x: i32, %y: i32): scf.reduce.return %b : i64 } }",
        r"scf.reduce.return.*i64",
    ),
    "alloca_scope": (
        "%v = memref.alloca_scope -> (i32) { memref.alloca_scope.return %b : i64 }",
        r"memref.alloca_scope.*i64",
    ),
}


@pytest.mark.parametrize("case", INVALID)
def test_rejects(case):
    body, message = INVALID[case]
    with pytest.raises(DiagnosticException, match=message):
        check(function(body))


@pytest.mark.parametrize(
    "text",
    [
        "llvm.func @f(%b: i64) -> i32 { llvm.return %b : i64 }",
        "llvm.func @f(%b: i64) { llvm.return %b : i64 }",
        "llvm.func @f() -> i32 { llvm.return }",
    ],
)
def test_rejects_a_return_of_another_type(text):
    with pytest.raises(DiagnosticException, match=r"but 'llvm\.func' needs"):
        check(text)


def test_rejects_a_value_that_was_never_inserted():
    stray = arith.ConstantOp.from_int_and_width(1, i32)
    module = ModuleOp([func.FuncOp("f", ([], [i32]), Region(Block([func.ReturnOp(stray)])))])
    with pytest.raises(DiagnosticException, match="never inserted"):
        verify_cfg(module)


VALID = {
    "defined later in the text": function(
        f"cf.br ^set\n^use: {USE}\ncf.br ^end\n^set: %v = {ONE}\ncf.br ^use\n^end:"
    ),
    "irreducible": function(
        f"%v = {ONE}\ncf.cond_br %c, ^x, ^y\n^x: cf.br ^y\n^y: cf.cond_br %c, ^x, ^end\n^end: {USE}"
    ),
    "dead code": function(f"cf.br ^end\n^dead: {USE}\ncf.br ^end\n^end: %v = {ONE}"),
    "a module is a graph": f"{USE}\n%v = {ONE}",
    "an unknown op may be a graph": f'"some.op"() ({{ {USE}\n%v = {ONE} }}) : () -> ()',
    "an unknown branch": function('"some.br"(%b) [^x] : (i64) -> ()\n^x(%v: i32):'),
    "declarations": "func.func private @f(i32) -> i32\nllvm.func @g(i32) -> i32",
}


@pytest.mark.parametrize("case", VALID)
def test_accepts_and_changes_nothing(case):
    module = pcf_xdsl.parse(VALID[case], allow_unregistered=True)
    before = str(module)
    verify_cfg(module)
    assert str(module) == before
