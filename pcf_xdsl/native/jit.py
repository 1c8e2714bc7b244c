"""The released home of `NativeFunction`."""

from pcf_xdsl.native.cpu.jit import NativeFunction

__all__ = ["NativeFunction"]
