"""The `llvm.intr.*` ops that xDSL lacks."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any, ClassVar, Self

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    I1,
    I32,
    AnyFloat,
    ArrayAttr,
    DenseArrayBase,
    IntegerAttr,
    IntegerType,
    StringAttr,
    VectorType,
    i1,
    i8,
    i32,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects.extensions.llvm.base import WidenedOp, booleans_like, element_type

_KINDS: Mapping[str, Any] = {
    "F": AnyFloat,
    "I": IntegerType,
    "J": IntegerType,
    "P": llvm.LLVMPointerType,
    "Q": llvm.LLVMPointerType,
    "T": Attribute,
}
_DERIVED: Mapping[str, Callable[[Attribute], Attribute]] = {
    "element": element_type,
    "mask": booleans_like,
    "checked": lambda type: llvm.LLVMStructType.from_type_list([type, booleans_like(type)]),
}
_FIXED = {"i1": i1, "i8": i8}


class IntrinsicOp(IRDLOperation):
    """A call of the LLVM intrinsic of the same name.

    `SIGNATURE` has a word for each operand, then for the result. A letter is one type wherever
    it appears, a scalar or a vector: F of floats, I and J of integers, P and Q of pointers, T of
    anything. `mask:F`, `element:F` and `checked:I` derive from it.
    """

    SIGNATURE: ClassVar[Sequence[str]]
    IMMEDIATE: ClassVar[str | None] = None
    """The property that LLVM takes as a last, constant argument."""

    def verify_(self) -> None:
        types = (*self.operand_types, *self.result_types)
        words = self.SIGNATURE
        if len(types) < len(words):  # The last operand is optional.
            words = (*words[:-2], words[-1])
        bound: dict[str, Attribute] = dict(_FIXED)
        for word, type in zip(words, types, strict=True):
            if word in _KINDS and isinstance(element_type(type), _KINDS[word]):
                bound.setdefault(word, type)
        for word, type in zip(words, types, strict=True):
            derive, _, letter = word.rpartition(":")
            expected = bound.get(letter)
            if derive and expected is not None:
                expected = _DERIVED[derive](expected)
            if type != expected:
                wanted = "" if expected is None else f", where it needs {expected}"
                raise VerifyException(f"'{self.name}' cannot have the type {type}{wanted}")


_Factory = Callable[[], type[IntrinsicOp]]


def _fastmath() -> Any:
    return prop_def(llvm.FastMathAttr, default_value=llvm.FastMathAttr(None))


def _family(
    names: str,
    signature: str,
    format: str | None = "`(` operands `)` attr-dict `:` functional-type(operands, results)",
    *,
    pure: bool = True,
    **properties: Any,
) -> dict[str, _Factory]:
    """An op class per name. MLIR prints those with no `format` in the generic form."""
    operands, _, result = (side.split() for side in signature.partition("->"))
    fields: dict[str, Any] = {
        **{
            f"arg{i}": opt_operand_def() if w[-1] == "?" else operand_def()
            for i, w in enumerate(operands)
        },
        **({"res": result_def()} if result else {}),
        **properties,
        "__annotations__": {"SIGNATURE": ClassVar, "IMMEDIATE": ClassVar},
        "__module__": __name__,
        "SIGNATURE": tuple(word.rstrip("?") for word in (*operands, *result)),
        "IMMEDIATE": next(iter(properties), None) if format is None else None,
        "traits": traits_def(*[Pure()] * pure),
        "irdl_options": (ParsePropInAttrDict(),),
        "assembly_format": format,
    }

    @cache
    def define(name: str) -> type[IntrinsicOp]:
        title, members = name.title().replace(".", ""), fields | {"name": f"llvm.intr.{name}"}
        return irdl_op_definition(type(f"{title}Op", (IntrinsicOp,), members))

    return {f"intr.{name}": partial(define, name) for name in names.split()}


_FLAG = prop_def(IntegerAttr[I1])
_ALIGNMENT = prop_def(IntegerAttr[I32])
_MASKED_READ = "operands attr-dict `:` functional-type(operands, results)"
_MASKED_WRITE = "operands attr-dict `:` type($arg0) `,` type($arg2) `into` type($arg1)"
_OVERFLOWING = " ".join(f"{s}{op}.with.overflow" for s in "su" for op in ("add", "sub", "mul"))
_REDUCTIONS = "add mul and or xor smax smin umax umin"


def _reductions(names: str) -> str:
    return " ".join(f"vector.reduce.{name}" for name in names.split())


class AssumeOp(IntrinsicOp):
    """`llvm.intr.assume %holds ["tag"(%a, %b : type, type), ...] : i1`"""

    name = "llvm.intr.assume"
    SIGNATURE: ClassVar = ("i1",)

    cond = operand_def(i1)
    op_bundle_operands = var_operand_def()
    op_bundle_sizes = prop_def(DenseArrayBase[I32], default_value=DenseArrayBase.from_list(i32, ()))
    op_bundle_tags = opt_prop_def(ArrayAttr[StringAttr])

    @property
    def bundles(self) -> list[tuple[StringAttr, Sequence[SSAValue]]]:
        operands = iter(self.op_bundle_operands)
        pairs = zip(self.op_bundle_tags or (), self.op_bundle_sizes.get_values(), strict=True)
        return [(tag, list(islice(operands, size))) for tag, size in pairs]

    def verify_(self) -> None:
        sizes, tags = self.op_bundle_sizes.get_values(), self.op_bundle_tags or ()
        count = len(self.op_bundle_operands)
        if len(sizes) != len(tags) or sum(sizes) != count or min(sizes, default=0) < 0:
            raise VerifyException(f"'{self.name}' needs a tag and a size for each operand bundle")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_bundle() -> tuple[StringAttr, Sequence[SSAValue]]:
            tag, start = StringAttr(parser.parse_str_literal()), parser.pos
            with parser.in_parens():
                names = parser.parse_optional_undelimited_comma_separated_list(
                    parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
                )
                if not names:
                    return tag, ()
                parser.parse_punctuation(":")
                types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
            return tag, parser.resolve_operands(names, types, start)

        cond = parser.parse_unresolved_operand()
        bundles = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, parse_bundle)
        parser.parse_punctuation(":")
        operands: list[SSAValue] = [parser.resolve_operand(cond, parser.parse_type())]
        operands += (value for _, values in bundles or () for value in values)
        sizes = DenseArrayBase.from_list(i32, [len(values) for _, values in bundles or ()])
        tags = {"op_bundle_tags": ArrayAttr(tag for tag, _ in bundles)} if bundles else {}
        attributes = parser.parse_optional_attr_dict()
        attributes.pop("op_bundle_sizes", None)
        properties = {"op_bundle_sizes": sizes, **tags}
        return cls.create(operands=operands, properties=properties, attributes=attributes)

    def print(self, printer: Printer) -> None:
        def print_bundle(bundle: tuple[StringAttr, Sequence[SSAValue]]) -> None:
            tag, values = bundle
            printer.print_attribute(tag)
            with printer.in_parens():
                printer.print_list(values, printer.print_operand)
                printer.print_string(" : " if values else "")
                printer.print_list((value.type for value in values), printer.print_attribute)

        printer.print_string(" ")
        printer.print_operand(self.cond)
        if bundles := self.bundles:
            printer.print_string(" ")
            with printer.in_square_brackets():
                printer.print_list(bundles, print_bundle)
        printer.print_string(" : i1")
        printer.print_op_attributes(self.attributes)


INTRINSICS: Mapping[str, _Factory] = {
    **_family(
        "acos asin atan cosh exp10 log10 nearbyint rint round roundeven sinh tan tanh trunc",
        "F -> F",
        fastmathFlags=_fastmath(),
    ),
    **_family("atan2 maximum minimum", "F F -> F", fastmathFlags=_fastmath()),
    **_family("fmuladd", "F F F -> F", fastmathFlags=_fastmath()),
    **_family("ldexp powi", "F I -> F", fastmathFlags=_fastmath()),
    **_family("llrint llround lrint lround", "F -> I"),
    **_family("is.fpclass", "F -> mask:F", None, bit=prop_def(IntegerAttr[I32])),
    **_family("bitreverse bswap ctpop", "I -> I"),
    **_family("ctlz cttz", "I -> I", None, is_zero_poison=_FLAG),
    **_family("abs", "I -> I", None, is_int_min_poison=_FLAG),
    **_family("smax smin umax umin sadd.sat ssub.sat uadd.sat usub.sat", "I I -> I"),
    **_family("fshl fshr", "I I I -> I"),
    **_family(_OVERFLOWING, "I I -> checked:I", None),
    **_family(_reductions(_REDUCTIONS), "I -> element:I", None),
    **_family(
        _reductions("fmax fmaximum fmin fminimum"), "F -> element:F", fastmathFlags=_fastmath()
    ),
    **_family("stepvector", "-> I", "attr-dict `:` type($res)"),
    **_family("memcpy memmove", "P Q I", None, pure=False, isVolatile=_FLAG),
    **_family("memset", "P i8 I", None, pure=False, isVolatile=_FLAG),
    **_family(
        "masked.gather masked.load",
        "P mask:T T? -> T",
        _MASKED_READ,
        pure=False,
        alignment=_ALIGNMENT,
    ),
    **_family("masked.scatter", "T P mask:T", _MASKED_WRITE, pure=False, alignment=_ALIGNMENT),
    **_family("lifetime.end lifetime.start", "P", "$arg0 attr-dict `:` type($arg0)", pure=False),
    **_family("debugtrap trap", "", "attr-dict", pure=False),
    "intr.assume": cache(partial(irdl_op_definition, AssumeOp)),
}
"""Defining them all takes 35 ms, and a lowering needs few."""


@irdl_op_definition
class MaskedStoreOp(IntrinsicOp, WidenedOp):
    """Stores integers too."""

    name = "llvm.intr.masked.store"
    STOCK: ClassVar = llvm.MaskedStoreOp
    SIGNATURE: ClassVar = ("T", "P", "mask:T")

    value = operand_def(VectorType)
    data = operand_def()
    mask = operand_def()
    alignment = _ALIGNMENT

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = llvm.MaskedStoreOp.assembly_format

    def fits_stock(self) -> bool:
        return any(isinstance(element_type(type), AnyFloat) for type in self.operand_types)
