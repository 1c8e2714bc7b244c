"""The scalar ops of the llvm dialect, most of which are arith's and cf's under other names."""
