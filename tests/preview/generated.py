"""Random drafts over the demo's traffic."""

import itertools

from tests.rows import PREVIEWS

TIERS = [*PREVIEWS["draft"]["tiers"], {"name": "unpriced", "upstream": "azure", "model": "unreleased"}]
SECTIONS = {"tiers": TIERS, "pools": {"weighed": {"mid": 2.5, "sonnet": 0, "cheap": 1}}}

_TESTS = [
    "request.has_tools",
    "request.prompt_bytes > 6000",
    "request.input_tokens <= 1500",
    "signal.difficulty < 0.4",
    "exists(trace.parent_id)",
    'trace.agent != "support"',
    'dims.feature in ["summaries", "extraction"]',
    'glob(request.model, "gpt-4*")',
    "budget.team.remaining_usd > 200",
]
_CANDIDATE_TESTS = [
    "candidate.healthy",
    "candidate.latency.p95_ms < 2600",
    "candidate.quality.lcb > 0.7",
    "candidate.rank != 1",
    'candidate.upstream == "openai"',
]


def random_policy(random):
    ids = (f"n{number}" for number in itertools.count())

    def tier():
        return random.choice(TIERS)["name"]

    def condition(tests, depth=2):
        if not depth or random.random() < 0.4:
            return random.choice(["", "", "not "]) + random.choice(tests)
        return "(" + random.choice([" and ", " or "]).join(condition(tests, depth - 1) for _ in range(2)) + ")"

    def rules(depth):
        modes = ["route"] * 6 + ["shadow"]
        return [
            {"id": next(ids), "when": condition(_TESTS), "mode": random.choice(modes), **action(depth)}
            for _ in range(random.randint(1, 4))
        ]

    def split(depth):
        arms = [{"id": next(ids), "weight": random.randint(1, 9), **action(depth)} for _ in range(2)]
        return {"split": {"arms": arms, "sticky": random.choice(["trace", "request"])}}

    def select(depth):
        ways = [{}, {"explore": 0.3}, {"selector": "weighted"}, {"selector": "cheapest_meeting", "min_quality": 0.7}]
        members = {"from": random.choice(["tiers", "weighed"]), "where": condition(_CANDIDATE_TESTS * 3 + _TESTS)}
        return {"select": members | random.choice(ways) | random.choice([{}, {"on_empty": action(depth)}])}

    def action(depth):
        if depth and random.random() < 0.6:
            return random.choice([split, select, select, lambda depth: {"rules": rules(depth)}])(depth - 1)
        stages = [{"id": next(ids), "to": tier()} for _ in range(random.randint(1, 3))]
        plain = [{"passthrough": True}, {"refuse": "no"}, {"to": {"upstream": "azure", "model": "gpt-4o"}}]
        return random.choice([{"to": tier()}, {"to": tier()}, {"cascade": {"stages": stages}}, random.choice(plain)])

    return {
        "default_tier": tier(),
        "seed": random.randint(0, 9),
        "on_no_candidate": random.choice(["default_tier", "fail_safe", "refuse"]),
        "rules": rules(2),
        "default": action(2),
    }
