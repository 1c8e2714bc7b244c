"""Only diagnostics come out of our parsers, verifiers and passes, whatever the input."""

import random

import mutation
import pytest

from pcf_xdsl.dialects.pcf import LoopOp
from pcf_xdsl.transforms.lower_pcf import LowerPCFPass

FOLDERS = sorted(
    str(folder.relative_to(mutation.ROOT))
    for folder in (mutation.ROOT / "examples", *(mutation.ROOT / "tests/filecheck").glob("*/*"))
    if folder.is_dir() and any(folder.glob("*.mlir"))
)
MUTANTS = 100


@pytest.mark.parametrize("folder", FOLDERS)
def test_mutants_raise_only_diagnostics(folder):
    rng = random.Random(folder)
    texts = list(mutation.inputs(folder))
    for text in rng.choices(texts, [1 / len(text) for text in texts], k=MUTANTS):
        mutant = mutation.mutant(text, rng)
        found = mutation.escape(mutant)
        assert found is None, f"{found[0]}:\n{found[1]}\non\n{mutant}"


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
    assert mutation.escape(text) is None
    monkeypatch.setattr(owner, method, lambda *args, **options: {}["key"])
    found = mutation.escape(text)
    assert found[0] == stage
    assert "KeyError" in found[1]
