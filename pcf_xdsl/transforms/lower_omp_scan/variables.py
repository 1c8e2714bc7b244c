"""The variables of a scan loop: reading, writing and privatizing them, and their reductions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from xdsl.dialects import llvm, memref, omp
from xdsl.dialects.builtin import (
    ArrayAttr,
    ComplexType,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    MemRefType,
    NoneAttr,
    SymbolRefAttr,
    i64,
)
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.analysis import Symbols, is_pure
from pcf_xdsl.builders.code import Code, Values
from pcf_xdsl.dialects.pcf_ext.scan import can_scan
from pcf_xdsl.support.diagnostics import OpError

_Declaration = TypeVar("_Declaration", bound=Operation)
_MAX_PARTS = 256


@dataclass(frozen=True)
class Variable(Generic[_Declaration]):
    """One value of `type` in memory, which the loop's body knows as `private`."""

    original: SSAValue
    private: SSAValue
    type: Attribute
    declaration: _Declaration

    def allocate(self, code: Code) -> SSAValue:
        if isa(pointer := self.original.type, MemRefType[Attribute]):
            return code.value(memref.AllocaOp.build(operands=[[], []], result_types=[pointer]))
        slot = llvm.AllocaOp(code.value(llvm.ConstantOp(IntegerAttr(1, i64), i64)), self.type)
        del slot.properties["alignment"]  # The type's own.
        return code.value(slot)

    def load(self, code: Code, pointer: SSAValue) -> SSAValue:
        if isa(pointer.type, MemRefType[Attribute]):
            return code.value(memref.LoadOp.get(pointer, _origin(code, pointer.type)))
        return code.value(llvm.LoadOp(pointer, self.type))

    def store(self, code: Code, pointer: SSAValue, value: SSAValue) -> None:
        if isa(pointer.type, MemRefType[Attribute]):
            code.insert(memref.StoreOp.get(value, pointer, _origin(code, pointer.type)))
        else:
            code.insert(llvm.StoreOp(value, pointer))

    def check(self, loop: Operation) -> None:
        pointer = self.original.type
        if isa(pointer, MemRefType[Attribute]):
            fits = pointer.element_type == self.type and isinstance(pointer.layout, NoneAttr)
            fits = fits and all(size == 1 for size in pointer.get_shape())
        else:
            is_llvm_type = not isinstance(self.type, IndexType | ComplexType)
            fits = is_llvm_type and pointer == llvm.LLVMPointerType()
        if not fits or self.private.type != pointer:
            raise OpError(
                loop,
                f"keeps a variable of type {self.type} in {pointer}; use a memref of one such "
                "element with no layout, or for an LLVM type a plain !llvm.ptr",
            )


def _origin(code: Code, type: MemRefType[Attribute]) -> Values:
    return [code.index(0) for _ in type.get_shape()]


Reduction = Variable[omp.DeclareReductionOp]


def _members(type: Attribute) -> Sequence[Attribute] | None:
    if isinstance(type, llvm.LLVMStructType):
        return type.types.data
    if isinstance(type, llvm.LLVMArrayType):
        # One more than is allowed is enough to refuse it.
        return [type.type] * min(type.size.data, _MAX_PARTS + 1)
    return None


def _part_types(type: Attribute) -> Iterator[Attribute]:
    if (members := _members(type)) is None:
        yield i64 if type == llvm.LLVMPointerType() else type
    for member in members or ():
        yield from _part_types(member)


def take_apart(code: Code, values: Values) -> list[SSAValue]:
    """The numbers in `values`, since a memref can hold no LLVM aggregate or pointer."""
    parts: list[SSAValue] = []
    for value in values:
        if (members := _members(value.type)) is not None:
            for number, member in enumerate(members):
                extract = llvm.ExtractValueOp(_position(number), value, member)
                parts += take_apart(code, [code.value(extract)])
        elif value.type == llvm.LLVMPointerType():
            parts.append(code.value(llvm.PtrToIntOp(value)))
        else:
            parts.append(value)
    return parts


def put_together(code: Code, type: Attribute, parts: Iterator[SSAValue]) -> SSAValue:
    """A value of `type` from the next of the parts that `take_apart` made."""
    if (members := _members(type)) is None:
        is_pointer = type == llvm.LLVMPointerType()
        return code.value(llvm.IntToPtrOp(next(parts))) if is_pointer else next(parts)
    whole = code.value(llvm.UndefOp(type))
    for number, member in enumerate(members):
        part = put_together(code, member, parts)
        whole = code.value(llvm.InsertValueOp(_position(number), whole, part))
    return whole


def _position(number: int) -> DenseArrayBase:
    return DenseArrayBase.from_list(i64, [number])


def _declarations(
    loop: Operation,
    symbols: Symbols,
    names: ArrayAttr[SymbolRefAttr] | None,
    count: int,
    kind: type[_Declaration],
) -> Iterator[_Declaration]:
    if len(names or ()) != count:
        raise OpError(loop, f"needs the name of one {kind.name} for each such variable")
    for symbol in names or ():
        declaration = symbols.lookup(loop, symbol)
        if not isinstance(declaration, kind):
            raise OpError(loop, f"refers to {symbol}, which is not an {kind.name}; declare it")
        yield declaration


def _check_region(op: omp.DeclareReductionOp, name: str, region: Region, arity: int) -> None:
    exits = [last for block in region.blocks if isinstance(last := block.last_op, omp.YieldOp)]
    if (
        not exits
        or region.blocks[0].arg_types != (op.var_type,) * arity
        or any(tuple(last.operand_types) != (op.var_type,) for last in exits)
    ):
        raise OpError(op, f"needs its {name} region to take {arity} and yield 1 of {op.var_type}")


def reductions_of(loop: omp.WsLoopOp | omp.SimdOp, symbols: Symbols) -> list[Reduction]:
    originals = loop.reduction_vars
    if loop.reduction_byref is not None and any(loop.reduction_byref.get_values()):
        raise OpError(loop, "has a `byref` reduction, which cannot be scanned; reduce by value")
    if len(set(originals)) != len(originals):
        raise OpError(loop, "names a reduction variable twice; give each reduction its own")
    declarations = _declarations(
        loop, symbols, loop.reduction_syms, len(originals), omp.DeclareReductionOp
    )
    privates = loop.body.block.args[len(loop.private_vars) :]
    reductions: list[Reduction] = []
    for original, private, declaration in zip(originals, privates, declarations, strict=True):
        type = declaration.var_type
        if declaration.alloc_region.blocks:
            raise OpError(declaration, "has an alloc region; a scan reduces by value")
        if not all(is_pure(op) for block in declaration.cleanup_region.blocks for op in block.ops):
            raise OpError(
                declaration,
                "has a cleanup region with side effects; a scan copies its values freely",
            )
        _check_region(declaration, "init", declaration.init_region, 1)
        _check_region(declaration, "combiner", declaration.reduction_region, 2)
        if any(n >= _MAX_PARTS or not can_scan(part) for n, part in enumerate(_part_types(type))):
            raise OpError(
                declaration,
                f"reduces {type}, which cannot be scanned; use a number, a vector, or an LLVM "
                f"struct or array of at most {_MAX_PARTS} of them",
            )
        reductions.append(Variable(original, private, type, declaration))
    return reductions


def privates_of(
    loop: omp.WsLoopOp | omp.SimdOp, symbols: Symbols
) -> list[Variable[omp.PrivateClauseOp]]:
    originals = loop.private_vars
    declarations = _declarations(
        loop, symbols, loop.private_syms, len(originals), omp.PrivateClauseOp
    )
    variables: list[Variable[omp.PrivateClauseOp]] = []
    for original, private, op in zip(originals, loop.body.block.args, declarations, strict=False):
        if any(region.blocks for region in op.regions):
            raise OpError(
                loop,
                f"privatizes a variable with @{op.sym_name.data}, which has an init, copy or "
                "dealloc region; make the copy by hand before the loop",
            )
        variables.append(Variable(original, private, op.var_type, op))
    return variables
