"""Damaged copies of the project's own inputs, and what escapes when they are compiled."""

import random
import re
import traceback
from functools import cache, partial
from io import StringIO
from pathlib import Path

from xdsl.context import Context
from xdsl.printer import Printer
from xdsl.universe import Universe
from xdsl.utils.exceptions import DiagnosticException, ParseError

from pcf_xdsl.api import copy_of
from pcf_xdsl.registry import PASSES
from pcf_xdsl.support.parsing import SourceError, parse_source
from pcf_xdsl.support.pipeline import apply_pass
from pcf_xdsl.support.source import Source
from pcf_xdsl.support.verifier import VerifyError, verify
from pcf_xdsl.targets import CfgTarget, RunTarget

ROOT = Path(__file__).parents[2]
DIAGNOSTICS = (DiagnosticException, ParseError)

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
    """The pieces of the `.mlir` files under `folder` that parse, without their comments."""
    for path in sorted((ROOT / folder).rglob("*.mlir")):
        for piece in path.read_text().split("// -----"):
            text = re.sub(r"(?m)^\s*//.*\n", "", piece)
            try:
                parse_source(context(), Source(path.name, text))
            except SourceError:
                continue
            yield text


@cache
def context():
    ctx = Context(allow_unregistered=True)
    for name, factory in Universe.get_multiverse().all_dialects.items():
        ctx.register_dialect(name, factory)
    return ctx


@cache
def generic_form(text):
    """Its mutants get past the custom parsers, and so reach the verifiers and the passes."""
    stream = StringIO()
    Printer(stream, print_generic_format=True).print_op(parse_source(context(), Source("", text)))
    return stream.getvalue()


def mutate(text, rng: random.Random):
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


def escape(text):
    """The stage and the traceback of the first fault of ours on `text`, or None.

    Our parser and verifier turn any exception into a message, so the cause is what is judged.
    """
    stage = "reading"
    try:
        module = parse_source(context(), Source("mutant", text))
        verify(module)
    except (SourceError, VerifyError) as error:
        return _fault(stage, error.__cause__)
    for stage, action in _stages():
        try:
            action(copy_of(module))
        except VerifyError as error:
            # A pass must refuse what it cannot lower, not leave it to the verifier.
            return stage, "".join(traceback.format_exception(error))
        except DIAGNOSTICS as error:
            if error.__cause__ is not None and not _is_bad_call(error):
                return stage, "".join(traceback.format_exception(error))
        except Exception as error:
            return stage, "".join(traceback.format_exception(error))
    return None


def _is_bad_call(error):
    """A mutant's `@main` may take arguments, which `-t pcf-run` then lacks."""
    return isinstance(error.__cause__, DIAGNOSTICS) or " arguments, but got " in str(error)


def _stages():
    def lowering(*names):
        def action(module):
            for name in names:
                apply_pass(context(), module, PASSES[name]()())
                verify(module)

        return ",".join(names), action

    yield from map(lowering, PASSES)
    yield lowering("lower-omp-scan", "lower-pcf", "lower-scf-to-cf", "lower-to-llvm")
    for target in (CfgTarget(), RunTarget(max_steps=2000)):
        yield target.name, partial(target.emit, context(), output=StringIO())


def _fault(stage, cause):
    """A non-diagnostic from a parser or verifier that we wrote. xDSL's own are not ours to fix."""
    if cause is None or isinstance(cause, DIAGNOSTICS):
        return None
    frames = traceback.extract_tb(cause.__traceback__)
    entries = {"parse_operation", "parse_optional_type", "parse_optional_attribute", "_problems"}
    innermost = max((i for i, frame in enumerate(frames) if frame.name in entries), default=0)
    if any("pcf_xdsl/dialects" in Path(frame.filename).as_posix() for frame in frames[innermost:]):
        return stage, "".join(traceback.format_exception(cause))
    return None
