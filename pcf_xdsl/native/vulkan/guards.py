"""What is added to a shader so that it cannot crash the driver, or go wrong in silence.

Robust access keeps a runtime array within its buffer, and every other index is clamped. An access
out of bounds notes its number in a private variable, with no branch, so barriers stay uniform. A
new entry point calls the old one, and then stores that number in one more buffer, the status.

A driver that has used up an invocation's rounds runs each further loop once. So the new entry point
ends with a loop of two rounds, which the compiler cannot count, and looks whether both ran.
"""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.builder import Builder
from xdsl.dialects.builtin import (
    FunctionType,
    IntegerAttr,
    IntegerType,
    StringAttr,
    SymbolRefAttr,
    i1,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.traits import IsTerminator

from pcf_xdsl.builders.code import Code
from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.arithmetic import width_of
from pcf_xdsl.dialects.spirv.constraints import pointee_of
from pcf_xdsl.dialects.spirv.memory import constant_index
from pcf_xdsl.dialects.spirv.structure import symbols_of
from pcf_xdsl.dialects.spirv.types import member_count, member_type, struct_of
from pcf_xdsl.native.shaders.interface import Resource, Shader, describe, only_reads
from pcf_xdsl.native.vulkan.hardware import Hardware
from pcf_xdsl.native.vulkan.loader import DeviceError
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.transforms.convert_spirv_to_llvm.types import layout_of

_NO_FAILURE = -1
_FAILURE, _WAS_CUT, _ROUNDS, _LENGTHS = range(4)
"""The words of the status. The lengths of the runtime arrays come last."""
_PROBE_ROUNDS = 2
_COUNTER = spirv.PointerType(i32, spirv.StorageClassAttr.of("Function"))


def _apply(code: Code, name: str, type: Attribute, *operands: SSAValue) -> SSAValue:
    return code.value(spirv.OPS[name].create(operands=operands, result_types=[type]))


def _number(code: Code, value: int, type: Attribute = i32) -> SSAValue:
    return code.value(spirv.ConstantOp(IntegerAttr(value, width_of(type)), type))


def _address(code: Code, variable: spirv.GlobalVariableOp) -> SSAValue:
    return code.value(spirv.AddressOfOp(variable.sym_name.data, variable.type))


def _at_end(block: Block) -> Code:
    return Code(Builder(InsertPoint.at_end(block)))


def _comparable(code: Code, index: SSAValue) -> SSAValue:
    """Signless, and at least a word. An index is signed, so a negative one becomes huge."""
    type = IntegerType(max(width_of(index.type), 32))
    if index.type == type:
        return index
    return _apply(code, "SConvert" if width_of(index.type) < 32 else "Bitcast", type, index)


def _length(resource: Resource, size: int) -> int:
    """How many elements of its runtime array start within `size` bytes."""
    assert resource.layout.members
    offset, array = resource.layout.members[-1]
    return min(max(-((offset - size) // array.stride), 0), 2**31 - 1)


class Guards:
    """Changes `module`, a copy of the shader whose ops came from `origins`."""

    def __init__(
        self,
        shader: Shader,
        module: spirv.ModuleOp,
        origins: Mapping[Operation, Operation],
        hardware: Hardware,
        binding: int,
        *,
        check_bounds: bool,
        may_cut_loops: bool,
    ) -> None:
        self._module, self._origins, self._hardware = module, origins, hardware
        self._check_bounds, self._may_cut_loops = check_bounds, may_cut_loops
        self._variables = {SymbolRefAttr(v.sym_name): v for v in shader.variables}
        self._resources = {each.variable: each for each in shader.resources}
        self._failures: list[tuple[Operation, str]] = []
        self._private: dict[Resource | None, spirv.GlobalVariableOp] = {}
        """The length of each runtime array that is indexed, and at None the failure's number."""
        self.status: Resource | None = None
        self.has_changed = False

        ops = list(walk(module))
        self._order = {op: at for at, op in enumerate(ops)}
        for op in ops:
            if isinstance(op, spirv.AccessChainOp):
                self._guard(op)
        if self._failures or may_cut_loops:
            self._wrap(shader.entry.fn.string_value(), binding)

    def new_status(self, arrays: Mapping[Resource, Any]) -> NDArray[np.int32]:
        lengths = [_length(each, arrays[each].nbytes) for each in self._private if each]
        return np.array([_NO_FAILURE, 0, _PROBE_ROUNDS, *lengths], np.int32)

    def raise_failure(self, status: NDArray[np.int32]) -> None:
        if status[_WAS_CUT]:
            raise DeviceError(
                f"an invocation ran over {self._hardware.loop_limit:,} rounds of loops, where "
                f"{self._hardware.name} ends them, so the results are wrong; spread the work over "
                "more invocations, or use Mesa 26 or another device"
            )
        if status[_FAILURE] != _NO_FAILURE:
            raise OpError(*self._failures[int(status[_FAILURE])])

    # Bounds

    def _declare(self, type: Attribute, storage: str, **slot: Attribute) -> spirv.GlobalVariableOp:
        pointer = spirv.PointerType(type, spirv.StorageClassAttr.of(storage))
        properties = {"sym_name": self._new_name(), "type": pointer, **slot}
        variable = spirv.GlobalVariableOp.create(properties=properties)
        Builder(InsertPoint.at_start(self._module.body.block)).insert(variable)
        return variable

    def _new_name(self) -> StringAttr:
        taken = symbols_of(self._module)
        return StringAttr(next(name for n in count() if (name := f"guard{n}") not in taken))

    def _private_word(self, code: Code, key: Resource | None) -> SSAValue:
        if key not in self._private:
            self._private[key] = self._declare(i32, "Private")
        return _address(code, self._private[key])

    def _variable_of(self, pointer: SSAValue) -> spirv.GlobalVariableOp | None:
        """None for one that the caller does not see, or that is passed or chosen."""
        while isinstance(source := pointer.owner, spirv.AccessChainOp):
            pointer = source.base
        is_global = isinstance(source, spirv.AddressOfOp)
        return self._variables.get(source.variable) if is_global else None

    def _guard(self, chain: spirv.AccessChainOp) -> None:
        code, type = Code.before(chain), pointee_of(chain.base.type)
        variable = self._variable_of(chain.base)
        resource = None if variable is None else self._resources.get(variable)
        tests: list[SSAValue] = []
        for position, given in enumerate(chain.indices, 1):
            size, known = member_count(type), constant_index(given)
            if size is not None and known is not None and not 0 <= known < size:
                known = None
            type = member_type(type, known)
            if size is None and resource is not None and self._check_bounds:
                index = _comparable(code, given)
                length = code.value(spirv.LoadOp(self._private_word(code, resource)))
                if index.type != i32:
                    length = _apply(code, "UConvert", index.type, length)
                tests.append(_apply(code, "ULessThan", i1, index, length))
            elif size is not None and known is None:
                index = _comparable(code, given)
                self.has_changed = True
                last = _number(code, size - 1, index.type)
                chain.operands[position] = _apply(code, "GL.UMin", index.type, index, last)
                if self._check_bounds:
                    tests.append(_apply(code, "ULessThanEqual", i1, index, last))
        where = "its variable" if variable is None else describe(variable)
        # It is no fault to make such a pointer, only to use it.
        uses = list(chain.pointer.uses) if tests else []
        for use in uses:
            if isinstance(use.operation, spirv.AccessChainOp):
                uses += use.operation.pointer.uses
        for use in sorted(uses, key=lambda use: self._order[use.operation]):
            user = use.operation
            if not (isinstance(user, spirv.AccessChainOp) or user.has_trait(IsTerminator)):
                self._note(
                    user, tests, f"{'reads' if only_reads(use) else 'writes'} outside {where}"
                )

    def _note(self, user: Operation, tests: Sequence[SSAValue], problem: str) -> None:
        code = Code.before(user)
        number, none = _number(code, len(self._failures)), _number(code, _NO_FAILURE)
        self._failures.append((self._origins[user], problem))
        place = self._private_word(code, None)
        failure = code.value(spirv.LoadOp(place))
        for is_inside in tests:
            found = _apply(code, "Select", i32, is_inside, none, number)
            failure = _apply(code, "GL.UMin", i32, failure, found)
        code.insert(spirv.StoreOp(place, failure))

    # The new entry point

    def _wrap(self, name: str, binding: int) -> None:
        measured = [each for each in self._private if each]
        type = struct_of([i32] * (_LENGTHS + len(measured)))
        slot = {"descriptor_set": IntegerAttr(0, i32), "binding": IntegerAttr(binding, i32)}
        status = self._declare(type, "StorageBuffer", **slot)
        self.status = Resource(status, layout_of(type), frozenset([i32]), is_written=True)
        self.has_changed = True
        old, code = symbols_of(self._module)[name], _at_end(body := Block())
        assert isinstance(old, spirv.FuncOp)
        old.sym_name = self._new_name()

        def word(number: int) -> SSAValue:
            return code.value(spirv.AccessChainOp(_address(code, status), [_number(code, number)]))

        def report(number: int, value: SSAValue, usual: int) -> None:
            is_unusual = _apply(code, "INotEqual", i1, value, _number(code, usual))
            header, then, merge = Block(), Block(), Block()
            header.add_op(spirv.BranchConditionalOp(is_unusual, (then, ()), (merge, ())))
            then.add_ops([spirv.StoreOp(word(number), value), spirv.BranchOp(merge)])
            merge.add_op(spirv.MergeOp())
            code.insert(spirv.SelectionOp(Region([header, then, merge])))

        for number, each in enumerate(measured, _LENGTHS):
            length = code.value(spirv.LoadOp(word(number)))
            code.insert(spirv.StoreOp(self._private_word(code, each), length))
        failure = self._private_word(code, None)
        code.insert(spirv.StoreOp(failure, _number(code, _NO_FAILURE)))
        code.insert(spirv.FunctionCallOp(old.sym_name.data, ()))
        report(_FAILURE, code.value(spirv.LoadOp(failure)), _NO_FAILURE)
        if self._may_cut_loops:
            rounds = _count_to(code, code.value(spirv.LoadOp(word(_ROUNDS))))
            report(_WAS_CUT, _apply(code, "ISub", i32, rounds, _number(code, _PROBE_ROUNDS)), 0)
        code.insert(spirv.ReturnOp())
        new = spirv.FuncOp(name, FunctionType.from_lists([], []), Region(body))
        Builder(InsertPoint.after(old)).insert(new)


def _count_to(code: Code, limit: SSAValue) -> SSAValue:
    """The rounds that a loop up to `limit` really runs."""
    rounds = code.value(spirv.VariableOp(_COUNTER))
    code.insert(spirv.StoreOp(rounds, _number(code, 0)))
    entry, header, latch, merge = Block(), Block(), Block(), Block()
    entry.add_op(spirv.BranchOp(header))
    test = _at_end(header)
    done = test.value(spirv.LoadOp(rounds))
    goes_on = _apply(test, "ULessThan", i1, done, limit)
    header.add_op(spirv.BranchConditionalOp(goes_on, (latch, ()), (merge, ())))
    step = _at_end(latch)
    step.insert(spirv.StoreOp(rounds, _apply(step, "IAdd", i32, done, _number(step, 1))))
    latch.add_op(spirv.BranchOp(header))
    merge.add_op(spirv.MergeOp())
    code.insert(spirv.LoopOp(Region([entry, header, latch, merge])))
    return code.value(spirv.LoadOp(rounds))
