"""The Python interface: parse, lower and run a module."""

from pathlib import Path

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.parser import Parser
from xdsl.passes import PassPipeline
from xdsl.universe import Universe


def _context() -> Context:
    ctx = Context()
    for name, factory in Universe.get_multiverse().all_dialects.items():
        ctx.register_dialect(name, factory)
    return ctx


def parse(text: str, name: str = "<string>") -> ModuleOp:
    module = Parser(_context(), text, name).parse_module()
    module.verify()
    return module


def parse_file(path: str | Path) -> ModuleOp:
    return parse(Path(path).read_text(encoding="utf-8-sig"), str(path))


def lower(module: ModuleOp, pipeline: str) -> ModuleOp:
    lowered = module.clone()
    PassPipeline.parse_spec(Universe.get_multiverse().all_passes, pipeline).apply(
        _context(), lowered
    )
    return lowered
