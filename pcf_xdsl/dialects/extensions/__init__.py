"""What xDSL's own dialects lack: one module per dialect, each with an `EXTENSION`."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Attribute, Dialect, Operation, TypeAttribute

from pcf_xdsl.support.xdsl_private import with_classes


@dataclass(frozen=True)
class Extension:
    """Classes to load with one of xDSL's dialects."""

    added: Sequence[type[Operation] | type[Attribute]] = ()
    """Ops and attributes under names that xDSL does not have."""

    stand_ins: Sequence[type[Operation] | type[Attribute]] = ()
    """Classes that the parser finds in place of xDSL's class of the same name."""

    def applied_to(self, dialect: Dialect) -> Dialect:
        """A copy of `dialect`, interfaces included, with these classes in it."""
        operations = {op.name: op for op in dialect.operations}
        attributes = {_key(attr): attr for attr in dialect.attributes}
        for cls in (*self.added, *self.stand_ins):
            if issubclass(cls, Operation):
                operations[cls.name] = cls
            else:
                attributes[_key(cls)] = cls
        return with_classes(dialect, operations.values(), attributes.values())


def _key(attr: type[Attribute]) -> tuple[str, bool]:
    # A type and an attribute may share a name.
    return attr.name, issubclass(attr, TypeAttribute)
