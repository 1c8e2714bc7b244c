"""What `convert-sref-to-memref` refuses, found before it changes anything."""

from xdsl.dialects.builtin import MemRefType, NoneAttr, StridedLayoutAttr
from xdsl.utils.hints import isa

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.analysis.flow import values_of
from pcf_xdsl.dialects import pcf
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.transforms.convert_sref_to_memref.casts import Buffer, check_strided, layout_of
from pcf_xdsl.transforms.convert_sref_to_memref.sharing import Sharing
from pcf_xdsl.transforms.convert_sref_to_memref.slices import check_slice
from pcf_xdsl.transforms.pcf_common.allocation import memory_space_for
from pcf_xdsl.transforms.pcf_common.carriers import check_carriers


def check_references(analysis: Analysis) -> Sharing:
    for op in analysis.ops_of(pcf.ParallelOp, pcf.SliceOp, pcf.AllocOp):
        if isinstance(op, pcf.ParallelOp):
            _check_results(op)
        elif isinstance(op, pcf.SliceOp):
            check_slice(op)
        else:
            memory_space_for(op, op.result.type.scope)
    values = (value for op in analysis.ops for value in values_of(op))
    check_carriers(analysis, [value for value in values if type(value.type) is pcf.SRefType])
    return Sharing(analysis)


def _check_results(op: pcf.ParallelOp) -> None:
    for result, is_tied in zip(op.results, op.is_tied, strict=True):
        if not isa(type := result.type, MemRefType):
            raise OpError(
                op,
                f"has a result of type {type}, so it must be bufferized first; run pcf-bufferize",
            )
        check_strided(op, type)
        if not is_tied.value.data:
            allocated_type(op, type)


def allocated_type(op: pcf.ParallelOp, result: Buffer) -> Buffer:
    """What to allocate for an untied result: row-major, if the result's type allows that."""
    space = memory_space_for(op, op.scope)
    if isinstance(result.layout, NoneAttr) and result.memory_space == space:
        return result
    dense = MemRefType(result.element_type, result.shape, NoneAttr(), space)
    pairs = zip(layout_of(result), layout_of(dense), strict=True)
    if all(wanted in (None, actual) for wanted, actual in pairs):
        return dense
    assert isinstance(result.layout, StridedLayoutAttr)
    raise OpError(
        op, f"allocates its results row-major, which {result} is not; allocate it and tie it"
    )
