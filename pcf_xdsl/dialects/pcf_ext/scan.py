"""`pcf_ext.scan`: a prefix computation as one op, and the call that builds it."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Self

from xdsl.builder import ImplicitBuilder
from xdsl.dialects.builtin import (
    I64,
    AnyFloat,
    ArrayAttr,
    ComplexType,
    IndexType,
    IntegerAttr,
    IntegerType,
    UnitAttr,
    VectorType,
    i64,
)
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    RangeOf,
    RangeVarConstraint,
    SameVariadicOperandSize,
    irdl_op_definition,
    lazy_traits_def,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsTerminator, Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.pcf import Nesting, ParallelOp, ScopeAttr, SequentialAttr, nesting
from pcf_xdsl.dialects.pcf.types import parse_scope
from pcf_xdsl.dialects.pcf_ext.barrier import BarrierOp
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import ancestors, walk

MAX_TILE = 2**24
"""The largest `tile`, which keeps a slip of the finger from asking for all memory."""

Values = Sequence[SSAValue | Operation]


def can_scan(type: Attribute) -> bool:
    """Whether values of this type fit in scratch memory, as those of a scan must."""
    if isa(type, VectorType[Attribute]):
        return type.get_num_dims() > 0 and not type.get_num_scalable_dims()
    return isinstance(type, IntegerType | IndexType | AnyFloat | ComplexType)


@irdl_op_definition
class ScanYieldOp(AbstractYieldOperation[Attribute]):
    """Ends each region of a `pcf_ext.scan`.

    Example:
        ```mlir
        pcf_ext.yield %sum : index
        ```
    """

    name = "pcf_ext.yield"

    traits = lazy_traits_def(lambda: (IsTerminator(), HasParent(ScanOp), Pure()))


@irdl_op_definition
class ScanOp(IRDLOperation):
    """Prefixes of `count` contributions, computed by the workers of a scope.

        prefix = starts
        for i in range(count):
            following = combiner(prefix, input(i))
            scan(i, prefix if exclusive else following)
            prefix = following
        totals = prefix

    Iterations may run in any order, and all have finished when the op has. The combiner must be
    associative and free of side effects, and `identities` must be its identity on both sides.

    Example:
        ```mlir
        %count = pcf_ext.scan exclusive scope(#pcf_ext.threads) count(%n) start(%c0) identity(%c0)
            : index input(%i: index) {
          %item = memref.load %items[%i] : memref<?xf32>
          %keep = arith.cmpf ogt, %item, %threshold : f32
          %flag = arith.select %keep, %c1, %c0 : index
          pcf_ext.yield %flag : index
        } combiner(%earlier: index, %later: index) {
          %sum = arith.addi %earlier, %later : index
          pcf_ext.yield %sum : index
        } scan(%i_1: index, %place: index) {
          %item_1 = memref.load %items[%i_1] : memref<?xf32>
          %keep_1 = arith.cmpf ogt, %item_1, %threshold : f32
          scf.if %keep_1 {
            memref.store %item_1, %kept[%place] : memref<?xf32>
          }
          pcf_ext.yield
        }
        ```
    """

    name = "pcf_ext.scan"

    TYPES: ClassVar = RangeVarConstraint("TYPES", RangeOf(AnyAttr()))

    count = operand_def(IndexType)
    starts = var_operand_def(TYPES)
    identities = var_operand_def(TYPES)
    totals = var_result_def(TYPES)

    scope = prop_def(ScopeAttr)
    exclusive = opt_prop_def(UnitAttr)
    tile = opt_prop_def(IntegerAttr[I64])
    """How many iterations the scratch memory holds, where the lowering is not to choose."""

    input = region_def("single_block")
    combiner = region_def("single_block")
    scan = region_def("single_block")

    irdl_options = (SameVariadicOperandSize(),)

    def __init__(
        self,
        scope: ScopeAttr,
        count: SSAValue | Operation,
        starts: Values,
        identities: Values,
        regions: Sequence[Region] | None = None,
        *,
        inclusive: bool = True,
        tile: int | None = None,
    ) -> None:
        """With no `regions`, each gets one empty block with the right arguments."""
        types = [SSAValue.get(start).type for start in starts]
        if regions is None:
            regions = [Region(Block(arg_types=inputs)) for _, inputs, _ in _signatures(types)]
        super().__init__(
            operands=[count, starts, identities],
            result_types=[types],
            properties={
                "scope": scope,
                "exclusive": None if inclusive else UnitAttr(),
                "tile": None if tile is None else IntegerAttr(tile, i64),
            },
            regions=regions,
        )

    @property
    def inclusive(self) -> bool:
        """Whether an iteration's prefix has its own contribution in it."""
        return self.exclusive is None

    def check_scope(self) -> None:
        """Raise if the workers that reach the op cannot run it."""
        scope = self.scope
        for inner in walk(self):
            if isinstance(inner, BarrierOp) and scope.same_workers(inner.scope):
                scoped = (op for op in ancestors(inner) if isinstance(op, ParallelOp | ScanOp))
                if next(op for op in scoped if scope.same_workers(op.scope)) is self:
                    problem = "is in a scan, whose iterations cannot wait for each other; remove it"
                    raise OpError(inner, problem)
        if scope.fixed_num_workers == 1 or nesting(self, scope) is Nesting.ALONE:
            return
        if not (scope.has_barrier and scope.can_allocate):
            missing = "shared memory" if scope.has_barrier else "barrier"
            raise OpError(
                self,
                f"cannot run on {scope}, which has no {missing}; use a scope that has a barrier "
                f"and shared memory, or {SequentialAttr()}",
            )

    def verify_(self) -> None:
        for type in self.result_types:
            if not can_scan(type):
                raise VerifyException(
                    f"'{self.name}' carries integers, floats, complex numbers and fixed-size "
                    f"vectors of rank 1 or more, not {type}"
                )
        if self.tile is not None and not 1 <= self.tile.value.data <= MAX_TILE:
            raise VerifyException(f"'{self.name}' needs a tile of 1 to {MAX_TILE} iterations")
        signatures = _signatures(self.result_types)
        for region, (name, inputs, outputs) in zip(self.regions, signatures, strict=True):
            if region.block.arg_types != inputs:
                raise VerifyException(
                    f"'{self.name}' needs its {name} region to take {ArrayAttr(inputs)}, "
                    f"not {ArrayAttr(region.block.arg_types)}"
                )
            last = region.block.last_op
            if not isinstance(last, ScanYieldOp) or tuple(last.operand_types) != outputs:
                raise VerifyException(
                    f"'{self.name}' needs its {name} region to end in a {ScanYieldOp.name} "
                    f"of {ArrayAttr(outputs)}"
                )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        inclusive = parser.parse_keyword_in(("inclusive", "exclusive")) == "inclusive"
        parser.parse_keyword("scope")
        with parser.in_parens():
            scope = parse_scope(parser)
        parser.parse_keyword("count")
        with parser.in_parens():
            count = parser.parse_unresolved_operand()
        tile = None
        if parser.parse_optional_keyword("tile"):
            with parser.in_parens():
                tile = parser.parse_integer(allow_boolean=False, allow_negative=False)
                if tile > MAX_TILE:
                    parser.raise_error(f"expected a tile of at most {MAX_TILE} iterations")
        starts, identities, position = (), (), parser.pos
        if parser.parse_optional_keyword("start"):
            unresolved_starts = parser.parse_op_args_list()
            parser.parse_keyword("identity")
            unresolved_identities = parser.parse_op_args_list()
            parser.parse_punctuation(":")
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
            starts = parser.resolve_operands(unresolved_starts, types, position)
            identities = parser.resolve_operands(unresolved_identities, types, position)
        regions: list[Region] = []
        for name, _, _ in _signatures(()):
            parser.parse_keyword(name)
            arguments = parser.parse_comma_separated_list(
                parser.Delimiter.PAREN, parser.parse_argument
            )
            regions.append(parser.parse_region(arguments))
        count = parser.resolve_operand(count, IndexType())
        op = cls(scope, count, starts, identities, regions, inclusive=inclusive, tile=tile)
        op.attributes = parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        def print_operands(keyword: str, values: Sequence[SSAValue]) -> None:
            printer.print_string(f" {keyword}")
            with printer.in_parens():
                printer.print_list(values, printer.print_operand)

        printer.print_string(" inclusive scope" if self.inclusive else " exclusive scope")
        with printer.in_parens():
            printer.print_attribute(self.scope)
        print_operands("count", [self.count])
        if self.tile is not None:
            printer.print_string(f" tile({self.tile.value.data})")
        if self.starts:
            print_operands("start", self.starts)
            print_operands("identity", self.identities)
            printer.print_string(" : ")
            printer.print_list(self.result_types, printer.print_attribute)
        for region, (name, _, _) in zip(self.regions, _signatures(()), strict=True):
            printer.print_string(f" {name}")
            with printer.in_parens():
                printer.print_list(region.block.args, printer.print_block_argument)
            printer.print_string(" ")
            printer.print_region(region, print_entry_block_args=False)
        printer.print_op_attributes(self.attributes)


def _signatures(
    types: Sequence[Attribute],
) -> Sequence[tuple[str, tuple[Attribute, ...], tuple[Attribute, ...]]]:
    """Each region's name, argument types and yielded types."""
    return (
        ("input", (IndexType(),), (*types,)),
        ("combiner", (*types, *types), (*types,)),
        ("scan", (IndexType(), *types), ()),
    )


def build_scan(
    scope: ScopeAttr,
    count: SSAValue | Operation,
    *,
    starts: Values,
    identities: Values,
    input: Callable[[SSAValue], Values],
    combiner: Callable[[Sequence[SSAValue], Sequence[SSAValue]], Values],
    scan: Callable[[SSAValue, Sequence[SSAValue]], object],
    inclusive: bool = True,
    tile: int | None = None,
) -> ScanOp:
    """Build a whole `pcf_ext.scan`. Each callback runs once, in an `ImplicitBuilder` of its region.

    Args:
        scope: The workers that share the iterations.
        count: The number of iterations.
        starts: The first value of each running total.
        identities: For each, the value that changes nothing when it is combined.
        input: `input(index)` returns the contributions of an iteration.
        combiner: `combiner(earlier, later)` returns the combined values.
        scan: `scan(index, prefixes)` uses the prefixes.
        inclusive: Whether an iteration's prefix includes its own contribution.
        tile: How many iterations a team takes at a time.

    Returns:
        The op, verified. Its results are the totals.

    Raises:
        VerifyException: The callbacks return the wrong number or types of values.

    Example:
        >>> from xdsl.dialects import arith, builtin
        >>> from xdsl.ir import Block
        >>> n, zero = Block(arg_types=[builtin.IndexType()] * 2).args
        >>> sum_of_indices = build_scan(
        ...     ThreadsAttr(), n, starts=[zero], identities=[zero], input=lambda i: [i],
        ...     combiner=lambda a, b: [arith.AddiOp(a[0], b[0])], scan=lambda i, prefixes: None,
        ... )
    """
    if len(starts) != len(identities):
        raise ValueError(f"{len(starts)} start values need as many identities")
    op = ScanOp(scope, count, starts, identities, inclusive=inclusive, tile=tile)
    with ImplicitBuilder(op.input) as (index,):
        ScanYieldOp(*input(index))
    with ImplicitBuilder(op.combiner) as values:
        ScanYieldOp(*combiner(values[: len(starts)], values[len(starts) :]))
    with ImplicitBuilder(op.scan) as (index, *prefixes):
        scan(index, prefixes)
        ScanYieldOp()
    op.verify_()
    return op
