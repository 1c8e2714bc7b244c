"""Names that no dialect here defines: IREE's attributes are kept, and ops are explained."""

import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from itertools import chain
from typing import Any

from xdsl.dialects.builtin import UnregisteredAttr
from xdsl.ir import Operation
from xdsl.utils.exceptions import ParseError

from pcf_xdsl.support.iree_names import is_iree_name
from pcf_xdsl.support.xdsl_private import OpenParser

_EARLIER_DUMP = "dump the dispatch before the pass that makes this op"
_WAYS_TO_RUN = {
    **dict.fromkeys(("amdgpu", "iree_codegen", "iree_gpu", "iree_vector_ext"), _EARLIER_DUMP),
    **dict.fromkeys(
        ("chlo", "stablehlo"),
        "lower it with iree-opt --iree-stablehlo-input-transformation-pipeline",
    ),
    "iree_linalg_ext": "lower it with iree-opt --pass-pipeline='builtin.module(func.func("
    "iree-codegen-iree-comprehensive-bufferize,iree-linalg-ext-to-loops))', or, in a tiled "
    f"dispatch, {_EARLIER_DUMP}",
}


class ForeignNamesParser(OpenParser):
    def read_dialect_attribute(
        self, name: str, is_type: bool, is_opaque: bool, start: int | None
    ) -> Any:
        if is_iree_name(name) and not self._is_a_neighbours(name):
            find = self.ctx.get_optional_type if is_type else self.ctx.get_optional_attr
            known = find(name)
            if is_opaque and known is None:
                # xDSL keeps the form `#dialect<name ...>` as it is.
                self.ctx.load_attr_or_type(UnregisteredAttr.with_name_and_type(name, is_type))
            elif not is_opaque and (known is None or issubclass(known, UnregisteredAttr)):
                from pcf_xdsl.dialects.iree.opaque import opaque

                self._refuse_misspelled(name)
                kind = opaque("!" * is_type + name)
                return kind.new(kind.parse_parameters(self))
        return super().read_dialect_attribute(name, is_type, is_opaque, start)

    def _is_a_neighbours(self, name: str) -> bool:
        """Whether another plugin has the dialect of `name`, and so decides what is read."""
        if (dialect := self.ctx.get_optional_dialect(name.partition(".")[0])) is None:
            return False
        classes = chain(dialect.operations, dialect.attributes)
        return not any(each.__module__.startswith("pcf_xdsl.") for each in classes)

    def _refuse_misspelled(self, name: str) -> None:
        """Kept as text, a misspelled scope or mapping would lose its meaning in silence."""
        prefix, _, rest = name.partition(".")
        dialect = self.ctx.get_optional_dialect(prefix)
        known = [kind.name.partition(".")[2] for kind in (dialect.attributes if dialect else ())]
        for close in _closest(rest, known, 0.92):
            self.raise_error(f"'{name}' is not registered; did you mean {prefix}.{close}?")

    def op_named(self, name: str) -> type[Operation]:
        try:
            return super().op_named(name)
        except ParseError as error:
            known = [op.name for op in self.ctx.loaded_ops]
            raise ParseError(error.span, error.msg + _advice(name, known)) from None


def _closest(name: str, known: Sequence[str], likeness: float) -> list[str]:
    from difflib import get_close_matches

    return get_close_matches(name, known, 1, likeness)


def suggestion(name: str, known: Sequence[str]) -> str:
    """`; did you mean ...?` if one of the known names is close to `name`."""
    return "".join(f"; did you mean {close}?" for close in _closest(name, known, 0.8))


@cache
def _lacking() -> dict[str, list[str]]:
    text = files("pcf_xdsl.formats.text").joinpath("lacking_ops.txt").read_text()
    rows = re.findall(r"(?m)^(\w+):(.*(?:\n .*)*)", text)
    return {dialect: names.split() for dialect, names in rows}


def _advice(name: str, known: Sequence[str]) -> str:
    dialect, _, rest = name.partition(".")
    lacking = _lacking().get(dialect, ())
    if rest in lacking or "*" in lacking:
        owner, tool = ("IREE", "iree-opt") if _is_irees(name) else ("MLIR", "mlir-opt")
        way = _WAYS_TO_RUN.get(dialect, f"lower it with {tool} first")
        return (
            f": it is an op of {owner} that pcf_xdsl does not read yet. To run it, {way}. "
            f"To pass it through, print the file with {tool} "
            "--mlir-print-op-generic, and read that with --allow-unregistered-dialect "
            "(in Python, allow_unregistered=True)"
        )
    return suggestion(name, [*known, *(f"{dialect}.{other}" for other in lacking)])


def _is_irees(name: str) -> bool:
    bundled = ("check", "chlo", "io_parameters", "stablehlo", "tm_tensor", "torch", "vhlo", "vm")
    return name.startswith(bundled) or (is_iree_name(name) and not name.startswith("amdgpu."))
