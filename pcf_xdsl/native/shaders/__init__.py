"""A SPIR-V entry point's interface, the devices that run it, and the CPU as one of them."""
