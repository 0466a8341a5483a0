"""A policy's values with their comments, and the YAML text that they make."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from armguard_mcp.text import one_line

MEASURE, CHECK = "MEASURE", "CHECK"
_WIDTH = 120
_PLAIN = re.compile(r"(?!(?i:true|false|null|yes|no|on|off|y|n)$)[A-Za-z_/][A-Za-z0-9_/.-]*")
_MARKED = re.compile(rf"\s*# ({MEASURE}|{CHECK}): ")


@dataclass(frozen=True)
class Noted:
    """A value under a comment. An `example` is written as a comment too, for the user to fill in."""

    value: Any
    comment: str
    example: bool = False


class Inline(dict[str, Any]):
    """A mapping that is written on one line."""


def measure(value: Any, what: str, *, example: bool = False) -> Noted:
    """Mark a value that only the user can find out, in the cell."""
    return Noted(value, f"{MEASURE}: {what}", example)


def check(value: Any, what: str, *, example: bool = False) -> Noted:
    """Mark a guess that the user must confirm."""
    return Noted(value, f"{CHECK}: {what}", example)


def render(heading: str, sections: Mapping[str, Any]) -> str:
    """Return the policy's text."""
    blocks = ["\n".join(_lines({name: value}, "")) for name, value in sections.items()]
    return "\n".join([*_comment(heading, ""), "\n\n".join(blocks)]) + "\n"


def marks(text: str) -> Iterator[tuple[int, str, str]]:
    """Yield the line, the mark and the first sentence of each marked comment."""
    lines = text.splitlines()
    for index, line in enumerate(lines):
        if found := _MARKED.match(line):
            words = f"{line[found.end() :]} {lines[index + 1].lstrip(' #') if not line.endswith('.') else ''}"
            yield index + 1, found[1], words.partition(". ")[0].rstrip(". ")


def _lines(section: Mapping[str, Any], indent: str) -> Iterator[str]:
    for key, entry in section.items():
        noted = entry if isinstance(entry, Noted) else Noted(entry, "")
        yield from _comment(noted.comment, indent)
        value, start = noted.value, indent + "# " * noted.example
        if isinstance(value, dict) and not isinstance(value, Inline):
            yield f"{start}{_flow(key)}:"
            yield from _lines(value, start + "  ")
        elif isinstance(value, list) and value and (isinstance(value[0], Inline) or len(_flow(value)) > _WIDTH - 20):
            yield f"{start}{_flow(key)}:"
            yield from (f"{start}  - {_flow(item)}" for item in value)
        else:
            yield f"{start}{_flow(key)}: {_flow(value)}"


def _comment(text: str, indent: str) -> list[str]:
    lines = textwrap.wrap(
        one_line(text, 4000), _WIDTH - len(indent) - 2, break_long_words=False, break_on_hyphens=False
    )
    return [f"{indent}# {line}" for line in lines]


def _flow(value: Any) -> str:
    """Names come from files and from the network, so any that YAML could misread is quoted."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, str):
        return value if _PLAIN.fullmatch(value) else json.dumps(value, ensure_ascii=not value.isprintable())
    return json.dumps(value + 0.0 if isinstance(value, float) else value)
