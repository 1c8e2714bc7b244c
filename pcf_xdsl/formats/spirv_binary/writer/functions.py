"""A function's regions, as one list of blocks with merge instructions and phis.

The first block of a region continues the block that holds its op, and the ops after it continue
the merge block. What cannot be reached is left out, but for the blocks that a merge names.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, Region

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.control_flow import BranchingOp, ConstructOp, ReturningOp
from pcf_xdsl.dialects.spirv.syntax import words
from pcf_xdsl.formats.spirv_binary import grammar
from pcf_xdsl.formats.spirv_binary.words import encode
from pcf_xdsl.formats.spirv_binary.writer.declarations import Declarations, number_words
from pcf_xdsl.formats.spirv_binary.writer.instructions import Code
from pcf_xdsl.formats.spirv_binary.writer.sections import blaming
from pcf_xdsl.formats.spirv_binary.writer.structure import Structure, case_order
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.support.rewriting import walk


@dataclass
class _Target:
    label: int
    arrivals: dict[int, Sequence[int]] = field(default_factory=dict[int, Sequence[int]])
    """The arguments that each block, by its label, passes."""
    phis: list[list[int]] = field(default_factory=list[list[int]])


def _hints(enumeration: grammar.Enumeration, text: str) -> int:
    return sum(enumeration.numbers.get(flag, 0) for flag in set(text.split("|")))


class _Blocks:
    def __init__(self, code: Code) -> None:
        self.code = code
        self.label = 0
        self.targets = defaultdict[Block, _Target](lambda: _Target(code.out.new_id()))

    def start(self, label: int) -> None:
        self.code.add("Label", label)
        # A line lasts to the end of its block. Other readers keep it longer, so it is said again.
        self.label, self.code.line = label, self.code.line and UnitAttr()

    def _enter(self, block: Block, is_header: bool = False) -> None:
        code, target = self.code, self.targets[block]
        self.start(target.label)
        for index, argument in enumerate(block.args):
            passed = {ids[index] for ids in target.arrivals.values()}
            if len(passed) == 1 and not is_header:
                code.define(argument, passed.pop())
                target.phis.append([])
            else:
                code.choose_between(argument.type)
                code.define(argument, id := code.out.new_id())
                target.phis.append(code.add("Phi", code.types[argument.type], id))

    def complete_phis(self) -> None:
        for target in self.targets.values():
            for index, phi in enumerate(target.phis):
                pairs = ((ids[index], label) for label, ids in target.arrivals.items())
                if phi:
                    phi[:] = encode("Phi", *phi[1:], *(word for pair in pairs for word in pair))

    def _jump(self, block: Block, ids: Sequence[int]) -> None:
        self.targets[block].arrivals[self.label] = ids
        self.code.add("Branch", self.targets[block].label)

    def _enter_if_reached(self, block: Block, is_declared: bool) -> bool:
        if self.targets[block].arrivals:
            self._enter(block)
        elif is_declared:
            self.start(self.targets[block].label)
            self.code.add("Unreachable")
        return bool(self.targets[block].arrivals)

    def write_region(self, region: Region) -> bool:
        """Returns whether the merge block can be reached. If so, it is left open."""
        code, structure = self.code, Structure(region)
        declared = set(structure.merges.values())
        for block in structure.order:
            if block is structure.header:
                self._loop_header(block, structure, region.parent)
                self._write_block(block, structure)
            elif block is region.first_block or self._enter_if_reached(block, block in declared):
                self._write_block(block, structure)
            for funnel in structure.funnels[block]:
                if self._enter_if_reached(funnel, is_declared=True):
                    end = structure.target(funnel, structure.funnel_ends[funnel])
                    self._jump(end, [code.ids[argument] for argument in funnel.args])
        if (latch := structure.latch) is not None and (header := structure.header) is not None:
            if self.targets[latch].arrivals:
                self._enter(latch)
                self._write_block(latch, structure)
            else:
                self.start(self.targets[latch].label)
                self._jump(header, [code.undefined(type) for type in header.arg_types])
        return structure.merge is not None and self._enter_if_reached(structure.merge, True)

    def _loop_header(self, block: Block, structure: Structure, op: Operation | None) -> None:
        """The header holds only its phis, since its ops may need several blocks."""
        assert structure.merge and structure.latch and isinstance(op, spirv.LoopOp)
        code, body = self.code, self.code.out.new_id()
        self._enter(block, is_header=True)
        labels = self.targets[structure.merge].label, self.targets[structure.latch].label
        code.add("LoopMerge", *labels, _hints(grammar.LOOP_CONTROL, op.loop_control.text))
        code.add("Branch", body)
        self.start(body)

    def _write_block(self, block: Block, structure: Structure) -> None:
        code = self.code
        for op in block.ops:
            with blaming(op):
                if isinstance(op, BranchingOp):
                    self._branch(op, block, structure)
                elif isinstance(op, ReturningOp | spirv.UnreachableOp):
                    code.locate(op)
                    code.add(op.name.removeprefix("spirv."), *(code.ids[x] for x in op.operands))
                elif not isinstance(op, ConstructOp):
                    code.write(op)
                elif op.body.last_block is not None and (merge := op.body.last_block.last_op):
                    if not self.write_region(op.body):
                        return
                    for result, value in zip(op.results, merge.operands, strict=True):
                        code.define(result, code.ids[value])

    def _branch(self, op: BranchingOp, block: Block, structure: Structure) -> None:
        code, source = self.code, self.label
        is_switch = isinstance(op, spirv.SwitchOp)
        edges = [
            (structure.target(block, to), tuple(code.ids[value] for value in values))
            for to, values in op.edges
        ]
        merge = structure.merges.get(block)
        code.locate(op)
        if isinstance(op, spirv.BranchOp) and merge is None:
            self._jump(*edges[0])
            return

        # A phi has one value for each block before it, so further edges get a block of their own.
        labels: list[int] = []
        detours: dict[tuple[Block, tuple[int, ...]], int] = {}
        for to, ids in edges:
            arrivals = self.targets[to].arrivals
            # A break or a continue cannot itself be a case.
            is_jump = is_switch and to in structure.ends and to is not merge
            if not is_jump and (source not in arrivals or (is_switch and arrivals[source] == ids)):
                arrivals[source] = ids
                labels.append(self.targets[to].label)
            elif is_switch and to is not merge and not is_jump:
                raise Unsupported("gives one case several lists of arguments; give each a block")
            else:
                labels.append(detours.setdefault((to, ids), code.out.new_id()))

        if merge is not None:
            owner = block.parent_op()
            hints = 0
            if isinstance(owner, spirv.SelectionOp) and merge is structure.merge:
                hints = _hints(grammar.SELECTION_CONTROL, owner.selection_control.text)
            code.add("SelectionMerge", self.targets[merge].label, hints)
        if isinstance(op, spirv.BranchConditionalOp):
            weights = () if op.branch_weights is None else words(op.branch_weights)
            code.add("BranchConditional", code.ids[op.condition], *labels, *weights)
        elif isinstance(op, spirv.SwitchOp):
            ranks = case_order(
                op.successors,
                {*structure.ends, structure.funnel_ends.get(merge or block, merge or block)},
            )
            cases = zip(op.case_targets, op.case_values, labels[1:], strict=True)
            operands = [code.ids[op.selector], labels[0]]
            for _, literal, label in sorted(cases, key=lambda case: ranks[case[0]]):
                operands += *number_words(literal, op.selector.type), label
            code.add("Switch", *operands)
        else:
            # A selection with one arm, which other branches may leave early.
            code.add("Switch", code.types.word(0), *labels)
        for (to, ids), label in detours.items():
            self.start(label)
            self._jump(to, ids)


def write_function(op: spirv.FuncOp, module: Declarations, export: bool) -> list[str]:
    """Returns the symbols that it names. With `export`, other modules can link to it."""
    code, out, types = Code(module), module.out, module.types
    name, type, entry = op.sym_name.data, op.function_type, op.body.first_block
    id = module.id_of(name)
    code.name(id, name)
    out.decorate_like(id, op)
    if op.linkage_attributes is None and (export or entry is None):
        out.link(id, name, "Import" if entry is None else "Export")
    control = _hints(grammar.FUNCTION_CONTROL, op.function_control.text)
    code.locate(op)
    code.add("Function", types.result_of(type.outputs.data), id, control, types[type])
    for index, input in enumerate(type.inputs):
        if isinstance(input, spirv.PointerType) and input.storage_class.text == "StorageBuffer":
            code.choose_between(input)
        types.compute_with(input)
        parameter = code.compute("FunctionParameter", input)
        if entry is not None:
            code.define(entry.args[index], parameter)
            code.name(parameter, entry.args[index].name_hint)
    if entry is not None:
        blocks = _Blocks(code)
        blocks.start(out.new_id())
        for variable in (each for each in walk(op) if isinstance(each, spirv.VariableOp)):
            with blaming(variable):
                code.declare(variable, at_entry=variable.parent is entry)
        blocks.write_region(op.body)
        blocks.complete_phis()
    code.add("FunctionEnd")
    return code.uses
