"""The omp ops that xDSL lacks."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import omp
from xdsl.dialects.builtin import (
    I64,
    FlatSymbolRefAttrConstr,
    IntegerAttr,
    SymbolNameConstraint,
    i64,
)
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.traits import SymbolOpInterface
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.support.rewriting import ancestors


def is_inscan(op: omp.ParallelOp | omp.WsLoopOp | omp.SimdOp) -> bool:
    """Whether the op's reductions have the `inscan` modifier."""
    return op.reduction_mod == omp.ReductionModifierAttr(omp.ReductionModifier.INSCAN)


@irdl_op_definition
class ScanOp(IRDLOperation):
    """Splits the body of a loop with `inscan` reductions into an input and a scan phase.

    Example:
        ```mlir
        omp.scan inclusive(%x : memref<i64>)
        ```
    """

    name = "omp.scan"

    inclusive_vars = var_operand_def()
    exclusive_vars = var_operand_def()

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    assembly_format = """
        (`inclusive` `(` $inclusive_vars^ `:` type($inclusive_vars) `)`)?
        (`exclusive` `(` $exclusive_vars^ `:` type($exclusive_vars) `)`)?
        attr-dict
    """

    def __init__(self, variables: Sequence[SSAValue], *, inclusive: bool) -> None:
        super().__init__(operands=[variables, []] if inclusive else [[], variables])

    def verify_(self) -> None:
        if bool(self.inclusive_vars) == bool(self.exclusive_vars):
            raise VerifyException("'omp.scan' needs exactly one of `inclusive` and `exclusive`")
        loops = (op for op in ancestors(self) if isinstance(op, omp.WsLoopOp | omp.SimdOp))
        if not any(map(is_inscan, loops)):
            raise VerifyException(
                "'omp.scan' names a variable that is not an inscan reduction: it must be in an "
                "omp.wsloop or omp.simd with `reduction(mod: inscan, ...)`"
            )


@irdl_op_definition
class CriticalOp(IRDLOperation):
    """A region that one thread at a time runs, among those with the same name.

    Example:
        ```mlir
        omp.critical {
          memref.store %x, %shared[] : memref<i64>
          omp.terminator
        }
        ```
    """

    name = "omp.critical"

    section = opt_prop_def(FlatSymbolRefAttrConstr, prop_name="name")
    body = region_def()

    assembly_format = "(`(` $name^ `)`)? $body attr-dict"


_HINTS = {"none": 0, "uncontended": 1, "contended": 2, "nonspeculative": 4, "speculative": 8}


@irdl_op_definition
class CriticalDeclareOp(IRDLOperation):
    """Declares the name of a critical section.

    Example:
        ```mlir
        omp.critical.declare @lock
        ```
    """

    name = "omp.critical.declare"

    sym_name = prop_def(SymbolNameConstraint())
    hint = opt_prop_def(IntegerAttr[I64])

    traits = traits_def(SymbolOpInterface())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls.create(properties={"sym_name": parser.parse_symbol_name()})
        if parser.parse_optional_keyword("hint"):
            hints = parser.parse_comma_separated_list(
                parser.Delimiter.PAREN, lambda: _HINTS[parser.parse_keyword_in(_HINTS)]
            )
            op.hint = IntegerAttr(sum(set(hints)), i64)
        op.attributes.update(parser.parse_optional_attr_dict())
        return op
