"""Building PCF from Python."""

import numpy as np
import pytest
from xdsl.builder import ImplicitBuilder
from xdsl.dialects import arith, func, vector
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, MemRefType, ModuleOp, VectorType
from xdsl.ir import Block

import pcf_xdsl
from pcf_xdsl.dialects import pcf, pcf_ext

INDEX = IndexType()


def test_a_kernel_built_from_python_runs():
    scope, line = pcf_ext.ThreadsAttr(3), MemRefType(INDEX, [DYNAMIC_INDEX])
    function = func.FuncOp("multiples", ([INDEX], [line]))
    with ImplicitBuilder(function.body) as (n,):
        outs = [pcf.Untied(line, [n])]
        with pcf.generic(scope, outs=outs, initialize=lambda: [arith.AddiOp(n, n)]) as team:
            (step,), (out,) = team.leading_args, team.refs
            with pcf.loop(scope, [n, 1]) as each:
                i, _ = each.indices
                cell = vector.BroadcastOp(arith.MuliOp(i, step), VectorType(INDEX, [1]))
                pcf.WriteSliceOp(cell, out, [i], [1])
        func.ReturnOp(*team.results)
    module = ModuleOp([function])
    module.verify()
    assert (len(team.ids), len(team.counts)) == (1, 1)
    for level in module, pcf_xdsl.lower(module, "lower-pcf,verify-cfg"):
        np.testing.assert_array_equal(pcf_xdsl.run(level, "multiples", 4), [0, 8, 16, 24])


def test_a_result_must_be_shaped():
    (number,) = Block(arg_types=[INDEX]).args
    with pytest.raises(ValueError, match="must be a ranked tensor or memref, not index"):
        pcf.LoopOp(pcf.SequentialAttr(), [number], [number])
