"""Why a draft's rule matched no row."""

from collections import Counter, defaultdict

from preview.replay.result import Unmatched
from preview.replay.rows import Replay
from preview.replay.totals import Preview
from tokentriage_admin.ledger.engines.engine import Engine
from tokentriage_admin.ledger.sql import TRUE, Sql, Subset, any_of, case, col
from tokentriage_admin.policy.conditions import syntax
from tokentriage_admin.policy.draft.schema import Rule
from tokentriage_admin.policy.evaluate.plan import Plan, RuleList


def unmatched_rules(preview: Preview, subset: Subset) -> list[Unmatched]:
    """For a preview that has been run. Rules nested in one that never matched go unsaid."""
    if preview.draft.has_groups:
        return []  # Its rules were written by the translation, not by the user.
    taken = {rule for path in preview.matched for rule in path}
    lists = [
        node for nodes in Plan(preview.draft, preview.catalog).levels() for node in nodes if isinstance(node, RuleList)
    ]
    reached = [node for node in lists if taken.issuperset(node.rules)]
    idle = [(node.rules, rule) for node in reached for rule, _ in node.branches if rule.id not in taken]
    if not idle:
        return []
    replay = preview.replay(subset)
    formulas = replay.context.formulas
    holds = {rule.id: formulas.truth(rule.when) for _, rule in idle}
    gaps = {name: formulas.value_of(name).gap for _, rule in idle for name in _inputs(rule)}
    recorded = {name: t"NOT {gap}" for name, gap in gaps.items() if gap}
    engine, found = preview.ledger.engine, []
    # Deciding rows is the slow part, so they are first counted without that. Only a rule that would match some of them
    # can be shadowed, and only a nested rule is reached by fewer than all of them.
    tests = [*holds.values(), *recorded.values()]
    [record] = engine.query(replay.relation.select(_counts(tests)))
    everywhere = Counter(dict(zip(tests, record, strict=True)))
    possible = [test for test in holds.values() if everywhere[test]]
    matching = _count_by_path(engine, replay, possible, any_of(possible))
    is_nested = any(parents for parents, _ in idle)
    recording = _count_by_path(engine, replay, [*recorded.values()], TRUE) if is_nested else {(): everywhere}
    for parents, rule in idle:
        depth, shadows = len(parents), Counter[str]()
        for path, rows in matching.items():
            if path[:depth] == parents and path[depth] != rule.id:
                shadows[path[depth]] += rows[holds[rule.id]]
        here = [rows for path, rows in recording.items() if path[:depth] == parents]
        lacking = [name for name in _inputs(rule) if name in recorded and not any(r[recorded[name]] for r in here)]
        found.append(Unmatched(rule.id, _why(+shadows, lacking)))
    return found


def _inputs(rule: Rule) -> list[str]:
    names = [name for test, _ in syntax.tests(rule.when) for name in test.names] if rule.when else []
    return [name for name in dict.fromkeys(names) if not name.startswith("params.")]


def _counts(tests: list[Sql]) -> list[Sql]:
    return [t"count({case([(test, 1)])})" for test in tests]


def _count_by_path(engine: Engine, replay: Replay, tests: list[Sql], where: Sql) -> dict[tuple[str, ...], Counter[Sql]]:
    """How many rows pass each test, by the rules that they matched and then the rule that they are counted under."""
    counts: dict[tuple[str, ...], Counter[Sql]] = defaultdict(Counter)
    records = engine.query(replay.relation.select([col.leaf, *_counts(tests)], where, [col.leaf])) if tests else []
    for number, *rows in records:
        leaf = replay.plan.leaf(number)
        counts[*leaf.rules, leaf.rule].update(dict(zip(tests, rows, strict=True)))
    return counts


def _why(shadows: Counter[str], lacking: list[str]) -> str:
    if shadows:
        first, rows = shadows.most_common(1)[0]
        return f"shadowed by {first}, which took {rows:,} of the {shadows.total():,} rows that it would match"
    return f"no row recorded {lacking[0]}" if lacking else "its condition was never true"
