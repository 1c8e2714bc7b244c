"""The argument and result attributes of a func.func with no body, and generic `no_inline`."""

from xdsl.dialects import func
from xdsl.ir import Operation

from pcf_xdsl.dialects.extensions import Extension
from pcf_xdsl.dialects.extensions._declaration import Declaration
from pcf_xdsl.dialects.extensions._stand_in import StandIn, reader

__all__ = []


class _MayNotInline(StandIn):
    def as_parsed(self) -> Operation:
        # xDSL's custom form makes it an attribute too, and MLIR reads it from there.
        if "no_inline" in self.properties:
            self.attributes["no_inline"] = self.properties.pop("no_inline")
        return super().as_parsed()


class FuncOp(_MayNotInline, Declaration, func.FuncOp):
    def fits_stock(self) -> bool:
        return super().fits_stock() and not self.declares("res_attrs")


class CallOp(_MayNotInline, func.CallOp):
    def fits_stock(self) -> bool:
        return True


EXTENSION = Extension(stand_ins=[reader(op, keeps_errors=True) for op in (CallOp, FuncOp)])
