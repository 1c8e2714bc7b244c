"""A function that is compiled for a Vulkan device, and its calls."""

import struct
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import combinations
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects.builtin import FunctionType, ModuleOp, bf16, f32, f64, i32, i64
from xdsl.ir import Attribute

from pcf_xdsl.formats.spirv_binary.writer import write_binary
from pcf_xdsl.native.cpu.marshalling import widened_bf16
from pcf_xdsl.native.shaders.arguments import Launch
from pcf_xdsl.native.vulkan.arrays import Array
from pcf_xdsl.native.vulkan.device import Device
from pcf_xdsl.native.vulkan.grids import Grid
from pcf_xdsl.native.vulkan.kernel_arguments import AnyArray, Bound, Buffer, Numbers
from pcf_xdsl.native.vulkan.loader import DeviceError
from pcf_xdsl.native.vulkan.pipeline import Pipeline
from pcf_xdsl.native.vulkan.results import Result
from pcf_xdsl.support.diagnostics import OpError
from pcf_xdsl.support.limits import deep_stack
from pcf_xdsl.transforms.convert_to_spirv.kernel import Converted

__all__ = ["Kernel"]

_FORMATS: dict[Attribute, str] = {i32: "I", i64: "Q", f32: "f", f64: "d"}


def _is_read_only(array: AnyArray) -> bool:
    return not isinstance(array, Array) and not array.flags.writeable


def _overlap(first: AnyArray, second: AnyArray) -> bool:
    if isinstance(first, Array) or isinstance(second, Array):
        return first is second
    return bool(np.may_share_memory(first, second) and np.shares_memory(first, second))


class Kernel:
    """A function on a Vulkan device, as `pcf_xdsl.jit(..., device="vulkan")` gives it.

    A call takes numbers, NumPy arrays and arrays of `device`, and returns when the device is done.
    Memrefs are updated in place. Tensor results are new arrays, which stay on the device if an
    argument does.

    Attributes:
        device: The device that it runs on.
        module: A module that holds its `spirv.module`.
        workgroup_size: The invocations of a workgroup along x, y and z.

    Raises:
        TypeError, ValueError: An argument does not fit its type, or overlaps one that is written.
        DiagnosticException: An assertion failed, or the device cannot do what is asked.

    Example:
        >>> module = pcf_xdsl.parse_file("examples/hello.mlir")
        >>> fill = pcf_xdsl.jit(module, "fill", device="vulkan")
        >>> fill(2, 1.5, out := np.zeros(2, np.float32))
        >>> out.tolist()
        [1.5, 1.5]
    """

    def __init__(
        self,
        declared: FunctionType,
        converted: Converted,
        convert_for_covering_grid: Callable[[], Converted],
        arguments: Sequence[Buffer | Numbers],
        results: Sequence[Result],
        device: Device,
        subgroup_size: int | None,
        grid: Grid,
    ) -> None:
        self.device, self.module = device, ModuleOp([converted.module])
        # As on the CPU, a memref's bounds are the interpreter's to check.
        self._load = partial(device.load, subgroup_size=subgroup_size, check_bounds=False)
        self._looping = self._load(self.module), converted
        self._kept: dict[int, Array] = {}
        self._convert = convert_for_covering_grid
        shader = self._looping[0].shader
        self.__name__, self.workgroup_size = shader.function.sym_name.data, shader.local_size
        self._type, self._arguments, self._results, self._grid = declared, arguments, results, grid
        pushed = (type for parameter in converted.parameters for type in parameter.pushed)
        self._pushed = struct.Struct("".join(_FORMATS[type] for type in pushed))
        self._buffers = {at: each for at, each in enumerate(arguments) if isinstance(each, Buffer)}
        written = {each.slot for each in shader.resources if each.is_written}
        self._written = [at for at, each in self._buffers.items() if (0, each.binding) in written]
        given = [at for at in self._buffers if at < len(declared.inputs)]
        self._pairs = [pair for pair in combinations(given, 2) if {*pair} & {*self._written}]

    def __repr__(self) -> str:
        return f"<kernel @{self.__name__} : {self._type} on {self.device.name}>"

    @cached_property
    def _straight(self) -> tuple[Pipeline, Converted]:
        """For a grid with a workgroup for each iteration. A loop round barriers is slow."""
        with deep_stack():
            converted = self._convert()
            pipeline = self._load(converted.module)
        return pipeline, converted

    def binary(self) -> bytes:
        """The SPIR-V of `module`."""
        return write_binary(self.module)

    def __call__(self, *given: Any) -> Any:
        """None, the one result, or a tuple of the results."""
        if len(given) != len(self._type.inputs):
            raise TypeError(
                f"@{self.__name__} takes {len(self._type.inputs)} arguments, not {len(given)}: "
                f"its type is {self._type}"
            )
        values = list(given)
        bound, pushed = self._bind(values)
        buffers: dict[object, Any] = {
            (0, self._buffers[at].binding): bound[at].buffer for at in bound
        }
        status = buffers[0, len(bound)] = np.zeros(1, np.uint32)
        buffers[None] = np.frombuffer(self._pushed.pack(*pushed), np.uint8)
        size = self._grid.size(values)
        pipeline, converted = (
            self._straight if self._grid.covers_loops(size, values) else self._looping
        )
        for number, each in enumerate(converted.scratch, len(bound) + 1):
            buffers[0, number] = self._scratch(number, each * prod((*size, *self.workgroup_size)))
        pipeline.run(Launch(size, {r: buffers[r.slot] for r in pipeline.shader.resources}, 1))
        for position in self._written:
            if bound[position].view is not None:
                values[position][...] = bound[position].view
        if status[0]:
            raise OpError(*converted.failures[int(status[0]) - 1])
        results = [
            widened_bf16(value)
            if result.type.element_type == bf16 and not isinstance(value, Array)
            else value
            for result, value in zip(self._results, values[len(given) :], strict=True)
        ]
        return tuple(results) if len(results) > 1 else results[0] if results else None

    def _bind(self, values: list[Any]) -> tuple[dict[int, Bound], list[float]]:
        """`values` gets the arrays that the kernel works on, and then those of its results."""
        numbers: dict[int, Sequence[float]] = {}
        position = 0
        try:
            for position, argument in enumerate(self._arguments[: len(values)]):
                if isinstance(argument, Numbers):
                    numbers[position] = argument.pushed(values[position])
                    continue
                array = values[position] = argument.array(values[position])
                argument.check(array)
                if position in self._written and argument.is_tensor:
                    values[position] = self._copy(array)
                elif position in self._written and _is_read_only(array):
                    raise ValueError("the array is read-only, and the kernel writes to it")
            for first, position in self._pairs:
                if _overlap(values[first], values[position]):
                    if not (
                        tensors := [at for at in (first, position) if self._buffers[at].is_tensor]
                    ):
                        raise ValueError(
                            f"it overlaps argument {first}, and one is written; pass a copy"
                        )
                    values[tensors[0]] = self._copy(values[tensors[0]])
            stays = any(isinstance(value, Array) for value in values)
            for result in self._results:
                values.append(self._new_result(result, values, stays))
            bound: dict[int, Bound] = {}
            for position, argument in self._buffers.items():
                bound[position] = argument.bind(values[position])
                numbers[position] = bound[position].pushed
        except (TypeError, ValueError) as error:
            raise type(error)(f"argument {position} of @{self.__name__}: {error}") from None
        return bound, [number for at in range(len(values)) for number in numbers[at]]

    def _scratch(self, binding: int, size: int) -> Array:
        """Where the workers keep their large private arrays."""
        if size > (most := min(self.device.limits["maxStorageBufferRange"], 2**31)):
            raise DeviceError(
                f"the private arrays of @{self.__name__} take {size:,} bytes on this grid, and the "
                f"limit is {most:,}; use fewer workers or smaller tiles"
            )
        if (kept := self._kept.get(binding)) is None or kept.nbytes < size:
            kept = self._kept[binding] = self.device.array(np.zeros(size, np.uint8))
        return kept

    def _copy(self, array: AnyArray) -> AnyArray:
        return self.device.array(array.numpy()) if isinstance(array, Array) else array.copy()

    def _new_result(self, result: Result, values: Sequence[Any], stays: bool) -> AnyArray:
        buffer = self._buffers[len(values)]
        array = np.zeros([max(size, 0) for size in result.sizes(values)], buffer.marshal.dtype)
        if result.copy_of is not None:
            array[...] = np.asarray(values[result.copy_of]).view(array.dtype)
        elif result.pattern is not None:
            array[...] = np.frombuffer(
                result.pattern, "u1" if array.dtype == bool else array.dtype
            )[0]
        return self.device.array(array) if stays and not buffer.is_narrowed else array
