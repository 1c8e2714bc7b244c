"""Branch weights and loop hints as LLVM metadata."""

from collections.abc import Iterator

from xdsl.dialects.builtin import I32, DenseArrayBase, IntegerAttr
from xdsl.ir import Attribute, Operation
from xdsl.utils.exceptions import LLVMTranslationException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions.llvm.loop_hints import HintsAttr, LoopAnnotationAttr

# A hint that is on when LLVM finds its name.
_SWITCHES = {
    "disableNonforced": "llvm.loop.disable_nonforced",
    "mustProgress": "llvm.loop.mustprogress",
    "unroll.runtimeDisable": "llvm.loop.unroll.runtime.disable",
    "unroll.full": "llvm.loop.unroll.full",
    "licm.disable": "llvm.licm.disable",
    "licm.versioningDisable": "llvm.loop.licm_versioning.disable",
    "unswitch.partialDisable": "llvm.loop.unswitch.partial.disable",
}
# A hint that has a value, or a list of hints for the loop that a transformation leaves.
_VALUES = {
    "isVectorized": "isvectorized",
    "vectorize.predicateEnable": "vectorize.predicate.enable",
    "vectorize.scalableEnable": "vectorize.scalable.enable",
    "vectorize.width": "vectorize.width",
    "vectorize.followupVectorized": "vectorize.followup_vectorized",
    "vectorize.followupEpilogue": "vectorize.followup_epilogue",
    "vectorize.followupAll": "vectorize.followup_all",
    "interleave.count": "interleave.count",
    "unroll.count": "unroll.count",
    "unroll.followupUnrolled": "unroll.followup_unrolled",
    "unroll.followupRemainder": "unroll.followup_remainder",
    "unroll.followupAll": "unroll.followup_all",
    "unrollAndJam.count": "unroll_and_jam.count",
    "pipeline.disable": "pipeline.disable",
    "pipeline.initiationinterval": "pipeline.initiationinterval",
    "peeled.count": "peeled.count",
}
_NAMED_BY_VALUE = {"unroll.disable": "unroll", "unrollAndJam.disable": "unroll_and_jam"}
_INVERTED = {"vectorize.disable": "vectorize.enable", "distribute.disable": "distribute.enable"}


def _flattened(hints: HintsAttr, prefix: str = "") -> Iterator[tuple[str, Attribute]]:
    for key, value in hints.data:
        if isinstance(value, HintsAttr) and not isinstance(value, LoopAnnotationAttr):
            yield from _flattened(value, f"{key}.")
        else:
            yield prefix + key, value


class Metadata:
    """The numbered metadata nodes of one module."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def of_branch(self, op: Operation) -> str:
        """What follows a branch instruction."""
        text = ""
        weights = op.get_attr_or_prop("branch_weights")
        if weights is not None and isa(weights, DenseArrayBase[I32]):
            numbers = "".join(f", i32 {weight}" for weight in weights.get_values())
            text += f', !prof !{{!"branch_weights"{numbers}}}'
        # The second name is the one that the attribute has on its way down from scf.
        for name in ("loop_annotation", "llvm.loop_annotation"):
            if (hints := op.get_attr_or_prop(name)) is not None:
                return f"{text}, !llvm.loop {self._loop(hints)}"
        return text

    def _loop(self, hints: Attribute) -> str:
        if not isinstance(hints, LoopAnnotationAttr):
            raise LLVMTranslationException(f"{hints} is not a #llvm.loop_annotation")
        nodes = [f"!{{{node}}}" for hint in _flattened(hints) if (node := self._hint(*hint))]
        name = f"!{len(self.lines)}"
        self.lines.append(f"{name} = distinct !{{{', '.join([name, *nodes])}}}")
        return name

    def _hint(self, key: str, value: Attribute) -> str | None:
        if key in ("startLoc", "endLoc"):  # No debug information is exported.
            return None
        if key in _VALUES and "followup" in key:
            return f'!"llvm.loop.{_VALUES[key]}", {self._loop(value)}'
        if isa(value, IntegerAttr):
            number = value.value.data
            if key in _SWITCHES:
                return f'!"{_SWITCHES[key]}"' if number else None
            if key in _NAMED_BY_VALUE:
                return f'!"llvm.loop.{_NAMED_BY_VALUE[key]}.{"disable" if number else "enable"}"'
            if key in _INVERTED:
                return f'!"llvm.loop.{_INVERTED[key]}", i1 {int(not number)}'
            if key in _VALUES:
                is_flag = key.endswith(("Enable", "disable"))
                typed = f"i1 {number & 1}" if is_flag else f"i32 {abs(number)}"
                return f'!"llvm.loop.{_VALUES[key]}", {typed}'
        raise LLVMTranslationException(f"the loop hint {key} = {value} is not supported")
