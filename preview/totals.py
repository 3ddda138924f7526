"""The preview itself: one query over a replay, folded into a result."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from preview.breakdowns import Breakdowns
from preview.replay import Flag, Group, Replay
from preview.result import Assumed, Lack, Origin, Result, Rows, Stopped, Tally
from tokentriage_admin.ledger.engine import Record
from tokentriage_admin.ledger.ledger import Ledger
from tokentriage_admin.ledger.sources import Progress
from tokentriage_admin.ledger.sql import Sql, case
from tokentriage_admin.ledger.times import Window
from tokentriage_admin.policy.assumptions import Assumption, Gap, read_assumptions
from tokentriage_admin.policy.draft import Draft
from tokentriage_admin.policy.syntax import Scalar
from tokentriage_admin.pricing.catalog import Catalog

EXAMPLES = 3

_LACKING_FOR = case([(f"row_group = {Group.UNAVAILABLE}", "target")], 0)


@dataclass
class Preview:
    ledger: Ledger
    catalog: Catalog
    draft: Draft
    assume: Mapping[str, Scalar] = field(default_factory=dict)
    # How many rows ended on each of the plan's leaves, by the rules matched on the way there.
    matched: Counter[tuple[str, ...]] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self._assumptions = read_assumptions(self.assume, self.draft)

    def replay(self, where: Sql, without: Assumption | None = None) -> Replay:
        assumptions = [assumption for assumption in self._assumptions if assumption is not without]
        return Replay(self.ledger, where, self.draft, self.catalog, assumptions)

    def run(self, window: Window, broken_down: bool = False) -> Result:
        """Raises Stopped if most rows cannot be decided."""
        with self.ledger.whole() as progress:
            result = Result(
                self.catalog.stamp, self.draft.config.mode, Rows(window.since, window.until), _origin(progress)
            )
            result.warnings = [*map(str, self.draft.warnings), *result.origin.gaps]
            self._total(self.replay(window.sql), result, broken_down)
            result.assumed = [Assumed(a.name, a.value, self._rows_filled(a, result.rows)) for a in self._assumptions]
        if 2 * result.total.unavailable > result.total.rows:
            raise Stopped(result)
        return result

    def _total(self, replay: Replay, result: Result, broken_down: bool) -> None:
        keys = ["leaf", "row_group", "changed", "flags", replay.relation.define("lacking_for", _LACKING_FOR)]
        dialect = replay.relation.dialect
        sums = ["count(*)", "count(spend)", f"sum({dialect.wide('spend')})", "sum(delta)", "sum(drift)"]
        extent = [
            "min(ts)",
            "max(ts)",
            "max(arrived)",
            "sum(checksum)",
            dialect.least(EXAMPLES, "ts, req_id", "changed = 1"),
        ]
        cells = self._cells(replay, keys, sums + extent, result if broken_down else None)
        by_rule: dict[str, Tally] = defaultdict(Tally)
        flagged: Counter[str] = Counter()
        lacks: Counter[tuple[int, int]] = Counter()
        self.matched.clear()
        for number, group, changed, flags, lacking_for, rows, with_spend, spend, delta, drift, *_ in cells:
            leaf = replay.plan.leaf(number)
            by_rule[leaf.rule].add(Group(group), changed, rows, spend or 0, delta or 0, Flag.ESTIMATED in Flag(flags))
            self.matched[leaf.rules] += rows
            flagged.update({flag.key: rows for flag in Flag(flags)})
            result.drift_pico += drift or 0
            if group == Group.UNAVAILABLE:
                lacks[number, lacking_for] += rows
            if group == Group.REFUSED and changed:
                result.refused_pico += spend or 0
                result.refused_unpriced += rows - with_spend
        for tally in by_rule.values():
            result.total.absorb(tally)
        result.by_rule = dict(sorted(by_rule.items(), key=lambda item: (-item[1].rows, item[0])))
        result.flagged, result.lacks = dict(flagged), _lacks(replay, lacks)
        if cells:
            firsts, lasts, arrivals, checksums, oldest = list(zip(*cells, strict=True))[-len(extent) :]
            rows = result.rows
            rows.first, rows.last, rows.arrived, rows.checksum = min(firsts), max(lasts), max(arrivals), sum(checksums)
            result.examples = [
                req_id for _, req_id in heapq.nsmallest(EXAMPLES, (p for ps in oldest for p in ps or ()))
            ]

    def _cells(self, replay: Replay, keys: list[Sql], figures: list[Sql], to_break_down: Result | None) -> list[Record]:
        relation, query = replay.relation, self.ledger.engine.query
        if to_break_down is None:
            return query(relation.select(keys + figures, f"GROUP BY {', '.join(keys)}"))
        breakdowns, width = Breakdowns(relation), len(keys + figures)
        sets = ", ".join(f"({', '.join(columns)})" for columns in (keys, *breakdowns.sets))
        cells = query(relation.select(keys + figures + breakdowns.columns, f"GROUP BY GROUPING SETS ({sets})"))
        for cell in cells:
            _, group, _, _, _, rows, _, spend, delta, *_ = cell
            breakdowns.add(cell[width:], Group(group), rows, spend or 0, delta or 0)
        to_break_down.breakdowns = breakdowns.lines()
        return [cell[:width] for cell in cells if cell[0] is not None]

    def _rows_filled(self, assumption: Assumption, rows: Rows) -> int:
        """The rows that would stop at one of its gaps without it."""
        replay = self.replay(rows.pinned, without=assumption)
        replay.relation.define("lacking_for", _LACKING_FOR)
        stops = replay.relation.select(
            ["leaf, row_group, lacking_for, count(*)"], "GROUP BY leaf, row_group, lacking_for"
        )
        return sum(
            count
            for leaf, group, target, count in self.ledger.engine.query(stops)
            if group == Group.UNAVAILABLE and _gap(replay, leaf, target) in assumption.gaps
        )


def _gap(replay: Replay, leaf: int, target: int) -> Gap:
    lacking = replay.plan.leaf(leaf).reason
    return Gap(lacking, replay.plan.targets[target].tier if lacking.startswith("candidate.") else None)


def _lacks(replay: Replay, stops: Counter[tuple[int, int]]) -> list[Lack]:
    plan = replay.plan
    lacks: dict[str, Lack] = {}
    for (leaf, target), rows in sorted(stops.items()):
        gap = _gap(replay, leaf, target)
        # A row that lacks a fact for one candidate will most likely lack it for those after it too.
        pool = [plan.candidates[number].target for number in plan.leaf(leaf).pool]
        gaps = [_gap(replay, leaf, later) for later in pool[pool.index(target) :]] if gap.tier else [gap]
        lack = lacks.setdefault(gap.input, Lack(gap.input, 0, []))
        lack.rows += rows
        names = [each.assumption for each in gaps if each not in replay.context.assumed]
        lack.assumptions = list(dict.fromkeys(lack.assumptions + names))
    return [lacks[name] for name in sorted(lacks)]


def _origin(progress: Progress) -> Origin:
    return Origin(
        files=[source.name for source in progress.sources],
        skipped=progress.skipped,
        first_skip=str(progress.first_skip or ""),
        through=progress.through,
        gaps=[
            *progress.problems,
            *(f"there is no log at {Path(log).name}, so no rows of it are counted" for log in progress.missing),
        ],
    )
