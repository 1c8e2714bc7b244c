"""The forms of xDSL's scf ops that MLIR prints and xDSL cannot read, or cannot print."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import scf
from xdsl.dialects.builtin import DenseArrayBase, IndexType, UnitAttr, i1, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import opt_prop_def, traits_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.printer import Printer
from xdsl.traits import (
    HasCanonicalizationPatternsTrait,
    RecursiveMemoryEffect,
    SingleBlockImplicitTerminator,
)
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects.extensions._stand_in import StandIn, stand_in_definition
from pcf_xdsl.support.syntax import (
    add_attributes,
    parse_arrow_types,
    parse_body,
    parse_carried,
    parse_flag,
    parse_indices,
    parse_induction_variables,
    parse_optional_assignments,
    parse_value,
    resolve_assignments,
)


class InlineSingleBlock(RewritePattern):
    """xDSL's inlining, kept from regions that are marked `no_inline` or never yield."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.ExecuteRegionOp, rewriter: PatternRewriter) -> None:
        from xdsl.transforms.canonicalization_patterns.scf import SingleBlockExecuteInliner

        yields = isinstance(op.region.blocks[0].last_op, scf.YieldOp)
        if yields and "no_inline" not in op.properties:
            SingleBlockExecuteInliner().match_and_rewrite(op, rewriter)


class ExecuteRegionPatterns(HasCanonicalizationPatternsTrait):
    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return (InlineSingleBlock(),)


@stand_in_definition
class ExecuteRegionOp(StandIn, scf.ExecuteRegionOp):
    """The class that passes construct: without results, xDSL's prints no terminators.

    Example:
        ```mlir
        scf.execute_region {
          cf.br ^last
        ^last:
          scf.yield
        }
        ```
    """

    no_inline = opt_prop_def(UnitAttr)

    traits = traits_def(ExecuteRegionPatterns())

    def __init__(
        self, result_types: Sequence[Attribute], region: Region, *, no_inline: bool = False
    ):
        super().__init__(result_types, region)
        if no_inline:
            self.no_inline = UnitAttr()

    def fits_stock(self) -> bool:
        return bool(self.results) and super().fits_stock()

    def verify_(self) -> None:
        super().verify_()
        if self.region.blocks[0].args:
            raise VerifyException("the region takes no arguments")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        types = parse_arrow_types(parser)
        no_inline = parser.parse_optional_keyword("no_inline") is not None
        op = cls(types, parser.parse_region(), no_inline=no_inline)
        add_attributes(op, parser.parse_optional_attr_dict())
        return op

    def print(self, printer: Printer) -> None:
        if self.results:
            with printer.delimited(" -> (", ")"):
                printer.print_list(self.result_types, printer.print_attribute)
        printer.print_string(" " if self.no_inline is None else " no_inline ")
        printer.print_region(self.region)
        printer.print_op_attributes(self.attributes)


@stand_in_definition
class ForOp(StandIn, scf.ForOp):
    """A loop that may compare its bounds as unsigned numbers.

    Example:
        ```mlir
        %unsigned = scf.for unsigned %i = %zero to %end step %one iter_args(%last = %zero)
            -> (i8) : i8 {
          scf.yield %i : i8
        }
        ```
    """

    unsigned_cmp = opt_prop_def(UnitAttr, prop_name="unsignedCmp")

    # Without xDSL's canonicalizations, which read the bounds as signed.
    traits = traits_def(SingleBlockImplicitTerminator(scf.YieldOp), RecursiveMemoryEffect())

    def __init__(
        self,
        lb: SSAValue | Operation,
        ub: SSAValue | Operation,
        step: SSAValue | Operation,
        iter_args: Sequence[SSAValue | Operation],
        body: Region | Block,
        *,
        unsigned: bool = False,
    ):
        super().__init__(lb, ub, step, iter_args, body)
        if unsigned:
            self.unsigned_cmp = UnitAttr()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        unsigned = parse_flag(parser, "unsigned") is not None
        variable = parser.parse_argument(expect_type=False)
        bounds: list[UnresolvedOperand] = []
        for word in ("=", "to", "step"):
            parser.parse_characters(word)
            bounds.append(parser.parse_unresolved_operand())
        arguments, initial = parse_carried(parser, "iter_args")
        type = parser.parse_type() if parser.parse_optional_punctuation(":") else IndexType()
        lb, ub, step = (parser.resolve_operand(bound, type) for bound in bounds)
        body = parse_body(parser, scf.YieldOp, [variable.resolve(type), *arguments])
        op = cls(lb, ub, step, initial, body, unsigned=unsigned)
        add_attributes(op, parser.parse_optional_attr_dict())
        return op

    def print(self, printer: Printer) -> None:
        if self.unsigned_cmp is not None:
            printer.print_string(" unsigned")
        super().print(printer)


def is_unsigned(loop: scf.ForOp | scf.ParallelOp) -> bool:
    """Whether a loop compares its bounds as unsigned numbers.

    Args:
        loop: An `scf.for` or an `scf.parallel`, of xDSL's class or ours.

    Returns:
        True if it is marked `unsigned`.

    Example:
        >>> text = "%n = arith.constant 1 : i8  scf.for unsigned %i = %n to %n step %n : i8 {}"
        >>> is_unsigned(pcf_xdsl.parse(text).ops.last)
        True
    """
    return "unsignedCmp" in loop.properties


class IfOp(StandIn, scf.IfOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parse_value(parser, i1)
        types = parse_arrow_types(parser)
        then = parse_body(parser, scf.YieldOp)
        has_else = parser.parse_optional_keyword("else")
        otherwise = parse_body(parser, scf.YieldOp) if has_else else None
        return cls(condition, types, then, otherwise, parser.parse_optional_attr_dict())


class WhileOp(StandIn, scf.WhileOp):
    def fits_stock(self) -> bool:
        """xDSL's verifier misses a wrong argument count, and its printer then crashes."""
        if [len(region.blocks) for region in self.regions] != [1, 1]:
            return True  # That much it reports.
        counts = [len(region.block.args) for region in self.regions]
        return counts == [len(self.operands), len(self.results)]

    def verify_(self) -> None:
        if not self.fits_stock():
            raise VerifyException(
                f"expected two regions of one block, which take {len(self.operands)} and "
                f"{len(self.results)} arguments"
            )
        super().verify_()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        pairs = parse_optional_assignments(parser)
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        arguments, initial = resolve_assignments(parser, pairs, type.inputs.data)
        before = parser.parse_region(arguments)
        parser.parse_keyword("do")
        op = cls(initial, type.outputs.data, before, parser.parse_region())
        if (attributes := parser.parse_optional_attr_dict_with_keyword()) is not None:
            op.attributes.update(attributes.data)
        return op


class IndexSwitchOp(StandIn, scf.IndexSwitchOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        selector = parse_value(parser, IndexType())
        attributes = parser.parse_optional_attr_dict()
        types: Sequence[Attribute] = []
        if parser.parse_optional_punctuation("->"):
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        values: list[int] = []
        regions: list[Region] = []
        while parser.parse_optional_keyword("case"):
            values.append(parser.parse_integer())
            regions.append(parse_body(parser, scf.YieldOp))
        parser.parse_keyword("default")
        default = parse_body(parser, scf.YieldOp)
        cases = DenseArrayBase.from_list(i64, values)
        return cls(selector, cases, default, regions, types, attributes)


@stand_in_definition
class ParallelOp(StandIn, scf.ParallelOp):
    """A parallel loop that may compare its bounds as unsigned numbers, as in IREE."""

    unsigned_cmp = opt_prop_def(UnitAttr, prop_name="unsignedCmp")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        unsigned = parse_flag(parser, "unsigned")
        parens = parser.Delimiter.PAREN
        variables = parse_induction_variables(parser)
        bounds: list[list[SSAValue]] = []
        for word in ("=", "to", "step"):
            parser.parse_characters(word)
            bounds.append(parse_indices(parser, parens))
        names = []
        if parser.parse_optional_keyword("init"):
            names = parser.parse_op_args_list()
        initial = parser.resolve_operands(names, parse_arrow_types(parser), parser.pos)
        lower, upper, steps = bounds
        op = cls(lower, upper, steps, parse_body(parser, scf.ReduceOp, variables), initial)
        op.unsigned_cmp = unsigned
        add_attributes(op, parser.parse_optional_attr_dict())
        return op

    def print(self, printer: Printer) -> None:
        # MLIR 22 refuses this keyword, but would drop the property from generic form in silence.
        printer.print_string(" " if self.unsigned_cmp is None else " unsigned ")
        printer.print_operands(self.body.block.args)
        clauses = {"=": self.lowerBound, "to": self.upperBound, "step": self.step}
        for word, values in (clauses | {"init": self.initVals} if self.res else clauses).items():
            printer.print_string(f" {word} ")
            printer.print_operands(values)
        if self.res:
            with printer.delimited(" -> (", ")"):
                printer.print_list(self.result_types, printer.print_attribute)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)
        printer.print_op_attributes(self.attributes)


STAND_INS = (ExecuteRegionOp, ForOp, IfOp, IndexSwitchOp, ParallelOp, WhileOp)
