"""What an op asks of its regions: how many blocks, which arguments and which exits."""

from collections.abc import Callable, Sequence
from functools import cache

from xdsl.dialects.builtin import FunctionType, IndexType, UnregisteredOp, i1
from xdsl.dialects.llvm import LLVMFunctionType, LLVMVoidType
from xdsl.ir import Attribute, Operation, Region, SSAValue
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
def _open_regions(op_type: type[Operation]) -> tuple[str, ...] | None:
    """The names of the regions that may have any number of blocks, or None if all may."""
    if (
        not issubclass(op_type, IRDLOperation)
        or op_type.name in _FIXED_BLOCKS
        or op_type.has_trait(SingleBlockImplicitTerminator)
        or op_type.has_trait(NoTerminator)
    ):
        return ()
    regions = op_type.get_irdl_definition().regions
    names = tuple(name for name, kind in regions if not isinstance(kind, _SINGLE_BLOCK))
    return None if len(names) == len(regions) else names


def allows_more_blocks(region: Region) -> bool:
    """Whether a block of `region` may be split. In an unknown op, only if it has several."""
    parent = region.parent
    if parent is None:
        return True
    names = _open_regions(type(parent))
    if names is None:
        return True
    for name in names:
        declared: Region | tuple[Region, ...] | None = getattr(parent, name)
        if declared is region or (isinstance(declared, tuple) and region in declared):
            return True
    return isinstance(parent, UnregisteredOp) and region.first_block is not region.last_block


_Signature = tuple[Types | None, str, Types]
"""The types that enter a region, the op that leaves it, and that op's operand types."""


def _types(values: Sequence[SSAValue]) -> Types:
    # Several times faster than xDSL's `types` on the empty lists that most regions have.
    return tuple([value.type for value in values]) if values else ()


def _yielding(op: Operation) -> Sequence[_Signature]:
    return [((), "scf.yield", _types(op.results))] * len(op.regions)


def _for(op: Operation) -> Sequence[_Signature]:
    operands, results = _types(op.operands), _types(op.results)
    if operands[3:] != results:
        raise OpError(op, f"has iter_args {listed(operands[3:])} but results {listed(results)}")
    return [(operands[:1] + results, "scf.yield", results)]


def _while(op: Operation) -> Sequence[_Signature]:
    operands, results = _types(op.operands), _types(op.results)
    return [(operands, "scf.condition", (i1, *results)), (results, "scf.yield", operands)]


def _parallel(op: Operation) -> Sequence[_Signature]:
    rank = (len(op.operands) - len(op.results)) // 3
    return [((IndexType(),) * rank, "scf.reduce", _types(op.results))]


def _reduce(op: Operation) -> Sequence[_Signature]:
    return [((type, type), "scf.reduce.return", (type,)) for type in op.operand_types]


def _returning(exit_name: str) -> Callable[[Operation], Sequence[_Signature]]:
    def signatures(op: Operation) -> Sequence[_Signature]:
        match op.get_attr_or_prop("function_type"):
            case FunctionType(outputs=outputs):
                results = outputs.data
            case LLVMFunctionType(output=output):
                results = () if isinstance(output, LLVMVoidType) else (output,)
            case _:
                raise OpError(op, "has no function type")
        return [(None, exit_name, results)]

    return signatures


def _giving_results(exit_name: str) -> Callable[[Operation], Sequence[_Signature]]:
    return lambda op: [((), exit_name, _types(op.results))] * len(op.regions)


def _affine_for(op: Operation) -> Sequence[_Signature]:
    results = _types(op.results)
    return [((IndexType(), *results), "affine.yield", results)]


_SIGNATURES: dict[str, Callable[[Operation], Sequence[_Signature]]] = {
    "affine.for": _affine_for,
    "affine.if": _giving_results("affine.yield"),
    "func.func": _returning("func.return"),
    "gpu.func": _returning("gpu.return"),
    "llvm.func": _returning("llvm.return"),
    "memref.alloca_scope": _giving_results("memref.alloca_scope.return"),
    "scf.execute_region": _yielding,
    "scf.for": _for,
    "scf.if": _yielding,
    "scf.index_switch": _yielding,
    "scf.parallel": _parallel,
    "scf.reduce": _reduce,
    "scf.while": _while,
}
_FUNCTIONS = frozenset({"func.func", "gpu.func", "llvm.func"})
# Blocks of these may also end in a branch, or in an op that never returns.
_ANY_TERMINATOR = _FUNCTIONS | {"scf.execute_region"}


def _may_be_empty(op: Operation, index: int) -> bool:
    """A declaration has no body, and an `if` without results needs no `else`."""
    if op.name in _FUNCTIONS:
        return True
    return not op.results and (not op.name.startswith("scf.") or (op.name, index) == ("scf.if", 1))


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
    for index, (arguments, exit_name, exit_operands) in enumerate(signatures):
        block = op.regions[index].first_block
        if block is None:
            if _may_be_empty(op, index):
                continue
            problem = f"region {index} is empty; it must end in '{exit_name}' of"
            raise OpError(op, f"{problem} {listed(exit_operands)}")
        if arguments is not None and _types(block.args) != arguments:
            problem = f"region {index} has arguments {listed(block.arg_types)}"
            raise OpError(op, f"{problem}, but is entered with {listed(arguments)}")
        while block is not None:
            last = block.last_op
            if last is not None and last.name == exit_name:
                if _types(last.operands) != exit_operands:
                    problem = f"has operand types {listed(last.operand_types)}"
                    raise OpError(last, f"{problem}, but '{op.name}' needs {listed(exit_operands)}")
            elif last is None or op.name not in _ANY_TERMINATOR:
                found = "is empty" if last is None else f"ends in '{op_name(last)}'"
                raise OpError(op, f"has a block in region {index} that {found}; add '{exit_name}'")
            block = block.next_block
