"""Runs the application under gunicorn, after the checks that give a clearer message than a failed worker would."""

import socket
import subprocess
import sys
import time
from typing import Any

import click
from gunicorn.app.base import BaseApplication
from gunicorn.util import import_app

from tokentriage_admin.config import Config
from tokentriage_admin.errors import UserError
from tokentriage_admin.ledger.opening import hold, in_use
from tokentriage_admin.pricing.catalog import Catalog

# A connection holds a thread for as long as its request takes to arrive or waits for its turn, so there are many more
# threads than the queries that may run at once. The workers share them out, since a container may limit their number.
THREADS, _FEWEST_THREADS = 640, 128
# Longer than most clients and proxies keep an idle connection: one that is closed under a request is an error to them.
_KEEP_ALIVE_SECONDS = 130
_DEMO_LIFETIME = 24 * 3600


class _Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            if name in self.cfg.settings:
                self.cfg.set(name, value)

    def load(self) -> Any:
        return import_app("tokentriage_admin.wsgi")


def _open_ledger(worker: object) -> None:
    """Only after the fork: an engine's threads would not survive it."""
    import_app("tokentriage_admin.web.runtime:start")()


def _stop_following(arbiter: object, worker: object) -> None:
    import_app("tokentriage_admin.web.runtime:stop")()


def run(config: Config, workers: int) -> None:
    Catalog(config.prices)
    config.make_data_dir()
    if not config.clickhouse_url and not hold(config.data_dir / "serve.lock"):
        raise UserError(in_use(config))
    _check_address(config)
    if config.demo:
        _refresh_demo_log(config)
    reading = "synthetic demo traffic" if config.demo else ", ".join(map(str, config.logs)) or "ClickHouse"
    click.echo(f"TokenTriage Admin: {config.url}/\n  reading {reading}\n  data in {config.data_dir}")
    options = {
        "bind": config.bind,
        "workers": workers,
        "worker_class": "tokentriage_admin.cli.worker.Worker",
        "threads": max(THREADS // workers, _FEWEST_THREADS),
    }
    options |= {"preload_app": True, "loglevel": "warning", "graceful_timeout": 3}
    options |= {"post_worker_init": _open_ledger, "worker_exit": _stop_following, "keepalive": _KEEP_ALIVE_SECONDS}
    # A long request id or filter makes a long URL.
    _Server(options | {"limit_request_line": 8190, "control_socket_disable": True}).run()


def _check_address(config: Config) -> None:
    host, port = config.host.strip("[]"), int(config.bind.rpartition(":")[2])
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise UserError(f"cannot listen on {config.bind}: {error.strerror}; choose another --bind") from None


def _refresh_demo_log(config: Config) -> None:
    """The demo's traffic ends about now. Another process writes it, since this one must not start an engine."""
    [log] = config.logs
    if not log.exists() or time.time() - log.stat().st_mtime > _DEMO_LIFETIME:
        partial = log.with_name("partial")
        partial.unlink(missing_ok=True)
        click.echo("Writing demo traffic…")
        write = [sys.executable, "-P", "-m", "tokentriage_admin", "demo", "--out", str(partial)]
        if failure := subprocess.run(write, capture_output=True, text=True, check=False).returncode:
            raise UserError(f"the demo log could not be written to {config.data_dir} (status {failure})")
        partial.replace(log)
