"""The `-t` targets of `xdsl-opt` and `pcf-opt`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from io import TextIOWrapper
from typing import IO, Any, Literal, TextIO, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.exceptions import DiagnosticException
from xdsl.utils.target import Target

from pcf_xdsl import api
from pcf_xdsl.formats.graphs.flow_graph import MAX_LINES, flow_graphs
from pcf_xdsl.formats.graphs.flow_text import to_dot, to_mermaid
from pcf_xdsl.support.xdsl_private import driver_output

__all__ = ["CfgTarget", "JitTarget", "LLVMTarget", "PTXTarget", "RunTarget", "SPIRVTarget"]


@dataclass(frozen=True)
class _CallTarget(Target):
    """Calls a function and prints each result on a line."""

    symbol: str = "main"
    """The function to call."""
    args: tuple[int | float | str, ...] = ()
    """Its scalar arguments."""

    def _print_results(self, function: Callable[..., Any], output: IO[str], **options: Any) -> None:
        import numpy as np

        try:
            # xDSL's option syntax leaves `1e-3`, `inf` and `nan` as strings.
            args = [float(arg) if isinstance(arg, str) else arg for arg in self.args]
            returned = function(*args, **options)
        except (TypeError, ValueError) as error:
            # That is how Python callers hear of bad arguments.
            raise DiagnosticException(f"cannot call @{self.symbol}: {error}") from error
        results = cast(tuple[Any, ...], returned) if isinstance(returned, tuple) else (returned,)
        for result in results if returned is not None else ():
            array = np.asarray(result)
            print((array.astype(int) if array.dtype == bool else array).tolist(), file=output)


@dataclass(frozen=True)
class RunTarget(_CallTarget):
    """Runs a function in the interpreter.

    Example:
        >>> from pcf_xdsl.cli import main
        >>> main(["examples/saxpy.mlir", "-t", "pcf-run{workers=4}"])
        27.0
        0
    """

    name = "pcf-run"

    workers: int | tuple[str, ...] | None = None
    """One count for every scope, or entries such as `"gpu_thread=8x4"`."""
    seed: int | None = None
    """Picks another schedule than the one in the order of the ids."""
    max_steps: int | None = None
    """About how many ops may run; ten million by default."""

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        from pcf_xdsl.interpreter import run

        workers = self.workers
        if isinstance(workers, tuple):
            workers = dict(map(_scope_workers, workers))
        limit = {} if self.max_steps is None else {"max_steps": self.max_steps}
        function = partial(run, module, self.symbol)
        self._print_results(function, output, workers=workers, seed=self.seed, **limit)


def _scope_workers(entry: str) -> tuple[str, int | tuple[int, ...]]:
    match = re.fullmatch(r"([\w.]+)=([0-9]+(?:x[0-9]+)*)", entry)
    if match is None:
        raise DiagnosticException(
            f'workers="{entry}" is not a scope and its count, such as "gpu_thread=8x4"'
        )
    counts = tuple(map(int, match[2].split("x")))
    return match[1], counts[0] if len(counts) == 1 else counts


@dataclass(frozen=True)
class JitTarget(_CallTarget):
    """Compiles a function and runs it natively.

    Example:
        >>> from pcf_xdsl.cli import main
        >>> main(["examples/saxpy.mlir", "-t", "pcf-jit"])
        27.0
        0
    """

    name = "pcf-jit"

    exact: bool = False
    """Keep the order and the rounding of every float operation in linalg ops."""

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        self._print_results(api.jit(module, self.symbol, exact=self.exact, ctx=ctx), output)


@dataclass(frozen=True)
class LLVMTarget(Target):
    """Prints a module as LLVM IR, after the passes that it still needs.

    Example:
        >>> from pcf_xdsl.cli import main
        >>> main(["examples/saxpy.mlir", "-t", "pcf-llvm"])
        target triple = ...
        0
    """

    name = "pcf-llvm"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        from pcf_xdsl.native.export import to_llvm_ir
        from pcf_xdsl.transforms.stages import run_stages

        module = api.copy_of(module)
        run_stages(ctx, module)
        print(to_llvm_ir(module), file=output)


@dataclass(frozen=True)
class SPIRVTarget(Target):
    """Writes the binary of a `spirv.module` to a file or a pipe.

    Example:
        >>> from pcf_xdsl.cli import main
        >>> main(["examples/shader.mlir", "-t", "pcf-spv", "-o", "/dev/null"])
        0
    """

    name = "pcf-spv"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        data, stream = api.to_spirv(module), driver_output(output)
        if not isinstance(stream, TextIOWrapper) or stream.isatty():
            raise DiagnosticException("error: pcf-spv writes a binary; give a file with -o")
        stream.flush()
        cast("TextIO", stream).buffer.write(data)


@dataclass(frozen=True)
class PTXTarget(Target):
    """Prints PTX for each function on GPU scopes that no other calls.

    Example:
        >>> from pcf_xdsl.cli import main
        >>> main(["examples/hello.mlir", "-t", "pcf-ptx"])
        //...
        0
    """

    name = "pcf-ptx"

    workgroup_size: tuple[int, ...] = ()
    """The threads of a block along x, y and z. By default what the function states, if anything."""
    arch: str = "sm_75"
    """The oldest GPU that is to run it."""
    libdevice: str | None = None
    """The path of NVIDIA's math library, if it is not in a usual place."""

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        from pcf_xdsl.native.ptx import to_ptx

        size, arch, libdevice = self.workgroup_size, self.arch, self.libdevice
        try:
            output.write(to_ptx(ctx, module, workgroup_size=size, arch=arch, libdevice=libdevice))
        except ValueError as error:
            raise DiagnosticException(f"error: pcf-ptx: {error}") from error


@dataclass(frozen=True)
class CfgTarget(Target):
    """Prints the control-flow graph of every function, or of the one named `symbol`.

    Example:
        >>> from pcf_xdsl.cli import main
        >>> main(["examples/hello.mlir", "-t", "pcf-cfg{format=dot}"])
        digraph ...
        0
    """

    name = "pcf-cfg"

    format: Literal["mermaid", "dot"] = "mermaid"
    """`mermaid` or `dot`."""
    symbol: str | None = None
    """The function to draw; by default, each one."""
    max_lines: int = MAX_LINES
    """The most lines of IR in a block; 0 leaves its name and arguments."""

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        render = to_mermaid if self.format == "mermaid" else to_dot
        output.write(render(flow_graphs(module, self.symbol, self.max_lines)))
