"""Requests as they reach a router, before anything has decided them."""

import math
from collections.abc import Iterator
from random import Random
from typing import Any, NamedTuple

from tokentriage_admin.ledger.times import SECOND, format_instant

DAYS = 14

Json = dict[str, Any]


class Workload(NamedTuple):
    share: float
    team: str
    agent: str
    feature: str
    model: str
    prompt_tokens: int
    output_tokens: int
    tools: float = 0
    cached: float = 0


_WORKLOADS = [
    Workload(26, "customer-care", "support", "chat", "claude-sonnet-4-5", 2600, 380, tools=0.1, cached=0.3),
    Workload(22, "devtools", "coder", "code-assist", "claude-sonnet-4-5", 9000, 700, tools=0.8, cached=0.6),
    Workload(20, "search", "answerer", "search-answers", "gpt-4.1-mini", 1800, 240, cached=0.1),
    Workload(12, "data", "extractor", "extraction", "gpt-4.1", 3000, 300),
    Workload(10, "growth", "", "summaries", "gpt-4.1", 11000, 520),
    Workload(4, "research", "analyst", "reports", "gpt-4.1", 5000, 900, tools=0.3),
    Workload(1, "research", "analyst", "experiments", "in-house-7b", 2000, 400),
    Workload(3, "search", "indexer", "embeddings", "text-embedding-3-small", 900, 0),
]
_TENANTS = {f"tenant-{n:02}": "enterprise" if n in (2, 5, 9) else "pro" if n % 2 else "free" for n in range(1, 13)}
_TENANT_SHARES = [1 / n for n in range(1, len(_TENANTS) + 1)]


def arrivals(random: Random, count: int, end: int) -> list[int]:
    """Sorted times over the days before `end`: busiest in the afternoon, quieter at weekends."""
    hours = [end - (ago + 1) * 3600 * SECOND for ago in range(DAYS * 24)]

    def busyness(start: int) -> float:
        hour = start // SECOND // 3600
        weekend = (hour // 24 + 3) % 7 >= 5
        return (1.25 + math.cos((hour % 24 - 15) / 24 * math.tau)) * (0.45 if weekend else 1)

    starts = random.choices(hours, [busyness(start) for start in hours], k=count)
    return sorted(start + random.randrange(3600 * 10**6) * 1000 for start in starts)


def requests(random: Random, times: list[int]) -> Iterator[Json]:
    shares = [workload.share for workload in _WORKLOADS]
    traces: dict[Workload, tuple[str, str, int]] = {}
    for instant in times:
        [workload] = random.choices(_WORKLOADS, shares)
        if workload not in traces or random.random() < 0.3:
            traces[workload] = (
                f"tr_{random.getrandbits(48):012x}",
                random.choices(list(_TENANTS), _TENANT_SHARES)[0],
                0,
            )
        trace_id, tenant, step = traces[workload]
        traces[workload] = (trace_id, tenant, step + 1)
        yield _request(
            random, workload, instant, trace_id if workload.agent and random.random() < 0.9 else "", tenant, step
        )


def _request(random: Random, workload: Workload, instant: int, trace_id: str, tenant: str, step: int) -> Json:
    anthropic, embedding = workload.model.startswith("claude"), not workload.output_tokens
    prompt = 20 + int(workload.prompt_tokens * random.lognormvariate(-0.3, 0.8))
    prompt = min(prompt, 120_000) if embedding or random.random() > 0.004 else random.randrange(60_000, 190_000)
    tools = random.random() < workload.tools
    looping = tools and step > 0
    return {
        "v": 1,
        "ts": format_instant(instant),
        "req_id": f"tt_{random.getrandbits(64):016x}",
        "demo": True,
        "trace": {
            "trace_id": trace_id,
            "step_id": f"s{step + 1}" if trace_id else "",
            "parent_id": f"s{step}" if trace_id and step else "",
            "agent": workload.agent,
            "step_class": "tool_loop" if looping else "user_turn",
            "step_class_source": "inferred",
            "w3c": "",
            "source": "header" if trace_id else "",
        },
        "http": {
            "path": "/v1/embeddings" if embedding else "/v1/messages" if anthropic else "/v1/chat/completions",
            "dialect": "anthropic" if anthropic else "openai",
            "stream": not embedding and random.random() < 0.6,
            "status": 200,
            "endpoint": "embeddings" if embedding else "chat",
        },
        "request": {
            "model": workload.model,
            "prompt_sha256": f"{random.getrandbits(256):064x}",
            "prompt_bytes": int(prompt * random.uniform(3.6, 4.3)),
            "messages": 2 + 2 * step,
            "system_bytes": min(prompt, 1200),
            "has_tools": tools,
            "tool_count": random.randint(2, 12) if tools else 0,
            "tool_result_count": step if looping else 0,
            "max_tokens": random.choice([0, 1024, 2048, 4096]),
        },
        "signals": {"difficulty": round(random.betavariate(2, 2.5), 3)} if random.random() < 0.97 else {},
        "dims": {
            "user": f"u_{random.randrange(900):03}",
            "tenant": tenant,
            "feature": workload.feature,
            "team": workload.team,
            "tags": {"plan": _TENANTS[tenant]},
        },
        "decision": {"upstream": "claude" if anthropic else "openai"},
        "usage": _usage(random, workload, prompt, anthropic),
    }


def _usage(random: Random, workload: Workload, prompt: int, cache_apart: bool) -> Json:
    output = int(workload.output_tokens * random.lognormvariate(-0.15, 0.55))
    cached = int(prompt * random.uniform(0.4, 0.9)) if random.random() < workload.cached else 0
    written = cached if cache_apart and random.random() < 0.2 else 0
    return {
        "input_tokens": prompt - cached if cache_apart else prompt,
        "output_tokens": output,
        "cache_read_tokens": cached - written,
        "cache_write_tokens": written,
        "reasoning_tokens": 0,
        "total_tokens": prompt + output,
        "source": "estimated" if random.random() < 0.06 else "provider",
    }
