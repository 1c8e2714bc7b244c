"""Branches, in the cf and llvm dialects."""

from xdsl.dialects import cf
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Block, Operation
from xdsl.utils.hints import isa

from pcf_xdsl.interpreter.elements import element_of
from pcf_xdsl.interpreter.findings import Fault
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.steps import Action, Exit, Leave, Values, action, reader, terminator
from pcf_xdsl.interpreter.workers import Env
from pcf_xdsl.support.branches import successor_operands


def edges(op: Operation) -> list[tuple[Block, Action]]:
    """Each successor, with a reader of its arguments."""
    pairs = zip(op.successors, successor_operands(op) or (), strict=True)
    return [(block, reader(values)) for block, values in pairs]


@terminator(cf.BranchOp, "llvm.br")
def define_branch(machine: Machine, op: Operation) -> Leave:
    ((block, arguments),) = edges(op)
    return lambda env: (block, arguments(env))


@terminator(cf.ConditionalBranchOp, "llvm.cond_br")
def define_conditional_branch(machine: Machine, op: Operation) -> Leave:
    condition, (if_true, if_false) = id(op.operands[0]), edges(op)

    def leave(env: Env) -> Exit:
        block, arguments = if_true if env[condition] else if_false
        return block, arguments(env)

    return leave


@terminator(cf.SwitchOp, "llvm.switch")
def define_switch(machine: Machine, op: Operation) -> Leave:
    flag, (default, *others) = op.operands[0], edges(op)
    stated = op.properties.get("case_values")
    values = stated.get_values() if isa(stated, DenseIntOrFPElementsAttr) else ()
    pairs = list(zip(map(element_of(flag.type).fit, values), others, strict=True))
    cases = dict(reversed(pairs))

    def leave(env: Env) -> Exit:
        block, arguments = cases.get(env[id(flag)], default)
        return block, arguments(env)

    return leave


@action(cf.AssertOp)
def define_assert(machine: Machine, op: cf.AssertOp) -> Action:
    def check(env: Env) -> Values:
        if not env[id(op.arg)]:
            raise Fault(f"failed its assertion: {op.msg.data}")
        return ()

    return check


@terminator("ub.unreachable", "llvm.unreachable")
def define_unreachable(machine: Machine, op: Operation) -> Leave:
    raise Fault("was reached")
