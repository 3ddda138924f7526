"""The one place that gives a server's queries a slot, a deadline and a memory limit.

Each kind of work has a lane of its own, so that it never waits behind another kind. A view takes a slot around all that
it does, with `with slots.PREVIEWS.take():`. A query that runs outside any slot takes one for itself alone.
"""

import contextlib
import contextvars
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass

from tokentriage_admin.errors import Busy, UserError

TOO_SLOW = "the query ran past its deadline; narrow the time window or simplify the draft"
TOO_LARGE = "the query needs more memory than it may have; narrow the time window or simplify the draft"
HUNG_UP = "the client hung up, so its work was stopped"
_CHECK_SECONDS = 0.1

# Whether the client that this thread serves has closed its connection. The web layer sets it for each request.
client_gone = contextvars.ContextVar[Callable[[], bool]]("client_gone", default=lambda: False)
# Called when work is let into a lane, before it waits or runs. The web layer sets this for each request too.
on_admission = contextvars.ContextVar[Callable[[], None]]("on_admission", default=lambda: None)
_held = contextvars.ContextVar["Slot | None"]("slot", default=None)


@dataclass(frozen=True)
class Slot:
    lane: Lane
    # On the clock of time.monotonic().
    deadline: float
    client_gone: Callable[[], bool]

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def reason_to_stop(self) -> str | None:
        return TOO_SLOW if self.seconds_left <= 0 else HUNG_UP if self.client_gone() else None

    def check(self) -> None:
        if reason := self.reason_to_stop():
            raise UserError(reason)


class Lane:
    """Lets a few jobs run at once and a few more wait briefly. Any others are refused at once."""

    def __init__(
        self, name: str, running: int, waiting: int, seconds: float, memory: int, patience: float = 10.0
    ) -> None:
        """`memory` is the bytes that one query may take in ClickHouse. DuckDB has one limit for all its queries."""
        self.name, self.seconds, self.memory, self._patience = name, seconds, memory, patience
        self._running, self._admitted = threading.Semaphore(running), threading.Semaphore(running + waiting)

    @contextlib.contextmanager
    def take(self) -> Iterator[Slot]:
        """Also a decorator. Work that already has a slot goes on in that one, unless it was only for a look-up."""
        if (held := _held.get()) and (held.lane is not LOOKUPS or self is LOOKUPS):
            yield held
            return
        with self.enter() as slot, _held.set(slot):
            yield slot

    @contextlib.contextmanager
    def enter(self) -> Iterator[Slot]:
        """A slot that other queries on this thread do not share."""
        busy, gone = Busy(f"too many {self.name} are running; try again in a moment"), client_gone.get()
        if not self._admitted.acquire(blocking=False):
            raise busy
        with contextlib.ExitStack() as held:
            held.callback(self._admitted.release)
            on_admission.get()()
            waits_until = time.monotonic() + self._patience
            while not self._running.acquire(timeout=_CHECK_SECONDS):
                if time.monotonic() > waits_until or gone():
                    raise busy
            held.callback(self._running.release)
            slot = Slot(self, time.monotonic() + self.seconds, gone)
            slot.check()
            yield slot

    def stream[T](self, parts: Iterable[T]) -> Generator[T]:
        """A generator's parts, made in one slot that is held from the first of them until the last or until closed."""

        def in_slot() -> Generator[T]:
            with self.enter() as slot, _held.set(slot):
                for part in parts:
                    yield part
                    slot.check()

        # A response is streamed after its view has returned, so the slot and the client are kept in a context apart.
        return _run_in(contextvars.copy_context(), in_slot())


def _run_in[T](context: contextvars.Context, parts: Generator[T]) -> Generator[T]:
    try:
        with contextlib.suppress(StopIteration):
            while True:
                yield context.run(next, parts)
    finally:
        context.run(parts.close)


# Finding one request, and the followers' progress. These are quick, so a long queue of them soon clears.
LOOKUPS = Lane("look-ups", running=16, waiting=256, seconds=30, memory=2**30)
LISTS = Lane("searches", running=3, waiting=13, seconds=60, memory=2 * 2**30)
PREVIEWS = Lane("previews", running=2, waiting=6, seconds=120, memory=4 * 2**30)
EXPORTS = Lane("exports", running=2, waiting=0, seconds=900, memory=4 * 2**30)


class _Watchdog:
    """One thread that interrupts the queries whose slots say to stop. It runs only while some query does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._checks: set[Callable[[], None]] = set()
        self._awake = False

    @contextlib.contextmanager
    def watching(self, slot: Slot, interrupt: Callable[[], object]) -> Iterator[None]:
        interrupting = threading.Lock()

        def check() -> None:
            with interrupting:
                if check in self._checks and slot.reason_to_stop():
                    interrupt()

        with self._lock:
            self._checks.add(check)
            if not self._awake:
                threading.Thread(target=self._run, name="watchdog", daemon=True).start()
                self._awake = True
        try:
            yield
        finally:
            # No interruption may come after this, when the connection is closed or runs another query.
            with interrupting, self._lock:
                self._checks.remove(check)

    def _run(self) -> None:
        while True:
            time.sleep(_CHECK_SECONDS)
            with self._lock:
                checks, self._awake = list(self._checks), bool(self._checks)
            if not checks:
                return
            for check in checks:
                # An interruption fails if its engine is down, which must not leave the other queries unwatched.
                with contextlib.suppress(Exception):
                    check()


_watchdog = _Watchdog()


@contextlib.contextmanager
def watched(lane: Lane | None, interrupt: Callable[[], object]) -> Iterator[Slot | None]:
    """Runs one query in this thread's slot, or else in one of `lane`. With neither, as in a command, it has no limits.

    `interrupt` is called from another thread, again and again, once the deadline has passed or the client has gone.
    """
    with contextlib.ExitStack() as stack:
        slot = _held.get() or (stack.enter_context(lane.enter()) if lane else None)
        if slot:
            slot.check()
            stack.enter_context(_watchdog.watching(slot, interrupt))
        try:
            yield slot
        except Exception:
            if slot:
                slot.check()  # Says why, in place of the engine's own word for an interrupted query.
            raise
