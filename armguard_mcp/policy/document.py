"""Read YAML into plain values, keeping each value's line and refusing what YAML 1.1 would silently misread.

PyYAML does the parsing, but scalars are typed here: it would take `1:30` for 90, `010` for 8 and `5e-3` for text, and
let the last of two equal keys win.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

MAX_FILE_BYTES = 256 << 10
MAX_VALUES = 50_000
MAX_DEPTH = 16

Place = tuple[str | int, ...]
"""The keys and list indices that lead to a value."""

_PLAIN = "plain"
_STANDARD = "tag:yaml.org,2002:"
_KNOWN_TAGS = {_PLAIN, *(_STANDARD + name for name in ("str", "int", "float", "bool", "null", "seq", "map"))}
_WORDS: dict[str, object] = {
    **dict.fromkeys(("", "~", "null")),
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **{word: float(word.replace(".", "")) for word in (".inf", "+.inf", "-.inf", ".nan")},
}
_SYNTAX_SLIPS = {
    "\t": "has a tab, which YAML does not allow here. Use spaces",
    "\xa0": "has a no-break space (U+00A0), which YAML takes for a letter. Use plain spaces",
    "\u3000": "has an ideographic space (U+3000), which YAML takes for a letter. Use plain spaces",
    "\uff1a": "has a full-width colon (U+FF1A). Use a plain colon and a space",
    "```": "has a Markdown code fence. Remove the ``` lines",
}
# The scene's name, then an object's name after a star, then that object's position or count of shapes.
_MOVEIT_SCENE = re.compile(rb"[^\n]*\n\* [^\n]*\n-?[0-9]")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,30}|[1-9][0-9]{0,2}(_[0-9]{3}){1,9})")
_DECIMAL = re.compile(r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)")


@dataclass(frozen=True)
class Fault:
    """Something wrong at a place. `line` is set where the place alone would not find it."""

    place: Place
    reason: str
    line: int | None = None


class UnreadableError(Exception):
    """A fault that leaves nothing to check further."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason)
        self.fault = Fault((), reason, line)


@dataclass
class Document:
    """A YAML document as dicts, lists and scalars.

    Attributes:
        lines: The line of each key and list item.
        blanks: The keys with nothing at all after them, as opposed to `null`.
        faults: What is wrong with the document as YAML, although it could be read.
    """

    data: Any = None
    lines: dict[Place, int] = field(default_factory=dict)
    blanks: set[Place] = field(default_factory=set)
    faults: list[Fault] = field(default_factory=list)

    def line_near(self, place: Place) -> int | None:
        """Return the line of a place, or of the nearest section around it that the document has."""
        return next((self.lines[place[:n]] for n in range(len(place), -1, -1) if place[:n] in self.lines), None)


def read_document(path: Path) -> Document:
    """Read a YAML file that holds a mapping, or nothing.

    Raises:
        UnreadableError: It cannot be read, is too large or is not such a file.
    """
    try:
        with path.open("rb") as file:
            source = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UnreadableError(f"cannot be read: {error.strerror}") from error
    if _MOVEIT_SCENE.match(source):
        raise UnreadableError(
            "is a scene exported from MoveIt or RViz (.scene), not YAML. Import it in RViz beside a running "
            "move_group, whose scene the guard reads, or list its boxes under `objects:` in a scene file for "
            "the simulator"
        )
    if len(source) > MAX_FILE_BYTES:
        raise UnreadableError(f"is larger than {MAX_FILE_BYTES >> 10} KiB. Is this the right file?")
    document = parse_document(source)
    if document.data is None:
        document.data = {}
    if not isinstance(document.data, Mapping):
        raise UnreadableError("must be a YAML mapping, with lines of the form `key: value`", document.lines[()])
    return document


def parse_document(source: bytes) -> Document:
    """Parse one YAML document.

    Raises:
        UnreadableError: It is not valid YAML, or is past a limit.
    """
    try:
        roots = [root for root in yaml.compose_all(source, Loader=_Composer) if root.value != ""]
    except yaml.reader.ReaderError as error:
        raise _bad_character(source, error) from error
    except yaml.MarkedYAMLError as error:
        raise _bad_syntax(source, error) from error
    except (ValueError, OverflowError) as error:  # PyYAML lets these out for an escape such as "\UFFFFFFFF".
        raise UnreadableError(f"is not valid YAML: {error}") from error
    builder = _Builder()
    if roots:
        builder.document.lines[()] = _line(roots[0])
        builder.document.data = builder.build(roots[0], ())
    if len(roots) > 1:
        reason = "a second YAML document starts here, and would be ignored. Remove the `---` above it"
        builder.document.faults.append(Fault((), reason, _line(roots[1])))
    return builder.document


class _Composer(yaml.BaseLoader):
    """Composes nodes without typing any, and gives up early on deep nesting."""

    _depth = 0

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode and implicit[0]:
            return _PLAIN
        return super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise UnreadableError(f"is nested more than {MAX_DEPTH} deep", self.line + 1)
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


class _Builder:
    """Expands nodes into values. It counts them, since a few aliases can stand for billions."""

    def __init__(self) -> None:
        self.document = Document()
        self._steps = 0

    def build(self, node: yaml.Node, place: Place) -> Any:
        self._spend(node, len(place))
        if node.tag not in _KNOWN_TAGS:
            self._fault(place, f"the YAML tag {node.tag.replace(_STANDARD, '!!')!r} is not supported. Remove it", node)
        if isinstance(node, yaml.MappingNode):
            mapping = {}
            for name, (key, value) in self._entries(node, place, len(place)).items():
                self.document.lines[(*place, name)] = _line(key)
                mapping[name] = self.build(value, (*place, name))
            return mapping
        if isinstance(node, yaml.SequenceNode):
            self.document.lines.update({(*place, index): _line(item) for index, item in enumerate(node.value)})
            return [self.build(item, (*place, index)) for index, item in enumerate(node.value)]
        if node.tag == _STANDARD + "str":
            return node.value
        if node.value == "":
            self.document.blanks.add(place)
        return _typed(node.value)

    def _entries(self, node: yaml.Node, place: Place, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """Return a mapping's keys and values by name, with those that `<<` merges in."""
        self._spend(node, depth)
        entries: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            self._spend(key, depth)
            if not isinstance(key, yaml.ScalarNode):
                self._fault(place, "a key must be a plain name. Templates such as {{ x }} are not filled in", key)
            elif key.value in entries:
                first = _line(entries[key.value][0])
                self._fault((*place, key.value), f"duplicate key, first given on line {first}. Keep only one", key)
            else:
                entries[key.value] = key, value
        if "<<" in entries:
            _, merged = entries.pop("<<")
            for source in merged.value if isinstance(merged, yaml.SequenceNode) else [merged]:
                if isinstance(source, yaml.MappingNode):
                    entries = self._entries(source, place, depth + 1) | entries
                else:
                    self._fault(place, "`<<` merges only mappings. Give it an alias such as *name", source)
        return entries

    def _spend(self, node: yaml.Node, depth: int) -> None:
        self._steps += 1
        if self._steps > MAX_VALUES or depth > MAX_DEPTH:
            raise UnreadableError(
                f"holds more than {MAX_VALUES} keys and values, or {MAX_DEPTH} levels, once its aliases are expanded",
                _line(node),
            )

    def _fault(self, place: Place, reason: str, node: yaml.Node) -> None:
        self.document.faults.append(Fault(place, reason, _line(node)))


def _typed(text: str) -> object:
    """Type a plain scalar. What is not surely a number stays text, which the schema then explains."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) else text


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _bad_character(source: bytes, error: yaml.reader.ReaderError) -> UnreadableError:
    if error.encoding == "unicode":  # The position counts characters here, and bytes otherwise.
        line = source.decode(errors="replace").count("\n", 0, error.position) + 1
        return UnreadableError(f"holds the control character U+{error.character:04X}. Save it as UTF-8 text", line)
    line = source.count(b"\n", 0, error.position) + 1
    return UnreadableError(f"is not UTF-8 text (byte 0x{error.character:02X}). Save it as UTF-8", line)


def _bad_syntax(source: bytes, error: yaml.MarkedYAMLError) -> UnreadableError:
    line = 1 if error.problem_mark is None else error.problem_mark.line + 1
    uncommented = (text.partition(b"#")[0] for text in source.splitlines()[:line])
    filled = [(number, text) for number, text in enumerate(uncommented, 1) if text.strip(b" ")]
    for number, text in filled[-2:]:  # The parser often stumbles only on the line after the cause.
        for sign, reason in _SYNTAX_SLIPS.items():
            if sign.encode() in text:
                return UnreadableError(reason, number)
    context = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
    advice = "Check the indentation, brackets and quotes here and just above"
    return UnreadableError(f"is not valid YAML: {error.problem}{context}. {advice}", line)
