"""Checking PTX with no GPU: `ptxas` takes it, and its LLVM IR runs on the host.

The IR is taken after LLVM has optimized it for NVPTX. Each GPU thread is a Python thread, and
each of NVIDIA's intrinsics a callback that holds its caller to the rules of PTX.
"""

import ctypes
import re
import shutil
import subprocess
import threading
from importlib import metadata
from itertools import product
from math import prod

import numpy as np
import pytest
from xdsl.context import Context

import pcf_xdsl
from pcf_xdsl.native.cpu import machine as host
from pcf_xdsl.native.ptx.kernels import kernels_as_llvm_ir
from pcf_xdsl.native.ptx.machine import optimized

_PATIENCE = 60
_WORD = ctypes.c_uint32


def context():
    pcf_xdsl.register(ctx := Context())
    return ctx


def assert_ptxas_accepts(ptx, arch="sm_75"):
    try:
        package = metadata.distribution("nvidia-cuda-nvcc-cu12")
        ptxas = package.locate_file("nvidia/cuda_nvcc/bin/ptxas")
    except metadata.PackageNotFoundError:
        ptxas = shutil.which("ptxas") or pytest.skip("ptxas is not installed")
    command = [ptxas, "-O0", "-arch", arch, "-", "-o", "/dev/null"]
    done = subprocess.run(command, input=ptx, text=True, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr


class _Block:
    def __init__(self, size):
        self.threads, self.problems = prod(size), []
        self.changed, self.meetings, self.exited = threading.Condition(), {}, set()

    def meet(self, kind, members, me, value=None):
        """What each of `members` has brought, by thread."""
        with self.changed:
            meeting = self.meetings.setdefault((kind, members), {})
            meeting[me] = value
            if len(meeting) == len(members):
                del self.meetings[kind, members]
            if me not in members or max(members) >= self.threads:
                self.problems.append(f"thread {me} has a wrong mask at a {kind}")
            self.changed.notify_all()

            def absent():
                return set(members) - set(meeting)

            self.changed.wait_for(lambda: self.problems or absent() <= self.exited, _PATIENCE)
            if absent() - (self.exited if kind == "barrier" else set()):
                self.problems.append(f"thread {me} waits in vain at a {kind}")
            return meeting

    def exit(self, me):
        with self.changed:
            self.exited.add(me)
            self.changed.notify_all()


_own = threading.local()


def _lanes(mask):
    return tuple(_own.index // 32 * 32 + lane for lane in range(32) if mask >> lane & 1)


def _shuffle(mask, word, source, clamp):
    values = _own.block.meet("shuffle", _lanes(mask), _own.index, word)
    wanted = _own.index // 32 * 32 + source
    if clamp != 31 or wanted not in values:
        _own.block.problems.append(f"thread {_own.index} reads the absent lane {source}")
    return values.get(wanted, 0)


def _barrier(number):
    _own.block.meet("barrier", tuple(range(_own.block.threads)), _own.index)


def _warp_barrier(mask):
    _own.block.meet("warp barrier", _lanes(mask), _own.index)


def _fail(message, *_):
    _own.block.problems.append(message.decode())


_CALLBACKS = {
    "shfl.sync.idx.i32": ctypes.CFUNCTYPE(*[_WORD] * 5)(_shuffle),
    "barrier.cta.sync.aligned.all": ctypes.CFUNCTYPE(None, _WORD)(_barrier),
    "bar.warp.sync": ctypes.CFUNCTYPE(None, _WORD)(_warp_barrier),
    "assertfail": ctypes.CFUNCTYPE(None, ctypes.c_char_p)(_fail),
    **{
        f"read.ptx.sreg.{name}.{letter}": ctypes.CFUNCTYPE(_WORD)(
            lambda name=name, axis=axis: _own.registers[name][axis]
        )
        for name in ("tid", "ntid", "ctaid", "nctaid")
        for axis, letter in enumerate("xyz")
    },
}


def _for_host(text):
    text = re.sub(r"(?m)^target .*$", "", text).replace("ptx_kernel ", "")
    text = text.replace("@llvm.nvvm.", "@host.").replace("@__assertfail", "@host.assertfail")
    text = re.sub(r"(?:tail )?call void @llvm.trap\(\).*\n\s*unreachable", "ret void", text)
    text = text.replace("@__nv_", "@")
    return f'target triple = "{host.binding.get_process_triple()}"\n{text}'


def _parameters(argument):
    if not isinstance(argument, np.ndarray):
        return np.ctypeslib.as_ctypes_type(np.asarray(argument).dtype)(np.asarray(argument).item())
    return ctypes.c_void_p(argument.ctypes.data)


def _ids(counts):
    return [each[::-1] for each in product(*map(range, counts[::-1]))]


class Simulation:
    def __init__(self, module, workgroup_size=()):
        _, lowered = optimized(kernels_as_llvm_ir(context(), module, workgroup_size), "sm_75")
        self.text = str(lowered)
        names = re.findall(r"ptx_kernel void @(\w+)", self.text)
        imports = {
            f"host.{n}": ctypes.cast(f, ctypes.c_void_p).value for n, f in _CALLBACKS.items()
        }
        self._library = host.load(host.object_code(_for_host(self.text), 0), imports, names)

    def launch(self, name, grid, block, *parameters):
        """`parameters` are the entry's own: an array for each pointer, and NumPy scalars."""
        grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
        values = list(map(_parameters, parameters))
        entry = ctypes.CFUNCTYPE(None, *map(type, values))(self._library[name])

        def run(state, index, registers):
            _own.block, _own.index, _own.registers = state, index, registers
            entry(*values)
            state.exit(index)

        for block_id in _ids(grid):
            state, fixed = _Block(block), {"ntid": block, "ctaid": block_id, "nctaid": grid}
            threads = [
                threading.Thread(target=run, args=(state, index, fixed | {"tid": id}))
                for index, id in enumerate(_ids(block))
            ]
            # The last first, so that a missing barrier shows.
            for thread in reversed(threads):
                thread.start()
            for thread in threads:
                thread.join()
            assert not state.problems, state.problems[0]
