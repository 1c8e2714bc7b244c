"""What a shader's author wrote: the names of variables and members, and the lines of the source.

All of it is held in attributes, which unlike locations survive printing:

- `source = loc("file":line:column)` on an op;
- `source_name` on a variable whose symbol or SSA name is not quite the author's;
- `sources` (a file's text by its name) and `member_names` (by struct) on the module.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FileLineColLoc, StringAttr
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.spirv.memory import GlobalVariableOp, VariableOp
from pcf_xdsl.dialects.spirv.module import ModuleOp
from pcf_xdsl.dialects.spirv.types import StructType, member_type
from pcf_xdsl.support.rewriting import ancestors

SOURCE, SOURCE_NAME, SOURCES, MEMBER_NAMES = "source", "source_name", "sources", "member_names"


@dataclass(frozen=True)
class SourceLine:
    """A line of a shader's source. `text` is None if the binary did not embed the file.

    Args:
        file: The name of the file.
        line: The number of the line, from 1.
        text: The line itself.

    Example:
        >>> print(SourceLine("reduce.comp", 12, None))
        reduce.comp:12
    """

    file: str
    line: int
    text: str | None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def module_entry(op: Operation, table: str, key: str) -> Attribute | None:
    """The entry `key` of the dictionary `table` of the `spirv.module` that is or holds `op`."""
    module = next((each for each in (op, *ancestors(op)) if isinstance(each, ModuleOp)), None)
    entries = module and module.attributes.get(table)
    return entries.data.get(key) if isinstance(entries, DictionaryAttr) else None


def source_line(op: Operation) -> SourceLine | None:
    """The line of a shader's source that an op was compiled from.

    Args:
        op: An op that was read from a SPIR-V binary.

    Returns:
        The line, or None if the binary did not say, as without `glslangValidator -g`.

    Example:
        >>> shader = pcf_xdsl.parse_file("examples/shader.spv")
        >>> lines = [source_line(op) for op in shader.walk() if isinstance(op, StoreOp)]
    """
    location = op.attributes.get(SOURCE)
    if not isinstance(location, FileLineColLoc):
        return None
    file, line = location.filename.data, location.line.data
    text = module_entry(op, SOURCES, file)
    lines = re.split("\r\n?|\n", text.data) if isinstance(text, StringAttr) else []
    return SourceLine(file, line, lines[line - 1] if 0 < line <= len(lines) else None)


def member_names(op: Operation, type: StructType) -> list[str]:
    """A name for each member of a struct of the module around `op`; empty where there is none."""
    names = module_entry(op, MEMBER_NAMES, type.identifier.data)
    if isa(names, ArrayAttr[StringAttr]) and len(names) == len(type.members):
        return [name.data for name in names]
    return [""] * len(type.members)


def declared_name(variable: GlobalVariableOp | VariableOp) -> str:
    """Empty for a temporary, and for a GLSL block that has no instance name."""
    if isinstance(name := variable.attributes.get(SOURCE_NAME), StringAttr):
        return name.data
    if isinstance(variable, GlobalVariableOp):
        return variable.sym_name.data
    return variable.pointer.name_hint or ""


def variable_name(variable: GlobalVariableOp | VariableOp, indices: Sequence[int] = ()) -> str:
    """A variable, or a part of it, as its author would write it.

    Args:
        variable: A global or local variable.
        indices: Those of an access chain into it. One past the end of an array is fine.

    Returns:
        The name, with the names of members where the shader has them.

    Raises:
        VerifyException: An index is past the end of a struct.

    Example:
        >>> shader = pcf_xdsl.parse_file("examples/shader.spv")
        >>> globals = [op for op in shader.walk() if isinstance(op, GlobalVariableOp)]
        >>> variable_name(next(op for op in globals if op.sym_name.data == "numbers"), [0, 7])
        'numbers.values[7]'
    """
    is_global = isinstance(variable, GlobalVariableOp)
    type = variable.type.pointee if is_global else variable.pointer.type.pointee
    name = declared_name(variable)
    # The members of a block with no instance name are variables to the author.
    if not name and not (indices and isinstance(type, StructType)):
        name = variable.sym_name.data if is_global else "<unnamed>"
    for index in indices:
        if isinstance(struct := type, StructType):
            type = member_type(struct, index)
            member = member_names(variable, struct)[index]
            if not name and not member:
                name = variable_name(variable)
            name = ".".join(filter(None, [name, member or str(index)]))
        else:
            type = member_type(type, None)
            name += f"[{index}]"
    return name
