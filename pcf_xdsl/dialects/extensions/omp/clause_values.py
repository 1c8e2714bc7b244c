"""What the clauses of a construct ask for. The interpreter and the lowering both read them here."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from xdsl.dialects import llvm, omp
from xdsl.dialects.builtin import ArrayAttr, MemRefType, NoneAttr, SymbolRefAttr
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions.omp.ops import is_inscan
from pcf_xdsl.support.diagnostics import Unsupported

Construct = omp.ParallelOp | omp.WsLoopOp | omp.SimdOp | omp.SingleOp
Lookup = Callable[[Operation, SymbolRefAttr], Operation | None]

_Declaration = TypeVar("_Declaration", omp.PrivateClauseOp, omp.DeclareReductionOp)


class Variable(NamedTuple, Generic[_Declaration]):
    """One value in memory, of which each thread gets a copy. The region knows that as `private`."""

    original: SSAValue
    private: SSAValue
    declaration: _Declaration


class Variables(NamedTuple):
    privates: list[Variable[omp.PrivateClauseOp]]
    reductions: list[Variable[omp.DeclareReductionOp]]


def _refuse_others(op: Construct) -> None:
    clauses = {
        name: len(getattr(op, f"{name}_vars", ())) for name in ("allocate", "copyprivate", "linear")
    }
    clauses["ordered"] = "ordered" in op.properties
    if not isinstance(op, omp.SingleOp):
        if is_inscan(op):
            raise Unsupported("is a scan loop; run lower-omp-scan first")
        clauses["byref"] = op.reduction_byref is not None and any(op.reduction_byref.get_values())
    for name, given in clauses.items():
        if given:
            raise Unsupported(
                f"has the clause '{name}', which is not supported; write it out with buffers in "
                "the region, or finish with mlir-opt"
            )


def _check_region(region: Region, arguments: Sequence[Attribute], name: str) -> None:
    if region.blocks and tuple(region.blocks[0].arg_types) != tuple(arguments):
        raise Unsupported(f"needs the regions of {name} to take {', '.join(map(str, arguments))}")


def _check(
    variable: Variable[omp.PrivateClauseOp] | Variable[omp.DeclareReductionOp],
) -> None:
    original, private, declaration = variable
    pointer, type, name = original.type, declaration.var_type, f"@{declaration.sym_name.data}"
    fits = isinstance(pointer, llvm.LLVMPointerType)
    if isa(pointer, MemRefType):
        is_single = pointer.element_count() == 1 and isinstance(pointer.layout, NoneAttr)
        fits = is_single and pointer.element_type == type
    if not fits or private.type != pointer:
        raise Unsupported(
            f"keeps a variable of type {type} in {pointer}; use a !llvm.ptr, or a memref of one "
            "such element with no layout"
        )
    if isinstance(declaration, omp.PrivateClauseOp):
        for region, count in zip(declaration.regions, (2, 2, 1), strict=True):
            _check_region(region, [pointer] * count, name)
    elif declaration.alloc_region.blocks or not declaration.init_region.blocks:
        raise Unsupported(f"needs {name} to have an init region and no alloc region")
    else:
        _check_region(declaration.init_region, [type], name)
        _check_region(declaration.reduction_region, [type, type], name)
        _check_region(declaration.cleanup_region, [type], name)


def _variables(
    op: Construct, clause: str, skipped: int, kind: type[_Declaration], lookup: Lookup
) -> list[Variable[_Declaration]]:
    originals: Sequence[SSAValue] = getattr(op, f"{clause}_vars", ())
    listed = op.properties.get(f"{clause}_syms")
    names = listed.data if isa(listed, ArrayAttr[SymbolRefAttr]) else ()
    declarations = [found for name in names if isinstance(found := lookup(op, name), kind)]
    if len(declarations) != len(originals):
        raise Unsupported(f"needs the name of an {kind.name} for each {clause} variable")
    privates = op.regions[0].blocks[0].args[skipped:] if originals else ()
    return [Variable(*each) for each in zip(originals, privates, declarations, strict=False)]


def variables_of(op: Construct, lookup: Lookup) -> Variables:
    """Its private and reduction variables. Any clause that cannot be honored is `Unsupported`."""
    _refuse_others(op)
    privates = _variables(op, "private", 0, omp.PrivateClauseOp, lookup)
    reductions = _variables(op, "reduction", len(privates), omp.DeclareReductionOp, lookup)
    for variable in (*privates, *reductions):
        _check(variable)
    return Variables(privates, reductions)


class Sharing(NamedTuple):
    """How the iterations of an `omp.loop_nest` are dealt out."""

    loops: int
    """How many of its loops, from the outside. With none, the thread runs the whole nest."""
    schedule: str | None = None
    chunk: SSAValue | None = None


def sharing_of(nest: omp.LoopNestOp) -> Sharing:
    if "tile_sizes" in nest.properties:
        raise Unsupported("has the clause 'tiles', which is not supported; tile the loops by hand")
    count = 1 if nest.collapse_num_loops is None else nest.collapse_num_loops.value.data
    if not 1 <= count <= len(nest.step):
        raise Unsupported(f"collapses {count} loops, but has {len(nest.step)}")
    wrapper = nest.parent_op()
    if isinstance(wrapper, omp.SimdOp):
        wrapper = wrapper.parent_op()
    elif not isinstance(wrapper, omp.WsLoopOp):
        raise Unsupported("needs an omp.wsloop or omp.simd around it")
    if not isinstance(wrapper, omp.WsLoopOp):
        return Sharing(0)
    kind = wrapper.schedule_kind
    return Sharing(count, None if kind is None else str(kind.data), wrapper.schedule_chunk)
