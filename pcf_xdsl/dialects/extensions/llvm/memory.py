"""Globals, addresses, and the volatile and atomic accesses to memory."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    I32,
    I64,
    DenseArrayBase,
    IntegerAttr,
    StringAttr,
    UnitAttr,
    VectorType,
    i1,
    i32,
    i64,
)
from xdsl.dialects.utils import parse_dynamic_index_list_without_types, print_dynamic_index_list
from xdsl.ir import Attribute, Operation
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import NoMemoryEffect
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions._stand_in import StandIn
from pcf_xdsl.dialects.extensions.llvm.base import WidenedOp, element_type

ORDERINGS: Mapping[str, int] = {name: n for n, name in llvm.ATOMIC_ORDERING_KEYWORDS.items()}
"""The number that stands for each atomic ordering; 0 is not atomic."""

_RMW_NAMES = (
    "xchg add sub _and nand _or _xor max min umax umin fadd fsub fmax fmin "
    "uinc_wrap udec_wrap usub_cond usub_sat fmaximum fminimum"
)
RMW_KINDS: Mapping[str, int] = {name: n for n, name in enumerate(_RMW_NAMES.split())}
"""The number that stands for each operation of `llvm.atomicrmw`."""

_ENUMS: Mapping[str, Mapping[str, int]] = {
    "bin_op": RMW_KINDS,
    "ordering": ORDERINGS,
    "success_ordering": ORDERINGS,
    "failure_ordering": ORDERINGS,
}
_FLAGS = {"volatile_": "volatile", "weak": "weak", "invariant": "invariant"}


def enum_name(op: Operation, property: str) -> str | None:
    """The keyword of an ordering or `bin_op` property; None if the access is not atomic."""
    value = op.properties.get(property)
    number = value.value.data if isa(value, IntegerAttr) else 0
    return next((name for name, n in _ENUMS[property].items() if n == number), None)


class _AccessOp(IRDLOperation):
    """An access whose text is `SYNTAX`, attributes and types.

    A word of `SYNTAX` is `%` for the operands or names a property; `atomic` makes the scope and
    the ordering after it optional.
    """

    SYNTAX: ClassVar[Sequence[str]]

    syncscope = opt_prop_def(StringAttr)

    @classmethod
    def parse_types(cls, parser: Parser) -> tuple[Sequence[Attribute], Sequence[Attribute]]:
        """The types of the operands and of the results."""
        return (), ()

    def types_text(self) -> str:
        return ""

    def verify_(self) -> None:
        for word in self.SYNTAX:
            if word in _ENUMS and enum_name(self, word) is None:
                if "atomic" not in self.SYNTAX or self.properties[word] != IntegerAttr(0, i64):
                    raise VerifyException(f"'{self.name}' has an unknown {word}")
                if self.syncscope is not None:
                    raise VerifyException(f"'{self.name}' has a syncscope but is not atomic")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {}
        operands: list[UnresolvedOperand] = []
        atomic = True
        for word in cls.SYNTAX:
            if word == "%":
                operands = parser.parse_comma_separated_list(
                    parser.Delimiter.NONE, parser.parse_unresolved_operand
                )
            elif word == "atomic":
                atomic = parser.parse_optional_keyword("atomic") is not None
            elif word in _FLAGS:
                if parser.parse_optional_keyword(_FLAGS[word]):
                    properties[word] = UnitAttr()
            elif word == "syncscope":
                if atomic and parser.parse_optional_keyword("syncscope"):
                    with parser.in_parens():
                        properties[word] = StringAttr(parser.parse_str_literal())
            elif not atomic:
                properties[word] = IntegerAttr(0, i64)
            elif keyword := parser.parse_optional_keyword_in(_ENUMS[word].keys()):
                properties[word] = IntegerAttr(_ENUMS[word][keyword], i64)
            else:
                kind = "atomic ordering" if _ENUMS[word] is ORDERINGS else "operation"
                start, found = parser.pos, parser.parse_optional_identifier()
                problem = f"unknown {kind} '{found}'; " if found else ""
                parser.raise_error(f"{problem}expected one of {', '.join(_ENUMS[word])}", start)
        attributes = parser.parse_optional_attr_dict()
        names = cls.get_irdl_definition().properties
        properties |= {name: attributes.pop(name) for name in names if name in attributes}
        operand_types, result_types = cls.parse_types(parser)
        return cls.create(
            operands=parser.resolve_operands(operands, operand_types, parser.pos),
            result_types=result_types,
            properties={name: properties[name] for name in names if name in properties},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        for word in self.SYNTAX:
            if word == "%":
                printer.print_string(" ")
                printer.print_list(self.operands, printer.print_ssa_value)
            elif word == "atomic":
                printer.print_string(" atomic" if enum_name(self, "ordering") else "")
            elif word in _ENUMS:
                printer.print_string(f" {name}" if (name := enum_name(self, word)) else "")
            elif (value := self.properties.get(word)) is not None:
                printer.print_string(f" {_FLAGS[word]}" if word in _FLAGS else f" {word}({value})")
        printer.print_op_attributes(
            self.properties | self.attributes, reserved_attr_names=self.SYNTAX
        )
        printer.print_string(self.types_text())


def _parse_two_types(parser: Parser, between: str = ",") -> tuple[Attribute, Attribute]:
    parser.parse_punctuation(":")
    first = parser.parse_type()
    parser.parse_characters(between)
    return first, parser.parse_type()


@irdl_op_definition
class LoadOp(_AccessOp, WidenedOp):
    name = "llvm.load"
    STOCK: ClassVar = llvm.LoadOp
    SYNTAX: ClassVar = ("volatile_", "%", "atomic", "syncscope", "ordering", "invariant")

    ptr = operand_def(llvm.LLVMPointerType)
    dereferenced_value = result_def()
    ordering = prop_def(IntegerAttr[I64], default_value=IntegerAttr(0, i64))
    alignment = opt_prop_def(IntegerAttr)
    volatile_ = opt_prop_def(UnitAttr)
    nontemporal = opt_prop_def(UnitAttr)
    invariant = opt_prop_def(UnitAttr)

    @classmethod
    def parse_types(cls, parser: Parser) -> tuple[Sequence[Attribute], Sequence[Attribute]]:
        pointer, value = _parse_two_types(parser, "->")
        return [pointer], [value]

    def types_text(self) -> str:
        return f" : {self.ptr.type} -> {self.dereferenced_value.type}"


@irdl_op_definition
class StoreOp(_AccessOp, WidenedOp):
    name = "llvm.store"
    STOCK: ClassVar = llvm.StoreOp
    SYNTAX: ClassVar = ("volatile_", "%", "atomic", "syncscope", "ordering")

    value = operand_def()
    ptr = operand_def(llvm.LLVMPointerType)
    ordering = opt_prop_def(IntegerAttr[I64])
    alignment = opt_prop_def(IntegerAttr)
    volatile_ = opt_prop_def(UnitAttr)
    nontemporal = opt_prop_def(UnitAttr)

    def fits_stock(self) -> bool:
        return super().fits_stock() and enum_name(self, "ordering") is None

    @classmethod
    def parse_types(cls, parser: Parser) -> tuple[Sequence[Attribute], Sequence[Attribute]]:
        return _parse_two_types(parser), ()

    def types_text(self) -> str:
        return f" : {self.value.type}, {self.ptr.type}"


@irdl_op_definition
class AtomicRMWOp(_AccessOp):
    name = "llvm.atomicrmw"
    SYNTAX: ClassVar = ("volatile_", "bin_op", "%", "syncscope", "ordering")
    T: ClassVar = VarConstraint("T", AnyAttr())

    ptr = operand_def(llvm.LLVMPointerType)
    val = operand_def(T)
    res = result_def(T)
    bin_op = prop_def(IntegerAttr[I64])
    ordering = prop_def(IntegerAttr[I64])
    alignment = opt_prop_def(IntegerAttr)
    volatile_ = opt_prop_def(UnitAttr)

    @classmethod
    def parse_types(cls, parser: Parser) -> tuple[Sequence[Attribute], Sequence[Attribute]]:
        pointer, value = _parse_two_types(parser)
        return [pointer, value], [value]

    def types_text(self) -> str:
        return f" : {self.ptr.type}, {self.val.type}"


@irdl_op_definition
class AtomicCmpXchgOp(_AccessOp):
    """Gives the old value, and whether it equalled `cmp` and was replaced."""

    name = "llvm.cmpxchg"
    SYNTAX: ClassVar = (
        "weak",
        "volatile_",
        "%",
        "syncscope",
        "success_ordering",
        "failure_ordering",
    )
    T: ClassVar = VarConstraint("T", AnyAttr())

    ptr = operand_def(llvm.LLVMPointerType)
    cmp = operand_def(T)
    val = operand_def(T)
    res = result_def(llvm.LLVMStructType)
    success_ordering = prop_def(IntegerAttr[I64])
    failure_ordering = prop_def(IntegerAttr[I64])
    alignment = opt_prop_def(IntegerAttr)
    weak = opt_prop_def(UnitAttr)
    volatile_ = opt_prop_def(UnitAttr)

    def verify_(self) -> None:
        super().verify_()
        if self.res.type.types.data != (self.val.type, i1):
            raise VerifyException(f"'llvm.cmpxchg' must give a struct of {self.val.type} and i1")

    @classmethod
    def parse_types(cls, parser: Parser) -> tuple[Sequence[Attribute], Sequence[Attribute]]:
        pointer, value = _parse_two_types(parser)
        return [pointer, value, value], [llvm.LLVMStructType.from_type_list([value, i1])]

    def types_text(self) -> str:
        return f" : {self.ptr.type}, {self.val.type}"


@irdl_op_definition
class FenceOp(_AccessOp):
    name = "llvm.fence"
    SYNTAX: ClassVar = ("syncscope", "ordering")

    ordering = prop_def(IntegerAttr[I64])


class GlobalOp(StandIn, llvm.GlobalOp):
    """Drops the default visibility, which xDSL would print where MLIR does not read it."""

    def as_parsed(self) -> Operation:
        if self.properties.get("visibility_") == IntegerAttr(0, i64):
            self.visibility_ = None
        return super().as_parsed()

    def fits_stock(self) -> bool:
        return True


_NO_WRAP = {"inbounds": 3, "nusw": 2, "nuw": 4}


def no_wrap_flags(op: Operation) -> list[str]:
    """The keywords of an `llvm.getelementptr`; `inbounds` implies `nusw`."""
    flags = op.properties["noWrapFlags"]
    bits = (flags.value.data if isa(flags, IntegerAttr) else 0) | 3 * ("inbounds" in op.properties)
    words = [word for word, mask in _NO_WRAP.items() if bits & mask == mask]
    return [word for word in words if word != "nusw" or "inbounds" not in words]


@irdl_op_definition
class GEPOp(WidenedOp):
    """Has all of the no-wrap flags, indexes into vectors, and gives vectors of addresses."""

    name = "llvm.getelementptr"
    STOCK: ClassVar = llvm.GEPOp

    ptr = operand_def()
    ssa_indices = var_operand_def()
    result = result_def()
    rawConstantIndices = prop_def(DenseArrayBase[I32])
    elem_type = prop_def()
    noWrapFlags = prop_def(IntegerAttr[I32], default_value=IntegerAttr(0, i32))
    inbounds = opt_prop_def(UnitAttr)

    traits = traits_def(NoMemoryEffect())

    def _indexed_types(self) -> list[Attribute]:
        """The type that each index after the first steps into."""
        indices = self.properties.get("rawConstantIndices")
        if not isinstance(indices, DenseArrayBase) or "elem_type" not in self.properties:
            return []
        types = [self.elem_type]
        for index in self.rawConstantIndices.get_values()[1:]:
            match types[-1]:
                case llvm.LLVMArrayType(type=element):
                    types.append(element)
                case llvm.LLVMStructType(types=fields) if 0 <= index < len(fields):
                    types.append(fields.data[index])
                case outer:
                    types.append(element_type(outer))
        return types[:-1]

    def _has_each_index(self) -> bool:
        if not isinstance(self.properties.get("rawConstantIndices"), DenseArrayBase):
            return False
        dynamic = self.rawConstantIndices.get_values().count(llvm.GEP_USE_SSA_VAL)
        return dynamic == len(self.operands) - 1

    def fits_stock(self) -> bool:
        types = (*self.operand_types, *self.result_types, *self._indexed_types())
        flags = no_wrap_flags(self)
        if flags not in ([], ["inbounds"]) or any(isinstance(t, VectorType) for t in types):
            return False
        if not self._has_each_index():  # Which xDSL would verify, and then fail to print.
            return False
        if flags:  # xDSL prints the one, and MLIR reads the other.
            self.inbounds, self.noWrapFlags = UnitAttr(), IntegerAttr(3, i32)
        return True

    def verify_(self) -> None:
        for value in (self.ptr, self.result):
            if not isinstance(element_type(value.type), llvm.LLVMPointerType):
                raise VerifyException(f"'{self.name}' works on pointers, not {value.type}")
        if not self._has_each_index():
            raise VerifyException(f"'{self.name}' needs one operand per dynamic index")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        bits = 0
        while word := parser.parse_optional_keyword_in(_NO_WRAP.keys()):
            bits |= _NO_WRAP[word]
            parser.parse_optional_punctuation("|")
        pointer = parser.parse_unresolved_operand()
        values, indices = parse_dynamic_index_list_without_types(parser, llvm.GEP_USE_SSA_VAL)
        if not all(-(2**31) <= index < 2**31 for index in indices):
            parser.raise_error("a constant index must fit in 32 bits")
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        parser.parse_punctuation(",")
        return cls.create(
            operands=parser.resolve_operands([pointer, *values], type.inputs.data, parser.pos),
            result_types=type.outputs.data,
            properties={
                "rawConstantIndices": DenseArrayBase.from_list(i32, indices),
                "elem_type": parser.parse_type(),
                "noWrapFlags": IntegerAttr(bits, i32),
            },
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        flags = "|".join(no_wrap_flags(self))
        printer.print_string(f" {flags} " if flags else " ")
        printer.print_ssa_value(self.ptr)
        indices = self.rawConstantIndices.iter_values()
        print_dynamic_index_list(printer, llvm.GEP_USE_SSA_VAL, self.ssa_indices, indices)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_function_type(self.operand_types, self.result_types)
        printer.print_string(f", {self.elem_type}")
