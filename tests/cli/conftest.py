import pytest
from click.testing import CliRunner

from tests.rows import PRICES, draft, rows, write_log
from tokentriage_admin.cli import tokentriage


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Commands run in an empty folder, which is also home."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TOKENTRIAGE_PRICES", str(PRICES))
    monkeypatch.delenv("TOKENTRIAGE_LOG", raising=False)
    return tmp_path


@pytest.fixture
def run():
    """An exception that would be a traceback fails the test."""
    return lambda *arguments: CliRunner().invoke(tokentriage, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def given(folder):
    """Writes a draft and a log, and returns the options that name them."""

    def write(policy, *changes, **sections):
        (folder / "draft.yaml").write_text(draft(policy, **sections))
        write_log(folder / "decisions.jsonl", rows(*changes))
        return "--config", "draft.yaml", "--log", "decisions.jsonl"

    return write
