"""`llvm.switch`, and the branches with weights and loop annotations."""

from collections.abc import Sequence
from itertools import islice
from typing import ClassVar, Self

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    I32,
    DenseArrayBase,
    DenseIntElementsAttr,
    IntegerType,
    VectorType,
    i1,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    successor_def,
    traits_def,
    var_operand_def,
    var_successor_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions.llvm.base import WidenedOp
from pcf_xdsl.dialects.extensions.llvm.loop_hints import LoopAnnotationAttr
from pcf_xdsl.support.branches import Branch
from pcf_xdsl.support.syntax import parse_edge, print_edge


def _weights(weights: Sequence[int] | None) -> DenseArrayBase | None:
    return None if weights is None else DenseArrayBase.from_list(i32, weights)


def _verify_weights(op: Operation, weights: DenseArrayBase[I32] | None) -> None:
    if weights is not None and len(weights) != len(op.successors):
        raise VerifyException(
            f"'{op.name}' has {len(weights)} branch weights for {len(op.successors)} successors"
        )


@irdl_op_definition
class BrOp(WidenedOp, Branch):
    name = "llvm.br"
    STOCK: ClassVar = llvm.BrOp

    arguments = var_operand_def()
    successor = successor_def()
    loop_annotation = opt_prop_def(LoopAnnotationAttr)

    traits = traits_def(IsTerminator())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = llvm.BrOp.assembly_format

    def successor_operands(self) -> Sequence[Sequence[SSAValue]]:
        return (self.arguments,)


@irdl_op_definition
class CondBrOp(WidenedOp, Branch):
    name = "llvm.cond_br"
    STOCK: ClassVar = llvm.CondBrOp

    cond = operand_def(i1)
    then_arguments = var_operand_def()
    else_arguments = var_operand_def()
    then_block = successor_def()
    else_block = successor_def()
    branch_weights = opt_prop_def(DenseArrayBase[I32])
    loop_annotation = opt_prop_def(LoopAnnotationAttr)

    traits = traits_def(IsTerminator())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def successor_operands(self) -> Sequence[Sequence[SSAValue]]:
        return self.then_arguments, self.else_arguments

    def verify_(self) -> None:
        _verify_weights(self, self.branch_weights)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parser.resolve_operand(parser.parse_unresolved_operand(), i1)
        weights = None
        if parser.parse_optional_keyword("weights"):
            with parser.in_parens():
                weights = parser.parse_comma_separated_list(
                    parser.Delimiter.SQUARE, parser.parse_integer
                )
            if not all(-(2**31) <= weight < 2**32 for weight in weights):
                parser.raise_error("a branch weight must fit in 32 bits")
        parser.parse_punctuation(",")
        then_block, then_values = parse_edge(parser)
        parser.parse_punctuation(",")
        else_block, else_values = parse_edge(parser)
        attributes = parser.parse_optional_attr_dict()
        return cls.build(
            operands=[condition, then_values, else_values],
            successors=[then_block, else_block],
            properties={
                "branch_weights": attributes.pop("branch_weights", _weights(weights)),
                "loop_annotation": attributes.pop("loop_annotation", None),
            },
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.cond)
        if self.branch_weights is not None:
            printer.print_string(f" weights({list(self.branch_weights.get_values())})")
        for edge in zip(self.successors, self.successor_operands(), strict=True):
            printer.print_string(", ")
            print_edge(printer, edge)
        printer.print_op_attributes(
            self.properties | self.attributes,
            reserved_attr_names=("branch_weights", "operandSegmentSizes"),
        )


def br(
    block: Block, values: Sequence[SSAValue] = (), loop_annotation: Attribute | None = None
) -> Operation:
    """Make an `llvm.br`.

    Args:
        block: Where it goes.
        values: The arguments of that block.
        loop_annotation: Hints for the loop that this branch closes.

    Returns:
        The op, in no block.

    Example:
        >>> from xdsl.ir import Block
        >>> br(Block()).name
        'llvm.br'
    """
    return BrOp.build(
        operands=[values], successors=[block], properties={"loop_annotation": loop_annotation}
    ).as_parsed()


def cond_br(
    condition: SSAValue,
    then_block: Block,
    then_values: Sequence[SSAValue],
    else_block: Block,
    else_values: Sequence[SSAValue],
    weights: Sequence[int] | None = None,
    loop_annotation: Attribute | None = None,
) -> Operation:
    """Make an `llvm.cond_br`.

    Args:
        condition: An `i1`.
        then_block: Where it goes if that is true.
        then_values: The arguments of that block.
        else_block: Where it goes otherwise.
        else_values: The arguments of that block.
        weights: How often each way is taken.
        loop_annotation: Hints for the loop that this branch closes.

    Returns:
        The op, in no block.

    Example:
        >>> from xdsl.dialects.builtin import i1
        >>> from xdsl.ir import Block
        >>> cond_br(Block(arg_types=[i1]).args[0], Block(), [], Block(), [], weights=[9, 1]).name
        'llvm.cond_br'
    """
    return CondBrOp.build(
        operands=[condition, then_values, else_values],
        successors=[then_block, else_block],
        properties={"branch_weights": _weights(weights), "loop_annotation": loop_annotation},
    ).as_parsed()


@irdl_op_definition
class SwitchOp(IRDLOperation, Branch):
    """`llvm.switch %v : i32, ^default [ 1: ^one(%x : i32), -2: ^other ]`

    Example:
        ```mlir
        llvm.switch %n : i8, ^exit [
          -1: ^head(%j : i8),
          2: ^latch
        ] {branch_weights = array<i32: 1, 2, 3>}
        ```
    """

    name = "llvm.switch"

    value = operand_def(IntegerType)
    default_operands = var_operand_def()
    case_operands = var_operand_def()
    default_block = successor_def()
    case_blocks = var_successor_def()
    case_values = opt_prop_def(DenseIntElementsAttr)
    case_operand_segments = prop_def(DenseArrayBase[I32])
    branch_weights = opt_prop_def(DenseArrayBase[I32])

    traits = traits_def(IsTerminator())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self,
        value: SSAValue,
        default_block: Block,
        default_operands: Sequence[SSAValue],
        cases: Sequence[tuple[int, Block, Sequence[SSAValue]]],
        weights: Sequence[int] | None = None,
    ) -> None:
        """A case's number may be signed or unsigned. The default's weight comes first."""
        assert isa(value.type, IntegerType)
        type = IntegerType(value.type.width.data)
        half = 1 << type.bitwidth - 1
        numbers = [(number + half) % (2 * half) - half for number, _, _ in cases]
        super().__init__(
            operands=[value, default_operands, [v for _, _, values in cases for v in values]],
            successors=[default_block, [block for _, block, _ in cases]],
            properties={
                "branch_weights": _weights(weights),
                "case_operand_segments": DenseArrayBase.from_list(
                    i32, [len(values) for _, _, values in cases]
                ),
                "case_values": DenseIntElementsAttr.from_list(
                    VectorType(type, [len(cases)]), numbers
                )
                if cases
                else None,
            },
        )

    @property
    def numbers(self) -> Sequence[int]:
        """The value that selects each case."""
        return () if self.case_values is None else self.case_values.get_values()

    def successor_operands(self) -> Sequence[Sequence[SSAValue]]:
        values = iter(self.case_operands)
        sizes = self.case_operand_segments.get_values()
        return self.default_operands, *(tuple(islice(values, size)) for size in sizes)

    def verify_(self) -> None:
        sizes = self.case_operand_segments.get_values()
        if not len(self.numbers) == len(sizes) == len(self.case_blocks):
            raise VerifyException("'llvm.switch' needs one value and one operand count per case")
        if sum(sizes) != len(self.case_operands) or min(sizes, default=0) < 0:
            raise VerifyException("'llvm.switch' has operand counts that miss its case operands")
        if self.case_values is not None and self.case_values.get_element_type() != self.value.type:
            raise VerifyException(f"'llvm.switch' needs case values of type {self.value.type}")
        if len(set(self.numbers)) != len(self.numbers):
            raise VerifyException("'llvm.switch' has two cases with the same value")
        _verify_weights(self, self.branch_weights)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_unresolved_operand()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        if not isa(type, IntegerType) or not 0 < type.bitwidth <= 64:
            parser.raise_error("expected an integer type of at most 64 bits")
        parser.parse_punctuation(",")
        default = parse_edge(parser)

        def parse_case() -> tuple[int, Block, Sequence[SSAValue]]:
            number = parser.parse_integer()
            if not -(1 << type.bitwidth - 1) <= number < 1 << type.bitwidth:
                parser.raise_error(f"the case value {number} does not fit in {type}")
            parser.parse_punctuation(":")
            return number, *parse_edge(parser)

        cases = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_case)
        op = cls(parser.resolve_operand(value, type), *default, cases)
        op.attributes = parser.parse_optional_attr_dict()
        if "branch_weights" in op.attributes:
            op.properties["branch_weights"] = op.attributes.pop("branch_weights")
        return op

    def print(self, printer: Printer) -> None:
        default, *cases = zip(self.successors, self.successor_operands(), strict=True)
        printer.print_string(" ")
        printer.print_ssa_value(self.value)
        printer.print_string(f" : {self.value.type}, ")
        print_edge(printer, default)
        printer.print_string(" [")
        with printer.indented():
            for index, (number, edge) in enumerate(zip(self.numbers, cases, strict=True)):
                printer.print_string(f"{',' if index else ''}\n{number}: ")
                print_edge(printer, edge)
        printer.print_string("\n]")
        printer.print_op_attributes(
            self.properties | self.attributes,
            reserved_attr_names=("case_values", "case_operand_segments", "operandSegmentSizes"),
        )
