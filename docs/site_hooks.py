"""MkDocs hooks: the site also gets the README, the examples, and a reference made from the code."""

import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from xdsl.ir import Attribute, Operation, TypeAttribute
from xdsl.irdl import IRDLOperation, OptionalDef, VariadicDef
from xdsl.universe import Universe

import pcf_xdsl
from pcf_xdsl.transforms.summaries import summary
from pcf_xdsl.universe import UNIVERSE

ROOT = Path(__file__).parents[1]
_DOCSTRING_SECTION = re.compile(r"(?m)^(Args|Returns|Raises|Example|Examples|Attributes):$")


def _verbatim(text: str, language: str = "text") -> str:
    return f"```{language}\n{text}\n```"


def _prose(thing: object) -> str:
    """A docstring as Markdown. Its indented parts become code blocks."""
    text = inspect.cleandoc(thing.__doc__ or "")
    return _DOCSTRING_SECTION.sub(r"**\1**\n", text)


def passes() -> Iterator[str]:
    yield "# Passes and targets\n\nEach with its options and their defaults."
    for title, table in ("Passes", UNIVERSE.all_passes), ("Targets", UNIVERSE.all_targets):
        yield f"## {title}"
        for name, load in sorted(table.items()):
            yield f"### {name}\n\n{_verbatim(summary(name, load()))}"


def _parts(op: type[IRDLOperation]) -> Iterator[str]:
    definition = op.get_irdl_definition()
    for title, parts in {
        "Operands": definition.operands,
        "Results": definition.results,
        "Properties": definition.properties.items(),
        "Regions": definition.regions,
        "Successors": definition.successors,
    }.items():
        marks = {
            name: "?" if isinstance(part, OptionalDef) else "..." * isinstance(part, VariadicDef)
            for name, part in parts
        }
        if marks:
            yield f"- {title}: " + ", ".join(f"`{name}{mark}`" for name, mark in marks.items())


def _spelling(kind: type[Operation] | type[Attribute]) -> str:
    sigil = "" if issubclass(kind, Operation) else "!" if issubclass(kind, TypeAttribute) else "#"
    return sigil + kind.name


def ops() -> Iterator[str]:
    yield (
        "# Ops, types and attributes\n\nThose of our dialects, and those that we add to xDSL's or "
        "read in more forms. `?` marks an optional part, and `...` any number of them."
    )
    loaders = Universe.get_multiverse().all_dialects
    extended = (ROOT / "pcf_xdsl/dialects/extensions").iterdir()
    for name in sorted({*UNIVERSE.all_dialects, *(path.stem for path in extended)} & set(loaders)):
        dialect = loaders[name]()
        yield f"## {name}"
        for kind in sorted((*dialect.operations, *dialect.attributes), key=_spelling):
            if any(base.__module__.startswith("pcf_xdsl.") for base in kind.__mro__):
                yield f"#### `{_spelling(kind)}`\n\n{_prose(kind)}"
                if issubclass(kind, IRDLOperation):
                    yield "\n".join(_parts(kind))


def _definition(name: str, thing: Any) -> str:
    # The annotations are shown as they are written.
    signature = str(inspect.signature(thing)).replace("'", "") if inspect.isfunction(thing) else ""
    return _verbatim(f"{'def' if signature else 'class'} {name}{signature}", "python")


def python() -> Iterator[str]:
    yield "# Python\n\nEvery public name, by module."
    found = pkgutil.walk_packages(pcf_xdsl.__path__, "pcf_xdsl.")
    seen: set[int] = set()
    for path in ["pcf_xdsl", *(module.name for module in found)]:
        module = importlib.import_module(path)
        public = {name: getattr(module, name) for name in getattr(module, "__all__", ())}
        if not (public := {name: it for name, it in public.items() if id(it) not in seen}):
            continue
        seen.update(map(id, public.values()))
        yield f"## `{path}`\n\n{_prose(module)}"
        for name, thing in public.items():
            yield f"### `{name}`"
            if inspect.isfunction(thing) or inspect.isclass(thing):
                yield f"{_definition(name, thing)}\n\n{_prose(thing)}"
            for member, value in vars(thing).items() if inspect.isclass(thing) else ():
                if member[0] != "_" and isinstance(value, property) and value.__doc__:
                    yield f"`{name}.{member}`: {_prose(value)}"
                elif member[0] != "_" and inspect.isfunction(value) and value.__doc__:
                    yield f"{_definition(f'{name}.{member}', value)}\n\n{_prose(value)}"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    files.append(File.generated(config, "index.md", content=readme.replace("](docs/", "](")))
    for page in ops, passes, python:
        text = "\n\n".join(page())
        files.append(File.generated(config, f"reference/{page.__name__}.md", content=text))
    for path in [ROOT / "LICENSE", *(ROOT / "examples").rglob("*.*")]:
        if path.is_file():
            files.append(
                File.generated(config, str(path.relative_to(ROOT)), abs_src_path=str(path))
            )
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """In the site, the examples are one level nearer than in the repository."""
    return re.sub(r"\]\(((?:\.\./)*)\.\./(examples/|LICENSE)", r"](\1\2", markdown)
