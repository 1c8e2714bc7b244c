"""The libraries of this process, and the OpenMP runtime among them."""

import ctypes
import os
import re
import resource
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from pcf_xdsl.native.backend import MissingDependency
from pcf_xdsl.native.cpu import machine

PROCESS = ctypes.CDLL(None)
_OPENMP_LIBRARIES = (
    "libgomp.so.1",
    "libomp.so.5",
    "libomp.so",
    "libomp.dylib",
    os.path.join(sys.prefix, "lib", "libiomp5.so"),
)
_SOFT_PAUSE = 1


def address_in(library: ctypes.CDLL, name: str) -> int | None:
    try:
        return ctypes.cast(library[name], ctypes.c_void_p).value
    except (AttributeError, ValueError):
        return None


def in_process(name: str) -> int | None:
    """The address of a symbol of the C library, or of a library that was loaded globally."""
    machine.load_system_libraries()
    return address_in(PROCESS, name)


def is_openmp_symbol(name: str) -> bool:
    return name.startswith(("GOMP_", "omp_"))


@contextmanager
def _our_defaults() -> Generator[None]:
    """The settings that an OpenMP runtime reads as it starts, where the user has given none."""
    defaults: dict[str, str] = {}
    if "OMP_WAIT_POLICY" not in os.environ:
        # A thread spins for about 0.1 ms, which bridges the gap between two calls. By default it
        # spins for many, on a core that the thread it waits for may need.
        defaults |= {"GOMP_SPINCOUNT": "3000", "KMP_BLOCKTIME": "1"}
    is_unlimited = resource.getrlimit(resource.RLIMIT_STACK)[0] == resource.RLIM_INFINITY
    if is_unlimited and not {"GOMP_STACKSIZE", "KMP_STACKSIZE"} & os.environ.keys():
        defaults["OMP_STACKSIZE"] = "16M"  # glibc would give a thread only 2 MiB.
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def _candidates() -> Iterator[tuple[str | None, int]]:
    """Those that the process has loaded come first: a second runtime would compete with them."""
    yield None, ctypes.DEFAULT_MODE
    mapped: list[str] = []
    with suppress(OSError):
        # A wheel's own copy has a hash in its name.
        maps = os.fsdecode(Path("/proc/self/maps").read_bytes())
        mapped = re.findall(r"(?m)/.*/lib(?:gomp|omp|iomp5)[-.][^/\n]*$", maps)
    yield from ((name, os.RTLD_NOLOAD) for name in (*mapped, *_OPENMP_LIBRARIES))
    yield from ((name, ctypes.DEFAULT_MODE) for name in _OPENMP_LIBRARIES)


@cache
def openmp() -> ctypes.CDLL:
    chosen = os.environ.get("PCF_XDSL_OPENMP")
    for name, mode in [(chosen, ctypes.DEFAULT_MODE)] if chosen else _candidates():
        with suppress(OSError), _our_defaults():
            library = ctypes.CDLL(name, mode)
            if address_in(library, "GOMP_parallel"):
                library.omp_get_max_threads()  # libomp starts at its first call.
                # In a forked child, libgomp would wait forever for its parent's idle threads.
                if address_in(library, "omp_pause_resource_all"):
                    os.register_at_fork(before=partial(library.omp_pause_resource_all, _SOFT_PAUSE))
                return library
    raise MissingDependency(
        "this program uses threads, which need an OpenMP runtime, and none of "
        f"{chosen or ', '.join(_OPENMP_LIBRARIES)} could be loaded; install libgomp or libomp, or "
        "set PCF_XDSL_OPENMP to the path of one"
    )
