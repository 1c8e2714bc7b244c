"""Constant expressions against the same ops as the CPU runs them, and choosing new values."""

import itertools

import numpy as np
import pytest
from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl
from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.arithmetic import IntBinaryOp, IntComparisonOp, ShiftOp
from pcf_xdsl.dialects.spirv.folding import ARITY, number_of
from pcf_xdsl.dialects.spirv.spec_constants import SpecValues
from pcf_xdsl.dialects.spirv.structure import symbols_of


def module(declarations):
    return pcf_xdsl.parse(f"spirv.module Logical GLSL450 {{ {declarations} }}").ops.first


def value(shader, name):
    return SpecValues(symbols_of(shader))[SymbolRefAttr(name)]


def test_integer_expressions_agree_with_the_ops():
    declarations, body, names = [], [], []
    for name in ARITY:
        if not issubclass(op := spirv.OPS[name], IntBinaryOp | IntComparisonOp | ShiftOp):
            continue
        type = "i1" if issubclass(op, IntComparisonOp) else "i32"
        suffix = ", i32" * issubclass(op, ShiftOp)
        n = len(names)
        names.append(name)
        declarations.append(f'spirv.SpecConstantExpression @{name} = "{name}" [@x, @y] : {type}')
        word = "Select %r{}, %one, %zero : i1," if type == "i1" else "IAdd %r{}, %zero :"
        body.append(f"%r{n} = spirv.{name} %x, %y : i32{suffix} %w{n} = spirv.{word.format(n)} i32")
    array = f"!spirv.array<{len(names)} x i32>"
    results, types = ", ".join(f"%w{n}" for n in range(len(names))), ", ".join(["i32"] * len(names))
    shader = module(f"""
      spirv.SpecConstant @x spec_id(0) = 1 : i32
      spirv.SpecConstant @y spec_id(1) = 1 : i32
      {" ".join(declarations)}
      spirv.func @f(%x: i32, %y: i32, %out: !spirv.ptr<{array}, StorageBuffer>) "None" {{
        %zero = spirv.Constant 0 : i32
        %one = spirv.Constant 1 : i32
        {" ".join(body)}
        %all = spirv.CompositeConstruct {results} : ({types}) -> {array}
        spirv.Store "StorageBuffer" %out, %all : {array}
        spirv.Return
      }}""")
    compiled, out = pcf_xdsl.jit(shader.parent_op(), "f"), np.zeros(len(names), np.uint32)
    for x, y in itertools.product([-7, 5], [-3, 2, 5]):
        compiled(x, y, out)
        chosen = spirv.specialize(shader, {0: x, "y": np.int32(y)})
        defined = [
            (name, n) for name, n in zip(names, out, strict=True) if y > 0 or "Shift" not in name
        ]
        assert [(name, number_of(value(chosen, name))) for name, _ in defined] == defined


SHADER = """
  spirv.SpecConstant @n spec_id(0) = 3 : si8
  spirv.SpecConstant @on spec_id(1) = true
  spirv.SpecConstant @scale spec_id(2) = 0.1 : f32
  spirv.SpecConstant @nine = 9 : i32
  spirv.SpecConstantExpression @wide = "SConvert" [@n] : i32
  spirv.SpecConstantExpression @off = "LogicalNot" [@on] : i1
  spirv.SpecConstantExpression @half = "QuantizeToF16" [@scale] : f32
  spirv.SpecConstantComposite @pair (@wide, @nine) : vector<2xi32>
  spirv.SpecConstantExpression @swapped = "VectorShuffle" [@pair, @pair] {indices = [3, 0]}
    : vector<2xi32>
  spirv.SpecConstantExpression @chosen = "Select" [@off, @swapped, @pair] : vector<2xi32>
  spirv.SpecConstantExpression @count = "CompositeExtract" [@chosen] {indices = [0]} : i32
  spirv.func @f() "None" {
    %list = spirv.Variable : !spirv.ptr<!spirv.array<3 x f32, length=@count>, Function>
    spirv.Return
  }"""


@pytest.mark.parametrize(("values", "count"), [({}, 3), ({0: 7}, 7), ({"on": False}, 9)])
def test_arrays_follow_their_lengths(values, count):
    chosen = pcf_xdsl.parse(str(spirv.specialize(module(SHADER), values))).ops.first
    (variable,) = (op for op in chosen.walk() if isinstance(op, spirv.VariableOp))
    assert variable.pointer.type.pointee.count.data == count
    assert spirv.variable_name(variable, [2]) == "list[2]"
    assert value(chosen, "half").value.data == float(np.float16(0.1))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({5: 1}, "no specialization constant 5; it has 0, 'n'"),
        ({"nine": 1}, "no specialization constant 'nine'"),
        ({0: 128}, "has type si8, so it cannot be 128"),
        ({0: 1.5}, "cannot be 1.5"),
        ({1: 2}, "cannot be 2"),
        ({0: -1}, "@count is an array's length, but would be -1"),
    ],
)
def test_bad_values_are_refused(values, message):
    with pytest.raises(ValueError, match=message):
        spirv.specialize(module(SHADER), values)


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("3 x f32", "4 x f32", "must have the count 3"),
        ('"SConvert" [@n]', '"Not" [@count]', "in terms of itself"),
        ('"SConvert"', '"FAdd"', "cannot be part of a constant expression"),
        ('"SConvert" [@n]', '"IAdd" [@n]', "takes 2 operands"),
        ("[3, 0]", "[4, 0]", "index 4 is not among 4"),
        ("[@on] : i1", "[@on] : f32", "does not give f32"),
    ],
)
def test_bad_expressions_are_refused(before, after, message):
    with pytest.raises(DiagnosticException, match=message):
        module(SHADER.replace(before, after))
