"""Branch weights on cf.cond_br."""

from xdsl.dialects import cf
from xdsl.dialects.builtin import DenseArrayBase, i32
from xdsl.irdl import opt_prop_def
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions._stand_in import StandIn, reader, stand_in_definition

__all__ = ["ConditionalBranchOp"]


@stand_in_definition
class ConditionalBranchOp(StandIn, cf.ConditionalBranchOp):
    """A branch that may say how likely each successor is."""

    branch_weights = opt_prop_def(DenseArrayBase.constr(i32))

    assembly_format = """
    $cond (`weights` `(` $branch_weights^ `)`)? `,`
    $then_block (`(` $then_arguments^ `:` type($then_arguments) `)`)? `,`
    $else_block (`(` $else_arguments^ `:` type($else_arguments) `)`)?
    attr-dict
    """

    def verify_(self) -> None:
        super().verify_()
        if self.branch_weights is not None and len(self.branch_weights) not in (0, 2):
            raise VerifyException("expected one weight for each of the two successors")


EXTENSION = Extension(stand_ins=[reader(ConditionalBranchOp)])
