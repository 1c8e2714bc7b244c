"""`util.initializer`s become functions, which the first call into the module runs."""

from collections.abc import Sequence
from itertools import count

from xdsl.dialects import scf
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, SymbolRefAttr, UnitAttr, i1
from xdsl.ir import Block, Operation, Region
from xdsl.rewriter import InsertPoint

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.analysis.calls import function_of, is_external
from pcf_xdsl.analysis.symbols import symbol_name
from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects.iree import util
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import rewriter_at


def convert_initializers(module: ModuleOp, initializers: Sequence[util.InitializerOp]) -> None:
    entries = _entries(module, initializers)
    taken = {symbol_name(op) for op in module.ops}
    names = (name for number in count() if (name := f"initialize_{number}") not in taken)
    flag, once, code = next(names), next(names), Code.after(initializers[-1])
    reference = {"global": SymbolRefAttr(flag)}
    properties = {
        "sym_name": StringAttr(flag),
        "sym_visibility": StringAttr("private"),
        "type": i1,
        "is_mutable": UnitAttr(),
        "initial_value": IntegerAttr(1, i1),
    }
    code.insert(util.GlobalOp.create(properties=properties))
    steps = {op: next(names) for op in initializers if op.body.blocks}
    function = code.insert(util.FuncOp(once, ((), ()), visibility="private"))
    with code.body(function.body.block, util.ReturnOp()):
        is_due = code.value(util.GlobalLoadOp.create(result_types=[i1], properties=reference))
        branch = code.insert(scf.IfOp(is_due, [], Region(Block())))
        with code.body(branch.true_region.block, scf.YieldOp()):
            for name in steps.values():
                code.insert(util.CallOp(name, (), ()))
            done = code.constant(0, i1)
            code.insert(util.GlobalStoreOp.create(operands=[done], properties=reference))
    for op in initializers:
        if op in steps:
            step = util.FuncOp(steps[op], ((), ()), op.detach_region(0), "private")
            rewriter_at(op).insert(step)
        rewriter_at(op).erase(op)
    for entry in entries:
        start = InsertPoint.at_start(entry.regions[0].blocks[0])
        rewriter_at(entry).insert(util.CallOp(once, (), ()), start)


def _entries(module: ModuleOp, initializers: Sequence[Operation]) -> list[Operation]:
    """The functions that may be the first to be called, less those that the initializers call."""
    analysis = Analysis(module)
    calls = analysis.calls
    entries = [
        op
        for op in calls.functions
        if op.parent_op() is module and op not in initializers and not is_external(op)
        if calls.has_unknown_callers(op) or not calls.is_called(op)
    ]
    early = calls.reached_from(lambda call: function_of(call) in initializers)
    accesses = analysis.ops_of(util.GlobalLoadOp, util.GlobalStoreOp)
    users = {function_of(op) for op in accesses}
    for entry in filter(early.__contains__, entries):
        if users & {entry, *calls.reached_from(entry.is_ancestor)}:
            raise OpError(
                entry,
                "uses a global, and both an initializer and other modules may call it; make it "
                "private, and call it from a new public function",
                notes=[(early[entry], "an initializer reaches it from here")],
            )
    return [entry for entry in entries if entry not in early]
