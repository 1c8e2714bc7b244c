"""How an op of another package takes part in bufferization."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.builder import Builder
from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.traits import OpTrait

from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.transforms.pcf_bufferize.layouts import is_tensor


@dataclass(frozen=True)
class Bufferizable(OpTrait):
    """A trait for an op that reads tensors and computes tensors, and keeps none of them.

    Args:
        updates: For each of the first tensor results, the position of the operand that it starts
            as. Any further tensor result starts undefined.
        overwrites: The op sets all of each result, and does not read the operand that it starts as.
        elementwise: The op reads an element of an operand only to compute that element of a
            result, so that the two may share a buffer.

    Example:
        >>> from xdsl.irdl import traits_def
        >>> traits = traits_def(Bufferizable(updates=(1,), overwrites=True, elementwise=True))
    """

    updates: tuple[int, ...] = ()
    overwrites: bool = False
    elementwise: bool = False

    def result_sizes(self, op: Operation, result: OpResult, builder: Builder) -> Sequence[SSAValue]:
        """The dynamic sizes of a result that updates no operand, built before `op` on tensors.

        Unless it is overridden, this raises a `DiagnosticException` for a dynamic shape.
        """
        if DYNAMIC_INDEX in SSAValue.get(result, type=TensorType).type.get_shape():
            raise OpError(op, f"needs the sizes of its {result.type}; override result_sizes")
        return ()

    def rewrite(
        self,
        op: Operation,
        operands: Sequence[SSAValue],
        results: Sequence[SSAValue],
        builder: Builder,
    ) -> Sequence[SSAValue]:
        """Build what `op` does on memrefs, and return the values of its other results.

        `operands` has a strided memref in the place of each tensor, and `results` the memref to
        fill for each tensor result. By default this builds the same op on `operands`, with no
        tensor results. That raises a `DiagnosticException` if a result updates no operand.
        """
        if len(results) > len(self.updates):
            raise OpError(op, "has a result that updates no operand; override rewrite")
        new = type(op).create(
            operands=operands,
            result_types=[type for type in op.result_types if not is_tensor(type)],
            properties=op.properties,
            attributes=op.attributes,
            regions=[op.detach_region(region) for region in op.regions],
        )
        return builder.insert(new).results
