"""A sync scope from outside the package."""

from xdsl.dialects import arith, memref, printf
from xdsl.dialects.builtin import IntegerAttr, MemRefType, i64
from xdsl.irdl import irdl_attr_definition

from pcf_xdsl.dialects import pcf


@irdl_attr_definition
class Counted(pcf.SyncScopeAttr):
    """Counts the writes to a reference, and prints each new count."""

    name = "audit.counted"

    @property
    def token_types(self):
        return [MemRefType(i64, []), i64]

    def build_tokens(self, builder):
        counter = builder.insert(memref.AllocaOp.get(i64, shape=[])).memref
        zero, one = (builder.insert(arith.ConstantOp(IntegerAttr(n, i64))).result for n in (0, 1))
        builder.insert(memref.StoreOp.get(zero, counter, []))
        return [counter, one]

    def build_after_write(self, builder, tokens):
        counter, one = tokens
        count = builder.insert(arith.AddiOp(builder.insert(memref.LoadOp.get(counter, [])), one))
        builder.insert(memref.StoreOp.get(count, counter, []))
        builder.insert(printf.PrintIntOp(count))
