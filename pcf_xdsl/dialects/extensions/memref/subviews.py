"""Which dimensions a rank-reducing `memref.subview` keeps."""

from collections.abc import Sequence

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.utils.hints import isa


def kept_dimensions(op: memref.SubviewOp) -> list[int] | None:
    """For each dimension of the result, the source's; None if its sizes are not the slice's.

    Only a dimension of size 1 can be dropped. Among several, the result's strides decide.
    """
    source, result = op.source.type, op.result.type
    assert isa(source, MemRefType)
    sizes, steps = op.static_sizes.get_values(), op.static_strides.get_values()
    if len(sizes) == result.get_num_dims():
        return list(range(len(sizes)))
    strides = [
        None if stride is None or step == DYNAMIC_INDEX else stride * step
        for stride, step in zip(source.get_strides() or (), steps, strict=False)
    ]
    shape, stated = result.get_shape(), result.get_strides() or ()
    exact = _match(list(zip(sizes, strides, strict=False)), list(zip(shape, stated, strict=False)))
    if exact is not None and len(exact) == len(shape):
        return exact
    return _match([(size,) for size in sizes], [(size,) for size in shape])


def _match(
    slice: Sequence[tuple[int | None, ...]], wanted: Sequence[tuple[int | None, ...]]
) -> list[int] | None:
    """Each entry starts with a size. Like MLIR, this keeps the later of two that are alike."""
    kept: list[int] = []
    for dimension, entry in reversed(list(enumerate(slice))):
        if len(kept) < len(wanted) and (entry == wanted[-1 - len(kept)] or entry[0] != 1):
            kept.append(dimension)
        elif entry[0] != 1:
            return None
    return kept[::-1] if len(kept) == len(wanted) else None
