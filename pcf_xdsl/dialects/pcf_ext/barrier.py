"""A scope's barrier, as an op."""

from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def

from pcf_xdsl.dialects.pcf import ScopeAttr


@irdl_op_definition
class BarrierOp(IRDLOperation):
    """Wait until all workers of the scope are here. What each wrote before is visible after.

    It declares no effects, so no pass removes it or moves an access across it.

    Example:
        ```mlir
        pcf_ext.barrier scope(#pcf_ext.gpu_thread)
        ```
    """

    name = "pcf_ext.barrier"

    scope = prop_def(ScopeAttr)

    assembly_format = "`scope` `(` $scope `)` attr-dict"

    def __init__(self, scope: ScopeAttr) -> None:
        super().__init__(properties={"scope": scope})
