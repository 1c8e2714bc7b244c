"""Walks a kernel, and the functions that it calls, with one rule for each op."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, ModuleOp
from xdsl.ir import Attribute, Operation, Region, SSAValue

from pcf_xdsl.analysis import Analysis
from pcf_xdsl.builders.llvm.ops import Index
from pcf_xdsl.support.diagnostics import OpError, op_name
from pcf_xdsl.transforms.convert_to_spirv.builder import KernelBuilder
from pcf_xdsl.transforms.convert_to_spirv.structuring import Structurer
from pcf_xdsl.transforms.gpu_kernels import Levels
from pcf_xdsl.transforms.lower_to_llvm.builder import Builder
from pcf_xdsl.transforms.lower_to_llvm.symbols import Definitions
from pcf_xdsl.transforms.lower_to_llvm.translator import Results, Rule, Translator

KernelRule = Callable[["KernelTranslator", Any], Results | None]
_RuleT = TypeVar("_RuleT", bound=KernelRule)

_ADVICE = {
    "omp.": "is for CPU threads; use the scopes #pcf_ext.gpu_block and #pcf_ext.gpu_thread",
    "gpu.launch": "launches a kernel from the host; put its body in a function of its own",
    "tensor.": "works on tensors, and is left after pcf-bufferize; use memrefs here",
    "bufferization.": "is left after pcf-bufferize; use memref.alloca and memref.copy",
    "": "has no form in a kernel; rewrite it with arith, math, vector, memref and scf ops",
}


class Rules(dict[str, Rule]):
    """A table from op names to rules, which a decorator fills."""

    def __call__(self, *names: str) -> Callable[[_RuleT], _RuleT]:
        def add(rule: _RuleT) -> _RuleT:
            self.update(dict.fromkeys(names, cast(Rule, rule)))
            return rule

        return add


class _Tables(Definitions):
    """A kernel has no C library to clash with, and keeps its constants in private memory."""

    def reserve(self, name: str, type: Attribute) -> None:
        pass

    def constant(self, b: Builder, stem: str, type: Attribute, value: Attribute) -> SSAValue:
        assert isinstance(b, KernelBuilder) and isinstance(value, DenseIntOrFPElementsAttr)
        data = value.data.data
        return b.memory.root((stem, data), stem, "Function", len(data), content=data)


class KernelTranslator(Translator):
    b: KernelBuilder  # pyright: ignore[reportIncompatibleVariableOverride]

    def __init__(
        self,
        rules: Mapping[str, Rule],
        analysis: Analysis,
        module: ModuleOp,
        b: KernelBuilder,
        levels: Levels,
        workgroup_size: Sequence[int],
    ) -> None:
        super().__init__(rules, _Tables(module, analysis), "", b)
        self.analysis, self.levels, self.workgroup_size = analysis, levels, workgroup_size
        self.grid_covers_loops = False
        """A promise that each loop which steps by the size of the grid runs at most once."""
        self.spilled: dict[object, int] | None = None
        """The bytes for each worker in each scratch buffer, if the launcher supplies those."""
        self.calls: tuple[Operation, ...] = ()
        """The calls that are being inlined, outermost first."""

    def index(self, value: int | SSAValue) -> Index:
        return value if isinstance(value, int) else self.b.static(self.scalar(value))

    def region(
        self,
        region: Region,
        arguments: Results,
        exit_name: str = "",
        types: Sequence[Attribute] = (),
    ) -> Results:
        site, first = self.b.site, region.first_block
        if first is None or (first.last_op is not None and first.last_op.name == exit_name):
            results = super().region(region, arguments, exit_name, types)
        else:
            self._bind(first.args, arguments)
            results = Structurer(self, self.b, region, exit_name, types).run(
                self._lower, self._bind
            )
        self.b.site = site
        return results

    def _lower(self, op: Operation) -> None:
        name = op_name(op)
        if name not in self.rules:
            raise OpError(op, next(_ADVICE[start] for start in _ADVICE if name.startswith(start)))
        self.b.site = op, self.calls
        super()._lower(op)
