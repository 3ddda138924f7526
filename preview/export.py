"""A saved preview's rows as CSV. Dollars have all twelve decimals, so that a column adds up to the headline."""

import csv
import io
import itertools
from collections.abc import Iterator

from preview.replay import Group
from preview.saving import Reopened
from tokentriage_admin.ledger.sql import Dialect, Sql, case
from tokentriage_admin.ledger.times import format_instant

_TEXT = {
    "logged_rule": "rule",
    "draft_rule": "new_rule",
    "logged_tier": "old_tier",
    "draft_tier": "new_tier",
    "logged_upstream": "upstream",
    "draft_upstream": "new_upstream",
    "logged_model": "old_model",
    "draft_model": "new_model",
    "team": "dim_team",
    "tenant": "dim_tenant",
    "feature": "dim_feature",
}
HEADER = ["req_id", "ts", "group", "changed", "logged_usd", "draft_usd", "delta_usd", "estimated", "demo", *_TEXT]
_FORMULA_STARTS = "=+-@\t\r\n＝＋－＠"


def _inert(dialect: Dialect, column: Sql) -> Sql:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    starts = dialect.among(f"left(ltrim({column}), 1)", list(_FORMULA_STARTS))
    return case([(starts, f"{dialect.quote(chr(39))} || {column}")], column)


def _usd(pico: int | None) -> str:
    if pico is None:
        return ""
    digits = str(abs(pico)).zfill(13)
    return f"{'-' if pico < 0 else ''}{digits[:-12]}.{digits[-12:]}"


def csv_parts(reopened: Reopened) -> Iterator[str]:
    """By the time of the first part, the query has fixed its rows."""
    relation = reopened.preview.replay(reopened.where).relation
    texts = [_inert(relation.dialect, column) for column in ("req_id", *_TEXT.values())]
    select = relation.select(["ts, row_group, changed, spend, delta, estimated, demo", *texts], "ORDER BY ts, req_id")
    groups, words = [group.name.lower() for group in Group], ("false", "true")
    batches = reopened.preview.ledger.engine.stream(select)
    first = next(batches, [])
    # The byte-order mark makes Excel read accents as UTF-8.
    yield "\ufeff" + ",".join(HEADER) + "\r\n"
    for records in itertools.chain([first], batches):
        part = io.StringIO()
        csv.writer(part).writerows(
            (
                req_id,
                format_instant(ts),
                groups[group],
                words[changed],
                _usd(spend),
                _usd(None if delta is None else spend + delta),
                _usd(delta),
                words[estimated],
                words[demo],
                *names,
            )
            for ts, group, changed, spend, delta, estimated, demo, req_id, *names in records
        )
        yield part.getvalue()
