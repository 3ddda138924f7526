"""What the pages, the API and the commands ask of stored rows."""

import time
from dataclasses import dataclass

from tokentriage_admin.errors import Unavailable
from tokentriage_admin.ledger.clickhouse_followers import combined
from tokentriage_admin.ledger.columns import id_hash
from tokentriage_admin.ledger.engine import Engine
from tokentriage_admin.ledger.follower import Follower
from tokentriage_admin.ledger.lines import Decided, stored_row
from tokentriage_admin.ledger.sources import Progress
from tokentriage_admin.ledger.sql import Relation, Sql


@dataclass
class Ledger:
    engine: Engine
    follower: Follower | None = None
    # Whether other processes' followers write to the same engine.
    shared: bool = False
    # The follower that another process runs on this one's behalf. Until it has reported, the index is not whole.
    awaited: str | None = None

    def progress(self) -> Progress:
        own = self.follower.progress if self.follower else Progress(whole=True)
        if not self.shared:
            return own
        stored = self.engine.progress()
        if self.follower:
            stored.pop(self.follower.name, None)
        elif self.awaited is not None:
            own = stored.pop(self.awaited, Progress())
        return combined(own, self.follower.name if self.follower else self.awaited or "", stored)

    def require_whole(self, patience: float = 1.0) -> Progress:
        """The progress, once the index holds all that the files do. Half an index gives no total."""
        deadline = time.monotonic() + patience
        while not (progress := self.progress()).whole:
            if progress.problems or time.monotonic() > deadline:
                building = f"the index is still being built ({progress.percent}% done); try again shortly"
                raise Unavailable(progress.problems[0] if progress.problems else building)
            time.sleep(0.05)
        return progress

    def relation(self, where: Sql = "TRUE") -> Relation:
        return Relation(self.engine.dialect, where)

    def has_id(self, req_id: str) -> Sql:
        return f"id_hash = {id_hash(req_id)} AND req_id = {self.engine.dialect.quote(req_id)}"

    def find(self, req_id: str) -> Decided | None:
        """The standing row. That there is none is only said of a whole index."""
        lookup = f"SELECT raw FROM ledger WHERE {self.has_id(req_id)}"
        was_whole = not self.shared and self.progress().whole
        found = self.engine.query(lookup)
        if not found and not was_whole:
            self.require_whole()
            found = self.engine.query(lookup)
        return max((stored_row(raw) for (raw,) in found), key=lambda entry: entry.ts, default=None)

    def companions(self, req_id: str, most: int = 200) -> list[str]:
        lookup = f"SELECT raw FROM companions WHERE {self.has_id(req_id)} ORDER BY position LIMIT {most}"
        return list(dict.fromkeys(raw for (raw,) in self.engine.query(lookup)))
