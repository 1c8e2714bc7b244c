"""The JIT: its engine, calling convention and runtime."""
