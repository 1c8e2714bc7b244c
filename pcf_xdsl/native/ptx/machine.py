"""From LLVM IR to PTX."""

import os
import subprocess
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from xdsl.utils.exceptions import DiagnosticException

from pcf_xdsl.native.backend import binding
from pcf_xdsl.support.diagnostics import MissingDependency

TRIPLE = "nvptx64-nvidia-cuda"
DEFAULT_ARCHITECTURE = "sm_75"
_PTX_VERSIONS = {
    **dict.fromkeys(["sm_70", "sm_72", "sm_75", "sm_80", "sm_86", "sm_87", "sm_89", "sm_90"], 78),
    **{"sm_100": 86, "sm_103": 88, "sm_110": 90, "sm_120": 87, "sm_121": 88},
}
_LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"


def check_architecture(arch: str) -> None:
    if arch not in _PTX_VERSIONS:
        raise ValueError(f"arch must be one of {', '.join(_PTX_VERSIONS)}, not {arch!r}")


def _find_libdevice(given: str | os.PathLike[str] | None) -> Path:
    if given is not None:
        if not Path(given).is_file():
            raise ValueError(f"libdevice={os.fspath(given)!r} is not a file")
        return Path(given)
    homes = [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))]
    with suppress(metadata.PackageNotFoundError):
        package = metadata.distribution("nvidia-cuda-nvcc-cu12")
        homes.insert(0, Path(str(package.locate_file("nvidia/cuda_nvcc"))))
    for home in homes:
        if (home / _LIBDEVICE).is_file():
            return home / _LIBDEVICE
    raise MissingDependency(
        "the kernel's math needs NVIDIA's libdevice: pip install 'pcf_xdsl[ptx]', "
        "or set CUDA_HOME to a CUDA toolkit"
    )


def optimized(text: str, arch: str, libdevice: str = "") -> tuple[Any, Any]:
    """The target machine, and the module as the back end gets it."""
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(TRIPLE).create_target_machine(
        cpu=arch, features=f"+ptx{_PTX_VERSIONS[arch]}", opt=3, codemodel="small"
    )
    context = binding.create_context()
    module = binding.parse_assembly(text, context)
    module.data_layout = str(machine.target_data)
    if libdevice:
        library = binding.parse_bitcode(Path(libdevice).read_bytes(), context)
        library.triple, library.data_layout = module.triple, module.data_layout
        names = [each.name for each in library.functions if not each.is_declaration]
        module.link_in(library)
        for function in module.functions:
            if function.name in names:
                function.linkage = "internal"
    builder = binding.create_pass_builder(machine, binding.PipelineTuningOptions(speed_level=3))
    builder.getModulePassManager().run(module, builder)
    return machine, module


def compile_apart(text: str, arch: str, libdevice: str | os.PathLike[str] | None) -> str:
    """In a child process, because LLVM ends the process on code that it cannot generate."""
    library = _find_libdevice(libdevice) if "@__nv_" in text else ""
    command = [sys.executable, "-P", "-c", f"from {__name__} import main; main()", arch, library]
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    child = subprocess.run(
        command, input=text.encode(), capture_output=True, check=False, env=os.environ | paths
    )
    if child.returncode:
        lines = child.stderr.decode(errors="replace").strip().splitlines()
        reasons = [line for line in lines if "error" in line.lower()]
        reason = reasons[-1] if reasons else f"status {child.returncode}"
        raise DiagnosticException(f"error: LLVM cannot generate PTX for {arch}: {reason}")
    return child.stdout.decode()


def main() -> None:
    machine, module = optimized(sys.stdin.buffer.read().decode(), *sys.argv[1:])
    sys.stdout.buffer.write(machine.emit_assembly(module).encode())
