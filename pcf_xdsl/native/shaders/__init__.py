"""A SPIR-V entry point's interface, and running it on the CPU."""
