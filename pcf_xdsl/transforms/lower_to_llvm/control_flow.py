"""Branches, assertions, and the regions that lower-scf-to-cf has to leave."""

from xdsl.dialects import cf, llvm
from xdsl.dialects.builtin import (
    I32,
    DenseArrayBase,
    DenseIntElementsAttr,
    StringAttr,
    i8,
    i32,
)
from xdsl.ir import Operation
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions.llvm import SwitchOp, br, cond_br
from pcf_xdsl.support.branches import successor_operands
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rules, Translator

RULES = Rules()

_HINTS = ("branch_weights", "loop_annotation")


@RULES("cf.br", "llvm.br", "cf.cond_br", "llvm.cond_br", "cf.switch", "llvm.switch")
def _branch(t: Translator, op: Operation) -> None:
    edges = [t.parts(operands) for operands in successor_operands(op) or ()]
    targets = [t.blocks[successor] for successor in op.successors]
    given = op.get_attr_or_prop("branch_weights")
    weights = given.get_values() if given is not None and isa(given, DenseArrayBase[I32]) else None
    hints = op.get_attr_or_prop("loop_annotation")
    if op.name.endswith(".br"):
        branch = br(targets[0], edges[0], hints)
    elif op.name.endswith(".cond_br"):
        condition = t.scalar(op.operands[0])
        branch = cond_br(condition, targets[0], edges[0], targets[1], edges[1], weights, hints)
    else:
        numbers = op.properties.get("case_values")
        values = numbers.get_values() if isa(numbers, DenseIntElementsAttr) else ()
        # The first case with a value is the one that is taken, and LLVM allows no second.
        kept = sorted({value: n for n, value in reversed(list(enumerate(values, 1)))}.values())
        cases = [(values[n - 1], targets[n], edges[n]) for n in kept]
        if weights is not None:
            weights = [weights[n] for n in (0, *kept)] if len(weights) == len(targets) else None
        branch = SwitchOp(t.scalar(op.operands[0]), targets[0], edges[0], cases, weights)
    branch.attributes.update({k: v for k, v in op.attributes.items() if k not in _HINTS})
    t.b.append(branch)


@RULES("cf.assert")
def _assert(t: Translator, op: cf.AssertOp) -> None:
    b, symbols = t.b, t.symbols
    holds, fails = b.fork(t.scalar(op.arg))
    b.enter(fails)
    text = f"{op.msg.data}\0"
    type = llvm.LLVMArrayType(len(text.encode()), i8)
    symbols.call_c(b, "puts", [symbols.constant(b, "assert", type, StringAttr(text))], i32)
    # Without this the message is lost whenever the output is a file or a pipe.
    symbols.call_c(b, "fflush", [b.null()], i32)
    symbols.call_c(b, "abort", [], None)
    b.append(llvm.UnreachableOp())
    b.enter(holds)


@RULES("ub.unreachable")
def _unreachable(t: Translator, op: Operation) -> None:
    t.b.append(llvm.UnreachableOp())


@RULES("scf.execute_region")
def _execute_region(t: Translator, op: Operation) -> Results:
    return t.region(op.regions[0], (), "scf.yield", op.result_types)
