"""The blocks of a function, and the region that initializes a global."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from xdsl.dialects import llvm
from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.utils.exceptions import LLVMTranslationException

from pcf_xdsl.dialects.extensions.llvm import SwitchOp
from pcf_xdsl.native.backend import ir
from pcf_xdsl.native.export import instructions
from pcf_xdsl.native.export.constants import aggregate, constant, ir_type, members, quoted
from pcf_xdsl.native.export.metadata import Metadata
from pcf_xdsl.native.export.symbols import Linkage
from pcf_xdsl.support.branches import successor_operands
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.dominance import reverse_post_order

_stock_instruction = import_module("xdsl.backend.llvm.convert_op").convert_op

_PLACEHOLDERS = {
    "llvm.mlir.poison": "poison",
    "llvm.mlir.undef": "undef",
    "llvm.mlir.zero": "zeroinitializer",
}


@contextmanager
def exporting(op: Operation) -> Generator[None]:
    """Blame `op` for what xDSL's exporter or llvmlite refuses."""
    try:
        yield
    except NotImplementedError:
        raise unknown_op(op) from None
    except (LLVMTranslationException, TypeError, ValueError) as error:
        raise OpError(op, f"cannot be exported to LLVM IR: {error}") from None


def _check_call(call: llvm.CallOp, type: llvm.LLVMFunctionType) -> None:
    """Neither xDSL nor LLVM verifies this, and LLVM's optimizer aborts on a missing argument."""
    given = tuple(call.args.types)
    fixed = given[: len(type.inputs)] if type.is_variadic else given
    if fixed != type.inputs.data or any(result != type.output for result in call.result_types):
        raise OpError(call, f"does not fit its callee's type, {type}")


def unknown_op(op: Operation) -> OpError:
    way = "convert-spirv-to-llvm" if op.name.startswith("spirv.") else "lower-to-llvm"
    advice = "" if op.name.startswith("llvm.") else f"; lower it to the llvm dialect first ({way})"
    return OpError(op, f"cannot be exported to LLVM IR{advice}")


class _Line(ir.Instruction):
    """An instruction given as text, since llvmlite's classes lack most flags."""

    def descr(self, buf: list[str]) -> None:
        buf.append(self.opname)


class _Literal(ir.Value):
    """A constant given as text."""

    def __init__(self, type: Any, text: str) -> None:
        self.type, self._text = type, text

    def get_reference(self) -> str:
        return self._text

    def __str__(self) -> str:
        return f"{self.type} {self._text}"


class _Values:
    def __init__(self, linkage: Linkage) -> None:
        self.linkage = linkage
        self.values: dict[SSAValue, Any] = {}

    def plain(self, value: SSAValue) -> str:
        return self.values[value].get_reference()

    def typed(self, value: SSAValue) -> str:
        return f"{self.values[value].type} {self.plain(value)}"

    def symbol(self, user: Operation, reference: SymbolRefAttr) -> str:
        name = self.linkage.name_of(user, reference)
        callee = self.linkage.symbols[name]
        if isinstance(user, llvm.CallOp) and isinstance(callee, llvm.FuncOp):
            _check_call(user, callee.function_type)
        return f"@{quoted(name)}"

    def bind(self, op: Operation, text: str) -> None:
        self.values[op.results[0]] = _Literal(ir_type(op.results[0].type), text)

    def literal(self, op: Operation) -> str | None:
        """The constant that stands for the op's result, if LLVM has no instruction for it."""
        if isinstance(op, llvm.ConstantOp):
            return constant(op.result.type, op.value)
        if isinstance(op, llvm.AddressOfOp):
            return self.symbol(op, op.global_name)
        return _PLACEHOLDERS.get(op.name)


class Body(_Values):
    """The exported blocks of a function. Those that no path reaches are left out."""

    def __init__(self, op: llvm.FuncOp, linkage: Linkage, metadata: Metadata) -> None:
        super().__init__(linkage)
        self.metadata = metadata
        entry, *others = order = reverse_post_order(op.body)
        type = ir.FunctionType(ir_type(op.function_type.output), map(ir_type, entry.arg_types))
        self.function = ir.Function(ir.Module(), type, "function")
        self.values.update(zip(entry.args, self.function.args, strict=True))
        self.blocks = {b: self.function.append_basic_block(b.name_hint or "") for b in order}
        for block in others:
            builder = ir.IRBuilder(self.blocks[block])
            self.values.update((arg, builder.phi(ir_type(arg.type))) for arg in block.args)
        for block in order:
            builder = ir.IRBuilder(self.blocks[block])
            for inner in block.ops:
                with exporting(inner):
                    self._export(inner, builder)

    def __str__(self) -> str:
        lines: list[str] = []
        self.function.descr_body(lines)
        return "".join(lines)

    def _export(self, op: Operation, builder: Any) -> None:
        if (text := self.literal(op)) is not None:
            self.bind(op, text)
        elif op.name in ("llvm.br", "llvm.cond_br", "llvm.switch"):
            text = self._branch(op, builder.block) + self.metadata.of_branch(op)
            builder._insert(_Line(builder.block, ir.VoidType(), text, ()))
        elif (write := instructions.writer_for(op)) is not None:
            type = ir_type(op.results[0].type) if op.results else ir.VoidType()
            line: Any = _Line(builder.block, type, write(op, self), ())
            builder._insert(line)
            self.values.update((result, line) for result in op.results)
        else:
            _stock_instruction(op, builder, self.values)

    def _branch(self, op: Operation, source: Any) -> str:
        labels: list[str] = []
        seen: set[Block] = set()
        for block, passed in zip(op.successors, successor_operands(op) or (), strict=True):
            target, origin = self.blocks[block], source
            if passed and block in seen:
                # A phi has one value per predecessor, so a second edge needs a block of its own.
                target = origin = self.function.append_basic_block()
                ir.IRBuilder(origin).branch(self.blocks[block])
            seen.add(block)
            for arg, value in zip(block.args, passed, strict=True):
                self.values[arg].add_incoming(self.values[value], origin)
            labels.append(f"label {target.get_reference()}")
        if op.name == "llvm.br":
            return f"br {labels[0]}"
        selector = self.typed(op.operands[0])
        if not isinstance(op, SwitchOp):
            return f"br {selector}, {', '.join(labels)}"
        type = ir_type(op.value.type)
        cases = (
            f"{type} {int(n)}, {label}" for n, label in zip(op.numbers, labels[1:], strict=True)
        )
        return f"switch {selector}, {labels[0]} [{' '.join(cases)}]"


class Initializer(_Values):
    """The constant that the region of a global returns."""

    def __init__(self, linkage: Linkage) -> None:
        super().__init__(linkage)
        self.inserted: dict[SSAValue, llvm.InsertValueOp] = {}

    def evaluate(self, region: Region) -> str:
        for op in region.blocks[0].ops:
            with exporting(op):
                if isinstance(op, llvm.ReturnOp) and op.arg is not None:
                    return self.plain(op.arg)
                if isinstance(op, llvm.InsertValueOp):
                    self.inserted[op.res] = op
                else:
                    text = self.literal(op) or self._expression(op)
                    self.bind(op, text)
        raise LLVMTranslationException("its region returns no value")

    def _expression(self, op: Operation) -> str:
        name = op.name.removeprefix("llvm.")
        if name == "getelementptr":
            return f"getelementptr ({instructions.address_operands(op, self)})"
        if name in ("addrspacecast", "bitcast", "inttoptr", "ptrtoint", "trunc"):
            return f"{name} ({self.typed(op.operands[0])} to {ir_type(op.results[0].type)})"
        raise LLVMTranslationException("it cannot be part of a global's initial value")

    def typed(self, value: SSAValue) -> str:
        return f"{ir_type(value.type)} {self.plain(value)}"

    def plain(self, value: SSAValue) -> str:
        type, insertions = value.type, list[tuple[Sequence[int], str]]()
        while (op := self.inserted.get(value)) is not None:
            insertions.append((op.position.get_values(), self.plain(op.value)))
            value = op.container
        return _with_members(type, super().plain(value), insertions[::-1])


def _with_members(type: Attribute, base: str, insertions: list[tuple[Sequence[int], str]]) -> str:
    """The constant `base` after `insertions`, each a position in it and a constant."""
    while whole := [i for i, (position, _) in enumerate(insertions) if not position]:
        base, insertions = insertions[whole[-1]][1], insertions[whole[-1] + 1 :]
    if not insertions:
        return base
    if base not in _PLACEHOLDERS.values():
        raise LLVMTranslationException("a member can be inserted only into zero, undef or poison")
    inner = dict(enumerate(members(type) or ()))
    by_member: dict[int, list[tuple[Sequence[int], str]]] = {index: [] for index in inner}
    for (index, *rest), text in insertions:
        if index not in inner:
            raise LLVMTranslationException(f"{type} has no member {index}")
        by_member[index].append((rest, text))
    return aggregate(type, [_with_members(inner[i], base, by_member[i]) for i in inner])
