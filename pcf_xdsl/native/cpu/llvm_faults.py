"""Ways around two faults of LLVM 22.1, llvmlite's version, that give wrong results in silence.

- InstCombine folds a select into the masked load that it reads, and puts the new load where the
  select was, even past a store (llvm-project#215453). A `freeze` between the two stops it.
- A masked `vpternlog` of AVX-512 can get the wrong truth table (llvm-project#157929).
"""

import re
from itertools import count

from xdsl.dialects.builtin import ModuleOp

from pcf_xdsl.builders.llvm.ops import LLVMBuilder
from pcf_xdsl.support.rewriting import rewriter_at, walk

_FOLDED_LOAD = re.compile(r"(?m)= (?:tail )?call .*@llvm\.masked\.load\.(?!.* poison\))")
_SCALAR_LOAD = re.compile(r'(?m)^  (%"[^"]*") = load (i\d+|half|bfloat|float|double|ptr),(.*)$')


def _any_byte(mask: int, *values: int) -> bytes:
    return b"[%b]" % re.escape(bytes(byte for byte in range(256) if byte & mask in values))


# The EVEX prefix; the opcode map 0F3A; the prefix 66; a mask register; and the opcode.
_MASKED_TERNARY_LOGIC = re.compile(
    b"\x62" + _any_byte(7, 3) + _any_byte(3, 1) + _any_byte(7, *range(1, 8)) + b"\x25"
)


def freeze_masked_loads(module: ModuleOp) -> None:
    """Each then has poison in its other lanes, as the vectorizer's do, and a select fills those."""
    for op in list(walk(module)):
        if op.name == "llvm.intr.masked.load":
            (pointer, mask, *others), type = op.operands, op.results[0].type
            rewriter = rewriter_at(op)
            b = LLVMBuilder(rewriter.insert)
            operands = pointer, mask, b.poison(type)
            row = b.apply("freeze", b.emit("intr.masked.load", operands, type, **op.properties))
            rewriter.replace(op, [], [b.select(mask, row, *others) if others else row])


def has_folded_load(optimized: str) -> bool:
    """After `freeze_masked_loads`, only a fold gives a masked load other lanes than poison."""
    return _FOLDED_LOAD.search(optimized) is not None


def with_frozen_loads(text: str) -> str:
    """LLVM IR as we export it, with a `freeze` after each load that the vectorizer might mask."""
    taken = set(re.findall(r'%"unfrozen\.\d+"', text))
    names = (name for number in count() if (name := f'%"unfrozen.{number}"') not in taken)

    def frozen(load: re.Match[str]) -> str:
        (result, type, rest), name = load.groups(), next(names)
        return f"  {name} = load {type},{rest}\n  {result} = freeze {type} {name}"

    return _SCALAR_LOAD.sub(frozen, text)


def has_masked_ternary_logic(code: bytes) -> bool:
    """Other bytes may look like the instruction, which only costs speed."""
    return _MASKED_TERNARY_LOGIC.search(code) is not None
