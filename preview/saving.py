"""Runs a preview in full and saves it; and opens a saved one's rows again."""

from dataclasses import dataclass

import msgspec

from preview.breakdowns import break_down
from preview.models import SavedPreview
from preview.result import Line, Result, Tally
from preview.totals import Preview
from preview.unmatched import unmatched_rules
from tokentriage_admin.errors import Unavailable, UserError
from tokentriage_admin.ledger.sql import Sql
from tokentriage_admin.ledger.times import Window
from tokentriage_admin.policy.draft import load_draft
from tokentriage_admin.web import runtime
from tokentriage_admin.web.access import Visitor

_ATTEMPTS = 3


def save(preview: Preview, window: Window, title: str, author: Visitor) -> SavedPreview:
    result, breakdowns = _run(preview, window)
    # Of what was ignored, not even the names are kept. Lines would be those of a text that is not kept either.
    result.warnings = [
        w.message for w in preview.draft.warnings if w.path[0] in ("tiers", "policy")
    ] + result.origin.gaps
    return SavedPreview.objects.create(
        title=title or f"Draft {preview.draft.rev}",
        author=author.name,
        owner=author.key,
        draft=preview.draft.normalised,
        rev=preview.draft.rev,
        result_json=msgspec.json.encode(result).decode(),
        breakdowns_json=msgspec.json.encode(breakdowns).decode(),
    )


def _run(preview: Preview, window: Window) -> tuple[Result, dict[str, list[Line]]]:
    """The totals and the breakdowns are two queries, between which a rotation can take rows away."""
    engine = preview.ledger.engine
    for _ in range(_ATTEMPTS):
        result = preview.run(window)
        if not result.total.rows:
            bounded = window.since is not None or window.until is not None
            raise UserError("the log has no rows in that window" if bounded else preview.ledger.progress().why_empty)
        replay = preview.replay(result.rows.pinned)
        breakdowns = break_down(engine, replay) if result.total.changed else {}
        if all(_adds_up(lines, result.total) for lines in breakdowns.values()):
            result.unmatched = unmatched_rules(engine, replay, preview.matched)
            return result, breakdowns
    raise Unavailable("the log's rows kept changing during the preview; try again")


def _adds_up(lines: list[Line], total: Tally) -> bool:
    rows, delta = sum(line.tally.rows for line in lines), sum(line.tally.delta_pico for line in lines)
    return (rows, delta) == (total.changed, total.delta_pico)


@dataclass(frozen=True)
class Reopened:
    preview: Preview
    where: Sql
    # How many rows the window holds now, if they are no longer the saved ones.
    rows_now: int | None
    prices_changed: bool

    @property
    def stale(self) -> bool:
        return self.rows_now is not None or self.prices_changed


def reopen(saved: SavedPreview) -> Reopened:
    ledger, catalog, result = runtime.ledger(), runtime.catalog(), saved.result
    ledger.require_whole()
    draft = load_draft(saved.draft, catalog, check_size=False)
    preview = Preview(ledger, catalog, draft, {assumed.name: assumed.value for assumed in result.assumed})
    prices_changed = catalog.stamp != result.stamp
    # A rebuilt index has the same rows with later times of arrival.
    for where in (result.rows.pinned, result.rows.spanned):
        [(count, checksum)] = ledger.engine.query(
            f"SELECT count(*), sum(checksum) FROM {ledger.engine.dialect.rows(where)}"
        )
        if (count, checksum) == (result.total.rows, result.rows.checksum):
            return Reopened(preview, where, None, prices_changed)
    return Reopened(preview, where, count, prices_changed)
