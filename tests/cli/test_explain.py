import gzip
import json

import pytest

from tests.rows import CASES, lines, row, write_log

LOG = CASES / "explain/ledger.jsonl"
TO_CHEAP = {"default_tier": "mid", "rules": [{"id": "small", "when": "request.prompt_bytes < 5000", "to": "cheap"}]}


@pytest.mark.parametrize("case", sorted(LOG.parent.glob("*.txt")), ids=lambda case: case.stem)
def test_a_stored_explanation_is_printed_to_the_character(run, case):
    result = run("policy", "explain", "--req-id", case.stem, "--log", LOG)
    assert (result.exit_code, result.stdout, result.stderr) == (0, case.read_text(), "")


def test_json_is_the_stored_row(run):
    result = run("policy", "explain", "--req-id", "tt_select", "--log", LOG, "--json")
    assert json.loads(result.stdout) == json.loads(LOG.read_text().partition("\n")[0])


def test_the_default_log_is_read_with_its_rotations(run, folder):
    (folder / ".tokentriage").mkdir()
    (folder / ".tokentriage/decisions.jsonl.1.gz").write_bytes(gzip.compress(lines([row(1)])))
    write_log(folder / ".tokentriage/decisions.jsonl", [row(2)])
    assert run("policy", "explain", "--req-id", "r1").stdout.startswith("req_id:     r1\n")


@pytest.mark.parametrize("req_id", ["tt_sel", "", "\udcff"])
def test_an_unknown_id_is_one_sentence(run, req_id):
    result = run("policy", "explain", "--req-id", req_id, "--log", LOG)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert result.stderr.startswith("error: no request ")


@pytest.mark.parametrize("more", [(), ("--json",), ("--config", "draft.yaml"), ("--config", "draft.yaml", "--json")])
def test_control_characters_from_a_log_are_escaped(run, given, more):
    text = "a\x1b[2J\r\n\x9b\x7f\u202eb"
    block = {"path": [text], "trace": [{"node": text, "read": {text: text}}]}
    given(TO_CHEAP, {"decision": {"rule": text, "explain": block}})
    shown = run("policy", "explain", "--req-id", "r1", "--log", "decisions.jsonl", *more).stdout
    assert all(line.isprintable() for line in shown.split("\n"))
    assert (json.dumps(text) if "--json" in more else r"rule=a\x1b[2J\r\n\x9b\x7f\u202eb") in shown


def test_a_draft_is_shown_beside_the_stored_decision(run, given):
    options = "policy", "explain", "--req-id", "r1", *given(TO_CHEAP, {})
    logged, drafted = run(*options).stdout.split("\nunder the draft:\n")
    assert "rule=default tier=frontier" in logged
    assert "rule=small tier=cheap upstream=openai model=gpt-4o→gpt-4o-mini\n" in drafted
    assert drafted.endswith("      read request.prompt_bytes = 4000\nchanged:    yes   Δ-$0.003290\n")
    both = json.loads(run(*options, "--json").stdout)
    assert (both["record"], both["draft"]["delta_usd"], both["draft"]["changed"]) == (row(1), -0.00329, True)


def test_a_row_that_lacks_an_input_has_no_dollars_until_one_is_assumed(run, given):
    policy = {"default_tier": "mid", "rules": [{"id": "easy", "when": "signal.d < 1", "to": "cheap"}]}
    options = "policy", "explain", "--req-id", "r1", *given(policy, {})
    assert run(*options).stdout.endswith(
        "changed:    unknown   unavailable: it did not record signal.d, which the draft reads\n"
    )
    assert run(*options, "--assume", "signal.d=0.5").stdout.endswith("Δ-$0.003290\n")


def test_an_assumption_needs_a_draft(run):
    assert run("policy", "explain", "--req-id", "tt_select", "--log", LOG, "--assume", "signal.d=1").exit_code == 2
