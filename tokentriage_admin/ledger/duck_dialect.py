"""SQL as DuckDB spells it."""

from typing import Literal

from tokentriage_admin.ledger.sql import Dialect, Sql


class DuckDialect(Dialect):
    def quote(self, text: str) -> Sql:
        quoted = "'" + text.encode(errors="replace").decode().replace("'", "''") + "'"
        return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else quoted

    def cast(self, value: Sql, to: Literal["int64", "int128", "double"]) -> Sql:
        return f"CAST({value} AS {to})"

    def divide(self, value: Sql, by: int) -> Sql:
        return f"(({value}) // {by})"

    def like(self, value: Sql, pattern: str) -> Sql:
        # Without ESCAPE, DuckDB can turn a pattern into a faster prefix or substring search.
        return f"{value} LIKE {self.quote(pattern)}" + (" ESCAPE '\\'" if "\\" in pattern else "")

    def sha256_52_bits(self, text: Sql) -> Sql:
        return f"CAST('0x' || left(sha256({text}), 13) AS BIGINT)"

    def has_key(self, mapping: Sql, key: Sql) -> Sql:
        return f"COALESCE(map_contains({mapping}, {key}), FALSE)"

    def integers(self, start: Sql, stop: Sql) -> Sql:
        return f"range({start}, {stop})"

    def transform(self, items: Sql, name: str, body: Sql) -> Sql:
        return f"list_transform({items}, lambda {name}: {body})"

    def filter(self, items: Sql, name: str, test: Sql) -> Sql:
        return f"list_filter({items}, lambda {name}: {test})"

    def position(self, items: Sql, item: Sql) -> Sql:
        return f"COALESCE(list_position({items}, {item}), 0)"

    def fold(self, how: Literal["min", "sum"], items: Sql) -> Sql:
        return f"list_{how}({items})"

    def running_sum(self, items: Sql) -> Sql:
        return f"list_transform({items}, lambda _item, _upto: list_sum({items}[1:_upto]))"

    def oldest_ids(self, count: int, where: Sql) -> Sql:
        return f"min(row(ts, req_id), {count}) FILTER (WHERE {where})"
