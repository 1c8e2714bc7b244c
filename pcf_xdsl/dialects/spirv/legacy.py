"""The `spv` dialect: the spelling of 2020, read as today's ops and types.

An alias is only a name for the parser to find: its constructors make the real class.
"""

from typing import Any

from xdsl.ir import Attribute, Dialect, Operation, ParametrizedAttribute, TypeAttribute

_RENAMED = {
    "Constant": "constant",
    "GlobalVariable": "globalVariable",
    "SpecConstant": "specConstant",
    "SpecConstantComposite": "specConstantComposite",
    "Undef": "undef",
    "mlir.addressof": "_address_of",
    "mlir.loop": "loop",
    "mlir.merge": "_merge",
    "mlir.referenceof": "_reference_of",
    "mlir.selection": "selection",
}


def _aliases(
    real: type[Operation | Attribute], bases: tuple[type, ...], *methods: str
) -> list[Any]:
    name = real.name.removeprefix("spirv.")
    names = dict.fromkeys([name, _RENAMED.get(name, name), name.replace("GL.", "GLSL.")])
    fields = {method: getattr(real, method) for method in methods}
    return [type(real.__name__, bases, {"name": f"spv.{old}", **fields}) for old in names]


def legacy_dialect(dialect: Dialect) -> Dialect:
    ops = [alias for op in dialect.operations for alias in _aliases(op, (op,), "parse", "create")]
    attributes: list[type[Attribute]] = []
    for real in dialect.attributes:
        marker = (TypeAttribute,) if issubclass(real, TypeAttribute) else ()
        attributes += _aliases(real, (ParametrizedAttribute, *marker), "parse_parameters", "new")
    return Dialect("spv", ops, attributes)
