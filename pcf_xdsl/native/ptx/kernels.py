"""From functions on GPU scopes to LLVM IR for the NVPTX back end.

Each kernel is lowered on its own, since a function that two of them call may mean other workers
in each.
"""

import re
from collections.abc import Sequence
from math import prod

from xdsl.context import Context
from xdsl.dialects import llvm, memref
from xdsl.dialects.builtin import FunctionType, IntegerAttr, ModuleOp, StringAttr, UnitAttr, i32
from xdsl.ir import Operation

from pcf_xdsl.analysis import Analysis, Effect
from pcf_xdsl.analysis.calls import is_function
from pcf_xdsl.analysis.symbols import symbol_name
from pcf_xdsl.builders.code import Code
from pcf_xdsl.builders.llvm.types import least_bytes
from pcf_xdsl.dialects.iree.dispatch import Launch
from pcf_xdsl.native.backend import binding
from pcf_xdsl.native.export import to_llvm_ir
from pcf_xdsl.native.export.symbols import (
    is_definition,
    keep_reachable,
    rename_definitions,
    top_level_ops,
    unused_name,
)
from pcf_xdsl.native.ptx import memory
from pcf_xdsl.native.ptx.device_math import use_libdevice
from pcf_xdsl.native.ptx.entries import add_entry
from pcf_xdsl.native.ptx.machine import TRIPLE
from pcf_xdsl.native.ptx.workers import BLOCK_SIZES, WARP_SIZE, worker_rules
from pcf_xdsl.support.diagnostics import OpError, Unsupported, op_name
from pcf_xdsl.support.limits import deep_stack
from pcf_xdsl.support.rewriting import collector_paused, rewriter_at, walk
from pcf_xdsl.support.verifier import verify
from pcf_xdsl.transforms.gpu_kernels import Levels, axis_of, kernels_among, lower_for_gpu
from pcf_xdsl.transforms.lower_to_llvm import Rule, Translator, lower_to_llvm
from pcf_xdsl.transforms.lower_to_llvm.symbols import INTERNAL
from pcf_xdsl.transforms.stages import run_stages
from pcf_xdsl.transforms.workgroup_globals import (
    is_in_workgroup_memory,
    largest_shape,
    make_all_globals,
    workgroup_allocations,
)

_DEFAULT_SIZE = 64, 1, 1
_LARGEST_SIZE, _MOST_THREADS = (1024, 1024, 64), 1024
_MOST_SHARED_BYTES = 48 * 1024
_NOT_ON_GPUS = ("gpu.", "hal.", "omp.", "printf.", "vector.print", "memref.realloc")
_RESERVED = ("malloc", "free", "vprintf", "WARP_SZ")
_CONFIGURATION = "iree_codegen.dispatch_config"
_ENTRY = "pcf.entry"


def _block_size(given: Sequence[int]) -> tuple[int, ...]:
    size = (*given, 1, 1)[:3]
    fits = all(0 < each <= most for each, most in zip(size, _LARGEST_SIZE, strict=True))
    if len(given) > 3 or not fits or prod(size) > _MOST_THREADS:
        raise ValueError(
            f"a block has up to three positive sizes, at most 64 along z and {_MOST_THREADS} "
            f"in all, not {tuple(given)}; give another workgroup-size"
        )
    return size


def _size_for(function: Operation, module: ModuleOp, levels: Levels) -> tuple[int, ...] | None:
    """When the caller has given none."""
    stated = Launch.of(function)
    if levels.splits_workgroups and stated.workgroup_size:
        try:
            return _block_size(stated.workgroup_size)
        except ValueError as problem:
            raise OpError(function, f"cannot be launched: {problem}") from None
    is_needed = any(largest_shape(op) is None for op in workgroup_allocations(module))
    return _DEFAULT_SIZE if is_needed else None


def _fix_sizes(module: ModuleOp, levels: Levels, size: tuple[int, ...] | None) -> None:
    """As constants, they can give the size of shared memory."""
    for op in list(walk(module)):
        if op.name == "gpu.subgroup_size":
            number = WARP_SIZE
        elif size is not None and op.name in BLOCK_SIZES:
            number = size[axis_of(op)]
        elif size is not None and op.name == "gpu.num_subgroups":
            number = -(-prod(size) // WARP_SIZE) if levels.splits_subgroups else prod(size)
        else:
            continue
        rewriter = rewriter_at(op)
        rewriter.replace(op, [], [Code(rewriter).index(number)])


def _check(function: Operation, module: ModuleOp, levels: Levels) -> None:
    type = function.properties.get("function_type")
    if function.name not in ("func.func", "util.func") or not isinstance(type, FunctionType):
        raise OpError(function, "cannot become a kernel; write it as a func.func")
    if type.outputs:
        problem = "has results, but a kernel has none; store them in a memref argument"
        raise OpError(function, problem)
    if levels.lanes and (lanes := Launch.of(function).subgroup_size) not in (None, WARP_SIZE):
        problem = f"is for subgroups of {lanes}, but a warp has 32 lanes; compile it for CUDA"
        raise OpError(function, problem)
    for op in top_level_ops(module):
        if not is_definition(op):
            raise OpError(op, "is defined elsewhere, where a GPU cannot reach it; define it here")
        is_shared = isinstance(op, memref.GlobalOp) and is_in_workgroup_memory(op.type)
        if is_shared and op.properties["initial_value"] != UnitAttr():
            raise OpError(op, "is in workgroup memory, which starts undefined; store to it")


def _refuse(t: Translator, op: Operation) -> None:
    raise Unsupported("cannot be part of a PTX kernel; docs/ptx.md lists what can")


def _rules(module: ModuleOp, levels: Levels, size: tuple[int, ...] | None) -> dict[str, Rule]:
    refused = (name for name in map(op_name, walk(module)) if name.startswith(_NOT_ON_GPUS))
    return {**dict.fromkeys(refused, _refuse), **memory.RULES, **worker_rules(levels, size)}


def _place_shared_memory(function: Operation, module: ModuleOp, names: set[str | None]) -> None:
    total = 0
    for op in top_level_ops(module):
        if isinstance(op, llvm.GlobalOp) and op.sym_name.data in names:
            op.addr_space = IntegerAttr(memory.SHARED_SPACE, i32)
            op.linkage = INTERNAL
            for zeros in list(op.body.blocks):
                op.body.detach_block(zeros)
        if isinstance(op, llvm.GlobalOp) and op.addr_space.value.data == memory.SHARED_SPACE:
            total += least_bytes(op.global_type)
    if total > _MOST_SHARED_BYTES:
        raise OpError(
            function,
            f"needs {total} bytes of workgroup memory, but PTX allows {_MOST_SHARED_BYTES}; "
            "use smaller tiles",
        )


def _hide_behind_entry(module: ModuleOp, waits: bool) -> None:
    for op in top_level_ops(module):
        if not isinstance(op, llvm.FuncOp | llvm.GlobalOp) or not is_definition(op):
            continue
        if op.sym_name.data != _ENTRY:
            op.linkage = INTERNAL
        if isinstance(op, llvm.FuncOp):
            op.attributes["convergent"] = UnitAttr()
            if waits:
                # LLVM would move accesses through a `noalias` pointer across barriers.
                op.arg_attrs = None


def _alone(root: ModuleOp, kernel: Operation) -> tuple[ModuleOp, Operation]:
    """A copy of what the kernel uses, under names that clash with none of C's or NVIDIA's."""
    module = root.clone()
    function = top_level_ops(module)[top_level_ops(root).index(kernel)]
    keep_reachable(module, function)
    rename_definitions(module, lambda name: True)
    return module, function


def _lower_kernel(
    ctx: Context, root: ModuleOp, kernel: Operation, size: tuple[int, ...] | None
) -> ModuleOp:
    """A module of the llvm dialect, in which only the entry is visible from outside."""
    module, function = _alone(root, kernel)
    analysis = Analysis(module)
    levels = Levels.of(function, analysis)
    waits = Effect.WAIT in analysis.effects.of(function.regions[0])
    _check(kernel, module, levels)
    size = size or _size_for(kernel, module, levels)
    _fix_sizes(module, levels, size)
    make_all_globals(module)
    run_stages(ctx, module, after="lower-pcf", through="lower-scf-to-cf")
    declared = (op for op in top_level_ops(module) if isinstance(op, memref.GlobalOp))
    shared = {symbol_name(op) for op in declared if is_in_workgroup_memory(op.type)}
    name, types = symbol_name(function), function.regions[0].blocks[0].arg_types
    # The analyses must expect any arguments, even of a kernel that was private.
    function.properties.pop("sym_visibility", None)
    lower_to_llvm(module, _rules(module, levels, size))
    lowered = next(op for op in top_level_ops(module) if symbol_name(op) == name)
    assert isinstance(lowered, llvm.FuncOp)
    try:
        add_entry(lowered, types, _ENTRY, levels, size)
    except Unsupported as problem:
        raise OpError(kernel, str(problem)) from None
    _place_shared_memory(kernel, module, shared)
    _hide_behind_entry(module, waits)
    for scope in reversed([op for op in walk(module) if isinstance(op, ModuleOp)]):
        use_libdevice(scope)
    module.attributes = {"llvm.target_triple": StringAttr(TRIPLE)}
    return module


def _identifier(name: str, taken: set[str]) -> str:
    """A name that PTX allows, which is then taken."""
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    name = name if re.match(r"[A-Za-z]|_[A-Za-z0-9]", name) else f"k{name}"
    taken.add(name := unused_name(name, taken))
    return name


def kernels_as_llvm_ir(ctx: Context, module: ModuleOp, workgroup_size: Sequence[int] = ()) -> str:
    """Each kernel is a `ptx_kernel` function. `module` is not changed."""
    size = _block_size(workgroup_size) if workgroup_size else None
    with deep_stack(), collector_paused():
        verify(module)
        root = module.clone()
        lower_for_gpu(ctx, root)
        for op in top_level_ops(root):
            if not is_function(op) and op.name not in ("memref.global", _CONFIGURATION):
                raise OpError(
                    op, "is neither a function nor a memref.global; move it into a kernel"
                )
        if not (kernels := kernels_among(top_level_ops(root), Analysis(root))):
            raise OpError(module, "holds no function with a body, so there is no kernel to print")
        texts = [to_llvm_ir(_lower_kernel(ctx, root, kernel, size)) for kernel in kernels]

    taken, context = set[str](_RESERVED), binding.create_context()
    names = [_identifier(symbol_name(kernel) or "", taken) for kernel in kernels]
    whole = binding.parse_assembly(f'target triple = "{TRIPLE}"', context)
    for name, text in zip(names, texts, strict=True):
        # xDSL does not know this calling convention.
        text = text.replace(f'\ndefine void @"{_ENTRY}"(', f'\ndefine ptx_kernel void @"{_ENTRY}"(')
        part = binding.parse_assembly(text, context)
        entry = part.get_function(_ENTRY)
        for each in *part.functions, *part.global_variables:
            if not each.is_declaration and each.name != _ENTRY:
                each.name = _identifier(each.name, taken)
        entry.name = name
        whole.link_in(part)
    return str(whole)
