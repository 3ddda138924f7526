"""The bodies of the replay and validate calls."""

from collections.abc import Sequence
from typing import Literal

from pydantic import ConfigDict, Field

from preview.output.text import cautions, notes
from preview.replay.result import BOUNDARY, Result, Tally
from preview.replay.rows import Flag
from tokentriage_admin.pricing.money import Amount
from tokentriage_admin.pricing.wire import Bounds, IndexedThrough, Money, Provenance, Wire

_BASELINE = "With a gateway's config as the draft: the config in use now."
_BOUND = "RFC 3339, a date (UTC) or an age such as 24h. Empty or null is no bound."


class ReplayRequest(Wire):
    model_config = ConfigDict(strict=True, extra="forbid")

    policy_yaml: str
    baseline_yaml: str | None = Field(None, description=_BASELINE)
    since: str | None = Field(None, description=_BOUND)
    until: str | None = Field(None, description=_BOUND)
    assume: dict[str, bool | int | float | str] | None = Field(None, description="Values for unrecorded inputs.")


class ValidateRequest(Wire):
    model_config = ConfigDict(strict=True, extra="forbid")

    yaml: str
    baseline_yaml: str | None = Field(None, description=_BASELINE)


class ValidateResponse(Wire):
    valid: bool
    errors: list[str]
    warnings: list[str]


class Delta(Wire):
    rows: int
    changed: int
    would_cost_delta: Money = Field(description="What the bill would have changed by, prompt caches included.")
    would_cost_delta_usd: float = Field(description="0 when unpriced; prefer would_cost_delta.")
    unsupported_rows: int
    refused_rows: int
    infeasible_rows: int
    fixed_usage_delta: Money = Field(description="The delta if every row kept its logged cache reads.")
    cache_effect: Money = Field(description="would_cost_delta less fixed_usage_delta.")

    @classmethod
    def of(cls, tally: Tally) -> Delta:
        return Delta(
            rows=tally.rows,
            changed=tally.changed,
            would_cost_delta=Money.of(tally.delta),
            would_cost_delta_usd=tally.delta.usd or 0,
            unsupported_rows=tally.unsupported,
            refused_rows=tally.refused,
            infeasible_rows=tally.infeasible,
            fixed_usage_delta=Money.of(tally.fixed_usage_delta),
            cache_effect=Money.of(tally.cache_effect),
        )


class ByRule(Delta):
    rule: str
    coverage_known: bool = True
    priced_rows: int
    unpriced_rows: int
    evaluated_rows: int
    estimated_rows: int
    excluded_rows: int


class AssumedInput(Wire):
    name: str
    value: bool | int | float | str
    rows: int


class ReplayResponse(Delta):
    kind: Literal["decision_cost_simulation"] = "decision_cost_simulation"
    boundary: str = BOUNDARY
    approximations: list[str]
    logged_cost: Money
    draft_cost: Money
    price_drift: Money
    cache_risk: Money = Field(
        description="Not in the delta: what moved rows with no conversation could lose in cache reads."
    )
    infeasible_spend: Money
    delta_per_30_days: Money | None = Field(
        description="Arithmetic, not a forecast. Null for less than a day of rows, or if stray rows stretch the time."
    )
    changes: list[str] = Field(description="What a gateway's config changes.")
    by_rule: list[ByRule]
    changed_examples: list[str]
    rows_with_unavailable_inputs: int
    unavailable_inputs: list[str]
    pinned_rows: int
    newly_refused_rows: int
    newly_refused_spend: Money
    reused_draw_rows: int
    assumed_inputs: list[AssumedInput]
    previewed_as_enforced: bool
    skipped_lines: int
    first_skipped_line: str
    files: list[str] = Field(description="The names of at most ten.")
    file_count: int
    warnings: list[str]
    cautions: list[str] = Field(description="Every note and caution that the text gives.")
    provenance: Provenance


def replay_response(result: Result, objections: Sequence[str] = ()) -> ReplayResponse:
    total, origin = result.total, result.origin
    labelled = [*(("--max-increase", objection) for objection in objections), *notes(result)]
    return ReplayResponse(
        **dict(Delta.of(total)),
        approximations=result.approximations,
        logged_cost=Money.of(total.logged),
        draft_cost=Money.of(total.drafted),
        price_drift=Money.of(result.drift),
        cache_risk=Money.of(result.cache_risk),
        infeasible_spend=Money.of(result.infeasible_spend if total.infeasible else Amount(0)),
        delta_per_30_days=Money.of(monthly) if (monthly := result.per_30_days) else None,
        changes=result.changes,
        by_rule=[_by_rule(rule, tally) for rule, tally in result.by_rule.items()],
        changed_examples=result.examples,
        rows_with_unavailable_inputs=total.unavailable,
        unavailable_inputs=result.unavailable_inputs,
        pinned_rows=total.pinned,
        newly_refused_rows=total.refused_changed,
        newly_refused_spend=Money.of(result.refused_spend),
        reused_draw_rows=result.count(Flag.REUSED_DRAW),
        assumed_inputs=[AssumedInput(name=each.name, value=each.value, rows=each.rows) for each in result.assumed],
        previewed_as_enforced=result.mode != "route",
        skipped_lines=origin.skipped,
        first_skipped_line=origin.first_skip,
        files=origin.files,
        file_count=len(origin.files) + origin.more_files,
        warnings=result.warnings,
        cautions=[*(f"{label}: {note}" for label, note in labelled), *cautions(result)],
        provenance=Provenance(
            pricing_snapshots=[result.stamp],
            rows=total.rows,
            estimated_rows=total.estimated,
            unpriced_rows=total.unpriced,
            demo_rows=result.count(Flag.DEMO),
            truncated=origin.dropped > 0,
            indexed_through=IndexedThrough.of(*origin.through),
            window=Bounds.of(result.rows.window),
        ),
    )


def _by_rule(rule: str, tally: Tally) -> ByRule:
    return ByRule(
        **dict(Delta.of(tally)),
        rule=rule,
        priced_rows=tally.priced,
        unpriced_rows=tally.unpriced,
        evaluated_rows=tally.priced + tally.unpriced + tally.infeasible + tally.refused,
        estimated_rows=tally.estimated,
        excluded_rows=tally.pinned + tally.unavailable,
    )
