"""The kinds of type that SPIR-V ops take, as IRDL constraints."""

from collections.abc import Callable, Mapping
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from typing import Self

from typing_extensions import TypeVar
from xdsl.dialects.builtin import AnyFloat, IntegerType, VectorType, i1
from xdsl.ir import Attribute
from xdsl.irdl import AttrConstraint, InferenceContext, IntConstraint, VerificationContext
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.spirv.types import MatrixType, PointerType, scalar_of


def require(holds: bool, problem: str) -> None:
    if not holds:
        raise VerifyException(problem)


@dataclass(frozen=True)
class _WithoutTypeVariables(AttrConstraint):
    def mapping_type_vars(
        self, type_var_mapping: Mapping[TypeVar, AttrConstraint | IntConstraint]
    ) -> Self:
        return self


@dataclass(frozen=True)
class Kind(_WithoutTypeVariables):
    """The types for which `holds` is true."""

    description: str
    holds: Callable[[Attribute], bool]

    def verify(self, attr: Attribute, constraint_context: VerificationContext) -> None:
        if not self.holds(attr):
            raise VerifyException(f"expected {self.description}, but got {attr}")


@dataclass(frozen=True)
class Derived(_WithoutTypeVariables):
    """A function of the type that an earlier operand bound to `T`. The syntax may leave it out."""

    derive: Callable[[Attribute], Attribute]

    def verify(self, attr: Attribute, constraint_context: VerificationContext) -> None:
        source = constraint_context.get_variable("T")
        if source is not None and attr != self.derive(source):
            raise VerifyException(f"expected {self.derive(source)}, but got {attr}")

    def can_infer(self, var_constraint_names: AbstractSet[str]) -> bool:
        return "T" in var_constraint_names

    def infer(self, context: InferenceContext) -> Attribute:
        source = context.get_variable("T")
        assert source is not None
        return self.derive(source)


def _is_vector(type: Attribute) -> bool:
    return (
        isa(type, VectorType)
        and type.get_shape() in ((2,), (3,), (4,), (8,), (16,))
        and not type.get_num_scalable_dims()
    )


def _vectors(kind: Kind) -> Kind:
    return Kind(
        f"a vector of 2, 3, 4, 8 or 16 components, each {kind.description}",
        lambda type: _is_vector(type) and kind.holds(scalar_of(type)),
    )


def _or_vectors(kind: Kind) -> Kind:
    vectors = _vectors(kind)
    return Kind(
        f"{kind.description} or a vector of 2, 3, 4, 8 or 16 of them",
        lambda type: kind.holds(type) or vectors.holds(type),
    )


BOOL = Kind("a bool", lambda type: type == i1)
INT = Kind(
    "an integer of 8, 16, 32 or 64 bits",
    lambda type: isa(type, IntegerType) and type.bitwidth in (8, 16, 32, 64),
)
WORD = Kind("a 32-bit integer", lambda type: isa(type, IntegerType) and type.bitwidth == 32)
FLOAT = Kind(
    "a float of 16, 32 or 64 bits",
    lambda type: isinstance(type, AnyFloat) and type.bitwidth in (16, 32, 64),
)
NUMBER = Kind("a number", lambda type: INT.holds(type) or FLOAT.holds(type))
SCALAR = Kind("a number or a bool", lambda type: NUMBER.holds(type) or BOOL.holds(type))
BOOLS, INTS, FLOATS, NUMBERS, SCALARS = map(_or_vectors, (BOOL, INT, FLOAT, NUMBER, SCALAR))
BOOL_VECTOR, FLOAT_VECTOR, VECTOR = map(_vectors, (BOOL, FLOAT, SCALAR))
MATRIX = Kind("a matrix", lambda type: isinstance(type, MatrixType))


def pointer_to(kind: Kind) -> Kind:
    return Kind(
        f"a pointer to {kind.description}",
        lambda type: isinstance(type, PointerType) and kind.holds(type.pointee),
    )


def pointee_of(type: Attribute) -> Attribute:
    return type.pointee if isinstance(type, PointerType) else type
