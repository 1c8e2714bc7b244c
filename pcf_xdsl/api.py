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
    from pcf_xdsl.interpreter import Trace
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
    """Read MLIR text into a verified module.

    Args:
        text: The IR, in custom or generic form.
        name: What errors call the text. Each op's location is this with its line and column.
        ctx: The dialects to know. By default, those of xDSL and of every installed plugin.
        allow_unregistered: Keep ops of unknown dialects, if they are in generic form.

    Returns:
        The module. Ops that are not in one are put in one.

    Raises:
        ParseError: The text is not valid syntax. The message shows the line.
        DiagnosticException: An op does not verify.
        TypeError: The text is a `Path`.

    Example:
        >>> module = pcf_xdsl.parse("scf.forall (%i) in (4) {}")
        >>> [op.name for op in module.ops]
        ['scf.forall']
    """
    if isinstance(text, Path):
        raise TypeError("parse takes MLIR text; read a file with pcf_xdsl.parse_file")
    return _read(Source.of(name, text), ctx, allow_unregistered)


def parse_file(
    path: str | Path, *, ctx: Context | None = None, allow_unregistered: bool = False
) -> ModuleOp:
    """Read a file of MLIR text, or a SPIR-V binary, into a verified module.

    Args:
        path: The file. Text is UTF-8, and a binary is told by its first word.
        ctx: The dialects to know. By default, those of xDSL and of every installed plugin.
        allow_unregistered: Keep ops of unknown dialects, if they are in generic form.

    Returns:
        The module. That of a binary holds one `spirv.module`.

    Raises:
        OSError: The file cannot be read.
        ParseError: The text is not valid syntax. The message shows the line.
        DiagnosticException: An op does not verify, or the binary is damaged or not supported.

    Example:
        >>> [op.name for op in pcf_xdsl.parse_file("examples/shader.spv").ops]
        ['spirv.module']
    """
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
    """Apply passes to a copy of a module, and verify it after each one.

    Args:
        module: The module, which is not changed.
        pipeline: What follows `-p` on the command line, a pass, or a list of these.
        ctx: The dialects to know. By default, those of xDSL and of every installed plugin.

    Returns:
        The new module.

    Raises:
        ValueError: The pipeline is malformed, or names a pass or an option that does not exist.
        DiagnosticException: A pass refuses an op, or the module does not verify.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/saxpy.mlir")
        >>> "omp.parallel" in str(pcf_xdsl.lower(module, "lower-pcf"))
        True
    """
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
    """Compile a function to native code, to call with numbers and NumPy arrays.

    Args:
        module: The module, at any level. It is not changed.
        symbol: The name of the function.
        passes: Passes to run first, given as to `lower`.
        rules: How to lower ops of other dialects for the CPU, as in `lower_to_llvm`.
        exact: Keep the order and the rounding of every float operation in linalg ops.
        device: "cpu", "vulkan" or a Vulkan device. On Vulkan, the function is on GPU scopes.
        workers: For Vulkan, the workers of each scope, given as to `run`.
        index_bits: For Vulkan, the width of `index`; 32 by default.
        ctx: The dialects to know. By default, those of xDSL and of every installed plugin.

    Returns:
        A `NativeFunction` for the CPU, or a `Kernel` for Vulkan.

    Raises:
        DiagnosticException: An op cannot be compiled. The message names it.
        ValueError: An argument is not one for that device.
        ImportError: llvmlite or a Vulkan driver is missing. The message says what to install.

    Example:
        >>> saxpy = pcf_xdsl.jit(pcf_xdsl.parse_file("examples/saxpy.mlir"), "saxpy")
        >>> x, y = np.ones(3, np.float32), np.arange(3, dtype=np.float32)
        >>> saxpy(2.0, x, y)
        >>> y.tolist()
        [2.0, 3.0, 4.0]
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
    """Write a shader as a SPIR-V binary.

    Args:
        module: A `spirv.module`, or a module that holds just one.

    Returns:
        The bytes of a `.spv` file.

    Raises:
        DiagnosticException: An op is one that a compute shader cannot have. The message names it.

    Example:
        >>> binary = pcf_xdsl.to_spirv(pcf_xdsl.parse_file("examples/shader.mlir"))
        >>> hex(int.from_bytes(binary[:4], "little"))
        '0x7230203'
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
) -> Trace | None:
    """Run a SPIR-V compute shader over a grid of workgroups.

    Args:
        module: A module that holds the `spirv.module`.
        groups: The number of workgroups along one to three axes.
        buffers: A NumPy array for each `(set, binding)`. The shader changes them in place.
        push_constants: An array, bytes, or a list of numbers that are 32 bits each.
        entry_point: The function's name, if there are several entry points.
        device: "cpu", "interpreter" (which looks for races), "vulkan" or a Vulkan device.
        specialization: The values of specialization constants, by id or by name.
        subgroup_size: The invocations in a subgroup, a power of two.
        threads: Spread the workgroups over that many CPU threads. Without it, they run in order on
            the calling one.
        max_steps: In the interpreter, about how many ops each subgroup may run.
        trace: In the interpreter, record who accessed what. A finding then carries the trace too.
        ctx: The dialects to know. By default, those of xDSL and of every installed plugin.

    Returns:
        A `Trace` with `trace`, and otherwise None.

    Raises:
        TypeError, ValueError: An argument does not fit the shader.
        DiagnosticException: The shader cannot run, or goes wrong. The message names the op.
        ImportError: llvmlite or a Vulkan driver is missing. The message says what to install.

    Example:
        >>> shader = pcf_xdsl.parse_file("examples/shader.spv")  # counts Collatz steps
        >>> numbers = np.array([1, 2, 3, 4], np.uint32)
        >>> pcf_xdsl.dispatch(shader, groups=(1,), buffers={(0, 0): numbers}, push_constants=[4])
        >>> numbers.tolist()
        [0, 1, 7, 2]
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
