"""From a SPIR-V binary to the spirv dialect.

`index` sorts the instructions, `declarations` reads what stands outside functions, `flow` finds a
function's selections and loops, `functions` builds their regions, and `instructions` the rest.
"""

from xdsl.dialects import builtin
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, StringAttr
from xdsl.ir import Operation
from xdsl.utils.exceptions import VerifyException

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv import debug
from pcf_xdsl.dialects.spirv.attributes import MemoryModelAttr, VerCapExtAttr
from pcf_xdsl.dialects.spirv.folding import number_of
from pcf_xdsl.dialects.spirv.spec_constants import SpecConstantCompositeOp
from pcf_xdsl.dialects.spirv.specialization import SEVERAL_SIZES
from pcf_xdsl.dialects.spirv.structure import ExecutionModeIdOp
from pcf_xdsl.formats.spirv_binary.grammar import EXECUTION_MODE
from pcf_xdsl.formats.spirv_binary.reader.declarations import Declarations
from pcf_xdsl.formats.spirv_binary.reader.functions import read_function
from pcf_xdsl.formats.spirv_binary.reader.index import Index
from pcf_xdsl.formats.spirv_binary.words import Binary, BinaryError, Instruction
from pcf_xdsl.support.diagnostics import Unsupported
from pcf_xdsl.support.limits import deep_stack
from pcf_xdsl.support.rewriting import collector_paused
from pcf_xdsl.support.verifier import VerifyError, verify


def _execution_mode(instruction: Instruction, module: Declarations) -> Operation:
    function, number, *values = instruction.words
    name, mode = module.function_symbol(function), EXECUTION_MODE.name(number)
    count = 3 if mode.startswith("LocalSize") else 0 if mode.endswith("KHR") else 1
    if len(values) != count:
        raise Unsupported(f"gives {mode} {len(values)} operands, but it takes {count}")
    if mode == "LocalSizeId":
        constants = [module.constant(id) for id in values]
        if any(constant.symbol for constant in constants):
            return ExecutionModeIdOp(name, mode, [module.symbol_of(each) for each in constants])
        mode, values = "LocalSize", [number_of(each.value) % 2**32 for each in constants]
    return spirv.ExecutionModeOp(name, mode, values)


def _overriding_size(module: Declarations) -> tuple[int, ...] | None:
    """Shaders that were linked each bring a constant. Their execution modes tell which is whose."""
    is_special = any(
        isinstance(op, SpecConstantCompositeOp) and op.is_workgroup_size for op in module.ops
    )
    if module.fixed_sizes and is_special:
        raise Unsupported(SEVERAL_SIZES)
    return next(iter(module.fixed_sizes)) if len(module.fixed_sizes) == 1 else None


def _entry_points(index: Index, module: Declarations) -> list[Operation]:
    ops: list[Operation] = []
    index.current = None
    size = _overriding_size(module)
    for instruction in index.visit(index.entry_points):
        _, function, *variables = instruction.words
        interface = [module.variable(id).sym_name.data for id in variables]
        ops.append(spirv.EntryPointOp(module.function_symbol(function), interface))
        if size is not None:
            name = module.function_symbol(function)
            ops.append(spirv.ExecutionModeOp(name, "LocalSize", size))
    for instruction in index.visit(index.modes):
        is_size = EXECUTION_MODE.name(instruction.words[1]).startswith("LocalSize")
        if not (is_size and size):
            ops.append(index.located(_execution_mode(instruction, module)))
    return ops


def _module(index: Index) -> spirv.ModuleOp:
    declarations = Declarations(index)
    functions = [read_function(instructions, declarations) for instructions in index.functions]
    entry_points = _entry_points(index, declarations)
    module = spirv.ModuleOp([*declarations.ops, *functions, *entry_points])
    module.memory_model = MemoryModelAttr.of(index.memory_model)
    module.vce_triple = VerCapExtAttr.of(index.binary.version, index.capabilities, index.extensions)
    tables = {
        debug.SOURCES: {file: StringAttr(text) for file, text in index.source_texts().items()},
        debug.MEMBER_NAMES: {
            struct: ArrayAttr(map(StringAttr, names))
            for struct, names in declarations.types.member_names.items()
        },
    }
    module.attributes |= {name: DictionaryAttr(table) for name, table in tables.items() if table}
    return module


def read(name: str, data: bytes) -> builtin.ModuleOp:
    index = Index(Binary(name, data))
    try:
        with deep_stack(), collector_paused():
            index.fill()
            module = builtin.ModuleOp([_module(index)])
            verify(module)
    except VerifyError as error:
        culprit, problem = index.origins.get(error.op), error.problem
    except Unsupported as error:
        culprit, problem = index.current, str(error)
    except VerifyException as error:
        culprit, problem = index.current, f"is not valid: {error}"
    else:
        return module
    if culprit is None:
        raise BinaryError(name, f"the module {problem}")
    raise BinaryError(name, f"Op{culprit.name} {problem}", culprit.offset)
