"""The text of each instruction that xDSL's exporter lacks, or exports with something missing."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, cast

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    AnyFloat,
    DenseArrayBase,
    IntegerAttr,
    IntegerType,
    StringAttr,
    SymbolRefAttr,
)
from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import LLVMTranslationException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions.llvm.base import element_type
from pcf_xdsl.dialects.extensions.llvm.intrinsics import AssumeOp, IntrinsicOp
from pcf_xdsl.dialects.extensions.llvm.memory import enum_name, no_wrap_flags
from pcf_xdsl.native.backend import ir
from pcf_xdsl.native.export.constants import constant, ir_type, quoted


class Names(Protocol):
    """How an instruction refers to what it uses."""

    def typed(self, value: SSAValue) -> str:
        """`i32 %x`"""
        ...

    def plain(self, value: SSAValue) -> str:
        """`%x`"""
        ...

    def symbol(self, user: Operation, reference: SymbolRefAttr) -> str:
        """`@name`"""
        ...


def words(*parts: object) -> str:
    """The parts that are not empty, with spaces between them."""
    # llvmlite's type for an empty array or struct is false.
    return " ".join(str(part) for part in parts if part or isinstance(part, ir.Type))


def number(op: Operation, name: str) -> int | None:
    """An integer property, which some of xDSL's parsers leave among the attributes."""
    value = op.get_attr_or_prop(name)
    return value.value.data if isa(value, IntegerAttr) else None


def flag(op: Operation, name: str, text: str) -> str:
    """`text` if the op has the unit property `name`."""
    return "" if op.get_attr_or_prop(name) is None else text


def alignment(op: Operation) -> str:
    return f", align {bytes}" if (bytes := number(op, "alignment")) else ""


def _operands(op: Operation, names: Names) -> str:
    return ", ".join(map(names.typed, op.operands))


def _result(op: Operation) -> Any:
    return ir_type(op.results[0].type) if op.results else "void"


def _integers(op: Operation, name: str) -> Sequence[int]:
    return cast("DenseArrayBase[IntegerType]", op.properties[name]).get_values()


def _fastmath(op: Operation) -> str:
    flags = op.get_attr_or_prop("fastmathFlags")
    # LLVM takes the flags only on what compares or gives floats.
    values = op.operands if op.name == "llvm.fcmp" else op.results
    on_floats = any(isinstance(element_type(value.type), AnyFloat) for value in values)
    return words(*sorted(flags.data)) if on_floats and isinstance(flags, llvm.FastMathAttr) else ""


def _plain(op: Operation, names: Names) -> str:
    return words(op.name.removeprefix("llvm."), _fastmath(op), _operands(op, names))


def _cast(op: Operation, names: Names) -> str:
    overflow = op.get_attr_or_prop("overflowFlags")
    flags = sorted(overflow.data) if isinstance(overflow, llvm.OverflowAttr) else ()
    name, non_negative = op.name.removeprefix("llvm."), flag(op, "nonNeg", "nneg")
    return words(name, non_negative, *flags, _operands(op, names), "to", _result(op))


def _compare(op: Operation, names: Names) -> str:
    predicates = llvm.ALL_ICMP_FLAGS if op.name == "llvm.icmp" else llvm.ALL_FCMP_FLAGS
    predicate = dict(enumerate(predicates)).get(number(op, "predicate") or 0)
    if predicate is None:
        raise LLVMTranslationException("its predicate is unknown")
    lhs, rhs = op.operands
    operands = f"{names.typed(lhs)}, {names.plain(rhs)}"
    return words(op.name.removeprefix("llvm."), _fastmath(op), predicate.lstrip("_"), operands)


def _shuffle(op: Operation, names: Names) -> str:
    mask = [f"i32 {'poison' if lane < 0 else lane}" for lane in _integers(op, "mask")]
    return f"{_plain(op, names)}, <{len(mask)} x i32> <{', '.join(mask)}>"


def _member(op: Operation, names: Names) -> str:
    return ", ".join([_plain(op, names), *map(str, _integers(op, "position"))])


def address_operands(op: Operation, names: Names) -> str:
    """The operands of `getelementptr`."""
    pointer, *dynamic = map(names.typed, op.operands)
    indices = _integers(op, "rawConstantIndices")
    if indices.count(llvm.GEP_USE_SSA_VAL) != len(dynamic):
        raise LLVMTranslationException("its operands do not match its dynamic indices")
    texts = [dynamic.pop(0) if i == llvm.GEP_USE_SSA_VAL else f"i32 {i}" for i in indices]
    return ", ".join([str(ir_type(op.properties["elem_type"])), pointer, *texts])


def _address(op: Operation, names: Names) -> str:
    return words("getelementptr", *no_wrap_flags(op), address_operands(op, names))


def _alloca(op: Operation, names: Names) -> str:
    space = getattr(_result(op), "addrspace", 0)
    text = f"alloca {ir_type(op.properties['elem_type'])}, {_operands(op, names)}{alignment(op)}"
    return f"{text}, addrspace({space})" if space else text


def _access(op: Operation, names: Names) -> str:
    """A load, store, atomicrmw, cmpxchg or fence."""
    name = op.name.removeprefix("llvm.")
    keys = ("success_ordering", "failure_ordering") if name == "cmpxchg" else ("ordering",)
    orderings = [enum_name(op, key) for key in keys]
    if number(op, "ordering") and not all(orderings):
        raise LLVMTranslationException("its atomic ordering is unknown")
    scope = op.properties.get("syncscope")
    text = words(
        name,
        name in ("load", "store") and all(orderings) and "atomic",
        flag(op, "weak", "weak"),
        flag(op, "volatile_", "volatile"),
        name == "atomicrmw" and (enum_name(op, "bin_op") or "").lstrip("_"),
        name == "load" and f"{_result(op)},",
        _operands(op, names),
        isinstance(scope, StringAttr) and f"syncscope({quoted(scope.data)})",
        *orderings,
    )
    hints = flag(op, "nontemporal", ", !nontemporal !{i32 1}")
    return text + alignment(op) + hints + flag(op, "invariant", ", !invariant.load !{}")


def _refuse_bundles(op: Operation) -> None:
    if _integers(op, "op_bundle_sizes"):
        raise LLVMTranslationException("operand bundles are not supported")


def _call(op: Operation, names: Names) -> str:
    assert isinstance(op, llvm.CallOp)
    _refuse_bundles(op)
    arguments = list(op.args)
    if op.callee is None and not arguments:
        raise LLVMTranslationException("it has no callee")
    callee = names.plain(arguments.pop(0)) if op.callee is None else names.symbol(op, op.callee)
    type = _result(op)
    if (variadic := op.var_callee_type) is not None:
        type = f"{type} ({', '.join([*(str(ir_type(t)) for t in variadic.inputs), '...'])})"
    tail, convention = op.TailCallKind.data, op.CConv.cconv_name
    return words(
        tail != "none" and tail,
        "call",
        _fastmath(op),
        convention != "ccc" and convention,
        type,
        f"{callee}({', '.join(map(names.typed, arguments))})",
    )


def _call_intrinsic(op: Operation, names: Names) -> str:
    """LLVM declares an intrinsic that is called, and adds the suffix for its types."""
    arguments = list(map(names.typed, op.operands))
    name = op.name.replace(".intr.", ".")
    if isinstance(op, AssumeOp) and op.bundles:
        bundles = (
            f"{quoted(tag.data)}({', '.join(map(names.typed, values))})"
            for tag, values in op.bundles
        )
        return f"call void @llvm.assume({arguments[0]}) [{', '.join(bundles)}]"
    if isinstance(op, llvm.CallIntrinsicOp):
        _refuse_bundles(op)
        name = op.intrin.data
    elif isinstance(op, IntrinsicOp) and op.IMMEDIATE is not None:
        immediate = op.properties[op.IMMEDIATE]
        assert isa(immediate, IntegerAttr)
        arguments.append(f"{immediate.type} {constant(immediate.type, immediate)}")
    elif name.startswith("llvm.masked."):
        pointer = 0 if op.results else 1
        value = op.operands[pointer]
        align = f"align {bytes}" if (bytes := number(op, "alignment")) else ""
        arguments[pointer] = words(ir_type(value.type), align, names.plain(value))
        if len(arguments) == 2:
            arguments.append(f"{_result(op)} poison")
    return words("call", _fastmath(op), _result(op), f"@{quoted(name)}({', '.join(arguments)})")


def _inline_asm(op: Operation, names: Names) -> str:
    assert isinstance(op, llvm.InlineAsmOp)
    tail = op.tail_call_kind.data
    return words(
        tail != "none" and tail,
        f"call {_result(op)} asm",
        flag(op, "has_side_effects", "sideeffect"),
        flag(op, "is_align_stack", "alignstack"),
        number(op, "asm_dialect") and "inteldialect",
        f"{quoted(op.asm_string.data)}, {quoted(op.constraints.data)}({_operands(op, names)})",
    )


Writer = Callable[[Operation, Names], str]

CASTS = (
    "addrspacecast bitcast fpext fptosi fptoui fptrunc inttoptr ptrtoint sext sitofp trunc uitofp "
    "zext"
)
_FAMILIES: Mapping[Writer, str] = {
    _access: "atomicrmw cmpxchg fence load store",
    _address: "getelementptr",
    _alloca: "alloca",
    _call: "call",
    _call_intrinsic: "call_intrinsic",
    _cast: CASTS,
    _compare: "fcmp icmp",
    _inline_asm: "inline_asm",
    _member: "extractvalue insertvalue",
    _plain: "extractelement freeze select",
    _shuffle: "shufflevector",
}
_WRITERS = {f"llvm.{name}": write for write, names in _FAMILIES.items() for name in names.split()}


def writer_for(op: Operation) -> Writer | None:
    return _call_intrinsic if op.name.startswith("llvm.intr.") else _WRITERS.get(op.name)
