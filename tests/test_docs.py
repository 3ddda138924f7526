"""The manual says what the product does."""

import json
import os
import re
import subprocess

import pytest

from tests.rows import row, write_log
from tests.servers import BIN, ROOT, environment, running
from tokentriage_admin.cli import tokentriage

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = (ROOT / "docs/commands.md").read_text()


def commands(command=tokentriage, name="tokentriage"):
    yield name, command
    for inner, each in getattr(command, "commands", {}).items():
        yield from commands(each, f"{name} {inner}")


def run_example(page, folder, **variables):
    [script] = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    variables = environment(PATH=f"{BIN}{os.pathsep}{os.environ['PATH']}", **variables)
    return subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=variables, capture_output=True, text=True, check=True
    ).stdout


def test_every_command_and_flag_is_documented_and_no_other():
    flags = {flag for _, command in commands() for option in command.params for flag in option.opts if flag[0] == "-"}
    assert set(re.findall(r"`(--[a-z-]+)", REFERENCE)) == flags | {"--help"}
    leaves = {name for name, command in commands() if not hasattr(command, "commands")}
    assert set(re.findall(r"\| `(tokentriage [a-z -]+)`", REFERENCE)) == leaves


def test_every_variable_is_documented_and_no_other():
    variable = r"\b(TOKENTRIAGE_[A-Z_]+|DATABASE_URL)\b"
    source = "".join(path.read_text() for path in (ROOT / "tokentriage_admin").rglob("*.py"))
    assert set(re.findall(variable, REFERENCE)) == set(re.findall(variable, source))


@pytest.mark.parametrize(
    ("page", "shows"), [("explaining.md", "path:       root"), ("previewing.md", "assumed_inputs")]
)
def test_the_examples_run(page, shows, tmp_path):
    assert shows in run_example(page, tmp_path)


def test_the_api_example_runs(tmp_path):
    with running(tmp_path, "--log", write_log(tmp_path / "decisions.jsonl", [row(1)])) as server:
        assert json.loads(run_example("api.md", tmp_path, URL=server.url))["changed"] == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
