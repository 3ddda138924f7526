"""Finds an id in DuckDB without reading every row's hash.

DuckDB's own indexes would stop it reclaiming the space of deleted rows. This is a table in memory of each row's hash
and time, sorted by hash, so that both it and the rows can be searched by their groups' least and greatest values.
"""

from collections.abc import Callable

from tokentriage_admin.ledger.engine import Record
from tokentriage_admin.ledger.sources import Progress
from tokentriage_admin.ledger.sql import Sql

# Fewer rows than this are scanned as quickly as they are looked up.
UNPLACED_ROWS = 2_000_000


class Places:
    def __init__(self, query: Callable[[Sql], list[Record]]) -> None:
        self._query = query
        self._placed: dict[int, int] = {}
        # The table has every row that arrived by then. Rows that have left since do no harm in it.
        self._through: int | None = None

    def renew(self, progress: Progress) -> None:
        """Sorts the rows again once enough have been added."""
        rows = {source.id: source.rows for source in progress.sources}
        if (
            progress.whole
            and sum(count - self._placed.get(source, 0) for source, count in rows.items()) >= UNPLACED_ROWS
        ):
            sorted_rows = "SELECT id_hash::UINTEGER AS id_hash, ts FROM store.decisions ORDER BY id_hash"
            self._query(f"CREATE OR REPLACE TABLE places AS {sorted_rows}")
            self._placed, self._through = rows, progress.updated

    def tests(self, id_hash: int) -> list[Sql]:
        through = self._through
        if through is None:
            return ["TRUE"]
        [(first, last)] = self._query(f"SELECT min(ts), max(ts) FROM places WHERE id_hash = {id_hash}")
        return [f"arrived > {through}", *([] if first is None else [f"ts BETWEEN {first} AND {last}"])]
