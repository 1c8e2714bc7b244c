"""How the interpreter holds numbers."""

import math

import pytest
from xdsl.dialects.builtin import bf16

from pcf_xdsl.interpreter.elements import element_of


@pytest.mark.parametrize(
    ("number", "nearest"),
    [
        (1 + 2**-8, 1.0),
        (1 + 3 * 2**-8, 1 + 2**-6),
        (1 + 2**-8 + 2**-40, 1 + 2**-7),
        (2.0**-134, 0.0),
        (-(2.0**-140), -0.0),
        (1.5 * 2.0**-133, 2.0**-132),
        ((2 - 2**-7) * 2.0**127, (2 - 2**-7) * 2.0**127),
        ((2 - 2**-8) * 2.0**127, math.inf),
        (-1.797e308, -math.inf),
        (math.nan, math.nan),
    ],
)
def test_bf16_is_rounded_once_and_ties_go_to_even(number, nearest):
    assert repr(element_of(bf16).fit(number)) == repr(nearest)
