"""Actions, selectors and draws."""

import hashlib

import pytest

from tests.preview.previews import column, outcomes, preview_of
from tests.rows import rows

TRACES = [f"trace-é{number}" for number in range(40)]
POOLS = {"three": ["frontier", "cheap", "mid"], "weighed": {"cheap": 1, "frontier": 0, "mid": 3}}


def draw(seed, identity, key):
    return int(hashlib.sha256(f"{seed}|{identity}|{key}".encode()).hexdigest()[:13], 16) / 2**52


def split(**members):
    arms = [{"id": tier, "weight": weight, "to": tier} for tier, weight in (("sonnet", 0), ("cheap", 1), ("mid", 3))]
    return {"split": {"arms": arms, **members}}


def quarter(value):
    return "cheap" if value < 0.25 else "mid"


def facts(name, **by_tier):
    scores = [{"tier": tier, "facts": {f"candidate.{name}": value}} for tier, value in by_tier.items()]
    return {"decision": {"explain": {"trace": [{"node": "select[tiers]", "scores": scores}]}}}


def select(ledger, assume=None, sections=None, **members):
    return outcomes(preview_of(ledger, {"default": {"select": members}}, assume, pools=POOLS, **sections or {}))


@pytest.fixture(scope="module")
def traced(module_ledger_of):
    return module_ledger_of(rows(*({"trace": {"trace_id": trace}} for trace in TRACES)))


@pytest.fixture(scope="module")
def one(module_ledger_of):
    return module_ledger_of(rows({"request": {"model": "gpt-4.1-mini"}}))


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"to": "cheap"}, ("a", "cheap", "openai", "gpt-4o-mini")),
        ({"to": {"upstream": "azure", "model": "gpt-4o"}}, ("a", "", "azure", "gpt-4o")),
        ({"passthrough": True}, ("a", "", "", "gpt-4.1-mini")),
        ({"refuse": {"reason": "no", "status": 403}}, ("a", "(refused)", "", "(refused)")),
        ({"to": "cheap", "mode": "ledger"}, ("a", "", "", "gpt-4.1-mini")),
        ({"refuse": "no", "mode": "shadow"}, ("a", "", "", "gpt-4.1-mini")),
        ({"to": "cheap", "when": "false"}, ("b", "mid", "openai", "gpt-4.1-mini")),
        ({"rules": [{"id": "in", "to": "cheap"}]}, ("in", "cheap", "openai", "gpt-4o-mini")),
        ({"rules": [{"id": "in", "when": "false", "to": "cheap"}]}, ("a", "frontier", "openai", "gpt-4o")),
        (
            {"rules": [{"id": "in", "when": "false", "to": "mid"}], "default": {"to": "cheap"}},
            ("a", "cheap", "openai", "gpt-4o-mini"),
        ),
        ({"rules": [{"id": "in", "when": "signal.x > 0", "to": "cheap"}]}, ("in", "", "", "")),
    ],
)
def test_an_action(one, rule, expected):
    preview = preview_of(one, {"rules": [{"id": "a", **rule}, {"id": "b", "to": "mid"}]})
    assert column(preview, "new_rule", "new_tier", "new_upstream", "new_model") == [expected]


def test_a_draw_is_the_hash_of_seed_identity_and_trace(traced):
    preview = preview_of(traced, {"seed": 42, "default": split(id="it's")})
    assert column(preview, "at_0_draw") == [draw(42, "it's", trace) for trace in TRACES]
    assert outcomes(preview) == [quarter(draw(42, "it's", trace)) for trace in TRACES]


def test_a_draw_keys_on_the_request_when_told_to_or_without_a_trace(traced, one):
    by_request = [draw(0, "split#1", f"r{number + 1}") for number in range(len(TRACES))]
    assert column(preview_of(traced, {"default": split(sticky="request")}), "at_0_draw") == by_request
    assert column(preview_of(one, {"default": split()}), "at_0_draw") == by_request[:1]


def test_nodes_are_numbered_rules_first_and_parents_before_children(traced):
    outer = {"split": {"arms": [{"id": "all", "weight": 1, **split()}]}}
    policy = {"default": outer, "rules": [{"id": "never", "when": "false", **split(id="named")}]}
    assert outcomes(preview_of(traced, policy)) == [quarter(draw(0, "split#3", trace)) for trace in TRACES]


def test_a_recorded_draw_is_reused_only_for_the_same_node_and_scope(ledger_of):
    def rolled(node, scope, value):
        explain = {"rolls": [{"node": node, "scope": scope, "value": value}]}
        return {"trace": {"trace_id": "t"}, "decision": {"explain": explain}}

    ledger = ledger_of(rows(rolled("s", "trace", 0), rolled("s", "request", 0.1), rolled("other", "trace", 0.1)))
    fresh = (draw(0, "s", "t"), False)
    assert column(preview_of(ledger, {"default": split(id="s")}), "at_0_draw", "reused") == [(0, True), fresh, fresh]


@pytest.mark.parametrize(
    ("members", "tier"),
    [
        ({}, "cheap"),
        ({"from": "three"}, "frontier"),
        ({"from": "three", "selector": "cheapest_meeting"}, "cheap"),
        ({"from": "three", "where": "candidate.rank == 2"}, "mid"),
        ({"from": "weighed", "where": "candidate.pool_weight > 2.5"}, "mid"),
        ({"where": 'candidate.upstream == "claude" and glob(candidate.model, "claude-*")'}, "sonnet"),
        ({"where": 'candidate.tier != "cheap" or request.prompt_bytes < 10'}, "mid"),
        ({"where": "false", "on_empty": {"select": {"where": "candidate.rank > 2"}}}, "sonnet"),
        ({"from": "weighed", "selector": "weighted", "where": "candidate.rank == 1", "on_empty": {"to": "mid"}}, "mid"),
        ({"where": 'candidate.tier == "cheap" or signal.x > 0'}, "signal.x"),
    ],
)
def test_a_select(one, members, tier):
    assert select(one, **members) == [tier]


@pytest.mark.parametrize(
    ("choice", "model"), [("default_tier", "gpt-4o"), ("fail_safe", "gpt-4.1-mini"), ("refuse", "(refused)")]
)
def test_nobody_left_goes_to_on_no_candidate(one, choice, model):
    policy = {"on_no_candidate": choice, "default": {"select": {"where": "false"}}}
    assert column(preview_of(one, policy), "new_model") == [model]


def test_weighted_draws_over_the_weights_that_remain(traced):
    draws = [draw(0, "select#1", trace) for trace in TRACES]
    assert select(traced, **{"from": "weighed"}, selector="weighted") == [quarter(value) for value in draws]
    halves = ["cheap" if value < 0.5 else "sonnet" for value in draws]
    assert select(traced, selector="weighted", where="candidate.rank in [0, 3]") == halves


def test_explore_spreads_its_share_over_those_that_could_win(traced):
    draws = [draw(0, "s", trace) for trace in TRACES]
    expected = [POOLS["three"][int(value / 0.6 * 3)] if value < 0.6 else "cheap" for value in draws]
    assert select(traced, **{"from": "three"}, id="s", selector="cheapest_meeting", explore=0.6) == expected


def test_cheapest_sees_only_what_a_router_knows_beforehand(ledger_of):
    def tier(name, **price):
        return {"name": name, "upstream": "openai", "model": name} | ({"price": price} if price else {})

    tiers = [tier("unpriced"), tier("frontier", input=2, output=1), tier("reads", input=1, output=2)]
    sizes = [(2048, 0), (2049, 0), (2049, 513), (None, 999), (None, 1000)]
    ledger = ledger_of(rows(*({"request": {"prompt_bytes": size, "max_tokens": most}} for size, most in sizes)))
    picked = outcomes(preview_of(ledger, {"default": {"select": {"selector": "cheapest_meeting"}}}, tiers=tiers))
    assert picked == ["frontier", "reads", "frontier", "reads", "frontier"]


def test_min_quality_excludes_the_low_and_the_absent_and_stops_at_the_unrecorded(ledger_of):
    lcbs = [{"cheap": 0.8}, {"cheap": 0.79}, {"cheap": None}, {}]
    ledger = ledger_of(rows(*(facts("quality.lcb", frontier=0.9, mid=0.9, **lcb) for lcb in lcbs)))
    members = {"from": "three", "selector": "cheapest_meeting", "min_quality": 0.8}
    assert select(ledger, **members) == ["cheap", "mid", "mid", "candidate.quality.lcb"]
    assert select(ledger, {"candidate.quality.lcb": 1}, **members) == ["cheap", "mid", "mid", "cheap"]


def test_a_cooldown_names_a_tier_or_an_upstream(ledger_of):
    ledger = ledger_of(rows(*({"decision": {"cooldown_skips": names}} for names in (None, ["cheap"], ["openai"]))))
    assert select(ledger, where="candidate.healthy") == ["cheap", "mid", "sonnet"]


def test_an_assumption_for_one_tier_outranks_one_for_all(ledger_of):
    ledger = ledger_of(rows({}, facts("latency.p50_ms", cheap=10), facts("latency.p50_ms", mid=None)))
    assume = {"candidate.latency.p50_ms": 900, "candidate[mid].latency.p50_ms": 99.5}
    assert select(ledger, assume, where="candidate.latency.p50_ms < 100") == ["mid", "cheap", "frontier"]


def test_a_header_replaces_a_route_to_a_known_tier_but_no_refusal(ledger_of):
    def header(tier, **request):
        return {"decision": {"override": True, "tier": tier}, "request": request}

    ledger = ledger_of(rows(header("mid"), header("gone"), header("mid", has_tools=True)))
    policy = {"default_tier": "cheap", "rules": [{"id": "no", "when": "request.has_tools", "refuse": "no"}]}
    assert outcomes(preview_of(ledger, policy)) == ["mid", "cheap", "(refused)"]
