"""Each job beside the best alternative."""

import contextlib
import itertools
import json
import math
import random
import sqlite3
import statistics
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import engines
from benchmarks.data import FOLDER, Simple, log_of, req_id
from benchmarks.harness import (
    Dashboard,
    dashboard,
    in_pauses,
    in_turns,
    listening,
    median,
    output,
    table,
    timed,
    wait_for,
)
from benchmarks.loop import decide

_SAMPLE = 50_000
_SMALL = 5_000

Line = tuple[str, str, float, float]


def _agreeing_in_turns(
    ours: Callable[[Simple], Any], theirs: Callable[[Simple], list[float]], runs: int
) -> tuple[float, float]:
    """Both sides preview each of some new policies, and must give the same rows, changed rows and delta."""
    policies, bodies, answers = [Simple.new() for _ in range(runs)], [], []
    both = in_turns(
        lambda: bodies.append(ours(policies[len(bodies)])), lambda: answers.append(theirs(policies[len(answers)])), runs
    )
    for body, answer in zip(bodies, answers, strict=True):
        figures = body["rows"], body["changed"], body["would_cost_delta_usd"]
        assert all(math.isclose(a, b, rel_tol=1e-9) for a, b in zip(figures, answer, strict=True)), (figures, answer)
    return both


def _draft_file(policy: Simple) -> Path:
    (FOLDER / "draft.yaml").write_text(policy.yaml())
    return FOLDER / "draft.yaml"


def _preview(log: Path, policy: Simple, *flags: str) -> str:
    return output("tokentriage", "policy", "preview", "--config", _draft_file(policy), "--log", log, *flags)


def _as_array(log: Path) -> tuple[Path, list[Any]]:
    rows = [json.loads(line) for line in log.read_bytes().splitlines()]
    log.with_name("array.json").write_text(json.dumps(rows))
    return log.with_name("array.json"), rows


def _previews(server: Dashboard, log: Path, rows: int) -> Iterator[Line]:
    by_hand = partial(engines.by_hand, log, tiers=engines.priced_tiers())
    api, query = _agreeing_in_turns(lambda policy: server.replay(policy.yaml()), by_hand, 5)
    yield "preview over HTTP, API", "hand-written DuckDB query", api, query
    page = median(lambda: server.preview(Simple.new().yaml()))
    yield "preview over HTTP, page with breakdowns", "the same query", page, query

    policy, sample = Simple.new(), log_of(_SAMPLE)
    array, parsed = _as_array(sample)
    expected = Counter(" ".join(decide(row, *policy)) for row in parsed)
    by_rule = {
        line["rule"]: line["rows"] for line in json.loads(_preview(sample, policy, "--all", "--json"))["by_rule"]
    }
    assert by_rule == Counter(decision.split()[0] for decision in expected.elements())
    for name, evaluate, runs in (
        ("OPA", partial(engines.opa, array, policy), 3),
        ("ZEN", partial(engines.zen_expression, parsed, policy), 15),
    ):
        ours, theirs = [], []
        for _ in range(runs):
            ours.append(timed(lambda: server.replay(Simple.new().yaml()))[0] / rows)
            seconds, decisions = evaluate()
            assert decisions == expected, name
            theirs.append(seconds / _SAMPLE)
        yield "preview over HTTP, per row", f"{name}, evaluation only", *map(statistics.median, (ours, theirs))


def _commands(log: Path, rows: int) -> Iterator[Line]:
    loop, tiers = [sys.executable, "-m", "benchmarks.loop", log], engines.priced_tiers()
    both = _agreeing_in_turns(
        lambda policy: json.loads(_preview(log, policy, "--all", "--json")),
        lambda policy: json.loads(output(*loop, json.dumps([policy, tiers]))),
        3,
    )
    yield "`policy preview --all`, cold", "`json.loads` loop", *both
    small = log_of(_SMALL)
    array, _ = _as_array(small)
    both = in_turns(lambda: _preview(small, Simple.new()), lambda: output(*engines.opa_command(array, Simple.new())), 7)
    yield "`policy preview`, 5,000 rows", "`opa eval`", *both
    for name, wanted in (("newest", req_id(rows - 1)), ("oldest", req_id(0))):
        explain = ["tokentriage", "policy", "explain", "--req-id", wanted, "--log", log]
        grep = ["sh", "-c", 'grep "$0" "$1" | jq .', wanted, log]
        assert json.loads(output(*explain, "--json")) == json.loads(output(*grep))
        both = in_turns(partial(output, *explain), partial(output, *grep), 7)
        yield f"`policy explain`, {name} id", "`grep ID \\| jq`", *both


def _first_index(log: Path) -> float:
    with dashboard(log) as server:
        return server.first_index


def _browsing(server: Dashboard, log: Path, rows: int) -> Iterator[Line]:
    database = FOLDER / "peer.db"
    database.unlink(missing_ok=True)
    insert = ["sqlite-utils", "insert", database, "rows", log, "--nl", "--pk", "req_id", "--silent"]
    yield "first index", "`sqlite-utils insert`", *in_pauses(partial(_first_index, log), insert)
    # Datasette gets real columns to filter on, rather than JSON to parse.
    with contextlib.closing(sqlite3.connect(database)) as connection:
        connection.executescript("""
            PRAGMA journal_mode = OFF; ALTER TABLE rows ADD tier; ALTER TABLE rows ADD team;
            UPDATE rows SET tier = json_extract(decision, '$.tier'), team = json_extract(dims, '$.team')""")
    options = ["--setting", "sql_time_limit_ms", "60000", "--setting", "suggest_facets", "off"]
    with listening(lambda port: ["datasette", database, "--port", port, *options]) as (process, http):
        wait_for(process, http, "/-/versions.json")
        filters = [
            f"tier={tier}&team={team}" for tier in ("cheap", "mid", "frontier") for team in ("search", "devtools")
        ]
        newest = http.get(f"/peer/rows.json?{filters[0]}&_sort_desc=ts&_size=50&_shape=array").json()
        page = server.get(f"/requests/?{filters[0]}").text
        assert [part.split('"')[0] for part in page.split('data-request="')[1:]] == [row["req_id"] for row in newest]
        each = itertools.cycle(filters)
        theirs = median(lambda: http.get(f"/peer/rows?{next(each)}&_sort_desc=ts&_size=50").raise_for_status(), 6)
        yield "filtered list page", "Datasette", median(lambda: server.get(f"/requests/?{next(each)}"), 6), theirs
        # Each side sees the ids once beforehand, so that neither is timed reading from a cold disk.
        our_ids, their_ids = itertools.tee(itertools.cycle(req_id(random.randrange(rows)) for _ in range(500)))
        sides = (
            lambda: server.get(f"/requests/{next(our_ids)}", fragment=True),
            lambda: http.get(f"/peer/rows/{next(their_ids)}").raise_for_status(),
        )
        in_turns(*sides, 500)
        yield "drawer", "Datasette's row page", *in_turns(*sides, 500)
    database.unlink()


def run(server: Dashboard, rows: int) -> None:
    log = log_of(rows)
    lines = itertools.chain(_previews(server, log, rows), _commands(log, rows), _browsing(server, log, rows))
    table(
        [f"Work, on {rows:,} rows", "Beside", "Ours", "Theirs", "Ratio"],
        ((*line, f"{line[3] / line[2]:.1f}×") for line in lines),
    )
