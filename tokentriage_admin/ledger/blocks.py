"""Records' JSON, compressed a few dozen at a time: few enough to unpack for one, enough to shrink to a tenth."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import zstandard

_PER_BLOCK = 64

# A key, a time, a position in its file, an id and the JSON. A row's key is its id's hash, and a companion's is ~hash.
Kept = tuple[int, int, int, str, str]

_decode = msgspec.msgpack.Decoder(list[Kept]).decode


class Block(NamedTuple):
    start: int
    records: int
    # A JSON object of each key's latest time.
    latest: str
    data: bytes


class Spoiled(Exception):
    """What was stored cannot be read back."""


def pack(records: list[Kept]) -> Iterator[Block]:
    compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
    for first in range(0, len(records), _PER_BLOCK):
        part = records[first : first + _PER_BLOCK]
        latest = msgspec.json.encode({record[0]: record[1] for record in sorted(part)}).decode()
        yield Block(part[0][2], len(part), latest, compress(msgspec.msgpack.encode(part)))


def unpack(data: bytes) -> list[Kept]:
    try:
        return _decode(zstandard.decompress(data))
    except zstandard.ZstdError as error:
        raise Spoiled("a block of rows fails its checksum") from error
