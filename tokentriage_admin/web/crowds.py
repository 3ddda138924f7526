"""Keeps a crowd of requests for one view from slowing those for the others.

Even refusing a request takes a millisecond or two of Python. Hundreds that arrive together would all compete for the
interpreter, and a health check or a drawer would wait for every one of them. So once a view is crowded, further
requests for it take turns, and sleep until theirs.
"""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from django.conf import settings
from django.urls import Resolver404, resolve

from tokentriage_admin.ledger.engines import slots

# A view is crowded while it has more requests than this in hand.
CROWD = 8
# How many requests may have a turn at once, among all the crowded views.
TURNS = 2
# A request goes on without a turn after this long, so that one which is stuck in its turn cannot hold up the rest.
PATIENCE_SECONDS = 10


class TakingTurns:
    """Wraps the whole application, since Django takes a lock that all threads share even before its middleware runs."""

    def __init__(self, application: WSGIApplication) -> None:
        self._application = application
        self._turns = threading.Semaphore(TURNS)
        # The threads that have a request for each view, by its route.
        self._in_hand: dict[str, set[int]] = defaultdict(set)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        # A request with a body takes no turn, since its client could keep the turn by sending that slowly.
        if environ["REQUEST_METHOD"] != "GET":
            return self._application(environ, start_response)
        in_hand = self._in_hand[_route(environ["PATH_INFO"])]
        in_hand.add(threading.get_ident())
        try:
            # A turn ends with the answer or, for a request that is let into a lane, before it waits or runs there.
            with contextlib.ExitStack() as turn, slots.on_admission.set(turn.close):
                if len(in_hand) > CROWD and self._turns.acquire(timeout=PATIENCE_SECONDS):
                    turn.callback(self._turns.release)
                return self._application(environ, start_response)
        finally:
            in_hand.remove(threading.get_ident())


def _route(path: str) -> str:
    try:
        return resolve(path, settings.ROOT_URLCONF).route
    except Resolver404:
        return ""
