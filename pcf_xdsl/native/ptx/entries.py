"""The entry that a launch calls, which hands a kernel's function its arguments."""

from collections.abc import Sequence

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    IndexType,
    IntegerType,
    ModuleOp,
    NoneAttr,
    StringAttr,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.builders.llvm.ops import Index
from pcf_xdsl.builders.llvm.types import PTR
from pcf_xdsl.native.ptx.workers import WARP_SIZE, Workers
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.transforms.gpu_kernels import Levels
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.symbols import EXTERNAL, Definitions
from pcf_xdsl.transforms.lower_to_llvm.translator import Translator
from pcf_xdsl.transforms.lower_to_llvm.types import is_memref, llvm_type, static_layout
from pcf_xdsl.transforms.lower_to_llvm.values import row_major
from pcf_xdsl.transforms.workgroup_globals import is_in_workgroup_memory


def parameter_types(type: Attribute) -> list[Attribute]:
    """What a launch passes for an argument of this type."""
    if is_in_workgroup_memory(type):
        raise Unsupported("takes workgroup memory, which no launch can pass; allocate it inside")
    if is_memref(type):
        stated = static_layout(type)
        passed = stated[: type.get_num_dims() + 1] if type.layout == NoneAttr() else stated
        return [PTR, *[i64] * passed.count(None)]
    if not isa(type, IndexType | IntegerType | AnyFloat):
        raise Unsupported(f"takes a {type}, but a kernel takes only numbers and ranked memrefs")
    if isa(held := llvm_type(type), IntegerType):
        if held.bitwidth > 64:
            raise Unsupported(f"takes a {type}, which is wider than 64 bits; pass it in a memref")
        return [IntegerType(max(8, 1 << (held.bitwidth - 1).bit_length()))]
    return [held]


def _arguments(b: Builder, types: Sequence[Attribute]) -> list[SSAValue]:
    given, arguments = iter(b.entry.args), list[SSAValue]()
    for type in types:
        first = next(given)
        if not is_memref(type):
            arguments.append(b.resize(first, llvm_type(type)))
            continue
        stated, is_plain = static_layout(type), type.layout == NoneAttr()
        passed = stated[: type.get_num_dims() + 1] if is_plain else stated
        layout: list[Index] = [next(given) if known is None else known for known in passed]
        layout += row_major(b, layout[1:]) if is_plain else ()
        arguments += [first, first, *map(b.value, layout)]
    return arguments


def add_entry(
    function: llvm.FuncOp,
    types: Sequence[Attribute],
    name: str,
    levels: Levels,
    size: tuple[int, ...] | None,
) -> None:
    """Beside the lowered `function`, whose arguments had these `types`."""
    home = function.parent_op()
    assert isinstance(home, ModuleOp)
    parameters = [part for type in types for part in parameter_types(type)]
    b, symbols = Builder(parameters, function.location), Definitions(home, Analysis(home))

    def call() -> None:
        b.append(llvm.CallOp(function.sym_name.data, *_arguments(b, types)))

    if levels.threads or levels.subgroups:
        call()
    else:
        # The other threads would only repeat the work of these.
        thread = Workers(Translator({}, symbols, name, b), levels, size).thread()
        b.if_else(b.compare("ult", thread, WARP_SIZE if levels.lanes else 1), call)
    b.append(llvm.ReturnOp())
    entry = llvm.FuncOp(name, llvm.LLVMFunctionType(parameters), EXTERNAL, body=b.finish())
    if size is not None:
        required = [StringAttr("nvvm.reqntid"), StringAttr(",".join(map(str, size)))]
        entry.attributes["passthrough"] = ArrayAttr([ArrayAttr(required)])
    home.body.block.add_ops([*symbols.take_added(), entry])
