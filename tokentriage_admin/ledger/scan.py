"""Picks a few rows straight from the files, for commands that would wait too long for a whole index."""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from msgspec import Struct, msgpack

from tokentriage_admin.errors import UserError
from tokentriage_admin.ledger.batches import Batch, map_chunks
from tokentriage_admin.ledger.files import Chunk, open_log, read_chunks, unpacked_size
from tokentriage_admin.ledger.lines import MAX_LINE, Decided, read_line
from tokentriage_admin.ledger.search import search
from tokentriage_admin.ledger.skipping import bare_decoder
from tokentriage_admin.ledger.sources import Moved, Progress, Source, Stamp
from tokentriage_admin.ledger.times import Window

OnProgress = Callable[[Progress], None]


class Place(Struct, array_like=True, frozen=True, order=True, gc=False):
    """Where a row stands. Of the rows with one id, the greatest place stands."""

    ts: int
    file: int
    position: int
    # Where its line starts.
    offset: int


_decode_places = msgpack.Decoder(dict[str, Place]).decode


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
) -> tuple[Iterator[Decided], int, Progress]:
    """The window's newest rows, how many older ones it has, and what the files held."""
    places, progress = _places(files, on_progress)
    # A log is mostly in order of time, so read backwards few rows displace one of the newest so far.
    inside = [(place.ts, req_id) for req_id, place in reversed(places.items()) if place.ts in window]
    kept = {places[req_id]: req_id for _, req_id in heapq.nlargest(most, inside)}
    return _rows_at(files, kept), len(inside) - len(kept), progress


def _sources(files: list[Path]) -> list[Source]:
    return [Source(str(path), stamp=Stamp.of(path)) for path in files]


def _places(files: list[Path], on_progress: OnProgress) -> tuple[dict[str, Place], Progress]:
    progress = Progress(_sources(files), whole=True)
    places: dict[str, Place] = {}
    for index, source in enumerate(progress.sources):
        with source.open() as file:
            work = partial(_places_in, file=index)
            size = unpacked_size(files[index], source.stamp.size)
            for chunk, (batch, encoded) in map_chunks(work, read_chunks(file), source.path, size):
                source.advance(chunk, batch)
                source.bytes_read = min(source.offset, source.stamp.size)
                on_progress(progress)
                _keep_greatest(places, _decode_places(encoded).items())
    return places, progress


def _places_in(chunk: Chunk, file: int) -> tuple[Batch, bytes]:
    batch = Batch()
    found = (
        (req_id, Place(ts, file, position, chunk.start + chunk.data.rfind(b"\n", 0, position - chunk.start) + 1))
        for group in batch.groups(chunk, bare_decoder(), [])
        for req_id, ts, position in zip(group.ids, group.times, group.positions, strict=True)
    )
    return batch, msgpack.encode(_keep_greatest({}, found))  # Several times as fast as pickling them.


def _keep_greatest(places: dict[str, Place], more: Iterable[tuple[str, Place]]) -> dict[str, Place]:
    for req_id, place in more:
        if places.setdefault(req_id, place) < place:
            places[req_id] = place
    return places


def _rows_at(files: list[Path], ids: dict[Place, str]) -> Iterator[Decided]:
    in_file_order = sorted(ids, key=lambda place: (place.file, place.position))
    for index, places in itertools.groupby(in_file_order, lambda place: place.file):
        with open_log(files[index]) as file:
            for offset, on_line in itertools.groupby(places, lambda place: place.offset):
                file.seek(offset)
                entries = dict(enumerate(read_line(file.readline(3 * MAX_LINE).removesuffix(b"\n"))))
                for place in on_line:
                    entry = entries.get(place.position - offset)
                    if not isinstance(entry, Decided) or entry.row.req_id != ids[place]:
                        raise Moved(files[index])
                    yield entry
