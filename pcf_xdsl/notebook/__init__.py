"""Pictures of IR and of runs, which Jupyter and marimo display with no tool and no network."""

from pcf_xdsl.notebook.cfg_picture import CfgPicture, cfg
from pcf_xdsl.notebook.listing import Listing, show
from pcf_xdsl.notebook.step_through import Step, Steps, steps
from pcf_xdsl.notebook.svg import Picture
from pcf_xdsl.notebook.writer_map import worker_map

__all__ = [
    "CfgPicture",
    "Listing",
    "Picture",
    "Step",
    "Steps",
    "cfg",
    "show",
    "steps",
    "worker_map",
]
