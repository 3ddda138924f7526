import contextlib

from tests.rows import lines, row, write_log
from tokentriage_admin.ledger import duck_places
from tokentriage_admin.ledger.columns import id_hash
from tokentriage_admin.ledger.duck import DuckEngine
from tokentriage_admin.ledger.follower import Follower
from tokentriage_admin.ledger.ledger import Ledger


def test_rows_are_found_before_and_after_they_are_placed(tmp_path, monkeypatch):
    monkeypatch.setattr(duck_places, "UNPLACED_ROWS", 4)
    assert id_hash("plumless") == id_hash("buckeroo")
    log = write_log(tmp_path / "a.jsonl", [row(1), row(2), row(3, req_id="plumless"), row(4, req_id="buckeroo")])
    with contextlib.closing(DuckEngine(tmp_path / "scratch")) as engine:
        ledger = Ledger(engine, Follower(engine, [log]))
        ledger.follower.poll()
        assert engine.places_of(0) != ["TRUE"]
        with log.open("ab") as file:
            file.write(lines([row(5), row(6, req_id="r1")]))
        ledger.follower.poll()
        expected = {"r1": 6, "r2": 2, "plumless": 3, "buckeroo": 4, "r5": 5}
        assert {req_id: int(ledger.find(req_id).row.ts[-3:-1]) for req_id in expected} == expected
        assert ledger.find("r9") is None
