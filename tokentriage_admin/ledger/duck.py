"""The embedded engine: an index in DuckDB that mirrors the log's files."""

import contextlib
import logging
import re
import shutil
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import msgspec

from tokentriage_admin.errors import Unavailable, UserError
from tokentriage_admin.ledger.columns import DEFAULTS, FORMAT, Columns, CompanionColumns
from tokentriage_admin.ledger.duck_dialect import DuckDialect
from tokentriage_admin.ledger.duck_places import Places
from tokentriage_admin.ledger.engine import TOO_LARGE, TOO_SLOW, Engine, Load, Record, column_types
from tokentriage_admin.ledger.sources import Progress
from tokentriage_admin.ledger.sql import Sql

logger = logging.getLogger(__name__)

MEMORY_LIMIT = "800MB"
# A checkpoint rewrites the last row group whole, and rows carry their JSON, so groups are kept small.
_ROW_GROUP = 16_384
_ESSENTIAL = frozenset({"req_id", "id_hash", "ts", "source", "position"})

_TYPES: dict[Any, str] = {
    str: "VARCHAR",
    int: "BIGINT",
    float: "DOUBLE",
    bool: "BOOLEAN",
    list[str]: "VARCHAR[]",
    list[int]: "BIGINT[]",
    dict[str, str]: "MAP(VARCHAR, VARCHAR)",
    dict[str, float]: "MAP(VARCHAR, DOUBLE)",
    dict[str, float | None]: "MAP(VARCHAR, DOUBLE)",
}
_TABLES = {
    table: {name: _TYPES[kind] for name, kind, _ in column_types(model)}
    for table, model in (("decisions", Columns), ("companions", CompanionColumns))
}
_STATE = f"store.state_{FORMAT}"
_VIEWS = """
    CREATE OR REPLACE VIEW ledger AS FROM store.decisions WHERE stands;
    CREATE OR REPLACE VIEW companions AS FROM store.companions"""
_BROKEN = (
    duckdb.IOException,
    duckdb.FatalException,
    duckdb.SerializationException,
    duckdb.ConnectionException,
    duckdb.TransactionException,
)


class DuckEngine(Engine):
    """In memory, or in `file`. Everything else that it writes goes into `scratch`, which it removes."""

    dialect = DuckDialect()

    def __init__(self, scratch: Path, file: Path | None = None) -> None:
        self.scratch, self._file = scratch, file
        self._tables = dict(_TABLES)
        self._noted: list[Sql] | None = None
        self._places = Places(self.query)
        self._failure: duckdb.Error | None = None
        self._connection: duckdb.DuckDBPyConnection | None = None
        shutil.rmtree(scratch, ignore_errors=True)
        with contextlib.suppress(Unavailable, OSError):  # The follower tries again, and reports it.
            self.mend()
            self._connect()

    def mend(self) -> bool:
        """Only closes a failed index. `progress` opens it, so that nobody takes a new, empty one for the old."""
        gone = self._file is not None and not self._file.exists()
        self.scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self._connection and not self._failure and not gone:
            return False
        self._disconnect()
        if gone or (self._failure and _is_damage(self._failure)):
            self._delete()
        self._failure = None
        return True

    def _connect(self) -> None:
        try:
            try:
                self._open()
            except duckdb.Error as error:
                if not _is_damage(error):
                    raise
                logger.warning("The index is damaged or of another format, and is being rebuilt.")
                self._delete()
                self._open()
        except duckdb.Error as error:
            raise Unavailable(f"the index cannot be opened: {error}") from error

    def _open(self) -> None:
        settings: dict[str, Any] = {
            "temp_directory": str(self.scratch / "spill"),
            "memory_limit": MEMORY_LIMIT,
            "preserve_insertion_order": False,
            # Merging part-filled row groups would write the whole index a second time. Empty ones are still freed.
            "max_vacuum_tasks": 0,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "storage_compatibility_version": "latest",
        }
        connection = duckdb.connect(config=settings)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(connection.close)
            if self._file:
                connection.execute(
                    f"ATTACH {self.dialect.quote(str(self._file))} AS store (ROW_GROUP_SIZE {_ROW_GROUP})"
                )
            else:  # Rows that are queried once and thrown away do not repay compression or checkpoints.
                connection.execute("ATTACH ':memory:' AS store (COMPRESS false); SET checkpoint_threshold = '1TB'")
            if not connection.execute("SELECT 1 FROM duckdb_tables() LIMIT 1").fetchall():
                connection.execute(_schema())
            connection.execute(f"FROM {_STATE}; {_VIEWS}")
            on_failure.pop_all()
        self._connection, self._places = connection, Places(self.query)

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _delete(self) -> None:
        for path in self._file.parent.glob(f"{self._file.name}*") if self._file else ():
            path.unlink()

    def close(self) -> None:
        self._disconnect()
        shutil.rmtree(self.scratch, ignore_errors=True)

    @contextlib.contextmanager
    def _cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        connection = self._connection
        if connection is None:
            raise Unavailable("the index is being reopened")
        try:
            with connection.cursor() as cursor:
                yield cursor
        except duckdb.InterruptException as error:
            raise UserError(TOO_SLOW) from error
        except duckdb.OutOfMemoryException as error:
            raise UserError(TOO_LARGE) from error
        except duckdb.Error as error:
            # A block that fails its checksum comes as the base class itself.
            if not isinstance(error, _BROKEN) and type(error) is not duckdb.Error:
                raise
            if connection is self._connection:
                self._failure = self._failure or error
            raise Unavailable(f"the index failed and is being recovered: {error}") from error

    def _execute(self, cursor: duckdb.DuckDBPyConnection, sql: Sql) -> duckdb.DuckDBPyConnection:
        if self.deadline is None:
            return cursor.execute(sql)
        timer = threading.Timer(self.deadline, cursor.interrupt)
        timer.daemon = True
        timer.start()
        try:
            return cursor.execute(sql)
        finally:
            timer.cancel()

    def narrow_to(self, work: Callable[[], object]) -> None:
        """Rehearses `work` on the empty index, and drops the columns that none of its queries named."""
        self._noted = []
        work()
        named, self._noted = _ESSENTIAL.union(re.findall(r"\w+", " ".join(self._noted))), None
        columns = self._tables["decisions"]
        self._tables["decisions"] = {name: kind for name, kind in columns.items() if name in named}
        self.narrowed = tuple(self._tables["decisions"])
        self.query(f"DROP TABLE store.decisions; {_decisions_table(self._tables['decisions'])}; {_VIEWS}")

    def query(self, sql: Sql) -> list[Record]:
        if self._noted is not None:
            self._noted.append(sql)
        with self._cursor() as cursor:
            return self._execute(cursor, sql).fetchall()

    def stream(self, sql: Sql) -> Iterator[list[Record]]:
        with self._cursor() as cursor:
            self._execute(cursor, sql)
            while records := cursor.fetchmany(4096):
                yield records

    def places_of(self, id_hash: int) -> list[Sql]:
        return self._places.tests(id_hash)

    def tidy(self, progress: Progress) -> None:
        with contextlib.suppress(UserError):  # Without its places, a row is still found by a scan.
            self._places.renew(progress)

    def progress(self) -> dict[str, Progress]:
        if self._connection is None:
            self._connect()
        stored = self.query(f"SELECT follower, progress FROM {_STATE}")
        return {name: msgspec.json.decode(state, type=Progress) for name, state in stored}

    def commit(self, follower: str, before: Progress, after: Progress, load: Load | None) -> None:
        order = [source.id for source in after.sources]
        dropped = [source.id for source in before.sources if source.id not in order]
        removals = [f"source IN ({', '.join(map(str, dropped))})"] if dropped else []
        loaded = f"source = {load.source} AND position >= {load.start}" if load else "FALSE"
        if load and load.replaces:
            removals.append(loaded)
        with self._cursor() as cursor:
            cursor.begin()
            removed = 0
            for table, removal in ((table, removal) for table in _TABLES for removal in removals):
                removed += cursor.execute(f"DELETE FROM store.{table} WHERE {removal}").fetchall()[0][0]
            for table, files in load.files().items() if load else ():
                if files:
                    cursor.execute(self._insert(table, files, after.updated))
            # While the index is not whole nothing is totalled, so ids are settled once, at the end.
            if after.whole and not before.whole:
                _settle(cursor, order, "TRUE")
            elif after.whole:
                if removed or order != [source.id for source in before.sources]:
                    _settle(cursor, order, "id_hash IN (SELECT id_hash FROM store.decisions WHERE NOT stands)")
                if load and load.files()["decisions"]:
                    _settle(cursor, order, f"id_hash IN (SELECT id_hash FROM store.decisions WHERE {loaded})")
            name, state = map(self.dialect.quote, (follower, msgspec.json.encode(after).decode()))
            cursor.execute(f"DELETE FROM {_STATE}; INSERT INTO {_STATE} VALUES ({name}, {state})")
            cursor.commit()

    def _insert(self, table: str, files: list[Path], arrived: int) -> Sql:
        columns = ", ".join(f"'{name}': '{kind}'" for name, kind in self._tables[table].items())
        zeros = {
            name: self.dialect.literal(DEFAULTS[name]) for name in self._tables[table] if DEFAULTS.get(name) is not None
        }
        filled = ", ".join(f'COALESCE("{name}", {zero}) AS "{name}"' for name, zero in zeros.items())
        return (
            f"INSERT INTO store.{table} BY NAME SELECT * REPLACE ({filled}), {arrived} AS arrived "
            f"FROM read_json({self.dialect.array(map(str, files))}, columns = {{{columns}}}, "
            f"format = 'newline_delimited', hive_partitioning = false, "
            f"maximum_object_size = {max(path.stat().st_size for path in files) + 1})"
        )


def _declared(columns: dict[str, str]) -> Sql:
    # Reading one row's compressed JSON means unpacking thousands of its neighbours'.
    return ", ".join(
        f'"{name}" {kind}' + " USING COMPRESSION uncompressed" * (name == "raw") for name, kind in columns.items()
    )


def _decisions_table(columns: dict[str, str]) -> Sql:
    return f"CREATE TABLE store.decisions ({_declared(columns)}, arrived BIGINT, stands BOOLEAN DEFAULT TRUE)"


def _schema() -> Sql:
    return f"""
        BEGIN;
        {_decisions_table(_TABLES["decisions"])};
        CREATE TABLE store.companions ({_declared(_TABLES["companions"])}, arrived BIGINT);
        CREATE TABLE {_STATE} (follower VARCHAR, progress VARCHAR);
        COMMIT"""


def _settle(cursor: duckdb.DuckDBPyConnection, order: list[int], suspects: Sql) -> None:
    """Of the rows with one id, let only the latest stand; on a tie, the one written last."""
    contested = cursor.execute(
        f"CREATE OR REPLACE TEMP TABLE contested AS SELECT id_hash FROM store.decisions WHERE {suspects} "
        "GROUP BY id_hash HAVING count(*) > 1 OR NOT bool_and(stands)"
    ).fetchall()[0][0]
    if contested:
        cursor.execute(f"""
            UPDATE store.decisions SET stands = NOT stands WHERE rowid IN (
                SELECT rowid FROM store.decisions WHERE id_hash IN (FROM contested)
                QUALIFY stands <> (1 = row_number() OVER (
                    PARTITION BY req_id ORDER BY ts DESC, list_position({order}, source) DESC, position DESC)))""")


def _is_damage(error: duckdb.Error) -> bool:
    """Anything but the failures that say nothing against the file itself."""
    passing = (
        "no space left",
        "quota",
        "too large",
        "could not set lock",
        "permission denied",
        "out of memory",
        "too many open",
    )
    return not any(sign in str(error).lower() for sign in passing)
