"""Keeps an engine's rows equal to what the log's files hold."""

import copy
import logging
import os
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from tokentriage_admin.errors import UserError
from tokentriage_admin.ledger.batches import PARALLEL_FROM, Batch, map_chunks, to_batch
from tokentriage_admin.ledger.engine import Engine, Load
from tokentriage_admin.ledger.files import discover, open_log, read_chunks
from tokentriage_admin.ledger.sources import Progress, Source, Stamp

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.25
RETRY_SECONDS = 2.0
_COMMIT_BYTES = 96 * 2**20
_GZIP_RATIO = 8


class _Moved(Exception):
    """A file was renamed or replaced under us; the next pass will find it."""


class Follower:
    def __init__(self, engine: Engine, logs: Sequence[Path], name: str = "", keep_raw: bool = True) -> None:
        self.engine, self.logs, self.name, self.keep_raw = engine, logs, name, keep_raw
        self.on_commit: Callable[[Progress], None] = lambda progress: None
        # What readers are told. Until a first pass has ended, the files may hold anything.
        self.progress = Progress()
        self.stopping = threading.Event()
        self._stored: Progress | None = None

    def run(self) -> None:
        """Follow until `stopping` is set. A failure is reported and tried again, since most of them clear."""
        while not self.stopping.is_set():
            try:
                self.sync()
            except Exception as error:
                self._report(error)
            self.stopping.wait(RETRY_SECONDS if self.progress.problems else POLL_SECONDS)

    def _report(self, error: Exception) -> None:
        problem = f"Indexing has stopped and will be tried again: {error}"
        if problem not in self.progress.problems:
            logger.warning("%s", problem, exc_info=not isinstance(error, OSError | UserError))
        self.progress = copy.copy(self.progress)
        self.progress.problems = [problem]

    def sync(self) -> None:
        """One pass over the files."""
        if self.engine.mend() or self._stored is None:
            self.progress = Progress()
            self._stored = self.engine.progress().get(self.name, Progress())
        while True:
            try:
                return self._pass(copy.deepcopy(self._stored))
            except (_Moved, FileNotFoundError):
                if not self.engine.scratch.is_dir():
                    raise

    def _pass(self, state: Progress) -> None:
        paths, missing = discover(self.logs)
        known = state.sources
        state.missing, state.problems = [str(log) for log in missing], []
        state.sources = _match(known, {path: Stamp.of(path.stat()) for path in paths}, state.problems)
        unread = [source for source in state.sources if not source.finished]
        backlog = sum(map(_backlog, unread))
        dropped = {source.id for source in known if source.rows} - {source.id for source in state.sources}
        if backlog >= PARALLEL_FROM or (dropped and backlog):
            state.whole = False
            self._commit(state)
        for source in unread:
            try:
                self._read(source, state)
            except PermissionError as error:
                state.problems.append(_unreadable(source.path, error))
        if not self.stopping.is_set():
            state.whole = not state.problems
            self._commit(state)

    def _read(self, source: Source, state: Progress) -> None:
        with open_log(Path(source.path)) as file:
            if os.fstat(file.fileno()).st_ino != source.stamp.inode:
                raise _Moved
            load = Load(source.id, source.offset, replaces=True)
            source.loose_rows, source.loose_skips = 0, []
            work = partial(to_batch, source=source.id, folder=self.engine.scratch, keep_raw=self.keep_raw)
            try:
                for chunk, batch in map_chunks(work, read_chunks(file, source.offset), _backlog(source)):
                    load.batches.append(batch)
                    source.advance(chunk, batch)
                    if chunk.final and source.offset - load.start >= _COMMIT_BYTES:
                        source.bytes_read = os.lseek(file.fileno(), 0, os.SEEK_CUR)
                        self._commit(state, load)
                        load = Load(source.id, source.offset)
                        if self.stopping.is_set():
                            return
                source.finished, source.bytes_read = True, source.stamp.size
                self._commit(state, load)
            finally:
                _discard(load.batches)

    def _commit(self, state: Progress, load: Load | None = None) -> None:
        if load or state != self._stored:
            state.updated = max(time.time_ns(), state.updated + 1)
            self._stored, before = None, self._stored  # After a failure, only the engine knows what it holds.
            self.engine.commit(self.name, before or Progress(), state, load)
            self._stored = copy.deepcopy(state)
            _discard(load.batches if load else [])
        # Stored progress may be whole while files that changed during a restart are still to be read.
        if load is None or self.progress.whole or not state.whole:
            self.progress = self._stored or state
        self.on_commit(state)


def _match(known: list[Source], stamps: dict[Path, Stamp], problems: list[str]) -> list[Source]:
    """A source for each file: the one whose bytes it starts with, or else a new one."""
    free = {source.id: source for source in known}
    by_inode = {source.stamp.inode: source for source in known}
    matched: dict[Path, Source] = {}

    def claim(path: Path, source: Source | None) -> None:
        if source is None or path in matched or source.id not in free:
            return
        try:
            if source.is_current(stamps[path]) or source.continues_in(path, stamps[path]):
                matched[path] = free.pop(source.id)
        except PermissionError:
            if source.stamp.inode == stamps[path].inode:  # Keep its rows until it can be read again.
                matched[path] = free.pop(source.id)
                stamps[path] = source.stamp
                problems.append(_unreadable(str(path), PermissionError("permission denied")))

    for path, stamp in stamps.items():
        claim(path, by_inode.get(stamp.inode))
    for path in stamps:
        for source in [source for source in free.values() if source.offset]:
            claim(path, source)
    sources = [matched.get(path) or Source(str(path)) for path in stamps]
    for source, (path, stamp) in zip(sources, stamps.items(), strict=True):
        source.finished = source.finished and source.is_current(stamp)
        source.path, source.stamp = str(path), stamp
    return sources


def _backlog(source: Source) -> int:
    size = source.stamp.size * (_GZIP_RATIO if source.path.endswith(".gz") else 1)
    return max(size - source.offset, 0)


def _unreadable(path: str, error: OSError) -> str:
    return f"{path} cannot be read: {error.strerror or error}"


def _discard(batches: list[Batch]) -> None:
    for batch in batches:
        batch.discard()
