"""A ledger in memory, for commands. Its private temporary folder is gone when they end."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tokentriage_admin.errors import UserError
from tokentriage_admin.ledger.batches import Batch
from tokentriage_admin.ledger.duck import DuckEngine
from tokentriage_admin.ledger.engine import Load
from tokentriage_admin.ledger.files import require_files
from tokentriage_admin.ledger.follower import Follower
from tokentriage_admin.ledger.group import GROUP, Group
from tokentriage_admin.ledger.ledger import Ledger
from tokentriage_admin.ledger.lines import Decided
from tokentriage_admin.ledger.scan import OnProgress, newest_rows
from tokentriage_admin.ledger.sources import Progress
from tokentriage_admin.ledger.times import Window


@dataclass
class MemoryLedger(Ledger):
    engine: DuckEngine
    read: Progress = field(default_factory=lambda: Progress(whole=True))
    # Rows of the window that a cap left out.
    dropped: int = 0

    def progress(self) -> Progress:
        return self.read

    def add(self, entries: Iterable[Decided]) -> None:
        """Rows whose ids are all different."""
        rows, batch = list(entries), Batch()
        groups = (Group.of(*rows[first : first + GROUP]) for first in range(0, len(rows), GROUP))
        batch.add_rows(groups, self.engine.scratch, self.engine.layout)
        self.engine.commit("", Progress(), Progress(), Load(0, 0, batches=[batch]))
        batch.discard()

    def read_logs(self, logs: Sequence[Path], window: Window, most: int | None, on_progress: OnProgress) -> None:
        files = require_files(logs)
        if most is None:
            follower = Follower(self.engine, logs)
            follower.on_commit = on_progress
            follower.sync()
            self.read = follower.progress
        else:
            entries, self.dropped, self.read = newest_rows(files, window, most, on_progress)
            self.add(entries)
        if self.read.problems or not self.read.rows:
            raise UserError(next(iter(self.read.problems), self.read.why_empty))


@contextlib.contextmanager
def memory_ledger() -> Iterator[MemoryLedger]:
    with (
        tempfile.TemporaryDirectory(prefix="tokentriage-") as folder,
        contextlib.closing(DuckEngine(Path(folder, "scratch"))) as engine,
    ):
        yield MemoryLedger(engine)
