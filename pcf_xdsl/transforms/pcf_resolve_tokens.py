"""`pcf-resolve-tokens`: sync scopes on references become `sync` on ops, or explicit tokens."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from xdsl.context import Context
from xdsl.dialects import arith, cf
from xdsl.dialects.builtin import (
    ArrayAttr,
    BoolAttr,
    DenseArrayBase,
    DictionaryAttr,
    FunctionType,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    i32,
    i64,
)
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint
from xdsl.utils.hints import isa

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.analysis.flow import values_of
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.iree import util
from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import collector_paused, rewrite_each, walk
from pcf_xdsl.transforms.pcf_common.carriers import Function, check_carriers
from pcf_xdsl.transforms.pcf_common.per_module import root_of
from pcf_xdsl.transforms.pcf_common.retyping import find_attribute, retype
from pcf_xdsl.transforms.pcf_common.scopes import blaming, has_one_worker, load_dialects

__all__ = ["DropSyncScopes", "ExpandTokens", "PCFResolveTokensPass", "RequestSync"]


def _has_sync_scope(attribute: Attribute) -> bool:
    return isinstance(attribute, pcf.SRefType) and attribute.has_sync_scope


def _sync_scope(type: Attribute) -> pcf.SyncScopeAttr | None:
    scope = type.sync_scope if isinstance(type, pcf.SRefType) else None
    return scope if isinstance(scope, pcf.SyncScopeAttr) else None


def has_tokens(attribute: Attribute) -> bool:
    """Whether this is a reference with another sync scope than the built-in one."""
    return (
        type(attribute) is pcf.SRefType
        and attribute.has_sync_scope
        and not attribute.syncs_on_return
    )


def _token_types(type: Attribute) -> Sequence[Attribute]:
    return () if (scope := _sync_scope(type)) is None else scope.token_types


def _without_sync(type: Attribute) -> Attribute:
    if not isinstance(type, pcf.SRefType):
        return type
    return pcf.SRefType(type.element_type, type.get_shape(), type.scope)


def _with_tokens(types: Iterable[Attribute]) -> list[Attribute]:
    return [part for type in types for part in (type, *_token_types(type))]


def needs_sync(op: pcf.ParallelOp) -> bool:
    """Whether `op` has `sync true`, or references that ask for it in a scope of several workers."""
    if op.sync or not op.has_syncing_refs:
        return op.sync
    return not (op.scope.fixed_num_workers == 1 and has_one_worker(op))


class RequestSync(RewritePattern):
    """An op whose references sync on return gets `sync true`, unless its scope is one worker.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse('''%r = pcf.generic scope(#pcf_ext.threads) execute(%ref)[]
        ...   : (!pcf.sref<4xf32, sync(#pcf_ext.threads)>) -> (memref<4xf32>) { pcf.return }''')
        >>> PatternRewriteWalker(RequestSync()).rewrite_module(module)
        True
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pcf.ParallelOp, rewriter: PatternRewriter) -> None:
        if not op.sync and needs_sync(op):
            op.sync_on_return = BoolAttr.from_bool(True)
            rewriter.notify_op_modified(op)


class DropSyncScopes(RewritePattern):
    """Removes `sync(...)` from an op's results, block arguments and signature.

    The op first gets its `sync true`. Other sync scopes are left to `ExpandTokens`.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> module = pcf_xdsl.parse('''%r = pcf.generic scope(#pcf_ext.threads) execute(%ref)[]
        ...   : (!pcf.sref<4xf32, sync(#pcf_ext.threads)>) -> (memref<4xf32>) { pcf.return }''')
        >>> PatternRewriteWalker(DropSyncScopes()).rewrite_module(module)
        True
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        RequestSync().match_and_rewrite(op, rewriter)
        _drop(op, lambda type: _has_sync_scope(type) and not has_tokens(type), rewriter)


class _DropTokenScopes(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        _drop(op, has_tokens, rewriter)


def _drop(
    op: Operation, is_dropped: Callable[[Attribute], bool], rewriter: PatternRewriter
) -> None:
    for value in [value for value in values_of(op) if is_dropped(value.type)]:
        retype(value, _without_sync(value.type), rewriter)
    if isinstance(op, Function) and any(map(is_dropped, _signature_types(op))):
        sides = op.function_type.inputs, op.function_type.outputs
        op.function_type = FunctionType.from_lists(
            *([_without_sync(type) if is_dropped(type) else type for type in s] for s in sides)
        )
        rewriter.notify_op_modified(op)


class ExpandTokens(RewritePattern):
    """Replaces each sync scope other than the built-in one with its tokens.

    Tokens cross calls and branches, so the first op that has such a reference converts the module.

    Example:
        >>> from xdsl.pattern_rewriter import PatternRewriteWalker
        >>> walker = PatternRewriteWalker(ExpandTokens())
        >>> # This file has only the built-in sync scope, so nothing changes.
        >>> walker.rewrite_module(pcf_xdsl.parse_file("examples/matmul.mlir"))
        False
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if any(map(has_tokens, _defined_types(op))):
            expand_tokens(None, Analysis(root_of(op)), rewriter)


def _defined_types(op: Operation) -> list[Attribute]:
    types = [value.type for value in values_of(op)]
    return [*types, *_signature_types(op)] if op.regions else types


def _signature_types(op: Operation) -> Sequence[Attribute]:
    if not isinstance(op, Function):
        return ()
    return [*op.function_type.inputs, *op.function_type.outputs]


_Tokens = dict[SSAValue, Sequence[SSAValue]]


@dataclass(frozen=True)
class _DefineTokens(RewritePattern):
    """Wherever a reference is defined, its tokens are defined right after it."""

    tokens: _Tokens

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, Function):
            _expand_signature(op)
        elif isinstance(op, pcf.GenericOp):
            leading = _with_tokens(argument.type for argument in op.leading_args)
            op.num_leading_args = IntegerAttr(len(leading), i64)
        for value in list(values_of(op)):
            if isinstance(value, BlockArgument):
                self.tokens[value] = [
                    rewriter.insert_block_argument(value.block, position, type)
                    for position, type in enumerate(_token_types(value.type), value.index + 1)
                ]
        if isinstance(op, pcf.AllocOp):
            self._allocate(op, rewriter)
        elif isinstance(op, arith.SelectOp):
            # Their other operands may not exist yet; _PassTokens adds them.
            self.tokens[op.result] = [
                rewriter.insert(arith.SelectOp.create(result_types=[type])).result
                for type in _token_types(op.result.type)
            ]
        elif any(map(_token_types, op.result_types)):
            self._expand_results(op, rewriter)

    def _allocate(self, op: pcf.AllocOp, rewriter: PatternRewriter) -> None:
        if (scope := _sync_scope(op.result.type)) is None:
            return
        rewriter.insertion_point = InsertPoint.after(op)
        with blaming(op):
            tokens = self.tokens[op.result] = scope.build_tokens(rewriter)
        if [token.type for token in tokens] != list(scope.token_types):
            raise OpError(op, f"got tokens from {scope} that do not match its token_types")

    def _expand_results(self, op: Operation, rewriter: PatternRewriter) -> None:
        expanded = type(op).create(
            operands=op.operands,
            result_types=_with_tokens(op.result_types),
            properties=op.properties,
            attributes=op.attributes,
            regions=[op.detach_region(region) for region in op.regions],
        )
        if isinstance(expanded, util.CallOp):
            expanded.tied_operands = util.untied(len(expanded.results))
        remaining, kept = iter(expanded.results), list[SSAValue]()
        for result in op.results:
            kept.append(next(remaining))
            self.tokens[kept[-1]] = [*islice(remaining, len(_token_types(result.type)))]
        rewriter.replace(op, expanded, kept)


def _expand_signature(op: Function) -> None:
    def padded(
        attrs: ArrayAttr[DictionaryAttr] | None, types: Iterable[Attribute]
    ) -> ArrayAttr[DictionaryAttr] | None:
        if attrs is None:
            return None
        pairs = zip(attrs, map(_token_types, types), strict=False)
        return ArrayAttr(
            d for own, tokens in pairs for d in (own, *[DictionaryAttr({})] * len(tokens))
        )

    inputs, outputs = op.function_type.inputs, op.function_type.outputs
    op.arg_attrs, op.res_attrs = padded(op.arg_attrs, inputs), padded(op.res_attrs, outputs)
    op.function_type = FunctionType.from_lists(_with_tokens(inputs), _with_tokens(outputs))
    if isinstance(op, util.FuncOp):
        op.tied_operands = util.untied(len(op.function_type.outputs))


@dataclass(frozen=True)
class _PassTokens(RewritePattern):
    """Wherever a reference is handed on, its tokens follow it."""

    tokens: _Tokens

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, pcf.WriteSliceOp) and (scope := _sync_scope(op.dest.type)) is not None:
            rewriter.insertion_point = InsertPoint.after(op)
            with blaming(op):
                scope.build_after_write(rewriter, self.tokens.get(op.dest, ()))
        if isinstance(op, pcf.SliceOp) or not any(map(_token_types, op.operand_types)):
            return
        if isinstance(op, arith.SelectOp):
            for token, *choices in zip(
                *(self.tokens[v] for v in (op.result, op.lhs, op.rhs)), strict=True
            ):
                assert isinstance(token.owner, Operation)
                token.owner.operands = [op.cond, *choices]
            return
        widths = [1 + len(self.tokens.get(operand, ())) for operand in op.operands]
        if isinstance(op, cf.SwitchOp):
            _widen(op, "case_operand_segments", widths[1 + len(op.default_operands) :])
        _widen(op, "operandSegmentSizes", widths)
        op.operands = [part for v in op.operands for part in (v, *self.tokens.get(v, ()))]
        rewriter.notify_op_modified(op)


def _widen(op: Operation, name: str, widths: Sequence[int]) -> None:
    """Update the sizes of groups of operands, each of which becomes `widths[i]` operands."""
    if isa(sizes := op.properties.get(name), DenseArrayBase[IntegerType]):
        remaining = iter(widths)
        widened = [sum(islice(remaining, size)) for size in sizes.get_values()]
        op.properties[name] = DenseArrayBase.from_list(i32, widened)


@dataclass(frozen=True)
class PCFResolveTokensPass(ModulePass):
    """Replaces the sync scope of each reference by the synchronization that it asks for.

    Raises:
        DiagnosticException: An op cannot be lowered. The message names the op.

    Example:
        >>> module = pcf_xdsl.parse('''%r = pcf.generic scope(#pcf_ext.threads) execute(%ref)[]
        ...   : (!pcf.sref<4xf32, sync(#pcf_ext.threads)>) -> (memref<4xf32>) { pcf.return }''')
        >>> module = pcf_xdsl.lower(module, "pcf-resolve-tokens")
    """

    name = "pcf-resolve-tokens"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        verify_cfg(op)
        with collector_paused():
            expand_tokens(ctx, Analysis(op))
            ops = list(walk(op))
            defining = (each for each in ops if any(map(_has_sync_scope, _defined_types(each))))
            rewrite_each(defining, DropSyncScopes())
            if found := find_attribute(ops, _has_sync_scope):
                problem = f"holds a {found[1]} where it cannot be resolved; remove it"
                raise OpError(found[0], problem)


def expand_tokens(
    ctx: Context | None, analysis: Analysis, within: PatternRewriter | None = None
) -> bool:
    """Expand the sync scopes that are not built in, and tell whether there were any."""
    scopes: list[pcf.SyncScopeAttr] = []
    for op in analysis.ops:
        for type in filter(has_tokens, _defined_types(op)):
            if (scope := _sync_scope(type)) is None:
                raise OpError(
                    op,
                    f"has a {type}, whose sync scope has no known meaning; use sync(#scope), "
                    "or an attribute that subclasses SyncScopeAttr",
                )
            scopes.append(scope)
    if not scopes:
        return False
    if ctx is not None:
        load_dialects(ctx, scopes)
    values = (value for op in analysis.ops for value in values_of(op))
    check_carriers(analysis, [value for value in values if _token_types(value.type)])
    tokens: _Tokens = {}
    rewrite_each(analysis.ops, _DefineTokens(tokens), within=within)
    for pattern in (_PassTokens(tokens), _DropTokenScopes()):
        rewrite_each(walk(analysis.root), pattern, within=within)
    return True
