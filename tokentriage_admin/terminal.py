"""Makes text from a log or a draft safe to print."""

import json
import re


def printable(text: str) -> str:
    """Escape what could move a cursor, start a line or reorder what is shown."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def printable_json(text: str) -> str:
    """The same JSON, with the control characters that JSON allows in a string escaped too."""
    return re.sub(r"[^\n -~]", lambda match: _json_char(match[0]), text)


def _json_char(char: str) -> str:
    if char.isprintable():
        return char
    return " " if char in "\r\t" else json.dumps(char)[1:-1].replace("\x7f", r"\u007f")
