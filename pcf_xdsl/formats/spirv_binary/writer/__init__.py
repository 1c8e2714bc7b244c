"""From the spirv dialect to a SPIR-V binary.

`sections` holds the words and what they require, `declarations` writes types, constants and
variables, `functions` flattens regions to blocks, and `instructions` writes the other ops.
"""

from collections.abc import Mapping

from xdsl.dialects.builtin import DictionaryAttr, StringAttr, SymbolRefAttr
from xdsl.ir import Operation

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv import debug
from pcf_xdsl.dialects.spirv.structure import ExecutionModeIdOp, ModeOp, SpecSymbol
from pcf_xdsl.dialects.spirv.syntax import words
from pcf_xdsl.formats.spirv_binary import grammar
from pcf_xdsl.formats.spirv_binary.writer.declarations import Declarations
from pcf_xdsl.formats.spirv_binary.writer.functions import write_function
from pcf_xdsl.formats.spirv_binary.writer.sections import Sections, blaming
from pcf_xdsl.formats.spirv_binary.writer.structure import Tangled
from pcf_xdsl.formats.spirv_binary.writer.types import HOST_VISIBLE
from pcf_xdsl.formats.spirv_binary.writer.untangling import untangled
from pcf_xdsl.support.cfg_verifier import verify_cfg
from pcf_xdsl.support.diagnostics import OpError, Unsupported
from pcf_xdsl.support.limits import deep_stack
from pcf_xdsl.support.rewriting import collector_paused, walk
from pcf_xdsl.support.verifier import verify

_MODE_EXTENSIONS = {
    "SubgroupUniformControlFlowKHR": "SPV_KHR_subgroup_uniform_control_flow",
    "MaximallyReconvergesKHR": "SPV_KHR_maximal_reconvergence",
}
_SOURCE_CHUNK = 60_000
"""Characters, of up to four bytes, that fit in one instruction."""


def _only_module(root: Operation) -> spirv.ModuleOp:
    modules = [op for op in walk(root) if isinstance(op, spirv.ModuleOp)]
    if not modules:
        raise OpError(root, "holds no spirv.module, so there is no binary to write")
    if len(modules) > 1:
        raise OpError(modules[1], "is the second one, but a binary holds one; pass to_spirv one op")
    return modules[0]


def _write_header(op: spirv.ModuleOp, out: Sections) -> None:
    if op.addressing_model.text != "Logical" or op.memory_model.text == "OpenCL":
        raise Unsupported("must be Logical: physical pointers and OpenCL are not supported")
    if op.vce_triple is not None:
        out.version, capabilities, extensions = op.vce_triple.parts()
        if not (1, 0) <= out.version <= (1, 6):
            raise Unsupported("must require a version from 1.0 to 1.6")
        variables = (each for each in op.body.ops if isinstance(each, spirv.GlobalVariableOp))
        if any(each.storage_class == "Uniform" and each.is_storage_buffer for each in variables):
            # BufferBlock ends there, though glslang's HLSL mode goes on using it.
            out.version = min(out.version, (1, 3))
        # No op that we write needs another capability.
        out.need(*(name for name in capabilities if name in grammar.CAPABILITY.numbers))
        out.extensions |= dict.fromkeys(extensions)
    if op.memory_model.text == "Vulkan":
        out.need("VulkanMemoryModel", version=(1, 3))
    out.add("model", "MemoryModel", 0, grammar.MEMORY_MODEL.number(op.memory_model.text))
    sources = op.attributes.get(debug.SOURCES)
    for file, text in sources.data.items() if isinstance(sources, DictionaryAttr) else ():
        if isinstance(text, StringAttr):
            out.add("sources", "Source", 0, 0, out.string(file), text.data[:_SOURCE_CHUNK])
            for start in range(_SOURCE_CHUNK, len(text.data), _SOURCE_CHUNK):
                out.add("sources", "SourceContinued", text.data[start : start + _SOURCE_CHUNK])


def _write_mode(op: ModeOp, module: Declarations) -> None:
    out, mode = module.out, op.execution_mode.text
    start = module.id_of(op.fn), grammar.EXECUTION_MODE.number(mode)
    if mode in grammar.CAPABILITY.numbers:
        out.need(mode)
    elif mode in _MODE_EXTENSIONS:
        out.extensions[_MODE_EXTENSIONS[mode]] = None
    if isinstance(op, ExecutionModeIdOp) != mode.endswith("Id"):
        raise Unsupported("must be a spirv.ExecutionModeId exactly if its mode ends in Id")
    if isinstance(op, ExecutionModeIdOp):
        out.need(version=(1, 2))
        out.add("modes", "ExecutionModeId", *start, *map(module.spec_constant, op.values))
    elif isinstance(op, spirv.ExecutionModeOp):
        out.add("modes", "ExecutionMode", *start, *words(op.values))


def _reached(function: str, uses: Mapping[str, list[str]]) -> list[str]:
    """The symbols that a function names, itself or through its calls."""
    reached: dict[str, None] = {}
    path, stack = {function: None}, [iter(uses[function])]
    while stack:
        name = next(stack[-1], None)
        if name is None:
            stack.pop()
            path.popitem()
        elif name in path:
            raise Unsupported(f"reaches @{name}, which calls itself; use a loop")
        elif name not in reached:
            reached[name] = path[name] = None
            stack.append(iter(uses.get(name, ())))
    return list(reached)


def _write_entry_point(
    op: spirv.EntryPointOp, module: Declarations, uses: Mapping[str, list[str]]
) -> None:
    name, function = op.fn.string_value(), module.symbols[op.fn.string_value()]
    assert isinstance(function, spirv.FuncOp)
    if op.execution_model.text != "GLCompute":
        raise Unsupported("must be GLCompute: only compute shaders are supported")
    if function.function_type.inputs or function.function_type.outputs or not function.body.blocks:
        raise Unsupported(f"needs {op.fn} to have a body, no inputs and no result")
    spirv.workgroup_size(op)
    interface: list[int] = []
    for each in dict.fromkeys([*(s.string_value() for s in op.interface), *_reached(name, uses)]):
        if not isinstance(variable := module.symbols[each], spirv.GlobalVariableOp):
            continue
        kind = variable.storage_class
        if kind in HOST_VISIBLE and kind != "PushConstant" and variable.slot is None:
            raise OpError(variable, "has no binding; add bind(set, binding)")
        if module.out.version >= (1, 4) or kind in ("Input", "Output"):
            interface.append(module.id_of(each))
    model = grammar.EXECUTION_MODEL.number("GLCompute")
    module.out.add("entry points", "EntryPoint", model, module.id_of(name), name, *interface)


def _write(op: spirv.ModuleOp) -> bytes:
    out = Sections()
    with blaming(op):
        _write_header(op, out)
    module = Declarations(op, out)
    entry_points = [each for each in op.body.ops if isinstance(each, spirv.EntryPointOp)]
    uses: dict[str, list[str]] = {}
    if not entry_points:
        out.need("Linkage")
    # Functions with no body come first.
    for each in sorted(op.body.ops, key=lambda each: any(r.blocks for r in each.regions)):
        with blaming(each):
            if isinstance(each, spirv.FuncOp):
                uses[each.sym_name.data] = write_function(each, module, export=not entry_points)
            elif isinstance(each, spirv.GlobalVariableOp):
                module.variable(each)
            elif isinstance(each, SpecSymbol):
                module.spec_constant(SymbolRefAttr(each.sym_name))
            elif isinstance(each, ModeOp):
                if all(entry.fn != each.fn for entry in entry_points):
                    raise Unsupported(f"is for {each.fn}, which has no spirv.EntryPoint; add one")
                _write_mode(each, module)
    # Only now is the version known, and with it what an interface lists.
    for each in entry_points:
        with blaming(each):
            _write_entry_point(each, module, uses)
    with blaming(op):
        return out.assemble()


def write_binary(root: Operation) -> bytes:
    """The one `spirv.module` that `root` is or holds, or an `OpError`."""
    with deep_stack(), collector_paused():
        module = _only_module(root)
        verify(module)
        verify_cfg(module)
        try:
            return _write(module)
        except Tangled:
            return _write(untangled(module))
