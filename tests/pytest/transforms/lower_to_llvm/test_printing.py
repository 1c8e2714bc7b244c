"""What a program prints is the same from the interpreter, from native code and from MLIR."""

import peers
import pytest
from interpreting import program

import pcf_xdsl

CONSTANTS = [
    ("-3 : i8", "-3"),
    ("true", "1"),
    ("-1 : index", "18446744073709551615"),
    ("1.5e10 : f64", "1.5e+10"),
    ("0.1 : f32", "0.1"),
    ("0xFC00 : f16", "-inf"),
    ("0x7FC00000 : f32", "nan"),
    ("dense<7> : vector<i32>", "( 7 )"),
    ("dense<[[1.5], [2.0]]> : vector<2x1xbf16>", "( ( 1.5 ), ( 2 ) )"),
    ("dense<true> : vector<70xi1>", f"( {', '.join('1' * 70)} )"),
]
PRINTS = "\n".join(
    f"%v{n} = arith.constant {value}\nvector.print %v{n} : {value.partition(' : ')[2] or 'i1'}"
    for n, (value, _) in enumerate(CONSTANTS)
)
PRINTS += """
vector.print punctuation <open>
vector.print %k1 : i64 punctuation <comma>
vector.print %k2 : i64 punctuation <no_punctuation>
vector.print punctuation <close>
vector.print str "100%s café"
vector.print
"""
EXPECTED = "".join(f"{text}\n" for _, text in CONSTANTS) + "( 1, 2 )100%s café\n"


def output(engine, module, capfd):
    pcf_xdsl.run(module) if engine == "run" else pcf_xdsl.jit(module, "main")()
    return capfd.readouterr().out


@pytest.mark.parametrize("engine", ["run", "jit"])
def test_vector_print(engine, capfd):
    assert output(engine, program(PRINTS), capfd) == EXPECTED


def test_mlir_prints_the_same():
    text = str(program(f"{PRINTS} return %k0 : i64", results="i64"))
    assert peers.output_of_mlir(text) in (f"{EXPECTED}0\n", f"0\n{EXPECTED}")


@pytest.mark.parametrize("engine", ["run", "jit"])
def test_print_format(engine, capfd):
    body = """%x = arith.constant 2.5 : f32
    %n = arith.constant -1 : index
    printf.print_format "{} of {{{}%}}\\00\\n", %x : f32, %n : index"""
    assert output(engine, program(body), capfd) == "2.5 of {-1%}\0\n"


def test_print_int_and_print_char(capfd):
    body = """%a = arith.constant 65 : i8
    "printf.print_char"(%a) : (i8) -> ()
    "printf.print_int"(%a) : (i8) -> ()"""
    assert output("jit", program(body), capfd) == output("run", program(body), capfd) == "A65"
