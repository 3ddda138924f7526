"""What happens to logs on a real machine: logrotate, lost permissions, lost mounts, and very many files."""

import json
import multiprocessing
import os
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from tests.ledger.reading import index, stored
from tests.rows import lines, row, write_log
from tests.servers import program
from tokentriage_admin.ledger.reading import files, follower

NOBODY = 65534


def changes_of(ledger):
    changes, apply = [], ledger.engine.apply
    ledger.engine.apply = lambda name, change: (changes.append(change), apply(name, change))
    return changes


def rows_in(changes):
    return sum(block.records for change in changes for batch in change.batches for block in batch.blocks)


@pytest.mark.parametrize("how", ["create", "copytruncate", "create\ndateext", "create\nextension .jsonl"])
def test_logrotate_with_compress_brings_only_the_new_rows(log, how):
    # This gzip pauses halfway, so that the follower meets a half-written copy.
    slow = log.with_name("slow")
    slow.write_text("#!/bin/sh\ngzip | { dd bs=1 count=900 2>/dev/null; sleep 0.2; cat; }\n")
    slow.chmod(0o700)
    config = log.with_name("rotate.conf")
    config.write_text(f"{log} {{\nrotate 5\ncompress\ncompresscmd {slow}\ncompressext .gz\n{how}\n}}\n")
    config.chmod(0o600)
    write_log(log, map(row, range(2000)))
    with index(log.parent / "data", log) as ledger:
        ledger.follower.sync()
        changes, before = changes_of(ledger), ledger.progress()
        with log.open("ab") as file:
            file.write(lines(map(row, range(2000, 2003))))
        ledger.follower.sync()
        command = [program("logrotate"), "--force", "--state", log.with_name("state"), config]
        with subprocess.Popen(command) as rotation:
            while rotation.poll() is None:
                ledger.follower.sync(routine=True)
                assert (ledger.progress().rows, ledger.progress().gaps) == (2003, [])
        ledger.follower.sync()
        assert (rotation.returncode, [source.is_compressed for source in ledger.progress().sources]) == (
            0,
            [True, False],
        )
        assert ledger.engine.query(t"SELECT count(*), count_if(arrived > {before.updated}) FROM ledger") == [(2003, 3)]
        assert (rows_in(changes), ledger.progress().whole_since) == (3, before.whole_since)


def state(ledger):
    ledger.follower.sync()
    progress = ledger.progress()
    return sorted(stored(ledger)), progress.whole, progress.has_unreadable, progress.warnings


def forbid(name, log, mode):
    with tempfile.TemporaryDirectory() as own, index(Path(own), write_log(Path(own, "d.jsonl"), [row(1)])) as ledger:
        state(ledger)  # Imports what it needs while it still may.
    if os.getuid() == 0:  # Root may read anything.
        os.setuid(NOBODY)
    with tempfile.TemporaryDirectory() as temporary:
        (logs := Path(temporary, "var/logs")).mkdir(parents=True)
        write_log(logs / "d.jsonl.1", [row(1)])
        write_log(logs / "d.jsonl", [row(2)])
        with index(Path(temporary, "data"), logs / log) as ledger:
            ledger.follower.sync()
            (forbidden := (logs / name).resolve()).chmod(mode)
            states = [state(ledger)]
        with index(Path(temporary, "data"), logs / log) as ledger:
            states.append(state(ledger))
            forbidden.chmod(0o700)
            return *states, state(ledger)


@pytest.mark.parametrize(
    ("name", "log", "mode", "named"),
    [
        ("d.jsonl", "d.jsonl", 0, "d.jsonl"),
        ("d.jsonl.1", "", 0, "d.jsonl.1"),
        ("", "d.jsonl", 0, "logs"),
        ("", "d.jsonl", 0o100, "logs"),
        ("", "", 0, "logs"),
        ("", "", 0o400, "logs"),
        ("..", "", 0, "var"),
    ],
)
def test_a_path_that_may_not_be_read_keeps_its_rows_and_is_named_with_the_cure(name, log, mode, named):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        forbidden, restarted, afterwards = process.submit(forbid, name, log, mode).result()
    warning = f"{named} cannot be read: permission denied; give the user that runs tokentriage read access to it"
    assert forbidden == restarted == (["r1", "r2"], True, True, [warning])
    assert afterwards == (["r1", "r2"], True, False, [])


@pytest.mark.parametrize("log", ["logs", "logs/d.jsonl", "link.jsonl"])
@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_a_folder_that_vanishes_keeps_its_rows(tmp_path, log, leaves_mount_point):
    (logs := tmp_path / "logs").mkdir()
    (tmp_path / "link.jsonl").symlink_to(write_log(logs / "d.jsonl", [row(1)]))
    with index(tmp_path / "data", tmp_path / log) as ledger:
        ledger.follower.sync()
        logs.rename(tmp_path / "away")
        if leaves_mount_point:
            logs.mkdir()
        assert state(ledger) == (["r1"], True, True, [f"logs {files.GONE}"])
        (tmp_path / "away").replace(logs)
        assert state(ledger) == (["r1"], True, False, [])


def test_a_lost_folder_is_named_before_lesser_gaps(tmp_path):
    for name in "az":
        (tmp_path / name).mkdir()
        write_log(tmp_path / name / "d.jsonl", [row(1)])
    (tmp_path / "a/d.jsonl.bak").touch()
    (tmp_path / "a/e.json").write_text("[{}")
    with index(tmp_path / "data", tmp_path / "a", tmp_path / "z") as ledger:
        ledger.follower.sync()
        shutil.rmtree(tmp_path / "z")
        assert [warning.split()[0] for warning in state(ledger)[3]] == ["z", "e.json", "d.jsonl.bak"]


def test_a_subfolder_that_is_deleted_takes_its_rows_with_it(tmp_path):
    for day in (1, 2):
        (folder := tmp_path / f"logs/day-{day}").mkdir(parents=True)
        write_log(folder / "d.jsonl", [row(day)])
    with index(tmp_path / "data", tmp_path / "logs") as ledger:
        ledger.follower.sync()
        shutil.rmtree(tmp_path / "logs/day-1")
        assert state(ledger) == (["r2"], True, False, [])


def test_many_small_files_share_commits_and_new_ones_cost_only_themselves(tmp_path, monkeypatch):
    def write(numbers):
        for number in numbers:
            (folder := tmp_path / f"logs/day-{number // 500}").mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.json").write_text(json.dumps(row(number), indent=number % 2 or None))
        time.sleep(0.1)  # A file that has only just changed is looked at again.

    monkeypatch.setattr(files, "_THOROUGH_SHARE", 1e-9)
    monkeypatch.setattr(follower, "_COMMIT_BYTES", 2**22)
    write(range(1200))
    with index(tmp_path / "data", tmp_path / "logs") as ledger:
        changes = changes_of(ledger)
        ledger.follower.sync(routine=True)
        before = ledger.progress()
        # Three commits have rows. One before them says that the index is not whole, and one after that it is.
        assert (before.files, before.rows, len(before.file_names), len(changes) <= 5) == (1200, 1200, 10, True)
        changes.clear()
        write([1200, 1201, 1500])
        ledger.follower.sync(routine=True)
        assert ([len(change.written) for change in changes], rows_in(changes)) == ([3], 3)
        assert (ledger.progress().whole_since, len(stored(ledger))) == (before.whole_since, 1203)
        looked_at, status = [], files._status
        monkeypatch.setattr(files, "_status", lambda path: looked_at.append(path) or status(path))
        ledger.follower.sync(routine=True)
        assert (len(changes), len(looked_at) < 150) == (1, True)
