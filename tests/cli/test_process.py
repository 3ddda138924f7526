"""What only a whole process shows."""

import contextlib
import os
import pty
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.rows import CASES, PRICES, row, write_log
from tokentriage_admin.cli import tokentriage
from tokentriage_admin.ledger.reading import follower
from tokentriage_admin.ledger.times import format_instant, parse_bound

SCRIPTS = sysconfig.get_path("scripts")
COMMAND = Path(SCRIPTS, "tokentriage")
CHEAP = {"default_tier": "cheap"}
WATCHED = """
import atexit, sys
sys.addaudithook(lambda event, arguments: event.startswith("socket.") and print("SOCKET", event, file=sys.stderr))
atexit.register(lambda: print("loaded", *sys.modules, file=sys.stderr))
from tokentriage_admin.cli import main
main()
"""
AS_IF_LARGE = """
from tokentriage_admin.cli import main
from tokentriage_admin.ledger.reading import follower
follower._COMMIT_BYTES, follower.WORKERS = 1, 1
main()
"""


def commands(command=tokentriage, path=()):
    yield path
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, (*path, name))


@pytest.mark.parametrize("path", list(commands()), ids=" ".join)
def test_each_help_has_an_example(run, path):
    assert re.search(rf"Example:\n +tokentriage {' '.join(path)}", run(*path, "--help").stdout)


def test_the_version_is_printed(run):
    assert re.fullmatch(r"tokentriage, version \d+\.\d+\.\d+\n", run("--version").stdout)


@pytest.mark.parametrize(
    ("arguments", "unneeded"),
    [
        ("explain --req-id r1 --log decisions.jsonl", {"django", "duckdb", "pydantic", "yaml", "rich"}),
        ("explain --req-id r1 --log decisions.jsonl --config draft.yaml", {"django"}),
        ("preview --log decisions.jsonl --config draft.yaml", {"django", "rich", "preview.output.wire"}),
        ("preview --log decisions.jsonl --config draft.yaml --all --json", {"django"}),
        ("validate --config draft.yaml", {"django", "duckdb"}),
        ("migrate --config draft.yaml", {"django", "duckdb"}),
    ],
)
def test_a_policy_command_leaves_no_file_opens_no_socket_and_loads_little(given, folder, arguments, unneeded):
    given(CHEAP, {})
    before = {path: path.read_bytes() for path in folder.iterdir()}
    environment = {"HOME": str(folder), "TMPDIR": str(folder), "TOKENTRIAGE_PRICES": str(PRICES)}
    command = [sys.executable, "-c", WATCHED, "policy", *arguments.split()]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert {path: path.is_file() and path.read_bytes() for path in folder.iterdir()} == before
    assert done.stderr.startswith("loaded ") and "SOCKET" not in done.stderr
    assert unneeded.isdisjoint(done.stderr.split())


@pytest.mark.parametrize(("name", "variable"), [("b.jsonl", "a.jsonl:b.jsonl"), ("b:c", '["a.jsonl", "b:c"]')])
def test_the_variable_may_name_several_logs(run, folder, monkeypatch, name, variable):
    write_log(folder / "a.jsonl", [row(1)])
    write_log(folder / name, [row(2)])
    monkeypatch.setenv("TOKENTRIAGE_LOG", variable)
    assert "$0.007000" in run("spend").stdout


def test_output_is_utf_8_whatever_the_pipe_expects():
    command = [COMMAND, "policy", "explain", "--req-id", "tt_split", "--log", CASES / "explain/ledger.jsonl"]
    shown = subprocess.check_output(command, env={"PYTHONIOENCODING": "cp1252"})
    assert shown == (CASES / "explain/tt_split.txt").read_bytes()


def test_a_long_read_shows_progress_only_on_a_terminal(run, given, monkeypatch):
    monkeypatch.setattr(follower, "_COMMIT_BYTES", 1)
    options = "policy", "preview", *given(CHEAP, {})
    assert run(*options).stderr == ""
    screen, terminal = pty.openpty()
    shown = b""
    command = [sys.executable, "-c", AS_IF_LARGE, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env={"TERM": "xterm"}) as child:
        os.close(terminal)
        with contextlib.suppress(OSError):  # Linux ends a terminal's output with an error.
            while more := os.read(screen, 4096):
                shown += more
        os.close(screen)
        assert b"rows:       1 " in child.stdout.read()
    assert b"Reading" in shown and b"100%" in shown


@pytest.mark.parametrize(
    ("tier", "age", "status", "comment"),
    [("cheap", "1d", 0, "(a saving)"), ("sonnet", "1d", 3, "(an increase)"), ("cheap", "8d", 3, "no result")],
)
def test_the_documented_ci_recipe(given, folder, tier, age, status, comment):
    given({"default_tier": tier}, {"ts": format_instant(parse_bound(age))})
    [recipe] = re.findall(r"```sh\n(.*?)```", (Path(__file__).parents[2] / "docs/ci.md").read_text(), re.S)
    environment = os.environ | {"PATH": SCRIPTS + os.pathsep + os.defpath}
    done = subprocess.run(["sh", "-ec", recipe], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (status, (folder / "preview.md").read_text())
    assert done.stdout.partition("\n")[0].endswith(comment)
