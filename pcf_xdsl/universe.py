"""The `xdsl.universe` entry point, through which the stock `xdsl-opt` finds this package."""

from xdsl.universe import Universe

from pcf_xdsl.registry import DIALECTS, PASSES, extend_xdsl_universe, lazy

__all__ = ["UNIVERSE"]

extend_xdsl_universe()

UNIVERSE = Universe(
    all_dialects=DIALECTS,
    all_passes=PASSES,
    all_frontends={"spv": lazy("formats.spirv_binary.frontend", "SPIRVFrontend")},
    all_targets={
        "pcf-cfg": lazy("targets", "CfgTarget"),
        "pcf-jit": lazy("targets", "JitTarget"),
        "pcf-llvm": lazy("targets", "LLVMTarget"),
        "pcf-run": lazy("targets", "RunTarget"),
        "pcf-spv": lazy("targets", "SPIRVTarget"),
    },
)
