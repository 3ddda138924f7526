"""Turns chunks of a log into files of clean columns that an engine can load, on several cores when it pays."""

import io
import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tokentriage_admin.ledger.blocks import Block, Kept, pack
from tokentriage_admin.ledger.columns import CompanionColumns, id_hash, narrowing, to_columns
from tokentriage_admin.ledger.files import Chunk
from tokentriage_admin.ledger.lines import Companion, Decided, read_line

T = TypeVar("T")

SAMPLES = 20
# Below this many bytes, starting workers takes longer than they save.
PARALLEL_FROM = 32 * 2**20
WORKERS = min(os.cpu_count() or 1, 4)
# Chunks handed out ahead, so that workers have work while the engine stores what they have done.
_AHEAD = 32

_encode = msgspec.json.Encoder().encode


@dataclass
class Batch:
    """What one chunk held. Lines are counted from the chunk's start."""

    rows: int = 0
    newest: int = 0
    lines: int = 0
    skipped: int = 0
    samples: list[tuple[int, str]] = field(default_factory=list)
    rows_file: Path | None = None
    companions_file: Path | None = None
    blocks: list[Block] = field(default_factory=list)

    def entries(self, chunk: Chunk) -> Iterator[tuple[int, int, Decided | Companion]]:
        """Each record with its line's offset and its place on that line. Counts lines, rows and what is skipped."""
        if chunk.fault:
            self.lines = chunk.data.count(b"\n")
            if self.lines or not chunk.final:
                self._skip(0, chunk.fault)
            return
        position = chunk.start
        for ended in io.BytesIO(chunk.data):  # Several times as fast as split() on lines this long.
            line = ended.removesuffix(b"\n")
            for index, entry in enumerate(read_line(line) if line else ()):
                if isinstance(entry, str):
                    self._skip(self.lines, entry)
                    continue
                if isinstance(entry, Decided):
                    self.rows += 1
                    if entry.ts > self.newest:
                        self.newest = entry.ts
                yield position, index, entry
            position += len(ended)
            self.lines += len(line) < len(ended)

    def _skip(self, line: int, cause: str) -> None:
        self.skipped += 1
        if len(self.samples) < SAMPLES:
            self.samples.append((line, cause))

    def discard(self) -> None:
        for path in filter(None, (self.rows_file, self.companions_file)):
            path.unlink(missing_ok=True)


def write_records(records: Iterable[msgspec.Struct], folder: Path) -> Path | None:
    # Encoding each record as it comes lets the next reuse its memory, which keeps the work in the processor's cache.
    encoded = b"\n".join(map(_encode, records))
    if not encoded:
        return None
    descriptor, name = tempfile.mkstemp(dir=folder, suffix=".jsonl")
    with os.fdopen(descriptor, "wb") as file:
        file.write(encoded)
    return Path(name)


def to_batch(chunk: Chunk, source: int, folder: Path, only: tuple[str, ...] | None, packed: bool) -> Batch:
    """Records' JSON goes into blocks if `packed`, and otherwise into the files. With `only`, it is not kept."""
    batch, to_record = Batch(), narrowing(only)
    kept: list[Kept] = []
    companions = []

    def narrow_rows() -> Iterator[msgspec.Struct]:
        for offset, index, entry in batch.entries(chunk):
            if isinstance(entry, Decided):
                yield to_record(entry, source, offset + index)

    def rows() -> Iterator[msgspec.Struct]:
        for offset, index, entry in batch.entries(chunk):
            position = offset + index
            if isinstance(entry, Decided):
                columns = to_columns(entry, source, position)
                if packed:
                    kept.append((columns.id_hash, entry.ts, position, columns.req_id, entry.raw))
                else:
                    columns.raw = entry.raw
                yield columns
            elif packed:
                kept.append((~id_hash(entry.req_id), 0, position, *entry))
            else:
                companions.append(CompanionColumns(entry.req_id, id_hash(entry.req_id), source, position, entry.raw))

    batch.rows_file = write_records(rows() if only is None else narrow_rows(), folder)
    batch.companions_file = write_records(companions, folder)
    batch.blocks = list(pack(kept))
    return batch


def map_chunks(work: Callable[[Chunk], T], chunks: Iterable[Chunk], path: str, size: int) -> Iterator[tuple[Chunk, T]]:
    """Each chunk of the file at `path` with its result, in order. `size` is roughly how many bytes there are."""
    if size < PARALLEL_FROM or WORKERS == 1:
        yield from ((chunk, work(chunk)) for chunk in chunks)
        return
    from tokentriage_admin.ledger.workers import hand_over, start_pool  # Most reads are small, and need not load it.

    pending: deque[tuple[Chunk, Any]] = deque()
    with start_pool(WORKERS) as pool:
        for chunk in chunks:
            pending.append((chunk, hand_over(pool, work, chunk, path)))
            if len(pending) > _AHEAD:
                done, future = pending.popleft()
                yield done, future.result() or work(done)
        yield from ((chunk, future.result() or work(chunk)) for chunk, future in pending)
