"""`pcf-resolve-tokens`: sync scopes on references become `sync` on ops, or explicit tokens."""

from collections.abc import Iterable, Sequence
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

from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.iree import util
from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import collector_paused, rewrite_each, walk
from pcf_xdsl.transforms.pcf_common.flow import Flow, Function, check_carriers, values_of
from pcf_xdsl.transforms.pcf_common.retyping import find_attribute, retype
from pcf_xdsl.transforms.pcf_common.scopes import blaming, has_one_worker, load_dialects

__all__ = ["DropSyncScopes", "PCFResolveTokensPass", "RequestSync"]


def _has_sync_scope(attribute: Attribute) -> bool:
    return isinstance(attribute, pcf.SRefType) and attribute.has_sync_scope


def _sync_scope(type: Attribute) -> pcf.SyncScopeAttr | None:
    scope = type.sync_scope if isinstance(type, pcf.SRefType) else None
    return scope if isinstance(scope, pcf.SyncScopeAttr) else None


def _token_types(type: Attribute) -> Sequence[Attribute]:
    return () if (scope := _sync_scope(type)) is None else scope.token_types


def _without_sync(type: Attribute) -> Attribute:
    if not isinstance(type, pcf.SRefType):
        return type
    return pcf.SRefType(type.element_type, type.get_shape(), type.scope)


def _with_tokens(types: Iterable[Attribute]) -> list[Attribute]:
    return [part for type in types for part in (type, *_token_types(type))]


class RequestSync(RewritePattern):
    """An op whose references sync on return gets `sync true`, unless its scope is one worker."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pcf.ParallelOp, rewriter: PatternRewriter) -> None:
        is_single = op.scope.fixed_num_workers == 1 and has_one_worker(op)
        if op.has_syncing_refs and not (op.sync or is_single):
            op.sync_on_return = BoolAttr.from_bool(True)
            rewriter.notify_op_modified(op)


class DropSyncScopes(RewritePattern):
    """Removes the sync scopes from an op's results, block arguments and signature."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        for value in list(values_of(op)):
            if _has_sync_scope(value.type):
                retype(value, _without_sync(value.type), rewriter)
        if isinstance(op, Function) and any(map(_has_sync_scope, _signature_types(op))):
            sides = op.function_type.inputs, op.function_type.outputs
            op.function_type = FunctionType.from_lists(*([*map(_without_sync, s)] for s in sides))
            rewriter.notify_op_modified(op)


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
    """Leaves no sync scope on any reference."""

    name = "pcf-resolve-tokens"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        verify_cfg(op)
        resolve_tokens(ctx, op)


@collector_paused()
def resolve_tokens(ctx: Context, module: ModuleOp) -> None:
    ops = list(walk(module))
    scopes: list[pcf.SyncScopeAttr] = []
    for op in ops:
        for type in (*(value.type for value in values_of(op)), *_signature_types(op)):
            if (scope := _sync_scope(type)) is not None:
                scopes.append(scope)
            elif _has_sync_scope(type):
                raise OpError(
                    op,
                    f"has a {type}, whose sync scope has no known meaning; use sync(#scope), "
                    "or an attribute that subclasses SyncScopeAttr",
                )
    load_dialects(ctx, scopes)
    if not all(isinstance(scope, pcf.SyncOnReturnAttr) for scope in scopes):
        carried = {v for op in ops for v in values_of(op) if _token_types(v.type)}
        check_carriers(Flow(ops), ops, carried)
        tokens: _Tokens = {}
        rewrite_each(ops, _DefineTokens(tokens))
        rewrite_each(walk(module), _PassTokens(tokens))
        ops = list(walk(module))
    if scopes:
        rewrite_each((op for op in ops if isinstance(op, pcf.ParallelOp)), RequestSync())
        rewrite_each(ops, DropSyncScopes())
    if found := find_attribute(ops, _has_sync_scope):
        raise OpError(found[0], f"holds a {found[1]} where it cannot be resolved; remove it")
