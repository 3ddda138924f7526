"""What is wrong with a draft, and where; and the limits that a draft must keep to."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass

from tokentriage_admin.errors import UserError
from tokentriage_admin.terminal import printable

MAX_BYTES = 2**20
MAX_NODES = 100_000
MAX_EXPANDED_TEXT = 4 * 2**20
MAX_TIERS = 200
MAX_DEPLOYMENTS = 2_000
MAX_NAME = 200
MAX_DEPTH = 16
MAX_GLOB = 200
# One condition is not even parsed past this. It must stay high enough for every draft that was ever saved.
MAX_PARSED_COMPARISONS = 10_000

# How many of each a draft may have in all. The time to plan its query grows faster than they do, whatever the rows.
MOST_IN_A_DRAFT = {
    "rules": 2_000,
    "splits and cascades": 500,
    "arms and stages": 2_000,
    "selects": 100,
    "comparisons": 3_000,
    "comparisons of tags": 500,
    "globs": 500,
    "different signals, budgets and tags": 100,
    "items in the lists of conditions": 20_000,
}
# Every viewer can send a filter, and it is run on every row.
MOST_IN_A_FILTER = {"comparisons": 200, "globs": 20, "different signals, budgets and tags": 20}

Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Finding:
    message: str
    path: Path = ()
    line: int | None = None
    column: int | None = None
    # The column is printed only where the path does not already lead to the spot.
    pinpoint: bool = False

    @property
    def place(self) -> str:
        return "".join(f"[{part}]" if isinstance(part, int) else f".{part[:80]}" for part in self.path).lstrip(".")

    @property
    def pointer(self) -> str:
        """The path as an RFC 6901 JSON pointer."""
        return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in self.path)

    def __str__(self) -> str:
        column = f", column {self.column}" if self.pinpoint else ""
        line = f" (line {self.line}{column})" if self.line else ""
        return printable(f"{self.place or 'draft'}{line}: {self.message}")


def in_order(problems: Iterable[Finding]) -> list[Finding]:
    return sorted(dict.fromkeys(problems), key=lambda problem: (problem.line or 0, problem.column or 0))


class DraftError(UserError):
    def __init__(self, problems: Iterable[Finding], warnings: Iterable[Finding] = ()) -> None:
        self.problems = in_order(problems)
        self.warnings = in_order(warnings)
        super().__init__("\n".join(map(str, self.problems)))


def quoted(text: str) -> str:
    return f'"{text}"' if len(text) <= 80 else f'"{text[:80]}…"'


def suggestion(word: str, choices: Iterable[str]) -> str:
    by_lower = {choice.lower(): choice for choice in sorted(choices)}
    near = difflib.get_close_matches(word[:80].lower(), by_lower, n=1, cutoff=0.7)
    return f"; did you mean {quoted(by_lower[near[0]])}?" if near else ""
