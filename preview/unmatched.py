"""Why a draft's rule matched no row."""

from collections import Counter

from preview.replay import Replay
from preview.result import Unmatched
from tokentriage_admin.ledger.engine import Engine
from tokentriage_admin.ledger.sql import case
from tokentriage_admin.policy.plan import RuleList


def unmatched_rules(engine: Engine, replay: Replay, matched: Counter[tuple[str, ...]]) -> list[Unmatched]:
    """`matched` counts rows by the rules on their path. Rules nested in one that never matched go unsaid."""
    taken = {rule for path in matched for rule in path}
    lists = [node for nodes in replay.plan.levels() for node in nodes if isinstance(node, RuleList)]
    idle = [
        (node, rule)
        for node in lists
        if taken.issuperset(node.rules)
        for rule, _ in node.branches
        if rule.id not in taken
    ]
    if not idle:
        return []
    formulas, lacking = replay.context.formulas, [""]

    def code(name: str) -> int:
        lacking.append(name)
        return len(lacking) - 1

    # For each rule, over the rows that ended on a leaf: whether it ever holds, and an input that it always lacks.
    outputs = []
    for _, rule in idle:
        stop = formulas.stop(rule.when, code)
        holds = formulas.truth(rule.when) + (f" AND {stop} IS NULL" if stop else "")
        outputs += [f"sum({case([(holds, 1)], 0)})", f"min(COALESCE({stop}, 0))" if stop else "min(0)"]
    cells = engine.query(replay.relation.select(["leaf", *outputs], "GROUP BY leaf"))
    found = []
    for place, (node, rule) in enumerate(idle):
        depth, shadows, gaps = len(node.rules), Counter[str](), []
        for number, *values in cells:
            leaf = replay.plan.leaf(number)
            if leaf.rules[:depth] == node.rules:
                shadows[leaf.rules[depth] if len(leaf.rules) > depth else leaf.rule] += values[2 * place]
                gaps.append(values[2 * place + 1])
        found.append(Unmatched(rule.id, _why(+shadows, lacking[min(gaps, default=0)])))
    return found


def _why(shadows: Counter[str], lacking: str) -> str:
    if shadows:
        first, rows = shadows.most_common(1)[0]
        return f"shadowed by {first}, which took {rows:,} of the {shadows.total():,} rows that it would match"
    return f"no row recorded {lacking}" if lacking else "its condition was never true"
