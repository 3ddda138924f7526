"""Keeps an engine's rows equal to what the log's files hold."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from pathlib import Path

from msgspec.structs import replace

from tokentriage_admin.errors import UserError
from tokentriage_admin.ledger.reading import chunks
from tokentriage_admin.ledger.reading.batches import Batch, Part, to_batch
from tokentriage_admin.ledger.reading.files import Listing, Watcher, unreadable
from tokentriage_admin.ledger.reading.matching import Match, match
from tokentriage_admin.ledger.reading.sources import Gap, Moved, OnProgress, Progress, Source
from tokentriage_admin.ledger.reading.store import Change, Store

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.25
RETRY_SECONDS = 2.0
# Below this many bytes, starting workers takes longer than they save.
PARALLEL_FROM = 32 * 2**20
WORKERS = min(os.process_cpu_count() or 1, 4)
_ATTEMPTS = 5
_COMMIT_BYTES = 128 * 2**20
# Opening a file and keeping its progress take about as long as decoding this many bytes.
_FILE_BYTES = 2**13


class Follower:
    def __init__(self, engine: Store, logs: Sequence[Path], name: str = "") -> None:
        self.engine, self.logs, self.name = engine, logs, name
        self.on_commit: OnProgress = lambda progress: None
        # What readers are told. Until a first pass has ended, the files may hold anything.
        self.progress = Progress()
        self.stopping = threading.Event()
        self._watcher = Watcher(logs)
        self._stored: Progress | None = None
        # The listing that the engine's rows are known to equal.
        self._mirrored: Listing | None = None
        self._failing = False

    def run(self) -> None:
        """Follow until `stopping` is set. A failure is reported and tried again, since most of them clear."""
        while not self.stopping.is_set():
            used = time.thread_time()
            self.poll(routine=True)
            # Among very many files a pass is costly, and would starve the pages if the next began at once.
            rest = min(max(POLL_SECONDS, 4 * (time.thread_time() - used)), RETRY_SECONDS)
            self.stopping.wait(RETRY_SECONDS if self.progress.problems else rest)

    def poll(self, routine: bool = False) -> None:
        """One pass over the files, with any failure reported in `progress`."""
        try:
            self.sync(routine)
        except Exception as error:
            problem = f"Indexing has stopped and will be tried again: {error}"
            if not self._failing and not self.stopping.is_set():
                logger.warning("%s", problem, exc_info=not isinstance(error, OSError | UserError))
            self.progress, self._failing = replace(self.progress, whole=False, problems=[problem]), True
        else:
            self._failing = False

    def sync(self, routine: bool = False) -> None:
        """One pass over the files. A routine pass is soon followed by another, so it may leave some work to that."""
        if self.engine.mend():
            self._stored = None
        if self._stored is None:
            self.progress, self._mirrored = Progress(problems=self.progress.problems), None
            self._stored = self.engine.progress().get(self.name, Progress())
        for attempt in range(_ATTEMPTS - 1):
            with contextlib.suppress(Moved):
                return self._pass(self._stored, self._watcher.look(quickly=routine and not attempt), routine)
        self._pass(self._stored, self._watcher.look(), routine)

    def _pass(self, stored: Progress, listing: Listing, routine: bool) -> None:
        if listing is self._mirrored and not self._failing:
            return
        self._mirrored = None
        found = match(stored.sources, listing, routine)
        # Rows that seem to be gone may be in a rotation that was made after the folder was listed.
        if any(source.rows for source in found.dropped):
            suspected = {source.id for source in found.dropped}
            found = match(stored.sources, listing := self._watcher.look(), routine)
            found.unsettled |= any(source.id not in suspected for source in found.dropped)
            found.dropped = [source for source in found.dropped if source.id in suspected]
        draft = _Draft(stored, listing, found)
        unread = [source for source in draft.sources.values() if not source.finished and draft.is_listed(source)]
        unread.sort(key=attrgetter("order"))
        backlog = sum(source.backlog + _FILE_BYTES for source in unread)
        # Readers may go on totalling while rows come or go in one commit, but not while a file's contents are replaced.
        if backlog >= _COMMIT_BYTES or any(source.rows and source.path in listing.files for source in found.dropped):
            draft.whole = False
            self._commit(draft)
        try:
            self._read(unread, backlog, draft)
            if self.stopping.is_set():
                return
            if draft.change.batches and not draft.whole:
                self._commit(draft)
            draft.whole = True
            self._commit(draft)
        finally:
            draft.discard()
        self.progress = draft.change.before
        self._mirrored = None if found.unsettled or draft.failed else listing

    def _read(self, unread: list[Source], backlog: int, draft: _Draft) -> None:
        with contextlib.closing(self._decode(_jobs(_parts(unread, draft.failed)), backlog)) as decoded:
            for parts, batch in decoded:
                draft.add(parts, batch)
                if draft.size >= _COMMIT_BYTES:
                    draft.whole = False
                    self._commit(draft)
                if self.stopping.is_set():
                    return

    def _decode(self, jobs: Iterable[list[Part]], backlog: int) -> Generator[tuple[list[Part], Batch]]:
        work = partial(to_batch, folder=self.engine.scratch, layout=self.engine.layout)
        if backlog < PARALLEL_FROM or WORKERS == 1:
            return ((job, work(job)) for job in jobs)
        from tokentriage_admin.ledger.reading.workers import in_workers  # Most reads are small, and need not load it.

        return in_workers(work, jobs, WORKERS, discard=Batch.discard)

    def _commit(self, draft: _Draft) -> None:
        if change := draft.finish():
            if not change.after.whole:  # Readers must know before the rows change.
                self.progress = replace(self.progress, whole=False)
            self._stored = None  # After a failure, only the engine knows what it holds.
            self.engine.apply(self.name, change)
            self._stored = change.after
            draft.start_from(change.after)
            if not change.after.whole:
                self.progress = change.after
        self.on_commit(draft.change.before)


class _Draft:
    """The next commit, while it is being put together."""

    def __init__(self, stored: Progress, listing: Listing, found: Match) -> None:
        self.whole, self._listing, self._vanished = stored.whole, listing, found.gaps
        # The files that were listed and then could not be read.
        self.failed: list[Gap] = []
        self.sources = {source.id: source for source in stored.sources}
        self.change = Change(stored, stored)
        self.start_from(stored)
        for source in found.dropped:
            self.change.dropped.append(self.sources.pop(source.id).id)
        for source in found.changed:
            self.change.reordered |= self.sources.get(source.id, source).order != source.order
            self.sources[source.id] = self._written[source.id] = source

    def start_from(self, stored: Progress) -> None:
        self.discard()
        self.change, self.size = Change(stored, stored), 0
        self._written: dict[int, Source] = {}
        self._advanced: set[int] = set()

    def is_listed(self, source: Source) -> bool:
        return self._listing.files.get(source.path) == (source.stamp, source.order)

    def add(self, parts: list[Part], batch: Batch) -> None:
        self.change.batches.append(batch)
        self.size += sum(map(_weight, parts))
        for part, tally in zip(parts, batch.tallies, strict=True):
            source = self.sources[part.source.id]
            if source.id not in self._advanced and (source.bytes_read or source.offset):
                self.change.starts[source.id] = source.offset
            self._advanced.add(source.id)
            self.sources[source.id] = self._written[source.id] = source.after(part.chunk, tally, part.reached)

    def finish(self) -> Change | None:
        """None if there is nothing to store."""
        change, before = self.change, self.change.before
        gaps = {gap.path: gap for gap in (*self._listing.gaps.values(), *self._vanished.values(), *self.failed)}
        missing = [log for log in self._listing.missing if not any(map(partial(_is_within, log), self._vanished))]
        unread = sorted(gaps.values(), key=attrgetter("path"))
        after = replace(before, whole=self.whole, missing=missing, problems=[], unread=unread)
        if not (self._written or change.dropped or after != before):
            return None
        after.sources = sorted(self.sources.values(), key=attrgetter("order"))
        after.updated = max(time.time_ns(), before.updated + 1)
        after.whole_since = after.updated if after.whole and not before.whole else before.whole_since
        change.after, change.written = after, list(self._written.values())
        return change

    def discard(self) -> None:
        for batch in self.change.batches:
            batch.discard()


def _is_within(path: str, folder: str) -> bool:
    return Path(path).resolve().is_relative_to(Path(folder).resolve())


def _parts(sources: list[Source], failed: list[Gap]) -> Iterator[Part]:
    for source in sources:
        try:
            with source.open() as file:
                for chunk in chunks.read_chunks(file, source.offset, source.overlong):
                    on_disk = os.lseek(file.fileno(), 0, os.SEEK_CUR) if source.is_compressed else chunk.start
                    yield Part(source, chunk, on_disk)
        except OSError as error:
            failed.append(unreadable(source.path, error))


def _jobs(parts: Iterable[Part]) -> Iterator[list[Part]]:
    """Small files are decoded many at a time, since each batch costs the engine a file to load."""
    job, size = [], 0
    for part in parts:
        job.append(part)
        if (size := size + _weight(part)) >= chunks.CHUNK // 2:
            yield job
            job, size = [], 0
    if job:
        yield job


def _weight(part: Part) -> int:
    return part.chunk.size + (0 if part.chunk.final else _FILE_BYTES)
