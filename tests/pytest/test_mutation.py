"""Only diagnostics come out of our parsers, verifiers and passes, whatever the input."""

import os
import random
from itertools import islice

import mutation
import pytest
from random_graphs import Graph
from random_tensors import random_program

from pcf_xdsl.dialects.pcf import LoopOp
from pcf_xdsl.registry import PASSES
from pcf_xdsl.transforms.lower_pcf import LowerPCFPass

FOLDERS = sorted(
    {
        str(path.parent.relative_to(mutation.ROOT))
        for top in ("examples", "tests/filecheck")
        for path in (mutation.ROOT / top).rglob("*.mlir")
    }
    - {"examples/downstream"}  # Its dialect is not installed.
)
TENSOR_PASSES = ["pcf-parallelize", "pcf-bufferize"]
GENERATED = {
    "tensors": lambda seed: (random_program(seed), ["pcf-bufferize"]),
    "linalg": lambda seed: (Graph(seed).text(), TENSOR_PASSES),
}
MUTANTS = int(os.environ.get("MUTANTS", "12"))
"""For each source. Raise it for a longer search."""


def mutants_of(source):
    rng = random.Random(source)
    if source in GENERATED:
        inputs = [GENERATED[source](seed) for seed in range(MUTANTS)]
    else:
        inputs = list(mutation.inputs(source))
    while inputs:
        (chosen,) = rng.choices(inputs, [1 / len(text) for text, _ in inputs])
        text, passes = chosen
        if mutation.is_valid(text):
            yield mutation.mutant(text, rng), {*passes, *rng.sample(sorted(PASSES), 3)}
        else:
            inputs.remove(chosen)


@pytest.mark.parametrize("source", [*FOLDERS, *GENERATED])
def test_mutants_raise_only_diagnostics(source):
    for mutant, passes in islice(mutants_of(source), MUTANTS):
        found = mutation.escape(mutant, sorted(passes))
        assert found is None, f"{found[0]}:\n{found[1]}\non\n{mutant}"


def test_most_mutants_reach_the_passes():
    # Over all sources, since a dozen mutants of one say little.
    samples = (islice(mutants_of(source), MUTANTS) for source in (*FOLDERS, *GENERATED))
    reached = [mutation.is_valid(mutant) for sample in samples for mutant, _ in sample]
    assert sum(reached) > 0.6 * len(reached)


@pytest.mark.parametrize(
    ("owner", "method", "stage"),
    [
        (LowerPCFPass, "apply", "lower-pcf"),
        (LoopOp, "__init__", "reading"),
        (LoopOp, "print", "printing"),
    ],
)
def test_an_escape_would_be_seen(monkeypatch, owner, method, stage):
    text = (mutation.ROOT / "examples/hello.mlir").read_text()
    assert mutation.escape(text, ["lower-pcf"]) is None
    monkeypatch.setattr(owner, method, lambda *args, **options: {}["key"])
    found = mutation.escape(f"{text}// {method}", ["lower-pcf"])  # A text is parsed only once.
    assert found[0] == stage
    assert "KeyError" in found[1]
