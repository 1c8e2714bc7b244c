"""Address spaces, and the attributes that map the loops of scf.forall to processors."""

from collections.abc import Sequence
from enum import auto
from typing import Self, cast

from xdsl.dialects import gpu
from xdsl.dialects.builtin import IntegerAttr
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Attribute, Data, ParametrizedAttribute, SpacedOpaqueSyntaxAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.hints import isa
from xdsl.utils.str_enum import StrEnum

from pcf_xdsl.support.syntax import KeywordAttr


class AddressSpace(StrEnum):
    """The memory that a buffer on a GPU is in.

    Example:
        >>> print(AddressSpaceAttr(AddressSpace("workgroup")))
        #gpu.address_space<workgroup>
    """

    GLOBAL = auto()
    WORKGROUP = auto()
    PRIVATE = auto()
    CONSTANT = auto()


class BarrierScope(StrEnum):
    SUBGROUP = auto()
    WORKGROUP = auto()
    CLUSTER = auto()


class MappingId(StrEnum):
    """The axis of a GPU's grid that a dimension of an `scf.forall` is mapped to.

    Example:
        >>> print(ThreadMappingAttr(MappingId("x")))
        #gpu.thread<x>
    """

    X = auto()
    Y = auto()
    Z = auto()
    LINEAR_DIM_0 = auto()
    LINEAR_DIM_1 = auto()
    LINEAR_DIM_2 = auto()
    LINEAR_DIM_3 = auto()
    LINEAR_DIM_4 = auto()
    LINEAR_DIM_5 = auto()
    LINEAR_DIM_6 = auto()
    LINEAR_DIM_7 = auto()
    LINEAR_DIM_8 = auto()
    LINEAR_DIM_9 = auto()


@irdl_attr_definition
class AddressSpaceAttr(KeywordAttr[AddressSpace]):
    """The memory space of a memref on a GPU: global, workgroup or private.

    Example:
        ```mlir
        #gpu.address_space<global>
        ```
    """

    name = "gpu.address_space"
    KEYWORDS = AddressSpace


WORKGROUP_SPACE = AddressSpaceAttr(AddressSpace.WORKGROUP)


def named_space(space: Attribute) -> Attribute:
    """A memref's memory space. MLIR's GPU pipelines also write workgroup memory as 3."""
    return WORKGROUP_SPACE if isa(space, IntegerAttr) and space.value.data == 3 else space


@irdl_attr_definition
class MemorySpaceMappingAttr(KeywordAttr[AddressSpace]):
    name = "gpu.memory_space"
    KEYWORDS = AddressSpace


@irdl_attr_definition
class BarrierScopeAttr(KeywordAttr[BarrierScope]):
    name = "gpu.barrier_scope"
    KEYWORDS = BarrierScope


class MappingAttr(KeywordAttr[MappingId]):
    """Maps one loop to a dimension of some kind of processor.

    Example:
        ```mlir
        #gpu.warp<x>
        ```
    """

    KEYWORDS = MappingId

    @property
    def is_linear(self) -> bool:
        return self.data.startswith("linear")

    @property
    def dimension(self) -> int:
        """0 for `x` and `linear_dim_0`, which vary fastest; 1 for `y` and `linear_dim_1`; ..."""
        return int(self.data[-1]) if self.is_linear else "xyz".index(self.data)


@irdl_attr_definition
class BlockMappingAttr(MappingAttr):
    """Maps a dimension of an `scf.forall` to the blocks of a grid.

    Example:
        ```mlir
        #gpu.block<x>
        ```
    """

    name = "gpu.block"


@irdl_attr_definition
class WarpgroupMappingAttr(MappingAttr):
    """Maps a dimension of an `scf.forall` to the groups of warps of a block.

    Example:
        ```mlir
        #gpu.warpgroup<z>
        ```
    """

    name = "gpu.warpgroup"


@irdl_attr_definition
class WarpMappingAttr(MappingAttr):
    """Maps a dimension of an `scf.forall` to the warps of a block.

    Example:
        ```mlir
        #gpu.warp<x>
        ```
    """

    name = "gpu.warp"


@irdl_attr_definition
class ThreadMappingAttr(MappingAttr):
    """Maps a dimension of an `scf.forall` to the threads of a block.

    Example:
        ```mlir
        #gpu.thread<x>
        ```
    """

    name = "gpu.thread"


@irdl_attr_definition
class LaneMappingAttr(MappingAttr):
    """Maps a dimension of an `scf.forall` to the lanes of a subgroup.

    Example:
        ```mlir
        #gpu.lane<linear_dim_0>
        ```
    """

    name = "gpu.lane"


@irdl_attr_definition
class MappingMaskAttr(Data[int]):
    """One bit for each processor that takes part in a mapped loop.

    Example:
        ```mlir
        #gpu.mask<15>
        ```
    """

    name = "gpu.mask"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int:
        with parser.in_angle_brackets():
            mask = parser.parse_integer(allow_boolean=False, allow_negative=False)
            if mask >= 2**64:
                parser.raise_error("a mask has at most 64 bits")
            return mask

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class RespelledDimensionAttr(EnumAttribute[gpu.DimensionEnum], SpacedOpaqueSyntaxAttribute):
    """A dimension that was written `#gpu.dim<x>`, as IREE does, until its op has noted that."""

    name = "gpu.dim"


class DimensionReader(ParametrizedAttribute):
    """Reads both spellings of a dimension. It is never instantiated."""

    name = "gpu.dim"

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        if not parser.parse_optional_punctuation("<"):
            return [gpu.DimensionAttr(gpu.DimensionAttr.parse_parameter(parser))]
        dimension = gpu.DimensionAttr.parse_parameter(parser)
        parser.parse_punctuation(">")
        return [RespelledDimensionAttr(dimension)]

    @classmethod
    def new(cls, params: Sequence[Attribute]) -> Self:
        return cast(Self, params[0])
