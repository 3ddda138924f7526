"""The same policy for DuckDB by hand, for OPA and for ZEN."""

import json
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path
from typing import Any

import duckdb
import zen

from benchmarks.data import FOLDER, TIERS, Simple
from benchmarks.loop import draw
from tokentriage_admin.pricing.catalog import Catalog


def priced_tiers() -> dict[str, list[Any]]:
    rates = {name: Catalog().find("", model).price.base for name, (_, model) in TIERS.items()}
    kinds = ("input", "cache_read", "cache_write", "output")
    return {name: [*TIERS[name], *(getattr(rates[name], kind) / 1e12 for kind in kinds)] for name in TIERS}


def by_hand(log: Path, policy: Simple, tiers: dict[str, list[Any]]) -> list[float]:
    """Rows, changed rows and the delta, reading only the members that it needs."""
    columns = {
        "req_id": "VARCHAR",
        "trace": "STRUCT(trace_id VARCHAR, step_class VARCHAR)",
        "http": "STRUCT(endpoint VARCHAR)",
        "request": "STRUCT(model VARCHAR, has_tools BOOL, prompt_bytes INT)",
        "dims": "STRUCT(team VARCHAR)",
        "decision": "STRUCT(tier VARCHAR, upstream VARCHAR, override BOOL, affinity_pin BOOL, "
        'model_rewrite STRUCT("to" VARCHAR), '
        "refused_by_policy VARCHAR, refused_by_budget VARCHAR, response_cache STRUCT(outcome VARCHAR), "
        "cascade STRUCT(stages STRUCT(accepted BOOL, cost STRUCT(usd DOUBLE))[]))",
        "usage": "STRUCT(total_tokens INT, output_tokens INT, cache_read_tokens INT, cache_write_tokens INT)",
        "cost": "STRUCT(usd DOUBLE, unpriced BOOL)",
    }
    query = f"""
        WITH tiers(name, up, model, r_in, r_read, r_write, r_out) AS (
            VALUES {", ".join(str((n, *t)) for n, t in tiers.items())}),
        decided AS (
            SELECT *, CASE
                WHEN decision.override THEN decision.tier
                WHEN request.has_tools AND trace.step_class = 'tool_loop' THEN 'frontier'
                WHEN request.prompt_bytes > {policy.long_prompt} THEN 'frontier'
                WHEN dims.team = 'search' THEN 'cheap'
                WHEN sha256('0|{policy.split}|' || coalesce(nullif(trace.trace_id, ''), req_id)) < '{_hex(policy)}'
                    THEN 'cheap'
                ELSE 'mid' END AS name,
                list_sum([s.cost.usd FOR s IN decision.cascade.stages IF NOT s.accepted]) AS rejected
            FROM read_json('{log}', format = 'newline_delimited', columns = {columns})),
        compared AS (
            SELECT *, NOT decision.affinity_pin AND decision.response_cache IS NULL
                AND decision.refused_by_budget IS NULL
                AND http.endpoint = 'chat' AND (decision.refused_by_policy IS NOT NULL OR rejected IS NOT NULL
                OR up <> decision.upstream OR model <> coalesce(decision.model_rewrite."to", request.model)) AS changed
            FROM decided JOIN tiers USING (name))
        SELECT count(*), count_if(changed), sum(
            (usage.total_tokens - usage.output_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
            * r_in::DOUBLE
            + usage.cache_read_tokens * r_read::DOUBLE + usage.cache_write_tokens * r_write::DOUBLE
            + usage.output_tokens * r_out::DOUBLE - cost.usd - coalesce(rejected, 0)
        ) FILTER (changed AND decision.refused_by_policy IS NULL AND cost.unpriced IS NOT TRUE) FROM compared"""
    with duckdb.connect() as connection:
        return list(connection.execute(query).fetchall()[0])


def _hex(policy: Simple) -> str:
    return f"{int(policy.canary * 2**52):013x}"


def opa_program() -> str:
    installed = FOLDER / "opa/bin/opa"
    if not shutil.which("opa") and not installed.exists():
        subprocess.run(["micromamba", "create", "-qy", "-p", FOLDER / "opa", "-c", "conda-forge", "opa"], check=True)
    return shutil.which("opa") or str(installed)


def opa_command(rows_as_array: Path, policy: Simple) -> list[Any]:
    rego = FOLDER / "policy.rego"
    rego.write_text(f"""package route
key(row) := row.trace.trace_id if row.trace.trace_id != "" else := row.req_id
decide(row) := "tools frontier" if {{ row.request.has_tools; row.trace.step_class == "tool_loop" }}
else := "long frontier" if row.request.prompt_bytes > {policy.long_prompt}
else := "search cheap" if row.dims.team == "search"
else := "default cheap" if crypto.sha256(concat("", ["0|{policy.split}|", key(row)])) < "{_hex(policy)}"
else := "default mid"
decisions := [decide(row) | some row in input]
""")
    return [opa_program(), "eval", "--metrics", "-d", rego, "-i", rows_as_array, "data.route.decisions"]


def opa(rows_as_array: Path, policy: Simple) -> tuple[float, Counter[str]]:
    """OPA's own figure for evaluation alone, and its decisions."""
    answer = json.loads(subprocess.run(opa_command(rows_as_array, policy), capture_output=True, check=True).stdout)
    return answer["metrics"]["timer_rego_query_eval_ns"] / 1e9, Counter(answer["result"][0]["expressions"][0]["value"])


def zen_expression(rows: list[dict[str, Any]], policy: Simple) -> tuple[float, Counter[str]]:
    """ZEN has no SHA-256, so each draw is made beforehand, and it is handed only the five values that it reads."""
    # One compiled expression is ZEN's quickest form; its decision tables take many times as long.
    expression = zen.compile_expression(
        f'tools and step == "tool_loop" ? "tools frontier" : size > {policy.long_prompt} ? "long frontier" : '
        f'team == "search" ? "search cheap" : draw < {policy.canary} ? "default cheap" : "default mid"'
    )
    inputs = [
        {
            "tools": row["request"]["has_tools"],
            "step": row["trace"]["step_class"],
            "size": row["request"]["prompt_bytes"],
            "team": row["dims"]["team"],
            "draw": draw(row, policy.split),
        }
        for row in rows
    ]
    start = time.perf_counter()
    decided = [expression.evaluate(each) for each in inputs]
    return time.perf_counter() - start, Counter(decided)
