"""A module of the llvm dialect, compiled for this CPU and loaded into this process."""

from collections.abc import Callable
from typing import Any

from xdsl.dialects import llvm
from xdsl.dialects.builtin import IntAttr, ModuleOp, VectorType
from xdsl.ir import Attribute, Operation
from xdsl.utils.exceptions import JITException
from xdsl.utils.hints import isa

from pcf_xdsl.analysis import Symbols
from pcf_xdsl.dialects.extensions.llvm.base import element_type
from pcf_xdsl.native.cpu import machine
from pcf_xdsl.native.cpu.bfloat import expand_bf16
from pcf_xdsl.native.cpu.checks import Checks
from pcf_xdsl.native.cpu.llvm_faults import freeze_masked_loads
from pcf_xdsl.native.cpu.runtime import STOPS, Call, Runtime, runtime
from pcf_xdsl.native.cpu.runtime.libraries import in_process, is_openmp_symbol
from pcf_xdsl.native.cpu.weights import detach_weights
from pcf_xdsl.native.export import to_llvm_ir
from pcf_xdsl.native.export.symbols import Linkage, is_definition, rename_definitions, top_level_ops
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import rewriter_at, walk
from pcf_xdsl.transforms.lower_to_llvm.constants import NOT_ALLOCATED
from pcf_xdsl.transforms.lower_to_llvm.openmp import CRITICAL_LOCK

_MOST_BLOCK_ARGUMENTS = 384
"""A module with a wider block is not optimized: LLVM's time grows as the square of the width."""

# Beside these, an intrinsic may be one of another CPU, or one that only a pass can remove.
_PORTABLE_INTRINSICS = (
    "abs acos asin assume atan atan2 bitreverse bswap ceil copysign cos cosh ctlz ctpop cttz exp "
    "exp10 exp2 fabs floor fma fmuladd fptosi fptoui frexp fshl fshr is ldexp log log10 log2 "
    "masked maximum maxnum memcpy memmove memset minimum minnum nearbyint pow powi rint round "
    "roundeven sin sinh smax smin sqrt stackrestore stacksave tan tanh trunc umax umin vector"
)


class Allocation:
    """Memory that a call allocated and returned. It is freed when nothing refers to this."""

    __array_interface__: dict[str, Any]

    def __init__(self, runtime: Runtime, address: int, size: int) -> None:
        self._runtime, self._address, self.size = runtime, address, size

    def __del__(self) -> None:
        self._runtime.recycle(self._address)


Claim = Callable[[int], Allocation | None]
"""Takes the allocated pointer of a result, and raises if that buffer no longer exists.

The first claim of a buffer that the caller may keep gets it.
"""
_NEEDS_DISPATCH = (
    "stands for a shader's barrier, subgroup op or array length, which jit cannot give to one "
    "invocation; run the unconverted shader with pcf_xdsl.dispatch"
)


def _share_locks(module: ModuleOp) -> None:
    """Make the lock of each named critical section a declaration: the process has one for all."""
    for op in top_level_ops(module):
        if isinstance(op, llvm.GlobalOp) and op.sym_name.data.startswith(CRITICAL_LOCK):
            rewriter_at(op).replace(op, llvm.GlobalOp(op.global_type, op.sym_name, "external"))


def shadows_c_symbol(name: str) -> bool:
    """Whether LLVM, or a lowering, could take a definition of this name for the library's."""
    return name.startswith(("pcf.", "llvm.")) or is_openmp_symbol(name) or bool(in_process(name))


class Program:
    """The machine code of `module`, which it takes over. The code lives as long as this does.

    If the program `keeps_buffers`, what it allocates may be in use after a call. Otherwise the end
    of each call frees what is left.
    """

    def __init__(
        self, module: ModuleOp, checks: Checks | None = None, keeps_buffers: bool = True
    ) -> None:
        self._runtime = runtime()
        self._checks = checks or Checks()
        self._keeps_buffers = keeps_buffers
        _share_locks(module)
        self._renamed = rename_definitions(module, shadows_c_symbol)
        self._checks.insert(module)
        expand_bf16(module)
        freeze_masked_loads(module)
        self._weights = detach_weights(module)
        self._text = to_llvm_ir(module)
        symbols = Linkage(module).symbols
        imports = self._resolve(module, [op for op in symbols.values() if not is_definition(op)])
        exports = [
            name
            for name, op in symbols.items()
            if is_definition(op) and op.linkage.linkage.data == "external"
        ]
        ops = list(walk(module))
        widths = (len(block.args) for op in ops for block in op.successors)
        self._level = 3 if max(widths, default=0) <= _MOST_BLOCK_ARGUMENTS else 0
        risky = any(map(_may_defeat_llvm, ops))
        code = (machine.object_code_apart if risky else machine.object_code)(
            self._text, self._level
        )
        self._addresses = machine.load(code, self._runtime.helpers | imports, exports)

    def _resolve(
        self, module: ModuleOp, declarations: list[llvm.FuncOp | llvm.GlobalOp]
    ) -> dict[str, int]:
        symbols = Symbols()
        used = {to for op in walk(module) for to in symbols.referenced_by(op)}
        names = {op.sym_name.data for op in used if isinstance(op, llvm.FuncOp | llvm.GlobalOp)}
        imports = {name: memory.ctypes.data for name, memory in self._weights.items()}
        for op in declarations:
            name = op.sym_name.data
            if name in imports or name not in names or name.startswith("llvm."):
                continue
            address = self._runtime.resolve(name, "GOMP_barrier" in names, self._keeps_buffers)
            if address is None:
                # Only now, since the pass and its dialect take a while to import.
                from pcf_xdsl.transforms.convert_spirv_to_llvm.host import PREFIX

                if name.startswith(PREFIX):
                    raise OpError(op, _NEEDS_DISPATCH)
                raise OpError(
                    op,
                    f"declares @{name}, which neither the module nor this process defines; give "
                    "it a body, or load its library with ctypes.CDLL(path, ctypes.RTLD_GLOBAL)",
                )
            imports[name] = address
        return imports

    def address(self, symbol: str) -> int:
        """The address of a function or a global that the module defines with external linkage."""
        name = self._renamed.get(symbol, symbol)
        if name in self._weights:
            return self._weights[name].ctypes.data
        try:
            return self._addresses[name]
        except KeyError:
            raise JITException(f"the program does not export @{symbol}") from None

    def llvm_ir(self, optimized: bool) -> str:
        return machine.optimized_ir(self._text, self._level) if optimized else self._text

    def assembly(self) -> str:
        """The optimized code, as text."""
        return machine.assembly(self._text, self._level)

    def call(
        self,
        symbol: str,
        frame: Any,
        take_results: Callable[[Claim], Any] | None = None,
        owns_results: bool = True,
    ) -> Any:
        """Run `llvm.func @symbol(%frame: !llvm.ptr)` without the GIL.

        Gives what `take_results` makes of the frame, while the call's buffers still exist.
        """
        runtime, call = self._runtime, Call()
        claimed: dict[int, Allocation | None] = {}

        def claim(address: int) -> Allocation | None:
            if address in (0, NOT_ALLOCATED) or address in claimed:
                return None
            size = runtime.forget(call, address)
            if size < 0 and not self._keeps_buffers:
                raise JITException("the code returns a stack buffer, or one that it has freed")
            is_ours = size >= 0 and owns_results
            claimed[address] = Allocation(runtime, address, size) if is_ours else None
            return claimed[address]

        try:
            runtime.run(self.address(symbol), frame, call)
            if call.status:
                raise self._failure(call.status)
            return take_results(claim) if take_results else None
        finally:
            claimed.clear()
            if call.allocations:
                runtime.release(call, not self._keeps_buffers)

    def _failure(self, status: int) -> Exception:
        if status > 0:
            return self._checks.error(status)
        kind, message = STOPS[status]
        return kind(message)


def _may_defeat_llvm(op: Operation) -> bool:
    """Whether the op is one for which LLVM may find no code, although the IR verifies."""
    if isinstance(op, llvm.CallIntrinsicOp):
        return op.intrin.data.split(".")[1] not in _PORTABLE_INTRINSICS.split()
    if isinstance(op, llvm.FuncOp | llvm.CallOp):
        tail = op.TailCallKind.data if isinstance(op, llvm.CallOp) else None
        targeted = any(
            op.get_attr_or_prop(n) for n in ("passthrough", "target_cpu", "target_features")
        )
        return op.CConv.cconv_name != "ccc" or tail == "musttail" or targeted
    if isinstance(op, llvm.GlobalOp):
        if op.thread_local_ is not None:
            raise OpError(op, "is thread_local, which the JIT does not support")
        return op.section is not None
    return isinstance(op, llvm.InlineAsmOp) or any(map(_is_exotic, op.result_types))


def _is_exotic(type: Attribute) -> bool:
    element = element_type(type)
    if isinstance(element, llvm.LLVMPointerType) and isa(element.addr_space, IntAttr):
        return element.addr_space.data != 0
    return isa(type, VectorType) and type.element_count() > 4096
