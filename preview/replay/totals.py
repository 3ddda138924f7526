"""The preview itself: one query over a replay, folded into a result."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from preview.replay.breakdowns import Breakdowns
from preview.replay.cells import EXAMPLES, KEYS, Cell
from preview.replay.duration import duration_of
from preview.replay.result import Assumed, Lack, Origin, Result, Rows, Stopped, Tally
from preview.replay.rows import Flag, Replay, Treatment
from tokentriage_admin.ledger.ledger import Ledger
from tokentriage_admin.ledger.reading.sources import Progress
from tokentriage_admin.ledger.sql import Sql, Subset, col
from tokentriage_admin.ledger.times import Window
from tokentriage_admin.policy.conditions.gaps import Gap
from tokentriage_admin.policy.conditions.syntax import Scalar
from tokentriage_admin.policy.draft.loading import Draft
from tokentriage_admin.policy.evaluate.assumptions import Assumption, read_assumptions
from tokentriage_admin.policy.evaluate.plan import Ending
from tokentriage_admin.policy.gateways.settling import settle
from tokentriage_admin.pricing.catalog import Catalog


@dataclass
class Preview:
    ledger: Ledger
    catalog: Catalog
    draft: Draft
    assume: Mapping[str, Scalar] = field(default_factory=dict)
    # Without this, every row keeps its logged cache reads.
    caches: bool = True
    # How many rows ended on each of the plan's leaves, by the rules matched on the way there.
    matched: Counter[tuple[str, ...]] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.catalog = self.catalog.as_of(self.catalog.instant)
        self._as_given = self.draft
        self.assumptions = read_assumptions(self.assume, self.draft)

    def replay(self, subset: Subset, without: Assumption | None = None) -> Replay:
        assumptions = [assumption for assumption in self.assumptions if assumption is not without]
        return Replay(self.ledger, subset, self.draft, self.catalog, assumptions, self.caches)

    def run(self, window: Window, broken_down: bool = False, subset: Subset | None = None) -> Result:
        """Replays the window's rows, or only a subset of them. Raises Stopped if most cannot be decided."""
        subset = subset or Subset(window)
        with self.ledger.whole() as progress:
            self.draft = settle(self._as_given, self.ledger, subset, self.catalog)
            result = Result(
                self.catalog.stamp, self.draft.contents.mode, Rows(window.since, window.until), _origin(progress)
            )
            result.replays_cache, result.changes, result.draft_notes = self.caches, self.draft.changes, self.draft.notes
            result.priced_at = self.catalog.instant
            result.warnings = [*map(str, self.draft.warnings), *result.origin.gaps]
            self._total(self.replay(subset), result, broken_down)
            result.rows.duration = duration_of(self.ledger, subset, result.rows, result.total.rows)
            replayed = replace(subset, arrived_by=result.rows.arrived)
            result.assumed = [Assumed(a.name, a.value, self._rows_filled(a, replayed)) for a in self.assumptions]
        if 2 * result.total.unavailable > result.total.rows:
            raise Stopped(result)
        return result

    def _total(self, replay: Replay, result: Result, broken_down: bool) -> None:
        cells = self._cells(replay, result if broken_down else None)
        by_rule: dict[str, Tally] = defaultdict(Tally)
        flagged: Counter[str] = Counter()
        lacks: Counter[tuple[int, int]] = Counter()
        self.matched.clear()
        keeping_cache = _moving_as_one(cells)
        for cell in cells:
            leaf, treatment, flags = replay.plan.leaf(cell.leaf), Treatment(cell.treatment), Flag(cell.flags)
            by_rule[leaf.rule].add(treatment, cell.changed, *cell.amounts, Flag.ESTIMATED in flags)
            self.matched[leaf.rules] += cell.rows
            if cell.logged_cache in keeping_cache:
                flags &= ~Flag.CACHE_AT_RISK
            else:
                result.cache_risk_pico += cell.cache_risk
            flagged.update({flag.key: cell.rows for flag in flags})
            for kind in (treatment, *flags) if cell.with_spend else ():
                result.add_spend(kind, cell.spend)
            result.drift_pico += cell.drift
            if treatment is Treatment.UNAVAILABLE:
                lacks[cell.leaf, cell.target] += cell.rows
            if treatment is Treatment.REFUSED and cell.changed:
                result.refused_pico += cell.spend
                result.refused_unpriced += cell.rows - cell.with_spend
        for tally in by_rule.values():
            result.total.absorb(tally)
        result.by_rule = dict(sorted(by_rule.items(), key=lambda item: (-item[1].rows, item[0])))
        result.flagged, result.lacks = dict(flagged), _lacks(replay, lacks)
        result.underpriced = _underpriced(replay, cells)
        if cells:
            rows = result.rows
            rows.first, rows.last = min(cell.first for cell in cells), max(cell.last for cell in cells)
            rows.arrived, rows.checksum = max(cell.arrived for cell in cells), sum(cell.checksum for cell in cells)
            oldest = heapq.nsmallest(EXAMPLES, (example for cell in cells for example in cell.oldest or ()))
            result.examples = [req_id for _, req_id in oldest]

    def _cells(self, replay: Replay, to_break_down: Result | None) -> list[Cell]:
        relation, query = replay.relation, self.ledger.engine.query
        if to_break_down is None:
            return [Cell(*record) for record in query(relation.select(Cell.outputs(relation.dialect), group_by=KEYS))]
        breakdowns = Breakdowns(relation)
        cells = [cell for cell in map(breakdowns.add, query(breakdowns.query)) if cell.leaf is not None]
        to_break_down.breakdowns = breakdowns.lines()
        return cells

    def _rows_filled(self, assumption: Assumption, subset: Subset) -> int:
        [(count,)] = self.ledger.engine.query(t"SELECT count(*) FROM ({self.filled(assumption, subset)})")
        return int(count)

    def filled(self, assumption: Assumption, subset: Subset) -> Sql:
        """A query for the ids of the rows that would be decided otherwise, or not at all, without an assumption."""

        def outcomes(replay: Replay) -> Sql:
            # A stop's number differs from one plan to another, so it goes by the input that it lacks.
            end = replay.by_leaf(
                col.leaf, lambda leaf: leaf.reason if leaf.ending is Ending.STOP else str(leaf.number), ""
            )
            outcome = replay.relation.dialect.hash(col.req_id, end, col.target)
            decided = t"NOT {col.pinned} AND NOT {col.unsupported}"
            return replay.relation.select([col.req_id, t"{outcome} AS outcome"], decided)

        without = t"SELECT outcome FROM ({outcomes(self.replay(subset, without=assumption))})"
        same = self.ledger.engine.dialect.in_query(t"outcome", without)
        return t"SELECT req_id FROM ({outcomes(self.replay(subset))}) WHERE NOT ({same})"


def _moving_as_one(cells: list[Cell]) -> set[int]:
    """The logged models all of whose prompts go to one model, which then has everything that they had cached."""
    destinations = defaultdict(set)
    for cell in cells:
        destinations[cell.logged_cache].add(cell.draft_cache)
    return {model for model, new_models in destinations.items() if len(new_models) == 1}


def _underpriced(replay: Replay, cells: list[Cell]) -> list[str]:
    """The tiers whose suspect price is in the dollars. One that no row moves to misleads nobody."""
    plan, used = replay.plan, set()
    for cell in cells:
        if cell.treatment == Treatment.PRICED and (cell.changed or cell.cache_effect):
            used |= {cell.target, *(plan.stages[stage].target for stage in plan.leaf(cell.leaf).stages)}
    targets = [plan.targets[number] for number in sorted(used)]
    suspect = [target for target in targets if replay.pricing.is_underpriced(target.listing)]
    return list(dict.fromkeys(f"{target.tier or target.group} ({target.model})".strip() for target in suspect))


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
        names = [each.assumption for each in gaps if each.assumable and each not in replay.context.assumed]
        lack.assumptions = list(dict.fromkeys(lack.assumptions + names))
    return [lacks[name] for name in sorted(lacks)]


def _origin(progress: Progress) -> Origin:
    return Origin(
        files=progress.file_names,
        more_files=progress.files - len(progress.file_names),
        records=progress.records,
        skipped=progress.skipped,
        first_skip=str(progress.first_skip or ""),
        through=progress.through,
        gaps=progress.warnings,
    )
