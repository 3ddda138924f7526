"""A draft's YAML as plain data in which every name stays as typed and knows its place.

Nothing here quotes the source in a message, since a draft is often a whole config with secrets in it.
"""

import json
import re
from typing import Any

import yaml

from tokentriage_admin.policy.problems import (
    MAX_BYTES,
    MAX_DEPTH,
    MAX_EXPANDED_TEXT,
    MAX_NODES,
    DraftError,
    Path,
    Problem,
    quoted,
)

# A level of actions takes up to three levels of YAML.
_MAX_YAML_DEPTH = 3 * MAX_DEPTH + 16
_NAME_KEYS = ("id", "name", "to", "default_tier", "upstream", "model", "from")
_TOO_LARGE = "it is larger than 1 MiB"
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"


class Text(str):
    path: Path
    node: yaml.ScalarNode


class Section(dict[Text, Any]):
    path: Path


def decode(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise DraftError([Problem(_TOO_LARGE)])
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DraftError([Problem("it is not UTF-8 text; save it as plain text in UTF-8", line=line)]) from None


class Document:
    def __init__(self, source: str, check_size: bool = True) -> None:
        self.source = source.removeprefix("\ufeff")
        self.problems: list[Problem] = []
        self._marks: dict[Path, Any] = {}
        if check_size and len(self.source.encode(errors="replace")) > MAX_BYTES:
            raise DraftError([Problem(_TOO_LARGE)])
        try:
            self._measure(check_size)
            self._root = yaml.compose(self.source, yaml.CSafeLoader)
        except yaml.MarkedYAMLError as error:
            raise DraftError([self._syntax_problem(error)]) from None
        except (yaml.YAMLError, UnicodeError):
            raise DraftError([Problem("it holds control characters; save it as plain text in UTF-8")]) from None

    def sections(self) -> dict[Text, yaml.Node]:
        """The top level, its values still unread."""
        if not isinstance(self._root, yaml.MappingNode):
            raise DraftError([Problem("a draft is YAML with the sections upstreams, tiers and policy", line=1)])
        return self._entries(self._root, ())

    def data(self, node: yaml.Node, path: Path) -> Any:
        if len(path) > _MAX_YAML_DEPTH:
            raise DraftError([self.problem(path[:4], _TOO_DEEP)])
        if isinstance(node, yaml.ScalarNode):
            self._marks[path] = node.start_mark
            is_null = node.tag.endswith(":null") and not (node.value and path[-1] in _NAME_KEYS)
            return None if is_null else _text(node, path)
        self._marks.setdefault(path, node.start_mark)
        if isinstance(node, yaml.SequenceNode):
            return [self.data(item, (*path, index)) for index, item in enumerate(node.value)]
        section = Section({key: self.data(value, key.path) for key, value in self._entries(node, path).items()})
        section.path = path
        return section

    def problem(self, path: Path, message: str) -> Problem:
        """A problem at a path, or at the nearest place above it that was written."""
        mark = next((self._marks[path[:end]] for end in range(len(path), 0, -1) if path[:end] in self._marks), None)
        return _at(mark, message, path)

    def problem_in(self, text: Text, offset: int, message: str) -> Problem:
        """A problem at a character of a value, however the value was quoted or folded."""
        index, end = text.node.start_mark.index, text.node.end_mark.index
        if text.node.style in ("|", ">"):
            index = self.source.find("\n", index, end)
        elif text.node.style:
            index += 1
        for char in "".join(text[: offset + 1].split()):
            found = self.source.find(char, index, end)
            index = found + 1 if found >= 0 else index
        line_start = self.source.rfind("\n", 0, index - 1) + 1
        return Problem(message, text.path, self.source.count("\n", 0, line_start) + 1, max(index - line_start, 1))

    def _entries(self, node: yaml.Node, path: Path, depth: int = 0) -> dict[Text, yaml.Node]:
        """A mapping's own entries, then those that its merge keys bring."""
        entries: dict[Text, yaml.Node] = {}
        merged: list[yaml.Node] = []
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                self.problems.append(_at(key.start_mark, "a key must be a name", path))
            elif key.tag.endswith(":merge"):
                merged += value.value if isinstance(value, yaml.SequenceNode) else [value]
            elif key.value in entries:
                self.problems.append(_at(key.start_mark, f"{quoted(key.value)} is written twice", (*path, key.value)))
            else:
                entries[_text(key, (*path, key.value))] = value
                self._marks.setdefault((*path, key.value), key.start_mark)
        for other in merged:
            if not isinstance(other, yaml.MappingNode) or depth > _MAX_YAML_DEPTH:
                raise DraftError([_at(other.start_mark, "<< takes a mapping, or a list of mappings", path)])
            for key, value in self._entries(other, path, depth + 1).items():
                entries.setdefault(key, value)
        return entries

    def _measure(self, check_size: bool) -> None:
        """Refuse from the event stream, before a deep or self-multiplying document is built."""
        nodes = text = documents = 0
        opened: list[tuple[str | None, int, int]] = []
        anchors: dict[str | None, tuple[int, int]] = {}
        for event in yaml.parse(self.source, yaml.CSafeLoader):
            if isinstance(event, yaml.ScalarEvent):
                nodes, text = nodes + 1, text + len(event.value)
                anchors[event.anchor] = (1, len(event.value))
            elif isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, nodes, text))
                nodes += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, nodes_before, text_before = opened.pop()
                anchors[anchor] = (nodes - nodes_before, text - text_before)
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise DraftError([_at(event.start_mark, "this alias names no anchor that is complete before it")])
                nodes, text = nodes + anchors[event.anchor][0], text + anchors[event.anchor][1]
            elif isinstance(event, yaml.DocumentStartEvent):
                documents += 1
            if documents > 1:
                raise DraftError([_at(event.start_mark, "a second YAML document starts here; a draft is only one")])
            if len(opened) > _MAX_YAML_DEPTH:
                raise DraftError([_at(event.start_mark, _TOO_DEEP)])
            if check_size and (nodes > MAX_NODES or text > MAX_EXPANDED_TEXT):
                excess = f"{MAX_NODES:,} nodes" if nodes > MAX_NODES else "4 MiB of text"
                raise DraftError([_at(event.start_mark, f"it has more than {excess} once aliases are expanded")])

    def _syntax_problem(self, error: yaml.MarkedYAMLError) -> Problem:
        mark = error.problem_mark
        line = self.source[mark.index - mark.column :].partition("\n")[0] if mark else ""
        cause = error.problem or "it cannot be read"
        if indent := re.match(r" *([\t\xa0])", line):
            cause = f"it is indented with {'a tab' if indent[1].isascii() else 'a no-break space'}; use spaces"
        elif re.search(r"\b(when|where): *[\"'!]", line):
            cause += "; a condition that starts with a quote or ! must itself be in quotes"
        elif error.context_mark and mark and error.context_mark.line != mark.line:
            cause += f" ({error.context} from line {error.context_mark.line + 1})"
        return _at(mark, f"this is not valid YAML: {cause}")


def _text(node: yaml.ScalarNode, path: Path) -> Text:
    text = Text(node.value)
    text.path, text.node = path, node
    return text


def _at(mark: Any, message: str, path: Path = ()) -> Problem:
    return Problem(message, path, mark.line + 1, mark.column + 1) if mark else Problem(message, path)
