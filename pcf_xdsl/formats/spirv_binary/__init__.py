"""SPIR-V binaries: `grammar` and `words` serve both the `reader` and the `writer`."""

MAGIC = 0x07230203
