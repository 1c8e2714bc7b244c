"""Constants in hexadecimal and in resources: read, printed, run and compiled, all as bytes."""

import re
import tracemalloc
from io import StringIO

import numpy as np
import pytest
from peers import tool
from xdsl.context import Context
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, Float32Type
from xdsl.printer import Printer
from xdsl.utils.exceptions import DiagnosticException, ParseError

import pcf_xdsl
from pcf_xdsl.cli import main

INTEGERS = ["i1", "i2", "i4", "ui4", "si7", "i8", "i12", "i24", "ui24", "i33", "i64", "i65", "i128"]
FLOATS = ["f16", "bf16", "tf32", "f32", "f64", "f8E4M3FN", "f8E5M2", "f4E2M1FN", "f6E2M3FN"]
OTHERS = ["index", "f80", "f128", "complex<f32>", "complex<i4>", "complex<i1>"]
FOREIGN, ALL_HEX = "--allow-unregistered-dialect", "--mlir-print-elementsattrs-with-hex-if-larger=0"


def numbers(type, count):
    if type.startswith("complex"):
        parts = numbers(type[8:-1], 2 * count)
        return [f"({a}, {b})" for a, b in zip(parts[::2], parts[1::2], strict=True)]
    cycle = [1, 0, 0] if type == "i1" else [1, 0, 13] if type[0] == "u" else [1, -1, -2]
    cycle = [1.0, -2.0, 1.5, -0.0] if type[0] in "fbt" else cycle
    return [cycle[i % len(cycle)] for i in range(count)]


def constant(type, count):
    return f"dense<[{', '.join(map(str, numbers(type, count)))}]> : tensor<{count}x{type}>"


@pytest.mark.parametrize("peer", ["mlir-opt-22", "iree-opt"])
def test_a_peers_hexadecimal_comes_back_as_it_was(peer):
    constants = [constant(type, n) for type in INTEGERS + FLOATS + OTHERS for n in (2, 11, 120)]
    text = "\n".join(f'"a.b"() {{v = {each}}} : () -> ()' for each in constants)
    expected = tool(peer, FOREIGN, ALL_HEX, stdin=text)
    printed = str(pcf_xdsl.parse(expected, allow_unregistered=True))
    for reader in ("mlir-opt-22", "iree-opt"):
        assert tool(reader, FOREIGN, stdin=printed) == tool(reader, FOREIGN, stdin=text)


def function(type, value):
    return (
        f"func.func @main() -> {type} {{%c = arith.constant {value} : {type} return %c : {type}}}"
    )


@pytest.mark.parametrize(
    ("digits", "type", "expected"),
    [
        ("0D02", "i1", [1, 0, 1, 1, 0, 0, 0, 0, 0, 1]),
        ("01", "i1", [1, 0, 0]),
        ("010001", "i1", [1, 0, 1]),
        ("FF00FF", "i1", [1, 0, 1]),
        ("FF", "i1", [1] * 20),
        ("010F08", "i4", [1, -1, -8]),
        ("01FF", "i4", [1, -1]),
        ("FE0F", "i12", [-2, -2]),
        ("010000FEFFFF", "i24", [1, -2]),
        ("01000000FEFFFFFF", "i24", [1, -2]),
        ("FEFFFFFF01", "i33", [-2]),
        ("FE" + "FF" * 7 + "01", "i65", [-2]),
        ("803F00C0", "bf16", [1, -2]),
        ("00FC01000006", "tf32", [1, -2]),
        ("020C03", "f4E2M1FN", [1, -2, 1.5]),
    ],
)
def test_hexadecimal_values(digits, type, expected):
    module = pcf_xdsl.parse(function(f"tensor<{len(expected)}x{type}>", f'dense<"0x{digits}">'))
    for each in (module, pcf_xdsl.parse(str(module))):
        assert pcf_xdsl.run(each).tolist() == expected


@pytest.mark.parametrize("digits", ["0x0000803F00", "0x" + "0000803F" * 3, "0x1", "3F800000"])
def test_digits_that_do_not_fit_are_refused(digits):
    with pytest.raises(ParseError, match=r"Shape mismatch|Hex string"):
        pcf_xdsl.parse(function("tensor<2xf32>", f'dense<"{digits}">'))


@pytest.mark.parametrize("digits", ["0100807F00000000", "0000000000000080" * 60], ids=["nan", "0"])
def test_a_signalling_nan_and_the_signs_of_zeros_are_printed(digits):
    text = function(f"tensor<{len(digits) // 8}xf32>", f'dense<"0x{digits}">')
    assert digits in str(pcf_xdsl.parse(text))


def test_a_long_mask_is_printed_as_mlir_packs_it():
    digits = np.random.default_rng(0).bytes(9000).hex().upper()
    assert digits in str(pcf_xdsl.parse(function("tensor<72000xi1>", f'dense<"0x{digits}">')))


def lookup(values, type="f32", name='"a weight"', as_resource=True):
    """`@main(i)` gives element i of a global."""
    digits, buffer = values.tobytes().hex().upper(), f"memref<{len(values)}x{type}>"
    value = f"dense_resource<{name}>" if as_resource else f'dense<"0x{digits}">'
    blobs = f'{{-# dialect_resources: {{builtin: {{ {name}: "0x08000000{digits}" }} }} #-}}'
    return f"""memref.global "private" constant @g : {buffer} = {value}
      func.func @main(%i: index) -> {type} {{
        %g = memref.get_global @g : {buffer}
        %x = memref.load %g[%i] : {buffer}
        return %x : {type}
      }}
      {blobs if as_resource else ""}"""


@pytest.mark.parametrize(("type", "dtype"), [("f32", "f4"), ("i16", "i2"), ("i1", "?")])
def test_a_blob_goes_with_every_copy_of_its_module(type, dtype):
    values = (np.arange(2000) % 7 - 3).astype(dtype)
    module = pcf_xdsl.parse(lookup(values, type))
    pcf_xdsl.parse(lookup(values[::-1].copy(), type))
    lowered = pcf_xdsl.lower(module, "lower-pcf")
    for copy in (module, module.clone(), lowered, pcf_xdsl.parse(str(lowered))):
        assert str(copy) == str(module)
        assert pcf_xdsl.run(copy, "main", 1997) == values[1997]
    native = pcf_xdsl.jit(module)
    assert [native(i) for i in range(1990, 2000)] == values[1990:].tolist()


def test_the_drivers_and_the_peers_keep_blobs(tmp_path, capsys):
    first, second = (lookup(np.array([n, 2], "f4")) for n in (1, 3))
    (path := tmp_path / "in.mlir").write_text(f"{first}\n// -----\n{second}")
    assert main([str(path), "--split-input-file"]) == 0
    for output in (capsys.readouterr().out, tool("xdsl-opt", str(path), "--split-input-file")):
        modules = map(pcf_xdsl.parse, output.split("// -----"))
        assert [pcf_xdsl.run(module, "main", 0) for module in modules] == [1, 3]
    assert tool("mlir-opt-22", stdin=str(pcf_xdsl.parse(first))) == tool("mlir-opt-22", stdin=first)


def test_a_callers_own_context_prints_the_blobs_as_in_xdsl():
    pcf_xdsl.register(ctx := Context())
    module, printer = pcf_xdsl.parse(lookup(np.array([5, 6], "f4")), ctx=ctx), Printer(StringIO())
    printer.print_op(module)
    printer.print_metadata(ctx.loaded_dialects)
    assert pcf_xdsl.run(pcf_xdsl.parse(printer.stream.getvalue()), "main", 1) == 6


def test_a_large_global_that_is_written_starts_anew_for_each_compilation():
    type = f"memref<{1 << 18}xi32>"
    module = pcf_xdsl.parse(f"""memref.global @g : {type} = dense<7>
      func.func @main(%i: index, %new: i32) -> i32 {{
        %g = memref.get_global @g : {type}
        %old = memref.load %g[%i] : {type}
        memref.store %new, %g[%i] : {type}
        return %old : i32
      }}""")
    first, second = pcf_xdsl.jit(module), pcf_xdsl.jit(module)
    assert [first(9, 1), first(9, 2), second(9, 3)] == [7, 1, 7]
    assert len(first.llvm_ir(optimized=False)) < 100_000


def test_a_reproducers_settings_are_skipped():
    settings = '{-# external_resources: { mlir_reproducer: { pipeline: "cse", verify: true } } #-}'
    assert pcf_xdsl.run(pcf_xdsl.parse(function("i8", "3") + settings)) == 3


@pytest.mark.parametrize(
    ("damage", "message"),
    [(r"\{-#.*", "has no blob for"), (r'00000040(?=")', "has 4 bytes, which are not the elements")],
)
def test_a_resource_without_its_data_is_refused_where_it_is_used(damage, message):
    module = pcf_xdsl.parse(re.sub(damage, "", lookup(np.array([1, 2], "f4"))))
    for action in (lambda: pcf_xdsl.run(module, "main", 0), lambda: pcf_xdsl.jit(module)(0)):
        with pytest.raises(DiagnosticException, match=message):
            action()


@pytest.mark.parametrize("as_resource", [False, True])
def test_weights_never_become_python_numbers(as_resource, monkeypatch):
    values = np.random.default_rng(0).random(1 << 18, "f4")
    pcf_xdsl.run(pcf_xdsl.parse(lookup(values[:2])), "main", 0)
    text = lookup(values, as_resource=as_resource)
    tracemalloc.start()
    module = pcf_xdsl.parse(text)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 2 * values.nbytes

    def refuse(*_):
        raise AssertionError("the weights were unpacked")

    monkeypatch.setattr(DenseIntOrFPElementsAttr, "get_values", refuse)
    monkeypatch.setattr(Float32Type, "iter_unpack", refuse)
    assert values.tobytes().hex().upper() in str(pcf_xdsl.lower(module, "lower-to-llvm"))
    assert pcf_xdsl.run(module, "main", 77) == pcf_xdsl.jit(module)(77) == values[77]
