"""MkDocs hooks: the site also gets the README, the examples, and a reference made from the code."""

import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterator
from pathlib import Path
from textwrap import dedent
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from xdsl.ir import Attribute, Operation, TypeAttribute
from xdsl.irdl import IRDLOperation, OptionalDef, VariadicDef
from xdsl.universe import Universe

import pcf_xdsl
from pcf_xdsl.dialects import extensions
from pcf_xdsl.transforms.summaries import options, purpose
from pcf_xdsl.universe import UNIVERSE

ROOT = Path(__file__).parents[1]
_DOCSTRING_SECTION = re.compile(r"(?m)^(Args|Returns|Raises|Examples?|Attributes):$")


def _verbatim(text: str, language: str) -> str:
    return f"```{language}\n{text}\n```"


def _paragraphs(text: str) -> str:
    """A paragraph that starts as IR does is code. A docstring's margin hides its indent."""
    parts = text.strip("\n").split("\n\n")
    return "\n\n".join(_verbatim(p, "mlir") if re.match(r"[!#%]\w", p) else p for p in parts)


def _section(title: str, text: str) -> str:
    body = dedent(text).strip("\n")
    if title.startswith("Example"):
        return body if "```" in body else _verbatim(body, "pycon" if ">>>" in body else "text")
    if title != "Returns":
        body = re.sub(r"(?m)^([\w*][\w., *]*):", r"- `\1`:", body)
    return f"**{'Arguments' if title == 'Args' else title}**\n\n{body}"


def _prose(thing: Any) -> str:
    """A docstring as Markdown."""
    text = inspect.cleandoc(thing.__doc__ or "")
    # `dataclass` gives a class with no docstring its signature.
    if re.fullmatch(r"\w+\(.*\)", text):
        return ""
    first, *rest = _DOCSTRING_SECTION.split(text)
    return "\n\n".join([_paragraphs(first), *map(_section, rest[::2], rest[1::2])])


def passes() -> Iterator[str]:
    yield (
        "# Passes and targets\n\nOptions follow the name, as in `-p 'lower-pcf{loops=for}'`. "
        "[Passes](../passes.md) shows how these fit together."
    )
    for title, table in ("Passes", UNIVERSE.all_passes), ("Targets", UNIVERSE.all_targets):
        yield f"## {title}"
        for name, load in sorted(table.items()):
            yield f"### `{name}`\n\n{purpose(load())}"
            if rows := [f"| `{option}` | {note} |" for option, note in options(load())]:
                yield "\n".join(["| Option and default | Meaning |", "| --- | --- |", *rows])


def _parts(kind: type) -> Iterator[str]:
    if not issubclass(kind, IRDLOperation):
        return
    definition = kind.get_irdl_definition()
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
            if not name.endswith("SegmentSizes")
        }
        if marks:
            yield f"{title}: " + ", ".join(f"`{name}{mark}`" for name, mark in marks.items()) + "."


def _spelling(kind: type[Operation] | type[Attribute]) -> str:
    sigil = "" if issubclass(kind, Operation) else "!" if issubclass(kind, TypeAttribute) else "#"
    return sigil + kind.name


def _is_ours(kind: type) -> bool:
    return any(base.__module__.startswith("pcf_xdsl.") for base in kind.__mro__)


def _dialect(name: str, kinds: list[Any]) -> Iterator[str]:
    yield f"## {name}"
    plain: dict[str, list[str]] = {}
    for kind in sorted(kinds, key=_spelling):
        parts = " ".join(_parts(kind))
        if prose := _prose(kind):
            yield f"### `{_spelling(kind)}`\n\n{prose}\n\n{parts}"
        else:
            plain.setdefault(parts, []).append(f"`{_spelling(kind)}`")
    if plain:
        yield f"### More of {name}\n\nThese mean what they do in MLIR, IREE or SPIR-V."
        rows = (f"| {', '.join(names)} | {parts} |" for parts, names in plain.items())
        yield "\n".join(["| Names | Parts |", "| --- | --- |", *rows])


def ops() -> Iterator[str]:
    yield (
        "# Ops, types and attributes\n\nThose of our dialects, and those that we add to xDSL's or "
        "read in more forms. `?` marks an optional part, and `...` any number of them."
    )
    loaders = Universe.get_multiverse().all_dialects
    extended = (module.name for module in pkgutil.iter_modules(extensions.__path__))
    names = {*UNIVERSE.all_dialects, *extended} & set(loaders)
    for name in sorted(names, key=lambda name: (not name.startswith("pcf"), name)):
        dialect = loaders[name]()
        if kinds := list(filter(_is_ours, (*dialect.operations, *dialect.attributes))):
            yield from _dialect(name, kinds)


class _Written(str):
    """Text that a signature shows without quotes."""

    __repr__ = str.__str__


def _definition(name: str, function: Any) -> str:
    def written(annotation: Any) -> Any:
        if annotation is inspect.Signature.empty:
            return annotation
        text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
        return _Written(re.sub(r"~|\b(?:[a-z_]+\.)+(?=[A-Z])", "", text))

    signature = inspect.signature(function)
    words = []
    for parameter in signature.parameters.values():
        if parameter.kind == parameter.KEYWORD_ONLY and not any(w[0] == "*" for w in words):
            words.append("*")
        if inspect.isfunction(parameter.default):
            parameter = parameter.replace(default=_Written("..."))
        if parameter.name != "self":
            words.append(str(parameter.replace(annotation=written(parameter.annotation))))
    result = written(signature.return_annotation)
    end = ")" if result in (inspect.Signature.empty, "None") else f") -> {result}"
    if len(line := f"{name}({', '.join(words)}{end}") > 80:
        line = f"{name}(\n" + "".join(f"    {word},\n" for word in words) + end
    return _verbatim(line, "python")


def _class(name: str, kind: Any) -> Iterator[str]:
    if issubclass(kind, Operation | Attribute) and isinstance(vars(kind).get("name"), str):
        yield f"The class of [`{_spelling(kind)}`](ops.md#{kind.name.partition('.')[0]})."
    else:
        yield _prose(kind)
    # The constructors that `dataclass` and IRDL generate have no source file.
    constructor = kind.__init__
    if inspect.isfunction(constructor) and "pcf_xdsl" in constructor.__code__.co_filename:
        yield _definition(name, constructor)
    for member, value in vars(kind).items():
        if member[0] != "_" and isinstance(value, property) and value.__doc__:
            yield f"`{name}.{member}`: {_prose(value)}"
        elif member[0] != "_" and inspect.isfunction(value) and value.__doc__:
            yield f"{_definition(f'{name}.{member}', value)}\n\n{_prose(value)}"


def python() -> Iterator[str]:
    yield (
        "# Python\n\nEvery public name, by module. The examples assume `import numpy as np`, "
        "`import pcf_xdsl` and the names of their module, in a clone of the project."
    )
    found = pkgutil.walk_packages(pcf_xdsl.__path__, "pcf_xdsl.")
    seen: set[int] = set()
    for path in ["pcf_xdsl", *(module.name for module in found)]:
        module = importlib.import_module(path)
        public = {name: getattr(module, name) for name in getattr(module, "__all__", ())}
        if not (public := {name: it for name, it in public.items() if id(it) not in seen}):
            continue
        seen.update(map(id, public.values()))
        purpose_of_module = _prose(module).partition("\n\n")[0]
        yield f"## `{path}`\n\n{purpose_of_module}"
        if values := [f"`{name}`" for name, it in public.items() if not _is_defined(it)]:
            yield f"Dialects, constants and type aliases: {', '.join(values)}."
        for name, thing in public.items():
            if _is_defined(thing):
                yield f"### `{name}`"
                if inspect.isclass(thing):
                    yield from _class(name, thing)
                else:
                    yield f"{_definition(name, thing)}\n\n{_prose(thing)}"


def _is_defined(thing: Any) -> bool:
    return inspect.isclass(thing) or inspect.isfunction(inspect.unwrap(thing))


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
