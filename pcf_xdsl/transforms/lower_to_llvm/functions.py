"""Functions, calls and returns, in MLIR's calling convention."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from xdsl.dialects import func, llvm
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    MemRefType,
    StringAttr,
    UnitAttr,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.analysis.symbols import symbol_name
from pcf_xdsl.builders.code import Values
from pcf_xdsl.builders.llvm.types import PTR, struct
from pcf_xdsl.dialects.iree import util
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.symbols import EXTERNAL, Definitions
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rule, Rules, Translator
from pcf_xdsl.transforms.lower_to_llvm.types import descriptor_types, is_memref, llvm_type
from pcf_xdsl.transforms.lower_to_llvm.values import (
    Buffer,
    Lowered,
    buffer_of,
    fields_of,
    pack,
    unpack,
)

RULES = Rules()


def _argument_types(type: Attribute) -> list[Attribute]:
    return descriptor_types(type) if is_memref(type) else [llvm_type(type)]


def _result_type(types: Sequence[Attribute]) -> Attribute | None:
    results = [llvm_type(type) for type in types]
    return struct(results) if len(results) > 1 else next(iter(results), None)


def _received(b: Builder, types: Sequence[Attribute]) -> list[Lowered]:
    remaining = iter(b.entry.args)
    return [
        buffer_of(type, list(islice(remaining, len(_argument_types(type)))))
        if is_memref(type)
        else unpack(b, next(remaining), type)
        for type in types
    ]


def _passed(b: Builder, value: Lowered, type: Attribute) -> Values:
    if isinstance(value, Buffer) and isinstance(type, MemRefType):
        return fields_of(b, value)
    return [pack(b, value, type)]


def _argument_attributes(op: Operation, type: FunctionType) -> Iterator[DictionaryAttr]:
    """Of a memref's fields, only the aligned pointer takes the argument's attributes."""
    given = op.get_attr_or_prop("arg_attrs")
    if given is None or not isa(given, ArrayAttr[DictionaryAttr]):
        return
    if len(given) != len(type.inputs):
        raise Unsupported("needs one entry in arg_attrs per argument")
    for attributes, input in zip(given, type.inputs, strict=True):
        count = len(_argument_types(input))
        yield from (
            attributes if i == min(1, count - 1) else DictionaryAttr({}) for i in range(count)
        )


def lower_function(
    op: Operation, rules: Mapping[str, Rule], symbols: Definitions
) -> list[Operation]:
    """A `func.func` or `util.func`, and its C interface if it asks for one."""
    name, type = symbol_name(op), op.get_attr_or_prop("function_type")
    if name is None or not isinstance(type, FunctionType):
        raise Unsupported("needs a name and a function type")
    inputs = [part for input in type.inputs for part in _argument_types(input)]
    visibility = op.get_attr_or_prop("sym_visibility")
    function = llvm.FuncOp(
        name,
        llvm.LLVMFunctionType(inputs, _result_type(type.outputs.data)),
        EXTERNAL,
        sym_visibility=visibility if isinstance(visibility, StringAttr) else None,
    )
    function.attributes.update(op.attributes)
    for key in function.get_irdl_definition().properties:
        function.attributes.pop(key, None)
    if isinstance(linkage := function.attributes.pop("llvm.linkage", None), llvm.LinkageAttr):
        function.linkage = linkage
    if op.get_attr_or_prop("no_inline") is not None:
        function.no_inline = UnitAttr()
    if attributes := list(_argument_attributes(op, type)):
        function.arg_attrs = ArrayAttr(attributes)
    returned = op.get_attr_or_prop("res_attrs")
    if returned is not None and isa(returned, ArrayAttr[DictionaryAttr]) and len(returned) == 1:
        function.res_attrs = returned
    if op.regions[0].first_block is not None:
        _lower_body(op, function, type.inputs.data, rules, symbols)
    if function.attributes.pop("llvm.emit_c_interface", None) is None:
        return [function]
    return [function, _c_interface(op, function, type, symbols)]


def lower_llvm_function(
    op: llvm.FuncOp, rules: Mapping[str, Rule], symbols: Definitions
) -> list[Operation]:
    """An `llvm.func`, whose body may hold ops of the other dialects."""
    function = op.clone_without_regions()
    if op.body.first_block is not None:
        _lower_body(op, function, op.function_type.inputs.data, rules, symbols)
    return [function]


def _lower_body(
    op: Operation,
    function: llvm.FuncOp,
    inputs: Sequence[Attribute],
    rules: Mapping[str, Rule],
    symbols: Definitions,
) -> None:
    if tuple(op.regions[0].blocks[0].arg_types) != tuple(inputs):
        raise Unsupported("has a body whose arguments do not match its type")
    b = Builder(function.function_type.inputs.data, op.location)
    t = Translator(rules, symbols, function.sym_name.data, b)
    t.region(op.regions[0], _received(b, inputs))
    t.finish().move_blocks(function.body)


def _c_interface(
    op: Operation, function: llvm.FuncOp, type: FunctionType, symbols: Definitions
) -> llvm.FuncOp:
    """`_mlir_ciface_<name>`, which takes descriptors, and first any struct result, by pointer.

    It calls a function that has a body, and is called by one that has none.
    """
    name = f"_mlir_ciface_{function.sym_name.data}"
    if name in symbols.source:
        raise Unsupported(f"asks for a C interface, but the module already has @{name}")
    result = _result_type(type.outputs.data)
    stored = result if isinstance(result, llvm.LLVMStructType) else None
    returned = None if stored else result
    inputs = [PTR if isinstance(input, MemRefType) else llvm_type(input) for input in type.inputs]
    signature = llvm.LLVMFunctionType([PTR, *inputs] if stored else inputs, returned)
    operands: list[SSAValue] = []

    if function.body.first_block is not None:
        b = Builder(signature.inputs.data, op.location)
        for argument, input in zip(b.entry.args[bool(stored) :], type.inputs, strict=True):
            if is_memref(input):
                operands += _passed(b, unpack(b, b.load(argument, llvm_type(input)), input), input)
            else:
                operands.append(argument)
        call = b.append(llvm.CallOp(function.sym_name.data, *operands, return_type=result))
        if stored:
            b.store(call.results[0], b.entry.args[0])
        b.append(llvm.ReturnOp(None if stored else call.returned))
        return llvm.FuncOp(name, signature, EXTERNAL, body=b.finish())

    b = Builder(function.function_type.inputs.data, op.location)
    if stored:
        operands.append(b.stack(stored))
    for value, input in zip(_received(b, type.inputs.data), type.inputs, strict=True):
        operands.append(packed := pack(b, value, input))
        if isinstance(value, Buffer):
            operands[-1] = b.stack(packed.type)
            b.store(packed, operands[-1])
    call = b.append(llvm.CallOp(name, *operands, return_type=returned))
    b.append(llvm.ReturnOp(b.load(operands[0], stored) if stored else call.returned))
    b.finish().move_blocks(function.body)
    # Each module that declares the function has a copy of this body.
    function.linkage = llvm.LinkageAttr("private")
    return llvm.FuncOp(name, signature, EXTERNAL)


@RULES("func.return", "util.return")
def _return(t: Translator, op: Operation) -> None:
    values = [t.packed(operand) for operand in op.operands]
    if len(values) > 1:
        values = [t.b.aggregate(struct([value.type for value in values]), values)]
    t.b.append(llvm.ReturnOp(*values))


@RULES("func.call", "util.call")
def _call(t: Translator, op: func.CallOp | util.CallOp) -> Results:
    b, types = t.b, op.result_types
    operands = [part for value in op.operands for part in _passed(b, t[value], value.type)]
    results = b.append(llvm.CallOp(op.callee, *operands, return_type=_result_type(types))).results
    if len(types) > 1:
        results = [b.field(results[0], llvm_type(type), i) for i, type in enumerate(types)]
    return [unpack(b, result, type) for result, type in zip(results, types, strict=True)]


@RULES("util.optimization_barrier")
def _forward(t: Translator, op: Operation) -> Results:
    return [t[operand] for operand in op.operands]


@RULES("iree_codegen.workgroup_count_hint")
def _ignore(t: Translator, op: Operation) -> None:
    """A hint for whoever launches the function."""


@RULES("builtin.unrealized_conversion_cast")
def _conversion_cast(t: Translator, op: Operation) -> Results:
    if list(map(llvm_type, op.operand_types)) != list(map(llvm_type, op.result_types)):
        raise Unsupported("converts between types that differ in LLVM; replace it by a real cast")
    pairs = zip(op.operands, op.result_types, strict=True)
    return [unpack(t.b, t.packed(operand), type) for operand, type in pairs]
