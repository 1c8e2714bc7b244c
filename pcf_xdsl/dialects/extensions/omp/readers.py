"""Stand-ins that read MLIR's syntax for xDSL's omp ops; they print in generic form."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Self

from xdsl.dialects import omp
from xdsl.dialects.builtin import DenseArrayBase, UnitAttr, i32
from xdsl.ir import Operation
from xdsl.irdl import OpDef, OptPropertyDef, RegionDef, base
from xdsl.parser import Parser

from pcf_xdsl.dialects.extensions._stand_in import StandIn, reader
from pcf_xdsl.dialects.extensions.omp import clauses
from pcf_xdsl.dialects.extensions.omp.clauses import Clause, Clauses
from pcf_xdsl.support.syntax import add_attributes

_NEWER_PROPERTIES = {"private_needs_barrier", "tile_sizes"}


class _WithClauses(StandIn):
    """An op that is written `clauses... region attr-dict`."""

    CLAUSES: ClassVar[Mapping[str, Clause]] = {}
    """Clauses that may come in any order."""
    LAST_CLAUSES: ClassVar[Mapping[str, Clause]] = {}
    """Clauses that bind block arguments, which follow the others in this order."""

    def fits_stock(self) -> bool:
        lacked = _NEWER_PROPERTIES - self.stock().get_irdl_definition().properties.keys()
        return lacked.isdisjoint(self.properties)

    @classmethod
    def parse_head(cls, found: Clauses) -> None:
        """Read what precedes the clauses."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        found = Clauses(parser)
        cls.parse_head(found)
        seen = set[str]()
        while keyword := parser.parse_optional_keyword_in(cls.CLAUSES):
            if keyword in seen:
                parser.raise_error(f"the `{keyword}` clause may appear only once")
            seen.add(keyword)
            cls.CLAUSES[keyword](found)
        for keyword, clause in cls.LAST_CLAUSES.items():
            if parser.parse_optional_keyword(keyword):
                clause(found)

        definition = cls.get_irdl_definition()
        regions = [parser.parse_region(found.arguments or None) for _ in definition.regions]
        groups = [found.operands.get(name, []) for name, _ in definition.operands]
        if "operandSegmentSizes" in definition.properties:
            sizes = DenseArrayBase.from_list(i32, [len(group) for group in groups])
            found.properties["operandSegmentSizes"] = sizes
        op = cls.create(
            operands=[operand for group in groups for operand in group],
            properties=dict(sorted(found.properties.items())),
            regions=regions,
        )
        add_attributes(op, parser.parse_optional_attr_dict())
        return op


_PRIVATE_AND_REDUCTION = {"private": clauses.private, "reduction": clauses.reduction}


class ParallelOp(_WithClauses, omp.ParallelOp):
    CLAUSES: ClassVar = {
        "allocate": clauses.allocate("allocators_vars"),
        "if": clauses.condition,
        "num_threads": clauses.operand("num_threads"),
        "proc_bind": clauses.proc_bind,
    }
    LAST_CLAUSES = _PRIVATE_AND_REDUCTION


class WsLoopOp(_WithClauses, omp.WsLoopOp):
    CLAUSES: ClassVar = {
        "allocate": clauses.allocate("allocator_vars"),
        "linear": clauses.linear,
        "nowait": clauses.flag("nowait"),
        "order": clauses.order,
        "ordered": clauses.integer("ordered"),
        "schedule": clauses.schedule,
    }
    LAST_CLAUSES = _PRIVATE_AND_REDUCTION


class SimdOp(_WithClauses, omp.SimdOp):
    CLAUSES: ClassVar = {
        "aligned": clauses.aligned,
        "if": clauses.condition,
        "linear": clauses.linear,
        "nontemporal": clauses.operands("nontemporal_vars"),
        "order": clauses.order,
        "safelen": clauses.integer("safelen"),
        "simdlen": clauses.integer("simdlen"),
    }
    LAST_CLAUSES = _PRIVATE_AND_REDUCTION


class LoopNestOp(_WithClauses, omp.LoopNestOp):
    """May have tiles, and branches in its body."""

    CLAUSES: ClassVar = {"collapse": clauses.integer("collapse_num_loops"), "tiles": clauses.tiles}

    def fits_stock(self) -> bool:
        return super().fits_stock() and all(len(body.blocks) <= 1 for body in self.regions)

    @classmethod
    def get_irdl_definition(cls) -> OpDef:
        stock = omp.LoopNestOp.get_irdl_definition()
        tile_sizes = OptPropertyDef(base(DenseArrayBase))
        return replace(
            stock,
            regions=[("body", RegionDef())],
            properties=stock.properties | {"tile_sizes": tile_sizes},
        )

    def verify_(self) -> None:
        self.get_irdl_definition().verify(self)

    @classmethod
    def parse_head(cls, found: Clauses) -> None:
        """`(%i, ...) : type = (%lb, ...) to (%ub, ...) inclusive? step (%step, ...)`"""
        parser = found.parser
        with parser.in_parens():
            variables = found.each(lambda: parser.parse_argument(expect_type=False))
        (type,) = found.types(1)
        found.arguments = [variable.resolve(type) for variable in variables]

        def bounds(name: str) -> None:
            with parser.in_parens():
                values = found.each(parser.parse_unresolved_operand)
                if len(values) != len(variables):
                    parser.raise_error(f"expected {len(variables)} values, one per loop")
            for value in values:
                found.add(name, value, type)

        parser.parse_punctuation("=")
        bounds("lowerBound")
        parser.parse_keyword("to")
        bounds("upperBound")
        if parser.parse_optional_keyword("inclusive"):
            found.properties["loop_inclusive"] = UnitAttr()
        parser.parse_keyword("step")
        bounds("step")


class SingleOp(_WithClauses, omp.SingleOp):
    CLAUSES: ClassVar = {
        "allocate": clauses.allocate("allocator_vars"),
        "copyprivate": clauses.copyprivate,
        "nowait": clauses.flag("nowait"),
    }
    LAST_CLAUSES: ClassVar = {"private": clauses.private}


class MaskedOp(_WithClauses, omp.MaskedOp):
    CLAUSES: ClassVar = {"filter": clauses.operand("filtered_thread_id")}


class MasterOp(_WithClauses, omp.MasterOp):
    pass


class BarrierOp(_WithClauses, omp.BarrierOp):
    pass


class TerminatorOp(_WithClauses, omp.TerminatorOp):
    pass


class DeclareReductionOp(StandIn, omp.DeclareReductionOp):
    def as_parsed(self) -> Operation:
        # xDSL reads this one as an attribute in the custom form, and MLIR takes it as either.
        if (type := self.properties.pop("byref_element_type", None)) is not None:
            self.attributes["byref_element_type"] = type
        return super().as_parsed()


READERS = [reader(stand_in) for stand_in in (*_WithClauses.__subclasses__(), DeclareReductionOp)]
