"""A module that `xdsl-opt` reads verifies with no search of it for each call."""

import sys
from io import BytesIO

import pytest
from xdsl.context import Context
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException

import pcf_xdsl

pytest.importorskip("xdsl.frontend.mlir")
from pcf_xdsl.formats.text.frontend import TolerantMLIRFrontend


def program(count, callee="@last"):
    caller = f"func.func @f%d() {{ func.call {callee}() : () -> () return }}\n"
    return "".join(caller % number for number in range(count)) + "func.func private @last()"


def context():
    pcf_xdsl.register(ctx := Context())
    return ctx


def read(text):
    return TolerantMLIRFrontend().parse(context(), BytesIO(text.encode()))


def steps_to_verify(module):
    steps = []
    sys.setprofile(lambda *event: steps.append(None))
    try:
        module.verify()
    finally:
        sys.setprofile(None)
    return len(steps)


def test_verifying_calls_is_linear():
    small, large = (steps_to_verify(read(program(count))) for count in (70, 280))
    assert large < 4.5 * small


@pytest.mark.parametrize(
    "text",
    [program(70, "@missing"), program(70).replace("private @last()", "private @last(i1)")],
    ids=["missing", "other signature"],
)
def test_errors_are_those_of_xdsl(text):
    messages = []
    for module in (read(text), Parser(context(), text).parse_module()):
        with pytest.raises(VerifyException) as error:
            module.verify()
        messages.append((type(error.value), str(error.value)))
    assert messages[0] == messages[1]
