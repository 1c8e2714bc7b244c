"""Private names of xDSL are used in one module only."""

import ast
import re
from functools import cache
from pathlib import Path

import pytest
import xdsl
from modules import MODULES, imported_modules

from pcf_xdsl.support import xdsl_private

FRAMES = {"f_locals", "f_code", "__code__"}


def is_private(name):
    return bool(name) and re.fullmatch(r"_[A-Za-z]\w*", name) is not None


@cache
def their_members():
    """The private members of each class of xDSL, by its name, without those of its bases."""
    members = {}
    for path in Path(xdsl.__file__).parent.rglob("*.py"):
        for name, body in re.findall(r"(?m)^class (\w+)(.*(?:\n(?:[ )].*)?)*)", path.read_text()):
            found = re.findall(r"(?m)(?:^    (?:def |class )?|self\.)(_[A-Za-z]\w*)", body)
            members.setdefault(name, set()).update(found)
    return members


@cache
def their_names():
    return set().union(*their_members().values())


def inherited(cls):
    theirs = [base for base in cls.__mro__ if base.__module__.split(".")[0] == "xdsl"]
    return {name for base in theirs for name in their_members().get(base.__name__, ())}


def private_uses(source, namespace):
    """The uses in a module whose globals are `namespace`."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        match node:
            case ast.ImportFrom(module=str(module)) if module.split(".")[0] == "xdsl":
                names = *module.split("."), *(alias.name for alias in node.names)
                yield from filter(is_private, names)
            case ast.Attribute(attr=name) if name in FRAMES:
                yield name
            case ast.Attribute(value=ast.Name("self" | "cls")):
                pass
            # `_replace` is a method of every named tuple.
            case ast.Attribute(attr=name) | ast.keyword(arg=name) if name != "_replace":
                if name in their_names():
                    yield name
            case (
                ast.Subscript(slice=ast.Constant(str(name)))
                | ast.Call(
                    func=ast.Name("getattr" | "setattr"), args=[_, ast.Constant(str(name)), *_]
                )
            ):
                if name in their_names():
                    yield name
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            words = set(
                re.findall(r"(?m)(?:^ +(?:def |class )?|(?:self|cls)\.)(_\w+)", ast.unparse(node))
            )
            yield from words & inherited(namespace[node.name])


def test_no_other_module_uses_one():
    found = {}
    for module in imported_modules():
        if module is not xdsl_private:
            source = MODULES[module.__name__].read_text(encoding="utf-8")
            found[module.__name__] = sorted(set(private_uses(source, vars(module))))
    assert {name: uses for name, uses in found.items() if uses} == {}


@pytest.mark.parametrize(
    ("use", "name"),
    [
        ("def f(parser): parser._resume_from(0)", "_resume_from"),
        ("def f(ctx): vars(ctx)['_loaded_ops']", "_loaded_ops"),
        ("def f(ctx): getattr(ctx, '_loaded_ops')", "_loaded_ops"),
        ("def f(dialect): replace(dialect, _operations=[])", "_operations"),
        ("def f(frame): frame.f_locals", "f_locals"),
        ("def f(): from xdsl.xdsl_opt_main import _empty_post_init", "_empty_post_init"),
        ("class P(Parser):\n def _parse_block(self): pass", "_parse_block"),
        ("class P(Parser):\n def f(self): return self._current_token", "_current_token"),
    ],
)
def test_each_kind_of_use_is_found(use, name):
    source = f"from xdsl.parser import Parser\nclass Own:\n def _resume_from(self): pass\n{use}"
    exec(source, namespace := {"__name__": "sample"})
    assert list(private_uses(source, namespace)) == [name]
