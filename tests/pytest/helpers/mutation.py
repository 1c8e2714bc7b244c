"""Damaged copies of the project's own inputs, and what escapes when they are compiled."""

import random
import re
import traceback
from functools import lru_cache, partial
from io import StringIO
from itertools import takewhile
from pathlib import Path

from paths import ROOT
from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Block, Region
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.rewriter import Rewriter
from xdsl.traits import IsolatedFromAbove, IsTerminator, SymbolOpInterface
from xdsl.universe import Universe
from xdsl.utils.exceptions import DiagnosticException, ParseError

from pcf_xdsl.api import copy_of
from pcf_xdsl.formats.text.parsing import SourceError, parse_source
from pcf_xdsl.registry import PASSES
from pcf_xdsl.support.rewriting import walk
from pcf_xdsl.support.source import Source
from pcf_xdsl.support.verifier import VerifyError, verify
from pcf_xdsl.targets import CfgTarget, LLVMTarget, RunTarget
from pcf_xdsl.transforms.pipeline import apply_pass

_DIALECTS = Universe.get_multiverse().all_dialects
DIAGNOSTICS = (DiagnosticException, ParseError)
_LONGEST = 30_000

_TOKEN = re.compile(r'"[^"\n]*"|[%^@#!]?[A-Za-z_$][\w$.]*|[%^]\d+|-?\d+(?:\.\d+)?|->|\S')
_TYPES = (
    *("i1", "i8", "i32", "i64", "i128", "si32", "ui8", "index", "f16", "f32", "f64", "none"),
    *("vector<4xf32>", "vector<f32>", "vector<2x2xi1>", "vector<[4]xi32>", "complex<f32>"),
    *("tensor<?xf32>", "tensor<*xi32>", "memref<4xi32>", "memref<f32>", "memref<*xf32>"),
    *("!llvm.ptr", "!pcf.sref<4xf32, #pcf.sequential>", "() -> ()"),
)
_NUMBERS = ("0", "1", "-1", "2", "7", "1.5", "4294967296", "-9223372036854775808", "1" + "0" * 30)
_IS_TYPE = re.compile(r"[su]?i\d+|b?f\d+|index|!\w+")


def inputs(folder):
    """Each valid piece of the folder's `.mlir` files, and the passes that its file names."""
    for path in sorted((ROOT / folder).glob("*.mlir")):
        whole = path.read_text()
        passes = [name for name in PASSES if name in whole]
        for piece in whole.split("// -----"):
            text = re.sub(r"(?m)^\s*//.*\n", "", piece)
            if text.strip() and len(text) < _LONGEST:
                yield text, passes


def is_valid(text):
    """Whether it gets as far as the passes."""
    try:
        verify(_parsed(text))
    except (SourceError, VerifyError):
        return False
    return True


def context():
    """A new one each time: a context remembers a stray `return` as an unregistered op."""
    ctx = Context(allow_unregistered=True)
    for name, factory in _DIALECTS.items():
        ctx.register_dialect(name, factory)
    return ctx


def _generic(module):
    stream = StringIO()
    Printer(stream, print_generic_format=True).print_op(module)
    return stream.getvalue()


@lru_cache(maxsize=32)
def _parsed(text):
    return parse_source(context(), Source("", text))


def mutant(text, rng: random.Random):
    """Most damage stops in a parser or the verifier, so most mutants are merely odd."""
    match rng.choice(("custom", "generic", "structure", *["odd"] * 7)):
        case "odd":
            module = copy_of(_parsed(text))
            for _ in range(rng.randint(1, 3)):
                _make_odd(module, rng)
            return _generic(module)
        case "custom":
            return _mutate_tokens(text, rng)
        case "generic":
            return _mutate_tokens(_generic(_parsed(text)), rng)
        case _:
            module = copy_of(_parsed(text))
            _mutate_structure(module, rng)
            return _generic(module)


def _visible_at(op):
    """Values that surely dominate `op`: those before it in its block, and so on outwards."""
    values = []
    while op.parent is not None:
        values += op.parent.args
        for earlier in takewhile(lambda other, op=op: other is not op, op.parent.ops):
            values += earlier.results
        op = op.parent_op()
        if op.has_trait(IsolatedFromAbove):
            break
    return values


def _make_odd(module, rng):
    """Change what the program does, in a way that the verifier will most likely accept."""
    ops = [op for op in walk(module) if op.parent and not op.has_trait(SymbolOpInterface)]
    movable = [op for op in ops if not op.has_trait(IsTerminator) and not op.successors]
    kind = rng.choice(("use", "use", "use", "constant", "repeat", "erase", "wrap"))
    if kind == "use" and (users := [op for op in ops if op.operands]):
        op = rng.choice(users)
        index = rng.randrange(len(op.operands))
        old = op.operands[index]
        alike = [value for value in _visible_at(op) if value.type == old.type and value is not old]
        op.operands[index] = rng.choice(alike or [old])
    elif kind == "constant":
        numbers = [op for op in ops if isinstance(op.properties.get("value"), IntegerAttr)]
        for op in rng.sample(numbers, bool(numbers)):
            number, type = rng.choice((0, 1, -1, 3, 127, 2**31)), op.properties["value"].type
            op.properties["value"] = IntegerAttr(number, type, truncate_bits=True)
    elif kind == "repeat" and movable:
        op = rng.choice(movable)
        op.parent.insert_op_after(op.clone(), op)
    elif unused := [op for op in movable if all(r.first_use is None for r in op.results)]:
        op = rng.choice(unused)
        if kind == "wrap" and op.dialect_name() not in ("spirv", "llvm", "hal"):
            wrapper = scf.ExecuteRegionOp([], Region(Block([end := scf.YieldOp()])))
            op.parent.insert_op_before(wrapper, op)
            op.detach()
            end.parent.insert_op_before(op, end)
        else:
            Rewriter.erase_op(op)


def _mutate_structure(module, rng):
    """Change one operand, type, property, successor or op, in a way that can still be written."""
    ops = list(walk(module))
    blocks = [block for op in ops for region in op.regions for block in region.blocks]
    values = [*(r for op in ops for r in op.results), *(a for b in blocks for a in b.args)]
    kind = rng.choice(("use", "operands", "retype", "property", "successor", "argument", "move"))
    if kind in ("use", "operands") and (users := [op for op in ops if op.operands]):
        op = rng.choice(users)
        operands, index = list(op.operands), rng.randrange(len(op.operands))
        if kind == "use":
            alike = [value for value in values if value.type == operands[index].type]
            operands[index] = rng.choice(rng.choice((alike, values)))
        else:
            operands[index : index + 1] = operands[index : index + 1] * rng.choice((0, 2))
        op.operands = operands
    elif kind == "retype" and values:
        other = rng.choice(
            (rng.choice(values).type, Parser(context(), rng.choice(_TYPES)).parse_type())
        )
        Rewriter.replace_value_with_new_type(rng.choice(values), other)
    elif kind == "property" and (owners := [op for op in ops if op.properties]):
        properties = rng.choice(owners).properties
        name = rng.choice(list(properties))
        del properties[name]
        if rng.random() < 0.8:
            others = [item for op in owners for item in op.properties.items()]
            alike = [item for item in others if item[0] == name]
            properties.update(
                (name, value) for _, value in rng.sample(alike or others, bool(others))
            )
    elif kind == "successor" and (branches := [op for op in ops if op.successors]):
        op = rng.choice(branches)
        op.successors[rng.randrange(len(op.successors))] = rng.choice(
            list(op.parent_region().blocks)
        )
    elif kind == "argument":
        block = rng.choice(blocks)
        block.insert_arg(i32, rng.randrange(len(block.args) + 1))
    elif len(ops) > 1:
        op, anchor = rng.choice(ops[1:]), rng.choice(ops[1:])
        if not op.is_ancestor(anchor):
            op.detach()
            anchor.parent.insert_op_before(op, anchor)


def _mutate_tokens(text, rng: random.Random):
    """`text` with a token or a line dropped, two swapped, or one changed for one of its kind."""
    tokens = list(_TOKEN.finditer(text))
    index = rng.randrange(len(tokens))

    def replaced(token, new):
        return text[: token.start()] + new + text[token.end() :]

    def pick(pattern):
        return [token for token in tokens if re.fullmatch(pattern, token[0])] or tokens

    match rng.choice(("drop", "swap", "line", "retype", "retype all", "number", "name", "name")):
        case "drop":
            return replaced(tokens[index], "")
        case "swap":
            first, second = tokens[max(index - 1, 0)], tokens[max(index, 1)]
            between = text[first.end() : second.start()]
            return text[: first.start()] + second[0] + between + first[0] + text[second.end() :]
        case "line":
            lines = text.split("\n")
            line = lines.pop(rng.randrange(len(lines)))
            if rng.random() < 0.5:
                lines.insert(rng.randrange(len(lines) + 1), line)
            return "\n".join(lines)
        case "retype":
            return replaced(rng.choice(pick(_IS_TYPE)), rng.choice(_TYPES))
        case "retype all":
            old, new = rng.choice(pick(_IS_TYPE))[0], rng.choice(_TYPES)
            return _TOKEN.sub(lambda token: new if token[0] == old else token[0], text)
        case "number":
            return replaced(rng.choice(pick(r"-?[\d.]+")), rng.choice(_NUMBERS))
        case _:
            kind = pick(rng.choice((r"%.*", r"%.*", r"\^.*", r"[@#].*", r'"?\w+\.[\w.]+"?')))
            return replaced(rng.choice(kind), rng.choice(kind)[0])


def escape(text, passes=tuple(PASSES)):
    """The stage and the traceback of the first fault of ours on `text`, or None.

    Our parser and verifier turn any exception into a message, so the cause is what is judged.
    """
    stage = "reading"
    try:
        module = _parsed(text)
        verify(module)
    except (SourceError, VerifyError) as error:
        return _fault(stage, error.__cause__)
    for stage, action in _stages(passes):
        try:
            action(copy_of(module))
        except VerifyError as error:
            # A pass must refuse what it cannot lower, not leave it to the verifier.
            return stage, "".join(traceback.format_exception(error))
        except DIAGNOSTICS as error:
            # The export's ImportError only says that llvmlite is not installed.
            explained = isinstance(error.__cause__, (*DIAGNOSTICS, ImportError, type(None)))
            if not (explained or _is_bad_call(error)):
                return stage, "".join(traceback.format_exception(error))
        except Exception as error:
            if not _is_in_xdsls_printer(error):
                return stage, "".join(traceback.format_exception(error))
    return None


def _is_in_xdsls_printer(error):
    """It trusts some things that xDSL does not verify, with or without this package."""
    return all("/xdsl/" in file for file in _files_below(error, {"print_op"}))


def _is_bad_call(error):
    """A mutant's `@main` may take arguments, which `-t pcf-run` then lacks."""
    return " arguments, but got " in str(error)


def _stages(passes):
    def lower(names, module):
        for name in names:
            apply_pass(context(), module, PASSES[name]()())
            verify(module)

    def export(module):
        LLVMTarget().emit(context(), module, StringIO())

    yield "printing", str
    for name in passes:
        yield name, partial(lower, [name])
    yield "export", export
    for target in (CfgTarget(), RunTarget(max_steps=2000)):
        yield target.name, partial(target.emit, context(), output=StringIO())


def _fault(stage, cause):
    """A non-diagnostic from a parser or verifier that we wrote. xDSL's own are not ours to fix."""
    if cause is None or isinstance(cause, DIAGNOSTICS):
        return None
    steps = {"parse_operation", "parse_optional_type", "parse_optional_attribute", "_problems"}
    if any("pcf_xdsl/dialects" in file for file in _files_below(cause, steps)):
        return stage, "".join(traceback.format_exception(cause))
    return None


def _files_below(error, functions):
    """The files of the traceback, from the innermost call of one of `functions` on."""
    frames = traceback.extract_tb(error.__traceback__)
    innermost = max((i for i, frame in enumerate(frames) if frame.name in functions), default=0)
    return [Path(frame.filename).as_posix() for frame in frames[innermost:]]
