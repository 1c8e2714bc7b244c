"""`iree_linalg_ext.scan`, which IREE makes of a cumulative sum or product."""

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I64,
    BoolAttr,
    IntegerAttr,
    MemRefType,
    TensorType,
)
from xdsl.ir import Dialect
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects.extensions.linalg.base import element_type, shape_of, verify_results

__all__ = ["IREELinalgExt", "ScanOp", "YieldOp"]


@irdl_op_definition
class YieldOp(IRDLOperation):
    """Gives the result of a scan's body.

    Example:
        ```mlir
        iree_linalg_ext.yield %sum : i64
        ```
    """

    name = "iree_linalg_ext.yield"

    arguments = var_operand_def()

    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict ($arguments^ `:` type($arguments))?"


@irdl_op_definition
class ScanOp(IRDLOperation):
    """Along `dimension`, each output is the body of the output before it and an input.

    An inclusive scan starts with its first input, and any other with the accumulator. The
    accumulator gets each result of the body.

    Example:
        ```mlir
        iree_linalg_ext.scan dimension(0) inclusive(true)
            ins(%x : memref<8xi64>) outs(%y, %total : memref<8xi64>, memref<i64>) {
        ^bb0(%before: i64, %item: i64):
          %sum = arith.addi %before, %item : i64
          iree_linalg_ext.yield %sum : i64
        }
        ```
    """

    name = "iree_linalg_ext.scan"

    input = operand_def(TensorType | MemRefType)
    output = operand_def(TensorType | MemRefType)
    accumulator = operand_def(TensorType | MemRefType)
    dimension = prop_def(IntegerAttr[I64])
    inclusive = prop_def(BoolAttr)
    res = var_result_def()
    body = region_def("single_block")

    assembly_format = (
        "attr-dict `dimension` `` `(` $dimension `)` `inclusive` `` `(` $inclusive `)` "
        "`ins` `` `(` $input `:` type($input) `)` "
        "`outs` `` `(` $output `,` $accumulator `:` type($output) `,` type($accumulator) `)` "
        "$body (`->` type($res)^)?"
    )

    def verify_(self) -> None:
        verify_results(self, self.operands[1:])
        shape, axis = shape_of(self.input), self.dimension.value.data
        if not 0 <= axis < len(shape):
            raise VerifyException(f"expected a dimension of {self.input.type}, not {axis}")
        element, rest = element_type(self.input), shape[:axis] + shape[axis + 1 :]
        for value, wanted in ((self.output, shape), (self.accumulator, rest)):
            sizes = zip(shape_of(value), wanted, strict=False)
            fits = all(a == b or DYNAMIC_INDEX in (a, b) for a, b in sizes)
            kind = value.type.name, element_type(value), len(shape_of(value))
            if not fits or kind != (self.input.type.name, element, len(wanted)):
                raise VerifyException(f"{value.type} does not fit the input {self.input.type}")
        block = self.body.block
        yielded = block.last_op.operand_types if isinstance(block.last_op, YieldOp) else ()
        if (tuple(block.arg_types), tuple(yielded)) != ((element, element), (element,)):
            raise VerifyException(f"expected a body from two {element} to one")


IREELinalgExt = Dialect("iree_linalg_ext", [ScanOp, YieldOp])
