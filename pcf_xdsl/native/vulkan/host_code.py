"""Numbers that a kernel computes from its arguments, and that the host needs before the launch."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType, ModuleOp, ShapedType
from xdsl.ir import Block, BlockArgument, Operation, OpResult, Region, SSAValue
from xdsl.rewriter import InsertPoint

from pcf_xdsl.analysis import behavior_of, is_pure
from pcf_xdsl.analysis.effects import may_trap
from pcf_xdsl.builders.code import Code
from pcf_xdsl.interpreter.entry import run
from pcf_xdsl.interpreter.grid import GPU_OPS
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.support.mixed import Mixed, constant_of

_REMEMBERED = 256


class HostCode:
    """Raises `Unsupported` unless `values` depend only on scalar arguments and on shapes."""

    def __init__(self, function: Operation, values: Sequence[Mixed]) -> None:
        self._entry, self._block = function.regions[0].blocks[0], Block()
        self._inputs: list[tuple[int, int | None]] = []
        """An argument's position, and the dimension whose size is meant."""
        self._copies: dict[SSAValue, SSAValue] = {}
        self._code = Code(Builder(InsertPoint.at_end(self._block)))
        results = self._code.indices(x if isinstance(x, int) else self._copy(x) for x in values)
        self._block.add_op(func.ReturnOp(*results))
        types = self._block.arg_types, [IndexType()] * len(results)
        self._module = ModuleOp([func.FuncOp("main", types, Region(self._block))])
        self._evaluate = lru_cache(_REMEMBERED)(self._run)

    def _input(self, argument: BlockArgument, dimension: int | None) -> SSAValue:
        self._inputs.append((argument.index, dimension))
        type = argument.type if dimension is None else IndexType()
        return self._block.insert_arg(type, len(self._block.args))

    def _copy(self, value: SSAValue) -> SSAValue:
        if value in self._copies:
            return self._copies[value]
        if isinstance(value.type, ShapedType) or not (
            isinstance(value, OpResult) or value.owner is self._entry
        ):
            raise Unsupported
        if isinstance(value, BlockArgument):
            return self._copies.setdefault(value, self._input(value, None))
        op = value.owner
        assert isinstance(op, Operation)
        if op.name in ("memref.dim", "tensor.dim"):
            source, dimension = op.operands[0], constant_of(op.operands[1])
            if (
                not isinstance(source, BlockArgument)
                or source.owner is not self._entry
                or dimension is None
            ):
                raise Unsupported
            return self._copies.setdefault(value, self._input(source, dimension))
        if op.regions or op.name in GPU_OPS or behavior_of(op).per_worker or not is_pure(op):
            raise Unsupported
        if op.parent is not self._entry and may_trap(op):
            raise Unsupported
        copy = op.clone({operand: self._copy(operand) for operand in op.operands})
        self._copies.update(zip(op.results, self._code.insert(copy).results, strict=True))
        return self._copies[value]

    def _run(self, *inputs: Any) -> tuple[int, ...]:
        results: Any = run(self._module, "main", *inputs)
        return () if results is None else tuple(np.array(results, np.int64, ndmin=1).tolist())

    def __call__(self, arguments: Sequence[Any]) -> tuple[int, ...]:
        pairs = ((arguments[position], dimension) for position, dimension in self._inputs)
        return self._evaluate(
            *(np.asarray(x).item() if d is None else x.shape[d] for x, d in pairs)
        )
