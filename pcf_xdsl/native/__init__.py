"""LLVM export, the JIT and its calling conventions. All of it needs llvmlite."""
