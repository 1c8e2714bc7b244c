"""The dialect's own scopes and sync scope."""

from typing import NoReturn

from xdsl.builder import Builder
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_attr_definition
from xdsl.utils.exceptions import DiagnosticException

from pcf_xdsl.dialects.pcf.interfaces import ScopeAttr, SyncScopeAttr
from pcf_xdsl.support.mixed import materialize


@irdl_attr_definition
class SequentialAttr(ScopeAttr):
    """One worker: the code that reaches the op.

    Example:
        ```mlir
        #pcf.sequential
        ```
    """

    name = "pcf.sequential"

    def build_id(self, builder: Builder, dimension: int) -> SSAValue:
        return materialize(builder, 0)

    def build_count(self, builder: Builder, dimension: int) -> SSAValue:
        return materialize(builder, 1)

    @property
    def fixed_num_workers(self) -> int:
        return 1


@irdl_attr_definition
class TestScopeAttr(ScopeAttr):
    """A placeholder for tests of syntax and types, which cannot say who its workers are.

    Example:
        ```mlir
        #pcf.test_scope
        ```
    """

    name = "pcf.test_scope"

    @property
    def native_num_ids(self) -> int:
        return 0

    def build_workers(self, builder: Builder, num_ids: int) -> NoReturn:
        raise DiagnosticException(
            f"{self} has no worker ids; use a real scope, such as {SequentialAttr()}"
        )

    def build_id(self, builder: Builder, dimension: int) -> NoReturn:
        self.build_workers(builder, 1)

    build_count = build_id


@irdl_attr_definition
class SyncOnReturnAttr(SyncScopeAttr):
    """Writes are visible once all workers have returned from the op that owns the reference.

    Example:
        ```mlir
        #pcf.sync_on_return
        ```
    """

    name = "pcf.sync_on_return"
