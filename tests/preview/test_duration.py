"""The delta per 30 days is right, or is left out."""

import pytest

from tests.preview.previews import CHEAP, FRONTIER, preview_of
from tests.rows import START, row
from tokentriage_admin.ledger.times import MINUTE, Window, format_instant

HOUR = 60 * MINUTE
# A request every hour for ten days.
STEADY = range(241)


@pytest.mark.parametrize(
    ("hours", "since", "days"),
    [
        pytest.param(STEADY, None, 10, id="steady"),
        pytest.param([0, *range(60, 241)], None, 10, id="a weekend first"),
        pytest.param([-2000, *STEADY], None, None, id="an old row"),
        pytest.param([*STEADY, 400], None, None, id="a late row"),
        pytest.param([-2000, *STEADY], -480, None, id="an old row makes the log seem to fill the window"),
        pytest.param([-2000, *STEADY], 0, 10, id="a window that leaves the old row out"),
    ],
)
def test_stray_rows_do_not_shrink_the_figure(ledger_of, hours, since, days):
    ledger = ledger_of([row(number, ts=format_instant(START + hour * HOUR)) for number, hour in enumerate(hours)])
    window = Window() if since is None else Window(START + since * HOUR)
    result = preview_of(ledger, {"default_tier": "cheap"}).run(window)
    monthly = result.per_30_days and result.per_30_days.pico
    assert monthly == (days and (CHEAP - FRONTIER) * result.total.rows * 30 // days)
