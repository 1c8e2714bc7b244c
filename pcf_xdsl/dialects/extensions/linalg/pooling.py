"""`linalg.pooling_nchw_max` as xDSL's own passes see it under xDSL's own parser.

xDSL builds a wrong body for this op, and its tests pin what its passes make of that. Installing us
must not change their results, so those passes get that body, with a warning. The region that the op
holds, prints and gives to `structured` is MLIR's.
"""

import warnings
from typing import Any, cast

from xdsl.dialects.linalg.ops import PoolingNchwMaxOp
from xdsl.ir import Operation, Region
from xdsl.parser import Parser

from pcf_xdsl.dialects.extensions.linalg.base import element_type
from pcf_xdsl.dialects.extensions.linalg.named import NAMED_OPS
from pcf_xdsl.support.syntax import OwnParser

_OURS: Any = next(op for op in NAMED_OPS if op.name == PoolingNchwMaxOp.name)


class _AsInXDSL(_OURS):
    @property
    def body(self) -> Region:
        warnings.warn(
            f"xDSL's passes give {self.name} a wrong body, which ignores the output; "
            "run them through pcf-opt or pcf_xdsl.parse to get MLIR's",
            stacklevel=2,
        )
        return PoolingNchwMaxOp.get_hidden_region(self.inputs, self.outputs)

    def verify_(self) -> None:
        cast(object, self).__class__ = _OURS
        try:
            _OURS.verify_(self)
        finally:
            cast(object, self).__class__ = _AsInXDSL


def keeping_xdsls_view(reader: type[Operation]) -> type[Operation]:
    """`reader`, which for this op marks the custom form that xDSL alone would have read."""
    if reader.name != PoolingNchwMaxOp.name:
        return reader

    class Reader(reader):
        @classmethod
        def parse(cls, parser: Parser) -> Any:
            op: Any = super().parse(parser)
            elements = {element_type(operand) for operand in op.operands}
            xdsl_reads_it = len(elements) == 1 and {"strides", "dilations"} <= op.properties.keys()
            if xdsl_reads_it and type(op) is _OURS and not isinstance(parser, OwnParser):
                op.__class__ = _AsInXDSL
            return op

    return Reader
