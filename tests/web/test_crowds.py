"""A crowd of requests for one view takes turns, and those for other views do not wait for it."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rows import row, write_log
from tests.servers import eventually, running
from tests.web.test_stalled_clients import HEAD, send
from tokentriage_admin.ledger.engines import slots
from tokentriage_admin.web import crowds

MANY = 30


@pytest.fixture
def crowd():
    """Sends MANY requests to a view that holds them. Gives the application, and the requests that reached the view."""
    reached, ending = [], threading.Event()

    def start(method="GET", lane=None):
        def view(environ, start_response):
            if environ["PATH_INFO"] == "/spend/":
                with lane.take() if lane else contextlib.nullcontext():
                    reached.append(environ)
                    ending.wait()
            return [b"done"]

        application = crowds.TakingTurns(view)
        for _ in range(MANY):
            before = len(reached)
            answers.append(pool.submit(application, {"REQUEST_METHOD": method, "PATH_INFO": "/spend/"}, None))
            if before < crowds.CROWD:
                eventually(lambda before=before: len(reached) > before)
        return application, reached

    answers = []
    with ThreadPoolExecutor(MANY) as pool:
        yield start
        ending.set()
    assert [answer.result() for answer in answers] == [[b"done"]] * MANY


def test_a_crowd_waits_its_turn_while_another_view_answers(crowd, monkeypatch):
    monkeypatch.setattr(crowds, "PATIENCE_SECONDS", 600)
    application, reached = crowd()
    eventually(lambda: len(reached) >= crowds.CROWD + crowds.TURNS)
    assert application({"REQUEST_METHOD": "GET", "PATH_INFO": "/healthz"}, None) == [b"done"]
    assert len(reached) == crowds.CROWD + crowds.TURNS


@pytest.mark.parametrize(
    ("patience", "how"),
    [
        pytest.param(600, {"lane": slots.Lane("tests", MANY, 0, 600, 0)}, id="work in a lane"),
        pytest.param(600, {"method": "POST"}, id="a body"),
        pytest.param(0.01, {}, id="a turn that is stuck"),
    ],
)
def test_what_may_take_long_keeps_nobody_from_a_turn(crowd, monkeypatch, patience, how):
    monkeypatch.setattr(crowds, "PATIENCE_SECONDS", patience)
    _, reached = crowd(**how)
    assert eventually(lambda: len(reached) == MANY, seconds=30)


def test_every_request_of_a_burst_is_answered(tmp_path):
    with (
        running(tmp_path, "--log", write_log(tmp_path / "log.jsonl", [row(1)])) as server,
        contextlib.ExitStack() as stack,
    ):
        clients = [send(stack, server, f"GET {path} {HEAD}\r\n") for path in ("/requests/", "/spend/") * 150]
        assert server.answers("/healthz")
        assert server.http.get("/requests/r1", headers={"HX-Request": "true"}).is_success
        assert {client.recv(12)[9:] for client in clients} - {b"429"} == {b"200"}
        assert "Traceback" not in server.output.read_text()
