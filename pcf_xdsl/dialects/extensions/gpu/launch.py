"""The custom form of gpu.launch, which both peers read; their generic forms differ."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import gpu
from xdsl.dialects.builtin import (
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    IntegerType,
    SymbolRefAttr,
    i32,
    i64,
)
from xdsl.dialects.utils import parse_assignment, print_assignment
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.irdl import opt_prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions._stand_in import StandIn, stand_in_definition
from pcf_xdsl.dialects.extensions.gpu.host import parse_async
from pcf_xdsl.support.syntax import add_attributes, parse_induction_variables, parse_value

WORKGROUP_BUFFERS = "workgroup_attributions"
_SEGMENTS = "operandSegmentSizes"


def _parse_level(
    parser: Parser,
) -> tuple[list[Parser.Argument], list[Parser.Argument], list[SSAValue]]:
    """`(%x, %y, %z) in (%nx = %a, %ny = %b, %nz = %c)`: the ids, the counts and their values."""
    start = parser.pos
    ids = parse_induction_variables(parser)
    parser.parse_keyword("in")
    pairs = parser.parse_comma_separated_list(
        parser.Delimiter.PAREN, lambda: parse_assignment(parser)
    )
    if len(ids) != 3 or len(pairs) != 3:
        parser.raise_error("expected three ids and three sizes", start)
    counts = [name.resolve(IndexType()) for name, _ in pairs]
    return ids, counts, [parser.resolve_operand(size, IndexType()) for _, size in pairs]


def parse_buffers(parser: Parser, keyword: str) -> list[Parser.Argument]:
    """Nothing, or `keyword(%buffer : type, ...)`."""

    def parse_buffer() -> Parser.Argument:
        buffer = parser.parse_argument()
        buffer.location = parser.parse_optional_location()
        return buffer

    if not parser.parse_optional_keyword(keyword):
        return []
    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_buffer)


def print_buffers(printer: Printer, op: Operation, buffers: Sequence[BlockArgument]) -> None:
    """The workgroup buffers of `op`, which come first, and then its private ones."""
    stated = op.attributes.get(WORKGROUP_BUFFERS)
    count = stated.value.data if isa(stated, IntegerAttr) else 0
    for keyword, group in ("workgroup", buffers[:count]), ("private", buffers[count:]):
        if group:
            with printer.delimited(f" {keyword}(", ")"):
                printer.print_list(group, printer.print_block_argument)


@stand_in_definition
class LaunchOp(StandIn, gpu.LaunchOp):
    """The body takes block ids, thread ids, their counts, cluster ids and counts, and buffers."""

    module = opt_prop_def(SymbolRefAttr)
    function = opt_prop_def(SymbolRefAttr)

    @property
    def cluster_sizes(self) -> list[SSAValue]:
        sizes = (self.clusterSizeX, self.clusterSizeY, self.clusterSizeZ)
        return [size for size in sizes if size is not None]

    @property
    def num_indices(self) -> int:
        return 18 if self.cluster_sizes else 12

    def keeps_custom_form(self) -> bool:
        return True

    def fits_stock(self) -> bool:
        entries = [region.first_block for region in self.regions]
        return super().fits_stock() and all(not entry or len(entry.args) <= 12 for entry in entries)

    def as_parsed(self) -> Operation:
        segments = self.properties.get(_SEGMENTS)
        if not isa(segments, DenseArrayBase[IntegerType]) or segments.get_values()[11:] != (0,):
            return super().as_parsed()
        # IREE's generic form: one more operand group, and the buffer count as a property.
        self.properties[_SEGMENTS] = DenseArrayBase.from_list(i32, segments.get_values()[:11])
        if WORKGROUP_BUFFERS in self.properties:
            self.attributes[WORKGROUP_BUFFERS] = self.properties.pop(WORKGROUP_BUFFERS)
        return self

    def verify_(self) -> None:
        if len(self.cluster_sizes) not in (0, 3):
            raise VerifyException("expected three cluster sizes or none")
        entry = self.body.first_block
        indices = (IndexType(),) * self.num_indices
        if entry is None or entry.arg_types[: len(indices)] != indices:
            raise VerifyException(f"expected the body to take {len(indices)} index arguments")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        token, dependencies = parse_async(parser)
        cluster_ids, cluster_counts, clusters = (
            _parse_level(parser) if parser.parse_optional_keyword("clusters") else ([], [], [])
        )
        parser.parse_keyword("blocks")
        block_ids, block_counts, blocks = _parse_level(parser)
        parser.parse_keyword("threads")
        thread_ids, thread_counts, threads = _parse_level(parser)
        has_memory = parser.parse_optional_keyword("dynamic_shared_memory_size")
        memory = parse_value(parser, i32) if has_memory else None
        names: dict[str, Attribute] = {}
        for keyword in ("module", "function"):
            if parser.parse_optional_keyword(keyword):
                with parser.in_parens():
                    names[keyword] = SymbolRefAttr(parser.parse_symbol_name())
        workgroup = parse_buffers(parser, "workgroup")
        private = parse_buffers(parser, "private")
        indices = block_ids + thread_ids + block_counts + thread_counts
        body = parser.parse_region(indices + cluster_ids + cluster_counts + workgroup + private)
        op = cls(body, blocks, threads, clusters, bool(token), dependencies, memory)
        op.attributes[WORKGROUP_BUFFERS] = IntegerAttr(len(workgroup), i64)
        add_attributes(op, names | parser.parse_optional_attr_dict())
        return op

    def print(self, printer: Printer) -> None:
        arguments = self.body.blocks[0].args

        def print_level(keyword: str, ids: int, counts: int, sizes: Sequence[SSAValue]) -> None:
            printer.print_string(f" {keyword}")
            printer.print_operands(arguments[ids : ids + 3])
            with printer.delimited(" in (", ")"):
                pairs = zip(arguments[counts:], sizes, strict=False)
                printer.print_list(pairs, lambda pair: print_assignment(printer, *pair))

        if self.asyncToken is not None:
            printer.print_string(" async")
        if self.asyncDependencies:
            with printer.delimited(" [", "]"):
                printer.print_list(self.asyncDependencies, printer.print_operand)
        if self.cluster_sizes:
            print_level("clusters", 12, 15, self.cluster_sizes)
        print_level("blocks", 0, 6, (self.gridSizeX, self.gridSizeY, self.gridSizeZ))
        print_level("threads", 3, 9, (self.blockSizeX, self.blockSizeY, self.blockSizeZ))
        if self.dynamicSharedMemorySize is not None:
            printer.print_string(" dynamic_shared_memory_size ")
            printer.print_operand(self.dynamicSharedMemorySize)
        for keyword, name in (("module", self.module), ("function", self.function)):
            if name is not None:
                printer.print_string(f" {keyword}({name})")
        print_buffers(printer, self, arguments[self.num_indices :])
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)
        printer.print_op_attributes(self.attributes, reserved_attr_names=[WORKGROUP_BUFFERS])


@stand_in_definition
class TerminatorOp(StandIn, gpu.TerminatorOp):
    assembly_format = "attr-dict"


STAND_INS = (LaunchOp, TerminatorOp)
