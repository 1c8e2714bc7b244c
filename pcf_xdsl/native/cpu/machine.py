"""From LLVM IR to machine code for this CPU, loaded into this process."""

import ctypes
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from itertools import count
from typing import Any

from xdsl.utils.exceptions import JITException

from pcf_xdsl.native.backend import binding, parse_ir
from pcf_xdsl.native.cpu.llvm_faults import (
    has_folded_load,
    has_masked_ternary_logic,
    with_frozen_loads,
)

_library_numbers = count()


def _target_machine(level: int, avx512: bool = True) -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    binding.initialize_native_asmparser()
    features = binding.get_host_cpu_features()
    if not avx512:
        features.update({name: False for name in features if name.startswith(("avx512", "avx10"))})
    if features.get("avx512f"):
        features["prefer-256-bit"] = False  # LLVM's default for Intel's CPUs.
        # LLVM would use them for strided loops, where they take twice as long as plain accesses.
        features["prefer-no-gather"] = features["prefer-no-scatter"] = True
    # Their instruction for rounding to bf16 turns denormals into zero.
    features.update({name: False for name in ("avx512bf16", "avxneconvert") if name in features})
    return binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        cpu=binding.get_host_cpu_name(),
        features=features.flatten(),
        opt=level,
        reloc="pic",
        codemodel="small",
    )


def _after_passes(text: str, level: int, machine: Any) -> Any:
    module = parse_ir(text)
    if (
        binding.get_triple_parts(module.triple).Arch
        != binding.get_triple_parts(machine.triple).Arch
    ):
        raise JITException(f"the module is for {module.triple}, and this is {machine.triple}")
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    if level:
        options = binding.PipelineTuningOptions(speed_level=level)
        options.slp_vectorization = True
        builder = binding.create_pass_builder(machine, options)
        builder.getModulePassManager().run(module, builder)
    return module


def _optimized(text: str, level: int, machine: Any) -> Any:
    module = _after_passes(text, level, machine)
    may_fold = any(each.name.startswith("llvm.masked.load.") for each in module.functions)
    if may_fold and has_folded_load(str(module)):
        return _after_passes(with_frozen_loads(text), level, machine)
    return module


def _compiled(text: str, level: int) -> tuple[Any, bytes]:
    """The machine for which LLVM can be trusted with `text`, and the object code."""
    machine = _target_machine(level)
    code = machine.emit_object(_optimized(text, level, machine))
    if has_masked_ternary_logic(code):
        machine = _target_machine(level, avx512=False)
        code = machine.emit_object(_optimized(text, level, machine))
    return machine, code


def optimized_ir(text: str, level: int = 3) -> str:
    return str(_optimized(text, level, _compiled(text, level)[0]))


def assembly(text: str, level: int = 3) -> str:
    machine, _ = _compiled(text, level)
    return machine.emit_assembly(_optimized(text, level, machine))


def object_code(text: str, level: int = 3) -> bytes:
    return _compiled(text, level)[1]


def object_code_apart(text: str, level: int = 3) -> bytes:
    """As `object_code`, in a child process: LLVM ends the process on code it cannot generate."""
    child = subprocess.run(
        [sys.executable, "-m", __name__, str(level)],
        input=text.encode(),
        capture_output=True,
        check=False,
    )
    if child.returncode:
        reason = child.stderr.decode(errors="replace").strip() or f"status {child.returncode}"
        raise JITException(f"LLVM cannot generate code for this CPU: {reason}")
    return child.stdout


@cache
def load_system_libraries() -> None:
    """Generated code calls these for what the CPU cannot do itself, such as sin or f16 rounding."""
    for name in ("libm.so.6", "libgcc_s.so.1"):
        with suppress(OSError):
            ctypes.CDLL(name, ctypes.RTLD_GLOBAL)


@cache
def _linker() -> Any:
    load_system_libraries()
    return binding.create_lljit_compiler(_target_machine(0), suppress_errors=True)


def load(code: bytes, imports: Mapping[str, int], exports: Iterable[str]) -> Mapping[str, int]:
    """The address of each of `exports`. The code is unloaded when the result is collected."""
    builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in imports.items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    try:
        return builder.link(_linker(), f"library{next(_library_numbers)}")
    except RuntimeError as error:
        raise JITException(f"the generated code cannot be linked: {error}") from None


if __name__ == "__main__":
    sys.stdout.buffer.write(object_code(sys.stdin.read(), int(sys.argv[1])))
