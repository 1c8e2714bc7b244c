"""The builder of arith and scf ops, judged by the interpreter."""

import itertools

from xdsl.builder import Builder
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import IndexType, ModuleOp, VectorType, f32, i8
from xdsl.rewriter import InsertPoint

import pcf_xdsl
from pcf_xdsl.builders.code import Code
from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.support.mixed import constant_of

BINARY = [
    *(arith.AddiOp, arith.SubiOp, arith.MuliOp, arith.DivUIOp, arith.RemUIOp),
    *(arith.MinSIOp, arith.MaxSIOp, arith.MinUIOp, arith.MaxUIOp),
]
NUMBERS = [0, 1, -3, 7, 2**63 - 1]


def function(count, build):
    main = func.FuncOp("main", ([IndexType()] * count, []))
    module = ModuleOp([main])
    code = Code(Builder(InsertPoint.at_end(main.body.block)))
    code.insert(func.ReturnOp(*code.indices(build(code, *main.args))))
    main.update_function_type()
    module.verify()
    verify_cfg(module)
    return module


def test_folding_gives_what_the_op_would():
    def build(code, *values):
        for (i, a), (j, b) in itertools.product(enumerate(NUMBERS), repeat=2):
            forms = [(a, b), (a, values[j]), (values[i], b), (values[i], values[j])]
            for op in BINARY if b else BINARY[:3]:
                yield code.value(op(values[i], values[j]))
                yield from (code.binary(op, *form) for form in forms)
            for predicate in ("eq", "ne", "slt", "sge", "ult", "ugt"):
                tests = [code.compare(x, predicate, y) for x, y in (*forms, forms[0])]
                yield from (code.select(test, 1, 0) for test in tests)

    results = pcf_xdsl.run(function(len(NUMBERS), build), "main", *NUMBERS)
    assert all(len(set(results[i : i + 5])) == 1 for i in range(0, len(results), 5))


def test_static_arithmetic_makes_no_op():
    def build(code, n):
        assert code.delinearize(23, [2, 3, 4]) == [1, 2, 3]
        assert code.ceil_div(code.product([3, 3]), 4) == 3
        assert code.sum([0, code.mul(n, 1)]) is n
        assert code.all([True, code.compare(1, "slt", 2)]) is True
        return code.if_else(False, lambda: [code.index(5)], lambda: [n])

    assert [op.name for op in function(1, build).walk()][2:] == ["func.return"]


def test_loops_and_ifs_use_only_constants_that_dominate():
    def build(code, n):
        def body(indices, carried):
            odd = code.compare(code.rem(code.sum(indices), 2), "eq", 1)
            more = code.if_else(odd, lambda: [code.add(carried[0], 7)], lambda: [code.index(7)])
            return [code.add(more[0], 7)]

        with code.for_(0, n):
            code.if_else(code.compare(n, "eq", 7), lambda: None)
        return [*code.nest([n, 2], [code.index(0)], body), 7]

    assert tuple(pcf_xdsl.run(function(1, build), "main", 3)) == (28, 7)


def test_constants_of_other_types():
    def build(code):
        assert constant_of(code.constant(255, i8)) == -1
        assert code.add(code.constant(1, i8), 0).type == i8
        assert code.constant(0.0, f32) is not code.constant(-0.0, f32)
        assert code.constant(2, VectorType(f32, [2])).owner.value.get_values() == (2, 2)
        return []

    function(0, build)
