"""The script that a team would write instead: a json.loads loop. python -m benchmarks.loop LOG POLICY_JSON"""

import hashlib
import json
import sys
from typing import Any


def draw(row: dict[str, Any], split: str) -> float:
    key = row["trace"]["trace_id"] or row["req_id"]
    return int(hashlib.sha256(f"0|{split}|{key}".encode()).hexdigest()[:13], 16) / 2**52


def decide(row: dict[str, Any], long_prompt: int, split: str, canary: float) -> tuple[str, str]:
    if row["request"]["has_tools"] and row["trace"]["step_class"] == "tool_loop":
        return "tools", "frontier"
    if row["request"]["prompt_bytes"] > long_prompt:
        return "long", "frontier"
    if row["dims"]["team"] == "search":
        return "search", "cheap"
    return "default", "cheap" if draw(row, split) < canary else "mid"


def main(log: str, policy: list[Any], tiers: dict[str, list[Any]]) -> None:
    rows = changed = delta = 0
    with open(log, "rb") as lines:  # noqa: PTH123
        for line in lines:
            row = json.loads(line)
            rows += 1
            decision, usage = row["decision"], row["usage"]
            left_out = decision["affinity_pin"] or "response_cache" in decision or "refused_by_budget" in decision
            if left_out or row["http"]["endpoint"] != "chat":
                continue
            tier = decision["tier"] if decision["override"] else decide(row, *policy)[1]
            upstream, model, *rates = tiers[tier]
            served = (decision["model_rewrite"] or {}).get("to") or row["request"]["model"]
            rejected = [
                stage["cost"]["usd"] for stage in decision.get("cascade", {}).get("stages", ()) if not stage["accepted"]
            ]
            refused = "refused_by_policy" in decision
            if not refused and not rejected and (upstream, model) == (decision["upstream"], served):
                continue
            changed += 1
            if not refused and not row["cost"].get("unpriced"):
                reads, writes, output = usage["cache_read_tokens"], usage["cache_write_tokens"], usage["output_tokens"]
                tokens = usage["total_tokens"] - output - reads - writes, reads, writes, output
                delta += (
                    sum(n * rate for n, rate in zip(tokens, rates, strict=True)) - row["cost"]["usd"] - sum(rejected)
                )
    print(json.dumps([rows, changed, delta]))


if __name__ == "__main__":
    main(sys.argv[1], *json.loads(sys.argv[2]))
