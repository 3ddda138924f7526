"""The changed rows' delta by each dimension. Unchanged rows add nothing, so every breakdown adds up to the total."""

from collections import defaultdict
from typing import NamedTuple

from preview.replay import Group, Replay
from preview.result import Line, Tally
from tokentriage_admin.ledger.engine import Engine
from tokentriage_admin.ledger.sql import Sql
from tokentriage_admin.ledger.times import QUARTER_HOUR

MOST_LINES = 50
TIME = "quarter"


class Dimension(NamedTuple):
    label: str
    heading: str
    columns: tuple[Sql, ...]


DIMENSIONS = {
    "tier": Dimension("Tier", "Logged tier → draft tier", ("old_tier", "new_tier")),
    "rules": Dimension("Rule", "Logged rule → draft rule", ("rule", "new_rule")),
    "model": Dimension("Model", "Logged model → draft model", ("old_model", "new_model")),
    "team": Dimension("Team", "Team", ("COALESCE(dim_team, '')",)),
    "tenant": Dimension("Tenant", "Tenant", ("COALESCE(dim_tenant, '')",)),
    "feature": Dimension("Feature", "Feature", ("COALESCE(dim_feature, '')",)),
}


def break_down(engine: Engine, replay: Replay) -> dict[str, list[Line]]:
    relation = replay.relation
    wanted = {name: dimension.columns for name, dimension in DIMENSIONS.items()}
    wanted[TIME] = (relation.dialect.divide("ts", QUARTER_HOUR),)
    keys = {name: [relation.define(f"by_{name}_{n}", sql) for n, sql in enumerate(wanted[name])] for name in wanted}
    columns = [column for each in keys.values() for column in each]
    which = " + ".join(f"{place} * (1 - GROUPING({each[0]}))" for place, each in enumerate(keys.values()))
    sets = ", ".join(f"(row_group, {', '.join(each)})" for each in keys.values())
    outputs = [which, "row_group", "count(*)", f"sum({relation.dialect.wide('spend')})", "sum(delta)", *columns]
    names = list(keys)
    tallies: dict[str, dict[tuple[str, ...], Tally]] = {name: defaultdict(Tally) for name in names}
    for place, group, rows, spend, delta, *values in engine.query(
        relation.select(outputs, f"WHERE changed = 1 GROUP BY GROUPING SETS ({sets})")
    ):
        key = tuple(str(values[columns.index(column)]) for column in keys[names[place]])
        tallies[names[place]][key].add(Group(group), True, rows, spend or 0, delta or 0)
    return {name: _lines(by_key, None if name == TIME else MOST_LINES) for name, by_key in tallies.items()}


def _lines(tallies: dict[tuple[str, ...], Tally], most: int | None) -> list[Line]:
    ranked = sorted(tallies.items(), key=lambda item: (-abs(item[1].delta_pico), -item[1].rows, item[0]))
    lines, rest = [Line(list(key), tally) for key, tally in ranked[:most]], Tally()
    for _, tally in ranked[len(lines) :]:
        rest.absorb(tally)
    return [*lines, Line(None, rest)] if rest.rows else lines
