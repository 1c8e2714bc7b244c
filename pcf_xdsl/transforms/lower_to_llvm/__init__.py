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

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.support.diagnostics import OpError, Unsupported, op_name
from pcf_xdsl.support.rewriting import collector_paused, rewrite_each
from pcf_xdsl.transforms.lower_to_llvm import (
    access,
    affine,
    allocation,
    arithmetic,
    atomics,
    constants,
    contractions,
    control_flow,
    copies,
    floats,
    functions,
    gathers,
    index,
    math_functions,
    openmp,
    ownership,
    printing,
    transfers,
    vectors,
    views,
    worksharing,
)
from pcf_xdsl.transforms.lower_to_llvm.refusals import advice
from pcf_xdsl.transforms.lower_to_llvm.symbols import Definitions
from pcf_xdsl.transforms.lower_to_llvm.target import HOST, Target, lowering_to
from pcf_xdsl.transforms.lower_to_llvm.translator import Rule, Translator
from pcf_xdsl.transforms.lower_to_llvm.values import Buffer

__all__ = ["RULES", "Buffer", "LowerToLLVMPass", "Rule", "Target", "Translator", "lower_to_llvm"]

_RULE_MODULES = (
    access,
    affine,
    allocation,
    arithmetic,
    atomics,
    constants,
    contractions,
    control_flow,
    copies,
    functions,
    gathers,
    index,
    math_functions,
    openmp,
    ownership,
    printing,
    transfers,
    vectors,
    views,
    worksharing,
)
RULES: Mapping[str, Rule] = {
    name: floats.guarded(name, rule)
    for module in _RULE_MODULES
    for name, rule in module.RULES.items()
}
"""The built-in rule for each op name, which a rule that replaces it may call."""

# Whatever refers to one of these is either refused or no longer needs it.
_DECLARATIONS = ("omp.critical.declare", "omp.declare_reduction", "omp.private")


def _lower_definition(
    op: Operation, rules: Mapping[str, Rule], symbols: Definitions
) -> list[Operation]:
    if isinstance(op, ModuleOp):
        module = op.clone_without_regions()
        module.body.add_block(
            Block(chain.from_iterable(_lower_definitions(op, rules, symbols.analysis).values()))
        )
        return [module]
    if isinstance(op, llvm.FuncOp):
        return functions.lower_llvm_function(op, rules, symbols)
    if isinstance(op, memref.GlobalOp):
        return [constants.lower_global(op)]
    if op.name in ("func.func", "util.func"):
        return functions.lower_function(op, rules, symbols)
    if op.name in _DECLARATIONS:
        return []
    if op_name(op).startswith("llvm.") and not op.results and not op.operands:
        return [op.clone()]
    if op.name in rules or op_name(op).startswith("llvm."):
        raise Unsupported("is outside any function; move it into one")
    raise Unsupported(advice(op_name(op)))


def _lower_definitions(
    module: ModuleOp, rules: Mapping[str, Rule], analysis: Analysis
) -> dict[Operation, list[Operation]]:
    """What replaces each op of `module`, with the declarations that it is the first to need."""
    symbols, lowered = Definitions(module, analysis), dict[Operation, list[Operation]]()
    for op in module.ops:
        try:
            definitions = _lower_definition(op, rules, symbols)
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


def lower_to_llvm(
    module: ModuleOp, rules: Mapping[str, Rule] | None = None, target: Target = HOST
) -> None:
    """Lower a module to the llvm dialect, with rules of your own.

    Args:
        module: The module, which is changed in place.
        rules: By op name, besides or over `RULES`. A rule gets the `Translator` and the op, and
            gives for each result a tuple of rows (one value, for a scalar) or a `Buffer`.
        target: The width of `index` and the address spaces. By default, the host's.

    Raises:
        OpError: An op has no rule. Nothing has been changed then.

    Example:
        >>> def square(t, op):
        ...     x = t.scalar(op.operands[0])
        ...     return [(t.b.apply("fmul", x, x),)]
        >>> module = pcf_xdsl.parse('''func.func @f(%x: f32) -> f32 {
        ...   %y = "test.op"(%x) : (f32) -> f32
        ...   return %y : f32 }''')
        >>> lower_to_llvm(module, {"test.op": square}, Target(index_bits=32))
        >>> "llvm.fmul" in str(module)
        True
    """
    verify_cfg(module)
    with collector_paused(), lowering_to(target):
        # All of the new module is built first, so a refusal leaves the old one as it was.
        lowered = _lower_definitions(module, {**RULES, **(rules or {})}, Analysis(module))
        rewrite_each(lowered, _Replace(lowered))


@dataclass(frozen=True)
class LowerToLLVMPass(ModulePass):
    """Lower func, cf, arith, math, memref, vector, affine and omp to the llvm dialect.

    Raises:
        DiagnosticException: An op cannot be lowered. The message names the op.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/collatz.mlir")
        >>> module = pcf_xdsl.lower(module, "lower-scf-to-cf")
        >>> "llvm.func" in str(pcf_xdsl.lower(module, "lower-to-llvm"))
        True
    """

    name = "lower-to-llvm"

    index_bits: int = 64
    """The width of `index`: 16, 32 or 64."""

    def __post_init__(self) -> None:
        Target(self.index_bits)  # Refuses other widths.

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        lower_to_llvm(op, target=Target(self.index_bits))
