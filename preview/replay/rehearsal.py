"""Shows which columns a preview will read, so that a command indexes only those."""

from preview.replay.blind_spots import blind_spots
from preview.replay.totals import Preview
from tokentriage_admin.ledger.sql import ALL_ROWS, col
from tokentriage_admin.ledger.times import Window


def rehearse(preview: Preview, window: Window, gated: bool) -> None:
    """Runs the preview's queries, and the gate's if it is `gated`, on a ledger that has no rows yet."""
    preview.run(window)
    if gated:
        blind_spots(preview, ALL_ROWS)
    if preview.draft.has_groups:
        # A group's traffic is split among its deployments only once the log shows some, and a split looks for a
        # recorded draw. Nothing else that settling adds to a draft reads a further column.
        preview.ledger.engine.query(preview.ledger.relation().select([col.rolls]))
