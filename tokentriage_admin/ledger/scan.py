"""Picks a few rows straight from the files, for commands that would wait too long for a whole index."""

import heapq
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from tokentriage_admin.errors import UserError
from tokentriage_admin.ledger.batches import Batch, map_chunks
from tokentriage_admin.ledger.files import Chunk, open_log, read_chunks
from tokentriage_admin.ledger.lines import MAX_LINE, Decided, read_line
from tokentriage_admin.ledger.search import search
from tokentriage_admin.ledger.sources import Moved, Progress, Source, Stamp
from tokentriage_admin.ledger.times import Window

OnProgress = Callable[[Progress], None]


class Place(NamedTuple):
    """Where a row stands. Of the rows with one id, the greatest place stands."""

    ts: int
    file: int
    offset: int
    nth: int


def find_row(files: list[Path], req_id: str, on_progress: OnProgress) -> Decided:
    if found := search(_sources(files), req_id):
        return found
    places, progress = _places(files, on_progress)
    if req_id in places:
        return next(_rows_at(files, {places[req_id]: req_id}))
    if not places:
        raise UserError(progress.why_empty)
    skipped = (
        f"; {progress.skipped} line(s) were skipped, the first at {progress.first_skip}" if progress.skipped else ""
    )
    raise UserError(f'no request "{req_id}" among the log\'s {len(places)} rows{skipped}')


def newest_rows(
    files: list[Path], window: Window, most: int, on_progress: OnProgress
) -> tuple[list[Decided], int, Progress]:
    """The window's newest rows, how many older ones it has, and what the files held."""
    places, progress = _places(files, on_progress)
    inside = [(place.ts, req_id) for req_id, place in places.items() if place.ts in window]
    kept = {places[req_id]: req_id for _, req_id in heapq.nlargest(most, inside)}
    return list(_rows_at(files, kept)), len(inside) - len(kept), progress


def _sources(files: list[Path]) -> list[Source]:
    return [Source(str(path), stamp=Stamp.of(path)) for path in files]


def _places(files: list[Path], on_progress: OnProgress) -> tuple[dict[str, Place], Progress]:
    progress = Progress(_sources(files), whole=True)
    places: dict[str, Place] = {}
    for index, source in enumerate(progress.sources):
        with source.open() as file:
            for chunk, (batch, stamps) in map_chunks(_stamps, read_chunks(file), source.path, source.stamp.size):
                source.advance(chunk, batch)
                source.bytes_read = min(source.offset, source.stamp.size)
                on_progress(progress)
                for req_id, ts, offset, nth in stamps:
                    if req_id not in places or ts >= places[req_id].ts:
                        places[req_id] = Place(ts, index, offset, nth)
    return places, progress


def _stamps(chunk: Chunk) -> tuple[Batch, list[tuple[str, int, int, int]]]:
    batch = Batch()
    stamps = [
        (entry.row.req_id, entry.ts, offset, nth)
        for offset, nth, entry in batch.entries(chunk)
        if isinstance(entry, Decided)
    ]
    return batch, stamps


def _rows_at(files: list[Path], ids: dict[Place, str]) -> Iterator[Decided]:
    in_file_order = sorted(ids, key=lambda place: place[1:])
    for index, places in itertools.groupby(in_file_order, lambda place: place.file):
        with open_log(files[index]) as file:
            for offset, on_line in itertools.groupby(places, lambda place: place.offset):
                file.seek(offset)
                entries = dict(enumerate(read_line(file.readline(3 * MAX_LINE).removesuffix(b"\n"))))
                for place in on_line:
                    entry = entries.get(place.nth)
                    if not isinstance(entry, Decided) or entry.row.req_id != ids[place]:
                        raise Moved(files[index])
                    yield entry
