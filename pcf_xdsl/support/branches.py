"""The values that a branch passes to each of its successors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from xdsl.dialects import cf, llvm
from xdsl.ir import Operation, SSAValue

__all__ = ["Branch"]


class Branch(Operation, ABC):
    """A base class for a terminator with successors, which lets `verify-cfg` check its operands.

    Example:
        ```mlir
        pcf.br.cond_return %done ^second
        ```
    """

    @abstractmethod
    def successor_operands(self) -> Sequence[Sequence[SSAValue]]:
        """The values for the arguments of each successor, in the order of `successors`."""


def successor_operands(op: Operation) -> Sequence[Sequence[SSAValue]] | None:
    """What `op` passes to each successor, or None if it does not say."""
    match op:
        case cf.BranchOp() | llvm.BrOp():
            return (op.arguments,)
        case cf.ConditionalBranchOp() | llvm.CondBrOp():
            return (op.then_arguments, op.else_arguments)
        case cf.SwitchOp():
            return (op.default_operands, *op.case_operand)
        case Branch():
            return op.successor_operands()
        case _:
            return None
