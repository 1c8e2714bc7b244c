"""Telling a binary from text, without loading the dialect until there is a binary to read."""

from xdsl.dialects.builtin import ModuleOp

from pcf_xdsl.formats.spirv_binary import MAGIC


def is_binary(data: bytes, name: str = "") -> bool:
    """Whether a file starts as SPIR-V does, in either byte order, or its name says that it is."""
    starts = MAGIC.to_bytes(4, "little"), MAGIC.to_bytes(4, "big")
    return data.startswith(starts) or (name.endswith(".spv") and not _is_text(data))


def _is_text(data: bytes) -> bool:
    return len(data) >= 4 and b"\0" not in data[:1024]


def read_binary(name: str, data: bytes) -> ModuleOp:
    """The verified module of the compute shader in `data`, or a `BinaryError` that says `name`."""
    from pcf_xdsl.formats.spirv_binary.reader import read

    return read(name, data)
