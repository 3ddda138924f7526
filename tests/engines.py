"""Fixtures that run a test on each engine."""

import contextlib
import itertools

import pytest

from tests.rows import write_log
from tokentriage_admin.ledger.duck import DuckEngine
from tokentriage_admin.ledger.follower import Follower
from tokentriage_admin.ledger.ledger import Ledger


@pytest.fixture(params=["duckdb"])
def ledger_of(request, tmp_path):
    """A function from rows (or a log's path) to a new ledger that has indexed them."""
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def build(rows):
            folder = tmp_path / f"ledger-{next(numbers)}"
            folder.mkdir()
            log = write_log(folder / "decisions.jsonl", rows) if isinstance(rows, list) else rows
            engine = stack.enter_context(contextlib.closing(DuckEngine(folder / "scratch")))
            follower = Follower(engine, [log])
            follower.sync()
            return Ledger(engine, follower)

        yield build
