"""The behavior of the ops that do not carry it as a trait, by name."""

from functools import cache

from xdsl.dialects.builtin import IntegerAttr, UnregisteredOp
from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation
from xdsl.traits import (
    MemoryEffect,
    MemoryEffectKind,
    NoMemoryEffect,
    RecursiveMemoryEffect,
    get_effects,
)

from pcf_xdsl.analysis.behavior import (
    Behavior,
    Effect,
    Runs,
    Storage,
    entry_arguments,
    last_operands,
)
from pcf_xdsl.analysis.passing import (
    into_reductions,
    leave_initializer,
    leave_reduction,
    leave_while,
    references,
    to_next_round,
    to_results,
)
from pcf_xdsl.dialects import pcf

_ALL = ("*",)


def _sync(op: Operation) -> Effect:
    assert isinstance(op, pcf.ParallelOp)
    waits = op.sync or (op.scope.has_barrier and op.has_syncing_refs)
    return Effect.WAIT if waits else Effect.NONE


def _ordering(op: Operation) -> Effect:
    ordering = op.properties.get("ordering")
    is_atomic = isinstance(ordering, IntegerAttr) and ordering.value.data != 0
    return Effect.WAIT if is_atomic or "volatile_" in op.properties else Effect.NONE


def _volatility(op: Operation) -> Effect:
    flag = op.properties.get("isVolatile")
    return Effect.WAIT if isinstance(flag, IntegerAttr) and flag.value.data else Effect.NONE


PURE = Behavior(runs=Runs.PARALLEL_LOOP)
UNKNOWN = Behavior(_ALL, _ALL, _ALL, _ALL, _ALL, effects=Effect.ANY)


def _openmp(runs: Runs, effects: Effect = Effect.WAIT) -> Behavior:
    """Its variables are read and written, and its regions get private copies of them."""
    return Behavior(_ALL, _ALL, effects=effects, runs=runs)


_ROWS: list[tuple[Behavior, str]] = [
    # Values and control flow
    (
        PURE,
        """affine.{max,min,yield} arith.{constant,extsi,remui} cf.{br,cond_br,switch}
        gpu.{block_dim,grid_dim,num_subgroups,return,subgroup_size,terminator,yield}
        hal.interface.{constant.load,workgroup.count} func.return iree_codegen.yield
        iree_linalg_ext.yield
        linalg.{index,yield} llvm.{br,cond_br,icmp,return,switch,unreachable}
        llvm.intr.{assume,fabs,lifetime.end,lifetime.start,stackrestore}
        memref.{alloca_scope.return,atomic_yield,dim,rank} omp.{terminator,yield}
        pcf.{br.cond_return,return,yield} pcf_ext.yield scf.{condition,reduce.return,yield}
        tensor.{generate,pad,parallel_insert_slice,yield} util.{assume.int,return}
        vector.{bitcast,contract,create_mask,multi_reduction,outerproduct,reduction,yield}""",
    ),
    (
        Behavior(passes=lambda op: {1: op.results, 2: op.results}),
        "arith.select llvm.select spirv.Select",
    ),
    (Behavior(passes=lambda op: last_operands(op, op.results)), "util.optimization_barrier"),
    (Behavior(calls=True), "func.call llvm.call spirv.FunctionCall util.call"),
    (
        Behavior(runs=Runs.ONCE, yields=to_results),
        """affine.if memref.alloca_scope scf.{execute_region,forall.in_parallel,if,index_switch}
        vector.mask""",
    ),
    (Behavior(runs=Runs.LOOP, passes=to_next_round, yields=to_next_round), "affine.for scf.for"),
    (
        Behavior(
            runs=Runs.LOOP,
            passes=lambda op: last_operands(op, entry_arguments(op)),
            yields=leave_while,
        ),
        "scf.while",
    ),
    (
        Behavior(runs=Runs.PARALLEL_LOOP, passes=into_reductions, yields=into_reductions),
        "scf.parallel",
    ),
    (Behavior(runs=Runs.PARALLEL_LOOP, yields=leave_reduction), "scf.reduce"),
    (Behavior(runs=Runs.PARALLEL_LOOP, yields=to_results), "affine.parallel"),
    (Behavior(runs=Runs.PARALLEL_LOOP), "omp.loop_nest scf.forall"),
    (
        Behavior(runs=Runs.NEVER),
        """builtin.module func.func gpu.{func,module} hal.executable
        hal.executable.{condition,export,variant} llvm.{func,mlir.global}
        memref.global omp.{critical.declare,declare_reduction,private} spirv.{func,module}
        util.{func,global,initializer}""",
    ),
    (Behavior(runs=Runs.NEVER), "iree_codegen.dispatch_config"),
    (
        PURE,
        """hal.{executable_end,executable.variant_end,interface.constant.load,return}
        iree_codegen.workgroup_count_hint util.{global.address,unfoldable_constant}""",
    ),
    (Behavior(views=(0,)), "iree_codegen.{fusion_barrier,index_hint}"),
    # PCF
    (
        Behavior(
            views=references,
            allocates=Storage.HEAP,
            effects=_sync,
            runs=Runs.PER_WORKER,
            yields=leave_initializer,
        ),
        "pcf.generic",
    ),
    (
        Behavior(views=references, allocates=Storage.HEAP, effects=_sync, runs=Runs.PARALLEL_LOOP),
        "pcf.loop",
    ),
    (Behavior(effects=Effect.WAIT, runs=Runs.PARALLEL_LOOP), "pcf_ext.scan"),
    # Making and freeing buffers
    (Behavior(allocates=Storage.HEAP), "gpu.alloc memref.alloc pcf.alloc"),
    (Behavior(allocates=Storage.STACK), "llvm.{alloca,intr.stacksave} memref.alloca"),
    (Behavior(allocates=Storage.GLOBAL), "llvm.mlir.addressof memref.get_global"),
    (Behavior(reads=_ALL, allocates=Storage.HEAP), "bufferization.clone"),
    (Behavior(reads=(0,), frees=(0,), views=(0,)), "memref.realloc"),
    (Behavior(frees=_ALL), "gpu.dealloc memref.dealloc"),
    (Behavior(frees=("memrefs",)), "bufferization.dealloc"),
    # A binding may overlap any other, and a constant pointer points anywhere.
    (
        PURE,
        """hal.interface.binding.subspan llvm.{inttoptr,mlir.constant}
        llvm.mlir.{poison,undef,zero} ub.{poison,unreachable}""",
    ),
    (
        Behavior(views=(0,)),
        """amdgpu.fat_raw_buffer_cast iree_codegen.swizzle_hint iree_gpu.buffer_resource_cast
        llvm.{addrspacecast,bitcast,extractelement,freeze,getelementptr}
        memref.{assume_alignment,cast,collapse_shape,expand_shape,extract_strided_metadata}
        memref.{memory_space_cast,reinterpret_cast,subview,transpose,view} pcf.get_memref
        vector.type_cast""",
    ),
    (Behavior(views=_ALL), "llvm.{insertelement,shufflevector} memref.distinct_objects"),
    (Behavior(reads=(1,), views=(0,)), "memref.reshape"),
    (
        Behavior(keeps=_ALL, views=_ALL),
        "builtin.unrealized_conversion_cast",
    ),
    (
        Behavior(keeps=_ALL),
        "llvm.{extractvalue,insertvalue,ptrtoint} memref.extract_aligned_pointer_as_index",
    ),
    # Reading and writing
    (
        Behavior(reads=(0,)),
        """affine.{load,prefetch,vector_load} llvm.intr.masked.{gather,load} memref.{load,prefetch}
        pcf.read_slice vector.{expandload,gather,load,maskedload,transfer_read}""",
    ),
    (
        Behavior(writes=(1,), keeps=(0,)),
        "affine.store llvm.intr.masked.{scatter,store} memref.store",
    ),
    (
        Behavior(writes=(1,)),
        """affine.vector_store bufferization.materialize_in_destination
        iree_codegen.store_to_buffer iree_tensor_ext.dispatch.tensor.store
        vector.{store,transfer_write}""",
    ),
    (Behavior(writes=(0,)), "vector.{compressstore,maskedstore,scatter}"),
    (Behavior(reads=(0,), writes=(1,)), "memref.copy pcf.write_slice"),
    (Behavior(reads=(0,), writes=(1,), runs=Runs.PARALLEL_LOOP), "linalg.{copy,fill}"),
    (Behavior(reads=_ALL, writes=(1, 2), runs=Runs.LOOP), "iree_linalg_ext.scan"),
    (Behavior(reads=(0,), effects=_ordering), "llvm.load"),
    (Behavior(writes=(1,), keeps=(0,), effects=_ordering), "llvm.store"),
    (Behavior(reads=(1,), writes=(0,), effects=_volatility), "llvm.intr.{memcpy,memmove,memset}"),
    (Behavior(reads=(1,), writes=(1,), effects=Effect.WAIT), "memref.atomic_rmw"),
    (
        Behavior(reads=(0,), writes=(0,), effects=Effect.WAIT, runs=Runs.LOOP),
        "memref.generic_atomic_rmw",
    ),
    (
        Behavior(reads=(0,), writes=(0,), keeps=(1, 2), effects=Effect.WAIT),
        "llvm.{atomicrmw,cmpxchg}",
    ),
    (
        Behavior(_ALL, _ALL, keeps=_ALL, effects=Effect.WAIT),
        """gpu.{host_register,host_unregister,memcpy} memref.{dma_start,dma_wait}
        affine.{dma_start,dma_wait}
        omp.{map.info,target_data,target_enter_data,target_exit_data,target_update}""",
    ),
    # Tensors, which may stay in the buffer that they come from
    (
        Behavior(reads=(0,), views=(0,)),
        """bufferization.to_tensor iree_codegen.load_from_buffer
        iree_tensor_ext.dispatch.tensor.load""",
    ),
    (Behavior(views=(0,)), "bufferization.to_buffer"),
    (PURE, "bufferization.{alloc_tensor,dealloc_tensor}"),
    (
        Behavior(reads=_ALL, writes=(1,), runs=Runs.PARALLEL_LOOP),
        "linalg.{pack,softmax,unpack}",
    ),
    # SPIR-V
    (
        PURE,
        """spirv.{ArrayLength,Branch,BranchConditional,ConvertUToPtr,Return,ReturnValue,Switch}
        spirv.{KHR.CooperativeMatrixLength,KHR.CooperativeMatrixMulAdd,Unreachable}
        spirv.mlir.{merge,yield}""",
    ),
    (
        Behavior(runs=Runs.ONCE, yields=to_results),
        "spirv.{SpecConstantOperation,mlir.loop,mlir.selection}",
    ),
    (Behavior(keeps=_ALL, allocates=Storage.STACK), "spirv.Variable"),
    (Behavior(views=(0,)), "spirv.{AccessChain,InBoundsPtrAccessChain,PtrAccessChain}"),
    # Two variables may be bound to one buffer.
    (PURE, "spirv.mlir.addressof"),
    (Behavior(keeps=_ALL), "spirv.ConvertPtrToU"),
    (Behavior(reads=(0,)), "spirv.Load"),
    (Behavior(writes=(0,), keeps=(1,)), "spirv.Store"),
    (Behavior(reads=(1,), writes=(0,)), "spirv.CopyMemory"),
    (
        Behavior(reads=(0,), writes=(0,), effects=Effect.WAIT),
        """spirv.Atomic{And,CompareExchange,CompareExchangeWeak,Exchange,IAdd,IDecrement}
        spirv.Atomic{IIncrement,ISub,Load,Or,SMax,SMin,Store,UMax,UMin,Xor}
        spirv.EXT.AtomicF{Add,Max,Min} spirv.KHR.CooperativeMatrix{Load,Store}""",
    ),
    (
        Behavior(effects=Effect.WAIT),
        """spirv.Group{Broadcast,FAdd,FMax,FMin,IAdd,SMax,SMin,UMax,UMin}
        spirv.KHR.{GroupFMul,GroupIMul,SubgroupBallot} spirv.{ControlBarrier,MemoryBarrier}""",
    ),
    (
        Behavior(effects=Effect.READ | Effect.WRITE),
        """spirv.Image spirv.Image{DrefGather,Fetch,QuerySize,Read,SampleExplicitLod}
        spirv.Image{SampleImplicitLod,SampleProjDrefImplicitLod,Write}""",
    ),
    # Workers and the world
    (
        Behavior(per_worker=True),
        "gpu.{block_id,global_id,lane_id,subgroup_id,thread_id} hal.interface.workgroup.id",
    ),
    (
        Behavior(effects=Effect.WAIT, runs=Runs.PARALLEL_LOOP),
        """gpu.{all_reduce,barrier,rotate,shuffle,subgroup_broadcast,subgroup_reduce,wait}
        llvm.fence
        omp.{barrier,cancel,cancellation_point,flush,taskwait,taskyield} pcf_ext.barrier""",
    ),
    (_openmp(Runs.PER_WORKER), "omp.{parallel,teams}"),
    (_openmp(Runs.ONCE), "omp.{critical,masked,master,scan,single,taskgroup,wsloop}"),
    (_openmp(Runs.ONCE, Effect.NONE), "omp.{distribute,simd}"),
    (
        Behavior(_ALL, _ALL, keeps=_ALL, views=_ALL, effects=Effect.WAIT),
        "gpu.launch omp.{target,task,taskloop}",
    ),
    (
        Behavior(reads=_ALL, effects=Effect.OUTPUT),
        """cf.assert llvm.intr.{debugtrap,trap}
        printf.{print_char,print_format,print_int} vector.print""",
    ),
    (Behavior(effects=Effect.READ), "util.global.{load,load.indirect}"),
    (Behavior(keeps=_ALL, effects=Effect.WRITE), "util.global.{store,store.indirect}"),
    (UNKNOWN, "gpu.launch_func llvm.{call_intrinsic,inline_asm}"),
]


def _names(pattern: str) -> list[str]:
    prefix, brace, choices = pattern.partition("{")
    return [prefix + choice for choice in choices[:-1].split(",")] if brace else [pattern]


TABLE = {name: row for row, text in _ROWS for word in text.split() for name in _names(word)}


def _structured(op_type: type[Operation]) -> Behavior | None:
    """A linalg op reads its operands and writes its outputs, which some classes call `init`."""
    if not (op_type.name.startswith("linalg.") and issubclass(op_type, IRDLOperation)):
        return None
    names = dict(op_type.get_irdl_definition().operands)
    outputs = tuple(name for name in ("outputs", "init") if name in names)
    return Behavior(reads=_ALL, writes=outputs, runs=Runs.PARALLEL_LOOP) if outputs else None


@cache
def stated_behavior(op_type: type[Operation]) -> Behavior | None:
    """The trait or the table entry of an op, or None if it has neither."""
    traits = () if issubclass(op_type, UnregisteredOp) else op_type.get_traits_of_type(Behavior)
    return next(iter(traits), TABLE.get(op_type.name) or _structured(op_type))


_KINDS = {
    MemoryEffectKind.READ: Effect.READ,
    MemoryEffectKind.WRITE: Effect.WRITE,
    MemoryEffectKind.ALLOC: Effect.ALLOCATE,
    MemoryEffectKind.FREE: Effect.FREE,
}
# xDSL's traits do not tell where an address goes.
_NO_ACCESS = Behavior(keeps=_ALL, views=_ALL)


@cache
def _fixed_behavior(op_type: type[Operation]) -> Behavior | None:
    """The behavior of all ops of a class, or None if xDSL's traits must be asked about each."""
    if issubclass(op_type, UnregisteredOp):
        return UNKNOWN
    if (stated := stated_behavior(op_type)) is not None:
        return stated
    traits = op_type.get_traits_of_type(MemoryEffect)
    return _NO_ACCESS if traits and all(isinstance(t, NoMemoryEffect) for t in traits) else None


def behavior_of(op: Operation) -> Behavior:
    """What `op` does, by its `Behavior` trait or our table.

    With neither, it may view and keep its operands. It then has the effects that xDSL's traits
    state, or else all effects.

    Args:
        op: Any op.

    Returns:
        Its description.

    Example:
        >>> behavior_of(pcf_xdsl.parse("%a = memref.alloc() : memref<f32>").ops.first).allocates
        <Storage.HEAP: 1>
    """
    return _fixed_behavior(type(op)) or _by_effects(op)


def _by_effects(op: Operation) -> Behavior:
    if op.regions and op.has_trait(RecursiveMemoryEffect):
        is_plain = type(op.get_trait(RecursiveMemoryEffect)) is RecursiveMemoryEffect
        return _NO_ACCESS if is_plain else UNKNOWN
    if (instances := get_effects(op)) is None:
        return UNKNOWN
    if not instances:
        return _NO_ACCESS
    effects = Effect.NONE
    for instance in instances:
        effects |= _KINDS[instance.kind]
    reads, writes, frees = (
        _ALL if effects & kind else () for kind in (Effect.READ, Effect.WRITE, Effect.FREE)
    )
    return Behavior(reads, writes, frees, _ALL, _ALL, effects=effects)


def is_described(op: Operation) -> bool:
    """Whether `op` has a `Behavior` trait or an entry in our table."""
    return stated_behavior(type(op)) is not None
