"""The bufferization dialect, and IREE's ops that copy between a memref and a tensor."""

from xdsl.dialects import bufferization
from xdsl.ir import Operation

from pcf_xdsl.dialects.extensions.bufferization import DeallocOp, DeallocTensorOp
from pcf_xdsl.interpreter.access import MemRef
from pcf_xdsl.interpreter.findings import Fault, OutOfBounds, shape_text
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.memory import Tensor
from pcf_xdsl.interpreter.ops.memref import free, has_own_layout
from pcf_xdsl.interpreter.ops.tensor import check_shape, empty
from pcf_xdsl.interpreter.steps import Action, Unary, Values, action, function, reader, shape_reader
from pcf_xdsl.interpreter.workers import Env


@function(bufferization.ToTensorOp, "iree_codegen.load_from_buffer")
def define_to_tensor(machine: Machine, op: Operation) -> Unary:
    def to_tensor(source: MemRef) -> Tensor:
        check_shape(source.shape, op.result_types[0])
        return source.copy_out(op, source.window)

    return to_tensor


@function(bufferization.ToBufferOp, bufferization.CloneOp)
def define_new_buffer(machine: Machine, op: Operation) -> Unary:
    def copy(source: Tensor | MemRef) -> MemRef:
        check_shape(source.shape, op.result_types[0])
        content = source.copy_out(op, source.window) if isinstance(source, MemRef) else source
        made = machine.memory.holding(op.results[0], content)
        made.buffer.is_read_only = "read_only" in op.properties
        if has_own_layout(op.result_types[0]):
            made.buffer.base = None
        return made

    return copy


@action(bufferization.MaterializeInDestinationOp, "iree_codegen.store_to_buffer")
def define_materialize(machine: Machine, op: Operation) -> Action:
    operands = reader(op.operands)

    def materialize(env: Env) -> Values:
        source, dest = operands(env)
        if isinstance(dest, MemRef):
            dest.scatter(op, dest.window, source)
            return ()
        if source.shape != dest.shape:
            sizes = f"{shape_text(source.shape)} elements into {shape_text(dest.shape)}"
            raise Fault(f"is out of bounds: it puts {sizes}", OutOfBounds)
        return [source]

    return materialize


@action(bufferization.AllocTensorOp)
def define_alloc_tensor(machine: Machine, op: bufferization.AllocTensorOp) -> Action:
    if op.copy is not None:
        return reader([op.copy])
    shape = shape_reader(op.tensor.type, op.dynamic_sizes)
    return lambda env: [empty(op.tensor.type, shape(env))]


@action(DeallocTensorOp)
def define_dealloc_tensor(machine: Machine, op: Operation) -> Action:
    return lambda env: ()


@action(DeallocOp)
def define_dealloc(machine: Machine, op: DeallocOp) -> Action:
    memrefs, conditions, retained = map(reader, (op.memrefs, op.conditions, op.retained))

    def dealloc(env: Env) -> Values:
        pairs = zip(memrefs(env), conditions(env), strict=True)
        owned = {view.buffer: view for view, condition in pairs if condition}
        kept = [view.buffer for view in retained(env)]
        for buffer, view in owned.items():
            if buffer not in kept:
                free(op, view)
        return [buffer in owned for buffer in kept]

    return dealloc
