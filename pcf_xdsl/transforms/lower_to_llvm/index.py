"""The index dialect, by the formulas of arith."""

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation

from pcf_xdsl.dialects.extensions import index
from pcf_xdsl.transforms.lower_to_llvm.arithmetic import FORMULAS, rowwise
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rules, Translator
from pcf_xdsl.transforms.lower_to_llvm.types import llvm_type

_ARITH_NAMES = index.ARITH_NAMES | {"index.casts": "index_cast", "index.castu": "index_castui"}

RULES = Rules({name: rowwise(FORMULAS[same]) for name, same in _ARITH_NAMES.items()})


@RULES("index.constant", "index.bool.constant")
def _constant(t: Translator, op: Operation) -> Results:
    value = op.properties["value"]
    assert isinstance(value, IntegerAttr)
    return [(t.b.constant(value.value.data, llvm_type(op.results[0].type)),)]


@RULES("index.sizeof")
def _sizeof(t: Translator, op: Operation) -> Results:
    return [(t.b.value(t.b.index_type.bitwidth),)]


@RULES("index.cmp")
def _compare(t: Translator, op: index.CmpOp) -> Results:
    return [(t.b.compare(str(op.pred.data), t.scalar(op.lhs), t.scalar(op.rhs)),)]
