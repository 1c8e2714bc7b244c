"""What compiled code calls so that a failure returns to Python and no buffer is lost.

The code is LLVM IR, in the files beside this one.
"""

import ctypes
import re
from collections.abc import Callable, Mapping
from ctypes import CFUNCTYPE, c_int32, c_int64, c_void_p
from functools import cache
from importlib.resources import files
from threading import Lock

from xdsl.utils.exceptions import JITException

from pcf_xdsl.native.backend import binding
from pcf_xdsl.native.cpu import machine
from pcf_xdsl.native.cpu.runtime.libraries import (
    PROCESS,
    address_in,
    in_process,
    is_openmp_symbol,
    openmp,
)
from pcf_xdsl.transforms.lower_to_llvm.openmp import CRITICAL_LOCK

STOPS: Mapping[int, tuple[type[Exception], str]] = {
    -1: (MemoryError, "the native code asked for more memory than there is"),
    -2: (JITException, "some workers of a team finished while others waited at a barrier"),
    -3: (JITException, "a team needs between 1 and 4096 threads"),
    -4: (JITException, "the code frees a global, a stack buffer or one that it has freed"),
}
"""The error for each status that the runtime itself gives a call. Checks have positive numbers."""

_WRAPPERS = {
    "malloc": "allocate",
    "calloc": "allocate_zeroed",
    "free": "deallocate",
    "pcf.fail": "fail",
    "pcf.stack_left": "stack_left",
}
_OPENMP_WRAPPERS = {
    "GOMP_barrier": "barrier",
    "GOMP_critical_end": "end_unnamed_critical",
    "GOMP_critical_name_end": "end_critical",
    "GOMP_critical_name_start": "start_critical",
    "GOMP_critical_start": "start_unnamed_critical",
    "GOMP_parallel": "parallel",
}
_creation = Lock()


class Call(ctypes.Structure):
    """The state that the threads of one call share."""

    _fields_ = (("status", c_int32), ("lock", c_int32), ("allocations", c_void_p))
    status: int
    allocations: int | None


def _load(resolve: Callable[[str], int | None], *parts: str) -> Mapping[str, int]:
    """Compile these files as one module. What `resolve` does not find comes from the process."""
    texts = [files(__name__).joinpath(f"{part}.ll").read_text("utf-8") for part in parts]
    text = "\n".join([f'target triple = "{binding.get_process_triple()}"', *texts])
    exports = re.findall(r"(?m)^(?!.*internal)(?:define \w+ )?@(\w+)", text)
    declared = re.findall(r"(?m)^declare .*@(\w+)", text)
    imports = {name: address for name in declared if (address := resolve(name))}
    return machine.load(machine.object_code(text, level=0), imports, exports)


class Runtime:
    """The support code, compiled and loaded."""

    def __init__(self) -> None:
        imports = {"usable_size": in_process("malloc_usable_size") or in_process("malloc_size")}
        self._code = _load(imports.get, "shared", "workers", "memory", "bf16")
        self._teams: Mapping[str, int] | None = None
        self._locks: dict[str, ctypes.Array[c_int64]] = {}
        for key in ("worker_key", "stack_key"):
            PROCESS.pthread_key_create(c_void_p(self._code[key]), None)
        call = ctypes.POINTER(Call)
        self.run = CFUNCTYPE(None, c_void_p, c_void_p, call)(self._code["run"])
        self.forget = CFUNCTYPE(c_int64, call, c_void_p)(self._code["forget"])
        self.release = CFUNCTYPE(None, call, c_int32)(self._code["release"])
        self.recycle = CFUNCTYPE(None, c_void_p)(self._code["recycle"])
        self.helpers = {
            "__truncsfbf2": self._code["round_to_bf16"],
            "__truncdfbf2": self._code["round_double_to_bf16"],
            "calloc": self._code["allocate_zeroed"],
        }
        """What LLVM may call although the program does not declare it."""

    def resolve(self, name: str, has_barriers: bool, keeps_buffers: bool) -> int | None:
        """The address that a program's external symbol stands for."""
        if is_openmp_symbol(name):
            with _creation:
                teams = self._teams = self._teams or _load(self._for_teams, "shared", "teams")
            if name == "GOMP_parallel" and has_barriers:
                return teams["parallel_with_barriers"]
            wrapper = _OPENMP_WRAPPERS.get(name)
            return address_in(openmp(), name) if wrapper is None else teams[wrapper]
        if name.startswith(CRITICAL_LOCK):
            own = self._locks.setdefault(name, (c_int64 * 4)())
            return in_process(name) or ctypes.addressof(own)
        if name == "free" and not keeps_buffers:
            return self._code["deallocate_listed"]
        return self._code[_WRAPPERS[name]] if name in _WRAPPERS else in_process(name)

    def _for_teams(self, name: str) -> int | None:
        if is_openmp_symbol(name):
            return address_in(openmp(), name)
        return None if name in ("malloc", "free") else self._code[name]


_runtime = cache(Runtime)


def runtime() -> Runtime:
    """The one runtime of this process."""
    with _creation:
        return _runtime()
