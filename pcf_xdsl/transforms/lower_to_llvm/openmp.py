"""OpenMP regions, through the GOMP entry points that libgomp and libomp share."""

from xdsl.dialects import llvm, omp
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, SymbolRefAttr, UnitAttr, i1, i32, i64
from xdsl.ir import Operation, SSAValue

from pcf_xdsl.builders.llvm.function import CONSTANTS
from pcf_xdsl.builders.llvm.types import PTR, struct
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.constants import zero_initializer
from pcf_xdsl.transforms.lower_to_llvm.no_alias import NO_ALIAS, Captures
from pcf_xdsl.transforms.lower_to_llvm.translator import Rules, Translator
from pcf_xdsl.transforms.lower_to_llvm.worksharing import region_with_variables

RULES = Rules()

CRITICAL_LOCK = ".gomp_critical_user_"
"""Before its name, the symbol of a critical section's lock, which gcc's code shares."""

_ALIGNMENT = 16
_EXIT = "omp.terminator"
_BIND = omp.ProcBindKindEnum
_PROC_BIND = {_BIND.PRIMARY: 2, _BIND.MASTER: 2, _BIND.CLOSE: 3, _BIND.SPREAD: 4}


def _close_over(b: Builder) -> list[SSAValue]:
    """Make a body use only its own values. Gives those that have become its arguments."""
    users: dict[SSAValue, list[tuple[Operation, int]]] = {}
    for block in b.region.blocks:
        for op in block.ops:
            for index, value in enumerate(op.operands):
                owner = value.owner
                home = owner.parent if isinstance(owner, Operation) else owner
                if home is None or home.parent is not b.region:
                    users.setdefault(value, []).append((op, index))
    inside: dict[SSAValue, SSAValue] = {}
    for value in users:
        if isinstance(owner := value.owner, Operation) and owner.name in CONSTANTS:
            inside[value] = b.hoist(owner.clone()).results[0]
    captured = [value for value in users if value not in inside]
    for index, value in enumerate(captured):
        inside[value] = b.entry.insert_arg(value.type, index)
    for value, uses in users.items():
        for op, index in uses:
            op.operands[index] = inside[value]
    return captured


def _outline(t: Translator, op: omp.ParallelOp) -> tuple[str, list[SSAValue]]:
    """A function that runs the region, given a pointer to a struct of the values it captures.

    It passes them on as the arguments of a second one, because only arguments can be no-alias.
    """
    name = t.symbols.fresh(f"{t.name}.omp")
    with t.building(body := Builder((), op.location)):
        region_with_variables(t, op, _EXIT)
        body.append(llvm.ReturnOp())
        captured = _close_over(body)
        buffers = Captures(t, op)
        # The op's own variables are reached by no op in its region, and under a lock.
        has_variables = op.private_vars or op.reduction_vars
        marked = buffers.unaliased(() if has_variables else captured)
        buffers.assume_apart(t, captured, marked)
        function = t.symbols.define(t.symbols.fresh(f"{name}.body"), t.finish())
    if marked:
        function.arg_attrs = ArrayAttr(
            DictionaryAttr({NO_ALIAS: UnitAttr()} if value in marked else {}) for value in captured
        )

    b, types = Builder([PTR], op.location), [value.type for value in captured]
    record = b.append(llvm.LoadOp(b.entry.args[0], struct(types), _ALIGNMENT)).results[0]
    fields = [b.field(record, type, index) for index, type in enumerate(types)]
    b.append(llvm.CallOp(function.sym_name.data, *fields))
    b.append(llvm.ReturnOp())
    t.symbols.define(name, b.finish())
    return name, captured


@RULES("omp.parallel")
def _parallel(t: Translator, op: omp.ParallelOp) -> None:
    b, (name, captured) = t.b, _outline(t, op)
    type = struct([value.type for value in captured])
    record = b.stack(type, alignment=_ALIGNMENT)
    b.append(llvm.StoreOp(b.aggregate(type, captured), record, _ALIGNMENT))
    threads = b.constant(0, i32)
    if op.num_threads is not None:
        threads = b.resize(t.scalar(op.num_threads), i32, signed=True)
    if op.if_expr is not None:
        threads = b.select(t.scalar(op.if_expr), threads, b.constant(1, i32))
    flags = 0 if op.proc_bind_kind is None else _PROC_BIND[op.proc_bind_kind.data]
    operands = [t.symbols.address(b, name), record, threads, b.constant(flags, i32)]
    t.symbols.call_c(b, "GOMP_parallel", operands, None)


@RULES("omp.barrier")
def _barrier(t: Translator, _: Operation) -> None:
    t.symbols.call_c(t.b, "GOMP_barrier", (), None)


@RULES("omp.master", "omp.masked")
def _masked(t: Translator, op: Operation) -> None:
    b = t.b
    chosen = t.scalar(op.operands[0]) if op.operands else b.constant(0, i32)
    thread = t.symbols.call_c(b, "omp_get_thread_num", (), i32)[0]

    def run() -> None:
        t.region(op.regions[0], (), _EXIT)

    b.if_else(b.compare("eq", b.resize(thread, chosen.type, signed=True), chosen), run)


@RULES("omp.single")
def _single(t: Translator, op: omp.SingleOp) -> None:
    # libomp returns an int and libgomp a bool; the lowest bit is the answer in both.
    (is_first,) = t.symbols.call_c(t.b, "GOMP_single_start", (), i1)
    t.b.if_else(is_first, lambda: region_with_variables(t, op, _EXIT))
    if op.nowait is None:
        _barrier(t, op)


@RULES("omp.critical")
def _critical(t: Translator, op: Operation) -> None:
    section = op.properties.get("name")
    prefix, lock = "GOMP_critical", list[SSAValue]()
    if isinstance(section, SymbolRefAttr):
        key = "critical", section
        if key not in t.symbols.helpers:
            name = t.symbols.helpers[key] = CRITICAL_LOCK + section.root_reference.data
            # libomp keeps 32 bytes of lock here, and libgomp a pointer.
            type = llvm.LLVMArrayType(4, i64)
            t.symbols.add(llvm.GlobalOp(type, name, "common", body=zero_initializer(type)))
        prefix, lock = f"{prefix}_name", [t.symbols.address(t.b, t.symbols.helpers[key])]
    t.symbols.call_c(t.b, f"{prefix}_start", lock, None)
    t.region(op.regions[0], (), _EXIT)
    t.symbols.call_c(t.b, f"{prefix}_end", lock, None)
