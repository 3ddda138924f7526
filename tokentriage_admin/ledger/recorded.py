"""The runtime state that a row's explanation happens to record: budgets, and facts about candidates."""

from typing import Any

from tokentriage_admin.ledger.row import Step

# Joins the parts of a key. No name that a draft accepts holds a control character.
SEP = "\x1f"


def recorded_state(trace: list[Step]) -> tuple[dict[str, float], dict[str, float | None]]:
    """Budgets by name, and facts by tier and name. The first reading of each stands."""
    budgets: dict[str, float] = {}
    facts: dict[str, float | None] = {}
    for step in trace:
        if step.read:
            for name in step.read:
                if "budget." in name and name.startswith("budget.") and _is_number(step.read[name]):
                    budgets.setdefault(name, step.read[name])
        if step.filtered:
            for filtered in step.filtered:
                for name, fact in _facts_in(filtered.why or ""):
                    facts.setdefault(f"{filtered.tier}{SEP}{name}", fact)
        if step.scores:
            for score in step.scores:
                for name, fact in score.facts.items() if score.facts else ():
                    facts.setdefault(f"{score.tier}{SEP}{name}", fact)
    return budgets, facts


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
