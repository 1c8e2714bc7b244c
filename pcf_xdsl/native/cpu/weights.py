"""Large globals stay out of the LLVM IR, whose text would be three times their size."""

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp

from pcf_xdsl.native.export.constants import memory_image

_LARGE = 1 << 20
_ALIGNMENT = 64


def detach_weights(module: ModuleOp) -> dict[str, NDArray[np.uint8]]:
    """Make each large global a declaration, and give the memory that it must be linked to."""
    weights: dict[str, NDArray[np.uint8]] = {}
    for op in module.ops:
        if not isinstance(op, llvm.GlobalOp) or op.value is None or op.thread_local_ is not None:
            continue
        data = memory_image(op.global_type, op.value)
        if data is None or len(data) < _LARGE:
            continue
        alignment = max(_ALIGNMENT, 0 if op.alignment is None else op.alignment.value.data)
        room = np.empty(len(data) + alignment, np.uint8)
        weights[op.sym_name.data] = memory = room[-room.ctypes.data % alignment :][: len(data)]
        memory[:] = np.frombuffer(data, np.uint8)
        op.value, op.linkage = None, llvm.LinkageAttr("external")
        # These would promise that it lies near the code.
        for name in ("dso_local", "visibility_"):
            op.properties.pop(name, None)
    return weights
