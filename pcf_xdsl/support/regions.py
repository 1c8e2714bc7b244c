"""What an op asks of its regions: how many blocks, which arguments and which exits."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from xdsl.dialects.builtin import FunctionType, IndexType, UnregisteredOp, i1
from xdsl.dialects.llvm import LLVMFunctionType, LLVMVoidType
from xdsl.ir import Attribute, Operation, Region
from xdsl.irdl import (
    IRDLOperation,
    OptSingleBlockRegionDef,
    SingleBlockRegionDef,
    VarSingleBlockRegionDef,
)
from xdsl.traits import NoTerminator, SingleBlockImplicitTerminator

from pcf_xdsl.support.diagnostics import OpError, op_name

Types = tuple[Attribute, ...]

# Their definitions allow any blocks, yet MLIR or a pass relies on one block or on each one's role.
_FIXED_BLOCKS = frozenset(
    {
        "affine.for",
        "affine.if",
        "csl_stencil.apply",
        "fir.global",
        "fir.if",
        "hlfir.elemental_addr",
        "hlfir.elsewhere",
        "hlfir.forall",
        "hlfir.region_assign",
        "hlfir.yield",
        "hls.dataflow",
        "llvm.mlir.global",
        "pdl_interp.foreach",
        "riscv_scf.while",
        "spirv.mlir.loop",
        "spirv.mlir.selection",
        "stencil.apply",
    }
)
_SINGLE_BLOCK = (SingleBlockRegionDef, OptSingleBlockRegionDef, VarSingleBlockRegionDef)


@cache
def _open_regions(op_type: type[Operation]) -> tuple[str, ...]:
    """The names of the regions that may have any number of blocks."""
    if (
        not issubclass(op_type, IRDLOperation)
        or op_type.name in _FIXED_BLOCKS
        or op_type.has_trait(SingleBlockImplicitTerminator)
        or op_type.has_trait(NoTerminator)
    ):
        return ()
    regions = op_type.get_irdl_definition().regions
    return tuple(name for name, kind in regions if not isinstance(kind, _SINGLE_BLOCK))


def allows_more_blocks(region: Region) -> bool:
    """Whether a block of `region` may be split. In an unknown op, only if it has several."""
    parent = region.parent
    if parent is None:
        return True
    for name in _open_regions(type(parent)):
        declared: Region | tuple[Region, ...] | None = getattr(parent, name)
        if declared is region or (isinstance(declared, tuple) and region in declared):
            return True
    return isinstance(parent, UnregisteredOp) and region.first_block is not region.last_block


class _Signature(NamedTuple):
    """The types that enter a region, the op that leaves it, and that op's operand types."""

    arguments: Types | None
    exit_name: str
    exit_operands: Types
    may_be_empty: bool = False


def _yielding(op: Operation) -> Sequence[_Signature]:
    return [_Signature((), "scf.yield", op.results.types)] * len(op.regions)


def _if(op: Operation) -> Sequence[_Signature]:
    results = op.results.types
    return _Signature((), "scf.yield", results), _Signature((), "scf.yield", results, not results)


def _for(op: Operation) -> Sequence[_Signature]:
    operands, results = tuple(op.operand_types), op.results.types
    if operands[3:] != results:
        raise OpError(op, f"has iter_args {listed(operands[3:])} but results {listed(results)}")
    return (_Signature(operands[:1] + results, "scf.yield", results),)


def _while(op: Operation) -> Sequence[_Signature]:
    operands, results = tuple(op.operand_types), op.results.types
    return (
        _Signature(operands, "scf.condition", (i1, *results)),
        _Signature(results, "scf.yield", operands),
    )


def _parallel(op: Operation) -> Sequence[_Signature]:
    rank = (len(op.operands) - len(op.results)) // 3
    return (_Signature((IndexType(),) * rank, "scf.reduce", op.results.types),)


def _reduce(op: Operation) -> Sequence[_Signature]:
    return [_Signature((t, t), "scf.reduce.return", (t,)) for t in op.operand_types]


def _returning(exit_name: str) -> Callable[[Operation], Sequence[_Signature]]:
    def signatures(op: Operation) -> Sequence[_Signature]:
        match op.get_attr_or_prop("function_type"):
            case FunctionType(outputs=outputs):
                results = outputs.data
            case LLVMFunctionType(output=output):
                results = () if isinstance(output, LLVMVoidType) else (output,)
            case _:
                raise OpError(op, "has no function type")
        return (_Signature(None, exit_name, results, may_be_empty=True),)

    return signatures


def _giving_results(exit_name: str) -> Callable[[Operation], Sequence[_Signature]]:
    return lambda op: (
        [_Signature(None, exit_name, op.results.types, not op.results)] * len(op.regions)
    )


_SIGNATURES: dict[str, Callable[[Operation], Sequence[_Signature]]] = {
    "affine.for": _giving_results("affine.yield"),
    "affine.if": _giving_results("affine.yield"),
    "func.func": _returning("func.return"),
    "gpu.func": _returning("gpu.return"),
    "llvm.func": _returning("llvm.return"),
    "memref.alloca_scope": _giving_results("memref.alloca_scope.return"),
    "scf.execute_region": _yielding,
    "scf.for": _for,
    "scf.if": _if,
    "scf.index_switch": _yielding,
    "scf.parallel": _parallel,
    "scf.reduce": _reduce,
    "scf.while": _while,
}
# Blocks of these may also end in a branch, or in an op that never returns.
_ANY_TERMINATOR = frozenset({"func.func", "gpu.func", "llvm.func", "scf.execute_region"})


def listed(types: Sequence[Attribute]) -> str:
    return f"({', '.join(map(str, types))})"


def check_regions(op: Operation) -> None:
    """Raise if the arguments or the exits of a region of `op` do not fit `op`."""
    describe = _SIGNATURES.get(op.name)
    if describe is None:
        return
    signatures = describe(op)
    if len(signatures) != len(op.regions):
        raise OpError(op, f"has {len(op.regions)} regions, but needs {len(signatures)}")
    for index, (arguments, exit_name, exit_operands, may_be_empty) in enumerate(signatures):
        block = op.regions[index].first_block
        if block is None:
            if may_be_empty:
                continue
            problem = f"region {index} is empty; it must end in '{exit_name}' of"
            raise OpError(op, f"{problem} {listed(exit_operands)}")
        if arguments is not None and block.arg_types != arguments:
            problem = f"region {index} has arguments {listed(block.arg_types)}"
            raise OpError(op, f"{problem}, but is entered with {listed(arguments)}")
        while block is not None:
            last = block.last_op
            if last is not None and last.name == exit_name:
                if last.operand_types != exit_operands:
                    problem = f"has operand types {listed(last.operand_types)}"
                    raise OpError(last, f"{problem}, but '{op.name}' needs {listed(exit_operands)}")
            elif last is None or op.name not in _ANY_TERMINATOR:
                found = "is empty" if last is None else f"ends in '{op_name(last)}'"
                raise OpError(op, f"has a block in region {index} that {found}; add '{exit_name}'")
            block = block.next_block
