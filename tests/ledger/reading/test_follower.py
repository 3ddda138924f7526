import gzip
import shutil
import threading
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from tests.ledger.reading import entries_of, index, scanned, stored
from tests.rows import lines, row, write_log
from tokentriage_admin.ledger.entries import Companion
from tokentriage_admin.ledger.formats.lines import MAX_LINE
from tokentriage_admin.ledger.reading import follower
from tokentriage_admin.ledger.reading.chunks import CHUNK
from tokentriage_admin.ledger.reading.files import Watcher


@pytest.fixture
def ledger(log):
    with index(log.parent / "data", log) as ledger:
        yield ledger


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def synced(ledger):
    ledger.follower.sync()
    assert ledger.progress().whole
    return sorted(stored(ledger)), ledger.progress().skipped


def test_a_log_is_awaited_and_a_half_written_line_is_picked_up_once_whole(log, ledger):
    assert (synced(ledger), ledger.progress().missing) == (([], 0), [str(log)])
    append(log, lines([row(1)]) + lines([row(2)])[:50])
    assert synced(ledger) == (["r1"], 1)
    append(log, lines([row(2)])[50:-1])
    assert synced(ledger) == (["r1", "r2"], 0)
    append(log, b"\n")
    assert synced(ledger) == (["r1", "r2"], 0)


def test_a_running_follower_finds_new_rows(log, ledger):
    seen = threading.Event()
    ledger.follower.on_commit = lambda progress: progress.rows and seen.set()
    thread = threading.Thread(target=ledger.follower.run)
    thread.start()
    write_log(log, [row(1)])
    seen.wait(60)
    ledger.follower.stopping.set()
    thread.join()
    assert list(stored(ledger)) == ["r1"]


def test_the_end_of_an_overlong_line_is_not_taken_for_a_row(log, ledger):
    append(log, b"x" * (MAX_LINE + CHUNK))
    assert synced(ledger) == ([], 1)
    append(log, lines([row(1), row(2)]))
    assert synced(ledger) == (["r2"], 1)


def test_a_replaced_row_stands_again_when_its_successor_is_deleted(log, ledger):
    write_log(log.with_suffix(".jsonl.1"), [row(1)])
    write_log(log, [row(2, req_id="r1")])
    synced(ledger)
    log.unlink()
    synced(ledger)
    assert ledger.find("r1").row.ts == row(1)["ts"]


def test_a_restart_reads_only_what_is_new_even_after_rotation(log):
    arrivals = t"SELECT req_id, arrived FROM ledger ORDER BY ts"
    write_log(log, [row(1), row(2)])
    with index(log.parent / "data", log) as ledger:
        synced(ledger)
        before = ledger.engine.query(arrivals)
    log.with_suffix(".jsonl.1.gz").write_bytes(gzip.compress(log.read_bytes() + lines([row(3)])))
    write_log(log, [row(4)])
    with index(log.parent / "data", log) as ledger:
        assert not ledger.progress().whole
        assert synced(ledger) == (["r1", "r2", "r3", "r4"], 0)
        assert ledger.engine.query(arrivals)[:2] == before


def watch(ledger):
    """The ids that a reader would total, just after each change to the rows, wherever the index is called whole."""
    seen, commit = set(), ledger.engine.apply

    def watched(*arguments):
        commit(*arguments)
        if ledger.progress().whole:
            seen.add(tuple(sorted(stored(ledger))))

    ledger.engine.apply = watched
    return seen


@pytest.mark.parametrize("change", ["rewritten", "many commits"])
def test_the_index_is_not_whole_in_the_middle_of_a_change(log, ledger, monkeypatch, change):
    write_log(log, [row(1), row(2)])
    synced(ledger)
    seen, since = watch(ledger), ledger.progress().whole_since
    if change == "rewritten":
        write_log(log, [row(2), row(1), row(3)])
    else:
        monkeypatch.setattr(follower, "_COMMIT_BYTES", 1)
        append(log, lines(row(n, pad="x" * CHUNK) for n in (1, 3, 4)))
    assert seen <= {("r1", "r2"), tuple(synced(ledger)[0])}
    assert ledger.progress().whole_since > since


def test_a_total_survives_a_backlog_that_is_large_enough_for_workers(log, ledger, monkeypatch):
    write_log(log, [row(1)])
    synced(ledger)
    monkeypatch.setattr(follower, "PARALLEL_FROM", 0)
    with ledger.whole():
        append(log, lines([row(2), row(3)]))
        assert synced(ledger) == (["r1", "r2", "r3"], 0)


def test_a_copy_and_truncate_during_indexing_loses_nothing(log, ledger, monkeypatch):
    def rotate(progress):
        if progress.rows and log.stat().st_size:
            shutil.copy(log, log.with_suffix(".jsonl.1"))
            log.write_bytes(b"")

    monkeypatch.setattr(follower, "_COMMIT_BYTES", 1)
    write_log(log, [row(n, pad="x" * CHUNK) for n in (1, 2, 3)])
    ledger.follower.on_commit = rotate
    assert synced(ledger) == (["r1", "r2", "r3"], 0)


# Few ids and few times, so that rows often replace each other and tie.
IDS = st.sampled_from(["a", "b", "c", "d", "e", "f"])
RECORDS = st.one_of(
    st.builds(lambda req_id, second, n: row(second, req_id=req_id, n=n), IDS, st.integers(0, 2), st.integers(0, 99)),
    st.builds(lambda req_id, n: {"kind": "feedback", "req_id": req_id, "n": n}, IDS, st.integers(0, 99)),
    st.just("neither"),
)
TEXT = st.lists(RECORDS, min_size=1, max_size=4).map(lines)
PICK = st.integers(0, 999)


class Logs(RuleBasedStateMachine):
    def __init__(self, folder):
        super().__init__()
        self.log, self.unwritten = folder / "d.jsonl", b""
        self.start()
        self.write(lines([row(0, req_id="a"), row(1, req_id="b")]), 0)

    def start(self):
        self.opened = index(self.log.parent / "data", self.log)
        self.ledger = self.opened.__enter__()

    def files(self):
        files = Watcher([self.log]).look().files
        return [Path(path) for path in sorted(files, key=lambda path: files[path].order)]

    @rule(text=TEXT, held_back=st.sampled_from([0, 0, 1, 20]))
    def write(self, text, held_back):
        text = self.unwritten + text
        cut = max(len(text) - held_back, 0)
        append(self.log, text[:cut])
        self.unwritten = text[cut:]

    @rule()
    def writer_dies(self):
        self.unwritten = b""

    @rule(copy=st.booleans())
    def rotate(self, copy):
        self.log.touch()
        for path in self.files()[:-1]:
            _, _, number, *gz = path.name.split(".")
            path.rename(path.with_name(".".join([self.log.name, str(int(number) + 1), *gz])))
        (shutil.copy if copy else shutil.move)(self.log, self.log.with_suffix(".jsonl.1"))
        self.log.write_bytes(b"")

    @rule(watched=st.booleans())
    def compress(self, watched):
        for path in [path for path in self.files() if path.suffix[1:].isdigit()][:1]:
            packed, target = gzip.compress(path.read_bytes(), mtime=0), path.with_name(f"{path.name}.gz")
            for part in (packed[:-30], packed[-30:]):
                append(target, part)
                if watched:
                    self.index_equals_a_fresh_read()
            path.unlink()

    @rule(text=TEXT, in_place=st.booleans())
    def replace(self, text, in_place):
        new = self.log if in_place else self.log.with_name("new")
        new.write_bytes(text)
        new.replace(self.log)

    @rule(size=PICK)
    def truncate(self, size):
        with self.log.open("ab") as file:
            file.truncate(size)

    @rule(pick=PICK)
    def delete(self, pick):
        if files := self.files():
            files[pick % len(files)].unlink()

    @rule()
    def restart(self):
        self.opened.__exit__(None, None, None)
        self.start()

    @rule()
    def index_equals_a_fresh_read(self):
        synced(self.ledger)
        rows, fresh = scanned(self.log)
        assert stored(self.ledger) == rows
        assert [(s.path, s.rows, s.skipped, s.skips) for s in self.ledger.progress().sources] == [
            (s.path, s.rows, s.skipped, s.skips) for s in fresh.sources
        ]
        companions = [entry for entry in entries_of(self.log)[0] if isinstance(entry, Companion)]
        for req_id in "abcdef":
            assert (self.ledger.find(req_id) is None) == (req_id not in rows)
            assert self.ledger.engine.companions(req_id, 999) == [raw for of, raw in companions if of == req_id]

    def teardown(self):
        try:
            self.index_equals_a_fresh_read()
        finally:
            self.opened.__exit__(None, None, None)


def test_the_index_mirrors_the_files_whatever_happens_to_them(tmp_path_factory):
    quick = settings(max_examples=15, stateful_step_count=25)
    run_state_machine_as_test(lambda: Logs(tmp_path_factory.mktemp("logs")), settings=quick)
