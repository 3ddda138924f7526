"""Gunicorn's threaded worker, made to give up on a client that stalls and to take in a burst of connections quickly.

One thread accepts every connection. Each system call that it makes gives up the interpreter, which it gets back only
after the threads that are computing have had their share. So it is left as few calls to make as can be.
"""

import contextlib
import logging
import socket
import struct
import sys
import threading
from typing import Any

from gunicorn.util import close_graceful
from gunicorn.workers.gthread import TConn, ThreadWorker

# How long a client may send nothing of a request that it has begun, or read nothing of its answer.
STALL_SECONDS = 20
# How long a thread may compute while another waits for the interpreter. At Python's 5 ms, a burst of connections queues
# for seconds behind a few large drafts.
_SWITCH_SECONDS = 0.0002


class Worker(ThreadWorker):  # type: ignore[misc]
    def init_process(self) -> None:
        self.log.error_log.addFilter(_is_not_a_stall)
        sys.setswitchinterval(_SWITCH_SECONDS)
        super().init_process()

    def run(self) -> None:
        # The pool would start a thread only when a connection needs it, while the accepting thread waits.
        all_started = threading.Barrier(self.cfg.threads + 1)
        for _ in range(self.cfg.threads):
            self.tpool.submit(all_started.wait)
        all_started.wait()
        super().run()

    def accept(self, listener: Any) -> None:
        """Takes all the waiting connections. Gunicorn takes one, and makes several more calls before the next."""
        address = listener.getsockname()
        with contextlib.suppress(BlockingIOError, ConnectionAbortedError):
            while self.nr_conns < self.worker_connections:
                self.enqueue_req(TConn(self.cfg, *listener.accept(), address))
                self.nr_conns += 1

    def handle(self, connection: Any) -> Any:
        # Gunicorn has no setting for this, and it resets Python's own timeout, so the kernel is given the limit.
        for direction in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            connection.sock.setsockopt(socket.SOL_SOCKET, direction, struct.pack("ll", STALL_SECONDS, 0))
        keeps_open = super().handle(connection)
        if not keeps_open:
            # Gunicorn waits up to two seconds for a client to close its side, on the one thread that accepts new
            # connections. So this thread closes the socket, and leaves that one nothing to do. Only ending its reads
            # would leave a client that is still sending stuck until the kernel gives up.
            close_graceful(connection.sock)
            connection.close = lambda graceful=False: None
        return keeps_open


def _is_not_a_stall(record: logging.LogRecord) -> bool:
    """A stall is the client's doing, and its traceback would look like a fault in the server."""
    return not (record.exc_info and isinstance(record.exc_info[1], BlockingIOError))
