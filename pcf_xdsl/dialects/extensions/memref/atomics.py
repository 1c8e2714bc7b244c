"""memref.generic_atomic_rmw, and the kinds of atomic update."""

from typing import ClassVar

from xdsl.dialects.builtin import AnyFloatConstr, IndexType, MemRefType, SignlessIntegerConstraint
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    lazy_traits_def,
    operand_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import (
    HasParent,
    IsTerminator,
    MemoryReadEffect,
    MemoryWriteEffect,
    NoMemoryEffect,
    get_effects,
)
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects.extensions._shapes import verify_indices

ATOMIC_KINDS = (
    *("addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu"),
    *("minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori"),
)
"""The kinds of `memref.atomic_rmw` and of reductions in `affine.parallel`, by their numbers."""


def arith_name(kind: str) -> str:
    """The arith op that combines two values as `kind` does; `assign` has none."""
    return f"{kind}i" if kind[-1] in "su" else kind


@irdl_op_definition
class GenericAtomicRMWOp(IRDLOperation):
    """Atomically replaces an element by what the body makes of it, and returns the old value.

    ```
    memref.generic_atomic_rmw %m[%i] : memref<4xf32> {
    ^bb0(%old: f32):
      %new = arith.mulf %old, %old : f32
      memref.atomic_yield %new : f32
    }
    ```

    Example:
        ```mlir
        %r0 = memref.generic_atomic_rmw %m[%n] : memref<4xf32> {
        ^bb0(%x: f32):
          %y = arith.addf %x, %f : f32
          memref.atomic_yield %y : f32
        }
        ```
    """

    name = "memref.generic_atomic_rmw"

    T: ClassVar = VarConstraint("T", AnyFloatConstr | SignlessIntegerConstraint)

    memref = operand_def(MemRefType.constr(T))
    indices = var_operand_def(IndexType)
    result = result_def(T)
    body = region_def("single_block")

    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = "$memref `[` $indices `]` `:` type($memref) $body attr-dict"

    def verify_(self) -> None:
        verify_indices(self.indices, self.memref.type)
        block, type = self.body.block, self.result.type
        last = block.last_op
        if not isinstance(last, AtomicYieldOp) or not block.arg_types == last.operand_types == (
            type,
        ):
            raise VerifyException(f"the body must take one {type} and yield one")
        for op in block.ops:
            # The body may run many times for one update.
            if get_effects(op):
                raise VerifyException(f"the body must have no side effects, but has '{op.name}'")


@irdl_op_definition
class AtomicYieldOp(IRDLOperation):
    """Ends the body of a `GenericAtomicRMWOp` with the new value.

    Example:
        ```mlir
        memref.atomic_yield %y : f32
        ```
    """

    name = "memref.atomic_yield"

    value = operand_def()

    traits = lazy_traits_def(
        lambda: (IsTerminator(), NoMemoryEffect(), HasParent(GenericAtomicRMWOp))
    )
    assembly_format = "$value attr-dict `:` type($value)"
