"""The one interface behind which rows are stored and queried."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokentriage_admin.ledger.batches import Batch, Layout
from tokentriage_admin.ledger.sources import Progress
from tokentriage_admin.ledger.sql import Dialect, Sql

Record = tuple[Any, ...]

QUERY_SECONDS = 120.0
TOO_SLOW = "the query ran past its deadline; narrow the time window or simplify the draft"
TOO_LARGE = "the query needs more memory than it may have; narrow the time window or simplify the draft"


@dataclass
class Load:
    """Batches of one source, from `start` on."""

    source: int
    start: int
    # An unfinished last line may have left rows from `start` on, which these replace.
    replaces: bool = False
    batches: list[Batch] = field(default_factory=list)

    @property
    def rows_files(self) -> list[Path]:
        return [batch.rows_file for batch in self.batches if batch.rows_file]


class Engine(ABC):
    """Queries see the table `ledger`, which has the one standing row for each id.

    Beside the row's own columns, it has `arrived`: the time of the commit that brought the row.
    """

    dialect: Dialect
    # A private folder for batches on their way in.
    scratch: Path
    layout: Layout
    # How long a query may run; None for as long as it takes.
    deadline: float | None = None

    @abstractmethod
    def query(self, sql: Sql) -> list[Record]: ...

    @abstractmethod
    def stream(self, sql: Sql) -> Iterator[list[Record]]:
        """A large result, a part at a time."""

    @abstractmethod
    def row(self, req_id: str) -> str | None:
        """The standing row's JSON."""

    @abstractmethod
    def companions(self, req_id: str, most: int) -> list[str]:
        """The JSON of an id's first companions."""

    @abstractmethod
    def progress(self) -> dict[str, Progress]:
        """What each follower last committed, by its name."""

    @abstractmethod
    def commit(self, follower: str, before: Progress, after: Progress, load: Load | None) -> None:
        """Store rows and the progress that covers them, so that no failure loses or doubles a row."""

    @abstractmethod
    def mend(self) -> bool:
        """Recover from a failure, if there was one. True if stored progress must be read again."""

    @abstractmethod
    def close(self) -> None: ...
