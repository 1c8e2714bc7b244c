"""From a converted function to steps: calls are inlined, and composites fall into scalars."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, reduce

from xdsl.dialects import llvm
from xdsl.dialects.builtin import IntegerAttr, IntegerType, UnitAttr, i1, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue

from pcf_xdsl.analysis.effects import is_pure
from pcf_xdsl.builders.llvm.types import PTR, least_bytes, member_types, row_width
from pcf_xdsl.dialects.extensions.llvm import SwitchOp
from pcf_xdsl.dialects.spirv.arithmetic import width_of
from pcf_xdsl.native.shaders.cpu.gangs.steps import Address, Kind, Memory, Node, Register, Step
from pcf_xdsl.support.branches import successor_operands
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.dominance import reverse_post_order
from pcf_xdsl.transforms.convert_spirv_to_llvm.host import host_function
from pcf_xdsl.transforms.convert_spirv_to_llvm.values import scalars_of

Scalars = Sequence[Register | Address]

_MOST_STEPS = 200_000
_EQUAL = IntegerAttr(llvm.ICmpPredicateFlag.EQ.to_int(), i64)
_PLACEHOLDERS = "llvm.mlir.poison", "llvm.mlir.undef", "llvm.mlir.zero"


class CannotWiden(OpError):
    """The shader can only run one invocation at a time."""


@lru_cache(maxsize=1024)
def _scalar_types(type: Attribute) -> tuple[Attribute, ...]:
    if isinstance(type, llvm.LLVMStructType | llvm.LLVMArrayType) or row_width(type) > 1:
        return tuple(scalar for member in member_types(type) for scalar in _scalar_types(member))
    return (i64 if type == PTR else type,)


def _registers(type: Attribute) -> list[Register]:
    return [Register(scalar) for scalar in _scalar_types(type)]


def _position(type: Attribute, path: Sequence[int]) -> int:
    """How many scalars come before a member."""
    position = 0
    for index in path:
        if isinstance(type, llvm.LLVMArrayType):
            type = type.type
            position += index * len(_scalar_types(type))
        else:
            *before, type = member_types(type)[: index + 1]
            position += sum(len(_scalar_types(member)) for member in before)
    return position


def _address(pointer: Register | Address) -> Address:
    return pointer if isinstance(pointer, Address) else Address(None, 0, ((pointer, 1),))


class Flattener:
    """`table` gives the memory of a constant global, by its name."""

    def __init__(self, symbols: Mapping[str, Operation], table: Callable[[str], Memory]) -> None:
        self._symbols, self._table = symbols, table
        self._values: dict[SSAValue, Scalars] = {}
        self._active: set[Operation] = set()
        self._count = 0
        self._nodes: list[Node] = []
        self._op: Operation

    def flatten(self, function: llvm.FuncOp, arguments: Sequence[Scalars]) -> list[Node]:
        """The nodes, in the order of the blocks. Each callee's stand where it is called."""
        self._nodes, self._op = [Node(function)], function
        self._inline(function, arguments)
        return self._nodes

    # Steps

    def _add(self, step: Step) -> None:
        self._count += 1
        self._nodes[-1].steps.append(step)

    def _compute(
        self, name: str, type: Attribute, *operands: Register, **properties: Attribute
    ) -> Register:
        x, y = operands[0].number, operands[-1].number
        if name == "and" and x is not None and y is not None:
            return Register(type, int(x) & int(y))  # A shift's count, which keeps a stride.
        result = Register(type)
        self._add(Step(Kind.COMPUTE, self._op, result, operands, name=name, properties=properties))
        return result

    def _is(self, x: Register, number: int) -> Register:
        return self._compute("icmp", i1, x, Register(x.type, number), predicate=_EQUAL)

    def _held(self, *values: SSAValue) -> list[Register]:
        """The scalars of `values`, with any address turned into an integer."""
        registers: list[Register] = []
        for scalar in (scalar for value in values for scalar in self._values[value]):
            if isinstance(scalar, Address):
                self._add(Step(Kind.POINTER, self._op, held := Register(i64), address=scalar))
                scalar = held
            registers.append(scalar)
        return registers

    def _assign(self, targets: Sequence[Register], values: Sequence[SSAValue]) -> None:
        """All at once, since a target may be a source too."""
        spare = [Register(target.type) for target in targets]
        for into, source in zip([*spare, *targets], [*self._held(*values), *spare], strict=True):
            self._add(Step(Kind.COPY, self._op, into, [source]))

    # Control flow

    def _inline(self, function: llvm.FuncOp, arguments: Sequence[Scalars]) -> Scalars:
        call, outer = self._op, self._nodes
        if function in self._active or not function.body.blocks:
            raise CannotWiden(call, "calls a function that is recursive or has no body")
        if self._count > _MOST_STEPS:
            raise CannotWiden(call, f"brings the inlined shader to over {_MOST_STEPS} operations")
        self._active.add(function)
        entry, *others = reached = reverse_post_order(function.body)
        self._values.update(zip(entry.args, arguments, strict=True))
        self._values.update((arg, _registers(arg.type)) for block in others for arg in block.args)
        nodes = {block: [Node(block.last_op or call)] for block in reached}
        output = function.function_type.output
        results = [] if isinstance(output, llvm.LLVMVoidType) else _registers(output)
        after = Node(call)
        for block in reached:
            self._nodes = nodes[block]
            for op in block.ops:
                self._op = op
                if isinstance(op, llvm.ReturnOp):
                    self._assign(results, op.operands)
                    self._nodes[-1].exits = [(None, after)]
                elif op.successors:
                    self._branch(op, nodes)
                elif isinstance(op, llvm.UnreachableOp):
                    self._nodes[-1].origin = op
                elif (scalars := self._translate(op)) is not None and op.results:
                    self._values[op.results[0]] = scalars
        self._active.remove(function)
        outer[-1].exits = [(None, nodes[entry][0])]
        outer += (node for block in function.body.blocks for node in nodes.get(block, ()))
        outer.append(after)
        self._nodes = outer
        return results

    def _branch(self, op: Operation, nodes: Mapping[Block, list[Node]]) -> None:
        edges = list(zip(op.successors, successor_operands(op) or (), strict=True))
        if isinstance(op, SwitchOp):
            (selector,) = self._held(op.value)
            conditions = [self._is(selector, int(number)) for number in op.numbers]
            edges = [*edges[1:], edges[0]]
        else:
            conditions = self._held(*op.operands[: len(edges) - 1])
        source = self._nodes[-1]
        for condition, (block, passed) in zip([*conditions, None], edges, strict=True):
            target = nodes[block][0]
            if passed and conditions:
                target = Node(op, exits=[(None, target)])
                self._nodes.append(target)
            self._assign(self._held(*block.args), passed)
            source.exits.append((condition, target))

    def _call(self, op: llvm.CallOp) -> Scalars:
        words = host_function(op)
        if not words:
            callee = self._symbols[op.callee.string_value()] if op.callee else None
            if not isinstance(callee, llvm.FuncOp):
                raise CannotWiden(op, "calls through a pointer")
            return self._inline(callee, [self._values[argument] for argument in op.args])
        if words == ["barrier"]:
            self._nodes[-1].barrier, self._nodes[-1].exits = op, [(None, after := Node(op))]
            self._nodes.append(after)
        results = [register for type in op.result_types for register in _registers(type)]
        if words == ["buffer_size"]:
            self._add(Step(Kind.SIZE, op, results[0], address=self._address(op.args[0])))
        else:
            for word, result in enumerate(results):
                operands = [Register(i64, word)] * (words == ["ballot"])
                operands = [*self._held(*op.args), *operands]
                self._add(Step(Kind.SUBGROUP, op, result, operands, name=" ".join(words[:2])))
        return results

    # Memory

    def _address(self, pointer: SSAValue) -> Address:
        return _address(self._values[pointer][0])

    def _advance(self, op: llvm.GEPOp) -> Address:
        base, stride = self._address(op.ptr), least_bytes(op.elem_type)
        constant = Register(i64, op.rawConstantIndices.get_values()[0])
        (index,) = self._held(*op.ssa_indices) or [constant]
        if index.number is None:
            return Address(base.memory, base.offset, (*base.terms, (index, stride)))
        half = 2 ** (width_of(index.type) - 1)
        count = (int(index.number) + half) % (2 * half) - half
        return Address(base.memory, base.offset + count * stride, base.terms)

    def _access(self, op: Operation) -> Scalars:
        name = op.name.removeprefix("llvm.")
        pointer, *values = op.operands[::-1] if name == "store" else op.operands
        start, operands = self._address(pointer), self._held(*values)
        results = _registers(op.result_types[0]) if op.results else []
        if name == "cmpxchg":
            self._add(Step(Kind.SERIAL, op, results[0], operands, start, name, op.properties))
            same = self._compute("icmp", i1, results[0], operands[0], predicate=_EQUAL)
            return [results[0], same]
        is_serial = "ordering" in op.properties and op.properties["ordering"] != IntegerAttr(0, i64)
        is_serial = is_serial or isinstance(op.properties.get("volatile_"), UnitAttr)
        kind = Kind.SERIAL if is_serial else Kind.LOAD if results else Kind.STORE
        for i, scalar in enumerate(results or operands):
            at = Address(start.memory, start.offset + i * least_bytes(scalar.type), start.terms)
            result = scalar if results else None
            self._add(Step(kind, op, result, operands[i : i + 1], at, name, op.properties))
        return results

    # Values

    def _bitcast(self, parts: list[Register], types: Sequence[Attribute]) -> list[Register]:
        """Through one integer of the whole width, whose lowest bits are the first part."""
        if len(parts) == len(types):
            return [self._compute("bitcast", t, part) for t, part in zip(types, parts, strict=True)]
        old, new = width_of(parts[0].type), width_of(types[0])
        whole = IntegerType(old * len(parts))

        def placed(position: int, part: Register) -> Register:
            bits = self._compute("bitcast", IntegerType(old), part)
            bits = bits if len(parts) == 1 else self._compute("zext", whole, bits)
            return self._compute("shl", whole, bits, Register(whole, position * old))

        def taken(position: int, type: Attribute) -> Register:
            bits = self._compute("lshr", whole, joined, Register(whole, position * new))
            bits = bits if len(types) == 1 else self._compute("trunc", IntegerType(new), bits)
            return self._compute("bitcast", type, bits)

        pieces = [placed(*each) for each in enumerate(parts)]
        joined = reduce(lambda x, y: self._compute("or", whole, x, y), pieces)
        return [taken(*each) for each in enumerate(types)]

    def _element(self, op: Operation) -> list[Register]:
        """An extractelement or an insertelement."""
        lanes, (*new, index) = self._held(op.operands[0]), self._held(*op.operands[1:])

        def choose(lane: int, then: Register, otherwise: Register) -> Register:
            if index.number is not None:
                return then if index.number == lane else otherwise
            return self._compute("select", then.type, self._is(index, lane), then, otherwise)

        if new:
            return [choose(lane, new[0], old) for lane, old in enumerate(lanes)]
        return [reduce(lambda x, i: choose(i, lanes[i], x), range(1, len(lanes)), lanes[0])]

    def _elementwise(self, op: Operation) -> Scalars:
        types = _scalar_types(op.result_types[0]) if op.results else ()
        columns = [self._held(operand) for operand in op.operands]
        if op.name == "llvm.select" and len(columns[0]) == 1:
            columns[0] *= len(types)
        is_known = op.name.startswith("llvm.") and is_pure(op)
        if not (is_known and columns and all(len(column) == len(types) for column in columns)):
            raise CannotWiden(op, "stands among SPIR-V ops")
        name = op.name.removeprefix("llvm.")
        rows = zip(types, zip(*columns, strict=True), strict=True)
        return [self._compute(name, type, *row, **op.properties) for type, row in rows]

    def _translate(self, op: Operation) -> Scalars | None:
        types = _scalar_types(op.result_types[0]) if op.results else ()
        match op:
            case llvm.CallOp():
                return self._call(op)
            case llvm.ConstantOp():
                numbers = list(scalars_of(op.value, {}))
                return list(map(Register, types, numbers * (len(types) // len(numbers))))
            case llvm.AddressOfOp():
                return [Address(self._table(op.global_name.string_value()))]
            case llvm.AllocaOp():
                address = Address(Memory("its variable", least_bytes(op.elem_type)))
                self._add(Step(Kind.CLEAR, op, address=address))
                return [address]
            case llvm.GEPOp():
                return [self._advance(op)]
            case llvm.ExtractValueOp():
                start = _position(op.container.type, op.position.get_values())
                return self._values[op.container][start : start + len(types)]
            case llvm.InsertValueOp():
                start = _position(op.container.type, op.position.get_values())
                old, new = self._values[op.container], self._values[op.value]
                return [*old[:start], *new, *old[start + len(new) :]]
            case llvm.ShuffleVectorOp():
                lanes = self._held(*op.operands)
                return [lanes[lane] for lane in op.mask.get_values()]
            case _:
                return self._translate_by_name(op, types)

    def _translate_by_name(self, op: Operation, types: Sequence[Attribute]) -> Scalars | None:
        match op.name.removeprefix("llvm."):
            case "load" | "store" | "atomicrmw" | "cmpxchg":
                return self._access(op)
            case "fence":
                return self._add(Step(Kind.FENCE, op, properties=op.properties))
            case "intr.memcpy":
                target, table = map(self._address, op.operands[:2])
                return self._add(Step(Kind.FILL, op, address=target, source=table.memory))
            case "bitcast":
                return self._bitcast(self._held(*op.operands), types)
            case "extractelement" | "insertelement":
                return self._element(op)
            case _ if op.name in _PLACEHOLDERS:
                return [Register(type, 0) for type in types]
            case _:
                return self._elementwise(op)
