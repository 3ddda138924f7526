"""The time that a preview's rows stand for, by which its delta is scaled to 30 days."""

from preview.replay.result import Rows
from tokentriage_admin.ledger.ledger import Ledger
from tokentriage_admin.ledger.sql import ALL_ROWS, Subset, col
from tokentriage_admin.ledger.times import MINUTE, Window

# A spell with next to no requests may be a weekend if it is shorter than this.
_LONG_LULL = 3 * 24 * 60 * MINUTE


def duration_of(ledger: Ledger, subset: Subset, rows: Rows, count: int) -> int:
    """It is 0 if one end of that time is nearly empty, as when a single row is months older than all the others.

    The figure would then be far too small.
    """
    start, end = _reach(ledger, subset.window, rows)
    duration = end - start
    edge = max(duration // 10, _LONG_LULL)
    if duration <= edge:
        return duration
    for test in (t"{col.ts} < {start + edge}", t"{col.ts} > {end - edge}"):
        [(there,)] = ledger.engine.query(t"SELECT count(*) FROM {ledger.engine.dialect.some_rows(subset.where(test))}")
        if 10 * there < count * edge / duration:
            return 0
    return duration


def _reach(ledger: Ledger, window: Window, rows: Rows) -> tuple[int, int]:
    """A window counts as far as the log reaches on each side, so a quiet night in it is not left out."""
    first, last = rows.first, rows.last
    if window != Window():
        [(first, last)] = ledger.engine.query(
            t"SELECT COALESCE(min({col.ts}), 0), COALESCE(max({col.ts}), 0) "
            t"FROM {ledger.engine.dialect.some_rows(ALL_ROWS)}"
        )
    start = window.since if window.since is not None and first < window.since else rows.first
    return start, window.until if window.until is not None and last >= window.until else rows.last
