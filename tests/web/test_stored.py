"""What the first release stored must open in every later one. Never regenerate the dump; add another beside it."""

import contextlib
import sqlite3

import httpx

from tests.rows import CASES, PRICES
from tests.servers import running
from tests.sites import PASSWORD
from tests.web.test_serve import post_form


def test_the_first_releases_accounts_tokens_and_previews_open(tmp_path):
    (tmp_path / "data").mkdir()
    with contextlib.closing(sqlite3.connect(tmp_path / "data/admin.sqlite3")) as database:
        database.executescript((CASES / "stored-0.1.sql").read_text())
        [(saved,)] = database.execute("SELECT id FROM preview_savedpreview")
    log = CASES / "sample/ledger.jsonl"
    with running(tmp_path, "--log", log, "--prices", PRICES) as server, httpx.Client(base_url=server.url) as browser:
        assert browser.get("/previews/", headers={"Authorization": "Bearer tta_stored"}).status_code == 200
        post_form(browser, "/login/", username="ops", password=PASSWORD)
        assert browser.get(f"/previews/{saved}/export.json").json()["would_cost_delta_usd"] == 6.361757
        assert "+$6.361757" in browser.get(f"/previews/{saved}/?by=model").text
        assert len(browser.get(f"/previews/{saved}/export.csv").text.splitlines()) == 199
