"""What a function may do with its arguments and its buffers, judged before `lower-to-llvm`."""

from xdsl.dialects import llvm, memref
from xdsl.dialects.builtin import FunctionType, MemRefType, ModuleOp, SymbolRefAttr
from xdsl.ir import Attribute, Operation, SSAValue, Use

from pcf_xdsl.dialects.extensions.llvm.base import element_type
from pcf_xdsl.native.cpu.symbols import Symbols, is_definition, top_level_ops
from pcf_xdsl.support.branches import successor_operands
from pcf_xdsl.support.rewriting import ancestors, walk
from pcf_xdsl.transforms.lower_to_llvm.symbols import TAKE_ADDRESS, symbol_name

_READERS = {
    *("affine.load", "affine.vector_load", "memref.dim", "memref.load", "memref.rank"),
    *("llvm.icmp", "llvm.intr.masked.gather", "llvm.intr.masked.load", "llvm.load"),
    *("vector.gather", "vector.load", "vector.maskedload", "vector.transfer_read"),
    "iree_codegen.load_from_buffer",
}
# The one operand that the op only reads.
_SOURCES = {"llvm.intr.memcpy": 1, "llvm.intr.memmove": 1, "memref.copy": 0}
# The ops whose results point into what their operands do.
_VIEWS = {
    *("arith.select", "llvm.select", "util.optimization_barrier"),
    *("llvm.addrspacecast", "llvm.bitcast", "llvm.getelementptr"),
    *("memref.assume_alignment", "memref.cast", "memref.collapse_shape", "memref.expand_shape"),
    *("memref.extract_strided_metadata", "memref.memory_space_cast", "memref.reinterpret_cast"),
    *("memref.subview", "memref.transpose", "memref.view"),
}
_CALLS = ("func.call", "llvm.call", "util.call")
_RETURNS = ("func.return", "llvm.return", "util.return")
_FIND_POINTERS = (
    *("builtin.unrealized_conversion_cast", "llvm.atomicrmw", "llvm.call", "llvm.extractvalue"),
    *("llvm.inline_asm", "llvm.inttoptr", "llvm.intr.masked.load", "llvm.load"),
)


def is_pointer(type: Attribute) -> bool:
    return isinstance(type, MemRefType | llvm.LLVMPointerType)


class Effects:
    """Every answer errs on the safe side: an op that is not known here may do anything."""

    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._symbols = Symbols(module)
        self._users: dict[Operation, list[Operation]] = {}
        for op in walk(module):
            for target in self._symbols.referenced_by(op):
                self._users.setdefault(target, []).append(op)

    def is_used(self, function: Operation) -> bool:
        """Whether the module itself may call the function."""
        return function in self._users

    def writer(self, pointer: SSAValue) -> Operation | None:
        """An op that may write to the memory behind a memref or a pointer."""
        seen, pending = {pointer}, [pointer]
        while pending:
            for use in pending.pop().uses:
                aliases = self._aliases(use)
                if aliases is None:
                    return use.operation
                pending += (
                    value for value in aliases if value not in seen and is_pointer(value.type)
                )
                seen.update(aliases)
        return None

    def _aliases(self, use: Use) -> list[SSAValue] | None:
        """The values that the use hands the pointer on to; None if it may write."""
        op, value = use.operation, use.operation.operands[use.index]
        if op.name in _READERS or _SOURCES.get(op.name) == use.index:
            return []
        if op.name in _VIEWS:
            return list(op.results) if any(map(is_pointer, op.result_types)) else None
        if op.name in _RETURNS:
            function = next(ancestors(op))
            users = self._users.get(function, [])
            if all(user.name in _CALLS for user in users):
                return [result for user in users for result in user.results[use.index :][:1]]
        elif op.name in _CALLS and isinstance(name := op.properties.get("callee"), SymbolRefAttr):
            callee = self._symbols.lookup(op, name)
            entry = callee.regions[0].first_block if callee and callee.regions else None
            if entry is not None and use.index < len(entry.args):
                return [entry.args[use.index]]
        elif (passed := successor_operands(op)) is not None:
            edges = zip(op.successors, passed, strict=True)
            return [
                arg
                for block, values in edges
                for arg, given in zip(block.args, values, strict=False)
                if given is value
            ]
        return None

    def has_state(self) -> bool:
        """Whether the module has a global that one call may change for the next."""
        return any(
            isinstance(op, memref.GlobalOp | llvm.GlobalOp) and "constant" not in op.properties
            for op in top_level_ops(self._module)
        )

    def finds_pointers(self) -> bool:
        """Whether the module may reach an array by another way than the argument for it."""
        return any(
            op.name in _FIND_POINTERS and any(map(is_pointer, map(element_type, op.result_types)))
            for op in walk(self._module)
        )

    def stores_buffers(self) -> bool:
        """Whether the address of a memref may pass through memory or an external function."""
        return any(map(_exposes_buffer, walk(self._module)))

    def calls_malloc(self) -> bool:
        """Whether the program manages memory of its own."""
        return any(symbol_name(op) in ("calloc", "free", "malloc") for op in self._users)


def _exposes_buffer(op: Operation) -> bool:
    if op.name in ("affine.store", "memref.store"):
        return isinstance(op.operands[0].type, MemRefType)
    type = op.properties.get("function_type")
    if isinstance(type, FunctionType) and not is_definition(op):
        return any(isinstance(passed, MemRefType) for passed in (*type.inputs, *type.outputs))
    return op.name in TAKE_ADDRESS
