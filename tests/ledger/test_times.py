from zoneinfo import ZoneInfo

import pytest

from tokentriage_admin.errors import UserError
from tokentriage_admin.ledger.times import Window, format_instant, parse_instant


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("2026-07-14T09:00:00.123456789Z", "2026-07-14T09:00:00.123456789Z"),
        ("2026-07-14T09:00:00.5+05:45", "2026-07-14T03:15:00.5Z"),
        ("2026-01-24T20:08:00-08:00", "2026-01-25T04:08:00Z"),
        ("2026-07-14t09:00:00z", "2026-07-14T09:00:00Z"),
        ("2016-12-31T23:59:60Z", "2017-01-01T00:00:00Z"),
    ],
)
def test_any_offset_and_nanoseconds_are_kept(text, utc):
    assert format_instant(parse_instant(text)) == utc


def test_a_date_is_a_day_in_the_viewers_zone():
    instant, zone = parse_instant("2026-01-25T04:08:00Z"), ZoneInfo("America/Los_Angeles")
    assert instant in Window.parse("2026-01-24", "2026-01-25", zone)
    assert instant not in Window.parse("2026-01-25", "2026-01-26", zone)


def test_a_window_holds_its_start_and_not_its_end():
    assert [instant in Window(1, 3) for instant in range(4)] == [False, True, True, False]


@pytest.mark.parametrize(("since", "until"), [("yesterday", None), ("2026-07-14", "2026-07-14")])
def test_a_window_that_is_unreadable_or_empty_is_refused(since, until):
    with pytest.raises(UserError):
        Window.parse(since, until)
