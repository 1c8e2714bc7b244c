"""The additions to the llvm dialect: MLIR's syntax, xDSL's classes, and the verifiers."""

import pytest
from paths import FILECHECK
from peers import tool
from xdsl.dialects import llvm
from xdsl.utils.exceptions import DiagnosticException, ParseError

import pcf_xdsl
from pcf_xdsl.dialects.extensions.llvm.intrinsics import INTRINSICS

OPS = (FILECHECK / "dialects" / "extensions" / "llvm.mlir").read_text()
GENERIC = ("--mlir-print-op-generic", "--mlir-print-local-scope")

ARGUMENTS = "%c: i1, %b: i8, %i: i32, %x: f32, %v: vector<2xf32>, %p: !llvm.ptr"


def function(body):
    return f"llvm.func @f({ARGUMENTS}) {{\n{body}\n}}"


def intrinsic_call(op):
    """A function that passes its arguments to the intrinsic, in generic form."""
    on_vectors = any(word in op.name for word in ("masked", "reduce", "stepvector"))
    shaped = (lambda type: f"vector<2x{type}>") if on_vectors else str
    pointer = shaped("!llvm.ptr") if op.name.endswith(("gather", "scatter")) else "!llvm.ptr"
    types = {"F": shaped("f32"), "I": shaped("i32"), "T": shaped("f32"), "P": pointer, "Q": pointer}
    types |= {"mask:F": "i1", "mask:T": shaped("i1"), "element:F": "f32", "element:I": "i32"}
    types |= {"checked:I": "!llvm.struct<(i32, i1)>"}
    inputs = [types.get(word, word) for word in op.SIGNATURE]
    definition = op.get_irdl_definition()
    result = inputs.pop() if definition.results else ""
    required = [name for name, field in definition.properties.items() if not field.default_value]
    required = [name for name in required if not name.startswith("op_bundle")]
    properties = [f"{n} = {'4 : i32' if n in ('alignment', 'bit') else 'false'}" for n in required]
    properties += ["op_bundle_sizes = array<i32>"] * op.name.endswith("assume")
    names = [f"%a{i}" for i in range(len(inputs))]
    arguments = ", ".join(f"{name}: {type}" for name, type in zip(names, inputs, strict=True))
    operands = "%slot" if "lifetime" in op.name else ", ".join(names)
    return f"""llvm.func @{op.__name__}({arguments}) {{
      %one = llvm.mlir.constant(1 : i32) : i32
      %slot = llvm.alloca %one x i8 : (i32) -> !llvm.ptr
      "{op.name}"({operands}) {{{", ".join(properties)}}} : ({", ".join(inputs)}) -> ({result})
      llvm.return
    }}"""


EVERY_INTRINSIC = "\n".join(intrinsic_call(define()) for define in INTRINSICS.values())


@pytest.mark.parametrize("text", [OPS, EVERY_INTRINSIC], ids=["ops", "intrinsics"])
def test_mlir_sees_the_same_ops_after_a_trip_through_our_text(text):
    reference = tool("mlir-opt-22", *GENERIC, stdin=text)
    for source in (reference, tool("mlir-opt-22", stdin=text)):
        assert tool("mlir-opt-22", *GENERIC, stdin=str(pcf_xdsl.parse(source))) == reference


def test_mlir_reads_a_global_that_it_printed_generically():
    generic = tool("mlir-opt-22", *GENERIC, stdin="llvm.mlir.global internal @g(1 : i8) : i8")
    assert "@g(1 : i8)" in tool("mlir-opt-22", stdin=str(pcf_xdsl.parse(generic)))


def test_llvm_has_every_intrinsic_with_that_signature():
    pytest.importorskip("llvmlite")
    from pcf_xdsl.native.export import to_llvm_ir

    assert to_llvm_ir(pcf_xdsl.parse(EVERY_INTRINSIC)).count('@"llvm.') == len(INTRINSICS)


def test_what_xdsl_can_hold_gets_its_classes():
    module = pcf_xdsl.parse(
        function("""
        %g = llvm.getelementptr inbounds %p[%i] : (!llvm.ptr, i32) -> !llvm.ptr, f32
        %l = llvm.load %p atomic acquire {alignment = 4 : i64} : !llvm.ptr -> f32
        llvm.store volatile %x, %p : f32, !llvm.ptr
        %f = llvm.fcmp "oeq" %x, %l : f32
        %e = llvm.icmp "eq" %i, %i : i32
        %z = llvm.mlir.zero : !llvm.ptr
        %s = llvm.select %c, %v, %v : i1, vector<2xf32>
        %t = llvm.trunc %i : i32 to i8
        llvm.cond_br %c, ^next, ^next
        ^next:
        llvm.br ^next""")
    )
    assert {type(op) for op in module.body.walk()} <= set(llvm.LLVM.operations)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("llvm.switch %b : i8, ^end [255: ^end, -1: ^end]\n^end:", "same value"),
        ("llvm.switch %b : i8, ^end [256: ^end]\n^end:", "does not fit in i8"),
        ("llvm.switch %x : f32, ^end []\n^end:", "integer type"),
        ("llvm.cond_br %c weights([1]), ^end, ^end\n^end:", "1 branch weights for 2"),
        ('%r = llvm.icmp "less" %i, %i : i32', "one of the predicates"),
        ("%r = llvm.fptosi %v : vector<2xf32> to i32", "number of elements"),
        ("%r = llvm.select %i, %x, %x : i32, f32", "cannot select f32 by i32"),
        ("%r = llvm.atomicrmw times %p, %i monotonic : !llvm.ptr, i32", "expected one of xchg"),
        ('"llvm.fence"() <{ordering = 0 : i64}> : () -> ()', "unknown ordering"),
        ("%r = llvm.intr.smax(%i, %b) : (i32, i8) -> i32", "type i8, where it needs i32"),
        ("%r = llvm.intr.tanh(%i) : (i32) -> i32", "cannot have the type i32"),
        (
            '%r = "llvm.getelementptr"(%p) <{rawConstantIndices = array<i32: -2147483648>, '
            "elem_type = f32}> : (!llvm.ptr) -> !llvm.ptr",
            "one operand per dynamic index",
        ),
    ],
)
def test_rejects(body, message):
    with pytest.raises((DiagnosticException, ParseError), match=message):
        pcf_xdsl.parse(function(f"{body}\nllvm.return"))
