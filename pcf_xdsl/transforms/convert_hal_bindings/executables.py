"""Moving what a `hal.executable` holds to the module around it."""

from collections.abc import Iterator
from itertools import count

from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Operation

from pcf_xdsl.dialects.iree.executable import ExecutableOp, ExportOp, VariantOp
from pcf_xdsl.dialects.iree.hints import DispatchConfigOp
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import rewriter_at, walk


def _executables(module: ModuleOp) -> list[ExecutableOp]:
    return [op for op in walk(module) if isinstance(op, ExecutableOp)]


def _variants(executable: ExecutableOp) -> list[VariantOp]:
    return [op for op in executable.body.ops if isinstance(op, VariantOp)]


def _contents(variant: VariantOp) -> list[Operation]:
    return [op for inner in variant.body.ops if isinstance(inner, ModuleOp) for op in inner.ops]


def _name(op: Operation) -> str | None:
    name = op.get_attr_or_prop("sym_name")
    return name.data if isinstance(name, StringAttr) else None


def select_variants(module: ModuleOp, wanted: str) -> None:
    """Leave each executable the variant of that name, or with no name its first."""
    for executable in _executables(module):
        variants = _variants(executable)
        kept = next((op for op in variants if wanted in ("", op.sym_name.data)), None)
        if kept is None:
            names = " or ".join(f"{{variant={op.sym_name.data}}}" for op in variants)
            problem = f"has no variant @{wanted}; pass {names}" if names else _NO_CODE
            raise OpError(executable, problem)
        bodies = {_name(op) for op in _contents(kept) if op.regions and op.regions[0].blocks}
        for op in kept.body.ops:
            if isinstance(op, ExportOp) and op.sym_name.data not in bodies:
                raise OpError(op, _NO_CODE)
        for op in variants:
            if op is not kept:
                rewriter_at(op).erase(op)


_NO_CODE = "comes with no code; take the file that --iree-hal-dump-executable-sources-to writes"


def lift_executables(module: ModuleOp) -> None:
    """Replace each executable by the functions and globals of its one variant."""
    for op in list(walk(module)):
        if isinstance(op, DispatchConfigOp):
            rewriter_at(op).erase(op)
    for executable in _executables(module):
        (variant,), block = _variants(executable), executable.parent
        assert block is not None
        taken = {_name(op): op for op in block.ops if not isinstance(op, ExecutableOp)}
        contents = _contents(variant)
        exported = {op.sym_name.data for op in variant.body.ops if isinstance(op, ExportOp)}
        for op in contents:
            if (name := _name(op)) is None or name not in taken:
                continue
            if name in exported or (op.name.endswith(".func") and not op.regions[0].blocks):
                if name in exported or not op.is_structurally_equivalent(taken[name]):
                    raise OpError(
                        op,
                        f"cannot leave its executable, as @{name} is taken; rename one of the two",
                        notes=[(taken[name], "the other is here")],
                    )
                rewriter_at(op).erase(op)
            else:
                used = {*taken, *map(_name, contents)}
                _rename(op, next(new for new in _numbered(name) if new not in used), variant)
        block.insert_ops_before([_detached(op) for op in _contents(variant)], executable)
        rewriter_at(executable).erase(executable)


def _detached(op: Operation) -> Operation:
    op.detach()
    return op


def _numbered(name: str) -> Iterator[str]:
    return (f"{name}_{number}" for number in count())


def _rename(symbol: Operation, name: str, scope: Operation) -> None:
    old, new = SymbolRefAttr(_name(symbol) or ""), SymbolRefAttr(name)
    (symbol.properties if "sym_name" in symbol.properties else symbol.attributes)["sym_name"] = (
        StringAttr(name)
    )
    for op in walk(scope):
        for entries in (op.properties, op.attributes):
            entries.update({key: new for key, value in entries.items() if value == old})
