"""A kernel returns nothing, so each tensor that a function returns becomes a buffer argument."""

from dataclasses import dataclass

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import FloatAttr, FunctionType, IntegerAttr, MemRefType, TensorType
from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, SSAValue
from xdsl.traits import ConstantLike
from xdsl.utils.hints import isa

from pcf_xdsl.builders.code import Code
from pcf_xdsl.builders.shaped import sizes_of
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.extensions.linalg import structured
from pcf_xdsl.dialects.extensions.scf import ForallOp
from pcf_xdsl.dialects.iree.codegen import LoadFromBufferOp, StoreToBufferOp
from pcf_xdsl.formats.weights import elements_of, held_size
from pcf_xdsl.native.vulkan.host_code import HostCode
from pcf_xdsl.support.diagnostics import OpError, Unsupported
from pcf_xdsl.support.mixed import Mixed
from pcf_xdsl.support.rewriting import rewriter_at


@dataclass(frozen=True)
class Result:
    type: TensorType[Attribute]
    sizes: HostCode
    copy_of: int | None
    """The argument whose content the host puts in the buffer."""
    pattern: bytes | None
    """Or else the element with which it fills the buffer."""


def _init_of(value: SSAValue) -> SSAValue | None:
    """The tensor that a loop or a linalg op updates to get `value`."""
    if not isinstance(value, OpResult) or value.op.name == "linalg.fill":
        return None
    op, number = value.op, value.index
    if isinstance(op, pcf.ParallelOp):
        return out if isinstance(out := op.outs[number], SSAValue) else None
    if isinstance(op, ForallOp | scf.ForOp):
        return op.operands[len(op.operands) - len(op.results) + number]
    return view.outputs[number] if (view := structured(op)) else None


def _pattern(value: SSAValue) -> bytes | None:
    """The bytes of each element, if they are one constant."""
    if isinstance(op := value.owner, Operation) and op.name == "linalg.fill":
        number = ConstantLike.get_constant_value(op.operands[0])
        element = value.type.element_type if isa(value.type, TensorType) else None
        if isa(number, IntegerAttr | FloatAttr) and number.type == element:
            return number.type.pack([number.value.data])  # pyright: ignore[reportArgumentType]
    elif (elements := elements_of(ConstantLike.get_constant_value(value))) is not None:
        data, size = elements.data.data, held_size(elements.get_element_type())
        return data[:size] if data == data[:size] * (len(data) // size) else None
    return None


def _sizes(code: Code, start: SSAValue) -> list[Mixed]:
    assert isa(start.type, TensorType)
    if isinstance(start, OpResult) and isinstance(start.op, pcf.ParallelOp):
        out = start.op.outs[start.index]
        dynamic = iter(() if isinstance(out, SSAValue) else out.sizes)
        return [size if size >= 0 else next(dynamic) for size in start.type.get_shape()]
    return sizes_of(code, start)


def _start_of(value: SSAValue) -> tuple[SSAValue, Operation | Block | None]:
    """The tensor of which `value` is an update, and the op that updates it first."""
    start, user = value, None
    while (init := _init_of(start)) is not None:
        start, user = init, start.owner
    return start, user


def _shape_on_host(function: Operation, end: Operation, value: SSAValue) -> HostCode:
    if not isa(type := value.type, TensorType):
        raise OpError(
            end, f"returns {type}, but a kernel gives only tensors; store it in a memref argument"
        )
    try:
        return HostCode(function, _sizes(Code.before(end), _start_of(value)[0]))
    except Unsupported:
        raise OpError(
            end,
            f"returns a {type} whose shape the host cannot work out before the launch; "
            "store it in a memref argument",
        ) from None


def _move_to_argument(
    function: Operation, end: Operation, value: SSAValue, sizes: HostCode
) -> Result:
    """Workers could not wait for each other to fill a loop's init, so the host does that."""
    type, entry, code = value.type, function.regions[0].blocks[0], Code.before(end)
    assert isa(type, TensorType)
    start, user = _start_of(value)
    buffer = entry.insert_arg(MemRefType(type.element_type, type.get_shape()), len(entry.args))
    buffer.name_hint = "result"
    code.insert(StoreToBufferOp(value, buffer))
    copy_of = start.index if isinstance(start, BlockArgument) and start.owner is entry else None
    pattern = _pattern(start)
    if not isinstance(user, Operation) or (copy_of is None and pattern is None):
        return Result(type, sizes, None, None)
    position = max(at for at, operand in enumerate(user.operands) if operand is start)
    user.operands[position] = Code.before(user).value(LoadFromBufferOp(buffer, start.type))
    if isinstance(fill := start.owner, Operation) and start.first_use is None:
        rewriter_at(fill).erase(fill)
    return Result(type, sizes, copy_of, pattern)


def results_to_arguments(function: Operation) -> list[Result]:
    type, body = function.properties["function_type"], function.regions[0]
    if not isinstance(type, FunctionType) or not type.outputs:
        return []
    ends = [op for op in (b.last_op for b in body.blocks) if isinstance(op, func.ReturnOp)]
    if len(ends) != 1:
        raise OpError(function, "needs one func.return to give results; store them in memrefs")
    # Shapes come first, since moving one result hides the start of another that shares it.
    shaped = [(value, _shape_on_host(function, ends[0], value)) for value in ends[0].operands]
    results = [_move_to_argument(function, ends[0], value, sizes) for value, sizes in shaped]
    rewriter_at(ends[0]).replace(ends[0], func.ReturnOp())
    function.properties["function_type"] = FunctionType.from_lists(body.blocks[0].arg_types, [])
    function.properties.pop("res_attrs", None)
    return results
