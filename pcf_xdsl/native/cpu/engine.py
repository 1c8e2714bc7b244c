"""A module of the llvm dialect, compiled for this CPU and loaded into this process."""

from collections.abc import Callable
from typing import Any

from xdsl.dialects import llvm
from xdsl.dialects.builtin import IntAttr, ModuleOp, VectorType
from xdsl.ir import Attribute, Operation
from xdsl.utils.exceptions import JITException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions.llvm.base import element_type
from pcf_xdsl.native.cpu import machine, runtime_ir
from pcf_xdsl.native.cpu.checks import FAIL, Checks
from pcf_xdsl.native.cpu.runtime import Call, in_process, is_openmp_symbol, runtime
from pcf_xdsl.native.cpu.symbols import Linkage, Symbols, is_definition, rename_definitions
from pcf_xdsl.native.export import to_llvm_ir
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.lower_to_llvm.constants import NOT_ALLOCATED

Claim = Callable[[int], None]
"""Takes the allocated pointer of a result, and raises if that buffer no longer exists."""

_STOPS = {
    runtime_ir.BARRIER_MISSED: "some workers of a team finished while others waited at a barrier",
    runtime_ir.WRONG_FREE: "the code frees a global, a stack buffer or one that it has freed",
    runtime_ir.TOO_MANY_THREADS: f"a team needs between 1 and {runtime_ir.MAX_THREADS} threads",
}
# Beside these, an intrinsic may be one of another CPU, or one that only a pass can remove.
_PORTABLE_INTRINSICS = (
    "abs acos asin assume atan atan2 bitreverse bswap ceil copysign cos cosh ctlz ctpop cttz exp "
    "exp10 exp2 fabs floor fma fmuladd fptosi fptoui frexp fshl fshr is ldexp log log10 log2 "
    "masked maximum maxnum memcpy memmove memset minimum minnum nearbyint pow powi rint round "
    "roundeven sin sinh smax smin sqrt stackrestore stacksave tan tanh trunc umax umin vector"
)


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
        self._renamed = rename_definitions(module, shadows_c_symbol)
        self._checks.insert(module)
        self._text = to_llvm_ir(module)
        symbols = Linkage(module).symbols
        imports = self._resolve(module, [op for op in symbols.values() if not is_definition(op)])
        exports = [
            name
            for name, op in symbols.items()
            if is_definition(op) and op.linkage.linkage.data == "external"
        ]
        risky = any(map(_may_defeat_llvm, walk(module)))
        code = (machine.object_code_apart if risky else machine.object_code)(self._text)
        self._addresses = machine.load(code, self._runtime.helpers | imports, exports)

    def _resolve(
        self, module: ModuleOp, declarations: list[llvm.FuncOp | llvm.GlobalOp]
    ) -> dict[str, int]:
        symbols = Symbols(module)
        used = {to for op in walk(module) for to in symbols.referenced_by(op)}
        names = {op.sym_name.data for op in used if isinstance(op, llvm.FuncOp | llvm.GlobalOp)}
        imports = {FAIL: self._runtime.fail}
        for op in declarations:
            name = op.sym_name.data
            if name in imports or name not in names or name.startswith("llvm."):
                continue
            address = self._runtime.resolve(name, "GOMP_barrier" in names, self._keeps_buffers)
            if address is None:
                raise OpError(
                    op,
                    f"declares @{name}, which neither the module nor this process defines; give "
                    "it a body, or load its library with ctypes.CDLL(path, ctypes.RTLD_GLOBAL)",
                )
            imports[name] = address
        return imports

    def address(self, symbol: str) -> int:
        """The address of a function or a global that the module defines with external linkage."""
        try:
            return self._addresses[self._renamed.get(symbol, symbol)]
        except KeyError:
            raise JITException(f"the program does not export @{symbol}") from None

    def assembly(self) -> str:
        """The optimized code, as text."""
        return machine.assembly(self._text)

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
        claimed: set[int] = set()

        def claim(allocation: int) -> None:
            if allocation in (0, NOT_ALLOCATED) or allocation in claimed:
                return
            if runtime.forget(call, allocation):
                claimed.add(allocation)
            elif not self._keeps_buffers:
                raise JITException("the code returns a stack buffer, or one that it has freed")

        runtime.run(self.address(symbol), frame, call)
        try:
            if call.status:
                raise self._failure(call.status)
            return take_results(claim) if take_results else None
        finally:
            for allocation in claimed if owns_results else ():
                runtime.free(allocation)
            if call.allocations:
                runtime.release(call.allocations, not self._keeps_buffers)

    def _failure(self, status: int) -> Exception:
        if status == runtime_ir.OUT_OF_MEMORY:
            return MemoryError("the native code asked for more memory than there is")
        return self._checks.error(status) if status > 0 else JITException(_STOPS[status])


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
