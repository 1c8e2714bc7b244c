"""Planning the functions of a module, each before its callers."""

from collections.abc import Iterator, Mapping
from itertools import chain, filterfalse
from typing import NamedTuple

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    IntegerAttr,
    MemRefType,
    TensorType,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from pcf_xdsl.analysis import Analysis, behavior_of, is_described
from pcf_xdsl.analysis.behavior import entry_arguments
from pcf_xdsl.analysis.behavior import is_tensor as is_any_tensor
from pcf_xdsl.analysis.calls import is_external, is_function
from pcf_xdsl.analysis.slices import Indices
from pcf_xdsl.dialects.pcf.references import dynamic_layout
from pcf_xdsl.support.diagnostics import OpError, op_name
from pcf_xdsl.transforms.pcf_bufferize.layouts import dense_type, is_tensor
from pcf_xdsl.transforms.pcf_bufferize.memory import Memory
from pcf_xdsl.transforms.pcf_bufferize.placement import Facts
from pcf_xdsl.transforms.pcf_bufferize.plan import Plan, Signature
from pcf_xdsl.transforms.pcf_bufferize.planner import plan_function
from pcf_xdsl.transforms.pcf_bufferize.reads import Order, Reads, is_definition
from pcf_xdsl.transforms.pcf_bufferize.roles import (
    RETURNS,
    Compute,
    Role,
    Update,
    entering,
    is_control,
    role_of,
    tensor_operands,
)

_SLICES = frozenset({"pcf.read_slice", "tensor.extract_slice"})
_KEEP = "run pcf-bufferize{keep-unknown=true} to leave it on tensors"


class Planned(NamedTuple):
    facts: Facts
    plan: Plan


def signature_type(function: Operation) -> FunctionType | None:
    type = function.get_attr_or_prop("function_type")
    return type if isinstance(type, FunctionType) else None


def _tensor_types(op: Operation) -> list[Attribute]:
    """Those of its operands, results and region arguments, also within a function's type."""
    types = [value.type for value in (*op.operands, *op.results, *entering(op))]
    for type in types:
        if isinstance(type, FunctionType):
            types += (*type.inputs, *type.outputs)
    return [type for type in types if is_any_tensor(type)]


def has_tensors(op: Operation) -> bool:
    type = signature_type(op) if op.regions else None
    return bool(_tensor_types(op)) or any(
        map(is_any_tensor, (*type.inputs, *type.outputs) if type else ())
    )


def _stated_writable(function: Operation) -> dict[int, bool]:
    lists = function.get_attr_or_prop("arg_attrs")
    entries = lists.data if isa(lists, ArrayAttr[DictionaryAttr]) else ()
    flags = (entry.data.get("bufferization.writable") for entry in entries)
    return {
        number: not isinstance(flag, IntegerAttr) or bool(flag.value.data)
        for number, flag in enumerate(flags)
        if flag is not None
    }


class Functions:
    """A function whose callers are all known may write its parameters and return them.

    Its callers then copy what they still need. Any other keeps the rules of a public function.
    """

    def __init__(
        self, analysis: Analysis, blanks: Mapping[SSAValue, SSAValue], keep_unknown: bool
    ) -> None:
        self._analysis, self._blanks, self._keep_unknown = analysis, blanks, keep_unknown
        self._indices = Indices()
        self.signatures: dict[Operation, Signature] = {}
        definitions = [op for op in analysis.ops if is_definition(op)]
        for function in definitions:
            if (type := signature_type(function)) is not None:
                tensors = filter(is_any_tensor, (*type.inputs, *type.outputs))
                if (
                    not keep_unknown
                    and (odd := next(filterfalse(is_tensor, tensors), None)) is not None
                ):
                    raise _refusal(function, odd)
                stated = _stated_writable(function)
                written = [number for number, flag in stated.items() if flag]
                self.signatures[function] = Signature(self._parameters(function, type), written)
        in_order = dict.fromkeys([*chain(*analysis.calls.callees_first), *definitions])
        self.planned = [planned for function in in_order if (planned := self._plan(function))]

    def retype(self) -> None:
        """Give each function the type that its body and its calls have by now."""
        for function, signature in self.signatures.items():
            old = signature_type(function)
            assert old is not None
            results = [
                dense_type(type) if is_tensor(type) and isa(type, TensorType) else type
                for type in old.outputs
            ]
            for result, parameter in signature.returned.items():
                results[result] = signature.parameters[parameter]
            holder = (
                function.properties
                if "function_type" in function.properties
                else function.attributes
            )
            holder["function_type"] = FunctionType.from_lists(signature.parameters, results)

    def _is_internal(self, function: Operation) -> bool:
        calls = self._analysis.calls
        return (
            is_function(function)
            and not is_external(function)
            and bool(calls.callers(function))
            and not calls.has_unknown_callers(function)
            and not calls.is_recursive(function)
        )

    def _parameters(self, function: Operation, type: FunctionType) -> list[Attribute]:
        """Row-major, but for a parameter of an internal function to which a call passes a slice."""
        calls = self._analysis.calls.callers(function) if self._is_internal(function) else ()
        parameters: list[Attribute] = []
        for number, parameter in enumerate(type.inputs):
            if is_tensor(parameter):
                assert isa(parameter, TensorType)
                makers = (call.operands[number].owner for call in calls)
                if any(isinstance(maker, Operation) and maker.name in _SLICES for maker in makers):
                    layout = dynamic_layout(parameter.get_num_dims())
                    parameter = MemRefType(parameter.element_type, parameter.shape, layout)
                else:
                    parameter = dense_type(parameter)
            parameters.append(parameter)
        return parameters

    def _plan(self, function: Operation) -> Planned | None:
        if function.regions[0].first_block is None:
            return None
        order = Order(function)
        roles = dict(self._roles(order))
        arguments = entry_arguments(function)
        if not roles and not any(is_tensor(argument.type) for argument in arguments):
            return None
        is_internal = self._is_internal(function)
        has_one_exit = sum(op.name in RETURNS for op in order.ops) == 1
        reads = Reads(order, roles, self._indices)
        if reads.late is not None and (not self._keep_unknown or is_described(reads.late)):
            raise OpError(
                reads.late,
                "uses a tensor in a region that may run after the op has ended; "
                "give it a memref, from a bufferization.to_buffer before the op",
            )
        memory = Memory(self._analysis, order, roles, self._indices)
        facts = Facts(order, roles, self._indices, reads, memory, is_internal and has_one_exit)
        signature = self.signatures.get(function, Signature((), ()))
        tensors = {n: value for n, value in enumerate(arguments) if is_tensor(value.type)}
        if tensors and function not in self.signatures:
            raise OpError(function, "takes a tensor but has no function type; use func.func")
        stated = _stated_writable(function)
        writable = [number for number in tensors if stated.get(number, is_internal)]
        plan = plan_function(facts, signature.parameters, writable)
        if is_internal:
            self.signatures[function] = signature._replace(
                written=[n for n, value in tensors.items() if plan.buffers[value].root.is_written],
                unread=[n for n, value in tensors.items() if not reads.last(value)],
                returned=plan.returned,
            )
        return Planned(facts, plan)

    def _roles(self, order: Order) -> Iterator[tuple[Operation, Role]]:
        for op in order.ops:
            types = _tensor_types(op)
            if not types:
                continue
            odd = next((type for type in types if not is_tensor(type)), None)
            is_call = behavior_of(op).calls
            role = None
            if is_call:
                role = self._call(op)
            elif odd is None or is_control(op):
                role = role_of(op, self._blanks)
            if role is None and any(
                isinstance(v.type, FunctionType) for v in (*op.operands, *op.results)
            ):
                raise OpError(op, "uses a function on tensors as a value; call it by its name")
            if role is None or odd is not None:
                if not self._keep_unknown:
                    raise _refusal(op, odd)
                role = role or Compute(is_kept=True)
            yield op, role

    def _call(self, op: Operation) -> Role | None:
        callee = self._analysis.calls.callee(op)
        if callee is None or (signature := self.signatures.get(callee)) is None:
            return None
        positions = tensor_operands(op)
        results = {number: op.results[result] for result, number in signature.returned.items()}
        return Compute(
            updates=[
                Update(op.operands[n], n, results.get(n), keeps=n not in signature.unread)
                for n in positions
                if n in signature.written
            ],
            unread=signature.unread,
            types={n: type for n in positions if isa(type := signature.parameters[n], MemRefType)},
            passed_on={op.results[result]: number for result, number in signature.returned.items()},
            is_call=True,
        )


def _refusal(op: Operation, odd: Attribute | None) -> OpError:
    if odd is not None:
        advice = "remove the encoding" if isinstance(odd, TensorType) else "give that type a rank"
        why = "only ranked tensors with no encoding bufferize"
        return OpError(op, f"has a {odd}, and {why}; {advice}, or {_KEEP}")
    if op_name(op).startswith("iree_tensor_ext."):
        return OpError(op, "accesses a binding of a dispatch; run convert-hal-bindings first")
    return OpError(op, f"cannot be bufferized; give it the trait Bufferizable, or {_KEEP}")
