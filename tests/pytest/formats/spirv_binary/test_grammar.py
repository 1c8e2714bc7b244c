"""Our table of instructions against Khronos's machine-readable grammar, and against the dialect."""

import json
import re
from functools import cache
from pathlib import Path

import pytest

from pcf_xdsl.dialects import spirv
from pcf_xdsl.dialects.spirv.unsupported import UnsupportedOp
from pcf_xdsl.formats.spirv_binary import grammar

# These came after the headers of Debian 12, and are checked where the headers have them.
RECENT = {
    "ExtInstWithForwardRefsKHR",
    "MaximallyReconvergesKHR",
    "TypeCooperativeMatrixKHR",
}
KINDS = {
    "id": "IdRef",
    "text": "LiteralString",
    "access": "MemoryAccess",
    "format": "PackedVectorFormat",
    "group_operation": "GroupOperation",
    "pair": r"Pair\w+",
    "case": "Decoration|ExecutionMode|(Selection|Loop)Control|Literal(Context|SpecConstant).+",
    "word": r"Literal(ExtInst)?Integer|\w+Model|Capability|StorageClass|\w+Control|SourceLanguage",
    **dict.fromkeys(["indices", "components", "member"], "LiteralInteger"),
    **{kind: f"Id{cases.kind}" for kind, cases in grammar.CONSTANT_OPERANDS.items()},
}


@cache
def khronos(name="spirv.core"):
    path = Path(f"/usr/include/spirv/unified1/{name}.grammar.json")
    if not path.exists():
        pytest.skip("spirv-headers is not installed")
    return json.loads(path.read_text())


def by_name(entries, key):
    return {name: each for each in entries for name in [each[key], *each.get("aliases", ())]}


def cases_of(kind):
    return by_name(by_name(khronos()["operand_kinds"], "kind")[kind]["enumerants"], "enumerant")


def test_instructions():
    theirs = by_name(khronos()["instructions"], "opname")
    for name, form in grammar.FORMS.items():
        entry = theirs.get("Op" + re.sub(r"EXT\.(.*)", r"\1EXT", name))
        if entry is None and name in RECENT:
            continue
        assert entry["opcode"] == form.opcode, name
        operands = [
            (each["kind"], each.get("quantifier", ""))
            for each in entry.get("operands", ())
            if each["kind"] != "FPEncoding"
        ]
        ours = [("IdResultType", "")] * form.has_type + [("IdResult", "")] * form.has_result
        ours += [(KINDS[kind.rstrip("?*")], kind[len(kind.rstrip("?*")) :]) for kind in form.kinds]
        for (pattern, quantifier), (kind, their_quantifier) in zip(ours, operands, strict=True):
            assert re.fullmatch(pattern, kind) and quantifier == their_quantifier, name
        if form.capability:
            assert form.capability in entry["capabilities"], name
    for opcode, (name, _) in grammar.REFUSED.items():
        assert name in RECENT or theirs[f"Op{name}"]["opcode"] == opcode, name


def test_enumerations():
    sets = {
        grammar.GLSL: "extinst.glsl.std.450",
        grammar.DEBUG: "extinst.nonsemantic.shader.debuginfo.100",
    }
    for ours in vars(grammar).values():
        if not isinstance(ours, grammar.Enumeration):
            continue
        if ours in sets:
            theirs = {
                each["opname"]: each["opcode"] for each in khronos(sets[ours])["instructions"]
            }
        else:
            theirs = {name: int(str(e["value"]), 0) for name, e in cases_of(ours.kind).items()}
        known = {
            name: n for name, n in ours.numbers.items() if name in theirs or name not in RECENT
        }
        assert known == {name: theirs.get(name) for name in known}


def test_where_capabilities_come_from():
    theirs = cases_of("Capability")
    for name, (version, extension) in grammar.CAPABILITY_SOURCES.items():
        assert theirs[name].get("version", "1.0") == (
            "{}.{}".format(*version) if version else "None"
        )
        aliases = [each for each in theirs.values() if each["value"] == theirs[name]["value"]]
        extensions = [one for each in aliases for one in each.get("extensions", ())]
        assert extension in extensions or (extension is None and not extensions), name


def test_every_op_has_an_instruction_and_every_glsl_instruction_an_op():
    glsl = {f"GL.{name}" for name in grammar.GLSL.numbers}
    assert glsl - set(spirv.OPS) == {"GL.Modf", "GL.Frexp"}
    ops = {name for name, op in spirv.OPS.items() if not issubclass(op, UnsupportedOp)}
    written_otherwise = """module func GlobalVariable SpecConstantExpression SpecConstantOperation
        IsFinite Ordered Unordered AtomicCompareExchangeWeak"""
    others = {name for name in ops - glsl - set(grammar.FORMS) if not name.startswith("mlir.")}
    assert others == set(written_otherwise.split())
