import contextlib

from tests.rows import row, write_log
from tokentriage_admin.ledger.duck import DuckEngine
from tokentriage_admin.ledger.follower import Follower


def test_the_index_reuses_the_space_of_deleted_files(tmp_path):
    logs, index, sizes = tmp_path / "logs", tmp_path / "index.duckdb", []
    logs.mkdir()
    with contextlib.closing(DuckEngine(tmp_path / "scratch", index)) as engine:
        follower = Follower(engine, [logs])
        for day in range(8):
            write_log(logs / f"day{day}.jsonl", [row(day * 17_000 + n) for n in range(17_000)])
            (logs / f"day{day - 1}.jsonl").unlink(missing_ok=True)
            follower.sync()
            engine.query("CHECKPOINT store")
            sizes.append(sum(file.stat().st_size for file in tmp_path.glob("index.*")))
    assert sizes[-1] < 5 * sizes[0], sizes
