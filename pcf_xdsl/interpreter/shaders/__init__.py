"""Runs SPIR-V compute shaders, and finds their races and other faults.

The invocations of a subgroup take each op together, on NumPy arrays with one row for each lane. A
subgroup is a generator that stops at barriers, so no invocation needs a thread.
"""
