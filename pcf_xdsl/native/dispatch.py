"""The released home of `dispatch`."""

from pcf_xdsl.native.shaders.dispatch import dispatch

__all__ = ["dispatch"]
