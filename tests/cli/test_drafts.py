"""The commands that take a draft and no log: validate, migrate and demo."""

import json
from importlib.resources import files

import pytest

from tests.policy.test_draft import HEAD, load

GATEWAY = HEAD.replace("openai}]", "openai, api_key: SECRET}]") + "admin: {token: SECRET}  # SECRET\n"


def test_validate_gives_warnings_on_standard_error(run, folder):
    (folder / "d.yaml").write_text(GATEWAY, "utf-16")
    result = run("policy", "validate", "--config", "~/d.yaml")
    assert (result.exit_code, result.stdout) == (0, f"valid: policy_rev {load(HEAD).rev}, 2 warnings\n")
    assert result.stderr == (
        "warning: upstreams[0].api_key (line 1): this key is ignored\n"
        "warning: admin (line 8): this section is ignored\n"
    )


@pytest.mark.parametrize("command", ["validate", "migrate", "preview"])
def test_a_bad_draft_gives_all_its_errors(run, folder, command):
    (folder / "d.yaml").write_text(HEAD + '  "seed\\e": 1\n  seed: x\n')
    result = run("policy", command, "--config", "d.yaml")
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.splitlines() == [
        'error: policy.seed\\x1b (line 8): "seed\\x1b" is not a known key; did you mean "seed"?',
        "error: policy.seed (line 9): this must be a whole number",
    ]


def test_migrate_names_the_rev_and_what_it_left_out(run, folder):
    (folder / "d.yaml").write_text(GATEWAY)
    result = run("policy", "migrate", "--config", "d.yaml")
    rev, caveat, left_out, rest = result.stdout.split("\n", 3)
    assert (rev, left_out) == (f"# policy_rev: {load(HEAD).rev}", "# Sections left out: admin")
    assert "matches only rows" in caveat and rest == load(HEAD).normalised
    assert "SECRET" not in result.output


def test_a_migrated_draft_previews_the_same(run, folder, monkeypatch):
    monkeypatch.delenv("TOKENTRIAGE_PRICES")
    draft = files("tokentriage_admin.demo") / "drafts/saves.yaml"
    run("demo", "--out", "demo.jsonl", "--rows", 300)
    (folder / "m.yaml").write_text(run("policy", "migrate", "--config", draft).stdout)
    before, after = (run("policy", "preview", "--config", c, "--log", "demo.jsonl") for c in (draft, "m.yaml"))
    assert before.stdout == after.stdout and "would_cost_delta: -$" in after.stdout
    assert "note: 300 of the rows are synthetic demo rows\n" in after.stderr
    assert run("policy", "migrate", "--config", "m.yaml").stdout == (folder / "m.yaml").read_text()


def test_demo_rows_are_marked_and_follow_the_seed(run, folder):
    (folder / "d.yaml").write_text(HEAD)

    def written(seed):
        assert run("demo", "--out", "demo.jsonl", "--rows", 20, "--seed", seed, "--config", "d.yaml").exit_code == 0
        records = list(map(json.loads, (folder / "demo.jsonl").read_text().splitlines()))
        assert all(record["demo"] for record in records)
        decided = [record for record in records if "decision" in record]
        assert {record["decision"].get("policy_rev") for record in decided} - {None} == {load(HEAD).rev}
        return [record["req_id"] for record in decided]

    first = written(1)
    assert len(first) == 20 and first == written(1) != written(2)


def test_demo_never_replaces_a_real_log(run, given, folder):
    given({"default_tier": "mid"}, {})
    before = (folder / "decisions.jsonl").read_bytes()
    result = run("demo", "--out", "decisions.jsonl")
    assert (result.exit_code, (folder / "decisions.jsonl").read_bytes()) == (1, before)
    assert "not demo rows" in result.stderr


@pytest.mark.parametrize(("options", "status"), [(("--out", "no/where.jsonl"), 1), (("--out", "x", "--rows", 0), 2)])
def test_demo_reports_a_bad_option(run, options, status):
    assert run("demo", *options).exit_code == status
