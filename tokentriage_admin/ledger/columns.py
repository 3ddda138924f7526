"""The index's columns, and a row's values for them. Nothing here depends on a draft or on prices."""

from collections.abc import Callable, Container
from operator import attrgetter
from typing import Any

import msgspec
from isal.isal_zlib import crc32
from msgspec import Struct

from tokentriage_admin.ledger import row as parts
from tokentriage_admin.ledger.lines import Decided
from tokentriage_admin.ledger.recorded import SEP as SEP
from tokentriage_admin.ledger.recorded import recorded_state

# Raise this when a column or its meaning changes: an embedded index of another format is rebuilt.
FORMAT = 3

ACCEPTED, REJECTED, UNKNOWN = 1, 0, -1
REROUTABLE_ENDPOINTS = frozenset({None, "", "chat", "responses", "completions"})


class Columns(Struct, gc=False, omit_defaults=True):
    """One row of the table. A type that admits None is nullable; the engines derive their schemas from this.

    A column that has its default is left out of a batch, so every default is its type's zero, or None.
    """

    req_id: str
    id_hash: int
    ts: int
    source: int = 0
    position: int = 0
    checksum: int = 0
    raw: str = ""
    demo: bool = False
    litellm: bool = False
    # What a draft may read.
    request_model: str | None = None
    dialect: str | None = None
    endpoint: str | None = None
    reasoning_effort: str | None = None
    trace_id: str | None = None
    step_id: str | None = None
    parent_id: str | None = None
    agent: str | None = None
    step_class: str | None = None
    step_class_source: str | None = None
    w3c: str | None = None
    dim_user: str | None = None
    dim_tenant: str | None = None
    dim_feature: str | None = None
    dim_team: str | None = None
    dim_key: str | None = None
    tags: dict[str, str] | None = None
    stream: bool | None = None
    has_tools: bool | None = None
    prompt_bytes: int | None = None
    system_bytes: int | None = None
    messages: int | None = None
    tool_count: int | None = None
    tool_result_count: int | None = None
    max_tokens: int | None = None
    signals: dict[str, float] | None = None
    cooldown_skips: list[str] | None = None
    # What was decided.
    mode: str = ""
    tier: str = ""
    upstream: str = ""
    model: str = ""
    rule: str = ""
    policy_rev: str = ""
    served_key: str = ""
    asked_key: str = ""
    calls: int = 0
    refusal: str | None = None
    shadow_tier: str | None = None
    cache_outcome: str | None = None
    fail_safe: bool = False
    pinned: bool = False
    unsupported: bool = False
    by_header: bool = False
    header_tier: str | None = None
    # What it took. Money is in pico-dollars, and null is unpriced.
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    hour_write_tokens: int = 0
    reasoning_tokens: int = 0
    total_tokens: int = 0
    usage_source: str | None = None
    usage_damaged: bool = False
    cost: int | None = None
    spend: int | None = None
    estimated: bool = False
    status: int | None = None
    ttft_ms: float | None = None
    total_ms: float | None = None
    overhead_us: float | None = None
    finish_reason: str | None = None
    error: str | None = None
    client_disconnect: bool | None = None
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


DEFAULTS = {each.name: each.default for each in msgspec.structs.fields(Columns) if not each.required}


class CompanionColumns(Struct, gc=False):
    req_id: str
    id_hash: int
    source: int
    position: int
    raw: str


def id_hash(req_id: str) -> int:
    """Narrows a search by id to a scan of integers. Ids that share a hash are still told apart by the id itself."""
    return crc32(req_id.encode(errors="replace"))


def narrowing(only: tuple[str, ...] | None) -> Callable[..., Struct]:
    """`to_columns`, for a table that has only these columns. Each one left out makes a load quicker."""
    if only is None:
        return to_columns
    fields = [(name, Any, DEFAULTS[name]) if name in DEFAULTS else name for name in only]
    record, values = msgspec.defstruct("Narrowed", fields, gc=False, omit_defaults=True), attrgetter(*only)
    wanted = frozenset(only)
    return lambda entry, source=0, position=0: record(*values(to_columns(entry, source, position, wanted)))


def to_columns(entry: Decided, source: int = 0, position: int = 0, only: Container[str] | None = None) -> Columns:
    """`raw` is left empty, and so is any costly column that `only` does not name."""
    # This runs for every row, and assignments take a fraction of the time of as many keyword arguments.
    row = entry.row
    columns = Columns(row.req_id, id_hash(row.req_id), entry.ts, source, position)
    if only is None:
        columns.checksum = crc32(entry.raw.strip().encode())
    columns.demo = row.demo is True
    columns.litellm = row.origin == "litellm"
    _add_inputs(columns, row)
    _add_decision(columns, row)
    _add_result(columns, row)
    decision = row.decision
    if decision.explain is not None:
        _add_runtime_state(columns, decision.explain, only is None or "facts" in only or "budgets" in only)
    if decision.cascade is not None and decision.cascade.stages:
        _add_cascade(columns, decision.cascade, decision.explain)
    return columns


def _add_inputs(columns: Columns, row: parts.Row) -> None:
    columns.signals = row.signals
    columns.cooldown_skips = row.decision.cooldown_skips
    if (http := row.http) is not None:
        columns.dialect = http.dialect or None
        columns.endpoint = http.endpoint or None
        columns.stream = http.stream
        columns.status = http.status
    if (request := row.request) is not None:
        columns.request_model = request.model or None
        columns.reasoning_effort = (request.reasoning.effort or None) if request.reasoning else None
        columns.has_tools = request.has_tools
        columns.prompt_bytes = request.prompt_bytes
        columns.system_bytes = request.system_bytes
        columns.messages = request.messages
        columns.tool_count = request.tool_count
        columns.tool_result_count = request.tool_result_count
        columns.max_tokens = request.max_tokens
    if (trace := row.trace) is not None:
        columns.trace_id = trace.trace_id or None
        columns.step_id = trace.step_id or None
        columns.parent_id = trace.parent_id or None
        columns.agent = trace.agent or None
        columns.step_class = trace.step_class or None
        columns.step_class_source = trace.step_class_source or None
        columns.w3c = trace.w3c or None
    if (dims := row.dims) is not None:
        columns.dim_user = dims.user or None
        columns.dim_tenant = dims.tenant or None
        columns.dim_feature = dims.feature or None
        columns.dim_team = dims.team or None
        columns.dim_key = dims.key or None
        columns.tags = dims.tags


def _add_decision(columns: Columns, row: parts.Row) -> None:
    decision = row.decision
    columns.mode = decision.mode or ""
    columns.tier = decision.tier or ""
    columns.upstream = decision.upstream or ""
    columns.model = row.served_model
    columns.rule = decision.rule or ""
    columns.policy_rev = decision.policy_rev or ""
    place = f"{(row.http and row.http.provider) or ''}{SEP}{columns.upstream}{SEP}"
    columns.served_key = place + columns.model
    columns.asked_key = place + (columns.request_model or "")
    columns.calls = 0 if decision.refused_by_policy else 1
    gate_refusal = decision.gate_refusal
    columns.refusal = decision.refused_by_policy or gate_refusal
    columns.shadow_tier = decision.shadow_tier or None
    columns.cache_outcome = (decision.response_cache.outcome or None) if decision.response_cache else None
    columns.fail_safe = decision.fail_safe is True
    columns.pinned = decision.pinned
    columns.unsupported = bool(gate_refusal) or decision.cache_hit or columns.endpoint not in REROUTABLE_ENDPOINTS
    if decision.by_header:
        columns.by_header, columns.header_tier = True, _header_tier(decision)


def _add_result(columns: Columns, row: parts.Row) -> None:
    columns.cost = row.cost_pico
    columns.spend = row.spend_pico
    columns.estimated = row.estimated
    columns.usage_damaged = not _BILLED.isdisjoint(row.dropped)
    if (usage := row.usage) is not None:
        columns.input_tokens = usage.input_tokens or 0
        columns.output_tokens = usage.output_tokens or 0
        columns.cache_read_tokens = usage.cache_read_tokens or 0
        columns.cache_write_tokens = usage.cache_write_tokens or 0
        columns.reasoning_tokens = usage.reasoning_tokens or 0
        columns.total_tokens = usage.total_tokens or 0
        columns.usage_source = usage.source or None
        if usage.cache_write_detail is not None:
            columns.hour_write_tokens = usage.cache_write_detail.ephemeral_1h_tokens or 0
    if (latency := row.latency) is not None:
        columns.ttft_ms = latency.ttft_ms
        columns.total_ms = latency.total_ms
        columns.overhead_us = latency.overhead_us
    if (outcome := row.outcome) is not None:
        columns.finish_reason = outcome.finish_reason or None
        columns.error = outcome.error or None
        columns.client_disconnect = outcome.client_disconnect


# Pricing a row without one of these would understate the draft's cost.
_BILLED = frozenset(
    {"usage", "usage.cache_write_detail", "usage.cache_write_detail.ephemeral_1h_tokens"}
    | {f"usage.{kind}_tokens" for kind in ("input", "output", "cache_read", "cache_write", "reasoning")}
)


def _header_tier(decision: parts.Decision) -> str | None:
    overridden = decision.explain.overridden if decision.explain else None
    return (overridden.to if overridden else None) or decision.tier


def _add_runtime_state(columns: Columns, explain: parts.Explanation, with_state: bool) -> None:
    if explain.trace and with_state:
        budgets, facts = recorded_state(explain.trace)
        columns.budgets, columns.facts = budgets or None, facts or None
    if explain.rolls:
        columns.rolls = {
            f"{roll.node}{SEP}{roll.scope}": roll.value for roll in explain.rolls if roll.value is not None
        }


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
