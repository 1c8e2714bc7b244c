"""The Python interface: parse and lower a module, and run it natively."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass, PassPipeline
from xdsl.universe import Universe

from pcf_xdsl.formats.spirv_binary.files import is_binary, read_binary
from pcf_xdsl.formats.text.parsing import decode, file_error, parse_source
from pcf_xdsl.support.limits import deep_stack
from pcf_xdsl.support.rewriting import collector_paused
from pcf_xdsl.support.source import Source
from pcf_xdsl.support.verifier import require_op, verify
from pcf_xdsl.transforms.pipeline import apply_pass, instantiate

if TYPE_CHECKING:
    from pcf_xdsl.interpreter.counts import Counts
    from pcf_xdsl.native.cpu.jit import NativeFunction
    from pcf_xdsl.native.shaders.dispatch import Device
    from pcf_xdsl.native.vulkan import Device as VulkanDevice
    from pcf_xdsl.native.vulkan.kernels import Kernel
    from pcf_xdsl.transforms.lower_to_llvm import Rule

__all__ = ["dispatch", "jit", "lower", "parse", "parse_file", "to_spirv"]

Pipeline: TypeAlias = str | ModulePass | PassPipeline | Iterable["Pipeline"]
"""What follows `-p` on the command line, a pass, or a list of these."""


@cache
def _installed() -> Universe:
    return Universe.get_multiverse()


def _context(given: Context | None, allow_unregistered: bool = False) -> Context:
    """The caller's context, or a new one with the dialects of every installed plugin."""
    if given is None:
        ctx = Context(allow_unregistered)
        for name, factory in _installed().all_dialects.items():
            ctx.register_dialect(name, factory)
        return ctx
    if allow_unregistered and not given.allow_unregistered:
        given = given.clone()
        given.allow_unregistered = True
    return given


def _read(source: Source, ctx: Context | None, allow_unregistered: bool) -> ModuleOp:
    # Whoever has a context of their own may print through it, as xDSL's drivers do.
    module = parse_source(_context(ctx, allow_unregistered), source, shares_blobs=ctx is not None)
    verify(module)
    return module


def parse(
    text: str,
    name: str = "<string>",
    *,
    ctx: Context | None = None,
    allow_unregistered: bool = False,
) -> ModuleOp:
    """The verified module in `text`. Each op's location is `name` with its line and column.

    Without a `ctx`, the dialects of xDSL and of every installed plugin are known.
    """
    return _read(Source.of(name, text), ctx, allow_unregistered)


def parse_file(
    path: str | Path, *, ctx: Context | None = None, allow_unregistered: bool = False
) -> ModuleOp:
    """As `parse`, for a UTF-8 file or a SPIR-V binary, which is told by its first word."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise file_error(path, "read the file", error) from None
    if is_binary(data, str(path)):
        return read_binary(str(path), data)
    return _read(decode(str(path), data), ctx, allow_unregistered)


def _passes(pipeline: Pipeline) -> list[ModulePass]:
    match pipeline:
        case str():
            return instantiate("pass", _installed().all_passes, pipeline)
        case ModulePass():
            return [pipeline]
        case PassPipeline():
            return list(pipeline.passes)
        case _:
            return [module_pass for part in pipeline for module_pass in _passes(part)]


def copy_of(module: ModuleOp) -> ModuleOp:
    """A clone that also keeps the names of blocks."""
    blocks: dict[Block, Block] = {}
    with deep_stack(), collector_paused():
        clone = module.clone(block_mapper=blocks)
    for block, cloned in blocks.items():
        cloned.name_hint = block.name_hint
    return clone


def stages(
    module: ModuleOp, pipeline: Pipeline, ctx: Context | None = None
) -> Iterator[tuple[ModulePass | None, ModuleOp]]:
    """One copy of `module`, verified: first as it is, and then after each pass has changed it."""
    passes = _passes(pipeline)
    ctx = _context(ctx)
    verify(module)
    module = copy_of(module)
    yield None, module
    for module_pass in passes:
        apply_pass(ctx, module, module_pass)
        verify(module, f" after pass '{module_pass.name}'")
        yield module_pass, module


def lower(module: ModuleOp, pipeline: Pipeline, *, ctx: Context | None = None) -> ModuleOp:
    """A new module: `module` after the passes of `pipeline`, verified after each one."""
    *_, (_, lowered) = stages(module, pipeline, ctx)
    return lowered


@overload
def jit(
    module: ModuleOp,
    symbol: str = "main",
    *,
    passes: Pipeline = (),
    rules: Mapping[str, Rule] | None = None,
    exact: bool = False,
    device: Literal["cpu"] = "cpu",
    ctx: Context | None = None,
) -> NativeFunction: ...


@overload
def jit(
    module: ModuleOp,
    symbol: str = "main",
    *,
    passes: Pipeline = (),
    device: Literal["vulkan"] | VulkanDevice,
    workers: Counts = None,
    index_bits: int | None = None,
    ctx: Context | None = None,
) -> Kernel: ...


def jit(
    module: ModuleOp,
    symbol: str = "main",
    *,
    passes: Pipeline = (),
    rules: Mapping[str, Rule] | None = None,
    exact: bool = False,
    device: str | VulkanDevice = "cpu",
    workers: Counts = None,
    index_bits: int | None = None,
    ctx: Context | None = None,
) -> NativeFunction | Kernel:
    """The function `symbol` as native code, to call with numbers and NumPy arrays.

    `passes` run first, on a copy of the module. `rules` lower ops of other dialects, as in
    `lower_to_llvm`. With `exact`, linalg ops keep the order and rounding of every float operation.
    With `device="vulkan"`, or a Vulkan device, a function on GPU scopes runs there, on the
    `workers` that `run` takes and with an `index` of `index_bits`, 32 by default.
    What cannot be compiled raises a `DiagnosticException` that names the op.

        softmax = pcf_xdsl.jit(module, "softmax", passes="canonicalize")
        matmul = pcf_xdsl.jit(module, "matmul", device="vulkan", workers={"gpu_thread": (8, 8)})
    """
    if device != "cpu" and device != "vulkan" and not hasattr(device, "subgroup_sizes"):
        raise ValueError(f'device must be "cpu", "vulkan" or a Vulkan device, not {device!r}')
    if device == "cpu" and (workers, index_bits) != (None, None):
        raise ValueError(
            'workers and index_bits are for a GPU; leave them out, or use device="vulkan"'
        )
    if device != "cpu" and rules:
        raise ValueError(
            "rules give llvm ops, which a Vulkan device cannot run; use passes instead"
        )
    with deep_stack(), collector_paused():
        ctx = _context(ctx)
        if device != "cpu":
            from pcf_xdsl.native.vulkan.jit import compile_kernel

            chosen = None if isinstance(device, str) else device
            lowered = lower(module, passes, ctx=ctx)
            return compile_kernel(ctx, lowered, symbol, chosen, workers, index_bits or 32)
        from pcf_xdsl.native.cpu.jit import jit

        return jit(
            ctx,
            lower(module, passes, ctx=ctx),
            symbol,
            rules,
            {"pcf-parallelize": {"exact": exact}},
        )


def to_spirv(module: Operation) -> bytes:
    """The SPIR-V binary of a `spirv.module`, or of the only one in `module`, as bytes.

    Raises a `DiagnosticException` that names an op which a compute shader cannot have.
    `Path("out.spv").write_bytes(pcf_xdsl.to_spirv(pcf_xdsl.parse_file("shader.mlir")))`
    """
    from pcf_xdsl.formats.spirv_binary.writer import write_binary

    require_op(module)
    return write_binary(module)


def dispatch(
    module: ModuleOp,
    *,
    groups: Sequence[int],
    buffers: Mapping[tuple[int, int], Any],
    push_constants: Any = None,
    entry_point: str | None = None,
    device: str | Device = "cpu",
    specialization: Mapping[Any, Any] | None = None,
    subgroup_size: int | None = None,
    threads: int | None = None,
    max_steps: int | None = None,
    trace: bool = False,
    ctx: Context | None = None,
) -> Any:
    """Run a SPIR-V compute shader over a grid of `groups` workgroups.

    `buffers` maps (set, binding) to NumPy arrays, which the shader changes in place. `device` is
    "cpu", "interpreter" (which looks for races) or "vulkan". `specialization` gives constants
    their values, by id or by name. `subgroup_size` is a power of two. `threads` spreads the
    workgroups over that many CPU threads; without it they run in order on the calling one.
    In the interpreter, `max_steps` limits the ops that each subgroup runs, and with `trace` the
    result is a `Trace`, which a finding carries too.

    Raises `TypeError` or `ValueError` for a wrong argument, and a `DiagnosticException` that
    names the op for a shader that cannot run or goes wrong.

        pcf_xdsl.dispatch(shader, groups=(4,), buffers={(0, 0): x}, specialization={"SCALE": 2.0})
    """
    from pcf_xdsl.native.shaders.dispatch import dispatch

    require_op(module)
    with deep_stack():
        return dispatch(
            _context(ctx),
            module,
            groups=groups,
            buffers=buffers,
            push_constants=push_constants,
            entry_point=entry_point,
            device=device,
            specialization=specialization,
            subgroup_size=subgroup_size,
            threads=threads,
            max_steps=max_steps,
            trace=trace,
        )
