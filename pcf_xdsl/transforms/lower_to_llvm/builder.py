"""The builder that rules write with."""

from collections.abc import Sequence

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Attribute, SSAValue

from pcf_xdsl.builders.llvm import FunctionBuilder
from pcf_xdsl.transforms.lower_to_llvm.target import current_target


class Builder(FunctionBuilder):
    """Builds one function for the target that is being lowered to."""

    def __init__(self, arg_types: Sequence[Attribute], location: LocationAttr) -> None:
        super().__init__(arg_types, location, current_target().index_type)
        self.heap_slots: list[SSAValue] = []
        """Stack cells that hold null, or heap memory to free when the function returns."""
