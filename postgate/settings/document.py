"""Reads the settings file. Values stay text, so `off`, `0123` and `123:45` keep their meaning."""

import re
from pathlib import Path
from typing import Any

import yaml

from postgate.domain.errors import Misconfigured
from postgate.settings.draft import BLANK, NO_BREAK_SPACE, Bare, Draft, Key, Origin, shown

MAX_BYTES = 1 << 20
MAX_VALUES = 50_000
MAX_DEPTH = 20

_QUOTE_IT = 'put quotes around a value that begins with {0}, as in "{0}..."'
# PyYAML speaks of tokens and nodes, and quotes the text, which may be a secret.
_HINTS = {
    r" *```": "remove the ``` lines, which are Markdown",
    r"(.*[:-])? *\u00a0": NO_BREAK_SPACE,
    r".*\$\{": "${...} is not expanded here; set the key through a POSTGATE_ variable",
    r" *\t|.*[:-] *\t|.*\t *(#.*)?$": "YAML allows no tabs here; use spaces",
    r".*[:\[,-] *\* *([,\]#].*)?$": 'put quotes around the star: "*"',
    r".*[“”‘’]": 'use straight quotes ("), not curly ones',
    r" *[\w-]+:[^\s]": "put a space after the colon",
    r" *[\w-]+ *=": "write `key: value`, not `key = value`",
}


def read_document(path: Path) -> Draft:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise Misconfigured(f"{path} is too large for a settings file (over 1 MB).")
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise Misconfigured(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Misconfigured(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    return _Reader(path, text).read()


class _Reader:
    def __init__(self, path: Path, text: str) -> None:
        self._path = path
        self._text = text
        self._lines = text.splitlines()
        self._draft = Draft()
        self._values = self._characters = 0

    def read(self) -> Draft:
        try:
            self._check_events()
            roots = [n for n in yaml.compose_all(self._text, yaml.SafeLoader) if not _is_null(n)]
        except yaml.MarkedYAMLError as error:
            raise self._explain(error) from None
        except yaml.reader.ReaderError as error:
            line = self._text.count("\n", 0, error.position)
            raise self._error(line, "has a control character; save it as UTF-8 text") from None
        except (ValueError, OverflowError):
            raise Misconfigured(f"{self._path} has a \\U escape that is no character.") from None
        if len(roots) > 1:
            raise self._error(roots[1].start_mark.line, "a second document; remove the --- above")
        if roots and not isinstance(roots[0], yaml.MappingNode):
            raise self._error(roots[0].start_mark.line, "expected lines of `key: value`")
        self._draft.data = self._value(roots[0], ()) if roots else {}
        return self._draft

    def _check_events(self) -> None:
        """Refuse what would parse into something other than the writer meant."""
        depth = 0
        anchors = set()
        for count, event in enumerate(yaml.parse(self._text, yaml.SafeLoader)):
            line = event.start_mark.line if event.start_mark else 0
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH or count > MAX_VALUES:
                raise self._error(line, "too many values, or nested too deeply")
            if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
                raise self._error(line, _QUOTE_IT.format("!"))
            if not isinstance(event, yaml.AliasEvent):
                anchors.add(getattr(event, "anchor", None))
            elif event.anchor not in anchors:
                raise self._error(line, "no such anchor; " + _QUOTE_IT.format("*"))

    def _value(self, node: yaml.Node, key: Key) -> Any:
        self._values += 1
        self._characters += len(node.value)
        if self._values > MAX_VALUES or self._characters > 4 * MAX_BYTES or len(key) > MAX_DEPTH:
            raise self._error(node.start_mark.line, "its aliases expand to too many values")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key)
        if isinstance(node, yaml.SequenceNode):
            return [self._item(item, (*key, i), item) for i, item in enumerate(node.value)]
        if _is_null(node):
            # Either would read as "not set", and so drop a restriction or a password.
            rest = self._text[node.start_mark.index : node.start_mark.index + 300]
            if lost := re.match(r" *(#(?=\S+:\S)|&)", rest):
                self._draft.complain(key, _QUOTE_IT.format(lost[1]))
            return None if node.value else BLANK
        return node.value if getattr(node, "style", None) else Bare(node.value)

    def _item(self, node: yaml.Node, key: Key, written: yaml.Node) -> Any:
        label = f"{self._path}, line {written.start_mark.line + 1}"
        self._draft.origins[key] = Origin(label, self._path.parent)
        return self._value(node, key)

    def _mapping(self, node: yaml.MappingNode, key: Key) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        first_lines: dict[str, int] = {}
        for name, item in node.value:
            line = name.start_mark.line
            if not isinstance(name, yaml.ScalarNode):
                raise self._error(line, _QUOTE_IT.format("{"))
            if name.value in first_lines:
                first = first_lines[name.value] + 1
                raise self._error(line, f"{shown(name.value)} is already set on line {first}")
            first_lines[name.value] = line
            if name.value == "<<":
                inherited = self._inherited(item, key)
            else:
                own[name.value] = self._item(item, (*key, name.value), name)
        return inherited | own

    def _inherited(self, node: yaml.Node, key: Key) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for base in node.value if isinstance(node, yaml.SequenceNode) else [node]:
            if not isinstance(base, yaml.MappingNode):
                raise self._error(node.start_mark.line, "<< takes the alias of a section")
            merged = self._value(base, (*key, "<<")) | merged
        return merged

    def _explain(self, error: yaml.MarkedYAMLError) -> Misconfigured:
        # The cause may lie where the parser stopped, or where the unfinished thing began.
        marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
        if "mapping values" in (error.problem or "") and (above := self._hint(marks[0].line - 1)):
            return above  # that line was taken for the start of a text that runs on to this one
        if "quoted scalar" in (error.context or ""):
            return self._error(
                marks[-1].line, "a quote is not closed, or a \\ needs 'single quotes' around it"
            )
        for mark in marks:
            if hint := self._hint(mark.line):
                return hint
            if (first := self._text[mark.index : mark.index + 1]) and first in "@!*&%`":
                return self._error(mark.line, _QUOTE_IT.format(first))
        if "flow" in (error.context or "") or "simple key" in (error.context or ""):
            return self._error(marks[-1].line, "a colon, comma or closing bracket is missing")
        return self._error(
            marks[0].line,
            "not valid YAML; check the indentation and the colons here and on the line above, "
            "and put quotes around text that has `: ` in it",
        )

    def _hint(self, line: int) -> Misconfigured | None:
        text = "".join(self._lines[line : line + 1])[:1000]
        for pattern, hint in _HINTS.items():
            if re.match(pattern, text):
                return self._error(line, hint)
        return None

    def _error(self, line: int, problem: str) -> Misconfigured:
        return Misconfigured(f"{self._path}, line {line + 1}: {problem}")


def _is_null(node: yaml.Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null"
