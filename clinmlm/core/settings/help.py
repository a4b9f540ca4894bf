"""What a settings class says of itself, for `--help` and the manual's reference.

The class's docstring ends in examples, each after `$ `. A line `# --- Heading ---` among its fields starts a group.
The main flags are those that are required, that an example uses, or that stand above any heading.
"""

import ast
import dataclasses
import inspect
import re
import shutil
import textwrap
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

MAIN = "Main flags"
_HEADING = re.compile(r"\s*# --- (.+) ---")
_EXAMPLE = re.compile(r"^ *\$ (.+)", re.MULTILINE)
_TEXT_COLUMN = 28


class Flag(NamedTuple):
    name: str
    usage: str  # as in `--steps N`
    default: str  # `required`, a value, or nothing
    text: str
    heading: str | None
    owner: type  # the class that declares it


def description(kind: type) -> str:
    return " ".join(_EXAMPLE.sub("", kind.__doc__ or "").split())


def examples(kind: type) -> list[str]:
    return _EXAMPLE.findall(kind.__doc__ or "")


def flags_of(kind: Any) -> list[Flag]:
    """The class's own come first, and then those of its bases."""
    fields, types = {field.name: field for field in dataclasses.fields(kind)}, get_type_hints(kind)
    found: dict[str, Flag] = {}
    for owner in (each for each in kind.__mro__ if hasattr(each, "__dataclass_fields__")):
        for name, (text, heading) in _written_in(owner).items():
            if name in fields and name not in found:
                field = fields[name]
                found[name] = Flag(name, _usage(field, types[name]), _default(field), text, heading, owner)
    return list(found.values())


def groups_of(kind: type) -> dict[str, list[Flag]]:
    flags, shown = flags_of(kind), list(dict.fromkeys(re.findall(r"--(\w+)", " ".join(examples(kind)))))
    groups: dict[str, list[Flag]] = {MAIN: []}
    for flag in flags:
        heading = MAIN if flag.name in shown or flag.default == "required" else flag.heading or MAIN
        groups.setdefault(heading, []).append(flag)
    order = {name: place for place, name in enumerate(shown)}
    groups[MAIN].sort(key=lambda flag: (flag.usage.startswith("--"), order.get(flag.name, len(order))))
    return groups


def _written_in(owner: Any) -> dict[str, tuple[str, str | None]]:
    """Each field's text, and the heading above it."""
    source = textwrap.dedent(inspect.getsource(owner))
    lines, [node] = source.splitlines(), ast.parse(source).body
    assert isinstance(node, ast.ClassDef)
    written = {}
    for field, below in pairwise([*node.body, None]):
        if isinstance(field, ast.AnnAssign):
            text = ast.literal_eval(below.value) if isinstance(below, ast.Expr) else ""
            headings = [found[1] for found in map(_HEADING.fullmatch, lines[: field.lineno]) if found]
            written[ast.unparse(field.target)] = " ".join(text.split()), headings[-1] if headings else None
    return written


def _usage(field: dataclasses.Field, hint: Any) -> str:
    is_list = get_origin(hint) is list
    parts = (hint, *get_args(hint))
    literals = (get_args(part) for part in parts if get_origin(part) is Literal)
    if field.metadata.get("positional"):
        value = field.name.upper() + "..." * is_list
        return value if _default(field) == "required" else f"[{value}]"
    names = ", ".join([f"--{field.name}", *field.metadata.get("alias", ())])
    if choices := field.metadata.get("custom_args", {}).get("choices") or next(literals, None):
        value = "|".join(choices)
    elif bool in parts:
        value = "" if field.default is False else "[true|false]"
    else:
        by_type = {int: "N", float: "X", Path: "PATH"}
        value = next((by_type[part] for part in parts if part in by_type), field.name.rpartition("_")[2].upper())
    return f"{names} {value}{'...' * is_list}".rstrip()


def _default(field: dataclasses.Field) -> str:
    value = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    if value is dataclasses.MISSING:
        return "required"
    if value is None or value is False:
        return ""
    return " ".join(map(str, value)) if isinstance(value, list) else "true" if value is True else str(value)


def help_text(kind: type, command: str) -> str:
    width = max(min(shutil.get_terminal_size((100, 24)).columns, 120), 60)

    def wrapped(text: str, first: str = "", margin: int = 0) -> str:
        indents = {"initial_indent": first.ljust(margin), "subsequent_indent": " " * margin}
        return textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False, **indents)  # type: ignore[arg-type]

    groups = groups_of(kind)
    needed = [flag.usage for flag in groups[MAIN] if flag.default == "required" or not flag.usage.startswith("--")]
    parts = [" ".join(["usage: clinmlm", command, *needed, "[flags]"]), wrapped(description(kind))]
    parts.append("\n  ".join(["For example:", *examples(kind)]))
    for heading, flags in groups.items():
        lines = [f"{heading}:"]
        for flag in flags:
            default = flag.default if flag.default in ("", "required") else f"default: {flag.default}"
            first = f"  {flag.usage}"
            if len(first) + 2 > _TEXT_COLUMN:
                lines.append(first)
                first = ""
            lines.append(wrapped(f"{flag.text} ({default})" if default else flag.text, first, _TEXT_COLUMN) or first)
        parts.append("\n".join(lines))
    return "\n\n".join(parts)
