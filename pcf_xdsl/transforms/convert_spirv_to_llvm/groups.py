"""Barriers and subgroup ops, in terms of the few functions of `host`."""

from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import AnyFloat, IntegerAttr, IntegerType, VectorType, i1, i32, i64
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from pcf_xdsl.builders.llvm import LLVMBuilder
from pcf_xdsl.dialects.extensions.llvm import create
from pcf_xdsl.dialects.extensions.llvm.memory import ORDERINGS
from pcf_xdsl.dialects.spirv import groups
from pcf_xdsl.dialects.spirv.types import scalar_of
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.convert_spirv_to_llvm.arithmetic import FORMULAS, low_bits
from pcf_xdsl.transforms.convert_spirv_to_llvm.host import Host

_MASK, _WHOLE_MASK = VectorType(i32, [4]), IntegerType(128)
_COMBINERS = {
    **{
        f"{kind}{name.title()}": name
        for kind in ("Bitwise", "Logical")
        for name in ("and", "or", "xor")
    },
    **{
        name: name.lower()
        for name in ("FAdd", "FMul", "FMax", "FMin", "SMax", "SMin", "UMax", "UMin")
    },
    "IAdd": "add",
    "IMul": "mul",
}
_REDUCTIONS = {
    "Reduce": "reduce",
    "InclusiveScan": "inclusive_scan",
    "ExclusiveScan": "exclusive_scan",
    "ClusteredReduce": "clustered_reduce",
}
_NEIGHBOURS = {"ShuffleUp": "sub", "ShuffleDown": "add", "ShuffleXor": "xor"}
_WAITS = {"Workgroup": "barrier", "Subgroup": "subgroup_barrier", "Invocation": None}


def check_group_op(op: Operation) -> None:
    if isinstance(op, groups.ControlBarrierOp) and op.execution_scope.text not in _WAITS:
        raise Unsupported("can wait only for a Workgroup or a Subgroup; split the shader in two")
    if isinstance(op, groups.SubgroupOp) and op.execution_scope.text != "Subgroup":
        raise Unsupported("is supported only with the scope Subgroup")
    if isinstance(op, groups.SubgroupReductionOp) and op.group_operation.text not in _REDUCTIONS:
        raise Unsupported(f"is supported only as {', '.join(_REDUCTIONS)}")


def lanes_below(b: LLVMBuilder, count: SSAValue) -> SSAValue:
    """The mask of the first `count` lanes."""
    counts = [b.apply("intr.usub.sat", count, 32 * word) for word in range(4)]
    return b.aggregate(_MASK, [low_bits(b, each, each) for each in counts])


def _fence(b: LLVMBuilder, op: groups.BarrierOp) -> None:
    ordering = "seq_cst" if "SequentiallyConsistent" in op.memory_semantics else "acq_rel"
    b.append(create("fence", ordering=IntegerAttr(ORDERINGS[ordering], i64)))


@dataclass(frozen=True)
class _Subgroup:
    b: LLVMBuilder
    host: Host

    def lane(self) -> SSAValue:
        return self.host.ask(self.b, "lane", i32)

    def size(self) -> SSAValue:
        return self.host.ask(self.b, "subgroup_size", i32)

    def ballot(self, predicate: SSAValue) -> SSAValue:
        return self.host.ask(self.b, "ballot", _MASK, predicate)

    def nobody(self, predicate: SSAValue) -> SSAValue:
        return self.b.compare("eq", self.b.fold("or", self.b.lanes(self.ballot(predicate))), 0)

    def everybody(self, predicate: SSAValue) -> SSAValue:
        return self.nobody(self.b.apply("xor", predicate, -1))

    def find(self, formula: str, mask: SSAValue) -> SSAValue:
        return FORMULAS[formula](self.b, self.b.emit("bitcast", [mask], _WHOLE_MASK))

    def first_lane(self) -> SSAValue:
        return self.b.resize(self.find("GL.FindILsb", self.ballot(self.b.constant(1, i1))), i32)

    def below(self, mask: SSAValue, count: SSAValue) -> SSAValue:
        return self.b.apply("and", mask, lanes_below(self.b, count))

    def bit(self, mask: SSAValue, lane: SSAValue) -> SSAValue:
        b = self.b
        word = b.lane(mask, b.apply("and", b.apply("lshr", lane, 5), 3))
        return b.resize(b.apply("lshr", word, b.apply("and", lane, 31)), i1)

    def exchange(self, name: str, value: SSAValue, *others: SSAValue) -> SSAValue:
        """The host's function `name`, on each component."""
        type = scalar_of(value.type)
        ask = partial(self.host.ask, self.b, f"{name}.{type}", type)
        return self.b.row([ask(part, *others) for part in self.b.lanes(value)])

    def source(self, name: str, operand: SSAValue, cluster: SSAValue | None = None) -> SSAValue:
        """The lane from which an exchange reads."""
        b = self.b
        if name in _NEIGHBOURS:
            return b.apply(_NEIGHBOURS[name], self.lane(), operand)
        if name == "QuadSwap":
            return b.apply("xor", self.lane(), b.apply("add", operand, 1))
        if name == "QuadBroadcast":
            return b.apply("add", b.apply("and", self.lane(), -4), operand)
        if name == "RotateKHR":
            lane, last = self.lane(), b.apply("sub", cluster or self.size(), 1)
            within = b.apply("and", b.apply("add", lane, operand), last)
            return b.apply("or", b.apply("and", lane, b.apply("xor", last, -1)), within)
        return operand

    def result(self, op: groups.SubgroupOp) -> SSAValue:
        b, name = self.b, op.name.removeprefix("spirv.GroupNonUniform")
        if isinstance(op, groups.ElectionOp):
            return b.compare("eq", self.lane(), self.first_lane())
        value, type = op.operands[0], op.results[0].type
        numbers = [b.resize(operand, i32) for operand in op.operands[1:]]
        match op:
            case groups.BallotOp():
                return self.ballot(value)
            case groups.VoteOp():
                return (
                    self.everybody(value)
                    if name == "All"
                    else b.apply("xor", self.nobody(value), -1)
                )
            case groups.AgreementOp():
                equal = "oeq" if isinstance(scalar_of(value.type), AnyFloat) else "eq"
                same = b.compare(equal, value, self.exchange("shuffle", value, self.first_lane()))
                return self.everybody(b.fold("and", b.lanes(same)))
            case groups.MaskOwnBitOp() | groups.MaskBitOp():
                return self.bit(value, numbers[0] if numbers else self.lane())
            case groups.MaskSearchOp():
                formula = "GL.FindILsb" if name.endswith("LSB") else "GL.FindUMsb"
                return b.resize(self.find(formula, self.below(value, self.size())), type)
            case groups.MaskCountOp():
                kind = op.group_operation.text
                count = self.size() if kind == "Reduce" else self.lane()
                count = b.apply("add", count, 1) if kind == "InclusiveScan" else count
                bits = b.apply("intr.ctpop", self.below(value, count))
                return b.resize(b.fold("add", b.lanes(bits)), type)
            case groups.FirstLaneOp():
                return self.exchange("shuffle", value, self.first_lane())
            case groups.SubgroupReductionOp():
                kind = op.group_operation.text
                cluster = numbers if kind == "ClusteredReduce" else ()
                return self.exchange(f"{_REDUCTIONS[kind]}.{_COMBINERS[name]}", value, *cluster)
            case _:
                return self.exchange("shuffle", value, self.source(name, *numbers))


@dataclass(frozen=True)
class LowerGroupOps(RewritePattern):
    """Expects the op's operands and result to have their LLVM types already."""

    host: Host

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        b = LLVMBuilder(rewriter.insert)
        if isinstance(op, groups.SubgroupOp):
            rewriter.replace(op, (), [_Subgroup(b, self.host).result(op)])
        elif isinstance(op, groups.BarrierOp):
            _fence(b, op)
            if isinstance(op, groups.ControlBarrierOp) and (
                wait := _WAITS[op.execution_scope.text]
            ):
                self.host.call(b, wait, None)
                _fence(b, op)
            rewriter.erase(op)
