"""The index's columns, and a row's values for them. Nothing here depends on a draft or on prices."""

import zlib
from typing import Any

from msgspec import Struct

from tokentriage_admin.ledger import row as parts
from tokentriage_admin.ledger.lines import Decided

# Raise this when a column or its meaning changes: an embedded index of another format is rebuilt.
FORMAT = 1

# Joins the parts of a key. No name that a draft accepts holds a control character.
SEP = "\x1f"

ACCEPTED, REJECTED, UNKNOWN = 1, 0, -1
REROUTABLE_ENDPOINTS = frozenset({None, "", "chat", "responses", "completions"})


class Columns(Struct, gc=False):
    """One row of the table. A type that admits None is nullable; the engines derive their schemas from this."""

    req_id: str
    id_hash: int
    ts: int
    source: int
    position: int
    checksum: int
    raw: str
    demo: bool
    litellm: bool
    # What a draft may read.
    request_model: str | None
    dialect: str | None
    endpoint: str | None
    reasoning_effort: str | None
    trace_id: str | None
    step_id: str | None
    parent_id: str | None
    agent: str | None
    step_class: str | None
    step_class_source: str | None
    w3c: str | None
    dim_user: str | None
    dim_tenant: str | None
    dim_feature: str | None
    dim_team: str | None
    dim_key: str | None
    tags: dict[str, str] | None
    stream: bool | None
    has_tools: bool | None
    prompt_bytes: int | None
    system_bytes: int | None
    messages: int | None
    tool_count: int | None
    tool_result_count: int | None
    max_tokens: int | None
    signals: dict[str, float] | None
    cooldown_skips: list[str] | None
    # What was decided.
    mode: str
    tier: str
    upstream: str
    model: str
    rule: str
    policy_rev: str
    served_key: str
    asked_key: str
    calls: int
    refusal: str | None
    shadow_tier: str | None
    cache_outcome: str | None
    fail_safe: bool
    pinned: bool
    unsupported: bool
    by_header: bool
    header_tier: str | None
    # What it took. Money is in pico-dollars, and null is unpriced.
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    hour_write_tokens: int
    reasoning_tokens: int
    total_tokens: int
    usage_source: str | None
    usage_damaged: bool
    cost: int | None
    spend: int | None
    estimated: bool
    status: int | None
    ttft_ms: float | None
    total_ms: float | None
    overhead_us: float | None
    finish_reason: str | None
    error: str | None
    client_disconnect: bool | None
    # Runtime state, rebuilt from the explanation. A fact that is there but null was absent.
    budgets: dict[str, float] | None = None
    facts: dict[str, float | None] | None = None
    rolls: dict[str, float] | None = None
    # A cascade's attempts, in order. A stage's cost is -1 where it is unpriced.
    is_cascade: bool = False
    judge_cost: int = 0
    stage_keys: list[str] | None = None
    stage_tiers: list[str] | None = None
    stage_upstreams: list[str] | None = None
    stage_models: list[str] | None = None
    stage_verdicts: list[int] | None = None
    stage_costs: list[int] | None = None


class CompanionColumns(Struct, gc=False):
    req_id: str
    id_hash: int
    source: int
    position: int
    raw: str


def id_hash(req_id: str) -> int:
    """Narrows a search by id to a scan of integers. Ids that share a hash are still told apart by the id itself."""
    return zlib.crc32(req_id.encode(errors="replace"))


_TRACE, _HTTP, _REQUEST, _DIMS = parts.Trace(), parts.Http(), parts.Request(), parts.Dims()
_USAGE, _LATENCY, _OUTCOME = parts.Usage(), parts.Latency(), parts.Outcome()


def to_columns(entry: Decided, source: int = 0, position: int = 0, keep_raw: bool = True) -> Columns:
    row, ts, raw = entry
    decision, trace, http = row.decision, row.trace or _TRACE, row.http or _HTTP
    request, dims, usage = row.request or _REQUEST, row.dims or _DIMS, row.usage or _USAGE
    latency, outcome, explain = row.latency or _LATENCY, row.outcome or _OUTCOME, decision.explain
    model, upstream, by_header = row.served_model, decision.upstream or "", decision.by_header
    place = f"{http.provider or ''}{SEP}{upstream}{SEP}"
    gate_refusal = decision.gate_refusal
    columns = Columns(
        req_id=row.req_id,
        id_hash=id_hash(row.req_id),
        ts=ts,
        source=source,
        position=position,
        checksum=zlib.crc32(raw.strip().encode()) if keep_raw else 0,
        raw=raw if keep_raw else "",
        demo=row.demo is True,
        litellm=row.origin == "litellm",
        request_model=request.model or None,
        dialect=http.dialect or None,
        endpoint=http.endpoint or None,
        reasoning_effort=(request.reasoning.effort or None) if request.reasoning else None,
        trace_id=trace.trace_id or None,
        step_id=trace.step_id or None,
        parent_id=trace.parent_id or None,
        agent=trace.agent or None,
        step_class=trace.step_class or None,
        step_class_source=trace.step_class_source or None,
        w3c=trace.w3c or None,
        dim_user=dims.user or None,
        dim_tenant=dims.tenant or None,
        dim_feature=dims.feature or None,
        dim_team=dims.team or None,
        dim_key=dims.key or None,
        tags=dims.tags,
        stream=http.stream,
        has_tools=request.has_tools,
        prompt_bytes=request.prompt_bytes,
        system_bytes=request.system_bytes,
        messages=request.messages,
        tool_count=request.tool_count,
        tool_result_count=request.tool_result_count,
        max_tokens=request.max_tokens,
        signals=row.signals,
        cooldown_skips=decision.cooldown_skips,
        mode=decision.mode or "",
        tier=decision.tier or "",
        upstream=upstream,
        model=model,
        rule=decision.rule or "",
        policy_rev=decision.policy_rev or "",
        served_key=place + model,
        asked_key=place + (request.model or ""),
        calls=0 if decision.refused_by_policy else 1,
        refusal=decision.refused_by_policy or gate_refusal,
        shadow_tier=decision.shadow_tier or None,
        cache_outcome=(decision.response_cache.outcome or None) if decision.response_cache else None,
        fail_safe=decision.fail_safe is True,
        pinned=decision.pinned,
        unsupported=bool(gate_refusal) or decision.cache_hit or http.endpoint not in REROUTABLE_ENDPOINTS,
        by_header=by_header,
        header_tier=_header_tier(decision) if by_header else None,
        input_tokens=usage.input_tokens or 0,
        output_tokens=usage.output_tokens or 0,
        cache_read_tokens=usage.cache_read_tokens or 0,
        cache_write_tokens=usage.cache_write_tokens or 0,
        hour_write_tokens=(usage.cache_write_detail.ephemeral_1h_tokens or 0) if usage.cache_write_detail else 0,
        reasoning_tokens=usage.reasoning_tokens or 0,
        total_tokens=usage.total_tokens or 0,
        usage_source=usage.source or None,
        usage_damaged=bool(row.dropped) and not _BILLED.isdisjoint(row.dropped),
        cost=row.cost_pico,
        spend=row.spend_pico,
        estimated=row.estimated,
        status=http.status,
        ttft_ms=latency.ttft_ms,
        total_ms=latency.total_ms,
        overhead_us=latency.overhead_us,
        finish_reason=outcome.finish_reason or None,
        error=outcome.error or None,
        client_disconnect=outcome.client_disconnect,
    )
    if explain is not None:
        _add_runtime_state(columns, explain)
    if decision.cascade is not None and decision.cascade.stages:
        _add_cascade(columns, decision.cascade, explain)
    return columns


# Pricing a row without one of these would understate the draft's cost.
_BILLED = frozenset(f"usage.{kind}_tokens" for kind in ("input", "output", "cache_read", "cache_write"))


def _header_tier(decision: parts.Decision) -> str | None:
    overridden = decision.explain.overridden if decision.explain else None
    return (overridden.to if overridden else None) or decision.tier


def _add_runtime_state(columns: Columns, explain: parts.Explanation) -> None:
    budgets: dict[str, float] = {}
    facts: dict[str, float | None] = {}
    for step in explain.trace or ():
        if step.read:
            for name in step.read:
                if name.startswith("budget.") and _is_number(step.read[name]):
                    budgets.setdefault(name, step.read[name])
        if step.filtered:
            for filtered in step.filtered:
                for name, fact in _facts_in(filtered.why or ""):
                    facts.setdefault(f"{filtered.tier}{SEP}{name}", fact)
        if step.scores:
            for score in step.scores:
                for name, fact in score.facts.items() if score.facts else ():
                    facts.setdefault(f"{score.tier}{SEP}{name}", fact)
    columns.budgets, columns.facts = budgets or None, facts or None
    if explain.rolls:
        columns.rolls = {
            f"{roll.node}{SEP}{roll.scope}": roll.value for roll in explain.rolls if roll.value is not None
        }


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= 1e308


def _facts_in(reason: str) -> list[tuple[str, float | None]]:
    facts: list[tuple[str, float | None]] = []
    for part in reason.split(","):
        name, _, text = part.strip().partition("=")
        if not name.startswith(("candidate.latency.", "candidate.quality.")):
            continue
        try:
            value = None if text == "absent" else float(text)
        except ValueError:
            continue
        if value is None or _is_number(value):
            facts.append((name, value))
    return facts


def _add_cascade(columns: Columns, cascade: parts.Cascade, explain: parts.Explanation | None) -> None:
    stages = cascade.stages or []
    nodes = [step.node or "" for step in explain.trace or ()] if explain else []
    planned = [node[8:-1] for node in nodes if node.startswith("cascade[")] or [stage.id or "" for stage in stages]
    # The last of several stages is accepted for being last, which says nothing of its answer.
    unjudged = planned[-1] if len(planned) > 1 else None
    costs = (columns.cost if stage.accepted else parts.pico(stage.cost) for stage in stages)
    columns.is_cascade = True
    columns.calls = len(stages) if columns.calls else 0
    columns.judge_cost = cascade.judge_pico or 0
    columns.stage_keys = [f"{stage.id}{SEP}{stage.tier}{SEP}{stage.model}" for stage in stages]
    columns.stage_tiers = [stage.tier or "" for stage in stages]
    columns.stage_upstreams = [stage.upstream or (columns.upstream if stage.accepted else "") for stage in stages]
    columns.stage_models = [stage.model or "" for stage in stages]
    columns.stage_costs = [-1 if cost is None else cost for cost in costs]
    columns.stage_verdicts = [
        UNKNOWN if stage.accepted is None or (stage.accepted and stage.id == unjudged) else int(stage.accepted)
        for stage in stages
    ]
