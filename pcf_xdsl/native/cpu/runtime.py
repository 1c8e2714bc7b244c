"""What compiled code is linked with: the process, an OpenMP runtime, and our own support code."""

import ctypes
import os
import re
import sys
from ctypes import CFUNCTYPE, c_int32, c_void_p
from functools import cache, partial
from threading import Lock

from pcf_xdsl.native.backend import MissingDependency, binding
from pcf_xdsl.native.cpu import machine, runtime_ir

_PROCESS = ctypes.CDLL(None)
_OPENMP_LIBRARIES = (
    "libgomp.so.1",
    "libomp.so.5",
    "libomp.so",
    "libomp.dylib",
    os.path.join(sys.prefix, "lib", "libiomp5.so"),
)
_SOFT_PAUSE = 1
_WRAPPERS = {
    "malloc": "allocate",
    "calloc": "allocate_zeroed",
    "free": "deallocate",
    "GOMP_barrier": "barrier",
    "GOMP_critical_end": "end_unnamed_critical",
    "GOMP_critical_name_end": "end_critical",
    "GOMP_critical_name_start": "start_critical",
    "GOMP_critical_start": "start_unnamed_critical",
    "GOMP_parallel": "parallel",
}


def _address_in(library: ctypes.CDLL, name: str) -> int | None:
    try:
        return ctypes.cast(library[name], c_void_p).value
    except (AttributeError, ValueError):
        return None


def is_openmp_symbol(name: str) -> bool:
    return name.startswith(("GOMP_", "omp_"))


def in_process(name: str) -> int | None:
    """The address of a symbol of the C library, or of a library that was loaded globally."""
    machine.load_system_libraries()
    return _address_in(_PROCESS, name)


@cache
def _openmp() -> ctypes.CDLL:
    chosen = os.environ.get("PCF_XDSL_OPENMP")
    # None is the process itself: a second runtime would compete with one that is there already.
    names = (chosen,) if chosen else (None, *_OPENMP_LIBRARIES)
    for name in names:
        try:
            library = ctypes.CDLL(name)
        except OSError:
            continue
        if _address_in(library, "GOMP_parallel"):
            # In a forked child, libgomp would wait forever for its parent's idle threads.
            if _address_in(library, "omp_pause_resource_all"):
                os.register_at_fork(before=partial(library.omp_pause_resource_all, _SOFT_PAUSE))
            return library
    raise MissingDependency(
        "this program uses threads, which need an OpenMP runtime, and none of "
        f"{', '.join(filter(None, names))} could be loaded; install libgomp or libomp, or set "
        "PCF_XDSL_OPENMP to the path of one"
    )


class Call(ctypes.Structure):
    """The state that the threads of one call share."""

    _fields_ = (("status", c_int32), ("lock", c_int32), ("allocations", c_void_p))
    status: int
    allocations: int | None


class Runtime:
    """The support code, compiled and loaded."""

    def __init__(self) -> None:
        text = f'target triple = "{binding.get_process_triple()}"\n{runtime_ir.TEXT}'
        exports = re.findall(r"(?m)^(?!.*internal)(?:define \w+ )?@(\w+)", runtime_ir.TEXT)
        self._code = machine.load(machine.object_code(text, level=0), {}, exports)
        _PROCESS.pthread_key_create(c_void_p(self._code["key"]), None)
        call = ctypes.POINTER(Call)
        self.run = CFUNCTYPE(None, c_void_p, c_void_p, call)(self._code["run"])
        self.forget = CFUNCTYPE(c_void_p, call, c_void_p)(self._code["forget"])
        self.release = CFUNCTYPE(None, c_void_p, c_int32)(self._code["release"])
        self.free = CFUNCTYPE(None, c_void_p)(("free", _PROCESS))
        self.fail = self._code["fail"]
        self.helpers = {
            "__truncsfbf2": self._code["round_to_bf16"],
            "__truncdfbf2": self._code["round_double_to_bf16"],
            "calloc": self._code["allocate_zeroed"],
        }
        """What LLVM may call although the program does not declare it."""

    def resolve(self, name: str, has_barriers: bool, keeps_buffers: bool) -> int | None:
        """The address that a program's external symbol stands for."""
        if is_openmp_symbol(name):
            for wrapped in ("GOMP_barrier", "GOMP_parallel"):
                slot = c_void_p.from_address(self._code[wrapped.lower()])
                slot.value = _address_in(_openmp(), wrapped)
        if name == "GOMP_parallel" and has_barriers:
            return self._code["parallel_with_barriers"]
        if name == "free" and not keeps_buffers:
            return self._code["deallocate_listed"]
        if name in _WRAPPERS:
            return self._code[_WRAPPERS[name]]
        return _address_in(_openmp(), name) if is_openmp_symbol(name) else in_process(name)


_creation = Lock()
_runtime = cache(Runtime)


def runtime() -> Runtime:
    """The one runtime of this process."""
    with _creation:
        return _runtime()
