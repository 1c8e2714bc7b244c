"""Every public function and class says what it takes, gives and raises, with an example."""

import doctest
import inspect
import re
import textwrap
from dataclasses import fields
from typing import Any

import numpy as np
import pytest
from driver import vulkan_device
from modules import imported_modules
from paths import ROOT
from xdsl.context import Context
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass
from xdsl.utils.target import Target

import pcf_xdsl
from pcf_xdsl.formats.text.builtin_syntax import MLIRParser
from pcf_xdsl.support.diagnostics import MissingDependency
from pcf_xdsl.transforms.summaries import summary

EXPORTS = {
    module.__name__: {name: getattr(module, name) for name in module.__all__}
    for module in imported_modules()
    if hasattr(module, "__all__")
}
HOME = {
    value: (module, name)
    for module, names in sorted(EXPORTS.items(), key=lambda item: -len(item[1]))[::-1]
    for name, value in names.items()
    if inspect.isfunction(value) or inspect.isclass(value)
}
"""For each public function and class, the module with the most names that exports it."""


def is_a(value, *kinds):
    return inspect.isclass(value) and issubclass(value, kinds)


def those(chosen):
    values = [value for value in HOME if chosen(value)]
    return pytest.mark.parametrize("value", values, ids=[":".join(HOME[v]) for v in values])


def summary_of(value):
    return re.split(r"(?m)^\w+:$", inspect.cleandoc(value.__doc__ or ""))[0].strip()


def section(value, title):
    found = re.search(rf"(?m)^{title}:\n((?:    .*\n?|\n)+)", inspect.cleandoc(value.__doc__ or ""))
    return textwrap.dedent(found[1]) if found else ""


@those(inspect.isfunction)
def test_a_function_describes_its_arguments_and_result(value):
    signature = inspect.signature(value)
    assert re.findall(r"(?m)^(\w+): ", section(value, "Args")) == list(signature.parameters)
    assert all(p.annotation is not p.empty for p in signature.parameters.values())
    assert signature.return_annotation not in (signature.empty, Any, "Any")
    gives = signature.return_annotation not in (None, "None")
    assert bool(section(value, "(?:Returns|Yields)")) == gives
    source = inspect.getsource(value)
    raises = re.search(r"\n +raise ", source) and not re.search(r"\n +(except|def) ", source)
    if raises or value in EXPORTS["pcf_xdsl"].values():
        assert section(value, "Raises")


@those(lambda value: is_a(value, ModulePass, Target))
def test_each_option_of_a_pass_or_target_is_described(value):
    text = summary(value.name, value)
    described = re.findall(r"(?m)^    ([a-z-]+)(?:=| \().*\n        \S", text)
    assert described == [field.name.replace("_", "-") for field in fields(value)]


@those(lambda value: is_a(value, Operation, Attribute))
def test_the_example_of_an_op_or_attribute_is_one(value):
    assert summary_of(value)
    text = re.fullmatch(r"```mlir\n(.*)\n```\s*", section(value, "Example"), re.DOTALL)[1]
    pcf_xdsl.register(ctx := Context())
    parser = MLIRParser(ctx, text)
    parsed = parser.parse_operation() if is_a(value, Operation) else parser.parse_attribute()
    assert parser.pos == len(text)
    # The parser may give xDSL's class for one of our stand-ins.
    found = parsed.walk() if is_a(value, Operation) else [parsed]
    assert any(
        isinstance(each, value) or each.name == getattr(value, "name", None) for each in found
    )


@those(lambda value: not is_a(value, Operation, Attribute))
def test_the_example_runs(value, monkeypatch):
    """It may use `np`, `pcf_xdsl`, the public names beside its own, and the folder `examples`."""
    assert summary_of(value) and ">>> " in section(value, "Example")
    module, name = HOME[value]
    monkeypatch.chdir(ROOT)
    names = {"np": np, "pcf_xdsl": pcf_xdsl, **EXPORTS[module]}
    test = doctest.DocTestParser().get_doctest(value.__doc__, names, name, module, 0)
    flags = doctest.ELLIPSIS | doctest.IGNORE_EXCEPTION_DETAIL
    if ".vulkan" in module:
        vulkan_device()
    try:
        doctest.DebugRunner(optionflags=flags).run(test)
    except doctest.DocTestFailure as failure:
        pytest.fail(f"{failure.example.source} gave {failure.got}", pytrace=False)
    except doctest.UnexpectedException as failure:
        if isinstance(error := failure.exc_info[1], MissingDependency):
            pytest.skip(str(error))
        raise error from None
