"""The rows behind a count on a saved preview's page.

Finding them takes a replay of the whole preview, so their order and the pages last read are remembered for a while.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, cast

from django.core.cache.backends.locmem import LocMemCache
from django.http import QueryDict

from preview.replay.result import Assumed, Tally
from preview.replay.rows import Treatment
from preview.saving import Reopened
from preview.views.row_filters import RowFilter, row_filters
from tokentriage_admin.errors import UserError
from tokentriage_admin.ledger.sql import Sql, all_of, among, case, col
from tokentriage_admin.pricing.money import Amount

PAGE_SIZE = 50
# The last page that can be opened; the CSV export has every row.
LAST_PAGE = 2_000
# How many rows are put in order at first, and how many have their figures worked out together.
_ORDERED_AT_FIRST, _BATCH = 100 * PAGE_SIZE, 10 * PAGE_SIZE
# What to sort by, least first. Rows with no delta come last.
_ORDERS: dict[str, Sql] = {
    "size": t"-abs({col.delta})",
    "delta": col.delta,
    "-delta": t"-{col.delta}",
    "time": col.ts,
    "-time": t"-{col.ts}",
}
# The largest entry, the order of 100,000 rows, takes under 2 MB.
_memory = LocMemCache(__name__, {"TIMEOUT": 900, "OPTIONS": {"MAX_ENTRIES": 48}})


class Replayed(NamedTuple):
    treatment: str
    changed: bool
    logged: Amount
    delta: Amount
    cache_effect: Amount
    assumed: list[Assumed]
    req_id: str
    ts: int
    group: str | None
    team: str | None
    old_tier: str
    new_tier: str
    old_model: str
    new_model: str
    rule: str


class _Found(NamedTuple):
    # Of all the preview's rows, and of those in the slice.
    whole: Tally
    tally: Tally
    # The time and id hash of the slice's first rows, in order.
    places: list[tuple[int, int]]


@dataclass(frozen=True)
class Slice:
    filters: list[RowFilter]
    whole: Tally
    tally: Tally
    rows: list[Replayed]
    page: int

    @property
    def first(self) -> int:
        return (self.page - 1) * PAGE_SIZE + 1

    @property
    def last(self) -> int:
        return self.first + len(self.rows) - 1


def slice_of(reopened: Reopened, query: QueryDict) -> Slice:
    sort = query.get("sort") or "size"
    try:
        filters, page = row_filters(query), min(max(int(query.get("page") or 1), 1), LAST_PAGE)
        order = _ORDERS[sort]
    except KeyError, ValueError:
        raise UserError("this link to a preview's rows is damaged") from None
    which = sort, [(name, query.getlist(name)) for each in filters for name in each.parameters]
    batch, offset = divmod((page - 1) * PAGE_SIZE, _BATCH)
    count = _ORDERED_AT_FIRST if page * PAGE_SIZE <= _ORDERED_AT_FIRST else LAST_PAGE * PAGE_SIZE
    found = _remembered(reopened, (which, count), lambda: _find(reopened, filters, order, count))
    places = found.places[batch * _BATCH :][:_BATCH]
    rows = _remembered(reopened, (which, "batch", batch), lambda: _describe(reopened, places)) if places else []
    return Slice(filters, found.whole, found.tally, rows[offset:][:PAGE_SIZE], page)


def total_today(reopened: Reopened) -> Tally:
    """What all the preview's rows add up to when they are worked out again."""
    return _remembered(reopened, "total", lambda: _find(reopened, [], col.ts, 1).whole)


def differences(reopened: Reopened, today: Tally | None) -> list[str]:
    """Each way in which the rows, as they are worked out today, are not those behind the saved figures."""
    then, found = reopened.saved.result, []
    if reopened.rows_changed:
        counts = f"{then.total.rows:,} then, {reopened.rows:,} now"
        found.append(f"The log's rows in this window have changed since the preview was saved ({counts}).")
    if reopened.catalog.stamp != then.stamp:
        stamps = f"{then.stamp} then, {reopened.catalog.stamp} now"
        found.append(f"The price catalog has changed since the preview was saved ({stamps}).")
    if today and _headline(today) != _headline(then.total):
        found.append(f"Today the rows come to {_headline(today)}; the saved figures are {_headline(then.total)}.")
    return found


def _headline(tally: Tally) -> str:
    return f"{tally.delta.text(signed=True)} on {tally.logged}, with {tally.changed:,} changed"


def _remembered[T](reopened: Reopened, what: object, make: Callable[[], T]) -> T:
    """Nothing is remembered from other rows or prices, or from an index that was being rebuilt."""

    def made() -> T:
        with reopened.ledger.whole():
            return make()

    state = reopened.saved.pk, reopened.rows, reopened.checksum, reopened.catalog.stamp, what
    return cast("T", _memory.get_or_set(hashlib.sha256(ascii(state).encode()).hexdigest(), made))


def _find(reopened: Reopened, filters: list[RowFilter], order: Sql, count: int) -> _Found:
    """One pass over all the preview's rows, so that each has the figure that it has in the preview's total."""
    replay = reopened.preview.replay(reopened.subset)
    relation = replay.relation
    wanted = relation.define("wanted", case([(all_of(each.test(replay) for each in filters), 1)], 0))
    sort_key: list[Sql] = [t"COALESCE({relation.dialect.cast(order, 'double')}, 1e300)", col.ts, col.id_hash]
    first = relation.dialect.least(count, sort_key, t"{wanted} = 1")
    keys, whole, tally = [wanted, col.treatment, col.changed], Tally(), Tally()
    places: list[tuple[float, int, int]] = []
    sums = [t"COALESCE(sum({relation.dialect.wide(pico)}), 0)" for pico in (col.spend, col.delta, col.cache_effect)]
    query = relation.select([*keys, first, t"count(*)", *sums], group_by=keys)
    for inside, treatment, changed, least, *amounts in reopened.ledger.engine.query(query):
        for each in (whole, tally) if inside else (whole,):
            each.add(Treatment(treatment), changed, *amounts)
        places += least or ()
    return _Found(whole, tally, [(ts, id_hash) for _, ts, id_hash in sorted(places)[:count]])


def _describe(reopened: Reopened, places: list[tuple[int, int]]) -> list[Replayed]:
    """The rows at these places, in the same order."""
    times, hashes = zip(*places, strict=True)
    subset = reopened.subset.where(
        all_of([among(col.id_hash, hashes), t"{col.ts} BETWEEN {min(times)} AND {max(times)}"])
    )
    figures = [col.id_hash, col.treatment, col.changed, col.spend, col.delta, col.cache_effect]
    labels = [col.served_group, col.dim_team, col.old_tier, col.new_tier, col.old_model, col.new_model, col.new_rule]
    relation, columns = reopened.preview.replay(subset).relation, [*figures, col.req_id, col.ts, *labels]
    records = reopened.ledger.engine.query(reopened.with_assumed(relation, subset, columns))
    rank, ranked = {place: number for number, place in enumerate(places)}, []
    for id_hash, treatment, changed, spend, delta, cache_effect, *rest, assumed in records:
        amounts = Amount(spend), Amount(delta), Amount(cache_effect)
        row = Replayed(Treatment(treatment).name.lower(), bool(changed), *amounts, reopened.assumed_in(assumed), *rest)
        if (row.ts, id_hash) in rank:
            ranked.append((rank[row.ts, id_hash], row.req_id, row))
    return [row for *_, row in sorted(ranked)]
