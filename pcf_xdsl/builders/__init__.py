"""Writing ops: `code` for arith and scf, `llvm` for the llvm dialect. Both fold constants."""
