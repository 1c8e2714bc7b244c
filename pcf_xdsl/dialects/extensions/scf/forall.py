"""scf.forall and its terminator."""

from __future__ import annotations

from collections.abc import Sequence
from collections.abc import Set as AbstractSet
from typing import Self, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    TensorType,
    UnregisteredOp,
    i64,
)
from xdsl.dialects.utils import print_assignment
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    lazy_traits_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    EffectInstance,
    HasParent,
    IsTerminator,
    MemoryEffect,
    NoTerminator,
    RecursiveMemoryEffect,
    SingleBlockImplicitTerminator,
)
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.support.mixed import (
    Mixed,
    merge_mixed,
    parse_mixed,
    print_mixed,
    split_mixed,
    verify_mixed,
)
from pcf_xdsl.support.syntax import (
    add_attributes,
    parse_body,
    parse_carried,
    parse_induction_variables,
)

_PARENS = Parser.Delimiter.PAREN
_INSERT_SLICE = "tensor.parallel_insert_slice"


class CombiningEffect(MemoryEffect):
    """Slice insertions only define the loop's results; what other ops do is unknown."""

    @classmethod
    def get_effects(cls, op: Operation) -> AbstractSet[EffectInstance] | None:
        only_slices = all(child.name == _INSERT_SLICE for child in op.regions[0].ops)
        return frozenset() if only_slices else None


@irdl_op_definition
class InParallelOp(IRDLOperation):
    """Ends an iteration of `scf.forall`, and says what it adds to the shared outputs.

    Example:
        ```mlir
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %x into %out[%i] [1] [1]
              : tensor<1xf32> into tensor<4xf32>
        }
        ```
    """

    name = "scf.forall.in_parallel"

    region = region_def("single_block")

    traits = lazy_traits_def(
        lambda: (IsTerminator(), NoTerminator(), HasParent(ForallOp), CombiningEffect())
    )

    def __init__(self, ops: Sequence[Operation] = ()):
        super().__init__(regions=[Region(Block(ops))])

    def verify_(self) -> None:
        if self.region.block.args:
            raise VerifyException("the region takes no arguments")
        loop = self.parent_op()
        # The loop is verified after its body, so it may lack its bounds.
        if not isinstance(loop, ForallOp) or not isinstance(
            loop.properties.get("staticUpperBound"), DenseArrayBase
        ):
            return
        for op in self.region.ops:
            if isinstance(op, UnregisteredOp):
                continue
            if op.name != _INSERT_SLICE:
                raise VerifyException(f"expected only '{_INSERT_SLICE}' ops, not '{op.name}'")
            if not any(dest in loop.shared_out_arguments for dest in op.operands[1:2]):
                raise VerifyException(f"'{op.name}' may only insert into a shared output")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        region = parser.parse_region(())
        return cls.create(regions=[region], attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_region(self.region, print_empty_block=False)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class ForallOp(IRDLOperation):
    """A loop nest whose iterations may run in any order, or at once.

    The body's arguments are the induction variables and then the shared outputs. It ends with
    an `InParallelOp`.

    Example:
        ```mlir
        scf.forall (%i) in (4) {
          memref.store %x, %buffer[%i] : memref<4xf32>
        }
        ```
    """

    name = "scf.forall"

    dynamic_lower_bounds = var_operand_def(IndexType)
    dynamic_upper_bounds = var_operand_def(IndexType)
    dynamic_steps = var_operand_def(IndexType)
    shared_outs = var_operand_def(TensorType)

    static_lower_bounds = prop_def(DenseArrayBase.constr(i64), prop_name="staticLowerBound")
    static_upper_bounds = prop_def(DenseArrayBase.constr(i64), prop_name="staticUpperBound")
    static_steps = prop_def(DenseArrayBase.constr(i64), prop_name="staticStep")
    mapping = opt_prop_def(ArrayAttr[Attribute])

    res = var_result_def(TensorType)
    body = region_def("single_block")

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(SingleBlockImplicitTerminator(InParallelOp), RecursiveMemoryEffect())

    def __init__(
        self,
        lower_bounds: Sequence[Mixed],
        upper_bounds: Sequence[Mixed],
        steps: Sequence[Mixed],
        body: Region | Block,
        shared_outs: Sequence[SSAValue] = (),
        mapping: ArrayAttr[Attribute] | Sequence[Attribute] | None = None,
    ):
        static, dynamic = zip(*map(split_mixed, (lower_bounds, upper_bounds, steps)), strict=True)
        super().__init__(
            operands=[*dynamic, shared_outs],
            result_types=[[value.type for value in shared_outs]],
            properties={
                "mapping": None if mapping is None else ArrayAttr(mapping),
                "staticLowerBound": static[0],
                "staticUpperBound": static[1],
                "staticStep": static[2],
            },
            regions=[body if isinstance(body, Region) else Region(body)],
        )

    @property
    def rank(self) -> int:
        return len(self.static_upper_bounds)

    @property
    def mixed_lower_bounds(self) -> list[Mixed]:
        return merge_mixed(self.static_lower_bounds, self.dynamic_lower_bounds)

    @property
    def mixed_upper_bounds(self) -> list[Mixed]:
        return merge_mixed(self.static_upper_bounds, self.dynamic_upper_bounds)

    @property
    def mixed_steps(self) -> list[Mixed]:
        return merge_mixed(self.static_steps, self.dynamic_steps)

    @property
    def induction_variables(self) -> tuple[BlockArgument, ...]:
        return self.body.block.args[: self.rank]

    @property
    def shared_out_arguments(self) -> tuple[BlockArgument, ...]:
        return self.body.block.args[self.rank :]

    @property
    def terminator(self) -> InParallelOp:
        return cast(InParallelOp, self.body.block.last_op)

    @property
    def is_normalized(self) -> bool:
        """Whether every loop starts at a literal 0 and steps by a literal 1."""
        return self.mixed_lower_bounds == [0] * self.rank and self.mixed_steps == [1] * self.rank

    def verify_(self) -> None:
        verify_mixed(self.static_lower_bounds, self.dynamic_lower_bounds, "lower bounds")
        verify_mixed(self.static_upper_bounds, self.dynamic_upper_bounds, "upper bounds")
        verify_mixed(self.static_steps, self.dynamic_steps, "steps")
        if not len(self.static_lower_bounds) == len(self.static_steps) == self.rank:
            raise VerifyException("expected as many lower bounds and steps as upper bounds")
        if any(isinstance(step, int) and step <= 0 for step in self.mixed_steps):
            raise VerifyException("a constant step must be positive")
        if self.res.types != self.shared_outs.types:
            raise VerifyException("expected one result of the same type for each shared output")
        if self.body.block.arg_types != (IndexType(),) * self.rank + self.shared_outs.types:
            raise VerifyException(
                f"expected the body to take {self.rank} index arguments and then the shared outputs"
            )
        self._verify_mapping()

    def _verify_mapping(self) -> None:
        if not self.mapping:
            return
        # A mask picks the processors that take part; it maps no loop.
        loops = [entry for entry in self.mapping if entry.name != "gpu.mask"]
        if len(self.mapping) - len(loops) > 1:
            raise VerifyException("the mapping may have only one mask")
        if len(loops) != self.rank:
            raise VerifyException(f"the mapping has {len(loops)} entries for {self.rank} loops")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variables = parse_induction_variables(parser)

        def parse_bounds() -> list[Mixed]:
            start = parser.pos
            values = parse_mixed(parser, _PARENS)
            if len(values) != len(variables):
                parser.raise_error("expected one entry for each induction variable", start)
            return values

        if parser.parse_optional_keyword("in"):
            lower, upper, steps = [0] * len(variables), parse_bounds(), [1] * len(variables)
        else:
            parser.parse_punctuation("=", " or 'in'")
            lower = parse_bounds()
            parser.parse_keyword("to")
            upper = parse_bounds()
            parser.parse_keyword("step")
            steps = parse_bounds()
        arguments, shared_outs = parse_carried(parser, "shared_outs")
        body = parse_body(parser, InParallelOp, [*variables, *arguments])
        op = cls(lower, upper, steps, body, shared_outs)
        add_attributes(op, parser.parse_optional_attr_dict())
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operands(self.induction_variables)
        if self.is_normalized:
            clauses = {"in": self.mixed_upper_bounds}
        else:
            clauses = {
                "=": self.mixed_lower_bounds,
                "to": self.mixed_upper_bounds,
                "step": self.mixed_steps,
            }
        for word, values in clauses.items():
            printer.print_string(f" {word} ")
            print_mixed(printer, values, _PARENS)
        if self.shared_outs:
            with printer.delimited(" shared_outs(", ")"):
                pairs = zip(self.shared_out_arguments, self.shared_outs, strict=False)
                printer.print_list(pairs, lambda pair: print_assignment(printer, *pair))
            with printer.delimited(" -> (", ")"):
                printer.print_list(self.result_types, printer.print_attribute)
        last = self.body.block.last_op
        is_implied = isinstance(last, InParallelOp) and not (last.region.ops or last.attributes)
        printer.print_string(" ")
        printer.print_region(
            self.body,
            print_entry_block_args=False,
            print_block_terminators=bool(self.shared_outs) or not is_implied,
        )
        mapping = {} if self.mapping is None else {"mapping": self.mapping}
        printer.print_op_attributes(mapping | self.attributes)
