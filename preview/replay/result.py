"""What a preview found. The page, the text and the JSON only format this.

Saved previews store it as JSON, so a member may be added with a default but never renamed or removed.
"""

from dataclasses import replace
from fractions import Fraction

from msgspec import Struct, field

from preview.replay.rows import Flag, Treatment
from tokentriage_admin.errors import UserError
from tokentriage_admin.ledger.sql import Subset
from tokentriage_admin.ledger.times import SECOND, Window
from tokentriage_admin.policy.conditions.syntax import Scalar
from tokentriage_admin.pricing.money import NOTICEABLE, Amount

_DAY = 86_400 * SECOND
LABEL = "decision/cost SIMULATION (not a quality claim)"
BOUNDARY = (
    "A simulation of routing and cost over logged requests: it does not project future traffic, "
    "and says nothing about the quality of answers."
)


class Tally(Struct, omit_defaults=True):
    """Counts of some rows, and the dollars of those among them that are priced."""

    rows: int = 0
    changed: int = 0
    priced: int = 0
    unpriced: int = 0
    refused: int = 0
    unavailable: int = 0
    unsupported: int = 0
    pinned: int = 0
    priced_changed: int = 0
    unpriced_changed: int = 0
    refused_changed: int = 0
    estimated: int = 0
    logged_pico: int = 0
    delta_pico: int = 0
    # The part of the delta that comes from other cache reads.
    cache_pico: int = 0
    infeasible: int = 0
    infeasible_changed: int = 0

    def add(
        self,
        treatment: Treatment,
        changed: bool,
        rows: int,
        logged: int,
        delta: int,
        cache: int = 0,
        estimated: bool = False,
    ) -> None:
        name = treatment.name.lower()
        for count in ("rows", name, *(["changed", f"{name}_changed"] if changed else [])):
            setattr(self, count, getattr(self, count) + rows)
        if treatment is Treatment.PRICED:
            self.estimated += rows * estimated
            self.logged_pico += logged
            self.delta_pico += delta
            self.cache_pico += cache

    def absorb(self, other: Tally) -> None:
        for name in self.__struct_fields__:
            setattr(self, name, getattr(self, name) + getattr(other, name))

    def money(self, pico: int) -> Amount:
        """A sum over the priced rows."""
        return Amount(pico if self.priced else None, self.estimated > 0)

    @property
    def delta(self) -> Amount:
        return self._change(self.delta_pico)

    @property
    def fixed_usage_delta(self) -> Amount:
        return self._change(self.delta_pico - self.cache_pico)

    @property
    def cache_effect(self) -> Amount:
        return self._change(self.cache_pico)

    def _change(self, pico: int) -> Amount:
        """Unpriced where a zero would hide that the only rows which move are outside the dollars."""
        hidden = (self.unpriced_changed or self.infeasible_changed) and not self.priced_changed
        return Amount(None) if hidden else self.money(pico)

    @property
    def left_out(self) -> str:
        """Why these rows have no delta, if the reason is not a missing price. Otherwise blank."""
        if self.priced or self.unpriced:
            return ""
        return "would fail" if self.infeasible else "refused" if self.refused else "not replayed"

    @property
    def logged(self) -> Amount:
        return self.money(self.logged_pico)

    @property
    def drafted(self) -> Amount:
        return self.money(self.logged_pico + self.delta_pico)


class Line(Struct):
    """One line of a breakdown of the changed rows. With no key, it stands for all the smaller ones."""

    key: list[str] | None
    tally: Tally


class Lack(Struct):
    input: str
    rows: int
    # The names under which a user can fill it.
    assumptions: list[str]


class Assumed(Struct):
    name: str
    value: Scalar
    rows: int


class Unmatched(Struct):
    rule: str
    why: str


class Rows(Struct):
    """Which rows were replayed, and enough about them to tell later whether they are still the same."""

    since: int | None = None
    until: int | None = None
    first: int = 0
    last: int = 0
    arrived: int = 0
    checksum: int = 0
    # The time that the rows stand for: the window, as far as the log reaches. 0 if that cannot be told.
    duration: int = 0

    @property
    def window(self) -> Window:
        return Window(self.since, self.until)

    @property
    def spanned(self) -> Subset:
        # The window keeps its start, because prompt caches are replayed from an hour before that.
        return Subset(Window(self.since, self.last + 1))

    @property
    def as_replayed(self) -> Subset:
        """Leaves out rows that were indexed afterwards, such as slow requests that had begun inside the window."""
        return replace(self.spanned, arrived_by=self.arrived)


class Origin(Struct):
    """Where the rows came from."""

    files: list[str] = []
    skipped: int = 0
    first_skip: str = ""
    dropped: int = 0
    through: tuple[str, int, int] = ("", 0, 0)
    # Why rows may be missing.
    gaps: list[str] = []
    # How many files there are besides those in `files`.
    more_files: int = 0
    # How many records were read, whether they gave a row or were skipped.
    records: int = 0


class Result(Struct):
    stamp: str
    mode: str
    rows: Rows
    origin: Origin
    total: Tally = field(default_factory=Tally)
    by_rule: dict[str, Tally] = {}
    flagged: dict[str, int] = {}
    drift_pico: int = 0
    # Of the rows that the draft refuses and the log did not: their logged spend, and how many have none.
    refused_pico: int = 0
    refused_unpriced: int = 0
    examples: list[str] = []
    lacks: list[Lack] = []
    assumed: list[Assumed] = []
    warnings: list[str] = []
    breakdowns: dict[str, list[Line]] = {}
    unmatched: list[Unmatched] = []
    # False in a preview that was saved before prompt caches were replayed.
    replays_cache: bool = False
    # The instant whose prices were used.
    priced_at: int = 0
    cache_risk_pico: int = 0
    # The logged spend of the rows with each treatment, and of those with each flag, by its name.
    spend_pico: dict[str, int] = {}
    # The tiers that rows move to whose own price is under half of the catalog's.
    underpriced: list[str] = []
    # Of a gateway's config: what it changes, and what its translation had to take for granted.
    changes: list[str] = []
    draft_notes: list[str] = []
    # Whether some row's conversation is not its trace, so that a draw by trace can part a conversation.
    conversations_span_traces: bool = False

    def spend_of(self, rows: Flag | Treatment) -> Amount:
        return Amount(self.spend_pico.get(str(rows.name).lower()))

    def add_spend(self, rows: Flag | Treatment, pico: int) -> None:
        self.spend_pico[str(rows.name).lower()] = (self.spend_of(rows).pico or 0) + pico

    @property
    def infeasible_spend(self) -> Amount:
        return self.spend_of(Treatment.INFEASIBLE)

    @property
    def cache_risk(self) -> Amount:
        return self.total.money(self.cache_risk_pico)

    @property
    def per_30_days(self) -> Amount | None:
        """The delta at this window's volume. Less than a day is too little to multiply up.

        A row that is dated in the future would stretch the window and shrink the figure, so then there is none.
        """
        delta, duration = self.total.delta, self.rows.duration
        if delta.pico is None or duration < _DAY or self.rows.last > self.priced_at + _DAY:
            return None
        return Amount(round(Fraction(delta.pico * 30 * _DAY, duration)), delta.estimated)

    def count(self, rows: Flag | Treatment) -> int:
        return self.flagged.get(rows.key, 0) if isinstance(rows, Flag) else int(getattr(self.total, rows.name.lower()))

    @property
    def approximations(self) -> list[str]:
        sometimes = {"replayed_cache": self.total.cache_pico, "assumed_inputs": any(each.rows for each in self.assumed)}
        return ["fixed_usage", "recorded_runtime_state", *(name for name, applies in sometimes.items() if applies)]

    @property
    def drift(self) -> Amount:
        return self.total.money(self.drift_pico)

    @property
    def has_drift(self) -> bool:
        return abs(self.drift_pico) > NOTICEABLE

    @property
    def refused_spend(self) -> Amount:
        return Amount(self.refused_pico if self.refused_unpriced < self.total.refused_changed else None)

    @property
    def unavailable_inputs(self) -> list[str]:
        return [lack.input for lack in self.lacks]

    @property
    def percent(self) -> float | None:
        delta, logged = self.total.delta.pico, self.total.logged_pico
        return 100 * delta / logged if delta is not None and logged else None


class Stopped(UserError):
    """More than half of the rows lack an input, so no total would be honest."""

    def __init__(self, result: Result) -> None:
        self.result = result
        lacks = ", ".join(f"{lack.input} ({lack.rows} rows)" for lack in result.lacks)
        names = [name for lack in result.lacks for name in lack.assumptions]
        assuming = f", or assume a value for: {', '.join(names[:20])}" if names else ""
        super().__init__(
            f"the preview stopped: {result.total.unavailable} of {result.total.rows} rows did not record an input "
            f"that the draft reads: {lacks}. Use a newer log, simplify the draft{assuming}"
        )
