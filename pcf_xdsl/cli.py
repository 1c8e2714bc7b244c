"""`pcf-opt`: xDSL's driver with readable errors and an output file that survives them."""

import argparse
import os
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from inspect import signature
from io import BytesIO, TextIOWrapper
from itertools import accumulate
from pathlib import Path
from typing import IO, ClassVar, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import PassPipeline
from xdsl.targets import get_all_targets
from xdsl.transforms import get_all_passes
from xdsl.utils.arg_spec import parse_spec
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException, ParseError
from xdsl.utils.target import Target
from xdsl.xdsl_opt_main import xDSLOptMain

from pcf_xdsl.formats.spirv_binary.files import is_binary, read_binary
from pcf_xdsl.formats.text.parsing import decode, file_error, parse_source
from pcf_xdsl.registry import FRONTENDS
from pcf_xdsl.support.diagnostics import describe
from pcf_xdsl.support.limits import deep_stack
from pcf_xdsl.support.verifier import verify
from pcf_xdsl.support.version import __version__
from pcf_xdsl.support.xdsl_versions import has_frontends
from pcf_xdsl.transforms.pipeline import apply_pass, instantiate, malformed_spec, readable_errors

__all__ = ["PCFOptMain", "main"]


class _HeldOutput(TextIOWrapper):
    def __init__(self) -> None:
        self.content = BytesIO()
        super().__init__(self.content, "utf-8", newline="", write_through=True)

    def close(self) -> None:
        """The driver closes its stream, but the text is needed after that."""


class PCFOptMain(xDSLOptMain):
    """Takes the flags of `xdsl-opt`. Subclass it as you would `xDSLOptMain`.

    Args:
        description: The first line of `--help`.
        args: The command line, without the program's name. By default, that of this process.

    Raises:
        ValueError: A pass or an option does not exist.

    Example:
        >>> PCFOptMain(args=["examples/saxpy.mlir", "-t", "pcf-run"]).run()
        27.0
    """

    version_format: ClassVar[str] = (
        f"pcf-opt {__version__}, built from xdsl version {{xdsl_version}}"
    )

    def __init__(
        self,
        description: str = "xDSL's optimizer driver, with errors that show their source line",
        args: Sequence[str] | None = None,
    ) -> None:
        try:
            super().__init__(description, args)
        except ArgSpecParseError as error:
            raise malformed_spec("option", error) from None
        for stream in ("input_file", "output_file"):
            if getattr(self.args, stream) == "-":
                setattr(self.args, stream, None)
        self._held = _HeldOutput()
        self._unfinished_chunks = 0

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        super().register_all_arguments(arg_parser)
        # Before 0.75, xDSL's own --version names only xDSL.
        group = arg_parser.add_argument_group("information", conflict_handler="resolve")
        text = self.version_format.format(xdsl_version=version("xdsl"))
        group.add_argument("-v", "--version", action="version", version=text)
        group.add_argument(
            "--list-passes",
            nargs="?",
            choices=("added", "all"),
            const="added",
            help="describe the passes that plugins add to xDSL, or all passes, and exit",
        )
        group.add_argument(
            "--list-targets",
            action="store_true",
            help="describe the targets that plugins add to xDSL, and exit",
        )

    def _listed(self) -> dict[str, Callable[..., object]]:
        listed: dict[str, Callable[..., object]] = {}
        if self.args.list_passes:
            left_out = get_all_passes() if self.args.list_passes == "added" else ()
            listed |= {n: f for n, f in sorted(self.available_passes.items()) if n not in left_out}
        if self.args.list_targets:
            left_out = get_all_targets()
            listed |= {n: f for n, f in sorted(self.available_targets.items()) if n not in left_out}
        return listed

    def _print_list(self) -> None:
        from pcf_xdsl.transforms.summaries import summary

        for name, factory in self._listed().items():
            try:
                is_old_style = bool(signature(factory).parameters)
                print(name if is_old_style else summary(name, cast(type, factory())))
            except ImportError as error:
                print(f"{name}\n    not available: {error}")

    def setup_pipeline(self) -> None:
        passes = instantiate("pass", self.available_passes, self.args.passes)
        self.pipeline = PassPipeline(tuple(passes))
        # Bad options of the target should not wait for the passes. Old-style targets have none.
        name = parse_spec(self.args.target).name
        if not signature(factory := self.available_targets[name]).parameters:
            table = {name: cast(Callable[[], type[Target]], factory)}
            instantiate("target", table, self.args.target)

    def get_input_stream(self) -> tuple[IO[bytes], str]:
        """Bytes, in every release of xDSL."""
        if (path := self.args.input_file) is None:
            return sys.stdin.buffer, "mlir"
        try:
            stream = BytesIO(Path(path).read_bytes())
        except OSError as error:
            raise file_error(path, "read the file", error) from None
        extension = Path(path).suffix.removeprefix(".")
        frontend = self.available_frontends.get(extension)
        # `parse_chunk` tells a SPIR-V binary from text by its contents.
        is_ours = frontend is None or frontend is FRONTENDS["spv"]
        return stream, "mlir" if is_ours else extension

    def prepare_input(self) -> tuple[list[tuple[IO[bytes], int]], str]:
        if has_frontends() or not self.args.split_input_file:
            return super().prepare_input()
        # The older drivers can split only text.
        stream, extension = self.get_input_stream()
        pieces = stream.read().split(b"// -----")
        lines = accumulate((piece.count(b"\n") for piece in pieces), initial=0)
        return [(BytesIO(piece), next(lines)) for piece in pieces], extension

    def parse_chunk(
        self, chunk: IO[bytes], file_extension: str, start_offset: int = 0
    ) -> ModuleOp | None:
        self._unfinished_chunks += 1
        if parse_spec(self.args.frontend or file_extension).name != "mlir":
            if not has_frontends():
                chunk = cast(IO[bytes], TextIOWrapper(chunk))
            return super().parse_chunk(chunk, file_extension, start_offset)
        if is_binary(data := chunk.read(), self.get_input_name()):
            return read_binary(self.get_input_name(), data)
        source = decode(self.get_input_name(), data, start_offset + 1)
        return parse_source(self.ctx, source, not self.args.no_implicit_module, shares_blobs=True)

    def apply_passes(self, prog: ModuleOp) -> None:
        self._verify(prog, "")
        for number, module_pass in enumerate(self.pipeline.passes, 1):
            start = time.perf_counter()
            apply_pass(self.ctx, prog, module_pass)
            if self.args.time_passes:
                print(f"Pass {module_pass.name} took {time.perf_counter() - start} seconds")
            self._verify(prog, f" after pass '{module_pass.name}'")
            if self.args.print_between_passes and number < len(self.pipeline.passes):
                print(f"IR after {module_pass.name}:\n{prog!s}\n\n\n")

    def _verify(self, module: ModuleOp, when: str) -> None:
        if not self.args.disable_verify:
            verify(module, when)

    def output_resulting_program(self, prog: ModuleOp) -> str:
        with readable_errors(prog, f"target '{parse_spec(self.args.target).name}'"):
            text = super().output_resulting_program(prog)
        self._unfinished_chunks -= 1
        return text

    def prepare_output(self) -> IO[str]:
        return sys.stdout if self.args.output_file is None else self._held

    def run(self) -> None:
        if self.args.list_passes or self.args.list_targets:
            return self._print_list()
        with deep_stack():
            super().run()
        # --verify-diagnostics and --parsing-diagnostics come this far after an error.
        if (path := self.args.output_file) is not None and not self._unfinished_chunks:
            try:
                _replace_file(Path(path), self._held.content.getvalue())
            except OSError as error:
                raise file_error(path, "write the file", error) from None


def _replace_file(path: Path, content: bytes) -> None:
    """Give `path` all of the new content, or leave it as it was."""
    names_a_descriptor = str(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    if names_a_descriptor or (path.exists() and not path.is_file()):
        with path.open("ab") as stream:
            stream.write(content)
        return
    path = Path(os.path.realpath(path))
    staged = path.with_name(f".pcf-opt-{os.urandom(8).hex()}")
    try:
        with staged.open("xb") as stream:
            if path.exists():
                # A rename would go through even where the file is read-only.
                path.open("ab").close()
                shutil.copymode(path, staged)
            stream.write(content)
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)


def main(args: Sequence[str] | None = None, driver: type[PCFOptMain] = PCFOptMain) -> int:
    """Run `pcf-opt`. An error is printed on standard error, and not raised.

    Args:
        args: The command line, without the program's name. By default, that of this process.
        driver: A subclass of the driver, for a tool of your own.

    Returns:
        The exit status: 0, 1 after an error, or 130 after an interrupt.

    Raises:
        SystemExit: After `--help` or `--version`, or for an unknown flag.

    Example:
        >>> main(["examples/saxpy.mlir", "-t", "pcf-run"])
        27.0
        0
    """
    try:
        driver(args=args).run()
    except BrokenPipeError:
        # The reader has what it wanted. Python would flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        print(_message(error), file=sys.stderr)
        return 1
    return 0


def _message(error: Exception) -> str:
    if notes := getattr(error, "__notes__", None):
        return notes[-1]
    if isinstance(error, ParseError | DiagnosticException | OSError) and "error: " in str(error):
        return str(error)
    return f"error: {describe(error)}"
