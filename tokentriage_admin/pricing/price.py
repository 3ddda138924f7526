"""What a model charges for each kind of token, by the length of the prompt."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from tokentriage_admin.ledger.row import PICO_PER_USD


class Rates(NamedTuple):
    """Pico-dollars per token."""

    input: int
    cache_read: int
    cache_write: int
    cache_write_1h: int
    output: int
    reasoning: int


class Band(NamedTuple):
    # The rates price the whole of a call whose prompt tokens are strictly above this.
    above: int
    rates: Rates


@dataclass(frozen=True)
class Price:
    bands: tuple[Band, ...]

    @property
    def base(self) -> Rates:
        return self.bands[0].rates


MEMBERS = {
    "input_cost_per_token": "input",
    "cache_read_input_token_cost": "cache_read",
    "cache_creation_input_token_cost": "cache_write",
    "cache_creation_input_token_cost_above_1hr": "cache_write_1h",
    "output_cost_per_token": "output",
    "output_cost_per_reasoning_token": "reasoning",
}
RATE_MEMBER = re.compile(rf"({'|'.join(MEMBERS)})(?:_above_(\d{{1,9}})k_tokens)?")

# Where a rate comes from when it is not stated.
_FALLBACKS = {"cache_read": "input", "cache_write": "input", "cache_write_1h": "cache_write", "reasoning": "output"}
_CHAT_MODES = (None, "chat", "responses", "completion")


def _filled(stated: dict[str, int]) -> Rates:
    rates = dict(stated)
    for kind, fallback in _FALLBACKS.items():
        rates.setdefault(kind, rates[fallback])
    return Rates(**rates)


def _is_rate(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= 1000


def _stated(entry: dict[str, Any]) -> dict[int, dict[str, int]]:
    """The entry's rates, by the prompt length above which they apply."""
    stated: dict[int, dict[str, int]] = {0: {}}
    for member, value in entry.items():
        if (match := RATE_MEMBER.fullmatch(member)) and _is_rate(value):
            kind = MEMBERS[match[1]]
            if value or not kind.startswith("cache_write"):
                stated.setdefault(int(match[2] or 0) * 1000, {})[kind] = round(value * PICO_PER_USD)
    return stated


def _ranges(entry: dict[str, Any]) -> dict[int, dict[str, int]]:
    ranges = {}
    for tier in entry["tiered_pricing"] if isinstance(entry.get("tiered_pricing"), list) else ():
        match tier:
            case {"range": [int() | float() as start, _]} if 0 <= start < 2**53:
                ranges[int(start)] = _stated(tier)[0]
    return ranges


def catalog_price(entry: dict[str, Any]) -> Price | None:
    stated, ranges = _stated(entry), _ranges(entry)
    rates = {} if entry.get("mode") in _CHAT_MODES else {"output": 0}
    if ranges:
        shared = rates | {kind: rate for kind, rate in stated[0].items() if kind not in _FALLBACKS}
        layers = [(above, shared | ranges[above]) for above in sorted(ranges)]
    else:
        layers = [(above, rates := rates | stated[above]) for above in sorted(stated)]
    if any(
        "input" not in rates or "output" not in rates or not (rates["input"] or rates["output"]) for _, rates in layers
    ):
        return None
    return Price(tuple(Band(above, _filled(rates)) for above, rates in layers))


def own_price(per_million: dict[str, float], listed: Price | None) -> Price:
    """A tier's own rates. Those it leaves out follow the catalog's in proportion, so a discount is one throughout."""
    own = {kind: round(usd * PICO_PER_USD / 1_000_000) for kind, usd in per_million.items()}
    flat = _filled(own)
    if listed is None:
        return Price((Band(0, flat),))

    def scaled(kind: str, rates: Rates) -> int:
        anchor = kind
        while anchor not in own:
            anchor = _FALLBACKS[anchor]
        base = getattr(listed.base, anchor)
        return round(Fraction(own[anchor] * getattr(rates, kind), base)) if base else int(getattr(flat, kind))

    return Price(
        tuple(Band(above, Rates(*(scaled(kind, rates) for kind in Rates._fields))) for above, rates in listed.bands)
    )
