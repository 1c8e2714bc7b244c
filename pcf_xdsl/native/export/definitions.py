"""Functions and globals as LLVM IR."""

from collections.abc import Iterator

from xdsl.dialects import llvm
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, StringAttr, UnitAttr
from xdsl.ir import Attribute, Operation, TypeAttribute
from xdsl.utils.exceptions import LLVMTranslationException
from xdsl.utils.hints import isa

from pcf_xdsl.native.export.bodies import Body, Initializer
from pcf_xdsl.native.export.constants import byte_string, constant, ir_type, memory_image, quoted
from pcf_xdsl.native.export.instructions import alignment, flag, number, words
from pcf_xdsl.native.export.metadata import Metadata
from pcf_xdsl.native.export.symbols import Linkage, is_definition

_FUNCTION_FLAGS = {
    "always_inline": "alwaysinline",
    "cold": "cold",
    "convergent": "convergent",
    "hot": "hot",
    "inline_hint": "inlinehint",
    "no_inline": "noinline",
    "no_unwind": "nounwind",
    "noreturn": "noreturn",
    "optimize_none": "optnone",
    "returns_twice": "returns_twice",
    "will_return": "willreturn",
}
_FUNCTION_STRINGS = {"target_cpu": "target-cpu", "tune_cpu": "tune-cpu"}
# What changes the meaning of a function or a global, and has no counterpart here.
_REFUSED = ("comdat", "garbageCollector", "personality")
# The attributes that MLIR's `passthrough` names and LLVM spells as keywords.
_KEYWORDS = frozenset(
    {*_FUNCTION_FLAGS.values(), "minsize", "mustprogress", "naked", "nobuiltin", "nofree"}
    | {"noimplicitfloat", "norecurse", "noredzone", "nosync", "optsize", "ssp", "sspstrong"}
)


def _prefix(op: llvm.FuncOp | llvm.GlobalOp) -> str:
    for name in _REFUSED:
        if name in op.attributes:
            raise LLVMTranslationException(f"the attribute '{name}' is not supported")
    linkage = op.linkage.linkage.data
    if isinstance(op, llvm.FuncOp) and not is_definition(op) and linkage != "extern_weak":
        linkage = "external"  # Which xDSL's constructor does not default to.
    implied = linkage == "external" and (isinstance(op, llvm.FuncOp) or is_definition(op))
    visibility = {1: "hidden", 2: "protected"}.get(number(op, "visibility_") or 0)
    return words(not implied and linkage, flag(op, "dso_local", "dso_local"), visibility)


def _unnamed_addr(op: Operation) -> str | None:
    return llvm.UNNAMED_ADDR_KEYWORD_BY_KEY.get(number(op, "unnamed_addr") or 0)


def _section(op: Operation) -> str:
    section = op.get_attr_or_prop("section")
    return f"section {quoted(section.data)}" if isinstance(section, StringAttr) else ""


def global_text(op: llvm.GlobalOp, name: str, linkage: Linkage) -> str:
    type, align = str(ir_type(op.global_type)), alignment(op)
    value = "undef" if is_definition(op) else ""
    if op.value is not None and (data := memory_image(op.global_type, op.value)):
        type, value, align = "", byte_string(data), align or ", align 16"
    elif op.value is not None:
        value = constant(op.global_type, op.value)
    elif op.body.blocks:
        value = Initializer(linkage).evaluate(op.body)
    space, section = op.addr_space.value.data, _section(op)
    text = words(
        f"@{quoted(name)} =",
        _prefix(op),
        flag(op, "thread_local_", "thread_local"),
        _unnamed_addr(op),
        space and f"addrspace({space})",
        flag(op, "externally_initialized", "externally_initialized"),
        flag(op, "constant", "constant") or "global",
        type,
        value,
    )
    return text + (section and f", {section}") + align


def _parameter_attributes(dictionaries: ArrayAttr[DictionaryAttr] | None, index: int) -> str:
    """LLVM's names are MLIR's without `llvm.`, and its parser refuses those that it lacks."""
    if dictionaries is None or index >= len(dictionaries):
        return ""
    texts: list[str] = []
    for key, value in dictionaries.data[index].data.items():
        dialect, _, name = key.partition(".")
        if dialect != "llvm":
            continue
        if not (name.isascii() and name.isidentifier()):
            raise LLVMTranslationException(f"'{key}' is not an attribute of a parameter")
        if isinstance(value, UnitAttr):
            texts.append("captures(none)" if name == "nocapture" else name)
        elif isa(value, IntegerAttr):
            texts.append(f"{name}({value.value.data})")
        elif isinstance(value, TypeAttribute):
            texts.append(f"{name}({ir_type(value)})")
        else:
            raise LLVMTranslationException(f"the attribute {key} = {value} is not supported")
    return words(*texts)


def _passed_through(entry: Attribute) -> str:
    if isinstance(entry, StringAttr):
        return entry.data if entry.data in _KEYWORDS else quoted(entry.data)
    if isa(entry, ArrayAttr[StringAttr]) and len(entry) == 2:
        return "=".join(quoted(part.data) for part in entry)
    raise LLVMTranslationException(f"the passthrough entry {entry} is not a string or a pair")


def _function_attributes(op: llvm.FuncOp) -> Iterator[str]:
    yield from (flag(op, name, text) for name, text in _FUNCTION_FLAGS.items())
    for name, key in _FUNCTION_STRINGS.items():
        if isinstance(value := op.get_attr_or_prop(name), StringAttr):
            yield f'"{key}"={quoted(value.data)}'
    if isinstance(features := op.get_attr_or_prop("target_features"), llvm.TargetFeaturesAttr):
        yield f'"target-features"={quoted(",".join(f.data for f in features.features))}'
    if isinstance(kind := op.get_attr_or_prop("frame_pointer"), llvm.FramePointerKindAttr):
        yield f'"frame-pointer"="{kind.data}"'
    if isa(entries := op.get_attr_or_prop("passthrough"), ArrayAttr):
        yield from map(_passed_through, entries)


def function_text(op: llvm.FuncOp, name: str, linkage: Linkage, metadata: Metadata) -> str:
    type, body = op.function_type, None
    names = [""] * len(type.inputs)
    if (entry := op.body.first_block) is not None:
        if tuple(entry.arg_types) != type.inputs.data:
            raise LLVMTranslationException(f"the arguments of its body do not match {type}")
        body = Body(op, linkage, metadata)
        names = list(map(body.plain, entry.args))
    parameters = [
        words(ir_type(input), _parameter_attributes(op.arg_attrs, index), names[index])
        for index, input in enumerate(type.inputs)
    ]
    head = words(
        "declare" if body is None else "define",
        _prefix(op),
        op.CConv.cconv_name != "ccc" and op.CConv.cconv_name,
        _parameter_attributes(op.res_attrs, 0),
        ir_type(type.output),
        f"@{quoted(name)}({', '.join(parameters + ['...'] * type.is_variadic)})",
        _unnamed_addr(op),
        *_function_attributes(op),
        _section(op),
        alignment(op).lstrip(", "),
    )
    return head if body is None else f"{head} {{\n{body}}}"
