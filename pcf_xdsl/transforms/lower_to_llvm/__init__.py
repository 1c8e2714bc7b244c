"""lower-to-llvm: func, cf, arith, math, memref, vector, affine and omp to the llvm dialect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from xdsl.context import Context
from xdsl.dialects import llvm, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.support.diagnostics import OpError, op_name
from pcf_xdsl.support.rewriting import collector_paused, rewrite_each
from pcf_xdsl.transforms.lower_to_llvm import (
    access,
    affine,
    allocation,
    arithmetic,
    constants,
    control_flow,
    copies,
    functions,
    math_functions,
    openmp,
    transfers,
    vectors,
    views,
)
from pcf_xdsl.transforms.lower_to_llvm.refusals import advice
from pcf_xdsl.transforms.lower_to_llvm.symbols import Symbols
from pcf_xdsl.transforms.lower_to_llvm.types import Unsupported

__all__ = ["LowerToLLVMPass"]

_RULES = {
    **access.RULES,
    **affine.RULES,
    **allocation.RULES,
    **arithmetic.RULES,
    **constants.RULES,
    **control_flow.RULES,
    **copies.RULES,
    **functions.RULES,
    **math_functions.RULES,
    **openmp.RULES,
    **transfers.RULES,
    **vectors.RULES,
    **views.RULES,
}

# Whatever refers to one of these is either refused or no longer needs it.
_DECLARATIONS = ("omp.critical.declare", "omp.declare_reduction", "omp.private")


def _lower_definition(op: Operation, symbols: Symbols) -> list[Operation]:
    if isinstance(op, ModuleOp):
        module = op.clone_without_regions()
        module.body.add_block(Block(chain.from_iterable(_lower_definitions(op).values())))
        return [module]
    if isinstance(op, llvm.FuncOp):
        return functions.lower_llvm_function(op, _RULES, symbols)
    if isinstance(op, memref.GlobalOp):
        return [constants.lower_global(op)]
    if op.name in ("func.func", "util.func"):
        return functions.lower_function(op, _RULES, symbols)
    if op.name in _DECLARATIONS:
        return []
    if op_name(op).startswith("llvm.") and not op.results and not op.operands:
        return [op.clone()]
    if op.name in _RULES or op_name(op).startswith("llvm."):
        raise Unsupported("is outside any function; move it into one")
    raise Unsupported(advice(op_name(op)))


def _lower_definitions(module: ModuleOp) -> dict[Operation, list[Operation]]:
    """What replaces each op of `module`, with the declarations that it is the first to need."""
    symbols, lowered = Symbols(module), dict[Operation, list[Operation]]()
    for op in module.ops:
        try:
            definitions = _lower_definition(op, symbols)
        except Unsupported as problem:
            raise OpError(op, str(problem)) from None
        lowered[op] = [*symbols.take_added(), *definitions]
        for definition in lowered[op]:
            definition.location = op.location
    return lowered


@dataclass
class _Replace(RewritePattern):
    """Puts in the place of each definition what was built for it."""

    lowered: Mapping[Operation, Sequence[Operation]]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        rewriter.replace(op, self.lowered[op], ())


@dataclass(frozen=True)
class LowerToLLVMPass(ModulePass):
    """Lower func, cf, arith, math, memref, vector, affine and omp to the llvm dialect."""

    name = "lower-to-llvm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        verify_cfg(op)
        with collector_paused():
            # All of the new module is built first, so a refusal leaves the old one as it was.
            lowered = _lower_definitions(op)
            rewrite_each(lowered, _Replace(lowered))
