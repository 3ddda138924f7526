"""What a move would come to on each model.

Each model's draft gets its own replay, the very one that its preview would run. Only the way of running them differs:
their columns are computed side by side, and only for the rows that the move can touch.
"""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from preview.replay.caches import sorting
from preview.replay.ranking.moves import Destination, Move
from preview.replay.ranking.variants import Variants
from preview.replay.result import Tally
from preview.replay.rows import Replay, Treatment
from tokentriage_admin.ledger.engines.engine import Engine, Record
from tokentriage_admin.ledger.ledger import Ledger
from tokentriage_admin.ledger.sql import TRUE, Name, Sql, Subset, col
from tokentriage_admin.ledger.times import Window
from tokentriage_admin.policy.evaluate.plan import Ending
from tokentriage_admin.pricing.catalog import Catalog

# The columns that are equal in the replays of two models of one kind.
_ALIKE = {col.target, col.same_last_call, col.same_models, col.same_calls, col.moved}
# The caches also turn on which rows are priced, and put the same rows together under another name.
_ALIKE_IF_SAME_ROWS_MOVE = {*_ALIKE, col.treatment, col.draft_cache}


@dataclass
class Outcome:
    to: Destination
    replay: Replay
    # Equal for models that the log's rows cannot tell apart, because no row is on any of them.
    kind: Hashable = None
    # Of the whole window, as the preview totals it.
    total: Tally = field(default_factory=Tally)
    # Which of the first query's groups of rows move to the model's prompt cache.
    moving: list[int] = field(default_factory=list)


class _Remembering:
    """An engine that answers each query once. Every replay asks the same few questions about the log as it is built."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._answers: dict[str, list[Record]] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def query(self, sql: Sql) -> list[Record]:
        text = self._engine.dialect.render(sql)
        if text not in self._answers:
            self._answers[text] = self._engine.query(sql)
        return self._answers[text]


def ranked(
    ledger: Ledger, catalog: Catalog, window: Window, move: Move, destinations: Sequence[Destination]
) -> list[Outcome]:
    """The largest saving first, and those with no delta last."""
    if not destinations:
        return []
    ledger = replace(ledger, engine=cast(Engine, _Remembering(ledger.engine)))

    def replay(to: Destination) -> Replay:
        return Replay(ledger, Subset(window), move.draft(to, catalog), catalog)

    # This draft routes every row that the move is for. All the drafts leave the other rows as they were logged.
    guide = replay(destinations[0]._replace(in_log=False))
    routed = guide.ends(Ending.ROUTE)
    in_reach = ledger.engine.dialect.some_rows(guide.caches.context)
    logged = {model for (model,) in ledger.engine.query(t"SELECT DISTINCT {col.model} FROM {in_reach}")}
    outcomes = [Outcome(to, replay(to), _kind(to, move, logged)) for to in destinations]
    others = Outcome(destinations[0], guide)
    _add_fixed_usage(ledger.engine, Variants(guide.relation, t"NOT {routed}"), [others])
    _add_fixed_usage(ledger.engine, Variants(guide.relation, routed), outcomes)
    if guide.caches.any_conversation:
        _add_cache_effects(ledger.engine, guide, routed, outcomes)
    for outcome in outcomes:
        outcome.total.absorb(others.total)
    return sorted(outcomes, key=lambda each: (each.total.delta.unpriced, each.total.delta_pico, each.to))


def _kind(to: Destination, move: Move, logged: set[str]) -> Hashable:
    # A gateway's rows spell a model without its provider, and its upstream as the provider.
    provider = move.providers.get(to.upstream, to.upstream)
    bare = to.model.removeprefix(f"{provider}/")
    return to if {to.model, bare} & logged else (to.upstream == provider, to.model == bare)


def _add_fixed_usage(engine: Engine, rows: Variants, outcomes: Sequence[Outcome]) -> None:
    """Tallies the rows with their logged cache reads."""
    keys: list[Name] = []
    sums: list[Sql] = []
    for number, outcome in enumerate(outcomes):
        own = rows.take(outcome.replay.relation, outcome.kind, _ALIKE)
        # One key for three columns, since grouping slows with every column.
        keys.append(
            rows.define(f"fate_{number}", t"{own(col.treatment)} * 4 + {own(col.changed)} * 2 + {own(col.moved)}")
        )
        sums.append(t"sum({own(col.fixed_delta)})")
    shared: list[Sql] = [col.estimated, t"count(*)", t"sum({rows.dialect.wide(col.spend)})"]
    groups = engine.query(rows.select([*shared, *keys, *sums], group_by=[col.estimated, *keys]))
    for group, (estimated, count, spend, *figures) in enumerate(groups):
        for outcome, fate, delta in zip(outcomes, figures, figures[len(outcomes) :], strict=False):
            treatment, changed, moved = Treatment(fate // 4), bool(fate & 2), bool(fate & 1)
            outcome.total.add(treatment, changed, count, spend or 0, delta or 0, estimated=estimated)
            if moved and treatment is Treatment.PRICED:
                outcome.moving.append(group)


def _add_cache_effects(engine: Engine, guide: Replay, routed: Sql, outcomes: Sequence[Outcome]) -> None:
    """Replays the caches of the conversations that have a routed row.

    Sorting them takes most of the time. Models of one kind share a sort if the same rows move to each.
    """
    relation, dialect = copy.copy(guide.relation), guide.relation.dialect
    shown, relation.shown = relation.shown, TRUE
    thread = dialect.hash(col.conversation)
    touched = dialect.in_query(thread, relation.select([thread], routed))
    rows = Variants(relation, t"{col.in_conversation} AND {touched}")
    sums, drafts, logged_caches = [], {}, set()
    moving = [outcome for outcome in outcomes if outcome.moving]
    for outcome in moving:
        own = rows.take(outcome.replay.relation, (outcome.kind, *outcome.moving), _ALIKE_IF_SAME_ROWS_MOVE)
        sums.append(t"sum({own(col.cache_effect)})")
        drafts[own(col.found_change)] = own(col.draft_cache)
        logged_caches.add(own(col.logged_cache))
    if moving:
        [logged] = logged_caches  # The logged model is one column, which all the replays share.
        rows.sorting = sorting(rows, TRUE, logged, drafts)
        [effects] = engine.query(rows.select(sums, shown))
        for outcome, effect in zip(moving, effects, strict=True):
            outcome.total.absorb(Tally(delta_pico=effect or 0, cache_pico=effect or 0))
