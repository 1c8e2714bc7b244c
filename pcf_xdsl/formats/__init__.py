"""What a module is read from and written to: text, SPIR-V binaries and graphs."""
