"""Selections, loops, branches and returns."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    DenseIntElementsAttr,
    DenseIntOrFPElementsAttr,
    FunctionType,
    IntegerAttr,
    IntegerType,
    Signedness,
    VectorType,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    successor_def,
    traits_def,
    var_operand_def,
    var_result_def,
    var_successor_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, RecursiveMemoryEffect
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.spirv import syntax
from pcf_xdsl.dialects.spirv.attributes import KeywordAttr, LoopControlAttr, SelectionControlAttr
from pcf_xdsl.dialects.spirv.constraints import BOOL, INT, require
from pcf_xdsl.dialects.spirv.structure import FuncOp
from pcf_xdsl.support.branches import Branch
from pcf_xdsl.support.rewriting import ancestors
from pcf_xdsl.support.syntax import (
    Edge,
    add_attributes,
    parse_edge,
    parse_types,
    print_edge,
    print_typed_values,
)


def _listed(types: Sequence[Attribute]) -> str:
    return f"({', '.join(map(str, types))})"


class BranchingOp(IRDLOperation, Branch):
    traits = traits_def(IsTerminator())

    @property
    def edges(self) -> list[Edge]:
        return list(zip(self.successors, self.successor_operands(), strict=True))

    def verify_edges(self) -> None:
        for block, values in self.edges:
            types = tuple(value.type for value in values)
            if types != tuple(block.arg_types):
                raise VerifyException(
                    f"passes {_listed(types)} to a block that takes {_listed(block.arg_types)}"
                )


@irdl_op_definition
class BranchOp(BranchingOp):
    """Goes to a block, with its arguments.

    Example:
        ```mlir
        spirv.Branch ^bb0
        ```
    """

    name = "spirv.Branch"

    arguments = var_operand_def()
    target = successor_def()

    def __init__(self, target: Block, arguments: Sequence[SSAValue] = ()) -> None:
        super().__init__(operands=[arguments], successors=[target])

    def successor_operands(self) -> Sequence[Sequence[SSAValue]]:
        return [self.arguments]

    def verify_(self) -> None:
        self.verify_edges()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return add_attributes(cls(*parse_edge(parser)), parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_edge(printer, self.edges[0])
        syntax.print_attributes(printer, self)


@irdl_op_definition
class BranchConditionalOp(BranchingOp):
    """`spirv.BranchConditional %condition [9, 1], ^likely(%x : i32), ^unlikely`

    Example:
        ```mlir
        spirv.BranchConditional %0, ^bb0, ^bb1
        ```
    """

    name = "spirv.BranchConditional"

    condition = operand_def(BOOL)
    true_arguments = var_operand_def()
    false_arguments = var_operand_def()
    branch_weights = opt_prop_def(ArrayAttr[IntegerAttr])
    true_target = successor_def()
    false_target = successor_def()

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self, condition: SSAValue, true: Edge, false: Edge, weights: Sequence[int] | None = None
    ) -> None:
        listed = None if weights is None else ArrayAttr(IntegerAttr(w, i32) for w in weights)
        super().__init__(
            operands=[condition, true[1], false[1]],
            successors=[true[0], false[0]],
            properties={"branch_weights": listed},
        )

    def successor_operands(self) -> Sequence[Sequence[SSAValue]]:
        return [self.true_arguments, self.false_arguments]

    def verify_(self) -> None:
        self.verify_edges()
        if (weights := self.branch_weights) is not None:
            require(len(weights) == 2, "must have exactly two branch weights")
            require(all(w.type == i32 for w in weights), "branch weights must have type i32")
            require(any(syntax.words(weights)), "branch weights cannot both be zero")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parser.resolve_operand(parser.parse_unresolved_operand(), IntegerType(1))
        weights = parser.parse_optional_comma_separated_list(
            parser.Delimiter.SQUARE, lambda: syntax.parse_word(parser).value.data
        )
        parser.parse_punctuation(",")
        true = parse_edge(parser)
        parser.parse_punctuation(",")
        op = cls(condition, true, parse_edge(parser), weights)
        return add_attributes(op, parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.condition)
        if self.branch_weights is not None:
            printer.print_string(f" {syntax.words(self.branch_weights)}")
        for edge in self.edges:
            printer.print_string(", ")
            print_edge(printer, edge)
        syntax.print_attributes(printer, self)


@irdl_op_definition
class SwitchOp(BranchingOp):
    """`spirv.Switch %selector : i32, [default: ^merge, -1: ^case(%x : f32)]`

    Example:
        ```mlir
        spirv.Switch %s : si32, [
          default: ^never,
          -4: ^merge(%s : si32)
        ]
        ```
    """

    name = "spirv.Switch"

    selector = operand_def(INT)
    default_arguments = var_operand_def()
    case_arguments = var_operand_def()
    literals = opt_prop_def(DenseIntElementsAttr)
    case_operand_segments = prop_def(DenseArrayBase.constr(i32))
    default_target = successor_def()
    case_targets = var_successor_def()

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self, selector: SSAValue[IntegerType], default: Edge, cases: Sequence[tuple[int, Edge]]
    ) -> None:
        type = selector.type
        # A literal is a bit pattern: MLIR prints -4 : si32 as 4294967292.
        lowest = 0 if type.signedness.data == Signedness.UNSIGNED else -(2 ** (type.bitwidth - 1))
        values = [(literal - lowest) % 2**type.bitwidth + lowest for literal, _ in cases]
        literals = None
        if cases:
            literals = DenseIntOrFPElementsAttr.from_list(VectorType(type, [len(cases)]), values)
        lists = [arguments for _, (_, arguments) in cases]
        super().__init__(
            operands=[selector, default[1], [value for each in lists for value in each]],
            successors=[default[0], [block for _, (block, _) in cases]],
            properties={
                "literals": literals,
                "case_operand_segments": DenseArrayBase.from_list(i32, [len(a) for a in lists]),
            },
        )

    @property
    def case_values(self) -> Sequence[int]:
        return () if self.literals is None else self.literals.get_values()

    def successor_operands(self) -> Sequence[Sequence[SSAValue]]:
        arguments = self.case_arguments
        bounds = pairwise(accumulate(self.case_operand_segments.get_values(), initial=0))
        return [self.default_arguments, *(arguments[start:end] for start, end in bounds)]

    def verify_(self) -> None:
        values, sizes = self.case_values, self.case_operand_segments.get_values()
        require(len(values) == len(self.case_targets), "needs one literal per case target")
        require(
            len(sizes) == len(values)
            and sum(sizes) == len(self.case_arguments)
            and min(sizes, default=0) >= 0,
            "case_operand_segments must divide the operands among the cases",
        )
        require(
            self.literals is None or self.literals.get_element_type() == self.selector.type,
            "the literals must have the selector's type",
        )
        require(len(set(values)) == len(values), "two cases have the same literal")
        self.verify_edges()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operand = parser.parse_unresolved_operand()
        type = syntax.parse_type_suffix(parser)
        if not isa(type, IntegerType) or not INT.holds(type):
            parser.raise_error(f"the selector must be {INT.description}")
        parser.parse_punctuation(",")
        cases: list[tuple[int, Edge]] = []
        with parser.in_square_brackets():
            parser.parse_keyword("default")
            parser.parse_punctuation(":")
            default = parse_edge(parser)
            while parser.parse_optional_punctuation(","):
                literal = parser.parse_integer(allow_boolean=False)
                if not -(2 ** (type.bitwidth - 1)) <= literal < 2**type.bitwidth:
                    parser.raise_error(f"{literal} does not fit in {type}")
                parser.parse_punctuation(":")
                cases.append((literal, parse_edge(parser)))
        op = cls(parser.resolve_operand(operand, type), default, cases)
        return add_attributes(op, parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_typed_values(printer, [self.selector])
        printer.print_string(", [")
        with printer.indented():
            for label, edge in zip(["default", *self.case_values], self.edges, strict=True):
                printer.print_string(f"{'' if label == 'default' else ','}\n{label}: ")
                print_edge(printer, edge)
        printer.print_string("\n]")
        syntax.print_attributes(printer, self)


class ReturningOp(IRDLOperation):
    """Leaves the function, from any depth of selections and loops."""

    traits = traits_def(IsTerminator())

    def verify_(self) -> None:
        function = next((op for op in ancestors(self) if not isinstance(op, ConstructOp)), None)
        # The function is verified after its body, so it may have no type.
        type = function.properties.get("function_type") if isinstance(function, FuncOp) else None
        if isinstance(type, FunctionType):
            expected = type.outputs.data
            if tuple(self.operand_types) != expected:
                raise VerifyException(
                    f"returns {_listed(self.operand_types)} from a function "
                    f"that returns {_listed(expected)}"
                )


@irdl_op_definition
class ReturnOp(ReturningOp):
    """Ends a function that has no result.

    Example:
        ```mlir
        spirv.Return
        ```
    """

    name = "spirv.Return"

    assembly_format = "attr-dict"


@irdl_op_definition
class ReturnValueOp(ReturningOp):
    """Ends a function with its result.

    Example:
        ```mlir
        spirv.ReturnValue %r : si32
        ```
    """

    name = "spirv.ReturnValue"

    value = operand_def()

    assembly_format = "$value attr-dict `:` type($value)"

    def __init__(self, value: SSAValue) -> None:
        super().__init__(operands=[value])


@irdl_op_definition
class UnreachableOp(IRDLOperation):
    """Ends a block that no invocation reaches.

    Example:
        ```mlir
        spirv.Unreachable
        ```
    """

    name = "spirv.Unreachable"

    traits = traits_def(IsTerminator())

    assembly_format = "attr-dict"


@irdl_op_definition
class MergeOp(IRDLOperation):
    """The only op of the last block of a selection or a loop. It gives their results.

    Example:
        ```mlir
        spirv.mlir.merge %m : si32
        ```
    """

    name = "spirv.mlir.merge"

    values = var_operand_def()

    traits = traits_def(IsTerminator())

    assembly_format = "attr-dict ($values^ `:` type($values))?"

    def __init__(self, values: Sequence[SSAValue] = ()) -> None:
        super().__init__(operands=[values])

    def verify_(self) -> None:
        parent = self.parent_op()
        require(
            isinstance(parent, ConstructOp) and parent.body.last_block is self.parent,
            "can only be in the last block of a spirv.mlir.selection or a spirv.mlir.loop",
        )


class ConstructOp(IRDLOperation):
    """A region that is entered at its first block and left at its last, or by a return."""

    CONTROL: ClassVar[type[KeywordAttr]]
    """The kind of hint that it takes, which the property of the same name holds."""

    outputs = var_result_def()
    body = region_def()

    traits = traits_def(RecursiveMemoryEffect())

    def __init__(
        self, body: Region, result_types: Sequence[Attribute] = (), control: str = "None"
    ) -> None:
        super().__init__(
            result_types=[result_types],
            regions=[body],
            properties={self.CONTROL.name.removeprefix("spirv."): self.CONTROL.of(control)},
        )

    def verify_(self) -> None:
        blocks = list(self.body.blocks)
        if not blocks:
            require(not self.results, "cannot have results when it is empty")
            return
        merge = blocks[-1].first_op
        if not isinstance(merge, MergeOp):
            raise VerifyException("the last block must hold only a spirv.mlir.merge")
        if tuple(merge.operand_types) != tuple(self.result_types):
            raise VerifyException(
                f"has results {_listed(self.result_types)}, "
                f"but spirv.mlir.merge gives {_listed(merge.operand_types)}"
            )
        require(len(blocks) > 1, "must have a header block before the merge block")
        require(not blocks[0].args, "the first block cannot have arguments")
        require(blocks[0].first_use is None, "the first block cannot be branched to")
        self.verify_blocks(blocks)

    def verify_blocks(self, blocks: Sequence[Block]) -> None:
        """The rules that are particular to this kind of construct."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        control = "None"
        if parser.parse_optional_keyword("control"):
            with parser.in_parens():
                control = cls.CONTROL.parse_bare(parser).text
        types = parse_types(parser) if parser.parse_optional_punctuation("->") else ()
        attributes = parser.parse_optional_attr_dict_with_keyword()
        op = cls(parser.parse_region(), types, control)
        return add_attributes(op, dict(attributes.data) if attributes else {})

    def print(self, printer: Printer) -> None:
        for control in self.properties.values():
            if isinstance(control, KeywordAttr) and control.text != "None":
                printer.print_string(f" control({control.text})")
        if self.results:
            printer.print_string(" -> ")
            printer.print_list(self.result_types, printer.print_attribute)
        syntax.print_attributes(printer, self, keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body)


@irdl_op_definition
class SelectionOp(ConstructOp):
    """An `if` or a `switch`: a header block, the arms, and the merge block.

    Example:
        ```mlir
        spirv.mlir.selection {
          spirv.BranchConditional %0, ^bb1, ^bb2
        ^bb1:
          spirv.Return
        ^bb2:
          spirv.mlir.merge
        }
        ```
    """

    name = "spirv.mlir.selection"
    CONTROL: ClassVar[type[KeywordAttr]] = SelectionControlAttr

    selection_control = prop_def(SelectionControlAttr)


@irdl_op_definition
class LoopOp(ConstructOp):
    """An entry block, the header, the body, the continue block, and the merge block.

    Example:
        ```mlir
        spirv.mlir.loop {
          spirv.Branch ^header(%zero : i32)
        ^header(%i: i32):
          %more = spirv.SLessThan %i, %n : i32
          spirv.BranchConditional %more, ^continue, ^merge
        ^continue:
          %next = spirv.IAdd %i, %one : i32
          spirv.Branch ^header(%next : i32)
        ^merge:
          spirv.mlir.merge
        }
        ```
    """

    name = "spirv.mlir.loop"
    CONTROL: ClassVar[type[KeywordAttr]] = LoopControlAttr

    loop_control = prop_def(LoopControlAttr)

    def verify_blocks(self, blocks: Sequence[Block]) -> None:
        require(len(blocks) >= 4, "needs an entry, a header, a continue and a merge block")
        entry, header, *body, latch, _ = blocks
        require(
            isinstance(first := entry.first_op, BranchOp) and first.target is header,
            "the entry block must hold only a spirv.Branch to the second block, the header",
        )
        sources = {use.operation.parent for use in header.uses}
        require(latch in sources, "the continue block, second to last, must branch to the header")
        require(
            sources.isdisjoint(body),
            "only the entry block and the continue block can branch to the header",
        )


OPS: list[type[Operation]] = [
    BranchOp,
    BranchConditionalOp,
    SwitchOp,
    ReturnOp,
    ReturnValueOp,
    UnreachableOp,
    MergeOp,
    SelectionOp,
    LoopOp,
]
