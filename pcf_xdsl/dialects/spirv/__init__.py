"""The SPIR-V dialect of MLIR 22, as far as compute shaders use it.

The ops of a family have no names of their own here: `OPS["GL.Sin"]` is the class of `spirv.GL.Sin`.
"""

from xdsl.ir import Dialect, Operation

from pcf_xdsl.dialects.spirv import (
    access,
    arithmetic,
    atomics,
    composites,
    constants,
    control_flow,
    geometry,
    groups,
    memory,
    module,
    spec_constants,
    structure,
    unsupported,
)
from pcf_xdsl.dialects.spirv.access import LoadOp, StoreOp
from pcf_xdsl.dialects.spirv.attributes import ATTRIBUTES, StorageClassAttr
from pcf_xdsl.dialects.spirv.constants import ConstantOp, UndefOp
from pcf_xdsl.dialects.spirv.control_flow import (
    BranchConditionalOp,
    BranchOp,
    LoopOp,
    MergeOp,
    ReturnOp,
    ReturnValueOp,
    SelectionOp,
    SwitchOp,
    UnreachableOp,
)
from pcf_xdsl.dialects.spirv.debug import SourceLine, source_line, variable_name
from pcf_xdsl.dialects.spirv.legacy import legacy_dialect
from pcf_xdsl.dialects.spirv.memory import AccessChainOp, AddressOfOp, GlobalVariableOp, VariableOp
from pcf_xdsl.dialects.spirv.module import ModuleOp
from pcf_xdsl.dialects.spirv.specialization import specialize, workgroup_size
from pcf_xdsl.dialects.spirv.structure import EntryPointOp, ExecutionModeOp, FuncOp, FunctionCallOp
from pcf_xdsl.dialects.spirv.types import (
    TYPES,
    ArrayType,
    MatrixType,
    PointerType,
    RuntimeArrayType,
    StructType,
)

__all__ = [
    "OPS",
    "SPIRV",
    "SPV",
    "AccessChainOp",
    "AddressOfOp",
    "ArrayType",
    "BranchConditionalOp",
    "BranchOp",
    "ConstantOp",
    "EntryPointOp",
    "ExecutionModeOp",
    "FuncOp",
    "FunctionCallOp",
    "GlobalVariableOp",
    "LoadOp",
    "LoopOp",
    "MatrixType",
    "MergeOp",
    "ModuleOp",
    "PointerType",
    "ReturnOp",
    "ReturnValueOp",
    "RuntimeArrayType",
    "SelectionOp",
    "SourceLine",
    "StorageClassAttr",
    "StoreOp",
    "StructType",
    "SwitchOp",
    "UndefOp",
    "UnreachableOp",
    "VariableOp",
    "source_line",
    "specialize",
    "variable_name",
    "workgroup_size",
]

_PARTS = (
    module,
    structure,
    control_flow,
    constants,
    spec_constants,
    memory,
    access,
    arithmetic,
    geometry,
    composites,
    atomics,
    groups,
    unsupported,
)

OPS: dict[str, type[Operation]] = {
    op.name.removeprefix("spirv."): op for part in _PARTS for op in part.OPS
}

SPIRV = Dialect("spirv", list(OPS.values()), [*TYPES, *ATTRIBUTES])
SPV = legacy_dialect(SPIRV)
