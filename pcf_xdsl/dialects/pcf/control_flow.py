"""The ops that spread work over a scope's workers, and their terminators."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from collections.abc import Set as AbstractSet
from itertools import islice
from typing import Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I64,
    ArrayAttr,
    BoolAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    TensorType,
    i1,
    i64,
)
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    lazy_traits_def,
    operand_def,
    prop_def,
    region_def,
    successor_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    EffectInstance,
    HasParent,
    IsTerminator,
    MemoryEffectKind,
    NoMemoryEffect,
    RecursiveMemoryEffect,
)
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.pcf import syntax
from pcf_xdsl.dialects.pcf.interfaces import ScopeAttr
from pcf_xdsl.dialects.pcf.syntax import Out, Untied
from pcf_xdsl.dialects.pcf.types import SRefType
from pcf_xdsl.support.branches import Branch


class _WorkerEffects(RecursiveMemoryEffect):
    """The body's effects and the op's allocations. A barrier's are unknown, so it stays."""

    @classmethod
    def get_effects(cls, op: Operation) -> AbstractSet[EffectInstance] | None:
        assert isinstance(op, ParallelOp)
        effects = super().get_effects(op)
        if effects is None or op.sync or (op.scope.has_barrier and op.has_syncing_refs):
            return None
        untied = (r for r, tied in zip(op.results, op.is_tied, strict=False) if not tied.value.data)
        return {*effects, *(EffectInstance(MemoryEffectKind.ALLOC, result) for result in untied)}


class ParallelOp(IRDLOperation, ABC):
    """What `pcf.generic` and `pcf.loop` share: a scope, and one reference per result.

    Example:
        ```mlir
        pcf.generic scope(#pcf_ext.gpu_thread)
          execute[%id: index, %count: index] {
          pcf_ext.barrier scope(#pcf_ext.gpu_thread)
          pcf.return
        }
        ```
    """

    scope = prop_def(ScopeAttr)
    is_tied = prop_def(ArrayAttr[BoolAttr], default_value=ArrayAttr[BoolAttr]([]))
    sync_on_return = prop_def(BoolAttr, default_value=BoolAttr.from_bool(False))
    res = var_result_def(TensorType[Attribute] | MemRefType[Attribute])

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(_WorkerEffects())

    def __init__(
        self,
        scope: ScopeAttr,
        outs: Sequence[Out],
        sync: bool,
        regions: Sequence[Region],
        first_operands: Sequence[Sequence[SSAValue]] = (),
        **properties: Attribute,
    ) -> None:
        inits = [out for out in outs if isinstance(out, SSAValue)]
        sizes = [size for out in outs if isinstance(out, Untied) for size in out.sizes]
        is_tied = ArrayAttr(BoolAttr.from_bool(isinstance(out, SSAValue)) for out in outs)
        super().__init__(
            operands=[*first_operands, inits, sizes],
            result_types=[[out.type for out in outs]],
            properties={
                "scope": scope,
                "is_tied": is_tied,
                "sync_on_return": BoolAttr.from_bool(sync),
                **properties,
            },
            regions=regions,
        )

    @property
    def sync(self) -> bool:
        """Whether the scope's barrier follows the op."""
        return bool(self.sync_on_return.value.data)

    @property
    def has_syncing_refs(self) -> bool:
        """Whether a reference syncs on return, which asks for the same."""
        return any(isinstance(r.type, SRefType) and r.type.syncs_on_return for r in self.refs)

    @property
    def entry(self) -> Block:
        """The first block of the body."""
        return self.regions[-1].blocks[0]

    @property
    @abstractmethod
    def refs(self) -> Sequence[BlockArgument]:
        """The body's reference to each result."""

    @abstractmethod
    def _out_operands(self) -> tuple[Sequence[SSAValue], Sequence[SSAValue]]:
        """The inits and the dynamic sizes."""

    @property
    def outs(self) -> Sequence[Out]:
        """For each result, its init or how it is allocated."""
        inits, sizes = map(iter, self._out_operands())
        return [
            next(inits)
            if tied.value.data
            else Untied(result.type, [*islice(sizes, result.type.get_shape().count(DYNAMIC_INDEX))])
            for result, tied in zip(self.res, self.is_tied, strict=True)
        ]

    def _fail(self, problem: str) -> VerifyException:
        return VerifyException(f"'{self.name}' {problem}")

    def _verify_arguments(self, num_leading: int, num_indices: int) -> None:
        if self.regions[-1].first_block is None:
            raise self._fail("needs a body with at least one block")
        arguments = self.entry.args
        if len(arguments) != num_leading + len(self.results) + num_indices:
            raise self._fail(
                f"has {len(arguments)} body arguments, but needs {num_leading} leading ones, "
                f"{len(self.results)} references and {num_indices} indices"
            )
        for argument in arguments[len(arguments) - num_indices :]:
            if not isinstance(argument.type, IndexType):
                raise self._fail(f"expected ids of type index, not {argument.type}")
        self._verify_outs()
        for position, (reference, result) in enumerate(zip(self.refs, self.res, strict=True)):
            self._verify_reference(position, reference.type, result.type)

    def _verify_outs(self) -> None:
        inits, sizes = self._out_operands()
        if len(self.is_tied) != len(self.results):
            raise self._fail(
                f"has {len(self.results)} results but {len(self.is_tied)} is_tied flags"
            )
        flagged = list(zip(self.res, self.is_tied, strict=True))
        tied = [result.type for result, flag in flagged if flag.value.data]
        if len(tied) != len(inits):
            raise self._fail(f"has {len(tied)} tied results but {len(inits)} inits")
        for result_type, init in zip(tied, inits, strict=True):
            if result_type != init.type:
                raise self._fail(f"ties a result of type {result_type} to an init of {init.type}")
        untied = (result.type for result, flag in flagged if not flag.value.data)
        wanted = sum(result_type.get_shape().count(DYNAMIC_INDEX) for result_type in untied)
        if wanted != len(sizes):
            raise self._fail(
                f"expected {wanted} dynamic sizes for its untied results, but got {len(sizes)}"
            )

    def _verify_reference(
        self,
        position: int,
        reference: Attribute,
        result: TensorType[Attribute] | MemRefType[Attribute],
    ) -> None:
        if not isinstance(reference, SRefType) or reference.scope != self.scope:
            problem = f"must be a !pcf.sref with scope {self.scope}"
        elif reference.has_sync_scope and not reference.syncs_on_return:
            problem = "must sync on return or have no sync scope"
        elif reference.get_shape() != result.get_shape():
            problem = f"has a shape mismatch with its result, {result}"
        elif reference.element_type != result.element_type:
            problem = f"has an element type mismatch with its result, {result}"
        else:
            return
        raise self._fail(f"reference {position} of type {reference} {problem}")


def _empty_body(
    scope: ScopeAttr, leading: Sequence[Attribute], outs: Sequence[Out], num_indices: int
) -> Region:
    references: list[Attribute] = []
    for out in outs:
        if not isa(out.type, TensorType | MemRefType):
            raise ValueError(f"a result must be a ranked tensor or memref, not {out.type}")
        references.append(SRefType(out.type.element_type, out.type.get_shape(), scope))
    return Region(Block(arg_types=[*leading, *references, *[IndexType()] * num_indices]))


@irdl_op_definition
class GenericOp(ParallelOp):
    """Every worker of the scope runs the body, after the initializer has run once.

    The body's arguments are the initializer's values, the references, the ids and the counts.

    Example:
        ```mlir
        pcf.generic scope(#pcf_ext.gpu_thread)
          execute[%id: index, %count: index] {
          pcf_ext.barrier scope(#pcf_ext.gpu_thread)
          pcf.return
        }
        ```
    """

    name = "pcf.generic"

    inits = var_operand_def()
    dynamic_sizes = var_operand_def(IndexType)
    num_index_args = prop_def(IntegerAttr[I64], default_value=IntegerAttr(0, i64))
    num_leading_args = prop_def(IntegerAttr[I64], default_value=IntegerAttr(0, i64))
    initializer = region_def()
    body = region_def()

    def __init__(
        self,
        scope: ScopeAttr,
        num_ids: int = 1,
        outs: Sequence[Out] = (),
        *,
        initializer: Region | None = None,
        body: Region | None = None,
        sync: bool = False,
    ) -> None:
        """With no `body`, the op gets one empty block with the right arguments."""
        initializer = Region() if initializer is None else initializer
        leading = [value.type for value in _yielded(initializer)]
        super().__init__(
            scope,
            outs,
            sync,
            [initializer, _empty_body(scope, leading, outs, 2 * num_ids) if body is None else body],
            num_index_args=IntegerAttr(2 * num_ids, i64),
            num_leading_args=IntegerAttr(len(leading), i64),
        )

    @property
    def num_ids(self) -> int:
        return self.num_index_args.value.data // 2

    @property
    def leading_args(self) -> Sequence[BlockArgument]:
        """The body's arguments that take what the initializer yields."""
        return self.entry.args[: self.num_leading_args.value.data]

    @property
    def refs(self) -> Sequence[BlockArgument]:
        return self.entry.args[self.num_leading_args.value.data :][: len(self.results)]

    @property
    def ids(self) -> Sequence[BlockArgument]:
        return self._index_args[: self.num_ids]

    @property
    def counts(self) -> Sequence[BlockArgument]:
        return self._index_args[self.num_ids :]

    @property
    def _index_args(self) -> Sequence[BlockArgument]:
        return self.entry.args[self.num_leading_args.value.data + len(self.results) :]

    def _out_operands(self) -> tuple[Sequence[SSAValue], Sequence[SSAValue]]:
        return self.inits, self.dynamic_sizes

    def verify_(self) -> None:
        num_leading, num_indices = self.num_leading_args.value.data, self.num_index_args.value.data
        if num_indices < 0 or num_indices % 2:
            raise self._fail(f"needs ids and counts in pairs, not {num_indices} index arguments")
        if num_leading < 0:
            raise self._fail(f"cannot have {num_leading} leading arguments")
        self._verify_arguments(num_leading, num_indices)
        self._verify_initializer()
        for block in self.body.blocks:
            last = block.last_op
            leaves = last is not None and (last.successors or last.name.endswith(".unreachable"))
            if not (leaves or isinstance(last, ReturnOp)):
                raise self._fail("needs each block of its body to end in a branch or pcf.return")

    def _verify_initializer(self) -> None:
        if (block := self.initializer.first_block) is not None:
            if block.next_block is not None or block.args:
                raise self._fail("needs an initializer of one block with no arguments")
            if not isinstance(block.last_op, YieldOp):
                raise self._fail("needs its initializer to end in pcf.yield")
        yielded = [value.type for value in _yielded(self.initializer)]
        leading = [argument.type for argument in self.leading_args]
        if yielded != leading:
            raise self._fail(
                f"initializer yields {ArrayAttr(yielded)}, but the body's leading arguments "
                f"are {ArrayAttr(leading)}"
            )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        sync, scope = syntax.parse_sync_and_scope(parser)
        initializer, leading = None, list[Parser.Argument]()
        if parser.parse_optional_keyword("initialize"):
            initializer = parser.parse_region()
            if parser.parse_optional_punctuation("->"):
                leading = syntax.parse_arguments(parser, parser.Delimiter.PAREN)
        outs, num_indices, body = syntax.parse_execute(parser, cls.name, leading)
        op = cls(scope, 0, outs, initializer=initializer, body=body, sync=sync)
        # As written, right or wrong: the verifier judges them.
        op.num_index_args = IntegerAttr(num_indices, i64)
        op.num_leading_args = IntegerAttr(len(leading), i64)
        op.attributes = parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        syntax.print_sync_and_scope(printer, self.sync, self.scope)
        if self.initializer.blocks:
            printer.print_string(" initialize ")
            printer.print_region(self.initializer)
        if self.leading_args:
            printer.print_string(" -> ")
            with printer.in_parens():
                printer.print_list(self.leading_args, printer.print_block_argument)
        syntax.print_execute(printer, self.refs, self.outs, self._index_args, self.body)
        printer.print_op_attributes(self.attributes)


def _yielded(initializer: Region) -> Sequence[SSAValue]:
    block = initializer.first_block
    return block.last_op.operands if block and isinstance(block.last_op, YieldOp) else ()


@irdl_op_definition
class LoopOp(ParallelOp):
    """The body runs once per point of `count(...)`, on some worker of the scope.

    The body's arguments are the references, then one index per count, fastest varying first.

    Example:
        ```mlir
        pcf.loop scope(#iree_codegen.workgroup_scope) count(%n)
          execute[%i: index] {
          memref.store %value, %out[%i] : memref<?xf32>
          pcf.return
        }
        ```
    """

    name = "pcf.loop"

    counts = var_operand_def(IndexType)
    inits = var_operand_def()
    dynamic_sizes = var_operand_def(IndexType)
    body = region_def("single_block")

    def __init__(
        self,
        scope: ScopeAttr,
        counts: Sequence[SSAValue],
        outs: Sequence[Out] = (),
        *,
        body: Region | None = None,
        sync: bool = False,
    ) -> None:
        """With no `body`, the op gets one empty block with the right arguments."""
        body = _empty_body(scope, (), outs, len(counts)) if body is None else body
        super().__init__(scope, outs, sync, [body], [counts])

    @property
    def refs(self) -> Sequence[BlockArgument]:
        return self.entry.args[: len(self.results)]

    @property
    def indices(self) -> Sequence[BlockArgument]:
        return self.entry.args[len(self.results) :]

    def _out_operands(self) -> tuple[Sequence[SSAValue], Sequence[SSAValue]]:
        return self.inits, self.dynamic_sizes

    def verify_(self) -> None:
        if not self.counts:
            raise self._fail("expected at least one iteration count argument")
        self._verify_arguments(0, len(self.counts))
        if not isinstance(self.entry.last_op, ReturnOp):
            raise self._fail("needs its body to end in pcf.return")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        sync, scope = syntax.parse_sync_and_scope(parser)
        parser.parse_keyword("count", f" in '{cls.name}'")
        counts = syntax.parse_index_operands(parser, parser.Delimiter.PAREN)
        outs, _, body = syntax.parse_execute(parser, cls.name)
        op = cls(scope, counts, outs, body=body, sync=sync)
        op.attributes = parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        syntax.print_sync_and_scope(printer, self.sync, self.scope)
        printer.print_string(" count")
        printer.print_operands(self.counts)
        syntax.print_execute(printer, self.refs, self.outs, self.indices, self.body)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class ReturnOp(IRDLOperation):
    """The worker, or the iteration, is done.

    Example:
        ```mlir
        pcf.return
        ```
    """

    name = "pcf.return"

    traits = lazy_traits_def(
        lambda: (IsTerminator(), NoMemoryEffect(), HasParent(GenericOp, LoopOp))
    )

    def __init__(self) -> None:
        super().__init__()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        if parser.parse_optional_unresolved_operand() is not None:
            parser.raise_error(
                f"'{cls.name}' takes no values; give the op a tensor or memref result, "
                "and write to its reference with pcf.write_slice",
                start,
            )
        return cls.create(attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class YieldOp(IRDLOperation):
    """Ends an initializer, and hands its values to every worker.

    Example:
        ```mlir
        pcf.yield %seed : index
        ```
    """

    name = "pcf.yield"

    arguments = var_operand_def()

    traits = traits_def(IsTerminator(), NoMemoryEffect(), HasParent(GenericOp))
    assembly_format = "attr-dict ($arguments^ `:` type($arguments))?"

    def __init__(self, *values: SSAValue | Operation) -> None:
        super().__init__(operands=[values])


@irdl_op_definition
class BranchCondReturnOp(IRDLOperation, Branch):
    """In a `pcf.generic`: return if the condition is true, else branch.

    Example:
        ```mlir
        pcf.br.cond_return %done ^second
        ```
    """

    name = "pcf.br.cond_return"

    condition = operand_def(i1)
    arguments = var_operand_def()
    dest = successor_def()

    traits = traits_def(IsTerminator(), NoMemoryEffect(), HasParent(GenericOp))
    assembly_format = "$condition $dest (`(` $arguments^ `:` type($arguments) `)`)? attr-dict"

    def __init__(
        self, condition: SSAValue | Operation, dest: Block, *arguments: SSAValue | Operation
    ) -> None:
        super().__init__(operands=[condition, arguments], successors=[dest])

    def successor_operands(self) -> Sequence[Sequence[SSAValue]]:
        return (self.arguments,)

    def verify_(self) -> None:
        if tuple(self.arguments.types) != tuple(self.dest.arg_types):
            raise VerifyException(
                f"'{self.name}' passes {ArrayAttr(self.arguments.types)} to a block that takes "
                f"{ArrayAttr(self.dest.arg_types)}"
            )
